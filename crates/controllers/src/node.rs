//! A Node as decisions see it, and the annotation protocol between controller and agent.
//!
//! It holds no heartbeat, image list, managed field or foreign annotation, so those wake nothing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use millwright_api::kinds::Kind;
use millwright_api::packages::KubernetesVersion;
use millwright_api::{DrainRequest, NodeState, keys, machine};
use millwright_reconcile::{Cached, ObjectRef, Operation, Request, Subject};
use serde_json::{Value, json};

/// Which object a write is for, and the version that the decision to write was based on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Version {
    /// The object's name.
    pub name: String,
    /// The object's UID.
    pub uid: String,
    /// The write fails if the object has moved on from this.
    pub resource_version: String,
}

impl From<&ObjectMeta> for Version {
    fn from(meta: &ObjectMeta) -> Self {
        Self {
            name: meta.name.clone().unwrap_or_default(),
            uid: meta.uid.clone().unwrap_or_default(),
            resource_version: meta.resource_version.clone().unwrap_or_default(),
        }
    }
}

impl Version {
    /// The Node of this name and version.
    pub fn of_node(&self) -> ObjectRef {
        ObjectRef {
            uid: self.uid.clone(),
            resource_version: self.resource_version.clone(),
            ..ObjectRef::named(Kind::Node, None, &self.name)
        }
    }
}

/// The parts of a Node that decisions read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// Its identity.
    pub version: Version,
    /// When it joined.
    pub created: Option<Timestamp>,
    /// All of its labels.
    pub labels: BTreeMap<String, String>,
    /// The annotations of our APIs, and those that its Machine has given it.
    pub annotations: BTreeMap<String, String>,
    /// Whether it is cordoned.
    pub unschedulable: bool,
    /// All of its taints, since they can only be written together.
    pub taints: Vec<core::Taint>,
    /// Why its conditions put it out of service, if they do.
    pub unhealthy: Option<&'static str>,
    /// Since when.
    pub unhealthy_since: Option<Timestamp>,
    /// The boot that its kubelet last reported from.
    pub boot_id: String,
    /// The version that its kubelet last reported.
    pub kubelet_version: Option<KubernetesVersion>,
    is_being_removed: bool,
    pub(crate) provider_id: Option<String>,
    pub(crate) internal_ip: Option<String>,
    /// While it is cordoned, the volumes that are attached, and whether its kubelet uses each.
    pub(crate) volumes: BTreeMap<String, bool>,
    /// All its names and addresses, as it has written them itself.
    pub(crate) addresses: Vec<String>,
    /// By type: the status, and since when.
    conditions: BTreeMap<String, (String, Timestamp)>,
}

/// How the keys begin that any decision reads.
const OUR_APIS: [&str; 3] = [
    "machineconfiguration.openshift.io/",
    "machine.openshift.io/",
    "millwright.dev/",
];

pub(crate) const DONE: &str = NodeState::Done.as_str();
pub(crate) const WORKING: &str = NodeState::Working.as_str();
pub(crate) const DEGRADED: &str = NodeState::Degraded.as_str();
pub(crate) const UNRECONCILABLE: &str = NodeState::Unreconcilable.as_str();
pub(crate) const REBOOTING: &str = "Rebooting";
/// The topology of a cluster that has one node.
pub(crate) const SINGLE_REPLICA: &str = "SingleReplica";

const NOT_READY: &str = "is not Ready";

impl From<core::Node> for Node {
    fn from(node: core::Node) -> Self {
        let (meta, spec, status) = (
            node.metadata,
            node.spec.unwrap_or_default(),
            node.status.unwrap_or_default(),
        );
        let version = Version::from(&meta);
        let unschedulable = spec.unschedulable.unwrap_or_default();
        let volumes = unschedulable.then(|| crate::drain::reported(&status));
        let created = meta.creation_timestamp.map(|time| time.0);
        let conditions = status.conditions.into_iter().flatten().map(|condition| {
            let since = condition
                .last_transition_time
                .map(|time| time.0)
                .or(created);
            (
                condition.type_,
                (condition.status, since.unwrap_or_default()),
            )
        });
        let conditions = conditions.collect();
        let annotations = relevant(meta.annotations.unwrap_or_default());
        let taints = spec.taints.unwrap_or_default();
        let removal = removal(&taints, meta.deletion_timestamp.map(|time| time.0));
        let (unhealthy, unhealthy_since) = unhealthy(&conditions)
            .or_else(|| unready_control_plane(&annotations))
            .map(|(trouble, since)| (trouble, Some(since)))
            .or(removal)
            .unzip();
        Self {
            version,
            created,
            labels: meta.labels.unwrap_or_default(),
            annotations,
            unschedulable,
            volumes: volumes.unwrap_or_default(),
            taints,
            is_being_removed: removal.is_some(),
            unhealthy,
            unhealthy_since: unhealthy_since.flatten(),
            kubelet_version: status
                .node_info
                .as_ref()
                .and_then(|info| KubernetesVersion::parse(&info.kubelet_version)),
            boot_id: status
                .node_info
                .map(|info| info.boot_id)
                .unwrap_or_default(),
            provider_id: spec.provider_id.filter(|id| !id.is_empty()),
            addresses: Vec::from_iter(
                status
                    .addresses
                    .iter()
                    .flatten()
                    .map(|address| address.address.clone()),
            ),
            internal_ip: internal_ip(&status.addresses.unwrap_or_default()).map(Into::into),
            conditions,
        }
    }
}

