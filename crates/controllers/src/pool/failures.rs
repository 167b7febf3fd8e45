//! Finds the nodes that have failed on a config, and decides whether the config has.
//!
//! One node fails it by rolling back, by never returning from its update, or by any failure as a
//! canary. Otherwise it takes two that stop soon after they took it. A config stays failed until
//! somebody has it tried again.

use std::collections::BTreeSet;

use jiff::Timestamp;
use millwright_api::targets::{Failures, NodeFailure, Targets, WATCH_PERIOD};
use millwright_api::text::first_few;
use millwright_api::{MachineConfigPool, history, keys, paths, rendered_for};
use millwright_reconcile::Cached;
use millwright_reconcile::time::later;
use millwright_render::Effect;
use millwright_render::credentials::is_credential;
use millwright_render::disruption::causes;

use super::builder::Builder;
use super::policy::Policy;
use super::slots::Slots;
use super::wait::REBOOT_DEADLINE;
use super::{Snapshot, canary, gates};
use crate::disruption::is_changing;
use crate::{Config, Node};

/// The reason of a pool whose target has failed.
pub(super) const TARGET_FAILED: &str = "TargetFailed";
/// How many nodes are kept for each config.
const MOST_NODES: usize = 20;
const NAMED: usize = 5;
const OVERDUE: &str = "has not returned from its update";

