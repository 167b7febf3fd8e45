//! A cluster's lifetime. It is only ever stopped by killing it, so a crash is no special case.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::error::At;
use crate::folder::{Folder, read, write};
use crate::process::{CONFINED, PATH};
use crate::{Error, Result, cgroup};

pub(crate) const PID_FILE: &str = "supervisor.pid";

/// Held by the process that starts a cluster. Dropping it removes the cluster.
pub(crate) struct Owner {
    folder: Folder,
    /// Ours until the supervisor takes it.
    lock: Option<File>,
    _lock: File,
    supervisor: Option<Child>,
    pub(crate) detached: bool,
}

impl Owner {
    pub(crate) fn claim(folder: &Folder) -> Result<Self> {
        let lock = Some(folder.claim()?);
        let path = folder.owner_lock();
        let owner_lock = File::create(&path).at("create", &path)?;
        owner_lock.lock().at("lock", &path)?;
        Ok(Self {
            folder: folder.clone(),
            lock,
            _lock: owner_lock,
            supervisor: None,
            detached: false,
        })
    }

    /// Starts the supervisor, with `front` as its standard input and the lock as its output.
    pub(crate) fn spawn(
        &mut self,
        binary: &Path,
        front: TcpListener,
        isolated: bool,
    ) -> Result<()> {
        // A copy of our own keeps the cluster on one version while the original is rebuilt.
        let copy = self.folder.binary();
        let binary = binary.canonicalize().at("find", binary)?;
        let link = |from: &Path, to: &Path| {
            let linked = fs::hard_link(from, to);
            linked
                .or_else(|_| fs::copy(from, to).map(drop))
                .at("copy", from)
        };
        link(&binary, &copy)?;
        let owner = |path: &Path| fs::symlink_metadata(path).ok().map(|file| file.uid());
        for name in ["millwright-agent", "millwright-controller"] {
            let daemon = binary.with_file_name(name);
            // `millwright` runs no program that has another owner, and a copy would hide that.
            if owner(&daemon) == owner(&binary) {
                link(&daemon, &copy.with_file_name(name))?;
            }
        }

        let mut command = Command::new("unshare");
        if isolated {
            command.args(CONFINED).arg("--net");
        }
        command
            .arg(copy)
            .args(["local", "supervise", "--dir"])
            .arg(&self.folder.0);
        command
            .env_clear()
            .env("PATH", PATH)
            .envs(std::env::var_os("RUST_LOG").map(|v| ("RUST_LOG", v)));
        let log = self.folder.log("supervisor");
        command
            .stdin(OwnedFd::from(front))
            .stderr(File::create(&log).at("create", &log)?);
        if let Some(lock) = self.lock.take() {
            command.stdout(lock);
        }
        let child = command
            .current_dir(&self.folder.0)
            .process_group(0)
            .spawn()
            .at("run", "unshare")?;
        let pid = self.supervisor.insert(child).id();
        write(&self.folder.join(PID_FILE), pid.to_string())
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.detached {
            return;
        }
        if let Some(lock) = self.lock.take() {
            let _ = lock.unlock();
        }
        let result = if std::thread::panicking() {
            eprintln!(
                "The cluster's logs are kept in {}",
                self.folder.join("logs").display()
            );
            stop(&self.folder)
        } else {
            down(&self.folder.0).map(drop)
        };
        if let Err(error) = result {
            tracing::warn!(
                "the local cluster was not wholly removed: {}",
                error.chain()
            );
        }
        if let Some(supervisor) = &mut self.supervisor {
            let _ = supervisor.kill().and_then(|()| supervisor.wait());
        }
    }
}

/// Removes the cluster in `dir`, whether it is running or has crashed. False if there is none.
pub fn down(dir: &Path) -> Result<bool> {
    let folder = Folder::new(dir)?;
    if !folder.lock().try_exists().at("look into", dir)? {
        return Ok(false);
    }
    stop(&folder)?;
    fs::remove_dir_all(dir).at("remove", dir)?;
    Ok(true)
}

fn stop(folder: &Folder) -> Result<()> {
    // The lock shows that the process group is alive, and so that its ID has not been reused.
    if folder.is_running() {
        let pid = read(&folder.join(PID_FILE))
            .ok()
            .and_then(|pid| Pid::from_raw(pid.parse().ok()?));
        let starting =
            "the cluster is still being prepared; interrupt the command that is starting it";
        match kill_process_group(
            pid.ok_or_else(|| Error::Refused(starting.into()))?,
            Signal::KILL,
        ) {
            Ok(()) | Err(rustix::io::Errno::SRCH) => {}
            Err(error) => return Err(error).at("stop the cluster in", &folder.0),
        }
    }
    let deadline = Instant::now() + Duration::from_secs(60);
    while folder.is_running() {
        if Instant::now() > deadline {
            return Err(Error::Timeout {
                what: "the cluster's processes to end".into(),
                detail: String::new(),
            });
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    cgroup::sweep()
}
