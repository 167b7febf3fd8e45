//! `millwright demo`: one rollout from start to finish. It claims only what it has watched.

mod board;
mod witness;

use std::io::{Write, stdout};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use kube::runtime::watcher::{Config, watcher};
use millwright_api::MachineConfigPool;
use millwright_local::{Cluster, WORKLOAD};

use crate::local::{Place, Setup, interruptible, keep};
use board::Board;
use witness::{Sight, Witness};

const MANIFEST: &str = include_str!("../../../examples/chrony.yaml");
/// The file that the manifest writes, from a node's root.
const FILE: &str = "etc/chrony.conf";

const WORKERS: usize = 3;
/// That of a pool which does not set it.
const MAX_UNAVAILABLE: usize = 1;
const REPLICAS: u8 = 3;
const MIN_AVAILABLE: u8 = 2;
/// How long nothing may happen before the demo gives up.
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Leave the cluster running, as `millwright local up` does
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    place: Place,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    // Unless it is to stay, the cluster keeps out of the way of one that the user may have.
    let dir = if args.keep {
        Some(args.place.resolve()?)
    } else {
        args.place.dir
    };
    interruptible(async {
        let mut cluster = args.setup.start(dir, WORKERS).await?;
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

    let (witness, took) = roll_out(cluster).await?;
    let findings = witness.verdict(MAX_UNAVAILABLE, MIN_AVAILABLE.into())?;
    writeln!(
        stdout(),
        "\nRolled out in {} s.\n  {}",
        took.as_secs(),
        findings.join("\n  ")
    )?;

    let mut copies = Vec::new();
    for node in cluster.nodes() {
        copies.push(node.exec(&["cat", FILE]).await?);
    }
    copies.dedup();
    let [text] = &copies[..] else {
        bail!("/{FILE} differs between the nodes")
    };
    writeln!(
        stdout(),
        "\n/{FILE} on worker-0, and the same on the others:"
    )?;
    Ok(text
        .lines()
        .try_for_each(|line| writeln!(stdout(), "  {line}"))?)
}

/// Applies the manifest once all is quiet, and watches until all is quiet again.
async fn roll_out(cluster: &Cluster) -> anyhow::Result<(Witness, Duration)> {
    let client = cluster.client();
    let nodes = watcher(Api::<Node>::all(client.clone()), Config::default());
    let ours = Config::default().labels(&format!("app={WORKLOAD}"));
    let pods = watcher(Api::<Pod>::default_namespaced(client.clone()), ours);
    let workers = Config::default().fields("metadata.name=worker");
    let pool = watcher(Api::<MachineConfigPool>::all(client), workers);
    let mut sights = stream::select_all([
        nodes.map_ok(Sight::node).boxed(),
        pods.map_ok(Sight::pod).boxed(),
        pool.map_ok(Sight::pool).boxed(),
    ]);
    let mut next = async |witness: &mut Witness| {
        let sight = tokio::time::timeout(PATIENCE, sights.try_next()).await;
        cluster.check()?;
        let sight = sight
            .ok()
            .with_context(|| format!("the rollout is stuck: {}", witness.summary()))?;
        // After a gap in what it saw, the demo could vouch for nothing.
        witness.see(sight.context("lost sight of the cluster")?.flatten());
        ensure!(
            !witness.is_degraded(),
            "the rollout failed: {}",
            witness.summary()
        );
        Ok(())
    };

    let mut witness = Witness::new(WORKERS, REPLICAS.into());
    while witness.settled_on().is_none() {
        next(&mut witness).await?;
    }
    let old = witness.begin();
    apply(cluster).await?;
    let (started, mut board) = (Instant::now(), Board::new(witness.rows()));
    while witness.settled_on().is_none_or(|config| config == old) {
        next(&mut witness).await?;
        board.show(witness.rows(), started.elapsed())?;
    }
    Ok((witness, started.elapsed()))
}

async fn apply(cluster: &Cluster) -> anyhow::Result<()> {
    writeln!(stdout(), "\n$ kubectl apply -f examples/chrony.yaml")?;
    std::fs::write(cluster.dir().join("chrony.yaml"), MANIFEST)?;
    let mut kubectl = tokio::process::Command::new(cluster.kubectl());
    kubectl.arg("--kubeconfig").arg(cluster.kubeconfig());
    kubectl.args([
        "--cache-dir=kubectl-cache",
        "apply",
        "--filename=chrony.yaml",
    ]);
    kubectl.current_dir(cluster.dir()).kill_on_drop(true);
    let status = kubectl.status().await.context("cannot run kubectl")?;
    ensure!(status.success(), "kubectl apply ended with {status}");
    Ok(())
}
