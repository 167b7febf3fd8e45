//! The last state of the Nodes that have lately been deleted. A watch event no longer has it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use millwright_api::targets::WATCH_PERIOD;
use millwright_reconcile::Store;
use millwright_reconcile::time::{later, whole_second};

use crate::Node;

#[derive(Clone, Default)]
pub(super) struct Departures {
    /// What the store held after its last change.
    seen: BTreeMap<String, Arc<Node>>,
    /// By name, with the time of the deletion. A Node of that name may exist again.
    gone: BTreeMap<String, (Arc<Node>, Timestamp)>,
}

impl Departures {
    /// Follows a change to one Node, or to any.
    pub(super) fn observe(&mut self, changed: Option<&str>, nodes: &Store<Node>, now: Timestamp) {
        let names = match changed {
            Some(name) => vec![name.to_owned()],
            None => self.seen.keys().cloned().collect(),
        };
        for name in names {
            let last = match nodes.shared(&name) {
                Some(node) => {
                    let last = self.seen.insert(name.clone(), node.clone());
                    last.filter(|last| last.version.uid != node.version.uid)
                }
                None if nodes.contains(&name) => None,
                None => self.seen.remove(&name),
            };
            if let Some(last) = last {
                self.gone
                    .retain(|_, (_, at)| later(*at, WATCH_PERIOD) > now);
                self.gone.insert(name, (last, whole_second(now)));
            }
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<(&Node, Timestamp)> {
        self.gone.get(name).map(|(node, at)| (&**node, *at))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Node, Timestamp)> {
        self.gone.values().map(|(node, at)| (&**node, *at))
    }
}

/// It leaves out what only mirrors the store.
impl fmt::Debug for Departures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.gone.fmt(f)
    }
}
