//! A pool's counts and conditions. They are written only when they differ from what is stored,
//! and mere progress at a pace that does not grow with the pool.

use jiff::SignedDuration;
use millwright_api::kinds::Kind;
use millwright_api::resolution::Resolved;
use millwright_api::targets::Targets;
use millwright_api::text::{first_few, truncated};
use millwright_api::{Condition, MachineConfigPool, MachineConfigPoolStatus};
use millwright_reconcile::time::later;
use millwright_reconcile::{Cached, Event, ObjectRef, Operation, Request};
use serde_json::json;

use super::builder::Builder;
use super::checks::{self, AGENT_OVERDUE, UNVERIFIED};
use super::failures::{self, TARGET_FAILED};
use super::ineffective::{self, SETTINGS_WITHOUT_EFFECT};
use super::membership::Members;
use super::policy::Policy;
use super::removal::{self, REMOVAL_NOT_CONFIRMED};
use super::rollout::{Hold, Overtaking, Progress, is_blocked};
use super::slots::Slots;
use super::superseded::{self, SETTINGS_NOT_APPLIED};
use super::target::State;
use super::wait::{self, DRAIN_BLOCKED, Wait};
use super::{Snapshot, pin};
use crate::Node;
use crate::disruption::holds_slot;

/// How many nodes or warnings one condition names.
const NAMED: usize = 5;
/// Bounds a message that holds users' text, so that the status can always be stored.
const LONGEST_MESSAGE: usize = 8192;
/// The least time from one write of a status to the next, if that only reports progress.
const PACE: SignedDuration = SignedDuration::from_secs(5);
/// How a pool's condition begins to name a config that overtakes the target.
pub const OVERTAKING: &str = "the changes that need not wait go ahead as";
/// The note of a pool whose urgent config cannot start.
pub const URGENT_WAITS: &str = "an urgent config waits for a slot, which cordoned nodes hold";
/// The type of a pool's condition, which it has only while nodes are held or in maintenance.
pub const NODES_EXCLUDED: &str = "NodesExcluded";
const FINE: &str = "AsExpected";

/// What the rest of a pool's plan has found.
pub(super) struct Findings<'a> {
    pub(super) state: &'a State,
    pub(super) progress: Progress<'a>,
    pub(super) targets: &'a Targets,
    pub(super) slots: &'a Slots<'a>,
}

