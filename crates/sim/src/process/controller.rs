//! A controller in the model. It runs on the product's [`Reconciler`], so only the way of its
//! requests to the API server is simulated.

use jiff::Timestamp;
use millwright_controllers::machine::MachineController;
use millwright_controllers::machine_api::MachineApiController;
use millwright_controllers::pool;
use millwright_controllers::settings::{Gate, SettingsController};
use millwright_reconcile::{
    Controller, Reconciler, Reply, Request, ResourceKind, Step, Verb, WatchEvent,
};
use serde_json::{Value, json};

use super::watch::{Event, QueuedEvent, Watches};
use super::{Program, Task};
use crate::api::{self, Kind, Part, Refusal};
use crate::{Actor, Delivery, World};

/// A controller that is running.
#[derive(Clone, Debug)]
pub(super) enum Running {
    Settings(Box<Reconciler<SettingsController>>),
    Pools(Box<Reconciler<pool::Snapshot>>),
    MachineApi(Box<Reconciler<MachineApiController>>),
    Provider(Box<Reconciler<MachineController>>),
}

/// Evaluates an expression with the reconciler, whichever controller it has.
macro_rules! with_reconciler {
    ($running:expr, |$reconciler:ident| $body:expr) => {
        match $running {
            Running::Settings($reconciler) => $body,
            Running::Pools($reconciler) => $body,
            Running::MachineApi($reconciler) => $body,
            Running::Provider($reconciler) => $body,
        }
    };
}

/// A call of a plan, as the model makes it.
pub(super) trait IntoTask {
    fn into_task(self) -> Task;
}

impl IntoTask for std::convert::Infallible {
    fn into_task(self) -> Task {
        match self {}
    }
}

impl IntoTask for pool::PrometheusQuery {
    fn into_task(self) -> Task {
        Task::Query(self)
    }
}

/// A request that has been sent, and has yet to be answered.
#[derive(Clone, Debug)]
pub(super) struct Delayed {
    step: Step,
    /// `None` until it has reached the API server.
    reply: Option<Reply>,
}

impl Running {
    pub(super) fn observe(&mut self, next: &QueuedEvent, now: Timestamp) -> bool {
        let Some(watch) = &next.watch.id else {
            return false;
        };
        with_reconciler!(self, |reconciler| {
            let event = match &next.event {
                Event::Listing => WatchEvent::Listing,
                Event::Put(object) => object.project(reconciler.declaration(watch)),
                Event::Removed(key) => WatchEvent::Removed(key.clone()),
                Event::Listed => WatchEvent::Listed,
                Event::NotServed => WatchEvent::NotServed,
            };
            reconciler.observe(watch, event, now)
        })
    }

    /// What it hands to the pool controller, if it is the settings controller.
    pub(super) fn gate(&self) -> Option<&Gate> {
        match self {
            Self::Settings(reconciler) => Some(reconciler.controller.gate()),
            _ => None,
        }
    }

    /// Has the watches that the controller wants, and no others.
    pub(super) fn update_watches(&self, watches: &mut Watches) {
        with_reconciler!(self, |reconciler| watches.keep_only(reconciler.watches()));
    }

    /// Returns the controller's name, the tasks of its plan, and its wake-up.
    pub(super) fn plan(&mut self, now: Timestamp) -> (&'static str, Vec<Task>, Option<Timestamp>) {
        with_reconciler!(self, |reconciler| plan(reconciler, now))
    }
}

fn plan<C: Controller<Call: IntoTask>>(
    reconciler: &mut Reconciler<C>,
    now: Timestamp,
) -> (&'static str, Vec<Task>, Option<Timestamp>) {
    let plan = reconciler.plan(now);
    let calls = plan.calls.into_iter().map(IntoTask::into_task);
    let tasks = calls.chain(plan.steps.into_iter().map(Task::Request));
    (C::NAME, tasks.collect(), plan.wake)
}

impl World {
    fn running(&mut self, actor: Actor) -> Option<&mut Running> {
        match self.program(actor)? {
            Program::Controller(running) => Some(running),
            _ => None,
        }
    }

