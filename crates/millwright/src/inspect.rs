//! The commands that only read.

mod page;
mod validate;

use std::io::Write;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Check manifests, with no cluster
    #[command(after_help = validate::EXAMPLES)]
    Validate(validate::Args),
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(millwright completions bash)")]
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

/// The command has found an error, and has said so itself.
#[derive(Debug, thiserror::Error)]
#[error("the check failed")]
pub(crate) struct Failed;

pub(crate) async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Validate(args) => validate::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            let mut command = <crate::Cli as clap::CommandFactory>::command();
            clap_complete::generate(shell, &mut command, "millwright", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
    }
}
