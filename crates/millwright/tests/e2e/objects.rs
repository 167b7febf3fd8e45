//! The manifests that several tests apply.

use millwright_api::keys;
use serde_json::{Value, json};

pub(crate) const CONFIG_API: &str = "config.openshift.io/v1";
pub(crate) const MACHINE_API: &str = "machine.openshift.io/v1beta1";
pub(crate) const MACHINE_CONFIG_API: &str = "machineconfiguration.openshift.io/v1";

pub(crate) fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// One of the cluster's settings, each of which is named `cluster`.
pub(crate) fn setting(kind: &str, spec: Value) -> Value {
    object(CONFIG_API, kind, "cluster", spec)
}

pub(crate) fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

pub(crate) fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub(crate) fn config_map(namespace: &str, name: &str, key: &str, text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}, "data": {key: text}})
}

pub(crate) fn pull_secret(text: &str) -> Value {
    let metadata = json!({"namespace": "openshift-config", "name": "pull-secret"});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {".dockerconfigjson": text}})
}

/// A worker MachineConfig that writes one file. The contents must be fit for a data URL.
pub(crate) fn file_config(name: &str, path: &str, contents: &str) -> Value {
    let file = json!({"path": path, "contents": {"source": format!("data:,{contents}")}});
    worker_config(name, json!({"storage": {"files": [file]}}))
}

/// A worker MachineConfig that lets this SSH key in as `core`.
pub(crate) fn key_config(key: &str) -> Value {
    let users = [json!({"name": "core", "sshAuthorizedKeys": [key]})];
    worker_config("50-keys", json!({"passwd": {"users": users}}))
}

pub(crate) fn worker_config(name: &str, mut ignition: Value) -> Value {
    ignition["ignition"] = json!({"version": "3.4.0"});
    let spec = json!({"config": ignition});
    let mut config = object(MACHINE_CONFIG_API, "MachineConfig", name, spec);
    config["metadata"]["labels"] = json!({keys::ROLE: "worker"});
    config
}

/// A KubeletConfig or a ContainerRuntimeConfig that selects the worker pool.
pub(crate) fn for_workers(kind: &str, name: &str, mut spec: Value) -> Value {
    let label = "pools.operator.machineconfiguration.openshift.io/worker";
    spec["machineConfigPoolSelector"] = json!({"matchLabels": {label: ""}});
    object(MACHINE_CONFIG_API, kind, name, spec)
}

/// The worker pool's RolloutPolicy.
pub(crate) fn rollout_policy(spec: Value) -> Value {
    object("millwright.dev/v1alpha1", "RolloutPolicy", "worker", spec)
}

pub(crate) fn disruption_policy(policy: Value) -> Value {
    let spec = json!({"nodeDisruptionPolicy": policy});
    object(
        "operator.openshift.io/v1",
        "MachineConfiguration",
        "cluster",
        spec,
    )
}
