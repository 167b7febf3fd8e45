//! A control plane node is taken out only while the others that serve are a majority of all. In a
//! control plane of one or two, it is taken out only while the other serves.
//!
//! That holds for a node that is not Ready too, since its etcd member may well be running.

use jiff::Timestamp;
use millwright_api::keys;
use millwright_reconcile::Store;

use super::{has_begun, is_updating};
use crate::Node;
use crate::node::is_control_plane;

/// The steps by which a node leaves service. Each waits only for nodes that have reached it, so two
/// that are at the same step cannot wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// It gets a new desiredConfig, or is given over to its Machine's deletion.
    Claim,
    /// It is cordoned for an update.
    Cordon,
    /// Its drain is reported done, upon which it reboots.
    Down,
}

/// Why a node may not be taken out now.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) message: String,
    /// Since when the first of the nodes in its way has been unhealthy, if any is.
    pub(crate) since: Option<Timestamp>,
}

/// The nodes that have a role of the control plane, whatever their pools.
pub(crate) struct ControlPlane<'a> {
    pub(crate) nodes: Vec<&'a Node>,
    unreadable: Vec<&'a str>,
}

impl<'a> ControlPlane<'a> {
    pub(crate) fn of(nodes: &'a Store<Node>) -> Self {
        let unreadable = nodes.unreadable();
        let unreadable =
            unreadable.filter(|node| node.metadata.labels.iter().any(is_control_plane));
        Self {
            nodes: nodes
                .iter()
                .filter(|node| node.is_control_plane())
                .collect(),
            unreadable: unreadable.map(|node| node.key.as_str()).collect(),
        }
    }

    /// How many Nodes it has.
    pub(crate) fn count(&self) -> usize {
        self.nodes.len() + self.unreadable.len()
    }

    /// How many it is on record as having had. To delete a Node removes no member from etcd.
    pub(crate) fn recorded_size(&self) -> usize {
        let sizes = self
            .nodes
            .iter()
            .map(|node| node.get(keys::CONTROL_PLANE_SIZE));
        sizes
            .filter_map(|size| size.parse().ok())
            .max()
            .unwrap_or(0)
    }

    /// Why a member whose Node has been deleted, and whose etcd may still vote, cannot be spared.
    pub(crate) fn refusal_without_node(&self) -> Option<String> {
        let size = (self.count() + 1).max(self.recorded_size());
        let serves = |node: &&&Node| absence(node, Stage::Claim).is_none();
        let (serving, needed) = (self.nodes.iter().filter(serves).count(), needed(size));
        (serving < needed).then(|| {
            format!("the control plane needs {needed} of its {size} nodes for its quorum, and only {serving} of the others serve")
        })
    }

    /// Why the node may not enter the stage. `is_taken` is true of nodes that a write which the
    /// cache does not show may be taking out.
    pub(crate) fn refusal(
        &self,
        node: &Node,
        stage: Stage,
        is_taken: impl Fn(&Node) -> bool,
    ) -> Option<Refusal> {
        let (count, recorded) = (self.count(), self.recorded_size());
        let size = count.max(recorded);
        let needed = needed(size);
        let others = self
            .nodes
            .iter()
            .filter(|other| other.name() != node.name());
        let absent = Vec::from_iter(others.filter_map(|other| {
            let taken = || is_taken(other).then_some(UPDATING);
            Some((other, absence(other, stage).or_else(taken)?))
        }));
        // To update two nodes that have both lost their kubelet may be the only cure for either.
        let is_rescue = stage != Stage::Claim
            && !node.kubelet_ready()
            && !absent
                .iter()
                .any(|(other, _)| is_going(other) || is_taken(other));
        if is_rescue || self.nodes.len() > absent.len() + needed {
            return None;
        }
        let named = absent.iter().map(|(other, why)| (other.name(), *why));
        let named = named.chain(
            self.unreadable
                .iter()
                .map(|name| (*name, "does not decode")),
        );
        let mut causes = Vec::from_iter(named.map(|(name, why)| format!("node {name} {why}")));
        causes.extend((recorded > count).then(|| {
            format!(
                "only {count} are left (if that is meant, remove the others from etcd and run `kubectl annotate nodes --all {}-`)",
                keys::CONTROL_PLANE_SIZE
            )
        }));
        Some(Refusal {
            message: format!(
                "the control plane needs {needed} of its {size} nodes for its quorum, and {}",
                causes.join(", and ")
            ),
            since: absent
                .iter()
                .filter_map(|absent| absent.0.unhealthy_since)
                .min(),
        })
    }
}

const UPDATING: &str = "is being updated";

/// How many others must serve while one member is out.
fn needed(size: usize) -> usize {
    (size / 2 + 1).min(size.saturating_sub(1))
}

/// Whether it has been given leave to go down.
fn is_going(node: &Node) -> bool {
    has_begun(node) || node.is_retiring()
}

/// Why the node cannot be counted on, by another that is to enter the stage.
fn absence(node: &Node, stage: Stage) -> Option<&'static str> {
    let is_updating = node.wants_drain() || is_updating(node);
    match stage {
        _ if node.is_retiring() => Some("is being deleted"),
        _ if has_begun(node) => Some(UPDATING),
        _ if !node.kubelet_ready() => node.unhealthy,
        Stage::Claim if is_updating && node.failed() => Some("has failed its update"),
        Stage::Claim if is_updating => Some(UPDATING),
        Stage::Claim if node.unhealthy.is_some() => node.unhealthy,
        Stage::Claim | Stage::Cordon => node.unschedulable.then_some("is cordoned"),
        Stage::Down => None,
    }
}
