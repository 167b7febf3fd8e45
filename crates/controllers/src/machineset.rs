//! Keeps each MachineSet at its size. A set never makes a Machine that it would not count.

mod expectations;
mod outdated;
mod rank;
mod rolling;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use millwright_api::kinds::Kind;
use millwright_api::machine::{Machine, MachineSet, MachineSetStatus, SetSize};
use millwright_reconcile::time::later;
use millwright_reconcile::{ObjectRef, Operation, PlanBuilder, Request, key, merge_patch};
use serde_json::json;

pub(crate) use self::expectations::Expectations;
pub use self::outdated::{Cause, OUTDATED, REPLACEMENT_STALLED};
use self::rank::{excluded, rank};
use self::rolling::Rolling;
use crate::Node;
use crate::machine::conditions::{ConditionsBuilder, VALID, WAITING, summary};
use crate::machine::objects::{
    Objects, controller, delete_machine, is_controlled_by, is_deleting, labels, name, uid,
};
use crate::pool::Policies;

/// Machines created in one plan.
const BURST: usize = 50;
const EVENT: &str = "ReconcileError";
const BACK_OFF: &str = "BackOff";
/// A deletion that nothing holds up is over by then.
const USUAL_DELETION: SignedDuration = SignedDuration::from_mins(5);

/// By the key of a set: why its Machines are not being replaced.
pub(crate) type Backoffs = BTreeMap<String, String>;

/// `backoffs` is `None` while the health checks are not known.
pub(crate) fn plan(
    set: &MachineSet,
    objects: &Objects,
    expectations: &Expectations,
    backoffs: Option<&Backoffs>,
    policies: &Policies,
    builder: &mut PlanBuilder,
) {
    if set.metadata.deletion_timestamp.is_some() {
        return;
    }
    let mut status = set.status.clone().unwrap_or_default();
    let mut conditions =
        ConditionsBuilder::new(ObjectRef::of(set), &status.conditions, builder.now);
    let errors = set.validate().err().unwrap_or_default();
    conditions.validity(VALID, &errors);
    conditions.clear(WAITING);
    if let Ok(SetSize { selector, replicas }) = set.size() {
        let belongs = |meta: &ObjectMeta| {
            meta.namespace == set.metadata.namespace
                && controller(meta).is_none_or(|owner| owner.uid == uid(&set.metadata))
                && selector.matches(labels(meta))
                && !is_deleting(meta)
        };
        let members: Vec<_> = objects
            .machines
            .iter()
            .filter(|machine| belongs(&machine.metadata))
            .collect();
        let unreadable = objects
            .machines
            .unreadable()
            .filter(|machine| belongs(&machine.metadata))
            .count();
        count(set, &members, objects, &mut status, builder);
        let stuck = stuck_deletions(set, objects, builder);
        explain(set, &members, stuck, backoffs, &mut conditions);
        let mut rolling = Rolling::new(set, &members, objects, builder);
        let (counted, replicas) = (rolling.counted(), replicas.saturating_sub(unreadable));
        // A wrong template keeps a set from growing, and from nothing else.
        let may_grow = errors
            .iter()
            .all(|error| error.field.starts_with("metadata"));
        if is_settled(set, &members, &mut conditions, builder) {
            let replicas =
                replicas + rolling.restore_size(counted.len().saturating_sub(replicas), builder);
            let missing = replicas.saturating_sub(counted.len()).min(BURST);
            let missing = if may_grow { missing } else { 0 };
            let mut new = Vec::from_iter((0..missing).map(|_| set.machine()));
            if policies.is_complete() || !set.is_rolling() {
                let may_surge = may_grow && counted.len() == replicas && unreadable == 0;
                new.extend(rolling.plan(may_surge, policies, &mut conditions, builder));
                rolling.report(&mut conditions);
            }
            create(set, &new, expectations, &mut conditions, builder);
            shrink(set, counted, replicas, objects, &mut conditions, builder);
        }
    }
    let (conditions, events) = conditions.finish();
    let error = conditions.iter().find(|condition| condition.type_ == VALID);
    let error = error.or(conditions
        .iter()
        .find(|condition| condition.type_ == WAITING));
    status.error_reason = error.map(|error| error.reason.clone());
    status.error_message = error.map(|error| error.message.clone());
    status.conditions = conditions;
    status.observed_generation = set.metadata.generation.unwrap_or_default();
    // A CRD that does not store the selector must not draw a write for it alone.
    if set.status.as_ref() != Some(&status) {
        status.label_selector = set
            .selector()
            .map(|selector| selector.to_string())
            .unwrap_or_default();
        let mut patch = merge_patch(&json!(set.status), &json!(status));
        patch.insert("replicas".into(), status.replicas.into());
        builder.send(Request::patch_status(ObjectRef::of(set), patch).with_events(events));
    }
}

