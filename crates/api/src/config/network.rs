//! Network: the addresses of the cluster's pods and Services.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The networks that the administrator asks for.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "Network",
    status = "NetworkStatus",
    doc = "The networks of pods and Services.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct NetworkSpec {
    /// The pods' networks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_network: Option<Vec<ClusterNetworkEntry>>,
    /// The Services' networks, as CIDRs. The first holds the address of the DNS service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_network: Option<Vec<String>>,
    /// The network plugin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_type: Option<String>,
    /// The fields that millwright does not read.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// The networks in effect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkStatus {
    /// The pods' networks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_network: Option<Vec<ClusterNetworkEntry>>,
    /// The Services' networks, as CIDRs. The first holds the address of the DNS service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_network: Option<Vec<String>>,
    /// The network plugin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_type: Option<String>,
    /// The fields that millwright does not read.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// One network of pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterNetworkEntry {
    /// Its addresses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cidr: Option<String>,
    /// The prefix length of each node's share.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub host_prefix: Option<i32>,
}
