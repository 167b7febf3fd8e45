//! What OpenShift leaves behind when its operator is stopped: objects, nodes' disks and instances.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use millwright_api::machine::keys as machine;
use millwright_api::{MachineConfigPool, PoolConfiguration, keys};
use millwright_provider::{Instance, State};
use serde_json::{Value, json};

use crate::cluster::TestCluster;
use crate::machines::memory::Memory;
use crate::objects::{
    CONFIG_API, MACHINE_API, MACHINE_CONFIG_API, for_workers, list, object, setting,
};

pub(super) const WORKERS: [&str; 2] = ["worker-0", "worker-1"];
pub(super) const RENDERED: &str = "rendered-worker-0123456789abcdef0123456789abcdef";
pub(super) const OS_IMAGE: &str = "registry.example.com/os@sha256:0123";
const EXTENSIONS_IMAGE: &str = "registry.example.com/extensions@sha256:4567";
const COMMIT: &str = "f313997e0";
const UNIT: &str = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n";
const ARGUMENTS: [&str; 2] = ["systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\""];

/// The worker configs in the order of the merge, each with the one file that it writes.
const SOURCES: [(&str, &str, &str); 8] = [
    ("00-worker", "/etc/mco/proxy.env", "# none\n"),
    (
        "01-worker-container-runtime",
        "/etc/crio/crio.conf.d/00-default",
        "[crio]\n",
    ),
    (
        "01-worker-kubelet",
        "/etc/kubernetes/kubelet.conf",
        "maxPods: 250\n",
    ),
    ("50-chrony", "/etc/chrony.conf", "server ours\n"),
    (
        "97-worker-generated-kubelet",
        "/etc/kubernetes/kubelet.conf",
        "maxPods: 251\n",
    ),
    (
        "98-worker-generated-kubelet",
        "/etc/kubernetes/kubelet.conf",
        "maxPods: 252\n",
    ),
    (
        "99-worker-generated-kubelet",
        "/etc/kubernetes/kubelet.conf",
        "maxPods: 500\n",
    ),
    (
        "99-worker-generated-registries",
        "/etc/containers/registries.conf",
        "# mirrors\n",
    ),
];

fn mco(kind: &str, name: &str, spec: Value) -> Value {
    object(MACHINE_CONFIG_API, kind, name, spec)
}

fn file(path: &str, contents: &str) -> Value {
    let escaped = String::from_iter(contents.bytes().map(|it| format!("%{it:02X}")));
    json!({"path": path, "mode": 420, "overwrite": true, "contents": {"source": format!("data:,{escaped}")}})
}

/// A config as Go writes it, with its empty fields.
fn config(name: &str, files: Vec<Value>) -> Value {
    let ignition = json!({"ignition": {"version": "3.4.0"}, "storage": {"files": files}});
    let spec = json!({"config": ignition, "osImageURL": "", "baseOSExtensionsContainerImage": "", "fips": false, "kernelType": "", "kernelArguments": null, "extensions": null});
    let mut config = mco("MachineConfig", name, spec);
    config["metadata"]["annotations"] = json!({keys::GENERATED_BY: COMMIT});
    config
}

fn units() -> Value {
    json!({"units": [{"name": "kubelet.service", "enabled": true, "contents": UNIT}]})
}

fn source(role: &str, (name, path, contents): (&str, &str, &str)) -> Value {
    let mut config = config(&name.replace("worker", role), vec![file(path, contents)]);
    config["metadata"]["labels"] = json!({keys::ROLE: role});
    match name {
        "00-worker" => config["spec"]["osImageURL"] = json!(OS_IMAGE),
        "01-worker-kubelet" => config["spec"]["config"]["systemd"] = units(),
        "50-chrony" => config["metadata"]["annotations"] = json!({}),
        "97-worker-generated-kubelet" => config["spec"]["kernelArguments"] = json!(ARGUMENTS),
        _ => {}
    }
    config
}

/// The file at each path is the last source's.
fn files(
    sources: &[(&str, &'static str, &'static str)],
) -> std::collections::BTreeMap<&'static str, &'static str> {
    sources.iter().map(|it| (it.1, it.2)).collect()
}

