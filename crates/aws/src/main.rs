//! `millwright-aws`: the Machines of a cluster, on EC2.

mod termination;
mod timing;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use millwright_aws::Ec2;
use millwright_control::client::Connection;
use millwright_control::daemon::until_stopped;
use millwright_control::{connection, machine};

/// Launches and terminates the EC2 instances of a cluster's Machines.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(flatten)]
    connection: connection::Args,
    /// Use this process's own AWS identity for Machines that name no credentialsSecret
    #[arg(long)]
    ambient_credentials: bool,
    #[command(flatten)]
    timing: timing::Args,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// On a spot instance: mark its Node when EC2 gives notice of termination
    TerminationHandler {
        #[command(flatten)]
        connection: connection::Args,
        #[command(flatten)]
        args: termination::Args,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match until_stopped(run(Cli::parse())).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(cli: Cli) -> anyhow::Result<()> {
    if let Some(Command::TerminationHandler { connection, args }) = cli.command {
        return termination::run(Connection::from(connection).connect().await?, args).await;
    }
    let client = Connection::from(cli.connection).connect().await?;
    let provider = Ec2::new(cli.ambient_credentials);
    tracing::info!("looking after the Machines of kind AWSMachineProviderConfig");
    match machine::run(client, provider, cli.timing.into()).await {}
}
