//! Trial boots: a new kernel, command line or deployment boots once, and any other boot is the old one.
//!
//! The boot loader is first held to what runs. Only then does the machine's own menu change, and only
//! then is the trial added. So until a trial ends, no boot but the trial starts anything new. To end it
//! is to take our entries away, which leaves the machine's own menu.

pub(super) mod entry;
mod files;
pub(super) mod grub;
pub(super) mod systemd_boot;

use millwright_api::node_info::BootLoader;
use millwright_api::text::printable;
use serde::{Deserialize, Serialize};

use self::entry::{Entry, MARK};
use self::grub::Grub;
use self::systemd_boot::SystemdBoot;
use super::{LONG_TIMEOUT, booted};
use crate::error::{Error, Result};
use crate::{Host, state};

const STATE_FILE: &str = "boot.json";
const FINALIZE: &str = "ostree-finalize-staged.service";

/// Why a machine has no trial boot.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum NoTrialBoot {
    #[error("it is a container")]
    Container,
    #[error("neither GRUB nor systemd-boot has started it")]
    OtherLoader,
    #[error("its ostree is not started by GRUB")]
    OstreeWithoutGrub,
    #[error("its grub.cfg does not read custom.cfg")]
    NoHook,
    #[error("{0} is in its config, is signed or is not text")]
    HookIsTaken(String),
    #[error("GRUB cannot write to {0}, which is on {1}")]
    Unwritable(&'static str, String),
    #[error("its running kernel has no boot entry that can be copied")]
    NoEntry,
    #[error("its boot loader has a fixed default entry")]
    FixedDefault,
    #[error("its systemd-boot is older than 251")]
    OldSystemdBoot,
    #[error("its boot loader has passed over an earlier trial")]
    Ignored,
}

/// How far the boot loader has come with a trial.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Armed,
    Tried,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    trial: Option<Trial>,
    held_back: Option<HeldBack>,
    /// Whether the boot loader has once left a trial untouched.
    is_ignored: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Trial {
    /// The boot in which it was prepared.
    boot_id: String,
    old: Entry,
    /// The [name](Entry::name) of what is tried.
    new: String,
    /// The ID of the command line that is tried, on a machine with no deployments.
    command_line: Option<String>,
    /// What is new, in words.
    subject: String,
    /// Why it could not be prepared.
    error: Option<String>,
}

/// A default kernel that has failed. It may well stay installed, so the boot loader stays held.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HeldBack {
    kernel: String,
    instead: String,
    /// The boot in which that was decided.
    boot_id: String,
    /// Whether it alone was new and did not boot. If not, the next update that reboots tries it again.
    is_to_blame: bool,
}

enum Loader {
    Grub(Grub),
    SystemdBoot(SystemdBoot),
}

impl Loader {
    /// The machine's own entries, with its default first.
    fn menu(&self, host: &Host) -> Result<Vec<Entry>> {
        match self {
            Self::Grub(grub) => grub.menu(host),
            Self::SystemdBoot(loader) => Ok(loader.menu(host)),
        }
    }

    /// Has every boot start `old`, but for one that starts `new`.
    fn hold(&self, host: &Host, old: &Entry, new: Option<&Entry>) -> Result<()> {
        host.edit_boot_files(match self {
            Self::Grub(grub) => grub.hold(host, old, new),
            Self::SystemdBoot(loader) => loader.hold(host, old, new),
        })
    }
}

fn find(menu: &[Entry], kernel: &str) -> Result<Entry> {
    let entry = menu.iter().find(|entry| entry.name == kernel);
    Ok(entry.ok_or(NoTrialBoot::NoEntry)?.clone())
}

impl Host {
    /// Why a new kernel, argument or image would boot with no trial, if it would.
    pub fn no_trial_boot(&self) -> Option<String> {
        let loader = self.trials().and_then(|stored| self.loader(&stored));
        loader.err().map(|error| printable(&error.to_string()))
    }

    /// The default kernel, if it has failed and another is booted instead.
    pub fn held_back_kernel(&self) -> Option<String> {
        Some(self.trials().ok()?.held_back?.kernel)
    }

