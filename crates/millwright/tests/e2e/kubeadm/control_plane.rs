//! Reboots of nodes that run etcd and the API server.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};
use millwright_api::keys;
use serde_json::{Value, json};

use super::{CONTROL, Kubeadm, node_config};
use crate::cluster::is_settled;

/// Enough for etcd to elect a leader, and for the load balancer to choose another node.
const ATTEMPTS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(2);

fn rebooting_change() -> Value {
    node_config(
        "arguments",
        "master",
        json!({"kernelArguments": ["audit=1"]}),
    )
}

pub(super) async fn a_lone_one_updates_itself(cluster: &Kubeadm) {
    let boot = cluster.node(CONTROL).boot_id().unwrap();
    cluster.roll_out("master", &[rebooting_change()]).await;
    assert_ne!(cluster.node(CONTROL).boot_id().unwrap(), boot);
    cluster.on(CONTROL, "grep -q audit=1 /proc/cmdline").await;
}

/// Writes for ever, and panics at the first write that does not get through.
async fn keep_writing(cluster: &Kubeadm, most_attempts: &mut usize) -> Infallible {
    let (maps, params) = (
        Api::<ConfigMap>::default_namespaced(cluster.client()),
        PatchParams::apply("test"),
    );
    let mut pace = tokio::time::interval(Duration::from_millis(250));
    let mut count = 0;
    loop {
        count += 1;
        let map = Patch::Apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "count"}, "data": {"count": count.to_string()}}),
        );
        for attempt in 1.. {
            *most_attempts = attempt.max(*most_attempts);
            let deadline = tokio::time::Instant::now() + PATIENCE;
            match tokio::time::timeout_at(deadline, maps.patch("count", &params, &map)).await {
                Ok(Ok(_)) => break,
                failure => assert!(
                    attempt < ATTEMPTS,
                    "write {count} did not get through: {failure:?}"
                ),
            }
            tokio::time::sleep_until(deadline).await;
        }
        pace.tick().await;
    }
}

#[tokio::test]
#[ignore = "slow: kubeadm makes a cluster with three control plane nodes"]
async fn slow_a_reboot_passes_over_three_and_a_client_can_always_write() {
    let cluster = Kubeadm::start(3, 0).await;
    // Before 1.33, kubeadm points such a kubelet at the load balancer. Its Node then stays Ready
    // without its etcd, and only the agent's probe keeps the others from going down beside it.
    let ill = "control-plane-2";
    let script = r#"cd /etc/kubernetes
        sed -i "s|.*server: .*|$(grep 'server: ' admin.conf)|" kubelet.conf
        systemctl restart kubelet"#;
    cluster.on(ill, script).await;
    cluster.install().await;
    let boots = cluster.boot_ids();

    cluster.on(ill, "pkill -STOP -x etcd").await;
    cluster
        .nodes_when("the agent to report its etcd", |nodes| {
            nodes[2]
                .get(keys::CONTROL_PLANE_UNREADY)
                .starts_with("etcd")
        })
        .await;
    let before = cluster.pool_when("master", "the pool", |_| true).await;
    cluster.apply(&rebooting_change()).await;
    cluster
        .pool_when("master", "the pool to wait for that etcd", |it| {
            let waits = it
                .condition("Updating")
                .is_some_and(|it| it.message.contains("has an etcd that is not ready"));
            it.target() != before.target() && waits
        })
        .await;
    // The ill node itself may start, since the quorum loses nothing by that.
    let others = &cluster.api_nodes().await[..2];
    assert!(
        others
            .iter()
            .all(|it| it.done() && Some(it.current()) == before.target())
    );
    cluster.on(ill, "pkill -CONT -x etcd").await;

    let rollout = async {
        for count in 1..=3 {
            let is_back = |it: &millwright_api::MachineConfigPool| {
                it.status.as_ref().unwrap().updated_machine_count >= count
            };
            cluster.pool_when("master", "the next node", is_back).await;
        }
        cluster
            .pool_when("master", "the rollout to end", is_settled)
            .await
    };
    let mut most_attempts = 0;
    tokio::select! {
        _ = rollout => {}
        never = keep_writing(&cluster, &mut most_attempts) => match never {},
    }
    println!("the slowest write took {most_attempts} attempts");
    assert!(
        boots
            .iter()
            .zip(cluster.boot_ids())
            .all(|(old, new)| *old != new)
    );
}
