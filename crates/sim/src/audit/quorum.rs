//! The control plane's quorum, judged on raw objects, so that no mistake of the planners' is shared.

use std::collections::BTreeSet;

use super::Facts;
use crate::api::{Kind, Object, Transition};
use crate::{Actor, Invariant, World};

/// The label of the model's control plane nodes, which stay in their pools.
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ControlPlane {
    members: BTreeSet<String>,
    /// Those that have not been Ready at any time.
    silent: BTreeSet<String>,
    /// Those that have not been Ready at all times.
    unsteady: BTreeSet<String>,
}

impl Facts for ControlPlane {
    fn weaken(&mut self, by: &Self) {
        self.members.retain(|member| by.members.contains(member));
        self.silent.retain(|member| by.silent.contains(member));
        self.unsteady.extend(by.unsteady.iter().cloned());
    }
}

impl ControlPlane {
    pub(super) fn of(world: &World) -> Self {
        let mut facts = Self::default();
        for node in world.api.list(Kind::Node) {
            if node.is_control_plane() {
                facts.members.insert(node.name().into());
                if node.condition("Ready")["status"] != "True" {
                    facts.silent.insert(node.name().into());
                }
            }
        }
        facts.unsteady.clone_from(&facts.silent);
        facts
    }
}

/// Whether the node has leave to go down, for a reboot or for good.
fn may_go_down(node: &Object) -> bool {
    node.is_drained() || node.is_retiring()
}

impl World {
    pub(super) fn audit_quorum(&mut self, actor: Actor, transition: &Transition) {
        let (known, name) = (&self.audit.control_plane.known, transition.after.name());
        let is_let_go = may_go_down(&transition.after)
            && transition.before.iter().any(|before| !may_go_down(before));
        let is_ours = matches!(actor, Actor::Pools | Actor::Provider);
        if !is_ours || !is_let_go || !known.members.contains(name) {
            return;
        }
        // An update may be the cure for a node whose kubelet is down.
        let is_rescue = known.unsteady.contains(name) && !transition.after.is_retiring();
        let is_out = |other: &&String| {
            let node = self.api.get(Kind::Node, other);
            node.is_some_and(|node| may_go_down(node))
                || (known.silent.contains(*other) && !is_rescue)
        };
        let others = known.members.iter().filter(|member| *member != name);
        let out = Vec::from_iter(others.filter(is_out));
        let size = known.members.len();
        if !out.is_empty() && 2 * (out.len() + 1) >= size {
            let how =
                format!("{name} is let go while {out:?} of {size} control plane nodes are out");
            self.violate(Invariant::Quorum, how);
        }
    }
}
