//! The record of a launch. It is stored on the Machine before the cloud is asked, so a Machine
//! without one has launched nothing.
//!
//! A cloud may bind a token to a request that it refused. So a record that is withdrawn leaves the
//! number of the next round behind, and each round has a token of its own.

use jiff::Timestamp;
use millwright_api::machine::{Machine, keys};
use millwright_provider::Account;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::objects::{annotation, uid};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LaunchRecord {
    version: u8,
    /// The Machine's UID, which also tells a record from one that was copied with a manifest.
    token: String,
    /// It rises whenever a token is known to have launched nothing.
    #[serde(default, skip_serializing_if = "is_first")]
    round: i64,
    /// Where the instance is, whatever becomes of the spec.
    pub(crate) account: Account,
    /// The generation of the spec that was launched.
    pub(crate) generation: Option<i64>,
    /// What was launched in the place of that spec.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) fallback: Option<Fallback>,
    /// The first attempt that may have launched something.
    pub(crate) first_attempt: Timestamp,
    pub(crate) last_attempt: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) instance: Option<String>,
    /// Whether a search has ever returned the instance.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) seen: bool,
}

/// An entry of the Machine's list of fallbacks. It is copied, since the list can be edited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Fallback {
    /// Its place in the list, from 1.
    pub(super) number: usize,
    pub(super) fields: Map<String, Value>,
    /// Why the choices before it were passed over: as one word, and in the cloud's words.
    pub(super) reason: String,
    pub(super) refusals: String,
}

/// What is left of a withdrawn record.
#[derive(Serialize, Deserialize)]
struct Withdrawn {
    version: u8,
    round: i64,
    /// The record, if its token is to be used again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    repeat: Option<LaunchRecord>,
}

impl Withdrawn {
    fn of(machine: &Machine) -> Option<Self> {
        serde_json::from_str(annotation(&machine.metadata, keys::LAUNCH)?).ok()
    }
}

fn is_first(round: &i64) -> bool {
    *round == 0
}

/// Whether this is the token of any round of the Machine with this UID.
pub(crate) fn is_token_of(token: &str, uid: &str) -> bool {
    token.split('.').next() == Some(uid)
}

impl LaunchRecord {
    const VERSION: u8 = 1;

    pub(crate) fn new(machine: &Machine, account: Account, now: Timestamp) -> Self {
        Self {
            round: Withdrawn::of(machine).map_or(0, |withdrawn| withdrawn.round),
            version: Self::VERSION,
            token: uid(&machine.metadata).into(),
            account,
            generation: machine.metadata.generation,
            fallback: None,
            first_attempt: now,
            last_attempt: now,
            instance: None,
            seen: false,
        }
    }

    pub(crate) fn of(machine: &Machine) -> Option<Self> {
        let record: Self =
            serde_json::from_str(annotation(&machine.metadata, keys::LAUNCH)?).ok()?;
        (record.version == Self::VERSION && record.token == uid(&machine.metadata))
            .then_some(record)
    }

    /// The record whose token the next launch has, and whose choice it must therefore have too.
    pub(super) fn to_repeat(machine: &Machine) -> Option<Self> {
        Self::of(machine).or_else(|| {
            Withdrawn::of(machine)?.repeat.filter(|record| {
                record.token == uid(&machine.metadata)
                    && record.generation == machine.metadata.generation
            })
        })
    }

    /// The token that the cloud is given.
    pub(crate) fn client_token(&self) -> String {
        match self.round {
            0 => self.token.clone(),
            round => format!("{}.{round}", self.token),
        }
    }

    /// The annotation once this record is withdrawn.
    pub(crate) fn withdrawn(&self, changes_token: bool) -> String {
        // Counting from the time skips the rounds of a Machine that has lost its annotation.
        let next = self
            .round
            .saturating_add(1)
            .max(self.last_attempt.as_second());
        let round = if changes_token { next } else { self.round };
        json!(Withdrawn {
            version: Self::VERSION,
            round,
            repeat: (!changes_token).then(|| self.clone()),
        })
        .to_string()
    }

    pub(crate) fn text(&self) -> String {
        json!(self).to_string()
    }
}
