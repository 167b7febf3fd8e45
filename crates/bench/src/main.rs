//! Measures a `millwright` binary from outside: through the API, the audit log and `/proc`.
//!
//! Each scenario has a cluster to itself. Its figures are printed beside their targets.

mod agent;
mod audit;
mod boot;
mod controller;
mod fleet;
mod lab;
mod relay;
mod report;
mod subject;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use crate::report::Report;
use crate::subject::Program;

/// Measures millwright's speed and size. It exits with 1 if a target is missed, and 2 on an error.
#[derive(Parser)]
struct Cli {
    /// The program to measure
    #[arg(long, value_name = "FILE", default_value = "target/release/millwright")]
    binary: PathBuf,
    /// Run each part under Callgrind, and leave its profiles here. The figures then mean nothing
    #[arg(long, value_name = "DIR")]
    callgrind: Option<PathBuf>,
    /// The nodes in the larger cluster of `scale`. The smaller has a tenth of them
    #[arg(long, value_name = "COUNT", default_value_t = 5000, value_parser = clap::value_parser!(u16).range(100..))]
    nodes: u16,
    /// How long `agent` watches an agent at rest, in each cluster
    #[arg(long, value_name = "SECONDS", default_value_t = 65)]
    rest: u64,
    /// What to measure [default: everything]
    scenarios: Vec<Scenario>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// A rollout to 6 nodes, one at a time, and changes that mean nothing
    Small,
    /// A rollout to 120 nodes, 12 at a time
    Medium,
    /// The controller at rest with 1,000 nodes and 10,000 pods
    Memory,
    /// Rollouts to 500 and 5,000 nodes, a tenth at a time
    Scale,
    /// An agent at rest, among 2 nodes and among 1,000
    Agent,
    /// 500 machines that ask the config server at once
    Boot,
}

#[tokio::main]
async fn main() -> ExitCode {
    measure(Cli::parse()).await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

async fn measure(cli: Cli) -> Result<ExitCode> {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let binary = cli.binary.canonicalize();
    let program = &Program {
        binary: binary.with_context(|| format!("cannot find {}", cli.binary.display()))?,
        callgrind: cli.callgrind.map(std::path::absolute).transpose()?,
    };
    let chosen = match &cli.scenarios[..] {
        [] => Scenario::value_variants(),
        some => some,
    };
    let mut report = Report::begin()?;
    for scenario in chosen {
        let report = &mut report;
        match scenario {
            Scenario::Small => controller::small(program, report).await,
            Scenario::Medium => controller::medium(program, report).await,
            Scenario::Memory => controller::memory(program, report).await,
            Scenario::Scale => controller::scale(program, cli.nodes.into(), report).await,
            Scenario::Agent => agent::at_rest(program, Duration::from_secs(cli.rest), report).await,
            Scenario::Boot => boot::at_once(program, report).await,
        }?;
    }
    Ok(report.end())
}
