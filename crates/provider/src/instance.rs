//! What the Machine controller gives a provider, and what it gets back.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeAddress;
use millwright_api::config::ProxyStatus;
use millwright_api::machine::Machine;
use millwright_api::{ControllerConfigSpec, Infrastructure};
use serde::{Deserialize, Serialize};

/// Tag on every instance that we launch: the UID of the cluster's `kube-system` namespace. Unlike
/// a cluster ID, it cannot be copied to a second cluster with a manifest.
pub const CLUSTER_TAG: &str = "millwright.dev/cluster-uid";
/// Tag on every instance that we launch: the UID of its Machine.
pub const MACHINE_TAG: &str = "millwright.dev/machine-uid";

/// A place that one call can search. Machines with equal accounts share their calls.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Account {
    /// The region, or else what tells the place from others, such as a URI. Machines get it as a
    /// label, if it can be one.
    pub region: String,
    /// The name of the Secret with the credentials, in the Machine's namespace.
    pub credentials: Option<String>,
}

/// What it takes to call the cloud.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    /// The account's region.
    pub region: String,
    /// The data of the account's Secret, if it names one.
    pub credentials: Option<BTreeMap<String, Sensitive>>,
    /// The cluster's Infrastructure, with its endpoints and tags.
    pub infrastructure: Option<Infrastructure>,
    /// The data of ConfigMap `openshift-config-managed/kube-cloud-config`, such as `ca-bundle.pem`.
    pub cloud_config: BTreeMap<String, String>,
    /// What the ControllerConfig says of the cluster.
    pub cluster: ClusterSettings,
}

/// What a provider needs of the ControllerConfig.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterSettings {
    /// The proxy in effect.
    pub proxy: ProxyStatus,
    /// The certificates that are trusted beside the system's, in PEM.
    pub trust_bundle: Vec<u8>,
    /// Whether the cluster runs a release of OpenShift.
    pub is_openshift: bool,
}

impl From<&ControllerConfigSpec> for ClusterSettings {
    fn from(spec: &ControllerConfigSpec) -> Self {
        Self {
            proxy: spec.proxy.clone().unwrap_or_default(),
            trust_bundle: spec.additional_trust_bundle.clone().unwrap_or_default().0,
            is_openshift: !spec.release_image.is_empty(),
        }
    }
}

/// Bytes that are never printed.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Sensitive(pub Vec<u8>);

impl fmt::Debug for Sensitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<redacted>")
    }
}

/// A request for one instance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    /// The Machine, which has passed [`ProviderSpec::check`](crate::ProviderSpec::check) and has its cluster ID label.
    /// If a fallback was chosen, this is its provider spec.
    pub machine: Machine,
    /// It begins with the Machine's UID, and changes only once it is known to have launched nothing.
    /// At most 64 ASCII characters.
    pub token: String,
    /// [`CLUSTER_TAG`] and [`MACHINE_TAG`]. They win over any tag of the spec.
    pub tags: BTreeMap<String, String>,
    /// What the instance boots from, not encoded.
    pub user_data: Sensitive,
}

/// Which instances to find.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    /// Those whose [`CLUSTER_TAG`] has this value.
    Cluster(String),
    /// Those with these IDs, whatever their tags. An unknown ID is left out, and is no error.
    Ids(Vec<String>),
}

/// An instance, as the cloud last described it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    /// What names it in its account.
    pub id: String,
    /// What its Node will have as `spec.providerID`.
    pub provider_id: String,
    /// Where it is in its life.
    pub state: State,
    /// The token that it was launched with, or nothing.
    pub token: String,
    /// Its tags.
    pub tags: BTreeMap<String, String>,
    /// When it was launched.
    pub launched: Timestamp,
    /// Its type, for the Machine's label.
    pub instance_type: String,
    /// Its zone, for the Machine's label.
    pub zone: String,
    /// Whether the cloud may take it back.
    pub interruptible: bool,
    /// Its addresses, always in the same order. The name of its Node is among the `InternalDNS`
    /// ones, and its kubelet gets a serving certificate for these and no others.
    pub addresses: Vec<NodeAddress>,
}

/// Where an instance is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// It is starting.
    #[default]
    Pending,
    /// It runs.
    Running,
    /// It is being switched off.
    Stopping,
    /// It is switched off, and can be started again.
    Stopped,
    /// It is being terminated.
    ShuttingDown,
    /// It is gone for good.
    Terminated,
}

impl State {
    /// The state as EC2 and the Machine's annotation spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::ShuttingDown => "shutting-down",
            Self::Terminated => "terminated",
        }
    }
}

/// The cloud's notice that it will stop or terminate an instance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Retirement {
    /// The instance's ID.
    pub instance: String,
    /// The event, in the cloud's words.
    pub event: String,
    /// Its earliest time, if the cloud gives one.
    pub not_before: Option<Timestamp>,
}

/// The size of one machine, for an autoscaler that has no Node to look at.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    /// Processors.
    pub cpus: u64,
    /// Memory, in MiB.
    pub memory_mib: u64,
    /// GPUs.
    pub gpus: u64,
    /// As `kubernetes.io/arch` spells it: `amd64` or `arm64`.
    pub architecture: String,
}
