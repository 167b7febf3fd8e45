//! What OpenShift's operator keeps up beside the configs, and the kinds of its newer releases.

use base64::prelude::{BASE64_STANDARD, Engine};
use millwright_api::{keys, lease, machine};
use millwright_generate::Tokens;
use millwright_local::{Nodes, Options};
use serde_json::json;

use super::installed::{release_crds, unpack};
use super::shows;
use crate::cluster::{BINARY, TestCluster};
use crate::objects::{
    CONFIG_API, MACHINE_API, MACHINE_CONFIG_API, config_map, list, namespace, object,
};

pub(super) async fn are_done(cluster: &TestCluster) {
    let ca = std::fs::read_to_string(cluster.ca_certificate()).unwrap();
    let stub = json!({"ignition": {"version": "3.2.0", "config": {"merge": [{"source": "https://api-int.invalid:22623/config/master"}]}}});
    let metadata = json!({"namespace": "openshift-machine-api", "name": "master-user-data"});
    let tokens = Tokens::new([7; 32]);
    let objects = [
        namespace(Tokens::NAMESPACE),
        json!(tokens.to_secret()),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"userData": stub.to_string()}}),
        config_map(
            lease::CONFIGS.namespace,
            "machine-config-server-ca",
            "ca-bundle.crt",
            &ca,
        ),
        config_map(
            "openshift-config-managed",
            "image-registry-ca",
            "registry.invalid",
            &ca,
        ),
    ];
    cluster.apply(&list(&objects)).await;
    shows(
        cluster,
        "get -n openshift-config-managed cm merged-trusted-image-registry-ca -o json",
        "registry.invalid",
    )
    .await;
    let user_data = "get -n openshift-machine-api secret master-user-data -o go-template={{.data.userData|base64decode}}";
    shows(cluster, user_data, &tokens.for_pool("master")).await;
    boot_images_follow_the_release(cluster).await;
}

async fn boot_images_follow_the_release(cluster: &TestCluster) {
    let stream = |image: &str| {
        let stream = json!({"architectures": {"x86_64": {"images": {"aws": {"regions": {"r": {"image": image}}}}}}});
        config_map(
            lease::CONFIGS.namespace,
            "coreos-bootimages",
            "stream",
            &stream.to_string(),
        )
    };
    let set = |name: &str, image: &str| {
        let labels = json!({machine::keys::CLUSTER: "c", "set": name});
        let provider = json!({"kind": "AWSMachineProviderConfig", "ami": {"id": image}, "placement": {"region": "r"}});
        let template =
            json!({"metadata": {"labels": labels}, "spec": {"providerSpec": {"value": provider}}});
        let mut set = object(
            MACHINE_API,
            "MachineSet",
            name,
            json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template}),
        );
        set["metadata"]["annotations"] =
            json!({machine::keys::NODE_LABELS: "kubernetes.io/arch=amd64"});
        set
    };
    let managers = json!([{"apiGroup": "machine.openshift.io", "resource": "machinesets", "selection": {"mode": "All"}}]);
    let choice = object(
        "operator.openshift.io/v1",
        "MachineConfiguration",
        "cluster",
        json!({"managedBootImages": {"machineManagers": managers}}),
    );
    cluster
        .apply(&list(&[
            stream("ami-1"),
            set("custom", "ami-9"),
            set("stock", "ami-1"),
            choice,
        ]))
        .await;
    shows(cluster, "get machineset stock -o json", keys::BOOT_IMAGE).await;
    cluster.apply(&stream("ami-2")).await;
    shows(
        cluster,
        "get machinesets -o jsonpath={..ami.id}",
        "ami-9 ami-2",
    )
    .await;
    shows(
        cluster,
        "get machineconfiguration cluster -o json",
        "MachineSet custom keeps its image",
    )
    .await;
}

