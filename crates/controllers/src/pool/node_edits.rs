//! What the controller writes on a Node for its agent and for the scheduler.

use k8s_openapi::api::core::v1::Taint;
use millwright_api::{NodePolicy, config, keys, rendered_for};
use millwright_render::packages::Packages;

use super::Snapshot;
use super::builder::Builder;
use super::policy::Policy;
use crate::node::SINGLE_REPLICA;
use crate::{Config, Node, drain};

pub(super) fn set_desired_config(node: &Node, target: &str, builder: &mut Builder) {
    builder.begin_step(node).set(keys::DESIRED_CONFIG, target);
    note_taken(node, target, builder);
    if let Some(digest) = super::digests::meant(target, builder.snapshot) {
        builder.edit(node).set(keys::CONFIG_DIGEST, digest);
    }
    if !["", target].contains(&node.get(keys::SKIPPED)) {
        builder.edit(node).unset(keys::SKIPPED);
    }
    builder.edit(node).taints = None;
    set_taint(node, false, builder);
}

/// Starts the time in which a failure of the node counts against the config. A node that is down
/// already says nothing of it.
pub(super) fn note_taken(node: &Node, config: &str, builder: &mut Builder) {
    let value = format!("{config} {}", builder.second());
    match node.kubelet_ready() {
        true => builder.edit(node).set(keys::CONFIG_TAKEN, value),
        false => builder.edit(node).unset(keys::CONFIG_TAKEN),
    };
}

/// Takes back an update that has not begun. The agent cancels its drain and gives up its slot.
pub(super) fn revert_desired_config(node: &Node, builder: &mut Builder) {
    if node.desired() != node.current() {
        builder
            .begin_step(node)
            .set(keys::DESIRED_CONFIG, node.current());
        // It needs no drain any more.
        if !node.unschedulable && !builder.keeps_cordon(node) {
            let edit = builder.edit(node);
            edit.unschedulable = None;
            edit.annotations.remove(keys::CORDON);
        }
    }
}

/// Passes on what an agent needs of the cluster, since it watches only its own Node.
pub(super) fn pass_on_settings(node: &Node, policy: &Policy, builder: &mut Builder) {
    let mut node_policy = policy
        .spec
        .map(|spec| spec.node.clone())
        .unwrap_or_default();
    // A check may be of what the undone config had brought, and must not send the node back to that.
    let is_going_back = policy.trusted.as_deref() == Some(node.desired())
        && node.current() != node.desired()
        && rendered_for(node.current()) == rendered_for(node.desired())
        && !is_catching_up(node, policy, builder.snapshot);
    if is_going_back {
        node_policy.health_checks.clear();
    }
    let node_policy = match node_policy == NodePolicy::default() {
        true => String::new(),
        false => serde_json::json!(node_policy).to_string(),
    };
    let current = builder
        .snapshot
        .configs
        .get(node.current())
        .filter(|_| policy.is_pinned);
    let undoes_packages = current
        .and_then(Config::packages)
        .is_some_and(Packages::ask_for_anything);
    let annotations = [
        (keys::UNDO, Some(if undoes_packages { "true" } else { "" })),
        (keys::TOPOLOGY, topology(node, builder)),
        (
            keys::NODE_POLICY,
            Some(node_policy.as_str()).filter(|_| policy.fault.is_none()),
        ),
    ];
    for (key, value) in annotations {
        match value.filter(|value| *value != node.get(key)) {
            Some("") => drop(builder.edit(node).unset(key)),
            Some(value) => drop(builder.edit(node).set(key, value)),
            None => {}
        }
    }
}

/// Whether the node is on its way to a newer config than its own, as after a hold.
fn is_catching_up(node: &Node, policy: &Policy, snapshot: &Snapshot) -> bool {
    let created = |name| {
        snapshot
            .configs
            .get(name)?
            .object()
            .metadata
            .creation_timestamp
            .as_ref()
    };
    let times = created(node.current()).zip(created(node.desired()));
    !policy.is_pinned && times.is_some_and(|(current, desired)| current < desired)
}

/// What the Infrastructure says of the control plane.
fn declared_topology(snapshot: &Snapshot) -> Option<&str> {
    let status = snapshot.infrastructures.get(config::NAME)?.status.as_ref();
    status?.control_plane_topology.as_deref()
}

/// The nodes that skip the drain or, until the Infrastructure is known, that may.
pub(super) fn undrained(snapshot: &Snapshot) -> Vec<&str> {
    // A Node that does not decode may be where the pods can go.
    if snapshot.nodes.unreadable().next().is_some() {
        return Vec::new();
    }
    let unknown = (!snapshot.infrastructures.is_complete()).then_some(SINGLE_REPLICA);
    drain::undrained(
        snapshot.nodes.iter(),
        declared_topology(snapshot).or(unknown),
    )
}

/// `None` while it is not known. Every agent, OpenShift's too, skips the drain on `SingleReplica`,
/// so only a node that is to skip it gets that.
fn topology<'a>(node: &Node, builder: &Builder<'a>) -> Option<&'a str> {
    let is_known = builder.snapshot.infrastructures.is_complete();
    if builder.undrained.contains(&node.name()) {
        return is_known.then_some(SINGLE_REPLICA);
    }
    let declared =
        declared_topology(builder.snapshot).filter(|topology| *topology != SINGLE_REPLICA);
    declared.or((is_known || node.get(keys::TOPOLOGY) == SINGLE_REPLICA).then_some(""))
}

pub(super) fn set_taint(node: &Node, wanted: bool, builder: &mut Builder) {
    let ours = |taint: &Taint| taint.key == keys::UPDATE_TAINT;
    if node.taints.iter().any(ours) == wanted {
        return;
    }
    let mut taints: Vec<Taint> = node
        .taints
        .iter()
        .filter(|taint| !ours(taint))
        .cloned()
        .collect();
    if wanted {
        taints.push(Taint {
            key: keys::UPDATE_TAINT.into(),
            effect: "PreferNoSchedule".into(),
            ..Default::default()
        });
    }
    builder.edit(node).taints = Some(taints);
}
