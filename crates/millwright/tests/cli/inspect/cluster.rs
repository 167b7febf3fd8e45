//! A small OpenShift cluster, as its objects.

use millwright_api::{MachineConfigPool, keys};
use serde_json::{Value, json};

use super::{config, files, mco, object};

pub(super) const OLD: &str = "rendered-worker-00000000000000000000000000000000";
pub(super) const NEW: &str = "rendered-worker-11111111111111111111111111111111";
pub(super) const MASTER: &str = "rendered-master-22222222222222222222222222222222";
pub(super) const CHRONY: &str = "server a.example.com iburst\ndriftfile /var/lib/chrony/drift\n";
const NOW: &str = "2026-03-05T12:00:00Z";

/// Three workers on [`OLD`], the last of them first in order, and a master.
pub(super) fn healthy() -> Vec<Value> {
    let chrony = files(&[("/etc/chrony.conf", CHRONY)]);
    vec![
        pool("master", MASTER),
        pool("worker", OLD),
        config("50-chrony", "worker", chrony.clone()),
        rendered(MASTER, json!({})),
        rendered(OLD, chrony),
        node("master-0", "master", "a", MASTER),
        node("worker-0", "worker", "b", OLD),
        node("worker-1", "worker", "c", OLD),
        node("worker-2", "worker", "a", OLD),
    ]
}

pub(super) fn pool(name: &str, target: &str) -> Value {
    let reached = json!({"configuration": {"name": target}});
    with(
        json!(MachineConfigPool::built_in(name)),
        json!({"spec": reached, "status": reached}),
    )
}

/// As OpenShift renders it, with an OS image that is in none of its sources.
pub(super) fn rendered(name: &str, mut spec: Value) -> Value {
    spec["config"]["ignition"] = json!({"version": "3.2.0"});
    spec["osImageURL"] = json!("registry.example.com/os:1");
    mco(
        "MachineConfig",
        name,
        json!({"metadata": {"annotations": {keys::GENERATED_BY: "0123abc"}}, "spec": spec}),
    )
}

pub(super) fn node(name: &str, role: &str, zone: &str, config: &str) -> Value {
    let metadata = json!({
        "labels": {keys::node_role(role): "", keys::ZONE: zone},
        "annotations": {keys::CURRENT_CONFIG: config, keys::DESIRED_CONFIG: config, keys::STATE: "Done"},
    });
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": NOW});
    object(
        "v1",
        "Node",
        name,
        json!({"metadata": metadata, "status": {"conditions": [ready]}}),
    )
}

/// `worker-2` with these annotations.
pub(super) fn worker(annotations: Value) -> Value {
    with(
        node("worker-2", "worker", "a", OLD),
        json!({"metadata": {"annotations": annotations}}),
    )
}

pub(super) fn draining() -> Value {
    worker(
        json!({keys::DESIRED_CONFIG: NEW, keys::STATE: "Working", keys::DESIRED_DRAIN: format!("drain-{NEW}")}),
    )
}

/// Created three hours before [`NOW`].
pub(super) fn machine(name: &str, phase: &str, more: Value) -> Value {
    let usual = json!({
        "metadata": {"creationTimestamp": "2026-03-05T09:00:00Z", "finalizers": ["machine.machine.openshift.io"]},
        "spec": {"providerSpec": {"value": {"userDataSecret": {"name": "worker-user-data"}}}},
        "status": {"phase": phase},
    });
    object(
        "machine.openshift.io/v1beta1",
        "Machine",
        &format!("openshift-machine-api/{name}"),
        with(usual, more),
    )
}

/// A budget with nothing to spare, and its pod on `worker-2`.
pub(super) fn guarded_pod() -> [Value; 2] {
    let labels = json!({"app": "db"});
    let counts = json!({"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
    [
        object(
            "policy/v1",
            "PodDisruptionBudget",
            "shop/db",
            json!({"spec": {"selector": {"matchLabels": labels}}, "status": counts}),
        ),
        object(
            "v1",
            "Pod",
            "shop/db-0",
            json!({"metadata": {"labels": labels}, "spec": {"nodeName": "worker-2", "containers": []}}),
        ),
    ]
}

pub(super) fn with(mut object: Value, patch: Value) -> Value {
    let Value::Object(members) = patch else {
        return patch;
    };
    if object.is_null() {
        return members.into();
    }
    for (key, value) in members {
        object[&key] = with(object[&key].take(), value);
    }
    object
}