    /// Whether the machine needs a reboot to leave a kernel that has failed in this boot.
    pub fn runs_failed_kernel(&self) -> bool {
        let held = self.trials().ok().and_then(|stored| stored.held_back);
        held.is_some_and(|held| {
            held.kernel == self.kernel() && self.boot_id().is_ok_and(|id| id == held.boot_id)
        })
    }

    /// Lets the next update that reboots try a kernel that is held back.
    pub fn retry_kernel(&self) -> Result<()> {
        let mut stored = self.trials()?;
        let Some(held) = &mut stored.held_back else {
            return Ok(());
        };
        held.is_to_blame = false;
        self.put_shared(STATE_FILE, &stored)
    }

    /// Keeps a kernel that is about to be installed from booting, until [`end_trial`](Self::end_trial).
    pub fn hold_kernel(&self) -> Result<()> {
        let mut stored = self.trials()?;
        match self.loader(&stored) {
            Ok(loader) if !self.has_deployments() => self.hold(&loader, &mut stored).map(drop),
            _ => Ok(()),
        }
    }

    /// Lets the next boot start what was staged with this ID, and any new kernel: on trial, where that
    /// can be had. Any part of this may be repeated.
    pub fn start_trial(&self, id: Option<&str>) -> Result<()> {
        let mut stored = self.trials()?;
        stored.held_back.take_if(|held| !held.is_to_blame);
        let outcome = match self.loader(&stored) {
            Ok(Loader::Grub(grub)) if self.has_deployments() => {
                self.try_deployment(&grub, &mut stored, id)
            }
            Ok(loader) => self.hold(&loader, &mut stored).and_then(|old| {
                id.map_or(Ok(()), |id| self.release(id))?;
                self.try_default(&loader, &mut stored, old, id)
            }),
            // It may answer the next time, and no new kernel is to go untried for that.
            Err(error @ Error::Tool { .. }) => return Err(error),
            Err(_) => {
                if stored.trial.is_some() || self.held_back_kernel().is_some() {
                    self.clear_trial(&mut stored)?;
                }
                return id.map_or(Ok(()), |id| self.release(id));
            }
        };
        if let (Err(error), Some(trial)) = (&outcome, &mut stored.trial) {
            trial.error = Some(error.to_string());
            self.put_shared(STATE_FILE, &stored)?;
        }
        outcome
    }

    /// Why this boot is not the one that was to be tried, if the boot loader can tell.
    pub fn trial_failure(&self) -> Option<String> {
        let trial = self.trials().ok()?.trial?;
        if trial.boot_id == self.boot_id().ok()? || self.is_on_trial() {
            return None;
        }
        let subject = &trial.subject;
        match (self.progress(), &trial.error) {
            (Some(Progress::Tried), _) => Some(format!(
                "the trial boot of {subject} failed: the machine panicked, stopped in its initramfs or \
                 restarted before it was healthy, and the boot loader went back"
            )),
            (_, Some(error)) => Some(format!("the trial boot could not be prepared: {error}")),
            _ if self.runs_subject(&trial) => None,
            (Some(Progress::Armed), _) => Some(format!(
                "the boot loader did not start the trial boot of {subject}, so the next attempt goes without one"
            )),
            (None, _) => None,
        }
    }

