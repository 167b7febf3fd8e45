//! What every machine refuses, whatever is on its disk.
//!
//! The renderer and the host both call [`Effect::refusals`], so a config that renders can be
//! refused on a node only for something that is particular to that node.

mod layout;
mod units;

use std::path::{Path, PathBuf};

use self::layout::Layout;
use crate::Subject;
use crate::effect::{Effect, User};

/// The kernel's limits on one name and on a whole path.
const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 4095;
/// Nobody reads more than this many, and a huge config could fill the memory with them.
const MAX_REFUSALS: usize = 1000;

/// A part of a config that no machine can apply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The part.
    pub subject: Subject,
    /// What is wrong with it.
    pub reason: Reason,
}

/// Why no machine can apply a part of a config. It never quotes a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum Reason {
    #[error("{0} belongs to the kernel")]
    KernelDirectory(&'static str),
    #[error("{0:?} is where millwright keeps its own state")]
    StatePath(PathBuf),
    #[error("it is on the way to millwright's own state, and is not a directory")]
    HidesState,
    #[error("{0:?} is not a path")]
    NotAPath(PathBuf),
    #[error("{0:?} is too long")]
    PathTooLong(PathBuf),
    #[error("{0:?} is not a directory")]
    NotADirectory(PathBuf),
    #[error("{path:?} is also managed as {other}")]
    ManagedTwice { path: PathBuf, other: String },
    #[error("a hard link needs another, regular file, and {0:?} is not one")]
    HardLinkTarget(String),
    #[error("{0:?} is not the name of a unit")]
    UnitName(String),
    #[error(
        "{key}= of {unit} has {value:?}, which is not the name of a unit{}",
        if .value.starts_with(['#', ';']) { "; a comment needs a line of its own" } else { "" }
    )]
    InstallValue {
        unit: String,
        key: &'static str,
        value: String,
    },
    #[error("{alias:?} cannot be an alias of {unit}")]
    WrongAlias { unit: String, alias: String },
    #[error("it cannot be enabled, since something else is at {0:?}")]
    LinkOccupied(PathBuf),
    #[error("it cannot be enabled, since the config masks {0}")]
    MaskedByConfig(String),
    #[error("this is not a user name")]
    UserName,
    #[error("an SSH key holds a control character")]
    SshKey,
    #[error(
        "the password hash holds a colon, a space, a line break or a character that is not ASCII"
    )]
    PasswordHash,
    #[error("{0:?} is not the name of a container image")]
    ImageName(String),
    #[error("has a control character inside an argument")]
    KernelArgument,
    #[error("is not one of {}", crate::effect::extension_names())]
    UnknownExtension,
    #[error("this is for the packages of a NodeConfig, and {0}")]
    Packages(String),
}

impl Reason {
    /// The stable code under which `validate` reports it.
    pub fn code(&self) -> &'static str {
        match self {
            Self::KernelDirectory(_) | Self::StatePath(_) | Self::HidesState => "reserved-path",
            Self::NotAPath(_) | Self::PathTooLong(_) => "invalid-path",
            Self::NotADirectory(_)
            | Self::ManagedTwice { .. }
            | Self::HardLinkTarget(_)
            | Self::LinkOccupied(_)
            | Self::MaskedByConfig(_) => "conflict",
            Self::UnitName(_) | Self::UserName => "invalid-name",
            Self::InstallValue { .. } | Self::WrongAlias { .. } => "invalid-unit",
            Self::SshKey
            | Self::Packages(_)
            | Self::PasswordHash
            | Self::ImageName(_)
            | Self::KernelArgument => "invalid-value",
            Self::UnknownExtension => "unknown-extension",
        }
    }
}

impl Effect {
    /// Each path, unit and user that no machine can apply. [`Os::check`](crate::effect::Os::check)
    /// does the same for the operating system.
    pub fn refusals(&self) -> Vec<Refusal> {
        let mut layout = Layout::of(self);
        layout.check_paths();
        layout.check_enablement();
        for (name, user) in &self.users {
            layout.note(&Subject::User(name.clone()), check_user(name, user));
        }
        layout
            .refusals
            .extend(crate::packages::Packages::of(self).err());
        layout.refusals
    }
}

/// Fails if the kernel would not take this path.
pub fn check_path(path: &Path) -> Result<(), Reason> {
    let bytes = path.as_os_str().as_encoded_bytes();
    if bytes.is_empty() || bytes.contains(&0) {
        return Err(Reason::NotAPath(path.into()));
    }
    if bytes.len() > MAX_PATH_BYTES || path.iter().any(|name| name.len() > MAX_NAME_BYTES) {
        return Err(Reason::PathTooLong(path.into()));
    }
    Ok(())
}

/// A key or a hash must not break the line that it is written on.
fn check_user(name: &str, user: &User) -> Result<(), Reason> {
    let breaks_key = |c: char| c.is_control() && c != '\t';
    let breaks_hash = |byte: &u8| *byte == b':' || !byte.is_ascii_graphic();
    let hash = user.password().unwrap_or_default();
    if matches!(name, "." | "..") {
        Err(Reason::UserName)
    } else if user.ssh_keys.iter().any(|key| key.contains(breaks_key)) {
        Err(Reason::SshKey)
    } else if hash.iter().any(breaks_hash) {
        Err(Reason::PasswordHash)
    } else {
        Ok(())
    }
}
