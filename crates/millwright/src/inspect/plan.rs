//! `millwright plan`.

use std::path::PathBuf;

use millwright_api::MachineConfigPool;
use millwright_api::manifest::{Document, printable};
use millwright_generate::Problem;
use millwright_inspect::kinds::{Kind, Topic};
use millwright_inspect::{Diagnostic, Impact, Severity, State, forecast};
use serde_json::json;

use super::page::Page;
use super::{Failed, Origin, Reveal, forecast as show};
use crate::input;

pub(super) const EXAMPLES: &str = "Examples:
  millwright plan chrony.yaml
  millwright plan --delete mc/50-worker-chrony
  millwright plan --from must-gather.tar.gz --fail-on reboot -o markdown manifests/";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    origin: Origin,
    /// Plan the removal of this object
    #[arg(long, value_name = "KIND/NAME", value_parser = object)]
    delete: Vec<(Kind, String)>,
    /// Fail if any pool's action is this or heavier
    #[arg(long, value_name = "ACTION")]
    fail_on: Option<Threshold>,
    #[command(flatten)]
    reveal: Reveal,
    /// The format to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Files or folders of manifests to apply, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "delete")]
    paths: Vec<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Threshold {
    None,
    Reload,
    Restart,
    Drain,
    Reboot,
    Refused,
}

fn object(text: &str) -> Result<(Kind, String), String> {
    let (kind, name) = text
        .split_once('/')
        .ok_or("write it as KIND/NAME, such as mc/50-motd")?;
    Ok((
        Kind::called(kind)
            .filter(|it| !matches!(it.topic, Topic::Machine | Topic::Join))
            .ok_or("no kind of this name bears on a pool")?,
        name.into(),
    ))
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let checked = input::check(&args.paths);
    // These say only that the manifests are not the whole cluster.
    let counts = |it: &&Diagnostic| {
        it.severity == Severity::Error
            || !["unknown-role", "no-match", Problem::NO_POOL].contains(&it.code)
    };
    let shown = Vec::from_iter(checked.diagnostics.iter().filter(counts).cloned());
    let mut failed = complain(shown.iter());
    if checked.diagnostics.iter().any(|it| it.code == "unreadable") {
        return Err(Failed.into());
    }
    anyhow::ensure!(
        !checked.documents.is_empty() || !args.delete.is_empty(),
        "the input holds no manifest"
    );
    let is_live = args.origin.from.is_empty();
    let mut before = args
        .origin
        .read(&[Topic::Rollout, Topic::Config, Topic::Setting])
        .await?;
    input::require(&before, &["machineconfigs", "machineconfigpools"])?;
    let implies_pools = !is_live && !before.has_pools();
    MachineConfigPool::BUILT_IN
        .iter()
        .for_each(|it| before.add_pool(it));
    let mut after = changed(&before, checked.documents, &args.delete)?;
    if implies_pools {
        before.imply_pools();
        after.imply_pools();
    }
    let (old, known) = input::generated_from(&before, &[]);
    let (new, problems) = input::generated_from(&after, &old);
    before.regenerate(&old, &old);
    after.regenerate(&old, &new);
    let is_among = |it: &Diagnostic, others: &[Diagnostic]| {
        others
            .iter()
            .any(|other| (&it.field, &it.message) == (&other.field, &other.message))
    };
    failed |= complain(
        problems
            .iter()
            .filter(|it| !is_among(it, &known) && !is_among(it, &shown)),
    );

    let forecast = forecast(&before, &after, args.reveal.into());
    let heaviest = forecast
        .pools
        .iter()
        .map(|it| it.action)
        .max()
        .unwrap_or_default();
    let limit = args.fail_on.map_or(Impact::Refused, Impact::from);
    if (limit..Impact::Refused).contains(&heaviest) {
        eprintln!("error: the action is {heaviest}, and --fail-on is {limit}");
    }
    let page = match args.output {
        Format::Text => show::text(&forecast, &before),
        Format::Markdown => show::markdown(&forecast, &before),
        Format::Json => Page::json(
            &json!({"pools": forecast.pools, "notes": forecast.notes, "notChecked": before.not_checked}),
        ),
    };
    page.finish(failed || heaviest >= limit || !(is_live || before.not_checked.is_empty()))
}

fn changed(
    before: &State,
    manifests: Vec<Document>,
    deleted: &[(Kind, String)],
) -> anyhow::Result<State> {
    let mut after = before.clone();
    for (kind, name) in deleted {
        anyhow::ensure!(
            after.delete(*kind, name),
            "there is no {} named {}",
            kind.name,
            printable(name)
        );
    }
    manifests.into_iter().for_each(|it| after.apply(it));
    // The controller puts these back.
    MachineConfigPool::BUILT_IN
        .iter()
        .for_each(|it| after.add_pool(it));
    Ok(after)
}

/// Prints each on standard error. Returns whether any is an error.
fn complain<'a>(diagnostics: impl Iterator<Item = &'a Diagnostic>) -> bool {
    diagnostics.fold(false, |failed, it| {
        let place = it
            .line
            .map_or(it.file.clone(), |line| format!("{}:{line}", it.file));
        let parts = Vec::from_iter(
            [&*place, &it.field, &it.message]
                .into_iter()
                .filter(|it| !it.is_empty()),
        );
        eprintln!("{}: {}", it.severity, printable(&parts.join(": ")));
        failed || it.severity == Severity::Error
    })
}

impl From<Threshold> for Impact {
    fn from(threshold: Threshold) -> Self {
        match threshold {
            Threshold::None => Self::None,
            Threshold::Reload => Self::Reload,
            Threshold::Restart => Self::Restart,
            Threshold::Drain => Self::Drain,
            Threshold::Reboot => Self::Reboot,
            Threshold::Refused => Self::Refused,
        }
    }
}
