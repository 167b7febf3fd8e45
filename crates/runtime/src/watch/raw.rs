//! One list and watch, as JSON. It passes on every error, and tries again when it is next polled.

use std::borrow::Cow;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use kube::runtime::watcher::{self, Config, Event};
use kube::{Api, Client, Resource};
use millwright_api::keys;
use millwright_api::kinds::Kind;
use millwright_reconcile::{RequestError, Scope, WatchEvent, key};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

/// A whole page is in memory at once, and a Node can be tens of kilobytes.
const PAGE_SIZE: u32 = 100;
/// A rendered config can be more than a megabyte.
const CONFIG_PAGE_SIZE: u32 = 16;

pub(super) type Events = BoxStream<'static, Result<WatchEvent<Value>, RequestError>>;

/// How to list.
#[derive(Clone, Copy, Default)]
pub(super) struct Options {
    pub(super) is_metadata_only: bool,
    pub(super) allows_stale_list: bool,
}

impl Options {
    pub(super) const METADATA: Self = Self {
        is_metadata_only: true,
        allows_stale_list: false,
    };
}

pub(super) fn events(client: &Client, kind: Kind, scope: &Scope, options: Options) -> Events {
    let mut config = Config::default().page_size(match kind {
        Kind::MachineConfig if !options.is_metadata_only => CONFIG_PAGE_SIZE,
        _ => PAGE_SIZE,
    });
    if options.allows_stale_list {
        config = config.any_semantic();
        config.page_size = None;
    }
    let config = match scope {
        Scope::All | Scope::Namespace(_) => config,
        Scope::Named { name, .. } => config.fields(&format!("metadata.name={name}")),
        Scope::OnNode { node, .. } => config.fields(&format!("spec.nodeName={node}")),
        Scope::Labelled(labels) => {
            let labels = labels.iter().map(|(key, value)| format!("{key}={value}"));
            config.labels(&Vec::from_iter(labels).join(","))
        }
    };
    match options.is_metadata_only {
        true => open::<true>(client.clone(), kind, scope.namespace(), config),
        false => open::<false>(client.clone(), kind, scope.namespace(), config),
    }
}

fn open<const METADATA_ONLY: bool>(
    client: Client,
    kind: Kind,
    namespace: Option<&str>,
    config: Config,
) -> Events {
    let api: Api<Object<METADATA_ONLY>> = match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, kind.resource()),
        None => Api::all_with(client, kind.resource()),
    };
    let events = watcher::watcher(api, config).map(|event| match event {
        Ok(Event::Init) => Ok(WatchEvent::Listing),
        Ok(Event::InitDone) => Ok(WatchEvent::Listed),
        Ok(Event::Delete(object)) => Ok(WatchEvent::Removed(key(&object.metadata))),
        // The text was made from a `Value`, and so is one.
        Ok(Event::InitApply(object) | Event::Apply(object)) => Ok(WatchEvent::Put(
            serde_json::from_str(&object.json).unwrap_or_default(),
        )),
        Err(error) => Err(explained(error)),
    });
    events.boxed()
}

/// An object of any kind.
#[derive(Clone, Debug)]
struct Object<const METADATA_ONLY: bool> {
    /// Its name, namespace and resource version.
    metadata: ObjectMeta,
    /// As text, a page of objects takes a tenth of the memory.
    json: String,
}

impl<'de, const METADATA_ONLY: bool> Deserialize<'de> for Object<METADATA_ONLY> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = without_managed_fields(Value::deserialize(deserializer)?);
        let field = |name: &str| object["metadata"][name].as_str().map(String::from);
        Ok(Self {
            metadata: ObjectMeta {
                name: field("name"),
                namespace: field("namespace"),
                resource_version: field("resourceVersion"),
                ..ObjectMeta::default()
            },
            json: object.to_string(),
        })
    }
}

impl<const METADATA_ONLY: bool> Resource for Object<METADATA_ONLY> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn metadata_api() -> bool {
        METADATA_ONLY
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// Drops the managed fields, which can be most of an object. A MachineConfig that people write
/// keeps the name and the time of the last manager of its `spec`, for its pools' histories.
pub(crate) fn without_managed_fields(mut object: Value) -> Value {
    let is_written = object["kind"] == Kind::MachineConfig.name()
        && object["metadata"]["annotations"][keys::GENERATED_BY].is_null();
    let Some(Value::Object(metadata)) = object.get_mut("metadata") else {
        return object;
    };
    let entries = metadata.remove("managedFields").filter(|_| is_written);
    let entries = entries.iter().filter_map(Value::as_array).flatten();
    let writers = entries.filter(|entry| entry["fieldsV1"]["f:spec"].is_object());
    if let Some(last) = writers.max_by_key(|entry| entry["time"].as_str()) {
        let last = json!([{"manager": last["manager"], "time": last["time"]}]);
        metadata.insert("managedFields".into(), last);
    }
    object
}

pub(crate) fn explained(error: watcher::Error) -> RequestError {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        WatchError(status) => kube::Error::Api(status).into(),
        other => kube::Error::Service(other.into()).into(),
    }
}
