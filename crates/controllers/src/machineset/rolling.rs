//! Replaces a set's outdated Machines, each after its successor serves.
//!
//! A successor names the Machine that it replaces, and does not count towards the set's size while
//! that is there. So the set can be resized meanwhile. The old Machine's deletion takes a slot of
//! its pool, as any deletion does.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use millwright_api::machine::{DeletePolicy, Machine, MachineSet, keys};
use millwright_api::stored;
use millwright_reconcile::time::later;
use millwright_reconcile::{ObjectRef, Operation, PlanBuilder, Request};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::outdated::{Cause, OUTDATED, REPLACEMENT_STALLED};
use super::rank::{excluded, is_marked, rank};
use super::{abnormal_message, available_from, delete};
use crate::Node;
use crate::machine::conditions::ConditionsBuilder;
use crate::machine::node::provider_id;
use crate::machine::objects::{
    Objects, annotate, annotation, created, delete_machine, is_controlled_by, is_deleting, name,
};
use crate::pool::{Hold, Policies};

/// A successor that does not serve by then is reported. It is not given up.
const USUAL_START: SignedDuration = SignedDuration::from_mins(10);
const REPLACING: &str = "Replacing";
const INVALID: &str = "InvalidConfiguration";

/// The value of [`keys::REPLACES`].
#[derive(Serialize, Deserialize)]
struct Replaces {
    machine: String,
    /// The config that only a new machine could get, if there was one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    config: String,
}

struct Pair<'a> {
    old: &'a Machine,
    new: &'a Machine,
    config: String,
}

/// One plan of one set's replacements.
pub(super) struct Rolling<'a> {
    set: &'a MachineSet,
    objects: &'a Objects,
    members: Vec<&'a Machine>,
    /// By the name of the Machine.
    causes: BTreeMap<&'a str, Cause>,
    /// By the name of the old Machine.
    pairs: BTreeMap<&'a str, Pair<'a>>,
    /// What is waited for. The first is reported, unless a successor is overdue.
    waits: Vec<Hold>,
}

impl<'a> Rolling<'a> {
    pub(super) fn new(
        set: &'a MachineSet,
        members: &[&'a Machine],
        objects: &'a Objects,
        builder: &mut PlanBuilder,
    ) -> Self {
        let causes = members.iter().filter_map(|machine| {
            let cause = Cause::of(set, machine, objects.node_of(machine), |time| {
                builder.reached(time)
            });
            Some((name(&machine.metadata), cause?))
        });
        let by_name = BTreeMap::from_iter(
            members
                .iter()
                .map(|machine| (name(&machine.metadata), *machine)),
        );
        let pair = |new: &&'a Machine| {
            let record: Replaces =
                stored::decode(annotation(&new.metadata, keys::REPLACES)?).ok()?;
            let old = *by_name.get(&*record.machine)?;
            let pair = Pair {
                old,
                new,
                config: record.config,
            };
            // A record that was copied with a manifest could close a circle.
            (created(&old.metadata) < created(&new.metadata)).then_some((name(&old.metadata), pair))
        };
        Self {
            set,
            objects,
            members: members.into(),
            causes: causes.collect(),
            pairs: members.iter().filter_map(pair).collect(),
            waits: Vec::new(),
        }
    }