fn relevant(mut annotations: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let link = annotations.get(machine::keys::LINKED);
    let link: Value = link
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let given = link["annotations"].as_array();
    annotations.retain(|key, _| {
        OUR_APIS.iter().any(|api| key.starts_with(api))
            || keys::NO_SCALE_DOWN.contains(&key.as_str())
            || given.is_some_and(|keys| keys.iter().any(|given| given == key))
    });
    annotations
}

/// A condition that is absent counts as good, as it does for OpenShift.
fn unhealthy(
    conditions: &BTreeMap<String, (String, Timestamp)>,
) -> Option<(&'static str, Timestamp)> {
    [
        ("Ready", "True", NOT_READY),
        ("DiskPressure", "False", "is under disk pressure"),
        ("NetworkUnavailable", "False", "has no pod network"),
    ]
    .into_iter()
    .find_map(|(type_, good, trouble)| {
        let (status, since) = conditions.get(type_)?;
        (status != good).then_some((trouble, *since))
    })
}

fn unready_control_plane(
    annotations: &BTreeMap<String, String>,
) -> Option<(&'static str, Timestamp)> {
    let (pod, since) = annotations
        .get(keys::CONTROL_PLANE_UNREADY)?
        .split_once(' ')?;
    let trouble = match pod {
        "etcd" => "has an etcd that is not ready",
        _ => "has an API server that is not ready",
    };
    Some((trouble, since.parse().ok()?))
}

/// Who is taking the node away, and since when if that is known.
fn removal(
    taints: &[core::Taint],
    deleted: Option<Timestamp>,
) -> Option<(&'static str, Option<Timestamp>)> {
    let by_taint = taints.iter().find_map(|taint| match &*taint.key {
        // <https://github.com/kubernetes/autoscaler/blob/cluster-autoscaler-1.34.0/cluster-autoscaler/utils/taints/taints.go>
        "ToBeDeletedByClusterAutoscaler" => {
            let since = taint
                .value
                .as_ref()
                .and_then(|seconds| Timestamp::from_second(seconds.parse().ok()?).ok());
            Some(("is being removed by the cluster autoscaler", since))
        }
        // <https://github.com/kubernetes-sigs/karpenter/blob/v1.8.0/pkg/apis/v1/taints.go>
        "karpenter.sh/disrupted" => Some(("is being removed by Karpenter", deleted)),
        _ => None,
    });
    by_taint.or(deleted.map(|since| ("is being deleted", Some(since))))
}

pub(crate) fn internal_ip(addresses: &[core::NodeAddress]) -> Option<&str> {
    let first = addresses
        .iter()
        .find(|address| address.type_ == "InternalIP")?;
    Some(&first.address)
}

pub(crate) fn is_control_plane(labels: &BTreeMap<String, String>) -> bool {
    labels.contains_key("node-role.kubernetes.io/control-plane")
        || labels.contains_key("node-role.kubernetes.io/master")
        || labels.contains_key("node-role.kubernetes.io/arbiter")
}

impl Cached for Node {
    fn key(&self) -> String {
        self.version.name.clone()
    }

    fn version(&self) -> &str {
        &self.version.resource_version
    }

    fn same(&self, other: &Self) -> bool {
        let mut other = other.clone();
        other
            .version
            .resource_version
            .clone_from(&self.version.resource_version);
        *self == other
    }
}

