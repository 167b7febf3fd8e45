//! The webhook, as a real API server calls it.

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use millwright_api::keys;
use millwright_local::Options;
use serde_json::{Value, json};

use crate::cluster::{BINARY, TestCluster};
use crate::objects::{MACHINE_API, file_config, object, setting};
use crate::server::listening;
use crate::shared::openshift_crds;

fn kubelet_config(settings: Value) -> Value {
    let pools = json!({"matchLabels": {keys::BUILT_IN: ""}});
    json!({"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "KubeletConfig", "metadata": {"name": "k"},
        "spec": {"machineConfigPoolSelector": pools, "kubeletConfig": settings}})
}

fn machine(name: &str, mut value: Value) -> Value {
    value["kind"] = "AWSMachineProviderConfig".into();
    object(
        MACHINE_API,
        "Machine",
        name,
        json!({"providerSpec": {"value": value}}),
    )
}

fn set(name: &str, value: Value) -> Value {
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": machine("", value)["spec"]});
    let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": template});
    object(MACHINE_API, "MachineSet", name, spec)
}

/// Fails unless kubectl complains of all that `validate` finds of this severity, in the same words.
async fn assert_same_words(cluster: &TestCluster, object: &Value, severity: &str, flags: &str) {
    let said = cluster.try_apply(object, flags).await.unwrap_err();
    let file = cluster.dir().join("object.json");
    std::fs::write(&file, object.to_string()).unwrap();
    let mut validate = tokio::process::Command::new(BINARY);
    let output = validate
        .args(["validate", "-o", "json"])
        .arg(file)
        .output()
        .await
        .unwrap();
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_ne!(found[format!("{severity}s")], 0, "{object}");
    for problem in found["problems"].as_array().unwrap() {
        let [field, message, code, remedy] =
            ["field", "message", "code", "remedy"].map(|it| problem[it].as_str().unwrap());
        let line = format!("{field}: {message} [{code}]; {remedy}");
        assert!(
            problem["severity"] != severity || said.contains(&line),
            "{line} in {said}"
        );
    }
}

#[tokio::test]
async fn what_validate_refuses_is_refused_at_apply_under_our_crds() {
    admit(Options::api_server(BINARY)).await;
}

#[tokio::test]
#[ignore = "needs MILLWRIGHT_SHARED"]
async fn what_validate_refuses_is_refused_at_apply_under_openshifts_crds() {
    admit(Options {
        crds: openshift_crds(),
        ..Options::api_server(BINARY)
    })
    .await;
}

/// Starts a webhook, and waits until the API server calls it.
pub(crate) async fn start_webhook(cluster: &TestCluster) -> tokio::process::Child {
    let bad = file_config("50-bad", "relative", "a");
    let (process, url) =
        listening(cluster, "webhook", &cluster.dir().join("logs/webhook.log")).await;
    let (validating, mutating) = millwright_server::webhook::configurations(&WebhookClientConfig {
        url: Some(url),
        ca_bundle: Some(ByteString(std::fs::read(cluster.ca_certificate()).unwrap())),
        service: None,
    });
    for mut configuration in [json!(mutating), json!(validating)] {
        // On a busy machine, a late answer must not pass for none.
        configuration["webhooks"][0]["timeoutSeconds"] = 30.into();
        cluster.apply(&configuration).await;
    }
    let refuses = || async { Ok(cluster.try_apply(&bad, "--dry-run=server").await.is_err()) };
    cluster
        .wait("the API server to call the webhook", refuses)
        .await
        .unwrap();
    process
}

