//! Turns an action into its one request, and the reply into an outcome.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{
    DeleteParams, EvictParams, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::{Api, Client, ResourceExt};
use millwright_api::{MachineConfig, MachineConfigPool, MachineConfiguration};
use millwright_plan::cluster::{self, Action, Observation, Outcome};
use millwright_plan::{NodeEdit, Update, Version};
use serde_json::json;

use crate::client::{RequestError, request};

pub(crate) async fn apply(client: &Client, action: &Action) -> Outcome {
    match (send(client, action).await, action) {
        (Ok(outcome), _) => outcome,
        (Err(error), Action::Evict(..) | Action::DeletePod(..) | Action::DeleteConfig(_))
            if error.is_not_found() =>
        {
            Outcome::Deleted
        }
        (Err(error), _) if error.is_conflict() => Outcome::Stale,
        (Err(error), _) => Outcome::Failed(error.to_string()),
    }
}

async fn send(client: &Client, action: &Action) -> Result<Outcome, RequestError> {
    let pools = Api::<MachineConfigPool>::all(client.clone());
    let pool = |pool| Outcome::Stored(Observation::Pool(Box::new(Update::Put(pool))));
    let (post, patch) = (PostParams::default(), PatchParams::default());
    Ok(match action {
        Action::CreatePool(new) => pool(request(pools.create(&post, new)).await?),
        Action::EditPool(it, edit) => {
            let mut body = json!({"metadata": {"resourceVersion": it.resource_version, "annotations": edit.annotations}});
            if let Some(configuration) = &edit.configuration {
                body["spec"] = json!({"configuration": configuration});
            }
            pool(request(pools.patch(&it.name, &patch, &Patch::Merge(body))).await?)
        }
        Action::SetDisruptionStatus(it, status) => {
            let api = Api::<MachineConfiguration>::all(client.clone());
            let mut body =
                json!({"metadata": {"resourceVersion": it.resource_version}, "status": status});
            // A merge patch removes only what it names.
            let policies = &mut body["status"]["nodeDisruptionPolicyStatus"]["clusterPolicies"];
            policies["units"] = policies["units"].take();
            let stored = request(api.patch_status(&it.name, &patch, &Patch::Merge(body))).await?;
            Outcome::Stored(Observation::Configuration(Box::new(Update::Put(stored))))
        }
        Action::DeleteConfig(it) => {
            let params = only(&it.uid, Some(&it.resource_version));
            request(Api::<MachineConfig>::all(client.clone()).delete(&it.name, &params)).await?;
            Outcome::Deleted
        }
        Action::DeletePod(_, pod) => {
            let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace);
            request(pods.delete(&pod.name, &only(&pod.uid, None))).await?;
            Outcome::Deleted
        }
        Action::SetStatus(it, status) => {
            let body =
                json!({"metadata": {"resourceVersion": it.resource_version}, "status": status});
            pool(request(pools.patch_status(&it.name, &patch, &Patch::Merge(body))).await?)
        }
        Action::StoreConfig(config) => {
            let configs = Api::<MachineConfig>::all(client.clone());
            let stored = match config.resource_version() {
                None => request(configs.create(&post, config)).await?,
                Some(_) => request(configs.replace(&config.name_any(), &post, config)).await?,
            };
            Outcome::Stored(Observation::Config(Update::Put(stored.into())))
        }
        Action::EditNode(node, edit) => Outcome::Stored(Observation::Node(Update::Put(
            edit_node(client, node, edit).await?,
        ))),
        Action::ListPods(node) => Outcome::Pods(list_pods(client, node).await?),
        Action::Evict(_, pod) => evict(client, pod).await.map(|()| Outcome::Deleted)?,
    })
}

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

/// Deletes this very object, and not a successor of its name.
fn only(uid: &str, version: Option<&str>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions {
        uid: Some(uid.into()),
        resource_version: version.map(Into::into),
    })
}
