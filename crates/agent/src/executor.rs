//! Observes the agent's own host, checks configs against it, and takes the planner's steps on it.

mod packages;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kube::ResourceExt;
use millwright_api::change::{self, Change, ChangeType};
use millwright_api::check::Check;
use millwright_api::node_info::NodeInfo;
use millwright_api::paths::NO_REPAIR;
use millwright_api::stored;
use millwright_api::text::{first_few, printable, shortened};
use millwright_api::{DisruptionPolicies, DriftPolicy, MachineConfig};
use millwright_controllers::agent::{self, Cost, Drift, Failure, Outcome, Record, digest};
use millwright_host::{Error, Host, Refusal};
use millwright_render::deferred::{self, effect_on_node};
use millwright_render::effect::{Effect, Os};
use millwright_render::node_settings;

pub(crate) use self::packages::{ClusterFacts, packages_of};
use crate::{Options, clock, health};

type Result<T> = std::result::Result<T, Error>;

pub(crate) struct HostExecutor {
    pub(crate) host: Host,
    pub(crate) record: Record,
    reboot_command: Option<PathBuf>,
    /// The config that the disk is on. It is kept here, so that drift cannot redefine it.
    current: Option<MachineConfig>,
    /// Why that is not known, if the machine has had one. It then takes a whole update.
    lost: Option<String>,
    /// What the machine runs, if its first boot did not reach its config's OS.
    first_os: Option<Os>,
    /// The config that passed the check, kept in case the cluster loses it during the drain.
    checked: Option<MachineConfig>,
    /// What the way to that config is, for the history.
    pub(crate) change: Change,
    /// What the machine ran when its kubelet was last seen.
    info: Option<NodeInfo>,
    /// What its OS said when it was last asked whether it needs a reboot.
    reboot_required: Option<String>,
}

impl HostExecutor {
    /// Opens the machine, and adopts a config that something else has applied.
    pub(crate) fn open(options: &Options) -> Result<Self> {
        let host = Host::open(&options.root)?;
        let (current, lost) = match host.current() {
            Err(error @ Error::Lost(_)) => (None, Some(error.to_string())),
            current => (current?, None),
        };
        let is_foreign = host.is_foreign()?;
        let effect = current.as_ref().and_then(|config| Effect::of(config).ok());
        let effect = effect.unwrap_or_default();
        match host.stop_updaters(&effect) {
            Ok(stopped) if stopped.is_empty() => {}
            Ok(stopped) => tracing::info!(
                "stopped {}, which would reboot with no drain",
                stopped.join(" and ")
            ),
            Err(error) => tracing::warn!("cannot stop the OS's own updater: {}", chain(&error)),
        }
        let first_os = host.os_if_behind(&effect.os).unwrap_or_else(|error| {
            tracing::warn!("cannot tell how the first boot went: {}", chain(&error));
            None
        });
        let executor = Self {
            record: load(&host, current.as_ref())?,
            host,
            reboot_command: options.reboot_command.clone(),
            current,
            lost,
            first_os,
            checked: None,
            change: Change::default(),
            info: None,
            reboot_required: None,
        };
        let repairs = executor.record.policy.drift != Some(DriftPolicy::Report)
            && !executor.host.forbids_repair();
        if is_foreign
            && repairs
            && let Some(config) = &executor.current
            && let Err(error) = executor.adopt(config)
        {
            tracing::warn!("cannot adopt {}: {}", config.name_any(), chain(&error));
        }
        // No update will judge the trial of a first boot, or of a kernel that has met a chance reboot.
        if executor.record.verification.is_none() {
            executor.end_trial(false);
        }
        executor.clean_up();
        Ok(executor)
    }

    fn adopt(&self, config: &MachineConfig) -> Result<()> {
        let copies = self.host.keep_edits(config)?;
        let changes = self.host.apply(config, false)?;
        if copies.is_some() {
            let paths = Vec::from_iter(changes.into_iter().map(|change| change.path));
            tracing::warn!("{}", repair(&config.name_any(), &paths, copies.as_deref()));
        }
        Ok(())
    }

