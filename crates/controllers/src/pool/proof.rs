//! Keeps a pool's record of its targets: which are proven, and what new machines boot meanwhile.

use millwright_api::targets::{Targets, WATCH_PERIOD};
use millwright_api::{MachineConfigPool, keys, stored};
use millwright_reconcile::Cached;
use millwright_reconcile::time::later;

use super::builder::Builder;
use super::policy::Policy;
use super::rollout::following;
use super::slots::Slots;
use super::{PoolEdit, canary, failures, new_machines, target};
use crate::Node;

/// A proven config can still turn out to fail, so the one before it is kept too.
const MOST_PROVEN: usize = 2;

/// The record as it is to be. Adds it to the edit if it is not yet so.
pub(super) fn refresh(
    pool: &MachineConfigPool,
    members: &[&Node],
    slots: &Slots,
    policy: &Policy,
    edit: &mut PoolEdit,
    builder: &mut Builder,
) -> Targets {
    let before = Targets::of(pool);
    let mut targets = before.clone();
    failures::note(&mut targets, pool, members, slots, policy, builder);
    judge(&mut targets, pool, members, policy, builder);
    if targets != before {
        let value = Some(stored::encode(&targets));
        edit.annotations.insert(keys::TARGETS, value);
    }
    targets
}

/// Adds the record to an edit that sets a new target, so that no machine boots that too early.
pub(super) fn with_new_target(
    pool: &MachineConfigPool,
    members: &[&Node],
    slots: &Slots,
    policy: &Policy,
    edit: &mut PoolEdit,
    builder: &mut Builder,
) {
    let mut targets = Targets::of(pool);
    failures::note(&mut targets, pool, members, slots, policy, builder);
    let mut next = pool.clone();
    edit.clone().apply_to(&mut next);
    let (target, snapshot) = (next.target().unwrap_or_default(), builder.snapshot);
    // A target that every node has reached need not have lasted for the next to build on it. If
    // that brings only credentials, the two are proven or fail together.
    let reached = pool.target().filter(|_| pool.reached() == pool.target());
    if let Some(reached) = reached.filter(|_| !targets.withheld)
        && targets.failures_on(reached).is_none()
        && !failures::are_alike(reached, target, snapshot)
    {
        prove(&mut targets, reached);
    }
    failures::inherit(&mut targets, target, snapshot);
    judge(&mut targets, &next, members, policy, builder);
    let value = Some(stored::encode(&targets));
    edit.annotations.insert(keys::TARGETS, value);
}

fn prove(targets: &mut Targets, config: &str) {
    targets.proven.retain(|proven| proven != config);
    targets.proven.push(config.into());
    let surplus = targets.proven.len().saturating_sub(MOST_PROVEN);
    targets.proven.drain(..surplus);
}

fn judge(
    targets: &mut Targets,
    pool: &MachineConfigPool,
    members: &[&Node],
    policy: &Policy,
    builder: &mut Builder,
) {
    let Some(target) = pool.target() else { return };
    // Where every node is excluded, none can prove anything.
    let following = Some(following(members, target)).filter(|nodes| !nodes.is_empty());
    let (all, members) = (members, following.as_deref().unwrap_or(members));
    let is_trusted = targets.trusts_target(pool);
    let is_in_canary = !is_trusted && !canary::is_over(pool, target, members, policy, builder);
    let is_last = targets.proven.last().is_some_and(|proven| proven == target);
    let has_failed = targets.has_failed(target);
    if !is_last
        && !is_in_canary
        && !has_failed
        && is_everywhere(targets, target, members)
        && has_lasted(target, all, builder)
    {
        prove(targets, target);
    }
    if targets.trusts_target(pool) {
        // A suspect is named for as long as it is down.
        let nodes = &builder.snapshot.nodes;
        let own = targets.failures.iter_mut();
        for failures in own.filter(|failures| failures.config == target && !failures.failed) {
            let is_down = |name: &str| nodes.get(name).is_some_and(|node| !node.kubelet_ready());
            failures.nodes.retain(|node| is_down(&node.name));
        }
        targets
            .failures
            .retain(|failures| !failures.nodes.is_empty());
        (targets.boot, targets.withheld) = (None, false);
    } else {
        // A machine that booted the proven config could never take such a target, so new ones try it.
        let before = targets.proven.last().map(String::as_str).or(pool.reached());
        let is_for_new_machines = before
            .is_some_and(|before| new_machines::lies_between(before, target, builder.snapshot));
        targets.withheld =
            (is_in_canary && !is_for_new_machines) || targets.failures_on(target).is_some();
        targets.boot = match is_for_new_machines && !targets.withheld {
            true => Some(target.into()),
            false => boot(targets, pool, builder),
        };
    }
}

/// Whether every node runs the target, and not all have died of it.
fn is_everywhere(targets: &Targets, target: &str, members: &[&Node]) -> bool {
    let runs_it = |node: &&Node| node.done() && node.current() == target;
    let has_survivor = || members.iter().any(|node| node.kubelet_ready());
    members.iter().all(runs_it) && (targets.failures_on(target).is_none() || has_survivor())
}

/// Whether each node that has taken the target did so long enough ago.
fn has_lasted(target: &str, members: &[&Node], builder: &mut Builder) -> bool {
    let last = members
        .iter()
        .filter(|node| node.desired() == target)
        .filter_map(|node| node.taken(builder.now))
        .max();
    last.is_none_or(|taken| builder.reached(later(taken, WATCH_PERIOD)))
}

/// The last proven config, less the credentials that the target has revoked.
fn boot(targets: &Targets, pool: &MachineConfigPool, builder: &mut Builder) -> Option<String> {
    let configs = &builder.snapshot.configs;
    let proven = targets
        .proven
        .iter()
        .rev()
        .find_map(|name| configs.get(name))?;
    let target = configs.get(pool.target()?)?;
    let Some(config) = proven.overlay(target, proven.revoked_by(target)) else {
        return Some(proven.key());
    };
    // If the revocation is all that has failed, a machine would fail on it too.
    if targets.has_failed(&config.key()) {
        return Some(proven.key());
    }
    target::ensure(pool, &config, builder);
    Some(config.key())
}
