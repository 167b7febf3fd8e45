//! A cluster's objects at one moment, wherever they were read from.
//!
//! What could not be read is remembered, so that it is never taken for absent.

mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use millwright_api::kinds::{Kind, Registered, Topic};
use millwright_api::node_config::NodeConfig;
use millwright_api::rollout_policy::RolloutPolicy;
use millwright_api::{
    ControllerConfig, MachineConfig, MachineConfigPool, check, keys, rendered_for,
};
use millwright_controllers::pool::{Objects, PoolRecords, Snapshot};
use millwright_generate::{Dependencies, Problem, Templates};
use millwright_manifest::offline::{self, Regenerated};
use millwright_reconcile::{Cached, Store, Unreadable, WatchEvent};
use millwright_render::Release;
use millwright_yaml::Document;
use serde::de::DeserializeOwned;

use self::stored::Stored;

/// A kind that has a type.
pub(crate) trait Typed: Registered + DeserializeOwned {}

impl<K: Registered + DeserializeOwned> Typed for K {}

/// Group, kind, namespace and name.
pub(crate) type Key = [String; 4];

/// What is known of a cluster.
#[derive(Clone, Default)]
pub struct State {
    pub(crate) objects: BTreeMap<Key, Stored>,
    /// The time that the objects describe.
    pub now: Timestamp,
    /// The kinds and files that could not be read, each with the reason.
    pub not_checked: BTreeMap<String, String>,
    /// The namespaces of which every Secret is known, at least by name.
    pub secrets_listed: BTreeSet<String>,
    /// The logs of OpenShift's controllers, by the name of their file.
    pub logs: BTreeMap<String, String>,
    /// A release's templates to generate with.
    pub templates: Option<Arc<Templates>>,
    /// Which settings the nodes depend on, once somebody has generated from them.
    pub dependencies: Option<Dependencies>,
    /// Likewise, a sentence on each setting that an earlier release's config keeps from its effect.
    pub outdated: BTreeSet<String>,
    /// Likewise, why each setting that is refused, or that selects no pool, has no effect.
    pub(crate) unused: Vec<Problem>,
}

/// `None` for a kind that bears on nothing. A namespace on a cluster-scoped object does not count.
pub(crate) fn key(document: &Document) -> Option<Key> {
    let kind = document.registered_kind()?;
    let namespace = if kind.is_namespaced() {
        document.namespace()
    } else {
        ""
    };
    kind.topic()
        .map(|_| key_of(kind, namespace, document.name()))
}

pub(crate) fn key_of(kind: Kind, namespace: &str, name: &str) -> Key {
    [kind.group(), kind.name(), namespace, name].map(String::from)
}

impl State {
    /// Adds an object, in the place of any of its name. Returns about how many bytes it keeps of it.
    pub fn add(&mut self, document: Document) -> usize {
        let Some(key) = key(&document) else {
            return 0;
        };
        let stored = Stored::new(document);
        let weight = stored.weight();
        self.objects.insert(key, stored);
        weight
    }

    /// Adds the objects of another state.
    pub fn add_all(&mut self, other: Self) {
        self.objects.extend(other.objects);
    }

    /// Adds the pool of this name as it is where nobody has defined it, unless somebody has.
    pub fn add_pool(&mut self, name: &str) {
        if self.get(Kind::MachineConfigPool, name).is_none() {
            let pool = serde_json::json!(MachineConfigPool::built_in(name));
            self.add(Document::new("", pool));
        }
    }

    /// Whether it holds no object.
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Whether it holds an object of this kind.
    pub fn has(&self, kind: Kind) -> bool {
        self.of_kind(kind).next().is_some()
    }

    /// How many objects of this kind it holds.
    pub fn count(&self, kind: Kind) -> usize {
        self.of_kind(kind).count()
    }

    /// The namespaces that have an object of this kind.
    pub fn namespaces_with(&self, kind: Kind) -> BTreeSet<&str> {
        let keys = self.of_kind(kind).map(|(key, _)| key);
        keys.map(|[_, _, namespace, _]| namespace.as_str())
            .collect()
    }

