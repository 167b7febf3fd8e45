//! Consents to the deletions of Machines, by cordoning their Nodes for good. Each takes a slot of
//! its node's pool, and goes before any further update.

use millwright_api::keys;
use millwright_api::machine::keys::{RETIREMENT_REQUESTED, RETIREMENT_WAIT, RETIRING};

use super::builder::Builder;
use super::slots::{Claim, Slots};
use crate::Node;

/// So many waiting nodes are told who holds the slots. To tell all would cost a write for each of
/// them whenever one goes.
const TOLD: usize = 5;

/// Answers the requests among these nodes. With no `slots`, only the quorum has a say.
pub(super) fn answer(nodes: &[&Node], mut slots: Option<&mut Slots>, builder: &mut Builder) {
    let mut waiting = 0;
    for node in nodes.iter().filter(|node| node.is_retirement_requested()) {
        let refusal = slots
            .as_ref()
            .and_then(|slots| slots.refusal(node, Claim::Started));
        if let Some(refusal) = refusal {
            waiting += 1;
            match waiting <= TOLD {
                true => builder.edit(node).set(RETIREMENT_WAIT, refusal),
                false => builder.edit(node).unset(RETIREMENT_WAIT),
            };
        } else if builder.quorum.take_for_deletion(node) {
            consent(node, builder);
            if let Some(slots) = &mut slots {
                slots.take(node, Claim::Out, "is being deleted");
            }
        } else {
            builder.edit(node).unset(RETIREMENT_WAIT);
            // The Machine reports the refusal. Its pool does too, if that keeps a rollout from ending.
            let pools = &builder.snapshot.pools;
            let pool = slots.as_ref().and_then(|slots| pools.get(&slots.pool));
            if pool.is_none_or(|pool| pool.target() == Some(node.desired())) {
                builder.quorum.refused.remove(node.name());
            }
        }
    }
}

fn consent(node: &Node, builder: &mut Builder) {
    let edit = builder.edit(node);
    edit.unset(RETIREMENT_REQUESTED).unset(RETIREMENT_WAIT);
    edit.set(RETIRING, node.get(RETIREMENT_REQUESTED));
    edit.unschedulable = Some(true);
    // Its kubelet is about to stop, and no config is to blame for that.
    if node.kubelet_ready() {
        edit.unset(keys::CONFIG_TAKEN);
    }
}
