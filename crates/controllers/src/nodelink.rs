//! Ties each Machine to its Node, and gives the Node what the Machine's spec has for it.
//!
//! A link is made only where each is the other's one match. Only what a link put on a Node is ever
//! taken off it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use millwright_api::machine::{Machine, keys, taint_fault, taint_value};
use millwright_api::validation::{is_annotation_key, is_label_key, is_label_value};
use millwright_reconcile::time::later;
use millwright_reconcile::{ObjectRef, PlanBuilder, Request, key, merge_patch};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Node;
use crate::machine::launch_record::LaunchRecord;
use crate::machine::node::provider_id;
use crate::machine::objects::{Objects, lacks_instance};
use crate::node::internal_ip;

/// A Node that is older than a launch by more than this is not that instance's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

type Index<'a> = BTreeMap<&'a str, Vec<&'a Node>>;

pub(crate) fn plan(objects: &Objects, builder: &mut PlanBuilder) {
    let (mut by_id, mut by_ip) = (Index::new(), Index::new());
    for node in objects.nodes.iter() {
        for (index, value) in [
            (&mut by_id, &node.provider_id),
            (&mut by_ip, &node.internal_ip),
        ] {
            if let Some(value) = value {
                index.entry(value).or_default().push(node);
            }
        }
    }
    // By node: each Machine that claims it, and how well.
    let mut claims = BTreeMap::<_, (&Node, Vec<_>)>::new();
    for machine in objects.machines.iter() {
        match candidates(machine, objects, &by_id, &by_ip) {
            (rank, nodes) if nodes.len() == 1 => {
                let claim = claims
                    .entry(nodes[0].name())
                    .or_insert((nodes[0], Vec::new()));
                claim.1.push((rank, machine));
            }
            (_, nodes) if nodes.is_empty() => {}
            _ => builder.report(format!(
                "Machine {} matches several Nodes, and is linked to none",
                key(&machine.metadata)
            )),
        }
    }
    for (name, (node, mut machines)) in claims {
        machines.sort_by_key(|claim| claim.0);
        match machines[..] {
            [(first, _), (second, _), ..] if first == second => {
                let finding =
                    format!("Node {name} matches several Machines, and is linked to none");
                builder.report(finding);
            }
            [(_, machine), ..] => link(machine, node, objects, builder),
            [] => {}
        }
    }
}

/// What a Machine and a Node are matched by, best first.
/// OpenShift also tries the provider ID, and then the first internal address:
/// <https://github.com/openshift/machine-api-operator/blob/951196122fe4/pkg/controller/nodelink/nodelink_controller.go#L337>
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MatchedBy {
    Linked,
    ProviderId,
    Address,
}

fn candidates<'a>(
    machine: &Machine,
    objects: &'a Objects,
    by_id: &Index<'a>,
    by_ip: &Index<'a>,
) -> (MatchedBy, Vec<&'a Node>) {
    let status = machine.status.as_ref();
    let linked = status.and_then(|status| status.node_ref.as_ref()?.uid.as_ref());
    if let Some(node) = objects
        .node_of(machine)
        .filter(|node| Some(&node.version.uid) == linked)
    {
        return (MatchedBy::Linked, vec![node]);
    }
    if let Some(nodes) = provider_id(machine).and_then(|id| by_id.get(id)) {
        return (MatchedBy::ProviderId, nodes.clone());
    }
    // The address of an instance that is gone may be another's by now.
    let address = status
        .filter(|_| !lacks_instance(machine))
        .and_then(|status| internal_ip(&status.addresses));
    let nodes = address
        .and_then(|address| by_ip.get(address))
        .into_iter()
        .flatten();
    // A node writes its own addresses, and would get the Machine's labels, and so its pool's configs.
    let launch = LaunchRecord::of(machine).map(|record| later(record.first_attempt, -CLOCK_SKEW));
    let could_be = |node: &&Node| !node.contradicts(machine) && node.created >= launch;
    (
        MatchedBy::Address,
        nodes.copied().filter(could_be).collect(),
    )
}

