//! The agent's two jobs that have no cluster: the first boot, and standing in for a stopped agent.

use std::time::Duration;

use millwright_controllers::agent::{self, Action, Outcome, Snapshot};
use millwright_host::{Error, FirstBoot};

use crate::executor::{HostExecutor, failure, log};
use crate::{Options, clock, health};

const AGENT: &str = "millwright-agent.service";
/// The network may be slow to come up. After this long, the cluster is told instead.
const FIRST_BOOT_TIMEOUT: Duration = Duration::from_secs(300);
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// Brings a new machine to its config's operating system. It is run before the kubelet, and does
/// not return if that takes a reboot. What it cannot do is left to the agent, which reports it.
pub async fn first_boot(options: Options) -> Result<(), Error> {
    let executor = HostExecutor::open(&options)?;
    let deadline = tokio::time::Instant::now() + FIRST_BOOT_TIMEOUT;
    loop {
        match executor.host.first_boot() {
            Ok(FirstBoot::Done) => return Ok(()),
            Ok(FirstBoot::Reboot) => {
                tracing::info!("rebooting into the operating system of the config");
                executor.reboot()?;
                return std::future::pending().await;
            }
            Err(error) if error.is_refusal() || tokio::time::Instant::now() > deadline => {
                log(&failure(&error));
                return Err(error);
            }
            Err(error) => log(&failure(&error)),
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

/// Rolls back an update that is past its deadline, unless an agent is running to verify it.
pub async fn guard(options: Options) -> Result<(), Error> {
    let mut executor = match HostExecutor::open(&options) {
        Err(Error::Locked(_)) => return Ok(()),
        other => other?,
    };
    if let Some(verification) = executor
        .record
        .verification
        .as_ref()
        .filter(|verification| verification.rollback.is_none())
    {
        let reason = "the agent was not running at the deadline";
        let failure = health::with_unit_details(&executor.host, AGENT, reason.into());
        tracing::warn!("rolling back {}: {failure}", verification.config);
        let record = *executor.record.with_rollback(Some(failure));
        executor.host.save(&record)?;
        executor.record = record;
    }
    let mut snapshot = Snapshot::new(executor.observe()?);
    // After a failure the timer starts this again.
    while let Some(action) = agent::plan(&snapshot, clock::now()).action {
        if matches!(action, Action::Repair { .. } | Action::Probe) {
            break;
        }
        let outcome = executor.take(&action);
        if let Outcome::Failed(error) | Outcome::Refused(error) = &outcome {
            log(error);
        }
        snapshot.record(&action, outcome, clock::now());
        snapshot.observe_host(executor.observe()?, clock::now());
    }
    Ok(())
}
