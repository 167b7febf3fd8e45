//! What a node's pool allows now, for a controller that takes nodes out and does not plan pools.

use millwright_api::rollout_policy::{Canary, RolloutPolicy};
use millwright_api::selector::Selector;
use millwright_api::{MachineConfigPool, rendered_for};
use millwright_reconcile::{Cached, PlanBuilder, Store};

use super::policy::Policy;
use super::{Snapshot, pool_for, window};
use crate::Node;

/// A reason and a message.
pub(crate) type Hold = (&'static str, String);

/// The pools and their policies.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policies(Snapshot);

impl Policies {
    pub(crate) fn pools(&mut self) -> &mut Store<MachineConfigPool> {
        &mut self.0.pools
    }

    pub(crate) fn policies(&mut self) -> &mut Store<RolloutPolicy> {
        &mut self.0.policies
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.0.pools.is_complete() && self.0.policies.is_complete()
    }

    /// The pool that selects the node, or else the one whose config it has.
    fn pool(&self, node: &Node) -> Option<&MachineConfigPool> {
        let pools = &self.0.pools;
        let selector = |pool: &MachineConfigPool| {
            Some((
                pool.key(),
                Selector::new(pool.spec.node_selector.as_ref()).ok()?,
            ))
        };
        let selectors = Vec::from_iter(pools.iter().filter_map(selector));
        let selected = pool_for(&node.labels, &selectors).ok().flatten();
        pools.get(selected.or(rendered_for(node.desired()))?)
    }

    /// Why the node may not be drained now, whatever the budget.
    pub(crate) fn hold(&self, node: &Node, builder: &mut PlanBuilder) -> Option<Hold> {
        let home = rendered_for(node.desired());
        if let Some(pool) = self
            .0
            .pools
            .unreadable()
            .find(|pool| Some(&*pool.key) == home)
        {
            return Some((
                "InvalidPool",
                format!("the pool {} does not decode", pool.key),
            ));
        }
        let pool = self.pool(node)?;
        let (name, policy) = (pool.key(), Policy::of(pool, &self.0));
        if let Some(fault) = policy.fault {
            return Some(("InvalidRolloutPolicy", fault));
        } else if pool.spec.paused == Some(true) {
            return Some(("Paused", format!("the pool {name} is paused")));
        }
        let opens = window::opens(policy.schedule.as_ref(), None, builder)?;
        Some((
            "OutsideMaintenanceWindow",
            format!("the maintenance window of the pool {name} opens at {opens}"),
        ))
    }

    pub(crate) fn canary(&self, node: &Node) -> Option<&Canary> {
        Policy::of(self.pool(node)?, &self.0).canary
    }
}
