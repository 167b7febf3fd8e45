//! A node that is held or in maintenance is left alone.

use millwright_api::keys;

use crate::api::{Object, Transition};
use crate::{Actor, Invariant, World};

impl Object {
    pub(crate) fn is_held(&self) -> bool {
        !["", "false"].contains(&self.annotation(keys::HOLD))
    }

    pub(crate) fn is_in_maintenance(&self) -> bool {
        !self.annotation(keys::MAINTENANCE).is_empty()
    }

    pub(crate) fn is_excluded(&self) -> bool {
        self.is_held() || self.is_in_maintenance()
    }

    /// Whether the controller has cordoned it for a maintenance.
    pub(crate) fn is_out_for_maintenance(&self) -> bool {
        self.is_cordoned() && !self.annotation(keys::MAINTENANCE_STATE).is_empty()
    }
}

impl World {
    /// A write of a Node is for the version that it was planned from, so no stale cache excuses it.
    pub(super) fn audit_exclusion(&mut self, actor: Actor, transition: &Transition) {
        let (Some(before), node) = (&transition.before, &transition.after) else {
            return;
        };
        let (name, state) = (node.name(), node.annotation(keys::MAINTENANCE_STATE));
        if actor != Actor::Pools || !before.is_excluded() {
            return;
        }
        if node.desired() != before.desired() && node.desired() != node.current() {
            let how = format!("{name} is given {}", node.desired());
            self.violate(Invariant::LeftAlone, how);
        }
        if before.is_in_maintenance() && before.is_out_for_maintenance() && !node.is_cordoned() {
            self.violate(Invariant::LeftAlone, format!("{name} is uncordoned"));
        }
        if state == "Drained" && before.annotation(keys::MAINTENANCE_STATE) != state {
            self.counters.count("nodes", "drained for a maintenance");
            // No kubelet is there to end the pods of a node that is down.
            if let Some(fault) = self.undrained(name, self.now).filter(|_| node.is_ready()) {
                let how = format!("{name} is handed over with {fault}");
                self.violate(Invariant::Drained, how);
            }
        }
    }
}
