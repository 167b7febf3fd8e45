//! An agent's last full check of its node. It is an annotation of the node's Lease.
//!
//! That is the kubelet's Lease, since a kubelet's credentials can write no other:
//! <https://github.com/kubernetes/kubernetes/blob/v1.34.0/plugin/pkg/admission/noderestriction/admission.go>,
//! `admitLease`. The agent leaves its `spec` alone, so a dead kubelet still shows.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::keys;
use crate::stored::{self, is_default};

/// The namespace of the nodes' Leases.
pub const NAMESPACE: &str = "kube-node-lease";
/// How often an agent checks its node unasked.
pub const PERIOD: SignedDuration = SignedDuration::from_mins(10);
/// An agent whose last check is older than this is overdue.
pub const DEADLINE: SignedDuration = SignedDuration::from_mins(15);

/// The value of [`keys::CHECK`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Check {
    /// When it was made, by the node's clock.
    pub time: Timestamp,
    /// The config that the disk is on.
    pub config: String,
    /// The Node's [`keys::VERIFY`] at the time.
    #[serde(skip_serializing_if = "is_default")]
    pub request: u64,
    /// What differs from that config and is never repaired: the running OS, and the Node's values.
    #[serde(skip_serializing_if = "is_default")]
    pub os: Vec<String>,
    /// How the files, units and users differ.
    #[serde(skip_serializing_if = "is_default")]
    pub drift: Vec<String>,
    /// The SSH keys that let a managed user in, and that the config lacks. The kubelet stores the
    /// Lease every 10 s, so only the answer to a request has these.
    #[serde(skip_serializing_if = "is_default")]
    pub undeclared_keys: Vec<String>,
}

impl Check {
    /// The check on a Lease, if it has one.
    pub fn of(lease: &impl ResourceExt) -> Option<Self> {
        stored::decode(lease.annotations().get(keys::CHECK)?).ok()
    }

    /// Whether the kubelet has gone on for too long since. Both times are by the node's clock, so
    /// it makes no difference whether that is right.
    pub fn is_overdue(&self, lease: &Lease) -> bool {
        let renewed = lease.spec.iter().flat_map(|spec| &spec.renew_time).next();
        renewed.is_some_and(|time| time.0.duration_since(self.time) > DEADLINE)
    }
}
