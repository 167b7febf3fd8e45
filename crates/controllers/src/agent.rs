//! The agent's planner: the next step of one node's update.
//!
//! The disk says which config the machine is on and whether it counts yet, and the Node's
//! annotations say how far the drain has come. So the agent may be killed after any step.

mod action;
mod answers;
pub mod digest;
mod drift;
mod failure;
mod gauges;
mod history;
mod record;
mod report;
mod snapshot;
#[cfg(test)]
mod tests;
mod update;
mod verification;
mod watch;
mod writes;

use jiff::Timestamp;
use millwright_api::{NodeState, keys};
use millwright_reconcile::{Backoff, time};
use millwright_render::Job;

pub use self::action::{Action, Health, Outcome};
pub use self::drift::Drift;
pub use self::failure::Failure;
pub use self::gauges::gauges;
pub use self::history::settle;
pub use self::record::{
    Activation, Cost, FailedUpdate, Record, RollbackReason, Verification, Vitals, Watch,
};
pub use self::report::{Phase, Report};
use self::snapshot::FailedAction;
pub use self::snapshot::{HostState, Snapshot};

use crate::{Node, NodeEdit};

/// Stands for the config of a machine that has never had one.
pub const UNCONFIGURED: &str = "unconfigured";
/// OpenShift's limit for the `reason` annotation:
/// <https://github.com/openshift/machine-config-operator/blob/7ff337a4f/pkg/daemon/writer.go#L210>.
const MAX_REASON_BYTES: usize = 2000;

/// A failed step is tried again at least every 30 s, so that it ends by itself with its cause.
const BACKOFF: Backoff = Backoff::from_millis(250, 30_000);

/// What to do now, and when to look again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// The next step, if it is the agent's to take.
    pub action: Option<Action>,
    /// What the MachineConfigNode is to say.
    pub report: Option<Report>,
    /// Which write is being held back because something undoes it. The Node cannot be made to say so.
    pub warning: Option<String>,
    /// When the plan changes by the passing of time alone.
    pub wake: Option<Timestamp>,
}

/// What the agent does next.
pub fn plan(snapshot: &Snapshot, now: Timestamp) -> Plan {
    let mut planner = Planner {
        snapshot,
        now,
        plan: Plan::default(),
        log: String::new(),
    };
    if let Some(reason) = &snapshot.host.unreadable {
        planner.report_unreadable(reason);
        return planner.plan;
    }
    let phase = planner.advance();
    if planner.plan.action.is_none() && !snapshot.host.reboot_owed {
        planner.handle_drift();
    }
    if let Some(watch) = &snapshot.host.record.watch
        && planner.plan.action.is_none()
        && phase != Some(Phase::RollingBack)
    {
        planner.keep_watch(watch);
    }
    if planner.plan.action.is_none() {
        planner.remember_policy();
    }
    if planner.plan.action.is_none() && !snapshot.host.reboot_owed {
        planner.report_machine();
    }
    let record = &snapshot.host.record;
    let is_changing =
        snapshot.host.reboot_owed || record.verification.is_some() || !record.jobs.is_empty();
    if planner.plan.action.is_none() && !is_changing {
        planner.answer_queries();
    }
    planner.plan.report = snapshot.node().zip(phase).and_then(|(node, phase)| {
        Report::of(node, phase, planner.plan.warning.clone(), planner.log)
    });
    planner.plan
}

/// Whether the annotations are missing, or describe another disk, as after a reinstall. To start an
/// update from there would take the node out of service without a slot in the budget.
///
/// A node that has rolled back while it could not write its Node has a failure to report instead.
fn needs_registration(node: &Node, on_disk: &str, record: &Record) -> bool {
    let failure = record.failure.as_ref();
    let has_gone_back = failure.is_some_and(|failure| failure.config == node.current());
    node.desired().is_empty() || (node.done() && node.current() != on_disk && !has_gone_back)
}

struct Planner<'a> {
    snapshot: &'a Snapshot,
    now: Timestamp,
    plan: Plan,
    /// What goes with the reason on the Node.
    log: String,
}

