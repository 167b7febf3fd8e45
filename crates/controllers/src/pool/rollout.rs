//! Decides which of a pool's nodes get its target as their desiredConfig.
//!
//! A node holds a [slot](super::slots) from when its desiredConfig is set until it is done and in
//! service. No update starts while every slot is held, or while the quorum needs its node.

use std::collections::BTreeSet;

use jiff::Timestamp;
use millwright_api::rollout_policy::AfterDeadline;
use millwright_api::targets::Targets;
use millwright_api::{MachineConfigPool, keys};
use millwright_reconcile::{ObjectRef, Operation};

use super::builder::Builder;
use super::disruption::is_disruptive;
use super::gates::{self, Closed};
use super::node_edits::{revert_desired_config, set_desired_config, set_taint};
use super::policy::{Policy, sentence};
use super::restart::Restarts;
use super::roster::NextRoster;
use super::slots::{Claim, Slots};
use super::target::State;
use super::window::WindowCheck;
use super::{PoolEdit, canary, failures, kubernetes, new_machines, overtake};
use crate::Node;
use crate::disruption::{Stage, holds_slot, is_changing, is_updating};
pub(super) use crate::disruption::{budget, has_begun};

/// Why no further node of a pool is started, whatever the budget.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Hold {
    Paused,
    Deleting,
    /// The inputs are settling, and until when if that is worth reporting.
    Settling(Option<Timestamp>),
    /// Versions are being looked up, as this says.
    Resolving(String),
    /// A gate keeps every node from starting, as this says.
    Gate(String),
    /// A node has gone back from the target by itself.
    RolledBack,
    /// The target has failed in another way, or that node is gone.
    Failed,
    /// The pool has no target, or the cluster does not have the config that it names.
    NoTarget,
    /// A reason and a message for a setting that makes no sense.
    Invalid(&'static str, String),
    /// The next node cannot be put on the pool's roster, for this reason.
    WriteFailed(String),
    /// The canaries are soaking until then.
    Soak(Timestamp),
    /// The next maintenance window opens then.
    Window(Timestamp),
    /// All are updated but those that are held or in maintenance.
    Excluded,
}

/// The nodes that are to get one config: the pool's target, or one that [overtakes](overtake) it.
pub(super) struct Group<'a> {
    pub(super) config: &'a str,
    pub(super) nodes: Vec<&'a Node>,
    /// Whether the pool has run the config before, so that to take it is to go back.
    pub(super) is_trusted: bool,
    pub(super) has_failed: bool,
}

/// How a pool's rollout stands.
#[derive(Default)]
pub(super) struct Progress<'n> {
    pub(super) restarts: Restarts<'n>,
    pub(super) hold: Option<Hold>,
    pub(super) overtaking: Vec<Overtaking>,
    pub(super) urgent_lacks_a_slot: bool,
}

/// A config with the small changes alone, which goes ahead of the target.
pub(super) struct Overtaking {
    pub(super) config: String,
    pub(super) updated: usize,
    pub(super) total: usize,
    pub(super) hold: Option<Hold>,
}

/// One plan of one pool's rollout.
pub(super) struct Rollout<'a, 'b> {
    pub(super) pool: &'b MachineConfigPool,
    pub(super) policy: &'b Policy<'a>,
    pub(super) targets: &'b Targets,
    pub(super) slots: &'b mut Slots<'a>,
    pub(super) edit: &'b mut PoolEdit,
    pub(super) builder: &'b mut Builder<'a>,
}

