//! The cluster's settings, on their way to generated configs and to nodes.

mod quiet;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use millwright_api::keys;
use millwright_local::{Nodes, Options};
use serde_json::{Value, json};

use crate::scene::{BINARY, Scene, openshift_crds};

const CONFIG: &str = "config.openshift.io/v1";
const MACHINE_CONFIG: &str = "machineconfiguration.openshift.io/v1";
const CREDENTIALS: &str =
    r#"{"auths": {"a.invalid": {"auth": "YTph"}, "b.invalid": {"auth": "Yjpi"}}}"#;

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "cluster"}, "spec": spec})
}

fn for_workers(kind: &str, mut spec: Value) -> Value {
    let label = "pools.operator.machineconfiguration.openshift.io/worker";
    spec["machineConfigPoolSelector"] = json!({"matchLabels": {label: ""}});
    object(MACHINE_CONFIG, kind, spec)
}

fn pull_secret(text: &str) -> Value {
    let metadata = json!({"namespace": "openshift-config", "name": "pull-secret"});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {".dockerconfigjson": text}})
}

fn config_map(namespace: &str, name: &str, key: &str, text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}, "data": {key: text}})
}

fn kubelet_ca(text: &str) -> Value {
    config_map(
        "openshift-config-managed",
        "kube-apiserver-client-ca",
        "ca-bundle.crt",
        text,
    )
}

fn certificate() -> String {
    rcgen::generate_simple_self_signed(["ca.invalid".into()])
        .unwrap()
        .cert
        .pem()
}

/// One of every input.
fn inputs() -> Vec<Value> {
    let mirrors = json!([{"source": "a.invalid", "mirrors": ["b.invalid"]}]);
    vec![
        pull_secret(CREDENTIALS),
        kubelet_ca(&certificate()),
        config_map("kube-system", "root-ca", "ca.crt", &certificate()),
        config_map(
            "openshift-config",
            "proxy-ca",
            "ca-bundle.crt",
            &certificate(),
        ),
        config_map(
            "openshift-config",
            "registry-cas",
            "b.invalid..5000",
            &certificate(),
        ),
        object(CONFIG, "Infrastructure", json!({})),
        object(
            CONFIG,
            "Network",
            json!({"serviceNetwork": ["172.30.0.0/16"]}),
        ),
        object(CONFIG, "DNS", json!({"baseDomain": "lab.invalid"})),
        object(
            CONFIG,
            "Proxy",
            json!({"httpProxy": "http://proxy.invalid:3128", "trustedCA": {"name": "proxy-ca"}}),
        ),
        object(CONFIG, "APIServer", json!({})),
        object(
            CONFIG,
            "Node",
            json!({"workerLatencyProfile": "MediumUpdateAverageReaction"}),
        ),
        object(
            CONFIG,
            "Image",
            json!({"additionalTrustedCA": {"name": "registry-cas"}}),
        ),
        object(CONFIG, "FeatureGate", json!({})),
        object(
            CONFIG,
            "ImageDigestMirrorSet",
            json!({"imageDigestMirrors": mirrors}),
        ),
        object(
            CONFIG,
            "ImageTagMirrorSet",
            json!({"imageTagMirrors": mirrors}),
        ),
        object(
            "operator.openshift.io/v1alpha1",
            "ImageContentSourcePolicy",
            json!({"repositoryDigestMirrors": mirrors}),
        ),
        for_workers("KubeletConfig", json!({"kubeletConfig": {"maxPods": 99}})),
        for_workers(
            "ContainerRuntimeConfig",
            json!({"containerRuntimeConfig": {"pidsLimit": 2048}}),
        ),
    ]
}

