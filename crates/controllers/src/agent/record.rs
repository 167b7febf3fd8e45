//! What the agent keeps on disk about an update, so that it can end it with no cluster.
//!
//! The record changes in the same commit as the files, and before every step that may be the last.

use std::net::IpAddr;

use jiff::Timestamp;
use millwright_api::stored::is_default;
use millwright_api::{DisruptionPolicies, HealthCheck, NodePolicy};
use millwright_render::Subject;
use millwright_render::credentials::is_credential;
use millwright_render::disruption::causes;
use millwright_render::{Disruption, Effect, Job};
use serde::{Deserialize, Serialize};

use super::Failure;

/// The agent's memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// The pool's policy, as last seen.
    pub policy: NodePolicy,
    /// What is left to do to put the files on disk into effect.
    pub jobs: Vec<Job>,
    /// How often the first job has been begun.
    pub attempts: u8,
    /// The update that is on the disk and does not count yet.
    #[serde(rename = "trial")]
    pub verification: Option<Verification>,
    /// The last update that was rolled back.
    pub failure: Option<FailedUpdate>,
    /// The update that counts, and can still be rolled back.
    #[serde(skip_serializing_if = "is_default")]
    pub watch: Option<Watch>,
}

/// An update that is watched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Watch {
    /// The way back. Its boots are those since it counted.
    pub update: Verification,
    /// What worked when it counted. Nothing else is held against it.
    pub vitals: Vitals,
    /// Whether the node was a canary in its soak when it last saw its Node.
    pub is_canary: bool,
    /// Whether it was in maintenance then. Its time starts anew when that ends.
    #[serde(default, skip_serializing_if = "millwright_api::stored::is_default")]
    pub is_paused: bool,
}

/// What works on a healthy node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    /// Whether its kubelet is a unit that is active.
    pub kubelet: bool,
    /// Addresses to which it has a route.
    pub routes: Vec<IpAddr>,
    /// The pool's checks that pass.
    pub checks: Vec<HealthCheck>,
}

/// How files on the disk are put into effect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Activation {
    /// By a reboot.
    pub reboot: bool,
    /// Or else by these.
    pub jobs: Vec<Job>,
}

/// An update that must prove itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Verification {
    /// The config that is being tried.
    pub config: String,
    /// The config to go back to.
    pub previous: String,
    /// The Node's retry annotation when the update began.
    pub retry: String,
    /// The units that must not fail.
    pub units: Vec<String>,
    /// How the previous files are put into effect again.
    pub undo: Activation,
    /// The previous OS deployment and the new one, if they differ.
    pub deployments: Option<(String, String)>,
    /// The boot that is being watched, and since when, by a clock that nobody can set.
    pub watched: Option<(String, Timestamp)>,
    /// How many boots have been watched.
    pub boots: u8,
    /// Why the update is being rolled back, once that is decided.
    #[serde(rename = "verdict")]
    pub rollback: Option<RollbackReason>,
    /// The log that goes with the reason of the rollback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    /// Whether the node is in service, and asks for a drain before it goes back.
    #[serde(skip_serializing_if = "is_default")]
    pub drains: bool,
    /// Whether only credentials change, at no cost. That stops no kubelet, and cuts no link.
    #[serde(skip_serializing_if = "is_default")]
    pub is_harmless: bool,
}

/// Why an update is rolled back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RollbackReason {
    /// The node was told to run its previous config again.
    Withdrawn,
    /// The node was not healthy, for this reason.
    Failed(String),
}

/// A config that is not tried again unasked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedUpdate {
    /// Its name.
    pub config: String,
    /// What went wrong.
    pub reason: String,
    /// What the programs that failed had printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    /// The value of the retry annotation that has been acted on.
    pub retry: String,
}

/// What an update takes, there and back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cost {
    /// Whether the node is taken out of service.
    pub drain: bool,
    /// Whether an OS deployment is staged.
    pub stage: bool,
    /// Whether anything changes but the config's name.
    pub changes: bool,
    /// How the new config is put into effect.
    pub activation: Activation,
    pub(super) undo: Activation,
    pub(super) only_credentials: bool,
    pub(super) units: Vec<String>,
}

impl Cost {
    /// The cost of going from one effect to another. A `forced` update always reboots.
    pub fn of(from: &Effect, to: &Effect, policies: &DisruptionPolicies, forced: bool) -> Self {
        let there = millwright_render::disruption(from, to, policies);
        // The previous deployment brings the previous OS back by itself.
        let files_before = Effect {
            os: to.os.clone(),
            ..from.clone()
        };
        let back = millwright_render::disruption(to, &files_before, policies);
        let mut activation = Activation::of(&there);
        if forced {
            activation.reboot = true;
            activation.jobs.retain(Job::installs);
        }
        let causes = causes(from, to);
        let changed = causes.iter().filter_map(|cause| match cause {
            Subject::Unit(name) if activation.reboot && to.units.contains_key(name) => {
                Some(name.as_str())
            }
            _ => None,
        });
        let touched = activation.jobs.iter().filter_map(Job::unit);
        Self {
            drain: forced || there.drain,
            stage: causes.iter().any(|cause| matches!(cause, Subject::Os(_))),
            changes: forced || !causes.is_empty(),
            undo: Activation::of(&back),
            only_credentials: causes.iter().all(is_credential),
            units: changed.chain(touched).map(String::from).collect(),
            activation,
        }
    }
}

impl Activation {
    fn of(disruption: &Disruption) -> Self {
        Self {
            reboot: disruption.reboot,
            jobs: disruption.jobs.clone(),
        }
    }
}

impl Verification {
    /// Why the update has failed, if it has.
    pub fn failure(&self) -> Option<Failure> {
        match &self.rollback {
            Some(RollbackReason::Failed(reason)) => {
                Some(Failure::stored(reason, self.log.as_deref()))
            }
            _ => None,
        }
    }

    /// Decides that the update has failed.
    pub fn fail(&mut self, Failure { reason, log }: Failure) {
        (self.rollback, self.log) = (Some(RollbackReason::Failed(reason)), Some(log));
    }
}

impl Record {
    /// The record once its first job is over.
    pub fn after_job(&self) -> Self {
        Self {
            jobs: self.jobs.iter().skip(1).cloned().collect(),
            attempts: 0,
            ..self.clone()
        }
    }

    pub(super) fn with_verification(&self, edit: impl FnOnce(&mut Verification)) -> Box<Self> {
        let mut record = self.clone();
        record.verification.as_mut().map(edit);
        Box::new(record)
    }

    /// The record once the update is given up: for this failure, or else because it was withdrawn.
    pub fn with_rollback(&self, failure: Option<Failure>) -> Box<Self> {
        let mut record = self.with_verification(|verification| match failure {
            Some(failure) => verification.fail(failure),
            None => verification.rollback = Some(RollbackReason::Withdrawn),
        });
        (record.jobs, record.attempts) = (Vec::new(), 0);
        record
    }
}
