//! Updates that cost no more than they must, and that cannot strand a node.

mod admission;
mod files;
mod first_boot;
mod folders;
mod late;
mod os;
mod state;
mod tag;

use millwright_api::{NodePolicy, keys};
use millwright_controllers::Node;
use millwright_local::Node as Machine;
use serde_json::Value;

use crate::cluster::{TestCluster, is_settled};
use crate::objects::rollout_policy;

impl TestCluster {
    /// Gives the workers a policy, and waits until their Nodes have it.
    pub(crate) async fn tell_agents(&self, policy: Value) {
        self.apply(&rollout_policy(policy.clone())).await;
        let policy: NodePolicy = serde_json::from_value(policy).unwrap();
        let has_it = |it: &Node| {
            policy == serde_json::from_str(it.get(keys::NODE_POLICY)).unwrap_or_default()
        };
        self.nodes_when("the policy", |nodes| nodes.iter().all(has_it))
            .await;
    }

    /// Waits until one node, and only that one, has tried a config and serves again on this one.
    /// Returns what the pool says of it.
    pub(crate) async fn rolled_back_to(&self, good: &str) -> String {
        let is_back =
            |it: &Node| it.get(keys::REASON).starts_with("rolled back") && it.in_service();
        let nodes = self
            .nodes_when("a rollback", |nodes| nodes.iter().any(is_back))
            .await;
        assert!(nodes.iter().all(|it| it.current() == good), "{nodes:#?}");
        assert_eq!(nodes.iter().filter(|it| it.desired() != good).count(), 1);
        let names_it = |it: &millwright_api::MachineConfigPool| {
            let condition = it.condition("NodeDegraded");
            condition.is_some_and(|it| it.message.contains("rolled back"))
        };
        let pool = self.pool_when("worker", "the cause", names_it).await;
        let message = pool.condition("NodeDegraded").unwrap().message.clone();
        eprintln!("{message}");
        message
    }

    /// Waits until `doctor` shows these words of a program, which no Node, pool or Event may have.
    async fn only_doctor_shows(&self, words: &str) {
        let shows = || async {
            let output = self.command("doctor").output().await.unwrap();
            Ok(String::from_utf8_lossy(&output.stdout).contains(words))
        };
        self.wait("doctor to show the log", shows).await.unwrap();
        let public = self.kubectl("get nodes,mcp,events -A -o json").await;
        assert!(!public.contains(words), "{public}");
    }

    /// Deletes a MachineConfig, and waits until every node is done on this rendered one.
    async fn withdraw(&self, name: &str, good: &str) {
        self.kubectl(&format!("delete mc {name}")).await;
        let is_over =
            |it: &millwright_api::MachineConfigPool| it.target() == Some(good) && is_settled(it);
        self.pool_when("worker", "the withdrawal", is_over).await;
    }

    /// Waits until a script succeeds on a machine.
    async fn until(&self, machine: &Machine<'_>, script: &str) {
        let succeeds = || async { machine.exec(&["sh", "-ec", script]).await.map(|_| true) };
        self.wait(script, succeeds).await.unwrap();
    }

    /// The last request that each node has made of the drain controller.
    async fn drain_requests(&self) -> Vec<String> {
        let nodes = self.api_nodes().await;
        nodes
            .iter()
            .map(|it| it.get(keys::DESIRED_DRAIN).into())
            .collect()
    }
}

pub(crate) async fn sh(machine: &Machine<'_>, script: &str) -> String {
    machine.exec(&["sh", "-ec", script]).await.unwrap()
}