fn rendered(name: &str, sources: &[(&str, &'static str, &'static str)]) -> Value {
    let mut config = config(
        name,
        files(sources).iter().map(|it| file(it.0, it.1)).collect(),
    );
    let spec = &mut config["spec"];
    spec["config"]["systemd"] = units();
    spec["osImageURL"] = json!(OS_IMAGE);
    spec["baseOSExtensionsContainerImage"] = json!(EXTENSIONS_IMAGE);
    spec["kernelArguments"] = json!(ARGUMENTS);
    spec["kernelType"] = json!("default");
    spec["extensions"] = json!([]);
    config
}

impl TestCluster {
    /// Creates an object with its status, and returns a reference to it as an owner.
    pub(crate) async fn leave(&self, object: Value) -> Value {
        let text = object.to_string();
        let stored = self
            .try_kubectl(&["create", "-f", "-", "-o", "json"], text.as_bytes())
            .await;
        let mut stored: Value = serde_json::from_str(&stored.unwrap()).unwrap();
        if !object["status"].is_null() {
            stored["status"] = object["status"].clone();
            let words = ["replace", "--subresource=status", "-f", "-"];
            self.try_kubectl(&words, stored.to_string().as_bytes())
                .await
                .unwrap();
        }
        let metadata = &stored["metadata"];
        json!([{"apiVersion": stored["apiVersion"], "kind": stored["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true}])
    }
}

pub(super) async fn settings(cluster: &TestCluster) {
    let platform = json!({"infrastructureName": "c", "apiServerInternalURI": "https://api-int.example.com:6443", "controlPlaneTopology": "HighlyAvailable", "platformStatus": {"type": "None"}});
    let mut infrastructure = setting("Infrastructure", json!({}));
    infrastructure["status"] = platform;
    cluster.leave(infrastructure.clone()).await;
    let network = json!({"serviceNetwork": ["172.30.0.0/16"]});
    cluster.leave(setting("Network", network)).await;
    cluster
        .leave(setting("Node", json!({"cgroupMode": "v2"})))
        .await;
    let mirrors = json!({"imageDigestMirrors": [{"source": "a.example.com/a", "mirrors": ["b.example.com/a"]}]});
    cluster
        .leave(object(
            CONFIG_API,
            "ImageDigestMirrorSet",
            "mirrors",
            mirrors,
        ))
        .await;
    let authority = k8s_openapi::ByteString(fs::read(cluster.ca_certificate()).unwrap());
    let spec = json!({
        "baseOSContainerImage": OS_IMAGE, "baseOSExtensionsContainerImage": EXTENSIONS_IMAGE,
        "releaseImage": "registry.example.com/release:4.18", "images": {"infraImageKey": "registry.example.com/pod:1"},
        "clusterDNSIP": "172.30.0.10", "ipFamilies": "IPv4", "infra": infrastructure, "cloudProviderConfig": "",
        "kubeAPIServerServingCAData": authority, "rootCAData": authority,
        "additionalTrustBundle": null, "cloudProviderCAData": null, "dns": null, "network": null, "proxy": null,
    });
    cluster
        .leave(mco("ControllerConfig", "machine-config-controller", spec))
        .await;

    let mut kubelet = for_workers(
        "KubeletConfig",
        "pods",
        json!({"kubeletConfig": {"maxPods": 500}}),
    );
    kubelet["metadata"]["finalizers"] = json!(["99-worker-generated-kubelet"]);
    kubelet["status"] = json!({"observedGeneration": 1, "conditions": [{"type": "Success", "status": "True", "message": "Success"}]});
    cluster.leave(kubelet).await;
}

pub(super) async fn pools(cluster: &TestCluster) {
    for role in MachineConfigPool::BUILT_IN {
        let workers_only = ["50-chrony", "99-worker-generated-kubelet"];
        let sources = Vec::from_iter(
            SOURCES
                .into_iter()
                .filter(|it| role == "worker" || !workers_only.contains(&it.0)),
        );
        let (target, names) = (
            RENDERED.replace("worker", role),
            Vec::from_iter(sources.iter().map(|it| it.0.replace("worker", role))),
        );
        let mut pool = json!(MachineConfigPool::built_in(role));
        pool["spec"]["configuration"] = json!(PoolConfiguration::new(&target, &names));
        pool["status"] = json!({"configuration": pool["spec"]["configuration"]});
        let mut target = rendered(&target, &sources);
        target["metadata"]["ownerReferences"] = cluster.leave(pool).await;
        let configs = Vec::from_iter(sources.iter().map(|it| source(role, *it)).chain([target]));
        cluster
            .try_kubectl(
                &["create", "-f", "-"],
                list(&configs).to_string().as_bytes(),
            )
            .await
            .unwrap();
    }
}

/// A MachineSet whose instances have none of millwright's tags, with their Nodes.
pub(super) async fn machines(cluster: &TestCluster, cloud: &Memory) {
    let labels =
        json!({machine::CLUSTER: "c", "machine.openshift.io/cluster-api-machineset": "workers"});
    let spec = json!({"providerSpec": {"value": {"kind": "Memory"}}});
    let set = json!({"replicas": WORKERS.len(), "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
    let owner = cluster
        .leave(object(MACHINE_API, "MachineSet", "workers", set))
        .await;
    for name in WORKERS {
        let provider_id = format!("memory://{name}");
        let mut it = object(MACHINE_API, "Machine", name, spec.clone());
        it["metadata"] = json!({"name": name, "labels": labels, "finalizers": [machine::FINALIZER], "ownerReferences": owner});
        it["spec"]["providerID"] = json!(provider_id);
        it["status"] = json!({"phase": "Running", "nodeRef": {"kind": "Node", "name": name}, "addresses": [{"type": "InternalDNS", "address": name}], "providerStatus": {"instanceId": name}});
        cluster.leave(it).await;
        let uncordoned = format!("uncordon-{RENDERED}");
        let mut node = object("v1", "Node", name, json!({"providerID": provider_id}));
        node["metadata"]["labels"] = json!({keys::node_role("worker"): ""});
        node["metadata"]["annotations"] = json!({
            keys::CURRENT_CONFIG: RENDERED, keys::DESIRED_CONFIG: RENDERED, keys::STATE: "Done", keys::REASON: "",
            keys::DESIRED_DRAIN: uncordoned, keys::LAST_APPLIED_DRAIN: uncordoned, keys::POST_CONFIG_ACTION: "",
            keys::TOPOLOGY: "HighlyAvailable", machine::MACHINE: format!("default/{name}"),
        });
        cluster.leave(node).await;
        cloud.0.lock().unwrap().instances.push(Instance {
            id: name.into(),
            provider_id,
            state: State::Running,
            tags: [("Name".into(), name.into())].into(),
            ..Instance::default()
        });
    }
}

/// The files of the rendered config, and the daemon's records of them.
pub(super) fn disk(cluster: &TestCluster, node: &str) {
    let root = cluster.dir().join("nodes").join(node).join("root");
    let write = |path: &str, contents: &str| {
        let path = root.join(&path[1..]);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o644)).unwrap();
    };
    let unit = "/etc/systemd/system/kubelet.service";
    for (path, contents) in files(&SOURCES).into_iter().chain([(unit, UNIT)]) {
        write(path, contents);
        if path == "/etc/chrony.conf" {
            write(&format!("/usr{path}"), "server vendor\n");
            write(
                &format!("/etc/machine-config-daemon/orig{path}.mcdorig"),
                "server vendor\n",
            );
        } else {
            write(
                &format!("/etc/machine-config-daemon/noorig{path}.mcdnoorig"),
                "",
            );
        }
    }
    let wants = root.join("etc/systemd/system/multi-user.target.wants");
    fs::create_dir_all(&wants).unwrap();
    symlink(unit, wants.join("kubelet.service")).unwrap();
    write(
        "/etc/machine-config-daemon/currentconfig",
        &rendered(RENDERED, &SOURCES).to_string(),
    );
}
