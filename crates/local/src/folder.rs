//! A cluster's folder. It holds keys, so it is private; and it is ours only if it has the lock file.

use std::fs::{self, DirBuilder, File};
use std::net::Ipv4Addr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::At;
use crate::image::Image;
use crate::{Error, Result};

const LOCK: &str = "millwright-local.lock";

/// The version of [`Record`], of the folder's layout and of the supervisor's protocol.
pub(crate) const VERSION: u32 = 2;

/// What was settled when a cluster started.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Record {
    pub(crate) version: u32,
    /// Where the API server and the config server listen, as nodes see it.
    pub(crate) address: Ipv4Addr,
    pub(crate) tools: PathBuf,
    pub(crate) controller_args: Vec<String>,
    pub(crate) has_server: bool,
    pub(crate) has_machine_set: bool,
    /// How many control plane nodes there are, if kubeadm has made the cluster.
    #[serde(default)]
    pub(crate) control_planes: Option<u8>,
    /// Present when the nodes are real.
    pub(crate) containers: Option<Containers>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Containers {
    pub(crate) image: Image,
    pub(crate) cgroup_mount: PathBuf,
    pub(crate) cgroup: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn new(dir: &Path) -> Result<Self> {
        Ok(Self(std::path::absolute(dir).at("resolve", dir)?))
    }

    pub(crate) fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.join(path)
    }

    /// Every process of the cluster holds this file's lock, so it is free only when all are gone.
    pub(crate) fn lock(&self) -> PathBuf {
        self.join(LOCK)
    }

    /// The process that started the cluster holds this file's lock.
    pub(crate) fn owner_lock(&self) -> PathBuf {
        self.join("tether.lock")
    }

    pub(crate) fn binary(&self) -> PathBuf {
        self.join("bin/millwright")
    }

    /// What real nodes have as `millwright`: the agent's own program, if one came with it.
    pub(crate) fn node_binary(&self) -> PathBuf {
        let agent = self.join("bin/millwright-agent");
        if agent.exists() { agent } else { self.binary() }
    }

    /// The container image of a kubeadm cluster's own copy of millwright.
    pub(crate) fn millwright_image(&self) -> PathBuf {
        self.join("millwright.tar")
    }

    pub(crate) fn ca_certificate(&self) -> PathBuf {
        self.join("pki/ca.crt")
    }

    /// The administrator's, for use from the host.
    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.join("kubeconfig")
    }

    pub(crate) fn kubeconfig_of(&self, user: &str) -> PathBuf {
        self.join(format!("pki/{user}.kubeconfig"))
    }

    pub(crate) fn log(&self, part: &str) -> PathBuf {
        self.join(format!("logs/{part}.log"))
    }

    /// Exists when the part has ended unasked, and says why.
    pub(crate) fn failure(&self, part: &str) -> PathBuf {
        self.join("failures").join(part)
    }

    pub(crate) fn node(&self, name: &str) -> PathBuf {
        self.join("nodes").join(name)
    }

    pub(crate) fn is_running(&self) -> bool {
        File::open(self.lock()).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// Takes the folder for a new cluster, clears out a dead one, and returns the held lock.
    pub(crate) fn claim(&self) -> Result<File> {
        if self.0.to_string_lossy().contains(':') {
            let dir = self.0.display();
            return Err(Error::Refused(format!(
                "{dir} cannot hold a cluster: KUBECONFIG would split its name at the colon"
            )));
        }
        make_private(&self.0)?;
        let lock = self.lock();
        if !lock.exists() && !names_in(&self.0).is_empty() {
            let dir = self.0.display();
            return Err(Error::Refused(format!(
                "{dir} is not empty, and holds no local cluster"
            )));
        }
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&lock)
            .at("open", &lock)?;
        file.try_lock()
            .map_err(|_| Error::AlreadyRunning(self.0.clone()))?;
        rustix::fs::chmod(&self.0, rustix::fs::Mode::RWXU).at("restrict", &self.0)?;
        for path in names_in(&self.0)
            .iter()
            .filter(|name| *name != LOCK)
            .map(|name| self.join(name))
        {
            let removed = if path.is_dir() {
                fs::remove_dir_all(&path)
            } else {
                fs::remove_file(&path)
            };
            removed.at("remove", &path)?;
        }
        ["bin", "logs"]
            .iter()
            .try_for_each(|dir| make_private(&self.join(dir)))?;
        Ok(file)
    }

    pub(crate) fn save(&self, record: &Record) -> Result<()> {
        write(
            &self.join("cluster.json"),
            serde_json::to_vec_pretty(record)?,
        )
    }

    pub(crate) fn load(&self) -> Result<Record> {
        let record: serde_json::Value = serde_json::from_str(&read(&self.join("cluster.json"))?)?;
        if record["version"] != VERSION {
            let advice = "another version of millwright started this cluster; `millwright local down` stops it";
            return Err(Error::Refused(advice.into()));
        }
        Ok(serde_json::from_value(record)?)
    }
}

/// The folder of the cluster that `millwright local` uses unless told otherwise.
pub fn default_dir() -> Result<PathBuf> {
    Ok(user_dir("XDG_STATE_HOME", ".local/state")?.join("local"))
}

/// millwright's folder in one of the user's base directories.
pub(crate) fn user_dir(variable: &str, in_home: &str) -> Result<PathBuf> {
    let base = std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute());
    let base = base.or_else(|| Some(std::env::home_dir()?.join(in_home)));
    let base = base.ok_or_else(|| Error::Refused(format!("neither HOME nor {variable} is set")))?;
    Ok(base.join("millwright"))
}

pub(crate) fn make_private(dir: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .at("create", dir)
}

/// The names in a folder, sorted. A missing folder has none.
pub(crate) fn names_in(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    names.sort();
    names
}

pub(crate) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).at("read", path)
}

/// Writes a file, and the folders above it, so that a reader sees all of it or none.
pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent).at("create", parent)?;
    let partial = path.with_added_extension("partial");
    fs::write(&partial, contents)
        .and_then(|()| fs::rename(&partial, path))
        .at("write", path)
}

/// A fresh random UUID.
pub(crate) fn uuid() -> Result<String> {
    Ok(read(Path::new("/proc/sys/kernel/random/uuid"))?
        .trim()
        .into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_with_other_files_is_neither_taken_nor_removed() {
        let dir = tempfile::tempdir().unwrap();
        write(&dir.path().join("thesis"), "mine").unwrap();
        let error = Folder(dir.path().into()).claim().unwrap_err();
        assert!(error.to_string().contains("is not empty"), "{error}");
        assert!(!crate::down(dir.path()).unwrap());
        assert_eq!(names_in(dir.path()), ["thesis"]);
    }

    #[test]
    fn a_folder_that_kubeconfig_cannot_name_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let error = Folder(dir.path().join("a:b")).claim().unwrap_err();
        assert!(error.to_string().contains("colon"), "{error}");
        assert!(names_in(dir.path()).is_empty());
    }

    #[test]
    fn a_folder_in_use_is_refused_and_a_dead_one_is_cleared() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder(dir.path().into());
        let lock = folder.claim().unwrap();
        write(&folder.node("old").join("file"), "").unwrap();
        assert!(matches!(folder.claim(), Err(Error::AlreadyRunning(_))));
        assert!(folder.node("old").exists());
        lock.unlock().unwrap();
        folder.claim().unwrap();
        assert!(!folder.node("old").exists());
    }
}
