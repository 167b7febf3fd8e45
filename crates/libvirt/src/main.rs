//! `millwright-libvirt`: the Machines of a cluster, as libvirt's virtual machines.

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use millwright_daemons::provider::{self, run_provider};
use millwright_libvirt::Libvirt;
use millwright_libvirt_spec::REGISTRATION;

/// Launches and removes the libvirt domains of a cluster's Machines. It needs virsh.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(flatten)]
    provider: provider::Args,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match run_provider(Cli::parse().provider, &REGISTRATION, Libvirt::default).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // `eprintln!` would panic if the output is full or closed.
            let _ = writeln!(std::io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
