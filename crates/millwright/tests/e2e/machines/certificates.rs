//! Which requests for a kubelet's certificate are approved, and what is said of the others.

use k8s_openapi::ByteString;
use rcgen::{Attribute, CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

use super::stage::{Stage, says};

const BOOTSTRAPPER: &str =
    "--as=system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";
const OWN_BOOTSTRAPPER: &str = "--as=system:serviceaccount:millwright-system:node-bootstrapper";
const KUBELET: &str = "--as=system:node:i-0 --as-group=system:nodes";
const CSRS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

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

/// The set's two instances get their certificates and join, and nobody else gets one.
pub(super) async fn admit(stage: &Stage) {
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
