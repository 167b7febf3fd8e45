//! Changes of packages and of Kubernetes, each as a transaction that can be taken back.
//!
//! All that needs a network is done when it is prepared: the new packages are downloaded, and so are
//! the ones that they replace. Either direction may then be begun any number of times.

mod apt;
mod dnf;
mod etcd;
mod kubeadm;
mod manager;
mod solve;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use millwright_api::node_info::NodeInfo;
use millwright_api::packages::{KubernetesVersion, PackageState, Versions, is_version};
use millwright_api::text::first_few;
use millwright_render::packages::Packages;
use serde::{Deserialize, Serialize};

use self::kubeadm::{Replacement, Upgrade};
pub(crate) use self::manager::in_its_words;
use self::manager::{Archive, Manager};
use self::solve::Solver;
use crate::disk::Disk;
use crate::error::{During, Error, Result};
use crate::state::State;
use crate::{Host, state};

const STATE_FILE: &str = "packages.json";
const NAMED: usize = 10;

/// One package that changes. A side is `None` where it is not installed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct PackageChange {
    name: String,
    old: Option<String>,
    new: Option<String>,
}

/// The way from one config's packages to another's.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Transaction {
    /// The [digests](Packages::digest) of the two.
    from: String,
    to: String,
    changes: Vec<PackageChange>,
    /// Those of them that the administrator holds, and that are to be held afterwards too.
    held: Vec<String>,
    /// Those that are there only because another needs them, and that may go with that one.
    automatic: Vec<String>,
    files: Vec<Replacement>,
    upgrade: Option<Upgrade>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    prepared: Option<Transaction>,
    /// The last that was begun, unless it has been taken back.
    last: Option<Transaction>,
    /// The declared packages that we have installed. They go when no config names them.
    added: BTreeSet<String>,
    /// Whether the package manager was last stopped in the middle of our work, or has failed in it.
    is_unfinished: bool,
    /// Whether an update with packages has ever counted here.
    has_applied: bool,
}

/// What a change of packages depends on, besides the two configs.
pub struct Circumstances<'a> {
    /// The machine.
    pub info: &'a NodeInfo,
    /// Whether the way is that of an undo.
    pub is_undo: bool,
    /// Whether the machine has just joined. It may take a newer version of what a repository has dropped.
    pub is_new: bool,
    /// What kubeadm has on record as the cluster's version.
    pub cluster: Option<KubernetesVersion>,
}

/// What a prepared change will do.
#[derive(Debug, Default, PartialEq)]
pub struct Prepared {
    /// Each package that changes, with its versions.
    pub changes: Vec<String>,
    /// Whether the kubelet is to be restarted.
    pub restarts_kubelet: bool,
    /// What a rollback could not put back, as a sentence.
    pub irreversible: Option<String>,
}

impl PackageChange {
    fn reversed(&self) -> Self {
        Self {
            name: self.name.clone(),
            old: self.new.clone(),
            new: self.old.clone(),
        }
    }
}

impl std::fmt::Display for PackageChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => write!(f, "{} {new} (was {old})", self.name),
            (None, Some(new)) => write!(f, "{} {new}", self.name),
            (_, None) => write!(f, "{} removed", self.name),
        }
    }
}

impl Transaction {
    /// The changes that take it back, and a sentence on those that lack their archive.
    fn way_back(&self, host: &Host) -> Result<(Vec<PackageChange>, Option<String>)> {
        if self.changes.is_empty() {
            return Ok(Default::default());
        }
        let archives = host.package_manager()?.archives()?;
        let is_at_hand = |change: &PackageChange| {
            change
                .new
                .iter()
                .all(|version| Archive::find(&archives, &change.name, version).is_some())
        };
        let (mut back, lost): (Vec<_>, Vec<_>) = self
            .changes
            .iter()
            .map(PackageChange::reversed)
            .partition(is_at_hand);
        // A package that stays new needs what came with it.
        back.retain(|change| change.new.is_some() || lost.is_empty());
        let names = lost.iter().map(|change| {
            format!(
                "{} {}",
                change.name,
                change.new.as_deref().unwrap_or_default()
            )
        });
        let note = format!(
            "{} cannot be put back, as no repository or cache has that, and so the packages that were added stay",
            first_few(names, NAMED, ", ")
        );
        Ok((back, (!lost.is_empty()).then_some(note)))
    }
}

fn load(disk: &Disk, state: &State) -> Result<Stored> {
    match state::load(disk, &state.shared.join(STATE_FILE)) {
        // The next update prepares anew, and an install that has lost its transaction fails.
        Err(Error::Damaged { .. }) => Ok(Stored::default()),
        other => Ok(other?.unwrap_or_default()),
    }
}

