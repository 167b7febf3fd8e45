//! The agent's scenario: the real agent on a folder, at rest while the cluster around it is busy.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kube::config::Kubeconfig;
use serde_json::json;

use crate::cluster::{BenchCluster, CONTROLLER, worker_config};
use crate::nodes;
use crate::process::Process;
use crate::proxy::Proxy;
use crate::report::Report;

const NODE: &str = "measured";
const USER: &str = "system:node:measured";
/// While any Node changes, a watch gets a bookmark each minute. This is long enough for one.
const REST: Duration = Duration::from_secs(65);
const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

pub(super) async fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let cluster = BenchCluster::start(binary).await?;
    let _controller = cluster.controller(&mut cluster.audit(CONTROLLER)?).await?;
    let first = cluster.target_other_than("").await?;
    let root = machine(&cluster, &first).await?;

    let mut audit = cluster.audit(USER)?;
    audit.until_quiet().await?;
    let (agent, proxy) = start(&cluster, &root).await?;
    cluster.watches(&mut audit, "nodes").await?;
    audit.until_quiet().await?;
    let user = json!({"name": "core", "sshAuthorizedKeys": [KEY]});
    cluster
        .create(worker_config("key", "passwd", json!({"users": [user]})))
        .await?;
    let config = cluster.target_other_than(&first).await?;
    cluster.until_updated(&config, 1).await?;
    report.at_most("Peak memory with an update, MiB", agent.peak_mib()?, 15.0);
    let update = audit.until_quiet().await?;
    report.at_most("Writes for an update", update.writes() as f64, 11.0);
    report.note("Requests for an update", update);
    drop((agent, proxy));

    let (mut peak, mut requests, mut received) = (0.0_f64, 0, Vec::new());
    for joining in [0..1, 1..999] {
        let others = joining.end;
        nodes::join(&cluster.client(), joining, 0, &config).await?;
        let mut audit = cluster.audit(USER)?;
        audit.until_quiet().await?;
        let (agent, proxy) = start(&cluster, &root).await?;
        let begun = Instant::now();
        cluster.watches(&mut audit, "nodes").await?;
        audit.until_quiet().await?;
        for round in (0..).take_while(|_| begun.elapsed() < REST) {
            nodes::heartbeat(&cluster.client(), round % others, round).await?;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let at_rest = audit.until_quiet().await?;
        requests += at_rest.len() - at_rest.count(&["watch"]);
        peak = peak.max(agent.peak_mib()?);
        received.push(proxy.received() as f64);
        report.note(
            "Mapped from files, MiB",
            format!("{:.1}", agent.mapped_mib()?),
        );
    }
    report.at_most("Peak memory at rest, MiB", peak, 10.0);
    report.at_most("Requests at rest, other than watches", requests as f64, 0.0);
    report.figure("Bytes received among 2 nodes", received[0]);
    // Resource versions are longer in a larger cluster.
    report.at_most(
        "Bytes among 1,000 nodes, against that",
        received[1] / received[0],
        1.01,
    );
    Ok(())
}

/// The folder of a light node that has reached the config. Its Node stays, and its own agent ends.
async fn machine(cluster: &BenchCluster, config: &str) -> Result<PathBuf> {
    let node = cluster.add_node(NODE).await?;
    cluster.until_updated(config, 1).await?;
    cluster.audit(USER)?.until_quiet().await?;
    let root = cluster.dir().join("measured-root");
    let copied = Command::new("cp")
        .arg("-a")
        .arg(node.root()?)
        .arg(&root)
        .status()?;
    ensure!(copied.success(), "cannot copy the node's folder");
    cluster.terminate(NODE).await?;
    Ok(root)
}

/// An agent that has its kubelet's rights, and reaches the API server through a proxy.
async fn start(cluster: &BenchCluster, root: &Path) -> Result<(Process, Proxy)> {
    let mut config = Kubeconfig::read_from(cluster.kubeconfig())?;
    let entry = config
        .clusters
        .first_mut()
        .and_then(|named| named.cluster.as_mut());
    let server = entry
        .and_then(|entry| entry.server.as_mut())
        .context("no server")?;
    let proxy = Proxy::to(server.trim_start_matches("https://").parse()?).await?;
    *server = format!("https://{}", proxy.address);
    let user = config
        .auth_infos
        .first_mut()
        .and_then(|named| named.auth_info.as_mut());
    let user = user.context("no user")?;
    user.impersonate = Some(USER.into());
    user.impersonate_groups = Some(vec!["system:nodes".into()]);
    std::fs::write(cluster.kubeconfig_of(NODE), serde_json::to_string(&config)?)?;
    let root = format!("--root={}", root.display());
    let agent = cluster.run(
        NODE,
        &[
            "agent",
            "--node-name",
            NODE,
            "--reboot-command=false",
            &root,
        ],
    )?;
    Ok((agent, proxy))
}