impl Node {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.version.name
    }

    /// This version of it, for a request.
    pub fn object_ref(&self) -> ObjectRef {
        self.version.of_node()
    }

    /// What the failures of writes to it are remembered by.
    pub(crate) fn write_subject(&self) -> Subject {
        Subject::new(Kind::Node, self.name(), Operation::Write)
    }

    /// An annotation of the protocol, in which absent and empty are the same.
    pub fn get(&self, key: &str) -> &str {
        self.annotations.get(key).map_or("", String::as_str)
    }

    /// The config that it last finished updating to.
    pub fn current(&self) -> &str {
        self.get(keys::CURRENT_CONFIG)
    }

    /// The config that it is to run.
    pub fn desired(&self) -> &str {
        self.get(keys::DESIRED_CONFIG)
    }

    /// What its agent last reported.
    pub fn state(&self) -> Option<NodeState> {
        NodeState::parse(self.get(keys::STATE))
    }

    /// Whether it has a role of the control plane.
    pub fn is_control_plane(&self) -> bool {
        is_control_plane(&self.labels)
    }

    /// Since when a condition has had this status, if it has.
    pub(crate) fn since(&self, type_: &str, status: &str) -> Option<Timestamp> {
        let (is, since) = self.conditions.get(type_)?;
        (is == status).then_some(*since)
    }

    pub(crate) fn ready_since(&self) -> Option<Timestamp> {
        self.since("Ready", "True")
    }

    /// Whether it can take pods.
    pub fn in_service(&self) -> bool {
        self.unhealthy.is_none() && !self.unschedulable
    }

    /// Whether it runs its desired config.
    pub fn done(&self) -> bool {
        !self.current().is_empty()
            && self.current() == self.desired()
            && self.state() == Some(NodeState::Done)
    }

    /// Whether its agent reports a failure.
    pub fn failed(&self) -> bool {
        !self.desired().is_empty() && self.state().is_some_and(NodeState::is_failure)
    }

    /// Whether it tried its desired config, and went back by itself.
    pub(crate) fn rolled_back(&self) -> bool {
        self.failed()
            && match self.get(keys::ROLLED_BACK_FROM) {
                // An agent of 0.1.0 says so only in its reason.
                "" => self.get(keys::REASON).starts_with("rolled back from"),
                config => config == self.desired(),
            }
    }

    pub(crate) fn kubelet_ready(&self) -> bool {
        self.unhealthy != Some(NOT_READY)
    }

    /// Whether its kubelet is Ready in this boot. After a quick reboot it still shows the last's.
    pub fn serves(&self, boot_id: &str) -> bool {
        self.kubelet_ready() && (self.boot_id.is_empty() || self.boot_id == boot_id)
    }

    /// Whether the agent's last request, answered or not, was for a drain.
    pub(crate) fn wants_drain(&self) -> bool {
        DrainRequest::is_drain(self.get(keys::DESIRED_DRAIN))
    }

    /// Whether the agent's last request has no answer yet.
    pub(crate) fn request_open(&self) -> bool {
        let request = self.get(keys::DESIRED_DRAIN);
        !request.is_empty() && request != self.get(keys::LAST_APPLIED_DRAIN)
    }

    /// Whether an autoscaler, or whoever has deleted it, is taking it away.
    pub fn is_being_removed(&self) -> bool {
        self.is_being_removed
    }

    /// Whether its Machine's deletion has it.
    pub(crate) fn is_retiring(&self) -> bool {
        !self.get(machine::keys::RETIRING).is_empty()
    }

    pub(crate) fn rebooting(&self) -> bool {
        self.get(keys::POST_CONFIG_ACTION) == REBOOTING
    }

    pub(crate) fn step_started(&self) -> Option<Timestamp> {
        self.get(keys::STEP_STARTED).parse().ok()
    }

    /// The node as it will be once the edit is stored.
    pub fn edited(&self, edit: &NodeEdit) -> Self {
        let mut node = self.clone();
        for (&key, value) in &edit.annotations {
            match value {
                Some(value) => node.annotations.insert(key.into(), value.clone()),
                None => node.annotations.remove(key),
            };
        }
        node.unschedulable = edit.unschedulable.unwrap_or(node.unschedulable);
        node.taints = edit.taints.clone().unwrap_or(node.taints);
        node
    }
}

/// A change to a Node that leaves every other field alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeEdit {
    /// Annotations to set, or with `None` to remove.
    pub annotations: BTreeMap<&'static str, Option<String>>,
    /// Whether to cordon or uncordon.
    pub unschedulable: Option<bool>,
    /// The new list of taints.
    pub taints: Option<Vec<core::Taint>>,
}

impl NodeEdit {
    pub(crate) fn set(&mut self, key: &'static str, value: impl Into<String>) -> &mut Self {
        self.annotations.insert(key, Some(value.into()));
        self
    }

    pub(crate) fn unset(&mut self, key: &'static str) -> &mut Self {
        self.annotations.insert(key, None);
        self
    }

    /// The request that makes the edit, to this version of the node alone.
    pub fn request(&self, version: &Version) -> Request {
        Request::patch(version.of_node(), self.patch(version))
    }

    /// Whether storing the edit would change the node.
    pub fn changes(&self, node: &Node) -> bool {
        let differs =
            |(key, value): (&&str, &Option<String>)| node.annotations.get(*key) != value.as_ref();
        self.annotations.iter().any(differs)
            || self
                .unschedulable
                .is_some_and(|cordon| cordon != node.unschedulable)
            || self
                .taints
                .as_ref()
                .is_some_and(|taints| *taints != node.taints)
    }

    /// The edit as a JSON merge patch that applies to this version of the node alone.
    pub fn patch(&self, version: &Version) -> Value {
        let mut patch = json!({"metadata": {"resourceVersion": version.resource_version, "annotations": self.annotations}});
        if let Some(unschedulable) = self.unschedulable {
            patch["spec"]["unschedulable"] = json!(unschedulable);
        }
        if let Some(taints) = &self.taints {
            patch["spec"]["taints"] = json!(taints);
        }
        patch
    }
}
