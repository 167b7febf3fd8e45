//! The operating system: its image, kernel arguments, extensions and kernel.
//!
//! A change is staged as a new deployment beside the running one, and is locked: no reboot starts
//! it until it is released. The deployment that was running stays, to go back to.

mod arguments;
mod boot_loader;
mod bootc;
mod first_boot;
mod image;
mod ostree;
mod pull_secret;
mod rpm_ostree;
mod tag;
mod trial;
mod updaters;

use std::path::{Path, PathBuf};
use std::time::Duration;

use millwright_render::effect::{Effect, Os, OsField};
use serde::{Deserialize, Serialize};

use self::boot_loader::CommandLine;
pub use self::first_boot::FirstBoot;
pub use self::trial::NoTrialBoot;
use crate::disk::Disk;
use crate::error::{Error, Result, refuse_all};
use crate::host::BOOT_ID;
use crate::overlay::Overlay;
use crate::refusal::{Reason, Refusal};
use crate::state::State;
use crate::tools::{SHORT_TIMEOUT, Tools, output_tail};
use crate::{Host, state};

/// For a step that may download an image.
const LONG_TIMEOUT: Duration = Duration::from_secs(1800);
const OS_STATE_FILE: &str = "os.json";
/// This file and the next are named in
/// <https://github.com/ostreedev/ostree/blob/v2024.1/src/libostree/ostree-sysroot-private.h>.
const FAILURE_STAMP: &str = "/boot/ostree/finalize-failure.stamp";
/// How tools older than ostree 2023.8 lock a deployment.
const OLD_LOCK: &str = "/run/ostree/staged-deployment-locked";

const FIPS: &str = "/proc/sys/crypto/fips_enabled";

/// One tool that keeps deployments.
trait Backend {
    /// The deployments, with the one that boots next first.
    fn deployments(&self, tools: &dyn Tools) -> Result<Vec<Deployment>>;
    /// Why this tool cannot give a field of the MachineConfig the value that it has here.
    fn refusal(&self, field: OsField, wanted: &Os) -> Option<Reason>;
    /// Stages and locks a deployment, where there is no staged one.
    fn stage(&self, host: &Host, tools: &dyn Tools, request: &Request) -> Result<()>;
    /// Drops the staged deployment.
    fn unstage(&self, tools: &dyn Tools) -> Result<()> {
        tools
            .run(&["ostree", "admin", "undeploy", "0"], LONG_TIMEOUT)
            .map(drop)
    }
    /// Makes the deployment at this index, which was running before, the next to boot.
    fn roll_back(&self, tools: &dyn Tools, index: usize) -> Result<()>;
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Deployment {
    /// `CHECKSUM.SERIAL`.
    id: String,
    stateroot: String,
    /// In the form of `osImageURL`.
    image: Option<String>,
    /// A container image with its transport and signature policy.
    reference: Option<String>,
    /// The packages that were asked for on top of the image.
    packages: Vec<String>,
    booted: bool,
    staged: bool,
}

/// A change, with what the machine already has left out.
struct Request<'a> {
    booted: &'a Deployment,
    from: &'a Os,
    to: &'a Os,
    image: Option<&'a str>,
    /// The whole new command line.
    arguments: Option<Vec<String>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OsState {
    /// The config for which we staged a deployment, in the boot with this ID.
    staged: Option<(String, String)>,
    /// The root directory of what the next boot is to run, once that is staged.
    staged_root: Option<PathBuf>,
    /// The image from before any config named one.
    own_image: Option<String>,
    /// The deployment that the first boot rebooted for.
    first_boot: Option<String>,
}

impl Host {
    fn backend(&self) -> Result<(&dyn Backend, &dyn Tools)> {
        let tools = self.tools.as_deref();
        let tools = tools.filter(|_| self.has("/run/ostree-booted"));
        let backend: &dyn Backend = if self.has("/usr/bin/rpm-ostree") {
            &rpm_ostree::RpmOstree
        } else if self.has("/usr/bin/bootc") {
            &bootc::Bootc
        } else {
            &ostree::Ostree
        };
        Ok((backend, tools.ok_or(Error::NoDeployments)?))
    }

    fn os_state(&self) -> Result<OsState> {
        os_state(&self.disk, &self.state)
    }

    /// Refuses a change that this machine's tools cannot make, and names each field of it.
    pub fn check_os(&self, from: &Os, to: &Os) -> Result<()> {
        let reason = |field| match (to.check(field), self.backend()) {
            (Err(rule), _) => Some(rule.into()),
            (Ok(()), Err(_)) => self.plain_refusal(field, to),
            (Ok(()), Ok((backend, tools))) => backend
                .refusal(field, to)
                .or_else(|| self.script_refusal(field, from, to))
                .or_else(|| ostree::version_refusal(tools)),
        };
        let refusal = |field| Some(Refusal::of(field, reason(field)?));
        let mut refusals = Vec::from_iter(from.changes(to).filter_map(refusal));
        // Only RHEL CoreOS acts on the field, and only at its first boot.
        let turns_on = |os: &Os| os.kernel_arguments.iter().any(|word| word == "fips=1");
        if to.fips && !is_in_fips_mode(&self.disk) && (turns_on(from) || !turns_on(to)) {
            refusals.push(Refusal::of("fips", Reason::NotInFipsMode));
        }
        refuse_all(refusals)
    }

