//! `millwright controller`.

use std::convert::Infallible;
use std::time::Duration;

use jiff::SignedDuration;
use millwright_api::lease;
use millwright_controllers::access::AccessController;
use millwright_controllers::machine_api::{CsrSettings, MachineApiController};
use millwright_controllers::node_history::NodeHistoryController;
use millwright_controllers::pool::Settings;
use millwright_controllers::settings::SettingsController;
use millwright_install::RenewalController;
use millwright_runtime::Executor;
use millwright_runtime::connection;
use millwright_runtime::daemon::{self, duration};
use millwright_runtime::leader_election::{self, ElectedController};
use millwright_server::ignition::tokens;
use tokio::task::JoinSet;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: connection::Args,
    /// How long a pool's MachineConfigs must be still before they are rendered
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration)]
    settle: SignedDuration,
    /// Create absent pools so that master takes the role control-plane, and worker all other nodes
    #[arg(long)]
    every_node: bool,
    /// Leave the client certificates of new kubelets for somebody else to approve
    #[arg(long)]
    no_client_csr_approval: bool,
    /// A group whose members may ask for a new kubelet's certificate, such as system:bootstrappers
    #[arg(long, value_name = "GROUP", conflicts_with = "no_client_csr_approval")]
    bootstrap_group: Option<String>,
    #[command(flatten)]
    templates: crate::templates::Args,
    /// The image that the templates are from [default: the newest that the cluster names, unless they are those of its present release]
    #[arg(long, value_name = "NAME", requires = "templates")]
    templates_image: Option<String>,
    #[command(flatten)]
    election: leader_election::Args,
    #[command(flatten)]
    daemon: daemon::Args,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let settings = Settings {
        settle: args.settle,
        every_node: args.every_node,
        ..Settings::default()
    };
    let csrs = CsrSettings {
        approve_client_csrs: !args.no_client_csr_approval,
        bootstrap_group: args.bootstrap_group,
    };
    let generator = SettingsController::new(args.templates.read()?, args.templates_image);
    let controllers = [
        ElectedController::new(lease::CONFIGS, move |client, _| {
            crate::configs::run(client, settings.clone(), generator.clone())
        }),
        ElectedController::new(lease::ACCESS, |client, _| async {
            let renewal = RenewalController::new(|| tokens::fresh().ok());
            let renewal = Executor::new(client.clone(), renewal);
            let histories = Executor::new(client.clone(), NodeHistoryController::default());
            let access = Executor::new(client, AccessController::default());
            tokio::join!(renewal.run(), access.run(), histories.run()).0
        }),
        ElectedController::new(lease::MACHINE_API, move |client, _| {
            run_machine_api(client, csrs.clone())
        }),
    ];
    args.daemon.start("controller").await?;
    let connection = args.connection.into();
    Ok(args
        .election
        .lead(&connection, lease::CONTROLLER, &controllers)
        .await?)
}

/// In a task of their own, these controllers can neither starve the others nor take them down.
async fn run_machine_api(client: kube::Client, settings: CsrSettings) -> Infallible {
    const RESTART_DELAY: Duration = Duration::from_secs(10);
    loop {
        let controller = MachineApiController::new(settings.clone());
        let mut task = JoinSet::new();
        task.spawn(Executor::new(client.clone(), controller).run());
        task.join_next().await;
        tracing::error!("the loop for Machines has crashed, and starts again in {RESTART_DELAY:?}");
        tokio::time::sleep(RESTART_DELAY).await;
    }
}
