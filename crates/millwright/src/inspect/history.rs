//! `millwright rollout history` and `millwright node history`.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use millwright_api::change::{Change, NodeHistory, PoolHistory};
use millwright_api::targets::Targets;
use millwright_api::text::printable;
use millwright_api::{MachineConfig, MachineConfigPool, history, keys, rendered_for};
use millwright_inspect::{Secrets, attribute};
use millwright_render::Effect;
use millwright_runtime::client::{Connection, request};
use millwright_runtime::connection;
use serde_json::json;

use super::page::{BOLD, GREEN, PLAIN, Page, YELLOW};
use super::{Format, Reveal};
use crate::requests::all_pages;

#[derive(clap::Args)]
struct Shared {
    /// Leave out what was over before this: an age such as 36h or 7d, a date in UTC, or a time
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<Timestamp>,
    /// The format to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: connection::Args,
}

#[derive(clap::Args)]
pub(crate) struct PoolArgs {
    /// The MachineConfigPool
    pool: String,
    /// Show each change as `plan` did, while the cluster has both of its configs
    #[arg(long)]
    diff: bool,
    #[command(flatten)]
    reveal: Reveal,
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
pub(crate) struct NodeArgs {
    /// The Node, which may have been deleted
    node: String,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "write an age such as 36h or 7d, a date such as 2030-01-31, or a time such as 2030-01-31T12:00:00Z"
)]
struct SinceError;

fn since(text: &str) -> Result<Timestamp, SinceError> {
    let now = Timestamp::now().to_zoned(TimeZone::UTC);
    let ago = || now.checked_sub(text.parse::<Span>().ok()?.abs()).ok();
    let date = || {
        text.parse::<civil::DateTime>()
            .ok()?
            .to_zoned(TimeZone::UTC)
            .ok()
    };
    let zoned = || Some(ago().or_else(date)?.timestamp());
    text.parse().ok().or_else(zoned).ok_or(SinceError)
}

fn recent(mut changes: Vec<Change>, since: Option<Timestamp>) -> Vec<Change> {
    changes.retain(|change| change.ended.is_none() || change.ended >= since);
    changes
}

pub(crate) async fn of_node(NodeArgs { node: name, shared }: NodeArgs) -> anyhow::Result<()> {
    let client = Connection::from(shared.connection).connect().await?;
    let stored = match request(Api::<NodeHistory>::all(client.clone()).get(&name)).await {
        Err(error) if error.is_not_found() => bail!(
            "there is no history of a node {}: it has never had an agent that keeps one, or was deleted long ago",
            printable(&name)
        ),
        reply => reply?,
    };
    let deleted = stored.annotations().get(keys::NODE_DELETED).cloned();
    let pools = request(Api::<MachineConfigPool>::all(client).list(&ListParams::default())).await?;
    let pools = pools
        .iter()
        .filter_map(|pool| Some((pool.name_any(), PoolHistory::of(pool)?)));
    let pools = BTreeMap::from_iter(pools);
    let mut changes = recent(stored.spec.changes, shared.since);
    for change in &mut changes {
        if let Some(pool) = rendered_for(&change.to).and_then(|pool| pools.get(pool)) {
            attribute(change, &pool.changes);
        }
    }
    if let Format::Json = shared.output {
        return Page::json(&json!({"node": name, "deleted": deleted, "changes": changes}))
            .finish(false);
    }
    let mut page = Page::new();
    changes
        .iter()
        .for_each(|change| describe(change, &mut page));
    match deleted {
        Some(time) => page.put(BOLD, time).line(PLAIN, "  the Node was deleted"),
        None if changes.is_empty() => page.line(PLAIN, "No change is on record."),
        None => {}
    }
    page.finish(false)
}

pub(crate) async fn of_pool(args: PoolArgs) -> anyhow::Result<()> {
    let client = Connection::from(args.shared.connection).connect().await?;
    let pool: MachineConfigPool = request(Api::all(client.clone()).get(&args.pool)).await?;
    let changes = recent(
        PoolHistory::of(&pool).unwrap_or_default().changes,
        args.shared.since,
    );
    let (configs, secrets) = (configs(&pool, &client).await?, Secrets::from(args.reveal));
    let (mut page, mut entries) = (Page::new(), Vec::new());
    table(&configs, &mut page);
    for change in &changes {
        let mut entry = json!(change);
        page.line(PLAIN, "");
        describe(change, &mut page);
        if args.diff {
            let diff = diff(change, secrets, &client).await?;
            match &diff {
                Some(diff) => super::plan::output::changes(diff, "  ", &mut page),
                None => page.line(
                    YELLOW,
                    "  There is no diff, as the cluster no longer has both configs.",
                ),
            }
            entry["diff"] = json!(diff);
        }
        entries.push(entry);
    }
    if let Format::Json = args.shared.output {
        page = Page::json(&json!({"pool": args.pool, "configs": configs, "changes": entries}));
    }
    page.finish(false)
}

