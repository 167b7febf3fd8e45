//! What OpenShift says of its release. millwright only reads these kinds, and installs no CRD for them.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Named;

/// What the administrator asks of the cluster version operator.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "ClusterVersion",
    status = "ClusterVersionStatus",
    derive = "PartialEq"
)]
pub struct ClusterVersionSpec {
    /// The fields that millwright does not read.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// How far it has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClusterVersionStatus {
    /// The release that the cluster is on, or is going to.
    pub desired: Update,
    /// The newest first.
    pub history: Option<Vec<Update>>,
    /// The fields that millwright does not read.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// One release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Update {
    /// Such as `4.18.3`.
    pub version: String,
    /// Its image.
    pub image: String,
    /// In the history, `Completed` or `Partial`.
    pub state: String,
    /// The fields that millwright does not read.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// The choice among a release's operating systems.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "OSImageStream",
    status = "OSImageStreamStatus",
    derive = "PartialEq"
)]
#[serde(default, rename_all = "camelCase")]
pub struct OSImageStreamSpec {
    /// That of a pool that chooses none.
    pub default_stream: String,
}

/// What there is to choose from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OSImageStreamStatus {
    /// The default, unless the spec has one.
    pub default_stream: String,
    /// All of them.
    pub available_streams: Vec<Stream>,
}

/// One operating system.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Stream {
    /// Such as `rhel-9`.
    pub name: String,
    /// Its image.
    pub os_image: String,
    /// The image of its extensions.
    pub os_extensions_image: String,
}

/// How OpenShift builds a pool's OS image.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "MachineOSConfig",
    status = "MachineOSConfigStatus",
    derive = "PartialEq"
)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineOSConfigSpec {
    /// The pool.
    pub machine_config_pool: Named,
    /// The fields that millwright does not read.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// What it has built.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineOSConfigStatus {
    /// The last image, by its digest. `v1alpha1` spells it otherwise.
    #[serde(alias = "currentImagePullspec")]
    pub current_image_pull_spec: String,
    /// The fields that millwright does not read.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}
