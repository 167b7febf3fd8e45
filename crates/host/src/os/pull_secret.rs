//! The credentials with which bootc and rpm-ostree pull images. The secret is linked, never copied.

use std::path::Path;

use millwright_api::paths::PULL_SECRET;

use crate::Host;
use crate::error::Result;
use crate::node::{Ids, Node};

impl Host {
    /// Lets the OS tools pull with the kubelet's secret, unless they have one of their own.
    pub(super) fn lend_pull_secret(&self) -> Result<()> {
        let places = [
            "/run/ostree/auth.json",
            "/etc/ostree/auth.json",
            "/usr/lib/ostree/auth.json",
        ];
        if places.iter().any(|it| self.has(it)) || !self.has(PULL_SECRET) {
            return Ok(());
        }
        self.put(
            Path::new(places[0]),
            &Node::Symlink(PULL_SECRET.into(), Ids::ROOT),
        )
    }
}
