//! The least that puts a change of these settings into effect.

use std::collections::BTreeSet;

use millwright_api::paths::{REGISTRIES_DROP_IN, SEARCH_DROP_IN};

use super::registries::Registries;
use super::{
    FOLDER, KUBELET, PROXY, PULL_SECRET, REGISTRIES, REGISTRY_CAS, RUNTIME, TRUST_BUNDLE, files,
    kubelet, value,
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
        REGISTRIES => {
            // containerd may have to be told where its `hosts.toml` are. It reads those at each pull.
            let is_first_or_last = has(from, REGISTRIES) != has(to, REGISTRIES);
            let first = if is_first_or_last {
                restart
            } else {
                Action::None
            };
            // The kubelet has cached a mirror's login under the name of its source, which is asked from now on.
            let is_exposed =
                has(from, PULL_SECRET) && !never_contacted(from).is_subset(&never_contacted(to));
            [first]
                .into_iter()
                .chain(is_exposed.then_some(Run(Job::RestartKubelet)))
                .collect()
        }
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

fn never_contacted(effect: &Effect) -> BTreeSet<String> {
    let hosts = value::<Registries>(effect, REGISTRIES)
        .unwrap_or_default()
        .hosts
        .into_iter();
    hosts
        .filter(|host| host.1.is_never_contacted)
        .map(|host| host.0)
        .collect()
}
