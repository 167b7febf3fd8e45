//! Which packages a machine must change, to have what a config declares in the pool's versions.
//!
//! A version that the pool has resolved is the least that a machine is to have, and only a declared
//! one takes a package back. Nothing is removed, and nothing held or vital changed, unless it is named.

use std::collections::{BTreeMap, BTreeSet};

use millwright_api::node_info::NodeInfo;
use millwright_api::packages::{
    PackageState, Versions, is_package_name, is_package_version, is_version,
};
use millwright_render::packages::Packages;

use super::PackageChange;
use super::manager::{Archive, Catalogue, Manager};
use crate::error::{Error, Result};

/// How the names of the kubelet's and the runtimes' packages begin.
const VITAL: [&str; 13] = [
    "kubelet",
    "kubeadm",
    "kubectl",
    "kubernetes",
    "cri-tools",
    "cri-o",
    "containerd",
    "runc",
    "crun",
    "docker",
    "moby",
    "k3s",
    "rke2",
];
/// A dependency's version may bring dependencies of its own.
const MOST_ROUNDS: usize = 5;

/// By name, the version to install, if it matters.
type Wanted = BTreeMap<String, Option<String>>;

pub(super) struct Solver<'a> {
    manager: &'a dyn Manager,
    packages: &'a Packages,
    installed: Catalogue,
    held: BTreeSet<String>,
    /// What the pool has for this platform.
    resolved: Versions,
    updates: Versions,
}

impl<'a> Solver<'a> {
    pub(super) fn new(
        manager: &'a dyn Manager,
        packages: &'a Packages,
        info: &NodeInfo,
    ) -> Result<Self> {
        let [resolved, updates] = [&packages.versions, &packages.updates]
            .map(|all| all.get(&info.platform()).cloned().unwrap_or_default());
        Ok(Self {
            installed: manager.installed()?,
            held: manager.held()?,
            manager,
            packages,
            resolved,
            updates,
        })
    }

    pub(super) fn is_held(&self, name: &str) -> bool {
        self.held.contains(name)
    }

    fn current(&self, name: &str) -> Option<&String> {
        self.installed.get(name)?.last()
    }

    fn declared_version(&self, name: &str) -> Option<&String> {
        self.packages.declared.get(name)?.version.as_ref()
    }

    /// Whether it is installed, and only a declared version may change it.
    fn is_protected(&self, name: &str) -> bool {
        let is_vital = VITAL.iter().any(|vital| {
            name.strip_prefix(vital)
                .is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
        });
        self.installed.contains_key(name) && (is_vital || self.is_held(name))
    }

