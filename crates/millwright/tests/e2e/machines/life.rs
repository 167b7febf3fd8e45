//! The life of a set, from nothing to nothing, under our CRDs and under OpenShift's.

use k8s_openapi::ByteString;
use millwright_api::machine::keys;
use rcgen::{Attribute, CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

use super::stage::{Stage, object, says, spec};
use crate::scene::openshift_crds;

const BOOTSTRAPPER: &str =
    "--as=system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";
const OWN_BOOTSTRAPPER: &str = "--as=system:serviceaccount:millwright-system:node-bootstrapper";
const KUBELET: &str = "--as=system:node:i-0 --as-group=system:nodes";
const CSRS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

#[tokio::test]
async fn a_set_lives_its_life_under_our_crds() {
    live(Stage::start(millwright_api::crds()).await).await;
}

#[tokio::test]
#[ignore = "needs MILLWRIGHT_SHARED"]
async fn a_set_lives_its_life_under_openshifts_crds() {
    live(Stage::start(openshift_crds()).await).await;
}

async fn live(mut stage: Stage) {
    grow(&stage).await;
    admit(&stage).await;
    mend(&stage).await;
    rest(&mut stage).await;
    shrink(&stage).await;
    stage.assert_within_the_roles();
}

async fn grow(stage: &Stage) {
    stage.add_secret("user-data").await;
    let mut template =
        json!({"metadata": {"labels": {keys::CLUSTER: "c", "set": "s"}}, "spec": spec()});
    template["spec"]["metadata"] = json!({"labels": {"tier": "web"}});
    let set = json!({"replicas": 0, "deletePolicy": "Oldest", "selector": {"matchLabels": {"set": "s"}}, "template": template});
    stage.apply(&object("MachineSet", "s", set)).await;
    stage
        .when("machinesets/s", "its size", |it| {
            it["metadata"]["annotations"][keys::CPUS] == "2"
        })
        .await;
    stage.kubectl("scale machineset s --replicas=2").await;
    let provisioned = |list: &Value| {
        [0, 1]
            .iter()
            .all(|it| list["items"][it]["status"]["phase"] == "Provisioned")
    };
    stage.when("machines", "two instances", provisioned).await;
}

async fn ask(stage: &Stage, name: &str, user: &str, node: &str, names: &[&str]) {
    try_ask(stage, name, user, node, names).await.unwrap();
}

async fn try_ask(
    stage: &Stage,
    name: &str,
    user: &str,
    node: &str,
    names: &[&str],
) -> Result<String, String> {
    let mut params =
        CertificateParams::new(names.iter().map(|it| it.to_string()).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::OrganizationName, "system:nodes");
    params
        .distinguished_name
        .push(DnType::CommonName, format!("system:node:{node}"));
    // An empty request for extensions, which sorts before the one with the names.
    let decoy = name.starts_with("hidden").then(|| Attribute {
        oid: &[1, 2, 840, 113_549, 1, 9, 14],
        values: vec![0x31, 2, 0x30, 0],
    });
    let pem = params
        .serialize_request_with_attributes(&KeyPair::generate().unwrap(), Vec::from_iter(decoy))
        .unwrap()
        .pem()
        .unwrap();
    let (signer, usage) = match names {
        [] => ("kubernetes.io/kube-apiserver-client-kubelet", "client auth"),
        _ => ("kubernetes.io/kubelet-serving", "server auth"),
    };
    let spec = json!({"request": ByteString(pem.into()), "signerName": signer, "usages": ["digital signature", usage]});
    let csr = json!({"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": name}, "spec": spec});
    let args: Vec<_> = user.split(' ').chain(["create", "-f", "-"]).collect();
    stage.try_kubectl(&args, csr.to_string().as_bytes()).await
}

async fn admit(stage: &Stage) {
    stage.kubectl("create clusterrolebinding ask --clusterrole=system:node-bootstrapper --group=system:authenticated").await;
    let approved = |it: &Value| !says(it, "NodeCSRApprove").is_empty();
    ask(stage, "wrong-user", "--as=mallory", "i-1", &[]).await;
    ask(stage, "no-machine", BOOTSTRAPPER, "i-7", &[]).await;
    let impostor = "--as=system:serviceaccount:default:node-bootstrapper";
    ask(stage, "wrong-account", impostor, "i-1", &[]).await;
    for (name, user, node) in [
        ("client", BOOTSTRAPPER, "i-0"),
        ("own-client", OWN_BOOTSTRAPPER, "i-1"),
    ] {
        ask(stage, name, user, node, &[]).await;
        stage
            .at(&format!("{CSRS}/{name}"), "approval", approved)
            .await;
    }
    for node in ["i-0", "i-1"] {
        stage.join(node).await;
    }
    ask(
        stage,
        "wrong-name",
        KUBELET,
        "i-0",
        &["i-0", "kubernetes.default"],
    )
    .await;
    ask(
        stage,
        "wrong-address",
        KUBELET,
        "i-0",
        &["i-0", "192.0.2.1"],
    )
    .await;
    ask(
        stage,
        "hidden-name",
        KUBELET,
        "i-0",
        &["kubernetes.default"],
    )
    .await;
    ask(stage, "others-name", KUBELET, "i-0", &["i-0", "i-1"]).await;
    ask(stage, "others-serving", OWN_BOOTSTRAPPER, "i-1", &["i-1"]).await;
    // From one kubelet for another, the API server does not even take the request.
    for names in [&[][..], &["i-1"]] {
        let refusal = try_ask(stage, "other", KUBELET, "i-1", names)
            .await
            .unwrap_err();
        assert!(refusal.contains("CN=system:node:i-0"), "{refusal}");
    }
    ask(stage, "taken-name", OWN_BOOTSTRAPPER, "i-1", &[]).await;
    ask(stage, "serving", KUBELET, "i-0", &["i-0"]).await;
    stage
        .at(&format!("{CSRS}/serving"), "approval", approved)
        .await;
    stage
        .when("machinesets/s", "two ready", |it| {
            it["status"]["readyReplicas"] == 2
        })
        .await;
    stage
        .at("/api/v1/nodes/i-1", "its label", |it| {
            it["metadata"]["labels"]["tier"] == "web"
        })
        .await;
    for (name, problem) in [
        ("wrong-user", "mallory"),
        ("no-machine", "no Machine"),
        ("wrong-name", "kubernetes.default"),
        ("hidden-name", "kubernetes.default"),
        ("wrong-account", "default:node-bootstrapper"),
        ("wrong-address", "192.0.2.1 is not an address"),
        ("others-name", "\"i-1\" is not an address"),
        ("others-serving", "is not the kubelet of Node"),
        ("taken-name", "exists already"),
    ] {
        let told = stage.told(name, "NotApproved").await;
        assert!(told.iter().any(|it| it.contains(problem)), "{told:?}");
        assert!(!approved(&stage.get(&format!("{CSRS}/{name}")).await));
    }
}

