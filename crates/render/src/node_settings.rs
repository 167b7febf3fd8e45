//! Cluster settings for machines whose kubelet and runtime somebody else has set up.
//!
//! A config holds them as files of one folder, in a form that suits every machine. Each agent works
//! out from those what its own machine needs, by what it has [found out](NodeInfo) about it. Its copy
//! of the config keeps these facts, so a repair and a rollback come to the same files.

mod actions;
pub mod kubelet;
pub mod registries;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use millwright_api::node_info::{NodeInfo, RuntimeName};
use millwright_api::{MachineConfig, keys, stored};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::actions::actions;
use self::registries::Registries;
use crate::effect::{Effect, Kind};

/// Holds all of the following.
pub const FOLDER: &str = "/etc/millwright/settings/";
/// The fields of the kubelet's config.
pub const KUBELET: &str = "/etc/millwright/settings/kubelet.json";
/// With the name of a ContainerRuntimeConfig's field after it, that field's value.
pub const RUNTIME: &str = "/etc/millwright/settings/runtime/";
/// The [`Registries`].
pub const REGISTRIES: &str = "/etc/millwright/settings/registries.json";
/// With `<host>.crt` after it, a registry's CA.
pub const REGISTRY_CAS: &str = "/etc/millwright/settings/registry-cas/";
/// The CAs to trust.
pub const TRUST_BUNDLE: &str = "/etc/millwright/settings/ca-bundle.crt";
/// The logins to registries.
pub const PULL_SECRET: &str = "/etc/millwright/settings/pull-secret.json";
/// The proxy's variables.
pub const PROXY: &str = "/etc/millwright/settings/proxy.env";

/// The contents of a file with this value, with a line for each field so that it compares well.
pub fn encode(value: &impl Serialize) -> String {
    let mut value: Value = serde_json::from_str(&stored::encode(value)).unwrap_or_default();
    value.sort_all_objects();
    format!("{value:#}\n")
}

/// The files whose paths begin with `prefix`, each by the rest of its path.
pub fn files<'a>(effect: &'a Effect, prefix: &'a str) -> BTreeMap<&'a str, &'a [u8]> {
    let paths = effect.paths.range(prefix.to_owned()..);
    let paths = paths.map_while(|(path, entry)| Some((path.strip_prefix(prefix)?, entry)));
    let files = paths.filter_map(|(rest, entry)| match &entry.kind {
        Kind::File { contents, .. } => Some((rest, &contents.0[..])),
        _ => None,
    });
    files.collect()
}

/// The contents of one file.
pub fn file<'a>(effect: &'a Effect, path: &'a str) -> Option<&'a [u8]> {
    files(effect, path).remove("")
}

/// The value in one file, if there is one that decodes.
pub fn value<T: DeserializeOwned>(effect: &Effect, path: &str) -> Option<T> {
    stored::decode(str::from_utf8(file(effect, path)?).ok()?).ok()
}

/// What a node's copy of a config has of its machine.
pub fn node_info(config: &MachineConfig) -> Option<NodeInfo> {
    stored::decode(config.metadata.annotations.as_ref()?.get(keys::NODE_INFO)?).ok()
}

/// Gives a node's copy of a config the facts of its machine, if it has any use for them.
pub fn set_node_info(config: &mut MachineConfig, info: impl FnOnce() -> NodeInfo) {
    if Effect::of(config).is_ok_and(|effect| !files(&effect, FOLDER).is_empty()) {
        let annotations = config.metadata.annotations.get_or_insert_default();
        annotations.insert(keys::NODE_INFO.into(), stored::encode(&info()));
    } else if let Some(annotations) = &mut config.metadata.annotations {
        annotations.remove(keys::NODE_INFO);
    }
}

/// A setting that a machine cannot take. The rest of its config is applied all the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ineffective {
    /// Such as `kubeletConfig.maxPods` or `the proxy`.
    pub setting: String,
    /// The cause, and what would help.
    pub why: String,
}

/// The settings of a config that have no effect on this machine.
pub fn ineffective(effect: &Effect, node: &NodeInfo) -> Vec<Ineffective> {
    let mut found = kubelet::split(effect, &node.kubelet).1;
    let mut add = |setting: &str, why: &str| {
        let (setting, why) = (setting.into(), why.into());
        found.push(Ineffective { setting, why });
    };
    let (runtime, unknown) = (&node.runtime, "its runtime is neither containerd nor CRI-O");
    for field in files(effect, RUNTIME).into_keys() {
        let why = match (runtime.name, field) {
            (RuntimeName::Containerd, "logLevel" | "defaultRuntime") | (RuntimeName::CriO, _) => {
                continue;
            }
            (RuntimeName::Unknown, _) => unknown,
            (_, "pidsLimit") => "containerd lacks it, so set podPidsLimit in a KubeletConfig",
            (_, "logSizeMax") => {
                "containerd lacks it, so set containerLogMaxSize in a KubeletConfig"
            }
            (_, "overlaySize") => "containerd lacks it",
            (RuntimeName::Embedded, _) => {
                "k3s and RKE2 write containerd's config themselves, so give them a template with a NodeConfig"
            }
            (RuntimeName::Containerd, _) => "containerd lacks it",
        };
        add(&format!("containerRuntimeConfig.{field}"), why);
    }
    if let Some(registries) = value::<Registries>(effect, REGISTRIES) {
        let all = "the mirrors and the registries' settings";
        match runtime.name {
            RuntimeName::CriO => {}
            RuntimeName::Unknown => add(all, unknown),
            RuntimeName::Embedded => add(
                all,
                "k3s and RKE2 take them from their registries.yaml, which a NodeConfig can write",
            ),
            RuntimeName::Containerd if runtime.has_inline_registries => add(
                all,
                "containerd reads no hosts.toml while its config has registry.mirrors or a registry's tls",
            ),
            RuntimeName::Containerd => {
                for (setting, why) in &registries.only_for_crio {
                    add(setting, why);
                }
            }
        }
    }
    if file(effect, PROXY).is_some() && runtime.unit.is_empty() {
        add("the proxy", unknown);
    }
    if file(effect, TRUST_BUNDLE).is_some() && node.trust_anchors.is_empty() {
        let why = "it has neither update-ca-trust nor update-ca-certificates";
        add("the trusted CAs", why);
    }
    found
}
