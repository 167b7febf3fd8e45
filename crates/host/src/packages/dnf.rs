//! dnf and rpm. dnf prints no plan that a program could read, so a plan is what it downloads.

use std::collections::BTreeSet;

use millwright_api::packages::{PackageManager, Repository, Versions};

use super::PackageChange;
use super::manager::{
    Archive, Catalogue, INSTALL_TIMEOUT, Manager, QUERY_TIMEOUT, Workspace, catalogue,
};
use crate::error::{Error, Result};
use crate::tools::SHORT_TIMEOUT;

pub(super) const LOCKED: &[&str] = &[
    "already locked by",
    "can't create transaction lock",
    "Failed to obtain rpm transaction lock",
];
const SHOW: [&str; 5] = [
    "rpm",
    "--query",
    "--nosignature",
    "--queryformat=%{NAME} %{EVR} %{SIZE}",
    "--package",
];
/// The machine's repositories may exclude the kubelet, as kubeadm's manual has them do.
const ANY_PACKAGE: &str = "--setopt=disable_excludes=all";

pub(super) struct Dnf<'a>(pub(super) Workspace<'a>);

impl Dnf<'_> {
    fn command(&self, words: &[&str]) -> Result<Vec<String>> {
        let own = self.0.host.real("/etc/yum.repos.d");
        let options = [
            format!(
                "--setopt=reposdir={},{}",
                own.display(),
                self.0.folder("dnf/repositories")?
            ),
            format!("--setopt=cachedir={}", self.0.folder("dnf/cache")?),
        ];
        let fixed = [
            "--assumeyes",
            "--quiet",
            "--setopt=exit_on_lock=true",
            "--setopt=install_weak_deps=false",
            "--setopt=*.skip_if_unavailable=false",
        ];
        let words = ["dnf", words[0]]
            .into_iter()
            .chain(fixed)
            .chain(options.iter().map(String::as_str))
            .chain(words[1..].iter().copied());
        Ok(words.map(String::from).collect())
    }

    fn ask(&self, words: &[&str], limit: std::time::Duration) -> Result<String> {
        self.0.ask(
            &Vec::from_iter(self.command(words)?.iter().map(String::as_str)),
            limit,
        )
    }

    fn list(&self, words: &[&str]) -> Result<Catalogue> {
        let printed = self.ask(
            &[&["repoquery", "--queryformat=%{name} %{evr}\\n"], words].concat(),
            QUERY_TIMEOUT,
        )?;
        Ok(catalogue(
            printed.lines().filter_map(|line| line.split_once(' ')),
        ))
    }

    /// The installed packages that these would take the place of.
    fn obsoleted(&self, new: &Versions) -> Result<BTreeSet<String>> {
        let (archives, installed) = (self.archives()?, self.installed()?);
        let files = new
            .iter()
            .filter_map(|(name, version)| Some(&*Archive::find(&archives, name, version)?.path));
        let mut names = BTreeSet::new();
        for file in files {
            for rule in self
                .0
                .ask(
                    &[
                        "rpm",
                        "--query",
                        "--nosignature",
                        "--obsoletes",
                        "--package",
                        file,
                    ],
                    SHORT_TIMEOUT,
                )?
                .lines()
            {
                let name = rule.split(' ').next().unwrap_or_default();
                // The rule may be for older versions alone.
                if installed.contains_key(name)
                    && !new.contains_key(name)
                    && self
                        .list(&["--installed", &format!("--whatprovides={rule}")])?
                        .contains_key(name)
                {
                    names.insert(name.into());
                }
            }
        }
        Ok(names)
    }

    /// Removes those of these that are installed.
    fn erase(&self, names: &[&str]) -> Result<()> {
        let installed = self.installed()?;
        match Vec::from_iter(
            names
                .iter()
                .copied()
                .filter(|name| installed.contains_key(*name)),
        ) {
            names if names.is_empty() => Ok(()),
            names => self
                .0
                .change(&[&["rpm", "--erase"], &names[..]].concat())
                .map(drop),
        }
    }

    /// Returns the name and the version of each package that it has downloaded, once its signature has passed.
    fn fetch(&self, verb: &str, operands: &[&str]) -> Result<Versions> {
        let folder = self.0.downloads()?;
        let words = [
            verb,
            "--downloadonly",
            &format!("--setopt=destdir={folder}"),
            ANY_PACKAGE,
        ];
        self.ask(&[&words, operands].concat(), INSTALL_TIMEOUT)?;
        let archives = self.0.archives(&folder, ".rpm", &SHOW, 1)?;
        self.0.keep(&archives)?;
        Ok(archives
            .into_iter()
            .map(|archive| (archive.name, archive.version))
            .collect())
    }
}

/// A new kernel is installed beside the old ones.
fn is_kernel(name: &str) -> bool {
    name == "kernel" || name.starts_with("kernel-")
}

