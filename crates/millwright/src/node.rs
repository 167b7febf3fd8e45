//! `millwright node`. Each command is one write to the Node, which its agent then acts on.

use std::io::Write;

use anyhow::ensure;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{Patch, PatchParams};
use millwright_api::keys;
use millwright_api::text::printable;
use millwright_runtime::client::{Connection, request};
use serde_json::json;

use crate::connection;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Have a node try the config again that it rolled back
    Retry {
        /// The Node
        node: String,
        #[command(flatten)]
        connection: connection::Args,
    },
}

pub(crate) async fn run(
    Command::Retry {
        node: name,
        connection,
    }: Command,
) -> anyhow::Result<()> {
    let nodes = Api::<core::Node>::all(Connection::from(connection).connect().await?);
    let node = millwright_controllers::Node::from(request(nodes.get(&name)).await?);
    ensure!(
        node.failed(),
        "node {name} has not failed, so there is nothing to retry"
    );
    retry(&nodes, &name).await?;
    Ok(writeln!(
        std::io::stdout(),
        "Node {name} will try {} again.",
        printable(node.desired())
    )?)
}

/// Has the node's agent try its desired config again.
pub(crate) async fn retry(nodes: &Api<core::Node>, name: &str) -> anyhow::Result<()> {
    // The deadlines of the new attempt count from now.
    let annotations = json!({keys::RETRY: Timestamp::now(), keys::STEP_STARTED: null});
    let patch = json!({"metadata": {"annotations": annotations}});
    request(nodes.patch(name, &PatchParams::default(), &Patch::Merge(patch))).await?;
    Ok(())
}
