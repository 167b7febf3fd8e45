//! Holds a pool back while its first nodes prove a config.
//!
//! The soak's start is stored on the pool, so it survives a restart. It starts again if a canary
//! leaves service without [failing](super::failures), and once it is over it stays over.

use jiff::Timestamp;
use kube::ResourceExt;
use millwright_api::{MachineConfigPool, keys};
use millwright_reconcile::time::later;

use super::builder::Builder;
use super::policy::Policy;
use super::{PoolEdit, rollout::Group};
use crate::Node;
use crate::disruption::holds_slot;

/// A config that is in its canary.
pub(super) struct Canary {
    /// How many more nodes may be given it.
    pub(super) allowance: usize,
    /// When the soak ends, once it has begun.
    pub(super) ends: Option<Timestamp>,
}

/// Whether the config may go to all of these nodes.
pub(super) fn is_over(
    pool: &MachineConfigPool,
    config: &str,
    nodes: &[&Node],
    policy: &Policy,
    builder: &mut Builder,
) -> bool {
    let Some(canary) = policy.canary.filter(|_| !nodes.is_empty()) else {
        return true;
    };
    let canaries = || {
        let marked = nodes.iter().filter(|node| node.is_canary());
        marked.filter(|node| node.desired() == config)
    };
    // A start that is yet to come is from a clock that was wrong.
    match stored_start(pool, config).filter(|start| *start <= builder.now) {
        Some(start) => {
            builder.reached(later(start, canary.soak.0)) && !canaries().any(|node| holds_slot(node))
        }
        // The policy has come after the rollout.
        None => {
            canaries().next().is_none()
                && (pool.reached() == Some(config)
                    || nodes.iter().all(|node| node.desired() == config))
        }
    }
}

/// Marks the canaries, and keeps the time of their soak. `None` once that is over.
pub(super) fn plan(
    pool: &MachineConfigPool,
    group: &Group,
    policy: &Policy,
    edit: &mut PoolEdit,
    builder: &mut Builder,
) -> Option<Canary> {
    let (config, nodes) = (group.config, &group.nodes);
    let started = Vec::from_iter(nodes.iter().filter(|node| node.desired() == config));
    let is_over = |builder| {
        // The canaries of a config that has failed go on being watched.
        let is_marked = group.has_failed && started.iter().any(|node| node.is_canary());
        group.is_trusted || (!is_marked && is_over(pool, config, nodes, policy, builder))
    };
    let Some(canary) = policy.canary.filter(|_| !is_over(builder)) else {
        for node in started.iter().filter(|node| node.is_canary()) {
            builder.edit(node).unset(keys::CANARY);
        }
        return None;
    };
    for node in started
        .iter()
        .filter(|node| !node.is_canary() && !node.is_retiring())
    {
        builder.edit(node).set(keys::CANARY, config);
    }
    let count = usize::from(canary.count).min(nodes.len());
    let is_well =
        !group.has_failed && started.len() >= count && !started.iter().any(|node| holds_slot(node));
    let stored = stored_start(pool, config);
    let start = stored.filter(|start| *start <= builder.now);
    if is_well != start.is_some() || stored != start {
        store_start(pool, config, is_well.then_some(builder.now), edit);
    }
    Some(Canary {
        allowance: count.saturating_sub(started.len()),
        ends: start
            .filter(|_| is_well)
            .map(|start| later(start, canary.soak.0)),
    })
}

/// A change that overtakes the target has a soak of its own.
pub(super) fn store_start(
    pool: &MachineConfigPool,
    config: &str,
    start: Option<Timestamp>,
    edit: &mut PoolEdit,
) {
    let stored = pool.annotations().get(keys::SOAK_STARTED).cloned();
    let before = edit
        .annotations
        .remove(keys::SOAK_STARTED)
        .unwrap_or(stored);
    let others = before.iter().flat_map(|list| list.split(','));
    let mut entries = Vec::from_iter(
        others
            .filter(|entry| !entry.starts_with(config))
            .map(String::from),
    );
    entries.extend(start.map(|start| format!("{config} {start}")));
    let value = (!entries.is_empty()).then(|| entries.join(","));
    edit.annotations.insert(keys::SOAK_STARTED, value);
}

pub(super) fn stored_start(pool: &MachineConfigPool, config: &str) -> Option<Timestamp> {
    soak_start(pool.annotations().get(keys::SOAK_STARTED)?, config)
}

/// The time that the annotation has for this config.
pub(super) fn soak_start(annotation: &str, config: &str) -> Option<Timestamp> {
    let mut entries = annotation.split(',');
    entries.find_map(|entry| entry.strip_prefix(config)?.trim().parse().ok())
}
