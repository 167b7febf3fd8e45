//! The agent's steps on its own machine. Each is whole or not at all, by the host's journal.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use kube::ResourceExt;
use millwright_api::{MachineConfig, MachineConfigSpec};
use millwright_controllers::agent::{Action, Failure, Outcome, Record, UNCONFIGURED};
use millwright_host::Error;
use millwright_render::{Job, Subject};

use super::{HostExecutor, Result, chain, failure, outcome_of_error};
use crate::health;

/// The agent starts later in a boot than the guard's timer, and is to decide first.
const GUARD_MARGIN: Duration = Duration::from_secs(15);

impl HostExecutor {
    /// Takes a step that needs nothing but the machine.
    pub(crate) fn take(&mut self, action: &Action) -> Outcome {
        let outcome = self.try_take(action);
        self.clean_up();
        outcome.unwrap_or_else(|error| outcome_of_error(failure(&error), &error))
    }

    fn try_take(&mut self, action: &Action) -> Result<Outcome> {
        match (action, self.checked.clone()) {
            (Action::Stage(name), Some(config)) => {
                let (from, to) = self.effects(&config);
                let staged = self.host.stage(name, &from.os, &to.os)?;
                // Only now can it be told whether the new OS has the units that are to be enabled.
                self.host.check_files(&config)?;
                return Ok(Outcome::Staged(staged));
            }
            (Action::Apply { reboot, record, .. }, Some(config)) => {
                self.apply(config, *reboot, record)?
            }
            (Action::Unstage, _) => self.host.unstage()?,
            (Action::Reboot, _) => return self.reboot().map(|()| Outcome::ShuttingDown),
            (Action::Run(job), _) => return self.run(job),
            (Action::Save(record), _) => self.save(record)?,
            (Action::Confirm(record), _) => {
                self.host.end_trial(false)?;
                self.host.end_first_boot()?;
                self.host.confirm_packages(&self.packages())?;
                self.first_os = None;
                self.refresh_info();
                self.save(record)?;
            }
            (Action::RevertOs { deployment, record }, _) => self.revert_os(deployment, record)?,
            (Action::Restore { reboot, record }, _) => self.restore(*reboot, record)?,
            (Action::Repair { paths, spared }, _) => {
                return self.repair(paths, spared).map(Outcome::Repaired);
            }
            _ => return Ok(Outcome::Failed("no config has been checked".into())),
        }
        Ok(Outcome::Done)
    }

    fn apply(&mut self, config: MachineConfig, reboot: bool, record: &Record) -> Result<()> {
        self.keep_edits(&config)?;
        let failed = self.record.failure.as_ref();
        if self.host.is_forced() || failed.is_some_and(|last| last.config == config.name_any()) {
            self.host.retry_kernel()?;
        }
        if record.verification.is_some() {
            let nothing = || MachineConfig::new(UNCONFIGURED, MachineConfigSpec::default());
            self.host
                .keep_previous(self.last_known().unwrap_or_else(nothing))?;
        }
        if reboot || record.jobs.iter().any(|job| !job.is_reload()) {
            let program = std::env::current_exe().unwrap_or_else(|_| "millwright".into());
            if let Err(error) =
                self.host
                    .arm_guard(&program, deadline(record) + GUARD_MARGIN, !reboot)
            {
                tracing::warn!(
                    "only the agent can roll this update back: {}",
                    chain(&error)
                );
            }
        }
        self.commit(config, reboot, record)?;
        self.checked = None;
        if record.verification.is_none() && self.packages().ask_for_anything() {
            self.host.confirm_packages(&self.packages())?;
            self.refresh_info();
        }
        if reboot && let Err(error) = self.host.clear_force() {
            tracing::warn!("{}", chain(&error));
        }
        Ok(())
    }

    fn restore(&mut self, reboot: bool, record: &Record) -> Result<()> {
        let mut config = self.host.previous()?;
        // An update that is withdrawn goes back to just what the node was told to run.
        if let Some(current) = self.current.as_ref().filter(|_| record.failure.is_some()) {
            config = millwright_render::way_back(config, current);
        }
        // A node that cannot go back may be lost, which is worse than the loss of an edit.
        if let Err(error) = self.keep_edits(&config) {
            tracing::warn!("cannot keep what had drifted: {}", chain(&error));
        }
        self.end_trial(record.failure.is_some());
        self.commit(config, reboot || self.host.runs_failed_kernel(), record)?;
        self.refresh_info();
        Ok(())
    }

