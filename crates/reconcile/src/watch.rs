//! Watch declarations: a kind, a scope, the form in which objects are kept, and the store for them.
//!
//! The executor, the simulator and the install's RBAC rules all follow from these.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use millwright_api::kinds::{Kind, Registered};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Cached, JsonObject, Store, Stores, Unreadable, WatchEvent, key};

/// Which objects of a kind are watched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// All of them.
    All,
    /// Those in this namespace.
    Namespace(String),
    /// One object.
    Named {
        /// Its namespace, if the kind has them.
        namespace: Option<String>,
        /// Its name.
        name: String,
    },
    /// Those that have all of these labels.
    Labelled(BTreeMap<String, String>),
    /// The pods of one node.
    OnNode {
        /// Its name.
        node: String,
        /// The resource version of the Node that the list must be read after. With another one it
        /// is another watch, which lists again.
        after: String,
    },
}

impl Scope {
    /// One object in a namespace.
    pub fn named(namespace: &str, name: &str) -> Self {
        Self::Named {
            namespace: Some(namespace.into()),
            name: name.into(),
        }
    }

    /// One object of a kind that has no namespaces.
    pub fn cluster_named(name: &str) -> Self {
        Self::Named {
            namespace: None,
            name: name.into(),
        }
    }

    /// The one namespace that it is within, if it is.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Namespace(namespace) => Some(namespace),
            Self::Named { namespace, .. } => namespace.as_deref(),
            _ => None,
        }
    }

    /// Whether it selects the object.
    pub fn covers(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let is_selected = match self {
            Self::All | Self::Namespace(_) => true,
            Self::Named { name, .. } => metadata["name"] == **name,
            Self::Labelled(labels) => {
                let has = |(key, value): (&String, &String)| metadata["labels"][key] == **value;
                labels.iter().all(has)
            }
            Self::OnNode { node, .. } => object["spec"]["nodeName"] == **node,
        };
        let is_within = |namespace: &str| metadata["namespace"] == namespace;
        is_selected && self.namespace().is_none_or(is_within)
    }
}

/// An object in the form in which a store keeps it, whichever type that is.
pub type Projected = Arc<dyn Any + Send + Sync>;

/// The part of a [`Watch`] that does not depend on its controller's type.
#[derive(Clone, Debug)]
pub struct Declaration {
    /// The kind.
    pub kind: Kind,
    /// Which of its objects, or `None` if [plans choose](Watch::on_demand).
    pub scope: Option<Scope>,
    /// See [`Watch::within`].
    bounds: Vec<Scope>,
    /// Whether the API server is to send only each object's metadata.
    pub is_metadata_only: bool,
    /// See [`Watch::optional`].
    pub is_optional: bool,
    /// See [`Watch::best_effort`].
    pub is_best_effort: bool,
    /// See [`Watch::allow_stale_list`].
    pub allows_stale_list: bool,
    /// See [`Watch::urgent`].
    pub is_urgent: bool,
    /// The type that objects are kept as.
    pub projection: TypeId,
    project: fn(&Value) -> serde_json::Result<Projected>,
}

impl Declaration {
    /// Scopes that together hold all that it may watch.
    pub fn widest_scopes(&self) -> &[Scope] {
        self.scope
            .as_ref()
            .map_or(&self.bounds, std::slice::from_ref)
    }

    /// The event that this object exists.
    pub fn project(&self, object: &Value) -> WatchEvent<Projected> {
        match (self.project)(object) {
            Ok(projected) => WatchEvent::Put(projected),
            Err(error) => {
                let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
                WatchEvent::Unreadable(Box::new(Unreadable {
                    key: key(&metadata),
                    metadata,
                    error: error.to_string(),
                }))
            }
        }
    }
}

/// Declares that a controller `C` watches a kind.
pub struct Watch<C> {
    /// What is watched.
    pub declaration: Declaration,
    pub(crate) is_wanted: fn(&C) -> bool,
    pub(crate) field: Box<dyn Field<C>>,
}

