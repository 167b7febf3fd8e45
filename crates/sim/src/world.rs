//! Everything that there is, and the way of a request through it.
//!
//! Nothing happens in a world but by a call, so the caller chooses the order of all events.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use millwright_reconcile::Event;
use serde_json::{Value, json};

use crate::api::{Answer, Api, Kind, Part, Refusal, Request};
use crate::audit::Audit;
use crate::cloud::Cloud;
use crate::host::{Host, Power};
use crate::process::{PendingCall, Process};
use crate::shared::{Fingerprint, Outline};
use crate::{Counters, Delivery, Flaw, Invariant, Shared, Violation};

/// A Tuesday, 2030-01-01, at midnight UTC.
pub(crate) const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// Something that acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Actor {
    /// The controller's loop for generated configs.
    Settings,
    /// The controller's loop for pools.
    Pools,
    /// The controller's loop for sets, health checks and links.
    MachineApi,
    /// A provider's loop.
    Provider,
    /// The agent of a host.
    Agent(usize),
    /// A host with its kubelet, and what Kubernetes does for its Node and its pods.
    Host(usize),
    /// The cloud, which answers the provider's calls.
    Cloud,
    /// Kubernetes' garbage collectors, and what runs its Jobs.
    Collector,
    /// An administrator.
    User,
}

impl Actor {
    /// The loops that run once in a cluster.
    pub const LOOPS: [Self; 4] = [
        Self::Settings,
        Self::Pools,
        Self::MachineApi,
        Self::Provider,
    ];

    /// Whether it is a part of millwright.
    pub(crate) fn is_ours(self) -> bool {
        Self::LOOPS.contains(&self) || matches!(self, Self::Agent(_))
    }
}

/// How the things behave that are not millwright.
#[derive(Clone, Debug, Default)]
pub struct Behaviour {
    /// Whether the pools' records are not stored, which spares a search their writes.
    pub skips_pool_records: bool,
    /// How long a reboot takes.
    pub reboot: SignedDuration,
    /// How long a kubelet is silent before its Node says so. `None` is for ever.
    pub silence: Option<SignedDuration>,
    /// Whether a pod starts on every node that can take one and has none.
    pub workload: bool,
    /// Whether instances fail to become Nodes.
    pub instances_never_join: bool,
    /// Whether no pinned image can be pulled.
    pub pulls_fail: bool,
    /// How many newer versions the repositories have gained.
    pub published: u8,
    /// What Prometheus answers.
    pub alert: crate::Alert,
    /// Whether Jobs fail.
    pub jobs_fail: bool,
    /// Whether the controller has a release's templates.
    pub templates: bool,
    /// Whether machines have agents.
    pub agents: bool,
    /// How often the provider lists its instances at rest, if not as often as it does by default.
    pub poll: Option<SignedDuration>,
    /// How often the controller lists the nodes' Leases, if it does.
    pub lease_period: Option<SignedDuration>,
}

/// A cluster, its machines, its cloud and millwright.
#[derive(Clone)]
pub struct World {
    /// The one clock.
    pub now: Timestamp,
    /// The API server.
    pub api: Api,
    /// The cloud.
    pub cloud: Shared<Cloud>,
    /// How the rest behaves.
    pub behaviour: Behaviour,
    /// The kinds of the requests for remediation that exist.
    pub remediations: BTreeSet<String>,
    /// How many writes millwright has sent to the API server, whatever came of them.
    pub writes: usize,
    /// The Events that it has published.
    pub events: Vec<Event>,
    /// What has happened.
    pub counters: Counters,
    /// The first invariant that was broken.
    pub violation: Option<Violation>,
    /// Every request that has reached the API server, and its answer, unless this is `None`.
    pub transcript: Option<Vec<(Request, Answer)>>,
    pub(crate) hosts: Vec<Shared<Host>>,
    pub(crate) processes: BTreeMap<Actor, Shared<Process>>,
    pub(crate) pending_calls: Shared<Vec<PendingCall>>,
    /// Whether nobody but users can reach the API server.
    pub(crate) is_down: bool,
    /// The kind whose patches a mutating webhook undoes, if there is one.
    pub(crate) undone: Option<Kind>,
    /// Whether the garbage collectors have something to look at.
    pub(crate) has_garbage: bool,
    pub(crate) flaw: Option<Flaw>,
    pub(crate) audit: Shared<Audit>,
    /// When millwright last wrote, launched, terminated or rebooted anything.
    pub(crate) last_change: Timestamp,
    pub(crate) log: Option<Vec<String>>,
}

impl World {
    /// An empty cluster, in which nothing runs.
    pub fn new(behaviour: Behaviour) -> Self {
        Self {
            now: START,
            api: Api::default(),
            cloud: Shared::default(),
            behaviour,
            remediations: BTreeSet::new(),
            writes: 0,
            events: Vec::new(),
            counters: Counters::default(),
            violation: None,
            transcript: None,
            hosts: Vec::new(),
            processes: BTreeMap::new(),
            pending_calls: Shared::default(),
            is_down: false,
            undone: None,
            has_garbage: false,
            flaw: None,
            audit: Shared::default(),
            last_change: START,
            log: None,
        }
    }

    /// Adds a machine that no cloud has launched, and that boots at once.
    pub fn add_host(&mut self, name: &str) {
        self.hosts.push(Host::new(name, None, self.now).into());
    }

