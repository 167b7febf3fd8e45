//! Whether what has been applied has reached every node of a pool, and how long that may yet take.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use millwright_api::MachineConfig;
use millwright_api::history::Pin;
use millwright_api::kinds::Kind;
use millwright_controllers::Node;
use millwright_controllers::pool::{PoolView, describe_failures, pool_views};
use millwright_generate::is_generated;
use serde::Serialize;

use crate::{NoEffect, PoolStatus, State, redact, status};

/// One pool's rollout.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// Its pool.
    #[serde(flatten)]
    pub pool: PoolStatus,
    /// How it stands.
    pub outcome: Outcome,
    /// Why it has failed, or what it waits for.
    pub cause: Option<String>,
    /// How long the other nodes will take at the pace so far, not counting a soak or a window.
    pub seconds_left: Option<i64>,
    /// The objects that reach no node.
    pub no_effect: Vec<NoEffect>,
    /// Whether an undo holds the pool.
    pub pinned: bool,
}

/// How a rollout stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The pool's target is not yet what its inputs render to.
    Rendering,
    /// Some nodes do not run the target.
    Progressing,
    /// Every node runs it.
    Complete,
    /// It does not go on without help.
    Failed,
}

/// `None` if there is no such pool. `ungenerated` names the configs that are behind their settings.
/// Where the state holds no config, the pool's target is taken as it stands.
pub fn progress(state: &State, name: &str, ungenerated: &[String]) -> Option<Progress> {
    let snapshot = state.snapshot();
    let views = pool_views(&snapshot, state.now);
    let view = views.iter().find(|view| view.pool.name_any() == name)?;
    let (pool, no_effect) = (status::of_pool(view, state), state.without_effect());
    let verdict = of_inputs(view, ungenerated, state).or_else(|| of_nodes(view, &pool));
    let (outcome, cause) = verdict.unzip();
    let outcome = outcome.unwrap_or(Outcome::Complete);
    let is_moving = outcome == Outcome::Progressing && view.pool.spec.paused != Some(true);
    let left = time_left(view, state.now).filter(|_| is_moving);
    Some(Progress {
        pool,
        outcome,
        cause: cause.as_deref().map(redact::message),
        seconds_left: left.map(|time| time.as_secs()),
        no_effect,
        pinned: matches!(Pin::of(view.pool), Ok(Some(_))),
    })
}

/// Why the pool's target is not, or not yet, what has been applied.
pub(crate) fn of_inputs(
    view: &PoolView,
    ungenerated: &[String],
    state: &State,
) -> Option<(Outcome, String)> {
    let refused = state
        .without_effect()
        .into_iter()
        .find(|object| object.refused);
    let fault = refused.map(|object| object.to_string());
    (fault.or_else(|| view.faults.first().cloned()))
        .map(|fault| (Outcome::Failed, fault))
        .or_else(|| of_target(view, ungenerated, state))
}

fn of_target(view: &PoolView, ungenerated: &[String], state: &State) -> Option<(Outcome, String)> {
    if !state.has(Kind::MachineConfig) && view.pool.target().is_some() {
        let degraded = view.pool.condition("RenderDegraded");
        let degraded = degraded.filter(|condition| condition.holds())?;
        return Some((Outcome::Failed, degraded.message.clone()));
    }
    if let Some(name) = ungenerated.first() {
        let cause = format!("the controller has yet to generate {name} from the settings");
        return Some((Outcome::Rendering, cause));
    }
    let wanted = match view.target() {
        Ok(target) if target.is_unresolved => {
            return Some((
                Outcome::Rendering,
                "a node has yet to look up the versions".into(),
            ));
        }
        Ok(target) => target.effect,
        Err(error) => return Some((Outcome::Failed, error.to_string())),
    };
    if let Some(fault) = view.superseded() {
        return Some((Outcome::Failed, fault));
    }
    let stored = view.pool.target().and_then(|name| view.stored(name));
    let cause = "the controller has yet to render the pool's MachineConfigs";
    (stored != Some(wanted)).then(|| (Outcome::Rendering, cause.into()))
}