    /// Stages a change for a config. Returns the IDs of the running deployment and of the new one,
    /// or nothing if the machine already runs what is asked for.
    pub fn stage(&self, config: &str, from: &Os, to: &Os) -> Result<Option<(String, String)>> {
        self.check_os(from, to)?;
        if self.plain_boot_loader().is_some() {
            return self.stage_command_line(from, to).map(Some);
        }
        let (backend, tools) = self.backend()?;
        let deployments = backend.deployments(tools)?;
        let (booted, mut os_state) = (booted(&deployments)?, self.os_state()?);
        let image = to.image.clone().or(os_state.own_image.clone());
        let request = Request {
            booted,
            from,
            to,
            image: image
                .as_deref()
                .filter(|_| from.image != to.image)
                .filter(|_| image != booted.image && image != booted.reference),
            arguments: self.new_arguments(booted, from, to)?,
        };
        if from.image.is_none() && request.image.is_some() {
            os_state.own_image = booted.reference.clone().or(booted.image.clone());
        }
        os_state.staged = Some((config.into(), self.boot_id()?));
        os_state.staged_root = None;
        self.put_shared(OS_STATE_FILE, &os_state)?;
        if deployments.iter().any(|deployment| deployment.staged) {
            backend.unstage(tools)?;
        }
        let mut staged = None;
        if request.image.is_some() || request.arguments.is_some() || request.changes_packages() {
            // rpm-ostree refuses to rebase while Zincati runs, and any of them could replace what we stage.
            self.stop_updaters(&Effect::default())?;
            backend.stage(self, tools, &request)?;
            staged = backend
                .deployments(tools)?
                .into_iter()
                .find(|deployment| deployment.staged);
        }
        os_state.staged_root = Some(staged.as_ref().map_or("/".into(), Deployment::root));
        self.put_shared(OS_STATE_FILE, &os_state)?;
        Ok(staged.map(|new| (booted.id.clone(), new.id)))
    }

    /// What the running deployment lacks of the image, the kernel arguments and the extensions.
    pub fn os_drift(&self, wanted: &Os) -> Result<Vec<String>> {
        let asks = Os::default().changes(wanted).next().is_some();
        if self.plain_boot_loader().is_some() {
            return Ok(missing_arguments(wanted, &self.command_line()).collect());
        }
        let Some((backend, tools)) = self.backend().ok().filter(|_| asks) else {
            return Ok(Vec::new());
        };
        let deployments = backend.deployments(tools)?;
        let (booted, mut found) = (booted(&deployments)?, Vec::new());
        if wanted.image.is_some() && ![&booted.image, &booted.reference].contains(&&wanted.image) {
            found.push("the running OS is not that of osImageURL".into());
        }
        if !wanted.kernel_arguments.is_empty() {
            found.extend(missing_arguments(wanted, &self.arguments(booted)?));
        }
        let missing = (wanted.extension_packages())
            .filter(|name| booted.packages.iter().all(|own| own != name));
        found.extend(missing.map(|name| format!("the package {name} is missing")));
        Ok(found)
    }

    /// The config for which a deployment may be staged.
    pub fn staged(&self) -> Result<Option<String>> {
        let Some((config, boot_id)) = self.os_state()?.staged else {
            return Ok(None);
        };
        Ok((boot_id == self.boot_id()?).then_some(config))
    }

    /// Drops what was staged.
    pub fn unstage(&self) -> Result<()> {
        let (backend, tools) = self.backend()?;
        if backend
            .deployments(tools)?
            .iter()
            .any(|deployment| deployment.staged)
        {
            backend.unstage(tools)?;
        }
        let mut os_state = self.os_state()?;
        (os_state.staged, os_state.staged_root) = (None, None);
        self.put_shared(OS_STATE_FILE, &os_state)
    }

    /// Lets the next reboot start the staged deployment, which has this ID.
    pub(crate) fn release(&self, id: &str) -> Result<()> {
        if let Some(line) = CommandLine::of(id) {
            return line.write(self);
        }
        let unlock = ["ostree", "admin", "lock-finalization", "--unlock"];
        self.backend()?.1.run(&unlock, SHORT_TIMEOUT)?;
        self.disk.remove(Path::new(OLD_LOCK))
    }

