//! `millwright plan`.

pub(super) mod output;

use std::io::Write;
use std::path::PathBuf;

use millwright_api::MachineConfigPool;
use millwright_api::kinds::{Kind, Topic};
use millwright_api::text::printable;
use millwright_generate::Problem;
use millwright_inspect::{Impact, PublicLines, Secrets, State, plan};
use millwright_manifest::load::{EMPTY, OVER_LIMIT};
use millwright_manifest::validate::validate;
use millwright_manifest::{Diagnostic, Severity};
use millwright_yaml::UNREADABLE;
use serde_json::json;

use super::page::Page;
use super::{Failed, Origin, Reveal};
use crate::input;

pub(super) const EXAMPLES: &str = "Examples:
  millwright plan chrony.yaml
  millwright plan --delete mc/50-worker-chrony
  millwright plan --templates templates/ release-configmaps.yaml
  millwright plan --prune --fail-on reboot manifests/
  millwright plan --from must-gather.tar.gz --fail-on reboot -o markdown manifests/";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    origin: Origin,
    /// Plan the removal of this object
    #[arg(long, value_name = "KIND/NAME", value_parser = object)]
    delete: Vec<(Kind, String)>,
    /// Plan the removal of what the manifests leave out, as a GitOps tool would; =false if nothing will remove it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    prune: Option<bool>,
    /// Fail if any pool's action is this or heavier
    #[arg(long, value_name = "ACTION")]
    fail_on: Option<Threshold>,
    #[command(flatten)]
    reveal: Reveal,
    /// The format to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Files or folders of manifests to apply, or - for standard input
    #[arg(value_name = "PATH", required_unless_present_any = ["delete", "templates"])]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    templates: crate::input::Templates,
    #[command(flatten)]
    butane: crate::input::Butane,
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

/// Why an argument names no object.
#[derive(Debug, thiserror::Error)]
enum ObjectError {
    #[error("write it as KIND/NAME, such as mc/50-motd")]
    Form,
    #[error("no kind of this name bears on a pool")]
    Kind,
}