impl Manager for Dnf<'_> {
    fn installed(&self) -> Result<Catalogue> {
        let printed = self.0.ask(
            &["rpm", "--query", "--all", "--queryformat=%{NAME} %{EVR}\\n"],
            QUERY_TIMEOUT,
        )?;
        let mut installed = catalogue(printed.lines().filter_map(|line| line.split_once(' ')));
        installed.remove("gpg-pubkey");
        for versions in installed.values_mut() {
            versions
                .sort_by(|one, other| self.is_older(other, one).cmp(&self.is_older(one, other)));
        }
        Ok(installed)
    }

    fn held(&self) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::new())
    }

    fn automatic(&self) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::new())
    }

    fn is_older(&self, version: &str, than: &str) -> bool {
        let are_plain = [version, than]
            .into_iter()
            .all(millwright_api::packages::is_package_version);
        let compare = format!("--eval=%{{lua:print(rpm.vercmp('{version}', '{than}'))}}");
        are_plain
            && version != than
            && self
                .0
                .ask(&["rpm", &compare], SHORT_TIMEOUT)
                .is_ok_and(|order| order == "-1")
    }

    fn refresh(&self, repositories: &[Repository]) -> Result<()> {
        let mut text = String::new();
        for Repository { name, url, key, .. } in repositories
            .iter()
            .filter(|repository| repository.type_ == PackageManager::Dnf)
        {
            let key = self.0.write("keys", &format!("{name}.asc"), key, 0o644)?;
            text += &format!(
                "[millwright-{name}]\nname={name}\nbaseurl={url}\ngpgcheck=1\ngpgkey=file://{key}\n"
            );
        }
        self.0
            .write("dnf/repositories", "millwright.repo", &text, 0o644)?;
        self.ask(&["makecache", "--refresh"], QUERY_TIMEOUT)
            .map(drop)
    }

    fn offered(&self, names: &[&str]) -> Result<Catalogue> {
        match names {
            [] => Ok(Catalogue::new()),
            _ => self.list(&[&["--available", ANY_PACKAGE], names].concat()),
        }
    }

    fn security_updates(&self) -> Result<Catalogue> {
        self.list(&["--upgrades", "--security"])
    }

    fn argument(&self, name: &str, version: &str) -> String {
        format!("{name}-{version}")
    }

    fn solve(&self, install: &[String], remove: &[&str]) -> Result<(Versions, Vec<String>)> {
        let mut removed = Vec::from_iter(remove.iter().map(|name| (*name).to_owned()));
        if !remove.is_empty() {
            self.0.ask(
                &[&["rpm", "--erase", "--test"], remove].concat(),
                QUERY_TIMEOUT,
            )?;
        }
        if install.is_empty() {
            return Ok((Versions::new(), removed));
        }
        let fetched = self.fetch(
            "install",
            &Vec::from_iter(install.iter().map(String::as_str)),
        )?;
        removed.extend(
            self.obsoleted(&fetched)?
                .into_iter()
                .filter(|name| !remove.contains(&name.as_str())),
        );
        Ok((fetched, removed))
    }

    /// To solve was to download.
    fn download(&self, _: &[(&str, &str)]) -> Result<()> {
        Ok(())
    }

    fn download_installed(&self, packages: &[(&str, &str)]) -> Result<()> {
        let offered = self.offered(&Vec::from_iter(packages.iter().map(|package| package.0)))?;
        let offered = packages.iter().filter(|(name, version)| {
            offered
                .get(*name)
                .is_some_and(|all| all.iter().any(|other| other == version))
        });
        match Vec::from_iter(offered.map(|(name, version)| self.argument(name, version))) {
            arguments if arguments.is_empty() => Ok(()),
            arguments => self
                .fetch(
                    "reinstall",
                    &Vec::from_iter(arguments.iter().map(String::as_str)),
                )
                .map(drop),
        }
    }

    fn archives(&self) -> Result<Vec<Archive>> {
        self.0
            .archives(&self.0.folder("archives")?, ".rpm", &SHOW, 1)
    }

    /// Its lock is held only for moments, and the install waits for it.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// rpm may have left both versions in its database, or a script unrun, and does not say which.
    fn recover(&self, install: &[&Archive], _: &[&str]) -> Result<()> {
        let files = Vec::from_iter(
            install
                .iter()
                .filter(|archive| !is_kernel(&archive.name))
                .map(|archive| &*archive.path),
        );
        match (!files.is_empty()).then(|| {
            self.0.change(
                &[
                    &["rpm", "--upgrade", "--replacepkgs", "--oldpackage"],
                    &files[..],
                ]
                .concat(),
            )
        }) {
            Some(Err(error @ Error::PackagesLocked(_))) => Err(error),
            _ => Ok(()),
        }
    }

    /// dnf may remove nothing. What goes may be in the way of the new, or needed by the old.
    fn commit(&self, install: &[&Archive], remove: &[&str]) -> Result<()> {
        if !install.is_empty() {
            if let Err(error @ Error::PackagesLocked(_)) = self.erase(remove) {
                return Err(error);
            }
            let files = install.iter().map(|archive| &*archive.path);
            let argv = self.command(&Vec::from_iter(
                ["install", "--disablerepo=*", ANY_PACKAGE]
                    .into_iter()
                    .chain(files),
            ))?;
            self.0
                .change(&Vec::from_iter(argv.iter().map(String::as_str)))?;
        }
        self.erase(remove)
    }

    /// To go back from a kernel is to remove it.
    fn finish(&self, changes: &[PackageChange], _: &[String], _: &[String]) -> Result<()> {
        let installed = self.installed()?;
        let newer = changes.iter().filter_map(|change| {
            let (old, new) = change.old.as_ref().zip(change.new.as_ref())?;
            (installed.get(&change.name)?.contains(old) && self.is_older(new, old))
                .then(|| self.argument(&change.name, old))
        });
        match Vec::from_iter(newer) {
            names if names.is_empty() => Ok(()),
            names => self
                .0
                .change(&Vec::from_iter(
                    ["rpm", "--erase"]
                        .into_iter()
                        .chain(names.iter().map(String::as_str)),
                ))
                .map(drop),
        }
    }
}
