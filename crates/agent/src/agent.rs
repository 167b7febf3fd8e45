//! The loop: observe, plan, take one step. It goes on whether or not the cluster answers.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use jiff::{SignedDuration, Timestamp};
use millwright_api::change::Change;
use millwright_api::keys;
use millwright_api::resolution::QuerySubject;
use millwright_controllers::Node;
use millwright_controllers::agent::digest::Desired;
use millwright_controllers::agent::{self, Action, Failure, Outcome, Snapshot};
use millwright_host::Error;
use millwright_reconcile::{self as reconcile, RequestError, WatchEvent};
use millwright_render::Job;
use millwright_runtime::client::woken;
use millwright_runtime::health::Check;
use millwright_runtime::metrics;
use tokio::sync::watch::Sender;

use crate::checker::{Asked, Checker};
use crate::executor::{self, HostExecutor};
use crate::history::History;
use crate::pinned_images::Order;
use crate::reporter::Reporter;
use crate::session::{self, Session, SessionEvent};
use crate::watcher::Watcher;
use crate::{Options, clock, health, kubelet, routes, static_pods, values};

/// How often a machine whose state cannot be read is tried again.
const REOPEN_DELAY: Duration = Duration::from_secs(5);
/// A warning is given again only after it has been absent for this long.
const WARNING_GAP: SignedDuration = SignedDuration::from_mins(10);

pub(crate) struct Agent<'a> {
    options: &'a Options,
    /// `None` until it can be opened.
    executor: Arc<Mutex<Option<HostExecutor>>>,
    is_unreadable: bool,
    snapshot: Snapshot,
    watcher: Watcher,
    cluster: Option<(Session, Reporter)>,
    checker: Checker,
    history: History,
    prober: static_pods::Prober,
    /// What was last logged as wrong with a step, so that a retry is not logged again.
    logged_failure: Option<String>,
    /// The plan's last warning, and when it was last in one.
    warning: Option<(String, Timestamp)>,
    node_check: Check,
}

impl<'a> Agent<'a> {
    pub(crate) async fn open(options: &'a Options) -> Result<Self, Error> {
        let mut agent = Self {
            options,
            executor: Arc::default(),
            is_unreadable: false,
            snapshot: Snapshot::new(agent::HostState::default()),
            watcher: Watcher::new(&options.root),
            cluster: None,
            checker: Checker::default(),
            history: History::default(),
            prober: Default::default(),
            logged_failure: None,
            warning: None,
            node_check: Check::new("own-node"),
        };
        agent.observe_host().await?;
        Ok(agent)
    }

    pub(crate) async fn run(mut self, pins: Sender<Option<Order>>) -> Result<Infallible, Error> {
        let mut events = session::events(self.options);
        // The check for which the machine has been looked at. What that calls for is done first.
        let mut checking = None;
        loop {
            while let Some(Some(event)) = events.next().now_or_never() {
                self.handle_event(event);
            }
            let order = connected(&self.cluster, &self.snapshot)
                .and_then(|(session, node)| Order::of(session, node));
            pins.send_if_modified(|last| {
                let is_new = last.as_ref().map(Order::key) != order.as_ref().map(Order::key);
                *last = order;
                is_new
            });
            // An agent that came with the machine's image runs before these are written.
            self.snapshot.has_control_plane_pods =
                static_pods::include_api_server(&self.options.root);
            self.snapshot.control_plane_unready = self.prober.verdict(&self.options.root).await;
            let plan = agent::plan(&self.snapshot, clock::now());
            metrics::show(agent::gauges(&self.snapshot, plan.report.as_ref()));
            let retry = match &mut self.cluster {
                Some((_, reporter)) => reporter.report(plan.report).await,
                None => None,
            };
            if let Some((session, node)) = connected(&self.cluster, &self.snapshot) {
                self.history
                    .update(session, node, self.snapshot.host())
                    .await;
            }
            let is_undone = plan.warning.is_some();
            if let Some(warning) = plan.warning {
                self.warn_of_undone_write(warning).await;
            }
            if let Some(action) = plan.action {
                self.take(action, is_undone).await?;
                continue;
            }
            if let Some(asked) = checking.take() {
                self.report_check(asked).await;
                continue;
            }
            let connected = connected(&self.cluster, &self.snapshot);
            let (asked, due) = connected.map(|(_, node)| self.checker.next(node)).unzip();
            if due.is_some_and(|time| time <= clock::now()) {
                checking = asked;
                self.blocking(|executor| executor.as_mut().map(HostExecutor::look_around))
                    .await;
                self.observe_host().await?;
                continue;
            }
            let wakes = [
                plan.wake,
                due,
                self.prober.due(),
                connected.and(self.history.retry()),
            ];
            tokio::select! {
                Some(event) = events.next() => self.handle_event(event),
                () = self.watcher.changed() => self.observe_host().await?,
                () = tokio::time::sleep(REOPEN_DELAY), if self.is_unreadable => {
                    self.observe_host().await?;
                }
                () = clock::reached(wakes.into_iter().flatten().min()) => {}
                () = woken(retry) => {}
            }
        }
    }