    /// The machines, in the order in which they came.
    pub fn hosts(&self) -> &[Shared<Host>] {
        &self.hosts
    }

    /// A machine to change. Its agent looks at it afterwards.
    pub fn host_mut(&mut self, index: usize) -> &mut Host {
        if let Some(agent) = self.processes.get_mut(&Actor::Agent(index)) {
            agent.is_due = true;
        }
        &mut self.hosts[index]
    }

    /// Switches a machine that runs off, and on again.
    pub fn power_cycle(&mut self, index: usize) {
        if self.hosts[index].power == Power::On {
            self.hosts[index].shut_down(self.now + self.behaviour.reboot);
            self.stop(Actor::Agent(index));
        }
    }

    pub(crate) fn reaches_api(&self, actor: Actor) -> bool {
        match actor {
            Actor::User => true,
            Actor::Agent(index) => !self.is_down && !self.hosts[index].is_offline(),
            _ => !self.is_down,
        }
    }

    /// Makes a request of the API server, tells the watches and has the result audited.
    pub fn request(&mut self, actor: Actor, mut request: Request, delivery: Delivery) -> Answer {
        if actor.is_ours() {
            self.writes += 1;
        }
        if !self.gets_through(actor, delivery) {
            self.trace_request(actor, &request, "is lost");
            return Err(Refusal::Silence);
        }
        if delivery == Delivery::Overtaken {
            self.overtake(&request);
        }
        if let Request::Patch(kind, _, Part::Object, patch) = &mut request
            && actor.is_ours()
            && self.undone == Some(*kind)
        {
            let version = patch["metadata"].get("resourceVersion");
            *patch = version.map_or(
                json!({}),
                |version| json!({"metadata": {"resourceVersion": version}}),
            );
            self.counters.count("faults", "write that a webhook undoes");
        }
        let answer = self.api.serve(&request, self.now);
        if actor.is_ours() {
            self.count_answer(&answer);
        }
        match (self.api.transition.take(), &answer) {
            (Some(transition), _) => {
                self.trace_transition(actor, &transition);
                self.has_garbage |= transition.is_gone || transition.before.is_none();
                self.announce(&transition);
                self.audit_write(actor, &transition);
            }
            (None, Ok(_)) => self.trace_request(actor, &request, "changes nothing"),
            (None, Err(refusal)) => self.trace_request(actor, &request, refusal),
        }
        if let Some(transcript) = &mut self.transcript {
            transcript.push((request, answer.clone()));
        }
        if self.comes_back(actor, delivery) {
            answer
        } else {
            Err(Refusal::Silence)
        }
    }

    /// To ask again for an eviction is the only way to learn that its budget allows it.
    fn count_answer(&mut self, answer: &Answer) {
        if answer.as_ref().err() != Some(&Refusal::Guarded) {
            self.last_change = self.now;
        }
        let what = match answer {
            Ok(_) => "stored",
            Err(Refusal::Conflict) => "conflict",
            Err(Refusal::Guarded) => "eviction refused",
            Err(_) => "object gone",
        };
        self.counters.count("writes", what);
    }

    /// A user's request.
    pub fn ask(&mut self, request: Request) -> Answer {
        self.request(Actor::User, request, Delivery::Fine)
    }

    /// A user creates an object or, if it exists, replaces it.
    pub fn apply(&mut self, kind: Kind, mut object: Value) -> Answer {
        let name = crate::api::text(&object["metadata"]["name"]);
        let Some(old) = self.api.get(kind, name) else {
            return self.ask(Request::Create(kind, object));
        };
        object["metadata"]["resourceVersion"] = json!(old.meta("resourceVersion"));
        self.ask(Request::Replace(kind, Part::Object, object))
    }

    /// A user patches an object's metadata or spec.
    pub fn patch(&mut self, kind: Kind, name: &str, patch: Value) -> Answer {
        self.ask(Request::Patch(kind, name.into(), Part::Object, patch))
    }

    /// A user deletes an object.
    pub fn delete(&mut self, kind: Kind, name: &str) -> Answer {
        self.ask(Request::Delete(kind, name.into(), Value::Null))
    }

    pub(crate) fn violate(&mut self, invariant: Invariant, how: impl Into<String>) {
        if self.violation.is_none() {
            let how = how.into();
            self.trace('!', || format!("{invariant}: {how}"));
            self.violation = Some(Violation { invariant, how });
        }
    }

    /// The same for two worlds that differ only in the values of their versions and times, and in
    /// what they have counted.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut print = Fingerprint::at(self.now);
        let outlines = self
            .api
            .all()
            .filter_map(|object| object.derive(|| Some(Outline::of(object))));
        outlines.for_each(|outline: Rc<Outline>| print.add(&outline));
        self.hosts.iter().for_each(|host| print.add(host.outline()));
        self.processes
            .values()
            .for_each(|process| print.add(process.outline()));
        for part in [
            self.cloud.outline(),
            self.pending_calls.outline(),
            self.audit.outline(),
        ] {
            print.add(part);
        }
        let ready = Vec::from_iter(self.actors().filter(|actor| self.is_ready(*actor)));
        print.add(&Outline::of(&(self.is_down, ready)));
        print.finish()
    }
}
