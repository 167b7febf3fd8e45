//! Both planners at work. Each is run only when news or its own wake-up calls for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use millwright_api::machine::{Machine, keys};
use millwright_plan::cloud::{Error, Reason, Sensitive, State};
use millwright_plan::cluster::{Event, Pod};
use millwright_plan::machine::{
    Action, Fleet, Kind, Lifecycle, Observation, Outcome, Planner, Secret, Settings, Watch,
};
use serde_json::{Value, json};

use super::cloud::{Cloud, Toy, passing};
use super::store::{Store, merge};

const PROVIDER: usize = 0;

/// What befalls one step of the provider's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mishap {
    KilledBefore,
    KilledAfter,
    RequestLost,
    ReplyLost,
}

struct Process {
    planner: Box<dyn Planner>,
    wake: Option<Timestamp>,
    watches: BTreeSet<Watch>,
}

pub(super) struct World {
    pub(super) now: Timestamp,
    pub(super) store: Store,
    pub(super) cloud: Cloud,
    secrets: BTreeSet<&'static str>,
    processes: Vec<Process>,
    /// By node. A budget protects those whose name is `guarded`.
    pub(super) pods: BTreeMap<String, Vec<Pod>>,
    /// Whether running instances become Nodes.
    pub(super) joining: bool,
    joined: BTreeSet<String>,
    /// Whether the provider's watches deliver nothing.
    pub(super) stalled: bool,
    /// Whether a quota refuses new Machines.
    pub(super) full: bool,
    /// The kinds of the requests for remediation.
    pub(super) requests: BTreeSet<String>,
    /// By the number of the provider's step.
    pub(super) mishaps: BTreeMap<usize, Mishap>,
    pub(super) steps: usize,
    pub(super) writes: usize,
    pub(super) events: Vec<Event>,
}

pub(super) fn spec() -> Value {
    json!({"providerSpec": {"value": {"kind": "Toy", "region": "north"}}})
}

pub(super) fn provider_spec(value: Value) -> Value {
    json!({"spec": {"providerSpec": {"value": value}}})
}

impl World {
    pub(super) fn new() -> Self {
        let mut world = Self {
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            store: Store::default(),
            cloud: Cloud::default(),
            secrets: ["credentials", "user-data"].into(),
            processes: Vec::new(),
            pods: BTreeMap::new(),
            joining: true,
            joined: BTreeSet::new(),
            stalled: false,
            full: false,
            requests: BTreeSet::new(),
            mishaps: BTreeMap::new(),
            steps: 0,
            writes: 0,
            events: Vec::new(),
        };
        world.restart();
        world
    }

    /// With the Machine `m` running as Node `i-0`, for long enough that its launch is history.
    pub(super) fn running() -> Self {
        let mut world = Self::new();
        world.add_machine("m", json!({}));
        world.run_for(400);
        assert_eq!(world.machine("m").phase(), "Running");
        world.events.clear();
        world
    }

    pub(super) fn restart(&mut self) {
        self.processes = (0..2).map(|index| self.start(index)).collect();
    }

    fn start(&mut self, index: usize) -> Process {
        self.store.unheard[index] = self.store.list();
        let planner: Box<dyn Planner> = match index {
            PROVIDER => Box::new(Lifecycle::new(Arc::new(Toy), Settings::default(), self.now)),
            _ => Box::new(Fleet::default()),
        };
        Process {
            planner,
            wake: None,
            watches: BTreeSet::new(),
        }
    }

    pub(super) fn add(&mut self, kind: Kind, name: &str, mut object: Value, changes: Value) {
        object["metadata"]["name"] = json!(name);
        merge(&mut object, &changes);
        self.store.create(kind, object, self.now);
    }

    pub(super) fn add_machine(&mut self, name: &str, changes: Value) {
        self.add(
            Kind::Machine,
            name,
            json!({"metadata": {"labels": {keys::CLUSTER: "c"}}, "spec": spec()}),
            changes,
        );
    }

