//! Why this machine cannot take a config. What no machine can take is in `millwright_render::refusal`.

use std::fmt;
use std::path::PathBuf;

use millwright_api::paths::KUBELET_KUBECONFIG;
use millwright_api::text::printable;
use millwright_render::Problem;
use millwright_render::effect::OSTREE_SCHEME;

use crate::disk::MAX_FILE_BYTES;

/// One thing that the machine will not do. It prints as one line, with no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The name of the part of the config that asks for it, if one does.
    pub subject: Option<String>,
    /// Why not.
    pub reason: Reason,
}

impl Refusal {
    pub(crate) fn of(subject: impl fmt::Display, reason: impl Into<Reason>) -> Self {
        Self {
            subject: Some(subject.to_string()),
            reason: reason.into(),
        }
    }

    /// Several on one line.
    pub fn join(refusals: &[Self]) -> String {
        Vec::from_iter(refusals.iter().map(Self::to_string)).join("; ")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(subject) = &self.subject {
            write!(f, "{}: ", printable(subject))?;
        }
        f.write_str(&printable(&self.reason.to_string()))
    }
}

/// Why the machine will not do something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum Reason {
    // The config itself.
    #[error("{0}")]
    Invalid(Problem),
    #[error(transparent)]
    Rule(#[from] millwright_render::refusal::Reason),
    #[error("this cannot change after the first boot")]
    FirstBootOnly,

    // Paths.
    #[error("{0:?} is a device, socket or pipe")]
    SpecialFile(PathBuf),
    #[error("{0:?} is over {mib} MiB", mib = MAX_FILE_BYTES >> 20)]
    FileTooLarge(PathBuf),
    #[error("{0:?} is on a read-only file system")]
    ReadOnly(PathBuf),
    #[error("there is no permission to write in {0:?}")]
    NoPermission(PathBuf),
    #[error("{0:?} is a mount point")]
    MountPoint(PathBuf),
    #[error("{0:?} is immutable or append-only (see chattr)")]
    Immutable(PathBuf),
    #[error("{0:?} is a directory that is not empty")]
    DirectoryNotEmpty(PathBuf),
    #[error("{0:?} is not a regular file")]
    NotAFile(PathBuf),
    #[error("the links on the way to {0:?} form a loop")]
    LinkLoop(PathBuf),
    #[error("the link {link:?} belongs to user {uid} but leads to {target:?}, which does not")]
    UntrustedLink {
        link: PathBuf,
        uid: u32,
        target: PathBuf,
    },
    #[error("the config also replaces a link on the way to it")]
    Diverted,
    #[error("the config replaces a link on the way to millwright's own state")]
    StateDiverted,
    #[error("a hard link cannot reach {0:?}, which is on another mount")]
    OtherMount(String),
    #[error("{0:?} also holds a user's keys or password")]
    HoldsCredentials(PathBuf),
    #[error(
        "it holds the kubelet's only kubeconfig, as kubeadm leaves it, and the config would put the kubelet's settings there; first copy it to {KUBELET_KUBECONFIG}"
    )]
    OnlyKubeconfig,
    #[error(
        "it is a file or a link here, so a new machine's Ignition would fail to make this directory; name a path that is free, or the directory that the link leads to"
    )]
    BreaksFirstBoot,
    #[error("SELinux labels need selabel_lookup, of libselinux's tools: {0}")]
    NoLabelTool(std::io::ErrorKind),
    #[error("selabel_lookup gave no SELinux label: {stderr}")]
    NoLabel { stderr: String },

    #[error("{0:?} is not in a form that the setting can be added to")]
    NotEditable(PathBuf),
    #[error("the machine has no program {0:?}")]
    NoProgram(String),
    // Units and users.
    #[error("it is masked on the machine; set `mask: false` to enable it")]
    Masked,
    #[error("it cannot be enabled, since neither the config nor the machine has such a unit")]
    NoSuchUnit,
    #[error("the machine has no {kind} {name:?}")]
    NoSuchOwner { kind: &'static str, name: String },
    #[error("the machine has no such user")]
    NoSuchUser,
    #[error("sshd reads no file of authorized keys")]
    NoKeyFile,

    // The operating system.
    #[error("only the agent changes the operating system")]
    NeedsAgent,
    #[error("this machine did not boot from ostree, rpm-ostree or bootc")]
    NotImageBased,
    #[error(
        "this machine has {0}, and only ostree, Debian's GRUB, grubby and systemd-boot's entry files can be given kernel arguments"
    )]
    OtherBootLoader(millwright_api::node_info::BootLoader),
    #[error(
        "GRUB is given only names of letters, digits and . _ - and values that may also have , / @ + % ^ ! colons and equals signs"
    )]
    GrubArgument,
    #[error(
        "GRUB would take the argument for commands or a variable; close its quotes, and put a backslash before each of ; | & < > {{ }} $ #"
    )]
    GrubScript,
    #[error("this machine has ostree {0}, and this needs 2023.8 or later")]
    OldOstree(String),
    #[error("this machine has plain ostree, which takes {OSTREE_SCHEME}[REMOTE:]REF and not {0:?}")]
    NeedsRefspec(String),
    #[error("this machine has plain ostree, and this needs rpm-ostree")]
    NeedsRpmOstree,
    #[error("this machine has bootc, which takes this from the image alone")]
    ImageOnly,
    #[error(
        "the kernel is not in FIPS mode; turn that on with the kernel argument fips=1, replace the machine with one that has it, or take the field out"
    )]
    NotInFipsMode,
    #[error("the new deployment did not start: {}", .log.as_deref().unwrap_or("no error was left"))]
    DeploymentFailed { log: Option<String> },

    // Packages.
    #[error("this machine boots from an image, so put the packages into that")]
    PackagesOfAnImage,
    #[error("packages need apt or dnf, and this machine has neither")]
    NoPackageManager,
    #[error("spec.kubernetes is only for the nodes of a cluster that kubeadm has made")]
    NotKubeadm,

    // Programs and their arguments.
    #[error("a unit cannot pass {0:?}")]
    UnitArgument(String),
    #[error("{0} is not a file name")]
    NotAFileName(String),
    #[error("a folder cannot run programs")]
    NoPrograms,
}
