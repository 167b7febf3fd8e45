//! Observe, plan, apply: the one loop that runs every controller.
//!
//! It takes in each watch event and each reply as it comes, and plans again while requests are in
//! flight, so a slow request holds up nothing else. A new plan replaces the steps of the last that
//! have yet to be sent.

mod events;
mod pace;
mod send;
#[cfg(test)]
mod tests;
mod watches;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;

use futures::future::BoxFuture;
use futures::stream::{BoxStream, FuturesUnordered, SelectAll};
use futures::{FutureExt, Stream, StreamExt};
use jiff::Timestamp;
use kube::Client;
use millwright_api::kinds::Kind;
use millwright_api::text::printable;
use millwright_reconcile::{
    Call, Controller, Gauge, Reconciler, Reply, ResourceKind, Step, WatchEvent, WatchId,
};
use prometheus_client::metrics::counter::Counter;
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use self::events::log_change;
use self::pace::Pace;
pub use self::send::send;
use self::watches::{Boundary, Watches};
use crate::client::woken;
use crate::metrics::{self, Scrape, Scrapes};
use crate::watch;

/// Requests in flight at once for each kind, so that evictions that hang leave room for the rest.
const CONCURRENCY: usize = 8;

static FINDINGS: Gauge = Gauge::new(
    "millwright_findings",
    "Faults that are reported only in the log",
);

type CallReply<C> = <<C as Controller>::Call as Call>::Reply;
type Caller<C> = Box<dyn Fn(&<C as Controller>::Call) -> BoxFuture<'static, CallReply<C>> + Send>;
type Input<C> = Box<dyn FnOnce(&mut C, Timestamp) -> bool + Send>;

/// The steps for one kind.
#[derive(Default)]
struct Queue {
    unsent: VecDeque<Step>,
    in_flight: usize,
}

/// Runs a controller against a cluster.
pub struct Executor<C: Controller> {
    client: Client,
    reconciler: Reconciler<C>,
    watches: Watches,
    inputs: SelectAll<BoxStream<'static, Input<C>>>,
    after_plan: Box<dyn FnMut(&C) + Send>,
    queues: BTreeMap<ResourceKind, Queue>,
    requests: FuturesUnordered<BoxFuture<'static, (Step, Reply)>>,
    publishing: FuturesUnordered<BoxFuture<'static, ()>>,
    caller: Caller<C>,
    calls: JoinSet<(C::Call, CallReply<C>)>,
    /// Whether anything has changed since the last plan.
    is_due: bool,
    /// No plan is made before this, unless a change is urgent.
    rest_ends: Instant,
    wake: Option<Timestamp>,
    pace: Pace,
    findings: BTreeSet<String>,
    plans: Counter,
    event_counters: BTreeMap<Kind, Counter>,
}

impl<C: Controller<Call = Infallible>> Executor<C> {
    /// For a controller that talks only to the API server.
    pub fn new(client: Client, controller: C) -> Self {
        Self::with_calls(client, controller, |_| std::future::pending())
    }
}

