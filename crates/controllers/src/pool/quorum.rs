//! The one writer of the control plane's quorum. Rollouts of every pool and the deletions of
//! Machines take a control plane node out only through this, so no two do in the same moment.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use millwright_api::keys::CONTROL_PLANE_SIZE;
use millwright_reconcile::time::later;

use super::Snapshot;
use super::builder::Builder;
use crate::disruption::{ControlPlane, Refusal, Stage};
use crate::{Node, NodeEdit};

/// The control plane, and what a plan has decided of it so far.
pub(super) struct Quorum<'a> {
    control_plane: ControlPlane<'a>,
    /// The nodes that this plan takes out, or that a write with no reply may have.
    taken: BTreeSet<String>,
    /// By node.
    pub(super) refused: BTreeMap<String, Refusal>,
    /// Whether the nodes have the size of the control plane, without which none may be deleted.
    is_size_stored: bool,
}

impl<'a> Quorum<'a> {
    pub(super) fn of(snapshot: &'a Snapshot) -> Self {
        let control_plane = ControlPlane::of(&snapshot.nodes);
        let is_uncertain = |node: &&&Node| {
            let write = NodeEdit::default().request(&node.version);
            snapshot.disrupting.contains_key(node.name())
                || snapshot.retries.held_until(&write).is_some()
        };
        let uncertain = control_plane.nodes.iter().filter(is_uncertain);
        Self {
            taken: uncertain.map(|node| node.name().into()).collect(),
            refused: BTreeMap::new(),
            is_size_stored: false,
            control_plane,
        }
    }

    /// Returns whether the node may enter the stage, which the caller then has it do.
    pub(super) fn take(&mut self, node: &Node, stage: Stage) -> bool {
        if !node.is_control_plane() {
            return true;
        }
        let is_taken = |other: &Node| self.taken.contains(other.name());
        match self.control_plane.refusal(node, stage, is_taken) {
            Some(refusal) => {
                self.refused.insert(node.name().into(), refusal);
                false
            }
            None => {
                self.taken.insert(node.name().into());
                true
            }
        }
    }

    pub(super) fn members(&self) -> &[&'a Node] {
        &self.control_plane.nodes
    }

    pub(super) fn is_taken(&self, node: &Node) -> bool {
        self.taken.contains(node.name())
    }

    /// Like [`Self::take`], for its Machine's deletion.
    pub(super) fn take_for_deletion(&mut self, node: &Node) -> bool {
        (self.is_size_stored || !node.is_control_plane()) && self.take(node, Stage::Claim)
    }
}

/// Keeps the control plane's size on its nodes.
pub(super) fn plan(builder: &mut Builder) {
    // A write stops being uncertain by the passing of time alone.
    if !builder.quorum.taken.is_empty() {
        let soon = later(builder.now, SignedDuration::from_secs(1));
        builder.reached(soon);
    }
    builder.quorum.is_size_stored = record_size(builder);
}

/// A Node can vanish with no notice, so each keeps the control plane's size, and the two that are
/// left of three do not pass for a cluster of two. Returns whether that is stored.
fn record_size(builder: &mut Builder) -> bool {
    let control_plane = &builder.quorum.control_plane;
    let (count, recorded) = (control_plane.count(), control_plane.recorded_size());
    let nodes = control_plane.nodes.clone();
    // An even size is that of a replacement, whose new node has joined before the old one leaves.
    let size = (count.saturating_sub(1) | 1).max(recorded);
    let is_wanted = size >= 3;
    for node in nodes {
        let edit = builder.edit(node);
        if !is_wanted {
            if !node.get(CONTROL_PLANE_SIZE).is_empty() {
                edit.unset(CONTROL_PLANE_SIZE);
            }
        } else if count >= size && node.get(CONTROL_PLANE_SIZE) != size.to_string() {
            edit.set(CONTROL_PLANE_SIZE, size.to_string());
        }
    }
    let size = size.to_string();
    let mut nodes = builder.quorum.control_plane.nodes.iter();
    !is_wanted || count < recorded || nodes.all(|node| node.get(CONTROL_PLANE_SIZE) == size)
}
