//! Emptying a cordoned node, for an update or for the deletion of its Machine.
//!
//! An evicted pod is waited for until a list lacks it, or no kubelet is left to end it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::cluster::Pod;
use crate::retry::later;

/// Pods are listed again soon after an eviction, and ever less often while nothing happens.
const SHORTEST_POLL: SignedDuration = SignedDuration::from_millis(250);
const LONGEST_POLL: SignedDuration = SignedDuration::from_secs(5);

/// What is known of the pods on a cordoned node.
#[derive(Clone, Debug, Default)]
pub(crate) struct Drain {
    /// Those that must go before the drain is done.
    pub(crate) pods: Vec<Pod>,
    /// The controllers whose pods have been evicted.
    owners: BTreeSet<String>,
    poll: SignedDuration,
    /// When the pods are to be listed again.
    pub(crate) next_list: Timestamp,
}

impl Drain {
    pub(crate) fn listed(&mut self, mut pods: Vec<Pod>, now: Timestamp) {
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

    pub(crate) fn evicted(&mut self, pod: &Pod, now: Timestamp) {
        self.owners.extend(pod.owner.clone());
        // The next list tells when its grace period really ends.
        self.pods
            .iter_mut()
            .filter(|it| it.uid == pod.uid)
            .for_each(|it| it.ends = Some(Timestamp::MAX));
        self.poll = SHORTEST_POLL;
        self.next_list = later(now, self.poll);
    }

    /// Whether nothing is left to wait for. Only a kubelet can finish a deletion; without one there
    /// is no use in waiting past the grace period.
    pub(crate) fn is_done(&self, kubelet_ready: bool, now: Timestamp) -> bool {
        let abandoned = |pod: &Pod| !kubelet_ready && pod.ends.is_some_and(|ends| ends <= now);
        self.pods.iter().all(abandoned)
    }

    /// The pods that have yet to be evicted.
    pub(crate) fn evictable(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|it| it.ends.is_none())
    }
}
