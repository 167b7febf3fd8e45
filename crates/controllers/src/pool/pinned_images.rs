//! Tells each node which PinnedImageSets to pull, and counts those that have.
//!
//! No config is rendered for them, and they take no slot. A drain for an update waits for them.

use kube::ResourceExt;
use millwright_api::pinned_images::{PoolStatus, Report, Versions};
use millwright_api::text::{first_few, printable};
use millwright_api::{Condition, MachineConfigPool, MachineConfigPoolStatus, Named, keys, stored};

use super::PoolEdit;
use super::builder::Builder;
use super::policy::Policy;
use crate::Node;
use crate::disruption::is_updating;

/// The type of a pool's condition, which it has once it has had a set.
pub const PINNED_IMAGES_DEGRADED: &str = "PinnedImageSetsDegraded";

pub(super) const PINNING_IMAGES: &str = "PinningImages";

/// `None` while the sets are not known.
fn selected(pool: &MachineConfigPool, builder: &Builder) -> Option<Versions> {
    let sets = Some(&builder.snapshot.pinned_sets).filter(|sets| sets.is_complete())?;
    let selector = pool.config_selector().ok()?;
    let sets = sets.iter().filter(|set| selector.matches(set.labels()));
    Some(
        sets.map(|set| {
            (
                set.name_any(),
                (
                    set.uid().unwrap_or_default(),
                    set.metadata.generation.unwrap_or_default(),
                ),
            )
        })
        .collect(),
    )
}

impl Node {
    /// The sets that it is to have.
    pub fn pinned_sets(&self) -> Versions {
        stored::decode(self.get(keys::PINNED_SETS)).unwrap_or_default()
    }

    /// What its agent has made of the sets that it last worked on.
    pub fn pinned_report(&self) -> Report {
        stored::decode(self.get(keys::PINNED_REPORT)).unwrap_or_default()
    }

    /// Why it has failed to get the sets that it is to have, if it has.
    pub(crate) fn pinning_error(&self) -> Option<String> {
        let report = self.pinned_report();
        report.error.filter(|_| report.sets == self.pinned_sets())
    }

    pub(crate) fn has_pinned_sets(&self) -> bool {
        self.pinned_report()
            == Report {
                sets: self.pinned_sets(),
                error: None,
            }
    }
}

pub(super) fn pass_on(pool: &MachineConfigPool, nodes: &[&Node], builder: &mut Builder) {
    let Some(sets) = selected(pool, builder) else {
        return;
    };
    let value = if sets.is_empty() {
        String::new()
    } else {
        stored::encode(&sets)
    };
    for node in nodes
        .iter()
        .filter(|node| node.get(keys::PINNED_SETS) != value)
    {
        match &*value {
            "" => builder.edit(node).unset(keys::PINNED_SETS),
            value => builder.edit(node).set(keys::PINNED_SETS, value),
        };
        builder.pinning.insert(node.name().into());
    }
}

pub(super) fn list(pool: &MachineConfigPool, edit: &mut PoolEdit, builder: &Builder) {
    let names = selected(pool, builder)
        .map(|sets| Vec::from_iter(sets.into_keys().map(|name| Named { name })));
    edit.pinned_sets = names
        .filter(|names| names[..] != *pool.spec.pinned_image_sets.as_deref().unwrap_or_default());
}

/// Why the node's drain waits.
pub(super) fn wait(node: &Node, policy: &Policy, builder: &Builder) -> Option<String> {
    let asks = node.wants_drain() && node.request_open() && is_updating(node);
    asks.then(|| lack(node, node.desired(), policy, builder))?
}

/// Why the node may not go out of service for this config. A way back waits for no registry.
pub(super) fn lack(
    node: &Node,
    config: &str,
    policy: &Policy,
    builder: &Builder,
) -> Option<String> {
    let is_back = policy.is_pinned || policy.trusted.as_deref() == Some(config);
    let lacks = builder.pinning.contains(node.name())
        || !(node.pinned_sets().is_empty() || node.has_pinned_sets());
    (lacks && node.in_service() && !is_back).then(|| match node.pinning_error() {
        Some(error) => format!(
            "stays in service until it has its pinned images: {}",
            printable(&error)
        ),
        None => "pulls its pinned images first".into(),
    })
}

pub(super) fn report(
    pool: &MachineConfigPool,
    nodes: &[&Node],
    status: &mut MachineConfigPoolStatus,
    builder: &Builder,
) {
    let has_sets = pool
        .spec
        .pinned_image_sets
        .as_ref()
        .is_some_and(|sets| !sets.is_empty());
    if !has_sets
        && status
            .pool_synchronizers_status
            .as_ref()
            .is_none_or(Vec::is_empty)
    {
        return;
    }
    let count = |is: &dyn Fn(&Node) -> bool| nodes.iter().filter(|node| is(node)).count();
    let has_them = |node: &Node| node.has_pinned_sets() && !builder.pinning.contains(node.name());
    let counts = has_sets.then(|| PoolStatus {
        pool_synchronizer_type: "PinnedImageSets".into(),
        machine_count: nodes.len(),
        updated_machine_count: count(&has_them),
        ready_machine_count: count(&|node| has_them(node) && node.in_service()),
        available_machine_count: count(&Node::in_service),
        unavailable_machine_count: count(&|node| !node.in_service()),
    });
    status.pool_synchronizers_status = Some(Vec::from_iter(counts));
    let errors = nodes.iter().filter(|_| has_sets);
    let errors = errors.filter_map(|node| {
        Some(printable(&format!(
            "node {}: {}",
            node.name(),
            node.pinning_error()?
        )))
    });
    let message = first_few(errors, 5, "; ");
    let reason = if message.is_empty() {
        "AsExpected"
    } else {
        "PullFailed"
    };
    Condition::new(PINNED_IMAGES_DEGRADED, !message.is_empty(), reason, message)
        .set_in(&mut status.conditions, builder.now);
}