fn of_nodes(view: &PoolView, pool: &PoolStatus) -> Option<(Outcome, String)> {
    let failures = view.failures();
    if let Some(failed) = failures.iter().find(|failures| failures.failed) {
        return Some((Outcome::Failed, describe_failures(failed, &pool.name)));
    }
    // A node that has failed on another config is about to be given this one.
    let is_stuck = |node: &Node| !node.failed() || Some(node.desired()) == view.pool.target();
    let mut waits = view.waits.iter();
    if let Some((_, wait)) = waits.find(|(node, wait)| wait.degraded && is_stuck(node)) {
        return Some((Outcome::Failed, wait.message.clone()));
    }
    let (updated, total) = pool.updated.zip(pool.total)?;
    let is_over = updated == total
        && view
            .nodes
            .iter()
            .all(|node| node.is_excluded() || !view.restarts.contains_key(node.name()))
        && view.nodes.iter().all(|node| {
            (node.unhealthy.is_none() && !node.is_between_gates()) || node.is_excluded()
        });
    let hold = match view.pool.spec.paused {
        Some(true) => "; the pool is paused",
        _ => "",
    };
    let tally = || format!("{updated} of {total} nodes are updated{hold}");
    let mut causes = vec![pool.notes.first().cloned().unwrap_or_else(tally)];
    causes.extend(view.waits.first().map(|(_, wait)| wait.message.clone()));
    let behind = view
        .nodes
        .iter()
        .filter(|node| Some(node.current()) != view.pool.target());
    let mut held = behind.filter(|node| !node.is_in_maintenance());
    causes
        .extend(held.find_map(|node| Some(format!("node {} {}", node.name(), node.exclusion()?))));
    (!is_over).then(|| (Outcome::Progressing, causes.join("; ")))
}

fn time_left(view: &PoolView, now: Timestamp) -> Option<SignedDuration> {
    let has_target = |node: &Node| Some(node.desired()) == view.pool.target();
    let started = view.nodes.iter().filter(|node| has_target(node));
    let mut starts = Vec::from_iter(started.filter_map(|node| node.taken(now)));
    starts.sort();
    // The time after a canary's start is that of its soak.
    let canaries = view.policy().canary.map_or(0, |canary| canary.count.into());
    let nodes = view.nodes.iter().filter(|node| !node.is_excluded());
    let left = nodes.filter(|node| !(has_target(node) && node.done()));
    estimate(starts.get(canaries..)?, view.budget, left.count(), now)
}

/// From the times at which nodes took the target, in order. Each slot is taken to go on at the
/// median time from one node to the next.
fn estimate(
    starts: &[Timestamp],
    slots: usize,
    left: usize,
    now: Timestamp,
) -> Option<SignedDuration> {
    let slots = slots.max(1);
    let turns = starts.windows(slots + 1);
    let mut turns = Vec::from_iter(turns.map(|turn| turn[slots].duration_since(turn[0])));
    turns.sort();
    let turn = *turns.get(turns.len().checked_sub(1)? / 2)?;
    let spent = now.duration_since(*starts.last()?);
    let all = turn.checked_mul(left.div_ceil(slots).try_into().ok()?)?;
    Some(all - spent.clamp(SignedDuration::ZERO, turn / 2).min(all))
}

impl State {
    /// Generates from its settings, and names the stored configs that are behind them.
    pub fn ungenerated(&mut self) -> Vec<String> {
        let generated = self.generate(&Default::default());
        let stored = self.all::<MachineConfig>().filter(is_generated);
        let mut stored = BTreeMap::from_iter(stored.map(|config| (config.name_any(), config.spec)));
        stored.retain(|name, _| !generated.kept.contains(name));
        let mut behind = Vec::new();
        for config in generated.configs {
            let name = config.name_any();
            let is_behind = match stored.remove(&name) {
                Some(spec) => spec != config.spec,
                // One that somebody has written is used as it is.
                None => self.get(Kind::MachineConfig, &name).is_none(),
            };
            behind.extend(is_behind.then_some(name));
        }
        behind.extend(stored.into_keys());
        behind
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_usual_pace_and_not_one_long_wait() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (starts, slots, left, now, expected) in [
            (&[0][..], 1, 3, 10, None),
            (&[0, 60], 1, 2, 60, Some(120)),
            (&[0, 60], 1, 2, 70, Some(110)),
            (&[0, 60], 1, 1, 9000, Some(30)),
            (&[0, 60, 9000, 9060], 1, 4, 9060, Some(240)),
            (&[0, 1], 2, 6, 30, None),
            (&[0, 1, 60, 61], 2, 5, 61, Some(180)),
        ] {
            let starts = Vec::from_iter(starts.iter().copied().map(at));
            let estimate = estimate(&starts, slots, left, at(now));
            assert_eq!(estimate.map(|time| time.as_secs()), expected, "{starts:?}");
        }
    }
}
