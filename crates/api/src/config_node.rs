//! MachineConfigNode: the steps of one node's update, as its agent reports them.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Condition;

/// Which node, and what it is to run.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "MachineConfigNode",
    status = "MachineConfigNodeStatus",
    doc = "The steps of one node's update. It is named after its Node, and owned by it.",
    derive = "PartialEq",
    validation = "self.metadata.name == self.spec.node.name"
)]
#[serde(rename_all = "camelCase")]
pub struct MachineConfigNodeSpec {
    /// The Node.
    pub node: Named,
    /// The node's pool.
    pub pool: Named,
    /// The config that the node is to run.
    pub config_version: DesiredVersion,
}

/// A reference to a cluster-scoped object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Named {
    /// The object's name.
    pub name: String,
}

/// The config that a node is to run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DesiredVersion {
    /// The rendered MachineConfig.
    pub desired: String,
}

/// How far the update has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineConfigNodeStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Where the update starts and ends.
    pub config_version: ConfigVersions,
    /// One for each step: `True` when it is done, `Unknown` while it is under way or has failed.
    pub conditions: Vec<Condition>,
    /// The PinnedImageSets of the node's pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinned_image_sets: Option<Vec<crate::pinned_images::NodeStatus>>,
}

/// Where an update starts and ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConfigVersions {
    /// The config that the node last finished updating to.
    pub current: String,
    /// The config that it is updating to.
    pub desired: String,
}

impl MachineConfigNode {
    /// The API versions that have this shape, newest first. OpenShift 4.18 serves only the last.
    pub const VERSIONS: [&str; 2] = ["v1", "v1alpha1"];
}