    fn newest<'v>(&self, versions: impl IntoIterator<Item = &'v String>) -> Option<&'v String> {
        versions.into_iter().reduce(|best, next| {
            if self.manager.is_older(best, next) {
                next
            } else {
                best
            }
        })
    }

    /// The version that the package gets if it is installed or changed.
    fn version(&self, name: &str) -> Option<&String> {
        let resolved = self.resolved.get(name);
        match self.declared_version(name) {
            Some(declared) => resolved
                .filter(|version| is_version(version, declared))
                .or(Some(declared)),
            None => self.newest(resolved.into_iter().chain(self.updates.get(name))),
        }
    }

    fn must_change(&self, name: &str) -> bool {
        match (self.installed.get(name), self.version(name)) {
            (Some(all), Some(wanted)) if self.declared_version(name).is_some() => {
                !all.iter().any(|version| is_version(version, wanted))
            }
            (Some(all), Some(wanted)) => {
                !self.is_protected(name)
                    && all
                        .iter()
                        .all(|version| self.manager.is_older(version, wanted))
            }
            (Some(_), None) => false,
            (None, _) => self
                .packages
                .declared
                .get(name)
                .is_some_and(|package| package.state == PackageState::Present),
        }
    }

    fn is_absent(&self, name: &str) -> bool {
        self.packages
            .declared
            .get(name)
            .is_some_and(|package| package.state == PackageState::Absent)
    }

    /// `added` are the packages that earlier configs have brought. With `is_lenient`, a resolved
    /// version that no repository has any more gives way to the newest.
    pub(super) fn changes(
        &self,
        added: &BTreeSet<String>,
        is_lenient: bool,
    ) -> Result<Vec<PackageChange>> {
        let wanted = self.wanted();
        if !wanted.is_empty() {
            self.manager.refresh(&self.packages.repositories)?;
        }
        let withdrawn = added
            .iter()
            .filter(|name| !self.packages.declared.contains_key(*name));
        let withdrawn = Vec::from_iter(
            withdrawn
                .filter(|name| self.current(name).is_some() && !self.is_protected(name))
                .map(String::as_str),
        );
        // What something else has come to need stays.
        let with_removals = (!withdrawn.is_empty())
            .then(|| self.solve(wanted.clone(), &withdrawn, is_lenient).ok());
        with_removals
            .flatten()
            .map_or_else(|| self.solve(wanted, &[], is_lenient), Ok)
    }

    fn wanted(&self) -> Wanted {
        let names = self.packages.declared.keys().chain(self.updates.keys());
        let names = names.filter(|name| !self.is_absent(name) && self.must_change(name));
        names
            .map(|name| (name.clone(), self.version(name).cloned()))
            .collect()
    }

    fn solve(
        &self,
        mut wanted: Wanted,
        withdrawn: &[&str],
        is_lenient: bool,
    ) -> Result<Vec<PackageChange>> {
        let absent = self
            .installed
            .keys()
            .map(String::as_str)
            .filter(|name| self.is_absent(name));
        let remove = Vec::from_iter(absent.chain(withdrawn.iter().copied()));
        if wanted.is_empty() && remove.is_empty() {
            return Ok(Vec::new());
        }
        for _ in 0..MOST_ROUNDS {
            let (installs, removals) = self
                .manager
                .solve(&self.arguments(&wanted, is_lenient)?, &remove)?;
            let others = installs
                .iter()
                .filter(|(name, _)| !wanted.contains_key(*name))
                .filter_map(|(name, version)| {
                    let proven = self
                        .version(name)
                        .filter(|proven| !is_version(version, proven))?;
                    let is_past = self
                        .current(name)
                        .is_some_and(|current| !self.manager.is_older(current, proven));
                    (!is_past).then(|| (name.clone(), Some(proven.clone())))
                });
            match Wanted::from_iter(others) {
                others if others.is_empty() => {
                    return self.checked(&wanted, &remove, installs, removals);
                }
                others => wanted.extend(others),
            }
        }
        Err(Error::Packages(
            "the pool's versions of the dependencies do not fit together".into(),
        ))
    }

    /// An unknown name or version is passed on, for the tool to say what is wrong.
    fn arguments(&self, wanted: &Wanted, is_lenient: bool) -> Result<Vec<String>> {
        let offered = self
            .manager
            .offered(&Vec::from_iter(wanted.keys().map(String::as_str)))?;
        let archives = self.manager.archives()?;
        let argument = |(name, version): (&String, &Option<String>)| {
            let Some(version) = version else {
                return Ok(name.clone());
            };
            let fitting = offered
                .get(name)
                .into_iter()
                .flatten()
                .filter(|other| is_version(other, version));
            match (
                self.newest(fitting),
                Archive::find(&archives, name, version),
            ) {
                (Some(exact), _) => Ok(self.manager.argument(name, exact)),
                (None, Some(archive)) => Ok(archive.path.clone()),
                _ if self.declared_version(name) == Some(version) => {
                    Ok(self.manager.argument(name, version))
                }
                _ if is_lenient && self.declared_version(name).is_none() => Ok(name.clone()),
                _ => Err(Error::Packages(format!(
                    "no repository has {name} {version} any more, which is the pool's version; `millwright rollout refresh` looks up another"
                ))),
            }
        };
        wanted.iter().map(argument).collect()
    }

    fn checked(
        &self,
        wanted: &Wanted,
        remove: &[&str],
        mut installs: Versions,
        removals: Vec<String>,
    ) -> Result<Vec<PackageChange>> {
        installs.retain(|name, version| {
            self.installed
                .get(name)
                .is_none_or(|all| !all.contains(version))
        });
        let fault = (wanted.keys().find(|name| !installs.contains_key(*name)))
            .map(|name| format!("{name} is not the own name of a package that can be installed"))
            .or_else(|| {
                let name = removals.iter().find(|name| !remove.contains(&name.as_str()))?;
                Some(format!("the change would remove {name}; if that is meant, declare it as Absent"))
            })
            .or_else(|| {
                let is_pinned = |name, version| self.declared_version(name).is_some_and(|declared| !is_version(version, declared));
                let (name, version) = installs.iter().find(|(name, version)| self.is_absent(name) || (is_pinned(name, version) && !wanted.contains_key(*name)) || (self.is_protected(name) && !wanted.contains_key(*name)))?;
                Some(format!("the change would install {name} {version}; if that is meant, declare that version"))
            });
        let sides = installs
            .into_iter()
            .map(|(name, version)| (name, Some(version)))
            .chain(removals.into_iter().map(|name| (name, None)));
        let changes = sides.map(|(name, new)| PackageChange {
            old: self.current(&name).cloned(),
            name,
            new,
        });
        fault.map_or(Ok(changes.collect()), |fault| Err(Error::Packages(fault)))
    }

    /// The versions that this machine would end with, as far as others could get them too.
    pub(super) fn resolve(mut self) -> Result<Versions> {
        self.resolved.clear();
        self.updates.clear();
        self.manager.refresh(&self.packages.repositories)?;
        let names = Vec::from_iter(
            self.packages
                .declared
                .keys()
                .map(String::as_str)
                .filter(|name| !self.is_absent(name)),
        );
        let offered = self.manager.offered(&names)?;
        let kept = names.iter().filter_map(|name| {
            let (current, offered) = (self.current(name)?, offered.get(*name)?);
            let fitting = offered.iter().filter(|version| {
                self.declared_version(name)
                    .is_none_or(|declared| is_version(version, declared))
            });
            let version = fitting
                .clone()
                .find(|version| *version == current)
                .or_else(|| self.newest(fitting))?;
            Some(((*name).to_owned(), version.clone()))
        });
        let mut versions = Versions::from_iter(kept);
        versions.extend(
            self.solve(self.wanted(), &[], false)?
                .into_iter()
                .filter_map(|change| Some((change.name, change.new?))),
        );
        Ok(versions)
    }

    pub(super) fn security_updates(&self) -> Result<Versions> {
        self.manager.refresh(&self.packages.repositories)?;
        let offered = self.manager.security_updates()?;
        let updates = offered.iter().filter_map(|(name, versions)| {
            let newest = self
                .newest(versions)
                .filter(|version| is_package_name(name) && is_package_version(version))?;
            let is_free = !self.is_protected(name) && self.declared_version(name).is_none();
            (is_free && self.manager.is_older(self.current(name)?, newest))
                .then(|| (name.clone(), newest.clone()))
        });
        let (updates, mut fitting) = (Vec::from_iter(updates), Wanted::new());
        match self.add_fitting(&updates, &mut fitting) {
            Err(error) if fitting.is_empty() => Err(error),
            _ => Ok(updates
                .into_iter()
                .filter(|(name, _)| fitting.contains_key(name))
                .collect()),
        }
    }

    /// Adds those of the updates that can be installed, and returns why one cannot. It would
    /// otherwise hold up every later change of the pool.
    fn add_fitting(&self, updates: &[(String, String)], fitting: &mut Wanted) -> Result<()> {
        let mut all = fitting.clone();
        all.extend(
            updates
                .iter()
                .map(|(name, version)| (name.clone(), Some(version.clone()))),
        );
        match self.solve(all.clone(), &[], false) {
            Ok(_) => *fitting = all,
            Err(error) if updates.len() < 2 => return Err(error),
            Err(_) => {
                let (first, second) = updates.split_at(updates.len() / 2);
                self.add_fitting(first, fitting)
                    .and(self.add_fitting(second, fitting))?;
            }
        }
        Ok(())
    }
}
