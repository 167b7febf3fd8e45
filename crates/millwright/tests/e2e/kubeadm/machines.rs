//! A Machine's instance joins by kubeadm, from the user data that the controller keeps.

use millwright_local::MACHINE_NAMESPACE;

use super::{Kubeadm, WORKER, kubelet};

const NEW: &str = "worker-1";

pub(super) async fn a_worker_joins_serves_and_leaves(cluster: &Kubeadm) {
    let scale = async |count| {
        cluster
            .kubectl(&format!(
                "scale machineset worker -n {MACHINE_NAMESPACE} --replicas={count}"
            ))
            .await
    };
    // The token with which the other nodes have joined would do, if anything used it.
    cluster
        .kubectl(
            "delete secrets -n kube-system --field-selector=type=bootstrap.kubernetes.io/token",
        )
        .await;
    let target = cluster.target().await;
    scale(1).await;
    cluster
        .nodes_when("the new node to have its config", |nodes| {
            nodes.iter().any(|it| {
                it.name() == NEW && it.done() && it.current() == target && it.in_service()
            })
        })
        .await;
    cluster.assert_serves("joined", NEW, WORKER).await;
    // Its annotations are the same before and after it has taken the settings.
    cluster.until(NEW, "grep -qa millwright/kubelet.conf.d /proc/$(systemctl show -P MainPID kubelet)/cmdline; curl --fail 127.0.0.1:10248/healthz").await;
    assert_eq!(kubelet::running(cluster, NEW).await["maxPods"], 177);
    assert_eq!(
        cluster
            .kubectl(&format!("get node {NEW} -o jsonpath={{.spec.providerID}}"))
            .await,
        "local:///worker-1"
    );
    cluster
        .on(NEW, "test ! -e /etc/kubernetes/kubeconfig")
        .await;

    scale(0).await;
    cluster
        .kubectl(&format!(
            "wait machines --all -n {MACHINE_NAMESPACE} --for=delete --timeout=5m"
        ))
        .await;
    assert_eq!(
        (cluster.api_nodes().await.len(), cluster.nodes().len()),
        (2, 2)
    );
}
