//! Hands a pool's target to its nodes.
//!
//! A node holds a place in the budget from when it is told until it is done and in service, and
//! no node is told while `maxUnavailable` places are held.

use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use millwright_api::{MachineConfigPool, keys};

use super::Subject;
use super::draft::Draft;
use super::target::State;
use crate::Node;

/// Why no further node of a pool is told, whatever the budget.
#[derive(Debug, PartialEq)]
pub(super) enum Hold {
    Paused,
    Deleting,
    Settling,
    /// The pool has no target, or the cluster does not have the config that it names.
    NoTarget,
    InvalidBudget(String),
}

pub(super) fn plan(
    pool: &MachineConfigPool,
    members: &[&Node],
    state: &State,
    draft: &mut Draft,
) -> Option<Hold> {
    let infrastructure = draft
        .snapshot
        .infrastructures
        .get("cluster")
        .and_then(|it| it.status.as_ref());
    if let Some(topology) = infrastructure.and_then(|it| it.control_plane_topology.as_ref()) {
        for node in members
            .iter()
            .filter(|node| node.get(keys::TOPOLOGY) != topology)
        {
            draft.edit(node).set(keys::TOPOLOGY, topology);
        }
    }
    let (target, budget) = match clearance(pool, members.len(), state, draft) {
        Ok(cleared) => cleared,
        Err(hold) => return Some(hold),
    };
    let (held, mut free): (Vec<&Node>, Vec<&Node>) =
        members.iter().partition(|node| holds_a_place(node));
    free.retain(|node| node.desired() != target);
    // A write whose reply was lost may have landed, so it is repeated before another is made.
    let snapshot = draft.snapshot;
    free.sort_by_cached_key(|node| {
        let zone = node.labels.get(keys::ZONE);
        (
            snapshot
                .failure(&Subject::Node(node.name().into()))
                .is_none(),
            zone.is_none(),
            zone,
            node.created,
        )
    });
    let (next, waiting) = free.split_at(budget.saturating_sub(held.len()).min(free.len()));
    let (following, finishing): (Vec<&Node>, Vec<&Node>) = held
        .iter()
        .filter(|node| node.desired() != target)
        .partition(|node| follows(node));
    for node in next.iter().chain(&following) {
        draft.begin_step(node).set(keys::DESIRED_CONFIG, target);
        set_taint(node, false, draft);
    }
    for node in waiting.iter().chain(&finishing) {
        set_taint(node, !node.desired().is_empty(), draft);
    }
    for node in members.iter().filter(|node| node.desired() == target) {
        set_taint(node, false, draft);
    }
    None
}

/// The target and the budget, if the rollout may go on.
fn clearance<'a>(
    pool: &'a MachineConfigPool,
    nodes: usize,
    state: &State,
    draft: &Draft,
) -> Result<(&'a str, usize), Hold> {
    let budget = budget(pool.spec.max_unavailable.as_ref(), nodes).map_err(Hold::InvalidBudget)?;
    if pool.spec.paused == Some(true) {
        return Err(Hold::Paused);
    }
    if pool.metadata.deletion_timestamp.is_some() {
        return Err(Hold::Deleting);
    }
    if *state == State::Settling {
        return Err(Hold::Settling);
    }
    let target = pool
        .target()
        .filter(|name| draft.snapshot.configs.get(name).is_some());
    Ok((target.ok_or(Hold::NoTarget)?, budget))
}

/// Rounds down, but never to zero: a pool is stopped by `paused`.
fn budget(max_unavailable: Option<&IntOrString>, nodes: usize) -> Result<usize, String> {
    let count = match max_unavailable {
        None => Some(1),
        Some(IntOrString::Int(count)) => usize::try_from(*count).ok(),
        Some(IntOrString::String(text)) => text
            .strip_suffix('%')
            .and_then(|it| it.parse::<usize>().ok())
            .map(|percent| percent.min(100) * nodes / 100),
    };
    let invalid = || {
        let value = serde_json::json!(max_unavailable);
        format!(
            "spec.maxUnavailable is {value}; it must be a whole number without quotes, or a percentage such as \"10%\""
        )
    };
    count.map(|it| it.max(1)).ok_or_else(invalid)
}

pub(super) fn holds_a_place(node: &Node) -> bool {
    !(node.done() && node.in_service())
}

/// Whether a node that already holds a place turns to a newer target, which costs no other.
///
/// One that has begun to change finishes first, unless it has failed or its kubelet is down: then
/// the newer target may be the cure.
fn follows(node: &Node) -> bool {
    let drained = node.wants_drain() && !node.request_open();
    let begun = drained || node.rebooting();
    let updating = !node.desired().is_empty() && !node.done();
    updating && (node.failed() || !begun || !node.kubelet_ready())
}

pub(super) fn set_taint(node: &Node, wanted: bool, draft: &mut Draft) {
    let ours = |taint: &Taint| taint.key == keys::UPDATE_TAINT;
    if node.taints.iter().any(ours) == wanted {
        return;
    }
    let mut taints: Vec<Taint> = node.taints.iter().filter(|it| !ours(it)).cloned().collect();
    if wanted {
        taints.push(Taint {
            key: keys::UPDATE_TAINT.into(),
            effect: "PreferNoSchedule".into(),
            ..Default::default()
        });
    }
    draft.edit(node).taints = Some(taints);
}
