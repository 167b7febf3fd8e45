//! The agent's steps on its own machine. Each is whole or not at all, by the host's journal.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use kube::ResourceExt;
use millwright_api::{DisruptionPolicies, MachineConfig, MachineConfigSpec};
use millwright_host::{Error, Host, Subject};
use millwright_plan::agent::{
    self, Action, Cost, Drift, Job, Outcome, Record, UNCONFIGURED, Verdict,
};
use millwright_render::disruption::Action as Step;
use millwright_render::effect::{Effect, Os};

use crate::{Options, health};

/// The agent starts later in a boot than the guard's timer, and is to have the first word.
const GUARD_MARGIN: Duration = Duration::from_secs(15);

type Result<T> = std::result::Result<T, Error>;

pub(crate) struct Machine {
    pub(crate) host: Host,
    pub(crate) record: Record,
    reboot_command: Option<PathBuf>,
    /// The config that the disk is on. It is kept here, so that drift cannot redefine it.
    current: Option<MachineConfig>,
    /// What the machine runs, if its first boot did not reach its config's OS.
    first_os: Option<Os>,
    /// The config that passed the check, kept in case the cluster loses it during the drain.
    checked: Option<MachineConfig>,
}

impl Machine {
    /// Opens the machine, and adopts a config that something else has applied.
    pub(crate) fn open(options: &Options) -> Result<Self> {
        let host = Host::open(&options.root)?;
        let current = host.current()?;
        if let Some(config) = &current
            && host.is_foreign()?
            && let Err(error) = host.apply(config, false)
        {
            tracing::warn!("cannot adopt {}: {}", config.name_any(), chain(&error));
        }
        let first_os = host.os_owed().unwrap_or_else(|error| {
            tracing::warn!("cannot tell how the first boot went: {}", chain(&error));
            None
        });
        let machine = Self {
            record: load(&host, current.as_ref())?,
            host,
            reboot_command: options.reboot_command.clone(),
            current,
            first_os: first_os.map(|it| it.0),
            checked: None,
        };
        machine.tidy();
        Ok(machine)
    }

    pub(crate) fn observe(&self) -> Result<agent::Machine> {
        // Without its OS the machine is not on its config, and is to get it by an ordinary update.
        let is_whole = self.first_os.is_none() || self.record.trial.is_some();
        Ok(agent::Machine {
            config: self
                .current
                .as_ref()
                .filter(|_| is_whole)
                .map(|it| it.name_any()),
            inputs: self
                .current
                .as_ref()
                .and_then(|it| it.annotations().get(millwright_api::keys::INPUTS).cloned()),
            boot_id: self.host.boot_id()?,
            reboot_owed: self.host.reboot_owed()?,
            record: self.record.clone(),
            staged: self.host.staged()?,
            forced: self.host.is_forced(),
            drift: match self.drifted() {
                Ok(places) => Drift::At(places),
                Err(Error::Refused(reasons)) => Drift::Stuck(reasons.join("; ")),
                Err(error) => Drift::Stuck(chain(&error)),
            },
        })
    }

    fn drifted(&self) -> Result<BTreeSet<PathBuf>> {
        let changes = self
            .current
            .as_ref()
            .map(|it| self.host.drift(it))
            .transpose()?;
        Ok(changes.into_iter().flatten().map(|it| it.path).collect())
    }

    pub(crate) fn check(
        &mut self,
        config: MachineConfig,
        policies: &DisruptionPolicies,
    ) -> Outcome {
        let (from, to) = self.effects(&config);
        let verdicts = [
            self.host.check_files(&config),
            self.host.check_os(&from.os, &to.os),
        ];
        let verdict = match verdicts {
            [Err(Error::Refused(files)), Err(Error::Refused(os))] => {
                Err(Error::Refused([files, os].concat()))
            }
            [files, os] => files.and(os),
        };
        if let Err(error) = verdict {
            return unsuccessful(format!("{}: {}", config.name_any(), chain(&error)), &error);
        }
        for step in millwright_render::disruption(&from, &to, policies).steps {
            let causes: Vec<_> = step.causes.iter().map(ToString::to_string).collect();
            tracing::info!(
                "{}: {} for {}",
                config.name_any(),
                step.action,
                causes.join(", ")
            );
        }
        self.checked = Some(config);
        Outcome::Checked(Cost::of(&from, &to, policies, self.host.is_forced()))
    }

