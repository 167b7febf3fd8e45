//! The container runtime's files: its base config, ContainerRuntimeConfigs and the registries.
//!
//! TOML and JSON are written by their libraries, so a user's text stays text. On a plain cluster
//! only new files are added, and what would need one of the machine's own to be replaced is refused.

mod containerd;
mod containers;
mod crio;
pub(crate) mod of_release;
mod order;
mod registries;
mod runtime_config;
mod scope;
mod signatures;
#[cfg(test)]
mod tests;
mod upgrade;

use std::collections::BTreeMap;

use millwright_api::MachineConfigPool;
use millwright_render::node_settings;

use self::registries::Registries;
use self::upgrade::Upgrade;
use crate::Inputs;
use crate::builder::{Base, Builder};
use crate::pools::config_from;
use crate::settings::{Cluster, Runtime};

const NO_EQUIVALENT: &str = "has no equivalent in containerd";

/// Paths and their contents.
type Files = BTreeMap<String, String>;

pub(crate) fn add(inputs: &Inputs, cluster: Option<&Cluster>, builder: &mut Builder) {
    let registries = Registries::read(inputs, cluster, builder);
    let none = Registries::default();
    let (base, mut own) = match cluster {
        None => (Files::new(), for_any_runtime(&registries)),
        Some(cluster) if cluster.runtime == Runtime::Containerd => {
            let mut base = containerd::hosts(&none, &cluster.config.registry_cas());
            base.extend([containerd::config(cluster, None)]);
            (
                base,
                containerd::hosts(&registries, &cluster.config.registry_cas()),
            )
        }
        Some(cluster) => {
            let mut base = containers::files(&none);
            base.extend(crio::base(cluster));
            (base, containers::files(&registries))
        }
    };
    own.retain(|path, text| base.get(path) != Some(text));
    let sources = Vec::from_iter(&registries.sources);
    let mut upgrade = Upgrade::new(inputs, cluster);
    for role in MachineConfigPool::BUILT_IN {
        let (base, own) = upgrade.of_role(role, (&base, &own), &sources, builder);
        for (path, text) in &base {
            builder.base(Base::Runtime, role).file(path, text, 0o644);
        }
        if let Some(output) = config_from(&sources, (role, "registries"), inputs, builder) {
            for (path, text) in &own {
                output.file(path, text, 0o644);
            }
        }
    }
    runtime_config::add(inputs, cluster, &mut upgrade, builder);
}

/// CRI-O's drop-ins, and what an agent makes containerd's files of.
fn for_any_runtime(registries: &Registries) -> Files {
    let mut files = containers::dropin(registries);
    let settings = containerd::settings(registries);
    files.insert(
        node_settings::REGISTRIES.into(),
        node_settings::encode(&settings),
    );
    for (host, pem) in &registries.cas {
        files.insert(
            containerd::own_ca(host),
            String::from_utf8_lossy(pem).into(),
        );
    }
    files
}

/// The image that holds each pod's namespaces, if the cluster names one.
fn sandbox_image(cluster: &Cluster) -> Option<&str> {
    let image = cluster.config.spec.images.get("infraImageKey")?;
    Some(image.as_str()).filter(|image| !image.is_empty())
}