    /// Whether the deployment with this ID is running.
    pub fn runs(&self, id: &str) -> Result<bool> {
        if let Some(line) = CommandLine::of(id) {
            return Ok(line.is_running(self));
        }
        let (backend, tools) = self.backend()?;
        Ok(booted(&backend.deployments(tools)?)?.id == id)
    }

    /// Whether the machine runs this image with nothing on top, as after a rebase by OpenShift's daemon.
    pub fn runs_image(&self, image: &str) -> bool {
        let deployments = self
            .backend()
            .and_then(|(backend, tools)| backend.deployments(tools));
        let is_it = |own: &Deployment| {
            own.booted && own.image.as_deref() == Some(image) && own.packages.is_empty()
        };
        deployments.is_ok_and(|all| all.iter().any(is_it))
    }

    /// Whether something else has staged a deployment.
    pub(crate) fn has_foreign_deployment(&self) -> Result<bool> {
        let (backend, tools) = self.backend()?;
        let is_staged = backend
            .deployments(tools)?
            .iter()
            .any(|deployment| deployment.staged);
        Ok(is_staged && self.staged()?.is_none() && !self.reboot_owed()?)
    }

    /// Whether the machine boots from ostree.
    pub fn has_deployments(&self) -> bool {
        self.backend().is_ok()
    }

    /// What ostree said, if it could not finish a deployment at the last shutdown.
    pub fn finalization_error(&self) -> Option<String> {
        let stamp = Overlay::new(&self.disk).text(FAILURE_STAMP).ok().flatten();
        // Early in a boot, this unit moves the stamp's text to the journal.
        let logged = || self.last_log("ostree-boot-complete.service");
        Some(stamp.map_or_else(logged, |stamp| output_tail(&stamp)))
            .filter(|words| !words.is_empty())
    }

    /// Makes this earlier deployment the next to boot.
    pub fn boot_next(&self, id: &str) -> Result<()> {
        if let Some(line) = CommandLine::of(id) {
            return line.write(self);
        }
        let (backend, tools) = self.backend()?;
        let index = || -> Result<_> {
            Ok(backend
                .deployments(tools)?
                .iter()
                .position(|deployment| deployment.id == id))
        };
        match index()? {
            Some(0) => return Ok(()),
            Some(index) => backend.roll_back(tools, index)?,
            None => return Err(Error::DeploymentGone(id.into())),
        }
        if index()? != Some(0) {
            return Err(Error::DeploymentNotDefault(id.into()));
        }
        Ok(())
    }
}

fn missing_arguments(wanted: &Os, present: &[String]) -> impl Iterator<Item = String> {
    let missing = wanted
        .kernel_arguments
        .iter()
        .filter(|word| !present.contains(word));
    // A value may be a secret.
    let names = missing.filter_map(|word| word.split('=').next());
    names.map(|name| format!("the kernel argument {name} is not as declared"))
}

pub(crate) fn is_in_fips_mode(disk: &Disk) -> bool {
    let text = Overlay::new(disk).text(FIPS).ok().flatten();
    text.is_some_and(|text| text.trim() == "1")
}

fn os_state(disk: &Disk, state: &State) -> Result<OsState> {
    match state::load(disk, &state.shared.join(OS_STATE_FILE)) {
        // Nothing in them is worth stopping the agent for.
        Err(Error::Damaged { .. }) => Ok(OsState::default()),
        os_state => Ok(os_state?.unwrap_or_default()),
    }
}

/// The files of the OS that the next boot is to run, if a change has been staged in this boot.
pub(crate) fn staged_files(disk: &Disk, state: &State) -> Result<Option<Disk>> {
    let (os_state, overlay) = (os_state(disk, state)?, Overlay::new(disk));
    let (Some((_, boot_id)), Some(root)) = (os_state.staged, os_state.staged_root) else {
        return Ok(None);
    };
    let root = overlay.follow(root)?;
    if overlay.text(BOOT_ID)?.is_none_or(|id| id.trim() != boot_id) || !disk.exists(&root)? {
        return Ok(None);
    }
    Disk::open(&PathBuf::from_iter(
        disk.path().iter().chain(root.iter().skip(1)),
    ))
    .map(Some)
}

impl Deployment {
    fn root(&self) -> PathBuf {
        format!("/ostree/deploy/{}/deploy/{}", self.stateroot, self.id).into()
    }
}

impl Request<'_> {
    fn changes_packages(&self) -> bool {
        let mut changes = self.from.changes(self.to);
        changes.any(|field| !matches!(field, OsField::Image | OsField::KernelArguments))
    }
}

fn booted(deployments: &[Deployment]) -> Result<&Deployment> {
    let booted = deployments.iter().find(|deployment| deployment.booted);
    booted.ok_or(Error::NoBootedDeployment)
}

fn parse<T: serde::de::DeserializeOwned>(tool: &'static str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::ToolStatus(tool, error))
}
