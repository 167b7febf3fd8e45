//! The gates of a pool's policy, as far as they concern one node. A gate that cannot be asked holds.

mod jobs;
mod prometheus;

use k8s_openapi::api::batch::v1::{CronJob, Job};
use millwright_api::gate::Gate;
use millwright_api::keys;
use millwright_api::kinds::Kind;
use millwright_reconcile::{Scope, Store, Stores};

pub use self::prometheus::PrometheusQuery;
pub(super) use self::prometheus::{Verdicts, ask, firing};
use super::builder::Builder;
use super::policy::Policy;
use crate::Node;
use crate::disruption::is_updating;

/// The reason of a pool that waits at a gate.
pub const WAITING_FOR_GATE: &str = "WaitingForGate";

/// What the controller knows for its gates.
#[derive(Clone, Debug, Default)]
pub(super) struct Gates {
    pub(super) cron_jobs: Stores<CronJob>,
    pub(super) jobs: Stores<Job>,
    pub(super) verdicts: Verdicts,
}

/// Why a gate lets nothing through.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Closed {
    /// It is being asked. What was last said of it stands for that moment.
    Unknown,
    Because(String),
}

impl Closed {
    fn at(gate: &Gate, why: &str) -> Self {
        Self::Because(format!("the gate {} {why}", gate.name))
    }
}

impl Node {
    /// Whether it has been drained for an update, and has yet to pass the gates' Jobs.
    pub fn is_between_gates(&self) -> bool {
        !self.get(keys::GATE_JOBS).is_empty()
    }

    /// Since when it has waited at a gate, and why.
    pub(super) fn gate_wait(&self) -> Option<(jiff::Timestamp, &str)> {
        let (since, why) = self.get(keys::GATE_WAIT).split_once(' ')?;
        Some((since.parse().ok()?, why))
    }
}

/// Opens a watch, and gives its objects once they are listed.
fn listed<'s, T>(
    gate: &Gate,
    kind: Kind,
    scope: Scope,
    stores: &'s Stores<T>,
    builder: &mut Builder,
) -> Result<&'s Store<T>, Closed> {
    builder.watch(kind, scope.clone());
    match stores.get(&scope).and_then(Store::error) {
        Some(error) => Err(Closed::at(gate, &format!("cannot be asked: {error}"))),
        None => stores.complete(&scope).ok_or(Closed::Unknown),
    }
}

fn pods(node: &Node, policy: &Policy, builder: &mut Builder) -> Result<(), Closed> {
    for (gate, pods) in policy
        .gates()
        .filter_map(|gate| Some((gate, gate.pods.as_ref()?)))
    {
        let scope = Scope::Labelled(pods.match_labels.clone());
        let all = listed(
            gate,
            Kind::Pod,
            scope,
            builder.snapshot.drains.pods(),
            builder,
        )?;
        let mut running = all
            .iter()
            .filter(|pod| pod.runs_on.as_deref() == Some(node.name()));
        if let Some(pod) = running.find(|pod| {
            pods.namespace
                .iter()
                .all(|namespace| *namespace == pod.namespace)
        }) {
            return Err(Closed::at(
                gate,
                &format!("is closed while pod {pod} runs on it"),
            ));
        }
    }
    Ok(())
}

/// Whether the node may be started on a config that takes it out of service. If not, its wait is noted.
pub(super) fn may_start(node: &Node, policy: &Policy, builder: &mut Builder) -> bool {
    let verdict = pods(node, policy, builder);
    match &verdict {
        Ok(()) => {}
        Err(Closed::Unknown) => builder.is_undecided = true,
        Err(Closed::Because(why)) => drop(builder.unstarted.insert(
            node.name().into(),
            (WAITING_FOR_GATE, format!("waits, as {why}")),
        )),
    }
    verdict.is_ok()
}

/// Takes the node through the gates before its drain, if it `asks` for one, and through those after
/// its return. Returns whether they are open. None holds a node that is down, or rolls itself back.
pub(super) fn pass(node: &Node, asks: bool, policy: &Policy, builder: &mut Builder) -> bool {
    let has_returned =
        (node.done() || node.failed()) && !node.wants_drain() && !node.request_open();
    let is_before = asks && is_updating(node) && !node.rolled_back() && node.kubelet_ready();
    let verdict = match &policy.fault {
        _ if !(is_before || has_returned && node.is_between_gates()) => Ok(()),
        _ if !builder.snapshot.policies.is_complete() => Err(Closed::Unknown),
        Some(fault) if node.is_between_gates() => {
            Err(Closed::Because(format!("its gates are not known: {fault}")))
        }
        _ if is_before => {
            pods(node, policy, builder).and_then(|()| jobs::before_drain(node, policy, builder))
        }
        _ => jobs::after_return(node, policy, builder),
    };
    match &verdict {
        Ok(()) if !node.get(keys::GATE_WAIT).is_empty() => {
            _ = builder.edit(node).unset(keys::GATE_WAIT)
        }
        Err(Closed::Because(why)) => {
            let now = builder.second();
            let since = node.gate_wait().map_or(now, |(since, _)| since.min(now));
            builder
                .edit(node)
                .set(keys::GATE_WAIT, format!("{since} {why}"));
        }
        _ => {}
    }
    verdict.is_ok()
}
