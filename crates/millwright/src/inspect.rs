//! The commands that find things out, and change no node.

mod doctor;
mod explain;
pub(crate) mod history;
mod page;
mod plan;
pub(crate) mod rollout_status;
mod status;
mod validate;
mod verify;

use std::path::PathBuf;

use millwright_api::kinds::Topic;
use millwright_inspect::{Secrets, State};
use millwright_runtime::connection;

use crate::input::Butane;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Check manifests, with no cluster
    #[command(after_help = validate::EXAMPLES)]
    Validate(validate::Args),
    /// Show what applying manifests would do to each pool
    #[command(after_help = plan::EXAMPLES)]
    Plan(plan::Args),
    /// Show how far each pool has come, and what nodes and machines wait for
    #[command(after_help = status::EXAMPLES)]
    Status(status::Args),
    /// Have each agent check its node now, and fail unless all run what is declared
    #[command(after_help = verify::EXAMPLES)]
    Verify(verify::Args),
    /// Find what is wrong with a cluster or a must-gather, and how to fix it
    #[command(after_help = doctor::EXAMPLES)]
    Doctor(doctor::Args),
    /// Show a file or unit as a pool's nodes get it, and which config set it
    #[command(after_help = explain::EXAMPLES)]
    Explain(explain::Args),
}

/// Where the present state is read from.
#[derive(clap::Args)]
struct Origin {
    /// Read the state from a must-gather or from manifests, and not from the cluster
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    #[command(flatten)]
    connection: connection::Args,
}

impl Origin {
    async fn read(self, butane: &Butane, topics: &[Topic]) -> anyhow::Result<State> {
        crate::input::read_state_with(&self.from, butane, &self.connection.into(), topics).await
    }
}

#[derive(clap::Args)]
struct Reveal {
    /// Show contents that look secret
    #[arg(long)]
    show_secrets: bool,
}

impl From<Reveal> for Secrets<'_> {
    fn from(reveal: Reveal) -> Self {
        if reveal.show_secrets {
            Self::Shown
        } else {
            Self::Hidden
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// The command has found an error, and has said so itself.
#[derive(Debug, thiserror::Error)]
#[error("the check failed")]
pub(crate) struct Failed;

pub(crate) async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Validate(args) => validate::run(args),
        Command::Plan(args) => plan::run(args).await,
        Command::Status(args) => status::run(args).await,
        Command::Verify(args) => verify::run(args).await,
        Command::Doctor(args) => doctor::run(args).await,
        Command::Explain(args) => explain::run(args).await,
    }
}