pub(super) async fn a_built_image_holds_its_pool_on_its_release(
    cluster: &TestCluster,
    folder: &std::path::Path,
) {
    let spec = json!({
        "machineConfigPool": {"name": "worker"}, "imageBuilder": {"imageBuilderType": "Job"},
        "renderedImagePushSpec": "registry.invalid/built:1", "renderedImagePushSecret": {"name": "push"},
    });
    let mut build = object(MACHINE_CONFIG_API, "MachineOSConfig", "worker", spec);
    build["status"] =
        json!({"currentImagePullSpec": format!("registry.invalid/built@sha256:{:064}", 1)});
    cluster.leave(build).await;
    assert!(
        cluster
            .reported("RenderDegraded", "RenderedWithWarnings")
            .await
            .contains("millwright builds none")
    );
    let target = cluster.target().await;
    shows(
        cluster,
        &format!("get mc {target} -o jsonpath={{.spec.osImageURL}}"),
        "/built@",
    )
    .await;

    let file = folder.join("next.json");
    std::fs::write(&file, super::name_release("10.0.0").to_string()).unwrap();
    let plan = cluster
        .command(&format!(
            "plan --templates {}/now {}",
            folder.display(),
            file.display()
        ))
        .output()
        .await
        .unwrap();
    assert!(
        String::from_utf8_lossy(&plan.stdout).contains("has no image of the release 10.0.0"),
        "{plan:?}"
    );
}

#[tokio::test]
async fn the_newer_kinds_get_their_status_under_our_crds() {
    newer_kinds_get_their_status(Options::new(BINARY, Nodes::Light(1))).await;
}

#[tokio::test]
#[ignore = "needs MILLWRIGHT_SHARED"]
async fn the_newer_kinds_get_their_status_under_openshifts_crds() {
    let (folder, mut options) = (
        tempfile::tempdir().unwrap(),
        Options::new(BINARY, Nodes::Light(1)),
    );
    unpack("main", folder.path());
    let theirs = release_crds(&folder.path().join("main"));
    options.crds.retain(|ours| {
        theirs
            .iter()
            .all(|crd| crd.metadata.name != ours.metadata.name)
    });
    options.crds.extend(theirs);
    newer_kinds_get_their_status(options).await;
}

/// The node has no runtime, and the cluster no base configs, so both kinds say why they have no effect.
async fn newer_kinds_get_their_status(options: Options) {
    let cluster = TestCluster::start(options).await;
    let images = json!([{"name": format!("registry.invalid/a@sha256:{:064}", 1)}]);
    let mut set = object(
        MACHINE_CONFIG_API,
        "PinnedImageSet",
        "images",
        json!({"pinnedImages": images}),
    );
    set["metadata"]["labels"] = json!({keys::ROLE: "worker"});
    let key = BASE64_STANDARD.encode(rcgen::KeyPair::generate().unwrap().public_key_pem());
    let policy = json!({"scopes": ["registry.invalid/a"], "policy": {"rootOfTrust": {"policyType": "PublicKey", "publicKey": {"keyData": key}}}});
    let policies = ["ClusterImagePolicy", "ImagePolicy"]
        .map(|kind| object(CONFIG_API, kind, "signed", policy.clone()));
    cluster.apply(&set).await;
    cluster.apply(&list(&policies)).await;

    let cause = "cannot reach the container runtime";
    shows(
        &cluster,
        "get machineconfignodes -o jsonpath={..pinnedImageSets[0].lastFailedGenerationError}",
        cause,
    )
    .await;
    assert!(
        cluster
            .reported("PinnedImageSetsDegraded", "PullFailed")
            .await
            .contains(cause)
    );
    for kind in ["clusterimagepolicy", "imagepolicy"] {
        shows(
            &cluster,
            &format!("get {kind} signed -o jsonpath={{.status.conditions}}"),
            "needs an Infrastructure",
        )
        .await;
    }
    for command in ["status", "doctor"] {
        let said = cluster.command(command).output().await.unwrap();
        assert!(
            String::from_utf8_lossy(&said.stdout).contains(cause),
            "{said:?}"
        );
    }
    cluster.kubectl("delete pinnedimageset images").await;
    cluster
        .reported("PinnedImageSetsDegraded", "AsExpected")
        .await;
    cluster.assert_within_the_roles();
}