/// Whether the machine has yet to get the packages of its first config that has any.
pub(crate) fn are_pending(packages: &Packages, disk: &Disk, state: &State) -> bool {
    packages.ask_for_anything() && !load(disk, state).is_ok_and(|stored| stored.has_applied)
}

impl Host {
    /// Whether these are the packages of a config that has been written, and never been installed.
    pub fn lacks_packages(&self, packages: &Packages) -> bool {
        are_pending(packages, &self.disk, &self.state)
    }

    /// Notes that the machine has the packages of its config.
    pub fn confirm_packages(&self, packages: &Packages) -> Result<()> {
        if !self.lacks_packages(packages) {
            return Ok(());
        }
        let stored = Stored {
            has_applied: true,
            ..load(&self.disk, &self.state)?
        };
        self.put_shared(STATE_FILE, &stored)
    }

    /// The versions that a pool is to give these packages, and what they need, on machines like this.
    pub fn resolve_packages(&self, packages: &Packages, info: &NodeInfo) -> Result<Versions> {
        Solver::new(&*self.package_manager()?, packages, info)?.resolve()
    }

    /// The security updates that the machine lacks, and may be given unasked.
    pub fn security_updates(&self, packages: &Packages, info: &NodeInfo) -> Result<Versions> {
        Solver::new(&*self.package_manager()?, packages, info)?.security_updates()
    }

    /// The version of each declared package that the machine has.
    pub fn installed_versions(&self, packages: &Packages) -> Result<Versions> {
        if packages.declared.is_empty() {
            return Ok(Versions::new());
        }
        let installed = self.package_manager()?.installed()?.into_iter();
        let declared = installed.filter(|(name, _)| packages.declared.contains_key(name));
        Ok(declared
            .filter_map(|(name, mut versions)| Some((name, versions.pop()?)))
            .collect())
    }

    /// A sentence on each package that is not as declared.
    pub fn package_drift(&self, packages: &Packages) -> Result<Vec<String>> {
        let installed = self.installed_versions(packages)?;
        let differs = packages.declared.values().filter(|package| {
            match (package.state, installed.get(&package.name)) {
                (state, None) => state == PackageState::Present,
                (state, Some(version)) => {
                    state == PackageState::Absent
                        || package
                            .version
                            .iter()
                            .any(|wanted| !is_version(version, wanted))
                }
            }
        });
        Ok(differs
            .map(|package| format!("the package {} is not as declared: {package}", package.name))
            .collect())
    }

    /// Works out the way from one config's packages to another's, and fetches all that both
    /// directions need. It changes nothing that runs.
    pub fn prepare_packages(
        &self,
        from: &Packages,
        to: &Packages,
        circumstances: &Circumstances,
    ) -> Result<Prepared> {
        let mut stored = load(&self.disk, &self.state)?;
        let mut next = Transaction {
            from: from.digest.clone(),
            to: to.digest.clone(),
            ..Transaction::default()
        };
        let undone = stored.last.as_ref().filter(|last| {
            circumstances.is_undo && last.from == to.digest && last.to == from.digest
        });
        let mut lost = None;
        match undone {
            // kubeadm cannot take a control plane back.
            Some(last)
                if last
                    .upgrade
                    .as_ref()
                    .is_some_and(|upgrade| upgrade.is_control_plane) => {}
            Some(last) => {
                (next.changes, lost) = last.way_back(self)?;
                next.files = last.files.iter().map(Replacement::reversed).collect();
                next.held.clone_from(&last.held);
                next.automatic.clone_from(&last.automatic);
            }
            None => self.solve(to, &stored, circumstances, &mut next)?,
        }
        if !next.changes.is_empty() {
            let manager = self.package_manager()?;
            manager.check()?;
            self.tidy_and_check_space(&*manager, &next, stored.last.as_ref())?;
        }
        let prepared = Prepared {
            changes: next.changes.iter().map(ToString::to_string).collect(),
            restarts_kubelet: next.upgrade.is_some() || !next.files.is_empty(),
            irreversible: lost.or(next.way_back(self)?.1),
        };
        // One that changes nothing must not take the place of the last.
        stored.prepared =
            (prepared.restarts_kubelet || !prepared.changes.is_empty()).then_some(next);
        self.put_shared(STATE_FILE, &stored)?;
        self.tidy_replacements(
            [&stored.prepared, &stored.last]
                .into_iter()
                .flatten()
                .flat_map(|kept| &kept.files),
        )?;
        Ok(prepared)
    }

