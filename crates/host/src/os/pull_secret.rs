//! The credentials with which bootc and rpm-ostree pull images. The secret is linked, never copied.

use std::path::Path;

use millwright_api::paths::PULL_SECRET;

use crate::Host;
use crate::error::Result;
use crate::inode::{Ids, Inode};

pub(super) const AUTH_FILES: [&str; 3] = [
    "/run/ostree/auth.json",
    "/etc/ostree/auth.json",
    "/usr/lib/ostree/auth.json",
];

impl Host {
    /// Lets the OS tools pull with the kubelet's secret, unless they have one of their own.
    pub(super) fn link_pull_secret(&self) -> Result<()> {
        if AUTH_FILES.iter().any(|file| self.has(file)) || !self.has(PULL_SECRET) {
            return Ok(());
        }
        self.put(
            Path::new(AUTH_FILES[0]),
            &Inode::Symlink(PULL_SECRET.into(), Ids::ROOT),
        )
    }
}
