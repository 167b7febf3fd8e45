//! DNS: the cluster's domain.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Unread;

/// The cluster's domain.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "DNS",
    plural = "dnses",
    status = "Unread",
    doc = "The cluster's domain and its zones.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct DnsSpec {
    /// The domain that the cluster's names end in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_domain: Option<String>,
    /// The fields that millwright does not read.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}
