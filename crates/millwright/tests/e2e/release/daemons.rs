//! Nodes that follow the annotations, and only note what each update would have them do.

use std::collections::BTreeMap;

use kube::Api;
use millwright_api::{DisruptionPolicies, MachineConfig, MachineConfigPool, keys};
use millwright_render::disruption::{Action, causes};
use millwright_render::{Effect, disruption};
use serde_json::json;

use crate::cluster::{TestCluster, is_settled};
use crate::objects::object;

pub(super) async fn add(cluster: &TestCluster, role: &str) {
    let pool = cluster
        .pool_when(role, "a target", |it| it.target().is_some())
        .await;
    let config = pool.target().unwrap();
    for index in 0..3 {
        let mut node = object("v1", "Node", &format!("{role}-{index}"), json!({}));
        node["metadata"]["labels"] = json!({keys::node_role(role): ""});
        node["metadata"]["annotations"] = json!({keys::CURRENT_CONFIG: config, keys::DESIRED_CONFIG: config, keys::STATE: "Done"});
        node["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        cluster.leave(node).await;
    }
}

/// Plays the nodes until so many have been updated, each once, and the pools are at rest. Gives
/// the actions and the causes of each update. `check` runs before a node reports one.
pub(super) async fn roll_out(
    cluster: &TestCluster,
    count: usize,
    check: impl AsyncFn(),
) -> Vec<String> {
    let mut updates = BTreeMap::new();
    let effect = async |name: &str| {
        Effect::of(
            &Api::<MachineConfig>::all(cluster.client())
                .get(name)
                .await
                .unwrap(),
        )
        .unwrap()
    };
    let has_work = |node: &millwright_controllers::Node| {
        node.desired() != node.current()
            && node.get(keys::DESIRED_DRAIN) == node.get(keys::LAST_APPLIED_DRAIN)
    };
    while updates.len() < count {
        let nodes = cluster
            .nodes_when("a node to have work", |nodes| nodes.iter().any(has_work))
            .await;
        let masters = nodes.iter().filter(|node| node.is_control_plane());
        assert!(
            masters
                .filter(|node| !node.done() || node.unschedulable)
                .count()
                <= 1
        );
        for node in nodes.iter().filter(|node| has_work(node)) {
            let (from, to) = (effect(node.current()).await, effect(node.desired()).await);
            let (cost, config) = (
                disruption(&from, &to, &DisruptionPolicies::built_in()),
                node.desired(),
            );
            let mut words = format!(
                "{}=Working {}=drain-{config}",
                keys::STATE,
                keys::DESIRED_DRAIN
            );
            if !cost.drain || node.get(keys::DESIRED_DRAIN).starts_with("drain-") {
                check().await;
                let mut actions =
                    Vec::from_iter(cost.steps.iter().map(|step| step.action.to_string()));
                if cost.reboot {
                    actions = vec![Action::Drain.to_string(), Action::Reboot.to_string()];
                }
                let causes = Vec::from_iter(causes(&from, &to).iter().map(ToString::to_string));
                let update = format!("{}: {}", actions.join(", "), causes.join(" "));
                assert_eq!(updates.insert(node.name().to_owned(), update), None);
                words = format!(
                    "{}=Done {}={config} {}=uncordon-{config}",
                    keys::STATE,
                    keys::CURRENT_CONFIG,
                    keys::DESIRED_DRAIN
                );
            }
            cluster
                .kubectl(&format!(
                    "annotate --overwrite node {} {words}",
                    node.name()
                ))
                .await;
        }
    }
    for pool in MachineConfigPool::BUILT_IN {
        cluster
            .pool_when(pool, "the rollout to end", is_settled)
            .await;
    }
    updates.into_values().collect()
}