    /// A controller sends a request. Unless that is delayed, it gets the reply at once.
    pub(super) fn send_request(&mut self, actor: Actor, step: Step, delivery: Delivery) {
        let now = self.now;
        if let Some(running) = self.running(actor) {
            with_reconciler!(running, |reconciler| reconciler.begin(&step.request, now));
        }
        let reply =
            (delivery != Delivery::RequestDelayed).then(|| self.serve(actor, &step, delivery));
        match (reply, delivery) {
            (Some(reply), delivery) if delivery != Delivery::ReplyDelayed => {
                self.finish(actor, step, reply)
            }
            (reply, _) => {
                self.note_fault("plan with a request in flight", actor);
                if let Some(process) = self.processes.get_mut(&actor) {
                    if let ResourceKind::Registered(kind) = step.request.object.kind {
                        process.watches.writing.insert(kind);
                    }
                    process.delayed.push(Delayed { step, reply });
                }
            }
        }
    }

    /// The delayed requests of a controller arrive, and are answered.
    pub(crate) fn deliver(&mut self, actor: Actor) {
        let process = self.processes.get_mut(&actor);
        let Some(process) = process.filter(|process| !process.delayed.is_empty()) else {
            return;
        };
        process.is_due = true;
        process.watches.writing.clear();
        for Delayed { step, reply } in std::mem::take(&mut process.delayed) {
            let reply = reply.unwrap_or_else(|| self.serve(actor, &step, Delivery::Fine));
            self.finish(actor, step, reply);
        }
    }

    /// The controllers that have delayed requests.
    pub(crate) fn delayed(&self) -> impl Iterator<Item = Actor> {
        let processes = self.processes.iter();
        let waiting = processes.filter(|(_, process)| !process.delayed.is_empty());
        waiting.map(|(actor, _)| *actor)
    }

    fn finish(&mut self, actor: Actor, step: Step, reply: Reply) {
        let now = self.now;
        let finished = self.running(actor).map(|running| {
            with_reconciler!(running, |reconciler| {
                reconciler.finish(&step.request, reply, now)
            })
        });
        if finished.is_some_and(|finished| finished.is_success) {
            self.events.extend(step.events);
        }
    }

    pub(super) fn serve(&mut self, actor: Actor, step: &Step, delivery: Delivery) -> Reply {
        self.audit_step(step, delivery);
        let request = &step.request;
        let ResourceKind::Registered(kind) = request.object.kind else {
            return self.serve_remediation(actor, request, delivery);
        };
        let (name, payload) = (request.object.name.clone(), request.payload());
        let part = request.subresource.map_or(Part::Object, |_| Part::Status);
        let write = match request.verb {
            Verb::Get => {
                self.read(actor, delivery)?;
                let object = self.api.get(kind, &name).ok_or(Refusal::NotFound)?;
                return Ok(object.json.clone());
            }
            Verb::ListMetadata => {
                self.read(actor, delivery)?;
                let objects = self.api.list(kind);
                let items = objects.map(|object| json!({"metadata": object.json["metadata"]}));
                return Ok(json!({"items": Value::from_iter(items)}));
            }
            Verb::Create => api::Request::Create(kind, payload),
            Verb::Apply { .. } if self.api.get(kind, &name).is_none() => {
                api::Request::Create(kind, payload)
            }
            Verb::Update => api::Request::Replace(kind, part, payload),
            Verb::Patch | Verb::Apply { .. } => api::Request::Patch(kind, name, part, payload),
            Verb::Delete => api::Request::Delete(kind, name, payload),
            Verb::Evict => api::Request::Evict(name, request.object.uid.clone()),
        };
        Ok(match self.request(actor, write, delivery)? {
            Some(mut object) => {
                self.flaw.inspect(|flaw| flaw.misread(actor, &mut object));
                object.json.clone()
            }
            None => json!({"kind": "Status"}),
        })
    }

    /// The kinds that only users name are those of external remediation. Every template exists,
    /// and of a request for remediation the model keeps only the kind.
    fn serve_remediation(&mut self, actor: Actor, request: &Request, delivery: Delivery) -> Reply {
        self.writes += usize::from(!request.is_read());
        self.read(actor, delivery)?;
        let kind = request.object.kind.name();
        match request.verb {
            Verb::Create if !self.remediations.insert(kind.into()) => Err(Refusal::Conflict.into()),
            Verb::Delete if !self.remediations.remove(kind) => Err(Refusal::NotFound.into()),
            Verb::Get => Ok(json!({"spec": {"template": {"spec": {}}}})),
            _ => Ok(request.body.clone()),
        }
    }

    /// Whether the request changes nothing, as long as nothing else changes.
    pub(crate) fn only_asks(&self, request: &Request) -> bool {
        let pod = self.api.get(Kind::Pod, &request.object.name);
        request.is_read()
            || (request.verb == Verb::Evict && pod.is_some_and(|pod| api::is_guarded(pod)))
    }
}
