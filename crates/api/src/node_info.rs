//! What a machine runs, and where each part keeps its settings. Its agent finds that out, and says
//! it in an annotation of the Node. A text is empty where nothing was found.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::stored::is_default;

/// The value of [`keys::NODE_INFO`](crate::keys::NODE_INFO).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeInfo {
    /// The `ID` and `VERSION_ID` of `os-release`, such as `debian 13`.
    pub distribution: String,
    /// As Kubernetes names it, such as `amd64`.
    pub architecture: String,
    /// What gives the kernel its arguments.
    pub boot_loader: BootLoader,
    /// Why a new kernel, argument or image boots here with no trial, if it does.
    #[serde(skip_serializing_if = "is_default")]
    pub no_trial_boot: String,
    /// The release of its default kernel, if that has failed and an earlier one is booted instead.
    #[serde(skip_serializing_if = "is_default")]
    pub held_back_kernel: String,
    /// The folder from which CAs get into the system's trust store.
    pub trust_anchors: String,
    /// The kubelet.
    pub kubelet: Kubelet,
    /// The container runtime.
    pub runtime: Runtime,
    /// The versions that it has of the packages which its config names.
    #[serde(skip_serializing_if = "is_default")]
    pub packages: crate::packages::Versions,
}

impl NodeInfo {
    /// What the machines that have the same packages share, such as `debian-13-amd64`.
    pub fn platform(&self) -> String {
        // Elsewhere, an ordinary update may change the minor version.
        let release = match self.distribution.split_once('.') {
            Some((major, _)) if !major.starts_with("ubuntu") => major,
            _ => &self.distribution,
        };
        let name = format!("{release:.40}-{:.20}", self.architecture);
        name.replace(
            |char: char| !char.is_ascii_alphanumeric() && char != '.',
            "-",
        )
    }
}

/// A machine's kubelet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Kubelet {
    /// The unit that runs it: its own, or that of k3s or RKE2.
    pub unit: String,
    /// Such as `1.33.4`.
    pub version: String,
    /// Its config file.
    pub config: String,
    /// Its drop-in folder, unless that is millwright's.
    #[serde(skip_serializing_if = "is_default")]
    pub config_dir: String,
    /// The variable `KUBELET_CONFIG_ARGS` of a unit that is laid out for kubeadm.
    #[serde(skip_serializing_if = "is_default")]
    pub config_args: String,
    /// The folder of its state.
    pub root_dir: String,
    /// The names of its flags that override a setting.
    #[serde(skip_serializing_if = "is_default")]
    pub flags: Vec<String>,
}

/// A machine's container runtime.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Runtime {
    /// Which it is.
    pub name: RuntimeName,
    /// The unit that runs it.
    pub unit: String,
    /// Such as `1.7.24`.
    pub version: String,
    /// Its config file.
    pub config: String,
    /// Whether containerd's config has `registry.mirrors`, or a registry's `tls`.
    #[serde(skip_serializing_if = "is_default")]
    pub has_inline_registries: bool,
    /// The `NO_PROXY` that its unit sets.
    #[serde(skip_serializing_if = "is_default")]
    pub no_proxy: String,
}

/// The container runtimes that differ in how they are configured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RuntimeName {
    /// containerd, as a service of its own.
    Containerd,
    /// CRI-O.
    CriO,
    /// The containerd of k3s or RKE2, which write its config anew at each start.
    Embedded,
    /// Any other, or none.
    #[default]
    #[serde(other)]
    Unknown,
}

/// The ways in which a kernel gets its arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BootLoader {
    /// From its ostree deployment.
    Ostree,
    /// From GRUB's menu, which `update-grub` writes, as on Debian and Ubuntu.
    Grub,
    /// From the entries that `grubby` edits, as on Red Hat's family.
    Grubby,
    /// From systemd-boot.
    SystemdBoot,
    /// In any other way.
    #[default]
    #[serde(other)]
    Unknown,
}

impl fmt::Display for BootLoader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ostree => "ostree",
            Self::Grub => "GRUB",
            Self::Grubby => "GRUB with grubby",
            Self::SystemdBoot => "systemd-boot",
            Self::Unknown => "an unknown boot loader",
        })
    }
}

/// The major and the minor number of a version.
pub fn minor_version(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split(|char: char| !char.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
