//! millwright's loops: each shipped planner, with the watches and the requests around it.
//!
//! They keep the rules of the real loops. A planner runs only when an event or its own wake-up calls
//! for it, and goes on observing and planning while a request is delayed.

mod agent;
mod calls;
mod controller;
mod watch;

use std::collections::{BTreeSet, VecDeque};

use jiff::Timestamp;
use millwright_controllers::machine::{CloudCall, CloudReply, MachineController};
use millwright_controllers::machine_api::MachineApiController;
use millwright_controllers::settings::{Gate, SettingsController};
use millwright_controllers::{machine, pool};
use millwright_reconcile::{Controller, Reconciler, Step};

pub(crate) use self::calls::PendingCall;
use self::controller::{Delayed, Running};
use self::watch::{QueuedEvent, Watches};
use crate::api::Kind;
use crate::cloud::Toy;
use crate::{Actor, Delivery, World};

#[derive(Clone, Debug)]
enum Program {
    Controller(Running),
    Agent(Box<millwright_controllers::agent::Snapshot>),
}

/// One step of a plan.
#[derive(Clone, Debug)]
pub(crate) enum Task {
    Request(Step),
    Call(Box<CloudCall>),
    Query(pool::PrometheusQuery),
    Agent(millwright_controllers::agent::Action),
}

/// One loop that is running.
#[derive(Clone, Debug)]
pub(crate) struct Process {
    program: Program,
    watches: Watches,
    /// The steps of the last plan that have yet to be taken.
    batch: VecDeque<Task>,
    delayed: Vec<Delayed>,
    /// What the settings loop has to tell the pools' loop.
    gate: Option<Gate>,
    /// The cloud's answers that the provider's loop has yet to take in.
    replies: Vec<(CloudCall, CloudReply)>,
    /// Whether it has a session, which only an agent can lose.
    is_connected: bool,
    /// Whether it is to plan, even with no event.
    pub(crate) is_due: bool,
    pub(crate) wake: Option<Timestamp>,
    /// After catching up, if that found steps to take: whether they are all polls.
    pub(crate) only_polls: Option<bool>,
}

impl Process {
    pub(crate) fn is_ready(&self, reaches_api: bool, now: Timestamp) -> bool {
        self.is_due
            || self.wake.is_some_and(|wake| wake <= now)
            || !self.batch.is_empty()
            || self.has_events(reaches_api)
    }

    fn has_events(&self, reaches_api: bool) -> bool {
        let is_agent = matches!(self.program, Program::Agent(_));
        !(self.replies.is_empty() && self.gate.is_none())
            || (is_agent && self.is_connected != reaches_api)
            || (reaches_api && self.watches.has_events())
    }

    fn observe(&mut self, next: &QueuedEvent, now: Timestamp) -> bool {
        match &mut self.program {
            Program::Controller(running) => running.observe(next, now),
            Program::Agent(snapshot) => {
                snapshot.observe(next.update::<k8s_openapi::api::core::v1::Node, _>());
                true
            }
        }
    }
}

impl World {
    /// Starts a loop that knows nothing, in the place of one that may be running.
    pub fn start(&mut self, actor: Actor) {
        self.stop(actor);
        let mut watches = Watches::default();
        let program = match actor {
            Actor::Settings => {
                let templates = crate::release::TEMPLATES
                    .clone()
                    .filter(|_| self.behaviour.templates);
                let settings = Reconciler::new(SettingsController::new(templates, None));
                Program::Controller(Running::Settings(settings.into()))
            }
            Actor::Pools => {
                let mut pools = pool::Snapshot::new(pool::Settings {
                    stores_records: !self.behaviour.skips_pool_records,
                    lease_period: self.behaviour.lease_period,
                    ..pool::Settings::default()
                });
                if self.processes.contains_key(&Actor::Settings) {
                    pools.observe_gate(Gate::default(), self.now);
                }
                let running = Running::Pools(Reconciler::new(pools).into());
                Program::Controller(running)
            }
            Actor::MachineApi => {
                let controller = Reconciler::new(MachineApiController::default());
                Program::Controller(Running::MachineApi(controller.into()))
            }
            Actor::Provider => {
                let mut settings = machine::Settings::default();
                settings.poll = self.behaviour.poll.unwrap_or(settings.poll);
                let controller = Reconciler::new(MachineController::new(&Toy, settings, self.now));
                Program::Controller(Running::Provider(controller.into()))
            }
            Actor::Agent(index) => {
                let host = &self.hosts[index];
                watches.open(Kind::Node, Some(&host.name));
                let snapshot = millwright_controllers::agent::Snapshot::new(host.disk.clone());
                Program::Agent(snapshot.into())
            }
            _ => return,
        };

        if let Program::Controller(running) = &program {
            running.update_watches(&mut watches);
        }
        let process = Process {
            program,
            watches,
            batch: VecDeque::new(),
            delayed: Vec::new(),
            gate: None,
            replies: Vec::new(),
            is_connected: true,
            is_due: true,
            wake: None,
            only_polls: None,
        };
        self.processes.insert(actor, process.into());
    }

