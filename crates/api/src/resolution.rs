//! How a pool learns the versions that its configs leave open. The controller asks a node, whose
//! tools know its repositories and registries, and keeps the answer on the pool. That is rendered
//! into the target, so every node gets the same.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::packages::Versions;
use crate::stored::{self, is_default};
use crate::{MachineConfigPool, keys};

/// By [platform](crate::node_info::NodeInfo::platform).
pub type PlatformVersions = BTreeMap<String, Versions>;

/// The value of [`keys::RESOLVED`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resolved {
    /// The versions for the latest sets of declared packages, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub packages: Vec<Lock>,
    /// The versions that security updates have brought. No node is to have an older one.
    #[serde(skip_serializing_if = "is_default")]
    pub updates: PlatformVersions,
    /// The token of the query by which those were last looked for.
    #[serde(skip_serializing_if = "is_default")]
    pub updated: String,
    /// The `osImageURL` that is followed, and its digest in hex.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<(String, String)>,
    /// What could not be looked up, and why. The pool goes on with what it has.
    #[serde(skip_serializing_if = "is_default")]
    pub problems: BTreeMap<String, String>,
}

/// The versions of some declared packages, and of what they need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    /// The digest of what was declared.
    pub declared: String,
    /// The pool's [`keys::REFRESH`] at the time.
    #[serde(skip_serializing_if = "is_default")]
    pub token: String,
    /// The versions.
    pub versions: PlatformVersions,
}

impl Resolved {
    /// What the pool has on record.
    pub fn of(pool: &MachineConfigPool) -> Self {
        stored::annotation(pool, keys::RESOLVED).unwrap_or_default()
    }

    /// A sentence on each of its problems.
    pub fn sentences(&self) -> impl Iterator<Item = String> {
        self.problems
            .iter()
            .map(|(what, why)| format!("{what} cannot be looked up: {why}"))
    }
}

/// An item of [`keys::VERSION_QUERIES`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    /// What is asked.
    pub subject: QuerySubject,
    /// With another, the same is asked anew.
    pub token: String,
    /// When it was first asked.
    pub since: Timestamp,
}

/// What a node can be asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum QuerySubject {
    /// Which versions it would install for this rendered config.
    Packages(String),
    /// Which security updates it lacks.
    SecurityUpdates,
    /// Which digest this `osImageURL` has. The node keeps its answer current.
    Image(String),
}

/// An item of [`keys::VERSION_ANSWERS`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// What was asked.
    pub query: Query,
    /// The versions, or why there are none. An image's digest is under [`Self::DIGEST`].
    pub result: Result<Versions, String>,
}

impl Answer {
    /// The name under which an image's digest is.
    pub const DIGEST: &str = "sha256";
}