fn count(
    set: &MachineSet,
    members: &[&Machine],
    objects: &Objects,
    status: &mut MachineSetStatus,
    builder: &mut PlanBuilder,
) {
    let number = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    let template = &set.spec.template.metadata.labels;
    let labelled = |machine: &&&Machine| {
        template
            .iter()
            .all(|(key, value)| labels(&machine.metadata).get(key) == Some(value))
    };
    let ready: Vec<_> = members
        .iter()
        .filter_map(|machine| available_from(set, objects.node_of(machine)?))
        .collect();
    let available = ready.iter().filter(|time| builder.reached(**time));
    status.available_replicas = number(available.count());
    status.ready_replicas = number(ready.len());
    status.fully_labeled_replicas = number(members.iter().filter(labelled).count());
    status.replicas = number(members.len());
}

/// When a Node that is Ready has been so for the set's `minReadySeconds`.
fn available_from(set: &MachineSet, node: &Node) -> Option<Timestamp> {
    let (since, minimum) = (node.ready_since()?, set.spec.min_ready_seconds);
    // A kubelet's clock may be ahead.
    Some(match minimum > 0 {
        true => later(since, SignedDuration::from_secs(minimum.into())),
        false => Timestamp::MIN,
    })
}

/// Shows on the set what holds up its Machines.
fn explain(
    set: &MachineSet,
    members: &[&Machine],
    stuck: Vec<String>,
    backoffs: Option<&Backoffs>,
    conditions: &mut ConditionsBuilder,
) {
    let was_held = set
        .status
        .iter()
        .flat_map(|status| &status.conditions)
        .any(|condition| condition.reason == BACK_OFF);
    let troubled = members.iter().find_map(|machine| {
        let message = format!(
            "Machine {}: {}",
            name(&machine.metadata),
            abnormal_message(machine)?
        );
        Some(match machine.phase() {
            "Failed" => ("MachineFailed", message),
            _ => ("MachineWaiting", message),
        })
    });
    let first = match backoffs.map(|backoffs| backoffs.get(&key(&set.metadata))) {
        Some(Some(hold)) => Some((BACK_OFF, hold.clone())),
        None if was_held => return conditions.keep(WAITING),
        _ => troubled,
    };
    let (reason, message) = first.unzip();
    let message = summary(message.into_iter().chain(stuck));
    if !message.is_empty() {
        conditions.warn(reason.unwrap_or("DeletionBlocked"), EVENT, &message);
    }
}

/// The set's Machines that do not go, and why. It no longer counts them, but they still cost money.
fn stuck_deletions(set: &MachineSet, objects: &Objects, builder: &mut PlanBuilder) -> Vec<String> {
    let blocks = [
        "DrainBlocked",
        "WaitingForQuorum",
        "WaitingForSlot",
        "PreDrainHook",
        "PreTerminateHook",
        "NoProvider",
        "SecretMissing",
        "CredentialsRefused",
    ];
    let stuck = |machine: &Machine| {
        let meta = &machine.metadata;
        let deleted = meta.deletion_timestamp.as_ref()?.0;
        is_controlled_by(meta, set).then_some(())?;
        let wait = machine.condition(WAITING);
        let is_blocked = wait.is_some_and(|wait| blocks.contains(&wait.reason.as_str()));
        (is_blocked || builder.reached(later(deleted, USUAL_DELETION))).then(|| {
            let why = wait.map_or("a finalizer holds it", |wait| &wait.message);
            format!("Machine {} is still being deleted: {why}", name(meta))
        })
    };
    objects.machines.iter().filter_map(stuck).collect()
}

/// What is wrong with a Machine, beyond the usual waits of its start.
pub(crate) fn abnormal_message(machine: &Machine) -> Option<&str> {
    let usual = ["Launching", "Throttled", "InstanceStarting", "NodeJoining"];
    let wait = machine
        .condition(WAITING)
        .filter(|wait| !usual.contains(&wait.reason.as_str()));
    let error = machine.status.as_ref()?.error_message.as_deref();
    error.or(wait.map(|wait| wait.message.as_str()))
}

/// Whether the members are known for certain. If some have no owner, it adopts them first.
fn is_settled(
    set: &MachineSet,
    members: &[&Machine],
    conditions: &mut ConditionsBuilder,
    builder: &mut PlanBuilder,
) -> bool {
    // The set may be gone, and the garbage collector would delete Machines as fast as we made them.
    let outdated = builder
        .retries
        .outdated_until(&conditions.object, Operation::STATUS);
    if outdated.is_some_and(|until| !builder.reached(until)) {
        return false;
    }
    // Another set may win them, so nothing is counted on until they are ours.
    let orphans = members
        .iter()
        .filter(|machine| controller(&machine.metadata).is_none());
    let orphans = Vec::from_iter(orphans);
    for orphan in &orphans {
        adopt(set, orphan, conditions, builder);
    }
    orphans.is_empty()
}