    /// Ends a loop at once. Its calls to the cloud still arrive there.
    pub fn stop(&mut self, actor: Actor) {
        self.processes.remove(&actor);
        if actor == Actor::Provider && !self.pending_calls.is_empty() {
            self.pending_calls
                .iter_mut()
                .for_each(|pending| pending.is_awaited = false);
        }
    }

    /// How many steps of its last plan a loop has yet to take.
    pub fn pending(&self, actor: Actor) -> usize {
        self.processes
            .get(&actor)
            .map_or(0, |process| process.batch.len())
    }

    /// Lends a loop that is running. It gets no event of what happens meanwhile.
    fn with_process<T>(
        &mut self,
        actor: Actor,
        work: impl FnOnce(&mut Self, &mut Process) -> T,
    ) -> Option<T> {
        let mut process = self.processes.remove(&actor)?;
        let result = work(self, &mut process);
        self.processes.insert(actor, process);
        Some(result)
    }

    /// A loop that is between plans observes up to so many events, and plans if that calls for it.
    pub(crate) fn reconcile(&mut self, actor: Actor, most: usize) {
        self.with_process(actor, |world, process| {
            if let Some(tasks) = world.observe_and_plan(actor, process, most) {
                world.begin(process, tasks);
            }
        });
    }

    /// Like [`Self::reconcile`], but a plan with steps is left to be made again.
    pub(crate) fn catch_up(&mut self, actor: Actor) {
        self.with_process(actor, |world, process| {
            let tasks = world
                .observe_and_plan(actor, process, usize::MAX)
                .filter(|tasks| !tasks.is_empty());
            process.only_polls = tasks.map(|tasks| tasks.iter().all(|task| world.is_poll(task)));
        });
    }

    pub(crate) fn needs_catching_up(&self, actor: Actor) -> bool {
        let process = self
            .processes
            .get(&actor)
            .filter(|process| process.batch.is_empty());
        process.is_some_and(|process| {
            process.has_events(self.reaches_api(actor))
                || (process.only_polls.is_none() && self.is_ready(actor))
        })
    }

    fn observe_and_plan(
        &mut self,
        actor: Actor,
        process: &mut Process,
        most: usize,
    ) -> Option<Vec<Task>> {
        if !process.batch.is_empty() {
            return None;
        }
        let (now, reaches_api) = (self.now, self.reaches_api(actor));
        let mut is_due = process.is_due || process.wake.is_some_and(|wake| wake <= now);
        if let Actor::Agent(index) = actor {
            is_due |= agent::observe_host(process, &self.hosts[index], reaches_api, now);
        }
        for _ in 0..if reaches_api { most } else { 0 } {
            let Some(next) = process.watches.next(&self.api) else {
                break;
            };
            is_due |= process.observe(&self.as_observed(actor, next), now);
        }
        if let Some(gate) = process.gate.take()
            && let Program::Controller(Running::Pools(pools)) = &mut process.program
        {
            is_due |= pools.controller.observe_gate(gate, now);
        }
        if let Program::Controller(Running::Provider(provider)) = &mut process.program {
            for (call, reply) in std::mem::take(&mut process.replies) {
                provider.controller.record_call(&call, reply, now);
                is_due = true;
            }
        }
        if process.watches.is_current() && process.delayed.is_empty() {
            self.audit_caught_up(actor);
        } else if is_due {
            self.counters.count("faults", "plan from a stale cache");
        }
        if !is_due {
            return None;
        }
        (process.is_due, process.only_polls) = (false, None);
        let mut tasks = self.plan(process);
        if let Some(flaw) = self.flaw {
            flaw.misplan(self, actor, &mut tasks, &mut process.wake);
        }
        process.is_due |= !tasks.is_empty();
        Some(tasks)
    }

