//! What is known of the objects of one kind.
//!
//! An object never goes back in time: once the reply to our own write is in, the older events that
//! the watch has yet to deliver are ignored. Until a list is complete, absence means nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use millwright_api::kinds::{Kind, Registered};
use serde_json::Value;

use crate::{RequestError, Scope};

/// An object as a store keeps it: a registered type, or a projection of one.
pub trait Cached {
    /// Its [`key`].
    fn key(&self) -> String;
    /// Its resource version.
    fn version(&self) -> &str;
    /// Whether no decision could tell the two apart.
    fn same(&self, other: &Self) -> bool;
}

impl<K: Registered> Cached for K {
    fn key(&self) -> String {
        key(self.meta())
    }

    fn version(&self) -> &str {
        self.meta().resource_version.as_deref().unwrap_or_default()
    }

    fn same(&self, other: &Self) -> bool {
        self.version() == other.version()
    }
}

/// An object that is kept as the API server sent it.
#[derive(Clone, Debug)]
pub struct JsonObject(pub Value);

impl Cached for JsonObject {
    fn key(&self) -> String {
        let parts = ["namespace", "name"].map(|field| self.0["metadata"][field].as_str());
        Vec::from_iter(parts.into_iter().flatten()).join("/")
    }

    fn version(&self) -> &str {
        let version = self.0["metadata"]["resourceVersion"].as_str();
        version.unwrap_or_default()
    }

    fn same(&self, other: &Self) -> bool {
        self.version() == other.version()
    }
}

/// Implements [`Cached`] for a projection that has a field `metadata`, given what of it decisions
/// read.
#[macro_export]
macro_rules! cached {
    ($projection:ty, |$object:ident| $read:expr) => {
        impl $crate::Cached for $projection {
            fn key(&self) -> String {
                $crate::key(&self.metadata)
            }

            fn version(&self) -> &str {
                let version = self.metadata.resource_version.as_deref();
                version.unwrap_or_default()
            }

            fn same(&self, other: &Self) -> bool {
                let [a, b] = [self, other].map(|$object| $read);
                a == b
            }
        }
    };
}

/// What names an object within its kind: `name`, or `namespace/name` if it has a namespace.
pub fn key(metadata: &ObjectMeta) -> String {
    let name = metadata.name.as_deref().unwrap_or_default();
    match &metadata.namespace {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.into(),
    }
}

/// What a watch reports.
#[derive(Clone, Debug)]
pub enum WatchEvent<T> {
    /// A list of every object begins.
    Listing,
    /// An object exists, in this form.
    Put(T),
    /// An object exists, and does not decode.
    Unreadable(Box<Unreadable>),
    /// The object with this key is gone.
    Removed(String),
    /// The list is complete; what it did not hold is gone.
    Listed,
    /// The cluster has no CRD for the kind, so there are no objects.
    NotServed,
    /// The watch has failed, and is tried again.
    Failed(RequestError),
}

impl<T> WatchEvent<T> {
    /// The same event, with the object in another form.
    pub fn and_then<U>(self, convert: impl FnOnce(T) -> WatchEvent<U>) -> WatchEvent<U> {
        match self {
            Self::Put(object) => convert(object),
            Self::Listing => WatchEvent::Listing,
            Self::Unreadable(object) => WatchEvent::Unreadable(object),
            Self::Removed(key) => WatchEvent::Removed(key),
            Self::Listed => WatchEvent::Listed,
            Self::NotServed => WatchEvent::NotServed,
            Self::Failed(error) => WatchEvent::Failed(error),
        }
    }
}

impl<T: Cached> WatchEvent<T> {
    /// The key of the object, if the event is about just one.
    pub fn key(&self) -> Option<String> {
        match self {
            Self::Put(object) => Some(object.key()),
            Self::Unreadable(object) => Some(object.key.clone()),
            Self::Removed(key) => Some(key.clone()),
            _ => None,
        }
    }
}

/// What has entered one of a controller's stores.
#[derive(Clone, Debug)]
pub struct Change {
    /// The kind of the store.
    pub kind: Kind,
    /// The scope of its watch.
    pub scope: Scope,
    /// The event, with the object's key in place of the object.
    pub event: WatchEvent<String>,
    /// Whether a decision could tell the difference.
    pub matters: bool,
}

impl Change {
    /// The key of the object, if the change is to just one.
    pub fn key(&self) -> Option<&str> {
        match &self.event {
            WatchEvent::Put(key) | WatchEvent::Removed(key) => Some(key),
            WatchEvent::Unreadable(object) => Some(&object.key),
            _ => None,
        }
    }
}

/// An object that does not decode.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable {
    /// What names it within its kind.
    pub key: String,
    /// Its metadata, which always decodes.
    pub metadata: ObjectMeta,
    /// What is wrong with the rest.
    pub error: String,
}

