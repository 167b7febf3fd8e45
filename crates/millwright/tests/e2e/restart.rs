//! Restarts on real nodes.

use millwright_api::keys;
use millwright_local::Nodes;
use serde_json::json;

use crate::cluster::TestCluster;
use crate::objects::{file_config, rollout_policy};
use crate::rollout::within_the_budget;

const COUNTER: &str = "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo >>/var/boots'\n[Install]\nWantedBy=multi-user.target\n";

#[tokio::test]
async fn root_a_restart_is_one_reboot_for_each_node_whatever_else_asks_for_one() {
    let cluster = TestCluster::with(Nodes::Real(2)).await;
    let install = "printf %s \"$0\" >/etc/systemd/system/boots.service; systemctl enable boots";
    for node in cluster.nodes() {
        node.exec(&["sh", "-ec", install, COUNTER]).await.unwrap();
    }
    let run = async |words: &str| {
        let said = within_the_budget(&cluster, cluster.millwright(words), async |_| {}).await;
        said.unwrap()
    };
    let boots = async || {
        run("rollout status worker --timeout 10m").await;
        let mut counts = Vec::new();
        for node in cluster.nodes() {
            counts.push(
                node.exec(&["grep", "-c", "", "/var/boots"])
                    .await
                    .unwrap()
                    .trim()
                    .to_owned(),
            );
        }
        counts
    };
    run("rollout restart worker").await;
    assert_eq!(boots().await, ["1", "1"]);

    run("rollout pause worker").await;
    cluster.apply(&file_config("50-a", "/etc/a", "a")).await;
    run("rollout restart worker").await;
    cluster.probe().await;
    run("rollout resume worker").await;
    assert_eq!(boots().await, ["2", "2"]);

    let name = cluster.api_nodes().await[0].name().to_owned();
    cluster
        .node(&name)
        .exec(&["touch", "/run/reboot-required"])
        .await
        .unwrap();
    run("verify").await;
    cluster
        .nodes_when("the agent's report", |nodes| {
            nodes[0].reboot_required().is_some()
        })
        .await;
    assert!(run("status").await.contains("has needed a reboot since"));
    let policy = rollout_policy(json!({"rebootWhenRequired": true}));
    let file = cluster.dir().join("policy.json");
    std::fs::write(&file, policy.to_string()).unwrap();
    let plan = run(&format!("plan {}", file.display())).await;
    assert!(plan.contains("1 with a reboot"), "{plan}");
    cluster.apply(&policy).await;
    assert_eq!(boots().await, ["3", "2"]);
    cluster
        .nodes_when("the report to go", |nodes| {
            nodes[0].get(keys::REBOOT_REQUIRED).is_empty()
        })
        .await;
    cluster.assert_within_the_roles();
}
