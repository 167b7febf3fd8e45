//! A pool's budget: who holds each of its `maxUnavailable` slots. Rollouts and the deletions of
//! Machines take a node out of service only through this.
//!
//! A slot stays taken when its Node is deleted or moves to another pool. So a node is
//! [listed on the pool](super::roster) before it is started.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use millwright_api::targets::Targets;
use millwright_api::text::first_few;
use millwright_api::{MachineConfigPool, rendered_for};
use millwright_reconcile::Cached;
use millwright_reconcile::time::later;

use super::builder::Builder;
use super::membership::Members;
use super::policy::Policy;
use super::roster::Roster;
use super::wait::{WAITING_FOR_SLOT, Wait};
use crate::Node;
use crate::disruption::{budget, has_begun, holds_slot, is_changing, is_updating};

/// How long the slot of a deleted Node stays taken, since its kubelet may register it again.
const DELETED_NODE_GRACE: SignedDuration = SignedDuration::from_mins(5);
const NAMED: usize = 5;
const UNANSWERED: &str = "is being cordoned";
const AT_A_GATE: &str = "waits at a gate";

/// How far a holder has left service. Each step waits only for the holders that have come as far,
/// so that no two wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Claim {
    /// It serves and is going nowhere, as when it has failed. No update starts beside it.
    Idle,
    /// It is to be updated. No deletion goes ahead beside it.
    Started,
    /// It is out of service. No node is cordoned beside it.
    Out,
}

pub(super) struct Slots<'a> {
    pub(super) pool: String,
    limit: usize,
    /// By node, with what it is doing.
    holders: BTreeMap<String, (Claim, &'static str)>,
    /// Those of them that are cordoned and have no update. A change that needs no drain passes them.
    cordoned: BTreeSet<String>,
    /// Those that somebody else has cordoned, and that are taking such a change.
    passing: BTreeSet<String>,
    /// What the pool has on record.
    pub(super) roster: Roster,
    /// The nodes that are in another pool by now, and keep their slot in this one.
    pub(super) moved: Vec<&'a Node>,
    /// By deleted Node that keeps its slot, when it went.
    pub(super) deleted: BTreeMap<String, Timestamp>,
    /// The listed Nodes that went while no controller watched, each of which may have been in the
    /// middle of its update to this config.
    pub(super) vanished: Vec<(String, String)>,
}

impl<'a> Slots<'a> {
    pub(super) fn of(
        pool: &MachineConfigPool,
        members: &Members<'a>,
        policy: &Policy,
        builder: &mut Builder<'a>,
    ) -> Self {
        let mut slots = Self {
            pool: pool.key(),
            limit: policy.limit(budget(pool, members.nodes.len()).unwrap_or(1)),
            holders: BTreeMap::new(),
            cordoned: BTreeSet::new(),
            passing: BTreeSet::new(),
            roster: Roster::of(pool),
            moved: Vec::new(),
            deleted: BTreeMap::new(),
            vanished: Vec::new(),
        };
        for node in &members.nodes {
            if let Some(holder) = holder(node, builder) {
                slots.holders.insert(node.name().into(), holder);
                let is_idle =
                    node.done() && !node.request_open() && !builder.snapshot.is_starting(node);
                if node.unschedulable && is_idle {
                    slots.cordoned.insert(node.name().into());
                } else if node.unschedulable && is_foreign(node) {
                    slots.passing.insert(node.name().into());
                }
            }
        }
        slots.find_moved(members, builder);
        slots.find_deleted(Targets::of(pool).trusts_target(pool), builder);
        slots
    }

    fn find_moved(&mut self, members: &Members, builder: &Builder<'a>) {
        let is_ours = |config| rendered_for(config) == Some(&*self.pool);
        let nodes = &builder.snapshot.nodes;
        let listed = self.roster.names().filter_map(|name| nodes.get(name));
        let listed = listed.filter(|node| {
            let is_out = !node.done() && (!node.in_service() || has_begun(node));
            is_out || (is_updating(node) && !node.failed() && is_ours(node.desired()))
        });
        let retiring = builder.retiring.iter().copied();
        let retiring = retiring.filter(|node| is_ours(node.current()));
        for node in listed
            .chain(retiring)
            .filter(|node| !members.contains(node))
        {
            let holder = (Claim::Out, "has left the pool while it was out of service");
            if self.holders.insert(node.name().into(), holder).is_none() {
                self.moved.push(node);
            }
        }
    }

