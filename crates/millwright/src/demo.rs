//! `millwright demo`: a few steps on a local cluster. It claims only what it has watched.

mod checks;
mod event;
mod progress;
mod rollback;
mod rollout;
mod runner;
mod scaling;

use millwright_local::Cluster;

use crate::local::{DirArg, Setup, interruptible, keep};
use runner::Runner;

const WORKERS: usize = 3;
/// That of a pool which does not set it.
const MAX_UNAVAILABLE: usize = 1;
const REPLICAS: u8 = 3;
const MIN_AVAILABLE: u8 = 2;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Leave the cluster running, as `millwright local up` does
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    folder: DirArg,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    // Unless it is to stay, the cluster keeps out of the way of one that the user may have.
    let dir = if args.keep {
        Some(args.folder.resolve()?)
    } else {
        args.folder.dir
    };
    interruptible(async {
        let mut cluster = args.setup.start(dir, WORKERS, None).await?;
        let outcome = show(&cluster).await;
        if args.keep {
            keep(&mut cluster).await?;
        } else {
            drop(cluster);
            eprintln!("\nThe cluster is gone. With --keep it stays, for you to look around.");
        }
        outcome
    })
    .await
}

async fn show(cluster: &Cluster) -> anyhow::Result<()> {
    eprintln!(
        "Starting {REPLICAS} web servers, of which a PodDisruptionBudget keeps {MIN_AVAILABLE} up"
    );
    cluster
        .start_workload(REPLICAS.into(), MIN_AVAILABLE.into())
        .await?;
    let mut runner = Runner::open(cluster).await?;
    rollout::run(&mut runner).await?;
    scaling::run(&mut runner).await?;
    rollback::run(&mut runner).await
}