pub(super) fn plan(
    pool: &MachineConfigPool,
    members: &Members,
    findings: Findings,
    policy: &Policy,
    builder: &mut Builder,
) {
    let Findings {
        state,
        progress:
            Progress {
                restarts,
                mut hold,
                overtaking,
                urgent_lacks_a_slot,
            },
        targets,
        slots,
    } = findings;
    let configs = pool.target().filter(|_| !targets.trusts_target(pool));
    let configs = configs
        .into_iter()
        .chain(overtaking.iter().map(|ahead| &*ahead.config))
        .chain(
            restarts
                .config
                .as_deref()
                .filter(|_| !restarts.nodes.is_empty()),
        );
    let mut failed = configs.filter_map(|config| targets.failures_on(config));
    let failed = failed.find(|failures| failures.failed);
    let failure = failed.map(|failures| failures::describe(failures, &pool.key()));
    let before = pool.status.clone().unwrap_or_default();
    let wait_of = if hold.is_none() && is_blocked(pool, &members.nodes) {
        wait::blocking
    } else {
        wait::of
    };
    let mut waits: Vec<Wait> = members
        .nodes
        .iter()
        .filter_map(|node| wait_of(node, policy, builder))
        .chain(slots.waits())
        .collect();
    waits.sort_by_key(|wait| (wait.reason != DRAIN_BLOCKED, !wait.degraded));
    let mut status = counted(pool, members, &waits);
    let is_updated = |node: &&Node| node.done() && Some(node.current()) == pool.target();
    let (excluded, others): (Vec<&Node>, Vec<_>) =
        members.nodes.iter().partition(|node| node.is_excluded());
    let has_others = pool.target().is_some()
        && members.fault.is_none()
        && members.unreadable.is_empty()
        && failure.is_none()
        && others
            .iter()
            .all(|node| is_updated(node) && !holds_slot(node));
    let has_all = has_others && excluded.iter().all(is_updated);
    // An undo is not to go back as far as a node that has been held for weeks.
    if has_all || (has_others && !others.is_empty()) {
        status.configuration.clone_from(&pool.spec.configuration);
    }
    let is_at_rest = excluded
        .iter()
        .all(|node| node.done() && (!node.is_in_maintenance() || node.is_ready_for_maintenance()));
    let (usual, restarting) = restarts.report().unzip();
    let complete =
        has_all && is_at_rest && restarting.is_none() && !matches!(state, State::Resolving(_));
    let is_told = matches!(
        hold,
        Some(Hold::Paused | Hold::Invalid(..) | Hold::Settling(Some(_)) | Hold::Resolving(_))
    );
    if has_others && !has_all && is_at_rest && !is_told && restarting.is_none() {
        hold = Some(Hold::Excluded);
    }
    let render = render_degraded(pool, state, builder.snapshot);
    let nodes = node_degraded(members, hold.as_ref(), &waits, failure);
    let degraded = [&render, &nodes]
        .into_iter()
        .find(|condition| condition.holds())
        .map_or_else(
            || Condition::new("Degraded", false, FINE, ""),
            |cause| Condition::new("Degraded", true, &cause.reason, &cause.message),
        );
    let suspect = pool.target().and_then(|target| targets.failures_on(target));
    let suspect = suspect.filter(|failures| !failures.failed);
    let mut notes = Vec::from_iter(pin::undone_revocation(
        pool,
        &members.nodes,
        builder.snapshot,
    ));
    notes.extend(suspect.map(|failures| failures::describe(failures, &pool.key())));
    notes.extend(restarting);
    notes.extend(Resolved::of(pool).sentences());
    notes.extend(overtaking.iter().map(of_overtaking));
    notes.extend(urgent_lacks_a_slot.then(|| URGENT_WAITS.into()));
    let details = [&notes[..], &members.contested];
    let [updated, updating] = progress(
        pool,
        &status,
        complete,
        (hold.as_ref(), usual),
        &waits,
        details,
        policy,
    );
    let unverified = checks::condition(pool, &members.nodes, builder.snapshot);
    let further = Vec::from_iter(
        of_excluded(&excluded, members)
            .into_iter()
            .chain(unverified)
            .chain(ineffective::condition(
                pool,
                &members.nodes,
                builder.snapshot,
            )),
    );
    status.conditions.retain(|stored| {
        ![NODES_EXCLUDED, UNVERIFIED, SETTINGS_WITHOUT_EFFECT].contains(&&*stored.type_)
            || Condition::find(&further, &stored.type_).is_some()
    });
    for mut condition in [updated, updating, nodes, render, degraded]
        .into_iter()
        .chain(further)
    {
        condition
            .message
            .truncate(condition.message.floor_char_boundary(LONGEST_MESSAGE));
        condition.set_in(&mut status.conditions, builder.now);
    }
    super::pinned_images::report(pool, &members.nodes, &mut status, builder);
    // A pool that is being edited has no version yet for this write to be conditional on.
    let edited = ObjectRef::of(pool).subject(Operation::Write);
    if status == before
        || builder.is_undecided
        || (builder.wants(&edited) && builder.error(&edited).is_none())
    {
        return;
    }
    // After a restart, nothing is known of a blocked drain until each eviction has been tried again.
    let was_blocked = before
        .conditions
        .iter()
        .any(|condition| wait::follows_a_list(&condition.message));
    if was_blocked
        && members
            .nodes
            .iter()
            .any(|node| wait::is_untried(node, builder.snapshot))
    {
        return;
    }
    let last = builder.snapshot.reported.get(&pool.key()).copied();
    let last = last.filter(|time| {
        *time <= builder.now && without_progress(&status) == without_progress(&before)
    });
    if last.is_none_or(|time| builder.reached(later(time, PACE))) {
        let event = announce(pool, &before, &status);
        builder.send(Request::patch_status(ObjectRef::of(pool), status).with_events(event));
    }
}

