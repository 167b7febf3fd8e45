//! The cluster-wide settings of `config.openshift.io`. We read them and never write them.
//!
//! Of each kind, only the object named [`NAME`] counts. Where we read a part of a large kind, the
//! rest is kept in a field `other`.

mod api_server;
mod dns;
mod feature_gate;
mod image;
mod network;
mod node;
mod proxy;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use api_server::{APIServer, ApiServerSpec, CustomTlsProfile, TlsSecurityProfile};
pub use dns::{DNS, DnsSpec};
pub use feature_gate::{
    CustomFeatureGates, FeatureGate, FeatureGateSpec, FeatureGateStatus, VersionFeatureGates,
};
pub use image::{Image, ImageSpec, RegistrySources};
pub use network::{ClusterNetworkEntry, Network, NetworkSpec, NetworkStatus};
pub use node::{Node, NodeSpec};
pub use proxy::{Proxy, ProxySpec, ProxyStatus};

/// The name of the one object of each kind that counts.
pub const NAME: &str = "cluster";

/// A part of an object that millwright keeps and does not read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Unread {
    /// All of its fields.
    #[serde(flatten)]
    #[schemars(skip)]
    pub other: Map<String, Value>,
}
