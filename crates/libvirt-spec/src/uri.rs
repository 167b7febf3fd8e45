//! Whoever may write a Machine chooses its `uri`, so that says where libvirt is and nothing else.
//!
//! In [libvirt's URIs](https://libvirt.org/uri.html), the transports `ext` and `ssh` run a program,
//! parameters name programs, sockets and key files, and `/session` and `/embed` start a daemon.

use std::net::Ipv6Addr;

use millwright_api::validation::is_dns_subdomain;
use millwright_provider::FieldError;
use serde_json::Value;

use crate::reader::if_set;

pub(crate) const FIELD: &str = "uri";
const LOCAL: &str = "qemu:///system";

pub(crate) fn of(spec: &Value) -> Result<&str, FieldError> {
    let Some(uri) = if_set(&spec[FIELD]) else {
        return Ok(LOCAL);
    };
    let rule = "must be qemu:///system, qemu+tls://HOST[:PORT]/system or qemu+tcp://HOST[:PORT]/system, with no parameters";
    let safe = uri.as_str().filter(|uri| is_safe_uri(uri));
    safe.ok_or_else(|| FieldError::invalid(FIELD, rule))
}

/// Whether libvirt's client does nothing for this URI but connect to a system daemon.
pub fn is_safe_uri(uri: &str) -> bool {
    let parts = uri
        .strip_suffix("/system")
        .and_then(|rest| rest.split_once("://"));
    match parts {
        Some(("qemu" | "qemu+unix", "")) => true,
        Some(("qemu" | "qemu+tls" | "qemu+tcp", authority)) => is_host_and_port(authority),
        _ => false,
    }
}

fn is_host_and_port(authority: &str) -> bool {
    let is_port = |port: &str| !port.starts_with('+') && port.parse::<u16>().is_ok();
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if is_port(port) => host,
        _ => authority,
    };
    match host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
    {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => is_dns_subdomain(host),
    }
}
