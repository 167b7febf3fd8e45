//! The flags with which every cluster command finds its cluster.

use std::path::PathBuf;

use millwright_control::client::Connection;

#[derive(clap::Args)]
#[group(id = "connection")]
pub(crate) struct Args {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl From<Args> for Connection {
    fn from(
        Args {
            kubeconfig,
            context,
        }: Args,
    ) -> Self {
        Self {
            kubeconfig,
            context,
        }
    }
}
