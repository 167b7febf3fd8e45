//! What is asked of apt and of dnf. Each uses the machine's repositories and the config's, with
//! lists of its own, so that no other program sees the config's or moves their packages.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use millwright_api::packages::{Repository, Versions};

use super::PackageChange;
use super::apt::Apt;
use super::dnf::Dnf;
use crate::Host;
use crate::error::{During, Error, Result, refuse};
use crate::refusal::Reason;
use crate::tools::{SHORT_TIMEOUT, Tools};

/// apt downloads as a user of its own, who could not enter our private state.
const HOME: &str = "/var/lib/millwright-packages";
/// For a download of lists, and for the solver.
pub(super) const QUERY_TIMEOUT: Duration = Duration::from_secs(300);
pub(super) const INSTALL_TIMEOUT: Duration = Duration::from_secs(1800);

/// By name, a package's versions. Only a kernel has several installed.
pub(super) type Catalogue = BTreeMap<String, Vec<String>>;

/// A package's file that we keep.
pub(super) struct Archive {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) installed_bytes: u64,
    pub(super) path: String,
}

impl Archive {
    pub(super) fn find<'a>(all: &'a [Self], name: &str, version: &str) -> Option<&'a Self> {
        all.iter()
            .find(|archive| archive.name == name && archive.version == version)
    }
}

pub(super) trait Manager {
    /// The packages that are wholly installed.
    fn installed(&self) -> Result<Catalogue>;
    /// Those that the administrator keeps from changing.
    fn held(&self) -> Result<BTreeSet<String>>;
    /// Those that were installed only because another needs them, if a change forgets that.
    fn automatic(&self) -> Result<BTreeSet<String>>;
    fn is_older(&self, version: &str, than: &str) -> bool;
    /// Fetches the lists of the machine's repositories and of these, and checks their signatures.
    fn refresh(&self, repositories: &[Repository]) -> Result<()>;
    /// What the repositories have of these.
    fn offered(&self, names: &[&str]) -> Result<Catalogue>;
    /// The versions that mend the security of installed packages. Some may be no newer than those.
    fn security_updates(&self) -> Result<Catalogue>;
    /// The argument for one version of a package.
    fn argument(&self, name: &str, version: &str) -> String;
    /// What it would take to install and to remove these: the new versions, and the names that go.
    fn solve(&self, install: &[String], remove: &[&str]) -> Result<(Versions, Vec<String>)>;
    /// Adds these to the archives.
    fn download(&self, packages: &[(&str, &str)]) -> Result<()>;
    /// The same for versions that are installed, as far as they can be had.
    fn download_installed(&self, packages: &[(&str, &str)]) -> Result<()>;
    fn archives(&self) -> Result<Vec<Archive>>;
    /// Fails if a change could not begin now.
    fn check(&self) -> Result<()>;
    /// Mends what a change has left half done, in the direction of these archives and removals.
    fn recover(&self, install: &[&Archive], remove: &[&str]) -> Result<()>;
    /// Changes the machine, with no network.
    fn commit(&self, install: &[&Archive], remove: &[&str]) -> Result<()>;
    /// Does what [`Self::commit`] has left of these changes.
    fn finish(
        &self,
        changes: &[PackageChange],
        held: &[String],
        automatic: &[String],
    ) -> Result<()>;
}

/// The machine's programs, and the folder in which they work for us.
pub(super) struct Workspace<'a> {
    pub(super) host: &'a Host,
    tools: &'a dyn Tools,
    /// The words of a program that has found another's lock.
    locked: &'static [&'static str],
}

impl Host {
    pub(super) fn package_manager(&self) -> Result<Box<dyn Manager + '_>> {
        let Some(tools) = self.tools.as_deref() else {
            return refuse(Reason::NoPrograms);
        };
        let workspace = |locked| Workspace {
            host: self,
            tools,
            locked,
        };
        match () {
            () if self.has("/run/ostree-booted") => refuse(Reason::PackagesOfAnImage),
            () if self.has("/usr/bin/apt-get") && self.has("/var/lib/dpkg/status") => {
                Ok(Box::new(Apt::new(workspace(super::apt::LOCKED))?))
            }
            () if self.has("/usr/bin/dnf") => Ok(Box::new(Dnf(workspace(super::dnf::LOCKED)))),
            () => refuse(Reason::NoPackageManager),
        }
    }
}