impl Rollout<'_, '_> {
    pub(super) fn plan<'n>(mut self, all: &[&'n Node], state: &State) -> Progress<'n> {
        let (pool, snapshot) = (self.pool, self.builder.snapshot);
        let hold = self.general_hold(all, state);
        let Some(target) = pool.target() else {
            return Progress {
                hold,
                ..Progress::default()
            };
        };
        let mut members = following(all, target);
        let mut restarts = self.restarts(&members, target, hold.is_some());
        let restarting = BTreeSet::from_iter(restarts.nodes.iter().map(|node| node.name()));
        members.retain(|node| !restarting.contains(node.name()));
        let members = &members;
        let is_behind = |node: &&Node| node.desired() != target || !node.done();
        let is_busy = members.iter().any(is_behind) || !restarting.is_empty();
        let mut windows = WindowCheck::new(self.policy, target, is_busy, self.builder);
        let is_trusted = self.targets.trusts_target(pool);
        let has_failed = !is_trusted && self.targets.has_failed(target);
        let is_gated = hold.is_none()
            && !is_trusted
            && !has_failed
            && members.iter().any(|node| node.desired() != target);
        let gate = is_gated
            .then(|| gates::ask(self.policy, self.builder))
            .flatten();
        if gate == Some(Closed::Unknown) {
            // What may go ahead depends on the answer, which takes a moment.
            self.builder.is_undecided = true;
            return Progress {
                hold: Some(Hold::Settling(None)),
                ..Progress::default()
            };
        }
        for node in members {
            // An undo can bring the target to nodes that were waiting for it, whatever holds the pool.
            let is_to_come = ![target, ""].contains(&node.desired());
            if hold.is_none() || node.desired() == target {
                set_taint(node, is_to_come, self.builder);
            }
        }
        // A MachineConfig's files may need the disks that it brings, so then only credentials go ahead.
        let is_rendered = matches!(state, State::Current(_))
            && !pool.is_pinned()
            && !members
                .iter()
                .any(|node| new_machines::holds(node, target, snapshot));
        let mut ahead = overtake::Ahead::default();
        if hold.is_none() {
            // One that is out of service goes back whole, and at once.
            let serving = members
                .iter()
                .filter(|node| !is_trusted || node.unhealthy.is_none());
            let serving = Vec::from_iter(serving.copied());
            let obstacles = overtake::Obstacles {
                targets: self.targets,
                is_rendered,
                has_failed: has_failed || gate.is_some(),
                is_full: self.slots.is_filled_by_cordons(),
            };
            ahead = overtake::groups(pool, &serving, obstacles, &mut windows, self.builder);
        }
        let (urgent_lacks_a_slot, ahead) = (ahead.urgent_lacks_a_slot, ahead.groups);
        let apart = BTreeSet::from_iter(ahead.values().flatten().map(|node| node.name()));
        let rest = members.iter().filter(|node| !apart.contains(node.name()));
        let group = self.group(target, rest.copied().collect(), is_trusted);
        let mut roster = NextRoster::new(all, self.slots, snapshot);
        let mut progress = Progress {
            hold: self.plan_group(&group, hold.clone(), &mut windows, &mut roster),
            urgent_lacks_a_slot,
            ..Progress::default()
        };
        self.restart(&mut restarts, hold, &mut roster);
        if matches!(
            progress.hold,
            Some(Hold::Window(_) | Hold::Failed | Hold::RolledBack)
        ) || self.slots.is_filled_by_cordons()
        {
            // What went ahead earlier must not pass for the urgent config, or for an undo.
            let finished = overtake::finished(pool, &group.nodes, &self.slots.roster);
            let finished = finished.filter(|_| !urgent_lacks_a_slot && !pool.is_pinned());
            progress.overtaking.extend(finished);
        }
        for (config, nodes) in &ahead {
            let group = self.group(config, nodes.clone(), false);
            let hold = snapshot
                .configs
                .get(config)
                .is_none()
                .then_some(Hold::NoTarget);
            let mut windows = WindowCheck::new(&Policy::default(), config, false, self.builder);
            let runs_it = |node: &&&Node| node.done() && node.current() == config;
            progress.overtaking.push(Overtaking {
                hold: self.plan_group(&group, hold, &mut windows, &mut roster),
                config: config.clone(),
                updated: nodes.iter().filter(runs_it).count(),
                total: nodes.len(),
            });
        }
        for node in all {
            if node.is_excluded() || node.is_being_removed() {
                self.leave_alone(node, is_trusted);
            }
            let config = node.get(keys::CANARY);
            let is_soaking = node.is_canary()
                && (config == target
                    || ahead.contains_key(config)
                    || restarting.contains(node.name()));
            if !config.is_empty() && !is_soaking {
                let annotations = &mut self.builder.edit(node).annotations;
                annotations.entry(keys::CANARY).or_insert(None);
            }
        }
        if !self.builder.is_undecided || roster.lacks_a_node {
            roster.store(self.slots, is_trusted && !is_busy, snapshot, self.edit);
        }
        Progress {
            restarts,
            ..progress
        }
    }

    /// Takes back the update of a node that is held, in maintenance or being removed, unless its disk may have
    /// changed. One that has rolled back says so until the pool has that on record.
    fn leave_alone(&mut self, node: &Node, is_trusted: bool) {
        set_taint(node, false, self.builder);
        let is_evidence =
            node.rolled_back() && !is_trusted && !Targets::of(self.pool).has_failed(node.desired());
        if is_updating(node) && !is_changing(node) && !is_evidence {
            revert_desired_config(node, self.builder);
        }
    }

    pub(super) fn group<'g>(
        &self,
        config: &'g str,
        nodes: Vec<&'g Node>,
        is_trusted: bool,
    ) -> Group<'g> {
        Group {
            has_failed: !is_trusted && self.targets.has_failed(config),
            config,
            nodes,
            is_trusted,
        }
    }

    /// What keeps every node of the pool from starting.
    fn general_hold(&self, members: &[&Node], state: &State) -> Option<Hold> {
        let (pool, configs) = (self.pool, &self.builder.snapshot.configs);
        Some(
            match (budget(pool, members.len()), &self.policy.fault, state) {
                (Err(error), ..) => Hold::Invalid("InvalidMaxUnavailable", sentence(&error)),
                (_, Some(fault), _) => Hold::Invalid("InvalidRolloutPolicy", fault.clone()),
                _ if pool.spec.paused == Some(true) => Hold::Paused,
                _ if pool.metadata.deletion_timestamp.is_some() => Hold::Deleting,
                (.., State::Settling(until)) => Hold::Settling(*until),
                (.., State::Resolving(what)) => Hold::Resolving(what.clone()),
                _ if pool.target().and_then(|name| configs.get(name)).is_none() => Hold::NoTarget,
                _ => return None,
            },
        )
    }

    pub(super) fn plan_group(
        &mut self,
        group: &Group,
        hold: Option<Hold>,
        windows: &mut WindowCheck,
        roster: &mut NextRoster,
    ) -> Option<Hold> {
        let config = group.config;
        self.call_off(group, windows);
        let has_rolled_back = |node: &&Node| node.desired() == config && node.rolled_back();
        let has_rolled_back = group.nodes.iter().any(has_rolled_back);
        if hold.is_some() {
            return hold;
        }
        let canary = canary::plan(self.pool, group, self.policy, self.edit, self.builder);
        if group.has_failed {
            return Some(if has_rolled_back {
                Hold::RolledBack
            } else {
                Hold::Failed
            });
        }
        let snapshot = self.builder.snapshot;
        let starting = group.nodes.iter().filter(|node| snapshot.is_starting(node));
        let mut allowance = canary
            .as_ref()
            .map_or(usize::MAX, |canary| canary.allowance);
        allowance = allowance.saturating_sub(starting.count());
        let (mut queue, mut held) = self.partition(group, windows);
        queue.retain(|node| !new_machines::holds(node, config, snapshot));
        held.retain(|node| {
            !new_machines::holds(node, config, snapshot) || node.desired() == config
        });
        let others_waiting = queue.iter().any(|node| node.get(keys::SKIPPED) != config);
        for node in self.turning(group, &held, others_waiting, &mut allowance, windows) {
            if !kubernetes::holds(node, config, self.builder) {
                self.start(node, group, canary.is_some());
            }
        }
        if has_rolled_back {
            return Some(Hold::RolledBack);
        }
        queue.retain(|node| !windows.bars(node));
        let is_soaking = canary.as_ref().is_some_and(|canary| canary.ends.is_some());
        let gate = self.hold_at_gate(group, is_soaking, &mut queue);
        let is_waiting = self.slots.free() > 0;
        let (mut next, mut is_unlisted) = (Vec::new(), false);
        for node in queue {
            if allowance == 0 || !self.has_room(node, config, windows) {
                next.push(node);
                continue;
            }
            allowance -= 1;
            self.slots.take(node, Claim::Started, "is being updated");
            is_unlisted |= !roster.require(config, node, self.slots);
            if !is_unlisted {
                self.start(node, group, canary.is_some());
            } else if self.builder.error(&node.write_subject()).is_none() {
                // It starts in a moment, so a taint would be a write for nothing. A write that has
                // failed stays wanted, or its delay would be forgotten.
                self.builder.edit(node).taints = None;
            }
        }
        next.truncate(allowance);
        roster.look_ahead(config, &next, self.slots.limit());
        let write = ObjectRef::of(self.pool).subject(Operation::Write);
        let error = self.builder.error(&write).filter(|_| is_unlisted);
        let window = windows.barred_until().filter(|_| is_waiting);
        (error.map(|error| Hold::WriteFailed(error.to_string())))
            .or(gate.map(Hold::Gate))
            .or(canary.and_then(|canary| canary.ends).map(Hold::Soak))
            .or(window.map(Hold::Window))
    }

    /// Takes the nodes that Prometheus holds out of the queue, and returns why. It holds no way
    /// back, and no change of credentials alone.
    fn hold_at_gate(
        &mut self,
        group: &Group,
        is_soaking: bool,
        queue: &mut Vec<&Node>,
    ) -> Option<String> {
        let snapshot = self.builder.snapshot;
        let passes = |node: &&Node| {
            failures::are_alike(node.current(), group.config, snapshot)
                || super::restart::is_over(node, group.config, snapshot)
        };
        let has_gates = self.policy.gates().any(|gate| gate.prometheus.is_some());
        let is_asked = has_gates && !group.is_trusted && (is_soaking || !queue.iter().all(passes));
        let closed = is_asked.then(|| gates::ask(self.policy, self.builder))??;
        queue.retain(passes);
        self.builder.is_undecided |= closed == Closed::Unknown;
        match closed {
            Closed::Because(why) => Some(why),
            Closed::Unknown => None,
        }
    }

    /// Whether the budget, the quorum and its own needs let the node start. Credentials cost the quorum nothing.
    fn has_room(&mut self, node: &Node, config: &str, windows: &mut WindowCheck) -> bool {
        let has_slot = (self.slots.free() > 0 && self.slots.claim_of(node).is_none())
            || (self.slots.free_without_drain() > 0 && !windows.is_disruptive(node));
        let snapshot = self.builder.snapshot;
        has_slot
            && !kubernetes::holds(node, config, self.builder)
            && (self.policy.gates().all(|gate| gate.pods.is_none())
                || !windows.is_disruptive(node)
                || gates::may_start(node, self.policy, self.builder))
            && (self.builder.quorum.take(node, Stage::Claim)
                || (failures::are_alike(node.current(), config, snapshot)
                    && !windows.is_disruptive(node)
                    && self.builder.quorum.refused.remove(node.name()).is_some()))
            && (!self.builder.undrained.contains(&node.name())
                || !windows.is_disruptive(node)
                || super::undrained::may_start(node, config, self.policy, self.builder))
    }

    fn start(&mut self, node: &Node, group: &Group, is_canary: bool) {
        set_desired_config(node, group.config, self.builder);
        if is_canary {
            self.builder.edit(node).set(keys::CANARY, group.config);
        }
    }

    /// Takes back the updates that have not begun, if their window has closed or their config has
    /// failed. That holds whatever else holds the pool.
    fn call_off(&mut self, group: &Group, windows: &mut WindowCheck) {
        let (nodes, stored) = (group.nodes.iter(), Targets::of(self.pool));
        for node in nodes.filter(|node| can_turn(node) && !has_begun(node)) {
            // A node that is called off forgets that it rolled back, so the pool must know first.
            let is_news =
                self.targets.has_failed(node.desired()) && !stored.has_failed(node.desired());
            let has_failed = (node.desired() == group.config || is_news) && node.failed();
            let is_barred = self.is_barred(node, group, windows) && !self.is_harmless(node);
            let is_bad = self.targets.has_failed(node.desired()) && !node.failed();
            if !has_failed
                && (is_barred || (is_bad && !(group.is_trusted && node.desired() == group.config)))
            {
                revert_desired_config(node, self.builder);
            }
        }
    }

    /// Whether a window keeps the node from the config. One that is out of service may go back.
    fn is_barred(&self, node: &Node, group: &Group, windows: &mut WindowCheck) -> bool {
        windows.is_held(node)
            || (!(group.is_trusted && node.unhealthy.is_some()) && windows.bars(node))
    }

    /// Whether the update that the node is on takes it out of service at no point.
    fn is_harmless(&self, node: &Node) -> bool {
        let snapshot = self.builder.snapshot;
        !node.failed() && is_disruptive(node.current(), node.desired(), snapshot) == Some(false)
    }

    /// The nodes that wait for a slot, in their order, and those that hold one.
    fn partition<'g>(
        &mut self,
        group: &Group<'g>,
        windows: &mut WindowCheck,
    ) -> (Vec<&'g Node>, Vec<&'g Node>) {
        let (mut queue, mut held) = (Vec::new(), Vec::new());
        for node in &group.nodes {
            let claim = self.slots.claim_of(node);
            if claim == Some(Claim::Idle) && has_failed_in_service(node, group.config) {
                self.slots.release(node);
                revert_desired_config(node, self.builder);
            } else if claim.is_some() && !self.passes_its_cordon(node, group, windows) {
                held.extend(
                    (holds_slot(node) && !self.builder.snapshot.is_starting(node)).then_some(*node),
                );
                continue;
            }
            if node.desired() != group.config && !node.is_retirement_requested() {
                queue.push(*node);
            }
        }
        sort(&mut queue, group.config, self.policy, self.builder);
        (queue, held)
    }

    /// Whether a node that somebody has cordoned takes the config all the same, as it needs no drain.
    fn passes_its_cordon(&self, node: &Node, group: &Group, windows: &mut WindowCheck) -> bool {
        self.slots.is_only_cordoned(node)
            && node.desired() != group.config
            && node.unhealthy.is_none()
            && !node.is_retiring()
            && !node.is_out_for_maintenance()
            && !windows.is_disruptive(node)
    }

    /// Those of the nodes with a slot that are to get the config. The others that can turn are
    /// called off, unless they have it.
    fn turning<'g>(
        &mut self,
        group: &Group,
        held: &[&'g Node],
        others_waiting: bool,
        allowance: &mut usize,
        windows: &mut WindowCheck,
    ) -> Vec<&'g Node> {
        let (config, mut turning) = (group.config, Vec::new());
        let idle = held.iter().filter(|node| is_idle(node, config)).count();
        let mut spare = (self.slots.limit() + idle).saturating_sub(self.slots.held());
        for node in held {
            if !can_turn(node) {
                // On the way back, a node that is out of service needs no slot.
                let is_stranded = node.done() && node.unhealthy.is_some() && !node.is_retiring();
                if group.is_trusted
                    && is_stranded
                    && node.desired() != config
                    && !windows.is_held(node)
                {
                    turning.push(*node);
                } else if self.leaves_gate(node, group, *allowance, windows) {
                    *allowance = allowance.saturating_sub(1);
                    turning.push(*node);
                } else if self.returns_with(node, group, *allowance, windows) {
                    *allowance -= 1;
                    turning.push(*node);
                }
                continue;
            }
            if is_idle(node, config) {
                let Some(fewer) = spare.checked_sub(1) else {
                    continue;
                };
                spare = fewer;
            }
            let in_hand = has_begun(node) || node.current() == config;
            // One that was called off as it asked for its drain may be cordoned for a moment.
            let is_called_off = !is_updating(node) && !node.failed() && node.kubelet_ready();
            let lacks_a_slot = self.slots.is_filled_by_cordons()
                && (node.in_service() || self.slots.is_passing(node) || is_called_off)
                && windows.is_disruptive(node);
            if node.desired() == config {
                let policy = self.policy;
                if !in_hand
                    && others_waiting
                    && policy.drain_ends_in(AfterDeadline::Skip, node, self.builder)
                {
                    revert_desired_config(node, self.builder);
                    self.builder.edit(node).set(keys::SKIPPED, config);
                } else if !in_hand && lacks_a_slot && node.in_service() && !node.failed() {
                    // It would wait for as long as the cordons last, and no key could reach it.
                    revert_desired_config(node, self.builder);
                }
                continue;
            }
            let is_barred = !in_hand && (lacks_a_slot || self.is_barred(node, group, windows));
            if (in_hand || (*allowance > 0 && node.get(keys::SKIPPED) != config && !is_barred))
                && (!is_idle(node, config) || self.builder.quorum.take(node, Stage::Claim))
            {
                *allowance = allowance.saturating_sub(1);
                turning.push(*node);
            } else if !(is_barred && self.is_harmless(node)) {
                revert_desired_config(node, self.builder);
            }
        }
        turning
    }

    /// Whether the node waits for a Job after its return, and takes the config in that slot: what it
    /// runs may be why that Job does not complete.
    fn leaves_gate(
        &mut self,
        node: &Node,
        group: &Group,
        allowance: usize,
        windows: &mut WindowCheck,
    ) -> bool {
        node.is_between_gates()
            && node.get(keys::SKIPPED) != group.config
            && self.slots.refusal(node, Claim::Idle).is_none()
            && node.done()
            && node.in_service()
            && node.desired() != group.config
            && !node.is_retiring()
            && allowance > 0
            && !self.is_barred(node, group, windows)
            && self.hold_at_gate(group, false, &mut vec![node]).is_none()
            && !self.builder.is_undecided
            && self.builder.quorum.take(node, Stage::Claim)
    }

    /// Whether the node's maintenance has ended, and it is to get the config before it serves. One
    /// that the quorum needs serves first.
    fn returns_with(
        &mut self,
        node: &Node,
        group: &Group,
        allowance: usize,
        windows: &WindowCheck,
    ) -> bool {
        node.is_out_for_maintenance()
            && node.done()
            && node.desired() != group.config
            && !node.is_retiring()
            && !windows.is_held(node)
            && allowance > 0
            && self.builder.quorum.take(node, Stage::Claim)
    }
}