async fn admit(options: Options) {
    let cluster = TestCluster::start(Options {
        controller: true,
        ..options
    })
    .await;
    let (bad, ami) = (
        file_config("50-bad", "relative", "a"),
        json!({"ami": {"id": "ami-1"}}),
    );
    cluster.apply(&file_config("50-old", "relative", "a")).await;
    cluster.apply(&set("old", json!({}))).await;

    let mut process = start_webhook(&cluster).await;

    let mut stray = set("s", ami.clone());
    stray["spec"]["selector"]["matchLabels"]["a"] = "c".into();
    let mut runtime = kubelet_config(Value::Null);
    runtime["kind"] = "ContainerRuntimeConfig".into();
    runtime["spec"] =
        json!({"machineConfigPoolSelector": {}, "containerRuntimeConfig": {"logLevel": "loud"}});
    for object in [
        bad.clone(),
        file_config("50-old", "also/relative", "a"),
        kubelet_config(json!({"maxPods": "many"})),
        runtime,
        machine(
            "m",
            json!({"instanceTyp": "m5.large", "placement": {"region": "US East"}}),
        ),
        set("s", json!({"ami": {"arn": "a"}})),
        stray,
    ] {
        assert_same_words(&cluster, &object, "error", "").await;
    }
    let mut doubtful = file_config("50-mode", "/etc/a", "a");
    doubtful["spec"]["config"]["storage"]["files"][0]["mode"] = 444.into();
    assert_same_words(&cluster, &doubtful, "warning", "--warnings-as-errors").await;
    cluster.kubectl("delete mc 50-mode").await;

    // What is stored can still be labelled, scaled and deleted, and the controller still renders.
    let before = cluster.target().await;
    cluster.kubectl("label mc 50-old a=b").await;
    cluster.kubectl("delete mc 50-old").await;
    cluster
        .kubectl(r#"patch machineset old --type=merge -p {"spec":{"replicas":0}}"#)
        .await;
    cluster
        .apply(&file_config("50-good", "/etc/good", "a"))
        .await;
    let target = cluster.rolled_out_from(&before).await;

    // A role is unknown only if the cluster has no pool for it.
    let mut infra = file_config("50-infra", "/etc/a", "a");
    infra["metadata"]["labels"][keys::ROLE] = "infra".into();
    let strictly = "--dry-run=server --warnings-as-errors";
    assert!(
        cluster
            .try_apply(&infra, strictly)
            .await
            .unwrap_err()
            .contains("unknown-role")
    );
    cluster.apply(&json!({"apiVersion": infra["apiVersion"], "kind": "MachineConfigPool", "metadata": {"name": "infra"},
        "spec": {"machineConfigSelector": {"matchLabels": {keys::ROLE: "infra"}}}})).await;
    let is_known = || async { Ok(cluster.try_apply(&infra, strictly).await.is_ok()) };
    cluster
        .wait("the webhook to know the pool", is_known)
        .await
        .unwrap();
    cluster.kill_controller().await.unwrap();

    cluster.apply(&setting("Infrastructure", json!({}))).await;
    let status = json!({"status": {"infrastructureName": "c-1", "platformStatus": {"type": "AWS", "aws": {"region": "eu-west-1"}}}});
    let has_status = cluster
        .try_kubectl(
            &[
                "patch",
                "infrastructure",
                "cluster",
                "--type=merge",
                "--subresource=status",
                "-p",
                &status.to_string(),
            ],
            b"",
        )
        .await;
    if has_status.is_err() {
        cluster
            .kubectl(&format!(
                "patch infrastructure cluster --type=merge -p {status}"
            ))
            .await;
    }
    let created = async |object: Value| -> Value {
        serde_json::from_str(
            &cluster
                .try_apply(&object, "--dry-run=server -o json")
                .await
                .unwrap(),
        )
        .unwrap()
    };
    let label = millwright_api::machine::keys::CLUSTER;
    let labelled = || async {
        Ok(created(machine("m", ami.clone())).await["metadata"]["labels"][label] == "c-1")
    };
    cluster
        .wait("the webhook to know the cluster", labelled)
        .await
        .unwrap();
    let filled = created(machine("m", ami.clone())).await["spec"]["providerSpec"].take();
    let value = &filled["value"];
    assert!(value["instanceType"].as_str().unwrap().ends_with(".large"));
    assert_eq!(
        [
            &value["placement"]["region"],
            &value["userDataSecret"]["name"],
            &value["credentialsSecret"]["name"]
        ],
        [
            "eu-west-1",
            "worker-user-data-managed",
            "aws-cloud-credentials"
        ]
    );
    assert_eq!(
        created(set("s", ami.clone())).await["spec"]["template"]["spec"]["providerSpec"],
        filled
    );
    // A list of fallbacks is judged even if nothing else changes.
    let mut listed = machine("listed", ami.clone());
    cluster.apply(&listed).await;
    let fallbacks = millwright_api::machine::keys::FALLBACKS;
    listed["metadata"]["annotations"] = json!({fallbacks: r#"[{"keyName": "a"}]"#});
    assert_same_words(&cluster, &listed, "error", "").await;
    let selector = r#"{"spec":{"selector":{"matchLabels":null}}}"#;
    let changed = cluster
        .try_kubectl(
            &["patch", "machineset", "old", "--type=merge", "-p", selector],
            b"",
        )
        .await;
    assert!(
        changed
            .unwrap_err()
            .contains("spec.selector: cannot be changed")
    );
    cluster.kubectl("delete infrastructure cluster").await;
    cluster.start_controller().await.unwrap();

    process.kill().await.unwrap();
    cluster.apply(&machine("m", ami)).await;
    cluster
        .apply(&file_config("50-good", "/etc/good", "b"))
        .await;
    cluster.rolled_out_from(&target).await;
    cluster.apply(&bad).await;
    let degraded = |it: &millwright_api::MachineConfigPool| {
        it.condition("RenderDegraded").is_some_and(|it| it.holds())
    };
    cluster
        .pool_when("worker", "the controller to refuse it", degraded)
        .await;
}
