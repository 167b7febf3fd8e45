//! All that the agent knows: its Node, its machine, and how its last steps went.

use jiff::{SignedDuration, Timestamp};
use millwright_api::{NodePolicy, change, keys};
use millwright_reconcile::time::later;
use millwright_reconcile::{Failure as Retry, Store, WatchEvent};

use super::answers::Answers;
use super::drift::{Drift, Repairs};
use super::watch::STRIKES_LAPSE;
use super::writes::Writes;
use super::{
    Action, BACKOFF, Cost, Failure, Health, Outcome, Record, UNCONFIGURED, truncate_reason,
};
use crate::Node;

/// How long a machine may take to shut down before that counts as a failure.
const SHUTDOWN: SignedDuration = SignedDuration::from_mins(10);

/// What the machine itself says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostState {
    /// The name of the config that the disk is on.
    pub config: Option<String>,
    /// The digests of that config's inputs, if it records them.
    pub inputs: Option<String>,
    /// The kernel's ID of this boot.
    pub boot_id: String,
    /// Whether the disk was changed in this boot, by an update that needs a reboot.
    pub reboot_owed: bool,
    /// What the agent has noted.
    pub record: Record,
    /// The config for which an OS deployment may be staged.
    pub staged: Option<String>,
    /// Whether the force file is there.
    pub forced: bool,
    /// Whether that config has files that are yet to be filled in or packages that are yet to be
    /// installed, as after the first boot.
    pub lacks_values: bool,
    /// How the disk differs from its config.
    pub drift: Drift,
    /// Whether an administrator has stopped repairs on this machine.
    pub forbids_repair: bool,
    /// Why the machine's state cannot be read, in which case none of the above is known.
    pub unreadable: Option<String>,
    /// The value of [`keys::NODE_INFO`], once it is known.
    pub info: Option<String>,
    /// The value of [`keys::REBOOT_REQUIRED`], if it is known. It is empty while no reboot is needed.
    pub reboot_required: Option<String>,
}

impl HostState {
    /// The name of the config that the disk is on, or what stands for none.
    pub fn on_disk(&self) -> &str {
        self.config.as_deref().unwrap_or(UNCONFIGURED)
    }

    /// How the disk differs from that config, or may, as a check reports it.
    pub fn differences(&self) -> Vec<String> {
        match (&self.unreadable, &self.drift) {
            (Some(reason), _) | (None, Drift::Stuck(reason)) => {
                vec![truncate_reason(reason).into()]
            }
            (None, Drift::At(paths)) => {
                let paths = paths.iter().map(|path| path.display());
                change::listed(paths, change::MOST_PATHS)
            }
        }
    }
}

/// A step on the machine that has not succeeded yet.
#[derive(Clone, Debug)]
pub(super) struct FailedAction {
    action: Action,
    pub(super) refused: bool,
    pub(super) retry: Retry<Failure>,
    /// Until then it is only slow, and not reported.
    pub(super) quiet_until: Option<Timestamp>,
}

/// A config that has passed the check.
#[derive(Clone, Debug)]
pub(super) struct Checked {
    config: String,
    pub(super) cost: Cost,
    /// Once it is staged, the deployments.
    pub(super) staged: Option<Option<(String, String)>>,
}

/// The latest probe of the node's health on this config.
#[derive(Clone, Debug)]
pub(super) struct Probed {
    pub(super) at: Timestamp,
    pub(super) health: Health,
    /// Since when every probe has found it healthy.
    pub(super) healthy_since: Option<Timestamp>,
    /// The policy's `rollbackDeadline` at that time.
    pub(super) allowed: SignedDuration,
    /// Whether any probe has found it healthy.
    pub(super) was_healthy: bool,
    /// How many have failed since it was last healthy for a while.
    pub(super) strikes: u8,
}

/// One node as its agent's planner sees it. Its times come from a clock that never jumps, and
/// that runs on for as long as the boot ID stays the same.
#[derive(Clone, Debug)]
pub struct Snapshot {
    nodes: Store<Node>,
    pub(super) host: HostState,
    /// Whether the machine has the API server's static pod.
    pub has_control_plane_pods: bool,
    /// The value of [`keys::CONTROL_PLANE_UNREADY`], if it is known. It is empty while all is well.
    pub control_plane_unready: Option<String>,
    checked: Option<Checked>,
    pub(super) probed: Option<Probed>,
    pub(super) repairs: Repairs,
    pub(super) answers: Answers,
    pub(super) failed: Option<FailedAction>,
    pub(super) writes: Writes,
}

impl Snapshot {
    /// A snapshot that has yet to see its Node.
    pub fn new(host: HostState) -> Self {
        Self {
            nodes: Store::default(),
            host,
            has_control_plane_pods: false,
            control_plane_unready: None,
            checked: None,
            probed: None,
            repairs: Repairs::default(),
            answers: Answers::default(),
            failed: None,
            writes: Writes::default(),
        }
    }

    /// Takes in a watch event of the agent's own Node. After `Listing` it is not known until `Listed`.
    pub fn observe(&mut self, event: WatchEvent<Node>) {
        self.nodes.observe(event);
        if let Some(desired) = self.node().map(|node| node.desired().to_owned()) {
            self.checked.take_if(|checked| checked.config != desired);
            self.writes.observe(&desired);
        }
    }

    /// Takes in how the machine is now. It is due after every action on the machine.
    pub fn observe_host(&mut self, host: HostState, now: Timestamp) {
        if host.forced != self.host.forced {
            self.checked = None;
        }
        self.repairs.observe(&host.drift, now);
        self.host = host;
    }