    pub(crate) fn observe(&self) -> Result<agent::HostState> {
        // Without its OS the machine is not on its config, and is to get it by an ordinary update.
        let is_complete = self.first_os.is_none() || self.record.verification.is_some();
        Ok(agent::HostState {
            config: self
                .current
                .as_ref()
                .filter(|_| is_complete)
                .map(|config| self.name_of(config)),
            inputs: self.current.as_ref().and_then(|config| {
                config
                    .annotations()
                    .get(millwright_api::keys::INPUTS)
                    .cloned()
            }),
            boot_id: self.host.boot_id()?,
            reboot_owed: self.reboot_owed()?,
            record: self.record.clone(),
            staged: self.host.staged()?,
            forced: self.host.is_forced(),
            lacks_values: self.current.as_ref().is_some_and(deferred::lacks_values)
                || self.host.lacks_packages(&self.packages()),
            drift: match self.drifted() {
                Ok(paths) => self.lost.clone().map_or(Drift::At(paths), Drift::Stuck),
                Err(Error::Refused(reasons)) => Drift::Stuck(Refusal::join(&reasons)),
                Err(error) => Drift::Stuck(chain(&error)),
            },
            forbids_repair: self.host.forbids_repair(),
            unreadable: None,
            reboot_required: self.reboot_required.clone(),
            info: self
                .info
                .as_ref()
                .filter(|info| !info.kubelet.unit.is_empty())
                .map(stored::encode),
        })
    }

    /// A config that was overwritten before it got here goes by the name of what it is, so that the
    /// pool sees a node that is behind.
    fn name_of(&self, config: &MachineConfig) -> String {
        match Effect::of(config) {
            Ok(effect) if self.record.verification.is_none() => digest::true_name(config, &effect),
            _ => config.name_any(),
        }
    }

    fn reboot_owed(&self) -> Result<bool> {
        match self.host.reboot_owed() {
            // One may be owed only by an update that has drained the node and has seen no boot.
            Err(error @ Error::Damaged { .. }) => {
                let verification = self
                    .record
                    .verification
                    .as_ref()
                    .filter(|verification| verification.watched.is_none());
                let is_owed = verification.is_some_and(|verification| {
                    verification.undo.reboot || verification.deployments.is_some()
                });
                self.host.set_reboot_owed(is_owed)?;
                tracing::warn!("{error}; it has been replaced");
                Ok(is_owed)
            }
            other => other,
        }
    }

    fn drifted(&self) -> Result<BTreeSet<PathBuf>> {
        let Some(config) = &self.current else {
            return Ok(BTreeSet::new());
        };
        self.host.repair_state(config)?;
        Ok(self
            .host
            .drift(config)?
            .into_iter()
            .map(|change| change.path)
            .collect())
    }

    pub(crate) fn check(
        &mut self,
        mut config: MachineConfig,
        policies: &DisruptionPolicies,
        facts: ClusterFacts,
    ) -> Outcome {
        node_settings::set_node_info(&mut config, || {
            let partial = self.refresh_info();
            let earlier = || node_settings::node_info(self.current.as_ref()?);
            self.info.clone().or_else(earlier).unwrap_or(partial)
        });
        let (mut from, to) = self.effects(&config);
        let results = [
            self.host.check_files(&config),
            self.host.check_os(&from.os, &to.os),
        ];
        let result = match results {
            [Err(Error::Refused(files)), Err(Error::Refused(os))] => {
                Err(Error::Refused([files, os].concat()))
            }
            [files, os] => files.and(os),
        };
        let prepared = match result.and_then(|()| self.prepare_packages(&mut from, &to, facts)) {
            Ok(prepared) => prepared,
            Err(error) => {
                return outcome_of_error(failure(&error).context(&config.name_any()), &error);
            }
        };
        for step in millwright_render::disruption(&from, &to, policies).steps {
            let causes: Vec<_> = step.causes.iter().map(ToString::to_string).collect();
            tracing::info!(
                "{}: {} for {}",
                config.name_any(),
                step.action,
                causes.join(", ")
            );
        }
        let is_complete = self.host.is_forced() || self.lost.is_some();
        self.change = millwright_render::disruption::describe(&from, &to, policies);
        if !prepared.changes.is_empty() {
            self.change.versions = change::listed(prepared.changes, change::MOST_PATHS);
        }
        if let Some(note) = prepared.irreversible {
            tracing::warn!("{}: if it is rolled back, {note}", config.name_any());
            self.change.cause = format!("if it is rolled back, {note}");
        }
        if is_complete {
            let cause = self
                .lost
                .as_ref()
                .map_or("the force file", |_| "a lost config");
            let (action, causes) = ("reboot".into(), vec![cause.into()]);
            self.change.actions = vec![change::Action { action, causes }];
        }
        self.checked = Some(config);
        Outcome::Checked(Cost::of(&from, &to, policies, is_complete))
    }

