//! The part of a new machine's config that Ignition cannot apply: its operating system.
//!
//! The config server leaves it in a file, which stays until the machine runs what it asks for.
//! There is one reboot at most, so a deployment that does not start cannot cause a loop.

use std::path::Path;

use millwright_api::MachineConfig;
use millwright_api::paths::{FIRST_CONFIG, FIRST_OS_CONFIG};
use millwright_render::effect::{Effect, Kind, Os};

use super::{OS_STATE_FILE, booted, is_in_fips_mode};
use crate::error::{Damage, Error, Result, refuse, refuse_all};
use crate::inode::FileKind;
use crate::overlay::Overlay;
use crate::refusal::{Reason, Refusal};
use crate::{Host, state};

/// What is left of a first boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstBoot {
    /// Nothing.
    Done,
    /// A reboot, into the deployment that is now staged.
    Reboot,
}

impl Host {
    /// Stages the operating system that a new machine is to run, unless it runs it.
    pub fn first_boot(&self) -> Result<FirstBoot> {
        // With no deployment to tell by, the agent gives the arguments by an ordinary update.
        let pending = self
            .pending_os()?
            .filter(|_| self.plain_boot_loader().is_none());
        let Some((from, to)) = pending else {
            return Ok(FirstBoot::Done);
        };
        if self.os_state()?.first_boot.is_some() && self.staged()?.is_none() {
            let log = self.finalization_error();
            return refuse(Reason::DeploymentFailed { log });
        }
        let Some((_, staged)) = self.stage("the first boot", &from, &to)? else {
            return self.end_first_boot().map(|()| FirstBoot::Done);
        };
        let mut os_state = self.os_state()?;
        os_state.first_boot = Some(staged.clone());
        self.put_shared(OS_STATE_FILE, &os_state)?;
        // Ignition could not enable the units that only the new deployment has. The agent reports a failure.
        if let Some(config) = self.current()? {
            let _ = self.apply(&config, false);
        }
        self.start_trial(Some(&staged)).map(|()| FirstBoot::Reboot)
    }

    /// What the machine runs, if that is less than the config on its disk asks for.
    pub fn os_if_behind(&self, config: &Os) -> Result<Option<Os>> {
        let lacks_fips = config.fips && !is_in_fips_mode(&self.disk);
        let present = self.pending_os()?.map(|(present, _)| present);
        Ok(present.or_else(|| lacks_fips.then(|| config.clone())))
    }

    /// What a new machine runs and what it is to run, for as long as they differ.
    pub(crate) fn pending_os(&self) -> Result<Option<(Os, Os)>> {
        let Some(file) = Overlay::new(&self.disk).read(FIRST_OS_CONFIG)? else {
            return Ok(None);
        };
        let config: MachineConfig = state::parse(Path::new(FIRST_OS_CONFIG), &file.contents)?;
        let wanted = Effect::of(&config).map_err(|_| Error::Damaged {
            path: FIRST_OS_CONFIG.into(),
            reason: Damage::InvalidConfig,
        })?;
        let present = self.present_part_of(&wanted.os)?;
        if present.changes(&wanted.os).next().is_none() {
            return self.end_first_boot().map(|()| None);
        }
        Ok(Some((present, wanted.os)))
    }

    /// As much of what is wanted as the machine already has.
    fn present_part_of(&self, wanted: &Os) -> Result<Os> {
        let mut present = Os {
            fips: wanted.fips,
            ..Os::default()
        };
        let Some((backend, tools)) = self.backend().ok().filter(|_| present != *wanted) else {
            return Ok(present);
        };
        let deployments = backend.deployments(tools)?;
        let booted = booted(&deployments)?;
        if self.os_state()?.first_boot.as_ref() == Some(&booted.id) {
            return Ok(wanted.clone());
        }
        present.image = wanted
            .image
            .clone()
            .filter(|_| booted.image == wanted.image);
        if !wanted.kernel_arguments.is_empty() {
            let arguments = self.arguments(booted)?;
            present
                .kernel_arguments
                .clone_from(&wanted.kernel_arguments);
            present
                .kernel_arguments
                .retain(|argument| arguments.contains(argument));
        }
        Ok(present)
    }

    /// Refuses a new directory where the image has a file or a link. We could make it, but Ignition
    /// either fails there or deletes what it finds, so the pool's next machine would not boot:
    /// <https://github.com/coreos/ignition/blob/v2.20.0/internal/exec/stages/files/filesystemEntries.go#L327>.
    pub(crate) fn check_next_machine_boots(&self, config: &MachineConfig) -> Result<()> {
        if !self.has(FIRST_CONFIG) {
            return Ok(());
        }
        let effect = |config: &MachineConfig| Effect::of(config).unwrap_or_default();
        let managed = self
            .current()?
            .as_ref()
            .map(effect)
            .unwrap_or_default()
            .paths;
        let (overlay, mut refusals) = (Overlay::new(&self.disk), Vec::new());
        for (name, entry) in effect(config).paths {
            if matches!(entry.kind, Kind::Directory { .. })
                && !managed.contains_key(&name)
                && matches!(
                    overlay.kind_at(&overlay.locate(&name)?)?,
                    FileKind::File | FileKind::Symlink(_)
                )
            {
                refusals.push(Refusal::of(name, Reason::BreaksFirstBoot));
            }
        }
        refuse_all(refusals)
    }

    /// Notes that the machine runs the operating system of its config.
    pub fn end_first_boot(&self) -> Result<()> {
        let path = Overlay::new(&self.disk).locate(FIRST_OS_CONFIG)?;
        if self.disk.exists(&path)? {
            self.disk.rename(&path, &path.with_added_extension("bak"))?;
            self.disk.sync(path.parent().unwrap_or(&path))?;
        }
        Ok(())
    }
}
