//! Runs the settings controller and the pool controller, which waits for it.

use std::convert::Infallible;

use futures::stream;
use jiff::Timestamp;
use kube::Client;
use millwright_api::kinds::Kind;
use millwright_api::lease;
use millwright_controllers::pool::{PrometheusQuery, Settings, Snapshot};
use millwright_controllers::settings::{Gate, SettingsController};
use millwright_runtime::{Executor, leader_election, metrics};

/// Generates, renders, rolls out and drains, for ever. It may be dropped at any moment.
pub(crate) async fn run(
    client: Client,
    settings: Settings,
    generator: SettingsController,
) -> Infallible {
    let (sender, gate) = tokio::sync::watch::channel(Gate::default());
    let generating = Executor::new(client.clone(), generator)
        .inputs(
            leader_election::left_to_openshift(lease::MACHINE_API),
            SettingsController::observe_openshift,
        )
        .after_plan(move |controller| {
            let gate = controller.gate();
            sender.send_if_modified(|last| std::mem::replace(last, gate.clone()) != *gate);
        });
    let gates = stream::unfold(gate, |mut gates| async {
        gates.changed().await.ok()?;
        let gate = gates.borrow_and_update().clone();
        Some((gate, gates))
    });
    let mut pools = Snapshot::new(settings);
    pools.observe_gate(Gate::default(), Timestamp::now());
    let help = "Watch events of Nodes, which shows how often kubelets report";
    let node_updates = metrics::counter("millwright_node_updates", help, &[]);
    let secrets = client.clone();
    let ask =
        move |query: &PrometheusQuery| crate::prometheus::ask(secrets.clone(), query.0.clone());
    let pools = Executor::with_calls(client, pools, ask)
        .inputs(gates, Snapshot::observe_gate)
        .count_events(Kind::Node, node_updates);
    tokio::join!(generating.run(), pools.run()).0
}