fn create(
    set: &MachineSet,
    machines: &[Machine],
    expectations: &Expectations,
    conditions: &mut ConditionsBuilder,
    builder: &mut PlanBuilder,
) {
    let Some(first) = machines.first() else {
        return;
    };
    let subject = Request::create_or_update(first).subject();
    let error = builder.error(&subject);
    let burst = match error {
        _ if !expectations.allows(&subject, builder) => 0,
        Some(_) => 1,
        None => BURST,
    };
    let list = Request::list_metadata(Kind::Machine).subject();
    let error = error.or_else(|| builder.error(&list).filter(|_| burst == 0));
    for machine in machines.iter().take(burst) {
        builder.send(Request::create_or_update(machine));
    }
    if let Some(error) = error {
        // A refusal quotes the name that was made up for this attempt.
        let stored = set
            .status
            .iter()
            .flat_map(|status| &status.conditions)
            .any(|condition| condition.reason == "FailedCreate");
        conditions.events.retain(|event| event.reason != EVENT);
        conditions.warn(
            "FailedCreate",
            EVENT,
            &format!("cannot create a Machine: {error}"),
        );
        if stored {
            conditions.keep(WAITING);
        }
    }
}

fn shrink(
    set: &MachineSet,
    mut members: Vec<&Machine>,
    replicas: usize,
    objects: &Objects,
    conditions: &mut ConditionsBuilder,
    builder: &mut PlanBuilder,
) {
    let surplus = members.len().saturating_sub(replicas);
    let (policy, is_rolling) = (set.spec.delete_policy.unwrap_or_default(), set.is_rolling());
    // A deletion that has no answer may have landed, so it is finished before another is made. If
    // its node has been excluded since, another takes its place when it would have been tried again.
    let mut is_certain = |machine: &Machine| {
        let subject = delete_machine(machine).subject();
        !builder.retries.is_uncertain(&subject)
            || (surplus > 0 && excluded(machine, objects).is_some() && builder.is_due(&subject))
    };
    members.sort_by_cached_key(|machine| {
        (
            is_certain(machine),
            rank(machine, policy, is_rolling, objects),
        )
    });
    for machine in &members[..surplus] {
        if let Some(node) = excluded(machine, objects) {
            let (name, why) = (
                name(&machine.metadata),
                node.exclusion().unwrap_or_default(),
            );
            let message = format!(
                "Machine {name} is to go, and stays as its Node {} {why}",
                node.name()
            );
            conditions.warn("NodeExcluded", EVENT, &message);
        } else {
            delete(
                machine,
                "SuccessfulDelete",
                &format!("to leave {replicas}"),
                conditions,
                builder,
            );
        }
    }
}

/// Deletes a Machine, with an Event of this reason.
fn delete(
    machine: &Machine,
    reason: &str,
    why: &str,
    conditions: &mut ConditionsBuilder,
    builder: &mut PlanBuilder,
) {
    let (request, name) = (delete_machine(machine), name(&machine.metadata));
    if let Some(error) = builder.error(&request.subject()) {
        let message = format!("cannot delete Machine {name}: {error}");
        conditions.warn("FailedDelete", EVENT, &message);
    }
    let event = conditions
        .object
        .event(false, reason, format!("deleted Machine {name}, {why}"));
    builder.send(request.with_events([event]));
}

fn adopt(
    set: &MachineSet,
    machine: &Machine,
    conditions: &mut ConditionsBuilder,
    builder: &mut PlanBuilder,
) {
    let others = machine
        .metadata
        .owner_references
        .clone()
        .into_iter()
        .flatten();
    let ours = set
        .machine()
        .metadata
        .owner_references
        .into_iter()
        .flatten();
    let owners: Vec<_> = others
        .filter(|owner| owner.uid != uid(&set.metadata))
        .chain(ours)
        .collect();
    let name = name(&machine.metadata);
    let patch = json!({"metadata": {"ownerReferences": owners}});
    let request = Request::patch(ObjectRef::of(machine), patch);
    if let Some(error) = builder.error(&request.subject()) {
        conditions.warn(
            "FailedAdopt",
            EVENT,
            &format!("cannot adopt Machine {name}: {error}"),
        );
    }
    let event = conditions
        .object
        .event(false, "Adopted", format!("adopted Machine {name}"));
    builder.send(request.with_events([event]));
}
