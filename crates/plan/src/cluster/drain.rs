//! Answers the agents' drain and uncordon requests.
//!
//! A drain is reported done only on a list of pods that was read after the cordon. Pods leave
//! through the Eviction API alone, and a cordon is lifted only if a drain set it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use millwright_api::keys;

use super::draft::Draft;
use super::{Action, Pod, Subject};
use crate::Node;
use crate::retry::later;

const OURS: &str = "ours";
const FOREIGN: &str = "foreign";
/// Pods are listed again soon after an eviction, and ever less often while nothing happens.
const SHORTEST_POLL: SignedDuration = SignedDuration::from_millis(250);
const LONGEST_POLL: SignedDuration = SignedDuration::from_secs(5);

/// What is known of the pods on a cordoned node.
#[derive(Clone, Debug, Default)]
pub(super) struct Drain {
    /// Those that must go before the drain is done.
    pub(super) pods: Vec<Pod>,
    /// The controllers whose pods have been evicted.
    owners: BTreeSet<String>,
    poll: SignedDuration,
    next_list: Timestamp,
}

impl Drain {
    pub(super) fn under_way(node: &Node) -> bool {
        node.wants_drain() && node.request_open() && node.unschedulable
    }

    pub(super) fn listed(&mut self, mut pods: Vec<Pod>, now: Timestamp) {
        // A replacement that ignores the cordon would come back after every eviction, for ever.
        let replacement = |pod: &Pod| {
            pod.owner
                .as_ref()
                .is_some_and(|it| self.owners.contains(it))
                && self.pods.iter().all(|it| it.uid != pod.uid)
        };
        pods.retain(|pod| !pod.stays && !replacement(pod));
        self.pods = pods;
        self.poll = (self.poll + self.poll / 2).clamp(SHORTEST_POLL, LONGEST_POLL);
        self.next_list = later(now, self.poll);
    }

    pub(super) fn evicted(&mut self, pod: &Pod, now: Timestamp) {
        self.owners.extend(pod.owner.clone());
        // The next list tells when its grace period really ends.
        self.pods
            .iter_mut()
            .filter(|it| it.uid == pod.uid)
            .for_each(|it| it.ends = Some(Timestamp::MAX));
        self.poll = SHORTEST_POLL;
        self.next_list = later(now, self.poll);
    }
}

pub(super) fn answer(node: &Node, draft: &mut Draft) {
    let request = node.get(keys::DESIRED_DRAIN);
    if !node.wants_drain() {
        release(node, draft);
    } else if node.request_open() && cordon(node, draft) && empty(node, draft) {
        draft
            .begin_step(node)
            .set(keys::LAST_APPLIED_DRAIN, request);
    }
    let clock_runs = node.step_started().is_some();
    if clock_runs && node.done() && !node.request_open() {
        draft.edit(node).unset(keys::STEP_STARTED);
    }
}

/// Returns whether the node is cordoned, and it is on record by whom.
fn cordon(node: &Node, draft: &mut Draft) -> bool {
    if !node.unschedulable {
        draft.begin_step(node).set(keys::CORDON, OURS).unschedulable = Some(true);
    } else if node.get(keys::CORDON).is_empty() {
        draft.begin_step(node).set(
            keys::CORDON,
            if cordoned_by_a_drain(node) {
                OURS
            } else {
                FOREIGN
            },
        );
    } else {
        return true;
    }
    false
}

/// OpenShift's controller keeps no record, so a drain that it finished stands for one.
fn cordoned_by_a_drain(node: &Node) -> bool {
    match node.get(keys::CORDON) {
        "" => node.get(keys::LAST_APPLIED_DRAIN).starts_with("drain-"),
        owner => owner == OURS,
    }
}

/// Evicts what is left. Returns whether nothing is.
fn empty(node: &Node, draft: &mut Draft) -> bool {
    let snapshot = draft.snapshot;
    let list = Action::ListPods(node.name().into());
    let Some(drain) = snapshot.drains.get(node.name()) else {
        draft.act(list, None);
        return false;
    };
    // Only a kubelet can finish a deletion; without one there is no use in waiting past the grace period.
    let abandoned =
        |pod: &Pod| !node.kubelet_ready() && pod.ends.is_some_and(|ends| ends <= draft.now);
    if drain.pods.iter().all(abandoned) {
        return true;
    }
    for pod in drain.pods.iter().filter(|it| it.ends.is_none()) {
        draft.act(Action::Evict(node.name().into(), pod.clone()), None);
    }
    if snapshot
        .failure(&Subject::Pods(node.name().into()))
        .is_some()
        || draft.reached(drain.next_list)
    {
        draft.act(list, None);
    }
    false
}

/// Ends or cancels a drain. It goes by the cordon's record as well as by an open request, because
/// a cancelling request can repeat the last one that was answered.
fn release(node: &Node, draft: &mut Draft) {
    if !node.request_open() && node.get(keys::CORDON).is_empty() {
        return;
    }
    let edit = draft
        .edit(node)
        .unset(keys::CORDON)
        .unset(keys::STEP_STARTED);
    if node.request_open() {
        edit.set(keys::LAST_APPLIED_DRAIN, node.get(keys::DESIRED_DRAIN));
    }
    if cordoned_by_a_drain(node) {
        edit.unschedulable = Some(false);
    }
}
