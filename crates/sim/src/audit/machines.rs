//! A set's size, and a health check's limit.

use std::collections::{BTreeMap, BTreeSet};

use millwright_api::machine::{Machine, keys};
use millwright_reconcile::{Step, Verb};

use super::Facts;
use super::rollout::share;
use crate::api::{Kind, Object, Transition, text};
use crate::replacement::{is_rolling, predecessor, surge};
use crate::{Actor, Delivery, Invariant, World};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct MachineFacts {
    /// By UID.
    sets: BTreeMap<String, Set>,
    /// The Machines that have been unhealthy all along, and at any time.
    unhealthy: BTreeSet<String>,
    suspects: BTreeSet<String>,
    max_unhealthy: usize,
    /// The Machines whose Nodes have been held or in maintenance all along.
    excluded: BTreeSet<String>,
    /// The Machines whose successors have had a Node that was Ready, at any time.
    succeeded: BTreeSet<String>,
    /// The Machines that have had a Node all along.
    joined: BTreeSet<String>,
    /// The Machines whose instances have been gone, or under notice, at any time. No limit holds for them.
    lost: BTreeSet<String>,
    /// Whether a check with the default limit has had too many silent Nodes all along.
    is_outage: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Set {
    least: usize,
    most: usize,
    /// The Machines that it has had at any time, but for those that it has deleted itself.
    members: BTreeSet<String>,
}

impl Facts for MachineFacts {
    fn weaken(&mut self, by: &Self) {
        for (uid, set) in &by.sets {
            let known = self.sets.entry(uid.clone()).or_insert_with(|| set.clone());
            (known.least, known.most) = (known.least.min(set.least), known.most.max(set.most));
            known.members.extend(set.members.iter().cloned());
        }
        self.unhealthy.retain(|it| by.unhealthy.contains(it));
        self.excluded.retain(|name| by.excluded.contains(name));
        self.suspects.extend(by.suspects.iter().cloned());
        self.lost.extend(by.lost.iter().cloned());
        self.succeeded.extend(by.succeeded.iter().cloned());
        self.joined.retain(|name| by.joined.contains(name));
        self.is_outage &= by.is_outage;
        self.max_unhealthy = self.max_unhealthy.max(by.max_unhealthy);
    }
}

impl MachineFacts {
    pub(super) fn of(world: &World) -> Self {
        let mut facts = Self::default();
        for set in world.api.list(Kind::MachineSet) {
            let size = share(&set.json["spec"]["replicas"], 0).unwrap_or_default();
            let members = world
                .members(set.meta("uid"))
                .map(|it| it.name().into())
                .collect();
            let (least, most) = (
                size,
                size + if is_rolling(set) { surge(set) } else { 0 }.max(world.successors(set)),
            );
            facts.sets.insert(
                set.meta("uid").into(),
                Set {
                    least,
                    most,
                    members,
                },
            );
        }
        for machine in world.api.list(Kind::Machine) {
            let name = text(&machine.json["status"]["nodeRef"]["name"]);
            let Some(node) = world.api.get(Kind::Node, name) else {
                continue;
            };
            if node.condition("Terminating")["status"] != "True" {
                facts.joined.insert(machine.name().into());
            }
            if node.can_take_pods() && !machine.is_deleting() {
                facts.succeeded.extend(predecessor(machine));
            }
        }
        let excluded = world.api.list(Kind::Machine).filter(|machine| {
            let node = world
                .api
                .get(Kind::Node, text(&machine.json["status"]["nodeRef"]["name"]));
            node.is_some_and(|node| node.is_excluded()) && !world.is_lost(machine)
        });
        facts.excluded = excluded.map(|machine| machine.name().into()).collect();
        let excluded = facts.excluded.clone();
        let checked = || {
            world
                .api
                .list(Kind::Machine)
                .filter(|machine| !excluded.contains(machine.name()))
        };
        for check in world.api.list(Kind::MachineHealthCheck) {
            let machines = checked();
            let limit = share(&check.json["spec"]["maxUnhealthy"], checked().count());
            facts.max_unhealthy = facts.max_unhealthy.max(limit.unwrap_or_default());
            let unhealthy =
                machines.filter(|it| it.decoded::<Machine>().is_some() && !world.is_healthy(it));
            facts.unhealthy = unhealthy.map(|it| it.name().into()).collect();
            let machines = checked;
            let lost = machines().filter(|it| world.is_lost(it));
            facts.lost = lost.map(|it| it.name().into()).collect();
            let silent = machines().filter(|it| world.is_cut_off(it)).count();
            facts.is_outage = check.json["spec"]["maxUnhealthy"] == "100%"
                && silent > 1
                && silent * 3 > machines().count();
        }
        facts.suspects.clone_from(&facts.unhealthy);
        facts
    }
}

impl World {
    /// The Machines of the set with this UID that are not being deleted.
    pub(crate) fn members<'a>(&'a self, set: &'a str) -> impl Iterator<Item = &'a Object> {
        let machines = self.api.list(Kind::Machine).map(|it| &**it);
        machines.filter(move |it| it.owner() == set && !it.is_deleting())
    }

    fn is_healthy(&self, machine: &Object) -> bool {
        let status = &machine.json["status"];
        let node = self.api.get(Kind::Node, text(&status["nodeRef"]["name"]));
        let meets = |node: &Object| {
            let checks = self.api.list(Kind::MachineHealthCheck);
            let mut listed = checks
                .flat_map(|it| it.json["spec"]["unhealthyConditions"].as_array())
                .flatten();
            listed.any(|it| node.condition(text(&it["type"]))["status"] == it["status"])
        };
        node.is_some_and(|it| !meets(it)) && status["phase"] != "Failed" && !machine.is_deleting()
    }

    /// Whether its instance is gone, or has had a spot notice.
    fn is_lost(&self, machine: &Object) -> bool {
        let status = &machine.json["status"];
        let node = self.api.get(Kind::Node, text(&status["nodeRef"]["name"]));
        status["phase"] == "Failed"
            || node.is_some_and(|it| it.condition("Terminating")["status"] == "True")
    }

    /// Whether its Node is silent, and its instance is said to run.
    fn is_cut_off(&self, machine: &Object) -> bool {
        let status = &machine.json["status"];
        let node = self.api.get(Kind::Node, text(&status["nodeRef"]["name"]));
        node.is_some_and(|it| it.condition("Ready")["status"] == "Unknown")
            && machine.annotation(keys::INSTANCE_STATE) == "running"
            && status["phase"] == "Running"
            && machine.decoded::<Machine>().is_some()
    }

    pub(super) fn audit_machine(&mut self, actor: Actor, transition: &Transition) {
        let machine = &transition.after;
        if actor != Actor::MachineApi {
            return;
        }
        if transition.before.is_none() {
            self.counters.count("machines", "created by a set");
            let most = self
                .audit
                .machines
                .known
                .sets
                .get(machine.owner())
                .map_or(0, |it| it.most);
            let count = self.members(machine.owner()).count();
            if count > most {
                self.violate(
                    Invariant::Budget,
                    format!("a set of {most} has made Machine number {count}"),
                );
            }
        } else if (transition.is_gone || machine.is_deleting())
            && let Some(set) = self.audit.machines.known.sets.get_mut(machine.owner())
        {
            set.members.remove(machine.name());
        }
    }

    /// Judges a deletion by the reason that the controller gives for it.
    pub(crate) fn audit_machines_step(&mut self, step: &Step, delivery: Delivery) {
        let (request, name) = (&step.request, &step.request.object.name);
        let deletes_machine = request.verb == Verb::Delete && request.object.kind == Kind::Machine;
        let Some(event) = step.events.first().filter(|_| deletes_machine) else {
            return;
        };
        let machine = self
            .api
            .get(Kind::Machine, name)
            .filter(|it| !it.is_deleting());
        let Some(machine) = machine.filter(|_| delivery != Delivery::RequestLost && !self.is_down)
        else {
            return;
        };
        let known = &self.audit.machines.known;
        if known.excluded.contains(name) {
            return self.violate(Invariant::LeftAlone, format!("Machine {name} is deleted"));
        }
        let how = if event.reason == "MachineDeleted" {
            self.counters
                .count("machines", "replaced by a health check");
            let (unhealthy, limit) = (&known.unhealthy, known.max_unhealthy);
            if !known.suspects.contains(name) {
                format!("a health check deletes {name}, which is healthy")
            } else if known.lost.contains(name) {
                return;
            } else if known.is_outage {
                format!(
                    "a health check deletes {name} while over a third of its Machines are cut off"
                )
            } else if unhealthy.len() > limit {
                format!(
                    "a health check deletes {name} while {unhealthy:?} are unhealthy, and allows {limit}"
                )
            } else {
                return;
            }
        } else if event.reason == "MachineReplaced" {
            self.counters.count("machines", "replaced by a set");
            if known.succeeded.contains(name) {
                return;
            }
            format!("a set deletes {name}, whose successor does not serve")
        } else if event.reason == "MachineOutdated" {
            if !known.joined.contains(name) {
                return;
            }
            format!("a set deletes {name}, which has a Node and no successor")
        } else if event.reason == "ReplacementCancelled" {
            if predecessor(machine).is_some() {
                return;
            }
            format!("a set deletes {name} as a successor, which it is not")
        } else {
            self.counters.count("machines", "deleted by a set");
            let set = known.sets.get(machine.owner());
            let Some(set) = set.filter(|it| it.members.len() <= it.least) else {
                return;
            };
            format!(
                "a set of {} deletes {name}, one of {:?}",
                set.least, set.members
            )
        };
        self.violate(Invariant::Budget, how);
    }
}
