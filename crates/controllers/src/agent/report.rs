//! An update's steps as MachineConfigNode conditions: `True` behind, `Unknown` at hand, `False` ahead.

use std::cmp::Ordering;

use jiff::Timestamp;
use millwright_api::pinned_images::NodeStatus;
use millwright_api::{
    Condition, ConfigVersions, DesiredVersion, MachineConfigNodeSpec, MachineConfigNodeStatus,
    Named, keys, rendered_for,
};

use crate::Node;

/// How far an update has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The config is being fetched and checked, and its OS staged.
    Checking,
    /// The node is being cordoned and drained.
    Draining,
    /// The disk is being changed.
    Applying,
    /// The machine is rebooting, or its kubelet is not back yet.
    Rebooting,
    /// Units are being restarted, or the node has yet to prove healthy.
    Verifying,
    /// The update is being rolled back, or has been.
    RollingBack,
    /// The node is being put back in service.
    Uncordoning,
    /// No update is under way.
    Updated,
}

/// OpenShift's condition types, each with its first and last phase:
/// <https://github.com/openshift/machine-config-operator/blob/7ff337a4f/pkg/upgrademonitor/upgrade_monitor.go#L86>.
const STEPS: [(&str, Phase, Phase); 11] = [
    ("UpdatePrepared", Phase::Checking, Phase::Checking),
    ("UpdateCompatible", Phase::Checking, Phase::Checking),
    ("UpdateExecuted", Phase::Draining, Phase::Applying),
    ("Cordoned", Phase::Draining, Phase::Draining),
    ("Drained", Phase::Draining, Phase::Draining),
    ("AppliedFilesAndOS", Phase::Applying, Phase::Applying),
    (
        "UpdatePostActionComplete",
        Phase::Rebooting,
        Phase::RollingBack,
    ),
    ("RebootedNode", Phase::Rebooting, Phase::Rebooting),
    ("UpdateComplete", Phase::Uncordoning, Phase::Uncordoning),
    ("Uncordoned", Phase::Uncordoning, Phase::Uncordoning),
    ("Resumed", Phase::Uncordoning, Phase::Uncordoning),
];

/// The first line of this condition's message is the reason, and the others are the log.
const DEGRADED: &str = "NodeDegraded";
/// OpenShift's CRD allows a message 32 KiB.
const MAX_LOG_BYTES: usize = 16 << 10;

/// What a node's MachineConfigNode is to say.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The node, its pool and its desired config.
    pub spec: MachineConfigNodeSpec,
    /// The UID of the Node, which owns the report.
    pub node_uid: String,
    /// How far the update has come.
    pub phase: Phase,
    /// Why it has stopped there, if it has.
    pub failure: Option<String>,
    /// What the programs that failed had printed.
    log: String,
    current: String,
    pinned_sets: Vec<NodeStatus>,
}

impl Report {
    /// There is none until the node is in a pool.
    pub(super) fn of(
        node: &Node,
        phase: Phase,
        warning: Option<String>,
        log: String,
    ) -> Option<Self> {
        Some(Self {
            spec: MachineConfigNodeSpec {
                node: Named {
                    name: node.name().into(),
                },
                pool: Named {
                    name: rendered_for(node.desired())?.into(),
                },
                config_version: DesiredVersion {
                    desired: node.desired().into(),
                },
            },
            node_uid: node.version.uid.clone(),
            phase,
            failure: warning.or(node.failed().then(|| node.get(keys::REASON).into())),
            log,
            current: node.current().into(),
            pinned_sets: pinned_sets(node),
        })
    }

    /// The status that replaces the stored one, for this generation of the spec.
    pub fn status(
        &self,
        stored: Option<&MachineConfigNodeStatus>,
        generation: i64,
        now: Timestamp,
    ) -> MachineConfigNodeStatus {
        let desired = &self.spec.config_version.desired;
        let at_rest = self.phase == Phase::Updated;
        let mut conditions = stored
            .map(|status| status.conditions.clone())
            .unwrap_or_default();
        let summary = if at_rest {
            format!("The node runs {desired}")
        } else if self.phase == Phase::RollingBack {
            format!("The node did not become healthy on {desired}")
        } else {
            format!("The node is updating to {desired}")
        };
        Condition::new("Updated", at_rest, &format!("{:?}", self.phase), summary)
            .set_in(&mut conditions, now);
        for (type_, first, last) in STEPS {
            let condition = match (
                self.phase.cmp(&self.phase.clamp(first, last)),
                &self.failure,
            ) {
                _ if at_rest => Condition::new(type_, false, "NoUpdate", ""),
                (Ordering::Less, _) => Condition::new(type_, false, "NotStarted", ""),
                (Ordering::Equal, None) => Condition::new(type_, None, "InProgress", ""),
                (Ordering::Equal, Some(failure)) => Condition::new(type_, None, "Failed", failure),
                (Ordering::Greater, _) => Condition::new(type_, true, "Done", ""),
            };
            condition.set_in(&mut conditions, now);
        }
        let degraded = match &self.failure {
            Some(failure) => {
                let log = &self.log[..self.log.floor_char_boundary(MAX_LOG_BYTES)];
                let message = format!("{}\n{log}", failure.replace('\n', " "));
                Condition::new(DEGRADED, true, "Failed", message.trim_end())
            }
            None => Condition::new(DEGRADED, false, "AsExpected", ""),
        };
        degraded.set_in(&mut conditions, now);
        let had_sets = stored.is_some_and(|status| status.pinned_image_sets.is_some());
        let sets = Some(&self.pinned_sets).filter(|sets| had_sets || !sets.is_empty());
        if let Some(sets) = sets {
            let error = sets
                .iter()
                .find_map(|set| set.last_failed_generation_error.clone());
            let is_pulling = sets
                .iter()
                .any(|set| set.current_generation != Some(set.desired_generation));
            for (type_, holds, reason) in [
                ("PinnedImageSetsProgressing", is_pulling, "Pulling"),
                ("PinnedImageSetsDegraded", error.is_some(), "PullFailed"),
            ] {
                let reason = if holds { reason } else { "AsExpected" };
                Condition::new(type_, holds, reason, error.clone().unwrap_or_default())
                    .set_in(&mut conditions, now);
            }
        }
        MachineConfigNodeStatus {
            pinned_image_sets: sets.cloned(),
            observed_generation: generation,
            config_version: ConfigVersions {
                current: self.current.clone(),
                desired: desired.clone(),
            },
            conditions,
        }
    }
}

fn pinned_sets(node: &Node) -> Vec<NodeStatus> {
    let (report, error) = (node.pinned_report(), node.pinning_error());
    let status = |(name, (uid, generation)): (String, (String, i64))| NodeStatus {
        current_generation: report
            .sets
            .get(&name)
            .filter(|done| done.0 == uid && report.error.is_none())
            .map(|done| done.1),
        last_failed_generation: error.as_ref().map(|_| generation),
        last_failed_generation_error: error.clone(),
        desired_generation: generation,
        name,
    };
    node.pinned_sets().into_iter().map(status).collect()
}
