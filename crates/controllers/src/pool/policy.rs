//! A pool's RolloutPolicy: its own, or else that of the pool whose configs it inherits. One that
//! cannot be understood stops the pool: to guess could mean a reboot at noon.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use millwright_api::MachineConfigPool;
use millwright_api::gate::Gate;
use millwright_api::rollout_policy::{AfterDeadline, Canary, RolloutPolicySpec};
use millwright_api::targets::Targets;
use millwright_api::validation::FieldError;
use millwright_reconcile::Cached;
use millwright_reconcile::time::later;

use super::builder::Builder;
use super::deleted::{self, Terms};
use super::inheritance::ancestors;
use super::membership::Members;
use super::window::Schedule;
use super::{Snapshot, drain};
use crate::Node;

const DRAIN_DEADLINE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub(super) struct Policy<'a> {
    pub(super) spec: Option<&'a RolloutPolicySpec>,
    pub(super) schedule: Option<Schedule>,
    pub(super) fault: Option<String>,
    /// That of a deleted policy still holds for the target that the pool had then.
    pub(super) canary: Option<&'a Canary>,
    /// By deleted pool, what holds for the members that come from it.
    pub(super) deleted: BTreeMap<String, Terms>,
    /// The target, if the pool has run it before.
    pub(super) trusted: Option<String>,
    /// Whether that is by an undo.
    pub(super) is_pinned: bool,
    /// How many members do not decode. Each may be out of service.
    unreadable: usize,
}

/// An error as the start of a condition's message.
pub(super) fn sentence(error: &FieldError) -> String {
    format!("{} {}", error.field, error.message)
}

/// The name of the pool's policy, if it has one.
pub(super) fn governing(pool: &MachineConfigPool, snapshot: &Snapshot) -> Option<String> {
    let exists = |name: &String| snapshot.policies.contains(name);
    let inherited = || ancestors(pool, snapshot).into_iter().find(exists);
    Some(pool.key()).filter(exists).or_else(inherited)
}

impl<'a> Policy<'a> {
    pub(super) fn of(pool: &MachineConfigPool, snapshot: &'a Snapshot) -> Self {
        let name = governing(pool, snapshot).unwrap_or_else(|| pool.key());
        let unreadable = snapshot
            .policies
            .unreadable()
            .find(|policy| policy.key == name)
            .map(|policy| policy.error.clone());
        let spec = snapshot.policies.get(&name).map(|policy| &policy.spec);
        let schedule = spec
            .map_or(Ok(None), RolloutPolicySpec::validate)
            .map(|times| times.map(Schedule));
        let fault = unreadable.or(schedule.as_ref().err().map(sentence));
        let record = snapshot.records.by_pool.get(&pool.key());
        let record = record.filter(|record| record.target.as_deref() == pool.target());
        let kept = record.and_then(|record| {
            record
                .policy
                .as_ref()
                .filter(|policy| policy.deleted.is_some())
        });
        let kept = kept.and_then(|policy| policy.canary.as_ref());
        Self {
            canary: kept.or_else(|| spec?.canary.as_ref()),
            spec,
            schedule: schedule.unwrap_or_default(),
            fault: fault.map(|fault| format!("RolloutPolicy {name}: {fault}")),
            ..Self::default()
        }
    }

    /// Adds what follows from the members themselves.
    pub(super) fn for_members(
        mut self,
        pool: &MachineConfigPool,
        members: &Members,
        builder: &mut Builder,
    ) -> Self {
        self.deleted = deleted::terms(pool, &members.nodes, self.schedule.as_ref(), builder);
        let is_trusted = Targets::of(pool).trusts_target(pool);
        self.trusted = pool.target().filter(|_| is_trusted).map(String::from);
        self.is_pinned = pool.is_pinned();
        self.unreadable = members.unreadable.len();
        self
    }

    /// What is left of the pool's budget. A deleted pool's counts while its nodes may be disrupted.
    pub(super) fn limit(&self, budget: usize) -> usize {
        let moving = self.deleted.values();
        let moving = moving.filter(|terms| terms.wait.is_none() && terms.opens.is_none());
        let budget = moving.map(|terms| terms.budget).fold(budget, usize::min);
        budget.saturating_sub(self.unreadable)
    }

    /// Why the nodes of deleted pools may not move.
    pub(super) fn waits(&self) -> impl Iterator<Item = &String> {
        self.deleted
            .values()
            .filter_map(|terms| terms.wait.as_ref())
    }

    /// None of a policy that makes no sense.
    pub(super) fn gates(&self) -> impl Iterator<Item = &'a Gate> + use<'a> {
        self.spec
            .filter(|_| self.fault.is_none())
            .into_iter()
            .flat_map(|spec| &spec.gates)
    }

    pub(super) fn settle(&self, snapshot: &Snapshot) -> SignedDuration {
        self.spec
            .and_then(|spec| spec.settle)
            .map_or(snapshot.settings.settle, |period| period.0)
    }

    pub(super) fn drain_deadline(&self) -> SignedDuration {
        self.spec
            .and_then(|spec| spec.drain.as_ref()?.deadline)
            .map_or(DRAIN_DEADLINE, |period| period.0)
    }

    /// Whether the node's drain is past its deadline, and this is what follows.
    pub(super) fn drain_ends_in(
        &self,
        action: AfterDeadline,
        node: &Node,
        builder: &mut Builder,
    ) -> bool {
        self.spec
            .and_then(|spec| spec.drain.as_ref())
            .is_some_and(|drain| drain.after_deadline == action)
            && drain::under_way(node)
            && node
                .step_started()
                .is_some_and(|start| builder.reached(later(start, self.drain_deadline())))
    }

    /// Sorts listed values first, then other values, then nodes without the label.
    pub(super) fn rank<'n>(&self, node: &'n Node) -> (usize, Option<&'n String>) {
        let Some(order) = self.spec.and_then(|spec| spec.node_order.as_ref()) else {
            return (0, None);
        };
        let value = node.labels.get(&order.label);
        let position = |value| {
            order
                .values
                .iter()
                .position(|listed| listed == value)
                .unwrap_or(order.values.len())
        };
        (value.map_or(usize::MAX, position), value)
    }
}

/// A message for each policy whose name is that of no pool.
pub(super) fn orphans(snapshot: &Snapshot) -> impl Iterator<Item = String> {
    let names = snapshot
        .policies
        .iter()
        .map(Cached::key)
        .filter(|name| !snapshot.pools.contains(name));
    names.map(|name| {
        format!("RolloutPolicy {name} has no effect, because no MachineConfigPool has its name")
    })
}
