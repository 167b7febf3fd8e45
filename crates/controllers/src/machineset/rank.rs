//! Which of a set's Machines go first.

use millwright_api::machine::{DeletePolicy, Machine, keys};

use crate::Node;
use crate::disruption::is_changing;
use crate::machine::objects::{Objects, annotation, created};

/// The Machine's Node, if that is held or in maintenance and there is an instance to keep.
pub(super) fn excluded<'a>(machine: &Machine, objects: &'a Objects) -> Option<&'a Node> {
    let node = objects.node_of(machine);
    node.filter(|node| node.is_excluded() && machine.phase() != "Failed")
}

/// Whether it is to go first, as the autoscaler asks before it lowers `replicas`.
pub(super) fn is_marked(machine: &Machine) -> bool {
    let is_set =
        |key: &&str| annotation(&machine.metadata, key).is_some_and(|value| !value.is_empty());
    keys::DELETE_FIRST.iter().any(is_set)
}

/// The lowest goes first. One that is marked stays first even if it cannot go yet, or the
/// autoscaler would lose another in its place.
/// As in OpenShift, `Random` is not random, and takes the least useful:
/// <https://github.com/openshift/machine-api-operator/blob/951196122fe4/pkg/controller/machineset/delete_policy.go>
pub(super) fn rank(
    machine: &Machine,
    policy: DeletePolicy,
    is_rolling: bool,
    objects: &Objects,
) -> (bool, bool, bool, bool, i64, bool, Use) {
    let meta = &machine.metadata;
    let failed = machine
        .status
        .as_ref()
        .is_some_and(|status| status.error_reason.is_some() || status.error_message.is_some());
    let age = match policy {
        DeletePolicy::Random => 0,
        DeletePolicy::Oldest => created(meta).as_second(),
        DeletePolicy::Newest => -created(meta).as_second(),
    };
    let use_ = objects.node_of(machine).map_or(Use::Down, Use::of);
    (
        !is_marked(machine),
        excluded(machine, objects).is_some(),
        !failed,
        // The youngest of a rolling set may be from a template whose machines never join.
        is_rolling && use_ != Use::Down,
        age,
        machine.node_name().is_some(),
        use_,
    )
}

/// What is lost with a node, from least to most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    Down,
    /// It is drained or on its way there, so to delete it takes no further slot of its pool.
    Cordoned,
    Serving,
    /// Its deletion would fail the config that it is trying.
    Proving,
}

impl Use {
    fn of(node: &Node) -> Self {
        match node.ready_since() {
            None if is_changing(node) => Self::Proving,
            None => Self::Down,
            Some(_) if node.is_canary() && node.current() == node.desired() => Self::Proving,
            Some(_) if node.unschedulable => Self::Cordoned,
            Some(_) => Self::Serving,
        }
    }
}
