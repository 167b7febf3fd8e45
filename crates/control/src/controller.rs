//! The controller's loop: observe, plan, apply.
//!
//! One task does all three, and takes in the reply to each write before it plans again. So a plan
//! never rests on a cache that lacks our own earlier writes.

use std::collections::BTreeSet;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::Client;
use millwright_api::rollout_policy::RolloutPolicy;
use millwright_api::{
    Infrastructure, MachineConfig, MachineConfigPool, MachineConfiguration, keys,
};
use millwright_plan::cluster::{self, Action, Observation, Outcome, Settings, Snapshot, Step};
use millwright_plan::settings::Gate;
use tokio::sync::watch::Receiver;

use crate::client::woken;
use crate::watch::{self, Need};
use crate::{apply, events};

/// Requests in flight at once.
const CONCURRENCY: usize = 8;
/// Steps taken before the cluster is looked at again.
const BATCH: usize = 64;

/// Generates, renders, rolls out and drains, for ever. It may be dropped at any moment.
pub async fn run(client: Client, settings: Settings) -> std::convert::Infallible {
    let (sender, gate) = tokio::sync::watch::channel(Gate::default());
    let generating = crate::settings::run(client.clone(), sender);
    tokio::join!(generating, pools(client, settings, gate)).0
}

async fn pools(
    client: Client,
    settings: Settings,
    gate: Receiver<Gate>,
) -> std::convert::Infallible {
    let gates = stream::unfold(gate, |mut gate| async {
        gate.changed().await.ok()?;
        let news = Observation::Gate(gate.borrow_and_update().clone());
        Some((news, gate))
    });
    let mut news = stream::select(watches(&client), gates).boxed();
    let mut snapshot = Snapshot::new(settings);
    snapshot.observe(Observation::Gate(Gate::default()), Timestamp::now());
    let mut findings = BTreeSet::new();
    loop {
        while let Some(Some(observation)) = news.next().now_or_never() {
            snapshot.observe(observation, Timestamp::now());
        }
        let plan = cluster::plan(&snapshot, Timestamp::now());
        if snapshot.forget_unwanted(&plan) {
            continue;
        }
        if snapshot.is_complete() {
            plan.findings
                .difference(&findings)
                .for_each(|it| tracing::warn!("{it}"));
            findings = plan.findings;
        }
        if plan.steps.is_empty() {
            tokio::select! {
                () = changed(&mut news, &mut snapshot) => {}
                () = woken(plan.wake) => {}
            }
        }
        let steps = plan
            .steps
            .into_iter()
            .take(BATCH)
            .map(|step| take(&client, step));
        let mut outcomes = stream::iter(steps).buffer_unordered(CONCURRENCY);
        while let Some((action, outcome)) = outcomes.next().await {
            log(&action, &outcome, &snapshot);
            snapshot.record(&action, outcome, Timestamp::now());
        }
    }
}

fn watches(client: &Client) -> BoxStream<'static, Observation> {
    stream::select_all([
        watch::all::<MachineConfigPool, _>(client, Need::Required)
            .map(|it| Observation::Pool(it.into()))
            .boxed(),
        watch::all::<MachineConfig, _>(client, Need::Required)
            .map(Observation::Config)
            .boxed(),
        watch::all::<Node, _>(client, Need::Required)
            .map(Observation::Node)
            .boxed(),
        watch::all::<RolloutPolicy, _>(client, Need::Optional)
            .map(|it| Observation::Policy(it.into()))
            .boxed(),
        watch::all::<MachineConfiguration, _>(client, Need::Optional)
            .map(|it| Observation::Configuration(it.into()))
            .boxed(),
        watch::all::<Infrastructure, _>(client, Need::Optional)
            .map(|it| Observation::Infrastructure(it.into()))
            .boxed(),
    ])
    .boxed()
}

async fn changed(news: &mut BoxStream<'static, Observation>, snapshot: &mut Snapshot) {
    while let Some(observation) = news.next().await {
        if snapshot.observe(observation, Timestamp::now()) {
            return;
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
    match (action, outcome) {
        (_, Outcome::Failed(error)) if snapshot.failure(&action.subject()) != Some(error) => {
            tracing::warn!("cannot {action}: {error}");
        }
        (Action::DeletePod(node, pod), Outcome::Deleted) => {
            tracing::warn!("node {node}: deleted pod {pod}, as the drain is overdue")
        }
        (Action::DeleteConfig(config), Outcome::Deleted) => {
            tracing::info!("deleted {}, which nothing uses", config.name)
        }
        (Action::Evict(node, pod), Outcome::Deleted) => {
            tracing::info!("node {node}: evicted pod {pod}")
        }
        (Action::EditNode(node, edit), Outcome::Stored(_)) => {
            for (key, verb) in [
                (keys::DESIRED_CONFIG, "told to run"),
                (keys::LAST_APPLIED_DRAIN, "finished"),
            ] {
                if let Some(Some(value)) = edit.annotations.get(key) {
                    tracing::info!("node {}: {verb} {}", node.name, value.escape_debug());
                }
            }
        }
        _ => tracing::debug!("{action}"),
    }
}