    fn solve(
        &self,
        to: &Packages,
        stored: &Stored,
        circumstances: &Circumstances,
        next: &mut Transaction,
    ) -> Result<()> {
        if let Some(kubernetes) = &to.kubernetes {
            self.prepare_upgrade(kubernetes, circumstances, next)?;
        }
        if to.declared.is_empty() && to.updates.is_empty() && stored.added.is_empty() {
            return Ok(());
        }
        let manager = self.package_manager()?;
        let solver = Solver::new(&*manager, to, circumstances.info)?;
        next.changes = solver.changes(&stored.added, circumstances.is_new)?;
        next.held = Vec::from_iter(
            next.changes
                .iter()
                .map(|change| change.name.clone())
                .filter(|name| solver.is_held(name)),
        );
        let automatic = manager.automatic()?;
        let needed = next
            .changes
            .iter()
            .filter(|change| change.old.is_none() || automatic.contains(&change.name));
        let is_own = |name: &String| {
            to.declared
                .get(name)
                .is_some_and(|package| package.state == PackageState::Present)
        };
        next.automatic = Vec::from_iter(
            needed
                .map(|change| change.name.clone())
                .filter(|name| !is_own(name)),
        );
        let archives = manager.archives()?;
        let lacking = |side: fn(&PackageChange) -> &Option<String>| {
            let versions = next
                .changes
                .iter()
                .filter_map(|change| Some((&*change.name, side(change).as_deref()?)));
            Vec::from_iter(
                versions
                    .filter(|(name, version)| Archive::find(&archives, name, version).is_none()),
            )
        };
        manager.download(&lacking(|change| &change.new))?;
        manager.download_installed(&lacking(|change| &change.old))
    }

    /// An archive is kept while its version is installed, as the repository may drop it.
    fn tidy_and_check_space(
        &self,
        manager: &dyn Manager,
        next: &Transaction,
        last: Option<&Transaction>,
    ) -> Result<()> {
        let (installed, mut needed) = (manager.installed()?, 0);
        for archive in manager.archives()? {
            let is = |name: &str, version: &Option<String>| {
                name == archive.name && version.as_ref() == Some(&archive.version)
            };
            let mut changes = last
                .into_iter()
                .chain([next])
                .flat_map(|kept| &kept.changes);
            if next
                .changes
                .iter()
                .any(|change| is(&change.name, &change.new))
            {
                needed += archive.installed_bytes;
            } else if !changes.any(|change| is(&change.name, &change.old))
                && installed
                    .get(&archive.name)
                    .is_none_or(|versions| !versions.contains(&archive.version))
            {
                std::fs::remove_file(&archive.path).during("remove", archive.path.as_ref())?;
            }
        }
        let is_kernel = |name: &str| name.starts_with("linux-image-") || name == "kernel-core";
        if next
            .changes
            .iter()
            .any(|change| change.new.is_some() && is_kernel(&change.name))
            && self.has("/boot")
        {
            self.require_space("/boot", self.kernel_size())?;
        }
        self.require_space("/usr", needed)
    }

    /// A kernel and its initramfs are the two largest files in `/boot`.
    fn kernel_size(&self) -> u64 {
        let entries = std::fs::read_dir(self.real("/boot"))
            .into_iter()
            .flatten()
            .flatten();
        let mut sizes =
            Vec::from_iter(entries.filter_map(|entry| Some(entry.metadata().ok()?.len())));
        sizes.sort_unstable();
        sizes.iter().rev().take(2).sum()
    }

    fn require_space(&self, path: &str, needed: u64) -> Result<()> {
        let space = rustix::fs::statvfs(self.real(path)).during("measure", Path::new(path))?;
        let free = space.f_bavail.saturating_mul(space.f_frsize);
        match free < needed {
            true => Err(Error::Packages(format!(
                "{path} has {} MiB free, and the change needs {} MiB",
                free >> 20,
                needed.div_ceil(1 << 20)
            ))),
            false => Ok(()),
        }
    }

    /// Where the machine's own programs find one of its paths.
    fn real(&self, path: impl AsRef<Path>) -> PathBuf {
        self.disk
            .path()
            .iter()
            .chain(path.as_ref().iter().skip(1))
            .collect()
    }

