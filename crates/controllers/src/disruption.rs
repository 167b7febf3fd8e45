//! How many nodes may be out of service at once: the slots of a pool, and the control plane's quorum.

mod quorum;

use jiff::Timestamp;
use millwright_api::targets::WATCH_PERIOD;
use millwright_api::validation::FieldError;
use millwright_api::{MachineConfigPool, NodeState, keys, machine};
use millwright_reconcile::time::later;

pub(crate) use self::quorum::{ControlPlane, Refusal, Stage};
use crate::Node;

/// How many slots a pool has. It rounds down, but never to zero: a pool is stopped by `paused`.
pub(crate) fn budget(pool: &MachineConfigPool, nodes: usize) -> Result<usize, FieldError> {
    Ok(pool.max_unavailable()?.of(nodes).max(1))
}

/// A node holds a slot from when its desiredConfig is set until it is done and in service.
pub(crate) fn holds_slot(node: &Node) -> bool {
    !(node.done() && node.in_service()) || node.is_between_gates()
}

/// Whether the agent has its go-ahead to change the disk.
pub(crate) fn has_begun(node: &Node) -> bool {
    node.rebooting() || (node.wants_drain() && !node.request_open())
}

/// Whether the node has been given a config that it has yet to reach.
pub(crate) fn is_updating(node: &Node) -> bool {
    !["", node.current()].contains(&node.desired())
}

/// Whether it is in the part of such an update in which its disk may have the new config.
pub(crate) fn is_changing(node: &Node) -> bool {
    let is_working = node.state() == Some(NodeState::Working) && !node.wants_drain();
    is_updating(node) && (has_begun(node) || is_working)
}

impl Node {
    /// When it took its desired config, if it was in good health then.
    pub fn taken(&self, now: Timestamp) -> Option<Timestamp> {
        let time = self.get(keys::CONFIG_TAKEN).strip_prefix(self.desired())?;
        // One that is far ahead is from a clock that was wrong.
        let time = time.trim().parse().ok()?;
        (time <= later(now, WATCH_PERIOD)).then_some(time)
    }

    /// Whether its desired config is in a soak, and it is one of the canaries.
    pub(crate) fn is_canary(&self) -> bool {
        let config = self.get(keys::CANARY);
        !config.is_empty() && config == self.desired()
    }

    /// Whether its Machine's deletion waits for the controller's consent.
    pub(crate) fn is_retirement_requested(&self) -> bool {
        !self.get(machine::keys::RETIREMENT_REQUESTED).is_empty()
    }

    /// Whether the cloud has given notice that it takes the instance back.
    pub(crate) fn is_reclaimed(&self) -> bool {
        self.since("Terminating", "True").is_some()
    }
}
