//! `millwright node`. A command that steers a node is one write of an annotation of its Node.

use std::io::Write;
use std::time::Duration;

use anyhow::{bail, ensure};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{Patch, PatchParams};
use millwright_api::keys;
use millwright_api::text::printable;
use millwright_controllers::Node;
use millwright_runtime::client::{Connection, request};
use serde_json::{Value, json};

use crate::connection;
use crate::inspect::history;

const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List what has changed on a node, who changed it and how that ended
    History(history::NodeArgs),
    /// Keep a node serving on its present config
    Hold {
        #[command(flatten)]
        args: NodeArgs,
        #[command(flatten)]
        reason: Reason,
    },
    /// End a hold, so that the node catches up
    Release(NodeArgs),
    /// Take a node out of service for work on it, or put it back
    #[command(subcommand)]
    Maintenance(Maintenance),
    /// Drain and reboot a node once, within its pool's budget and windows
    Restart {
        #[command(flatten)]
        args: NodeArgs,
        /// Call that off, if it has not begun
        #[arg(long, conflicts_with_all = ["wait", "timeout"])]
        cancel: bool,
        #[command(flatten)]
        wait: Wait,
    },
    /// Have a node try the config again that it rolled back
    Retry(NodeArgs),
}

#[derive(clap::Subcommand)]
pub(crate) enum Maintenance {
    /// Drain a node within its pool's budget, and keep health checks and scale-down off it
    Start {
        #[command(flatten)]
        args: NodeArgs,
        #[command(flatten)]
        reason: Reason,
        #[command(flatten)]
        wait: Wait,
    },
    /// Bring a node up to date, and let it serve again
    End {
        #[command(flatten)]
        args: NodeArgs,
        #[command(flatten)]
        wait: Wait,
    },
}

#[derive(clap::Args)]
pub(crate) struct NodeArgs {
    /// The Node
    node: String,
    #[command(flatten)]
    connection: connection::Args,
}

#[derive(clap::Args)]
pub(crate) struct Reason {
    /// Why, for whoever reads the status
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Wait {
    /// Go on until that is done
    #[arg(short, long)]
    wait: bool,
    /// Wait, and give up after this long, such as 30m; 0s is for ever
    #[arg(long, value_name = "DURATION", value_parser = millwright_runtime::daemon::duration)]
    timeout: Option<SignedDuration>,
}

pub(crate) async fn run(command: Command) -> anyhow::Result<()> {
    let outcome = match command {
        Command::History(args) => return history::of_node(args).await,
        Command::Hold { args, reason } => Target::open(args).await?.hold(reason).await,
        Command::Release(args) => Target::open(args).await?.release().await,
        Command::Maintenance(Maintenance::Start { args, reason, wait }) => {
            Target::open(args).await?.start(reason, wait).await
        }
        Command::Maintenance(Maintenance::End { args, wait }) => {
            Target::open(args).await?.end(wait).await
        }
        Command::Restart { args, cancel, wait } => {
            Target::open(args).await?.restart(!cancel, wait).await
        }
        Command::Retry(args) => Target::open(args).await?.retry().await,
    };
    Ok(writeln!(std::io::stdout(), "{}", printable(&outcome?))?)
}

struct Target {
    nodes: Api<core::Node>,
    name: String,
    node: Node,
}

impl Target {
    async fn open(
        NodeArgs {
            node: name,
            connection,
        }: NodeArgs,
    ) -> anyhow::Result<Self> {
        let nodes = Api::<core::Node>::all(Connection::from(connection).connect().await?);
        let node = request(nodes.get(&name)).await?.into();
        Ok(Self { nodes, name, node })
    }

    /// To ask again with no reason keeps the one that was given.
    async fn ask(
        &self,
        key: &str,
        is_asked: bool,
        Reason { reason }: Reason,
    ) -> anyhow::Result<()> {
        let is_off = |reason: &String| reason.trim().eq_ignore_ascii_case("false");
        ensure!(
            !reason.iter().any(is_off),
            "the reason `false` would switch it off; give another"
        );
        match reason.or((!is_asked).then(|| "true".into())) {
            Some(reason) => annotate(&self.nodes, &self.name, json!({key: reason})).await,
            None => Ok(()),
        }
    }

    async fn hold(&self, reason: Reason) -> anyhow::Result<String> {
        self.ask(keys::HOLD, self.node.is_held(), reason).await?;
        let (name, node) = (&self.name, &self.node);
        let config = match node.current() {
            "" => "its config".into(),
            config if config == node.desired() => config.into(),
            config => format!(
                "{config}, or on {} if its update has gone too far to be called off",
                node.desired()
            ),
        };
        Ok(format!(
            "Node {name} is held on {config}. To end that: millwright node release {name}"
        ))
    }

    async fn release(&self) -> anyhow::Result<String> {
        annotate(&self.nodes, &self.name, json!({keys::HOLD: null})).await?;
        Ok(match (self.node.is_held(), self.node.is_in_maintenance()) {
            (false, _) => format!("Node {} was not held.", self.name),
            (true, true) => format!("Node {} is released, and stays in maintenance.", self.name),
            (true, false) => format!(
                "Node {} is released, and follows its pool again.",
                self.name
            ),
        })
    }

