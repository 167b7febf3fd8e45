//! The entries of a pool's history and of a node's. None holds the contents of a file.
//!
//! The controller keeps a pool's in an annotation, and each agent its node's in a [`NodeHistory`].

use std::collections::BTreeMap;
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::stored::{self, is_default};
use crate::text::{shortened, truncated};
use crate::{MachineConfigPool, keys};

/// The most that one history holds. The oldest entries go first.
pub const MOST_BYTES: usize = 32 << 10;
/// How long a node's history is kept once its Node is gone.
pub const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
/// How many such histories are kept.
pub const MOST_DELETED: usize = 1000;
/// How many paths an entry lists.
pub const MOST_PATHS: usize = 30;
/// How many it lists for one action, or for one MachineConfig.
pub const FEW_PATHS: usize = 5;
const LONGEST_PATH: usize = 200;

/// What has changed on the node.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "millwright.dev",
    version = "v1alpha1",
    kind = "NodeHistory",
    plural = "nodehistories",
    doc = "The latest changes of one node, as its agent has recorded them. It is named after its Node, and outlives it.",
    derive = "PartialEq"
)]
pub struct NodeHistorySpec {
    /// The changes, oldest first.
    #[serde(default)]
    pub changes: Vec<Change>,
}

/// The value of [`keys::CHANGES`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolHistory {
    /// The last target that is on record.
    pub target: String,
    /// By MachineConfig that it was made from, which version of that.
    #[serde(skip_serializing_if = "is_default")]
    pub versions: BTreeMap<String, String>,
    /// The changes of the target, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<Change>,
}

/// One change of a pool or of a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Change {
    /// When it began.
    #[schemars(with = "Time")]
    pub time: Timestamp,
    /// What it is.
    #[serde(rename = "type")]
    pub type_: ChangeType,
    /// The rendered config before it.
    #[serde(skip_serializing_if = "is_default")]
    pub from: String,
    /// The rendered config after it.
    pub to: String,
    /// The MachineConfigs whose change brought it about.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub configs: Vec<Source>,
    /// The paths, units, users and fields of the OS that differ.
    #[serde(skip_serializing_if = "is_default")]
    pub paths: Vec<String>,
    /// The versions that it brings: of packages, of Kubernetes and of the OS image.
    #[serde(skip_serializing_if = "is_default")]
    pub versions: Vec<String>,
    /// What it takes, such as a reboot.
    #[serde(skip_serializing_if = "is_default")]
    pub actions: Vec<Action>,
    /// Why it was made or has failed, where the rest does not say.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: String,
    /// How it ended.
    pub outcome: Outcome,
    /// When it did.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<Time>")]
    pub ended: Option<Timestamp>,
}

/// `Adoption` is a config that the agent found on the node, as after its first boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum ChangeType {
    #[default]
    Update,
    Undo,
    Rollback,
    DriftRepair,
    Adoption,
}

/// `Withdrawn` and `RolledBack` are said of a node, and `Undone` and `Superseded` of a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Outcome {
    #[default]
    InProgress,
    Succeeded,
    Failed,
    RolledBack,
    Withdrawn,
    Undone,
    Superseded,
}

/// One thing that a node does for a change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Action {
    /// Such as `reboot` or `restart chronyd.service`.
    pub action: String,
    /// The paths that call for it.
    pub causes: Vec<String>,
}

/// A MachineConfig that has changed, and who changed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    /// Its name.
    pub name: String,
    /// `added`, `changed` or `removed`.
    pub change: String,
    /// Its part of the change's paths.
    #[serde(skip_serializing_if = "is_default")]
    pub paths: Vec<String>,
    /// The field manager that last wrote its `spec`.
    #[serde(skip_serializing_if = "is_default")]
    pub manager: String,
    /// When it did.
    #[serde(skip_serializing_if = "is_default")]
    pub written: Option<Timestamp>,
    /// The commit that it came from.
    #[serde(skip_serializing_if = "is_default")]
    pub commit: String,
    /// Its annotation `kubernetes.io/change-cause`.
    #[serde(skip_serializing_if = "is_default")]
    pub change_cause: String,
    /// The settings that the controller has generated it from.
    #[serde(skip_serializing_if = "is_default")]
    pub generated_from: String,
}

