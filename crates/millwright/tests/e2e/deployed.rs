//! millwright on a cluster that began without it: from its image, as pods, under their own roles.

mod gitops;
mod guards;
mod kubeadm;
mod objects;
mod secrets;
mod upgrade;

use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};
use millwright_api::keys::{self, NAMESPACE};
use millwright_local::WORKLOAD;
use serde_json::json;

use self::kubeadm::{CONTROL, IMAGE, KubeadmCluster, WORKERS};
use crate::cluster::is_settled;
use crate::objects::file_config;

const PROGRAM: &str = "/var/lib/millwright/bin/millwright";

#[tokio::test]
async fn root_it_is_installed_rolls_out_through_the_loss_of_its_leader_and_is_uninstalled() {
    let cluster = KubeadmCluster::start().await;
    installing_leaves_the_nodes_as_they_are(&cluster).await;
    guards::confine_a_node(&cluster).await;
    the_webhook_answers(&cluster).await;
    the_controller_sees_its_own_node_through_a_reboot(&cluster).await;
    a_rollout_outlives_the_leader(&cluster).await;
    an_upgrade_replaces_the_agents(&cluster).await;
    if cluster.has_aws {
        secrets::use_aws_keys(&cluster).await;
    }
    secrets::gather(&cluster).await;
    uninstalling_lifts_only_our_own_cordon(&cluster).await;
    secrets::assert_untold(&cluster);
    cluster.assert_nothing_was_forbidden();
}

async fn installing_leaves_the_nodes_as_they_are(cluster: &KubeadmCluster) {
    let sums = "find /etc /var/usrlocal /var/opt -type f -exec sha256sum {} + >/run/sums";
    cluster.on_each_node(sums).await;
    let boots = cluster.boot_ids();
    cluster
        .run(&format!("install --image {IMAGE} --timeout 5m"))
        .await;
    for (name, count) in [("master", 1), ("worker", 2)] {
        cluster
            .pool_when(name, "the nodes to settle", |it| {
                is_settled(it) && it.status.as_ref().unwrap().machine_count == count
            })
            .await;
    }
    assert_eq!(cluster.boot_ids(), boots);
    cluster
        .on_each_node("sha256sum --quiet --check /run/sums")
        .await;
    let running = "readlink /proc/$(systemctl show -P MainPID millwright-agent)/exe";
    for program in cluster.on_each_node(running).await {
        assert!(program.trim().ends_with(PROGRAM), "{program}");
    }
    // Nodes get the small program, which has no other commands.
    cluster
        .on_each_node(&format!("! {PROGRAM} validate --help"))
        .await;
}

async fn the_webhook_answers(cluster: &KubeadmCluster) {
    let bad = file_config("50-bad", "relative/path", "x");
    let is_refused = || async {
        let outcome = cluster.try_apply(&bad, "--dry-run=server").await;
        Ok(outcome.is_err_and(|it| it.contains("denied the request")))
    };
    cluster
        .wait("the webhook to refuse", is_refused)
        .await
        .unwrap();
}

async fn the_controller_sees_its_own_node_through_a_reboot(cluster: &KubeadmCluster) {
    let boot = cluster.node(CONTROL).boot_id().unwrap();
    let names = async || {
        Vec::from_iter(
            cluster
                .pods("controller")
                .await
                .iter()
                .map(|it| it.name_any()),
        )
    };
    let replicas = names().await;
    let before = cluster.pool_when("master", "a target", is_settled).await;
    let mut config = file_config("50-master", "/etc/greeting", "hello");
    config["metadata"]["labels"][keys::ROLE] = json!("master");
    cluster.apply(&config).await;
    cluster
        .pool_when("master", "the control plane's update", |it| {
            it.target() != before.target() && is_settled(it)
        })
        .await;
    assert_ne!(cluster.node(CONTROL).boot_id().unwrap(), boot);
    assert_eq!(names().await, replicas);
}

