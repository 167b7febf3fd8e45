//! What the controller writes on a Node for its agent and for the scheduler.

use k8s_openapi::api::core::v1::Taint;
use millwright_api::{NodePolicy, config, keys};

use super::Snapshot;
use super::draft::Draft;
use super::policy::Policy;
use crate::Node;
use crate::node::{SINGLE_REPLICA, is_control_plane};

pub(super) fn tell(node: &Node, target: &str, draft: &mut Draft) {
    draft.begin_step(node).set(keys::DESIRED_CONFIG, target);
    if !["", target].contains(&node.get(keys::SKIPPED)) {
        draft.edit(node).unset(keys::SKIPPED);
    }
    draft.edit(node).taints = None;
    set_taint(node, false, draft);
}

/// Takes back an update that has not begun. The agent cancels its drain and gives up its place.
pub(super) fn recall(node: &Node, draft: &mut Draft) {
    if node.desired() != node.current() {
        draft
            .begin_step(node)
            .set(keys::DESIRED_CONFIG, node.current());
    }
}

/// Passes on what an agent needs of the cluster, since it watches only its own Node.
pub(super) fn inform(node: &Node, policy: &Policy, draft: &mut Draft) {
    let node_policy = policy
        .spec
        .map(|it| &it.node)
        .filter(|it| **it != NodePolicy::default());
    let node_policy = node_policy
        .map(|it| serde_json::json!(it).to_string())
        .unwrap_or_default();
    let news = [
        (keys::TOPOLOGY, topology(node, draft.snapshot)),
        (
            keys::NODE_POLICY,
            Some(node_policy.as_str()).filter(|_| policy.fault.is_none()),
        ),
    ];
    for (key, value) in news {
        match value.filter(|it| *it != node.get(key)) {
            Some("") => drop(draft.edit(node).unset(key)),
            Some(value) => drop(draft.edit(node).set(key, value)),
            None => {}
        }
    }
}

/// `None` while it is not known. Without an Infrastructure, a cluster whose only node is its
/// control plane is a single-node cluster.
fn topology<'a>(node: &Node, snapshot: &'a Snapshot) -> Option<&'a str> {
    if let Some(infrastructure) = snapshot.infrastructures.get(config::NAME) {
        return infrastructure
            .status
            .as_ref()?
            .control_plane_topology
            .as_deref();
    }
    let alone = is_control_plane(&node.labels) && snapshot.nodes.iter().nth(1).is_none();
    snapshot
        .infrastructures
        .is_complete()
        .then_some(if alone { SINGLE_REPLICA } else { "" })
}

pub(super) fn set_taint(node: &Node, wanted: bool, draft: &mut Draft) {
    let ours = |taint: &Taint| taint.key == keys::UPDATE_TAINT;
    if node.taints.iter().any(ours) == wanted {
        return;
    }
    let mut taints: Vec<Taint> = node.taints.iter().filter(|it| !ours(it)).cloned().collect();
    if wanted {
        taints.push(Taint {
            key: keys::UPDATE_TAINT.into(),
            effect: "PreferNoSchedule".into(),
            ..Default::default()
        });
    }
    draft.edit(node).taints = Some(taints);
}
