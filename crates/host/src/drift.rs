//! Managed paths that differ from their config. Nothing is written over without a copy being kept.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use millwright_api::MachineConfig;
use millwright_api::paths::KUBELET_CA;

use crate::change::Change;
use crate::error::Result;
use crate::ledger::Ledger;
use crate::node::{Access, Node, Shape};
use crate::update::Extras;
use crate::view::View;
use crate::{Host, state};

/// An administrator creates this to have the node's config applied again, with a reboot.
const FORCE_FILE: &str = "/run/machine-config-daemon-force";
/// These are kept current outside of any config.
const EXEMPT: [&str; 3] = [
    KUBELET_CA,
    "/etc/kubernetes/static-pod-resources/configmaps/cloud-config/ca-bundle.pem",
    "/etc/mco/internal-registry-pull-secret.json",
];
/// How many repairs' copies are kept.
const KEPT: usize = 20;

impl Host {
    /// Whether millwright has yet to apply a config here, and so knows of no managed place.
    pub fn is_foreign(&self) -> Result<bool> {
        let name = self.current()?.and_then(|it| it.metadata.name);
        Ok(self.ledger()?.is_none_or(|it| Some(it.config) != name))
    }

    fn ledger(&self) -> Result<Option<Ledger>> {
        let _held = self.settled()?;
        state::load(&self.disk, &self.state.ledger())
    }

    /// Every place at which a change may be drift, and that of the force file.
    pub fn watched(&self) -> Result<BTreeSet<PathBuf>> {
        let ledger = self.ledger()?.unwrap_or_default();
        let shadow = (!ledger.passwords.is_empty()).then(|| "/etc/shadow".into());
        let keys = ledger.keys.into_values().map(|it| it.file);
        let places = ledger.places.into_keys().chain(keys).chain(shadow);
        Ok(places.chain([FORCE_FILE.into()]).collect())
    }

    /// How the disk differs from the config that it is on. Writes nothing.
    pub fn drift(&self, config: &MachineConfig) -> Result<Vec<Change>> {
        Ok(self.plan(config, &self.sparing([])?)?.changes)
    }

    /// Writes what has drifted again, except at the `spared` places.
    pub fn repair(
        &self,
        config: &MachineConfig,
        spared: impl IntoIterator<Item = PathBuf>,
    ) -> Result<Vec<Change>> {
        self.converge(config, false, self.sparing(spared)?)
    }

    fn sparing(&self, places: impl IntoIterator<Item = PathBuf>) -> Result<Extras> {
        let view = View::new(&self.disk);
        let exempt = EXEMPT.iter().filter_map(|it| view.locate(it).ok());
        Ok(Extras {
            spared: places.into_iter().chain(exempt).collect(),
            ..Extras::without_os()
        })
    }

    /// Copies the files and links at these places to a new directory. Returns it, if there were any.
    pub fn keep_copies(&self, places: &[PathBuf]) -> Result<Option<PathBuf>> {
        let home = self.state.shared.join("drift");
        let number = |it: &PathBuf| it.file_name()?.to_str()?.parse::<u32>().ok();
        let mut numbers: Vec<_> = self
            .disk
            .children(&home)?
            .iter()
            .filter_map(number)
            .collect();
        numbers.sort_unstable();
        let next = numbers.last().map_or(1, |it| it.saturating_add(1));
        let directory = home.join(next.to_string());
        for place in places {
            let copy = match self.disk.node(place)? {
                // A copy must not be a set-user-ID program.
                Node::File(file) => Node::file(&file.contents, Access::PRIVATE_FILE),
                link @ Node::Symlink(..) => link,
                _ => continue,
            };
            let name = place.strip_prefix("/").unwrap_or(place);
            self.put(&directory.join(name), &copy)?;
        }
        if !self.disk.exists(&directory)? {
            return Ok(None);
        }
        for old in numbers.iter().rev().skip(KEPT - 1) {
            self.remove_tree(&home.join(old.to_string()))?;
        }
        Ok(Some(directory))
    }

    fn remove_tree(&self, place: &Path) -> Result<()> {
        if self.disk.shape(place)? == Shape::Directory {
            for child in self.disk.children(place)? {
                self.remove_tree(&child)?;
            }
        }
        self.disk.remove(place)
    }

    /// Whether the force file is there.
    pub fn is_forced(&self) -> bool {
        self.has(FORCE_FILE)
    }

    /// Removes the force file.
    pub fn clear_force(&self) -> Result<()> {
        self.disk.remove(&View::new(&self.disk).locate(FORCE_FILE)?)
    }
}