    /// Takes in how an action went.
    pub fn record(&mut self, action: &Action, outcome: Outcome, now: Timestamp) {
        match (action, outcome) {
            (Action::EditNode(version, edit), Outcome::Replied(outcome)) => {
                if let Some(node) = self
                    .writes
                    .record(&edit.request(version), edit, &outcome, now)
                {
                    self.observe(WatchEvent::Put(node));
                }
            }
            (Action::Repair { paths, .. }, outcome) => {
                self.repairs.note(paths, now);
                self.repairs.error = match outcome {
                    Outcome::Failed(error) | Outcome::Refused(error) => Some(error.reason),
                    _ => None,
                };
            }
            (Action::Resolve(query), Outcome::Resolved(versions)) => {
                self.answers.record(query, Ok(versions), now)
            }
            (Action::Resolve(query), Outcome::Failed(error) | Outcome::Refused(error)) => {
                self.answers.record(query, Err(error.reason), now)
            }
            (Action::Check(_), Outcome::Refused(reasons)) => self.note(action, true, reasons, now),
            // A refusal after the drain keeps the node drained. To let it go would mean evicting
            // its pods again at every attempt.
            (_, Outcome::Failed(error) | Outcome::Refused(error)) => {
                self.note(action, false, error, now)
            }
            (_, Outcome::ShuttingDown) => self.await_shutdown(now),
            (_, outcome) => self.succeed(action, outcome, now),
        }
    }

    fn succeed(&mut self, action: &Action, outcome: Outcome, now: Timestamp) {
        // A watch probes beside the next update, whose failure stands.
        if *action != Action::Probe || self.host.record.watch.is_none() {
            self.failed = None;
        }
        if *action != Action::Probe {
            self.writes.progress();
        }
        match (action, outcome) {
            (Action::Check(config), Outcome::Checked(cost)) => {
                self.checked = Some(Checked {
                    config: config.name.clone(),
                    staged: (!cost.stage).then_some(None),
                    cost,
                });
            }
            (_, Outcome::Staged(deployments)) => {
                if let Some(checked) = &mut self.checked {
                    checked.staged = Some(deployments);
                }
            }
            (_, Outcome::Probed(health)) => {
                let earlier = self.probed.take();
                let (was_healthy, strikes, since) = earlier.map_or((false, 0, None), |probed| {
                    (probed.was_healthy, probed.strikes, probed.healthy_since)
                });
                let healthy_since = health.is_healthy().then(|| since.unwrap_or(now));
                self.probed = Some(Probed {
                    at: now,
                    healthy_since,
                    was_healthy: was_healthy || health.is_healthy(),
                    strikes: match healthy_since {
                        _ if self.host.record.watch.is_none() => 0,
                        None => strikes.saturating_add(1),
                        Some(since) if was_healthy && now < later(since, STRIKES_LAPSE) => strikes,
                        Some(_) => 0,
                    },
                    health,
                    allowed: self.policy().deadline(),
                });
            }
            (Action::Apply { .. } | Action::Restore { .. }, _) => {
                (self.checked, self.probed, self.repairs) = Default::default();
            }
            _ => {}
        }
    }

    fn await_shutdown(&mut self, now: Timestamp) {
        let deadline = later(now, SHUTDOWN);
        let message = format!("the machine is still up {SHUTDOWN:#} after it was told to reboot");
        let mut retry = Retry::after(None, &(), message.into(), BACKOFF, now);
        retry.next = deadline;
        self.failed = Some(FailedAction {
            action: Action::Reboot,
            refused: false,

            retry,
            quiet_until: Some(deadline),
        });
    }

    fn note(&mut self, action: &Action, refused: bool, failure: Failure, now: Timestamp) {
        let earlier = self.failure_of(action).map(|failed| &failed.retry);
        self.failed = Some(FailedAction {
            retry: Retry::after(earlier, &(), failure, BACKOFF, now),
            action: action.clone(),
            refused,
            quiet_until: None,
        });
    }

    /// How the machine was when it was last looked at.
    pub fn host(&self) -> &HostState {
        &self.host
    }

    /// The agent's Node, once it is known to exist.
    pub fn node(&self) -> Option<&Node> {
        self.nodes
            .iter()
            .next()
            .filter(|_| self.nodes.is_complete())
    }

    /// The pool's policy: the one on the Node or, if that cannot be read, the last one seen.
    pub fn policy(&self) -> NodePolicy {
        let annotated = self.node().and_then(|node| policy_of(node).ok());
        annotated.unwrap_or_else(|| self.host.record.policy.clone())
    }

    pub(super) fn on_disk(&self) -> &str {
        self.host.on_disk()
    }

    pub(super) fn checked(&self, config: &str) -> Option<&Checked> {
        self.checked
            .as_ref()
            .filter(|checked| checked.config == config)
    }

    /// Records may hold the time, so all attempts to save one count as the same step.
    pub(super) fn failure_of(&self, action: &Action) -> Option<&FailedAction> {
        self.failed
            .as_ref()
            .filter(|failed| match (&failed.action, action) {
                (Action::Save(_), Action::Save(_)) => true,
                (failed, action) => failed == action,
            })
    }
}

pub(super) fn policy_of(node: &Node) -> serde_json::Result<NodePolicy> {
    match node.get(keys::NODE_POLICY) {
        "" => Ok(NodePolicy::default()),
        json => serde_json::from_str(json),
    }
}
