//! Keeps watch on a node after its update has counted, and rolls that back if the node stops.
//!
//! Only what the node itself shows is evidence: its kubelet, its routes and its pool's checks. The
//! cluster is not asked, so an outage of the API server rolls nothing back.

use jiff::SignedDuration;
use millwright_api::targets::WATCH_PERIOD;
use millwright_api::{DrainRequest, NodeState, keys};
use millwright_reconcile::time::later;

use super::record::{Record, Verification, Watch};
use super::snapshot::Probed;
use super::verification::MAX_BOOTS;
use super::{Action, Failure, Planner, state, truncate_reason};
use crate::Node;
use crate::node::SINGLE_REPLICA;

const INTERVAL: SignedDuration = SignedDuration::from_secs(10);
const INTERVAL_WHILE_FAILING: SignedDuration = SignedDuration::from_secs(5);
/// So many probes must fail, so that a restart of the kubelet is no evidence.
const STRIKES: u8 = 3;
/// A unit that keeps crashing is up now and then, so strikes lapse only after this long.
pub(super) const STRIKES_LAPSE: SignedDuration = SignedDuration::from_secs(30);
/// How long a worker that still runs its pods waits for their eviction, before it goes back.
const DRAIN_TIME: SignedDuration = SignedDuration::from_mins(1);

impl<'a> Planner<'a> {
    /// Probes the node when that is due, and ends the watch when its time is over.
    pub(super) fn keep_watch(&mut self, watch: &Watch) {
        let (host, mut next) = (&self.snapshot.host, watch.clone());
        if let Some(node) = self.snapshot.node() {
            next.is_canary = node.get(keys::CANARY) == watch.update.config;
        }
        next.is_paused = self.is_paused(watch);
        if next.is_paused {
            (next.update.watched, next.update.boots) = (None, 0);
        } else if self.watched_since(&watch.update).is_none() {
            next.update.watched = Some((host.boot_id.clone(), self.now));
            next.update.boots = watch.update.boots.saturating_add(1);
        }
        let probed = self.snapshot.probed.as_ref();
        let is_failing = probed.is_some_and(|probed| !probed.health.is_healthy());
        let since = self.watched_since(&next.update);
        let since = since.filter(|_| !next.is_canary && !is_failing);
        let is_over = host.forbids_repair
            || since.is_some_and(|since| self.reached(later(since, WATCH_PERIOD)));
        let interval = if is_failing {
            INTERVAL_WHILE_FAILING
        } else {
            INTERVAL
        };
        if is_over || next != *watch {
            let record = Record {
                watch: (!is_over).then_some(next),
                ..host.record.clone()
            };
            // A failure here is not worth degrading the node for.
            let save = Action::Save(record.into());
            let failed = self.snapshot.failure_of(&save);
            if failed.is_none_or(|failed| self.reached(failed.retry.next)) {
                self.plan.action = Some(save);
            }
        } else if !watch.is_paused
            && probed.is_none_or(|probed| self.reached(later(probed.at, interval)))
        {
            self.plan.action = Some(Action::Probe);
        }
    }

    /// Whether the node is in maintenance, or was when the cluster was last reached.
    fn is_paused(&self, watch: &Watch) -> bool {
        self.snapshot.node().map_or(watch.is_paused, |node| {
            node.is_in_maintenance() && node.is_out_for_maintenance()
        })
    }

    /// Whether an administrator is at work, who may stop the kubelet or reboot the machine.
    fn is_left_alone(&self, watch: &Watch) -> bool {
        self.snapshot.host.forbids_repair || self.is_paused(watch)
    }

    fn watched_since(&self, update: &Verification) -> Option<jiff::Timestamp> {
        let (boot, since) = update.watched.as_ref()?;
        (*boot == self.snapshot.host.boot_id).then_some(*since)
    }

    /// The last probe, if it has failed. After a reboot the node first gets its time to come up.
    fn failed_probe(&self, watch: &Watch) -> Option<&'a Probed> {
        let probed = self.snapshot.probed.as_ref()?;
        let up_by = later(
            self.watched_since(&watch.update)?,
            self.snapshot.policy().deadline(),
        );
        let counts = watch.update.boots == 0 || probed.was_healthy || probed.at >= up_by;
        (counts && !probed.health.is_healthy() && !self.is_left_alone(watch)).then_some(probed)
    }

    /// Says on the Node that a probe has failed, which holds the rollout and starts a soak anew.
    /// Returns whether one has.
    pub(super) fn report_suspicion(&mut self, node: &Node) -> bool {
        let watch = self.snapshot.host.record.watch.as_ref();
        let probed = watch.and_then(|watch| self.failed_probe(watch));
        let is_at_rest = node.current() == node.desired() && !node.wants_drain();
        let Some(probed) = probed.filter(|probed| is_at_rest && !probed.health.is_offline) else {
            return false;
        };
        let why = probed.health.summary();
        let reason = format!("unhealthy, and goes back unless it recovers: {why}");
        self.edit(node, &state(NodeState::Working, truncate_reason(&reason)));
        true
    }

    /// Decides to go back, if the node has failed. Returns whether it has.
    pub(super) fn end_failed_watch(&mut self, watch: &Watch) -> bool {
        let host = &self.snapshot.host;
        let probed = self
            .failed_probe(watch)
            .filter(|probed| probed.strikes >= STRIKES);
        let failure = match probed {
            Some(probed) => probed
                .health
                .summary()
                .context("it failed after its update"),
            None if watch.update.boots >= MAX_BOOTS
                && !watch.update.is_harmless
                && !self.is_left_alone(watch) =>
            {
                format!("the machine restarted {MAX_BOOTS} times after its update").into()
            }
            None => return false,
        };
        if host.staged.is_some() {
            self.attempt(Action::Unstage);
            return true;
        }
        let is_control_plane = self.snapshot.node().is_some_and(Node::is_control_plane);
        let can_be_drained = probed.is_some_and(|Probed { health, .. }| {
            !health.is_offline && (health.unready.is_none() || is_control_plane)
        });
        let mut update = watch.update.clone();
        update.drains = can_be_drained && (update.undo.reboot || update.deployments.is_some());
        update.watched = Some((host.boot_id.clone(), self.now));
        update.fail(failure);
        let record = Record {
            verification: Some(update),
            watch: None,
            ..host.record.clone()
        };
        self.attempt(Action::Save(record.into()));
        true
    }

    /// Asks for a drain before a reboot takes the update back, and waits a while for it. That is
    /// also how a control plane node gets its turn. Returns whether the wait is over.
    pub(super) fn drain_to_go_back(&mut self, update: &Verification) -> bool {
        let since = self.watched_since(update).filter(|_| update.drains);
        let Some((node, since)) = self.snapshot.node().zip(since) else {
            return true;
        };
        let allowed = match node.is_control_plane() {
            true => self.snapshot.policy().deadline(),
            false => DRAIN_TIME,
        };
        if (node.wants_drain() && !node.request_open())
            || node.get(keys::TOPOLOGY) == SINGLE_REPLICA
            || self.reached(later(since, allowed))
        {
            return true;
        }
        let Failure { reason, log } = update.failure().unwrap_or_default();
        let reason = format!("rolling back from {}: {reason}", update.config);
        let mut edit = state(NodeState::Degraded, truncate_reason(&reason));
        edit.set(keys::ROLLED_BACK_FROM, &update.config);
        if !node.wants_drain() && !node.request_open() {
            edit.set(
                keys::DESIRED_DRAIN,
                DrainRequest::Drain(&update.config).to_string(),
            );
        }
        self.log = log;
        self.edit(node, &edit);
        false
    }
}