fn list(objects: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

async fn install(scene: &Scene, inputs: &[Value]) {
    let namespace =
        |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let namespaces = [
        "openshift-config",
        "openshift-config-managed",
        "openshift-machine-api",
    ]
    .map(namespace);
    scene.apply(&list(&[&namespaces, inputs].concat())).await;
    let status = json!({"status": {"apiServerInternalURI": "https://api-int.lab.invalid:6443"}});
    scene
        .kubectl(&format!(
            "patch infrastructure cluster --subresource=status --type=merge -p {status}"
        ))
        .await;
}

/// The message of an object's condition, once it has this type and reason.
async fn said(scene: &Scene, object: &str, type_: &str, reason: &str) -> String {
    let find = || async {
        let text = scene
            .try_kubectl(&["get", object, "-o", "json"], b"")
            .await
            .ok()?;
        let stored: Value = text.parse().unwrap();
        let conditions = stored["status"]["conditions"].as_array()?;
        let found = conditions
            .iter()
            .find(|it| it["type"] == type_ && it["reason"] == reason)?;
        Some(found["message"].as_str()?.to_owned())
    };
    let what = format!("{object} to be {type_} for {reason}");
    scene
        .wait(&what, || async { Ok(find().await.is_some()) })
        .await
        .unwrap();
    find().await.unwrap()
}

async fn first_render_is_whole_and_bad_input_keeps_it(options: Options) {
    let scene = Scene::start(options).await;
    install(&scene, &inputs()).await;
    scene.start_controller().await.unwrap();
    let first = scene.target().await;
    assert!(
        said(&scene, "kubeletconfig/cluster", "Success", "AsExpected")
            .await
            .contains("99-worker-generated-kubelet")
    );
    said(&scene, "ctrcfg/cluster", "Success", "AsExpected").await;
    said(&scene, "co/machine-config", "Available", "AsExpected").await;
    said(&scene, "co/machine-api", "Available", "AsExpected").await;
    let secrets = Api::<Secret>::namespaced(scene.client(), "openshift-machine-api");
    let is_stored = || async { Ok(secrets.get("worker-user-data-managed").await.is_ok()) };
    scene.wait("the user data", is_stored).await.unwrap();

    scene.apply(&pull_secret(r#"{"auths": hunter2"#)).await;
    scene
        .apply(&for_workers(
            "KubeletConfig",
            json!({"kubeletConfig": {"maxPods": "many"}}),
        ))
        .await;
    let failing = said(
        &scene,
        "controllerconfig/machine-config-controller",
        "TemplateControllerFailing",
        "SettingsNotApplied",
    )
    .await;
    assert!(
        failing.starts_with("Secret openshift-config/pull-secret: data..dockerconfigjson")
            && !failing.contains("hunter2"),
        "{failing}"
    );
    assert!(
        said(&scene, "kubeletconfig/cluster", "Failure", "Refused")
            .await
            .contains("spec.kubeletConfig.maxPods")
    );
    said(
        &scene,
        "co/machine-config",
        "Degraded",
        "SettingsNotApplied",
    )
    .await;
    scene.probe().await;
    let rendered = scene.kubectl("get mc -o name").await;
    assert_eq!(
        Vec::from_iter(
            rendered
                .split(['/', '\n'])
                .filter(|it| it.starts_with("rendered-worker"))
        ),
        [&first]
    );

    scene.apply(&pull_secret(CREDENTIALS)).await;
    scene.kubectl("delete kubeletconfig cluster").await;
    scene.rolled_out_from(&first).await;
    assert!(
        !scene
            .kubectl("get mc -o name")
            .await
            .contains("generated-kubelet")
    );
    said(&scene, "co/machine-config", "Degraded", "AsExpected").await;

    scene.assert_quiet_across_a_restart().await;
    let is_broad = |it: &&Value| {
        it["user"]["username"] == "millwright-controller"
            && ["secrets", "configmaps"]
                .contains(&it["objectRef"]["resource"].as_str().unwrap_or_default())
            && (it["objectRef"]["namespace"].is_null()
                || (it["objectRef"]["name"].is_null() && it["verb"] != "create"))
    };
    assert_eq!(scene.requests().iter().find(is_broad), None);
    scene.assert_within_the_roles();
}

#[tokio::test]
async fn the_first_render_holds_every_setting_and_bad_input_keeps_it() {
    first_render_is_whole_and_bad_input_keeps_it(Options::api_server(BINARY)).await;
}

#[tokio::test]
#[ignore = "needs MILLWRIGHT_SHARED"]
async fn the_same_holds_under_openshifts_crds() {
    first_render_is_whole_and_bad_input_keeps_it(Options {
        crds: openshift_crds(),
        ..Options::api_server(BINARY)
    })
    .await;
}

/// A cluster of light nodes that run the config of all these inputs.
async fn converged(inputs: &[Value]) -> Scene {
    let scene = Scene::start(Options {
        kube_controllers: false,
        ..Options::new(BINARY, Nodes::Light(2))
    })
    .await;
    let plain = scene.target().await;
    scene.kill_controller().await.unwrap();
    install(&scene, inputs).await;
    scene
        .kubectl(r#"patch mcp worker --type=merge -p {"spec":{"maxUnavailable":2}}"#)
        .await;
    scene.start_controller().await.unwrap();
    scene.rolled_out_from(&plain).await;
    scene
}

async fn certificates_reach_a_paused_pool_and_new_machines(scene: &Scene) {
    const PATH: &str = "/etc/kubernetes/kubelet-ca.crt";
    scene
        .kubectl(r#"patch mcp worker --type=merge -p {"spec":{"paused":true}}"#)
        .await;
    let (target, renewed) = (scene.target().await, certificate());
    scene.apply(&kubelet_ca(&renewed)).await;
    let has_arrived = || async {
        Ok(scene
            .files(PATH)
            .iter()
            .all(|it| it.as_ref() == Some(&renewed)))
    };
    scene.wait("the new CA", has_arrived).await.unwrap();
    assert!(
        scene
            .files("/etc/docker/certs.d/b.invalid:5000/ca.crt")
            .iter()
            .all(Option::is_some)
    );
    let (_, served) =
        crate::server::ask(scene, reqwest::Method::GET, "/config/worker", Some("3.4.0")).await;
    assert!(served.contains(&format!(r#""path":"{PATH}""#)));
    scene.probe().await;
    assert_eq!(scene.target().await, target);
    assert!(
        scene
            .api_nodes()
            .await
            .iter()
            .all(|it| it.get(keys::CURRENT_CONFIG) == target)
    );
}
