//! How far each pool has come, and what each unsettled node and machine waits for.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::machine::{Machine as MachineKind, MachineCondition};
use millwright_api::resolution::Resolved;
use millwright_api::text::first_few;
use millwright_api::{Condition, MachineConfigPool};
use millwright_controllers::pool::{
    AGENT_OVERDUE, OVERTAKING, PoolView, RESTARTING, REVOCATION_UNDONE, UNDONE, UNVERIFIED,
    URGENT_WAITS, Wait, describe_failures, pool_views, reported_without_effect,
};
use millwright_controllers::{Node, OUTDATED};
use serde::Serialize;

use crate::drains::reported_wait;
use crate::machine::Machine;
use crate::outdated::Outdated;
use crate::{Blocker, NoEffect, State, redact};

pub(crate) const PINNED: &str =
    "an undo keeps the pool's latest changes off its nodes, until its MachineConfigs next change";

/// A cluster at one moment.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// Every pool, by name.
    pub pools: Vec<PoolStatus>,
    /// The nodes that are in no pool.
    pub nodes_in_no_pool: Vec<Unsettled>,
    /// The Machines that are not running.
    pub machines: Vec<Unsettled>,
    /// The MachineSets that have outdated Machines.
    pub machine_sets: Vec<Unsettled>,
    /// The work that no controller of ours is doing, and why.
    pub idle: Vec<String>,
    /// The Machines that were launched from a fallback, a line for all that are alike.
    pub fallbacks: Vec<String>,
    /// The objects that do nothing.
    pub no_effect: Vec<NoEffect>,
}

/// One pool.
#[derive(Clone, Debug, Serialize)]
pub struct PoolStatus {
    /// Its name.
    pub name: String,
    /// `updated`, `updating`, `paused` or `degraded`. It is `unverified` if an updated node is overdue
    /// or has drifted, `held` if only excluded nodes are behind, and `unknown` if its nodes could not
    /// all be read.
    pub state: &'static str,
    /// The config that its nodes are to run.
    pub target: Option<String>,
    /// How many nodes it has, if that is known.
    pub total: Option<usize>,
    /// How many of them run the target.
    pub updated: Option<usize>,
    /// How many of them are held or in maintenance.
    #[serde(skip_serializing_if = "millwright_api::stored::is_default")]
    pub excluded: usize,
    /// What holds the pool as a whole.
    pub notes: Vec<String>,
    /// The nodes that are not settled: first those under way, then the rest in their order.
    pub nodes: Vec<Unsettled>,
}

/// A node or a machine that is on its way somewhere.
#[derive(Clone, Debug, Serialize)]
pub struct Unsettled {
    /// Its name.
    pub name: String,
    /// Its step or phase, as one word.
    pub step: String,
    /// What it waits for.
    pub detail: String,
}

impl Unsettled {
    fn new(node: &Node, step: &str, detail: String) -> Self {
        let (name, step) = (node.name().into(), step.into());
        Self { name, step, detail }
    }
}

/// The status of a cluster.
pub fn status(state: &State) -> Status {
    let (snapshot, blockers) = (state.snapshot(), state.blockers(&state.topology()));
    let machines = state.documents_of::<MachineKind>().map(Machine);
    Status {
        no_effect: (state.without_effect().into_iter())
            .chain(state.idle_health_checks())
            .collect(),
        fallbacks: (crate::doctor::capacity::on_fallbacks(state).iter())
            .map(|(names, message)| format!("machine {names}  Fallback  {message}"))
            .collect(),
        idle: crate::leaders::notes(state),
        pools: pool_views(&snapshot, state.now)
            .iter()
            .map(|one| pool(one, state, &blockers))
            .collect(),
        nodes_in_no_pool: state
            .nodes_in_no_pool(&snapshot)
            .into_iter()
            .map(nodes_in_no_pool)
            .collect(),
        machines: machines
            .filter(|machine| machine.phase() != "Running")
            .map(machine)
            .collect(),
        machine_sets: Outdated::of(state).iter().map(machine_set).collect(),
    }
}

pub(crate) fn of_pool(view: &PoolView, state: &State) -> PoolStatus {
    pool(view, state, &state.blockers(&state.topology()))
}