impl<C: 'static> Watch<C> {
    /// Watches every object of the kind `K`, and keeps each as a `T` in the given store.
    pub fn new<K, T>(store: fn(&mut C) -> &mut Store<T>) -> Self
    where
        K: Registered + DeserializeOwned,
        T: From<K> + Cached + Send + Sync + 'static,
    {
        Self::of(K::KIND, project::<K, T>, Location::One(store))
    }

    /// Like [`Self::new`], but only each object's metadata is sent.
    pub fn metadata<K, T>(store: fn(&mut C) -> &mut Store<T>) -> Self
    where
        K: Registered,
        T: From<ObjectMeta> + Cached + Send + Sync + 'static,
    {
        let project = |object: &Value| project::<ObjectMeta, T>(&object["metadata"]);
        let mut watch = Self::of(K::KIND, project, Location::One(store));
        watch.declaration.is_metadata_only = true;
        watch
    }

    /// Watches every object of a kind that is chosen at run time, and keeps each as JSON in that
    /// kind's store.
    pub fn json(kind: Kind, stores: fn(&mut C) -> &mut BTreeMap<Kind, Store<JsonObject>>) -> Self {
        let project = |object: &Value| Ok(Arc::new(JsonObject(object.clone())) as Projected);
        Self::of(kind, project, Location::ByKind(kind, stores))
    }

    /// Watches those scopes of the kind `K` that the last plan
    /// [asked for](crate::PlanBuilder::watch), each into a store of its own.
    pub fn on_demand<K, T>(stores: fn(&mut C) -> &mut Stores<T>) -> Self
    where
        K: Registered + DeserializeOwned,
        T: From<K> + Cached + Send + Sync + 'static,
    {
        let mut watch = Self::of(K::KIND, project::<K, T>, Location::ByScope(stores));
        watch.declaration.scope = None;
        watch
    }

    fn of<T: Cached + Send + Sync + 'static>(
        kind: Kind,
        project: fn(&Value) -> serde_json::Result<Projected>,
        location: Location<C, T>,
    ) -> Self {
        Self {
            declaration: Declaration {
                kind,
                scope: Some(Scope::All),
                bounds: vec![Scope::All],
                is_metadata_only: false,
                is_optional: false,
                is_best_effort: false,
                is_urgent: false,
                allows_stale_list: false,
                projection: TypeId::of::<T>(),
                project,
            },
            is_wanted: |_| true,
            field: Box::new(location),
        }
    }

    /// Plans ask for nothing outside of these scopes, so an install grants no more than those.
    pub fn within(mut self, bounds: impl IntoIterator<Item = Scope>) -> Self {
        self.declaration.bounds = Vec::from_iter(bounds);
        self
    }

    /// Watches only these objects.
    pub fn scope(mut self, scope: Scope) -> Self {
        self.declaration.scope = Some(scope);
        self
    }

    /// Planning does not need the kind's CRD: without it, the store is complete and empty.
    pub fn optional(mut self) -> Self {
        self.declaration.is_optional = true;
        self
    }

    /// The process stays ready while the watch fails, and the controller reports
    /// [the error](Store::error) itself.
    pub fn best_effort(mut self) -> Self {
        self.declaration.is_best_effort = true;
        self
    }

    /// A change cancels the steps that have yet to be sent, and is planned for at once, however
    /// busy the controller is. This is for what people edit to stop something.
    pub fn urgent(mut self) -> Self {
        self.declaration.is_urgent = true;
        self
    }

    /// Lists in one request from the API server's cache, which may be a moment behind etcd.
    pub fn allow_stale_list(mut self) -> Self {
        self.declaration.allows_stale_list = true;
        self
    }

    /// Watches only while this holds.
    pub fn when(mut self, is_wanted: fn(&C) -> bool) -> Self {
        self.is_wanted = is_wanted;
        self
    }
}

fn project<K: DeserializeOwned, T: From<K> + Send + Sync + 'static>(
    object: &Value,
) -> serde_json::Result<Projected> {
    Ok(Arc::new(T::from(K::deserialize(object)?)))
}

/// Where an event comes from.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Watch,
    Reply,
}

/// A controller's field that holds stores, whichever type they keep.
pub(crate) trait Field<C>: Send + Sync {
    /// Returns the event with its object's key, and whether it could change a decision.
    fn observe(
        &self,
        controller: &mut C,
        scope: &Scope,
        event: WatchEvent<Projected>,
        source: Source,
    ) -> (WatchEvent<String>, bool);

    /// Forgets the objects of a watch that is closed.
    fn close(&self, controller: &mut C, scope: &Scope);
}

enum Location<C, T> {
    One(fn(&mut C) -> &mut Store<T>),
    ByKind(Kind, fn(&mut C) -> &mut BTreeMap<Kind, Store<T>>),
    ByScope(fn(&mut C) -> &mut Stores<T>),
}

impl<C, T: Cached + Send + Sync + 'static> Field<C> for Location<C, T> {
    fn observe(
        &self,
        controller: &mut C,
        scope: &Scope,
        event: WatchEvent<Projected>,
        source: Source,
    ) -> (WatchEvent<String>, bool) {
        let store = match self {
            Self::One(store) => store(controller),
            Self::ByKind(kind, stores) => stores(controller).entry(*kind).or_default(),
            Self::ByScope(stores) => stores(controller).entry(scope.clone()),
        };
        let event = event.and_then(|object| match object.downcast::<T>() {
            Ok(object) => WatchEvent::Put(object),
            Err(_) => unreachable!("an object is projected by the declaration of its own watch"),
        });
        let keyed = event.clone();
        let keyed = keyed.and_then(|object| WatchEvent::Put(T::key(&object)));
        match source {
            Source::Watch => (keyed, store.observe_shared(event)),
            Source::Reply => (keyed, store.observe_reply(event)),
        }
    }

    fn close(&self, controller: &mut C, scope: &Scope) {
        match self {
            Self::One(store) => *store(controller) = Store::default(),
            Self::ByKind(kind, stores) => drop(stores(controller).remove(kind)),
            Self::ByScope(stores) => drop(stores(controller).0.remove(scope)),
        }
    }
}
