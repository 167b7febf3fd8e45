//! The requests on a node and its pods that several loops make.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{EvictParams, ListParams, Patch, PatchParams};
use kube::{Api, Client};
use millwright_plan::{NodeEdit, Version, cluster};

use crate::client::{RequestError, only, request};

/// Patches a Node, on the condition that it is still this version.
pub async fn edit_node(
    client: &Client,
    node: &Version,
    edit: &NodeEdit,
) -> Result<millwright_plan::Node, RequestError> {
    let nodes = Api::<Node>::all(client.clone());
    Ok(request(nodes.patch(
        &node.name,
        &PatchParams::default(),
        &Patch::Merge(edit.patch(node)),
    ))
    .await?
    .into())
}

pub(crate) async fn list_pods(
    client: &Client,
    node: &str,
) -> Result<Vec<cluster::Pod>, RequestError> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let pods = request(Api::<Pod>::all(client.clone()).list(&on_node)).await?;
    Ok(pods.into_iter().map(Into::into).collect())
}

pub(crate) async fn evict(client: &Client, pod: &cluster::Pod) -> Result<(), RequestError> {
    let params = EvictParams {
        delete_options: Some(only(&pod.uid, None)),
        ..Default::default()
    };
    request(Api::<Pod>::namespaced(client.clone(), &pod.namespace).evict(&pod.name, &params))
        .await
        .map(drop)
}
