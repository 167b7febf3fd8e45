//! An API server in memory: versions, preconditions, subresources, finalizers and evictions.
//!
//! Every write of every actor is a [`Request`], so a run can be repeated on a real API server.

mod object;

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
pub use json_patch::merge;
pub use millwright_api::kinds::Kind;
use millwright_reconcile::RequestError;
use serde_json::{Value, json};

pub use self::object::Object;
pub(crate) use self::object::{items, text};

/// Resource versions count from here, which tells them from any other number in a state.
pub(crate) const FIRST_VERSION: u32 = 7_000_000;
/// The label of the pods whose disruption budget lets none go.
pub const GUARDED: &str = "guarded";

/// The part of an object that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Its metadata and spec.
    Object,
    /// Its status, through whichever subresource.
    Status,
}

/// A write.
#[derive(Clone, Debug)]
pub enum Request {
    /// POST an object.
    Create(Kind, Value),
    /// PUT an object, or its status.
    Replace(Kind, Part, Value),
    /// Send a JSON merge patch to the object of this name, or to a subresource.
    Patch(Kind, String, Part, Value),
    /// DELETE the object of this name, with these `DeleteOptions`.
    Delete(Kind, String, Value),
    /// Evict the pod of this name, if it still has this UID.
    Evict(String, String),
}

/// Why a request changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// 403, from a quota.
    Quota,
    /// 404.
    NotFound,
    /// 409.
    Conflict,
    /// 429, from a disruption budget.
    Guarded,
    /// No answer came.
    Silence,
}

impl From<Refusal> for RequestError {
    fn from(refusal: Refusal) -> Self {
        let (code, message) = match refusal {
            Refusal::Quota => (403, "exceeded quota"),
            Refusal::NotFound => (404, "not found"),
            Refusal::Conflict => (409, "the object has been modified"),
            Refusal::Guarded => (429, "The disruption budget web needs 1"),
            Refusal::Silence => return Self::Transport("timed out".into()),
        };
        let message = message.into();
        Self::Refused { code, message }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        RequestError::from(*self).fmt(f)
    }
}

/// The object as a request left it, or nothing if a deletion or an eviction has removed it.
pub type Answer = Result<Option<Rc<Object>>, Refusal>;

/// What a request did to one object.
#[derive(Clone, Debug)]
pub(crate) struct Transition {
    pub(crate) before: Option<Rc<Object>>,
    /// Its last form, if it is gone.
    pub(crate) after: Rc<Object>,
    pub(crate) is_gone: bool,
}

type Objects = BTreeMap<String, Rc<Object>>;

/// The stored objects.
#[derive(Clone, Default)]
pub struct Api {
    objects: BTreeMap<Kind, Rc<Objects>>,
    writes: u32,
    /// How often each name, or prefix of names, has been given. So names and UIDs do not depend on
    /// the order of unrelated requests.
    births: Rc<BTreeMap<String, u32>>,
    /// Whether a quota refuses new Machines.
    pub is_full: bool,
    /// What the last request did.
    pub(crate) transition: Option<Transition>,
}

fn remove(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.remove(key)
}

/// Go leaves out what is empty, in metadata and in its own kinds.
fn omit_empty(kind: Kind, object: &mut Value) {
    let is_set = |_: &String, value: &mut Value| match value {
        Value::Array(it) => !it.is_empty(),
        Value::Object(it) => !it.is_empty(),
        other => !other.is_null() && *other != false,
    };
    remove(object, "apiVersion");
    remove(object, "kind");
    for part in ["metadata"]
        .into_iter()
        .chain((kind == Kind::Node).then_some("spec"))
    {
        if let Some(fields) = object.get_mut(part).and_then(Value::as_object_mut) {
            fields.retain(is_set);
        }
    }
}

fn next_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"]["generation"].as_i64() {
        object["metadata"]["generation"] = json!(generation + 1);
    }
}

impl Api {
    /// The object of this name.
    pub fn get(&self, kind: Kind, name: &str) -> Option<&Rc<Object>> {
        self.objects.get(&kind)?.get(name)
    }

    /// The objects of a kind, by name.
    pub fn list(&self, kind: Kind) -> impl ExactSizeIterator<Item = &Rc<Object>> {
        let objects = self.objects.get(&kind);
        objects.map(|objects| objects.values()).unwrap_or_default()
    }

    /// Every object.
    pub fn all(&self) -> impl Iterator<Item = &Rc<Object>> {
        self.objects.values().flat_map(|objects| objects.values())
    }

    /// The pods that are bound to a node.
    pub fn pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Rc<Object>> {
        self.list(Kind::Pod)
            .filter(move |pod| pod.json["spec"]["nodeName"] == node)
    }

    /// Whether the cluster has the kind's CRD. Only an installed one has ClusterOperators.
    pub(crate) fn serves(&self, kind: Kind) -> bool {
        kind != Kind::ClusterOperator || self.list(Kind::Infrastructure).len() > 0
    }

    /// How many changes there have been.
    pub fn changes(&self) -> u32 {
        self.writes
    }

    pub(crate) fn serve(&mut self, request: &Request, now: Timestamp) -> Answer {
        match request {
            Request::Create(kind, object) => self.create(*kind, object.clone(), now),
            Request::Replace(kind, part, object) => {
                let old = self.find(*kind, text(&object["metadata"]["name"]))?;
                let mut new = object.clone();
                for field in [
                    "uid",
                    "creationTimestamp",
                    "deletionTimestamp",
                    "generation",
                ] {
                    new["metadata"][field] = old.json["metadata"][field].clone();
                }
                self.update(old, *part, new)
            }
            Request::Patch(kind, name, part, patch) => {
                let old = self.find(*kind, name)?;
                let mut new = old.json.clone();
                merge(&mut new, patch);
                self.update(old, *part, new)
            }
            Request::Delete(kind, name, options) => {
                self.delete(self.find(*kind, name)?, options, now)
            }
            Request::Evict(name, uid) => {
                let pod = self.find(Kind::Pod, name)?;
                if is_guarded(&pod) {
                    return Err(Refusal::Guarded);
                }
                self.delete(pod, &json!({"preconditions": {"uid": uid}}), now)
            }
        }
    }

