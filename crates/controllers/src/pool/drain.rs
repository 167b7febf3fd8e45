//! Answers the agents' drain and uncordon requests.
//!
//! A drain is reported done only on a list of pods that was read after the cordon. A cordon is
//! lifted only if a drain set it, and never from a node whose Machine is being deleted.

use jiff::Timestamp;
use millwright_api::machine::keys::RETIRING;
use millwright_api::rollout_policy::AfterDeadline;
use millwright_api::{DrainRequest, keys};
use millwright_reconcile::time::later;

use super::Snapshot;
use super::builder::Builder;
use super::node_edits::note_taken;
use super::policy::Policy;
use super::slots::{Claim, Slots};
use super::wait::BRIEF;
use crate::Node;
use crate::disruption::{Stage, is_updating};
use crate::drain::{Progress, Purpose, Wait};

const FOREIGN: &str = "foreign";

pub(super) fn under_way(node: &Node) -> bool {
    node.wants_drain() && node.request_open() && node.unschedulable
}

/// Whether its pods are being evicted, for an update or for a maintenance.
pub(super) fn is_emptying(node: &Node) -> bool {
    under_way(node) || super::maintenance::is_draining(node)
}

/// A node that is in no pool has no `slots`.
pub(super) fn answer(
    node: &Node,
    policy: &Policy,
    slots: Option<&mut Slots>,
    builder: &mut Builder,
) {
    let request = node.get(keys::DESIRED_DRAIN);
    let asks = node.wants_drain()
        && node.request_open()
        && super::kured::wait(node, builder).is_none()
        && super::pinned_images::wait(node, policy, builder).is_none();
    let is_open = super::gates::pass(node, asks, policy, builder);
    if !node.wants_drain() {
        release(node, builder);
    } else if asks
        && is_open
        && cordon(node, slots, builder)
        && empty(node, policy, builder)
        && builder.quorum.take(node, Stage::Down)
    {
        builder
            .begin_step(node)
            .set(keys::LAST_APPLIED_DRAIN, request);
    }
    keep_clock(node, builder);
}

fn is_unfinished(node: &Node) -> bool {
    !node.desired().is_empty() && (!node.done() || node.request_open())
}

pub(super) fn lacks_a_clock(node: &Node) -> bool {
    is_unfinished(node) && node.step_started().is_none()
}

/// The clock runs for as long as the node is unfinished, whoever began its update.
///
/// An agent reports within moments of its node's release. So the start of that last step is stored
/// only if the step lasts, and there is usually nothing to clear afterwards.
///
/// A start in the future, which a wrong clock leaves behind, would put off the deadline until then.
fn keep_clock(node: &Node, builder: &mut Builder) {
    if is_unfinished(node) && node.step_started().is_some_and(|start| start > builder.now) {
        builder.begin_step(node);
    } else if lacks_a_clock(node) {
        let released = builder.snapshot.released.get(node.name()).copied();
        match released.filter(|time| *time <= builder.now) {
            None => drop(builder.begin_step(node)),
            Some(time) if builder.reached(later(time, BRIEF)) => {
                let start = builder.edit(node).annotations.entry(keys::STEP_STARTED);
                start.or_insert_with(|| Some(format!("{time:.0}")));
            }
            Some(_) => {}
        }
    } else if !is_unfinished(node) && node.step_started().is_some() {
        builder.edit(node).unset(keys::STEP_STARTED);
        if node.taken(builder.now).is_some() && node.kubelet_ready() {
            note_taken(node, node.desired(), builder);
        }
    }
}

/// Why the node's drain may not begin, if the budget has no room for it.
///
/// The slot that the node was started with may have gone to others since, or it was started with
/// none as it was down. One that drains of its own accord, as to roll back, waits for none.
pub(super) fn lacks_a_slot(node: &Node, slots: &Slots) -> Option<String> {
    let asks = node.wants_drain() && node.request_open() && !node.unschedulable;
    (asks && is_updating(node)).then(|| slots.refusal(node, Claim::Out))?
}

