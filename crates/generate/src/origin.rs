//! Who made a stored config, and from what, as its name and annotations tell.

use kube::ResourceExt;
use millwright_api::{MachineConfig, keys};

/// Holds no version, so that an upgrade of millwright rewrites nothing.
pub(crate) const GENERATOR: &str = "millwright";

/// Whether millwright generated this config from settings, and so may replace or remove it.
pub fn is_generated(config: &MachineConfig) -> bool {
    // A copy that somebody has made under another name has the annotation too, and is theirs.
    has_our_name(config) && generator(config).is_some_and(|name| name == GENERATOR)
}

/// Whether millwright might generate a config of its name.
pub(crate) fn has_our_name(config: &MachineConfig) -> bool {
    matches!(
        Vec::from_iter(config.name_any().split('-'))[..],
        ["00", "master" | "worker"]
            | ["01", "master" | "worker", "kubelet"]
            | ["01", "master" | "worker", "container", "runtime"]
            | ["98", .., "generated", "nodeconfig"]
            | [
                "97" | "99",
                ..,
                "generated",
                "kubelet" | "containerruntime" | "registries" | "settings"
            ]
    )
}

/// Whether it has millwright's annotation, under whatever name.
pub(crate) fn is_ours(config: &MachineConfig) -> bool {
    config.is_from_templates() || generator(config).is_some_and(|name| name.starts_with(GENERATOR))
}

/// The objects that went into it, such as `KubeletConfig a`.
pub(crate) fn sources(config: &MachineConfig) -> impl Iterator<Item = &str> {
    config
        .annotations()
        .get(keys::SOURCES)
        .into_iter()
        .flat_map(|list| list.split(','))
}

fn generator(config: &MachineConfig) -> Option<&String> {
    config
        .annotations()
        .get(keys::GENERATED_BY)
        .filter(|name| !name.is_empty())
}
