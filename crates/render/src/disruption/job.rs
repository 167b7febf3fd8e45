//! What a running machine does to put changed files into effect without a reboot.

use std::fmt;

use millwright_api::text::printable;
use serde::{Deserialize, Serialize};

/// The units that OpenShift's default policies name. Not every machine has them.
const CRIO: &str = "crio.service";
const COREOS_TRUST: &str = "coreos-update-ca-trust.service";
const KUBELET: &str = "kubelet.service";

/// One thing for the host to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredJob", into = "StoredJob")]
pub enum Job {
    /// Make systemd read its unit files again.
    DaemonReload,
    /// Reload this unit.
    Reload(String),
    /// Restart this unit.
    Restart(String),
    /// Stop this unit, which the config no longer has.
    Stop(String),
    /// Make the container runtime read its settings again, if it is one that needs that.
    ReloadRuntime,
    /// Restart whichever container runtime is running.
    RestartRuntime,
    /// Add the machine's own CAs to its trust store.
    UpdateTrust,
    /// Restart the kubelet, by whichever unit runs it.
    RestartKubelet,
    /// Give these sysctls, and no others, the values that the machine's files now have for them.
    SetSysctls(Vec<String>),
    /// Install and remove the packages that were prepared or, on the way back, undo that.
    InstallPackages,
    /// The same, with `kubeadm upgrade` before the kubelet is replaced.
    UpgradeKubernetes,
}

impl Job {
    /// Whether it changes packages. Such a job comes before a reboot, and is never left half done.
    pub fn installs(&self) -> bool {
        matches!(self, Self::InstallPackages | Self::UpgradeKubernetes)
    }

    /// The unit that must not fail after it.
    pub fn unit(&self) -> Option<&str> {
        match self {
            Self::Reload(unit) | Self::Restart(unit) => Some(unit),
            Self::ReloadRuntime | Self::RestartRuntime => Some(CRIO),
            Self::UpdateTrust => Some(COREOS_TRUST),
            Self::RestartKubelet => Some(KUBELET),
            _ => None,
        }
    }

    /// Whether it leaves every process running.
    pub fn is_reload(&self) -> bool {
        matches!(
            self,
            Self::DaemonReload | Self::Reload(_) | Self::ReloadRuntime
        )
    }

    pub(super) fn reload_crio() -> Self {
        Self::Reload(CRIO.into())
    }

    /// What this stands for in a default policy, which is written for CoreOS and CRI-O.
    pub(super) fn on_any_machine(self) -> Self {
        match &self {
            Self::Reload(unit) if unit == CRIO => Self::ReloadRuntime,
            Self::Restart(unit) if unit == CRIO => Self::RestartRuntime,
            Self::Restart(unit) if unit == COREOS_TRUST => Self::UpdateTrust,
            _ => self,
        }
    }
}

/// A default policy's job names no unit, since the machine decides which that is.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DaemonReload => f.write_str("daemon-reload"),
            Self::Reload(unit) => write!(f, "reload {}", printable(unit)),
            Self::Restart(unit) => write!(f, "restart {}", printable(unit)),
            Self::Stop(unit) => write!(f, "stop {}", printable(unit)),
            Self::ReloadRuntime => f.write_str("reload the container runtime"),
            Self::RestartRuntime => f.write_str("restart the container runtime"),
            Self::UpdateTrust => f.write_str("update the trust store"),
            Self::RestartKubelet => f.write_str("restart the kubelet"),
            Self::SetSysctls(_) => f.write_str("set the sysctls"),
            Self::InstallPackages => f.write_str("install packages"),
            Self::UpgradeKubernetes => f.write_str("kubeadm upgrade"),
        }
    }
}

/// A job in the agent's record. The flag says that only a default policy names the unit.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum StoredJob {
    DaemonReload,
    Reload(String, bool),
    Restart(String, bool),
    Stop(String),
    RestartKubelet,
    SetSysctls(Vec<String>),
    InstallPackages,
    UpgradeKubernetes,
}

impl From<Job> for StoredJob {
    fn from(job: Job) -> Self {
        match job {
            Job::DaemonReload => Self::DaemonReload,
            Job::Reload(unit) => Self::Reload(unit, false),
            Job::Restart(unit) => Self::Restart(unit, false),
            Job::Stop(unit) => Self::Stop(unit),
            Job::ReloadRuntime => Self::Reload(CRIO.into(), true),
            Job::RestartRuntime => Self::Restart(CRIO.into(), true),
            Job::UpdateTrust => Self::Restart(COREOS_TRUST.into(), true),
            Job::RestartKubelet => Self::RestartKubelet,
            Job::SetSysctls(keys) => Self::SetSysctls(keys),
            Job::InstallPackages => Self::InstallPackages,
            Job::UpgradeKubernetes => Self::UpgradeKubernetes,
        }
    }
}

impl From<StoredJob> for Job {
    fn from(job: StoredJob) -> Self {
        match job {
            StoredJob::DaemonReload => Self::DaemonReload,
            StoredJob::Reload(unit, false) => Self::Reload(unit),
            StoredJob::Reload(unit, true) => Self::Reload(unit).on_any_machine(),
            StoredJob::Restart(unit, false) => Self::Restart(unit),
            StoredJob::Restart(unit, true) => Self::Restart(unit).on_any_machine(),
            StoredJob::Stop(unit) => Self::Stop(unit),
            StoredJob::RestartKubelet => Self::RestartKubelet,
            StoredJob::SetSysctls(keys) => Self::SetSysctls(keys),
            StoredJob::InstallPackages => Self::InstallPackages,
            StoredJob::UpgradeKubernetes => Self::UpgradeKubernetes,
        }
    }
}