    /// A config that has no effect does not pass the host's check, so none is made up here.
    fn effects(&self, config: &MachineConfig) -> (Effect, Effect) {
        let current = self.current.as_ref().and_then(|it| Effect::of(it).ok());
        let mut from = current.unwrap_or_default();
        from.os = self.first_os.clone().unwrap_or(from.os);
        (from, Effect::of(config).unwrap_or_default())
    }

    /// Takes a step that needs nothing but the machine.
    pub(crate) fn take(&mut self, action: &Action) -> Outcome {
        let outcome = self.try_take(action);
        self.tidy();
        outcome.unwrap_or_else(|error| unsuccessful(chain(&error), &error))
    }

    fn try_take(&mut self, action: &Action) -> Result<Outcome> {
        match (action, self.checked.clone()) {
            (Action::Stage(name), Some(config)) => {
                let (from, to) = self.effects(&config);
                return Ok(Outcome::Staged(self.host.stage(name, &from.os, &to.os)?));
            }
            (Action::Apply { reboot, record, .. }, Some(config)) => {
                self.apply(config, *reboot, record)?
            }
            (Action::Unstage, _) => self.host.unstage()?,
            (Action::Reboot, _) => return self.reboot().map(|()| Outcome::ShuttingDown),
            (Action::Run(job), _) => self.run(job)?,
            (Action::Save(record), _) => self.save(record)?,
            (Action::Confirm(record), _) => {
                self.host.end_first_boot()?;
                self.first_os = None;
                self.save(record)?;
            }
            (Action::RevertOs { deployment, record }, _) => self.revert_os(deployment, record)?,
            (Action::Restore { reboot, record }, _) => {
                self.commit(self.host.previous()?, *reboot, record)?
            }
            (Action::Repair { places, spared }, _) => self.repair(places, spared)?,
            _ => return Ok(Outcome::Failed("no config has been checked".into())),
        }
        Ok(Outcome::Done)
    }

    fn apply(&mut self, config: MachineConfig, reboot: bool, record: &Record) -> Result<()> {
        if record.trial.is_some() {
            let nothing = || MachineConfig::new(UNCONFIGURED, MachineConfigSpec::default());
            self.host
                .keep_previous(self.current.clone().unwrap_or_else(nothing))?;
        }
        if reboot
            || record
                .jobs
                .iter()
                .any(|it| matches!(it, Job::Restart(..) | Job::Stop(_)))
        {
            let program = std::env::current_exe().unwrap_or_else(|_| "millwright".into());
            if let Err(error) =
                self.host
                    .arm_guard(&program, deadline(record) + GUARD_MARGIN, !reboot)
            {
                tracing::warn!(
                    "only the agent can take this update back: {}",
                    chain(&error)
                );
            }
        }
        // Drift must not hold up an update, even if there is no room for its copies.
        let _ = self
            .drifted()
            .and_then(|it| self.keep_copies(&Vec::from_iter(it)));
        self.commit(config, reboot, record)?;
        self.checked = None;
        if reboot && let Err(error) = self.host.clear_force() {
            tracing::warn!("{}", chain(&error));
        }
        Ok(())
    }

    fn commit(&mut self, config: MachineConfig, reboot: bool, record: &Record) -> Result<()> {
        for change in self.host.commit(&config, reboot, record)? {
            tracing::info!("{}: {change}", config.name_any());
        }
        (self.current, self.record) = (Some(config), record.clone());
        Ok(())
    }

    fn save(&mut self, record: &Record) -> Result<()> {
        self.host.save(record)?;
        self.record = record.clone();
        Ok(())
    }

