//! The record of a launch. It is stored on the Machine before the cloud is asked, so a Machine
//! without one has launched nothing.

use jiff::Timestamp;
use millwright_api::machine::{Machine, keys};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::objects::{annotation, uid};
use crate::cloud::Account;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    version: u8,
    /// The Machine's UID, which also tells a record from one that was copied with a manifest.
    token: String,
    /// Where the instance is, whatever becomes of the spec.
    pub(super) account: Account,
    /// The generation of the spec that was ordered.
    pub(super) generation: Option<i64>,
    /// The first attempt that may have launched something.
    pub(super) first_attempt: Timestamp,
    pub(super) last_attempt: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) instance: Option<String>,
    /// Whether a search has ever returned the instance.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) seen: bool,
}

impl Record {
    const VERSION: u8 = 1;

    pub(super) fn new(machine: &Machine, account: Account, now: Timestamp) -> Self {
        Self {
            version: Self::VERSION,
            token: uid(&machine.metadata).into(),
            account,
            generation: machine.metadata.generation,
            first_attempt: now,
            last_attempt: now,
            instance: None,
            seen: false,
        }
    }

    pub(super) fn of(machine: &Machine) -> Option<Self> {
        let record: Self =
            serde_json::from_str(annotation(&machine.metadata, keys::LAUNCH)?).ok()?;
        (record.version == Self::VERSION && record.token == uid(&machine.metadata))
            .then_some(record)
    }

    pub(super) fn text(&self) -> String {
        json!(self).to_string()
    }
}
