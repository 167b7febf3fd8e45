//! A workload that gives drains something to evict, and a budget to respect.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use serde_json::json;

use crate::objects::create;
use crate::{Cluster, Result};

/// The name of the workload's Deployment and PodDisruptionBudget, and its pods' label `app`.
pub const WORKLOAD: &str = "web";

impl Cluster {
    /// Runs web servers in the namespace `default`, spread over the nodes, under a
    /// PodDisruptionBudget. Waits until the budget counts them all as healthy.
    pub async fn start_workload(&self, replicas: i32, min_available: i32) -> Result<()> {
        let metadata = json!({"name": WORKLOAD});
        let labels = json!({"app": WORKLOAD});
        let selector = json!({"matchLabels": labels});
        let pod = json!({
            "containers": [{
                "name": WORKLOAD,
                "image": "localhost/busybox:1",
                "imagePullPolicy": "Never",
                "command": ["catatonit", "--", "httpd", "-f", "-p", "8080"],
            }],
            "terminationGracePeriodSeconds": 5,
            "topologySpreadConstraints": [{
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "DoNotSchedule",
                "nodeTaintsPolicy": "Honor",
                "labelSelector": selector,
            }],
        });
        // The pods would crowd onto the first node to lose its taint.
        let nodes = Api::<k8s_openapi::api::core::v1::Node>::all(self.client());
        let take_pods = || async {
            let nodes = nodes.list(&Default::default()).await?;
            let mut taints = nodes
                .iter()
                .filter_map(|node| node.spec.as_ref()?.taints.as_ref())
                .flatten();
            Ok(taints.all(|taint| taint.key != "node.kubernetes.io/not-ready"))
        };
        self.wait("the nodes to take pods", take_pods).await?;

        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let spec = json!({"replicas": replicas, "selector": selector, "template": template});
        let deployments = Api::<Deployment>::default_namespaced(self.client());
        create(&deployments, json!({"metadata": metadata, "spec": spec})).await?;

        let spec = json!({"minAvailable": min_available, "selector": selector});
        let budgets = Api::<PodDisruptionBudget>::default_namespaced(self.client());
        create(&budgets, json!({"metadata": metadata, "spec": spec})).await?;
        let is_healthy = || async {
            let status = budgets.get(WORKLOAD).await?.status;
            Ok(status.is_some_and(|status| Some(replicas) == status.current_healthy.into()))
        };
        self.wait("the workload's pods to be ready", is_healthy)
            .await
    }
}

/// Whether a pod counts towards its PodDisruptionBudget: it is ready, and not being deleted.
pub fn is_serving(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
