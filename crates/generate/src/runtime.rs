//! The container runtime's files: its base config, ContainerRuntimeConfigs and the registries.
//!
//! TOML and JSON are written by their libraries, so a user's text stays text. On a plain cluster
//! only new files are added, and what would need one of the machine's own to be replaced is refused.

mod containerd;
mod containers;
mod order;
mod registries;
mod scope;
#[cfg(test)]
mod tests;
mod tuning;

use millwright_api::{MachineConfigPool, paths};
use toml::{Table, toml};

use self::registries::Registries;
use crate::Inputs;
use crate::draft::{Base, Draft};
use crate::pools::config_from;
use crate::settings::{Cluster, Runtime};

const ASSUMES_CRIO: &str =
    "takes effect only on machines that run CRI-O, as no Infrastructure names the runtime";
const NO_EQUIVALENT: &str = "has no equivalent in containerd";

/// Paths and their contents.
type Files = Vec<(String, String)>;

pub(crate) fn add(inputs: &Inputs, cluster: Option<&Cluster>, draft: &mut Draft) {
    let registries = Registries::read(inputs, cluster, draft);
    let (base, of_registries) = match cluster {
        None => (Files::new(), containers::dropin(&registries)),
        Some(cluster) if cluster.runtime == Runtime::Containerd => (
            vec![containerd::config(cluster, None)],
            containerd::hosts(&registries, cluster),
        ),
        Some(cluster) => {
            let mut base = containers::files(&Registries::default());
            base.push(crio_config(cluster));
            (base, containers::files(&registries))
        }
    };
    let sources = Vec::from_iter(&registries.sources);
    for role in MachineConfigPool::BUILT_IN {
        for (path, text) in &base {
            draft.base(Base::Runtime, role).file(path, text, 0o644);
        }
        if let Some(parts) = config_from(&sources, (role, "registries"), inputs, draft) {
            for (path, text) in of_registries.iter().filter(|it| !base.contains(it)) {
                parts.file(path, text, 0o644);
            }
        }
    }
    tuning::add(inputs, cluster, draft);
}

/// The image that holds each pod's namespaces, if the cluster names one.
fn sandbox_image(cluster: &Cluster) -> Option<&str> {
    let image = cluster.config.spec.images.get("infraImageKey")?;
    Some(image.as_str()).filter(|it| !it.is_empty())
}

fn crio_config(cluster: &Cluster) -> (String, String) {
    let mut image = Table::new();
    if let Some(sandbox) = sandbox_image(cluster) {
        // The kubelet hands over credentials for every image but this one.
        image.extend(toml! {
            pause_image = sandbox
            pause_image_auth_file = (paths::PULL_SECRET)
        });
    }
    let config = toml! {
        [crio]
        image = image

        [crio.runtime]
        cgroup_manager = "systemd"

        [crio.runtime.runtimes.crun]
        runtime_root = "/run/crun"

        [crio.runtime.runtimes.runc]
        runtime_root = "/run/runc"
    };
    (
        "/etc/crio/crio.conf.d/00-default".into(),
        config.to_string(),
    )
}