    /// Asks the machine all that can change with no file of its config changing.
    pub(crate) fn look_around(&mut self) {
        self.refresh_info();
        let image = self
            .current
            .as_ref()
            .and_then(|config| config.spec.os_image_url.as_deref());
        match self
            .host
            .reboot_required(image.is_some_and(|name| !name.is_empty()))
        {
            Ok(why) => {
                self.reboot_required =
                    Some(why.map_or(String::new(), |why| format!("{} {why}", clock::second())))
            }
            Err(error) => {
                tracing::debug!("cannot tell whether a reboot is needed: {}", chain(&error))
            }
        }
    }

    /// Looks at the machine anew. Returns what it has found, which counts only if it is whole.
    fn refresh_info(&mut self) -> NodeInfo {
        let (mut info, is_whole) = self.host.node_info();
        info.packages = self
            .host
            .installed_versions(&self.packages())
            .unwrap_or_default();
        if is_whole {
            self.info = Some(info.clone());
        }
        info
    }

    /// The same, until the kubelet has been seen.
    pub(crate) fn await_info(&mut self) {
        if self.info.is_none() {
            self.refresh_info();
        }
    }

    pub(crate) fn kubelet_settings(&self) -> serde_json::Map<String, serde_json::Value> {
        self.current
            .as_ref()
            .map(crate::kubelet::wanted)
            .unwrap_or_default()
    }

    /// The configs whose files need not be filled in anew. The force file has all of them be.
    pub(crate) fn filled_configs(&self) -> Vec<MachineConfig> {
        let configs = [self.current.clone(), self.host.previous().ok()].into_iter();
        configs
            .flatten()
            .filter(|_| !self.host.is_forced())
            .collect()
    }

    pub(crate) fn values(&self) -> deferred::Values {
        self.current
            .as_ref()
            .map(deferred::values)
            .unwrap_or_default()
    }

    /// How the running OS differs from the config, and if asked for, the keys that it lacks.
    pub(crate) fn complete(&self, check: &mut Check, with_keys: bool) {
        let Some(effect) = self
            .current
            .as_ref()
            .and_then(|config| Effect::of(config).ok())
        else {
            return;
        };
        let listed = |what: &str, found: Result<Vec<String>>| match found {
            Ok(found) => change::listed(found, change::MOST_PATHS),
            Err(error) => vec![shortened(
                &format!("{what} cannot be checked: {}", chain(&error)),
                500,
            )],
        };
        // In the middle of an update, the two are meant to differ.
        if self.record.verification.is_none() {
            check.os = listed("the OS", self.host.os_drift(&effect.os));
            check.os.extend(listed(
                "the packages",
                self.host.package_drift(&self.packages()),
            ));
            check.os.extend(self.unapplied_settings(&effect));
        }
        if with_keys {
            check.undeclared_keys = listed("the keys", self.host.undeclared_keys(&effect.users));
        }
    }

    /// The settings that the machine could take now, and could not when its files were made.
    fn unapplied_settings(&self, effect: &Effect) -> Vec<String> {
        let earlier = self.current.as_ref().and_then(node_settings::node_info);
        let Some((earlier, now)) = earlier.zip(self.info.as_ref()) else {
            return Vec::new();
        };
        let still = node_settings::ineffective(effect, now);
        let mut found = node_settings::ineffective(effect, &earlier);
        found.retain(|one| still.iter().all(|other| other.setting != one.setting));
        let settings = first_few(found.iter().map(|one| &one.setting), 5, ", ");
        let text = format!(
            "the node can now take {settings}, and does with its next update or after `touch /run/machine-config-daemon-force`"
        );
        Vec::from_iter((!found.is_empty()).then_some(text))
    }

