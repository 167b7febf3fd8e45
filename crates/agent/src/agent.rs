//! The loop: observe, plan, take one step. It goes on whether or not the cluster answers.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};

use futures::{FutureExt, StreamExt};
use millwright_api::keys;
use millwright_control::client::woken;
use millwright_control::health::Check;
use millwright_control::metrics;
use millwright_host::Error;
use millwright_plan::Update;
use millwright_plan::agent::{self, Action, Health, Outcome, Snapshot, Verdict};

use crate::machine::Machine;
use crate::reporter::Reporter;
use crate::session::{self, News, Session};
use crate::watcher::Watcher;
use crate::{Options, clock, health};

pub(crate) struct Agent<'a> {
    options: &'a Options,
    machine: Arc<Mutex<Machine>>,
    snapshot: Snapshot,
    watcher: Watcher,
    cluster: Option<(Session, Reporter)>,
    /// What was last logged as wrong with a step, so that a retry is not logged again.
    step_complaint: Option<String>,
    sees_node: Check,
}

impl<'a> Agent<'a> {
    pub(crate) fn open(options: &'a Options) -> Result<Self, Error> {
        Ok(Self {
            options,
            machine: Arc::new(Mutex::new(Machine::open(options)?)),
            snapshot: Snapshot::new(agent::Machine::default()),
            watcher: Watcher::new(&options.root),
            cluster: None,
            step_complaint: None,
            sees_node: Check::new("own-node"),
        })
    }

    pub(crate) async fn run(mut self) -> Result<Infallible, Error> {
        let mut news = session::news(self.options);
        self.observe_machine().await?;
        loop {
            while let Some(Some(news)) = news.next().now_or_never() {
                self.hear(news);
            }
            let plan = agent::plan(&self.snapshot, clock::now());
            metrics::show(agent::gauges(&self.snapshot, plan.report.as_ref()));
            let retry = match &mut self.cluster {
                Some((_, reporter)) => reporter.report(plan.report).await,
                None => None,
            };
            if let Some(action) = plan.action {
                self.take(action).await?;
                continue;
            }
            tokio::select! {
                Some(news) = news.next() => self.hear(news),
                () = self.watcher.changed() => self.observe_machine().await?,
                () = clock::reached(plan.wake) => {}
                () = woken(retry) => {}
            }
        }
    }

    fn hear(&mut self, news: News) {
        match news {
            News::Connected(session) => {
                let reporter = Reporter::new(session.client.clone());
                self.cluster = Some((session, reporter));
            }
            News::Lost(trouble) => {
                self.cluster = None;
                self.snapshot.observe(Update::Listing);
                self.complain_of_cluster(format!("waiting for the cluster: {trouble}"));
            }
            News::Node(update) => {
                let is_whole = matches!(*update, Update::Listed | Update::Removed(_));
                self.snapshot.observe(*update);
                if self.snapshot.node().is_some() {
                    self.sees_node.pass();
                } else if let Some((session, _)) = self.cluster.as_ref().filter(|_| is_whole) {
                    let name = &session.node_name;
                    self.complain_of_cluster(format!(
                        "waiting for the kubelet to register node {name}"
                    ));
                }
            }
        }
    }

    /// Off the runtime's thread, so that a long step holds up neither a signal nor the watch.
    async fn on_machine<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Machine) -> T + Send + 'static,
    ) -> T {
        let machine = Arc::clone(&self.machine);
        let work = move || work(&mut machine.lock().unwrap_or_else(PoisonError::into_inner));
        let done = tokio::task::spawn_blocking(work).await;
        done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    async fn observe_machine(&mut self) -> Result<(), Error> {
        let places = self.on_machine(|it| it.host.watched()).await?;
        self.watcher.watch(&places);
        let machine = self.on_machine(|it| it.observe()).await?;
        self.snapshot.observe_machine(machine, clock::now());
        Ok(())
    }

    async fn take(&mut self, action: Action) -> Result<(), Error> {
        let outcome = match (&action, &self.cluster) {
            (Action::EditNode(node, edit), Some((session, _))) => {
                session.edit_node(node, edit).await
            }
            (Action::Check(name), Some((session, _))) => match session.fetch(name).await {
                Ok((config, policies)) => {
                    self.on_machine(move |it| it.check(config, &policies)).await
                }
                Err(error) => Outcome::Failed(error),
            },
            (Action::Probe, _) => Outcome::Probed(self.probe().await),
            _ => {
                let action = action.clone();
                self.on_machine(move |it| it.take(&action)).await
            }
        };
        count(&action, &outcome);
        match &outcome {
            Outcome::Failed(error) | Outcome::Refused(error) => self.complain_of_step(error),
            Outcome::Stale => {}
            Outcome::Stored(_) => self.announce(&action).await,
            _ => {
                self.step_complaint = None;
                self.announce(&action).await;
            }
        }
        self.snapshot.record(&action, outcome, clock::now());
        match action {
            Action::EditNode(..) | Action::Check(_) | Action::Probe => Ok(()),
            _ => self.observe_machine().await,
        }
    }

    async fn probe(&self) -> Health {
        let checks = self.snapshot.policy().health_checks;
        let trial = self
            .on_machine(|it| it.record.trial.clone())
            .await
            .unwrap_or_default();
        let (boot_id, since) = trial.watched.clone().unwrap_or_default();
        let node = health::of_node(self.options, &boot_id, &trial, clock::wall(since)).await;
        let probes = health::of_probes(&checks).await;
        let look = move |machine: &mut Machine| {
            let mut health = health::of_machine(&machine.host, &trial, &checks);
            health.faults.extend(probes);
            match node {
                Ok(unready) => {
                    health.unready = unready;
                    health::blame_kubelet(&machine.host, &mut health);
                }
                Err(error) => {
                    health.unready = Some(format!("the node cannot reach the cluster: {error}"))
                }
            }
            health
        };
        self.on_machine(look).await
    }

    /// Tells people of a step that they would not expect.
    async fn announce(&self, action: &Action) {
        let (reason, note) = match action {
            Action::Repair { places, .. } => {
                let note =
                    format!("repaired {places:?}; what was there is in /var/lib/millwright/drift");
                ("ConfigDriftRepaired", note)
            }
            Action::EditNode(_, edit) => match edit.annotations.get(keys::DRIFT) {
                Some(Some(note)) => ("ConfigDrift", note.clone()),
                _ => return,
            },
            Action::Save(record) => match record.trial.as_ref().map(|it| (&it.config, &it.verdict))
            {
                Some((config, Some(Verdict::Failed(why)))) => {
                    ("RollingBack", format!("taking back {config}: {why}"))
                }
                _ => return,
            },
            _ => return,
        };
        tracing::warn!("{note}");
        if let Some(((session, _), node)) = self.cluster.as_ref().zip(self.snapshot.node()) {
            session.warn(&node.version, reason, &note).await;
        }
    }

    fn complain_of_cluster(&self, complaint: String) {
        if self.sees_node.fail(&complaint) {
            tracing::warn!("{complaint}");
        }
    }

    fn complain_of_step(&mut self, complaint: &str) {
        if self.step_complaint.as_deref() != Some(complaint) {
            tracing::warn!("{complaint}");
            self.step_complaint = Some(complaint.into());
        }
    }
}

/// The failures that OpenShift's daemon has a counter for.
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