    /// Ends a trial that an earlier boot has prepared. What runs then stays the default, unless it is
    /// a kernel whose update `has_failed`. A kernel that has yet to boot gets a trial at the next boot.
    pub fn end_trial(&self, has_failed: bool) -> Result<()> {
        let (mut stored, boot_id) = (self.trials()?, self.boot_id());
        if stored.trial.is_none() && stored.held_back.is_none() {
            return Ok(());
        }
        let (boot_id, progress) = (boot_id?, self.progress());
        let ended = stored.trial.take_if(|trial| trial.boot_id != boot_id);
        stored.is_ignored |=
            ended.is_some() && progress == Some(Progress::Armed) && !self.is_on_trial();
        if self.has_deployments() {
            return ended.map_or(Ok(()), |trial| self.end_deployment(&trial, &mut stored));
        }
        let fell_back = progress == Some(Progress::Tried) && !self.is_on_trial();
        // The menu may still have the arguments that have failed, if it could not be put back.
        let held = ended
            .as_ref()
            .filter(|_| fell_back)
            .or(stored.trial.as_ref());
        let held = held
            .map(|trial| trial.old.clone())
            .filter(|old| old.name == self.kernel());
        if let Some(trial) = ended.filter(|trial| trial.new != trial.old.name)
            && (fell_back || (has_failed && self.is_on_trial()))
        {
            stored.held_back = Some(HeldBack {
                is_to_blame: fell_back && has_failed && trial.command_line.is_none(),
                kernel: trial.new,
                instead: trial.old.name,
                boot_id,
            });
        }
        let old = self.loader(&stored).and_then(|loader| {
            let old = self.known_good(&loader, &mut stored)?;
            let held = held.filter(|held| held.name == old.name);
            Ok((loader, held.unwrap_or(old)))
        });
        match old {
            Ok((loader, old)) => self.try_default(&loader, &mut stored, old, None),
            Err(Error::NoTrialBoot(_)) => self.clear_trial(&mut stored),
            Err(error) => Err(error),
        }
    }

    fn trials(&self) -> Result<Stored> {
        match state::load(&self.disk, &self.state.shared.join(STATE_FILE)) {
            // The boot loader may still be held, and the end of a trial lets it go.
            Err(Error::Damaged { .. }) => Ok(Stored {
                trial: Some(Trial::default()),
                ..Stored::default()
            }),
            other => Ok(other?.unwrap_or_default()),
        }
    }

    fn loader(&self, stored: &Stored) -> Result<Loader> {
        if self.has("/run/systemd/container") {
            return Err(NoTrialBoot::Container.into());
        } else if stored.is_ignored {
            return Err(NoTrialBoot::Ignored.into());
        }
        let loader = match self.boot_loader() {
            _ if self.tools.is_none() => return Err(NoTrialBoot::OtherLoader.into()),
            BootLoader::SystemdBoot => Loader::SystemdBoot(SystemdBoot::find(self)?),
            _ => Loader::Grub(Grub::find(self)?),
        };
        if self.has_deployments() {
            self.deployment_entry(&self.booted_id()?)?;
        } else {
            find(&loader.menu(self)?, &self.kernel())?;
        }
        Ok(loader)
    }

    fn kernel(&self) -> String {
        self.text("/proc/sys/kernel/osrelease").trim().into()
    }

    fn booted_id(&self) -> Result<String> {
        let (backend, tools) = self.backend()?;
        Ok(booted(&backend.deployments(tools)?)?.id.clone())
    }

    fn is_on_trial(&self) -> bool {
        let line = self.text("/proc/cmdline");
        line.split_whitespace().any(|word| word == MARK)
    }

    fn progress(&self) -> Option<Progress> {
        grub::progress(self).or_else(|| systemd_boot::progress(self))
    }

    fn runs_subject(&self, trial: &Trial) -> bool {
        let runs = |id: &String| self.runs(id).unwrap_or(false);
        match self.has_deployments() {
            true => runs(&trial.new),
            false => trial.new == self.kernel() && trial.command_line.iter().all(runs),
        }
    }

    /// The entry of the kernel to fall back to. One that is no longer the default is not held back.
    fn known_good(&self, loader: &Loader, stored: &mut Stored) -> Result<Entry> {
        let menu = loader.menu(self)?;
        stored
            .held_back
            .take_if(|held| menu.first().is_none_or(|first| first.name != held.kernel));
        match &stored.held_back {
            Some(held) => find(&menu, &held.instead),
            None => find(&menu, &self.kernel()),
        }
    }

    /// Holds the boot loader to the entry that it had before anything changed in this boot.
    fn hold(&self, loader: &Loader, stored: &mut Stored) -> Result<Entry> {
        let boot_id = self.boot_id()?;
        let old = match &stored.trial {
            Some(trial) if trial.boot_id == boot_id => trial.old.clone(),
            _ => self.known_good(loader, stored)?,
        };
        stored.trial = Some(Trial {
            boot_id,
            new: old.name.clone(),
            old: old.clone(),
            ..Trial::default()
        });
        self.put_shared(STATE_FILE, stored)?;
        self.keep_kernel_command_line()?;
        loader.hold(self, &old, None).map(|()| old)
    }

