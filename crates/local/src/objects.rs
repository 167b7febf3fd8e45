//! Creating API objects that are written as JSON.

use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Result;

/// Creates a namespace, unless it exists.
pub(crate) async fn create_namespace(client: &kube::Client, name: &str) -> Result<()> {
    let namespaces = Api::<Namespace>::all(client.clone());
    match create(&namespaces, json!({"metadata": {"name": name}})).await {
        Err(crate::Error::Kube(kube::Error::Api(status))) if status.is_already_exists() => Ok(()),
        outcome => outcome.map(drop),
    }
}

/// Creates an object that is given as JSON.
pub(crate) async fn create<K>(api: &Api<K>, object: Value) -> Result<K>
where
    K: Clone + DeserializeOwned + Serialize + std::fmt::Debug,
{
    Ok(api
        .create(&Default::default(), &serde_json::from_value(object)?)
        .await?)
}