fn of_excluded(excluded: &[&Node], members: &Members) -> Option<Condition> {
    let reason = match excluded.first()?.is_in_maintenance() {
        true => "Maintenance",
        false => "Held",
    };
    let lines = excluded.iter();
    let lines =
        lines.filter_map(|node| Some(format!("node {} {}", node.name(), node.exclusion()?)));
    let (count, all) = (excluded.len(), members.nodes.len());
    let message = format!(
        "{count} of {all} nodes get no update: {}",
        first_few(lines, NAMED, "; ")
    );
    Some(Condition::new(NODES_EXCLUDED, true, reason, message))
}

fn of_overtaking(ahead: &Overtaking) -> String {
    let Overtaking {
        config,
        updated,
        total,
        hold,
    } = ahead;
    let wait = match hold {
        Some(Hold::Soak(until)) => format!(", and soak until {until:.0}"),
        _ => String::new(),
    };
    format!("{OVERTAKING} {config}, which {updated} of {total} nodes run{wait}")
}

/// Says why the pools stand still, if that is because there is no CRD to list their configs under.
pub(super) fn without_crd(builder: &mut Builder) {
    for pool in builder.snapshot.pools.iter() {
        let Some(message) = removal::without_crd(pool, builder.snapshot) else {
            continue;
        };
        let before = pool.status.clone().unwrap_or_default();
        let mut status = before.clone();
        for type_ in ["RenderDegraded", "Degraded"] {
            Condition::new(type_, true, REMOVAL_NOT_CONFIRMED, &message)
                .set_in(&mut status.conditions, builder.now);
        }
        if status != before {
            let event = announce(pool, &before, &status);
            builder.send(Request::patch_status(ObjectRef::of(pool), status).with_events(event));
        }
    }
}

/// Says of each pool that does not decode that it is degraded. Its status cannot be read either, so
/// that is written once for each version that somebody else has made.
pub(super) fn of_unreadable_pools(builder: &mut Builder) {
    for pool in builder.snapshot.pools.unreadable() {
        let version = ObjectRef::new(Kind::MachineConfigPool, &pool.metadata);
        if builder.snapshot.flagged.get(&pool.key) == Some(&version.resource_version) {
            continue;
        }
        let mut message = format!(
            "MachineConfigPool {} does not decode, so none of its nodes is updated: {}",
            pool.key, pool.error
        );
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let mut conditions = Vec::new();
        for (type_, holds) in [
            ("Updated", false),
            ("Updating", false),
            ("NodeDegraded", false),
            ("RenderDegraded", true),
            ("Degraded", true),
        ] {
            Condition::new(
                type_,
                holds,
                "InvalidPool",
                if holds { &*message } else { "" },
            )
            .set_in(&mut conditions, builder.now);
        }
        let status =
            json!({"observedGeneration": pool.metadata.generation, "conditions": conditions});
        builder.send(Request::patch_status(version, status));
    }
}

/// What is reported at once: all but how far a rollout has come, and which nodes it has in hand.
fn without_progress(status: &MachineConfigPoolStatus) -> MachineConfigPoolStatus {
    let mut rest = status.clone();
    let mut conditions = rest.conditions.iter_mut();
    if let Some(updating) =
        conditions.find(|condition| condition.type_ == "Updating" && condition.holds())
    {
        updating.message.clear();
        rest.updated_machine_count = 0;
        rest.ready_machine_count = 0;
        rest.unavailable_machine_count = 0;
    }
    rest
}