impl<C: Controller> Executor<C> {
    /// For a controller whose calls `caller` makes. Each runs in a task of its own, and must end.
    pub fn with_calls<F: Future<Output = CallReply<C>> + Send + 'static>(
        client: Client,
        controller: C,
        caller: impl Fn(&C::Call) -> F + Send + 'static,
    ) -> Self {
        let labels = [("loop", C::NAME)];
        Self {
            client,
            reconciler: Reconciler::new(controller),
            watches: Watches::default(),
            inputs: SelectAll::new(),
            after_plan: Box::new(|_| {}),
            queues: BTreeMap::new(),
            requests: FuturesUnordered::new(),
            publishing: FuturesUnordered::new(),
            caller: Box::new(move |call| caller(call).boxed()),
            calls: JoinSet::new(),
            is_due: true,
            rest_ends: Instant::now(),
            wake: None,
            pace: Pace::default(),
            findings: BTreeSet::new(),
            event_counters: BTreeMap::new(),
            plans: metrics::counter("millwright_plans", "Plans that were made", &labels),
        }
    }

    /// Feeds the controller something that is not in the cluster, such as another controller's
    /// result. `observe` returns whether the plan could change.
    pub fn inputs<T: Send + 'static>(
        mut self,
        inputs: impl Stream<Item = T> + Send + 'static,
        observe: fn(&mut C, T, Timestamp) -> bool,
    ) -> Self {
        let inputs = inputs.map(move |input| -> Input<C> {
            Box::new(move |controller, now| observe(controller, input, now))
        });
        self.inputs.push(inputs.boxed());
        self
    }

    /// Shows the controller to `inspect` after each plan.
    pub fn after_plan(mut self, inspect: impl FnMut(&C) + Send + 'static) -> Self {
        self.after_plan = Box::new(inspect);
        self
    }

    /// Counts the watch events of a kind.
    pub fn count_events(mut self, kind: Kind, counter: Counter) -> Self {
        self.event_counters.insert(kind, counter);
        self
    }

    /// Runs for ever. It may be dropped at any moment.
    pub async fn run(mut self) -> Infallible {
        let mut scrapes = Scrapes::join();
        loop {
            if self.is_due && self.rest_ends <= Instant::now() {
                while let Some((watch, event)) = self.watches.next().now_or_never() {
                    self.observe(&watch, event);
                }
                self.plan();
            }
            self.send_steps();
            self.resume_watches();
            tokio::select! {
                Some((step, reply)) = self.requests.next() => self.finish(step, reply),
                (watch, event) = self.watches.next() => self.observe(&watch, event),
                Some(input) = self.inputs.next() => {
                    self.is_due |= input(&mut self.reconciler.controller, Timestamp::now());
                }
                Some(Ok((call, reply))) = self.calls.join_next() => self.finish_call(&call, reply),
                Some(()) = self.publishing.next() => {}
                scrape = scrapes.next() => self.answer(scrape),
                () = woken(self.wake), if !self.is_due => self.is_due = true,
                () = tokio::time::sleep_until(self.rest_ends), if self.is_due => {}
            }
        }
    }

    fn observe(&mut self, watch: &WatchId, event: WatchEvent<Value>) {
        if let Some(counter) = self.event_counters.get(&watch.kind) {
            counter.inc();
        }
        let declaration = self.reconciler.declaration(watch);
        let is_urgent = declaration.is_urgent;
        let is_listed = matches!(event, WatchEvent::Listed);
        let event = event.and_then(|object| declaration.project(&object));
        let matters = self.reconciler.observe(watch, event, Timestamp::now());
        // The next plan decides whether a watch that has been listed goes on.
        self.is_due |= matters || is_listed;
        if matters && is_urgent {
            self.drop_unsent();
            self.rest_ends = self
                .rest_ends
                .min(Instant::now() + self.pace.shortest_rest());
        }
    }

    fn drop_unsent(&mut self) {
        for queue in self.queues.values_mut() {
            queue.unsent.clear();
        }
    }

    fn plan(&mut self) {
        self.drop_unsent();
        let (start, now) = (Instant::now(), Timestamp::now());
        let plan = self.reconciler.plan(now);
        let cost = start.elapsed();
        let steps = plan.steps.len();
        tracing::trace!("{}: planned {steps} steps in {cost:?}", C::NAME);
        self.plans.inc();
        self.rest_ends = Instant::now() + self.pace.rest_after(cost);
        self.wake = plan.wake;
        // A call that has begun changes what there is to report, and when.
        self.is_due = !plan.calls.is_empty();
        (self.after_plan)(&self.reconciler.controller);

        for finding in plan.findings.difference(&self.findings) {
            tracing::warn!("{}", printable(finding));
        }
        if !plan.is_partial {
            self.findings.clear();
        }
        self.findings.extend(plan.findings);

        let (client, reconciler) = (&self.client, &self.reconciler);
        self.watches.keep_only(reconciler.watches(), |watch| {
            watch::declared(client, reconciler.declaration(watch), &watch.scope)
        });
        self.watches
            .resume(|_, boundary| matches!(boundary, Boundary::AfterList));
        for call in plan.calls {
            self.reconciler.controller.begin_call(&call, now);
            let reply = (self.caller)(&call);
            self.calls.spawn(async { (call, reply.await) });
        }
        for step in plan.steps {
            let queue = self.queues.entry(step.request.object.kind.clone());
            queue.or_default().unsent.push_back(step);
        }
    }

    /// A list waits for the replies to the writes of its kind, which it could otherwise undo in the
    /// store. An on-demand watch that has been listed waits for the next plan, which may find that
    /// the list was enough.
    fn resume_watches(&mut self) {
        let reconciler = &mut self.reconciler;
        self.watches.resume(|watch, boundary| match boundary {
            // Another node's evictions may never pause, and their replies enter no store.
            Boundary::BeforeList if watch.kind == Kind::Pod => true,
            Boundary::BeforeList => !reconciler.is_writing(watch.kind),
            Boundary::AfterList => reconciler.declaration(watch).scope.is_some(),
        });
    }

    fn send_steps(&mut self) {
        for queue in self.queues.values_mut() {
            while queue.in_flight < CONCURRENCY
                && let Some(step) = queue.unsent.pop_front()
            {
                queue.in_flight += 1;
                self.reconciler.begin(&step.request, Timestamp::now());
                let client = self.client.clone();
                self.requests.push(Box::pin(async move {
                    let reply = send(&client, &step.request).await;
                    (step, reply)
                }));
            }
        }
    }

    fn finish(&mut self, step: Step, reply: Reply) {
        let request = &step.request;
        if let Some(queue) = self.queues.get_mut(&request.object.kind) {
            queue.in_flight -= 1;
        }
        self.is_due = true;
        let finished = self.reconciler.finish(request, reply, Timestamp::now());
        match (finished.new_error, &step.log) {
            (Some(error), _) => {
                let line = format!("cannot {request}: {error}");
                tracing::warn!("{}", printable(&line));
                // A controller may report it as a finding too, which is not logged again.
                self.findings.insert(line);
            }
            (None, Some(line)) if finished.is_success => tracing::info!("{}", printable(line)),
            _ => tracing::debug!("{request}"),
        }
        if finished.is_success && !step.events.is_empty() {
            let client = self.client.clone();
            self.publishing.push(Box::pin(async move {
                for event in &step.events {
                    events::publish(&client, event).await;
                }
            }));
        }
    }

    fn finish_call(&mut self, call: &C::Call, reply: CallReply<C>) {
        self.is_due = true;
        let controller = &mut self.reconciler.controller;
        if let Some(warning) = controller.record_call(call, reply, Timestamp::now()) {
            tracing::warn!("{}", printable(&warning));
        }
    }

    fn answer(&self, scrape: Scrape) {
        let mut readings = self.reconciler.controller.gauges(Timestamp::now());
        readings.push(FINDINGS.reads(&[("loop", C::NAME)], self.findings.len() as f64));
        scrape.answer(readings);
    }
}