/// A node is mended through a template, and then replaced.
async fn mend(stage: &Stage) {
    for kind in ["Reboot", "RebootTemplate"] {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
        let meta = json!({"name": format!("{plural}.example.com")});
        stage.apply(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": meta, "spec": spec})).await;
    }
    stage
        .kubectl("wait --for=condition=Established --timeout=300s crd/reboottemplates.example.com")
        .await;
    let mut template =
        json!({"apiVersion": "example.com/v1", "kind": "RebootTemplate", "name": "t"});
    let rules = json!({"unhealthyConditions": [{"type": "Ready", "status": "False", "timeout": "0s"}], "remediationTemplate": template});
    stage.apply(&object("MachineHealthCheck", "h", rules)).await;
    stage.set_ready("node/i-1", "False").await;
    stage
        .when("machinehealthchecks/h", "the missing template", |it| {
            says(it, "RemediationFailed").contains("not found")
        })
        .await;

    template["metadata"] = json!({"name": template.as_object_mut().unwrap().remove("name")});
    template["spec"] = json!({"template": {"spec": {"force": true}}});
    stage.apply(&template).await;
    let reboots = "/apis/example.com/v1/reboots";
    stage
        .at(reboots, "a request", |it| {
            it["items"][0]["spec"]["force"] == true
        })
        .await;
    stage.set_ready("node/i-1", "True").await;
    stage
        .at(reboots, "its withdrawal", |it| it["items"] == json!([]))
        .await;

    stage
        .kubectl(r#"patch mhc h --type=merge -p {"spec":{"remediationTemplate":null}}"#)
        .await;
    stage.set_ready("node/i-1", "False").await;
    stage
        .at("/api/v1/nodes/i-1", "the broken node to go", Value::is_null)
        .await;
    stage.join("i-2").await;
    let whole =
        |it: &Value| it["status"]["currentHealthy"] == 2 && it["status"]["expectedMachines"] == 2;
    stage
        .when("machinehealthchecks/h", "a replacement", whole)
        .await;
}

async fn rest(stage: &mut Stage) {
    let running = |list: &Value| {
        [0, 1]
            .iter()
            .all(|it| list["items"][it]["status"]["phase"] == "Running")
    };
    stage.when("machines", "two running", running).await;
    stage
        .when("machinesets/s", "two ready", |it| {
            it["status"]["readyReplicas"] == 2
        })
        .await;
    stage.kill_controller().await.unwrap();
    let start = stage.requests().len();
    stage.restart_provider().await;
    stage.start_controller().await.unwrap();
    // Both loops have planned everything once they have answered for a new object.
    let probe = object(
        "MachineSet",
        "probe",
        json!({"replicas": 0, "template": {"spec": spec()}}),
    );

    stage.apply(&probe).await;
    let answered = |it: &Value| {
        it["status"]["errorReason"].is_string() && it["metadata"]["annotations"][keys::CPUS] == "2"
    };
    stage
        .when("machinesets/probe", "both loops", answered)
        .await;

    let mut writes = stage.writes_after(start);
    writes.retain(|it| {
        (it.contains("machine.openshift.io") || it.contains("certificates"))
            && !it.contains("probe")
    });
    assert_eq!(writes, [""; 0]);
}

async fn shrink(stage: &Stage) {
    stage.guard("i-0").await;
    stage.kubectl("scale machineset s --replicas=0").await;
    let blocked = |it: &Value| {
        it["items"][1].is_null() && says(&it["items"][0], "DrainBlocked").contains("default/web")
    };
    stage
        .when("machines", "the budget to hold the last", blocked)
        .await;
    assert_eq!(stage.cloud.running(), 1);
    stage.kubectl("delete pdb web").await;
    stage
        .when("machines", "none", |it| it["items"] == json!([]))
        .await;
    assert_eq!(
        (
            stage.cloud.running(),
            &stage.get("/api/v1/nodes").await["items"]
        ),
        (0, &json!([]))
    );
    assert_eq!(
        stage.get("/api/v1/namespaces/default/pods/web").await,
        Value::Null
    );
}
