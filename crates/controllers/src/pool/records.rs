//! What must outlive a pool or its RolloutPolicy: a pause, an undo, a soak, a failed target, a budget
//! and a window.
//!
//! A copy is kept in one ConfigMap, so that it is there even after a deletion that no controller
//! saw. It is read once, at the start, and follows the pools from then on.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::rollout_policy::{Canary, Maintenance};
use millwright_api::selector::Selector;
use millwright_api::{MachineConfigPool, PoolConfiguration, keys, lease, rendered_for};
use millwright_reconcile::time::later;
use millwright_reconcile::{Cached, ObjectRef, Request, Store, Verb};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::builder::Builder;
use super::{PoolEdit, Snapshot, policy};
use crate::Node;
use crate::disruption::budget;
use millwright_api::stored::{self, is_default};

/// The annotations that a pool gets back when it is created again.
const KEPT: [&str; 8] = [
    keys::RESOLVED,
    keys::RESTART_RECORDED,
    keys::TARGETS,
    keys::HISTORY,
    keys::PIN,
    keys::SOAK_STARTED,
    keys::MADE_FROM,
    keys::ADOPTED,
];
/// A GitOps tool would prune a pool that has its label again, for ever.
const TRACKING: [&str; 4] = [
    "app.kubernetes.io/",
    "applyset.kubernetes.io/",
    "argoproj.io/",
    "fluxcd.io/",
];
/// A pool that follows its policy this soon was deleted with it, as by one `kubectl delete -f`.
const TOGETHER: SignedDuration = SignedDuration::from_mins(5);

/// The ConfigMap that holds a record of each pool.
#[derive(Clone, Debug)]
pub struct PoolRecords {
    version: String,
    records: BTreeMap<String, Record>,
}

/// What is remembered of one pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    pub(super) uid: String,
    pub(super) target: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) paused: bool,
    pub(super) budget: usize,
    pub(super) annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) policy: Option<KeptPolicy>,
    #[serde(skip_serializing_if = "is_default")]
    deleted: bool,
    #[serde(skip_serializing_if = "is_default")]
    selection: Option<Selection>,
}

/// What decides a pool's configs and nodes. KubeletConfigs select it by its labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Selection {
    labels: BTreeMap<String, String>,
    configs: Option<LabelSelector>,
    nodes: Option<LabelSelector>,
}

impl Selection {
    fn of(pool: &MachineConfigPool) -> Self {
        let mut labels = pool.labels().clone();
        labels.retain(|key, _| !TRACKING.iter().any(|domain| key.contains(domain)));
        Self {
            labels,
            configs: pool.spec.machine_config_selector.clone(),
            nodes: pool.spec.node_selector.clone(),
        }
    }
}

/// The policy that governed the pool's present target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct KeptPolicy {
    name: String,
    pub(super) canary: Option<Canary>,
    pub(super) maintenance: Option<Maintenance>,
    /// When it was found to be gone.
    pub(super) deleted: Option<Timestamp>,
}

/// The records, and what is stored of them.
#[derive(Clone, Debug, Default)]
pub(super) struct Records {
    pub(super) stored: Store<PoolRecords>,
    pub(super) is_loaded: bool,
    pub(super) by_pool: BTreeMap<String, Record>,
}

impl PoolRecords {
    /// Its namespace, which every cluster has.
    pub const NAMESPACE: &str = lease::NAMESPACE;
    /// Its name.
    pub const NAME: &str = "millwright-pools";

    /// The name and the UID of each deleted pool that some node has yet to leave.
    pub fn deleted(&self) -> impl Iterator<Item = (&str, &str)> {
        let deleted = self.records.iter().filter(|(_, record)| record.deleted);
        deleted.map(|(name, record)| (name.as_str(), record.uid.as_str()))
    }
}

impl From<ConfigMap> for PoolRecords {
    fn from(map: ConfigMap) -> Self {
        let record = |(name, text): (String, String)| Some((name, stored::decode(&text).ok()?));
        Self {
            version: map.resource_version().unwrap_or_default(),
            records: map.data.into_iter().flatten().filter_map(record).collect(),
        }
    }
}

