//! What drains would do to the pods of some nodes, and what the controller says that one waits for.

use millwright_controllers::pool::{WAITING_FOR_CONTROL_PLANE, WAITING_FOR_GATE};
use std::collections::BTreeSet;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use millwright_api::kinds::Kind;
use millwright_api::{Condition, MachineConfigPool, config};
use millwright_controllers::Node;
use millwright_controllers::drain::{self, Pod};

use crate::State;

/// How many pods with emptyDir data a plan names, for each pool. Those that hold a drain are all named.
const MAX_NAMED: usize = 20;

/// What the nodes together mean for their drains. Working it out decodes them all.
pub(crate) struct Topology {
    /// The nodes that are updated with no drain.
    pub(crate) undrained: BTreeSet<String>,
    control_plane: Vec<String>,
}

impl State {
    pub(crate) fn topology(&self) -> Topology {
        let infrastructure = self.get(Kind::Infrastructure, config::NAME);
        let declared = infrastructure
            .as_ref()
            .map(|object| object.text("/status/controlPlaneTopology"));
        let nodes = Vec::from_iter(self.all::<core::Node>().map(Node::from));
        let undrained = drain::undrained(&nodes, declared.filter(|name| !name.is_empty()));
        let control_plane = nodes.iter().filter(|node| node.is_control_plane());
        Topology {
            undrained: undrained.into_iter().map(String::from).collect(),
            control_plane: control_plane.map(|node| node.name().into()).collect(),
        }
    }

    /// What is worth knowing before these nodes are drained, other than the budgets that block them.
    pub(crate) fn drain_notes(&self, nodes: &[String], topology: &Topology) -> Vec<String> {
        let Topology {
            undrained,
            control_plane,
        } = topology;
        let mut drained = BTreeSet::from_iter(nodes);
        let skipping = undrained.iter().filter(|node| drained.remove(node));
        let mut notes = Vec::from_iter(skipping.map(|node| {
            format!("node {node} is not drained, since its pods have nowhere else to go; no budget holds it")
        }));
        if control_plane.len() > 1 && control_plane.iter().any(|node| drained.contains(node)) {
            notes.push("a control plane node goes only while the quorum can spare it, whatever maxUnavailable allows".into());
        }
        let budgets = Vec::from_iter(self.all::<PodDisruptionBudget>());
        let (mut holds, mut losses) = (Vec::new(), Vec::new());
        for object in self.all::<core::Pod>() {
            let (pod, spec) = (Pod::new(&object, &budgets), object.spec.unwrap_or_default());
            let node = spec.node_name.filter(|node| drained.contains(node));
            let Some(node) = node.filter(|_| !pod.stays && pod.ends.is_none()) else {
                continue;
            };
            holds.extend(
                pod.hold
                    .map(|hold| format!("pod {pod} would hold the drain of {node}: it {hold}")),
            );
            let volumes = spec.volumes.into_iter().flatten();
            let volumes = Vec::from_iter(
                volumes
                    .filter(|volume| volume.empty_dir.is_some())
                    .map(|volume| volume.name),
            );
            losses.extend((!volumes.is_empty()).then(|| {
                format!(
                    "pod {pod} on {node} loses its emptyDir data in {}",
                    volumes.join(", ")
                )
            }));
        }
        let more = losses.split_off(losses.len().min(MAX_NAMED)).len();
        losses.extend((more > 0).then(|| format!("{more} more pods lose their emptyDir data")));
        [notes, holds, losses].concat()
    }
}

/// The pool's own word on a wait that its Nodes do not show.
pub(crate) fn reported_wait(pool: &MachineConfigPool) -> Option<&Condition> {
    let reasons = [
        "DrainBlocked",
        "VolumesAttached",
        WAITING_FOR_CONTROL_PLANE,
        WAITING_FOR_GATE,
        "WaitingForQuorum",
        "WaitingForSlot",
    ];
    let updating = pool.condition("Updating");
    updating.filter(|condition| condition.holds() && reasons.contains(&condition.reason.as_str()))
}