/// Returns whether the node is cordoned, and it is on record by whom.
fn cordon(node: &Node, slots: Option<&mut Slots>, builder: &mut Builder) -> bool {
    if !node.unschedulable {
        let refusal = slots.as_ref().and_then(|slots| lacks_a_slot(node, slots));
        if let Some(refusal) = refusal {
            builder.without_slot.insert(node.name().into(), refusal);
        } else if !yields_to_deletion(node, builder) && builder.quorum.take(node, Stage::Cordon) {
            if let Some(slots) = slots {
                slots.take(node, Claim::Out, "is being drained");
            }
            builder
                .begin_step(node)
                .set(keys::CORDON, keys::OUR_CORDON)
                .unschedulable = Some(true);
        }
    } else if node.get(keys::CORDON).is_empty() {
        let is_ours = cordoned_by_a_drain(node) || is_openshifts_update(node, builder);
        builder.begin_step(node).set(
            keys::CORDON,
            if is_ours { keys::OUR_CORDON } else { FOREIGN },
        );
    } else {
        return true;
    }
    false
}

/// A node that is about to go is not drained for an update. One of the control plane is, since its
/// deletion may be waiting for the update of another, which waits in the same way.
fn yields_to_deletion(node: &Node, builder: &mut Builder) -> bool {
    node.is_retirement_requested()
        && (!node.is_control_plane() || builder.edit(node).annotations.contains_key(RETIRING))
}

/// Whether OpenShift's controller began this update, and so would have lifted the cordon after it.
fn is_openshifts_update(node: &Node, builder: &Builder) -> bool {
    let config = builder.snapshot.configs.get(node.desired());
    let has_clock =
        node.step_started().is_some() || builder.snapshot.released.contains_key(node.name());
    !has_clock && config.is_some_and(|config| config.object().is_foreign())
}

/// OpenShift's controller keeps no record, so a drain that it finished stands for one.
fn cordoned_by_a_drain(node: &Node) -> bool {
    match node.get(keys::CORDON) {
        "" => DrainRequest::is_drain(node.get(keys::LAST_APPLIED_DRAIN)),
        owner => owner == keys::OUR_CORDON,
    }
}

/// Evicts what is left. Returns whether nothing is.
///
/// The pods of a node with no kubelet are not Ready, so a budget that lacks them lets none go. That
/// must not keep the node from going back to a config on which they run.
fn empty(node: &Node, policy: &Policy, builder: &mut Builder) -> bool {
    let purpose = purpose(node, policy, builder);
    let is_going_back = node.rolled_back() || policy.trusted.as_deref() == Some(node.desired());
    match builder.snapshot.drains.advance(node, purpose, builder).wait {
        Some(Wait::Blocked(_)) => is_going_back && !node.kubelet_ready(),
        wait => wait.is_none(),
    }
}

pub(super) fn purpose(node: &Node, policy: &Policy, builder: &mut Builder) -> Purpose {
    if policy.drain_ends_in(AfterDeadline::Force, node, builder) {
        Purpose::OverdueUpdate
    } else {
        Purpose::Update
    }
}

pub(super) fn progress(
    node: &Node,
    purpose: Purpose,
    snapshot: &Snapshot,
    now: Timestamp,
) -> Progress {
    let retries = &snapshot.retries;
    snapshot.drains.progress(node, purpose, retries, now)
}

/// Ends or cancels a drain. It goes by the cordon's record as well as by an open request, because
/// a cancelling request can repeat the last one that was answered.
fn release(node: &Node, builder: &mut Builder) {
    if !node.request_open() && node.get(keys::CORDON).is_empty() {
        return;
    }
    if is_updating(node) && !node.failed() && !node.is_retiring() {
        note_taken(node, node.desired(), builder);
    }
    let keeps_cordon = builder.keeps_cordon(node);
    let edit = builder
        .edit(node)
        .unset(keys::CORDON)
        .unset(keys::STEP_STARTED);
    if node.request_open() {
        edit.set(keys::LAST_APPLIED_DRAIN, node.get(keys::DESIRED_DRAIN));
    }
    if cordoned_by_a_drain(node) && !keeps_cordon {
        edit.unschedulable = Some(false);
    }
}
