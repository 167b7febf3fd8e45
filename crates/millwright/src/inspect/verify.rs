//! `millwright verify`. It asks on each Node, and reads the answers on their Leases.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use millwright_api::check::{self, Check};
use millwright_api::keys;
use millwright_api::kinds::Topic;
use millwright_api::text::printable;
use millwright_inspect::{NodeVerdict, verdicts};
use millwright_runtime::client::{Connection, request};
use millwright_runtime::connection;
use serde_json::json;
use tokio::time::Instant;

use super::Format;
use super::page::{BOLD, GREEN, PLAIN, Page, RED, YELLOW, counted};
use crate::input::read_state;
use crate::requests::all_pages;

pub(super) const EXAMPLES: &str = "Examples:
  millwright verify
  millwright verify --pool worker -o json > evidence.json
  millwright verify worker-0 worker-1 --timeout 10s";

const TOPICS: &[Topic] = &[
    Topic::Rollout,
    Topic::Config,
    Topic::Setting,
    Topic::PullSecret,
];
const AT_ONCE: usize = 16;
const POLL: Duration = Duration::from_millis(250);
const PAGE: u32 = 500;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Nodes to check [default: all]
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// Check only the nodes of this pool
    #[arg(long)]
    pool: Option<String>,
    /// How long to wait for the agents, once all have been asked
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = millwright_runtime::daemon::duration)]
    timeout: SignedDuration,
    /// The format to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: connection::Args,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let (connection, began) = (Connection::from(args.connection), Timestamp::now());
    let mut state = read_state(&[], &connection, TOPICS).await?;
    if let Some((what, why)) = state.not_checked.first_key_value() {
        bail!("cannot read {what}: {}", printable(why));
    }
    let ungenerated = state.ungenerated();
    let mut nodes = verdicts(&state, &ungenerated);
    drop(state);
    choose(&mut nodes, &args.nodes, args.pool.as_ref())?;

    let client = connection.connect().await?;
    let requests = ask(&client, &nodes).await?;
    let mut answers = collect(&client, requests, args.timeout.unsigned_abs()).await?;
    let silent = format!("its agent has not answered within {:#}", args.timeout);
    for node in &mut nodes {
        let why = node.request.map_or("it has no agent", |_| &silent);
        node.conclude(answers.remove(&node.name).ok_or(why));
    }
    let matches = nodes.iter().all(|node| node.matches);
    let page = match args.output {
        Format::Text => text(&nodes),
        Format::Json => Page::json(&json!({
            "time": format!("{began:.0}"),
            "version": env!("CARGO_PKG_VERSION"),
            "matches": matches,
            "nodes": nodes,
        })),
    };
    page.finish(!matches)
}

/// To check nothing proves nothing, so that is an error.
fn choose(
    nodes: &mut Vec<NodeVerdict>,
    names: &[String],
    pool: Option<&String>,
) -> anyhow::Result<()> {
    nodes.retain(|node| {
        (names.is_empty() || names.contains(&node.name))
            && (pool.is_none() || node.pool.as_ref() == pool)
    });
    let place = pool.map_or("the cluster".into(), |pool| {
        format!("the pool {}", printable(pool))
    });
    if let Some(name) = names
        .iter()
        .find(|name| nodes.iter().all(|node| node.name != **name))
    {
        bail!(
            "{place} has no node {} that can run an agent",
            printable(name)
        );
    }
    ensure!(!nodes.is_empty(), "{place} has no node to verify");
    Ok(())
}

/// The last check of each node.
async fn checks(client: &Client) -> anyhow::Result<BTreeMap<String, Check>> {
    let leases = Api::<Lease>::namespaced(client.clone(), check::NAMESPACE);
    let list = async |params: &ListParams| request(leases.list_metadata(params)).await;
    let all = all_pages(ListParams::default().limit(PAGE), list).await;
    let all = all.context("cannot read the nodes' Leases")?.into_iter();
    Ok(all
        .filter_map(|lease| Some((lease.name_any(), Check::of(&lease)?)))
        .collect())
}

/// Gives each Node a number that no earlier answer has. Returns those numbers.
async fn ask(client: &Client, nodes: &[NodeVerdict]) -> anyhow::Result<BTreeMap<String, u64>> {
    let (api, earlier) = (Api::<Node>::all(client.clone()), checks(client).await?);
    let requests = BTreeMap::from_iter(nodes.iter().filter_map(|node| {
        let answered = earlier.get(&node.name).map_or(0, |check| check.request);
        Some((
            node.name.clone(),
            node.request?.max(answered).wrapping_add(1).max(1),
        ))
    }));
    let ask = async |(name, number): (&String, &u64)| {
        let patch = json!({"metadata": {"annotations": {keys::VERIFY: number.to_string()}}});
        match request(api.patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch))).await
        {
            // It has just been deleted, and will not answer.
            Err(error) if error.is_not_found() => Ok(()),
            reply => reply
                .map(drop)
                .with_context(|| format!("cannot ask node {name}")),
        }
    };
    let all = stream::iter(&requests).map(Ok);
    all.try_for_each_concurrent(AT_ONCE, ask).await?;
    Ok(requests)
}

/// The answers that come in time. That to somebody else's later request is as good.
async fn collect(
    client: &Client,
    requests: BTreeMap<String, u64>,
    timeout: Duration,
) -> anyhow::Result<BTreeMap<String, Check>> {
    let (start, mut answers) = (Instant::now(), BTreeMap::new());
    loop {
        let (round, is_last) = (Instant::now(), start.elapsed() >= timeout);
        for (name, check) in checks(client).await? {
            if requests
                .get(&name)
                .is_some_and(|asked| check.request >= *asked)
            {
                answers.entry(name).or_insert(check);
            }
        }
        if is_last || answers.len() == requests.len() {
            return Ok(answers);
        }
        // A large cluster is not listed all the time.
        tokio::time::sleep(POLL + round.elapsed()).await;
    }
}

fn text(nodes: &[NodeVerdict]) -> Page {
    let mut page = Page::new();
    let width = nodes
        .iter()
        .map(|node| node.name.len())
        .max()
        .unwrap_or_default();
    for node in nodes {
        let (style, verdict) = match (node.matches, node.checked) {
            (true, _) => (GREEN, "matches"),
            (false, Some(_)) => (RED, "differs"),
            (false, None) => (RED, "unknown"),
        };
        let config = node.config.as_deref().unwrap_or("no config");
        let checked = node
            .checked
            .map_or("not checked".into(), |time| format!("checked {time}"));
        page.put(BOLD, format!("node {:width$}  ", node.name))
            .put(style, verdict)
            .line(PLAIN, format!("  {config}  {checked}"));
        for difference in &node.differences {
            page.put(RED, format!("  {}: ", difference.code))
                .line(PLAIN, &difference.detail);
        }
        for key in &node.undeclared_keys {
            page.put(YELLOW, "  undeclared SSH key: ").line(PLAIN, key);
        }
    }
    let matching = nodes.iter().filter(|node| node.matches).count();
    let all = counted(nodes.len(), "node");
    page.line(
        BOLD,
        format!("Verified {matching} of {all} against what is declared."),
    );
    page
}
