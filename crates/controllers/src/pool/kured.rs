//! Shares kured's lock: no drain begins while kured has it, and we have it while a node is drained
//! for an update. It is an annotation of kured's DaemonSet:
//! <https://github.com/kubereboot/kured/blob/51220cc778a4/pkg/daemonsetlock/daemonsetlock.go>

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use millwright_api::MachineConfigPool;
use millwright_api::kinds::Kind;
use millwright_api::text::{printable, shortened};
use millwright_reconcile::time::later;
use millwright_reconcile::{Cached, ObjectRef, Operation, Request};
use serde_json::{Value, json};

use super::builder::Builder;
use super::disruption::is_disruptive;
use crate::Node;
use crate::disruption::is_updating;

const LOCK: &str = "weave.works/kured-node-lock";
const HOLDER: &str = "millwright";
/// With `--concurrency`, kured counts the entries of a list, and does not say beforehand how many it allows.
const ENTRIES: u64 = 32;
/// The reason of a pool whose drain waits for the lock.
pub const WAITING_FOR_KURED: &str = "WaitingForKured";
/// What follows the name of such a node.
pub(super) const WAITS: &str = "waits for kured's lock: ";

/// A DaemonSet, which is of interest only if it is kured's.
#[derive(Clone, Debug)]
pub struct DaemonSet {
    object: ObjectRef,
    /// If it is, its lock, or null.
    lock: Option<Value>,
}

impl From<ObjectMeta> for DaemonSet {
    fn from(meta: ObjectMeta) -> Self {
        let object = ObjectRef::new(Kind::DaemonSet, &meta);
        let label = meta
            .labels
            .as_ref()
            .and_then(|labels| labels.get("app.kubernetes.io/name"));
        let is_kured = object.name == "kured" || label.is_some_and(|name| name == "kured");
        // kured takes no lock over one that does not parse, and neither do we.
        let parse =
            |text: &String| serde_json::from_str(text).unwrap_or(json!({"nodeID": "somebody"}));
        let lock = meta
            .annotations
            .as_ref()
            .and_then(|all| all.get(LOCK))
            .map(parse);
        let lock = (is_kured || lock.is_some()).then(|| lock.unwrap_or_default());
        Self { object, lock }
    }
}

impl Cached for DaemonSet {
    fn key(&self) -> String {
        self.object.key()
    }

    fn version(&self) -> &str {
        &self.object.resource_version
    }

    fn same(&self, other: &Self) -> bool {
        self.lock == other.lock
    }
}

impl DaemonSet {
    /// The request that gives the lock back, if we have it.
    pub fn release(&self) -> Option<Request> {
        (self.lock.as_ref()?["nodeID"] == HOLDER).then(|| self.write(None))
    }

    fn write(&self, lock: Option<String>) -> Request {
        Request::patch(
            self.object.clone(),
            json!({"metadata": {"annotations": {LOCK: lock}}}),
        )
    }
}

/// Takes the lock if a node is out for an update, or asks to be.
pub(super) fn plan(builder: &mut Builder) {
    let snapshot = builder.snapshot;
    let is_going_down = |node: &Node| {
        snapshot.is_starting(node)
            || (is_updating(node)
                && !node.failed()
                && is_disruptive(node.current(), node.desired(), snapshot) != Some(false))
    };
    let needs_it = |node: &Node| {
        node.wants_drain()
            || node.rebooting()
            || (builder.undrained.contains(&node.name()) && is_going_down(node))
    };
    if snapshot.nodes.iter().any(needs_it) {
        require(builder);
    }
}

/// Gives the lock back, unless this plan has found a need for it.
pub(super) fn release(builder: &mut Builder) {
    let sets = builder
        .snapshot
        .daemon_sets
        .iter()
        .filter(|_| !builder.needs_kured);
    for request in Vec::from_iter(sets.filter_map(DaemonSet::release)) {
        builder.send(request);
    }
}

/// Has the plan take the lock. Returns why that is not ours yet, if it is not.
pub(super) fn require(builder: &mut Builder) -> Option<String> {
    if !std::mem::replace(&mut builder.needs_kured, true) {
        builder.kured = take(builder);
    }
    builder.kured.clone()
}

fn take(builder: &mut Builder) -> Option<String> {
    let snapshot = builder.snapshot;
    let all = &snapshot.daemon_sets;
    // Without the right to list them, it is as if there were no kured.
    if !all.is_complete() && all.error().is_none() {
        return Some("the DaemonSets have yet to be listed".into());
    }
    let mut wait = None;
    for (set, lock) in all.iter().filter_map(|set| Some((set, set.lock.as_ref()?))) {
        let (name, subject) = (set.key(), set.object.subject(Operation::Write));
        let why = match set.release() {
            // A release that has no answer yet may have gone through.
            Some(_) if snapshot.retries.in_flight().all(|other| *other != subject) => {
                continue;
            }
            Some(_) => format!("it is being taken on {name}"),
            None => match holder(lock, builder) {
                Some(holder) => format!(
                    "{holder} has it, and if that is over, remove the annotation {LOCK} of the DaemonSet {name}"
                ),
                None => {
                    let lock = ours(lock, builder.second());
                    builder.send(set.write(Some(lock)));
                    match builder.error(&subject) {
                        Some(error) => format!("it cannot be taken on {name}: {error}"),
                        None => format!("it is being taken on {name}"),
                    }
                }
            },
        };
        wait.get_or_insert(why);
    }
    wait
}

/// In both of kured's formats at once. It has no time limit: a node is out until it is back.
fn ours(earlier: &Value, now: Timestamp) -> String {
    let entries = earlier["maxOwners"]
        .as_u64()
        .unwrap_or_default()
        .clamp(ENTRIES, 1000);
    let locks = Vec::from_iter((0..entries).map(|_| json!({"nodeID": HOLDER})));
    json!({"nodeID": HOLDER, "created": now, "TTL": 0, "locks": locks}).to_string()
}

fn holder(lock: &Value, builder: &mut Builder) -> Option<String> {
    let mut entries = lock["locks"].as_array().into_iter().flatten().chain([lock]);
    entries.find_map(|entry| {
        let lifetime = entry["TTL"].as_i64().filter(|nanos| *nanos > 0);
        let created = entry["created"].as_str().and_then(|time| time.parse().ok());
        let end = created
            .zip(lifetime)
            .map(|(time, nanos)| later(time, SignedDuration::from_nanos(nanos)));
        let name = entry["nodeID"]
            .as_str()
            .filter(|_| !end.is_some_and(|end| builder.reached(end)))?;
        Some(printable(&shortened(name, 100)))
    })
}

/// Why the node's drain waits. One with no kubelet is out already, and its update may be the cure.
pub(super) fn wait<'a>(node: &Node, builder: &'a Builder) -> Option<&'a str> {
    let asks = node.wants_drain() && node.request_open() && node.kubelet_ready();
    builder.kured.as_deref().filter(|_| asks)
}

/// What the controller has said of the lock, for the commands that do not read it.
pub(super) fn reported(pool: &MachineConfigPool) -> Option<String> {
    let (_, why) = pool.condition("Updating")?.message.split_once(WAITS)?;
    why.split(" (since ").next().map(String::from)
}
