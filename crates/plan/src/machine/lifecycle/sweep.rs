//! Ends instances that carry this cluster's own tag and that no Machine has.
//!
//! Only a list of Machines that the API server has just confirmed to be whole can condemn one.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::memory::{is_alive, owner};
use super::{Lifecycle, Pass, Scope, delete};
use crate::cloud::{CLUSTER_TAG, Instance};
use crate::gauges::Gauge;
use crate::machine::Action;
use crate::machine::objects::{key, uid};
use crate::retry::later;

/// How long a list of Machines from the API server is trusted.
const FRESH: SignedDuration = SignedDuration::from_secs(30);

pub(super) static STRAYS: Gauge = Gauge::new(
    "millwright_stray_instances",
    "Instances that this cluster launched and that have no Machine",
);

/// Notes since when each stray has been one, and forgets what has gone.
pub(super) fn take_stock(snapshot: &mut Lifecycle, now: Timestamp) {
    if !snapshot.is_complete() {
        return;
    }
    let since = |id: &String| snapshot.memory.strays.get(id).copied().unwrap_or(now);
    let strays = strays(snapshot)
        .into_keys()
        .map(|id| (id.clone(), since(id)));
    snapshot.memory.strays = strays.collect();
    let objects = &snapshot.objects;
    let metas = objects.machines.iter().map(|it| &it.metadata);
    let uids = metas
        .chain(objects.sets.iter().map(|it| &it.metadata))
        .map(uid);
    let ids = snapshot
        .readings
        .values()
        .filter_map(|it| it.instance.clone());
    snapshot.memory.retain(&uids.collect(), &ids.collect());
    let linked = objects.machines.iter().filter_map(super::absence::linked);
    let linked = BTreeSet::from_iter(linked.map(|it| it.version.uid));
    snapshot.memory.lost_nodes.retain(|it| linked.contains(it));
}

fn strays(snapshot: &Lifecycle) -> BTreeMap<&String, &Scope> {
    let named: BTreeSet<_> = snapshot
        .readings
        .values()
        .filter_map(|it| it.instance.as_ref())
        .collect();
    // A Machine that names no instance yet may still take up one that was launched for it.
    let open: BTreeSet<_> = snapshot
        .objects
        .machines
        .iter()
        .filter(|it| {
            snapshot
                .readings
                .get(&key(&it.metadata))
                .is_none_or(|it| it.instance.is_none())
        })
        .map(|it| uid(&it.metadata))
        .collect();
    let stray = |it: &&Instance| {
        is_alive(it)
            && it.tags.get(CLUSTER_TAG) == snapshot.cluster_uid.as_ref()
            && owner(it).is_some_and(|uid| !open.contains(uid))
            && !named.contains(&it.id)
    };
    let views = snapshot.memory.views.iter();
    views
        .flat_map(|(scope, view)| {
            view.instances
                .values()
                .filter(stray)
                .map(move |it| (&it.id, scope))
        })
        .collect()
}

pub(super) fn plan(pass: &mut Pass) {
    let (snapshot, memory) = (pass.snapshot, &pass.snapshot.memory);
    // An account outlives its last Machine here, since that is when a stray is likeliest.
    memory.views.keys().for_each(|scope| pass.glance(scope));
    if memory.strays.is_empty() || snapshot.objects.machines.unreadable().next().is_some() {
        return;
    }
    let mut due = Vec::new();
    for (id, scope) in strays(snapshot) {
        let Some(since) = memory.strays.get(id) else {
            continue;
        };
        let end = later(*since, snapshot.settings.sweep_grace);
        let finding = format!(
            "instance {id} was launched by this cluster and has no Machine; it is terminated from {end:.0}"
        );
        pass.draft.plan.findings.insert(finding);
        if pass.draft.reached(end) {
            due.push((id, scope));
        }
    }
    if !due.is_empty() && is_whole(pass) {
        for (id, scope) in due {
            delete::terminate(scope, id, pass);
        }
    }
}

/// A watch that has stalled looks complete, so the API server is asked.
fn is_whole(pass: &mut Pass) -> bool {
    match &pass.snapshot.memory.census {
        Some((taken, uids)) if !pass.draft.reached(later(*taken, FRESH)) => {
            uids.iter().all(|it| pass.uids.contains(it.as_str()))
        }
        _ => {
            pass.draft.act(Action::ListMachines, Vec::new());
            false
        }
    }
}
