//! The agent's scenario: the real agent on a folder, at rest while the cluster around it is busy.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kube::config::Kubeconfig;
use serde_json::json;

use crate::fleet;
use crate::lab::{CONTROLLER, Lab};
use crate::relay::Relay;
use crate::report::Report;
use crate::subject::{Program, Subject};

const NODE: &str = "measured";
const USER: &str = "system:node:measured";
const CROWD: usize = 1000;
const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

pub(crate) async fn at_rest(program: &Program, rest: Duration, report: &mut Report) -> Result<()> {
    report.heading(&format!("An agent at rest for {rest:?}"));
    let lab = Lab::start(program).await?;
    let _controller = lab.controller(&mut lab.audit(CONTROLLER)?).await?;
    let first = lab.target_other_than("").await?;
    let root = machine(&lab, &first).await?;

    let (agent, relay) = start(&lab, &root).await?;
    let user = json!({"name": "core", "sshAuthorizedKeys": [KEY]});
    lab.configure("passwd", json!({"users": [user]})).await?;
    let config = lab.target_other_than(&first).await?;
    let is_updated = || async { Ok(lab.runs(&config, 1).await?) };
    lab.wait("the node to take a new key", is_updated).await?;
    report.at_most("peak memory with an update, MiB", agent.peak_mib()?, 15.0);
    drop((agent, relay));

    let mut received = [0.0; 2];
    // Both clusters are equally busy. While any Node changes, a watch gets a bookmark each minute.
    for (joining, received) in [0..1, 1..CROWD - 1].into_iter().zip(&mut received) {
        let others = joining.end;
        fleet::join(&lab.client(), joining, 0, &config).await?;
        let mut audit = lab.audit(USER)?;
        audit.until_quiet().await?;
        let (agent, relay) = start(&lab, &root).await?;
        let begun = Instant::now();
        lab.watches(&mut audit, "nodes").await?;
        audit.until_quiet().await?;
        for round in (0..).take_while(|_| begun.elapsed() < rest) {
            fleet::heartbeat(&lab.client(), round % others, round).await?;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let requests = audit.until_quiet().await?;
        let not_watches = requests.len() - requests.count(&["watch"]);
        *received = relay.received() as f64;
        report.note("nodes in the cluster", others + 1);
        report.at_most("  requests other than watches", not_watches as f64, 0.0);
        report.at_most("  peak memory, MiB", agent.peak_mib()?, 15.0);
        report.figure("  bytes received since its start", *received);
    }
    // Resource versions are longer in a larger cluster.
    report.at_most(
        "bytes, against the smaller",
        received[1] / received[0],
        1.01,
    );
    Ok(())
}

/// The folder of a light node that has reached the config. Its Node stays, and its own agent ends.
async fn machine(lab: &Lab, config: &str) -> Result<PathBuf> {
    let node = lab.add_node(NODE).await?;
    let is_updated = || async { Ok(lab.runs(config, 1).await?) };
    lab.wait("the node to take its config", is_updated).await?;
    lab.audit(USER)?.until_quiet().await?;
    let root = lab.dir().join("measured-root");
    let copied = Command::new("cp")
        .arg("-a")
        .arg(node.root()?)
        .arg(&root)
        .status()?;
    ensure!(copied.success(), "cannot copy the node's folder");
    lab.terminate(NODE).await?;
    Ok(root)
}

/// An agent that has its kubelet's rights, and reaches the API server through a relay.
async fn start(lab: &Lab, root: &Path) -> Result<(Subject, Relay)> {
    let mut config = Kubeconfig::read_from(lab.kubeconfig())?;
    let cluster = config
        .clusters
        .first_mut()
        .and_then(|it| it.cluster.as_mut());
    let server = cluster
        .and_then(|it| it.server.as_mut())
        .context("no server")?;
    let relay = Relay::to(server.trim_start_matches("https://").parse()?).await?;
    *server = format!("https://{}", relay.address);
    let user = config
        .auth_infos
        .first_mut()
        .and_then(|it| it.auth_info.as_mut());
    let user = user.context("no user")?;
    user.impersonate = Some(USER.into());
    user.impersonate_groups = Some(vec!["system:nodes".into()]);
    let kubeconfig = lab.kubeconfig_of(NODE);
    std::fs::write(&kubeconfig, serde_json::to_string(&config)?)?;
    let agent = lab.run("agent", &kubeconfig, |it| {
        it.args(["--node-name", NODE, "--reboot-command", "false", "--root"])
            .arg(root)
    })?;
    Ok((agent, relay))
}
