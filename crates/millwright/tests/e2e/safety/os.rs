//! OS updates, with the real ostree of real nodes.

use millwright_api::keys;
use millwright_local::{Node as Machine, Nodes};
use serde_json::{Value, json};

use super::sh;
use crate::cluster::TestCluster;
use crate::objects::worker_config;

/// Commits the ref `test/VERSION`: the nodes' image, with the version in a file.
pub(super) const COMMIT: &str = "mkdir -p /run/os/usr/share; echo VERSION >/run/os/usr/share/test-os; \
    ostree commit --fsync=false -b test/VERSION --tree=ref=millwright/node --tree=dir=/run/os";
const NEXT_BOOT: &str = "grep -h ^options $(ls /boot/loader/entries/* | sort -V | tail -1)";

/// A config whose unit makes the image on a new machine, which has no server to pull it from.
fn os(version: &str, arguments: &[&str]) -> Value {
    let unit = format!(
        "[Unit]\nConditionFirstBoot=yes\nBefore=millwright-first-boot.service\n\
         [Install]\nWantedBy=multi-user.target\n[Service]\nType=oneshot\nExecStart=sh -ec '{}'\n",
        COMMIT.replace("VERSION", "2")
    );
    let units = json!([{"name": "image.service", "enabled": true, "contents": unit}]);
    let mut config = worker_config("50-os", json!({"systemd": {"units": units}}));
    config["spec"]["osImageURL"] = json!(format!("ostree://test/{version}"));
    config["spec"]["kernelArguments"] = json!(arguments);
    config
}

/// The running version, the test's kernel arguments, and how many boots there have been.
async fn state(machine: &Machine<'_>) -> String {
    let script = format!(
        "echo $(cat /usr/share/test-os) $({NEXT_BOOT} | grep -o 'test\\.[^ ]*') \
         $(journalctl --list-boots -q | wc -l)"
    );
    sh(machine, &script).await.trim().into()
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_an_os_update_takes_one_reboot_and_a_bad_one_is_taken_back() {
    let cluster = TestCluster::with(Nodes::Real(1)).await;
    let (first, machine) = (cluster.target().await, &cluster.nodes()[0]);

    cluster.apply(&os("2", &["test.a=1"])).await;
    let nodes = cluster
        .nodes_when("the image to be missed", |it| it[0].failed())
        .await;
    assert!(
        nodes[0].get(keys::REASON).contains("failed: exit status 1"),
        "{nodes:#?}"
    );
    cluster.only_doctor_shows("'test/2' not found").await;
    assert!(!nodes[0].get(keys::DESIRED_DRAIN).starts_with("drain-"));
    for version in ["2", "3"] {
        sh(machine, &COMMIT.replace("VERSION", version)).await;
    }
    let good = cluster.rolled_out_from(&first).await;
    assert_eq!(state(machine).await, "2 test.a=1 2");

    // With this file and no policy, ostree fails to finish a deployment.
    sh(machine, "echo SELINUX=disabled >/etc/selinux/config").await;
    cluster.apply(&os("2", &["test.b"])).await;
    let cause = cluster.rolled_back_to(&good).await;
    assert!(cause.contains("did not start"), "{cause}");
    cluster.only_doctor_shows("Finalizing").await;
    assert_eq!(state(machine).await, "2 test.a=1 3");
    sh(machine, "rm /etc/selinux/config").await;

    cluster.apply(&os("2", &["test.a=1"])).await;
    cluster
        .nodes_when("the withdrawal", |it| it[0].done())
        .await;
    let checks = json!([{"unit": "absent.service"}]);
    cluster
        .tell_agents(json!({"rollbackDeadline": "1s", "healthChecks": checks}))
        .await;
    // The previous deployment has its own copy of this file, which takes one more reboot to remove.
    let mut bad = os("3", &[]);
    bad["spec"]["config"]["storage"] =
        json!({"files": [{"path": "/etc/bad", "contents": {"source": "data:,"}}]});
    cluster.apply(&bad).await;
    let cause = cluster.rolled_back_to(&good).await;
    assert!(
        cause.contains("\"absent.service\" is not active"),
        "{cause}"
    );
    assert_eq!(state(machine).await, "2 test.a=1 6");
    assert_eq!(cluster.files("/etc/bad"), [None]);

    cluster.tell_agents(json!({})).await;
    cluster.apply(&os("2", &["test.a=1"])).await;
    cluster
        .nodes_when("the withdrawal", |it| it[0].done())
        .await;
    a_new_machine_reaches_it_before_its_kubelet_starts(&cluster, &good).await;
    a_withdrawn_update_is_unstaged(&cluster, machine).await;
    let events = cluster.kubectl("get events").await;
    assert!(!events.contains("ConfigDrift"), "{events}");
}

async fn a_new_machine_reaches_it_before_its_kubelet_starts(cluster: &TestCluster, good: &str) {
    let machine = cluster.add_node("worker-1").await.unwrap();
    cluster
        .nodes_when("the new node", |it| it[1].done() && it[1].current() == good)
        .await;
    assert_eq!(state(&machine).await, "2 test.a=1 2");
    assert_eq!(
        sh(&machine, "journalctl -q -b -1 _COMM=kubelet")
            .await
            .trim(),
        ""
    );
}

async fn a_withdrawn_update_is_unstaged(cluster: &TestCluster, machine: &Machine<'_>) {
    cluster.start_workload(2, 2).await.unwrap();
    cluster.kubectl("cordon worker-1").await;
    cluster
        .kubectl("patch mcp worker --type=merge -p {\"spec\":{\"maxUnavailable\":2}}")
        .await;
    cluster.apply(&os("2", &["test.c"])).await;
    cluster
        .nodes_when("the drain", |it| it[0].unschedulable)
        .await;
    sh(machine, "ostree admin status | grep 'finalization locked'").await;
    cluster.apply(&os("2", &["test.a=1"])).await;
    cluster
        .nodes_when("the withdrawal", |it| it[0].done() && it[0].in_service())
        .await;
    sh(machine, "! ostree admin status | grep -e staged -e locked").await;
    assert_eq!(state(machine).await, "2 test.a=1 6");
}
