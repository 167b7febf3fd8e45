//! Everything that there is, and whose turn it can be.
//!
//! Nothing happens in a world but by a call, so the caller chooses the order of all events.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use millwright_plan::cluster::Event;
use millwright_plan::machine::Part;
use serde_json::{Value, json};

use crate::api::{Answer, Api, Kind, Refusal, Request};
use crate::audit::Audit;
use crate::cloud::Cloud;
use crate::host::{Host, Power};
use crate::process::{Flight, Process};
use crate::shared::{Fingerprint, Outline};
use crate::{Fate, Flaw, Promise, Shared, Violation};

/// A Tuesday, 2030-01-01, at midnight UTC.
pub(crate) const START: Timestamp = Timestamp::constant(1_893_456_000, 0);
/// Far more rounds at one instant than the largest scenario needs.
const MOST_ROUNDS: usize = 2000;

/// Something that acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Actor {
    /// The controller's loop for generated configs.
    Settings,
    /// The controller's loop for pools.
    Pools,
    /// The controller's loop for sets, health checks and links.
    Fleet,
    /// A provider's loop.
    Provider,
    /// The agent of a host.
    Agent(usize),
    /// A host with its kubelet, and what Kubernetes does for its Node and its pods.
    Host(usize),
    /// The cloud, which answers the provider's calls.
    Cloud,
    /// Kubernetes' garbage collectors.
    Collector,
    /// An administrator.
    User,
}

impl Actor {
    /// The loops that run once in a cluster.
    pub const LOOPS: [Self; 4] = [Self::Settings, Self::Pools, Self::Fleet, Self::Provider];

    /// Whether it is a part of millwright.
    pub(crate) fn is_ours(self) -> bool {
        Self::LOOPS.contains(&self) || matches!(self, Self::Agent(_))
    }
}

/// How the things behave that are not millwright.
#[derive(Clone, Debug, Default)]
pub struct Nature {
    /// How long a reboot takes.
    pub reboot: SignedDuration,
    /// How long a kubelet is silent before its Node says so. `None` is for ever.
    pub silence: Option<SignedDuration>,
    /// Whether a pod starts on every node that can take one and has none.
    pub workload: bool,
    /// Whether instances fail to become Nodes.
    pub is_barren: bool,
    /// Whether machines have agents.
    pub agents: bool,
    /// How often the provider lists its instances at rest, if not as often as it does by default.
    pub poll: Option<SignedDuration>,
}

/// How often each kind of thing has happened.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally(pub BTreeMap<(&'static str, &'static str), u64>);

impl Tally {
    pub(crate) fn count(&mut self, group: &'static str, what: &'static str) {
        *self.0.entry((group, what)).or_default() += 1;
    }

    /// One count.
    pub fn get(&self, group: &'static str, what: &'static str) -> u64 {
        self.0.get(&(group, what)).copied().unwrap_or_default()
    }

    /// Adds another's counts.
    pub fn add(&mut self, other: &Self) {
        for (key, count) in &other.0 {
            *self.0.entry(*key).or_default() += count;
        }
    }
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
    pub nature: Nature,
    /// The kinds of the requests for remediation that exist.
    pub remediations: BTreeSet<String>,
    /// How many writes millwright has sent to the API server, whatever came of them.
    pub writes: usize,
    /// The Events that it has published.
    pub events: Vec<Event>,
    /// What has happened.
    pub tally: Tally,
    /// The first promise that was broken.
    pub violation: Option<Violation>,
    /// Every request that has reached the API server, and its answer, unless this is `None`.
    pub tape: Option<Vec<(Request, Answer)>>,
    pub(crate) hosts: Vec<Shared<Host>>,
    pub(crate) processes: BTreeMap<Actor, Shared<Process>>,
    pub(crate) flights: Shared<Vec<Flight>>,
    /// Whether nobody but users can reach the API server.
    pub(crate) is_down: bool,
    /// Whether the garbage collectors have something to look at.
    pub(crate) has_litter: bool,
    pub(crate) flaw: Option<Flaw>,
    pub(crate) audit: Shared<Audit>,
    /// When millwright last wrote, launched, terminated or rebooted anything.
    pub(crate) last_stir: Timestamp,
    pub(crate) log: Option<Vec<String>>,
}