    fn plan(&mut self, process: &mut Process) -> Vec<Task> {
        let (now, tasks, name);
        now = self.now;
        (name, (tasks, process.wake)) = match &mut process.program {
            Program::Controller(running) => {
                let before = running.gate().cloned();
                let (name, tasks, wake) = running.plan(now);
                if running.gate() != before.as_ref()
                    && let Some(pools) = self.processes.get_mut(&Actor::Pools)
                {
                    pools.gate = running.gate().cloned();
                }
                running.update_watches(&mut process.watches);
                (name, (tasks, wake))
            }
            Program::Agent(snapshot) => {
                let plan = millwright_controllers::agent::plan(snapshot, now);
                (
                    "agent",
                    (Vec::from_iter(plan.action.map(Task::Agent)), plan.wake),
                )
            }
        };
        self.counters.count("plans", name);
        tasks
    }

    fn begin(&mut self, process: &mut Process, tasks: Vec<Task>) {
        for task in tasks {
            match (task, &mut process.program) {
                (Task::Call(call), Program::Controller(Running::Provider(provider))) => {
                    provider.controller.begin_call(&call, self.now);
                    let pending = PendingCall::new(*call, self);
                    self.pending_calls.push(pending);
                }
                (Task::Query(query), Program::Controller(Running::Pools(pools))) => {
                    pools.controller.begin_call(&query, self.now);
                    pools
                        .controller
                        .record_call(&query, self.ask_prometheus(&query), self.now);
                }
                (task, _) => process.batch.push_back(task),
            }
        }
    }

    /// A loop takes one step of its plan, and gets its outcome.
    pub(crate) fn send(&mut self, actor: Actor, pick: usize, delivery: Delivery) {
        let next = |process: &mut Process| process.batch.remove(pick % process.batch.len().max(1));
        match self
            .processes
            .get_mut(&actor)
            .and_then(|process| next(process))
        {
            Some(Task::Request(step)) => self.send_request(actor, step, delivery),

            Some(Task::Agent(action)) => self.send_for_agent(actor, action, delivery),
            Some(Task::Call(_) | Task::Query(_)) | None => {}
        }
    }

    fn program(&mut self, actor: Actor) -> Option<&mut Program> {
        self.processes
            .get_mut(&actor)
            .map(|process| &mut process.program)
    }

    /// The kinds of which a loop gets no events for now.
    pub fn stalled(&mut self, actor: Actor) -> Option<&mut BTreeSet<Kind>> {
        self.processes
            .get_mut(&actor)
            .map(|process| &mut process.watches.stalled)
    }

    /// Each watch that is stalled.
    pub(crate) fn stalls(&self) -> impl Iterator<Item = (Actor, Kind)> {
        let loops = self.processes.iter();
        loops
            .flat_map(|(actor, process)| process.watches.stalled.iter().map(|kind| (*actor, *kind)))
    }

    /// The kinds that a loop watches.
    pub(crate) fn watched(&self, actor: Actor) -> impl Iterator<Item = Kind> {
        self.processes
            .get(&actor)
            .into_iter()
            .flat_map(|process| process.watches.kinds())
    }

    /// Each kind of which a loop has events to observe.
    pub(crate) fn undelivered(&self, actor: Actor) -> BTreeSet<Kind> {
        let process = self.processes.get(&actor).into_iter();
        process
            .flat_map(|process| process.watches.undelivered())
            .collect()
    }

    /// A watch loses what it has yet to deliver, and lists again. Returns how much it lost.
    pub fn relist(&mut self, actor: Actor, kind: Kind) -> usize {
        self.processes
            .get_mut(&actor)
            .map_or(0, |process| process.watches.relist(kind))
    }
}