fn link(machine: &Machine, node: &Node, objects: &Objects, builder: &mut PlanBuilder) {
    let stored = machine
        .status
        .as_ref()
        .and_then(|status| status.node_ref.as_ref());
    let version = &node.version;
    if stored.is_none_or(|stored| {
        stored.name.as_ref() != Some(&version.name) || stored.uid.as_ref() != Some(&version.uid)
    }) {
        let reference = json!({"kind": "Node", "name": version.name, "uid": version.uid});
        let status = json!({"nodeRef": reference, "lastUpdated": Time(builder.now)});
        let object = ObjectRef::of(machine);
        let event = object.event(
            false,
            "NodeLinked",
            format!("Node {} has joined", node.name()),
        );
        builder.send(Request::patch_status(object, status).with_events([event]));
    }
    let shape = |node: &Node| json!({"metadata": {"labels": node.labels, "annotations": node.annotations}, "spec": {"taints": node.taints}});
    let mut next = with_machine_metadata(node, machine);
    match objects.set_of(machine) {
        Some(set) if set.is_rolling() => drop(
            next.annotations
                .insert(keys::REPLACEABLE.into(), key(&set.metadata)),
        ),
        _ if objects.sets.is_complete() => drop(next.annotations.remove(keys::REPLACEABLE)),
        _ => {}
    }
    if next != *node {
        let patch = merge_patch(&shape(node), &shape(&next));
        builder.send(Request::patch(node.object_ref(), patch.into()));
    }
}

/// The keys that a link has put on a Node.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct AppliedKeys {
    version: u8,
    labels: BTreeSet<String>,
    annotations: BTreeSet<String>,
    /// As `key:effect`.
    taints: BTreeSet<String>,
}

fn with_machine_metadata(node: &Node, machine: &Machine) -> Node {
    let name = |taint: &Taint| format!("{}:{}", taint.key, taint.effect);
    let (meta, taints) = (&machine.spec.metadata, &machine.spec.taints);
    let record = node.annotations.get(keys::LINKED);
    let before: AppliedKeys = record
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let applied = AppliedKeys {
        version: 1,
        labels: meta.labels.keys().cloned().collect(),
        annotations: meta.annotations.keys().cloned().collect(),
        taints: taints.iter().map(name).collect(),
    };
    let mut node = node.clone();
    // What no Node can carry would have the whole write refused. The Machine's status names it.
    node.labels
        .retain(|key, _| !before.labels.contains(key) || applied.labels.contains(key));
    let labels = meta.labels.clone().into_iter();
    node.labels
        .extend(labels.filter(|(key, value)| is_label_key(key) && is_label_value(value)));
    node.annotations
        .retain(|key, _| !before.annotations.contains(key));
    let annotations = meta.annotations.clone().into_iter();
    node.annotations
        .extend(annotations.filter(|(key, _)| is_annotation_key(key)));
    node.taints.retain(|taint| {
        !before.taints.contains(&name(taint)) || applied.taints.contains(&name(taint))
    });
    let mut done = BTreeSet::new();
    for taint in taints {
        if taint_fault(taint).is_some() || !done.insert(name(taint)) {
            continue;
        }
        match node.taints.iter_mut().find(|old| name(old) == name(taint)) {
            Some(old) if taint_value(old) == taint_value(taint) => {}
            Some(old) => old.clone_from(taint),
            None => node.taints.push(taint.clone()),
        }
    }
    node.annotations
        .insert(keys::MACHINE.into(), key(&machine.metadata));
    if meta.labels.is_empty() && meta.annotations.is_empty() && taints.is_empty() {
        node.annotations.remove(keys::LINKED);
    } else {
        node.annotations
            .insert(keys::LINKED.into(), json!(applied).to_string());
    }
    node
}