fn object(text: &str) -> Result<(Kind, String), ObjectError> {
    let (kind, name) = text.split_once('/').ok_or(ObjectError::Form)?;
    let kind = Kind::from_argument(kind);
    let kind = kind.filter(|kind| !matches!(kind.topic(), Some(Topic::Machine | Topic::Join)));
    Ok((kind.ok_or(ObjectError::Kind)?, name.into()))
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let manifests = input::load(&args.paths, &args.butane);
    let (documents, validated) = (&manifests.documents, validate(&manifests));
    let templates = args.templates.read()?;
    let may_be_empty = !args.delete.is_empty() || templates.is_some() || args.prune == Some(true);
    let mut shown = validated.diagnostics;
    shown.retain(|problem| match problem.code {
        EMPTY => !may_be_empty,
        // These say only that the manifests are not the whole cluster.
        "unknown-role"
        | "no-match"
        | Problem::NO_POOL
        | Problem::NO_SECRET
        | Problem::NO_CONFIG_MAP => problem.is_error(),
        _ => true,
    });
    let mut failed = print_all(shown.iter());
    if shown
        .iter()
        .any(|problem| [UNREADABLE, EMPTY, OVER_LIMIT].contains(&problem.code))
    {
        return Err(Failed.into());
    }
    let is_live = args.origin.from.is_empty();
    let mut topics = vec![
        Topic::Rollout,
        Topic::Config,
        Topic::Setting,
        Topic::PullSecret,
        Topic::Drain,
    ];
    // Not everybody who plans configs may read Machines.
    let has_sets = documents
        .iter()
        .any(|manifest| manifest.registered_kind() == Some(Kind::MachineSet));
    topics.extend(has_sets.then_some(Topic::Machine));
    let mut before = args.origin.read(&args.butane, &topics).await?;
    input::require_pools(&before)?;
    let mut after = before.clone();
    delete(&mut after, &args.delete)?;
    let left_out = after.left_out_of(documents);
    // One object in a file that is named is a change by hand, and no repository.
    let is_lone = documents.len() == 1 && args.paths.iter().all(|path| path.is_file());
    let names = left_out.names();
    let unconfirmed = (args.prune.is_none() && left_out.repeats && !is_lone && !names.is_empty()).then(|| {
        format!(
            "the input repeats the state but leaves out {}; give --prune if what is left out will be deleted, or else --prune=false",
            names.join(", ")
        )
    });
    if args.prune == Some(true) {
        left_out.prune(&mut after);
    }
    let implies_pools = !is_live && !before.has(Kind::MachineConfigPool);
    add_pools(&mut before, implies_pools);
    // The templates may be those of the next release, so what is stored stands for the present one.
    before.templates = templates.clone().filter(|_| !before.has_release_configs());
    let old = before.generate(&Default::default());
    before.regenerate(&old.configs, &old.configs);
    let (undone, lasting): (Vec<_>, Vec<_>) = documents
        .iter()
        .partition(|manifest| before.would_undo(manifest));
    lasting
        .into_iter()
        .for_each(|manifest| after.apply(manifest.clone()));
    add_pools(&mut after, implies_pools);
    after.templates = templates;
    let new = if after.templates.is_some() {
        after.generate_release(&old)
    } else {
        let new = after.generate(&old);
        after.regenerate(&old.configs, &new.configs);
        new
    };
    // Roles that stand for pools, or the manifests and the state together, may be what passes a limit.
    if !is_live && let Some(excess) = before.excess().or_else(|| after.excess()) {
        anyhow::bail!(excess);
    }
    let is_new = |problem: &&Diagnostic| {
        let mut known = old.diagnostics.iter().chain(&shown);
        problem.code == Problem::TEMPLATE
            || !known
                .any(|other| (&problem.field, &problem.message) == (&other.field, &other.message))
    };
    let mut found = Vec::from_iter(new.diagnostics.iter().filter(is_new).cloned());
    for absent in found
        .iter_mut()
        .filter(|problem| problem.code == Problem::NO_SECRET)
    {
        match after.knows_node_secrets() {
            true => absent.severity = Severity::Error,
            false => absent.message += ", or it could not be read",
        }
    }
    failed |= print_all(found.iter());
    let has_errors = failed;

    let public;
    let secrets = match (args.reveal.into(), args.output) {
        (Secrets::Hidden, Format::Markdown) => {
            public = PublicLines::new(documents, &validated.generated, &new.configs);
            Secrets::HiddenWithAllBut(&public)
        }
        (secrets, _) => secrets,
    };
    let mut plan = plan(&before, &after, secrets);
    let edited = undone
        .iter()
        .filter(|manifest| !after.has_already(manifest));
    let deleted = args
        .delete
        .iter()
        .filter(|(kind, name)| *kind == Kind::MachineConfig && after.is_generated(name));
    for name in edited
        .map(|manifest| manifest.name())
        .chain(deleted.map(|(_, name)| name.as_str()))
    {
        plan.notes.push(format!(
            "MachineConfig {name} is generated from the settings, so the controller undoes this change; change the settings instead"
        ));
    }
    if let Some(unconfirmed) = unconfirmed {
        if args.fail_on.is_some() {
            failed = true;
            say(
                Severity::Error,
                &format!("--fail-on cannot pass: {unconfirmed}"),
            );
        }
        plan.notes.push(unconfirmed);
    } else if args.prune == Some(true) {
        plan.notes
            .extend(names.iter().map(|name| format!("{name} is pruned")));
    }
    if has_errors {
        let note = "the input has errors, so this is not all that it would do once they are mended";
        plan.notes.push(note.into());
    }
    let heaviest = plan
        .pools
        .iter()
        .map(|pool| pool.action)
        .max()
        .unwrap_or_default();
    let limit = args.fail_on.map_or(Impact::Refused, Impact::from);
    if (limit..Impact::Refused).contains(&heaviest) {
        say(
            Severity::Error,
            &format!("the action is {heaviest}, and --fail-on is {limit}"),
        );
    }
    let page = match args.output {
        Format::Text => output::text(&plan, &before),
        Format::Markdown => output::markdown(&plan, &before),
        Format::Json => Page::json(
            &json!({"pools": plan.pools, "notes": plan.notes, "notChecked": before.not_checked}),
        ),
    };
    page.finish(failed || heaviest >= limit || !before.not_checked.is_empty())
}

/// The controller makes the built-in pools, and puts them back.
fn add_pools(state: &mut State, one_for_each_role: bool) {
    MachineConfigPool::BUILT_IN
        .iter()
        .for_each(|name| state.add_pool(name));
    if one_for_each_role {
        state.imply_pools();
    }
}

fn delete(state: &mut State, objects: &[(Kind, String)]) -> anyhow::Result<()> {
    for (kind, name) in objects {
        anyhow::ensure!(
            state.delete(*kind, name),
            "there is no {} named {}",
            kind.name(),
            printable(name)
        );
    }
    Ok(())
}

fn say(severity: Severity, text: &str) {
    let _ = writeln!(std::io::stderr(), "{severity}: {}", printable(text));
}

/// Prints each on standard error. Returns whether any is an error.
fn print_all<'a>(diagnostics: impl Iterator<Item = &'a Diagnostic>) -> bool {
    diagnostics.fold(false, |failed, problem| {
        let _ = writeln!(std::io::stderr(), "{}: {problem}", problem.severity);
        failed || problem.is_error()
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
