//! `millwright apply`. It prints names and never contents, and it never reboots.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use kube::ResourceExt;
use millwright_api::text::printable;
use millwright_host::{Change, Error, Host};
use millwright_manifest::offline::Destination;
use millwright_render::Effect;
use millwright_render::Rendered;
use millwright_render::packages::Packages;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The machine's root: / for this one, or a folder that stands for one
    #[arg(long, value_name = "DIR")]
    root: PathBuf,
    /// The pool whose config to apply. By default the input decides
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pool: Option<String>,
    /// Print what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Files or folders of manifests, or - for standard input. What an earlier run applied and these
    /// leave out is withdrawn
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    butane: crate::input::Butane,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let Rendered {
        mut config,
        sources,
        ..
    } = crate::input::render_pool(
        args.pool.as_deref(),
        &args.paths,
        &args.butane,
        &Default::default(),
        Destination::Machine,
    )?;
    let host = Host::open(&args.root)?;
    millwright_render::node_settings::set_node_info(&mut config, || host.node_info().0);
    // A wrong folder or pool must not strip the machine.
    if sources.is_empty() && !host.check(&config).map_err(listed)?.is_empty() {
        anyhow::bail!(
            "the input has no MachineConfig for this pool; to withdraw everything, apply one with an empty spec"
        );
    }
    let mut notes = host.warnings(&config).map_err(listed)?;
    if let Err(error) = host.current() {
        notes.push(error.to_string());
    }
    let packages = Effect::of(&config)
        .ok()
        .and_then(|effect| Packages::of(&effect).ok());
    if packages.is_some_and(|packages| packages.ask_for_anything()) {
        notes.push(
            "no package is installed and Kubernetes is not upgraded; only the agent does that"
                .into(),
        );
    }
    let changes = if args.dry_run {
        host.check(&config)
    } else {
        let copies = host.keep_edits(&config);
        let copies = copies.context("cannot keep a copy of what was changed by hand")?;
        notes.extend(copies.map(|copies| {
            let directory = args.root.join(copies.strip_prefix("/").unwrap_or(&copies));
            format!(
                "what was changed by hand is kept in {}",
                directory.display()
            )
        }));
        host.apply(&config, false)
    };
    let changes = changes.map_err(listed)?;

    for note in notes {
        eprintln!("note: {}", printable(&note));
    }
    match print(&changes, &printable(&config.name_any()), args.dry_run) {
        // The exit code says whether the machine has the config.
        Err(error) if !args.dry_run => {
            if error.kind() != io::ErrorKind::BrokenPipe {
                eprintln!(
                    "warning: the config is applied, but its changes cannot be printed: {error}"
                );
            }
            Ok(())
        }
        other => Ok(other?),
    }
}

fn print(changes: &[Change], name: &str, is_dry_run: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for change in changes {
        writeln!(out, "{change}")?;
    }
    let count = if changes.len() == 1 {
        "1 change".into()
    } else {
        format!("{} changes", changes.len())
    };
    if changes.is_empty() {
        writeln!(out, "No changes: the machine already matches {name}.")
    } else if is_dry_run {
        writeln!(out, "Dry run: {name} would make {count}.")
    } else {
        writeln!(out, "Applied {name}: {count}.")?;
        writeln!(
            out,
            "Nothing was restarted. Services may need a restart, or the machine a reboot."
        )
    }
}

/// Gives each refusal a line of its own.
fn listed(error: Error) -> anyhow::Error {
    match error {
        Error::Refused(reasons) => {
            anyhow::anyhow!(
                "the config cannot be applied, so nothing was changed:\n  {}",
                Vec::from_iter(reasons.iter().map(ToString::to_string)).join("\n  ")
            )
        }
        other => other.into(),
    }
}
