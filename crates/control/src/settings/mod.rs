//! The loop that keeps the generated configs current. It tells the pools' loop when to wait for it.

mod apply;
mod news;

use std::collections::BTreeSet;
use std::convert::Infallible;

use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use kube::Client;
use millwright_plan::settings::{self, Action, Gate, Outcome, Snapshot, Step, Verb};
use tokio::sync::watch::Sender;

use self::news::News;
use crate::client::woken;
use crate::events;

/// Requests in flight at once.
const CONCURRENCY: usize = 8;

/// Runs for ever. It may be dropped at any moment.
pub(crate) async fn run(client: Client, gate: Sender<Gate>) -> Infallible {
    let mut news = News::new(client.clone());
    let mut snapshot = Snapshot::default();
    let mut findings = BTreeSet::new();
    loop {
        while let Some(observation) = news.next().now_or_never() {
            snapshot.observe(observation);
        }
        snapshot.refresh(Timestamp::now());
        news.watch_only(snapshot.wanted());
        let plan = settings::plan(&snapshot, Timestamp::now());
        if snapshot.forget_unwanted(&plan) {
            continue;
        }
        gate.send_if_modified(|gate| std::mem::replace(gate, plan.gate) != *gate);
        if snapshot.is_complete() {
            plan.findings
                .difference(&findings)
                .for_each(|it| tracing::warn!("{it}"));
            findings = plan.findings;
        }
        if plan.steps.is_empty() {
            tokio::select! {
                () = async { while !snapshot.observe(news.next().await) {} } => {}
                () = woken(plan.wake) => {}
            }
        }
        let steps = plan.steps.into_iter().map(|step| take(&client, step));
        let mut outcomes = stream::iter(steps).buffer_unordered(CONCURRENCY);
        while let Some((action, outcome)) = outcomes.next().await {
            log(&action, &outcome, &snapshot);
            snapshot.record(action, outcome, Timestamp::now());
        }
    }
}

async fn take(client: &Client, step: Step) -> (Action, Outcome) {
    let outcome = apply::apply(client, &step.action).await;
    if let (Outcome::Stored(_), Some(event)) = (&outcome, &step.event) {
        events::publish(client, event).await;
    }
    (step.action, outcome)
}

/// A failure is logged when it is new, and not on every retry.
fn log(action: &Action, outcome: &Outcome, snapshot: &Snapshot) {
    let (kind, name) = action.subject();
    match (outcome, action.verb) {
        (Outcome::Failed(error), _) if snapshot.failure(&action.subject()) != Some(error) => {
            tracing::warn!("cannot {action}: {error}");
        }
        (Outcome::Stored(_), Verb::Store) => tracing::info!("stored {kind} {name}"),
        (Outcome::Stored(_), Verb::Remove) => {
            tracing::info!("deleted {kind} {name}, as no setting calls for it")
        }
        _ => tracing::debug!("{action}"),
    }
}
