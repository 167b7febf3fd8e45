//! Takes a node out of service for an administrator, and puts it back.
//!
//! It takes a slot of its pool, after the deletions of Machines and before any further update. When
//! the maintenance ends, the node stays cordoned until it has the config that its pool can give it.

use millwright_api::keys;

use super::builder::Builder;
use super::node_edits::set_taint;
use super::slots::{Claim, Slots};
use crate::Node;
use crate::disruption::Stage;
use crate::drain::Purpose;
use crate::exclusion::state;

/// Whether its pods are being evicted for a maintenance.
pub(super) fn is_draining(node: &Node) -> bool {
    node.is_in_maintenance() && node.is_out_for_maintenance() && !node.is_ready_for_maintenance()
}

/// Why the node's maintenance may not begin, if the budget has no room for it.
pub(super) fn lacks_a_slot(node: &Node, slots: &Slots) -> Option<String> {
    let asks = node.is_in_maintenance() && !node.is_out_for_maintenance();
    asks.then(|| slots.refusal(node, Claim::Started))?
}

/// Answers the requests among these nodes. With no `slots`, only the quorum has a say.
pub(super) fn answer(nodes: &[&Node], mut slots: Option<&mut Slots>, builder: &mut Builder) {
    for node in nodes {
        keep_clock(node, builder);
        if !node.is_in_maintenance() {
            continue;
        }
        if !node.is_out_for_maintenance() {
            cordon(node, slots.as_deref_mut(), builder);
            continue;
        }
        spare_config(node, builder);
        if is_draining(node) {
            let drains = &builder.snapshot.drains;
            if drains
                .advance(node, Purpose::Update, builder)
                .wait
                .is_none()
            {
                builder
                    .edit(node)
                    .set(keys::MAINTENANCE_STATE, state::DRAINED);
            }
        }
    }
}

fn keep_clock(node: &Node, builder: &mut Builder) {
    let now = builder.second();
    if node.is_excluded() && node.excluded_since().is_none_or(|since| since > now) {
        builder
            .edit(node)
            .set(keys::EXCLUDED_SINCE, now.to_string());
    } else if !node.is_excluded() && !node.get(keys::EXCLUDED_SINCE).is_empty() {
        builder.edit(node).unset(keys::EXCLUDED_SINCE);
    }
}

fn cordon(node: &Node, slots: Option<&mut Slots>, builder: &mut Builder) {
    if let Some(refusal) = slots.as_ref().and_then(|slots| lacks_a_slot(node, slots)) {
        builder.without_slot.insert(node.name().into(), refusal);
    } else if builder.quorum.take(node, Stage::Claim) {
        if let Some(slots) = slots {
            slots.take(node, Claim::Out, "is in maintenance");
        }
        // The controller itself may be among the pods, and has to lift the cordon.
        let state = match builder.undrained.contains(&node.name()) {
            true => state::CORDONED,
            false => state::DRAINING,
        };
        let edit = builder.edit(node).set(keys::MAINTENANCE_STATE, state);
        edit.unschedulable = Some(true);
        spare_config(node, builder);
        set_taint(node, false, builder);
    }
}

/// Its kubelet may be stopped at any moment, and no config is to blame for that.
fn spare_config(node: &Node, builder: &mut Builder) {
    if node.kubelet_ready() && node.done() {
        let edit = builder.edit(node);
        edit.unset(keys::CONFIG_TAKEN).unset(keys::CANARY);
    }
}

/// Puts a node whose maintenance has ended back in service, unless it is being updated first.
pub(super) fn end(node: &Node, builder: &mut Builder) {
    if node.is_in_maintenance() || node.get(keys::MAINTENANCE_STATE).is_empty() {
        return;
    }
    let is_at_rest = (node.done() || node.failed() || node.desired().is_empty())
        && !node.wants_drain()
        && !node.request_open()
        && !builder.snapshot.is_starting(node);
    let edit = builder.edit(node);
    if !node.unschedulable || (is_at_rest && !edit.annotations.contains_key(keys::DESIRED_CONFIG)) {
        edit.unset(keys::MAINTENANCE_STATE);
        if node.unschedulable && !node.is_retiring() && edit.unschedulable.is_none() {
            edit.unschedulable = Some(false);
        }
    }
}
