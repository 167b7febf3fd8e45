//! From 1.33 to 1.34 by one edit, with real kubeadm.

use millwright_api::keys;
use serde_json::json;

use super::packages::Repository;
use super::{CONTROL, Kubeadm, WORKER, kubelet, node_config};
use crate::cluster::is_settled;
use crate::objects::{list, object};

const RELEASE: &str = "/opt/kubernetes/v1.34.3";
/// It counts the requests, and those that fail five times in a row. kube-proxy takes a moment to follow.
const CLIENT: &str =
    "while :; do for try in 1 2 3 4 5 failed; do [ $try = failed ] && echo failed >>/run/answers
    curl -fsm 2 $0 >/dev/null && break; sleep 1; done; echo >>/run/requests; sleep 0.5; done";

async fn start_service(cluster: &Kubeadm) {
    let selector = json!({"app": "shop"});
    let container = json!({
        "name": "main", "image": "localhost/busybox:1", "command": ["sh", "-c", "cd /tmp; hostname >index.html; httpd -f"],
        "readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 2},
    });
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": selector}}]);
    let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 3, "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}});
    let template = json!({"metadata": {"labels": selector}, "spec": pod});
    cluster
        .apply(&list(&[
            object(
                "apps/v1",
                "Deployment",
                "shop",
                json!({"replicas": 2, "selector": {"matchLabels": selector}, "template": template}),
            ),
            object(
                "policy/v1",
                "PodDisruptionBudget",
                "shop",
                json!({"minAvailable": 1, "selector": {"matchLabels": selector}}),
            ),
            object(
                "v1",
                "Service",
                "shop",
                json!({"selector": selector, "clusterIP": "10.96.0.80", "ports": [{"port": 80}]}),
            ),
        ]))
        .await;
    cluster
        .kubectl("rollout status deployment/shop --timeout=5m")
        .await;
    cluster.until(CONTROL, "curl -fsm 2 10.96.0.80").await;
    let client = [
        "systemd-run",
        "--expand-environment=no",
        "sh",
        "-c",
        CLIENT,
        "10.96.0.80",
    ];
    cluster.node(CONTROL).exec(&client).await.unwrap();
}

#[tokio::test]
#[ignore = "slow: kubeadm makes a cluster, and upgrades it"]
async fn slow_one_edit_upgrades_the_cluster_under_a_service_though_the_controller_is_killed() {
    let cluster = Kubeadm::start(1, 2).await;
    cluster.install().await;
    cluster.roll_out("worker", &[kubelet::max_pods()]).await;
    let repository = Repository::serve(&cluster).await;
    cluster.on(CONTROL, &format!("cp /opt/kubernetes/v1.33.4/*.deb /srv/main; cd {RELEASE}; for name in kubeadm kubelet; do cp $name.deb /srv/main/new-$name.deb; done")).await;
    repository.run(&["index", "main"]);
    for node in cluster.nodes() {
        let images = if node.name() == CONTROL {
            "*"
        } else {
            "kube-proxy"
        };
        cluster.on(node.name(), &format!("apt-mark hold kubeadm kubelet; ls {RELEASE}/{images}.tar | xargs -n1 ctr -n k8s.io images import")).await;
    }
    start_service(&cluster).await;
    let config = |version: &str| {
        let kubernetes =
            json!({"version": version, "ignorePreflightErrors": ["SystemVerification"]});
        let mut config = node_config(
            "kubernetes",
            "master",
            json!({"kubernetes": kubernetes, "repositories": [repository.declared("main")]}),
        );
        config["spec"]["pools"] = json!(["master", "worker"]);
        config
    };
    let plan = async |version: &str| {
        let file = cluster.dir().join("kubernetes.json");
        std::fs::write(&file, config(version).to_string()).unwrap();
        cluster.said(&format!("plan {}", file.display())).await
    };
    let (skipping, next) = (plan("1.35.0").await, plan("1.34.3").await);
    println!("{next}");
    assert!(
        skipping.contains("go to 1.34 first") && next.contains("a snapshot of etcd"),
        "{skipping}{next}"
    );

    // The first attempt names patches that are not there, on which kubeadm fails.
    let mut failing = config("1.34.3");
    failing["spec"]["kubernetes"]["patches"] = json!("/etc/patches");
    cluster.apply(&failing).await;
    let nodes = cluster
        .nodes_when("the control plane to give up", |nodes| {
            nodes[0].failed() && nodes[0].in_service()
        })
        .await;
    println!(
        "{}\n{}",
        cluster.said("status").await,
        cluster.said("doctor").await
    );
    assert!(
        nodes[0]
            .get(keys::REASON)
            .contains("kube-apiserver v1.33.4")
            && nodes[1..].iter().all(|node| node.done()),
        "{nodes:#?}"
    );

    // A kubelet of the new version does not start on this worker.
    let guard = "mkdir -p /etc/systemd/system/kubelet.service.d; printf '[Service]\\nExecStartPre=sh -c \"kubelet --version | grep -q 1.33\"\\n' >/etc/systemd/system/kubelet.service.d/guard.conf";
    cluster.on(WORKER, guard).await;
    cluster.apply(&config("1.34.3")).await;
    cluster
        .until(
            CONTROL,
            "grep -q v1.34.3 /etc/kubernetes/manifests/kube-apiserver.yaml",
        )
        .await;
    let mut killed = 0;
    for node in cluster.nodes() {
        killed += cluster
            .on(
                node.name(),
                "pkill -9 --echo -f '^[^ ]*millwright[^ ]* controller' || true",
            )
            .await
            .lines()
            .count();
    }
    assert!(killed > 0);
    cluster
        .until(CONTROL, "kubelet --version | grep 1.34.3")
        .await;
    let is_back = || async {
        let said = cluster.said("status").await;
        Ok(said.contains(&format!("node {WORKER}  NodeFailed"))
            && said.contains("rolled back from"))
    };
    cluster
        .wait("the worker to go back", is_back)
        .await
        .unwrap();
    cluster
        .until(
            WORKER,
            "kubelet --version | grep 1.33.4; curl --fail 127.0.0.1:10248/healthz",
        )
        .await;
    cluster
        .on(
            WORKER,
            "rm /etc/systemd/system/kubelet.service.d/guard.conf",
        )
        .await;
    cluster.millwright("rollout retry worker").await.unwrap();
    let is_upgraded = |node: &millwright_controllers::Node| {
        node.done()
            && node
                .kubelet_version
                .is_some_and(|version| version.minor == 34)
    };
    cluster
        .nodes_when("the workers", |nodes| nodes.iter().all(is_upgraded))
        .await;
    cluster
        .pool_when("worker", "the rollout to end", is_settled)
        .await;

    assert!(
        cluster
            .kubectl("version")
            .await
            .contains("Server Version: v1.34.3")
    );
    assert_eq!(kubelet::running(&cluster, WORKER).await["maxPods"], 177);
    assert_eq!(
        cluster.on(WORKER, "apt-mark showhold").await,
        "kubeadm\nkubelet"
    );
    assert_eq!(
        cluster
            .on(
                CONTROL,
                "cd /var/lib/millwright/etcd; stat -c '%a %U %n' . *"
            )
            .await,
        "700 root .\n600 root before-1.34.3.db\n600 root before-1.34.3.first.db"
    );
    println!(
        "{} requests",
        cluster.on(CONTROL, "wc -l </run/requests").await
    );
    assert_eq!(
        cluster
            .on(CONTROL, "cat /run/answers 2>/dev/null || true")
            .await,
        ""
    );
}
