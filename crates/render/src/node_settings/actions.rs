//! The least that puts a change of these settings into effect.

use millwright_api::paths::{REGISTRIES_DROP_IN, SEARCH_DROP_IN};

use super::{
    FOLDER, KUBELET, PROXY, PULL_SECRET, REGISTRIES, REGISTRY_CAS, RUNTIME, TRUST_BUNDLE, files,
    kubelet,
};
use crate::disruption::Action::{self, Drain, Reboot, Run};
use crate::{Effect, Job};

/// `None` for a path that is none of the settings'.
pub(crate) fn actions(path: &str, from: &Effect, to: &Effect) -> Option<Vec<Action>> {
    let has = |effect, prefix| !files(effect, prefix).is_empty();
    let goes_with = |prefix| has(from, prefix) || has(to, prefix);
    let restart = Run(Job::RestartRuntime);
    Some(match path {
        KUBELET if kubelet::needs_reboot(from, to) => vec![Reboot],
        KUBELET if kubelet::outdates_checkpoints(from, to) => vec![Drain, Run(Job::RestartKubelet)],
        KUBELET => vec![Run(Job::RestartKubelet)],
        PULL_SECRET => vec![Action::None],
        PROXY => vec![Run(Job::DaemonReload), restart],
        TRUST_BUNDLE => vec![Run(Job::UpdateTrust), restart],
        // containerd may have to be told where its `hosts.toml` are. It reads those at each pull.
        REGISTRIES if has(from, REGISTRIES) != has(to, REGISTRIES) => vec![restart],
        REGISTRIES => vec![Action::None],
        REGISTRIES_DROP_IN | SEARCH_DROP_IN if goes_with(REGISTRIES) => {
            vec![Run(Job::ReloadRuntime)]
        }
        _ if path.starts_with(REGISTRY_CAS) => vec![Action::None],
        _ if path.starts_with(RUNTIME) => vec![restart],
        _ if path.starts_with("/etc/crio/crio.conf.d/")
            && path.contains("-ctrcfg-")
            && goes_with(RUNTIME) =>
        {
            vec![restart]
        }
        _ if path.starts_with(FOLDER) => vec![Reboot],
        _ => return None,
    })
}