    async fn report_check(&mut self, asked: Asked) {
        let (host, with_keys) = (self.snapshot.host(), self.checker.is_request(&asked));
        let mut check = millwright_api::check::Check {
            time: clock::second(),
            config: host.on_disk().into(),
            drift: host.differences(),
            ..Default::default()
        };
        let complete = move |executor: &mut Option<HostExecutor>| {
            executor
                .iter()
                .for_each(|executor| executor.complete(&mut check, with_keys));
            check
        };
        let mut check = self.blocking(complete).await;
        if self.snapshot.host().record.verification.is_none() {
            check.os.extend(self.kubelet_difference().await);
        }
        let filled = self.read(|executor| Ok(executor.values())).await;
        if let Some((session, _)) = &self.cluster {
            check
                .os
                .extend(values::outdated(filled.unwrap_or_default(), session).await);
            self.checker.answer(session, asked, check).await;
        }
    }

    async fn kubelet_difference(&self) -> Option<String> {
        let wanted = self.read(|executor| Ok(executor.kubelet_settings())).await;
        kubelet::difference(self.options, &wanted.ok()?).await
    }

    fn handle_event(&mut self, event: SessionEvent) {
        match event {
            SessionEvent::Connected(session) => {
                let reporter = Reporter::new(session.client.clone());
                self.cluster = Some((session, reporter));
            }
            SessionEvent::Lost(error) => {
                self.cluster = None;
                self.snapshot.observe(WatchEvent::Listing);
                self.log_cluster_error(format!("waiting for the cluster: {error}"));
            }
            SessionEvent::Node(update) => {
                let ends_list = matches!(*update, WatchEvent::Listed | WatchEvent::Removed(_));
                self.snapshot.observe(*update);
                if self.snapshot.node().is_some() {
                    self.node_check.pass();
                } else if let Some((session, _)) = self.cluster.as_ref().filter(|_| ends_list) {
                    let name = &session.node_name;
                    self.log_cluster_error(format!(
                        "waiting for the kubelet to register node {name}"
                    ));
                }
            }
        }
    }