/// What has happened to a node, and whether that alone fails its config.
type Symptom = (&'static str, bool);

/// Brings the record up to date with the nodes.
pub(super) fn note(
    targets: &mut Targets,
    pool: &MachineConfigPool,
    members: &[&Node],
    slots: &Slots,
    policy: &Policy,
    builder: &mut Builder,
) {
    let (snapshot, name) = (builder.snapshot, pool.key());
    let trusted = pool.target().filter(|_| targets.trusts_target(pool));
    let can_fail = |config: &str| rendered_for(config) == Some(&name) && Some(config) != trusted;
    follow_retries(targets, pool, builder);
    let had_failed = pool
        .target()
        .is_some_and(|target| targets.has_failed(target));
    let before = targets.clone();
    targets
        .failures
        .retain(|failures| !was_only_slow(failures, snapshot));
    let present = members.iter().chain(&slots.moved).map(|node| (*node, None));
    let departed = snapshot.departures.iter();
    for (node, deleted) in present.chain(departed.map(|(node, at)| (node, Some(at)))) {
        let soak = node
            .is_canary()
            .then(|| canary::stored_start(pool, node.desired()))
            .flatten();
        // An alert must not keep a revoked credential valid.
        let is_watched = || {
            let mut known = before
                .proven
                .iter()
                .map(String::as_str)
                .chain(pool.reached());
            !known.any(|config| {
                config != node.desired() && are_alike(config, node.desired(), snapshot)
            })
        };
        let fired = soak
            .filter(|_| is_watched())
            .and_then(|start| gates::firing(start, policy, builder));
        if let Some((why, is_fatal)) =
            symptom(node, deleted, pool, builder).or(fired.as_deref().map(|why| (why, true)))
            && can_fail(node.desired())
        {
            let failure = NodeFailure {
                name: node.name().into(),
                uid: node.version.uid.clone(),
                why: why.into(),
                retry: node.get(keys::RETRY).into(),
                excused: false,
            };
            add(targets, node.desired(), failure, is_fatal, pool, snapshot);
        }
    }
    for (name, config) in slots.vanished.iter().filter(|(_, config)| can_fail(config)) {
        let failure = NodeFailure {
            name: name.clone(),
            why: "was deleted while no controller ran, and may have taken it".into(),
            ..NodeFailure::default()
        };
        let is_fatal = pool.reached() != Some(config) || targets.withheld;
        add(targets, config, failure, is_fatal, pool, snapshot);
    }
    if trusted.is_none() {
        fail_with_its_part(targets, &before, pool, snapshot);
    }
    // No undo is to go back to what has the same fault.
    if !had_failed
        && pool
            .target()
            .is_some_and(|target| targets.has_failed(target))
    {
        for revision in history::revisions(pool) {
            inherit(targets, &revision.config, snapshot);
        }
    }
    targets.failures.retain(|config| !config.nodes.is_empty());
    while targets.failures.len() > history::KEPT {
        let is_target = Some(&*targets.failures[0].config) == pool.target();
        targets.failures.remove(is_target.into());
    }
    let failed = targets.failures.iter().filter(|config| config.failed);
    let failed = BTreeSet::from_iter(failed.map(|failures| failures.config.clone()));
    targets.proven.retain(|config| !failed.contains(config));
}

/// Fails the target if a config that went ahead of it has just failed, and it has all of that
/// one's changes. A window or the end of a maintenance would else let them out again.
fn fail_with_its_part(
    targets: &mut Targets,
    before: &Targets,
    pool: &MachineConfigPool,
    snapshot: &Snapshot,
) -> Option<()> {
    let target = pool.target().filter(|target| !targets.has_failed(target))?;
    let effect = |name: &str| Effect::of(&snapshot.configs.get(name)?.whole()).ok();
    let is_part = |config: &str| {
        let (proven, ahead) = (effect(targets.proven.last()?)?, effect(config)?);
        let (mut changed, other) = (causes(&proven, &ahead), causes(&ahead, &effect(target)?));
        changed.retain(|part| !is_credential(part));
        Some(!changed.is_empty() && changed.iter().all(|part| !other.contains(part)))
    };
    let mut new = targets
        .failures
        .iter()
        .filter(|known| targets.has_failed(&known.config) && !before.has_failed(&known.config));
    let source = new.find(|known| {
        history::revisions(pool)
            .iter()
            .all(|other| other.config != known.config)
            && is_part(&known.config) == Some(true)
    });
    let copy = Failures {
        config: target.into(),
        ..source?.clone()
    };
    targets.failures.retain(|known| known.config != target);
    targets.failures.push(copy);
    Some(())
}

/// Whether two configs are the same but for their credentials.
pub(super) fn are_alike(one: &str, other: &str, snapshot: &Snapshot) -> bool {
    let configs = snapshot.configs.get(one).zip(snapshot.configs.get(other));
    configs.is_some_and(|(one, other)| one.is_alike(other))
}

/// Fails a config that differs only in its credentials from one that has failed, unless the
/// credentials were all that that one had changed.
pub(super) fn inherit(targets: &mut Targets, config: &str, snapshot: &Snapshot) {
    let is_alike = |other: &String| other == config || are_alike(other, config, snapshot);
    if targets.has_failed(config) || targets.proven.iter().any(is_alike) {
        return;
    }
    let mut all = targets.failures.iter().rev();
    let source = all.find(|known| targets.has_failed(&known.config) && is_alike(&known.config));
    if let Some(source) = source.cloned() {
        targets.failures.retain(|known| known.config != config);
        let config = config.into();
        targets.failures.push(Failures { config, ..source });
    }
}

/// Whether all that speaks against a config is nodes that were overdue, and now serve on it.
fn was_only_slow(failures: &Failures, snapshot: &Snapshot) -> bool {
    failures.nodes.iter().all(|failure| {
        let node = snapshot.nodes.get(&failure.name);
        let node = node.filter(|node| node.version.uid == failure.uid && failure.why == OVERDUE);
        node.is_some_and(|node| {
            node.done() && node.current() == failures.config && node.kubelet_ready()
        })
    })
}

/// `node retry` has the config tried again. A node that is excused can fail anew once it is well.
fn follow_retries(targets: &mut Targets, pool: &MachineConfigPool, builder: &mut Builder) {
    let nodes = &builder.snapshot.nodes;
    let live = |failure: &NodeFailure| {
        let node = nodes.get(&failure.name);
        node.filter(|node| node.version.uid == failure.uid)
    };
    for failures in &mut targets.failures {
        let is_retried = |failure: &NodeFailure| {
            live(failure).is_some_and(|node| !["", &failure.retry].contains(&node.get(keys::RETRY)))
        };
        if failures.counted().any(is_retried) {
            failures.excuse();
        }
        failures.nodes.retain(|failure| {
            let is_unwell = |node| symptom(node, None, pool, builder).is_some();
            !failure.excused || live(failure).is_none_or(is_unwell)
        });
    }
}

/// `deleted` is when the Node went, if it has.
fn symptom(
    node: &Node,
    deleted: Option<Timestamp>,
    pool: &MachineConfigPool,
    builder: &mut Builder,
) -> Option<Symptom> {
    let is_leaving = deleted.is_some() || node.is_retiring() || node.is_retirement_requested();
    let (is_ready, taken) = (node.kubelet_ready(), node.taken(builder.now));
    if node.rolled_back() {
        return Some(("has rolled back from it", true));
    }
    if node.is_being_removed() {
        return None;
    }
    if is_changing(node) {
        if taken.is_none() || node.is_reclaimed() {
            return None;
        }
        if (deleted.is_some() && !node.is_retiring()) || (is_leaving && !is_ready) {
            return Some(("was deleted before it returned from its update", true));
        }
        // The agent has its deadline, and then the time to go back.
        let allowed = REBOOT_DEADLINE.max(node.rollback_deadline().unwrap_or_default() * 2);
        let began = node.step_started().filter(|_| !node.request_open())?;
        let is_overdue = !node.failed() && builder.reached(later(began, allowed));
        return is_overdue.then_some((OVERDUE, true));
    }
    if node.current() != node.desired() {
        return None;
    }
    if node.is_canary() && is_leaving {
        return Some(("was deleted during its soak", true));
    }
    if is_ready {
        return None;
    }
    if node.is_canary() && (taken.is_some() || canary::stored_start(pool, node.desired()).is_some())
    {
        return Some(("stopped being Ready during its soak", true));
    }
    let watched = taken?..=later(taken?, WATCH_PERIOD);
    let times = [Some(deleted.unwrap_or(builder.now)), node.unhealthy_since];
    let is_soon = times.iter().flatten().any(|time| watched.contains(time));
    (is_soon && !node.is_reclaimed())
        .then_some(("stopped being Ready within 15 minutes of taking it", false))
}

fn add(
    targets: &mut Targets,
    config: &str,
    failure: NodeFailure,
    is_fatal: bool,
    pool: &MachineConfigPool,
    snapshot: &Snapshot,
) {
    if targets.failures.iter().all(|known| known.config != config) {
        let effect = snapshot.configs.get(config).and_then(Config::effect);
        let restart = effect.is_some_and(|effect| effect.paths.contains_key(paths::RESTART));
        let changed = changed(config, targets.proven.last(), pool, snapshot).filter(|_| !restart);
        targets.failures.push(Failures {
            config: config.into(),
            changed: changed.unwrap_or_default(),
            restart,
            ..Failures::default()
        });
    }
    let mut all = targets.failures.iter_mut();
    let Some(failures) = all.find(|known| known.config == config) else {
        return;
    };
    let is_same = |known: &NodeFailure| {
        known.name == failure.name && (known.uid == failure.uid || failure.uid.is_empty())
    };
    match failures.nodes.iter().position(is_same) {
        Some(index) if failures.nodes[index].excused => return,
        Some(index) if is_fatal && !failures.failed => failures.nodes[index] = failure,
        Some(_) => {}
        None if failures.nodes.len() < MOST_NODES => failures.nodes.push(failure),
        // Those that did not fit were excused with the rest.
        None => {
            let is_gone =
                |known: &NodeFailure| known.excused && !snapshot.nodes.contains(&known.name);
            match failures
                .nodes
                .iter()
                .position(is_gone)
                .filter(|_| snapshot.nodes.contains(&failure.name))
            {
                Some(index) => failures.nodes[index] = failure,
                None => return,
            }
        }
    }
    failures.failed |= is_fatal || failures.counted().count() > 1;
}

/// The MachineConfigs that have a part in which the pool's target differs from the proven config,
/// and those that it has lost.
fn changed(
    config: &str,
    proven: Option<&String>,
    pool: &MachineConfigPool,
    snapshot: &Snapshot,
) -> Option<Vec<String>> {
    let effect = |name: &str| Effect::of(&snapshot.configs.get(name)?.whole()).ok();
    let proven = effect(proven?)?;
    let differing = causes(&proven, &effect(config)?);
    let [before, after] = [
        pool.status.as_ref()?.configuration.as_ref(),
        pool.spec.configuration.as_ref(),
    ]
    .map(|configuration| {
        let sources = configuration.into_iter().flat_map(|it| &it.source);
        BTreeSet::from_iter(sources.filter_map(|source| source.name.clone()))
    });
    let has_a_part = |name: &&String| {
        effect(name).is_some_and(|source| {
            // One that says what the proven config said has only been overridden.
            let (own, new) = (
                causes(&Effect::default(), &source),
                causes(&proven, &source),
            );
            own.iter()
                .any(|part| differing.contains(part) && new.contains(part))
        })
    };
    let names = after
        .iter()
        .filter(has_a_part)
        .chain(before.difference(&after));
    Some(names.take(NAMED).cloned().collect())
}

/// What has happened on a config, what brought it about, and how to go on.
pub fn describe(failures: &Failures, pool: &str) -> String {
    let nodes = failures.counted();
    let nodes = nodes.map(|node| format!("node {} {}", node.name, node.why));
    let (config, nodes) = (&failures.config, first_few(nodes, NAMED, ", "));
    let cause = match &failures.changed[..] {
        [] => String::new(),
        names => format!(
            ". It came from a change of the MachineConfig {}",
            names.join(", ")
        ),
    };
    if failures.failed && failures.restart {
        format!(
            "the restart by {config} has failed, and no other node is restarted: {nodes}. Mend that, and run `millwright rollout retry {pool}`"
        )
    } else if failures.failed {
        format!(
            "{config} has failed, and no other node gets it: {nodes}{cause}. To go back, run `millwright rollout undo {pool}`; if the cause lay elsewhere, `millwright rollout retry {pool}`"
        )
    } else {
        format!("{config} has a suspect: {nodes}{cause}. It fails if a second node does")
    }
}
