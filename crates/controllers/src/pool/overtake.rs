//! Lets the changes that need no drain go ahead of those that wait for a window.
//!
//! Each waiting node gets a whole config of its own: the one that it runs, with those changes. A
//! MachineConfig is not split, since its parts may need each other. Credentials stand alone.

use std::collections::{BTreeMap, BTreeSet};

use millwright_api::{MachineConfigPool, history};
use millwright_reconcile::Cached;
use millwright_render::credentials::is_credential;
use millwright_render::disruption::{causes, drains};
use millwright_render::{Effect, Subject};

use super::builder::Builder;
use super::rollout::Overtaking;
use super::roster::Roster;
use super::window::WindowCheck;
use super::{Snapshot, disruption, target};
use crate::{Config, Node};

/// By the config that they are to get meanwhile, the nodes that a window or the target's failure
/// keeps from it. Unless it is `what_inputs_render_to` and sound, only its credentials go ahead.
pub(super) fn groups<'a>(
    pool: &MachineConfigPool,
    members: &[&'a Node],
    what_inputs_render_to: bool,
    has_failed: bool,
    windows: &mut WindowCheck,
    builder: &mut Builder,
) -> BTreeMap<String, Vec<&'a Node>> {
    let snapshot = builder.snapshot;
    let waiting = members.iter().copied().filter(|node| {
        Some(node.desired()) != pool.target()
            && !windows.is_held(node)
            && (has_failed || windows.bars(node))
    });
    let waiting = Vec::from_iter(waiting);
    let mut ahead = BTreeMap::new();
    for running in BTreeSet::from_iter(waiting.iter().map(|node| node.current())) {
        let has_sources = what_inputs_render_to && !has_failed;
        let config = with_small_changes(running, pool, has_sources, snapshot);
        if let Some(config) = config.filter(|config| pool.target() != Some(&config.key())) {
            target::ensure(pool, &config, builder);
            ahead.insert(running, config.key());
        }
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for node in waiting {
        // Those that have it already may be its canaries.
        let reached = || ahead.values().find(|config| *config == node.current());
        if let Some(config) = ahead.get(node.current()).or_else(reached) {
            groups.entry(config.clone()).or_default().push(node);
        }
    }
    groups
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
