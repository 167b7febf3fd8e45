//! Finds the nodes of which it is not known that they run what is declared.
//!
//! The agents' checks are on the kubelets' Leases, which change every 10 s. So those are not
//! watched, but listed now and then.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use millwright_api::check::{self, Check};
use millwright_api::kinds::Kind;
use millwright_api::text::first_few;
use millwright_api::{Condition, MachineConfigPool, keys};
use millwright_reconcile::time::later;
use millwright_reconcile::{Cached, Scope, Stores, key};

use super::Snapshot;
use super::builder::Builder;
use crate::Node;

/// The type of a pool's condition, which it has only while it has such nodes.
pub const UNVERIFIED: &str = "Unverified";
/// The agent's last check is too old.
pub const AGENT_OVERDUE: &str = "AgentOverdue";
/// The node differs from its config.
pub const CONFIG_DRIFT: &str = "ConfigDrift";
/// An undo keeps what is declared off the node.
pub const UNDONE: &str = "Undone";
const NAMED: usize = 5;

/// What matters of a node's Lease.
#[derive(Clone, Debug)]
pub struct LastCheck {
    key: String,
    version: String,
    /// The check, if something is wrong with it, and whether it is overdue.
    trouble: Option<Box<(Check, bool)>>,
}

impl From<Lease> for LastCheck {
    fn from(lease: Lease) -> Self {
        let check = Check::of(&lease).map(|check| {
            let is_overdue = check.is_overdue(&lease);
            Box::new((check, is_overdue))
        });
        Self {
            key: key(&lease.metadata),
            version: lease.resource_version().unwrap_or_default(),
            trouble: check.filter(|check| check.1 || !check.0.os.is_empty()),
        }
    }
}

impl Cached for LastCheck {
    fn key(&self) -> String {
        self.key.clone()
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn same(&self, other: &Self) -> bool {
        self.trouble == other.trouble
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Checks {
    pub(super) listing: Stores<LastCheck>,
    /// By node, as of the last list.
    troubles: BTreeMap<String, (Check, bool)>,
    listed: Option<Timestamp>,
}

pub(super) fn scope() -> Scope {
    Scope::Namespace(check::NAMESPACE.into())
}

impl Checks {
    /// Takes in a list once it has ended, and returns whether it has.
    pub(super) fn observe(&mut self, now: Timestamp) -> bool {
        let store = self.listing.get(&scope());
        let Some(store) = store.filter(|store| store.is_complete() || store.error().is_some())
        else {
            return false;
        };
        let troubles = store.iter().filter_map(|lease| {
            let (_, name) = lease.key.split_once('/')?;
            Some((name.into(), *lease.trouble.clone()?))
        });
        (self.troubles, self.listed) = (troubles.collect(), Some(now));
        true
    }
}

/// Has the Leases listed, if that is due.
pub(super) fn plan(builder: &mut Builder) {
    let snapshot = builder.snapshot;
    if let Some(period) = snapshot.settings.lease_period
        && (snapshot.checks.listed)
            .is_none_or(|listed| listed > builder.now || builder.reached(later(listed, period)))
    {
        builder.watch(Kind::Lease, scope());
    }
}

/// A node of which it is not known that it runs what is declared.
pub struct Unverified<'a> {
    /// The node.
    pub node: &'a Node,
    /// [`AGENT_OVERDUE`], [`CONFIG_DRIFT`] or [`UNDONE`].
    pub reason: &'static str,
    /// The same for people, to be read after its name.
    pub detail: String,
}

/// The worst first. A node that is being updated has deadlines of its own, and is not overdue.
pub(super) fn unverified<'a>(
    pool: &MachineConfigPool,
    nodes: &[&'a Node],
    snapshot: &Snapshot,
) -> Vec<Unverified<'a>> {
    let of = |node: &&'a Node| {
        let trouble = snapshot.checks.troubles.get(node.name());
        let (reason, detail) = match trouble.filter(|_| node.done()) {
            Some((check, true)) if !node.is_in_maintenance() => (
                AGENT_OVERDUE,
                format!("has not been checked by its agent since {}", check.time),
            ),
            Some((check, _)) if check.config == node.current() && !check.os.is_empty() => (
                CONFIG_DRIFT,
                format!("has drifted: {}", check.os.join(", ")),
            ),
            _ if !node.get(keys::DRIFT).is_empty() => (
                CONFIG_DRIFT,
                format!("has drifted: {}", node.get(keys::DRIFT)),
            ),
            _ if pool.is_pinned() => (UNDONE, "is held on an undo".into()),
            _ => return None,
        };
        Some(Unverified {
            node,
            reason,
            detail,
        })
    };
    let mut found = Vec::from_iter(nodes.iter().filter_map(of));
    found.sort_by_key(|found| (found.reason, found.node.name()));
    found
}

/// The pool's condition, if it is to have one. What is stored stands until the Leases are listed.
pub(super) fn condition(
    pool: &MachineConfigPool,
    nodes: &[&Node],
    snapshot: &Snapshot,
) -> Option<Condition> {
    if snapshot.settings.lease_period.is_some() && snapshot.checks.listed.is_none() {
        return pool.condition(UNVERIFIED).cloned();
    }
    let found = unverified(pool, nodes, snapshot);
    let lines = found
        .iter()
        .map(|found| format!("node {} {}", found.node.name(), found.detail));
    let message = first_few(lines, NAMED, "; ");
    Some(Condition::new(
        UNVERIFIED,
        true,
        found.first()?.reason,
        message,
    ))
}
