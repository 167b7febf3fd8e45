//! All that a running cluster has on the host, found without millwright's help.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Pid;

pub(super) struct Footprint {
    dir: PathBuf,
    pub(super) supervisor: Pid,
    /// The supervisor and all below it. A namespace or its mounts last only while one of these does.
    processes: Vec<String>,
    cgroup: Option<PathBuf>,
}

impl Footprint {
    pub(super) fn of(dir: &Path) -> Self {
        let supervisor = fs::read_to_string(dir.join("supervisor.pid")).unwrap();
        let mut processes = vec![supervisor.clone()];
        let all: Vec<_> = fs::read_dir("/proc")
            .unwrap()
            .flat_map(|entry| entry.unwrap().file_name().into_string())
            .collect();
        let mut next = 0;
        while let Some(parent) = processes.get(next).cloned() {
            processes.extend(
                all.iter()
                    .filter(|pid| status(pid, "PPid:") == Some(parent.clone()))
                    .cloned(),
            );
            next += 1;
        }
        assert!(
            processes.len() >= 3,
            "not even a supervisor, etcd and an API server: {processes:?}"
        );

        let record: serde_json::Value =
            serde_json::from_slice(&fs::read(dir.join("cluster.json")).unwrap()).unwrap();
        let field = |name| record["containers"][name].as_str();
        let cgroup = field("cgroup_mount")
            .zip(field("cgroup"))
            .map(|(mount, name)| Path::new(mount).join(name));
        assert!(cgroup.as_ref().is_none_or(|cgroup| cgroup.exists()));
        let supervisor = Pid::from_raw(supervisor.parse().unwrap()).unwrap();
        Self {
            dir: dir.into(),
            supervisor,
            processes,
            cgroup,
        }
    }

    /// The processes that still hold any namespace.
    pub(super) fn processes(&self) -> Vec<&String> {
        self.processes
            .iter()
            .filter(|pid| fs::read_link(format!("/proc/{pid}/ns/mnt")).is_ok())
            .collect()
    }

    /// Waits for the processes, which the kernel ends in its own time, and checks the rest.
    pub(super) async fn assert_gone(&self) {
        super::until(|| self.processes().is_empty()).await;
        assert!(!self.dir.exists(), "{} is left", self.dir.display());
        assert!(
            !self.cgroup.as_ref().is_some_and(|cgroup| cgroup.exists()),
            "{:?} is left",
            self.cgroup
        );
    }
}

fn status(pid: &str, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(
        status
            .lines()
            .find_map(|line| line.strip_prefix(field))?
            .trim()
            .into(),
    )
}

/// The host's mounts, interfaces, routes, and the kernel settings that a kubelet would change.
pub(super) fn host() -> Vec<String> {
    let files = [
        "self/mounts",
        "net/route",
        "sys/vm/overcommit_memory",
        "sys/kernel/panic",
        "sys/net/ipv4/ip_forward",
    ];
    let mut facts: Vec<_> = files
        .iter()
        .map(|file| fs::read_to_string(format!("/proc/{file}")).unwrap())
        .collect();
    let interfaces = fs::read_to_string("/proc/net/dev").unwrap();
    facts.extend(
        interfaces
            .lines()
            .filter_map(|line| Some(line.split_once(':')?.0.into())),
    );
    facts
}
