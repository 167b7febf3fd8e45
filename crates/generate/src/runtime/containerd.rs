//! containerd's `config.toml`, and a `hosts.toml` for each registry that is mirrored, is
//! insecure or has a CA.

use std::collections::BTreeMap;

use millwright_api::paths::{CONTAINERD_HOSTS, REGISTRY_CAS};
use millwright_render::node_settings;
use millwright_render::node_settings::registries::{
    Endpoint, Host, Registries as Settings, hosts_file,
};
use toml::toml;

use super::registries::{Cas, Pulls, Registries};
use super::{Files, sandbox_image, scope};
use crate::settings::Cluster;

pub(super) const DROPINS: &str = "/etc/containerd/conf.d";
/// Version 2 of the format, which containerd 1.7 and 2 both read.
pub(super) fn config(cluster: &Cluster, runtime: Option<&str>) -> (String, String) {
    let mut options = toml! { SystemdCgroup = true };
    options.extend(runtime.map(|name| ("BinaryName".into(), name.into())));
    // containerd 2.1 takes a list of folders for the name of one:
    // <https://github.com/containerd/containerd/issues/12808>
    let mut cri = toml! {
        [registry]
        config_path = CONTAINERD_HOSTS

        [containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options = options
    };
    cri.extend(sandbox_image(cluster).map(|image| ("sandbox_image".into(), image.into())));
    let config = toml! {
        version = 2
        imports = [(format!("{DROPINS}/*.toml"))]

        [plugins]
        "io.containerd.grpc.v1.cri" = cri
    };
    ("/etc/containerd/config.toml".into(), config.to_string())
}

/// The files under the base configs, where each agent keeps the registries' `cas`.
pub(super) fn hosts(registries: &Registries, cas: &Cas) -> Files {
    let ca = |host: &String| (host.clone(), format!("{REGISTRY_CAS}/{host}/ca.crt"));
    let hosts = by_host(registries, &cas.keys().map(ca).collect()).into_iter();
    let file = |(name, host): (String, Host)| {
        (
            format!("{CONTAINERD_HOSTS}/{name}/hosts.toml"),
            hosts_file(host.endpoints),
        )
    };
    hosts.map(file).collect()
}

/// Where a plain cluster's config has a registry's CA.
pub(super) fn own_ca(host: &str) -> String {
    format!("{}{host}.crt", node_settings::REGISTRY_CAS)
}

/// The settings for a plain cluster, whose nodes may run any runtime.
pub(super) fn settings(registries: &Registries) -> Settings {
    let ca = |host: &String| (host.clone(), own_ca(host));
    let mut hosts = by_host(registries, &registries.cas.keys().map(ca).collect());
    let is_partial = |name: &&String| scope::is_wildcard(name) || name.contains('/');
    hosts.retain(|name, _| !is_partial(&name));
    let mirrored = registries.mirrored.keys().filter(is_partial);
    let insecure = registries.insecure.iter().filter(is_partial);
    let partial = (mirrored.map(|name| format!("the mirrors of {name}")))
        .chain(insecure.map(|name| format!("the insecure registry {name}")))
        .map(|setting| {
            (
                setting,
                "containerd has settings only for whole hosts".into(),
            )
        });
    let lists = [
        ("blockedRegistries", registries.blocked.len()),
        ("containerRuntimeSearchRegistries", registries.search.len()),
    ];
    let lists = lists.into_iter().filter(|list| list.1 > 0);
    let lists = lists.map(|(name, _)| {
        (
            format!("the Image's {name}"),
            "containerd has no such list".into(),
        )
    });
    Settings {
        hosts,
        only_for_crio: partial.chain(lists).collect(),
    }
}

/// `cas` has the path of each registry's CA.
fn by_host(registries: &Registries, cas: &Files) -> BTreeMap<String, Host> {
    let named = registries.mirrored.keys().chain(&registries.insecure);
    let entry = |name: &String| (name.clone(), host(name, registries, cas));
    named.chain(cas.keys()).map(entry).collect()
}

fn host(name: &str, registries: &Registries, cas: &Files) -> Host {
    let mirrored = registries.mirrored.get(name);
    let mirrors = Vec::from_iter(mirrored.into_iter().flat_map(|mirrored| mirrored.mirrors()));
    let is_never_contacted = mirrored.is_some_and(|mirrored| mirrored.never_contacts_source);
    let source = (!is_never_contacted).then_some((Pulls::Tag, name));
    let mut endpoints: Vec<Endpoint> = Vec::new();
    for (by, place) in mirrors.iter().copied().chain(source) {
        let resolves = by == Pulls::Tag || mirrors.contains(&(Pulls::Tag, place));
        for endpoint in self::endpoints(place, resolves, registries, cas) {
            if !endpoints.iter().any(|known| known.0 == endpoint.0) {
                endpoints.push(endpoint);
            }
        }
    }
    Host {
        endpoints,
        is_never_contacted,
    }
}

/// The URLs at which to try `host[:port][/path]`, with their settings.
fn endpoints(place: &str, resolves: bool, registries: &Registries, cas: &Files) -> Vec<Endpoint> {
    let (host, path) = (scope::host(place), scope::path(place));
    // Resolving turns a tag into a digest, which a mirror for digests is not trusted to do.
    let capabilities = if resolves {
        vec!["pull", "resolve"]
    } else {
        vec!["pull"]
    };
    let mut settings = toml! { capabilities = capabilities };
    let mut address = if host == "docker.io" {
        "registry-1.docker.io"
    } else {
        host
    }
    .to_owned();
    if !path.is_empty() {
        address += &format!("/v2{path}");
        settings.insert("override_path".into(), true.into());
    }
    let plain = (format!("http://{address}"), settings.clone());
    let is_insecure = registries.insecure.contains(host);
    if is_insecure {
        settings.insert("skip_verify".into(), true.into());
    } else if let Some(path) = cas.get(host) {
        settings.insert("ca".into(), path.as_str().into());
    }
    let secure = (format!("https://{address}"), settings);
    [secure]
        .into_iter()
        .chain(is_insecure.then_some(plain))
        .collect()
}