    /// Off the runtime's thread, so that a long step holds up neither a signal nor the watch.
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Option<HostExecutor>) -> T + Send + 'static,
    ) -> T {
        let executor = Arc::clone(&self.executor);
        let work = move || work(&mut executor.lock().unwrap_or_else(PoisonError::into_inner));
        let done = tokio::task::spawn_blocking(work).await;
        done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    async fn step(
        &self,
        work: impl FnOnce(&mut HostExecutor) -> Outcome + Send + 'static,
    ) -> Outcome {
        let outcome = self.blocking(|executor| executor.as_mut().map(work)).await;
        outcome.unwrap_or(Outcome::Failed("the machine is not open".into()))
    }

    /// Runs on the machine, which is opened first if it has yet to be.
    async fn read<T: Send + 'static>(
        &self,
        read: fn(&HostExecutor) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let options = self.options.clone();
        self.blocking(move |slot| match slot {
            Some(executor) => read(executor),
            None => read(slot.insert(HostExecutor::open(&options)?)),
        })
        .await
    }

    /// State that cannot be read is reported to the cluster, and no reason to exit.
    async fn observe_host(&mut self) -> Result<(), Error> {
        let paths = self.read(|executor| executor.host.watched()).await;
        self.blocking(|executor| executor.as_mut().map(HostExecutor::await_info))
            .await;
        self.watcher
            .watch(paths.as_ref().unwrap_or(&Default::default()));
        let state = match paths {
            Ok(_) => self.read(HostExecutor::observe).await,
            Err(error) => Err(error),
        };
        self.is_unreadable = state.is_err();
        let state = match state {
            Err(error) if matches!(error, Error::Locked(_)) || !self.options.root.is_dir() => {
                return Err(error);
            }
            Err(error) => {
                let failure = executor::failure(&error).context("the agent cannot read its state");
                self.log_step_failure(&failure);
                agent::HostState {
                    unreadable: Some(failure.reason),
                    ..Default::default()
                }
            }
            Ok(state) => state,
        };
        self.snapshot.observe_host(state, clock::now());
        Ok(())
    }

    async fn take(&mut self, action: Action, is_repeated: bool) -> Result<(), Error> {
        let outcome = match (&action, &self.cluster) {
            (Action::EditNode(node, edit), Some((session, _))) => {
                Outcome::Replied(session.send(&edit.request(node)).await)
            }
            (Action::Check(desired), Some((session, _))) => {
                self.check(desired.clone(), session).await
            }
            (Action::Resolve(query), Some((session, _))) => {
                self.resolve(query.subject.clone(), session).await
            }
            (Action::Probe, _) => self.probe().await,
            _ => {
                let action = action.clone();
                self.step(move |executor| executor.take(&action)).await
            }
        };
        count(&action, &outcome);
        match &outcome {
            Outcome::Failed(error) | Outcome::Refused(error) => self.log_step_failure(error),
            // The planner warns of a write that is undone.
            Outcome::Replied(reconcile::Outcome::Failed(RequestError::NoOp)) => {}
            Outcome::Replied(reconcile::Outcome::Failed(error)) => {
                self.log_step_failure(&format!("cannot write the Node: {error}").into())
            }
            Outcome::Replied(reply) if is_repeated || !reply.is_success() => {}
            Outcome::Replied(_) => self.announce(&action, &outcome).await,
            Outcome::Probed(_) | Outcome::Resolved(_) => {}
            _ => {
                self.logged_failure = None;
                self.announce(&action, &outcome).await;
            }
        }
        self.snapshot.record(&action, outcome, clock::now());
        match action {
            Action::EditNode(..) | Action::Check(_) | Action::Probe | Action::Resolve(_) => Ok(()),
            _ => self.observe_host().await,
        }
    }

    async fn check(&self, desired: Desired, session: &Session) -> Outcome {
        let (config, policies) = match session.fetch(&desired.name).await {
            Ok(fetched) => fetched,
            Err(error) => return Outcome::Failed(error.to_string().into()),
        };
        if let Some(outcome) = executor::verify(&config, &desired) {
            return outcome;
        }
        let mut facts = executor::ClusterFacts {
            is_undo: desired.is_undo,
            kubeadm_version: None,
        };
        if executor::packages_of(&config).kubernetes.is_some() {
            match session.kubeadm_version().await {
                Ok(version) => facts.kubeadm_version = version,
                Err(error) => return Outcome::Failed(error.to_string().into()),
            }
        }
        let earlier = self.read(|executor| Ok(executor.filled_configs())).await;
        match values::fill_in(config, &earlier.unwrap_or_default(), session).await {
            Ok(config) => {
                self.step(move |executor| executor.check(config, &policies, facts))
                    .await
            }
            Err(outcome) => outcome,
        }
    }

    async fn resolve(&self, subject: QuerySubject, session: &Session) -> Outcome {
        let mut config = None;
        if let QuerySubject::Packages(name) = &subject {
            match session.fetch(name).await {
                Ok((fetched, _)) => config = Some(fetched),
                Err(error) => return Outcome::Failed(error.to_string().into()),
            }
        }
        self.step(move |executor| executor.resolve(&subject, config.as_ref()))
            .await
    }

    async fn probe(&self) -> Outcome {
        let mut checks = self.snapshot.policy().health_checks;
        let record = self.blocking(|executor| Some(executor.as_ref()?.record.clone()));
        let record = record.await.unwrap_or_default();
        if let Some(watch) = record.watch {
            checks.retain(|check| watch.vitals.checks.contains(check));
            let probes = health::of_probes(&checks).await;
            let probe = move |executor: &mut HostExecutor| {
                let mut health = health::of_watched(&executor.host, &watch.vitals, &checks);
                health.failures.extend(probes);
                Outcome::Probed(health)
            };
            return self.step(probe).await;
        }
        let verification = record.verification.unwrap_or_default();
        let (boot_id, since) = verification.watched.clone().unwrap_or_default();
        let node = health::of_node(self.options, &boot_id, &verification, clock::wall(since)).await;
        let probes = health::of_probes(&checks).await;
        let (mut routes, mut control_plane, mut difference) = (Vec::new(), None, None);
        if matches!(node, Ok(None)) {
            routes = routes::present(self.options).await;
            control_plane = static_pods::unready(&self.options.root).await;
            if verification.undo.jobs.contains(&Job::RestartKubelet) {
                difference = self.kubelet_difference().await;
            }
        }
        self.step(move |executor| {
            let mut health = health::of_host(&executor.host, &verification, &checks, node);
            (health.vitals.routes, health.vitals.checks) = (routes, checks);
            let unready = control_plane.map(|name| format!("the static pod {name} is not ready"));
            health.unready = health.unready.or(unready.map(Failure::from));
            // It has started since the change, and reads its settings only then.
            health.fatal = health.fatal.or(difference.map(Failure::from));
            health.failures.extend(probes);
            Outcome::Probed(health)
        })
        .await
    }

    /// Puts a change in the history, or tells people of a step that they would not expect.
    async fn announce(&mut self, action: &Action, outcome: &Outcome) {
        let on_disk = self.snapshot.host().on_disk();
        let (reason, note) = match (action, outcome) {
            (Action::Apply { config, .. }, _) => {
                let change = self.blocking(|executor| Some(executor.as_ref()?.change.clone()));
                return self.history.add(Change {
                    time: clock::second(),
                    from: on_disk.into(),
                    to: config.clone(),
                    ..change.await.unwrap_or_default()
                });
            }
            (Action::Repair { paths, .. }, Outcome::Repaired(copies)) => {
                let change = executor::repair(on_disk, paths, copies.as_deref());
                match connected(&self.cluster, &self.snapshot) {
                    Some((session, node)) => session.announce(node, &change).await,
                    None => millwright_runtime::log_change("Node", "", &change),
                }
                return self.history.add(change);
            }
            (Action::EditNode(_, edit), _) => match edit.annotations.get(keys::DRIFT) {
                Some(Some(note)) => ("ConfigDrift", note.into()),
                _ => return,
            },
            (Action::Save(record), _) => {
                match record
                    .verification
                    .as_ref()
                    .map(|verification| (verification, verification.failure()))
                {
                    Some((verification, Some(failure))) => (
                        "RollingBack",
                        failure.context(&format!("rolling back {}", verification.config)),
                    ),
                    _ => return,
                }
            }
            _ => return,
        };
        self.warn(reason, &note).await;
    }

    async fn warn_of_undone_write(&mut self, warning: String) {
        let now = clock::now();
        let last = self.warning.replace((warning.clone(), now));
        if last.is_none_or(|(last, at)| last != warning || now.duration_since(at) > WARNING_GAP) {
            self.warn("NodeWriteUndone", &warning.into()).await;
        }
    }

    /// The Event gets the reason alone.
    async fn warn(&self, reason: &str, note: &Failure) {
        executor::log(note);
        if let Some((session, node)) = connected(&self.cluster, &self.snapshot) {
            session
                .publish(&node.version, true, reason, &note.reason)
                .await;
        }
    }

    fn log_cluster_error(&self, message: String) {
        if self.node_check.fail(&message) {
            tracing::warn!("{message}");
        }
    }

    fn log_step_failure(&mut self, failure: &Failure) {
        if self.logged_failure.as_ref() != Some(&failure.reason) {
            executor::log(failure);
            self.logged_failure = Some(failure.reason.clone());
        }
    }
}

fn connected<'a>(
    cluster: &'a Option<(Session, Reporter)>,
    snapshot: &'a Snapshot,
) -> Option<(&'a Session, &'a Node)> {
    Some((&cluster.as_ref()?.0, snapshot.node()?))
}

/// The failures that OpenShift's daemon has a counter for:
/// <https://github.com/openshift/machine-config-operator/blob/7ff337a4f/pkg/daemon/metrics.go>.
fn count(action: &Action, outcome: &Outcome) {
    let is_failed = matches!(outcome, Outcome::Failed(_) | Outcome::Refused(_));
    let (pivot, reboot) = (
        matches!(action, Action::Stage(_)),
        *action == Action::Reboot,
    );
    for (name, help, applies) in [
        ("mcd_pivot_errors", "Failures to stage an OS", pivot),
        ("mcd_reboots_failed", "Failures to reboot", reboot),
    ] {
        metrics::counter(name, help, &[]).inc_by((is_failed && applies).into());
    }
}
