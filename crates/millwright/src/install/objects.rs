//! Requests about the installed objects. A write goes only to an object that is ours.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client};
use millwright_api::keys::NAMESPACE;
use millwright_api::kinds::Kind;
use millwright_install::object::{self, identify};
use millwright_reconcile::{ObjectRef, ResourceKind};
use millwright_runtime::client::{Connection, RequestError, request};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::say;
use crate::connection;
use crate::requests::all_pages;

/// A Node can be tens of kilobytes.
const PAGE: u32 = 250;
const ATTEMPTS: u32 = 30;
const PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Objects {
    pub(super) client: Client,
}

pub(super) enum Applied {
    /// With the verb that says how.
    Changed(&'static str),
    Same,
    Foreign,
}

impl Objects {
    pub(super) async fn open(connection: connection::Args) -> anyhow::Result<Self> {
        let client = Connection::from(connection).connect().await?;
        Ok(Self { client })
    }

    fn api(&self, kind: Kind, namespace: Option<&str>) -> Api<DynamicObject> {
        let client = self.client.clone();
        match namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, kind.resource()),
            None => Api::all_with(client, kind.resource()),
        }
    }

    fn api_of(&self, id: &ObjectRef) -> anyhow::Result<Api<DynamicObject>> {
        let ResourceKind::Registered(kind) = id.kind else {
            bail!("{id} is of no known kind");
        };
        Ok(self.api(kind, id.namespace.as_deref()))
    }

    pub(super) async fn get(&self, id: &ObjectRef) -> anyhow::Result<Option<Value>> {
        let api = self.api_of(id)?;
        match with_retries(|| api.get(&id.name)).await {
            Ok(stored) => Ok(Some(json!(stored))),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {id}")),
        }
    }

    /// The API server stores nothing if that would change nothing.
    pub(super) async fn apply(&self, wanted: &Value) -> anyhow::Result<Applied> {
        let id = identify(wanted);
        let before = self.get(&id).await?;
        if let Some(stored) = &before {
            if !object::may_replace(stored, wanted) {
                return Ok(Applied::Foreign);
            }
            let is_going = !stored["metadata"]["deletionTimestamp"].is_null();
            ensure!(
                !is_going,
                "{id} is being deleted; run this again once it has gone"
            );
        }
        let params = PatchParams::apply("millwright-install").force();
        let (api, patch) = (self.api_of(&id)?, Patch::Apply(wanted));
        let after = with_retries(|| api.patch(&id.name, &params, &patch)).await;
        let after = json!(after.with_context(|| format!("cannot write {id}"))?);
        Ok(match before.map(without_status) {
            None => Applied::Changed("created"),
            Some(before) if before == without_status(after) => Applied::Same,
            Some(_) => Applied::Changed("updated"),
        })
    }

    /// Applies a strategic merge patch.
    pub(super) async fn patch(&self, id: &ObjectRef, patch: Value) -> anyhow::Result<()> {
        let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
        let reply = request(self.api_of(id)?.patch(&id.name, &params, &patch)).await;
        reply
            .map(drop)
            .with_context(|| format!("cannot write {id}"))
    }

    /// Deletes the object and says so, if it is ours and not going already.
    pub(super) async fn delete(&self, id: &ObjectRef) -> anyhow::Result<bool> {
        let is_left = |stored: Value| {
            object::is_ours(&stored) && stored["metadata"]["deletionTimestamp"].is_null()
        };
        if !self.get(id).await?.is_some_and(is_left) {
            return Ok(false);
        }
        match request(
            self.api_of(id)?
                .delete(&id.name, &DeleteParams::background()),
        )
        .await
        {
            Ok(_) => say(&format!("deleted {id}")),
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error).with_context(|| format!("cannot delete {id}")),
        }
        Ok(true)
    }

    /// The objects of a kind that have our mark, in all namespaces.
    pub(super) async fn ours(&self, kind: Kind) -> anyhow::Result<Vec<ObjectRef>> {
        let id = |object: DynamicObject| {
            let name = object.metadata.name.unwrap_or_default();
            ObjectRef::named(kind, object.metadata.namespace.as_deref(), &name)
        };
        let mut found = std::collections::BTreeSet::new();
        for selector in object::SELECTORS {
            let listed = list(self.api(kind, None), selector, kind.plural()).await?;
            found.extend(listed.into_iter().map(id));
        }
        Ok(Vec::from_iter(found))
    }

    pub(super) async fn nodes(&self) -> anyhow::Result<Vec<Node>> {
        list(Api::all(self.client.clone()), "", "nodes").await
    }

    /// The pods of our parts.
    pub(super) async fn pods(&self) -> anyhow::Result<Vec<Pod>> {
        list(Api::namespaced(self.client.clone(), NAMESPACE), "", "pods").await
    }
}

/// Makes a request again while the API server asks for that, as it does for each new kind.
pub(super) async fn with_retries<T, F>(call: impl Fn() -> F) -> Result<T, RequestError>
where
    F: Future<Output = kube::Result<T>>,
{
    for _ in 1..ATTEMPTS {
        match request(call()).await {
            Err(error) if error.code() == Some(429) => tokio::time::sleep(PAUSE).await,
            reply => return reply,
        }
    }
    request(call()).await
}

/// A kind that the cluster lacks has no objects.
pub(super) async fn list<K>(api: Api<K>, labels: &str, what: &str) -> anyhow::Result<Vec<K>>
where
    K: Clone + DeserializeOwned + std::fmt::Debug,
{
    let params = ListParams::default().labels(labels).limit(PAGE);
    match all_pages(params, async |page| with_retries(|| api.list(page)).await).await {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        all => all.with_context(|| format!("cannot list {what}")),
    }
}

/// An object without what moves when a controller reports on it.
fn without_status(mut object: Value) -> Value {
    object["status"].take();
    object["metadata"]["resourceVersion"].take();
    object["metadata"]["managedFields"].take();
    object
}