impl World {
    /// An empty cluster, in which nothing runs.
    pub fn new(nature: Nature) -> Self {
        Self {
            now: START,
            api: Api::default(),
            cloud: Shared::default(),
            nature,
            remediations: BTreeSet::new(),
            writes: 0,
            events: Vec::new(),
            tally: Tally::default(),
            violation: None,
            tape: None,
            hosts: Vec::new(),
            processes: BTreeMap::new(),
            flights: Shared::default(),
            is_down: false,
            has_litter: false,
            flaw: None,
            audit: Shared::default(),
            last_stir: START,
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
            self.hosts[index].shut_down(self.now + self.nature.reboot);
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
    pub fn request(&mut self, actor: Actor, request: Request, fate: Fate) -> Answer {
        if actor.is_ours() {
            self.writes += 1;
        }
        if !self.gets_through(actor, fate) {
            self.narrate_request(actor, &request, "is lost");
            return Err(Refusal::Silence);
        }
        if fate == Fate::Overtaken {
            self.overtake(&request);
        }
        let answer = self.api.serve(&request, self.now);
        if actor.is_ours() {
            self.count_answer(&answer);
        }
        match (self.api.transition.take(), &answer) {
            (Some(transition), _) => {
                self.narrate_transition(actor, &transition);
                self.has_litter |= transition.is_gone || transition.before.is_none();
                self.announce(&transition);
                self.audit_write(actor, &transition);
            }
            (None, Ok(_)) => self.narrate_request(actor, &request, "changes nothing"),
            (None, Err(refusal)) => self.narrate_request(actor, &request, refusal),
        }
        if let Some(tape) = &mut self.tape {
            tape.push((request, answer.clone()));
        }
        if self.comes_back(actor, fate) {
            answer
        } else {
            Err(Refusal::Silence)
        }
    }

    /// To ask again for an eviction is the only way to learn that its budget allows it.
    fn count_answer(&mut self, answer: &Answer) {
        if answer.as_ref().err() != Some(&Refusal::Guarded) {
            self.last_stir = self.now;
        }
        let what = match answer {
            Ok(_) => "stored",
            Err(Refusal::Conflict) => "conflict",
            Err(Refusal::Guarded) => "eviction refused",
            Err(_) => "object gone",
        };
        self.tally.count("writes", what);
    }

    /// A user's request.
    pub fn ask(&mut self, request: Request) -> Answer {
        self.request(Actor::User, request, Fate::Fine)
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

    pub(crate) fn actors(&self) -> impl Iterator<Item = Actor> + use<> {
        let hosts = (0..self.hosts.len()).flat_map(|it| [Actor::Host(it), Actor::Agent(it)]);
        hosts
            .chain(Actor::LOOPS)
            .chain([Actor::Cloud, Actor::Collector])
    }

    /// Whether the actor has something to do at this instant.
    pub fn is_ready(&self, actor: Actor) -> bool {
        match actor {
            Actor::Host(index) => self.chore(index).is_some_and(|it| it.0 <= self.now),
            Actor::Cloud => !self.flights.is_empty(),
            Actor::Collector => self.has_litter && !self.is_down,
            _ => self
                .processes
                .get(&actor)
                .is_some_and(|it| it.is_ready(self.reaches_api(actor), self.now)),
        }
    }

    /// The actor's next step: a loop makes one request of its plan or, having none, hears all of its
    /// news and plans. `pick` chooses among requests that are under way together.
    pub(crate) fn step(&mut self, actor: Actor, pick: usize, fate: Fate) {
        match actor {
            Actor::Host(index) => self.do_chore(index),
            Actor::Cloud => self.land(pick, fate),
            Actor::Collector => self.collect(),
            _ if self.pending(actor) > 0 => self.send(actor, pick, fate),
            _ => self.look(actor, usize::MAX),
        }
    }

    /// One pass of an actor, with no fault. Returns whether it had anything to do.
    pub fn turn(&mut self, actor: Actor) -> bool {
        let is_ready = self.is_ready(actor);
        if is_ready {
            self.step(actor, 0, Fate::Fine);
            while self.pending(actor) > 0 {
                self.step(actor, 0, Fate::Fine);
            }
        }
        is_ready
    }

    /// Lets everybody take turns until nobody has anything to do at this instant.
    pub(crate) fn settle(&mut self) {
        for _ in 0..MOST_ROUNDS {
            let turns = self.actors().filter(|it| self.turn(*it)).count();
            if turns == 0 || self.violation.is_some() {
                return;
            }
        }
        self.violate(Promise::Rest, "the planners act without end at one instant");
    }

    /// When somebody next has something to do, if nothing happens until then.
    pub(crate) fn next_wake(&self) -> Option<Timestamp> {
        let loops = self.processes.values().filter_map(|it| it.wake);
        let hosts = (0..self.hosts.len()).filter_map(|it| Some(self.chore(it)?.0));
        loops.chain(hosts).filter(|it| *it > self.now).min()
    }

    /// Lets so much time pass, in which everybody acts at once and no new fault comes.
    pub fn pass(&mut self, time: SignedDuration) {
        let end = self.now + time;
        self.settle();
        while self.now < end && self.violation.is_none() {
            self.now = self.next_wake().map_or(end, |it| it.min(end));
            self.settle();
        }
    }

    pub(crate) fn violate(&mut self, promise: Promise, how: impl Into<String>) {
        if self.violation.is_none() {
            let how = how.into();
            self.narrate('!', || format!("{promise}: {how}"));
            self.violation = Some(Violation { promise, how });
        }
    }

    /// The same for two worlds that differ only in the values of their versions and times, and in
    /// what they have counted.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut print = Fingerprint::at(self.now);
        let outlines = self
            .api
            .all()
            .filter_map(|it| it.derive(|| Some(Outline::of(it))));
        outlines.for_each(|it: Rc<Outline>| print.add(&it));
        self.hosts.iter().for_each(|it| print.add(it.outline()));
        self.processes
            .values()
            .for_each(|it| print.add(it.outline()));
        for part in [
            self.cloud.outline(),
            self.flights.outline(),
            self.audit.outline(),
        ] {
            print.add(part);
        }
        let ready = Vec::from_iter(self.actors().filter(|it| self.is_ready(*it)));
        print.add(&Outline::of(&(self.is_down, ready)));
        print.finish()
    }
}
