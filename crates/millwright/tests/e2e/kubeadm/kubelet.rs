//! KubeletConfigs, as the running kubelet shows them.

use serde_json::{Value, json};

use super::{Kubeadm, WORKER};
use crate::cluster::is_settled;
use crate::objects::for_workers;

fn config(name: &str, fields: Value) -> Value {
    for_workers("KubeletConfig", name, json!({"kubeletConfig": fields}))
}

pub(super) fn max_pods() -> Value {
    config(
        "pods",
        json!({"maxPods": 177, "eventRecordQPS": 9, "syncFrequency": "2m"}),
    )
}

pub(super) async fn running(cluster: &Kubeadm, node: &str) -> Value {
    let text = cluster
        .kubectl(&format!("get --raw /api/v1/nodes/{node}/proxy/configz"))
        .await;
    serde_json::from_str::<Value>(&text).unwrap()["kubeletconfig"].take()
}

pub(super) async fn settings_need_only_a_restart(cluster: &Kubeadm) {
    let mut expected = running(cluster, WORKER).await;
    cluster.roll_out("worker", &[max_pods()]).await;
    (expected["maxPods"], expected["syncFrequency"]) = (json!(177), json!("2m0s"));
    assert_eq!(running(cluster, WORKER).await, expected);

    let overridden =
        "eventRecordQPS: no effect on worker-0, as the kubelet's flag --event-qps overrides it";
    let on_object = || async {
        Ok(cluster
            .kubectl("get kubeletconfig pods -o json")
            .await
            .contains(overridden))
    };
    cluster
        .wait("the KubeletConfig to say so", on_object)
        .await
        .unwrap();
    for command in ["status", "doctor"] {
        let said = cluster.said(command).await;
        assert!(said.contains(overridden), "{said}");
    }

    // Only `/configz` can tell of this.
    let later = "/etc/millwright/kubelet.conf.d/99-theirs.conf";
    let write = r#"echo '{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "maxPods": 99}'"#;
    cluster
        .on(
            WORKER,
            &format!("{write} >{later}; systemctl restart kubelet"),
        )
        .await;
    let is_found = || async {
        Ok(cluster
            .said("verify")
            .await
            .contains("the running kubelet has another value of maxPods"))
    };
    cluster
        .wait("verify to find the other drop-in", is_found)
        .await
        .unwrap();
    cluster
        .on(WORKER, &format!("rm {later}; systemctl restart kubelet"))
        .await;
}

pub(super) async fn one_that_stops_it_is_rolled_back(cluster: &Kubeadm) {
    let before = cluster.target().await;
    cluster
        .apply(&config(
            "too-much",
            json!({"kubeReserved": {"memory": "900Ti"}}),
        ))
        .await;
    let nodes = cluster
        .nodes_when("the rollback", |nodes| {
            nodes[1].failed() && nodes[1].in_service()
        })
        .await;
    assert_eq!(nodes[1].current(), before);
    let said = cluster.reported("NodeDegraded", "NodeFailed").await;
    assert!(said.contains("kubelet.service keeps stopping"), "{said}");
    cluster
        .until(WORKER, "curl --fail 127.0.0.1:10248/healthz")
        .await;
    assert_eq!(running(cluster, WORKER).await["maxPods"], 177);
    cluster.kubectl("delete kubeletconfig too-much").await;
    cluster
        .pool_when("worker", "the pool to recover", |it| {
            it.target() == Some(&before) && is_settled(it)
        })
        .await;
}
