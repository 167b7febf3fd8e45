//! Changes that render nothing new, but let nodes go on that a rollout had left waiting.

use std::collections::BTreeSet;

use millwright_api::rollout_policy::{AfterDeadline, Canary};
use millwright_controllers::pool::PoolView;

use super::is_paused;

/// What a change does to a pool that is not paused after it, if that may let waiting nodes go on.
pub(super) fn reason(old: &PoolView, new: &PoolView) -> Option<&'static str> {
    let (was, is) = (old.policy(), new.policy());
    let is_as_careful = |was: &Canary| {
        is.canary
            .as_ref()
            .is_some_and(|is| is.soak.0 >= was.soak.0 && is.count == was.count)
    };
    let gives_up = is
        .drain
        .as_ref()
        .is_some_and(|drain| drain.after_deadline != AfterDeadline::Wait);
    let urgent =
        |pool: &PoolView| BTreeSet::from_iter(pool.urgent().into_iter().map(|config| config.0));
    let excluded = |pool: &PoolView| {
        let nodes = pool.nodes.iter().filter(|node| node.is_excluded());
        BTreeSet::from_iter(nodes.map(|node| node.name().to_owned()))
    };
    let reasons = [
        (is_paused(old), "resumes the pool"),
        (
            old.faults
                .iter()
                .any(|problem| !new.faults.contains(problem)),
            "mends the pool's settings",
        ),
        (
            was.maintenance.is_some() && was.maintenance != is.maintenance,
            "changes the maintenance windows",
        ),
        (
            was.canary
                .as_ref()
                .is_some_and(|canary| !is_as_careful(canary)),
            "eases the canary",
        ),
        (
            gives_up && was.drain != is.drain,
            "changes what ends a drain",
        ),
        (
            old.holds.iter().any(|hold| !new.holds.contains(hold)),
            "lets the nodes of a deleted pool move",
        ),
        (
            is.maintenance.is_some() && !urgent(new).is_subset(&urgent(old)),
            "makes a MachineConfig urgent",
        ),
        (
            !excluded(old).is_subset(&excluded(new)),
            "ends a hold or a maintenance",
        ),
        (
            was.gates.iter().any(|gate| !is.gates.contains(gate)),
            "changes a gate",
        ),
        (new.budget > old.budget, "raises maxUnavailable"),
    ];
    reasons
        .into_iter()
        .find(|reason| reason.0)
        .map(|reason| reason.1)
}