    /// Whether a pool's status says that it has nodes.
    pub fn pools_count_nodes(&self) -> bool {
        let mut pools = self.documents_of::<MachineConfigPool>();
        pools.any(|pool| pool.value()["status"]["machineCount"].as_u64() > Some(0))
    }

    /// The latest that a node is known to have reported, which for an export is about when it was made.
    pub fn last_heartbeat(&self) -> Option<Timestamp> {
        let last = |node: Document| {
            let conditions = node.list("/status/conditions").iter();
            let times = conditions.filter_map(|condition| condition["lastHeartbeatTime"].as_str());
            times.filter_map(|time| time.parse().ok()).max()
        };
        self.copies_of::<core::Node>().filter_map(last).max()
    }

    /// Whether a node runs a config of a pool that is not there.
    pub fn lacks_a_pool(&self) -> bool {
        self.copies_of::<core::Node>().any(|node| {
            let current = node.value()["metadata"]["annotations"][keys::CURRENT_CONFIG].as_str();
            let pool = current.and_then(rendered_for);
            pool.is_some_and(|pool| self.get(Kind::MachineConfigPool, pool).is_none())
        })
    }

    /// Why its pools are too much to render, if they are.
    pub fn excess(&self) -> Option<millwright_yaml::Error> {
        millwright_manifest::validate::excess(&self.inputs_of_rendering())
    }

    /// Generates from its settings as the controller would, and learns what the nodes depend on.
    pub fn generate(&mut self, earlier: &Regenerated) -> Regenerated {
        let generated =
            offline::regenerate(&self.inputs_of_rendering(), self.templates.clone(), earlier);
        self.dependencies = Some(generated.dependencies.clone());
        self.outdated = generated.outdated.clone();
        self.unused = generated.unused.clone();
        generated
    }

    /// Finds what is wrong with its settings, for a command that reads no Secret.
    pub fn check_settings(&mut self) {
        self.generate(&Regenerated::default());
        // None is known to be absent.
        self.dependencies = None;
    }

    /// Whether a Secret that a NodeConfig names, and that is not here, is known to be absent.
    pub fn knows_node_secrets(&self) -> bool {
        self.secrets_listed.contains(NodeConfig::NAMESPACE)
    }

    fn inputs_of_rendering(&self) -> Vec<Document> {
        let kinds = Kind::all().filter(|kind| kind.topic() == Some(Topic::Setting));
        let others = [
            Kind::MachineConfig,
            Kind::MachineConfigPool,
            Kind::ConfigMap,
            Kind::Secret,
        ];
        let objects = kinds.chain(others).flat_map(|kind| self.of_kind(kind));
        objects.map(|(_, stored)| stored.copy()).collect()
    }

    /// Notes each pool and node that does not decode, since it would else seem not to exist.
    pub fn note_undecodable(&mut self) {
        let pools = self
            .documents_of::<MachineConfigPool>()
            .filter_map(|pool| pool.decode::<MachineConfigPool>().err());
        let nodes = self
            .copies_of::<core::Node>()
            .filter_map(|node| node.decode::<core::Node>().err());
        let errors = Vec::from_iter(pools.chain(nodes));
        self.not_checked.extend(
            errors
                .into_iter()
                .map(|error| (error.file, format!("{}: {}", error.field, error.message))),
        );
    }

    /// Whether nothing that could hold objects of this kind went unread.
    pub fn has_read(&self, kind: Kind) -> bool {
        let is_another_kind = |name: &str| {
            // In a must-gather, a group's folder holds several kinds.
            let parts_after = |folder| {
                name.split_once(folder)
                    .map_or(0, |split| split.1.split('/').count())
            };
            parts_after("scoped-resources/") > 1
                || parts_after("namespaces/") > 2
                || Kind::inspected().any(|other| other.qualified_plural() == name)
        };
        self.not_checked
            .keys()
            .all(|unread| is_another_kind(unread) && !unread.contains(kind.plural()))
    }

