//! Clusters as OpenShift's operator leaves them, and its releases.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use millwright_api::{keys, lease};
use serde_json::{Value, json};

use crate::cluster::TestCluster;
use crate::objects::{config_map, for_workers, list, namespace, setting};
use crate::shared::shared;

/// The ConfigMaps that the cluster version operator applies.
pub(super) fn name_release(version: &str) -> Value {
    let image = |name: &str| format!("registry.invalid/{name}:{version}");
    let mut images = json!({"releaseVersion": version, "machineConfigOperator": image("operator")});
    for key in [
        "infraImage",
        "keepalivedImage",
        "corednsImage",
        "haproxyImage",
        "baremetalRuntimeCfgImage",
        "kubeRbacProxy",
        "dockerRegistryImage",
    ] {
        images[key] = json!(image(&key.to_lowercase()));
    }
    let home = lease::CONFIGS.namespace;
    let mut os = config_map(home, "machine-config-osimageurl", "releaseVersion", version);
    os["data"]["baseOSContainerImage"] = json!(image("os"));
    list(&[
        config_map(
            home,
            "machine-config-operator-images",
            "images.json",
            &images.to_string(),
        ),
        os,
    ])
}

/// Writes the releases `old` and `new`, and has a controller make the cluster of the first.
pub(super) async fn sample(cluster: &TestCluster, folder: &Path) {
    let sample =
        millwright_yaml::parse("", include_str!("../../../../templates/sample.yaml")).unwrap();
    let mut files: BTreeMap<String, String> =
        serde_json::from_value(sample[0].value().clone()).unwrap();
    for release in ["old", "new"] {
        files.insert(
            "common/_base/files/own.yaml".into(),
            format!("{{path: /etc/release, contents: {{inline: {release}}}}}"),
        );
        for (path, text) in &files {
            let path = folder.join(release).join("templates").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }
    let mut infrastructure = setting("Infrastructure", json!({}));
    infrastructure["status"] = json!({"apiServerInternalURI": "https://api-int.invalid:6443", "platformStatus": {"type": "None"}});
    cluster.leave(infrastructure).await;
    let namespaces = [
        lease::CONFIGS.namespace,
        "openshift-config",
        "openshift-config-managed",
        "openshift-machine-api",
    ];
    cluster.apply(&list(&namespaces.map(namespace))).await;
    cluster.apply(&name_release("1.0.0")).await;
    let settings = [
        setting("Network", json!({"serviceNetwork": ["172.30.0.0/16"]})),
        for_workers(
            "KubeletConfig",
            "more-pods",
            json!({"kubeletConfig": {"maxPods": 400}}),
        ),
    ];
    cluster.apply(&list(&settings)).await;
    super::run_with(cluster, folder, "old").await;
    super::shows(
        cluster,
        "get mcp worker -o jsonpath={.status.configuration}",
        "99-worker-generated-kubelet",
    )
    .await;
    super::daemons::add(cluster, "worker").await;
    cluster.probe().await;
    cluster.kill_controller().await.unwrap();
    let theirs = format!(
        "{}=commit {}- {}-",
        keys::GENERATED_BY,
        keys::FROM_TEMPLATES,
        keys::SOURCES
    );
    cluster
        .kubectl(&format!("annotate --overwrite mc --all {theirs}"))
        .await;
}

pub(super) async fn by_openshift(cluster: &TestCluster) {
    let text = Command::new("xz")
        .arg("-dc")
        .arg(shared("releases/installed-cluster.json.xz"))
        .output()
        .unwrap()
        .stdout;
    let mut objects = serde_json::from_slice::<Value>(&text).unwrap()["items"]
        .as_array()
        .unwrap()
        .clone();
    objects.sort_by_key(|object| object["kind"] == "MachineConfig");
    let mut uids = BTreeMap::new();
    for mut object in objects {
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"].take();
        for owner in metadata["ownerReferences"]
            .as_array_mut()
            .into_iter()
            .flatten()
        {
            owner["uid"] = json!(uids[&owner["uid"].to_string()]);
        }
        let uid = metadata["uid"].take().to_string();
        uids.insert(uid, cluster.leave(object).await[0]["uid"].take());
    }
}

pub(super) fn unpack(release: &str, folder: &Path) {
    let archive = shared(&format!("releases/{release}.tar.xz"));
    assert!(
        Command::new("tar")
            .arg("-xf")
            .arg(archive)
            .current_dir(folder)
            .status()
            .unwrap()
            .success()
    );
}

pub(super) fn release_crds(release: &Path) -> Vec<CustomResourceDefinition> {
    let read = |entry: std::io::Result<fs::DirEntry>| {
        millwright_yaml::read("", &fs::read(entry.unwrap().path()).unwrap()).unwrap()
    };
    let documents = fs::read_dir(release.join("crds")).unwrap().flat_map(read);
    documents
        .map(|it| serde_json::from_value(it.value().clone()).unwrap())
        .collect()
}
