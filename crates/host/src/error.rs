//! Why a machine could not be read or changed. No message holds a file's contents.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use millwright_render::refusal::Reason as Rule;

use crate::os::NoTrialBoot;
use crate::refusal::{Reason, Refusal};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a machine could not be read or changed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The config asks for changes that this machine cannot make.
    #[error("the config cannot be applied: {}", Refusal::join(.0))]
    Refused(Vec<Refusal>),
    /// Another process has the machine open.
    #[error("another millwright agent or `millwright apply` is working on {0:?}")]
    Locked(PathBuf),
    /// A file operation failed.
    #[error("cannot {verb} {path:?}")]
    Io {
        /// What was tried.
        verb: &'static str,
        /// The path, as the machine sees it.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
    /// A state file was written by a later millwright.
    #[error("{path:?} has format version {version}, which needs a newer millwright")]
    NewerFormat {
        /// The state file.
        path: PathBuf,
        /// The version that it gives.
        version: u32,
    },
    /// A state file cannot be understood.
    #[error("{path:?} is damaged: {reason}")]
    Damaged {
        /// The state file.
        path: PathBuf,
        /// What is wrong with it.
        reason: Damage,
    },
    /// The machine has had a config, and no state file says which.
    #[error("the machine's config is not known, since {0}")]
    Lost(Arc<Error>),
    /// A state file is not there.
    #[error("{0:?} is missing")]
    Missing(PathBuf),
    /// One of the machine's programs failed.
    #[error("`{command}` failed: {exit}")]
    Tool {
        /// How its command line begins.
        command: String,
        /// How it ended.
        exit: Exit,
        /// Its own last output, redacted. They may still quote a secret, so the error leaves them out.
        output: String,
    },
    /// Versions cannot be looked up or installed, as this says. It may have a tool's own words.
    #[error("{0}")]
    Packages(String),
    /// Another program has the package manager's lock, as it says here.
    #[error("waiting for another program to finish with the packages: {0}")]
    PackagesLocked(String),
    /// An OS tool's status does not decode.
    #[error("cannot understand the status of {0}")]
    ToolStatus(&'static str, #[source] serde_json::Error),
    /// No OS tool keeps this machine's deployments.
    #[error("{}", Reason::NotImageBased)]
    NoDeployments,
    /// The OS tool lists no running deployment.
    #[error("no deployment is marked as booted")]
    NoBootedDeployment,
    /// The kernel arguments of the running deployment cannot be found.
    #[error("the running deployment has no boot entry")]
    NoBootEntry,
    /// The deployment with this ID has been deleted.
    #[error("deployment {0} is gone")]
    DeploymentGone(String),
    /// The OS tool would still boot another deployment than the one with this ID.
    #[error("deployment {0} did not become the default")]
    DeploymentNotDefault(String),
    /// The boot loader cannot be given a trial boot.
    #[error(transparent)]
    NoTrialBoot(#[from] NoTrialBoot),
    /// The agent's own unit is masked.
    #[error("{0} is masked")]
    ServiceMasked(&'static str),
    /// None of these paths has a file.
    #[error(
        "the kubelet has no kubeconfig at {0:?}; name it with `millwright install --kubelet-kubeconfig`"
    )]
    NoKubeconfig(Vec<String>),
    /// The root is not `/`.
    #[error("cannot reboot: {0:?} is a folder, not this machine")]
    RebootOfFolder(PathBuf),
}

/// What is wrong with a state file. It never quotes the file, which may hold secrets.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum Damage {
    #[error("unexpected JSON at line {line}, column {column}")]
    Json { line: usize, column: usize },
    #[error("{}", Refusal::join(.0))]
    Unreadable(Vec<Refusal>),
    #[error("it is not a valid MachineConfig")]
    InvalidConfig,
    #[error("it names a path that no update could have changed")]
    InvalidJournal,
    #[error(
        "{0}. An unfinished update cannot be undone without it; to go on with the files as they are, delete it"
    )]
    NeededToUndo(Box<Damage>),
}

/// How a program that failed has ended.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum Exit {
    #[error("exit status {0}")]
    Code(i32),
    #[error("{0}")]
    Signal(ExitStatus),
    #[error("no answer in {0:?}")]
    TimedOut(Duration),
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or(Self::Signal(status), Self::Code)
    }
}

impl From<Reason> for Error {
    fn from(reason: Reason) -> Self {
        Self::Refused(vec![Refusal {
            subject: None,
            reason,
        }])
    }
}

impl From<Rule> for Error {
    fn from(rule: Rule) -> Self {
        Reason::from(rule).into()
    }
}

impl Error {
    /// What the program that failed has printed, if one did. It is for administrators alone.
    pub fn output(&self) -> &str {
        match self {
            Self::Tool { output, .. } => output,
            _ => "",
        }
    }

    /// Whether the config is at fault, so that trying it again unchanged will not help.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Refused(_))
    }
}

pub(crate) fn refuse<T>(reason: impl Into<Reason>) -> Result<T> {
    Err(reason.into().into())
}

/// Succeeds if there is no refusal.
pub(crate) fn refuse_all(refusals: Vec<Refusal>) -> Result<()> {
    if refusals.is_empty() {
        return Ok(());
    }
    Err(Error::Refused(refusals))
}

/// Adds the operation and its path to the system's error.
pub(crate) trait During<T> {
    fn during(self, verb: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for std::result::Result<T, E> {
    fn during(self, verb: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io {
            verb,
            path: path.into(),
            source: source.into(),
        })
    }
}
