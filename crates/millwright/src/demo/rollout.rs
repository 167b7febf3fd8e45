//! The first scene: a config reaches every worker, within both budgets.

use anyhow::bail;
use millwright_local::Cluster;

use super::stage::{Stage, report};
use super::witness::Witness;
use super::{MAX_UNAVAILABLE, MIN_AVAILABLE, WORKERS};

const CHRONY: (&str, &str) = (
    "chrony.yaml",
    include_str!("../../../../examples/chrony.yaml"),
);
/// The file that it writes, from a node's root.
pub(super) const FILE: &str = "etc/chrony.conf";

pub(super) async fn play(stage: &mut Stage<'_>) -> anyhow::Result<()> {
    let old = stage.witness.begin();
    stage.apply(CHRONY).await?;
    let is_over = |it: &Witness| it.is_settled(WORKERS) && it.target() != old;
    let took = stage.until(Witness::rows, is_over).await?;
    let findings = stage
        .witness
        .verdict(MAX_UNAVAILABLE, MIN_AVAILABLE.into())?;
    report(
        &format!("Rolled out in {took} s."),
        findings.iter().map(String::as_str),
    )?;
    let text = common_file(stage.cluster).await?;
    report(&format!("/{FILE} is the same on every node:"), text.lines())
}

/// The text of [`FILE`], which must be the same on all nodes.
pub(super) async fn common_file(cluster: &Cluster) -> anyhow::Result<String> {
    let mut copies = Vec::new();
    for node in cluster.nodes() {
        copies.push(node.exec(&["cat", FILE]).await?);
    }
    copies.dedup();
    let Ok([text]) = <[_; 1]>::try_from(copies) else {
        bail!("/{FILE} differs between the nodes")
    };
    Ok(text)
}
