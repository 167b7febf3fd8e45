//! The mirrors and the registries' settings, in containerd's terms. CRI-O has a drop-in of its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toml::{Table, toml};

/// Without it, containerd 1.7 rejects the file and asks the source:
/// <https://github.com/containerd/containerd/issues/10027>
pub const NO_HOSTS: &str = "\n[host]\n";

/// The contents of [`REGISTRIES`](super::REGISTRIES).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Registries {
    /// By `host[:port]`.
    pub hosts: BTreeMap<String, Host>,
    /// The settings that containerd cannot take, each with the cause.
    pub only_for_crio: BTreeMap<String, String>,
}

/// Where the images of one registry come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Host {
    /// Best first. The last is the registry itself, unless that is never contacted.
    pub endpoints: Vec<Endpoint>,
    /// Whether its policy is `NeverContactSource`.
    pub is_never_contacted: bool,
}

/// A URL, and its settings in a `hosts.toml`.
pub type Endpoint = (String, Table);

/// A `hosts.toml` that has containerd try these in their order.
pub fn hosts_file(mut endpoints: Vec<Endpoint>) -> String {
    // The server is tried last. Left out, it would be the source, even under `NeverContactSource`.
    let (server, mut settings) = endpoints.pop().unwrap_or_default();
    settings.insert("server".into(), server.into());
    if endpoints.is_empty() {
        return format!("{settings}{NO_HOSTS}");
    }
    // Hosts are tried in the file's order, and one table would sort them.
    let others = endpoints.into_iter().map(|(url, settings)| {
        let host = Table::from_iter([(url, settings.into())]);
        format!("\n{}", toml! { host = host })
    });
    String::from_iter([settings.to_string()].into_iter().chain(others))
}
