//! The chart and the kustomize base, on a cluster that began without millwright.

use millwright_api::keys::NAMESPACE;
use millwright_local::Peer;
use serde_json::json;

use super::kubeadm::{IMAGE, KubeadmCluster};
use super::{guards, the_webhook_answers};
use crate::objects::object;

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy");

async fn works_under_its_own_roles(cluster: &KubeadmCluster, apply: impl AsyncFn()) {
    apply().await;
    for workload in [
        "deployment/millwright-controller",
        "deployment/millwright-webhook",
        "daemonset/millwright-server",
    ] {
        cluster
            .kubectl(&format!(
                "rollout status -n {NAMESPACE} {workload} --timeout=5m"
            ))
            .await;
    }
    cluster.prints("verify", "Verified 3 of 3").await;
    guards::confine_a_node(cluster).await;
    let keys = format!("get secrets -n {NAMESPACE} -o jsonpath={{.items[*].data}}");
    let before = cluster.kubectl(&keys).await;
    apply().await;
    assert!(cluster.kubectl(&keys).await == before);
    the_webhook_answers(cluster).await;
    cluster.run("token print --pool worker").await;

    cluster
        .kubectl("create secret generic a -n millwright-config --from-literal=a=b")
        .await;
    let from = json!({"secretKeyRef": {"name": "a", "key": "a"}});
    let files = [json!({"path": "/etc/a", "contentsFrom": from, "onChange": {"action": "None"}})];
    let spec = json!({"pools": ["worker"], "files": files});
    cluster
        .apply(&object("millwright.dev/v1alpha1", "NodeConfig", "a", spec))
        .await;
    cluster.run("rollout status worker --timeout 3m").await;
    assert_eq!(
        cluster.files("/etc/a"),
        [None, Some("b".into()), Some("b".into())]
    );

    cluster.run("uninstall --timeout 5m").await;
    cluster
        .on_each_node("! systemctl is-active millwright-agent")
        .await;
    cluster.assert_nothing_was_forbidden();
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_helm_installs_it() {
    let (cluster, tools) = (
        KubeadmCluster::start().await,
        Peer::Helm.fetch().await.unwrap(),
    );
    let apply = async || {
        let mut helm = tokio::process::Command::new(tools.join("helm"));
        helm.args([
            "upgrade",
            "--install",
            "millwright",
            &format!("{DEPLOY}/chart"),
            "-n",
            "kube-system",
        ]);
        helm.arg(format!("--set=image={IMAGE}"));
        helm.env("KUBECONFIG", cluster.kubeconfig())
            .env("HOME", cluster.dir());
        let output = helm.output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    works_under_its_own_roles(&cluster, apply).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_kustomize_installs_it() {
    let cluster = KubeadmCluster::start().await;
    let (overlay, (name, tag)) = (
        cluster.dir().join("overlay"),
        IMAGE.split_once(':').unwrap(),
    );
    let kustomization = json!({"resources": ["base"], "images": [{"name": name, "newTag": tag}]});
    std::fs::create_dir(&overlay).unwrap();
    std::os::unix::fs::symlink(format!("{DEPLOY}/kustomize"), overlay.join("base")).unwrap();
    std::fs::write(
        overlay.join("kustomization.yaml"),
        kustomization.to_string(),
    )
    .unwrap();
    let apply = async || {
        drop(
            cluster
                .kubectl(&format!("apply -k {}", overlay.display()))
                .await,
        )
    };
    works_under_its_own_roles(&cluster, apply).await;
}
