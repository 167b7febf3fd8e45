//! A pool's RolloutPolicy. One that cannot be understood stops the pool: to guess could mean a
//! reboot at noon.

use jiff::SignedDuration;
use millwright_api::MachineConfigPool;
use millwright_api::rollout_policy::{AfterDeadline, RolloutPolicySpec};

use super::draft::Draft;
use super::window::Schedule;
use super::{Snapshot, drain};
use crate::retry::later;
use crate::{Cached, Node};

const DRAIN_DEADLINE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub(super) struct Policy<'a> {
    pub(super) spec: Option<&'a RolloutPolicySpec>,
    pub(super) schedule: Option<Schedule>,
    pub(super) fault: Option<String>,
}

impl<'a> Policy<'a> {
    pub(super) fn of(pool: &MachineConfigPool, snapshot: &'a Snapshot) -> Self {
        let name = pool.key();
        let unreadable = snapshot
            .policies
            .unreadable()
            .find(|it| it.key == name)
            .map(|it| it.error.clone());
        let spec = snapshot.policies.get(&name).map(|it| &it.spec);
        let schedule = spec
            .and_then(|it| it.maintenance.as_ref())
            .map(Schedule::new)
            .transpose();
        let fault = unreadable.or(schedule.as_ref().err().cloned());
        Self {
            spec,
            schedule: schedule.unwrap_or_default(),
            fault: fault.map(|it| format!("RolloutPolicy {name}: {it}")),
        }
    }

    pub(super) fn settle(&self, snapshot: &Snapshot) -> SignedDuration {
        self.spec
            .and_then(|it| it.settle)
            .map_or(snapshot.settings.settle, |it| it.0)
    }

    pub(super) fn drain_deadline(&self) -> SignedDuration {
        self.spec
            .and_then(|it| it.drain.as_ref()?.deadline)
            .map_or(DRAIN_DEADLINE, |it| it.0)
    }

    /// Whether the node's drain is past its deadline, and this is what follows.
    pub(super) fn drain_ends_in(
        &self,
        sequel: AfterDeadline,
        node: &Node,
        draft: &mut Draft,
    ) -> bool {
        self.spec
            .and_then(|it| it.drain.as_ref())
            .is_some_and(|it| it.after_deadline == sequel)
            && drain::under_way(node)
            && node
                .step_started()
                .is_some_and(|it| draft.reached(later(it, self.drain_deadline())))
    }

    /// Sorts listed values first, then other values, then nodes without the label.
    pub(super) fn rank<'n>(&self, node: &'n Node) -> (usize, Option<&'n String>) {
        let Some(order) = self.spec.and_then(|it| it.node_order.as_ref()) else {
            return (0, None);
        };
        let value = node.labels.get(&order.label);
        let place = |value| {
            order
                .values
                .iter()
                .position(|it| it == value)
                .unwrap_or(order.values.len())
        };
        (value.map_or(usize::MAX, place), value)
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
