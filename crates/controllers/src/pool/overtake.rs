//! Lets the changes that need no drain go ahead of those that wait for a window, a cordoned node
//! or a new machine, and the urgent ones ahead of a window.
//!
//! Each waiting node gets a whole config of its own: the one that it runs, with those changes. A
//! MachineConfig is not split, since its parts may need each other. Credentials stand alone.

use std::collections::{BTreeMap, BTreeSet};

use millwright_api::targets::Targets;
use millwright_api::{MachineConfigPool, history};
use millwright_reconcile::Cached;
use millwright_render::credentials::is_credential;
use millwright_render::disruption::{causes, drains};
use millwright_render::{Effect, Subject};

use super::builder::Builder;
use super::rollout::Overtaking;
use super::roster::Roster;
use super::window::WindowCheck;
use super::{Snapshot, disruption, new_machines, target};
use crate::{Config, Node};

/// Why nodes may not get a pool's target, other than a window.
pub(super) struct Obstacles<'a> {
    pub(super) targets: &'a Targets,
    /// Whether the target is what the inputs render to. If not, only its credentials go ahead.
    pub(super) is_rendered: bool,
    /// The same holds if it has failed.
    pub(super) has_failed: bool,
    /// Whether cordoned nodes leave no slot for a drain.
    pub(super) is_full: bool,
}

/// What goes ahead of a target.
#[derive(Default)]
pub(super) struct Ahead<'a> {
    /// By the config that they are to get meanwhile, the nodes that are kept from the target.
    pub(super) groups: BTreeMap<String, Vec<&'a Node>>,
    /// Whether an urgent config would go too, if cordoned nodes left a slot.
    pub(super) urgent_lacks_a_slot: bool,
}

pub(super) fn groups<'a>(
    pool: &MachineConfigPool,
    members: &[&'a Node],
    obstacles: Obstacles,
    windows: &mut WindowCheck,
    builder: &mut Builder,
) -> Ahead<'a> {
    let snapshot = builder.snapshot;
    let Obstacles {
        has_failed,
        is_full,
        ..
    } = obstacles;
    let is_to_be_replaced = |node: &Node| {
        pool.target()
            .is_some_and(|target| new_machines::holds(node, target, snapshot))
    };
    let waiting = members.iter().copied().filter(|node| {
        let needs_a_slot = is_full && !node.is_out_for_maintenance() && node.kubelet_ready();
        Some(node.desired()) != pool.target()
            && !windows.is_held(node)
            && (has_failed
                || is_to_be_replaced(node)
                || windows.verdict(node).0
                || (needs_a_slot && windows.is_disruptive(node)))
    });
    let waiting = Vec::from_iter(waiting);
    let (mut ahead, has_sources) = (BTreeMap::new(), obstacles.is_rendered && !has_failed);
    let target = pool.target().and_then(|name| snapshot.configs.get(name));
    let mut urgent_lacks_a_slot = false;
    let awaited = BTreeSet::from_iter(waiting.iter().map(|node| node.current()));
    // An urgent update that has started stays exempt from the window.
    let started = members
        .iter()
        .filter(|node| node.current() != node.desired() && windows.verdict(node).0);
    for running in &awaited | &started.map(|node| node.current()).collect() {
        let small = with_small_changes(running, pool, has_sources, snapshot);
        // An urgent change that has no slot must not hold up the small ones.
        let base = small.as_ref().or(snapshot.configs.get(running));
        let urgent = base
            .filter(|_| has_sources)
            .and_then(|base| with_urgent_changes(base, pool, obstacles.targets, snapshot));
        urgent_lacks_a_slot |= is_full && urgent.is_some();
        match urgent.filter(|_| !is_full).or(small) {
            Some(config) if target.and_then(Config::digest) == config.digest() => {
                windows.exempt(running)
            }
            Some(config) if awaited.contains(running) => {
                target::ensure(pool, &config, builder);
                ahead.insert(running, config.key());
            }
            _ => {}
        }
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for node in waiting {
        // Those that have it already may be its canaries.
        let reached = || ahead.values().find(|config| *config == node.current());
        windows.bars(node);
        if let Some(config) = ahead.get(node.current()).or_else(reached) {
            groups.entry(config.clone()).or_default().push(node);
        }
    }
    Ahead {
        groups,
        urgent_lacks_a_slot,
    }
}

/// The configs that have overtaken, and that every node which was to get them runs.
pub(super) fn finished(
    pool: &MachineConfigPool,
    nodes: &[&Node],
    roster: &Roster,
) -> impl Iterator<Item = Overtaking> {
    let targets = history::revisions(pool);
    let configs = roster.nodes.keys();
    let configs = configs.filter(move |config| targets.iter().all(|it| it.config != **config));
    configs.filter_map(|config| {
        let runs_it = |node: &&&Node| node.desired() == config && node.current() == config;
        let total = nodes.iter().filter(runs_it).count();
        (total > 0 && pool.reached() != Some(config)).then(|| Overtaking {
            config: config.clone(),
            updated: total,
            total,
            hold: None,
        })
    })
}

/// `None` if that changes nothing, or would only try again with other credentials what has failed.
fn with_urgent_changes(
    base: &Config,
    pool: &MachineConfigPool,
    targets: &Targets,
    snapshot: &Snapshot,
) -> Option<Config> {
    let sources = snapshot.sources(pool);
    let sources = Vec::from_iter(sources.filter_map(|source| snapshot.configs.get(&source.key())));
    let config = base.with_urgent(snapshot.configs.get(pool.target()?)?, &sources)?;
    let mut failed = targets.failures.iter().map(|failures| &failures.config);
    let is_retry = failed.any(|name| {
        let other = snapshot
            .configs
            .get(name)
            .filter(|_| targets.has_failed(name));
        *name != config.key() && other.is_some_and(|other| other.is_alike(&config))
    });
    (config.digest() != base.digest() && !is_retry).then_some(config)
}

fn with_small_changes(
    running: &str,
    pool: &MachineConfigPool,
    has_sources: bool,
    snapshot: &Snapshot,
) -> Option<Config> {
    let (running, target) = (
        snapshot.configs.get(running)?,
        snapshot.configs.get(pool.target()?)?,
    );
    let (from, to) = (running.effect()?, target.effect()?);
    let policies = disruption::policies(snapshot)?;
    let (heavy, mut light): (Vec<_>, Vec<_>) = causes(from, to)
        .into_iter()
        .partition(|cause| drains(cause, from, to, &policies));
    light.retain(|part| has_sources || is_credential(part));
    let parts_of = |effect: &Effect| BTreeSet::from_iter(causes(&Effect::default(), effect));
    if !light.iter().all(is_credential) {
        let sources = snapshot.sources(pool);
        let sources = sources.filter_map(|source| snapshot.configs.get(&source.key())?.effect());
        // What has left the target may have been of one MachineConfig.
        let removed = &parts_of(from) - &parts_of(to);
        for parts in sources.map(parts_of).chain([removed]) {
            if heavy.iter().any(|part| parts.contains(part)) {
                light.retain(|part: &Subject| is_credential(part) || !parts.contains(part));
            }
        }
    }
    let config = running.overlay(target, light)?;
    let is_harmless = !millwright_render::disruption(from, config.effect()?, &policies).drain;
    is_harmless.then_some(config)
}
