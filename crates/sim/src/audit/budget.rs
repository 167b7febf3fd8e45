//! One budget for all causes: the nodes that millwright has taken out of service, whether for an
//! update or for the deletion of a Machine, are never more than their pool allows.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use millwright_api::{keys, rendered_for};

use crate::api::{Kind, Transition};
use crate::{Actor, Invariant, World};

/// A deleted Node that has not come back by then is gone for good.
const GONE_FOR_GOOD: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug, Default)]
pub(super) struct Budget {
    /// By node that we have cordoned while it served: its pool then, and when it was deleted.
    out: BTreeMap<String, (&'static str, Option<Timestamp>)>,
    /// The nodes that the provider may take for dead, or for having no agent.
    seen_down: BTreeSet<String>,
}

impl World {
    pub(super) fn audit_budget(&mut self, actor: Actor, transition: &Transition) {
        let (node, name) = (&transition.after, transition.after.name());
        let needs_no_slot = !node.is_ready() || node.desired().is_empty();
        if needs_no_slot && self.processes.contains_key(&Actor::Provider) {
            self.audit.budget.seen_down.insert(name.into());
        }
        if self.audit.budget.out.contains_key(name) {
            let is_updating = !["", node.current()].contains(&node.desired());
            // An administrator who deletes a node that is drained does not expect it back.
            let may_return = is_updating && !node.is_drained() && !node.is_retiring();
            let may_return =
                may_return && node.annotation(keys::DESIRED_DRAIN).starts_with("drain-");
            let is_meddled = actor == Actor::User && !is_updating && !node.is_retiring();
            if transition.is_gone && may_return {
                let out = self.audit.budget.out.entry(name.into());
                out.and_modify(|(_, deleted)| *deleted = Some(self.now));
            } else if transition.is_gone || !node.is_cordoned() || is_meddled {
                self.audit.budget.out.remove(name);
            }
        }
        let Some(before) = &transition.before else {
            return;
        };
        let is_taken_out = actor.is_ours() && node.is_cordoned() && before.can_take_pods();
        // A node that has failed goes back by itself, and waits for no slot.
        let is_its_own_wish = !node.is_retiring()
            && before.current() == before.desired()
            && before.annotation(keys::DESIRED_DRAIN).starts_with("drain-");
        let may_seem_down = actor == Actor::Provider && self.audit.budget.seen_down.contains(name);
        let is_excused = may_seem_down || !self.audit.pools.has_same_pools();
        let pool = self
            .pool_of(node)
            .filter(|_| is_taken_out && !is_its_own_wish && !is_excused);
        let Some(pool) = pool.filter(|pool| rendered_for(node.desired()) == Some(pool)) else {
            return;
        };
        let others = self
            .audit
            .budget
            .out
            .iter()
            .filter(|(other, (home, deleted))| {
                *home == pool
                    && *other != name
                    && deleted.is_none_or(|at| {
                        self.now + SignedDuration::from_secs(1) < at + GONE_FOR_GOOD
                    })
            });
        let others = Vec::from_iter(others.map(|(name, _)| name.clone()));
        let allowed = self.audit.pools.budget(pool);
        if others.len() >= allowed {
            let how = format!(
                "{name} is taken out while {others:?} are, and pool {pool} allows {allowed}"
            );
            self.violate(Invariant::Budget, how);
        }
        self.audit.budget.out.insert(name.into(), (pool, None));
        if node.is_retiring() {
            self.counters.count("machines", "deletion that took a slot");
        }
    }

    /// A pool that is deleted takes its slots with it.
    pub(super) fn audit_budget_of_deleted(&mut self, pool: &str) {
        self.audit.budget.out.retain(|_, (home, _)| *home != pool);
    }

    pub(super) fn audit_provider_caught_up(&mut self) {
        let is_fine = |name: &String| {
            let node = self.api.get(Kind::Node, name);
            node.is_none_or(|node| node.is_ready() && !node.desired().is_empty())
        };
        if self.audit.budget.seen_down.iter().any(is_fine) {
            let seen_down = self
                .audit
                .budget
                .seen_down
                .iter()
                .filter(|name| !is_fine(name));
            self.audit.budget.seen_down = seen_down.cloned().collect();
        }
    }
}
