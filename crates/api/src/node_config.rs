//! NodeConfig: files, units, users, packages and kernel arguments for some pools, as plain text.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SettingStatus;
use crate::packages::{Kubernetes, Package, Repository};

/// What the pools' nodes get.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "millwright.dev",
    version = "v1alpha1",
    kind = "NodeConfig",
    status = "SettingStatus",
    doc = "Files, units, users, packages and kernel arguments for the nodes of some pools.",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct NodeConfigSpec {
    /// The MachineConfigPools, by name. A pool that takes one of these pools' configs gets this too.
    #[schemars(length(min = 1, max = 100))]
    pub pools: Vec<String>,
    /// The files to write.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub files: Vec<File>,
    /// The systemd units.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub units: Vec<Unit>,
    /// The logins of users that the nodes have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<User>,
    /// Arguments to add to the kernel's command line. A change takes a reboot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernel_arguments: Vec<String>,
    /// Packages of apt or dnf. A node on which one changes is drained.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 2000))]
    pub packages: Vec<Package>,
    /// Where packages come from, besides the node's own repositories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50))]
    pub repositories: Vec<Repository>,
    /// The version of Kubernetes, on a kubeadm cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<Kubernetes>,
}

impl NodeConfig {
    /// The namespace of the ConfigMaps and Secrets that files take their contents from.
    pub const NAMESPACE: &str = "millwright-config";
    /// An empty Secret there. Its UID keeps a Secret's contents from being guessed by their digest.
    pub const SALT: &str = "millwright-salt";
}

/// A regular file. It has either `contents` or `contentsFrom`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct File {
    /// Its absolute path.
    pub path: String,
    /// Its text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contents: Option<String>,
    /// The ConfigMap or the Secret that has its contents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contents_from: Option<ContentsFrom>,
    /// Whether each node fills in its own node.name, node.addresses.TYPE, node.labels.KEY and
    /// node.annotations.KEY, where these stand in double braces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<bool>,
    /// Its permissions, in octal with a leading zero. The default is 0644, or 0600 for a Secret's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<u16>,
    /// The name of the user that owns it. The default is root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The name of its group. The default is root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// What a change of it needs. The default is the cluster's policy for the path, or else a reboot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_change: Option<OnChange>,
}

/// One key of one object in the namespace millwright-config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContentsFrom {
    /// A key of a ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// A key of a Secret. The pools' nodes may then read all of that Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
}

/// A key of a ConfigMap or a Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeyRef {
    /// The object's name, in the namespace millwright-config.
    #[schemars(pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"), length(max = 253))]
    pub name: String,
    /// The key.
    pub key: String,
}

/// What puts a change into effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OnChange {
    /// None, Reload, Restart or Reboot. Only a reboot drains the node.
    pub action: ChangeAction,
    /// The unit to reload or restart. For a unit, the default is that unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
}

/// What is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum ChangeAction {
    None,
    Reload,
    Restart,
    Reboot,
}

/// A systemd unit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unit {
    /// Its name, with a suffix such as .service.
    pub name: String,
    /// Its text. Without one, the node's own unit stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contents: Option<String>,
    /// Whether it starts at boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Whether nothing may start it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mask: Option<bool>,
    /// Files that add to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropins: Vec<Dropin>,
    /// What a change of it needs. The default is the cluster's policy for the unit, or else a reboot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_change: Option<OnChange>,
}

/// A drop-in of a unit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dropin {
    /// Its file name, ending in .conf.
    pub name: String,
    /// Its text.
    pub contents: String,
}

/// How a user logs in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct User {
    /// The user's name.
    pub name: String,
    /// The public keys that let the user in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ssh_authorized_keys: Vec<String>,
    /// The password, as `mkpasswd` hashes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_hash: Option<String>,
}