fn pool(view: &PoolView, state: &State, blockers: &BTreeMap<String, Vec<Blocker>>) -> PoolStatus {
    let blocker = |node: &Node| blockers.get(node.name())?.first().cloned();
    let pool = view.pool;
    let is_updated = |node: &Node| node.done() && Some(node.current()) == pool.target();
    let mut nodes = Vec::from_iter(view.waits.iter().map(|(node, wait)| {
        let mut line = waiting(node, wait, blocker(node));
        line.detail += &age(node, state);
        line
    }));
    let waiting = BTreeSet::from_iter(view.waits.iter().map(|wait| wait.0.name()));
    let resting = view
        .nodes
        .iter()
        .filter(|node| !waiting.contains(node.name()));
    nodes.extend(resting.clone().filter_map(|node| {
        let detail = format!(
            "{}{}; it runs {}{}",
            node.exclusion()?,
            age(node, state),
            node.current(),
            if view.restarts.contains_key(node.name()) {
                ", and restarts once it is released"
            } else {
                ""
            }
        );
        Some(Unsettled::new(node, "Held", detail))
    }));
    let (undone, unverified): (Vec<_>, Vec<_>) =
        (view.unverified().into_iter()).partition(|found| found.reason == UNDONE);
    let lines = unverified.iter();
    nodes.extend(
        lines.map(|found| Unsettled::new(found.node, found.reason, redact::message(&found.detail))),
    );
    nodes.extend(
        resting
            .clone()
            .filter(|node| node.is_excluded() || !view.restarts.contains_key(node.name()))
            .filter_map(|node| {
                Some(Unsettled::new(
                    node,
                    "RebootRequired",
                    reboot_required(node)?,
                ))
            }),
    );
    nodes.extend((resting.clone()).filter_map(|node| {
        Some(Unsettled::new(
            node,
            "KernelHeldBack",
            held_back_kernel(node)?,
        ))
    }));
    let is_restarting =
        |node: &Node| view.restarts.contains_key(node.name()) && !node.is_excluded();
    let queued =
        resting.filter(|node| (!is_updated(node) && !node.is_excluded()) || is_restarting(node));
    let failures = view.failures();
    let has_failed = failures.iter().any(|known| known.failed);
    let detail = match has_failed {
        true => "does not get the target, which has failed",
        false => "waits for its turn",
    };
    nodes.extend(queued.map(|node| {
        let detail = match view.restarts.get(node.name()).filter(|_| is_updated(node)) {
            Some(&"os") => format!(
                "waits for its restart, and {}",
                reboot_required(node).unwrap_or_default()
            ),
            Some(_) => "waits for its restart".into(),
            None if node.get(millwright_api::keys::CANARY) == node.current() => {
                "is a canary, and soaks".into()
            }
            None => detail.into(),
        };
        Unsettled::new(node, "Queued", detail)
    }));
    let counts = pool.status.clone().unwrap_or_default();
    let (total, updated) = if state.has(Kind::Node) {
        (
            view.nodes.len(),
            view.nodes.iter().filter(|node| is_updated(node)).count(),
        )
    } else {
        let count = |number: i32| usize::try_from(number).unwrap_or_default();
        (
            count(counts.machine_count),
            count(counts.updated_machine_count.min(counts.machine_count)),
        )
    };
    let holds = |type_| pool.condition(type_).filter(|condition| condition.holds());
    // The nodes' own lines say all the rest.
    let is_timed = |condition: &&Condition| {
        ["Soak", "Window", "NoTarget", "Resolving"]
            .iter()
            .any(|word| condition.reason.contains(word))
    };
    let conditions = holds("RenderDegraded")
        .into_iter()
        .chain(holds("Updating").filter(is_timed))
        .chain(reported_wait(pool));
    let mut notes = Vec::from_iter(
        view.faults
            .iter()
            .chain(&view.holds)
            .cloned()
            .chain(conditions.map(|condition| redact::message(&condition.message))),
    );
    let described = failures
        .iter()
        .map(|known| describe_failures(known, &pool.name_any()));
    for note in described
        .chain(remarks(pool))
        .chain(
            Resolved::of(pool)
                .sentences()
                .map(|sentence| redact::message(&sentence)),
        )
        .chain(view.former_members.clone())
    {
        if !notes.iter().any(|said| said.contains(&note)) {
            notes.push(note);
        }
    }
    notes.extend(reported_without_effect(pool).map(String::from));
    if pool.is_pinned() {
        notes.push(format!(
            "{PINNED}; `millwright rollout undo --cancel {}` ends that",
            pool.name_any()
        ));
    }
    let undone = first_few(undone.iter().map(|found| found.node.name()), 10, ", ");
    notes.extend((!undone.is_empty()).then(|| format!("held on the undo: {undone}")));
    let overdue = reported_overdue(pool, state);
    let is_unverified = !unverified.is_empty() || overdue.is_some();
    notes.extend(overdue);
    let excluded = view.nodes.iter().filter(|node| node.is_excluded());
    let excluded_behind = excluded
        .clone()
        .filter(|node| node.done() && !is_updated(node))
        .count();
    notes.extend(
        pool.target()
            .is_none()
            .then(|| "it has no target yet; is the controller running?".into()),
    );
    let is_degraded = holds("Degraded").or(holds("RenderDegraded")).is_some()
        || has_failed
        || view.waits.iter().any(|wait| wait.1.degraded);
    let is_known = state.has_read(Kind::Node);
    let state = match pool.spec.paused {
        _ if is_degraded => "degraded",
        _ if !is_known => "unknown",
        Some(true) => "paused",
        _ if updated + excluded_behind < total || pool.target().is_none() => "updating",
        _ if view
            .nodes
            .iter()
            .any(|node| is_restarting(node) || node.is_between_gates()) =>
        {
            "updating"
        }
        _ if is_unverified => "unverified",
        _ if updated < total => "held",
        _ => "updated",
    };
    PoolStatus {
        name: pool.name_any(),
        state,
        target: pool.target().map(String::from),
        total: is_known.then_some(total),
        updated: is_known.then_some(updated),
        excluded: excluded.count(),
        notes,
        nodes,
    }
}