    async fn start(&self, reason: Reason, wait: Wait) -> anyhow::Result<String> {
        self.ask(keys::MAINTENANCE, self.node.is_in_maintenance(), reason)
            .await?;
        let is_over = |node: &Node| {
            let is_at_rest = node.done() || node.failed() || node.desired().is_empty();
            !node.is_in_maintenance() || (node.is_ready_for_maintenance() && is_at_rest)
        };
        let name = &self.name;
        let Some(node) = self.wait(wait, is_over).await? else {
            return Ok(format!(
                "Node {name} is drained as soon as its pool can spare it. Do not stop it before `millwright status` says so, or give --wait."
            ));
        };
        ensure!(
            node.is_in_maintenance(),
            "somebody has ended the maintenance of node {name}"
        );
        let state = node.get(keys::MAINTENANCE_STATE).to_lowercase();
        Ok(format!(
            "Node {name} is {state}. Afterwards: millwright node maintenance end {name}"
        ))
    }

    async fn end(&self, wait: Wait) -> anyhow::Result<String> {
        annotate(&self.nodes, &self.name, json!({keys::MAINTENANCE: null})).await?;
        let name = &self.name;
        if !self.node.is_in_maintenance() && !self.node.is_out_for_maintenance() {
            return Ok(format!("Node {name} was not in maintenance."));
        }
        Ok(match self.wait(wait, Node::in_service).await? {
            Some(node) => format!("Node {name} serves again, on {}.", node.current()),
            None if self.node.is_held() => {
                format!("Node {name} serves again in a moment, and stays held.")
            }
            None => format!("Node {name} is brought up to date, and then serves again."),
        })
    }

    async fn restart(&self, is_wanted: bool, wait: Wait) -> anyhow::Result<String> {
        let name = &self.name;
        let has_pool = millwright_api::rendered_for(self.node.desired()).is_some();
        ensure!(
            has_pool || !is_wanted,
            "node {name} has no config of a pool, so nothing would restart it; `millwright status` says why"
        );
        annotate(
            &self.nodes,
            name,
            json!({keys::RESTART: is_wanted.then(Timestamp::now)}),
        )
        .await?;
        if !is_wanted {
            return Ok(format!(
                "Node {name} is not restarted, unless that has begun or its pool asks."
            ));
        }
        let is_over = |node: &Node| {
            node.boot_id != self.node.boot_id
                && (node.failed() || (node.done() && node.in_service()))
        };
        Ok(
            match (self.wait(wait, is_over).await?, self.node.exclusion()) {
                (Some(node), _) if node.failed() => bail!(
                    "node {name} has failed after its restart: {}",
                    printable(node.get(keys::REASON))
                ),
                (Some(_), _) => format!("Node {name} has restarted, and serves again."),
                (None, Some(how)) => format!("Node {name} {how}, and restarts when that ends."),
                (None, None) => format!(
                    "Node {name} restarts as soon as its pool's budget, window and pause allow."
                ),
            },
        )
    }

    /// The Node once it passes the test, or nothing if nobody waits for that.
    async fn wait(&self, wait: Wait, test: impl Fn(&Node) -> bool) -> anyhow::Result<Option<Node>> {
        if !wait.wait && wait.timeout.is_none() {
            return Ok(None);
        }
        let (start, limit) = (
            tokio::time::Instant::now(),
            wait.timeout.unwrap_or_default(),
        );
        loop {
            match request(self.nodes.get(&self.name)).await.map(Node::from) {
                Ok(node) if test(&node) => return Ok(Some(node)),
                // The API server may be on the node that is drained.
                Err(error) if !error.is_inconclusive() => return Err(error.into()),
                _ if !limit.is_zero() && start.elapsed() >= limit.unsigned_abs() => bail!(
                    "timed out after {limit:#}, and the request stands; `millwright status` says what node {} waits for",
                    self.name
                ),
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }

    async fn retry(&self) -> anyhow::Result<String> {
        let name = &self.name;
        ensure!(
            self.node.failed(),
            "node {name} has not failed, so there is nothing to retry"
        );
        retry(&self.nodes, name).await?;
        Ok(format!(
            "Node {name} will try {} again.",
            self.node.desired()
        ))
    }
}

async fn annotate(nodes: &Api<core::Node>, name: &str, annotations: Value) -> anyhow::Result<()> {
    let patch = json!({"metadata": {"annotations": annotations}});
    request(nodes.patch(name, &PatchParams::default(), &Patch::Merge(patch))).await?;
    Ok(())
}

/// Has the node's agent try its desired config again.
pub(crate) async fn retry(nodes: &Api<core::Node>, name: &str) -> anyhow::Result<()> {
    // The deadlines of the new attempt count from now.
    let annotations = json!({keys::RETRY: Timestamp::now(), keys::STEP_STARTED: null});
    annotate(nodes, name, annotations).await
}
