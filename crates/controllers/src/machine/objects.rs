//! The stores that the Machine API's controllers read, and how they read and update an object.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use millwright_api::kinds::Registered;
use millwright_api::machine::{Machine, MachineSet};
use millwright_reconcile::{Event, ObjectRef, PlanBuilder, Request, Store, merge_patch};
use serde::Serialize;
use serde_json::json;

use super::conditions::INSTANCE_EXISTS;
use crate::Node;

#[derive(Clone, Debug, Default)]
pub(crate) struct Objects {
    pub(crate) machines: Store<Machine>,
    pub(crate) sets: Store<MachineSet>,
    pub(crate) nodes: Store<Node>,
}

impl Objects {
    pub(crate) fn is_complete(&self) -> bool {
        self.machines.is_complete() && self.sets.is_complete() && self.nodes.is_complete()
    }

    /// The metadata of every Machine, also of those that do not decode.
    pub(crate) fn machine_metadata(&self) -> impl Iterator<Item = &ObjectMeta> {
        let readable = self.machines.iter().map(|machine| &machine.metadata);
        readable.chain(self.machines.unreadable().map(|machine| &machine.metadata))
    }

    /// Whether the Machine has a Node that is Ready.
    pub(crate) fn is_ready(&self, machine: &Machine) -> bool {
        self.node_of(machine)
            .is_some_and(|node| node.ready_since().is_some())
    }

    /// The set that controls the Machine.
    pub(crate) fn set_of(&self, machine: &Machine) -> Option<&MachineSet> {
        let owner = controller(&machine.metadata)?;
        let set = self
            .sets
            .get(&format!("{}/{}", namespace(&machine.metadata), owner.name))?;
        (uid(&set.metadata) == owner.uid).then_some(set)
    }

    /// The Node that a Machine refers to, unless that name has passed to another instance.
    pub(crate) fn node_of(&self, machine: &Machine) -> Option<&Node> {
        let node = self.nodes.get(machine.node_name()?)?;
        (!node.contradicts(machine)).then_some(node)
    }
}

/// Whether the Machine's provider says that its instance is gone, or has yet to be launched.
pub(crate) fn lacks_instance(machine: &Machine) -> bool {
    let exists = machine.condition(INSTANCE_EXISTS);
    exists.is_some_and(|exists| exists.status == "False")
}

/// Takes one step towards making an object as it should be: first its metadata and spec, then its
/// status, which the Events go with.
pub(crate) fn update<K: Registered + Serialize + PartialEq, Call>(
    current: &K,
    desired: &K,
    events: Vec<Event>,
    builder: &mut PlanBuilder<Call>,
) {
    if current == desired {
        return;
    }
    let mut patch = merge_patch(&json!(current), &json!(desired));
    let status = patch.remove("status");
    if !patch.is_empty() {
        builder.send(Request::patch(ObjectRef::of(current), patch.into()));
    }
    if let Some(status) = status {
        builder.send(Request::patch_status(ObjectRef::of(current), status).with_events(events));
    }
}

/// The patch that sets one annotation, or with `None` removes it.
pub(crate) fn patch_annotation(object: ObjectRef, key: &str, value: Option<&str>) -> Request {
    Request::patch(object, json!({"metadata": {"annotations": {key: value}}}))
}

/// Deletes this Machine in whichever version it is by now, but no successor of its name.
pub(crate) fn delete_machine(machine: &Machine) -> Request {
    Request::delete(ObjectRef::of(machine).any_version())
}

/// The UIDs in the reply to a list.
pub(crate) fn listed_uids(items: &[serde_json::Value]) -> BTreeSet<String> {
    let uids = items
        .iter()
        .filter_map(|item| item["metadata"]["uid"].as_str());
    uids.map(Into::into).collect()
}

pub(crate) fn is_deleting(meta: &ObjectMeta) -> bool {
    meta.deletion_timestamp.is_some()
}

pub(crate) fn namespace(meta: &ObjectMeta) -> &str {
    meta.namespace.as_deref().unwrap_or_default()
}

pub(crate) fn name(meta: &ObjectMeta) -> &str {
    meta.name.as_deref().unwrap_or_default()
}

pub(crate) fn uid(meta: &ObjectMeta) -> &str {
    meta.uid.as_deref().unwrap_or_default()
}

pub(crate) fn created(meta: &ObjectMeta) -> Timestamp {
    let time = meta.creation_timestamp.as_ref();
    time.map(|time| time.0).unwrap_or_default()
}

pub(crate) fn annotation<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn annotate(meta: &mut ObjectMeta, key: &str, value: impl Into<String>) {
    let annotations = meta.annotations.get_or_insert_default();
    annotations.insert(key.into(), value.into());
}

pub(crate) fn labels(meta: &ObjectMeta) -> &BTreeMap<String, String> {
    static NONE: BTreeMap<String, String> = BTreeMap::new();
    meta.labels.as_ref().unwrap_or(&NONE)
}

pub(crate) fn controller(meta: &ObjectMeta) -> Option<&OwnerReference> {
    let mut owners = meta.owner_references.iter().flatten();
    owners.find(|owner| owner.controller == Some(true))
}

pub(crate) fn is_controlled_by(meta: &ObjectMeta, set: &MachineSet) -> bool {
    controller(meta).is_some_and(|owner| owner.uid == uid(&set.metadata))
}