    /// The members that count towards the set's size.
    pub(super) fn counted(&self) -> Vec<&'a Machine> {
        let successors =
            BTreeSet::from_iter(self.pairs.values().map(|pair| name(&pair.new.metadata)));
        let members = self.members.iter().copied();
        Vec::from_iter(members.filter(|machine| !successors.contains(name(&machine.metadata))))
    }

    /// The autoscaler removes a machine that does not join, and lowers `replicas` for it. A successor
    /// was never counted there, so that is put back, or a serving node would go too. Returns by how much.
    pub(super) fn restore_size(&self, surplus: usize, builder: &mut PlanBuilder) -> usize {
        let marked = self
            .pairs
            .values()
            .map(|pair| pair.new)
            .filter(|new| is_marked(new));
        let (known, others): (Vec<_>, Vec<_>) = marked.partition(|new| self.is_size_restored(new));
        let count = others.len().min(surplus);
        if count > 0 {
            let names = Vec::from_iter(
                known
                    .iter()
                    .chain(&others[..count])
                    .map(|new| name(&new.metadata)),
            );
            let replicas = i64::from(self.set.spec.replicas.unwrap_or(1))
                .saturating_add_unsigned(count as u64);
            let patch = json!({"metadata": {"annotations": {keys::SIZE_RESTORED: names.join(",")}}, "spec": {"replicas": replicas}});
            let object = ObjectRef::of(self.set);
            let message = format!(
                "put replicas back to {replicas}, as the Machine that is to go is only a successor"
            );
            let event = object.event(false, "SizeRestored", message);
            builder.send(Request::patch(object, patch).with_events([event]));
        }
        count
    }

    fn is_size_restored(&self, successor: &Machine) -> bool {
        let names = annotation(&self.set.metadata, keys::SIZE_RESTORED).unwrap_or_default();
        names
            .split(',')
            .any(|other| other == name(&successor.metadata))
    }

    /// After a restore from a backup, a Machine that serves has no link until this plan gives it one.
    fn has_never_joined(&self, machine: &Machine, builder: &PlanBuilder) -> bool {
        let link = ObjectRef::of(machine).subject(Operation::STATUS);
        let is_reported = !machine.phase().is_empty() || provider_id(machine).is_none();
        machine.node_name().is_none() && is_reported && !builder.plan.wanted.contains(&link)
    }

    /// Deletes what has been replaced. Returns the successors to create, if the set `may_grow`.
    pub(super) fn plan(
        &mut self,
        may_grow: bool,
        policies: &Policies,
        conditions: &mut ConditionsBuilder,
        builder: &mut PlanBuilder,
    ) -> Vec<Machine> {
        // A typing error must not cost the successors that are there.
        let settings = match self.set.replacement() {
            Ok(settings) => settings,
            Err(error) => {
                self.waits = vec![(INVALID, format!("{} {}", error.field, error.message))];
                return Vec::new();
            }
        };
        let pairs = self.pairs.values();
        let waits = pairs.filter_map(|pair| self.finish(pair, policies, conditions, builder));
        self.waits = waits.collect();
        if !self.set.is_rolling() {
            return Vec::new();
        }
        let mut queue = self.counted();
        queue.retain(|machine| self.cause(machine).is_some());
        queue.sort_by_cached_key(|machine| {
            let order = rank(machine, DeletePolicy::Oldest, true, self.objects);
            (self.cause(machine) > Some(&Cause::Retirement), order)
        });
        let (mut successors, mut canaries) = (Vec::new(), None);
        let leaving = Vec::from_iter(self.objects.machines.iter().filter(|machine| {
            let meta = &machine.metadata;
            is_deleting(meta) && is_controlled_by(meta, self.set)
        }));
        for old in queue {
            let (name, node) = (name(&old.metadata), self.objects.node_of(old));
            let Some(cause) = self.cause(old) else {
                continue;
            };
            // A notice leaves two minutes, and a Machine that has never joined serves nobody.
            if *cause == Cause::SpotNotice || (may_grow && self.has_never_joined(old, builder)) {
                delete(
                    old,
                    "MachineOutdated",
                    &format!("as it {cause}"),
                    conditions,
                    builder,
                );
                continue;
            } else if self.pairs.contains_key(name) || !may_grow {
                continue;
            }
            let busy = self.pairs.len() + successors.len() + leaving.len();
            let wait = match node.filter(|node| node.is_excluded() || node.is_being_removed()) {
                Some(node) => {
                    let why = node.exclusion().unwrap_or("is being removed".into());
                    Some((
                        "NodeExcluded",
                        format!("Machine {name} stays, as its Node {} {why}", node.name()),
                    ))
                }
                None if *cause == Cause::Retirement => None,
                None if busy >= settings.surge => break,
                None => node.and_then(|node| {
                    hold(node, policies, builder).or_else(|| {
                        let canary = policies.canary(node)?;
                        let (room, hold) = canaries.get_or_insert_with(|| {
                            self.canaries(canary.count.into(), canary.soak.0, builder)
                        });
                        (successors.len() >= *room).then(|| hold.clone())
                    })
                }),
            };
            match wait {
                Some(wait) => self.waits.push(wait),
                None => successors.push(self.successor(old)),
            }
        }
        self.waits.extend(leaving.first().map(|machine| {
            (
                REPLACING,
                format!("Machine {} is being deleted", name(&machine.metadata)),
            )
        }));
        successors
    }

    fn cause(&self, machine: &Machine) -> Option<&Cause> {
        self.causes.get(name(&machine.metadata))
    }

    fn needed_config(&self, machine: &Machine) -> &str {
        let node = self.objects.node_of(machine);
        node.map_or("", |node| node.get(keys::NEEDS_NEW_MACHINE))
    }

    fn successor(&self, old: &Machine) -> Machine {
        let record = Replaces {
            machine: name(&old.metadata).into(),
            config: self.needed_config(old).into(),
        };
        let mut machine = self.set.machine();
        annotate(
            &mut machine.metadata,
            keys::REPLACES,
            stored::encode(&record),
        );
        machine
    }

    /// Deletes one of the pair, or says why not yet.
    fn finish(
        &self,
        pair: &Pair,
        policies: &Policies,
        conditions: &mut ConditionsBuilder,
        builder: &mut PlanBuilder,
    ) -> Option<Hold> {
        let Pair { old, new, .. } = *pair;
        let (old_name, new_name) = (name(&old.metadata), name(&new.metadata));
        // A deletion that has no answer may have landed, and then the other of the two must stay.
        let [is_old_going, is_new_going] = [old, new].map(|machine| {
            builder
                .retries
                .is_uncertain(&delete_machine(machine).subject())
        });
        let fault = self.fault(pair, builder);
        let cause = self
            .cause(old)
            .filter(|_| self.set.is_rolling() && excluded(old, self.objects).is_none());
        // One that has booted the wrong config stays, or its successors would do the same without end.
        let is_outdated = matches!(
            self.cause(new),
            Some(Cause::SpotNotice | Cause::Retirement | Cause::Template(_))
        ) || (fault.is_some() && pair.config != self.needed_config(old));
        let is_needless = cause.is_none() || is_outdated || self.is_size_restored(new);
        if is_new_going || (is_needless && !is_old_going) {
            if let Some(node) = excluded(new, self.objects) {
                let why = node.exclusion().unwrap_or_default();
                let message = format!(
                    "Machine {new_name} is to go, and stays as its Node {} {why}",
                    node.name()
                );
                conditions.warn("NodeExcluded", super::EVENT, &message);
                return None;
            }
            delete(
                new,
                "ReplacementCancelled",
                &format!("which is no longer to replace {old_name}"),
                conditions,
                builder,
            );
            return None;
        }
        if let Some(fault) = fault {
            let is_overdue = new.phase() == "Failed"
                || builder.reached(later(created(&new.metadata), USUAL_START));
            let message = format!(
                "Machine {old_name} stays until its successor {new_name} serves, which {fault}"
            );
            return Some((
                if is_overdue {
                    REPLACEMENT_STALLED
                } else {
                    REPLACING
                },
                message,
            ));
        }
        let is_scheduled = cause > Some(&Cause::Retirement);
        let node = self.objects.node_of(old).filter(|_| is_scheduled);
        let hold = node.and_then(|node| self::hold(node, policies, builder));
        if hold.is_none() && excluded(old, self.objects).is_none() {
            delete(
                old,
                "MachineReplaced",
                &format!("as its successor {new_name} serves"),
                conditions,
                builder,
            );
        }
        hold
    }

    /// Why the successor cannot yet take the old Machine's pods.
    fn fault(&self, pair: &Pair, builder: &mut PlanBuilder) -> Option<String> {
        let Some(node) = self.objects.node_of(pair.new) else {
            let why = abnormal_message(pair.new).map(|why| format!(": {why}"));
            return Some(format!("has no Node{}", why.unwrap_or_default()));
        };
        let old = self.objects.node_of(pair.old);
        let has_agent =
            old.is_some_and(|old| !old.desired().is_empty()) || !node.desired().is_empty();
        let config = self.needed_config(pair.old);
        Some(match node.unhealthy {
            Some(trouble) => trouble.into(),
            None if node.unschedulable => "is cordoned".into(),
            None if node.failed() => "has failed to take its config".into(),
            None if has_agent && !node.done() => "has yet to take its config".into(),
            None if ![node.current(), ""].contains(&config) => format!("does not run {config}"),
            None => match available_from(self.set, node) {
                Some(time) if builder.reached(time) => return None,
                _ => "has not been Ready for long enough".into(),
            },
        })
    }

    /// How many successors the canary leaves room for, and what the others wait for. Any Machine that
    /// is up to date is a canary, so a set that has such Machines soaks no longer than it must.
    fn canaries(
        &self,
        count: usize,
        soak: SignedDuration,
        builder: &mut PlanBuilder,
    ) -> (usize, Hold) {
        let current = Vec::from_iter(
            self.members
                .iter()
                .filter(|machine| self.cause(machine).is_none()),
        );
        let ready_since = |machine: &Machine| {
            self.objects
                .node_of(machine)
                .filter(|node| node.in_service())?
                .ready_since()
        };
        let mut ends = Vec::<Timestamp>::from_iter(
            current
                .iter()
                .filter_map(|machine| Some(later(ready_since(machine)?, soak))),
        );
        ends.sort();
        let message = match ends.get(count.saturating_sub(1)) {
            Some(end) if builder.reached(*end) => return (usize::MAX, Hold::default()),
            Some(end) => format!("the first new Machines soak until {end:.0}"),
            None => match current
                .iter()
                .find(|machine| ready_since(machine).is_none())
            {
                Some(machine) => format!(
                    "the soak begins when Machine {} serves",
                    name(&machine.metadata)
                ),
                None => "the first new Machines are being created".into(),
            },
        };
        (
            count.saturating_sub(current.len()),
            ("CanarySoaking", message),
        )
    }

    /// Keeps the condition [`OUTDATED`].
    pub(super) fn report(&self, conditions: &mut ConditionsBuilder) {
        let Some((first, cause)) = self.causes.iter().min_by_key(|entry| entry.1) else {
            return conditions.clear(OUTDATED);
        };
        let stalled = self.waits.iter().find(|wait| wait.0 == REPLACEMENT_STALLED);
        let (reason, wait) = match stalled.or(self.waits.first()) {
            Some((reason, wait)) if self.set.is_rolling() || *reason == INVALID => {
                (*reason, format!("; {wait}"))
            }
            None if self.set.is_rolling() => (REPLACING, String::new()),
            _ => (
                "NotReplaced",
                format!(
                    "; none is replaced without the annotation {}: Rolling",
                    keys::REPLACE
                ),
            ),
        };
        let (count, all) = (self.causes.len(), self.members.len());
        let message = format!("{count} of {all} Machines are outdated: {first} {cause}{wait}");
        if conditions.set(OUTDATED, true, reason, &message) && reason == REPLACEMENT_STALLED {
            conditions.event(true, reason, &message);
        }
    }
}

/// Why a node's Machine may not be replaced now. The deletion of a canary would fail its config.
fn hold(node: &Node, policies: &Policies, builder: &mut PlanBuilder) -> Option<Hold> {
    let soaks = || {
        (
            "CanarySoaking",
            format!("node {} is a canary of {}", node.name(), node.desired()),
        )
    };
    policies
        .hold(node, builder)
        .or_else(|| node.is_canary().then(soaks))
}
