//! `millwright explain`.

use std::path::PathBuf;

use millwright_api::kinds::{Kind, Topic};
use millwright_api::text::printable;
use serde_json::json;

use super::page::{BLUE, BOLD, PLAIN, Page};
use super::{Format, Origin, Reveal};
use crate::input;

pub(super) const EXAMPLES: &str = "Examples:
  millwright explain /etc/chrony.conf --pool worker
  millwright explain kubelet.service --pool master --from must-gather/";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A path on the pool's nodes, such as a user's authorized_keys, or the name of a unit
    #[arg(value_name = "PATH-ON-NODE")]
    subject: String,
    /// The same as --from
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The pool whose config to look in
    #[arg(long, value_name = "NAME")]
    pool: String,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    reveal: Reveal,
    /// The format to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    templates: crate::input::Templates,
    #[command(flatten)]
    butane: crate::input::Butane,
}

pub(super) async fn run(mut args: Args) -> anyhow::Result<()> {
    args.origin.from.append(&mut args.paths);
    let is_live = args.origin.from.is_empty();
    let templates = args.templates.read()?;
    let topics = [
        Topic::Rollout,
        Topic::Config,
        Topic::Setting,
        Topic::PullSecret,
    ];
    let topics = if templates.is_some() {
        &topics[..]
    } else {
        &topics[..2]
    };
    let mut state = args
        .origin
        .read(&args.butane.for_pool(Some(&args.pool)), topics)
        .await?;
    input::require_pools(&state)?;
    state.templates = templates;
    if !is_live || state.templates.is_some() {
        state.add_pool(&args.pool);
        let generated = match state.templates {
            Some(_) => state.generate_release(&Default::default()),
            None => state.generate(&Default::default()),
        };
        state.regenerate(&[], &generated.configs);
        for problem in &generated.unused {
            let problem = printable(&problem.to_string());
            eprintln!("warning: left out, though it may write this: {problem}");
        }
    }
    let found = millwright_inspect::explain(&state, &args.pool, &args.subject, args.reveal.into());
    let found = found.map_err(|error| anyhow::anyhow!(printable(&error.to_string())))?;
    // A file that could not be read may hold the config that wins.
    let failed = !state.has_read(Kind::MachineConfig);
    if let Format::Json = args.output {
        let all = json!({"subject": found.subject, "sources": found.sources, "lines": found.lines, "notChecked": state.not_checked});
        return Page::json(&all).finish(failed);
    }
    let mut page = Page::new();
    page.line(BOLD, format!("{} in the pool {}", found.subject, args.pool));
    for source in found.sources.iter().rev() {
        let label = if source.overridden {
            "Overrides"
        } else {
            "Set by"
        };
        page.put(BOLD, format!("  {label:<11}"))
            .line(PLAIN, &source.name);
    }
    page.line(PLAIN, "");
    for line in &found.lines {
        match line.strip_prefix('+') {
            Some(text) => page.line(PLAIN, text),
            None => page.line(BLUE, format!("({})", line.trim_start_matches("# "))),
        }
    }
    page.not_checked(&state);
    page.finish(failed)
}
