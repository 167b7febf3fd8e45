//! Reads the generator's inputs from the stores, and notes each that is not listed or does not decode.

use std::collections::BTreeSet;

use kube::ResourceExt;
use millwright_api::MachineConfigPool;
use millwright_api::kinds::Kind;
use millwright_generate::{Inputs, Location, ObjectName, Problem, Setting, Source};
use millwright_reconcile::{Cached, JsonObject, Scope, Store, Stores};
use serde_json::json;

use super::SettingsController;

pub(super) struct Reader<'a> {
    controller: &'a SettingsController,
    /// The Secrets and ConfigMaps that were asked for.
    pub(super) watches: BTreeSet<(Kind, Scope)>,
    /// The inputs that have yet to be listed.
    pub(super) unlisted: Vec<String>,
    pub(super) unreadable: Vec<Problem>,
    /// Whether one of those is the only object of its kind, so that any config may depend on it.
    pub(super) has_unreadable_singleton: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn new(controller: &'a SettingsController) -> Self {
        Self {
            controller,
            watches: BTreeSet::new(),
            unlisted: Vec::new(),
            unreadable: Vec::new(),
            has_unreadable_singleton: false,
        }
    }

    pub(super) fn inputs(&mut self) -> Inputs {
        let mut inputs = Inputs::read(self);
        let SettingsController {
            pools,
            configs,
            crds,
            ..
        } = self.controller;
        self.listed(Some(pools), Kind::MachineConfigPool.plural());
        self.listed(Some(configs), Kind::MachineConfig.plural());
        self.listed(Some(crds), Kind::CustomResourceDefinition.plural());
        inputs.pools = pools.iter().map(outline).collect();
        for pool in pools.unreadable() {
            self.note_unreadable(&ObjectName::new(Kind::MachineConfigPool, &pool.key));
        }
        for stored in configs.iter() {
            inputs.note_stored(&stored.0);
        }
        inputs
    }

    fn listed<T>(
        &mut self,
        store: Option<&'a Store<T>>,
        what: impl ToString,
    ) -> Option<&'a Store<T>> {
        let store = store.filter(|store| store.is_complete());
        self.unlisted
            .extend(store.is_none().then(|| what.to_string()));
        store
    }

    /// The decoder's own words are left out, since they may quote a password.
    fn note_unreadable(&mut self, object: &ObjectName) {
        let message = "does not decode; `millwright render` on its YAML names the field";
        self.unreadable
            .push(object.problem("", "invalid-value", message));
    }

    fn decode<K: Setting>(&mut self, object: &JsonObject) -> Option<K> {
        let decoded = K::deserialize(&object.0).ok();
        if decoded.is_none() {
            self.note_unreadable(&ObjectName::new(K::KIND, &object.key()));
            self.has_unreadable_singleton |= K::KIND.singleton().is_some();
        }
        decoded
    }

    fn named<T>(&mut self, stores: &'a Stores<T>, kind: Kind, location: Location) -> Option<&'a T> {
        let object = ObjectName::at(kind, location);
        self.watches.insert((kind, scope(location)));
        let store = self.listed(stores.get(&scope(location)), &object)?;
        if store.unreadable().next().is_some() {
            self.note_unreadable(&object);
            self.has_unreadable_singleton = true;
        }
        store.iter().next()
    }
}

impl Source for Reader<'_> {
    const IS_PARTIAL: bool = false;

    fn one<K: Setting>(&mut self) -> Option<K> {
        let (name, store) = (K::KIND.singleton()?, self.controller.settings.get(&K::KIND));
        let store = self.listed(store, ObjectName::new(K::KIND, name))?;
        self.decode(store.get(name)?)
    }

    fn all<K: Setting>(&mut self) -> Vec<K> {
        let store = self.listed(self.controller.settings.get(&K::KIND), K::KIND.plural());
        let objects = store.into_iter().flat_map(Store::iter);
        // Finalizers can hold a deleted object for ever.
        let living = objects.filter(|object| object.0["metadata"]["deletionTimestamp"].is_null());
        living.filter_map(|object| self.decode(object)).collect()
    }

    fn at<K: Setting>(&mut self, location: Location) -> Option<K> {
        let object = match K::KIND {
            Kind::Secret => json!(self.named(&self.controller.secrets, K::KIND, location)?),
            _ => json!(self.named(&self.controller.config_maps, K::KIND, location)?),
        };
        K::deserialize(object).ok()
    }
}

pub(super) fn scope(location: Location) -> Scope {
    Scope::named(location.namespace, location.name)
}

/// What the generator reads of a pool, so that a rollout's progress generates nothing anew.
fn outline(pool: &MachineConfigPool) -> MachineConfigPool {
    let mut outline = MachineConfigPool::new(&pool.name_any(), Default::default());
    outline.metadata.labels = pool.metadata.labels.clone();
    outline.spec.machine_config_selector = pool.spec.machine_config_selector.clone();
    outline.spec.os_image_stream = pool.spec.os_image_stream.clone();
    outline
}