async fn diff(
    change: &Change,
    secrets: Secrets<'_>,
    client: &Client,
) -> anyhow::Result<Option<Vec<millwright_inspect::Change>>> {
    let effect = async |name: &str| {
        let config = request(Api::<MachineConfig>::all(client.clone()).get_opt(name)).await;
        let config = config.with_context(|| format!("cannot read {}", printable(name)))?;
        anyhow::Ok(config.and_then(|config| Effect::of(&config).ok()))
    };
    let both = effect(&change.from).await?.zip(effect(&change.to).await?);
    Ok(both.map(|(from, to)| millwright_inspect::changes(&from, &to, secrets)))
}

fn describe(change: &Change, page: &mut Page) {
    let style = if change.is_warning() { YELLOW } else { GREEN };
    page.put(BOLD, format!("{}  ", change.time))
        .put(style, change.headline());
    let ended = change.ended.filter(|time| *time != change.time);
    page.line(
        PLAIN,
        ended.map(|time| format!(" at {time}")).unwrap_or_default(),
    );
    let mut row = |label: &str, text: String| {
        if !text.is_empty() {
            page.put(BOLD, format!("  {label:<8}")).line(PLAIN, text);
        }
    };
    change
        .configs
        .iter()
        .for_each(|source| row("Config", source.to_string()));
    row("Version", change.versions.join(", "));
    row("Paths", change.paths.join(", "));
    change
        .actions
        .iter()
        .for_each(|action| row("Action", action.to_string()));
    row("Cause", change.cause.clone());
}

/// A rendered config of the pool.
#[derive(serde::Serialize)]
struct Row {
    config: String,
    /// When it last became the target, if it was one and that is known.
    since: Option<Timestamp>,
    nodes: usize,
    note: &'static str,
}

/// The pool's latest targets, and any other config of it that nodes run.
async fn configs(pool: &MachineConfigPool, client: &Client) -> anyhow::Result<Vec<Row>> {
    let api = Api::<Node>::all(client.clone());
    let list = async |params: &ListParams| request(api.list_metadata(params)).await;
    let mut running = BTreeMap::<String, usize>::new();
    for node in all_pages(ListParams::default().limit(500), list).await? {
        let config = node.annotations().get(keys::CURRENT_CONFIG);
        *running
            .entry(config.cloned().unwrap_or_default())
            .or_default() += 1;
    }
    let (previous, targets) = (history::previous(pool), Targets::of(pool));
    let mut rows = Vec::new();
    for history::Revision {
        config,
        since,
        abandoned,
    } in history::revisions(pool)
    {
        let has_failed = targets.has_failed(&config);
        let note = match pool.target() == Some(&config) {
            true if pool.is_pinned() => "target, pinned by an undo",
            true if has_failed => "target, failed",
            true => "target",
            false if has_failed => "failed",
            false if previous.as_ref() == Some(&config) => "an undo goes back to this",
            false if abandoned => "abandoned",
            false => "",
        };
        let nodes = running.remove(&config).unwrap_or_default();
        rows.push(Row {
            config,
            since,
            nodes,
            note,
        });
    }
    running.retain(|config, _| rendered_for(config) == Some(&pool.name_any()));
    rows.extend(running.into_iter().map(|(config, nodes)| Row {
        config,
        since: None,
        nodes,
        note: "earlier, or went ahead of a target",
    }));
    Ok(rows)
}

fn table(rows: &[Row], page: &mut Page) {
    let width = rows
        .iter()
        .map(|row| row.config.len())
        .max()
        .unwrap_or_default();
    let mut line = |config: &str, since: &str, nodes: &str, note: &str| {
        page.line(
            PLAIN,
            format!("{config:width$}   {since:20}   {nodes:5}   {note}").trim_end(),
        );
    };
    line("CONFIG", "TARGET SINCE", "NODES", "");
    for row in rows {
        let since = row.since.map_or("unknown".into(), |time| time.to_string());
        line(&row.config, &since, &row.nodes.to_string(), row.note);
    }
}
