//! A pool's budget, and the configs that are in use.

use std::collections::{BTreeMap, BTreeSet};

use millwright_api::history::Pin;
use millwright_api::{MachineConfigPool, keys, rendered_for};
use millwright_reconcile::{Request, Verb};
use serde_json::Value;

use super::{Facts, Window};
use crate::api::{Kind, Object, Transition, text};
use crate::{Actor, Invariant, World};

/// By node: the pool that has started its update, and the budget that the pool had then.
pub(super) type Grants = BTreeMap<String, (String, usize)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Pools {
    budgets: BTreeMap<String, usize>,
    /// Each node that cannot take pods, with its pool. One that is held does not count.
    out: BTreeSet<(&'static str, String)>,
    /// Those that have been cordoned at any time, which a change with no drain may pass.
    cordoned: BTreeSet<String>,
    in_use: BTreeSet<String>,
    /// Whether a policy lets a drain delete pods.
    may_force: bool,
    /// Whether a pool has come or gone.
    have_changed: bool,
}

impl Facts for Pools {
    fn weaken(&mut self, by: &Self) {
        self.have_changed |= self.budgets.keys().ne(by.budgets.keys());
        for (pool, budget) in &by.budgets {
            let known = self.budgets.entry(pool.clone()).or_default();
            *known = (*known).max(*budget);
        }
        self.out.retain(|node| by.out.contains(node));
        self.cordoned.extend(by.cordoned.iter().cloned());
        self.in_use.retain(|config| by.in_use.contains(config));
        self.may_force |= by.may_force;
    }
}

impl Window<Pools> {
    /// The most that the controller can take the pool's budget for.
    pub(super) fn budget(&self, pool: &str) -> usize {
        self.known.budgets.get(pool).copied().unwrap_or(1)
    }

    pub(super) fn has_same_pools(&self) -> bool {
        !self.known.have_changed
    }
}

impl Pools {
    pub(super) fn of(world: &World) -> Self {
        let mut facts = Self::default();
        for pool in world.api.list(Kind::MachineConfigPool) {
            facts.budgets.insert(pool.name().into(), world.budget(pool));
            if let Some(pool) = pool.decoded::<MachineConfigPool>() {
                let named = [pool.target(), pool.reached()].into_iter().flatten();
                facts.in_use.extend(named.map(String::from));
                facts
                    .in_use
                    .extend(Pin::of(&pool).ok().flatten().map(|pin| pin.config));
            }
        }
        for node in world.nodes().filter(|_| !facts.budgets.is_empty()) {
            facts
                .in_use
                .extend([node.current(), node.desired()].map(String::from));
            let is_out =
                !node.can_take_pods() && (!node.is_held() || node.is_out_for_maintenance());
            if let Some(pool) = world.pool_of(node).filter(|_| is_out) {
                facts
                    .cordoned
                    .extend(node.is_cordoned().then(|| node.name().into()));
                facts.out.insert((pool, node.name().into()));
            }
        }
        let mut policies = world.api.list(Kind::RolloutPolicy);
        facts.may_force =
            policies.any(|policy| policy.json["spec"]["drain"]["afterDeadline"] == "Force");
        facts
    }
}

/// A number, or a percentage of the total that is rounded down.
pub(super) fn share(limit: &Value, total: usize) -> Option<usize> {
    let percent = || text(limit).strip_suffix('%')?.parse::<usize>().ok();
    let count = limit.as_u64().and_then(|count| count.try_into().ok());
    count.or_else(|| Some(percent()? * total / 100))
}

impl World {
    pub(crate) fn budget(&self, pool: &Object) -> usize {
        let limit = &pool.json["spec"]["maxUnavailable"];
        let members = self
            .nodes()
            .filter(|node| self.pool_of(node) == Some(pool.name()));
        let total = if limit.is_string() {
            members.count()
        } else {
            0
        };
        share(limit, total).unwrap_or(1).max(1)
    }

    pub(super) fn audit_pod_deletion(&mut self, request: &Request) {
        let pod = &request.object;
        if request.verb == Verb::Delete
            && pod.kind == Kind::Pod
            && !self.audit.pools.known.may_force
        {
            let how = format!("{pod} is deleted, and no policy allows that");
            self.violate(Invariant::Budget, how);
        }
    }

    pub(super) fn audit_node(&mut self, actor: Actor, transition: &Transition) {
        let (Some(before), after) = (&transition.before, &transition.after) else {
            return;
        };
        let name = after.name();
        // A user who moves a node or rewrites its annotations takes it off the pool's account.
        let is_moved = ["labels", "annotations"]
            .iter()
            .any(|field| before.json["metadata"][field] != after.json["metadata"][field]);
        if transition.is_gone
            || (actor == Actor::User
                && is_moved
                && before.annotation(keys::RETRY) == after.annotation(keys::RETRY))
        {
            self.audit.grants.remove(name);
        }
        if (transition.is_gone || !after.is_cordoned()) && self.audit.cordoned.contains(name) {
            self.audit.cordoned.remove(name);
        }
        if actor == Actor::Pools {
            if before.desired() != after.desired() && after.desired() != after.current() {
                let is_free = before.is_done() && before.can_take_pods();
                self.audit_start(before, is_free, after.desired());
            }
            if after.is_cordoned()
                && !before.is_cordoned()
                && !after.is_retiring()
                && !after.is_in_maintenance()
            {
                self.audit.cordoned.insert(name.into());
                self.audit_disrupted(name);
            }
        }
    }

    /// The model's only changes of that kind are of keys, of the one file that costs a reload, and
    /// the end of a restart.
    fn needs_no_drain(&self, from: &str, to: &str) -> bool {
        let [from, to] = [(from, true), (to, false)].map(|(config, is_earlier)| {
            let mut effect = millwright_render::Effect::clone(&*self.effect(config)?);
            effect
                .paths
                .retain(|path, _| !is_earlier || path != millwright_api::paths::RESTART);
            effect.paths.remove(crate::edit::RELOADED);
            effect.paths.remove(millwright_api::paths::PULL_SECRET);
            Some((effect.paths, effect.units, effect.os))
        });
        from.is_none() || to.is_none() || from == to
    }

    fn audit_start(&mut self, node: &Object, is_free: bool, config: &str) {
        let (name, pool) = (node.name(), rendered_for(config).unwrap_or_default());
        let known = &self.audit.pools.known;
        let budget = self.audit.pools.budget(pool);
        let others = known
            .out
            .iter()
            .filter(|out| out.0 == pool && out.1 != name)
            .filter(|out| {
                !(known.cordoned.contains(&out.1) && self.needs_no_drain(node.current(), config))
            });
        let others = Vec::from_iter(others.map(|out| out.1.clone()));
        if is_free && others.len() >= budget {
            let how = format!(
                "{name} is started while {others:?} are out of service, and pool {pool} allows {budget}"
            );
            self.violate(Invariant::Budget, how);
        }
        let earlier = self
            .audit
            .grants
            .get(name)
            .filter(|grant| grant.0 == pool && !node.is_done());
        let is_free = is_free && self.pool_of(node) == Some(pool);
        // To start a node that is out for reasons of its own, or of another pool's, takes no new slot.
        match earlier
            .map(|grant| grant.1.max(budget))
            .or(is_free.then_some(budget))
        {
            Some(budget) => self.audit.grants.insert(name.into(), (pool.into(), budget)),
            None => self.audit.grants.remove(name),
        };
    }

    /// Counts the nodes of this one's pool that a rollout has cordoned, or whose machine is between
    /// two configs.
    pub(super) fn audit_disrupted(&mut self, node: &str) {
        let Some((pool, _)) = self.audit.grants.get(node) else {
            return;
        };
        let is_disrupted = |name: &String| {
            let disk = self
                .hosts
                .iter()
                .find(|host| host.name == *name)
                .map(|host| &host.disk);
            let is_changing =
                disk.is_some_and(|disk| disk.reboot_owed || disk.record.verification.is_some());
            is_changing || self.audit.cordoned.contains(name)
        };
        let grants = self.audit.grants.iter();
        let out =
            Vec::from_iter(grants.filter(|(name, grant)| grant.0 == *pool && is_disrupted(name)));
        let budget = out
            .iter()
            .map(|(_, grant)| grant.1)
            .max()
            .unwrap_or_default();
        if out.len() > budget {
            let names = Vec::from_iter(out.iter().map(|grant| grant.0));
            let how =
                format!("{names:?} are being updated at once, and pool {pool} allows {budget}");
            self.violate(Invariant::Budget, how);
        }
    }

    /// An update counts, so whatever its node does from now on takes no slot.
    pub(crate) fn audit_confirmation(&mut self, index: usize) {
        self.audit.grants.remove(&self.hosts[index].name);
    }

    /// A pool that comes or goes moves nodes, as a change of their labels does.
    pub(super) fn audit_membership(&mut self) {
        let mut grants = self.audit.grants.clone();
        grants.retain(|name, grant| {
            self.api
                .get(Kind::Node, name)
                .is_some_and(|node| self.pool_of(node) == Some(&grant.0))
        });
        self.audit.grants = grants;
    }

    pub(super) fn audit_collection(&mut self, config: &str) {
        let mut started = self
            .nodes()
            .filter(|node| self.audit.grants.contains_key(node.name()));
        let is_started = started.any(|node| [node.current(), node.desired()].contains(&config));
        drop(started);
        let is_target =
            |pool: &std::rc::Rc<Object>| pool.json["spec"]["configuration"]["name"] == config;
        if is_started
            || self.audit.pools.known.in_use.contains(config)
            || self.api.list(Kind::MachineConfigPool).any(is_target)
        {
            self.violate(Invariant::ConfigKept, format!("{config} is deleted"));
        }
        self.counters.count("nodes", "old config collected");
    }
}
