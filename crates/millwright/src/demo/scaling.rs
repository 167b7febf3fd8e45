//! The second scene: a new worker is on its pool's config from its first boot, and goes again.

use anyhow::{Context, ensure};
use millwright_local::MACHINE_NAMESPACE;

use super::WORKERS;
use super::rollout::{FILE, common_file};
use super::stage::{Stage, report};
use super::witness::Witness;

pub(super) async fn play(stage: &mut Stage<'_>) -> anyhow::Result<()> {
    stage.witness.begin();
    let took = scale(stage, WORKERS + 1).await?;
    let (name, boots) = stage.witness.newcomer().context("no node has joined")?;
    ensure!(boots == 1, "{name} booted {boots} times");
    common_file(stage.cluster).await?;
    let finding = format!("{name} has had one boot, and has the pool's config with /{FILE}");
    report(&format!("Scaled up in {took} s."), [&*finding])?;

    let took = scale(stage, WORKERS).await?;
    let is_left = stage.cluster.nodes().iter().any(|it| it.name() == name);
    ensure!(
        !is_left && stage.witness.newcomer().is_none(),
        "{name} is still there"
    );
    let finding = format!("{name} is gone: its instance, its Node and its Machine");
    report(&format!("Scaled down in {took} s."), [&*finding])
}

async fn scale(stage: &mut Stage<'_>, replicas: usize) -> anyhow::Result<u128> {
    let words = format!("scale machineset worker -n {MACHINE_NAMESPACE} --replicas={replicas}");
    stage.kubectl(&words).await?;
    stage
        .until(Witness::machine_rows, |it| it.is_settled(replicas))
        .await
}
