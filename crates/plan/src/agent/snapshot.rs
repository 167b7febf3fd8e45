//! All that the agent knows: its Node, its machine, and how its last steps went.

use jiff::{SignedDuration, Timestamp};

use super::{Action, UNCONFIGURED};
use crate::retry::{Retry, later};
use crate::{Cache, Node, Update, Version};

/// A failed step is tried again at least this often, so that it ends by itself with its cause.
const LONGEST_DELAY: SignedDuration = SignedDuration::from_secs(30);
/// How long a machine may take to shut down before that counts as a failure.
const SHUTDOWN: SignedDuration = SignedDuration::from_mins(10);

/// What the machine itself says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    /// The name of the config that the disk is on.
    pub config: Option<String>,
    /// The kernel's ID of this boot.
    pub boot_id: String,
    /// Whether the disk was changed in this boot, by an update that needs a reboot.
    pub reboot_owed: bool,
}

/// How an action went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// The Node is written, and this is it now.
    Stored(Box<Node>),
    /// The Node had changed, and nothing was written.
    Stale,
    /// The machine can take the config.
    Checked {
        /// Whether that takes a drain and a reboot.
        disruptive: bool,
    },
    /// The config is on the disk, and this is the machine now.
    Applied(Machine),
    /// The machine has been told to reboot.
    ShuttingDown,
    /// The machine cannot take the config, for these reasons.
    Refused(String),
    /// The step failed, and nothing was changed.
    Failed(String),
}

/// A step on the machine that has not succeeded yet.
#[derive(Clone, Debug)]
pub(super) struct Trouble {
    action: Action,
    pub(super) refused: bool,
    pub(super) retry: Retry,
    /// Until then it is only slow, and not reported.
    pub(super) quiet_until: Option<Timestamp>,
}

impl Trouble {
    pub(super) fn concerns(&self, action: &Action) -> bool {
        self.action == *action
    }
}

/// One node as its agent's planner sees it.
#[derive(Clone, Debug)]
pub struct Snapshot {
    nodes: Cache<Node>,
    pub(super) machine: Machine,
    /// The config that passed the check, and whether it is disruptive.
    checked: Option<(String, bool)>,
    pub(super) trouble: Option<Trouble>,
    /// The version that a write of the Node failed on.
    failed_write: Option<(Version, Retry)>,
}

impl Snapshot {
    /// A snapshot that has yet to see its Node.
    pub fn new(machine: Machine) -> Self {
        Self {
            nodes: Cache::default(),
            machine,
            checked: None,
            trouble: None,
            failed_write: None,
        }
    }

    /// Takes in news of the agent's own Node.
    pub fn observe(&mut self, update: Update<Node>) {
        self.nodes.observe(update);
    }

    /// Takes in how an action went.
    pub fn record(&mut self, action: &Action, outcome: Outcome, now: Timestamp) {
        match (action, outcome) {
            (_, Outcome::Stored(node)) => {
                self.failed_write = None;
                self.observe(Update::Put(*node));
            }
            (Action::EditNode(version, _), _) => {
                let earlier = self.failed_write.as_ref().map(|(_, retry)| retry);
                self.failed_write = Some((
                    version.clone(),
                    Retry::after(earlier, String::new(), LONGEST_DELAY, now),
                ));
            }
            (Action::Check(config), Outcome::Checked { disruptive }) => {
                (self.checked, self.trouble) = (Some((config.clone(), disruptive)), None);
            }
            (_, Outcome::Applied(machine)) => {
                (self.machine, self.checked, self.trouble) = (machine, None, None)
            }
            (Action::Check(_), Outcome::Refused(reasons)) => {
                self.note(action.clone(), true, reasons, now)
            }
            // A refusal after the drain keeps the node drained. To let it go would mean evicting
            // its pods again at every attempt.
            (_, Outcome::Failed(error) | Outcome::Refused(error)) => {
                self.note(action.clone(), false, error, now)
            }
            (_, Outcome::Stale | Outcome::Checked { .. }) => {}
            (_, Outcome::ShuttingDown) => {
                let deadline = later(now, SHUTDOWN);
                let mut retry = Retry::after(
                    None,
                    format!("the machine is still up {SHUTDOWN:#} after it was told to reboot"),
                    SHUTDOWN,
                    now,
                );
                retry.at = deadline;
                self.trouble = Some(Trouble {
                    action: action.clone(),
                    refused: false,
                    retry,
                    quiet_until: Some(deadline),
                });
            }
        }
    }

    fn note(&mut self, action: Action, refused: bool, message: String, now: Timestamp) {
        let earlier = self
            .trouble
            .as_ref()
            .filter(|it| it.concerns(&action))
            .map(|it| &it.retry);
        let retry = Retry::after(earlier, message, LONGEST_DELAY, now);
        self.trouble = Some(Trouble {
            action,
            refused,
            retry,
            quiet_until: None,
        });
    }

    /// The agent's Node, once it is known to exist.
    pub fn node(&self) -> Option<&Node> {
        self.nodes
            .iter()
            .next()
            .filter(|_| self.nodes.is_complete())
    }

    pub(super) fn on_disk(&self) -> &str {
        self.machine.config.as_deref().unwrap_or(UNCONFIGURED)
    }

    /// Whether this config is disruptive, if it has passed the check.
    pub(super) fn disruptive(&self, config: &str) -> Option<bool> {
        self.checked
            .as_ref()
            .filter(|(name, _)| name == config)
            .map(|(_, disruptive)| *disruptive)
    }

    pub(super) fn write_held_until(&self, version: &Version) -> Option<Timestamp> {
        self.failed_write
            .as_ref()
            .filter(|(failed, _)| failed == version)
            .map(|(_, retry)| retry.at)
    }
}
