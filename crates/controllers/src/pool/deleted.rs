//! The terms on which nodes leave a pool that has been deleted: the stricter of its own and those
//! of the pool that they are in now.

use std::collections::BTreeMap;

use jiff::Timestamp;
use millwright_api::{MachineConfigPool, keys, rendered_for};
use millwright_reconcile::Cached;
use millwright_reconcile::time::later;

use super::builder::Builder;
use super::records::Record;
use super::removal::{confirmations, how_to_confirm};
use super::window::{self, Schedule};
use super::{Snapshot, canary};
use crate::Node;

/// What holds for the nodes that still run a config of one deleted pool.
#[derive(Clone)]
pub(super) struct Terms {
    pub(super) budget: usize,
    /// Why none of them may move at all.
    pub(super) wait: Option<String>,
    /// When they may next be disrupted, unless they may be now.
    pub(super) opens: Option<Timestamp>,
}

/// The deleted pool that the node has yet to leave.
pub(super) fn origin<'a>(node: &Node, snapshot: &'a Snapshot) -> Option<(&'a String, &'a Record)> {
    let own = rendered_for(node.current())?;
    let mut records = snapshot.records.by_pool.iter();
    records.find(|(name, record)| {
        !snapshot.pools.contains(name) && (*name == own || record.kept_behind(node, snapshot))
    })
}

/// By deleted pool, for those that any of these members of `pool` come from.
pub(super) fn terms(
    pool: &MachineConfigPool,
    members: &[&Node],
    schedule: Option<&Schedule>,
    builder: &mut Builder,
) -> BTreeMap<String, Terms> {
    let snapshot = builder.snapshot;
    if !snapshot.records.awaits_nodes() {
        return BTreeMap::new();
    }
    let origins = BTreeMap::from_iter(members.iter().filter_map(|node| origin(node, snapshot)));
    let of = |(name, record): (&String, &Record)| {
        let maintenance = record
            .policy
            .as_ref()
            .and_then(|policy| policy.maintenance.as_ref());
        let own = maintenance
            .map(|times| times.validate().map(Schedule))
            .transpose();
        let invalid = own.is_err().then_some("stopped by its RolloutPolicy");
        let hold = record.hold().or(invalid);
        let hold = hold.filter(|_| !confirmations(pool).any(|uid| uid == record.uid));
        let wait = hold.map(|how| {
            format!(
                "the nodes of the pool {name} stay as they are, as it was {how} when it was deleted. Create it again or, to move them, {}",
                how_to_confirm(&pool.key(), &record.uid)
            )
        });
        let soak = soak_end(record, builder.now).filter(|end| !builder.reached(*end));
        let soak = soak.map(|end| {
            format!("the nodes of the deleted pool {name} wait for its soak, until {end:.0}")
        });
        let terms = Terms {
            budget: record.budget.max(1),
            wait: wait.or(soak),
            opens: window::opens(own.ok().flatten().as_ref(), schedule, builder),
        };
        (name.clone(), terms)
    };
    origins.into_iter().map(of).collect()
}

/// A prune that has taken a pool's configs may have taken the custom pools beside them.
pub(super) fn hold(terms: &mut BTreeMap<String, Terms>) {
    for (name, terms) in terms {
        terms.wait.get_or_insert_with(|| {
            format!("the nodes of the deleted pool {name} stay as they are until the removal is confirmed")
        });
    }
}

fn soak_end(record: &Record, now: Timestamp) -> Option<Timestamp> {
    let started = record.annotations.get(keys::SOAK_STARTED)?;
    let started = canary::soak_start(started, record.target.as_ref()?)?;
    let soak = record.policy.as_ref()?.canary.as_ref()?.soak.0;
    (started <= now).then(|| later(started, soak))
}
