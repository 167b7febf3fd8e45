//! Keeps each MachineSet at its size. A set never makes a Machine that it would not count.

mod expectations;

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use millwright_api::kinds::Kind;
use millwright_api::machine::{DeletePolicy, Machine, MachineSet, MachineSetStatus, SetSize, keys};
use millwright_reconcile::time::later;
use millwright_reconcile::{ObjectRef, Operation, PlanBuilder, Request, key, merge_patch};
use serde_json::json;

pub(crate) use self::expectations::Expectations;
use crate::Node;
use crate::disruption::is_changing;
use crate::machine::conditions::{ConditionsBuilder, VALID, WAITING, summary};
use crate::machine::objects::{
    Objects, annotation, controller, created, delete_machine, is_deleting, labels, name, uid,
};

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
        let mut replicas = replicas.saturating_sub(unreadable);
        if !errors.is_empty() {
            // A wrong template keeps a set from growing, and from nothing else.
            replicas = replicas.min(members.len());
        }
        resize(
            set,
            members,
            replicas,
            objects,
            expectations,
            &mut conditions,
            builder,
        );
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
        .filter_map(|machine| objects.node_of(machine)?.ready_since())
        .collect();
    let minimum = SignedDuration::from_secs(set.spec.min_ready_seconds.into());
    let available = ready
        .iter()
        .filter(|since| !minimum.is_positive() || builder.reached(later(**since, minimum)));
    status.available_replicas = number(available.count());
    status.ready_replicas = number(ready.len());
    status.fully_labeled_replicas = number(members.iter().filter(labelled).count());
    status.replicas = number(members.len());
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
        controller(meta).filter(|owner| owner.uid == uid(&set.metadata))?;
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

fn resize(
    set: &MachineSet,
    mut members: Vec<&Machine>,
    replicas: usize,
    objects: &Objects,
    expectations: &Expectations,
    conditions: &mut ConditionsBuilder,
    builder: &mut PlanBuilder,
) {
    // The set may be gone, and the garbage collector would delete Machines as fast as we made them.
    let outdated = builder
        .retries
        .outdated_until(&conditions.object, Operation::STATUS);
    if outdated.is_some_and(|until| !builder.reached(until)) {
        return;
    }
    let orphans: Vec<_> = members
        .iter()
        .filter(|machine| controller(&machine.metadata).is_none())
        .collect();
    if !orphans.is_empty() {
        // Another set may win them, so nothing is counted on until they are ours.
        return orphans
            .into_iter()
            .for_each(|orphan| adopt(set, orphan, conditions, builder));
    }
    if members.len() < replicas {
        let create = Request::create_or_update(&set.machine());
        let error = builder.error(&create.subject());
        let burst = match error {
            _ if !expectations.allows(&create.subject(), builder) => 0,
            Some(_) => 1,
            None => BURST,
        };
        let list = Request::list_metadata(Kind::Machine).subject();
        let error = error.or_else(|| builder.error(&list).filter(|_| burst == 0));
        for _ in 0..burst.min(replicas - members.len()) {
            builder.send(create.clone());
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
        return;
    }
    let policy = set.spec.delete_policy.unwrap_or_default();
    // A deletion that has no answer may have landed, so it is finished before another is made. If
    // its node has been excluded since, another takes its place when it would have been tried again.
    let has_surplus = members.len() > replicas;
    let mut is_certain = |machine: &Machine| {
        let subject = delete_machine(machine).subject();
        !builder.retries.is_uncertain(&subject)
            || (has_surplus && excluded(machine, objects).is_some() && builder.is_due(&subject))
    };
    members.sort_by_cached_key(|machine| (is_certain(machine), rank(machine, policy, objects)));
    for machine in &members[..members.len() - replicas] {
        let request = delete_machine(machine);
        let name = name(&machine.metadata);
        if let Some(node) = excluded(machine, objects) {
            let why = node.exclusion().unwrap_or_default();
            let message = format!(
                "Machine {name} is to go, and stays as its Node {} {why}",
                node.name()
            );
            conditions.warn("NodeExcluded", EVENT, &message);
            continue;
        }
        if let Some(error) = builder.error(&request.subject()) {
            conditions.warn(
                "FailedDelete",
                EVENT,
                &format!("cannot delete Machine {name}: {error}"),
            );
        }
        let message = format!("deleted Machine {name}, to leave {replicas}");
        builder.send(request.with_events([conditions.object.event(
            false,
            "SuccessfulDelete",
            message,
        )]));
    }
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

/// The Machine's Node, if that is held or in maintenance and there is an instance to keep.
fn excluded<'a>(machine: &Machine, objects: &'a Objects) -> Option<&'a Node> {
    let node = objects.node_of(machine);
    node.filter(|node| node.is_excluded() && machine.phase() != "Failed")
}

/// The lowest goes first. One that is marked stays first even if it cannot go yet, or the
/// autoscaler would lose another in its place.
/// As in OpenShift, `Random` is not random, and takes the least useful:
/// <https://github.com/openshift/machine-api-operator/blob/951196122fe4/pkg/controller/machineset/delete_policy.go>
fn rank(
    machine: &Machine,
    policy: DeletePolicy,
    objects: &Objects,
) -> (bool, bool, bool, i64, bool, Use) {
    let meta = &machine.metadata;
    let marked = keys::DELETE_FIRST
        .iter()
        .any(|key| annotation(meta, key).is_some_and(|value| !value.is_empty()));
    let failed = machine
        .status
        .as_ref()
        .is_some_and(|status| status.error_reason.is_some() || status.error_message.is_some());
    let age = match policy {
        DeletePolicy::Random => 0,
        DeletePolicy::Oldest => created(meta).as_second(),
        DeletePolicy::Newest => -created(meta).as_second(),
    };
    let use_ = objects.node_of(machine).map_or(Use::Down, Use::of);
    (
        !marked,
        excluded(machine, objects).is_some(),
        !failed,
        age,
        machine.node_name().is_some(),
        use_,
    )
}

/// What is lost with a node, from least to most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Down,
    /// It is drained or on its way there, so to delete it takes no further slot of its pool.
    Cordoned,
    Serving,
    /// Its deletion would fail the config that it is trying.
    Proving,
}

impl Use {
    fn of(node: &Node) -> Self {
        match node.ready_since() {
            None if is_changing(node) => Self::Proving,
            None => Self::Down,
            Some(_) if node.is_canary() && node.current() == node.desired() => Self::Proving,
            Some(_) if node.unschedulable => Self::Cordoned,
            Some(_) => Self::Serving,
        }
    }
}
