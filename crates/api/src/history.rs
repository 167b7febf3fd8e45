//! A pool's earlier targets, and the pin that holds it on one. Both are annotations of the pool.

use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::targets::Targets;
use crate::{MachineConfigPool, keys, stored};

/// How many of its latest rendered configs a pool keeps.
pub const KEPT: usize = 5;

/// A config that was a pool's target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    /// The rendered config.
    pub config: String,
    /// When it last became the target, if millwright saw that.
    pub since: Option<Timestamp>,
    /// Whether it was undone, or replaced before every node ran it. No undo goes back to it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub abandoned: bool,
}

/// Holds a pool on an earlier config for as long as its inputs render to one effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    /// The rendered config to run.
    pub config: String,
    /// The digest of what the inputs rendered to at the undo, or empty if they did not render. The
    /// controller fills it in.
    pub instead_of: Option<String>,
}

impl Pin {
    /// The pool's pin, if it has one.
    pub fn of(pool: &MachineConfigPool) -> Result<Option<Self>, serde_json::Error> {
        let text = pool.annotations().get(keys::PIN);
        text.map(|text| stored::decode(text)).transpose()
    }

    /// The value of the annotation.
    pub fn annotation(&self) -> String {
        stored::encode(self)
    }
}

/// The pool's latest targets, oldest first. An undo does not count as one.
pub fn revisions(pool: &MachineConfigPool) -> Vec<Revision> {
    let mut revisions: Vec<Revision> = stored::annotation(pool, keys::HISTORY).unwrap_or_default();
    // A pool that was taken over starts with what its spec and status remember.
    if revisions.is_empty() {
        let known = pool.reached().into_iter().chain(pool.target());
        revisions.extend(known.map(|name| Revision {
            config: name.into(),
            since: None,
            abandoned: false,
        }));
        revisions.dedup();
    }
    revisions
}

/// The value of the history annotation once this config has become the target.
pub fn with_target(pool: &MachineConfigPool, config: &str, now: Timestamp) -> String {
    let mut revisions = revisions(pool);
    // What follows the target was undone. The target itself counts only once every node has run it.
    let undone = revisions
        .iter_mut()
        .skip_while(|revision| Some(revision.config.as_str()) != pool.target())
        .skip(1);
    let mut was_pinned = false;
    for revision in undone {
        revision.abandoned = true;
        was_pinned = true;
    }
    if let Some(last) = revisions.last_mut().filter(|_| !was_pinned) {
        last.abandoned = pool.reached() != pool.target();
    }
    revisions.retain(|revision| revision.config != config);
    revisions.push(Revision {
        config: config.into(),
        since: Timestamp::from_second(now.as_second()).ok(),
        abandoned: false,
    });
    stored::encode(&&revisions[revisions.len().saturating_sub(KEPT)..])
}

/// The value of the history annotation once one config stands for another. An undo goes back to a
/// revision without the credentials that were revoked since, which gives that a new name.
pub fn with_renamed(pool: &MachineConfigPool, from: &str, to: &str) -> String {
    let mut revisions = revisions(pool);
    if revisions.iter().all(|revision| revision.config != to) {
        let renamed = revisions
            .iter_mut()
            .filter(|revision| revision.config == from);
        renamed.for_each(|revision| revision.config = to.into());
    }
    stored::encode(&revisions)
}

/// What an undo goes back to. In the middle of a rollout, that is the config which every node last
/// ran, however many targets have come since. It is never one that has failed.
pub fn previous(pool: &MachineConfigPool) -> Option<String> {
    let (revisions, target, targets) = (revisions(pool), pool.target()?, Targets::of(pool));
    let earlier = revisions
        .into_iter()
        .take_while(|revision| revision.config != target)
        .filter(|revision| !revision.abandoned && !targets.has_failed(&revision.config));
    let pinned = pool.is_pinned();
    let reached = pool
        .reached()
        .filter(|reached| *reached != target && !pinned && !targets.has_failed(reached));
    let proven = targets
        .proven
        .last()
        .filter(|proven| **proven != target && !pinned);
    reached
        .map(Into::into)
        .or(earlier.last().map(|revision| revision.config))
        .or(proven.cloned())
}
