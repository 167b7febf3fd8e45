//! What each node that holds a slot in the budget is waiting for.
//!
//! A message holds no running count, so it stays the same for as long as its cause does.

use jiff::{SignedDuration, Timestamp};
use millwright_api::{NodeState, keys, machine};
use millwright_reconcile::time::later;

use super::builder::Builder;
use super::policy::Policy;
use super::{Snapshot, kured, maintenance};
use crate::Node;
use crate::drain::{self, Purpose};
use crate::exclusion::state;

/// A step that ends sooner than this is not worth a write of the pool's status.
pub(super) const BRIEF: SignedDuration = SignedDuration::from_secs(3);
const AGENT_DEADLINE: SignedDuration = SignedDuration::from_mins(10);
/// Large servers test their memory for a quarter of an hour.
pub(super) const REBOOT_DEADLINE: SignedDuration = SignedDuration::from_mins(30);

pub(super) const DRAIN_BLOCKED: &str = "DrainBlocked";
pub(super) const WAITING_FOR_SLOT: &str = "WaitingForSlot";
const MAINTENANCE: &str = "Maintenance";
const NO_AGENT: &str = "NoAgent";
const UNAVAILABLE: &str = "NodeUnavailable";

const UNDRAINABLE: &str = "cannot be drained";
const EMPTIED: &str = "has no pods left";
const NEEDED: &str = "cannot be spared";

/// Whether a stored message reports a wait that is not known until a node's pods have been listed.
pub(super) fn follows_a_list(message: &str) -> bool {
    [UNDRAINABLE, EMPTIED, NEEDED]
        .iter()
        .any(|words| message.contains(words))
}

/// What a node waits for.
pub struct Wait {
    /// The step or the trouble, as one word.
    pub reason: &'static str,
    /// The same for people, beginning with `node NAME`.
    pub message: String,
    /// Whether the node has failed, or is past its deadline.
    pub degraded: bool,
}

impl Wait {
    fn timed(mut self, started: Timestamp, allowed: SignedDuration, builder: &mut Builder) -> Self {
        // Such a time is a node's own, and cannot be put right from here.
        if started > later(builder.now, allowed) {
            self.message += &format!(" (since {started}, by a clock that is wrong)");
            self.degraded = true;
            return self;
        }
        let deadline = later(started, allowed);
        self.degraded = builder.reached(deadline);
        let label = if self.degraded {
            "overdue since"
        } else {
            "deadline"
        };
        self.message += &format!(" (since {started}, {label} {deadline})");
        self
    }
}

/// What the node waits for, unless it is settled or its step has only just begun.
pub(super) fn of(node: &Node, policy: &Policy, builder: &mut Builder) -> Option<Wait> {
    let name = node.name();
    let plain = |reason, degraded, text: &str| {
        Some(Wait {
            reason,
            message: format!("node {name} {text}"),
            degraded,
        })
    };
    if let Some(error) = builder.error(&node.write_subject()) {
        return plain("WriteFailed", false, &format!("cannot be written: {error}"));
    }
    if node.is_retirement_requested() && !node.get(machine::keys::RETIREMENT_WAIT).is_empty() {
        let why = node.get(machine::keys::RETIREMENT_WAIT);
        let text = format!("is to go with its Machine, and {why}");
        return plain(WAITING_FOR_SLOT, node.failed(), &text);
    }
    if node.failed() {
        let text = format!("is {}: {}", node.get(keys::STATE), node.get(keys::REASON));
        return plain("NodeFailed", true, &text);
    }
    if node.desired().is_empty() {
        return plain(
            NO_AGENT,
            false,
            "has not reported a config: its agent is not running",
        );
    }
    if let Some((since, why)) = node.gate_wait() {
        let wait = plain(super::WAITING_FOR_GATE, false, &format!("waits, as {why}"))?;
        return Some(wait.timed(since, policy.drain_deadline(), builder));
    }
    if let Some(why) = builder.without_slot.get(name) {
        return plain(
            WAITING_FOR_SLOT,
            false,
            &format!("waits for its drain, as {why}"),
        );
    }
    if let Some(refusal) = builder.quorum.refused.get(name).cloned() {
        let text = format!("{NEEDED}: {}", refusal.message);
        let wait = plain("WaitingForQuorum", false, &text)?;
        let drain_began = node.step_started().filter(|_| node.wants_drain());
        return Some(match (refusal.since, drain_began) {
            (Some(since), _) => wait.timed(since, REBOOT_DEADLINE, builder),
            (_, Some(began)) => wait.timed(began, policy.drain_deadline(), builder),
            // A node in the way that is being updated has a deadline of its own.
            (None, None) => wait,
        });
    }
    if node.done() && !node.request_open() {
        if let Some((reason, text)) = builder.unstarted.get(name) {
            return plain(reason, false, text);
        }
        if node.is_in_maintenance() || node.is_out_for_maintenance() {
            return Some(of_maintenance(node, policy, builder));
        }
        if node.is_held() && !node.is_retiring() {
            return None;
        }
        let cordon = match node.get(machine::keys::RETIRING) {
            "" => "is cordoned, and not by millwright".into(),
            machine if node.unschedulable => {
                format!("is cordoned, as its Machine {machine} is being deleted")
            }
            machine => format!(
                "keeps a slot for the deletion of its Machine {machine}; if that is off, remove its annotation {}",
                machine::keys::RETIRING
            ),
        };
        let is_out = node.unschedulable || node.is_retiring();
        if !is_out
            && node.unhealthy.is_none()
            && !node.get(machine::keys::NEEDS_NEW_MACHINE).is_empty()
        {
            let set = node.get(machine::keys::REPLACEABLE);
            let text = format!(
                "cannot take the target while it runs, and waits for the MachineSet {set} to replace it"
            );
            return plain(super::WAITING_FOR_REPLACEMENT, false, &text);
        }
        let trouble = node.unhealthy.or(is_out.then_some(&cordon))?;
        return plain(UNAVAILABLE, false, trouble);
    }
    let (reason, text, allowed) = step(node, policy, builder);
    let started = node
        .step_started()
        .filter(|start| builder.reached(later(*start, BRIEF)))?;
    plain(reason, false, &text).map(|wait| wait.timed(started, allowed, builder))
}