impl Workspace<'_> {
    /// A folder of ours, which is made if need be.
    pub(super) fn folder(&self, name: &str) -> Result<String> {
        let path = Path::new(HOME).join(name);
        self.host
            .make_directory(&crate::overlay::Overlay::new(&self.host.disk).follow(&path)?)?;
        Ok(self.host.real(path).display().to_string())
    }

    /// Returns the file's path.
    pub(super) fn write(&self, folder: &str, name: &str, text: &str, mode: u32) -> Result<String> {
        let path = format!("{}/{name}", self.folder(folder)?);
        let file = fs::OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(mode)
            .open(&path);
        file.and_then(|mut file| file.write_all(text.as_bytes()))
            .during("write", path.as_ref())?;
        Ok(path)
    }

    /// Runs a program that changes the machine. A package's script may print anything, so its
    /// output stays apart from the error.
    pub(super) fn change(&self, argv: &[&str]) -> Result<String> {
        self.run(argv, INSTALL_TIMEOUT)
    }

    /// Runs one that does not. An error has its own words.
    pub(super) fn ask(&self, argv: &[&str], limit: Duration) -> Result<String> {
        self.run(argv, limit).map_err(in_its_words)
    }

    fn run(&self, argv: &[&str], limit: Duration) -> Result<String> {
        self.tools.run(argv, limit).map_err(|error| {
            match self
                .locked
                .iter()
                .any(|words| error.output().contains(words))
            {
                true => Error::PackagesLocked(error.output().into()),
                false => error,
            }
        })
    }

    /// The archives in a folder. `query` prints a file's name, version and size in such units.
    pub(super) fn archives(
        &self,
        folder: &str,
        suffix: &str,
        query: &[&str],
        unit: u64,
    ) -> Result<Vec<Archive>> {
        let read = |path: PathBuf| {
            let path = path.to_str().filter(|path| path.ends_with(suffix))?;
            let printed = self.run(&[query, &[path]].concat(), SHORT_TIMEOUT).ok()?;
            let mut words = printed.split_whitespace();
            Some(Archive {
                name: words.next()?.into(),
                version: words.next()?.trim_start_matches("0:").into(),
                installed_bytes: words
                    .next()
                    .and_then(|size| size.parse::<u64>().ok())
                    .unwrap_or_default()
                    .saturating_mul(unit),
                path: path.into(),
            })
        };
        let entries = fs::read_dir(folder).during("read", folder.as_ref())?;
        Ok(entries
            .flatten()
            .filter_map(|entry| read(entry.path()))
            .collect())
    }

    /// Moves finished downloads among the archives, so that a crash leaves no part of one there.
    pub(super) fn keep(&self, downloads: &[Archive]) -> Result<()> {
        let folder = PathBuf::from(self.folder("archives")?);
        for Archive { path, .. } in downloads {
            let path = Path::new(path);
            let kept = folder.join(path.file_name().unwrap_or_default());
            (fs::File::open(path)
                .and_then(|file| file.sync_all())
                .and_then(|()| fs::rename(path, kept)))
            .during("keep", path)?;
        }
        Ok(())
    }

    /// The folder for downloads, empty.
    pub(super) fn downloads(&self) -> Result<String> {
        let folder = self.folder("downloads")?;
        fs::remove_dir_all(&folder).during("remove", folder.as_ref())?;
        self.folder("downloads")
    }
}

/// The error of a program whose output holds nothing of the config's files.
pub(crate) fn in_its_words(error: Error) -> Error {
    match &error {
        Error::Tool {
            command, output, ..
        } if !output.is_empty() => Error::Packages(format!(
            "{} says: {output}",
            command.split(' ').next().unwrap_or_default()
        )),
        _ => error,
    }
}

/// Reads lines of a name and a version.
pub(super) fn catalogue<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Catalogue {
    let mut all = Catalogue::new();
    for (name, version) in pairs {
        let (versions, version) = (
            all.entry(name.trim().into()).or_default(),
            version.trim().trim_start_matches("0:").to_owned(),
        );
        versions.extend((!versions.contains(&version)).then_some(version));
    }
    all
}
