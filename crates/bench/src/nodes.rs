//! Nodes and pods that exist only in the API.

use std::convert::Infallible;
use std::ops::Range;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, future, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::api::{DeleteParams, Patch};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use millwright_api::keys;
use serde_json::{Value, json};

const CONCURRENCY: usize = 8;

pub(crate) fn name(index: usize) -> String {
    format!("node-{index:05}")
}

/// Adds the workers with these numbers, which run the config, each with so many pods of a
/// DaemonSet. A drain lists those, and waits for none.
pub(crate) async fn join(
    client: &Client,
    nodes: Range<usize>,
    pods: usize,
    config: &str,
) -> Result<()> {
    let one = |index| async move {
        let node = serde_json::from_value(node(index, config))?;
        Api::<core::Node>::all(client.clone())
            .create(&Default::default(), &node)
            .await?;
        for number in 0..pods {
            let pod = serde_json::from_value(pod(&name(index), "DaemonSet", number))?;
            pod_api(client).create(&Default::default(), &pod).await?;
        }
        anyhow::Ok(())
    };
    stream::iter(nodes)
        .map(Ok)
        .try_for_each_concurrent(CONCURRENCY, one)
        .await
}

/// Reports a node's status as its kubelet would, with no change but the time.
pub(crate) async fn heartbeat(client: &Client, index: usize, round: usize) -> Result<()> {
    let time = Timestamp::now() + jiff::SignedDuration::from_secs(round as i64 + 1);
    let ready = json!({"type": "Ready", "lastHeartbeatTime": time});
    let status = Patch::Strategic(json!({"status": {"conditions": [ready]}}));
    Api::<core::Node>::all(client.clone())
        .patch_status(&name(index), &Default::default(), &status)
        .await?;
    Ok(())
}

fn pod_api(client: &Client) -> Api<core::Pod> {
    Api::namespaced(client.clone(), "default")
}

/// Gives each of the first nodes so many running pods of a ReplicaSet, which a drain evicts.
pub(crate) async fn add_workload(client: &Client, nodes: usize, pods: usize) -> Result<()> {
    let running = Patch::Merge(json!({"status": {"phase": "Running"}}));
    for (index, number) in (0..nodes).flat_map(|index| (0..pods).map(move |number| (index, number)))
    {
        let pod: core::Pod = serde_json::from_value(pod(&name(index), "ReplicaSet", number))?;
        let api = pod_api(client);
        api.create(&Default::default(), &pod).await?;
        api.patch_status(&pod.name_any(), &Default::default(), &running)
            .await?;
    }
    Ok(())
}

/// Plays the kubelets of pods that end as soon as they are told to.
pub(crate) async fn end_evicted_pods(client: &Client) -> Result<Infallible> {
    let delete = |pod: core::Pod| async move {
        let now = DeleteParams::default().grace_period(0);
        match pod_api(client).delete(&pod.name_any(), &now).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            reply => reply.map(drop).map_err(anyhow::Error::from),
        }
    };
    let is_ending = |pod: &core::Pod| pod.metadata.deletion_grace_period_seconds > Some(0);
    watcher(pod_api(client), Default::default())
        .applied_objects()
        .err_into()
        .try_filter(|pod| future::ready(is_ending(pod)))
        .try_for_each_concurrent(CONCURRENCY, delete)
        .await?;
    bail!("the watch of the pods has ended")
}

/// As large as a kubelet makes it: 50 images are the most that one reports.
pub(crate) fn node(index: usize, config: &str) -> Value {
    let now = Timestamp::now();
    let condition = |type_, status| json!({"type": type_, "status": status, "lastHeartbeatTime": now, "lastTransitionTime": now});
    let image = |number: usize| json!({"names": [format!("registry.invalid/team/image-{number}@sha256:{number:064}")], "sizeBytes": 250_000_000});
    let uncordon = format!("uncordon-{config}");
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name(index),
            "labels": {
                keys::node_role("worker"): "",
                keys::ZONE: format!("zone-{}", index % 3),
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/hostname": name(index),
                "kubernetes.io/os": "linux",
            },
            "annotations": {
                keys::CURRENT_CONFIG: config,
                keys::DESIRED_CONFIG: config,
                keys::DESIRED_DRAIN: uncordon,
                keys::LAST_APPLIED_DRAIN: uncordon,
                keys::STATE: "Done",
                keys::TOPOLOGY: "HighlyAvailable",
            },
        },
        "status": {
            "conditions": [
                condition("MemoryPressure", "False"),
                condition("DiskPressure", "False"),
                condition("PIDPressure", "False"),
                condition("Ready", "True"),
            ],
            "images": Vec::from_iter((0..50).map(image)),
        },
    })
}

fn pod(node: &str, owner_kind: &str, number: usize) -> Value {
    let variable =
        |number| json!({"name": format!("OPTION_{number}"), "value": format!("{number:040}")});
    let name = owner_kind.to_lowercase();
    let owner = json!({"apiVersion": "apps/v1", "kind": owner_kind, "name": name, "uid": name, "controller": true});
    json!({
        "metadata": {"name": format!("{name}-{number}-{node}"), "ownerReferences": [owner]},
        "spec": {
            "nodeName": node,
            "containers": [{"name": "main", "image": "registry.invalid/app", "env": Vec::from_iter((0..20).map(variable))}],
        },
    })
}
