//! What is measured. `docs/performance.md` gives each scenario's method.

mod agent;
mod boot;
mod handover;
mod memory;
mod offline;
mod rollout;
mod verify;

use std::path::Path;

use anyhow::Result;

use crate::report::Report;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Scenario {
    /// A rollout to 6 nodes, one at a time, and changes that mean nothing
    Small,
    /// A rollout to 120 nodes, 12 at a time, and a replay of its writes
    Medium,
    /// Rollouts to 500 and 5,000 nodes, a tenth at a time, and pauses of the larger
    Scale,
    /// The drain of nodes with 30 pods each
    Drain,
    /// `verify` of 1,000 nodes
    Verify,
    /// A leader that is stopped, and its successor
    Handover,
    /// 500 machines that ask the config server at once
    Boot,
    /// `plan --from` a dump of 5,000 nodes
    Plan,
    /// `doctor` on a must-gather of 800 MB
    Doctor,
    /// `render` on inputs that are over each limit
    Limits,
    /// The controller at rest with 1,000 nodes and 10,000 pods
    Memory,
    /// The controller with 300 configs that 51 pools share
    Configs,
    /// An agent at rest, among 2 nodes and among 1,000
    Agent,
}

use Scenario::*;

/// Those that need the machine to themselves.
pub(crate) const TIMED: &[Scenario] = &[
    Small, Medium, Scale, Drain, Verify, Handover, Boot, Plan, Doctor, Limits,
];
/// Those that only count requests and memory, as the agent's does.
pub(crate) const UNTIMED: &[Scenario] = &[Memory, Configs];

impl Scenario {
    pub(crate) async fn run(self, binary: &Path, report: &mut Report) -> Result<()> {
        match self {
            Small => rollout::small(binary, report).await,
            Medium => rollout::medium(binary, report).await,
            Scale => rollout::scale(binary, report).await,
            Drain => rollout::drain(binary, report).await,
            Verify => verify::run(binary, report).await,
            Handover => handover::run(binary, report).await,
            Boot => boot::run(binary, report).await,
            Plan => offline::plan(binary, report),
            Doctor => offline::doctor(binary, report),
            Limits => offline::limits(binary, report),
            Memory => memory::nodes(binary, report).await,
            Configs => memory::configs(binary, report).await,
            Agent => agent::run(binary, report).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn every_scenario_is_run() {
        assert!([TIMED, UNTIMED, &[Agent]].concat() == Scenario::value_variants());
    }
}
