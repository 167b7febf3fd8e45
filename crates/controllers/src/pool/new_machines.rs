//! A target that only a new machine can get. It is given to no running node that could not take it:
//! the node is marked, and its MachineSet replaces it.

use millwright_api::MachineConfigPool;
use millwright_api::machine::keys::{NEEDS_NEW_MACHINE, REPLACEABLE};
use millwright_api::targets::Targets;
use millwright_render::{Effect, irreconcilable};

use super::Snapshot;
use super::builder::Builder;
use crate::{Config, Node};

/// The reason of a pool whose nodes are being replaced.
pub const WAITING_FOR_REPLACEMENT: &str = "WaitingForReplacement";

/// Whether a machine that runs one effect cannot take the other, and a new one could.
pub fn takes_a_new_machine(from: &Effect, to: &Effect) -> bool {
    let mut booted = from.clone();
    (booted.first_boot, booted.os.fips) = (to.first_boot.clone(), to.os.fips);
    booted != *from && irreconcilable(&booted, to).is_empty()
}

/// The same, of two stored configs.
pub(super) fn lies_between(from: &str, to: &str, snapshot: &Snapshot) -> bool {
    let fixed = |name| snapshot.configs.get(name).and_then(Config::fixed);
    from != to
        && fixed(from)
            .zip(fixed(to))
            .is_some_and(|(from, to)| takes_a_new_machine(from, to))
}

impl Node {
    /// Whether its MachineSet replaces outdated Machines.
    pub fn is_replaceable(&self) -> bool {
        !self.get(REPLACEABLE).is_empty()
    }
}

/// Whether the node gets this config only by being replaced.
pub(super) fn holds(node: &Node, config: &str, snapshot: &Snapshot) -> bool {
    node.is_replaceable() && lies_between(node.current(), config, snapshot)
}

/// Marks those nodes, while new machines are served the target.
pub(super) fn mark(
    pool: &MachineConfigPool,
    nodes: &[&Node],
    targets: &Targets,
    builder: &mut Builder,
) {
    let target = pool.target().filter(|_| !targets.withheld);
    for node in nodes {
        match target.filter(|target| holds(node, target, builder.snapshot)) {
            Some(target) => _ = builder.edit(node).set(NEEDS_NEW_MACHINE, target),
            None => unmark(node, builder),
        }
    }
}

pub(super) fn unmark(node: &Node, builder: &mut Builder) {
    if !node.get(NEEDS_NEW_MACHINE).is_empty() {
        builder.edit(node).unset(NEEDS_NEW_MACHINE);
    }
}
