//! Holds, maintenance and urgent configs, on real nodes.

use jiff::Timestamp;
use millwright_api::keys;
use millwright_controllers::Node;
use millwright_local::{MACHINE_NAMESPACE, Nodes, Options};
use serde_json::json;

use crate::cluster::{BINARY, TestCluster};
use crate::objects::{MACHINE_API, file_config, key_config, object, rollout_policy};
use crate::safety::sh;

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA new";

impl TestCluster {
    async fn plan(&self, config: &serde_json::Value) -> String {
        let file = self.dir().join("change.json");
        std::fs::write(&file, config.to_string()).unwrap();
        self.millwright(&format!("plan {}", file.display()))
            .await
            .unwrap()
    }
}

#[tokio::test]
async fn root_a_key_passes_a_held_node_and_one_in_maintenance_which_stay_and_catch_up() {
    let options = Options {
        machine_set: true,
        ..Options::new(BINARY, Nodes::Real(3))
    };
    let cluster = TestCluster::start(options).await;
    let serve = |nodes: &[Node]| {
        nodes.len() == 3 && nodes.iter().all(|node| node.done() && node.in_service())
    };
    let nodes = cluster.nodes_when("three workers", serve).await;
    let ([held, repaired, _], old) = (
        [0, 1, 2].map(|index| nodes[index].name()),
        cluster.target().await,
    );
    let machines = format!(
        "get machines -n {MACHINE_NAMESPACE} -o jsonpath={{..metadata.name}}{{..deletionTimestamp}}"
    );
    let before = cluster.kubectl(&machines).await;

    cluster
        .millwright(&format!("node hold {held} --reason=profiling"))
        .await
        .unwrap();
    let start = format!("node maintenance start {repaired} --reason=disk --timeout 2m");
    assert!(
        cluster
            .millwright(&start)
            .await
            .unwrap()
            .contains("is drained.")
    );
    let plan = cluster.plan(&key_config(KEY)).await;
    assert!(
        plan.contains(&format!("node {held} is held")) && plan.contains("1 node to update"),
        "{plan}"
    );

    // This check finds both unhealthy at once. The third shows that it is at work.
    let conditions = [json!({"type": "Broken", "status": "True", "timeout": "0s"})];
    let mut check = object(
        MACHINE_API,
        "MachineHealthCheck",
        "all",
        json!({"selector": {}, "unhealthyConditions": conditions}),
    );
    check["metadata"]["namespace"] = json!(MACHINE_NAMESPACE);
    let broken = json!({"status": {"conditions": [{"type": "Broken", "status": "True"}]}});
    for name in [held, repaired] {
        cluster
            .kubectl(&format!(
                "patch node {name} --subresource=status -p {broken}"
            ))
            .await;
    }
    sh(&cluster.node(repaired), "systemctl stop kubelet").await;
    cluster.apply(&check).await;
    let checked = format!(
        "wait -n {MACHINE_NAMESPACE} mhc/all --for=jsonpath={{.status.expectedMachines}}=1"
    );
    cluster.kubectl(&checked).await;

    cluster.apply(&key_config(KEY)).await;
    assert!(
        cluster
            .reported("Updating", "NodesExcluded")
            .await
            .starts_with("1 of 3 nodes run")
    );
    let status = cluster.millwright("status").await.unwrap();
    eprintln!("{status}");
    for words in [
        "1/3, 2 excluded  held",
        "(profiling)",
        "(disk), and is drained",
    ] {
        assert!(status.contains(words), "{status}");
    }
    let (is_fine, found) = cluster.output("doctor --fail-on warning").await;
    assert!(
        !is_fine && found.contains("[node-held]") && found.contains("[node-in-maintenance]"),
        "{found}"
    );
    assert_eq!(cluster.kubectl(&machines).await, before);

    cluster
        .kubectl(&format!("delete -n {MACHINE_NAMESPACE} mhc/all"))
        .await;
    sh(&cluster.node(repaired), "systemctl start kubelet").await;
    let end = format!("node maintenance end {repaired} --timeout 2m");
    assert!(
        cluster
            .millwright(&end)
            .await
            .unwrap()
            .contains(&cluster.target().await)
    );
    cluster
        .millwright(&format!("node release {held}"))
        .await
        .unwrap();
    cluster.rolled_out_from(&old).await;
    cluster.millwright("verify").await.unwrap();
    cluster.assert_within_the_roles();
}

#[tokio::test]
async fn root_an_urgent_fix_lands_while_a_rebooting_change_waits_for_its_window() {
    let cluster = TestCluster::with(Nodes::Real(1)).await;
    let day = (Timestamp::now() + jiff::SignedDuration::from_hours(72))
        .strftime("%A")
        .to_string();
    let windows = [json!({"days": [day], "start": "00:00", "duration": "1h"})];
    cluster
        .apply(&rollout_policy(
            json!({"maintenance": {"timeZone": "UTC", "windows": windows}}),
        ))
        .await;
    cluster
        .apply(&file_config("50-waits", "/etc/waits", "a"))
        .await;
    cluster
        .reported("Updating", "OutsideMaintenanceWindow")
        .await;

    let (mut fix, boots) = (file_config("50-fix", "/etc/fix", "b"), cluster.boot_ids());
    fix["metadata"]["annotations"] = json!({keys::URGENT: "true"});
    let plan = cluster.plan(&fix).await;
    assert!(plan.contains("MachineConfig 50-fix is urgent"), "{plan}");
    cluster.apply(&fix).await;
    let history = cluster.prints("node history worker-0", ": succeeded").await;
    assert!(
        history.contains("50-fix added") && !history.contains("waits"),
        "{history}"
    );
    cluster
        .reported("Updating", "OutsideMaintenanceWindow")
        .await;
    assert_eq!(
        (cluster.files("/etc/fix"), cluster.files("/etc/waits")),
        (vec![Some("b".into())], vec![None])
    );
    assert_ne!(cluster.boot_ids(), boots);
}