    /// The config that the disk is on or, if that is lost, the last that is known to have booted.
    fn last_known(&self) -> Option<MachineConfig> {
        let first = || self.lost.as_ref().and_then(|_| self.host.first_config());
        self.current.clone().or_else(first)
    }

    /// A config that does not decode counts as empty here. The host's check refuses it.
    fn effects(&self, config: &MachineConfig) -> (Effect, Effect) {
        let current = self
            .last_known()
            .and_then(|config| effect_on_node(&config).ok());
        let mut from = current.unwrap_or_default();
        from.os = self.first_os.clone().unwrap_or(from.os);
        let to = effect_on_node(config).unwrap_or_default();
        // The configs of a pool with a built image did not name that, and its extensions are in it.
        let is_bare = to.os.extensions.is_empty()
            && to.os.kernel_type.is_none()
            && from.os.image != to.os.image;
        if is_bare
            && self.current.as_ref().is_some_and(MachineConfig::is_foreign)
            && to
                .os
                .image
                .as_ref()
                .is_some_and(|image| self.host.runs_image(image))
        {
            from.os = Os {
                kernel_arguments: from.os.kernel_arguments,
                fips: from.os.fips,
                ..to.os.clone()
            };
        }
        (from, to)
    }

    /// If this fails, the boot loader stays held to what is known to boot, and the next start tries again.
    fn end_trial(&self, has_failed: bool) {
        if let Err(error) = self.host.end_trial(has_failed) {
            log(&failure(&error).context("cannot end the trial boot"));
        }
    }

    /// Clears away what a verification needs, once there is nothing left for the guard to finish.
    fn clean_up(&self) {
        let is_over = self.record.verification.is_none() && self.record.jobs.is_empty();
        let forget = || match self.record.watch {
            Some(_) => Ok(()),
            None => self.host.forget_previous(),
        };
        if is_over
            && self.host.reboot_owed().is_ok_and(|owed| !owed)
            && let Err(error) = forget().and_then(|()| self.host.remove_guard())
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
    // Something else has applied another config since, and that is not ours to roll back.
    let on_disk = current.map(ResourceExt::name_any);
    record
        .verification
        .take_if(|verification| Some(&verification.config) != on_disk.as_ref());
    record
        .watch
        .take_if(|watch| Some(&watch.update.config) != on_disk.as_ref());
    Ok(record)
}

/// Fails for a config that is not the one which the controller meant. One that does not decode is
/// refused by the check.
pub(crate) fn verify(config: &MachineConfig, desired: &digest::Desired) -> Option<Outcome> {
    let error = desired.verify(config, &Effect::of(config).ok()?).err()?;
    Some(Outcome::Failed(error.to_string().into()))
}

/// An error with all its causes.
pub(crate) fn chain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

/// An error, with what its program printed kept apart.
pub(crate) fn failure(error: &Error) -> Failure {
    Failure::from(chain(error)).with_log(&health::output_of("the command", error.output()))
}

/// Writes a failure to the node's own journal.
pub(crate) fn log(failure: &Failure) {
    match failure.log.as_str() {
        "" => tracing::warn!("{failure}"),
        log => tracing::warn!("{failure} ({})", log.replace('\n', " | ")),
    }
}

/// What to tell whoever has just seen their change undone.
pub(crate) fn repair(config: &str, paths: &[PathBuf], copies: Option<&Path>) -> Change {
    let kept = match copies {
        Some(directory) => format!("what was there is in {}", directory.display()),
        None => "there was no file to keep a copy of".into(),
    };
    let paths = paths.iter().map(|path| printable(&path.to_string_lossy()));
    let mut change = Change {
        time: clock::second(),
        type_: ChangeType::DriftRepair,
        to: config.into(),
        paths: change::listed(paths, change::MOST_PATHS),
        cause: format!("{kept}; to stop repairs on this node alone, run `touch {NO_REPAIR}`"),
        ..Change::default()
    };
    change.end(change::Outcome::Succeeded, change.time);
    change
}

fn outcome_of_error(failure: Failure, error: &Error) -> Outcome {
    if error.is_refusal() {
        Outcome::Refused(failure)
    } else {
        Outcome::Failed(failure)
    }
}
