//! From files on the disk to an update that counts, or to one that is rolled back.
//!
//! None of it needs the cluster, and every path ends: a job is begun a few times at most, and going back
//! takes one reboot for the OS and one for the files at most.

use jiff::{SignedDuration, Timestamp};
use millwright_reconcile::time::later;
use millwright_render::Job;

use super::record::{FailedUpdate, Record, Verification, Watch};
use super::snapshot::Probed;
use super::{Action, Failure, Phase, Planner};
use crate::Node;

const MAX_ATTEMPTS: u8 = 2;
/// An install that was cut short is taken up again this often.
const MAX_INSTALLS: u8 = 6;
/// A machine that keeps rebooting would never reach the deadline.
pub(super) const MAX_BOOTS: u8 = 3;
const PROBE_INTERVAL: SignedDuration = SignedDuration::from_secs(1);
/// A kubelet that takes longer is not waited for, if there is a newer config to try.
const USUAL_START: SignedDuration = SignedDuration::from_mins(1);
/// A service that dies just after its start looks healthy at first.
const STABLE_FOR: SignedDuration = SignedDuration::from_secs(2);

impl Planner<'_> {
    pub(super) fn run(&mut self, job: &Job) -> Phase {
        let record = &self.snapshot.host.record;
        let action = Action::Run(job.clone());
        let failed = self.snapshot.failure_of(&action);
        if let Some(failed) = failed.filter(|failed| !self.reached(failed.retry.next)) {
            // To wait for another program's lock is no attempt, and may take long.
            if let Some(node) = self
                .snapshot
                .node()
                .filter(|_| job.installs() && record.attempts == 0)
            {
                self.report_failure(node, failed, false);
            }
            return Phase::Verifying;
        }
        match failed {
            _ if record.attempts < MAX_ATTEMPTS => self.plan.action = Some(action),
            Some(failed) if record.verification.is_some() => self.fail(failed.retry.error.clone()),
            None if job.installs() && record.attempts < MAX_INSTALLS => {
                self.plan.action = Some(action)
            }
            None if job.installs() && record.verification.is_some() => {
                self.fail(format!(
                    "the agent was stopped {MAX_INSTALLS} times in the step \"{job}\""
                ));
            }
            // It has ended the agent each time, as a restart of the agent's own unit does. Or it is
            // part of going back, and there is nothing further to go back to.
            _ => self.attempt(Action::Save(record.after_job().into())),
        }
        Phase::Verifying
    }

    pub(super) fn verify(&mut self, verification: &Verification) -> Phase {
        let host = &self.snapshot.host;
        if verification.rollback.is_some() {
            if self.drain_to_go_back(verification) {
                self.roll_back(verification);
            }
            return Phase::RollingBack;
        }
        let desired = self.snapshot.node().map(|node| node.desired());
        let successor =
            desired.filter(|desired| !desired.is_empty() && *desired != verification.config);
        match &verification.watched {
            _ if successor == Some(&verification.previous) => {
                self.attempt(Action::Save(host.record.with_rollback(None)));
            }
            Some((boot, since)) if *boot == host.boot_id => {
                self.evaluate_health(verification, *since, successor.is_some());
            }
            _ if verification.boots >= MAX_BOOTS => {
                self.fail(format!(
                    "the machine booted {MAX_BOOTS} times and never became healthy"
                ));
            }
            _ => {
                let watched = Some((host.boot_id.clone(), self.now));
                let begin = |verification: &mut Verification| {
                    (verification.watched, verification.boots) = (watched, verification.boots + 1)
                };
                self.attempt(Action::Save(host.record.with_verification(begin)));
            }
        }
        Phase::Verifying
    }

    fn evaluate_health(&mut self, verification: &Verification, since: Timestamp, superseded: bool) {
        let allowed = self.snapshot.policy().deadline();
        let deadline = later(since, allowed);
        let Some(Probed {
            at,
            health,
            healthy_since,
            allowed: allowed_then,
            ..
        }) = &self.snapshot.probed
        else {
            self.plan.action = Some(Action::Probe);
            return;
        };
        // A deadline that was cut since then may lie before a probe that is long out of date.
        let is_last = *at >= deadline && *allowed_then == allowed;
        let stable_for = if verification.units.is_empty() {
            SignedDuration::ZERO
        } else {
            STABLE_FOR
        };
        let is_stable =
            |healthy| is_last || (!health.starting && *at >= later(healthy, stable_for));
        let is_slow = health.unready.is_some() && *at >= later(since, USUAL_START);
        if let Some(fatal) = &health.fatal {
            self.fail(fatal.clone());
        } else if healthy_since.is_some_and(is_stable) {
            let mut vitals = health.vitals.clone();
            if verification.is_harmless {
                (vitals.kubelet, vitals.routes) = (false, Vec::new());
            }
            let watch = Watch {
                is_paused: false,
                update: Verification {
                    watched: Some((self.snapshot.host.boot_id.clone(), *at)),
                    boots: 0,
                    ..verification.clone()
                },
                vitals,
                is_canary: self.snapshot.node().is_some_and(Node::is_canary),
            };
            let record = Record {
                verification: None,
                watch: Some(watch),
                ..self.snapshot.host.record.clone()
            };
            self.attempt(Action::Confirm(record.into()));
        } else if is_last {
            let context = format!("not healthy within {allowed:#}");
            self.fail(health.summary().context(&context));
        } else if superseded && (!health.failures.is_empty() || is_slow) {
            // The newer config may be the cure, so it is not kept waiting.
            self.fail(health.summary());
        } else {
            let boot_id = &self.snapshot.host.boot_id;
            let serves = self
                .snapshot
                .node()
                .is_some_and(|node| node.serves(boot_id));
            let is_due = (serves || superseded) && self.reached(later(*at, PROBE_INTERVAL));
            if is_due || self.reached(deadline) {
                self.plan.action = Some(Action::Probe);
            }
        }
    }

    fn fail(&mut self, failure: impl Into<Failure>) {
        let record = &self.snapshot.host.record;
        self.attempt(Action::Save(record.with_rollback(Some(failure.into()))));
    }

    /// The OS goes first, because the previous deployment has its own copy of the new files.
    fn roll_back(&mut self, verification: &Verification) {
        let record = &self.snapshot.host.record;
        if let Some((previous, _)) = &verification.deployments {
            return self.attempt(Action::RevertOs {
                deployment: previous.clone(),
                record: record.with_verification(|verification| verification.deployments = None),
            });
        }
        let failure = verification
            .failure()
            .map(|Failure { reason, log }| FailedUpdate {
                config: verification.config.clone(),
                reason,
                log: Some(log),
                retry: verification.retry.clone(),
            });
        let record = Record {
            policy: record.policy.clone(),
            jobs: verification.undo.jobs.clone(),
            failure,
            ..Record::default()
        };
        let restore = Action::Restore {
            reboot: verification.undo.reboot,
            record: record.clone().into(),
        };
        // Without a way back on the disk, another config from the cluster is the way on.
        let desired = self.snapshot.node().map_or("", |node| node.desired());
        let is_stuck = self.snapshot.failure_of(&restore).is_some();
        self.attempt(
            if is_stuck && !["", &verification.config].contains(&desired) {
                let jobs = Vec::new();
                Action::Save(Record { jobs, ..record }.into())
            } else {
                restore
            },
        );
    }
}
