//! The agent's planner: the next step of one node's update.
//!
//! The disk says which config the machine is on, and the Node's annotations say how far the drain
//! has come. Nothing else needs to survive, so the agent may be killed after any step.

mod report;
mod snapshot;

use jiff::Timestamp;
use millwright_api::keys;

pub use self::report::{Phase, Report};
use self::snapshot::Trouble;
pub use self::snapshot::{Machine, Outcome, Snapshot};
use crate::node::{DEGRADED, DONE, REBOOTING, UNRECONCILABLE, WORKING};
use crate::{Node, NodeEdit, Version};

/// Stands for the config of a machine that has never had one.
pub const UNCONFIGURED: &str = "unconfigured";
/// OpenShift's limit for the `reason` annotation.
const LONGEST_REASON: usize = 2000;

/// One thing for the agent to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Patch the Node.
    EditNode(Version, NodeEdit),
    /// Fetch the config of this name, and find out whether the machine can take it.
    Check(String),
    /// Put the checked config on the disk.
    Apply {
        /// Its name.
        config: String,
        /// Whether to record, in the same commit, that a reboot is owed.
        reboot: bool,
    },
    /// Reboot the machine.
    Reboot,
}

/// What to do now, and when to look again.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The next step, if it is the agent's to take.
    pub action: Option<Action>,
    /// What the MachineConfigNode is to say.
    pub report: Option<Report>,
    /// When the plan changes by the passing of time alone.
    pub wake: Option<Timestamp>,
}

/// What the agent does next.
pub fn plan(snapshot: &Snapshot, now: Timestamp) -> Plan {
    let mut turn = Turn {
        snapshot,
        now,
        plan: Plan::default(),
    };
    let node = snapshot.node();
    let phase = match node {
        _ if snapshot.machine.reboot_owed => turn.reboot(),
        None => return turn.plan,
        Some(node) if is_stranger(node, snapshot.on_disk()) => return turn.register(node),
        Some(node) if node.desired() == snapshot.on_disk() => turn.finish(node),
        Some(node) => turn.update(node),
    };
    turn.plan.report = node.and_then(|node| Report::of(node, phase));
    turn.plan
}

/// Whether the annotations are missing, or tell of another disk, as after a reinstall. To start an
/// update from there would take the node out of service without a place in the budget.
fn is_stranger(node: &Node, on_disk: &str) -> bool {
    node.desired().is_empty() || (node.done() && node.current() != on_disk)
}

struct Turn<'a> {
    snapshot: &'a Snapshot,
    now: Timestamp,
    plan: Plan,
}

impl Turn<'_> {
    fn register(mut self, node: &Node) -> Plan {
        let on_disk = self.snapshot.on_disk();
        self.edit(node, done(on_disk).set(keys::DESIRED_CONFIG, on_disk));
        self.plan
    }

    /// The disk is not on the desired config.
    fn update(&mut self, node: &Node) -> Phase {
        let config = node.desired().to_owned();
        let Some(disruptive) = self.snapshot.disruptive(&config) else {
            self.attempt(Action::Check(config));
            return Phase::Checking;
        };
        if !disruptive {
            self.attempt(Action::Apply {
                config,
                reboot: false,
            });
            return Phase::Applying;
        }
        let request = format!("drain-{config}");
        if node.get(keys::DESIRED_DRAIN) != request {
            // While an uncordon is open, the answer to the drain before it could pass for a new one.
            if node.wants_drain() || !node.request_open() {
                self.edit(node, state(WORKING, "").set(keys::DESIRED_DRAIN, request));
            }
            return Phase::Draining;
        }
        if node.request_open() {
            return Phase::Draining;
        }
        if node.rebooting() {
            self.attempt(Action::Apply {
                config,
                reboot: true,
            });
        } else {
            // This write also proves, by its precondition, that the target and the drain still stand.
            self.edit(
                node,
                state(WORKING, "").set(keys::POST_CONFIG_ACTION, REBOOTING),
            );
        }
        Phase::Applying
    }

    fn reboot(&mut self) -> Phase {
        self.attempt(Action::Reboot);
        Phase::Rebooting
    }

    /// The disk is on the desired config, whether by an update or because one was withdrawn.
    fn finish(&mut self, node: &Node) -> Phase {
        if node.wants_drain() {
            // After a quick reboot the Node still shows the last boot's Ready.
            let same_boot =
                node.boot_id.is_empty() || node.boot_id == self.snapshot.machine.boot_id;
            if node.rebooting() && !(same_boot && node.kubelet_ready()) {
                return Phase::Rebooting;
            }
            self.edit(
                node,
                state(WORKING, "").set(keys::DESIRED_DRAIN, uncordon_request(node)),
            );
        } else if !node.request_open() {
            if node.done() && !node.rebooting() {
                return Phase::Updated;
            }
            self.edit(node, &done(node.desired()));
        }
        Phase::Uncordoning
    }

    /// Takes a step on the machine or, if it has just failed, says so on the Node.
    fn attempt(&mut self, action: Action) {
        match self
            .snapshot
            .trouble
            .as_ref()
            .filter(|it| it.concerns(&action))
        {
            Some(trouble) => {
                let unreported = self
                    .snapshot
                    .node()
                    .is_some_and(|node| self.complain(node, trouble));
                if !unreported && self.reached(trouble.retry.at) {
                    self.plan.action = Some(action);
                }
            }
            None => self.plan.action = Some(action),
        }
    }

    /// Returns whether that takes a write.
    fn complain(&mut self, node: &Node, trouble: &Trouble) -> bool {
        if trouble
            .quiet_until
            .is_some_and(|until| !self.reached(until))
        {
            return false;
        }
        let reason = &trouble.retry.message;
        let reason = &reason[..reason.floor_char_boundary(LONGEST_REASON)];
        let mut edit = state(
            if trouble.refused {
                UNRECONCILABLE
            } else {
                DEGRADED
            },
            reason,
        );
        // A node that will not be changed has no reason to stay out of service.
        if trouble.refused && node.wants_drain() {
            edit.set(keys::DESIRED_DRAIN, uncordon_request(node))
                .set(keys::POST_CONFIG_ACTION, "");
        }
        self.edit(node, &edit);
        self.plan.action.is_some()
    }

    fn edit(&mut self, node: &Node, edit: &NodeEdit) {
        let held = self.snapshot.write_held_until(&node.version);
        if node.edited(edit) != *node && held.is_none_or(|until| self.reached(until)) {
            self.plan.action = Some(Action::EditNode(node.version.clone(), edit.clone()));
        }
    }

    fn reached(&mut self, time: Timestamp) -> bool {
        crate::retry::reached(time, self.now, &mut self.plan.wake)
    }
}

fn state(state: &str, reason: &str) -> NodeEdit {
    let mut edit = NodeEdit::default();
    edit.set(keys::STATE, state).set(keys::REASON, reason);
    edit
}

fn done(config: &str) -> NodeEdit {
    let mut edit = state(DONE, "");
    edit.set(keys::CURRENT_CONFIG, config)
        .set(keys::POST_CONFIG_ACTION, "");
    edit
}

/// A request counts only if it differs from the last one answered. After a cancelled drain the
/// usual one does not, so it names the abandoned config instead.
fn uncordon_request(node: &Node) -> String {
    let abandoned = node.get(keys::DESIRED_DRAIN).trim_start_matches("drain-");
    let requests =
        [node.desired(), abandoned, node.current()].map(|config| format!("uncordon-{config}"));
    requests
        .iter()
        .find(|it| *it != node.get(keys::LAST_APPLIED_DRAIN))
        .unwrap_or(&requests[0])
        .clone()
}
