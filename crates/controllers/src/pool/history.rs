//! Keeps a pool's history: what each new target changed, who changed it, and how its rollout ended.
//!
//! An entry is stored with the pool's first write for the target, and so before any node gets it.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use millwright_api::change::{self, Change, ChangeType, FEW_PATHS, Outcome, PoolHistory, Source};
use millwright_api::targets::Targets;
use millwright_api::text::first_few;
use millwright_api::{DisruptionPolicies, MachineConfig, MachineConfigPool, keys, stored};
use millwright_reconcile::{Event, ObjectRef};
use millwright_render::disruption::{causes, describe};
use millwright_render::{Effect, Subject};

use super::builder::Builder;
use super::target::State;
use super::{PoolEdit, Snapshot, authors, disruption};
use crate::Node;

/// How many MachineConfigs an entry names.
const MOST_NAMED: usize = 20;
/// How many have their version on record. All annotations of an object share 256 KiB.
const MOST_VERSIONS: usize = 500;

/// Adds the history to the edit if it has changed. Returns an Event for each change that has ended.
pub(super) fn record(
    pool: &MachineConfigPool,
    state: &State,
    members: &[&Node],
    targets: &Targets,
    edit: &mut PoolEdit,
    builder: &mut Builder,
) -> Vec<Event> {
    let is_known = matches!(state, State::Current(_)) || pool.is_pinned();
    let is_lasting = pool.metadata.deletion_timestamp.is_none();
    let Some(target) = pool.target().filter(|_| is_lasting) else {
        return Vec::new();
    };
    let (before, now) = (PoolHistory::of(pool), builder.second());
    let mut history = before.clone().unwrap_or_default();
    let mut ended = Vec::new();
    if history.target != target {
        // A pool with no nodes has nothing to tell yet, and is spared the write.
        if !is_known || (before.is_none() && members.is_empty()) {
            return Vec::new();
        }
        ended.extend(begin(&mut history, pool, target, builder));
    }
    if let Some(last) = history.changes.last_mut() {
        authors::find_commits(last, builder);
        let (outcome, cause) = outcome(last, pool, members, targets);
        if outcome != last.outcome {
            (last.outcome, last.cause) = (outcome, cause);
            last.ended = (outcome != Outcome::InProgress).then_some(now);
            ended.extend(last.ended.map(|_| last.clone()));
        }
    }
    if before.as_ref() != Some(&history) {
        change::trim(&mut history.changes);
        let value = Some(stored::encode(&history));
        edit.annotations.insert(keys::CHANGES, value);
    }
    let pool = ObjectRef::of(pool);
    Vec::from_iter(ended.into_iter().map(|change| pool.change_event(change)))
}

/// Adds the entry for a new target. Returns the one before, if this ends it.
fn begin(
    history: &mut PoolHistory,
    pool: &MachineConfigPool,
    target: &str,
    builder: &Builder,
) -> Option<Change> {
    let (snapshot, now) = (builder.snapshot, builder.second());
    let from = std::mem::replace(&mut history.target, target.into());
    let versions = snapshot.sources(pool).take(MOST_VERSIONS);
    let versions = versions.map(|config| (config.name_any(), version(config)));
    if from.is_empty() {
        history.versions = versions.collect();
        return None;
    }
    // These are not kept, as each is as large as its config.
    let effect = |name: &str| Effect::of(&snapshot.configs.get(name)?.whole()).ok();
    let effects = effect(&from).zip(effect(target)).unwrap_or_default();
    let policies = disruption::policies(snapshot).unwrap_or_else(DisruptionPolicies::built_in);
    let mut change = Change {
        time: now,
        from,
        to: target.into(),
        ..describe(&effects.0, &effects.1, &policies)
    };
    let last = history.changes.last_mut();
    let outcome = if pool.is_pinned() {
        change.type_ = ChangeType::Undo;
        // What is undone counts as changed again when the undo ends.
        for source in last.iter().flat_map(|last| &last.configs) {
            history.versions.insert(source.name.clone(), String::new());
        }
        Outcome::Undone
    } else {
        let differing = BTreeSet::from_iter(causes(&effects.0, &effects.1));
        change.configs = changed(pool, &history.versions, &differing, snapshot);
        history.versions = versions.collect();
        Outcome::Superseded
    };
    let last = last.filter(|last| last.outcome == Outcome::InProgress);
    let ended = last.map(|last| {
        last.end(outcome, now);
        last.clone()
    });
    history.changes.push(change);
    ended
}

/// A digest would let readers of the pool guess at the contents.
fn version(config: &MachineConfig) -> String {
    let generation = config.metadata.generation.unwrap_or_default();
    format!("{:.8}/{generation}", config.uid().unwrap_or_default())
}

/// The MachineConfigs that are in another version now, less those that cannot be the cause.
fn changed(
    pool: &MachineConfigPool,
    known: &BTreeMap<String, String>,
    differing: &BTreeSet<Subject>,
    snapshot: &Snapshot,
) -> Vec<Source> {
    let (mut found, mut unexplained) = (Vec::new(), differing.clone());
    for config in snapshot.sources(pool) {
        let was = known.get(&config.name_any());
        if was == Some(&version(config)) {
            continue;
        }
        let effect = Effect::of(config).unwrap_or_default();
        let mut parts = causes(&Effect::default(), &effect);
        parts.retain(|part| differing.contains(part));
        unexplained.retain(|part| !parts.contains(part));
        let is_new = was.is_none() && known.len() < MOST_VERSIONS;
        if was.is_some() || !parts.is_empty() {
            found.push(Source {
                change: if is_new { "added" } else { "changed" }.into(),
                paths: change::listed(parts, FEW_PATHS),
                ..authors::of(config)
            });
        }
    }
    let present = BTreeSet::from_iter(snapshot.sources(pool).map(ResourceExt::name_any));
    let removed = Vec::from_iter(known.keys().filter(|name| !present.contains(*name)));
    // One that has none of the paths may have had some.
    found.retain(|source| !source.paths.is_empty() || !unexplained.is_empty());
    found.extend(removed.into_iter().map(|name| Source {
        name: name.clone(),
        change: "removed".into(),
        ..Source::default()
    }));
    found.truncate(MOST_NAMED);
    found
}

/// How the change to the present target stands, and why it has failed.
fn outcome(
    last: &Change,
    pool: &MachineConfigPool,
    members: &[&Node],
    targets: &Targets,
) -> (Outcome, String) {
    let failures = targets.failures_on(&last.to);
    if let Some(failures) = failures.filter(|known| known.failed && !targets.trusts_target(pool)) {
        let nodes = failures.counted();
        let nodes = nodes.map(|node| format!("node {} {}", node.name, node.why));
        return (Outcome::Failed, first_few(nodes, FEW_PATHS, ", "));
    }
    let has_it = |node: &&Node| node.is_excluded() || (node.done() && node.current() == last.to);
    let is_reached = pool.reached() == Some(&last.to) && members.iter().all(has_it);
    match is_reached || last.outcome == Outcome::Succeeded {
        true => (Outcome::Succeeded, String::new()),
        false => (Outcome::InProgress, String::new()),
    }
}
