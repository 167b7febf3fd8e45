//! An API server in memory, with versions, generations, finalizers and watches that lag.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use millwright_plan::Update;
use millwright_plan::machine::{Kind, Observation, Outcome};
use serde_json::{Value, json};

#[derive(Default)]
pub(super) struct Store {
    pub(super) objects: BTreeMap<(Kind, String), Value>,
    version: u64,
    /// What the provider's watches, and the fleet's, have yet to deliver.
    pub(super) unheard: [VecDeque<Observation>; 2],
}

pub(super) fn merge(object: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else {
        return object.clone_from(patch);
    };
    if !object.is_object() {
        *object = json!({});
    }
    for (key, value) in fields {
        if value.is_null() {
            object.as_object_mut().unwrap().remove(key);
        } else {
            merge(&mut object[key], value);
        }
    }
}

impl Store {
    pub(super) fn announce(&mut self, news: Observation) {
        self.unheard
            .iter_mut()
            .for_each(|it| it.push_back(news.clone()));
    }

    pub(super) fn names(&self, kind: Kind) -> Vec<String> {
        self.objects
            .keys()
            .filter(|it| it.0 == kind)
            .map(|it| it.1.clone())
            .collect()
    }

    pub(super) fn create(&mut self, kind: Kind, mut object: Value, now: Timestamp) -> Outcome {
        let meta = &mut object["metadata"];
        if let Some(prefix) = meta["generateName"].as_str() {
            meta["name"] = json!(format!("{prefix}{:05}", self.version));
        }
        if !matches!(kind, Kind::Node | Kind::CertificateSigningRequest) {
            meta["namespace"] = json!("api");
        }
        let stamp = json!({"uid": format!("uid-{}", self.version), "generation": 1, "creationTimestamp": format!("{now:.0}")});
        merge(meta, &stamp);
        self.put(kind, object)
    }

    pub(super) fn patch(&mut self, kind: Kind, name: &str, patch: &Value) -> Outcome {
        let Some(old) = self.objects.get(&(kind, name.into())) else {
            return Outcome::Stale;
        };
        let mut new = old.clone();
        merge(&mut new, patch);
        if new["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"] {
            return Outcome::Stale;
        }
        if new == *old {
            return Outcome::Stored(new);
        }
        if new["spec"] != old["spec"] {
            new["metadata"]["generation"] =
                json!(old["metadata"]["generation"].as_i64().unwrap() + 1);
        }
        self.put(kind, new)
    }

    pub(super) fn delete(&mut self, kind: Kind, name: &str, now: Timestamp) {
        let patch = json!({"metadata": {"deletionTimestamp": format!("{now:.0}")}});
        if self
            .objects
            .get(&(kind, name.into()))
            .is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null())
        {
            self.patch(kind, name, &patch);
        }
    }

    fn put(&mut self, kind: Kind, mut object: Value) -> Outcome {
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let meta = &object["metadata"];
        let name = meta["name"].as_str().unwrap().to_owned();
        if meta["deletionTimestamp"].is_null() || !meta["finalizers"][0].is_null() {
            self.objects.insert((kind, name), object.clone());
            self.announce(Observation::stored(kind, object.clone()).unwrap());
        } else {
            self.objects.remove(&(kind, name.clone()));
            self.announce(match kind {
                Kind::Node => Observation::Node(Update::Removed(name).into()),
                Kind::MachineSet => Observation::Set(Update::Removed(format!("api/{name}")).into()),
                _ => Observation::Machine(Update::Removed(format!("api/{name}")).into()),
            });
        }
        Outcome::Stored(object)
    }

    /// What a process hears when it starts.
    pub(super) fn list(&self) -> VecDeque<Observation> {
        let objects = self
            .objects
            .iter()
            .map(|(key, it)| Observation::stored(key.0, it.clone()).unwrap());
        objects
            .chain([
                Observation::Machine(Update::Listed.into()),
                Observation::Set(Update::Listed.into()),
                Observation::HealthCheck(Update::Listed.into()),
                Observation::Node(Update::Listed.into()),
                Observation::Csr(Update::Listed.into()),
                Observation::Infrastructure(Update::Listed.into()),
                Observation::CloudConfig(BTreeMap::new()),
                Observation::ClusterUid("this".into()),
            ])
            .collect()
    }
}
