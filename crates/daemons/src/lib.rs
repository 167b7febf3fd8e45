//! The commands that nodes and pods run.
//!
//! Most of a daemon's memory is its program's code, so they have two small programs of their own:
//! `millwright-agent` and `millwright-controller`. This crate must not depend on the local cluster
//! or on the offline tools, which `deny.toml` enforces.

mod agent;
mod agent_service;
mod configs;
mod controller;
pub mod program;
mod prometheus;
pub mod provider;
mod server;
pub mod templates;
mod webhook;

use self::program::block_on;

/// Runs on each node. It takes the same arguments as `millwright`.
#[derive(clap::Parser)]
#[command(name = "millwright", version)]
pub enum AgentProgram {
    /// Keep this machine on its Node's desired config
    #[command(after_help = "Example:\n  millwright agent --kubeconfig /var/lib/kubelet/kubeconfig")]
    Agent(agent::Args),
    /// Put the agent's service on a machine, as the install's DaemonSet does
    #[command(subcommand, hide = true)]
    #[command(after_help = "Example:\n  millwright agent-service install --root /host")]
    AgentService(agent_service::Command),
}

impl AgentProgram {
    /// Runs the command until it ends or is stopped.
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Agent(args) => block_on(agent::run(args)),
            Self::AgentService(command) => block_on(agent_service::run(command)),
        }
    }
}

/// Runs in the control plane's pods. It takes the same arguments as `millwright`.
#[derive(clap::Parser)]
#[command(name = "millwright", version)]
pub enum ControllerProgram {
    /// Render each pool, roll it out and drain its nodes
    #[command(after_help = "Example:\n  millwright controller --settle 10s")]
    Controller(controller::Args),
    /// Serve each pool's Ignition config to booting machines
    #[command(
        after_help = "Example:\n  millwright server --listen [::]:22623 --tls-cert tls.crt --tls-key tls.key"
    )]
    Server(server::Args),
    /// Refuse invalid configs and Machines as they are applied, and give Machines their defaults
    #[command(
        after_help = "Example:\n  millwright webhook --listen [::]:9443 --tls-cert tls.crt --tls-key tls.key"
    )]
    Webhook(webhook::Args),
}

impl ControllerProgram {
    /// Runs the command until it is stopped.
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Controller(args) => block_on(controller::run(args)),
            Self::Server(args) => block_on(server::run(args)),
            Self::Webhook(args) => block_on(webhook::run(args)),
        }
    }
}
