//! The nodes that may hold one of a pool's slots, as the pool has them on record.
//!
//! A node is on it before it is started, so that a Node which vanishes is missed even if no
//! controller saw it go. It also lists those that are next, so one write serves many starts.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use millwright_api::stored::{self, is_default};
use millwright_api::{MachineConfigPool, keys};
use serde::{Deserialize, Serialize};

use super::slots::Slots;
use super::{PoolEdit, Snapshot};
use crate::Node;
use crate::disruption::is_updating;

/// How many nodes are listed ahead of their start, besides those that the budget has room for.
const AHEAD: usize = 128;
/// All annotations of an object share 256 KiB. Nodes that do not fit start unlisted.
const MOST_BYTES: usize = 64 << 10;

/// The value of [`keys::SLOTS`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Roster {
    /// By config, the nodes that have it or are to get it, in the order of their start.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) nodes: BTreeMap<String, Vec<String>>,
    /// By deleted Node that keeps its slot, when it went.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) deleted: BTreeMap<String, Timestamp>,
}

/// The roster that one plan calls for.
#[derive(Default)]
pub(super) struct NextRoster {
    roster: Roster,
    bytes: usize,
    /// Whether a node that has its config, or is to get it now, is not on the stored roster.
    pub(super) lacks_a_node: bool,
}

impl Roster {
    pub(super) fn of(pool: &MachineConfigPool) -> Self {
        stored::annotation(pool, keys::SLOTS).unwrap_or_default()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.nodes.values().flatten()
    }

    fn lists(&self, config: &str, node: &Node) -> bool {
        let mut names = self.nodes.get(config).into_iter().flatten();
        names.any(|name| name == node.name())
    }
}

impl NextRoster {
    /// Starts with the nodes that are being updated, and the canaries.
    pub(super) fn new(members: &[&Node], slots: &Slots, snapshot: &Snapshot) -> Self {
        let mut next = Self::default();
        next.roster.deleted.clone_from(&slots.deleted);
        for node in members {
            if let Some(config) = snapshot.starting(node) {
                next.require(config, node, slots);
            } else if (is_updating(node) || node.is_canary()) && !node.is_retiring() {
                next.require(node.desired(), node, slots);
            }
        }
        for node in slots.moved.iter().filter(|node| !node.is_retiring()) {
            let mut configs = slots.roster.nodes.keys();
            if let Some(config) = configs.find(|config| slots.roster.lists(config, node)) {
                next.add(config, node);
            }
        }
        next
    }

    fn add(&mut self, config: &str, node: &Node) -> bool {
        self.bytes += node.name().len() + 3;
        let fits = self.bytes <= MOST_BYTES;
        if fits {
            let names = self.roster.nodes.entry(config.into()).or_default();
            names.push(node.name().into());
        }
        fits
    }

    /// Lists a node. Returns whether it may start, as the stored roster has it too.
    pub(super) fn require(&mut self, config: &str, node: &Node, slots: &Slots) -> bool {
        let is_stored = !self.add(config, node) || slots.roster.lists(config, node);
        self.lacks_a_node |= !is_stored;
        is_stored
    }

    /// Lists the nodes that are next.
    pub(super) fn look_ahead(&mut self, config: &str, queue: &[&Node], limit: usize) {
        for node in queue.iter().take(AHEAD + limit) {
            self.add(config, node);
        }
    }

    /// Stores it, if the stored one would mislead. That still lists the nodes that have finished,
    /// which does no harm until the pool is `at_rest`.
    pub(super) fn store(
        self,
        slots: &Slots,
        at_rest: bool,
        snapshot: &Snapshot,
        edit: &mut PoolEdit,
    ) {
        let (stored, next) = (&slots.roster, &self.roster);
        let wanted = BTreeSet::from_iter(next.names());
        let is_outdated = |(config, names): (&String, &Vec<String>)| {
            let mut names = names.iter().filter(|name| !wanted.contains(name));
            names.any(|name| {
                let node = snapshot.nodes.get(name);
                at_rest || node.is_none_or(|node| node.desired() != config)
            })
        };
        let is_stale = stored.deleted != next.deleted || stored.nodes.iter().any(is_outdated);
        if (self.lacks_a_node || is_stale) && stored != next {
            let value = (!is_default(next)).then(|| stored::encode(next));
            edit.annotations.insert(keys::SLOTS, value);
        }
    }
}
