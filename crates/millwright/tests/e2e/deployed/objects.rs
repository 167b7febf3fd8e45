//! What an install stores, with only an API server.

use std::collections::BTreeMap;

use millwright_api::keys::NAMESPACE;
use millwright_install::object::{REMOVABLE, identify};
use millwright_local::Options;
use serde_json::{Value, json};

use super::guards::{client_of, refusal};
use crate::cluster::{BINARY, TestCluster};
use crate::shared::openshift_crds;

async fn versions(cluster: &TestCluster) -> BTreeMap<String, String> {
    let kinds = REMOVABLE.map(|kind| kind.plural()).join(",");
    let list = cluster
        .kubectl(&format!("get {kinds},crds,namespaces -A -o json"))
        .await;
    let list: Value = serde_json::from_str(&list).unwrap();
    let ours = list["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it.to_string().contains("millwright"));
    // The API server goes on writing a new CRD's status.
    let version = |it: &Value| match it["kind"].as_str() {
        Some("CustomResourceDefinition") => it["metadata"]["generation"].to_string(),
        _ => it["metadata"]["resourceVersion"].to_string(),
    };
    ours.map(|it| (identify(it).to_string(), version(it)))
        .collect()
}

#[tokio::test]
async fn a_second_run_keeps_the_choices_and_changes_nothing() {
    // It has the CRDs as `millwright crds` prints them.
    let cluster = TestCluster::start(Options::api_server(BINARY)).await;
    let install = async |more: &str| {
        cluster
            .millwright(&format!("install --no-wait{more}"))
            .await
            .unwrap()
    };
    let said = install(" --image a/b:1 --provider aws --api-server https://[fd00::1]:6443").await;
    assert!(
        said.contains("updated CustomResourceDefinition machineconfigs."),
        "{said}"
    );
    let before = versions(&cluster).await;
    let said = install("").await;
    assert!(said.starts_with("nothing to change"), "{said}");
    assert_eq!(versions(&cluster).await, before);

    let printed = cluster
        .millwright("install --dry-run --provider aws")
        .await
        .unwrap();
    let documents = millwright_yaml::parse("", &printed).unwrap();
    let (secrets, others): (Vec<_>, Vec<_>) =
        (documents.iter().map(|document| document.value().clone()))
            .partition(|object| object["kind"] == "Secret");
    assert!(secrets.iter().all(|secret| secret["data"].is_null()));
    let printed = crate::objects::list(&others).to_string();
    let check = [
        "apply",
        "--server-side",
        "--force-conflicts",
        "--dry-run=server",
        "-f",
        "-",
    ];
    cluster
        .try_kubectl(&check, printed.as_bytes())
        .await
        .unwrap();
    the_spot_handler_is_kept_to_its_node(&cluster).await;

    let said = install(" --reset").await;
    assert!(
        said.contains("deleted ClusterRoleBinding millwright-aws"),
        "{said}"
    );
    let image = "jsonpath={.items[*].spec.template.spec.containers[0].image}";
    assert_eq!(
        cluster
            .kubectl(&format!("get deployments -A -o {image}"))
            .await,
        "a/b:1 a/b:1"
    );

    // Nothing here makes pods, or empties a namespace.
    let error = cluster
        .millwright("install --timeout 0s")
        .await
        .unwrap_err();
    assert!(
        error.contains("millwright-agent: Kubernetes has yet"),
        "{error}"
    );
    let error = cluster
        .millwright("uninstall --timeout 0s")
        .await
        .unwrap_err();
    assert!(
        error.contains("--force") && error.contains(NAMESPACE),
        "{error}"
    );
    let left = versions(&cluster).await;
    let may_stay = |it: &str| {
        ["Namespace", "CustomResourceDefinition", "-local", "tokens"]
            .iter()
            .any(|word| it.contains(word))
    };
    assert_eq!(left.keys().find(|it| !may_stay(it)), None);
}

async fn the_spot_handler_is_kept_to_its_node(cluster: &TestCluster) {
    for name in ["a", "b"] {
        cluster
            .apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}))
            .await;
    }
    let bound = "--bound-object-kind Node --bound-object-name a";
    let token = cluster
        .kubectl(&format!(
            "create token -n {NAMESPACE} millwright-spot-handler {bound}"
        ))
        .await;
    let handler = client_of(cluster, json!({"token": token.trim()})).await;
    let notice = json!({"status": {"conditions": [{"type": "Terminating", "status": "True"}]}});
    let write = async |name, patch| refusal(&handler, "/api/v1/nodes", name, patch).await;
    let is_guarded = || async {
        Ok(write("b/status", &notice)
            .await
            .is_some_and(|it| it.contains("runs on")))
    };
    cluster.wait("the guard", is_guarded).await.unwrap();
    assert_eq!(write("a/status", &notice).await, None);
    let label = json!({"metadata": {"labels": {"gpu": ""}}});
    assert!(
        write("a/status", &label)
            .await
            .unwrap()
            .contains("only a Node's status")
    );
}

#[tokio::test]
#[ignore = "needs MILLWRIGHT_SHARED"]
async fn what_is_openshifts_is_left_alone() {
    let (crds, namespace) = (openshift_crds(), "openshift-machine-config-operator");
    let cluster = TestCluster::start(Options {
        crds: crds.clone(),
        ..Options::api_server(BINARY)
    })
    .await;
    cluster
        .kubectl(&format!("create namespace {namespace}"))
        .await;
    let key = "--from-literal=tls.crt=theirs --from-literal=tls.key=key";
    cluster
        .kubectl(&format!(
            "create secret generic -n {namespace} machine-config-server-tls {key}"
        ))
        .await;
    let labels = json!({"k8s-app": "machine-config-daemon"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    cluster
        .apply(&json!({
            "apiVersion": "apps/v1", "kind": "DaemonSet",
            "metadata": {"namespace": namespace, "name": "machine-config-daemon"},
            "spec": {"selector": {"matchLabels": labels}, "template": pod},
        }))
        .await;
    let daemon = format!("-n {namespace} daemonset machine-config-daemon");
    cluster
        .kubectl(&format!(
            r#"patch {daemon} --subresource=status -p {{"status":{{"currentNumberScheduled":1}}}}"#
        ))
        .await;
    let error = cluster.millwright("install --no-wait").await.unwrap_err();
    assert!(error.contains("two agents"), "{error}");

    cluster.kubectl(&format!("delete {daemon}")).await;
    cluster
        .millwright("install --no-wait --provider aws")
        .await
        .unwrap();
    let ours = cluster
        .kubectl("get crds -o name -l app.kubernetes.io/managed-by")
        .await;
    assert!(ours.contains("rolloutpolicies"));
    for crd in crds {
        assert!(
            !ours.contains(&format!("/{}", crd.metadata.name.unwrap())),
            "{ours}"
        );
    }
    let served =
        format!("get secret -n {NAMESPACE} config-server-tls -o jsonpath={{.data.tls\\.crt}}");
    assert_eq!(cluster.kubectl(&served).await, "dGhlaXJz");
}