/// The objects of one watch.
#[derive(Debug)]
pub struct Store<T> {
    objects: BTreeMap<String, Arc<T>>,
    unreadable: BTreeMap<String, Unreadable>,
    /// During a list, the keys that it has yet to confirm.
    unconfirmed: Option<BTreeSet<String>>,
    /// The keys of what we have deleted, until the watch reports that too.
    deleted: BTreeSet<String>,
    is_served: bool,
    error: Option<RequestError>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self {
            objects: BTreeMap::new(),
            unreadable: BTreeMap::new(),
            unconfirmed: Some(BTreeSet::new()),
            deleted: BTreeSet::new(),
            is_served: true,
            error: None,
        }
    }
}

impl<T> Clone for Store<T> {
    fn clone(&self) -> Self {
        Self {
            objects: self.objects.clone(),
            unreadable: self.unreadable.clone(),
            unconfirmed: self.unconfirmed.clone(),
            deleted: self.deleted.clone(),
            is_served: self.is_served,
            error: self.error.clone(),
        }
    }
}

impl<T: Cached> FromIterator<T> for Store<T> {
    /// A complete store of these objects.
    fn from_iter<I: IntoIterator<Item = T>>(objects: I) -> Self {
        let objects = objects.into_iter();
        Self {
            objects: objects
                .map(|object| (object.key(), object.into()))
                .collect(),
            unconfirmed: None,
            ..Self::default()
        }
    }
}

impl<T: Cached> Store<T> {
    /// Takes in a watch event. Returns whether it could change a decision.
    pub fn observe(&mut self, event: WatchEvent<T>) -> bool {
        self.observe_shared(event.and_then(|object| WatchEvent::Put(object.into())))
    }

    pub(crate) fn observe_shared(&mut self, event: WatchEvent<Arc<T>>) -> bool {
        let has_recovered = !matches!(event, WatchEvent::Listing | WatchEvent::Failed(_))
            && self.error.take().is_some();
        let has_changed = match event {
            WatchEvent::Listing => {
                let keys = self.objects.keys().chain(self.unreadable.keys());
                self.unconfirmed = Some(keys.cloned().collect());
                self.deleted.clear();
                false
            }
            WatchEvent::Put(object) => self.put(object),
            WatchEvent::Unreadable(object) => self.put_unreadable(*object),
            WatchEvent::Removed(key) => {
                self.deleted.remove(&key);
                self.remove(&key)
            }
            WatchEvent::Listed => {
                for key in self.unconfirmed.take().into_iter().flatten() {
                    self.remove(&key);
                }
                self.is_served = true;
                true
            }
            WatchEvent::NotServed => {
                *self = Self::from_iter([]);
                self.is_served = false;
                true
            }
            WatchEvent::Failed(_) if self.is_complete() => false,
            WatchEvent::Failed(error) => self.error.replace(error) != self.error,
        };
        has_changed || has_recovered
    }

    /// Takes in the reply to our own write, which may be ahead of the watch.
    pub(crate) fn observe_reply(&mut self, event: WatchEvent<Arc<T>>) -> bool {
        match event {
            WatchEvent::Put(object) => {
                self.deleted.remove(&object.key());
                self.put(object)
            }
            WatchEvent::Unreadable(object) => self.put_unreadable(*object),
            WatchEvent::Removed(key) => {
                let was_there = self.remove(&key);
                // A list that is under way may lack the object, and then no event would follow.
                if was_there && self.is_complete() {
                    self.deleted.insert(key);
                }
                was_there
            }
            _ => false,
        }
    }

    fn put(&mut self, object: Arc<T>) -> bool {
        let key = object.key();
        if self.is_outdated(&key, object.version()) {
            return false;
        }
        if let Some(unconfirmed) = &mut self.unconfirmed {
            unconfirmed.remove(&key);
        }
        let known = self.objects.get(&key);
        let has_changed = !known.is_some_and(|known| known.same(&object));
        self.unreadable.remove(&key);
        self.objects.insert(key, object);
        has_changed
    }

    fn put_unreadable(&mut self, object: Unreadable) -> bool {
        let version = object.metadata.resource_version.as_deref();
        if version.is_some_and(|version| self.is_outdated(&object.key, version)) {
            return false;
        }
        self.remove(&object.key);
        self.unreadable.insert(object.key.clone(), object);
        true
    }

    /// A list is believed even when it is older, as it is after etcd has been restored.
    fn is_outdated(&self, key: &str, version: &str) -> bool {
        let unreadable = || {
            self.unreadable
                .get(key)?
                .metadata
                .resource_version
                .as_deref()
        };
        let known = self.get(key).map(T::version).or_else(unreadable);
        // Resource versions of one kind are decimal numbers that only grow.
        let is_older = known.is_some_and(|known| (version.len(), version) < (known.len(), known));
        self.is_complete() && (is_older || self.deleted.contains(key))
    }

    fn remove(&mut self, key: &str) -> bool {
        if let Some(unconfirmed) = &mut self.unconfirmed {
            unconfirmed.remove(key);
        }
        self.objects.remove(key).is_some() | self.unreadable.remove(key).is_some()
    }
}

