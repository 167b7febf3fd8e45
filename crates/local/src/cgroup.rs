//! Cgroups are the one thing that outlives a killed supervisor, so each is locked while in use,
//! and whoever starts or stops a cluster removes those that are not.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process};

use crate::Result;
use crate::error::At;

/// Starts the name of each cluster's cgroup, which is at the top of the hierarchy.
pub(crate) const PREFIX: &str = "millwright-local-";

/// Where version 2 is mounted, on a unified or a hybrid host, if we may write there.
pub(crate) fn mount_point() -> Option<PathBuf> {
    let is_usable =
        |dir: &PathBuf| access(dir.join("cgroup.subtree_control"), Access::WRITE_OK).is_ok();
    ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"]
        .into_iter()
        .map(PathBuf::from)
        .find(is_usable)
}

fn lock(dir: &Path) -> Result<File> {
    let file = File::open(dir).at("open", dir)?;
    file.lock().at("lock", dir)?;
    Ok(file)
}

/// Makes a cluster's cgroup, which [`sweep`] spares while the result is open.
pub(crate) fn claim(mount: &Path, name: &str) -> Result<File> {
    let _no_sweep = lock(mount)?;
    let dir = mount.join(name);
    fs::create_dir(&dir).at("create", &dir)?;
    lock(&dir)
}

/// Removes the cgroups of clusters that have died.
pub(crate) fn sweep() -> Result<()> {
    let Some(mount) = mount_point() else {
        return Ok(());
    };
    let _no_claim = lock(&mount)?;
    for dir in children(&mount) {
        let is_ours = dir
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(PREFIX));
        if is_ours && File::open(&dir).is_ok_and(|file| file.try_lock().is_ok()) {
            remove(&dir)?;
        }
    }
    Ok(())
}

/// Removes a cgroup and those below it, once their processes, already killed, are gone.
pub(crate) fn remove(dir: &Path) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        children(dir).try_for_each(|child| remove(&child))?;
        match fs::remove_dir(dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            Err(error) if error.kind() == ErrorKind::ResourceBusy && Instant::now() < deadline => {}
            result => return result.at("remove", dir),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Kills every process in a cgroup and in those below it.
pub(crate) fn kill(dir: &Path) {
    for pid in processes(dir) {
        // It may have ended by itself.
        let _ = kill_process(pid, Signal::KILL);
    }
    children(dir).for_each(|child| kill(&child));
}

/// The processes in the cgroup itself, by the IDs that they have for the caller.
pub(crate) fn processes(dir: &Path) -> Vec<Pid> {
    let list = fs::read_to_string(dir.join("cgroup.procs")).unwrap_or_default();
    list.lines()
        .filter_map(|line| Pid::from_raw(line.parse().ok()?))
        .collect()
}

fn children(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
}
