//! `millwright rollout status`.

use std::time::Duration;

use anyhow::{Context, bail};
use jiff::SignedDuration;
use millwright_api::kinds::Topic;
use millwright_api::text::printable;
use millwright_inspect::{Outcome, Progress, State, progress};
use millwright_runtime::client::Connection;
use millwright_runtime::connection;
use serde_json::json;

use super::Format;
use super::page::{GREEN, PLAIN, Page, Screen, YELLOW};
use crate::input::read_state;

const REFRESH: Duration = Duration::from_secs(1);
/// Each node in a pool adds this, so that a large cluster is not listed all the time.
const REFRESH_PER_NODE: Duration = Duration::from_millis(10);
const INPUTS: &[Topic] = &[Topic::Config, Topic::Setting, Topic::PullSecret];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The MachineConfigPool
    pool: String,
    /// Go on until all that has been applied is on every node; exit with 1 if it fails
    #[arg(short, long)]
    wait: bool,
    /// Wait, and give up after this long, such as 30m; 0s is for ever
    #[arg(long, value_name = "DURATION", value_parser = millwright_runtime::daemon::duration)]
    timeout: Option<SignedDuration>,
    /// The format to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: connection::Args,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let mut reader = Reader {
        connection: args.connection.into(),
        pool: args.pool,
        must_render: args.wait || args.timeout.is_some(),
        inputs: None,
    };
    let mut last = reader.read().await?;
    if !reader.must_render {
        return page(&last, args.output).finish(false);
    }
    let limit = args.timeout.filter(|limit| !limit.is_zero());
    let allowed = limit.map_or(Duration::MAX, |limit| limit.unsigned_abs());
    match tokio::time::timeout(allowed, follow(&mut reader, &mut last, args.output)).await {
        Ok(result) => result,
        Err(_) => bail!(
            "timed out after {:#}: {}",
            limit.unwrap_or_default(),
            printable(&last.cause.unwrap_or_default())
        ),
    }
}

async fn follow(reader: &mut Reader, last: &mut Progress, format: Format) -> anyhow::Result<()> {
    let (mut screen, mut failure, mut was_pinned) = (Screen::new(format), None, last.pinned);
    loop {
        // Without a reader, the exit code is still waited for.
        let _ = screen.show(page(last, format));
        let cause = printable(last.cause.as_deref().unwrap_or_default());
        was_pinned &= last.pinned;
        match last.outcome {
            _ if last.pinned && !was_pinned => bail!("the rollout has been undone"),
            Outcome::Complete => return Ok(()),
            // The controller and the agents may have yet to see an undo or a retry.
            Outcome::Failed if failure.as_ref() == Some(&cause) => bail!(cause),
            outcome => failure = (outcome == Outcome::Failed).then_some(cause),
        }
        let nodes = u32::try_from(last.pool.total.unwrap_or_default())?;
        tokio::time::sleep(REFRESH + REFRESH_PER_NODE * nodes).await;
        match reader.read().await {
            Ok(progress) => *last = progress,
            Err(error) if error.is::<NoPool>() => return Err(error),
            // The API server is often away during a rollout of the control plane.
            Err(error) => {
                last.outcome = Outcome::Progressing;
                last.cause = Some(format!("cannot read the cluster: {}", error.root_cause()));
                last.pool.notes = Vec::from_iter(last.cause.clone());
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("there is no pool {}", printable(.0))]
struct NoPool(String);

struct Reader {
    connection: Connection,
    pool: String,
    /// Whether it is an error that the pool's inputs cannot be read.
    must_render: bool,
    /// The configs and settings, for as long as they render to the pool's target.
    inputs: Option<State>,
}

impl Reader {
    /// The inputs are read first, so that the pool is at least as new as they are.
    async fn read(&mut self) -> anyhow::Result<Progress> {
        let inputs = match self.inputs.take() {
            Some(inputs) => inputs,
            None => read_state(&[], &self.connection, INPUTS).await?,
        };
        let mut state = read_state(&[], &self.connection, &[Topic::Rollout]).await?;
        let needed = inputs.not_checked.iter().filter(|_| self.must_render);
        if let Some((what, why)) = state.not_checked.iter().chain(needed).next() {
            bail!("cannot read {what}: {}", printable(why));
        }
        let mut ungenerated = Vec::new();
        if inputs.not_checked.is_empty() {
            state.add_all(inputs.clone());
            ungenerated = state.ungenerated();
        }
        let progress = progress(&state, &self.pool, &ungenerated);
        let progress = progress.with_context(|| NoPool(self.pool.clone()))?;
        self.inputs = (progress.outcome == Outcome::Progressing).then_some(inputs);
        Ok(progress)
    }
}

fn page(progress: &Progress, format: Format) -> Page {
    if let Format::Json = format {
        return Page::json(&json!(progress));
    }
    let mut page = Page::new();
    super::status::pool(&progress.pool, 0, &mut page);
    for object in &progress.no_effect {
        page.line(YELLOW, object.to_string());
    }
    let cause = progress.cause.as_deref().unwrap_or_default();
    match (progress.outcome, progress.seconds_left) {
        (Outcome::Complete, _) => page.line(GREEN, "The rollout is complete."),
        (Outcome::Rendering, _) => page.line(PLAIN, format!("Waiting: {cause}.")),
        (Outcome::Failed, _) if !page.text.contains(cause) => page.line(YELLOW, cause),
        (_, Some(..60)) => page.line(PLAIN, "Less than a minute is left."),
        (_, Some(seconds)) => {
            let left = SignedDuration::from_mins((seconds + 30) / 60);
            page.line(PLAIN, format!("About {left:#} left."));
        }
        _ => {}
    }
    page
}
