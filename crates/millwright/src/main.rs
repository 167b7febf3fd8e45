//! The command line: arguments in, output and an exit code out.

// `println!` panics if the output is full or closed.
#![warn(clippy::print_stdout)]

/// Shadows the standard macro in this crate. That one panics if the output is full or closed.
macro_rules! eprintln {
    ($($words:tt)*) => {{
        let line = format!($($words)*) + "\n";
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }};
}

mod apply;
mod bootstrap;
mod build;
mod completions;
mod crds;
mod demo;
mod exec;
mod export;
mod input;
mod inspect;
mod install;
mod local;
mod monitoring;
mod node;
mod render;
mod requests;
mod rollout;
mod token;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use millwright_daemons::program::{block_on, report};
use millwright_daemons::{AgentProgram, ControllerProgram};
use millwright_runtime::connection;

#[derive(Parser)]
#[command(version, about, long_about = None)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Roll a config out to a local cluster, and watch it happen
    #[command(after_help = "Example:\n  millwright demo --keep")]
    Demo(demo::Args),
    /// Run a cluster on this machine
    #[command(after_help = "Example:\n  millwright local up --nodes 2")]
    Local(local::Args),
    #[command(flatten)]
    Inspect(inspect::Command),
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(millwright completions bash)")]
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
    /// Print a pool's rendered MachineConfig
    #[command(after_help = "Example:\n  millwright render --pool worker manifests/")]
    Render(render::Args),
    /// Turn Butane configs and kustomizations into plain manifests, for kubectl
    #[command(after_help = "Example:\n  millwright build configs/ | kubectl apply -f -")]
    Build(build::Args),
    /// Turn MachineConfigs, from files or a cluster, into Butane configs
    #[command(
        after_help = "Examples:\n  millwright export --dest-dir configs\n  millwright export 50-chrony.yaml"
    )]
    Export(export::Args),
    /// Converge one machine, or a folder that stands for one, with no cluster
    #[command(after_help = "Example:\n  millwright apply --root /tmp/node chrony.yaml")]
    Apply(apply::Args),
    /// Render every pool before a cluster exists, for its first machines
    #[command(
        after_help = "Example:\n  millwright bootstrap --manifest-dir manifests --dest-dir out"
    )]
    Bootstrap(bootstrap::Args),
    /// Follow, pause, undo or retry a pool's rollout, or show its history
    #[command(subcommand)]
    #[command(
        after_help = "Examples:\n  millwright rollout status worker --wait --timeout 1h\n  millwright rollout undo worker"
    )]
    Rollout(rollout::Command),
    /// Hold one node, take it out for maintenance or retry it, or show its history
    #[command(subcommand)]
    #[command(
        after_help = "Examples:\n  millwright node history worker-0 --since 7d\n  millwright node hold worker-0 --reason 'under study'\n  millwright node maintenance start worker-0 --wait"
    )]
    Node(node::Command),
    /// Put millwright on a cluster, or upgrade it
    #[command(
        after_help = "Example:\n  millwright install --image registry.example.com/millwright:0.1.0"
    )]
    Install(Box<install::Args>),
    /// Take millwright off a cluster, and leave its nodes as they are
    #[command(after_help = "Example:\n  millwright uninstall")]
    Uninstall(install::uninstall::Args),
    /// Print the CustomResourceDefinitions
    #[command(after_help = "Example:\n  millwright crds | kubectl apply -f -")]
    Crds,
    /// Print the alerts for Prometheus, or the dashboard for Grafana
    #[command(subcommand)]
    #[command(after_help = "Example:\n  millwright monitoring operator | kubectl apply -f -")]
    Monitoring(monitoring::Command),
    /// Rotate or print the token that machines show to the config server
    #[command(subcommand)]
    #[command(after_help = "Example:\n  millwright token rotate --grace 1h")]
    Token(token::Command),
    #[command(flatten)]
    Controller(ControllerProgram),
    #[command(flatten)]
    Agent(AgentProgram),
}

fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Err(error) if reader_left(&error) => ExitCode::SUCCESS,
        Err(error) if error.is::<inspect::Failed>() => ExitCode::FAILURE,
        result => report(result),
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo(args) => block_on(demo::run(args)),
        Command::Local(args) => block_on(local::run(args)),
        Command::Inspect(command) => block_on(inspect::run(command)),
        Command::Completions { shell } => completions::run(shell),
        Command::Render(args) => render::run(args),
        Command::Build(args) => build::run(args),
        Command::Export(args) => block_on(export::run(args)),
        Command::Apply(args) => apply::run(args),
        Command::Bootstrap(args) => bootstrap::run(args),
        Command::Rollout(command) => block_on(rollout::run(command)),
        Command::Node(command) => block_on(node::run(command)),
        Command::Install(args) => block_on(install::run(*args)),
        Command::Uninstall(args) => block_on(install::uninstall::run(args)),
        Command::Crds => crds::run(),
        Command::Monitoring(command) => monitoring::run(command),
        Command::Token(command) => block_on(token::run(command)),
        Command::Controller(command) => {
            exec::daemon("millwright-controller");
            command.run()
        }
        Command::Agent(command) => {
            exec::daemon("millwright-agent");
            command.run()
        }
    }
}

/// Whether the error is only that of `millwright … | head`.
fn reader_left(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_has_an_example_in_its_help() {
        for command in super::Cli::command().get_subcommands() {
            let help = command
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default();
            assert!(
                help.contains(&format!("millwright {}", command.get_name())),
                "{command}"
            );
        }
    }
}