    fn find(&self, kind: Kind, name: &str) -> Result<Rc<Object>, Refusal> {
        self.get(kind, name).cloned().ok_or(Refusal::NotFound)
    }

    fn count_birth(&mut self, name: &str) -> u32 {
        let births = Rc::make_mut(&mut self.births);
        let count = births.entry(name.into()).or_default();
        *count += 1;
        *count
    }

    fn create(&mut self, kind: Kind, mut object: Value, now: Timestamp) -> Answer {
        if self.is_full && kind == Kind::Machine {
            return Err(Refusal::Quota);
        }
        let meta = &mut object["metadata"];
        if meta["name"].is_null() {
            let prefix = text(&meta["generateName"]);
            meta["name"] = json!(format!("{prefix}{:03}", self.count_birth(prefix)));
        }
        let name = text(&meta["name"]);
        if self.get(kind, name).is_some() {
            return Err(Refusal::Conflict);
        }
        let stem = format!("{kind:?}.{name}");
        meta["uid"] = json!(format!("{stem}.{}", self.count_birth(&stem)));
        meta["creationTimestamp"] = json!(format!("{now:.0}"));
        meta["generation"] = json!((kind.is_custom() || kind == Kind::Pod).then_some(1));
        // Only a Node brings a status with it, and is tainted until Kubernetes has read that.
        if kind == Kind::Node {
            object["spec"]["taints"] =
                json!([{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]);
        } else {
            remove(&mut object, "status");
        }
        omit_empty(kind, &mut object);
        Ok(Some(self.store(kind, None, object)))
    }

    fn update(&mut self, old: Rc<Object>, part: Part, mut new: Value) -> Answer {
        if new["metadata"]["resourceVersion"] != old.meta("resourceVersion") {
            return Err(Refusal::Conflict);
        }
        let mut status = remove(&mut new, "status");
        match part {
            Part::Object => status = old.json.get("status").cloned(),
            Part::Status => new.clone_from(&old.json),
        }
        match status {
            Some(status) => new["status"] = status,
            None => drop(remove(&mut new, "status")),
        }
        omit_empty(old.kind, &mut new);
        if new == old.json {
            return Ok(Some(old));
        }
        if old.is_deleting() && old.kind != Kind::Pod && new["metadata"]["finalizers"].is_null() {
            // The answer is the object as it was sent, since it is never stored.
            let sent = Object::new(old.kind, new);
            self.erase(old);
            return Ok(Some(sent));
        }
        if new["spec"] != old.json["spec"] {
            next_generation(&mut new);
        }
        Ok(Some(self.store(old.kind, Some(old), new)))
    }

    fn delete(&mut self, old: Rc<Object>, options: &Value, now: Timestamp) -> Answer {
        let mut preconditions = options["preconditions"].as_object().into_iter().flatten();
        if preconditions.any(|(field, value)| value != old.meta(field)) {
            return Err(Refusal::Conflict);
        }
        let grace = options["gracePeriodSeconds"].as_i64();
        let grace = grace.or(old.json["spec"]["terminationGracePeriodSeconds"].as_i64());
        let grace = SignedDuration::from_secs(grace.unwrap_or_default());
        if grace.is_zero() && old.json["metadata"]["finalizers"].is_null() {
            self.erase(old);
            return Ok(None);
        }
        if old.is_deleting() {
            return Ok(Some(old));
        }
        let mut new = old.json.clone();
        new["metadata"]["deletionTimestamp"] = json!(format!("{:.0}", now + grace));
        next_generation(&mut new);
        Ok(Some(self.store(old.kind, Some(old), new)))
    }

    fn store(&mut self, kind: Kind, before: Option<Rc<Object>>, mut json: Value) -> Rc<Object> {
        self.writes += 1;
        json["metadata"]["resourceVersion"] = json!((FIRST_VERSION + self.writes).to_string());
        let after = Object::new(kind, json);
        Rc::make_mut(self.objects.entry(kind).or_default())
            .insert(after.name().into(), after.clone());
        self.transition = Some(Transition {
            before,
            after: after.clone(),
            is_gone: false,
        });
        after
    }

    fn erase(&mut self, old: Rc<Object>) {
        self.writes += 1;
        Rc::make_mut(self.objects.entry(old.kind).or_default()).remove(old.name());
        self.transition = Some(Transition {
            before: Some(old.clone()),
            after: old,
            is_gone: true,
        });
    }
}

/// The budget by which an eviction is refused. It is not among the stored objects.
pub(crate) fn disruption_budget() -> Rc<Object> {
    let selector = json!({"matchExpressions": [{"key": GUARDED, "operator": "Exists"}]});
    let metadata = json!({"namespace": "shop", "name": "web"});
    let budget = json!({"metadata": metadata, "spec": {"selector": selector}});
    Object::new(Kind::PodDisruptionBudget, budget)
}

/// A budget protects only a pod that runs.
pub(crate) fn is_guarded(pod: &Object) -> bool {
    let is_running = pod.json["status"]["phase"] == "Running" && !pod.is_deleting();
    is_running && !pod.json["metadata"]["labels"][GUARDED].is_null()
}