/// The members that a rollout is for. One that is held on the target is still evidence for it.
pub(super) fn following<'a>(members: &[&'a Node], target: &str) -> Vec<&'a Node> {
    let follows = |node: &&Node| {
        let is_left_alone = node.is_excluded() || node.is_being_removed();
        !is_left_alone || (!node.is_in_maintenance() && node.desired() == target)
    };
    members.iter().copied().filter(follows).collect()
}

/// Whether the node has failed on another config and still serves. To update it takes it out of
/// service, so it needs a slot like any other.
fn has_failed_in_service(node: &Node, target: &str) -> bool {
    node.failed()
        && node.in_service()
        && !node.wants_drain()
        && ![node.desired(), node.current()].contains(&target)
}

/// Whether the node is not done, and yet serves and is being sent nowhere, as when somebody has
/// removed one of its annotations. It may never have been given the slot that it holds.
fn is_idle(node: &Node, target: &str) -> bool {
    let stays = ["", node.desired()].contains(&node.current()) && node.desired() != target;
    stays && can_turn(node) && node.in_service() && !node.wants_drain()
}

pub(super) fn sort(nodes: &mut [&Node], target: &str, policy: &Policy, builder: &Builder) {
    let has_failures = builder.retries.has_failures();
    nodes.sort_by_cached_key(|node| {
        // The node whose start has failed is tried again, so that the pool goes on saying why.
        let certain = !has_failures || builder.error(&node.write_subject()).is_none();
        let zone = node.labels.get(keys::ZONE);
        (
            certain,
            !node.failed(),
            node.get(keys::SKIPPED) == target,
            policy.rank(node),
            zone.is_none(),
            zone,
            node.created,
        )
    });
}

/// Whether nodes wait for the target, and every slot is held by one that no update will bring back.
pub(super) fn is_blocked(pool: &MachineConfigPool, members: &[&Node]) -> bool {
    let waits = |node: &&Node| {
        !holds_slot(node) && !node.is_excluded() && pool.target() != Some(node.desired())
    };
    let has_no_update =
        |node: &&&Node| node.desired().is_empty() || (node.done() && !node.request_open());
    let resting = members.iter().filter(has_no_update);
    let held = resting
        .filter(|node| holds_slot(node) && (!node.is_held() || node.is_out_for_maintenance()));
    let held = held.count();
    budget(pool, members.len()).is_ok_and(|slots| held >= slots) && members.iter().any(waits)
}

/// Whether a node in the middle of an update can be given another config, which costs no new slot.
///
/// One that has begun to change finishes first, unless it has failed or its kubelet is down: then
/// the newer target may be the cure.
pub(super) fn can_turn(node: &Node) -> bool {
    let updating = !node.desired().is_empty() && !node.done();
    updating && (node.failed() || !has_begun(node) || !node.kubelet_ready())
}
