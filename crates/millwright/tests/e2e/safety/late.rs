//! Configs that pass their update, and kill their node later.

use millwright_api::keys;
use millwright_controllers::Node;
use millwright_local::{MACHINE_NAMESPACE, Nodes, Options};
use serde_json::{Value, json};

use crate::cluster::{BINARY, TestCluster};
use crate::objects::{rollout_policy, worker_config};

const UNIT: &str = "/etc/systemd/system/late.service";
const WAIT: &str = "rollout status worker --wait --timeout 10m";

/// A config whose unit runs the script at each boot.
fn running(script: &str) -> Value {
    let contents = format!(
        "[Service]\nExecStart=/bin/sh -c \"{script}\"\n[Install]\nWantedBy=multi-user.target\n"
    );
    let unit = json!({"name": "late.service", "enabled": true, "contents": contents});
    worker_config("80-late", json!({"systemd": {"units": [unit]}}))
}

impl TestCluster {
    /// Waits for the target to fail, and returns what `rollout status` gives as the cause.
    async fn fails(&self) -> String {
        let is_degraded = |pool: &millwright_api::MachineConfigPool| {
            pool.condition("Degraded").is_some_and(|it| it.holds())
        };
        self.pool_when("worker", "the failure", is_degraded).await;
        let cause = self.millwright(WAIT).await.unwrap_err();
        assert!(cause.contains("MachineConfig 80-late"), "{cause}");
        let doctor = self.command("doctor").output().await.unwrap();
        let found = String::from_utf8_lossy(&doctor.stdout);
        for words in ["[target-failed]", "80-late", "rollout undo worker"] {
            assert!(!doctor.status.success() && found.contains(words), "{found}");
        }
        cause
    }

    /// Undoes the change, and checks that so many nodes serve without it.
    async fn undo(&self, count: usize, good: &str) {
        self.millwright("rollout undo worker").await.unwrap();
        self.millwright(WAIT).await.unwrap();
        let is_back = |node: &Node| node.current() == good && node.in_service();
        self.nodes_when("the undo", |nodes| nodes.iter().all(is_back))
            .await;
        assert_eq!(self.files(UNIT), vec![None; count]);
    }
}

#[tokio::test]
async fn root_a_check_that_fails_during_the_soak_rolls_the_canary_back() {
    let cluster = TestCluster::with(Nodes::Real(2)).await;
    let good = cluster.target().await;
    let policy =
        json!({"canary": {"count": 1, "soak": "1h"}, "healthChecks": [{"unit": "late.service"}]});
    cluster.apply(&rollout_policy(policy)).await;
    cluster.apply(&running("exec sleep infinity")).await;
    cluster.reported("Updating", "CanarySoaking").await;

    let nodes = cluster.api_nodes().await;
    let canary = nodes.iter().find(|node| node.current() != good).unwrap();
    let kill = "systemctl kill --signal=KILL late.service";
    super::sh(&cluster.node(canary.name()), kill).await;
    let message = cluster.rolled_back_to(&good).await;
    assert!(message.contains("late.service"), "{message}");
    cluster.fails().await;
    cluster.undo(2, &good).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_a_dead_canary_is_replaced_and_neither_its_replacement_nor_a_new_machine_gets_the_config()
 {
    let cluster = TestCluster::start(Options {
        machine_set: true,
        ..Options::new(BINARY, Nodes::Real(2))
    })
    .await;
    let serve = |count| {
        move |nodes: &[Node]| {
            nodes.len() == count && nodes.iter().all(|node| node.done() && node.in_service())
        }
    };
    cluster.nodes_when("two workers", serve(2)).await;
    let (good, since) = (cluster.target().await, cluster.nodes_version().await);
    let check = include_str!("../../../../../examples/health-check.yaml");
    let check = check.replace("timeout: 10m", "timeout: 45s");
    let apply = ["apply", "-f", "-"];
    cluster.try_kubectl(&apply, check.as_bytes()).await.unwrap();
    let policy = json!({"canary": {"count": 1, "soak": "10m"}});
    cluster.apply(&rollout_policy(policy)).await;
    // Without its agent, the node cannot save itself.
    let script = "sleep 30; systemctl stop millwright-agent; ip link set eth0 down";
    cluster.apply(&running(script)).await;
    cluster.reported("Updating", "CanarySoaking").await;
    let scale = format!("scale machineset worker -n {MACHINE_NAMESPACE} --replicas=3");
    cluster.kubectl(&scale).await;

    let cause = cluster.fails().await;
    assert!(cause.contains("during its soak"), "{cause}");
    let is_good = |nodes: &[Node]| serve(3)(nodes) && nodes.iter().all(|it| it.desired() == good);
    cluster.nodes_when("the replacement", is_good).await;
    cluster.kill_controller().await.unwrap();
    cluster.start_controller().await.unwrap();
    cluster.probe().await;
    assert_eq!(cluster.fails().await, cause);
    assert_eq!(cluster.files(UNIT), [None, None, None]);
    assert_eq!(ever_given_another(&cluster, &good, &since).await, 1);
}

/// How many Nodes have had another desired config than this one, from that resource version on.
async fn ever_given_another(cluster: &TestCluster, good: &str, since: &str) -> usize {
    let watch = format!("/api/v1/nodes?watch=1&timeoutSeconds=2&resourceVersion={since}");
    let events = cluster.kubectl(&format!("get --raw {watch}")).await;
    let mut names = std::collections::BTreeSet::new();
    for event in events.lines() {
        let event: Value = serde_json::from_str(event).unwrap();
        let metadata = &event["object"]["metadata"];
        let desired = metadata["annotations"][keys::DESIRED_CONFIG].as_str();
        if desired.is_some_and(|config| config != good) {
            names.insert(metadata["name"].to_string());
        }
    }
    names.len()
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_nodes_whose_kubelets_die_after_the_rollout_come_back_whatever_the_pods_budget() {
    let cluster = TestCluster::with(Nodes::Real(3)).await;
    cluster.start_workload(3, 2).await.unwrap();
    let good = cluster.target().await;
    let script = "until test -e /run/now; do sleep 1; done; while :; do systemctl stop kubelet; sleep 2; done";
    cluster.apply(&running(script)).await;
    cluster.millwright(WAIT).await.unwrap();
    for node in cluster.nodes() {
        super::sh(&node, "touch /run/now").await;
    }
    cluster.fails().await;
    cluster.undo(3, &good).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_a_node_that_loses_its_link_at_boot_or_later_rolls_back() {
    let cluster = TestCluster::with(Nodes::Real(1)).await;
    let good = cluster.target().await;
    let policy = json!({"rollbackDeadline": "40s"});
    cluster.tell_agents(policy).await;
    for script in ["ip link set eth0 down", "sleep 30; ip link set eth0 down"] {
        cluster.apply(&running(script)).await;
        cluster.rolled_back_to(&good).await;
        cluster.fails().await;
        cluster.withdraw("80-late", &good).await;
    }
}