    /// Adds a trial of the machine's default entry, if that differs from `old`.
    fn try_default(
        &self,
        loader: &Loader,
        stored: &mut Stored,
        old: Entry,
        command_line: Option<&str>,
    ) -> Result<()> {
        let menu = loader.menu(self)?;
        let new = match &stored.held_back {
            Some(held) => find(&menu, &held.instead)?,
            None => menu.into_iter().next().ok_or(NoTrialBoot::NoEntry)?,
        };
        if new == old && stored.held_back.is_none() {
            return self.clear_trial(stored);
        }
        let new = Some(new).filter(|new| *new != old);
        let boot_id = self.boot_id()?;
        stored.trial = new.as_ref().map(|new| Trial {
            boot_id,
            subject: new.news_since(&old, "the kernel"),
            new: new.name.clone(),
            old: old.clone(),
            command_line: command_line.map(Into::into),
            error: None,
        });
        self.put_shared(STATE_FILE, stored)?;
        loader.hold(self, &old, new.as_ref())
    }

    /// ostree writes its entries only when it finalizes, so that is done now and not at shutdown.
    fn try_deployment(&self, grub: &Grub, stored: &mut Stored, id: Option<&str>) -> Result<()> {
        let ((backend, tools), old) = (self.backend()?, self.booted_id()?);
        let staged = (backend.deployments(tools)?.into_iter()).find(|one| one.staged);
        if let Some(staged) = staged {
            stored.trial = Some(Trial {
                boot_id: self.boot_id()?,
                old: self.deployment_entry(&old)?,
                new: staged.id,
                ..Trial::default()
            });
            self.put_shared(STATE_FILE, stored)?;
            self.edit_boot_files(grub.hold_through_finalization(self))?;
            id.map_or(Ok(()), |id| self.release(id))?;
            for verb in ["start", "stop"] {
                tools.run(&["systemctl", verb, FINALIZE], LONG_TIMEOUT)?;
            }
        }
        let boot_id = self.boot_id()?;
        let Some(trial) = stored.trial.as_mut().filter(|own| own.boot_id == boot_id) else {
            return Ok(());
        };
        let first = backend.deployments(tools)?.into_iter().next();
        if first.is_none_or(|first| first.staged || first.id != trial.new) {
            return self.clear_trial(stored);
        }
        // The links that the entries name have moved.
        let (old, new) = (
            self.deployment_entry(&old)?,
            self.deployment_entry(&trial.new)?,
        );
        let is_same_commit = old.name.split('.').next() == new.name.split('.').next();
        trial.subject = match is_same_commit {
            true => new
                .new_arguments(&old)
                .unwrap_or("the new OS deployment".into()),
            false => new.news_since(&old, "the OS deployment"),
        };
        self.put_shared(STATE_FILE, stored)?;
        self.edit_boot_files(grub.hold(self, &old, Some(&new)))
    }

    /// A deployment that has not booted is no use to go back to, and so is removed.
    fn end_deployment(&self, trial: &Trial, stored: &mut Stored) -> Result<()> {
        let (backend, tools) = self.backend()?;
        if self.booted_id()? != trial.old.name {
            return self.clear_trial(stored);
        }
        self.boot_next(&trial.old.name)?;
        self.clear_trial(stored)?;
        let all = backend.deployments(tools)?;
        let Some(index) = all.iter().position(|one| one.id == trial.new) else {
            return Ok(());
        };
        let argv = ["ostree", "admin", "undeploy", &index.to_string()];
        tools.run(&argv, LONG_TIMEOUT).map(drop)
    }

    fn clear_trial(&self, stored: &mut Stored) -> Result<()> {
        self.edit_boot_files([grub::removal(self), systemd_boot::removal(self)].concat())?;
        (stored.trial, stored.held_back) = (None, None);
        match stored.is_ignored {
            true => self.put_shared(STATE_FILE, stored),
            false => self.disk.remove(&self.state.shared.join(STATE_FILE)),
        }
    }
}