fn of_maintenance(node: &Node, policy: &Policy, builder: &mut Builder) -> Wait {
    let wait = |reason, text: &str| Wait {
        reason,
        message: format!("node {} {text}", node.name()),
        degraded: false,
    };
    let Some(exclusion) = node.exclusion().filter(|_| node.is_in_maintenance()) else {
        return wait(MAINTENANCE, "is about to return from its maintenance");
    };
    if maintenance::is_draining(node) {
        let (reason, text) = drain(node, policy, builder);
        let wait = wait(reason, &format!("{exclusion}, and {text}"));
        return match node.excluded_since() {
            Some(since) => wait.timed(since, policy.drain_deadline(), builder),
            None => wait,
        };
    }
    let state = match node.get(keys::MAINTENANCE_STATE) {
        _ if !node.is_out_for_maintenance() => "has yet to be drained",
        state::CORDONED => "is only cordoned, as its pods have nowhere to go",
        _ => "is drained",
    };
    wait(MAINTENANCE, &format!("{exclusion}, and {state}"))
}

/// As [`of`], in a pool whose rollout cannot go on until such a node is back.
///
/// A cordon has no deadline: it is somebody's decision, and nothing says when it was made.
pub(super) fn blocking(node: &Node, policy: &Policy, builder: &mut Builder) -> Option<Wait> {
    let mut wait = of(node, policy, builder)?;
    let since = match wait.reason {
        NO_AGENT => node.created,
        UNAVAILABLE => node.unhealthy_since,
        _ => None,
    };
    let Some(since) = since else {
        return Some(wait);
    };
    wait.message += ", which holds up the rollout";
    Some(wait.timed(since, REBOOT_DEADLINE, builder))
}

/// As [`of`], and also for a step that has just begun or that OpenShift's controller began.
pub(super) fn however_brief(node: &Node, policy: &Policy, builder: &mut Builder) -> Option<Wait> {
    of(node, policy, builder).or_else(|| {
        let (reason, text, _) = step(node, policy, builder);
        (!node.done()).then(|| Wait {
            reason,
            message: format!("node {} {text}", node.name()),
            degraded: false,
        })
    })
}

fn step(
    node: &Node,
    policy: &Policy,
    builder: &mut Builder,
) -> (&'static str, String, SignedDuration) {
    if let Some(why) = kured::wait(node, builder) {
        return (
            kured::WAITING_FOR_KURED,
            format!("{}{why}", kured::WAITS),
            policy.drain_deadline(),
        );
    }
    if let Some(why) = super::pinned_images::wait(node, policy, builder) {
        return (
            super::pinned_images::PINNING_IMAGES,
            why,
            policy.drain_deadline(),
        );
    }
    match (node.wants_drain(), node.request_open()) {
        (true, true) => {
            let (reason, text) = drain(node, policy, builder);
            (reason, text, policy.drain_deadline())
        }
        (true, false) if node.rebooting() => (
            "Rebooting",
            "is rebooting, and its kubelet has yet to report Ready".into(),
            REBOOT_DEADLINE,
        ),
        (true, false) => (
            "WaitingForAgent",
            "is drained, and its agent has yet to finish".into(),
            REBOOT_DEADLINE,
        ),
        (false, _) if !node.get(keys::REASON).is_empty() && node.current() == node.desired() => (
            "Unhealthy",
            format!("is {}", node.get(keys::REASON)),
            AGENT_DEADLINE,
        ),
        (false, _) if node.state() == Some(NodeState::Working) && !node.kubelet_ready() => (
            "WaitingForAgent",
            format!(
                "is taking {}, and its kubelet has yet to report Ready",
                node.desired()
            ),
            AGENT_DEADLINE,
        ),
        (false, _) => (
            "WaitingForAgent",
            format!("waits for its agent to take {}", node.desired()),
            AGENT_DEADLINE,
        ),
    }
}

fn drain(node: &Node, policy: &Policy, builder: &mut Builder) -> (&'static str, String) {
    let purpose = super::drain::purpose(node, policy, builder);
    match super::drain::progress(node, purpose, builder.snapshot, builder.now).wait {
        Some(drain::Wait::Blocked(why)) => (DRAIN_BLOCKED, format!("{UNDRAINABLE}: {why}")),
        Some(drain::Wait::Volumes(why)) => ("VolumesAttached", format!("{EMPTIED}, and {why}")),
        Some(drain::Wait::Pod(pod)) => (
            "Draining",
            format!("is being drained, and pod {pod} has yet to end"),
        ),
        Some(drain::Wait::Listing) | None => ("Draining", "is being drained".into()),
    }
}

/// Whether the node's drain has a request to make that has not been answered yet, either way.
pub(super) fn is_untried(node: &Node, snapshot: &Snapshot) -> bool {
    let is_updated = super::drain::under_way(node) && !node.get(keys::CORDON).is_empty();
    (is_updated || maintenance::is_draining(node))
        && super::drain::progress(node, Purpose::Update, snapshot, Timestamp::MIN).is_untried
}