    fn commit(&mut self, config: MachineConfig, reboot: bool, record: &Record) -> Result<()> {
        let changes = match record.failure {
            Some(_) => self.host.roll_back(&config, reboot, record)?,
            None => self.host.commit(&config, reboot, record)?,
        };
        for change in changes {
            tracing::info!("{}: {change}", config.name_any());
        }
        (self.current, self.lost, self.record) = (Some(config), None, record.clone());
        Ok(())
    }

    fn save(&mut self, record: &Record) -> Result<()> {
        self.host.save(record)?;
        self.record = record.clone();
        Ok(())
    }

    fn run(&mut self, job: &Job) -> Result<Outcome> {
        // The count only bounds repeats, so a full disk is no reason to skip the job.
        self.record.attempts += 1;
        let _ = self.host.save(&self.record);
        let result = match job.installs() {
            true => self.install(),
            false => self.host.run_job(job, deadline(&self.record)),
        };
        match (result, job.unit()) {
            (Err(error @ Error::PackagesLocked(_)), _) => {
                self.record.attempts = 0;
                let _ = self.host.save(&self.record);
                Err(error)
            }
            (Ok(()), _) => self.save(&self.record.after_job()).map(|()| Outcome::Done),
            // systemctl says only that the job failed.
            (Err(error @ Error::Tool { .. }), Some(unit)) => Ok(Outcome::Failed(
                health::with_unit_details(&self.host, unit, failure(&error)),
            )),
            (Err(error), _) => Err(error),
        }
    }

    /// If the OS cannot go back, the files still do, and the reason says so.
    fn revert_os(&mut self, deployment: &str, record: &Record) -> Result<()> {
        let mut record = record.clone();
        let switch = self
            .host
            .boot_next(deployment)
            .and_then(|()| self.host.runs(deployment));
        if switch.is_ok() {
            let update = record.verification.as_ref();
            self.end_trial(update.is_some_and(|update| update.failure().is_some()));
        }
        match (switch, self.current.clone()) {
            (Ok(false), Some(config)) => {
                return self.commit(config, true, &record);
            }
            (Ok(_), _) => {}
            (Err(error), _) => {
                let note = failure(&error).context("the OS could not go back");
                if let Some(verification) = &mut record.verification {
                    verification.fail(Failure::all(
                        [Some(note), verification.failure()].iter().flatten(),
                    ));
                }
            }
        }
        self.save(&record)
    }

    /// Returns the directory of the copies.
    fn repair(&self, paths: &[PathBuf], spared: &[PathBuf]) -> Result<Option<PathBuf>> {
        let Some(config) = &self.current else {
            return Ok(None);
        };
        let copies = self.host.keep_copies(paths)?;
        let changes = self.host.repair(config, spared.iter().cloned())?;
        if changes
            .iter()
            .any(|change| matches!(change.subject, Subject::Unit(_)))
            && let Err(error) = self
                .host
                .run_job(&Job::DaemonReload, deadline(&self.record))
        {
            super::log(&failure(&error));
        }
        Ok(copies)
    }

    fn keep_edits(&self, config: &MachineConfig) -> Result<()> {
        if let Some(directory) = self.host.keep_edits(config)? {
            tracing::warn!("what had drifted is kept in {}", directory.display());
        }
        Ok(())
    }

    pub(crate) fn reboot(&self) -> Result<()> {
        // If this fails, the old deployment boots, and the verification ends for that reason.
        let verification = self.record.verification.as_ref();
        if let Some(update) = verification.filter(|update| update.rollback.is_none())
            && let Err(error) =
                (self.host).start_trial(update.deployments.as_ref().map(|ids| &*ids.1))
        {
            super::log(&failure(&error));
        }
        let Some(program) = &self.reboot_command else {
            return self.host.reboot();
        };
        match Command::new(program).status() {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(Error::Tool {
                command: program.display().to_string(),
                exit: status.into(),
                output: String::new(),
            }),
            Err(source) => Err(Error::Io {
                verb: "run",
                path: program.clone(),
                source,
            }),
        }
    }
}

fn deadline(record: &Record) -> Duration {
    record.policy.deadline().unsigned_abs()
}