    /// Carries out the change that was prepared for these packages.
    pub fn install_packages(&self, packages: &Packages) -> Result<()> {
        let mut stored = load(&self.disk, &self.state)?;
        if let Some(next) = stored.prepared.take_if(|next| next.to == packages.digest) {
            let added = next.changes.iter().filter(|change| {
                change.old.is_none() && packages.declared.contains_key(&change.name)
            });
            stored.added.extend(added.map(|change| change.name.clone()));
            stored.last = Some(next);
            self.put_shared(STATE_FILE, &stored)?;
        }
        let last = stored
            .last
            .clone()
            .filter(|last| last.to == packages.digest);
        let mut last = last.ok_or_else(|| Error::Missing(self.state.shared.join(STATE_FILE)))?;
        let marked = last.clone();
        if let Some(upgrade) = last.upgrade.as_mut().filter(|upgrade| !upgrade.is_done) {
            // A kubelet must never be newer than its API server, whenever the machine restarts.
            let others = Vec::from_iter(
                last.changes
                    .iter()
                    .filter(|change| change.name != "kubelet")
                    .cloned(),
            );
            self.commit_packages(&others, &marked, &mut stored)?;
            self.replace_files(
                last.files
                    .iter()
                    .filter(|file| file.path.ends_with("kubeadm")),
            )?;
            self.run_upgrade(upgrade)?;
            upgrade.is_done = true;
            stored.last = Some(last.clone());
            self.put_shared(STATE_FILE, &stored)?;
        }
        self.commit_packages(&last.changes, &last, &mut stored)?;
        self.replace_files(last.files.iter())?;
        if last
            .changes
            .iter()
            .any(|change| change.new.is_none() && stored.added.contains(&change.name))
        {
            stored.added.retain(|name| {
                last.changes
                    .iter()
                    .all(|change| change.name != *name || change.new.is_some())
            });
            self.put_shared(STATE_FILE, &stored)?;
        }
        Ok(())
    }

    /// Takes back the change that has led away from these packages, if one has. Returns a sentence on
    /// each thing that stays changed.
    pub fn restore_packages(&self, packages: &Packages) -> Result<Vec<String>> {
        let mut stored = load(&self.disk, &self.state)?;
        let Some(last) = stored
            .last
            .clone()
            .filter(|last| last.from == packages.digest)
        else {
            return Ok(Vec::new());
        };
        let (changes, lost) = last.way_back(self)?;
        self.replace_files(Vec::from_iter(last.files.iter().map(Replacement::reversed)).iter())?;
        self.commit_packages(&changes, &last, &mut stored)?;
        stored.added.retain(|name| {
            changes
                .iter()
                .all(|change| change.name != *name || change.new.is_some())
        });
        stored.last = None;
        self.put_shared(STATE_FILE, &stored)?;
        Ok(lost
            .into_iter()
            .chain(
                last.upgrade
                    .and_then(|upgrade| self.control_plane_state(&upgrade)),
            )
            .collect())
    }

    /// Makes those of the changes that the machine has yet to make.
    fn commit_packages(
        &self,
        changes: &[PackageChange],
        whole: &Transaction,
        stored: &mut Stored,
    ) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let manager = self.package_manager()?;
        let (archives, was_unfinished) = (manager.archives()?, stored.is_unfinished);
        let archive =
            |change: &PackageChange| Archive::find(&archives, &change.name, change.new.as_ref()?);
        let left = || -> Result<_> {
            let installed = manager.installed()?;
            let is_made = |change: &&PackageChange| match (&change.new, installed.get(&change.name))
            {
                (Some(new), Some(versions)) => versions.contains(new),
                (new, versions) => new.is_none() && versions.is_none(),
            };
            Ok(Vec::from_iter(
                changes.iter().filter(|change| !is_made(change)),
            ))
        };
        stored.is_unfinished = true;
        self.put_shared(STATE_FILE, stored)?;
        if was_unfinished {
            let removed = changes
                .iter()
                .filter(|change| change.new.is_none())
                .map(|change| &*change.name);
            manager.recover(
                &Vec::from_iter(changes.iter().filter_map(archive)),
                &Vec::from_iter(removed),
            )?;
        }
        let (removed, added): (Vec<_>, Vec<_>) =
            left()?.into_iter().partition(|change| change.new.is_none());
        if removed.len() + added.len() > 0 {
            let files = archives.iter().filter(|file| {
                added.iter().any(|change| {
                    change.name == file.name && change.new.as_ref() == Some(&file.version)
                })
            });
            manager.commit(
                &Vec::from_iter(files),
                &Vec::from_iter(removed.iter().map(|change| &*change.name)),
            )?;
        }
        manager.finish(changes, &whole.held, &whole.automatic)?;
        let left = left()?;
        if !left.is_empty() {
            return Err(Error::Packages(format!(
                "the package manager has not made these changes: {}",
                first_few(left, NAMED, ", ")
            )));
        }
        stored.is_unfinished = false;
        self.put_shared(STATE_FILE, stored)
    }
}
