//! One watch of the Nodes. It records every write to them, and can play their agents.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt, future};
use kube::api::{NotUsed, Object, Patch};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use millwright_api::keys;
use millwright_api::kinds::Kind;
use serde_json::{Value, json};

/// How many of the fake agents write at once.
const CONCURRENCY: usize = 16;

/// Without its status, which is most of it.
pub(crate) type Node = Object<Value, NotUsed>;

/// The writes so far, in their order.
pub(crate) type History = RefCell<Vec<Write>>;

#[derive(Clone)]
pub(crate) struct Write {
    pub(crate) node: String,
    /// When the watch showed it.
    pub(crate) at: Instant,
    /// A merge patch that has the same effect.
    pub(crate) patch: Value,
}

impl Write {
    pub(crate) fn starts_an_update(&self) -> bool {
        self.patch["metadata"]["annotations"][keys::DESIRED_CONFIG].is_string()
    }

    pub(crate) fn cordons_or_uncordons(&self) -> bool {
        self.patch["spec"].get("unschedulable").is_some()
    }
}

fn api(client: &Client) -> Api<Node> {
    Api::all_with(client.clone(), Kind::Node.resource())
}

pub(crate) async fn patch(client: &Client, node: &str, patch: &Value) -> Result<()> {
    let patch = Patch::Merge(patch);
    api(client).patch(node, &Default::default(), &patch).await?;
    Ok(())
}

/// Lists the Nodes, and then runs `work` while `on_change` sees each of their new versions.
pub(crate) async fn during<T>(
    client: &Client,
    mut on_change: impl FnMut(&Node) -> Result<()>,
    work: impl AsyncFnOnce(&History) -> Result<T>,
) -> Result<T> {
    let events = watcher(api(client), watcher::Config::default()).default_backoff();
    // After an error the watcher starts again by itself.
    let mut events = pin!(events.filter_map(|event| future::ready(event.ok())));
    let (mut nodes, history) = (BTreeMap::new(), History::default());
    while let Some(event) = events.next().await {
        match event {
            Event::InitApply(node) => drop(nodes.insert(node.name_any(), node)),
            Event::InitDone => break,
            _ => {}
        }
    }
    let record = async {
        while let Some(event) = events.next().await {
            let (Event::Apply(node) | Event::InitApply(node)) = event else {
                continue;
            };
            on_change(&node)?;
            let before = nodes.get(&node.name_any());
            history.borrow_mut().extend(before.map(|before| Write {
                node: node.name_any(),
                at: Instant::now(),
                patch: difference(before, &node),
            }));
            nodes.insert(node.name_any(), node);
        }
        bail!("the watch of the nodes has ended")
    };
    tokio::select! {
        result = work(&history) => result,
        result = record => result,
    }
}

/// Runs `work` while every node's agent answers at once. It fails if more nodes than
/// `max_unavailable` are ever out of service.
pub(crate) async fn with_fake_agents<T>(
    client: &Client,
    max_unavailable: usize,
    work: impl AsyncFnOnce(&History) -> Result<T>,
) -> Result<T> {
    // The queue keeps slow writes from holding up the watch.
    let (queue, writes) = mpsc::unbounded();
    let (mut unavailable, mut sent) = (BTreeSet::new(), BTreeMap::new());
    let answer = |node: &Node| {
        let is_updated =
            annotation(node, keys::CURRENT_CONFIG) == annotation(node, keys::DESIRED_CONFIG);
        if is_updated && node.spec["unschedulable"] != true {
            unavailable.remove(&node.name_any());
        } else {
            unavailable.insert(node.name_any());
        }
        let count = unavailable.len();
        ensure!(
            count <= max_unavailable,
            "{count} nodes are unavailable, of {max_unavailable} that may be"
        );
        if let Some(step) = next_step(node).filter(|_| !is_updated)
            && sent.insert(node.name_any(), step.clone()).as_ref() != Some(&step)
        {
            queue.unbounded_send((node.name_any(), step))?;
        }
        Ok(())
    };
    let send = |(node, step): (String, Value)| async move { patch(client, &node, &step).await };
    tokio::select! {
        result = during(client, answer, work) => result,
        Err(error) = writes.map(Ok).try_for_each_concurrent(CONCURRENCY, send) => Err(error),
    }
}

fn annotation<'a>(node: &'a Node, key: &str) -> &'a str {
    node.annotations().get(key).map_or("", String::as_str)
}

/// An agent's writes in an update: ask for the drain, ask for the uncordon, and report.
fn next_step(node: &Node) -> Option<Value> {
    let config = annotation(node, keys::DESIRED_CONFIG);
    let request = annotation(node, keys::DESIRED_DRAIN);
    if request != annotation(node, keys::LAST_APPLIED_DRAIN) {
        return None;
    }
    let (state, key, value) = match request.strip_suffix(config) {
        Some("drain-") => ("Working", keys::DESIRED_DRAIN, format!("uncordon-{config}")),
        Some("uncordon-") => ("Done", keys::CURRENT_CONFIG, config.into()),
        _ => ("Working", keys::DESIRED_DRAIN, format!("drain-{config}")),
    };
    Some(json!({"metadata": {"annotations": {keys::STATE: state, key: value}}}))
}

/// The merge patch from one version to the next, for the fields that a rollout writes.
fn difference(before: &Node, after: &Node) -> Value {
    let mut patch = json!({});
    let (old, new) = (before.annotations(), after.annotations());
    for key in old.keys().chain(new.keys()) {
        if old.get(key) != new.get(key) {
            patch["metadata"]["annotations"][key] = json!(new.get(key));
        }
    }
    for field in ["unschedulable", "taints"] {
        if before.spec[field] != after.spec[field] {
            patch["spec"][field] = after.spec[field].clone();
        }
    }
    patch
}
