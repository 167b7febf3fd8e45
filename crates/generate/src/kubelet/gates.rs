//! Feature gates. A kubelet that is given one that it does not know does not start.

use std::collections::BTreeMap;

use millwright_api::config::FeatureGate;

/// Each gate that `kubelet --help` lists in Kubernetes 1.34, and its default.
const KNOWN: &str = include_str!("gates.txt");

pub(super) fn default_of(gate: &str) -> Option<bool> {
    KNOWN
        .lines()
        .find_map(|it| it.strip_prefix(gate)?.strip_prefix(' ')?.parse().ok())
}

/// The kubelet's gates among those that the administrator names. The status is not read: it is
/// filled in only once the cluster runs, so an install and its cluster would disagree.
pub(super) fn chosen(gate: Option<&FeatureGate>) -> BTreeMap<&str, bool> {
    let spec = gate
        .map(|it| &it.spec)
        .filter(|it| it.feature_set.as_deref() == Some("CustomNoUpgrade"));
    let custom = spec.and_then(|it| it.custom_no_upgrade.as_ref());
    let lists = custom
        .into_iter()
        .flat_map(|it| [(&it.enabled, true), (&it.disabled, false)]);
    lists
        .flat_map(|(names, is_on)| names.iter().flatten().map(move |it| (it.as_str(), is_on)))
        .filter(|(name, _)| default_of(name).is_some())
        .collect()
}
