//! When a suspect Machine counts as broken.
//!
//! A timeout counts from when the controller first saw the fault, never from a time that a node's
//! own clock gave. That moment is stored on the Machine, so a restart neither hastens nor forgets
//! it. A timer that no check has looked at is dropped, and so starts again.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use millwright_api::machine::{Machine, UnhealthyCondition, keys};
use millwright_reconcile::time::{later, whole_second};
use millwright_reconcile::{ObjectRef, PlanBuilder};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::health::Health;
use crate::Node;
use crate::machine::launch_record::LaunchRecord;
use crate::machine::objects::{Objects, annotation, created, is_deleting, patch_annotation, uid};
use crate::machineset::abnormal_message;

/// Nodes that are cut off together are marked up to so far apart: each renews its lease every 10 s,
/// and [Kubernetes looks every 5 s](https://kubernetes.io/docs/concepts/architecture/nodes/#node-controller).
/// With a shorter timeout the first would go before the check could see the others.
const MIN_UNKNOWN_TIMEOUT: SignedDuration = SignedDuration::from_secs(15);
/// The same, for Nodes that are deleted together.
const NODE_GONE: SignedDuration = SignedDuration::from_mins(1);
/// The time that such a Node has to register again once a halt has ended.
const NODE_GONE_AFTER_HALT: SignedDuration = SignedDuration::from_mins(5);
/// While the controller could not see the Nodes, their kubelets may have been unable to report.
const FIRST_REPORTS: SignedDuration = SignedDuration::from_secs(30);

/// The record on a Machine.
#[derive(Serialize, Deserialize)]
struct FirstSeen {
    version: u8,
    /// By fault. A condition is named with the time that its Node gives it, which tells one
    /// occurrence from the next.
    faults: BTreeMap<String, Timestamp>,
}

impl FirstSeen {
    const VERSION: u8 = 1;

    fn of(machine: &Machine) -> Option<Self> {
        let text = annotation(&machine.metadata, keys::FIRST_SEEN)?;
        serde_json::from_str(text)
            .ok()
            .filter(|record: &Self| record.version == Self::VERSION)
    }
}

/// A Machine whose time is up.
pub(super) struct Broken {
    pub(super) why: String,
    pub(super) is_spot_notice: bool,
    /// No remediation begins before this, since its kubelet may be about to report.
    pub(super) certain_at: Timestamp,
}

/// The timers that run in one plan, for all checks.
pub(crate) struct Timers {
    /// When the Nodes were last listed.
    listed: Timestamp,
    /// By Machine UID.
    running: BTreeMap<String, BTreeMap<String, Timestamp>>,
}

impl Timers {
    pub(crate) fn new(listed: Timestamp) -> Self {
        Self {
            listed,
            running: BTreeMap::new(),
        }
    }

    /// Why the Machine is broken, once it is. `resumed` is the end of the check's last halt.
    pub(super) fn expired(
        &mut self,
        (machine, health): (&Machine, &Health),
        startup: SignedDuration,
        resumed: Timestamp,
        builder: &mut PlanBuilder,
    ) -> Option<Broken> {
        let detail = || {
            abnormal_message(machine)
                .map(|message| format!(": {message}"))
                .unwrap_or_default()
        };
        let (why, timeout) = match health {
            Health::Healthy | Health::Unchecked => return None,
            Health::Failed => (format!("it has failed{}", detail()), SignedDuration::ZERO),
            Health::FailedButReady => {
                let since = self.first_seen(machine, "Failed".into(), builder.now);
                let why = || (format!("it has failed{}", detail()), MIN_UNKNOWN_TIMEOUT);
                builder
                    .reached(later(since.max(resumed), MIN_UNKNOWN_TIMEOUT))
                    .then(why)?
            }
            Health::Starting => {
                let since = launched(machine).max(resumed);
                (!startup.is_zero() && builder.reached(later(since, startup))).then(|| {
                    (
                        format!("it has had no Node for {startup:#}{}", detail()),
                        startup,
                    )
                })?
            }
            Health::NodeGone(name) => {
                let since = self.first_seen(machine, "NodeGone".into(), builder.now);
                let end = later(since, NODE_GONE).max(later(resumed, NODE_GONE_AFTER_HALT));
                builder
                    .reached(end)
                    .then(|| (format!("its Node {name} is gone"), NODE_GONE))?
            }
            Health::Suspect(node, met) => {
                let mut expired = None;
                for (condition, timeout) in met {
                    if health.has_spot_notice() && !condition.is_spot_notice() {
                        continue;
                    }
                    let state = format!("{}={}", condition.type_, condition.status);
                    let reported = node.since(&condition.type_, &condition.status)?;
                    let mut since =
                        self.first_seen(machine, format!("{state} {reported}"), builder.now);
                    let mut timeout = *timeout;
                    if !condition.is_spot_notice() {
                        (since, timeout) = (
                            since.max(resumed),
                            effective_timeout(node, condition, timeout),
                        );
                    }
                    if builder.reached(later(since, timeout)) {
                        let why =
                            format!("its Node {} has had {state} for {timeout:#}", node.name());
                        expired = Some((why, timeout));
                    }
                }
                expired?
            }
        };
        Some(Broken {
            why,
            is_spot_notice: health.has_spot_notice(),
            certain_at: later(self.listed, timeout.min(FIRST_REPORTS)),
        })
    }

    fn first_seen(&mut self, machine: &Machine, fault: String, now: Timestamp) -> Timestamp {
        let stored = FirstSeen::of(machine).and_then(|record| record.faults.get(&fault).copied());
        // A time to come is from an earlier leader, whose clock was ahead.
        let since = stored
            .filter(|since| *since <= now)
            .unwrap_or(whole_second(now));
        let faults = self.running.entry(uid(&machine.metadata).into());
        faults.or_default().insert(fault, since);
        since
    }

    /// Leaves on each Machine the timers that run, and no others.
    pub(crate) fn update_annotations(mut self, objects: &Objects, builder: &mut PlanBuilder) {
        for machine in objects.machines.iter() {
            let meta = &machine.metadata;
            let record = self.running.remove(uid(meta)).map(|faults| {
                let version = FirstSeen::VERSION;
                json!(FirstSeen { version, faults }).to_string()
            });
            if record.as_deref() != annotation(meta, keys::FIRST_SEEN) && !is_deleting(meta) {
                builder.send(patch_annotation(
                    ObjectRef::of(machine),
                    keys::FIRST_SEEN,
                    record.as_deref(),
                ));
            }
        }
    }
}

/// How long this Node may meet a condition that has this timeout.
fn effective_timeout(
    node: &Node,
    condition: &UnhealthyCondition,
    timeout: SignedDuration,
) -> SignedDuration {
    let is_unknown = condition.type_ == "Ready" && condition.status == "Unknown";
    let timeout = if is_unknown {
        timeout.max(MIN_UNKNOWN_TIMEOUT)
    } else {
        timeout
    };
    // To replace a node that is trying a config would hide that the config is bad, and hand it to
    // the next node. It gets its rollback deadline, and the time for a second reboot.
    node.rollback_deadline().map_or(timeout, |deadline| {
        timeout.saturating_mul(2).saturating_add(deadline)
    })
}

/// A launch that was held up still gets the whole of its time.
fn launched(machine: &Machine) -> Timestamp {
    let launch = LaunchRecord::of(machine).filter(|record| record.instance.is_some());
    launch.map_or(created(&machine.metadata), |record| record.last_attempt)
}
