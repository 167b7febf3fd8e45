//! A Node as the Machine API's decisions see it. It holds no heartbeat, so those wake nothing.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use millwright_api::NodePolicy;
use millwright_api::machine::{Machine, keys};

use super::objects::key;
use super::{Kind, Target};
use crate::Cached;
use crate::node::{REBOOTING, WORKING, is_control_plane};

/// The parts of a Node that are read for its Machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub(super) target: Target,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) annotations: BTreeMap<String, String>,
    pub(super) taints: Vec<core::Taint>,
    pub(super) unschedulable: bool,
    pub(super) provider_id: Option<String>,
    pub(super) internal_ip: Option<String>,
    /// By type: the status, and since when.
    conditions: BTreeMap<String, (String, Timestamp)>,
}

impl From<core::Node> for Node {
    fn from(node: core::Node) -> Self {
        let (spec, status) = (
            node.spec.unwrap_or_default(),
            node.status.unwrap_or_default(),
        );
        let created = super::objects::created(&node.metadata);
        let conditions = status.conditions.into_iter().flatten().map(|it| {
            let since = it.last_transition_time.map_or(created, |it| it.0);
            (it.type_, (it.status, since))
        });
        Self {
            target: Target::new(Kind::Node, &node.metadata),
            labels: node.metadata.labels.unwrap_or_default(),
            annotations: node.metadata.annotations.unwrap_or_default(),
            taints: spec.taints.unwrap_or_default(),
            unschedulable: spec.unschedulable.unwrap_or_default(),
            provider_id: spec.provider_id.filter(|it| !it.is_empty()),
            internal_ip: internal_ip(&status.addresses.unwrap_or_default()).map(Into::into),
            conditions: conditions.collect(),
        }
    }
}

pub(super) fn internal_ip(addresses: &[core::NodeAddress]) -> Option<&str> {
    let first = addresses.iter().find(|it| it.type_ == "InternalIP")?;
    Some(&first.address)
}

pub(super) fn provider_id(machine: &Machine) -> Option<&str> {
    let id = machine.spec.provider_id.as_deref();
    id.filter(|it| !it.is_empty())
}

impl Node {
    pub(super) fn name(&self) -> &str {
        &self.target.version.name
    }

    /// Since when a condition has had this status, if it has.
    pub(super) fn since(&self, type_: &str, status: &str) -> Option<Timestamp> {
        let (is, since) = self.conditions.get(type_)?;
        (is == status).then_some(*since)
    }

    pub(super) fn ready_since(&self) -> Option<Timestamp> {
        self.since("Ready", "True")
    }

    /// If its agent is in the middle of an update, how long that has before it is taken back.
    pub(super) fn trial(&self) -> Option<SignedDuration> {
        use millwright_api::keys::{NODE_POLICY, POST_CONFIG_ACTION, STATE};
        let get = |key| self.annotations.get(key).map_or("", String::as_str);
        let policy = || serde_json::from_str::<NodePolicy>(get(NODE_POLICY)).unwrap_or_default();
        (get(STATE) == WORKING || get(POST_CONFIG_ACTION) == REBOOTING).then(|| policy().deadline())
    }

    pub(super) fn is_control_plane(&self) -> bool {
        is_control_plane(&self.labels)
    }

    /// Whether its provider ID says that it is some other instance. Names and addresses are reused.
    pub(super) fn contradicts(&self, machine: &Machine) -> bool {
        let ids = self.provider_id.as_deref().zip(provider_id(machine));
        ids.is_some_and(|(node, machine)| node != machine)
    }

    /// Whether nothing says that it belongs to another Machine.
    pub(super) fn could_be(&self, machine: &Machine) -> bool {
        let linked = self.annotations.get(keys::MACHINE);
        !self.contradicts(machine) && linked.is_none_or(|it| *it == key(&machine.metadata))
    }
}

impl Cached for Node {
    fn key(&self) -> String {
        self.name().into()
    }

    fn version(&self) -> &str {
        &self.target.version.resource_version
    }

    fn same(&self, other: &Self) -> bool {
        let mut other = other.clone();
        other.target.version.resource_version = self.version().into();
        *self == other
    }
}
