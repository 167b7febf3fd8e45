//! The Machines that are no longer what their sets would make.

use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use millwright_api::machine::{Machine, MachineSet};
use millwright_controllers::{Cause, Node};

use crate::State;

/// A set that has outdated Machines.
pub(crate) struct Outdated {
    pub(crate) set: MachineSet,
    /// As `namespace/name`.
    pub(crate) name: String,
    /// How many Machines it has in all.
    pub(crate) total: usize,
    pub(crate) machines: Vec<(Machine, Cause)>,
}

impl Outdated {
    pub(crate) fn of(state: &State) -> Vec<Self> {
        let machines = Vec::from_iter(state.all::<Machine>());
        let node = |machine: &Machine| {
            let node = state.get(millwright_api::kinds::Kind::Node, machine.node_name()?)?;
            Some(Node::from(node.decode::<core::Node>().ok()?.object))
        };
        let of_set = |set: MachineSet| {
            let selector = set.selector().ok()?;
            let members = machines.iter().filter(|machine| {
                let mut owners = machine.owner_references().iter();
                machine.metadata.namespace == set.metadata.namespace
                    && machine.metadata.deletion_timestamp.is_none()
                    && selector.matches(machine.labels())
                    && owners
                        .all(|owner| owner.controller != Some(true) || owner.name == set.name_any())
            });
            let outdated = Vec::from_iter(members.clone().filter_map(|machine| {
                let cause = Cause::of(&set, machine, node(machine).as_ref(), |time| {
                    time <= state.now
                })?;
                Some((machine.clone(), cause))
            }));
            let (name, total) = (millwright_reconcile::key(&set.metadata), members.count());
            (!outdated.is_empty()).then_some(Self {
                set,
                name,
                total,
                machines: outdated,
            })
        };
        state.all().filter_map(of_set).collect()
    }
}