impl Cached for PoolRecords {
    fn key(&self) -> String {
        format!("{}/{}", Self::NAMESPACE, Self::NAME)
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn same(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

impl Records {
    pub(super) fn new(is_stored: bool) -> Self {
        Self {
            is_loaded: !is_stored,
            ..Self::default()
        }
    }

    /// Takes over what is stored, the first time that it has been listed.
    pub(super) fn load(&mut self) {
        if self.stored.is_complete() && !std::mem::replace(&mut self.is_loaded, true) {
            let maps = self.stored.iter();
            self.by_pool = maps.flat_map(|map| map.records.clone()).collect();
        }
    }

    /// Whether a record is kept only for the nodes that have yet to leave its pool.
    pub(super) fn awaits_nodes(&self) -> bool {
        self.by_pool.values().any(|record| record.deleted)
    }
}

impl Record {
    /// What somebody had done to keep the pool's nodes where they are.
    pub(super) fn hold(&self) -> Option<&'static str> {
        let pinned = self.annotations.contains_key(keys::PIN);
        (self.paused.then_some("paused")).or(pinned.then_some("pinned by an undo"))
    }

    /// Whether the pool selected this node, and kept it on an older config of the pool that it came from.
    pub(super) fn kept_behind(&self, node: &Node, snapshot: &Snapshot) -> bool {
        let former = rendered_for(node.current()).and_then(|name| snapshot.pools.get(name));
        let selects = |selection: &Selection| {
            Selector::new(selection.nodes.as_ref())
                .is_ok_and(|selector| !selector.is_empty() && selector.matches(&node.labels))
        };
        former.is_some_and(|pool| pool.target() != Some(node.current()))
            && !node.is_control_plane()
            && self.selection.as_ref().is_some_and(selects)
    }

    fn of(
        pool: &MachineConfigPool,
        before: Option<&Self>,
        snapshot: &Snapshot,
        now: Timestamp,
    ) -> Self {
        let nodes = pool
            .status
            .as_ref()
            .map_or(0, |status| status.machine_count);
        let nodes = usize::try_from(nodes).unwrap_or_default();
        let mut annotations = pool.annotations().clone();
        annotations.retain(|key, _| KEPT.contains(&&**key));
        let earlier = before.filter(|record| record.target.as_deref() == pool.target());
        let earlier = earlier.and_then(|record| record.policy.clone());
        let governing = policy::governing(pool, snapshot);
        let policy = match earlier.map(|policy| policy.refreshed(snapshot, now)) {
            Some(gone) if gone.deleted.is_some() => Some(gone),
            _ => governing.map(|name| KeptPolicy::named(name).refreshed(snapshot, now)),
        };
        Self {
            uid: pool.uid().unwrap_or_default(),
            target: pool.target().map(String::from),
            paused: pool.spec.paused == Some(true),
            budget: budget(pool, nodes).unwrap_or(1),
            annotations,
            policy,
            deleted: false,
            selection: Some(Selection::of(pool)),
        }
    }

    fn of_deleted(mut self, name: &str, snapshot: &Snapshot, now: Timestamp) -> Self {
        if snapshot.policies.contains(name) {
            let own = self.policy.take().filter(|policy| policy.name == name);
            self.policy = own.or(Some(KeptPolicy::named(name.into())));
        }
        let policy = self.policy.map(|policy| policy.refreshed(snapshot, now));
        let went_earlier = |policy: &KeptPolicy| {
            policy
                .deleted
                .is_some_and(|time| later(time, TOGETHER) < now)
        };
        let policy = policy.map(|policy| match !self.deleted && went_earlier(&policy) {
            true => KeptPolicy {
                maintenance: None,
                ..policy
            },
            false => policy,
        });
        Self {
            policy,
            deleted: true,
            ..self
        }
    }
}

impl KeptPolicy {
    fn named(name: String) -> Self {
        Self {
            name,
            canary: None,
            maintenance: None,
            deleted: None,
        }
    }

    fn refreshed(mut self, snapshot: &Snapshot, now: Timestamp) -> Self {
        if let Some(policy) = snapshot.policies.get(&self.name) {
            self.canary.clone_from(&policy.spec.canary);
            self.maintenance.clone_from(&policy.spec.maintenance);
        }
        let is_gone = !snapshot.policies.contains(&self.name);
        self.deleted = self.deleted.or(Some(now)).filter(|_| is_gone);
        self
    }
}

/// The records that a complete snapshot is to hold from now on.
pub(super) fn refresh(snapshot: &Snapshot, now: Timestamp) -> BTreeMap<String, Record> {
    let before = &snapshot.records.by_pool;
    let mut records = BTreeMap::new();
    let is_in_use = |name: &str| {
        let is_its = |config: &str| rendered_for(config) == Some(name);
        let mut nodes = snapshot.nodes.iter();
        MachineConfigPool::BUILT_IN.contains(&name)
            || snapshot.nodes.unreadable().next().is_some()
            || nodes.any(|node| is_its(node.current()) || is_its(node.desired()))
    };
    for (name, record) in before {
        if snapshot.pools.contains(name) {
            records.insert(name.clone(), record.clone());
        } else if is_in_use(name)
            || snapshot
                .nodes
                .iter()
                .any(|node| record.kept_behind(node, snapshot))
        {
            records.insert(name.clone(), record.clone().of_deleted(name, snapshot, now));
        }
    }
    for pool in snapshot.pools.iter() {
        // A custom pool that has never had a node has nothing to hand on.
        let has_nodes = pool
            .status
            .as_ref()
            .is_some_and(|status| status.machine_count > 0);
        let is_worth_one = has_nodes || before.contains_key(&pool.key()) || is_in_use(&pool.key());
        if is_worth_one && restoration(pool, snapshot).is_none() {
            let record = Record::of(pool, before.get(&pool.key()), snapshot, now);
            records.insert(pool.key(), record);
        }
    }
    records
}

/// What a pool is owed that has been created anew, or replaced by its manifest.
pub(super) fn restoration(pool: &MachineConfigPool, snapshot: &Snapshot) -> Option<PoolEdit> {
    let record = snapshot.records.by_pool.get(&pool.key())?;
    let target = record.target.as_ref().filter(|_| pool.target().is_none())?;
    let kept = |key: &'static str| Some((key, Some(record.annotations.get(key)?.clone())));
    let is_new = record.deleted || pool.uid().unwrap_or_default() != record.uid;
    Some(PoolEdit {
        configuration: Some(PoolConfiguration::new(target, &[])),
        annotations: KEPT.into_iter().filter_map(kept).collect(),
        pause: record.paused && is_new && pool.spec.paused.is_none(),
        pinned_sets: None,
    })
}

/// A built-in pool, to be created as it was.
pub(super) fn recreated(mut pool: MachineConfigPool, snapshot: &Snapshot) -> MachineConfigPool {
    let record = snapshot.records.by_pool.get(&pool.key());
    if let Some(selection) = record.and_then(|record| record.selection.clone()) {
        pool.labels_mut().extend(selection.labels);
        pool.spec.machine_config_selector = selection.configs;
        pool.spec.node_selector = selection.nodes;
    }
    if let Some(edit) = restoration(&pool, snapshot) {
        edit.apply_to(&mut pool);
    }
    pool
}

/// Stores the records, if they differ from what is stored.
pub(super) fn store(builder: &mut Builder) {
    let records = &builder.snapshot.records;
    if !records.stored.is_complete() {
        return;
    }
    let (map, none) = (records.stored.iter().next(), BTreeMap::new());
    let stored = map.map_or(&none, |map| &map.records);
    let names = stored.keys().chain(records.by_pool.keys());
    let names = names.filter(|name| stored.get(*name) != records.by_pool.get(*name));
    let value = |name: &String| (name.clone(), records.by_pool.get(name).map(stored::encode));
    let data = BTreeMap::from_iter(names.map(value));
    if data.is_empty() {
        return;
    }
    let (namespace, name) = (PoolRecords::NAMESPACE, PoolRecords::NAME);
    let mut object = ObjectRef::named(Kind::ConfigMap, Some(namespace), name);
    object.resource_version = map.map(|map| map.version.clone()).unwrap_or_default();
    let metadata = json!({"namespace": namespace, "name": name});
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    // A role can keep an apply to one name, which it cannot do with a create.
    let verb = map.map_or(Verb::Apply { force: false }, |_| Verb::Patch);
    builder.send(Request::new(verb, object, body));
}
