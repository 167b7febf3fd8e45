//! Runs the tutorial and the guides as they are written, on real nodes.

use std::path::Path;

use millwright_local::{Nodes, Options};
use tokio::process::Command;

use crate::cluster::{BINARY, TestCluster};
use crate::safety::sh;

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");

/// A shell that follows a page in a folder: it saves each named file, and runs each `sh` block.
fn follow(page: &str, folder: &Path, tools: &Path) -> Command {
    let text = std::fs::read_to_string(Path::new(DOCS).join(page)).unwrap();
    let mut script = String::new();
    for block in text.split("```").skip(1).step_by(2) {
        script += block.strip_prefix("sh\n").unwrap_or_default();
        if let Some((name, _)) = block
            .strip_prefix("yaml\n# ")
            .and_then(|rest| rest.split_once('\n'))
        {
            let path = folder.join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, &block["yaml\n".len()..]).unwrap();
        }
    }
    assert!(
        script.contains("millwright ") || !text.contains("```sh"),
        "{page}"
    );
    let own = Path::new(BINARY).parent().unwrap().display();
    let path = format!(
        "{own}:{}:{}",
        tools.display(),
        std::env::var("PATH").unwrap()
    );
    let mut shell = Command::new("timeout");
    shell.args(["10m", "bash", "-exo", "pipefail", "-c", &script]);
    shell.current_dir(folder).env("PATH", path);
    shell
}

/// What it has printed, once it has succeeded.
async fn finish(shell: &mut Command) -> Result<String, String> {
    let output = shell.output().await.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    println!("{text}");
    if output.status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}

#[tokio::test]
async fn root_the_tutorial_can_be_followed() {
    let folder = tempfile::tempdir().unwrap();
    let (path, cluster) = (folder.path(), folder.path().join("cluster"));
    let said =
        finish(follow("tutorial.md", path, path).env("MILLWRIGHT_LOCAL_DIR", &cluster)).await;
    let mut down = Command::new(BINARY);
    finish(
        down.args(["local", "down"])
            .env("MILLWRIGHT_LOCAL_DIR", cluster),
    )
    .await
    .unwrap();
    let said = said.unwrap();
    for words in [
        "This is worker-0.",
        "2 with a reboot",
        "98-mistake.worker",
        "Verified 2 of 2",
        ": rolled back",
    ] {
        assert!(said.contains(words), "{words}");
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_the_guides_can_be_followed() {
    let options = Options {
        machine_set: true,
        ..Options::new(BINARY, Nodes::Real(2))
    };
    let (cluster, folder) = (
        TestCluster::start(options).await,
        tempfile::tempdir().unwrap(),
    );
    let serve = |nodes: &[millwright_controllers::Node]| {
        nodes
            .iter()
            .filter(|node| node.done() && node.in_service())
            .count()
            == 2
    };
    cluster.nodes_when("two workers", serve).await;
    std::fs::copy(
        cluster.ca_certificate(),
        folder.path().join("company-ca.crt"),
    )
    .unwrap();
    // A container has no clock and no sysctls of its own to set.
    let stand_ins = r"cd /etc/systemd/system; for unit in chronyd systemd-sysctl; do rm -f $unit.service
        printf '[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\n' >$unit.service; done; systemctl daemon-reload";
    for node in cluster.nodes() {
        sh(&node, stand_ins).await;
    }
    let summary = std::fs::read_to_string(Path::new(DOCS).join("SUMMARY.md")).unwrap();
    let guides = summary
        .split(['(', ')'])
        .filter(|link| link.starts_with("guides/"));
    let tools = millwright_local::Peer::Kubectl.fetch().await.unwrap();
    for guide in guides {
        let mut shell = follow(guide, folder.path(), &tools);
        let outcome = finish(shell.env("KUBECONFIG", cluster.kubeconfig())).await;
        assert!(outcome.is_ok(), "{guide}");
    }
}
