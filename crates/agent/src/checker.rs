//! Says on the node's Lease that it has been checked: every 10 minutes, and whenever it is asked to.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::api::{Patch, PatchParams};
use millwright_api::check::{self, Check};
use millwright_api::{keys, stored};
use millwright_controllers::Node;
use millwright_reconcile::time::later;
use millwright_reconcile::{Backoff, Failure};
use millwright_runtime::client::RequestError;
use serde_json::json;

use crate::clock;
use crate::session::{Session, briefly};

const BACKOFF: Backoff = Backoff::from_millis(1_000, 60_000);
/// A kubelet makes its Lease a moment after its Node.
const QUIET_FOR: SignedDuration = SignedDuration::from_secs(30);

/// The UID of a Node, and the number of the check that it asks for. A new Node has a new Lease.
#[derive(Clone, PartialEq)]
pub(crate) struct Asked(String, u64);

#[derive(Default)]
pub(crate) struct Checker {
    /// What was last answered, and when.
    answered: Option<(Asked, Timestamp)>,
    failure: Option<Failure<RequestError>>,
    has_warned: bool,
}

impl Checker {
    /// What the next check is to answer, and when that is due.
    pub(crate) fn next(&self, node: &Node) -> (Asked, Timestamp) {
        let request = node.get(keys::VERIFY).parse().unwrap_or_default();
        let asked = Asked(node.version.uid.clone(), request);
        let due = match (&self.failure, &self.answered) {
            (Some(failure), _) => failure.next,
            (_, Some((answered, at))) if *answered == asked => later(*at, check::PERIOD),
            _ => Timestamp::UNIX_EPOCH,
        };
        (asked, due)
    }

    /// Whether somebody waits for the answer.
    pub(crate) fn is_request(&self, asked: &Asked) -> bool {
        asked.1 > 0 && self.answered.as_ref().is_none_or(|last| last.0 != *asked)
    }

    pub(crate) async fn answer(&mut self, session: &Session, asked: Asked, mut check: Check) {
        check.request = asked.1;
        let patch = json!({"metadata": {"annotations": {keys::CHECK: stored::encode(&check)}}});
        let leases = Api::<Lease>::namespaced(session.client.clone(), check::NAMESPACE);
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        let reply = briefly(leases.patch(&session.node_name, &params, &patch)).await;
        let now = clock::now();
        let Err(error) = reply else {
            *self = Self::default();
            self.answered = Some((asked, now));
            return;
        };
        let failure = Failure::after(self.failure.as_ref(), &(), error, BACKOFF, now);
        if now.duration_since(failure.since) >= QUIET_FOR
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!("cannot write the node's Lease: {}", failure.error);
        }
        self.failure = Some(failure);
    }
}