/// The change is the cluster's settings, whose configs bring the pull secret and the agent's unit.
async fn a_rollout_outlives_the_leader(cluster: &KubeadmCluster) {
    let (before, boots) = (cluster.target().await, cluster.boot_ids());
    // Those configs are not for a kubelet that keeps its credentials where kubeadm does.
    cluster.run("rollout pause master").await;
    cluster.run("rollout pause worker").await;
    cluster.create_settings().await.unwrap();
    secrets::mark_the_pull_secret(cluster).await;
    cluster.run("rollout resume worker").await;

    let is_under_way = || async { Ok(cluster.api_nodes().await.iter().any(|it| it.unschedulable)) };
    cluster.wait("a drain", is_under_way).await.unwrap();
    let leader = holder(cluster).await;
    let pods = cluster.pods("controller").await;
    let pod = pods
        .iter()
        .find(|it| leader.starts_with(&it.name_any()))
        .unwrap();
    let container = json!(pod.status)["containerStatuses"][0]["containerID"].take();
    let id = container
        .as_str()
        .unwrap()
        .trim_start_matches("containerd://");
    let kill = ["ctr", "-n", "k8s.io", "tasks", "kill", "-s", "KILL", id];
    cluster.node(CONTROL).exec(&kill).await.unwrap();
    let pool = cluster.pool_when("worker", "the pool", |_| true).await;
    assert!(pool.status.unwrap().updated_machine_count < 2);

    cluster.rolled_out_from(&before).await;
    assert_ne!(holder(cluster).await, leader);
    let rebooted = boots
        .iter()
        .zip(cluster.boot_ids())
        .map(|(old, new)| *old != new);
    assert_eq!(Vec::from_iter(rebooted), [false, true, true]);
}

async fn holder(cluster: &KubeadmCluster) -> String {
    let leases = Api::<Lease>::namespaced(cluster.client(), "kube-system");
    let lease = leases.get("millwright-controller").await.unwrap();
    lease.spec.unwrap().holder_identity.unwrap()
}

async fn an_upgrade_replaces_the_agents(cluster: &KubeadmCluster) {
    let boots = cluster.boot_ids();
    cluster
        .run("install --agent-status-listen 127.0.0.1:8795 --timeout 5m")
        .await;
    cluster
        .on_each_node("curl --fail --retry 30 --retry-all-errors 127.0.0.1:8795/healthz")
        .await;
    assert_eq!(cluster.boot_ids(), boots);
}

async fn uninstalling_lifts_only_our_own_cordon(cluster: &KubeadmCluster) {
    let (target, boots) = (cluster.target().await, cluster.boot_ids());
    // The administrator's cordon takes one place in the budget, and a drain that cannot end the other.
    let on_workers = format!("-l app={WORKLOAD} --field-selector spec.nodeName!={CONTROL}");
    let pods = format!("get pods {on_workers} -o jsonpath={{.items[0].spec.nodeName}}");
    let busy = cluster.kubectl(&pods).await;
    let other = WORKERS.into_iter().find(|it| *it != busy).unwrap();
    cluster.kubectl(&format!("cordon {other}")).await;
    cluster
        .kubectl(&format!(
            r#"patch pdb {WORKLOAD} -p {{"spec":{{"minAvailable":3}}}}"#
        ))
        .await;
    cluster
        .kubectl(r#"patch mcp worker --type=merge -p {"spec":{"maxUnavailable":2}}"#)
        .await;
    cluster
        .apply(&file_config("60-never", "/etc/never", "no"))
        .await;
    let is_stuck = || async {
        let nodes = cluster.api_nodes().await;
        Ok(nodes.iter().any(|it| it.get(keys::CORDON) == "ours")
            && nodes.iter().any(|it| {
                it.name() == other && it.taints.iter().any(|it| it.key == keys::UPDATE_TAINT)
            }))
    };
    cluster.wait("a drain", is_stuck).await.unwrap();

    let said = cluster.run("uninstall --timeout 5m").await;
    assert!(said.contains(&format!("uncordoned node {busy}")), "{said}");
    assert_eq!(
        said.contains("no instance was ended"),
        cluster.has_aws,
        "{said}"
    );
    for node in cluster.api_nodes().await {
        assert_eq!(node.unschedulable, node.name() == other, "{node:?}");
        assert!(node.taints.iter().all(|it| it.key != keys::UPDATE_TAINT));
        assert!(node.done(), "{node:?}");
        assert_eq!(node.current() == target, node.name() != CONTROL);
    }
    assert_eq!(cluster.boot_ids(), boots);
    assert_eq!(cluster.files("/etc/never"), [None, None, None]);
    assert_eq!(cluster.files("/etc/greeting")[0].as_deref(), Some("hello"));
    // The workers' unit is their config's now. It stays, and does not start.
    let state = format!(
        "systemctl start millwright-agent; test ! -e {PROGRAM} &&
         systemctl show -P LoadState -P ActiveState millwright-agent | xargs"
    );
    assert_eq!(
        cluster.on_each_node(&state).await,
        ["not-found inactive", "loaded inactive", "loaded inactive"]
    );
    let namespaces = cluster.kubectl("get namespaces -o name").await;
    assert!(!namespaces.contains(NAMESPACE), "{namespaces}");
    assert_eq!(
        cluster.run("uninstall").await,
        "millwright is not installed\n"
    );
}
