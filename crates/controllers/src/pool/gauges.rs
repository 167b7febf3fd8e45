//! The gauges of pools and nodes. A node has series of its own only while it is in trouble.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use millwright_api::{MachineConfigPool, keys};
use millwright_reconcile::Cached;

use super::builder::Builder;
use super::membership::Membership;
use super::policy::Policy;
use super::{Snapshot, checks, wait};
use crate::Node;
use crate::gauges::{Gauge, Reading, Waits, word};

static MACHINES: Gauge = Gauge::new("mco_machine_count", "Nodes in the pool");
static UPDATED: Gauge = Gauge::new(
    "mco_updated_machine_count",
    "Nodes that run the pool's target",
);
static DEGRADED: Gauge = Gauge::new(
    "mco_degraded_machine_count",
    "Nodes that have failed or are overdue",
);
static UNAVAILABLE: Gauge = Gauge::new(
    "mco_unavailable_machine_count",
    "Nodes that hold a slot in the pool's budget",
);
static STATE: Gauge = Gauge::new("mco_state", "Since when the pool has been in this state");
static DRAIN: Gauge = Gauge::new("mcc_drain_err", "The node's drain is past its deadline");
static NODES: Gauge = Gauge::new(
    "millwright_nodes",
    "Nodes, by the state that their agents report",
);
static TROUBLE: Gauge = Gauge::new(
    "millwright_node_degraded",
    "The node has failed, or its step is past its deadline",
);
static MISSING: Gauge = Gauge::new(
    "millwright_nodes_missing_config",
    "Nodes whose desiredConfig does not exist",
);
static DRIFTED: Gauge = Gauge::new(
    "millwright_nodes_drifted",
    "Nodes on which managed paths differ from the config",
);
static UNVERIFIED: Gauge = Gauge::new(
    "millwright_node_unverified",
    "The node's agent is overdue, or it has drifted or is held on an undo",
);
static EXCLUDED: Gauge = Gauge::new(
    "millwright_nodes_excluded",
    "Nodes that are held or in maintenance",
);
/// How many nodes of one pool have a series of [`UNVERIFIED`]. An undo holds them all.
const MOST_UNVERIFIED: usize = 20;

/// There are none until the snapshot is complete, since a count would be too low.
pub(super) fn gauges(snapshot: &Snapshot, now: Timestamp) -> Vec<Reading> {
    let mut all = Vec::new();
    if !snapshot.is_complete() {
        return all;
    }
    let (membership, mut waits) = (Membership::of(snapshot), Waits::new(now));
    let builder = &mut Builder::new(snapshot, now);
    let stored = BTreeSet::from_iter(snapshot.configs.iter().map(Cached::key));
    for pool in snapshot.pools.iter() {
        let (name, policy) = (pool.key(), Policy::of(pool, snapshot));
        let nodes = &membership.members(pool).nodes;
        let count =
            |test: &dyn Fn(&Node) -> bool| nodes.iter().filter(|node| test(node)).count() as f64;
        let labels = [("pool", name.as_str())];
        let lacks = |node: &Node| {
            !node.desired().is_empty() && !node.done() && !stored.contains(node.desired())
        };
        all.push(MISSING.reads(&labels, count(&lacks)));
        all.push(DRIFTED.reads(&labels, count(&|it| !it.get(keys::DRIFT).is_empty())));
        all.push(EXCLUDED.reads(&labels, count(&Node::is_excluded)));
        for found in checks::unverified(pool, nodes, snapshot)
            .iter()
            .take(MOST_UNVERIFIED)
        {
            let labels = [
                ("node", found.node.name()),
                labels[0],
                ("reason", found.reason),
            ];
            all.push(UNVERIFIED.reads(&labels, 1));
        }
        all.extend(of_pool(pool, &name));
        all.extend(by_state(nodes, &name));
        for node in nodes {
            let Some(wait) = wait::however_brief(node, &policy, builder) else {
                continue;
            };
            let reason = if node.rolled_back() {
                "RolledBack"
            } else {
                wait.reason
            };
            let since = if node.desired().is_empty() {
                node.created
            } else {
                node.step_started()
            };
            waits.add("Node", &name, reason, since);
            if wait.degraded {
                all.push(TROUBLE.reads(&[("node", node.name()), labels[0], ("reason", reason)], 1));
                if !node.failed() && node.wants_drain() && node.request_open() {
                    all.push(DRAIN.reads(&[("node", node.name())], 1));
                }
            }
        }
    }
    all.extend(by_state(&membership.outsiders, ""));
    all.extend(waits.readings());
    all
}

fn of_pool(pool: &MachineConfigPool, name: &str) -> Vec<Reading> {
    let Some(status) = &pool.status else {
        return Vec::new();
    };
    let labels = [("pool", name)];
    let holding = ["Degraded", "Updating", "Updated"]
        .into_iter()
        .find_map(|state| {
            Some((
                state,
                pool.condition(state)
                    .filter(|condition| condition.holds())?,
            ))
        });
    let paused = || Some(("Paused", pool.condition("Updating")?));
    let state = holding.or_else(paused).map(|(state, condition)| {
        let since = condition
            .last_transition_time
            .as_ref()
            .map_or(0, |time| time.0.as_second());
        STATE.reads(
            &[
                labels[0],
                ("state", state),
                ("reason", word(&condition.reason)),
            ],
            since as f64,
        )
    });
    let counts = [
        MACHINES.reads(&labels, status.machine_count),
        UPDATED.reads(&labels, status.updated_machine_count),
        DEGRADED.reads(&labels, status.degraded_machine_count),
        UNAVAILABLE.reads(&labels, status.unavailable_machine_count),
    ];
    counts.into_iter().chain(state).collect()
}

fn by_state(nodes: &[&Node], pool: &str) -> Vec<Reading> {
    let mut counts = BTreeMap::<_, u32>::new();
    for node in nodes {
        *counts.entry(crate::gauges::state(node)).or_default() += 1;
    }
    let read = |(state, count)| NODES.reads(&[("pool", pool), ("state", state)], count);
    counts.into_iter().map(read).collect()
}