    /// The nodes that are known to be in no pool.
    pub(crate) fn nodes_in_no_pool<'a>(
        &self,
        snapshot: &'a Snapshot,
    ) -> Vec<&'a millwright_controllers::Node> {
        let knows_pools =
            self.has(Kind::MachineConfigPool) && self.has_read(Kind::MachineConfigPool);
        let nodes = knows_pools.then(|| millwright_controllers::pool::outsiders(snapshot));
        nodes.unwrap_or_default()
    }

    /// The cluster-scoped object of this kind and name.
    pub(crate) fn get(&self, kind: Kind, name: &str) -> Option<Document> {
        self.objects.get(&key_of(kind, "", name)).map(Stored::copy)
    }

    /// The objects of one kind that decode.
    pub(crate) fn all<K: Typed>(&self) -> impl Iterator<Item = K> {
        let documents = self.copies_of::<K>();
        documents.filter_map(|document| Some(document.decode().ok()?.object))
    }

    /// For nodes and pods, take [`Self::copies_of`], or they all stay unpacked.
    pub(crate) fn documents_of<K: Typed>(&self) -> impl Iterator<Item = &Document> {
        self.documents(K::KIND)
    }

    pub(crate) fn documents(&self, kind: Kind) -> impl Iterator<Item = &Document> {
        self.of_kind(kind).map(|(_, stored)| stored.document())
    }

    pub(crate) fn copies_of<K: Typed>(&self) -> impl Iterator<Item = Document> {
        self.of_kind(K::KIND).map(|(_, stored)| stored.copy())
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Stored)> {
        let from_first = self.objects.range(key_of(kind, "", "")..);
        from_first
            .take_while(move |([group, name, ..], _)| group == kind.group() && name == kind.name())
    }

    pub(crate) fn release(&self) -> Release {
        let config = self
            .all::<ControllerConfig>()
            .find(|config| config.metadata.name.as_deref() == Some(ControllerConfig::NAME));
        let streams = self.all().next();
        let (builds, pools) = (Vec::from_iter(self.all()), Vec::from_iter(self.all()));
        Release::of(config.as_ref(), streams.as_ref(), &builds, &pools)
    }

    /// The objects as the controller would see them, once they had settled.
    pub(crate) fn snapshot(&self) -> Snapshot {
        let maps = self.documents_of::<core::ConfigMap>();
        let records = maps
            .filter(|map| {
                (map.namespace(), map.name()) == (PoolRecords::NAMESPACE, PoolRecords::NAME)
            })
            .filter_map(|map| Some(map.decode::<core::ConfigMap>().ok()?.object.into()));
        let objects = Objects {
            pools: self.store::<MachineConfigPool, _>(),
            configs: self.store::<MachineConfig, _>(),
            nodes: self.store::<core::Node, _>(),
            policies: self.store::<RolloutPolicy, _>(),
            records: records.collect(),
            leases: self.node_leases().map(Into::into).collect(),
            release: self.release(),
            dependencies: self.dependencies.clone(),
        };
        Snapshot::of(objects, Timestamp::UNIX_EPOCH)
    }

    /// The Leases of the nodes, as far as they were read.
    pub(crate) fn node_leases(&self) -> impl Iterator<Item = Lease> {
        let leases = self.all::<Lease>();
        leases.filter(|lease| lease.metadata.namespace.as_deref() == Some(check::NAMESPACE))
    }

    fn store<K: Typed, T: From<K> + Cached>(&self) -> Store<T> {
        let update = |document: Document| match document.decode::<K>() {
            Ok(decoded) => WatchEvent::Put(decoded.object.into()),
            Err(error) => WatchEvent::Unreadable(Box::new(Unreadable {
                key: document.name().into(),
                metadata: serde_json::from_value(document.value()["metadata"].clone())
                    .unwrap_or_default(),
                error: format!("{}: {}", error.field, error.message),
            })),
        };
        let mut store = Store::default();
        for event in self
            .copies_of::<K>()
            .map(update)
            .chain([WatchEvent::Listed])
        {
            store.observe(event);
        }
        store
    }
}
