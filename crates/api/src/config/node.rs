//! Node, of `config.openshift.io`: settings for all nodes. It is not Kubernetes's Node.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Unread;

/// Settings for all nodes.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "Node",
    status = "Unread",
    doc = "Settings for all nodes.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct NodeSpec {
    /// `v1` or `v2`. Empty leaves it to the operating system.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["v1", "v2", ""]))]
    pub cgroup_mode: Option<String>,
    /// How often workers report, and so how soon a silent one is noticed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["Default", "MediumUpdateAverageReaction", "LowUpdateSlowReaction"]))]
    pub worker_latency_profile: Option<String>,
}