    /// The set `s`.
    pub(super) fn add_set(&mut self, replicas: usize, changes: Value) {
        let template =
            json!({"metadata": {"labels": {keys::CLUSTER: "c", "set": "s"}}, "spec": spec()});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"set": "s"}}, "template": template});
        self.add(Kind::MachineSet, "s", json!({"spec": spec}), changes);
    }

    pub(super) fn edit(&mut self, kind: Kind, name: &str, patch: Value) {
        assert!(matches!(
            self.store.patch(kind, name, &patch),
            Outcome::Stored(_)
        ));
    }

    pub(super) fn set_ready(&mut self, node: &str, status: &str) {
        let condition = json!({"type": "Ready", "status": status, "lastTransitionTime": format!("{:.0}", self.now)});
        self.edit(
            Kind::Node,
            node,
            json!({"status": {"conditions": [condition]}}),
        );
    }

    pub(super) fn delete(&mut self, machine: &str) {
        self.store.delete(Kind::Machine, machine, self.now);
    }

    pub(super) fn set_secret(&mut self, name: &'static str, exists: bool) {
        self.secrets.retain(|it| *it != name);
        self.secrets.extend(exists.then_some(name));
        if self.processes[PROVIDER]
            .watches
            .contains(&Watch::Secret("api".into(), name.into()))
        {
            let news = self.secret(name);
            self.store.unheard[PROVIDER].push_back(news);
        }
    }

    fn secret(&self, name: &str) -> Observation {
        let present = Secret::Present([("userData".into(), Sensitive::default())].into());
        Observation::Secret(
            "api".into(),
            name.into(),
            if self.secrets.contains(name) {
                present
            } else {
                Secret::Absent
            },
        )
    }

    pub(super) fn get(&self, kind: Kind, name: &str) -> &Value {
        &self.store.objects[&(kind, name.into())]
    }

    pub(super) fn machine(&self, name: &str) -> Machine {
        serde_json::from_value(self.get(Kind::Machine, name).clone()).unwrap()
    }

    pub(super) fn machines(&self) -> Vec<String> {
        self.store.names(Kind::Machine)
    }

    /// A condition as `reason: message`, or nothing.
    pub(super) fn condition(&self, kind: Kind, name: &str, type_: &str) -> String {
        let mut conditions = self.get(kind, name)["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        let text = |it: &Value| it.as_str().unwrap_or_default().to_owned();
        let found = conditions.find(|it| it["type"] == type_);
        found
            .map(|it| format!("{}: {}", text(&it["reason"]), text(&it["message"])))
            .unwrap_or_default()
    }

    /// What the Machine `m` waits for.
    pub(super) fn wait(&self) -> String {
        self.condition(Kind::Machine, "m", "Waiting")
    }

    pub(super) fn warnings(&self) -> Vec<&str> {
        self.events
            .iter()
            .filter(|it| it.warning)
            .map(|it| it.reason.as_str())
            .collect()
    }

    /// Nothing is written for an hour, nor after a restart.
    #[track_caller]
    pub(super) fn assert_quiet(&mut self) {
        let before = (self.writes, self.events.len());
        self.run_for(1800);
        self.restart();
        self.run_for(1800);
        assert_eq!(
            (self.writes, self.events.len()),
            before,
            "{:#?}",
            self.events.last()
        );
    }

    pub(super) fn run_for(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.now += SignedDuration::from_secs(1);
            self.cloud.tick(self.now);
            self.join();
            let rests = (0..2000).any(|_| !(self.turn(0) | self.turn(1)));
            assert!(rests, "the planners spin");
        }
    }

    fn join(&mut self) {
        for server in self.cloud.servers.iter().filter(|_| self.joining) {
            let instance = &server.instance;
            if instance.state == State::Running && self.joined.insert(instance.id.clone()) {
                let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": format!("{:.0}", self.now)});
                let node = json!({"metadata": {"name": instance.id}, "spec": {"providerID": instance.provider_id}, "status": {"conditions": [ready]}});
                self.store.create(Kind::Node, node, self.now);
            }
        }
    }

    /// Returns whether the process planned.
    fn turn(&mut self, index: usize) -> bool {
        let (now, process) = (self.now, &mut self.processes[index]);
        let mut due = process.wake.is_some_and(|it| it <= now);
        if !(self.stalled && index == PROVIDER) {
            for news in self.store.unheard[index].drain(..) {
                due |= process.planner.observe(news, now);
            }
        }
        if !due {
            return false;
        }
        let plan = process.planner.plan(now);
        process.wake = if plan.steps.is_empty() {
            plan.wake
        } else {
            Some(now)
        };
        if let Some(watches) = plan.watches {
            let before = std::mem::replace(&mut process.watches, watches.clone());
            for watch in watches.symmetric_difference(&before) {
                let Watch::Secret(namespace, name) = watch.clone() else {
                    continue;
                };
                let news = if watches.contains(watch) {
                    self.secret(&name)
                } else {
                    Observation::Secret(namespace, name, Secret::Unknown)
                };
                self.store.unheard[index].push_back(news);
            }
        }
        for step in plan.steps {
            self.steps += usize::from(index == PROVIDER);
            let mishap = self
                .mishaps
                .remove(&self.steps)
                .filter(|_| index == PROVIDER);
            self.processes[index].planner.begin(&step.action, now);
            let mut outcome = Outcome::Failed(passing(Reason::NoAnswer));
            match mishap {
                None => outcome = self.perform(&step.action),
                Some(Mishap::KilledAfter | Mishap::ReplyLost) => drop(self.perform(&step.action)),
                Some(Mishap::KilledBefore | Mishap::RequestLost) => {}
            }
            if matches!(mishap, Some(Mishap::KilledBefore | Mishap::KilledAfter)) {
                self.processes[index] = self.start(index);
                break;
            }
            if matches!(outcome, Outcome::Stored(_) | Outcome::Done) {
                self.events.extend(step.events);
            }
            self.processes[index]
                .planner
                .record(&step.action, outcome, now);
        }
        true
    }

    fn perform(&mut self, action: &Action) -> Outcome {
        let refusal = |text: &str| Outcome::Failed(Error::Passing(Reason::NoAnswer, text.into()));
        self.writes += usize::from(!matches!(
            action,
            Action::Call(_) | Action::ListPods(_) | Action::ListMachines
        ));
        match action {
            Action::Create(..) if self.full => return refusal("exceeded quota"),
            Action::Create(_, machine) => {
                return self.store.create(Kind::Machine, json!(machine), self.now);
            }
            Action::Patch(it, _, patch) | Action::Intend(it, patch) => {
                return self.store.patch(it.kind, &it.version.name, patch);
            }
            Action::Delete(it) => self.store.delete(it.kind, &it.version.name, self.now),
            Action::ListPods(node) => {
                return Outcome::Pods(self.pods.get(node).cloned().unwrap_or_default());
            }
            Action::Evict(_, pod) if pod.name == "guarded" => {
                return refusal("The disruption budget web needs 1");
            }
            Action::Evict(node, pod) => self.pods.get_mut(node).unwrap().retain(|it| it != pod),
            Action::ListMachines => {
                let uids = self
                    .machines()
                    .into_iter()
                    .map(|it| self.machine(&it).metadata.uid.unwrap());
                return Outcome::Uids(uids.collect());
            }
            Action::Remediate(it) => drop(self.requests.insert(it.kind.clone())),
            Action::Withdraw(it) => drop(self.requests.remove(&it.kind)),
            Action::Call(call) => return self.cloud.answer(&call.0, &call.1, self.now),
        }
        Outcome::Done
    }
}

#[track_caller]
pub(super) fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(
        text.as_ref().contains(part),
        "{:?} lacks {part:?}",
        text.as_ref()
    );
}
