//! The last scene: a config that stops the kubelet reaches one worker, which takes it back unaided.

use anyhow::ensure;

use super::stage::{Stage, report};
use super::witness::Witness;
use super::{MAX_UNAVAILABLE, MIN_AVAILABLE, WORKERS};

const POLICY: (&str, &str) = (
    "rollout-policy.yaml",
    include_str!("../../../../examples/rollout-policy.yaml"),
);
const MISTAKE: (&str, &str) = (
    "broken-kubelet.yaml",
    include_str!("../../../../examples/broken-kubelet.yaml"),
);

pub(super) async fn play(stage: &mut Stage<'_>) -> anyhow::Result<()> {
    let good = stage.witness.begin();
    stage.expects_failure = true;
    stage.apply(POLICY).await?;
    stage.apply(MISTAKE).await?;
    let has_spread = |it: &Witness| it.target() != good && it.is_settled(WORKERS);
    let is_over = |it: &Witness| (it.is_degraded() && it.serves_on(&good)) || has_spread(it);
    let took = stage.until(Witness::rows, is_over).await?;
    ensure!(
        !has_spread(&stage.witness),
        "the bad config reached every node"
    );

    let mut findings = vec![stage.witness.rollback_verdict()?];
    findings.extend(
        stage
            .witness
            .budgets(MAX_UNAVAILABLE, MIN_AVAILABLE.into())?,
    );
    report(
        &format!("Rolled back in {took} s."),
        findings.iter().map(String::as_str),
    )?;
    report(
        "The pool has stopped, and says why:",
        stage.witness.complaint().lines(),
    )?;

    stage
        .kubectl(&format!("delete -f examples/{}", MISTAKE.0))
        .await?;
    let is_well = |it: &Witness| it.target() == good && it.is_settled(WORKERS) && !it.is_degraded();
    let took = stage.until(Witness::rows, is_well).await?;
    stage.expects_failure = false;
    report(&format!("The pool is well again after {took} s."), [])
}