impl PoolHistory {
    /// The pool's, if it has one.
    pub fn of(pool: &MachineConfigPool) -> Option<Self> {
        stored::annotation(pool, keys::CHANGES)
    }
}

impl Change {
    /// Ends it.
    pub fn end(&mut self, outcome: Outcome, now: Timestamp) {
        (self.outcome, self.ended) = (outcome, Some(now));
    }

    /// The reason of its Event.
    pub fn reason(&self) -> String {
        match self.type_ {
            ChangeType::DriftRepair => "ConfigDriftRepaired".into(),
            ChangeType::Adoption => "ConfigAdopted".into(),
            type_ => format!("{type_:?}{:?}", self.outcome),
        }
    }

    /// Whether its Event is a warning.
    pub fn is_warning(&self) -> bool {
        matches!(self.outcome, Outcome::Failed | Outcome::RolledBack)
            || matches!(self.type_, ChangeType::Rollback | ChangeType::DriftRepair)
    }

    /// What it is and how it ended.
    pub fn headline(&self) -> String {
        let Self { from, to, .. } = self;
        let what = match self.type_ {
            ChangeType::Update => format!("update from {from} to {to}"),
            ChangeType::Undo => format!("undo from {from} to {to}"),
            ChangeType::Rollback => return format!("rollback from {from} to {to}"),
            ChangeType::DriftRepair => return format!("repaired drift from {to}"),
            ChangeType::Adoption => return format!("found on {to}"),
        };
        let outcome = match self.outcome {
            Outcome::InProgress => "in progress".into(),
            Outcome::RolledBack => "rolled back".into(),
            outcome => format!("{outcome:?}").to_lowercase(),
        };
        format!("{what}: {outcome}")
    }
}

/// All of it on one line. The paths go last, since an Event's note is cut.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = vec![self.headline()];
        parts.extend(Some(self.cause.clone()).filter(|cause| !cause.is_empty()));
        parts.extend(self.configs.iter().map(ToString::to_string));
        parts.extend(Some(self.versions.join(", ")).filter(|list| !list.is_empty()));
        parts.extend(self.actions.iter().map(|action| format!("action {action}")));
        if !self.paths.is_empty() {
            parts.push(format!("the paths are {}", self.paths.join(", ")));
        }
        f.write_str(&parts.join("; "))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, for {}", self.action, self.causes.join(", "))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MachineConfig {} {}", self.name, self.change)?;
        let details = [
            (" by ", &self.manager),
            (", generated from ", &self.generated_from),
            (", in commit ", &self.commit),
            (": ", &self.change_cause),
        ];
        let mut given = details.iter().filter(|(_, text)| !text.is_empty());
        given.try_for_each(|(words, text)| write!(f, "{words}{text}"))
    }
}

/// At most so many of the paths, none of them very long.
pub fn listed(paths: impl IntoIterator<Item: ToString>, most: usize) -> Vec<String> {
    let paths = paths.into_iter();
    truncated(
        paths.map(|path| shortened(&path.to_string(), LONGEST_PATH)),
        most,
    )
}

/// Drops the oldest changes that do not fit, but never the newest.
pub fn trim(changes: &mut Vec<Change>) {
    let mut bytes = 0;
    let fitting = changes.iter().rev().take_while(|change| {
        bytes += serde_json::json!(change).to_string().len() + 1;
        bytes <= MOST_BYTES
    });
    let surplus = changes.len().saturating_sub(fitting.count().max(1));
    changes.drain(..surplus);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_keeps_its_newest_changes_within_its_size() {
        let change = |number: usize| Change {
            to: number.to_string(),
            paths: listed(vec!["x".repeat(4096); 1000], MOST_PATHS),
            ..Change::default()
        };
        let mut changes = Vec::from_iter((0..20).map(change));
        trim(&mut changes);
        assert!(serde_json::json!(changes).to_string().len() <= MOST_BYTES);
        assert_eq!(changes, Vec::from_iter((15..20).map(change)));
    }
}
