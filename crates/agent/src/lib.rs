//! The node agent: watch one Node, plan, take one step.
//!
//! It needs the cluster only to learn what to do next. An interrupted update is made whole, a
//! reboot that is owed is made, and a bad update is rolled back, from the disk alone.

mod agent;
mod certificates;
mod checker;
mod clock;
mod executor;
mod health;
mod history;
mod kubelet;
mod pinned_images;
mod reporter;
mod routes;
mod session;
mod static_pods;
mod unattended;
mod values;
mod watcher;

use std::convert::Infallible;
use std::path::PathBuf;

use millwright_runtime::client::Connection;

pub use self::unattended::{first_boot, guard};

/// How the agent finds its machine and its cluster.
#[derive(Clone, Debug)]
pub struct Options {
    /// The machine's root directory.
    pub root: PathBuf,
    /// The kubelet's credentials.
    pub connection: Connection,
    /// The Node's name, if it is not the one in the credentials.
    pub node_name: Option<String>,
    /// A program that reboots the machine, instead of systemd.
    pub reboot_command: Option<PathBuf>,
}

impl Options {
    /// The options for the machine at this root.
    pub fn new(root: PathBuf, connection: Connection) -> Self {
        Self {
            root,
            connection,
            node_name: None,
            reboot_command: None,
        }
    }
}

/// Keeps the machine on the config that its Node is told to run. It may be dropped or killed at
/// any moment, and returns only if there is no such root or another process has it.
pub async fn run(options: Options) -> Result<Infallible, millwright_host::Error> {
    let agent = agent::Agent::open(&options).await?;
    let (orders, received) = tokio::sync::watch::channel(None);
    tokio::select! {
        result = agent.run(orders) => result,
        never = pinned_images::follow(&options.root, received) => match never {},
        never = certificates::follow(&options) => match never {},
    }
}