    /// A node that is deleted after its disk was changed fails its config, and is taken for gone
    /// for good. A config that the pool trusts cannot fail.
    fn find_deleted(&mut self, is_trusted: bool, builder: &mut Builder) {
        let snapshot = builder.snapshot;
        let mut deleted = self.roster.deleted.clone();
        for (config, names) in &self.roster.nodes {
            let mut is_next = true;
            for name in names {
                if let Some((last, at)) = snapshot.departures.get(name) {
                    let was_out = is_updating(last) && (!last.failed() || !last.in_service());
                    if was_out && !last.is_retiring() && (is_trusted || !is_changing(last)) {
                        deleted.entry(name.clone()).or_insert(at);
                    }
                } else if let Some(node) = snapshot.nodes.get(name) {
                    // The nodes start in the order of the list.
                    is_next &= node.desired() == config;
                } else if is_next && !snapshot.nodes.contains(name) && self.free() > 0 {
                    self.vanished.push((name.clone(), config.clone()));
                    deleted.insert(name.clone(), builder.second());
                }
            }
        }
        deleted.retain(|name, at| {
            snapshot.nodes.get(name).is_none_or(holds_slot)
                && *at <= later(builder.now, DELETED_NODE_GRACE)
                && !builder.reached(later(*at, DELETED_NODE_GRACE))
        });
        for name in deleted.keys() {
            let holder = (Claim::Out, "was deleted in the middle of its update");
            self.holders.insert(name.clone(), holder);
        }
        self.deleted = deleted;
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    /// How many slots are held.
    pub(super) fn held(&self) -> usize {
        self.holders.len()
    }

    /// How many more updates may start.
    pub(super) fn free(&self) -> usize {
        self.limit.saturating_sub(self.held())
    }

    /// The same, of updates that take no node out of service.
    pub(super) fn free_without_drain(&self) -> usize {
        (self.limit + self.cordoned.len()).saturating_sub(self.held())
    }

    /// Whether cordoned nodes fill the budget, so that no other can be drained until one serves.
    pub(super) fn is_filled_by_cordons(&self) -> bool {
        self.cordoned.len() + self.passing.len() >= self.limit.max(1)
    }

    pub(super) fn is_only_cordoned(&self, node: &Node) -> bool {
        self.cordoned.contains(node.name())
    }

    pub(super) fn is_passing(&self, node: &Node) -> bool {
        self.passing.contains(node.name())
    }

    pub(super) fn claim_of(&self, node: &Node) -> Option<Claim> {
        self.holders.get(node.name()).map(|holder| holder.0)
    }

    /// Frees the slot of a node that serves, and whose update is being called off.
    pub(super) fn release(&mut self, node: &Node) {
        self.holders.remove(node.name());
    }

    pub(super) fn take(&mut self, node: &Node, claim: Claim, why: &'static str) {
        if claim == Claim::Started {
            self.passing.extend(self.cordoned.take(node.name()));
        }
        self.holders.insert(node.name().into(), (claim, why));
    }

    /// Why the node may not be taken out of service, if the others that have come this far fill the
    /// budget. One that is out already needs no slot.
    pub(super) fn refusal(&self, node: &Node, beside: Claim) -> Option<String> {
        let others = self.holders.iter();
        let others = others.filter(|(name, holder)| holder.0 >= beside && *name != node.name());
        // A cordon that got no answer may have been lost, and a node at a gate serves.
        let own = self.holders.get(node.name());
        let is_out = own.is_some_and(|(claim, why)| {
            *claim == Claim::Out && ![UNANSWERED, AT_A_GATE].contains(why)
        });
        if is_out || others.clone().count() < self.limit {
            return None;
        }
        let named = others.map(|(name, (_, why))| format!("node {name} {why}"));
        let causes = match first_few(named, NAMED, ", ") {
            none if none.is_empty() => "a node of it does not decode".into(),
            causes => causes,
        };
        Some(format!(
            "the pool {} has no free slot under maxUnavailable: {causes}",
            self.pool
        ))
    }

    /// The holders that are no members of the pool.
    pub(super) fn waits(&self) -> impl Iterator<Item = Wait> {
        let moved = self.moved.iter().map(|node| {
            let name = node.name();
            format!("node {name} has left the pool, and keeps its slot until it serves again")
        });
        let deleted = self.deleted.iter().map(|(name, at)| {
            let until = later(*at, DELETED_NODE_GRACE);
            format!("node {name} was deleted in the middle of its update, and keeps its slot until it serves again or until {until:.0}")
        });
        moved.chain(deleted).map(|message| Wait {
            reason: WAITING_FOR_SLOT,
            message,
            degraded: false,
        })
    }
}

/// Whether a cordon is somebody else's, and no drain has been asked for under it.
fn is_foreign(node: &Node) -> bool {
    !node.wants_drain() && !node.request_open() && !node.is_out_for_maintenance() && !node.failed()
}

/// A write that has no answer counts as made.
fn holder(node: &Node, builder: &Builder) -> Option<(Claim, &'static str)> {
    let write = builder.snapshot.disrupting.get(node.name());
    // Somebody has uncordoned it during one update, and it asks for the drain of the next.
    let is_back = node.in_service() && node.wants_drain() && node.request_open();
    Some(match node.unhealthy {
        _ if node.is_retiring() => (Claim::Out, "is being deleted"),
        _ if has_begun(node) && !is_back => (Claim::Out, "is being updated"),
        _ if node.is_out_for_maintenance() => (Claim::Out, "is in maintenance"),
        _ if node.is_held() && node.done() && !node.request_open() && write.is_none() => {
            return None;
        }
        Some(trouble) => (Claim::Out, trouble),
        None if node.unschedulable && node.wants_drain() => (Claim::Out, "is being drained"),
        None if node.unschedulable => (Claim::Out, "is cordoned"),
        None if write.is_some_and(|write| write.desired.is_none()) => (Claim::Out, UNANSWERED),
        None if builder.snapshot.is_starting(node) => (Claim::Started, "is being updated"),
        None if node.done() && node.is_between_gates() => (Claim::Out, AT_A_GATE),
        None if node.done() => return None,
        None if is_updating(node) && !node.failed() && !node.is_retirement_requested() => {
            (Claim::Started, "is being updated")
        }
        None => (Claim::Idle, "has not finished its update"),
    })
}
