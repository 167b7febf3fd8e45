//! A Node as decisions see it, and the annotation protocol between controller and agent.
//!
//! It holds no heartbeat, image list or managed field, so those wake nothing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use millwright_api::keys;
use serde_json::{Value, json};

use crate::Cached;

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

/// The parts of a Node that decisions read.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Node {
    /// Its identity.
    pub version: Version,
    /// When it joined.
    pub created: Option<Timestamp>,
    /// All of its labels.
    pub labels: BTreeMap<String, String>,
    /// The annotations of the protocol.
    pub annotations: BTreeMap<&'static str, String>,
    /// Whether it is cordoned.
    pub unschedulable: bool,
    /// All of its taints, since they can only be written together.
    pub taints: Vec<core::Taint>,
    /// Why its conditions put it out of service, if they do.
    pub ailment: Option<&'static str>,
    /// Since when, if the condition says.
    pub ailing_since: Option<Timestamp>,
    /// The boot that its kubelet last reported from.
    pub boot_id: String,
}

const PROTOCOL: &[&str] = &[
    millwright_api::machine::keys::RETIRING,
    keys::CURRENT_CONFIG,
    keys::INPUTS,
    keys::DESIRED_CONFIG,
    keys::STATE,
    keys::REASON,
    keys::DESIRED_DRAIN,
    keys::LAST_APPLIED_DRAIN,
    keys::POST_CONFIG_ACTION,
    keys::TOPOLOGY,
    keys::CORDON,
    keys::SKIPPED,
    keys::STEP_STARTED,
    keys::NODE_POLICY,
    keys::RETRY,
    keys::DRIFT,
];

pub(crate) const DONE: &str = "Done";
pub(crate) const WORKING: &str = "Working";
pub(crate) const DEGRADED: &str = "Degraded";
pub(crate) const UNRECONCILABLE: &str = "Unreconcilable";
pub(crate) const REBOOTING: &str = "Rebooting";
/// The topology of a cluster that has one node.
pub(crate) const SINGLE_REPLICA: &str = "SingleReplica";
/// How the reason of a node that has rolled back begins.
pub(crate) const ROLLED_BACK: &str = "rolled back from";
const NOT_READY: &str = "is not Ready";

impl From<core::Node> for Node {
    fn from(node: core::Node) -> Self {
        let (meta, spec, status) = (
            node.metadata,
            node.spec.unwrap_or_default(),
            node.status.unwrap_or_default(),
        );
        let version = Version::from(&meta);
        let mut annotations = meta.annotations.unwrap_or_default();
        let (ailment, ailing_since) = ailment(&status.conditions.unwrap_or_default()).unzip();
        Self {
            version,
            created: meta.creation_timestamp.map(|it| it.0),
            labels: meta.labels.unwrap_or_default(),
            annotations: PROTOCOL
                .iter()
                .copied()
                .filter_map(|key| Some((key, annotations.remove(key)?)))
                .collect(),
            unschedulable: spec.unschedulable.unwrap_or_default(),
            taints: spec.taints.unwrap_or_default(),
            ailment,
            ailing_since: ailing_since.flatten(),
            boot_id: status.node_info.map(|it| it.boot_id).unwrap_or_default(),
        }
    }
}

/// A condition that is absent counts as good, as it does for OpenShift.
fn ailment(conditions: &[core::NodeCondition]) -> Option<(&'static str, Option<Timestamp>)> {
    [
        ("Ready", "True", NOT_READY),
        ("DiskPressure", "False", "is under disk pressure"),
        ("NetworkUnavailable", "False", "has no pod network"),
    ]
    .into_iter()
    .find_map(|(type_, good, ailment)| {
        let mut conditions = conditions.iter();
        let bad = conditions.find(|it| it.type_ == type_ && it.status != good)?;
        Some((ailment, bad.last_transition_time.as_ref().map(|it| it.0)))
    })
}

pub(crate) fn is_control_plane(labels: &BTreeMap<String, String>) -> bool {
    ["control-plane", "master"]
        .iter()
        .any(|role| labels.contains_key(&keys::node_role(role)))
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

    /// Whether it can take pods.
    pub fn in_service(&self) -> bool {
        self.ailment.is_none() && !self.unschedulable
    }

    /// Whether it runs the config that it was told to.
    pub fn done(&self) -> bool {
        !self.current().is_empty()
            && self.current() == self.desired()
            && self.get(keys::STATE) == DONE
    }

    /// Whether its agent reports a failure.
    pub fn failed(&self) -> bool {
        !self.desired().is_empty() && matches!(self.get(keys::STATE), DEGRADED | UNRECONCILABLE)
    }

    /// Whether it tried its desired config, and went back by itself.
    pub(crate) fn rolled_back(&self) -> bool {
        self.failed() && self.get(keys::REASON).starts_with(ROLLED_BACK)
    }

    pub(crate) fn kubelet_ready(&self) -> bool {
        self.ailment != Some(NOT_READY)
    }

    /// Whether its kubelet is Ready in this boot. After a quick reboot it still shows the last's.
    pub fn serves(&self, boot_id: &str) -> bool {
        self.kubelet_ready() && (self.boot_id.is_empty() || self.boot_id == boot_id)
    }

    /// Whether the agent's last request, answered or not, was for a drain.
    pub(crate) fn wants_drain(&self) -> bool {
        self.get(keys::DESIRED_DRAIN).starts_with("drain-")
    }

    /// Whether the agent's last request has no answer yet.
    pub(crate) fn request_open(&self) -> bool {
        let request = self.get(keys::DESIRED_DRAIN);
        !request.is_empty() && request != self.get(keys::LAST_APPLIED_DRAIN)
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
                Some(value) => node.annotations.insert(key, value.clone()),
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
#[non_exhaustive]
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
