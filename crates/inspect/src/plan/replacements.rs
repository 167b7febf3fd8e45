//! The Machines that a change has replaced, or leaves outdated.

use std::collections::BTreeSet;

use kube::ResourceExt;
use millwright_api::machine::keys;
use millwright_controllers::pool::PoolView;

use super::{Impact, PoolPlan, Step};
use crate::State;
use crate::outdated::Outdated;

/// What a node does in place of an update.
pub(super) const REPLACE: &str = "replace the machine";

pub(super) struct Replacements {
    /// The sets, each with only the Machines of which the change is the cause.
    sets: Vec<Outdated>,
}

impl Replacements {
    pub(super) fn new(before: &State, after: &State) -> Self {
        let (earlier, mut sets) = (Outdated::of(before), Outdated::of(after));
        for set in &mut sets {
            let same = |old: &&Outdated| {
                (&old.name, old.set.is_rolling(), old.set.template_hash())
                    == (&set.name, set.set.is_rolling(), set.set.template_hash())
            };
            let known = earlier.iter().filter(same).flat_map(|old| &old.machines);
            let known = BTreeSet::from_iter(known.map(|(machine, _)| machine.name_any()));
            set.machines
                .retain(|(machine, _)| !known.contains(&machine.name_any()));
        }
        sets.retain(|set| !set.machines.is_empty());
        Self { sets }
    }

    /// Adds the pool's nodes whose Machines are replaced.
    pub(super) fn add_to(&self, pool: &PoolView, plan: &mut PoolPlan) {
        for set in self.sets.iter().filter(|set| set.set.is_rolling()) {
            let names = BTreeSet::from_iter(
                set.machines
                    .iter()
                    .filter_map(|(machine, _)| machine.node_name()),
            );
            let nodes = pool.nodes.iter().filter(|node| names.contains(node.name()));
            let nodes = Vec::from_iter(nodes.map(|node| node.name().to_owned()));
            if !nodes.is_empty() {
                plan.action = plan.action.max(Impact::Reboot);
                plan.steps.push(Step {
                    action: REPLACE.into(),
                    causes: vec![format!("MachineSet {}", set.name)],
                });
                plan.nodes.retain(|node| !nodes.contains(node));
                plan.nodes.extend(nodes);
            }
        }
    }

    /// What becomes of the Machines of this set.
    pub(super) fn note(&self, name: &str) -> Option<String> {
        let set = self.sets.iter().find(|set| set.name == name)?;
        let (first, cause) = set.machines.first()?;
        let fate = match set.set.replacement() {
            Ok(settings) if set.set.is_rolling() => format!(
                "they are replaced, {} at a time, each after its successor serves",
                settings.surge
            ),
            Err(error) => format!("none is replaced, as {} {}", error.field, error.message),
            _ => format!(
                "none is replaced without the annotation {}: Rolling",
                keys::REPLACE
            ),
        };
        let (count, total, first) = (set.machines.len(), set.total, first.name_any());
        Some(format!(
            "MachineSet {name}: {count} of {total} Machines become outdated ({first} {cause}); {fate}"
        ))
    }
}