fn counted(pool: &MachineConfigPool, members: &Members, waits: &[Wait]) -> MachineConfigPoolStatus {
    let (nodes, unreadable) = (&members.nodes, members.unreadable.len());
    let number = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    let count =
        |test: &dyn Fn(&Node) -> bool| number(nodes.iter().filter(|node| test(node)).count());
    let updated = |node: &Node| node.done() && Some(node.current()) == pool.target();
    // OpenShift does not count a node that has refused its config and still serves.
    let refusing =
        |node: &Node| node.failed() && node.current() != node.desired() && node.in_service();
    MachineConfigPoolStatus {
        observed_generation: pool.metadata.generation.unwrap_or_default(),
        machine_count: number(nodes.len() + unreadable),
        updated_machine_count: count(&updated),
        ready_machine_count: count(&|node| updated(node) && node.in_service()),
        unavailable_machine_count: count(&|node| holds_slot(node) && !refusing(node))
            + number(unreadable),
        degraded_machine_count: number(
            waits.iter().filter(|wait| wait.degraded).count() + unreadable,
        ),
        ..pool.status.clone().unwrap_or_default()
    }
}

fn render_degraded(pool: &MachineConfigPool, state: &State, snapshot: &Snapshot) -> Condition {
    let condition =
        |holds, reason, message: &str| Condition::new("RenderDegraded", holds, reason, message);
    if let (State::Current(_), Some(fault)) = (state, superseded::fault(pool, snapshot)) {
        return condition(true, SETTINGS_NOT_APPLIED, &fault);
    }
    match state {
        State::Held(held) => condition(true, REMOVAL_NOT_CONFIRMED, &held.message),
        State::Failed(problems) => condition(true, "RenderFailed", problems),
        State::Resolving(_) => condition(false, FINE, ""),
        State::Current(warnings) if warnings.is_empty() => condition(false, FINE, ""),
        State::Current(warnings) => condition(
            false,
            "RenderedWithWarnings",
            &first_few(warnings, NAMED, "; "),
        ),
        State::Settling(_) | State::Moving => pool
            .condition("RenderDegraded")
            .cloned()
            .unwrap_or(condition(false, FINE, "")),
    }
}

fn node_degraded(
    members: &Members,
    hold: Option<&Hold>,
    waits: &[Wait],
    failure: Option<String>,
) -> Condition {
    let condition =
        |holds, reason, message: &str| Condition::new("NodeDegraded", holds, reason, message);
    let degraded: Vec<&Wait> = waits.iter().filter(|wait| wait.degraded).collect();
    match (&members.fault, hold, degraded.first()) {
        (Some(fault), ..) => condition(true, "InvalidNodeSelector", fault),
        (_, Some(Hold::Invalid(reason, fault)), _) => condition(true, reason, fault),
        _ if !members.unreadable.is_empty() => condition(
            true,
            "NodeUnreadable",
            &first_few(&members.unreadable, NAMED, "; "),
        ),
        (.., None) if failure.is_none() => condition(false, FINE, ""),
        (.., first) => {
            let first = first.filter(|wait| failure.is_none() || wait.reason == "NodeFailed");
            let nodes = truncated(degraded.iter().map(|wait| &wait.message), NAMED);
            let messages = Vec::from_iter(failure.into_iter().chain(nodes));
            condition(
                true,
                first.map_or(TARGET_FAILED, |wait| wait.reason),
                &messages.join("; "),
            )
        }
    }
}

