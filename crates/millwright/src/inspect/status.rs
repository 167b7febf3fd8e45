//! `millwright status`.

use std::time::Duration;

use millwright_api::kinds::Topic;
use millwright_inspect::{PoolStatus, State, Unsettled, status};
use millwright_runtime::client::Connection;
use serde_json::json;

use super::page::{BOLD, GREEN, PLAIN, Page, RED, Screen, YELLOW, is_terminal};
use super::{Format, Origin};
use crate::input;

pub(super) const EXAMPLES: &str = "Examples:
  millwright status --watch
  millwright status --from must-gather.tar.gz";

const TOPICS: &[Topic] = &[Topic::Rollout, Topic::Machine];
const REFRESH: Duration = Duration::from_secs(2);
/// The configs and settings are far larger, so they are read only once in so many refreshes.
const REFRESHES_PER_INPUTS: usize = 15;
const BAR: usize = 24;
/// A long queue would push what is under way off the screen.
const MAX_QUEUED: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    origin: Origin,
    /// Keep showing what changes, until interrupted
    #[arg(short, long, conflicts_with = "from")]
    watch: bool,
    /// The format to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let (paths, connection) = (args.origin.from, args.origin.connection.into());
    let mut state = input::read_state(&paths, &connection, TOPICS).await?;
    let inputs = match &paths[..] {
        [] => read_inputs(&connection).await,
        _ => State::default(),
    };
    let first = page(&mut state, &inputs, args.output);
    if args.watch {
        return watch(first, inputs, &connection, args.output).await;
    }
    first.finish(!state.not_checked.is_empty())
}

/// The configs and settings, or none of them. Configs hold secrets, so not all who may see the
/// status may read them.
async fn read_inputs(connection: &Connection) -> State {
    let inputs = input::read_state(&[], connection, &[Topic::Config, Topic::Setting]).await;
    let inputs = inputs.ok().filter(|inputs| inputs.not_checked.is_empty());
    inputs.unwrap_or_default()
}

/// Only the first read may fail: the API server is often away during a rollout of the control plane.
async fn watch(
    first: Page,
    mut inputs: State,
    connection: &Connection,
    format: Format,
) -> anyhow::Result<()> {
    let mut screen = Screen::new(format);
    screen.show(first)?;
    for refresh in 1.. {
        tokio::time::sleep(REFRESH).await;
        if refresh % REFRESHES_PER_INPUTS == 0 {
            inputs = read_inputs(connection).await;
        }
        screen.show(match input::read_state(&[], connection, TOPICS).await {
            Ok(mut state) => page(&mut state, &inputs, format),
            Err(error) => {
                let (mut state, why) = (State::default(), error.root_cause().to_string());
                state.not_checked.insert("the cluster".into(), why);
                page(&mut state, &State::default(), format)
            }
        })?;
    }
    Ok(())
}

fn page(state: &mut State, inputs: &State, format: Format) -> Page {
    state.add_all(inputs.clone());
    state.check_settings();
    let status = status(state);
    if let Format::Json = format {
        let mut all = json!({"pools": status.pools, "machines": status.machines, "notChecked": state.not_checked});
        if !status.idle.is_empty() {
            all["idle"] = json!(status.idle);
        }
        if !status.fallbacks.is_empty() {
            all["fallbacks"] = json!(status.fallbacks);
        }
        if !status.nodes_in_no_pool.is_empty() {
            all["nodesInNoPool"] = json!(status.nodes_in_no_pool);
        }
        if !status.machine_sets.is_empty() {
            all["machineSets"] = json!(status.machine_sets);
        }
        if !status.no_effect.is_empty() {
            all["noEffect"] = json!(status.no_effect);
        }
        return Page::json(&all);
    }
    let mut page = Page::new();
    status.idle.iter().for_each(|line| page.line(YELLOW, line));
    let width = status
        .pools
        .iter()
        .map(|pool| pool.name.len())
        .max()
        .unwrap_or_default()
        .min(63);
    status
        .pools
        .iter()
        .for_each(|entry| pool(entry, width, &mut page));
    for node in &status.nodes_in_no_pool {
        unsettled("node", node, &mut page);
    }
    for set in &status.machine_sets {
        unsettled("machineset", set, &mut page);
    }
    status
        .machines
        .iter()
        .for_each(|machine| unsettled("machine", machine, &mut page));
    for line in &status.fallbacks {
        page.line(PLAIN, line);
    }
    for object in &status.no_effect {
        page.line(YELLOW, object.to_string());
    }
    if status.pools.is_empty() && state.not_checked.is_empty() {
        page.line(PLAIN, "There is no MachineConfigPool.");
    }
    page.not_checked(state);
    page
}

pub(super) fn pool(pool: &PoolStatus, width: usize, page: &mut Page) {
    let style = match pool.state {
        "updated" => GREEN,
        "degraded" => RED,
        _ => YELLOW,
    };
    page.put(BOLD, format!("pool {:<width$}  ", pool.name));
    let counts = pool.updated.zip(pool.total);
    if is_terminal() {
        let done = counts.map_or(0, |(done, all)| {
            (BAR * done).checked_div(all).unwrap_or(BAR)
        });
        page.put(style, "█".repeat(done))
            .put(PLAIN, "░".repeat(BAR - done) + "  ");
    }
    let counts = counts.map_or("?/?".into(), |(done, all)| format!("{done}/{all}"));
    let excluded = (pool.excluded > 0).then(|| format!(", {} excluded", pool.excluded));
    page.put(PLAIN, format!("{counts}{}  ", excluded.unwrap_or_default()))
        .put(style, pool.state);
    page.line(
        PLAIN,
        pool.target
            .as_ref()
            .map(|line| format!("  {line}"))
            .unwrap_or_default(),
    );
    pool.notes
        .iter()
        .for_each(|line| page.line(style, format!("  {line}")));
    let queued = pool
        .nodes
        .iter()
        .filter(|node| node.step == "Queued")
        .count();
    let hidden = queued.saturating_sub(MAX_QUEUED);
    pool.nodes
        .iter()
        .take(pool.nodes.len() - hidden)
        .for_each(|node| unsettled("  node", node, page));
    if hidden > 0 {
        page.line(PLAIN, format!("  and {hidden} more queued"));
    }
}

fn unsettled(kind: &str, it: &Unsettled, page: &mut Page) {
    page.put(PLAIN, format!("{kind} {}  ", it.name))
        .put(BOLD, &it.step)
        .line(PLAIN, format!("  {}", it.detail));
}