impl Planner<'_> {
    /// What the disk says is owed comes first, and needs no cluster.
    fn advance(&mut self) -> Option<Phase> {
        let (host, on_disk) = (&self.snapshot.host, self.snapshot.on_disk());
        if host.reboot_owed && !host.record.jobs.first().is_some_and(Job::installs) {
            self.attempt(Action::Reboot);
            return Some(Phase::Rebooting);
        }
        if let Some(job) = host.record.jobs.first() {
            return Some(self.run(job));
        }
        if let Some(verification) = &host.record.verification {
            return Some(self.verify(verification));
        }
        if let Some(watch) = &host.record.watch
            && self.end_failed_watch(watch)
        {
            return Some(Phase::RollingBack);
        }
        let node = self.snapshot.node()?;
        if needs_registration(node, on_disk, &host.record) {
            let mut edit = done(on_disk);
            if let Some(inputs) = &host.inputs {
                edit.set(keys::INPUTS, inputs);
            }
            if let Some(info) = &host.info {
                edit.set(keys::NODE_INFO, info);
            }
            // A node is told no config before this report, so the controller learns it in time.
            if self.snapshot.has_control_plane_pods {
                edit.set(keys::CONTROL_PLANE_PODS, "true");
            } else if !node.get(keys::CONTROL_PLANE_PODS).is_empty() {
                edit.unset(keys::CONTROL_PLANE_PODS);
            }
            self.edit(node, edit.set(keys::DESIRED_CONFIG, on_disk));
            return None;
        }
        let is_on_desired = node.desired() == on_disk
            && !host.lacks_values
            && !(host.forced && on_disk != UNCONFIGURED);
        let is_unwanted = |config: &String| is_on_desired || config != node.desired();
        Some(if host.staged.as_ref().is_some_and(is_unwanted) {
            self.attempt(Action::Unstage);
            Phase::Checking
        } else if is_on_desired && self.report_suspicion(node) {
            Phase::Verifying
        } else if is_on_desired {
            self.finish(node)
        } else {
            self.update(node)
        })
    }

    /// A node that has nothing to do serves as well as before, and is not degraded.
    fn report_unreadable(&mut self, reason: &str) {
        match self.snapshot.node() {
            Some(node) if node.done() => {
                self.note_drift(Some(format!("cannot be repaired: {reason}")))
            }
            Some(node) => self.edit(node, &state(NodeState::Degraded, truncate_reason(reason))),
            None => {}
        }
    }

    /// Says what the machine runs, whether it needs a reboot, and whether its part of the control plane is ready. During an
    /// update, the verification sees to that.
    fn report_machine(&mut self) {
        let Some(node) = self
            .snapshot
            .node()
            .filter(|node| !node.desired().is_empty())
        else {
            return;
        };
        let (mut edit, key) = (NodeEdit::default(), keys::CONTROL_PLANE_UNREADY);
        if let Some(info) = &self.snapshot.host.info {
            edit.set(keys::NODE_INFO, info);
        }
        match (
            self.snapshot.control_plane_unready.as_deref(),
            node.get(key),
        ) {
            (None, _) | (Some(""), "") => {}
            (Some(""), _) => _ = edit.unset(key),
            (Some(value), "") if self.snapshot.host.record.verification.is_none() => {
                edit.set(key, value);
            }
            _ => {}
        }
        // The first time stays for as long as the OS asks, through any reboot.
        match (
            self.snapshot.host.reboot_required.as_deref(),
            node.get(keys::REBOOT_REQUIRED),
        ) {
            (None, _) | (Some(""), "") => {}
            (Some(""), _) => _ = edit.unset(keys::REBOOT_REQUIRED),
            (Some(value), "") => _ = edit.set(keys::REBOOT_REQUIRED, value),
            _ => {}
        }
        self.edit(node, &edit);
    }

    /// The next start may find no cluster. A failure here is not worth degrading the node for.
    fn remember_policy(&mut self) {
        let (record, policy) = (&self.snapshot.host.record, self.snapshot.policy());
        if record.policy != policy && self.snapshot.failed.is_none() {
            let record = Record {
                policy,
                ..record.clone()
            };
            self.plan.action = Some(Action::Save(record.into()));
        }
    }

    /// Takes a step on the machine or, if it has just failed, says so on the Node.
    fn attempt(&mut self, action: Action) {
        let Some(failed) = self.snapshot.failure_of(&action) else {
            self.plan.action = Some(action);
            return;
        };
        let is_untouched = failed.refused || matches!(action, Action::Stage(_) | Action::Unstage);
        if let Some(node) = self.snapshot.node() {
            self.report_failure(node, failed, is_untouched);
        }
        if self.plan.action.is_none() && self.reached(failed.retry.next) {
            self.plan.action = Some(action);
        }
    }

    fn report_failure(&mut self, node: &Node, failed: &FailedAction, release: bool) {
        if failed.quiet_until.is_some_and(|until| !self.reached(until)) {
            return;
        }
        let name = if failed.refused {
            NodeState::Unreconcilable
        } else {
            NodeState::Degraded
        };
        let mut edit = state(name, truncate_reason(&failed.retry.error.reason));
        self.log.clone_from(&failed.retry.error.log);
        if release {
            edit = update::with_uncordon(node, edit);
        }
        self.edit(node, &edit);
    }

    fn edit(&mut self, node: &Node, edit: &NodeEdit) {
        let wanted = node.edited(edit);
        if wanted == *node {
            return;
        }
        let writes = &self.snapshot.writes;
        let undone = writes.undone_until(edit, self.now);
        if undone.is_some() {
            let differs = |key: &&str| wanted.annotations.get(*key) != node.annotations.get(*key);
            let keys = Vec::from_iter(edit.annotations.keys().copied().filter(differs));
            self.plan.warning = Some(format!(
                "something, such as a mutating webhook or another controller, undoes the agent's writes of {} on node {}",
                keys.join(", "),
                node.name()
            ));
        }
        let held = undone.max(writes.requests.held_until(&edit.request(&node.version)));
        if held.is_none_or(|until| self.reached(until)) {
            self.plan.action = Some(Action::EditNode(node.version.clone(), edit.clone()));
        }
    }

    fn reached(&mut self, time: Timestamp) -> bool {
        time::reached(time, self.now, &mut self.plan.wake)
    }
}

fn state(state: NodeState, reason: &str) -> NodeEdit {
    let mut edit = NodeEdit::default();
    edit.set(keys::STATE, state.as_str())
        .set(keys::REASON, reason)
        .unset(keys::ROLLED_BACK_FROM);
    edit
}

fn done(config: &str) -> NodeEdit {
    let mut edit = state(NodeState::Done, "");
    edit.set(keys::CURRENT_CONFIG, config)
        .set(keys::POST_CONFIG_ACTION, "");
    edit
}

fn truncate_reason(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]
}