impl<T> Store<T> {
    /// Whether the store holds every object, so that what it lacks does not exist.
    pub fn is_complete(&self) -> bool {
        self.unconfirmed.is_none()
    }

    /// Whether the cluster has the kind, as far as is known.
    pub fn is_served(&self) -> bool {
        self.is_served
    }

    /// Why the objects cannot be listed, if they cannot. Once they have been, what the store holds
    /// stands while the watch is down.
    pub fn error(&self) -> Option<&RequestError> {
        self.error.as_ref()
    }

    /// The object with this key.
    pub fn get(&self, key: &str) -> Option<&T> {
        self.objects.get(key).map(Arc::as_ref)
    }

    /// The same, in a form that can outlive its place in the store.
    pub fn shared(&self, key: &str) -> Option<&Arc<T>> {
        self.objects.get(key)
    }

    /// Whether an object with this key exists, readable or not.
    pub fn contains(&self, key: &str) -> bool {
        self.objects.contains_key(key) || self.unreadable.contains_key(key)
    }

    /// The readable objects, by key.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.objects.values().map(Arc::as_ref)
    }

    /// The objects that do not decode, by key.
    pub fn unreadable(&self) -> impl Iterator<Item = &Unreadable> {
        self.unreadable.values()
    }
}

/// A store for each [on-demand watch](crate::Watch::on_demand) of one kind.
#[derive(Debug)]
pub struct Stores<T>(pub(crate) BTreeMap<Scope, Store<T>>);

impl<T> Default for Stores<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Clone for Stores<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Stores<T> {
    /// The store of a watch that is open, once that has reported anything.
    pub fn get(&self, scope: &Scope) -> Option<&Store<T>> {
        self.0.get(scope)
    }

    /// The same, once it has been listed.
    pub fn complete(&self, scope: &Scope) -> Option<&Store<T>> {
        self.get(scope).filter(|store| store.is_complete())
    }

    /// The store of a scope, to fill where there is no watch.
    pub fn entry(&mut self, scope: Scope) -> &mut Store<T> {
        self.0.entry(scope).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    struct Thing(&'static str, &'static str, u8);

    impl Cached for Thing {
        fn key(&self) -> String {
            self.0.into()
        }
        fn version(&self) -> &str {
            self.1
        }
        fn same(&self, other: &Self) -> bool {
            self.2 == other.2
        }
    }

    fn listed(things: impl IntoIterator<Item = Thing>, store: &mut Store<Thing>) {
        store.observe(WatchEvent::Listing);
        for thing in things {
            store.observe(WatchEvent::Put(thing));
        }
        assert!(!store.is_complete());
        store.observe(WatchEvent::Listed);
    }

    #[test]
    fn an_event_older_than_our_own_write_is_ignored() {
        let mut store = Store::default();
        listed([Thing("a", "8", 0)], &mut store);
        assert!(store.observe(WatchEvent::Put(Thing("a", "10", 2))));
        assert!(!store.observe(WatchEvent::Put(Thing("a", "9", 1))));
        assert_eq!(store.get("a"), Some(&Thing("a", "10", 2)));
    }

    #[test]
    fn a_heartbeat_moves_the_version_and_wakes_nobody() {
        let mut store = Store::default();
        listed([Thing("a", "1", 0)], &mut store);
        assert!(!store.observe(WatchEvent::Put(Thing("a", "2", 0))));
        assert_eq!(store.get("a").unwrap().1, "2");
    }

    #[test]
    fn a_new_list_replaces_everything_even_with_older_versions() {
        let mut store = Store::default();
        listed([Thing("a", "50", 1), Thing("b", "51", 1)], &mut store);
        listed([Thing("a", "7", 0)], &mut store);
        assert_eq!(store.iter().collect::<Vec<_>>(), [&Thing("a", "7", 0)]);
    }

    #[test]
    fn an_unreadable_object_exists_until_it_is_mended() {
        let mut store = Store::default();
        listed([Thing("a", "1", 0)], &mut store);
        let broken = Unreadable {
            key: "a".into(),
            metadata: ObjectMeta::default(),
            error: "bad".into(),
        };
        store.observe(WatchEvent::Unreadable(Box::new(broken)));
        assert!(store.contains("a") && store.get("a").is_none());
        assert!(store.observe(WatchEvent::Put(Thing("a", "3", 0))));
        assert_eq!(store.unreadable().count(), 0);
    }

    #[test]
    fn an_object_that_we_have_deleted_does_not_come_back_with_an_older_event() {
        let mut store = Store::from_iter([Thing("a", "1", 0)]);
        assert!(store.observe_reply(WatchEvent::Removed("a".into())));
        assert!(!store.observe(WatchEvent::Put(Thing("a", "2", 1))));
        store.observe(WatchEvent::Removed("a".into()));
        assert!(store.observe(WatchEvent::Put(Thing("a", "4", 0))));
    }
}