/// What follows the name of a node whose OS asks for a reboot.
pub(crate) fn reboot_required(node: &Node) -> Option<String> {
    let (since, why) = node.reboot_required()?;
    Some(format!("has needed a reboot since {since}, for {why}"))
}

/// Says so if the node boots an earlier kernel than its default, for the end of a sentence.
pub(crate) fn held_back_kernel(node: &Node) -> Option<String> {
    let kernel = Some(node.info().held_back_kernel).filter(|kernel| !kernel.is_empty())?;
    let kernel = millwright_api::text::printable(&kernel);
    Some(format!(
        "keeps its earlier kernel, as {kernel:.80} has failed its trial boot"
    ))
}

/// How long the node has been held or in maintenance, for the end of a sentence.
pub(crate) fn age(node: &Node, state: &State) -> String {
    let age = state.age_if_over(2, node.excluded_since().filter(|_| node.is_excluded()));
    age.map(|age| format!(", {age} so far")).unwrap_or_default()
}

/// What the controller says of overdue agents, where their Leases were not read.
pub(crate) fn reported_overdue(pool: &MachineConfigPool, state: &State) -> Option<String> {
    let condition = pool.condition(UNVERIFIED);
    let condition = condition.filter(|condition| condition.reason == AGENT_OVERDUE)?;
    state
        .node_leases()
        .next()
        .is_none()
        .then(|| redact::message(&condition.message))
}

/// What the controller says beside the pool's progress. It takes the configs to tell, and not all
/// may read those.
fn remarks(pool: &MachineConfigPool) -> impl Iterator<Item = String> {
    let conditions = ["Updated", "Updating"].map(|type_| pool.condition(type_));
    let parts = conditions
        .into_iter()
        .flatten()
        .flat_map(|condition| condition.message.split("; "));
    parts
        .filter(|part| {
            part.starts_with(REVOCATION_UNDONE)
                || part.starts_with(OVERTAKING)
                || part.starts_with(URGENT_WAITS)
                || part.starts_with(RESTARTING)
        })
        .map(redact::message)
}

fn waiting(node: &Node, wait: &Wait, blocker: Option<Blocker>) -> Unsettled {
    let detail = redact::message(
        wait.message
            .strip_prefix(&format!("node {} ", node.name()))
            .unwrap_or(&wait.message),
    );
    let (step, detail) = match blocker.filter(|_| wait.reason == "Draining") {
        Some(blocker) => ("DrainBlocked", format!("{detail}; {blocker}")),
        None => (wait.reason, detail),
    };
    Unsettled::new(node, step, detail)
}

fn nodes_in_no_pool(node: &Node) -> Unsettled {
    let cordon = if node.unschedulable {
        ", and is cordoned"
    } else {
        ""
    };
    let until = if node.awaits_role() {
        " until it has its control plane role"
    } else {
        ""
    };
    let excluded = node
        .exclusion()
        .map(|how| format!("; it {how}"))
        .unwrap_or_default();
    let detail = format!("is in no pool, so it gets no update{until}{cordon}{excluded}");
    Unsettled::new(node, "NoPool", detail)
}

fn machine(machine: Machine) -> Unsettled {
    let usual = || match machine.phase() {
        "Deleting" if !machine.hooks().is_empty() => {
            format!("waits for the hooks {}", machine.hooks().join(", "))
        }
        "Deleting" => "waits for its node to drain and its instance to end".into(),
        "Failed" => "has failed".into(),
        _ if machine.has_instance() => "waits for its node to join".into(),
        _ => "waits for its instance".into(),
    };
    let since: Option<Timestamp> = machine
        .deleted()
        .or(machine.0.time("/metadata/creationTimestamp"));
    let verb = if machine.deleted().is_some() {
        "deleted"
    } else {
        "created"
    };
    let since = since
        .map(|time| format!(" ({verb} {time})"))
        .unwrap_or_default();
    Unsettled {
        name: machine.name(),
        step: machine.phase().into(),
        detail: machine.reported_error().unwrap_or_else(usual) + &since,
    }
}

/// The controller's condition also says what the replacement waits for.
fn machine_set(set: &Outdated) -> Unsettled {
    let said = set
        .set
        .status
        .as_ref()
        .and_then(|status| MachineCondition::find(&status.conditions, OUTDATED));
    let count = || {
        format!(
            "{} of {} Machines are outdated",
            set.machines.len(),
            set.total
        )
    };
    Unsettled {
        name: set.name.clone(),
        step: said.map_or(OUTDATED, |condition| &condition.reason).into(),
        detail: said.map_or_else(count, |condition| redact::message(&condition.message)),
    }
}