    fn run(&mut self, job: &Job) -> Result<()> {
        // The count only bounds repeats, so a full disk is no reason to skip the job.
        self.record.attempts += 1;
        let _ = self.host.save(&self.record);
        let (host, limit) = (&self.host, deadline(&self.record));
        let outcome = match job.clone() {
            Job::DaemonReload => host.act(&Step::DaemonReload, false, limit),
            Job::Reload(unit, by_default) => host.act(&Step::Reload(unit), by_default, limit),
            Job::Restart(unit, by_default) => host.act(&Step::Restart(unit), by_default, limit),
            Job::Stop(unit) => host.stop(&unit, limit),
        };
        match (outcome, job) {
            (Ok(()), _) => self.save(&self.record.after_job()),
            // systemctl says only that the job failed.
            (
                Err(Error::Tool { command, message }),
                Job::Reload(unit, _) | Job::Restart(unit, _),
            ) => {
                let message = health::with_log(host, unit, message);
                Err(Error::Tool { command, message })
            }
            (Err(error), _) => Err(error),
        }
    }

    /// If the OS cannot go back, the files still do, and the reason says so.
    fn revert_os(&mut self, deployment: &str, record: &Record) -> Result<()> {
        let mut record = record.clone();
        let switch = self
            .host
            .boot_next(deployment)
            .and_then(|()| self.host.deployment());
        match (switch, self.current.clone()) {
            (Ok(running), Some(config)) if running != deployment => {
                return self.commit(config, true, &record);
            }
            (Ok(_), _) => {}
            (Err(error), _) => {
                let note = format!("the OS could not go back: {}", chain(&error));
                if let Some(trial) = &mut record.trial {
                    trial.verdict = Some(Verdict::Failed(match &trial.verdict {
                        Some(Verdict::Failed(reason)) => format!("{note}; {reason}"),
                        _ => note,
                    }));
                }
            }
        }
        self.save(&record)
    }

    fn repair(&self, places: &[PathBuf], spared: &[PathBuf]) -> Result<()> {
        let Some(config) = &self.current else {
            return Ok(());
        };
        self.keep_copies(places)?;
        let changes = self.host.repair(config, spared.iter().cloned())?;
        if changes
            .iter()
            .any(|it| matches!(it.subject, Subject::Unit(_)))
        {
            self.host
                .act(&Step::DaemonReload, false, deadline(&self.record))?;
        }
        Ok(())
    }

    fn keep_copies(&self, places: &[PathBuf]) -> Result<()> {
        if let Some(directory) = self.host.keep_copies(places)? {
            tracing::info!("what had drifted is kept in {}", directory.display());
        }
        Ok(())
    }

    pub(crate) fn reboot(&self) -> Result<()> {
        // If this fails, the old deployment boots, and the trial ends for that reason.
        if self
            .record
            .trial
            .as_ref()
            .is_some_and(|it| it.deployments.is_some())
            && let Err(error) = self.host.release()
        {
            tracing::warn!("{}", chain(&error));
        }
        let Some(program) = &self.reboot_command else {
            return self.host.reboot();
        };
        let failure = match Command::new(program).status() {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => format!("{} ended with {status}", program.display()),
            Err(error) => format!("{}: {error}", program.display()),
        };
        Err(Error::Reboot(failure))
    }

    /// Clears away what a trial needs, once there is nothing left for the guard to finish.
    fn tidy(&self) {
        let is_over = self.record.trial.is_none() && self.record.jobs.is_empty();
        if is_over
            && self.host.reboot_owed().is_ok_and(|owed| !owed)
            && let Err(error) = self.host.end_trial()
        {
            tracing::warn!("cannot tidy up after an update: {}", chain(&error));
        }
    }
}

fn load(host: &Host, current: Option<&MachineConfig>) -> Result<Record> {
    let mut record: Record = match host.record() {
        Err(error @ Error::Damaged { .. }) => {
            tracing::warn!("starting with no memory of earlier updates: {error}");
            Record::default()
        }
        other => other?.unwrap_or_default(),
    };
    // Something else has applied another config since, and that is not ours to take back.
    let on_disk = current.map(ResourceExt::name_any);
    record
        .trial
        .take_if(|it| Some(&it.config) != on_disk.as_ref());
    Ok(record)
}

fn deadline(record: &Record) -> Duration {
    record.policy.deadline().unsigned_abs()
}

/// An error with all its causes.
pub(crate) fn chain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |it| it.source());
    causes
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

fn unsuccessful(message: String, error: &Error) -> Outcome {
    if error.is_refusal() {
        Outcome::Refused(message)
    } else {
        Outcome::Failed(message)
    }
}
