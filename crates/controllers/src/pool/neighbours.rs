//! Keeps the cluster autoscaler and Karpenter off a node that we have in hand. To them, a drained
//! node is an idle one. The annotations come and go with writes that are made anyway.

use millwright_api::keys::{self, NO_SCALE_DOWN, SCALE_DOWN_HELD};

use crate::{Node, NodeEdit};

/// Adds to an edit what the node is to have once that is stored.
pub(super) fn hold_scale_down(node: &Node, edit: &mut NodeEdit) {
    let has = |key| match edit.annotations.get(key) {
        Some(value) => value.is_some(),
        None => node.annotations.contains_key(key),
    };
    // One that has failed and serves may well be replaced.
    let is_updating = has(keys::STEP_STARTED) && (!node.failed() || node.wants_drain());
    let is_wanted =
        (is_updating || has(keys::GATE_JOBS) || has(keys::CANARY) || has(keys::MAINTENANCE_STATE))
            && !node.is_being_removed();
    match node.annotations.get(SCALE_DOWN_HELD) {
        // An administrator's own stay as they are.
        None if is_wanted => {
            let mut ours = Vec::from(NO_SCALE_DOWN);
            ours.retain(|key| !node.annotations.contains_key(*key));
            for key in &ours {
                edit.set(key, "true");
            }
            if !ours.is_empty() {
                edit.set(SCALE_DOWN_HELD, ours.join(","));
            }
        }
        Some(ours) if !is_wanted => {
            for key in NO_SCALE_DOWN.into_iter().filter(|key| ours.contains(key)) {
                edit.unset(key);
            }
            edit.unset(SCALE_DOWN_HELD);
        }
        _ => {}
    }
}
