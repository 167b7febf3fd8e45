//! Observe, plan, apply.
//!
//! The reply to each write is taken in before any further news, so a plan never lacks our own
//! writes. Calls to the cloud run beside the loop, so a slow one holds up no other Machine.

use std::collections::BTreeSet;
use std::convert::Infallible;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use kube::Client;
use millwright_plan::cloud::Access;
use millwright_plan::machine::{Action, Call, Outcome, Planner, Step};
use tokio::task::{JoinError, JoinSet};

use super::apply;
use super::news::News;
use crate::client::woken;
use crate::events;

/// Requests to the API server in flight at once.
const CONCURRENCY: usize = 8;
/// Such requests made before the cluster is looked at again.
const BATCH: usize = 64;

pub(super) async fn run(
    client: Client,
    mut planner: impl Planner,
    mut news: News,
    cloud: impl Fn(Access, Call) -> BoxFuture<'static, Outcome>,
) -> Infallible {
    let mut calls = JoinSet::new();
    let mut findings = BTreeSet::new();
    loop {
        while let Some(observation) = news.next().now_or_never() {
            planner.observe(observation, Timestamp::now());
        }
        while let Some(ended) = calls.try_join_next() {
            answered(&mut planner, ended);
        }
        let plan = planner.plan(Timestamp::now());
        if let Some(watches) = &plan.watches {
            for forgotten in news.watch(watches) {
                planner.observe(forgotten, Timestamp::now());
            }
        }
        for finding in plan.findings.difference(&findings) {
            tracing::warn!("{}", finding.escape_debug());
        }
        findings = plan.findings;
        if plan.steps.is_empty() {
            tokio::select! {
                () = changed(&mut news, &mut planner) => {}
                Some(ended) = calls.join_next() => answered(&mut planner, ended),
                () = woken(plan.wake) => {}
            }
        }
        let mut requests = Vec::new();
        for step in plan.steps {
            if let Action::Call(call) = &step.action {
                planner.begin(&step.action, Timestamp::now());
                let outcome = cloud(call.0.clone(), call.1.clone());
                calls.spawn(async { (step.action, outcome.await) });
            } else if requests.len() < BATCH {
                planner.begin(&step.action, Timestamp::now());
                requests.push(take(&client, step));
            }
        }
        let mut outcomes = stream::iter(requests).buffer_unordered(CONCURRENCY);
        while let Some((action, outcome)) = outcomes.next().await {
            record(&mut planner, &action, outcome);
        }
    }
}

async fn changed(news: &mut News, planner: &mut impl Planner) {
    while !planner.observe(news.next().await, Timestamp::now()) {}
}

async fn take(client: &Client, step: Step) -> (Action, Outcome) {
    let outcome = apply::apply(client, &step.action).await;
    if matches!(outcome, Outcome::Stored(_) | Outcome::Done) {
        for event in &step.events {
            events::publish(client, event).await;
        }
    }
    (step.action, outcome)
}

fn answered(planner: &mut impl Planner, ended: Result<(Action, Outcome), JoinError>) {
    if let Ok((action, outcome)) = ended {
        record(planner, &action, outcome);
    }
}

/// A failure is logged when it is new, and not on every retry.
fn record(planner: &mut impl Planner, action: &Action, outcome: Outcome) {
    match (action, &outcome) {
        (Action::Call(call), Outcome::Done) if matches!(call.1, Call::Terminate(_)) => {
            tracing::info!("asked the cloud to {action}")
        }
        (Action::Evict(node, pod), Outcome::Done) => {
            tracing::info!("node {node}: evicted pod {pod}")
        }
        _ => tracing::debug!("{action}"),
    }
    if let Some(error) = planner.record(action, outcome, Timestamp::now()) {
        tracing::warn!("cannot {action}: {}", error.escape_debug());
    }
}