/// `Updated` and `Updating`. The one that does not hold repeats the reason of the other.
fn progress(
    pool: &MachineConfigPool,
    status: &MachineConfigPoolStatus,
    complete: bool,
    (hold, of_restart): (Option<&Hold>, Option<&'static str>),
    waits: &[Wait],
    [notes, contested]: [&[String]; 2],
    policy: &Policy,
) -> [Condition; 2] {
    let target = pool.target().unwrap_or("a rendered config");
    let tally = format!(
        "{} of {} nodes run {target}",
        status.updated_machine_count, status.machine_count
    );
    let (reason, headline) = match hold {
        _ if complete => ("AllUpdated", format!("All nodes run {target}")),
        Some(Hold::Paused) => ("Paused", format!("The pool is paused; {tally}")),
        Some(Hold::Deleting) => ("Deleting", format!("The pool is being deleted; {tally}")),
        Some(Hold::Invalid(reason, _)) => (*reason, tally),
        Some(Hold::Resolving(what)) => (super::versions::RESOLVING, format!("{tally}; {what}")),
        Some(Hold::Gate(why)) => (super::WAITING_FOR_GATE, format!("{tally}; {why}")),
        Some(Hold::Soak(until)) => (
            "CanarySoaking",
            format!("{tally}; the canaries soak, and the others wait until {until:.0}"),
        ),
        Some(Hold::Window(opens)) => (
            "OutsideMaintenanceWindow",
            format!("{tally}; the others wait for the maintenance window that opens at {opens}"),
        ),
        Some(Hold::Excluded) => (
            NODES_EXCLUDED,
            format!("{tally}; the others are held or in maintenance"),
        ),
        Some(Hold::NoTarget) => (
            "NoTarget",
            format!("Waiting for {target}, which the cluster does not have"),
        ),
        Some(Hold::RolledBack) => ("RolledBack", format!("{tally}; no other node gets it")),
        Some(Hold::Failed) => (
            TARGET_FAILED,
            format!("{tally}; it has failed, and no other node gets it"),
        ),
        Some(Hold::WriteFailed(error)) => (
            "WriteFailed",
            format!("{tally}; the pool cannot be written: {error}"),
        ),
        Some(Hold::Settling(_)) | None => {
            let usual = policy
                .waits()
                .next()
                .map_or(of_restart.unwrap_or("RollingOut"), |_| "PoolDeleted");
            let held = of_restart.filter(|reason| *reason != super::restart::UNHELD);
            (
                held.or(waits.first().map(|wait| wait.reason))
                    .unwrap_or(usual),
                tally,
            )
        }
    };
    let headline = if pool.is_pinned() {
        format!("{headline} (pinned by an undo, until the pool's MachineConfigs change)")
    } else {
        headline
    };
    let settling = match hold {
        Some(Hold::Settling(Some(until))) => Some(format!(
            "changed MachineConfigs are rendered at {until:.0}, if no more change"
        )),
        _ => None,
    };
    let details: Vec<String> = notes
        .iter()
        .chain(waits.iter().map(|wait| &wait.message))
        .chain(policy.waits())
        .chain(contested)
        .cloned()
        .chain(settling)
        .collect();
    let message = if details.is_empty() {
        headline
    } else {
        format!("{headline}; {}", first_few(&details, NAMED, "; "))
    };
    let updating = !complete && !matches!(hold, Some(Hold::Paused | Hold::Excluded));
    let said_by = |holds: bool| if holds { message.as_str() } else { "" };
    [
        Condition::new("Updated", complete, reason, said_by(complete)),
        Condition::new("Updating", updating, reason, said_by(!complete)),
    ]
}

/// The one change in a status that people would want an Event for.
fn announce(
    pool: &MachineConfigPool,
    before: &MachineConfigPoolStatus,
    after: &MachineConfigPoolStatus,
) -> Option<Event> {
    let newly = |type_| {
        let (old, new) = (
            Condition::find(&before.conditions, type_),
            Condition::find(&after.conditions, type_)?,
        );
        (new.holds() && !old.is_some_and(|old| old.holds() && old.reason == new.reason))
            .then_some(new)
    };
    let trouble = newly("RenderDegraded")
        .or(newly("NodeDegraded"))
        .or(newly("Updating").filter(|condition| condition.reason == DRAIN_BLOCKED))
        .or(newly(UNVERIFIED).filter(|condition| condition.reason == AGENT_OVERDUE));
    let reached =
        newly("Updated").filter(|_| after.machine_count > 0 && pool.reached() != pool.target());
    let event = |warning, cause: &Condition| {
        ObjectRef::of(pool).event(warning, &cause.reason, cause.message.clone())
    };
    trouble
        .map(|cause| event(true, cause))
        .or(reached.map(|cause| event(false, cause)))
}
