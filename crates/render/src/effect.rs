//! What a config does to a machine, with nothing left of how it was written.
//!
//! Two configs that differ only in encoding, list order or spec version have equal effects.

mod build;
mod digest;
mod first_boot;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub use self::build::split_arguments;

/// The decoded, canonical content of one MachineConfig.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    /// Files, directories and links, by clean absolute path.
    pub paths: BTreeMap<String, Entry>,
    /// systemd units, by name.
    pub units: BTreeMap<String, Unit>,
    /// SSH keys and passwords, by user name.
    pub users: BTreeMap<String, User>,
    /// The operating system underneath.
    pub os: Os,
    /// What only Ignition does, once, at a machine's first boot: disks, file systems, groups, the
    /// other fields of a user, appended and remote contents, and so on. The key is the field as a
    /// person would name it, such as `storage.disks` or `storage.files[/etc/motd].append`.
    pub first_boot: BTreeMap<String, serde_json::Value>,
}

/// One managed path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// What is at the path.
    pub kind: Kind,
    /// The owning user.
    pub user: Owner,
    /// The owning group.
    pub group: Owner,
}

/// What is at a managed path. Modes have their defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File {
        /// Its bytes, decoded and decompressed.
        contents: Contents,
        /// Its permission bits.
        mode: u32,
    },
    /// A directory.
    Directory {
        /// Its permission bits.
        mode: u32,
    },
    /// A link.
    Link {
        /// What it points to.
        target: String,
        /// Whether it is a hard link.
        hard: bool,
    },
}

/// A user or a group. Unset means root, which is `Id(0)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// By number.
    Id(u32),
    /// By name, to be looked up on the machine.
    Name(String),
}

/// One systemd unit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unit {
    /// The unit file. `None` leaves the machine's own in place.
    pub contents: Option<Contents>,
    /// `None` leaves the choice to the machine's presets.
    pub enabled: Option<bool>,
    /// `Some(false)` removes a mask that the machine has.
    pub mask: Option<bool>,
    /// Drop-ins by file name. An empty one stands for "no such drop-in".
    pub dropins: BTreeMap<String, Contents>,
}

/// The parts of an account that can change on a running machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct User {
    /// Authorized keys, sorted, without repeats.
    pub ssh_keys: Vec<String>,
    /// A hash in the form of `crypt(3)`.
    pub password_hash: Option<Contents>,
}

/// The operating system that a config asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Os {
    /// `osImageURL`.
    pub image: Option<String>,
    /// `baseOSExtensionsContainerImage`.
    pub extensions_image: Option<String>,
    /// `kernelArguments`, one argument each, in order.
    pub kernel_arguments: Vec<String>,
    /// `extensions`, sorted, without repeats.
    pub extensions: Vec<String>,
    /// `kernelType`; `None` is the default kernel.
    pub kernel_type: Option<String>,
    /// `fips`.
    pub fips: bool,
}

/// Bytes from a config. Any of them may be a secret, so they print as their length alone.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Contents(pub Vec<u8>);

impl fmt::Debug for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.0.len())
    }
}

/// The keys that only one map has, or whose values differ, in order.
pub(crate) fn differing<'a, T: PartialEq>(
    from: &'a BTreeMap<String, T>,
    to: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = String> {
    let keys: BTreeSet<_> = from.keys().chain(to.keys()).collect();
    keys.into_iter()
        .filter(|it| from.get(*it) != to.get(*it))
        .cloned()
}
