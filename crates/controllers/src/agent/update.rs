//! From a new desired config to files on the disk, and from there to a node that is in service.
//!
//! All that can fail without harm, the check and the staging, comes before the drain.

use millwright_api::{DrainRequest, NodeState, keys};

use super::digest::Desired;
use super::record::{Activation, FailedUpdate, Record, Verification};
use super::snapshot::{Checked, policy_of};
use super::{Action, Failure, Phase, Planner, done, state, truncate_reason};
use crate::node::{REBOOTING, SINGLE_REPLICA};
use crate::{Node, NodeEdit};

impl Planner<'_> {
    /// The disk is not on the desired config, or is to be put on it again.
    pub(super) fn update(&mut self, node: &Node) -> Phase {
        let (host, config) = (&self.snapshot.host, node.desired());
        let still_applies = |failure: &&FailedUpdate| {
            let retry = node.get(keys::RETRY);
            failure.config == config && !host.forced && (retry.is_empty() || retry == failure.retry)
        };
        if let Some(failure) = host.record.failure.as_ref().filter(still_applies) {
            self.report_rollback(node, failure);
            return Phase::RollingBack;
        }
        if host.record.failure.is_some() && node.current() != self.snapshot.on_disk() {
            let mut edit = state(NodeState::Working, "");
            self.edit(
                node,
                edit.set(keys::CURRENT_CONFIG, self.snapshot.on_disk()),
            );
            return Phase::Checking;
        }
        if let Err(error) = policy_of(node) {
            let reason = format!("cannot read the annotation {}: {error}", keys::NODE_POLICY);
            self.edit(
                node,
                &with_uncordon(node, state(NodeState::Degraded, truncate_reason(&reason))),
            );
            return Phase::Checking;
        }
        let Some(checked) = self.snapshot.checked(config) else {
            self.attempt(Action::Check(Desired::of(node)));
            return Phase::Checking;
        };
        if checked.staged.is_none() {
            self.attempt(Action::Stage(config.into()));
            return Phase::Checking;
        }
        // Pods have nowhere to go from a cluster's only node.
        let is_single_node = node.get(keys::TOPOLOGY) == SINGLE_REPLICA;
        if checked.cost.drain && !is_single_node && !self.drain(node) {
            return Phase::Draining;
        }
        let (apply, reboot) = (self.apply(node, checked), checked.cost.activation.reboot);
        let has_failed = self.snapshot.failure_of(&apply).is_some();
        let is_announced = has_failed || node.state() == Some(NodeState::Working);
        if !checked.cost.changes || (is_announced && node.rebooting() == reboot) {
            self.attempt(apply);
        } else {
            // This write also proves, by its precondition, that the target and the drain still stand.
            let action = if reboot { REBOOTING } else { "" };
            self.edit(
                node,
                state(NodeState::Working, "").set(keys::POST_CONFIG_ACTION, action),
            );
        }
        Phase::Applying
    }

    /// Returns whether the node is drained. Request and answer are those of
    /// <https://github.com/openshift/machine-config-operator/blob/7ff337a4f/pkg/daemon/drain.go#L36>.
    fn drain(&mut self, node: &Node) -> bool {
        let request = DrainRequest::Drain(node.desired()).to_string();
        if node.get(keys::DESIRED_DRAIN) == request {
            // Somebody has lifted the cordon, so pods may be back. A new drain follows the release.
            if !node.request_open() && !node.unschedulable {
                self.edit(node, &with_uncordon(node, state(NodeState::Working, "")));
            }
            return !node.request_open() && node.unschedulable;
        }
        // While an uncordon is open, the answer to the drain before it could pass for a new one.
        if node.wants_drain() || !node.request_open() {
            self.edit(
                node,
                state(NodeState::Working, "").set(keys::DESIRED_DRAIN, request),
            );
        }
        false
    }

    fn apply(&self, node: &Node, Checked { cost, staged, .. }: &Checked) -> Action {
        let is_free = !cost.drain && cost.activation == Activation::default();
        let verification = Verification {
            is_harmless: is_free && cost.only_credentials,
            config: node.desired().into(),
            previous: self.snapshot.on_disk().into(),
            retry: node.get(keys::RETRY).into(),
            units: cost.units.clone(),
            undo: cost.undo.clone(),
            deployments: staged.clone().flatten(),
            ..Verification::default()
        };
        // The update before may yet kill the node, so its watch and its way back go on.
        let watch = self.snapshot.host.record.watch.clone().filter(|watch| {
            verification.is_harmless
                && !watch.update.is_harmless
                && watch.update.previous != verification.config
        });
        let watch = watch.map(|mut watch| {
            watch.update.config.clone_from(&verification.config);
            watch.update.retry.clone_from(&verification.retry);
            watch
        });
        let record = Record {
            policy: self.snapshot.policy(),
            jobs: cost.activation.jobs.clone(),
            verification: (cost.changes && watch.is_none()).then_some(verification),
            watch,
            ..Record::default()
        };
        Action::Apply {
            config: node.desired().into(),
            reboot: cost.activation.reboot,
            record: record.into(),
        }
    }

    /// The desired config was rolled back. The node says why, and serves again once it can.
    fn report_rollback(&mut self, node: &Node, failure: &FailedUpdate) {
        let config = &failure.config;
        let Failure { reason, log } = Failure::stored(&failure.reason, failure.log.as_deref());
        self.log = log;
        let reason = format!(
            "rolled back from {config}, which `millwright node retry {}` tries again: {reason}",
            node.name()
        );
        let mut edit = state(NodeState::Degraded, truncate_reason(&reason));
        edit.set(keys::ROLLED_BACK_FROM, config)
            .set(keys::CURRENT_CONFIG, self.snapshot.on_disk());
        // A rollback after the update had counted announces no reboot.
        if self.has_returned(node)
            && (!node.wants_drain() || node.serves(&self.snapshot.host.boot_id))
        {
            self.edit(node, &with_uncordon(node, edit));
        } else {
            self.edit(node, &edit);
        }
    }

    /// The disk is on the desired config, whether by an update or because one was withdrawn.
    pub(super) fn finish(&mut self, node: &Node) -> Phase {
        if node.wants_drain() {
            if !self.has_returned(node) {
                return Phase::Rebooting;
            }
            self.edit(
                node,
                state(NodeState::Working, "").set(keys::DESIRED_DRAIN, uncordon_request(node)),
            );
        } else if !node.request_open() {
            if node.done() && !node.rebooting() {
                return Phase::Updated;
            }
            self.edit(node, &done(node.desired()));
        }
        Phase::Uncordoning
    }

    fn has_returned(&self, node: &Node) -> bool {
        !node.rebooting() || node.serves(&self.snapshot.host.boot_id)
    }
}

/// Adds what puts a node back in service, since it will not be changed.
pub(super) fn with_uncordon(node: &Node, mut edit: NodeEdit) -> NodeEdit {
    if node.wants_drain() {
        edit.set(keys::DESIRED_DRAIN, uncordon_request(node));
    }
    if node.rebooting() {
        edit.set(keys::POST_CONFIG_ACTION, "");
    }
    edit
}

/// A request counts only if it differs from the last one answered. After a cancelled drain the
/// usual one does not, so it names the abandoned config instead.
fn uncordon_request(node: &Node) -> String {
    let abandoned = match DrainRequest::parse(node.get(keys::DESIRED_DRAIN)) {
        Some(DrainRequest::Drain(config)) => config,
        _ => node.current(),
    };
    let requests = [node.desired(), abandoned, node.current()]
        .map(|config| DrainRequest::Uncordon(config).to_string());
    requests
        .iter()
        .find(|request| *request != node.get(keys::LAST_APPLIED_DRAIN))
        .unwrap_or(&requests[0])
        .clone()
}
