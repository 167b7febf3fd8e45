//! The node disruption policies that are in force. Until they are known, no update passes for harmless.

use millwright_api::{DisruptionPolicies, MachineConfiguration};
use millwright_reconcile::{ObjectRef, Request};
use millwright_render::{Effect, disruption};

use super::Snapshot;
use super::builder::Builder;
use crate::agent::UNCONFIGURED;

/// Shows them in the status of the MachineConfiguration.
pub(super) fn publish(builder: &mut Builder) {
    let Some(stored) = builder
        .snapshot
        .configurations
        .get(MachineConfiguration::NAME)
    else {
        return;
    };
    let mut status = stored.status.clone().unwrap_or_default();
    status.observed_generation = stored.metadata.generation.unwrap_or_default();
    status.node_disruption_policy_status.cluster_policies = stored.policies();
    if stored.status.as_ref() != Some(&status) {
        let mut request = Request::patch_status(ObjectRef::of(stored), status);
        // A merge patch removes only what it names.
        let policies = &mut request.body["status"]["nodeDisruptionPolicyStatus"]["clusterPolicies"];
        policies["units"] = policies["units"].take();
        builder.send(request);
    }
}

/// Whether the way from one config to another drains or reboots. `None` if a config or the policies
/// are not known.
pub(super) fn is_disruptive(from: &str, to: &str, snapshot: &Snapshot) -> Option<bool> {
    let empty = Effect::default();
    let effect = |name| {
        if name == UNCONFIGURED {
            Some(&empty)
        } else {
            snapshot.configs.get(name)?.effect()
        }
    };
    Some(disruption(effect(from)?, effect(to)?, &policies(snapshot)?).drain)
}

/// `None` if they are not known.
pub(super) fn policies(snapshot: &Snapshot) -> Option<DisruptionPolicies> {
    let stored = &snapshot.configurations;
    match stored.get(MachineConfiguration::NAME) {
        Some(configuration) => Some(configuration.policies()),
        None if stored.is_complete() && !stored.contains(MachineConfiguration::NAME) => {
            Some(DisruptionPolicies::built_in())
        }
        None => None,
    }
}
