//! PinnedImageSet: images that a pool's nodes pull ahead of time, and keep.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The images.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "PinnedImageSet",
    doc = "Images that nodes pull ahead of time, and keep. A pool takes the sets that its machineConfigSelector selects.",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct PinnedImageSetSpec {
    /// The images.
    #[schemars(length(min = 1, max = 500))]
    pub pinned_images: Vec<PinnedImage>,
}

/// One image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PinnedImage {
    /// As `host[:port]/path@sha256:DIGEST`.
    #[schemars(
        length(max = 447),
        regex(pattern = r"^[a-zA-Z0-9.-]+(:[0-9]+)?(/[a-zA-Z0-9._-]+)+@sha256:[a-f0-9]{64}$")
    )]
    pub name: String,
}

/// By the name of a set, its UID and its generation. It is the value of
/// [`PINNED_SETS`](crate::keys::PINNED_SETS).
pub type Versions = BTreeMap<String, (String, i64)>;

/// The value of [`PINNED_REPORT`](crate::keys::PINNED_REPORT).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The sets that the agent has worked on.
    pub sets: Versions,
    /// Why the node does not have them all, if it does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// One set on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    /// The set.
    pub name: String,
    /// The generation that the node is to have.
    #[serde(default)]
    pub desired_generation: i64,
    /// The one that it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_generation: Option<i64>,
    /// The one that it has failed to get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failed_generation: Option<i64>,
    /// Why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failed_generation_error: Option<String>,
}

/// How many of a pool's nodes have its sets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolStatus {
    /// `PinnedImageSets`.
    pub pool_synchronizer_type: String,
    /// Nodes in the pool.
    pub machine_count: usize,
    /// Nodes that have the sets.
    pub updated_machine_count: usize,
    /// Those of them that are in service.
    pub ready_machine_count: usize,
    /// Nodes that are in service.
    pub available_machine_count: usize,
    /// The others.
    pub unavailable_machine_count: usize,
}
