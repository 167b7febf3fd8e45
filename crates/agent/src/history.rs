//! Keeps the node's NodeHistory current. It only informs, so its failure stops no update.

use jiff::Timestamp;
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use millwright_api::change::{self, Change, NodeHistory, NodeHistorySpec};
use millwright_controllers::Node;
use millwright_controllers::agent::{HostState, settle};
use millwright_reconcile::{Backoff, Failure};
use millwright_runtime::client::RequestError;
use serde_json::json;

use crate::clock;
use crate::session::{Session, briefly};

const BACKOFF: Backoff = Backoff::from_millis(2_000, 600_000);

#[derive(Default)]
pub(crate) struct History {
    changes: Vec<Change>,
    /// What the cluster has, once that has been read. Until then `changes` holds only what is new.
    stored: Option<Vec<Change>>,
    failure: Option<Failure<RequestError>>,
}

impl History {
    pub(crate) fn add(&mut self, change: Change) {
        self.changes.push(change);
        change::trim(&mut self.changes);
    }

    /// Ends what the machine shows to be over, and stores what is new.
    pub(crate) async fn update(&mut self, session: &Session, node: &Node, host: &HostState) {
        let is_due = self.retry().is_none_or(|time| time <= clock::now());
        let api = Api::<NodeHistory>::all(session.client.clone());
        let mut result = Ok(());
        if is_due && self.stored.is_none() {
            result = self.load(&api, node.name()).await;
        }
        if self.stored.is_some() {
            let ended = settle(&mut self.changes, host, clock::second());
            if is_due && self.stored.as_ref() != Some(&self.changes) {
                result = self.store(&api, node.name()).await;
            }
            for change in ended {
                session.announce(node, &change).await;
            }
        }
        match result {
            Err(error) => {
                if self.failure.is_none() {
                    tracing::warn!("cannot write the NodeHistory: {error}");
                }
                let earlier = self.failure.as_ref();
                self.failure = Some(Failure::after(earlier, &(), error, BACKOFF, clock::now()));
            }
            Ok(()) if is_due => self.failure = None,
            Ok(()) => {}
        }
    }

    /// When to be called again, if a request has failed.
    pub(crate) fn retry(&self) -> Option<Timestamp> {
        self.failure.as_ref().map(|failure| failure.next)
    }

    /// Nodes may not read these. The reply to an empty patch tells a node of its own.
    async fn load(&mut self, api: &Api<NodeHistory>, name: &str) -> Result<(), RequestError> {
        let (params, nothing) = (PatchParams::default(), Patch::Merge(json!({})));
        let stored = match briefly(api.patch(name, &params, &nothing)).await {
            Err(error) if error.is_not_found() => Vec::new(),
            reply => reply?.spec.changes,
        };
        self.changes.splice(..0, stored.clone());
        self.stored = Some(stored);
        Ok(())
    }

    async fn store(&mut self, api: &Api<NodeHistory>, name: &str) -> Result<(), RequestError> {
        change::trim(&mut self.changes);
        let changes = self.changes.clone();
        let history = NodeHistory::new(name, NodeHistorySpec { changes });
        let mut reply =
            briefly(api.patch(name, &PatchParams::default(), &Patch::Merge(&history))).await;
        if reply.as_ref().is_err_and(RequestError::is_not_found) {
            reply = briefly(api.create(&PostParams::default(), &history)).await;
        }
        match reply {
            // The cluster has no such kind, and the Events and the log tell all the same.
            Err(error) if error.is_not_found() => {}
            reply => drop(reply?),
        }
        self.stored = Some(history.spec.changes);
        Ok(())
    }
}
