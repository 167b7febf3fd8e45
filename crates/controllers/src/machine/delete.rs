//! A Machine that is being deleted: drain, hooks, instance, Node, finalizer.
//!
//! The finalizer goes only when the instance is known to be gone, released, or never to have been. Nothing
//! else that has broken can keep it there.

use jiff::SignedDuration;
use millwright_api::machine::keys;
use millwright_provider::{Instance, State};
use millwright_reconcile::time::later;
use millwright_reconcile::{ObjectRef, Request};

use super::call::{Call, CallKey, Location};
use super::cloud_state::is_alive;
use super::conditions::{INSTANCE_EXISTS, WAITING};
use super::node::provider_id;
use super::observation::InstanceObservation;
use super::reconcile::Reconcile;
use super::scope::{INSTANCE_MISSING, MachineScope};
use super::{drain, missing_node, release};
use crate::Node;

const EVENT: &str = "FailedDelete";
/// How long a load balancer that will not let go may keep an instance running.
const DETACH_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);
/// An instance that still runs so long after it was terminated is terminated again.
const TERMINATE_AGAIN: SignedDuration = SignedDuration::from_secs(5);

pub(super) fn plan(
    scope: &mut MachineScope,
    observed: &InstanceObservation,
    reconcile: &mut Reconcile,
) {
    scope.set_phase("Deleting");
    let gone = is_gone(scope, observed, reconcile);
    if let Some(location) = scope.location.as_ref().filter(|_| !gone) {
        let deleted = scope.machine.metadata.deletion_timestamp.as_ref();
        reconcile.poll_closely(
            location,
            deleted.map_or(reconcile.builder.now, |time| time.0),
        );
    }
    if !gone && release::is_wanted(scope, observed, reconcile) {
        return release::plan(scope, observed, reconcile);
    }
    let node = node(scope, observed, reconcile);
    if !drain::is_done(scope, node, observed, gone, reconcile) {
        return;
    }
    if let Some(hook) = scope.machine.spec.lifecycle_hooks.pre_terminate.first() {
        let message = format!(
            "{} has yet to remove its preTerminate hook {}",
            hook.owner, hook.name
        );
        return scope.conditions.wait("PreTerminateHook", &message);
    }
    let ended = match (observed, scope.location.clone().zip(scope.instance.clone())) {
        (InstanceObservation::Gone, Some((location, id))) => {
            clean_up(scope, &location, &id, reconcile)
        }
        _ if gone => true,
        (_, instance) => {
            end_instance(scope, observed, instance, reconcile);
            false
        }
    };
    if ended && delete_node(scope, node, reconcile) {
        let message = match &scope.instance {
            Some(id) => format!("deleted; its instance was {id}"),
            None => "deleted; it had launched nothing".into(),
        };
        remove_finalizer(scope, message, reconcile);
    }
}

/// What the cloud once confirmed holds even if it can no longer be asked.
fn is_gone(
    scope: &mut MachineScope,
    observed: &InstanceObservation,
    reconcile: &mut Reconcile,
) -> bool {
    let missing = scope.machine.condition(INSTANCE_EXISTS);
    match observed {
        InstanceObservation::NotLaunched if scope.parsed.record.is_none() => true,
        InstanceObservation::Foreign => true,
        // That a launch on record has made nothing is otherwise known only until a restart.
        InstanceObservation::NotLaunched | InstanceObservation::Gone => {
            scope.conditions.set(
                INSTANCE_EXISTS,
                false,
                INSTANCE_MISSING,
                "the instance no longer exists",
            );
            true
        }
        InstanceObservation::Unknown
            if missing.is_some_and(|exists| exists.reason == INSTANCE_MISSING) =>
        {
            scope.report_cloud_error(EVENT, reconcile)
        }
        InstanceObservation::Unknown
        | InstanceObservation::NotYetVisible
        | InstanceObservation::Present(_) => false,
    }
}

/// The Machine's Node, even if it joined too late to be linked.
fn node<'a>(
    scope: &MachineScope,
    observed: &InstanceObservation,
    reconcile: &Reconcile<'a>,
) -> Option<&'a Node> {
    let objects = &reconcile.controller.objects;
    let is_its_own = || match observed {
        InstanceObservation::Present(_) | InstanceObservation::Gone => true,
        InstanceObservation::Unknown | InstanceObservation::NotYetVisible => {
            let launched = scope
                .parsed
                .record
                .as_ref()
                .and_then(|record| record.instance.clone());
            launched.is_some() && launched == reconcile.controller.provider.instance_id(&scope.next)
        }
        InstanceObservation::NotLaunched | InstanceObservation::Foreign => false,
    };
    let unlinked = || {
        // The ID may be one that has only just been learnt, and is not stored yet.
        let id = provider_id(&scope.next).filter(|_| is_its_own())?;
        objects
            .nodes
            .iter()
            .find(|node| node.provider_id.as_deref() == Some(id))
    };
    let node = objects.node_of(scope.machine).or_else(unlinked)?;
    let is_deleted = reconcile
        .controller
        .cloud
        .deleted_nodes
        .contains(&node.version.uid);
    (node.could_be(scope.machine) && !is_deleted).then_some(node)
}

/// Ends an instance that is there, or may be.
fn end_instance(
    scope: &mut MachineScope,
    observed: &InstanceObservation,
    instance: Option<(Location, String)>,
    reconcile: &mut Reconcile,
) {
    match (observed, instance) {
        (InstanceObservation::Present(instance), Some((location, id))) => {
            scope.conditions.wait(
                "InstanceTerminating",
                &format!("instance {id} has yet to end"),
            );
            if let Some(agreed) = reconcile.controller.cloud.terminated.get(&id) {
                reconcile.poll_closely(&location, *agreed);
            }
            if detach(scope, &location, instance, DETACH_TIMEOUT, reconcile) && is_alive(instance) {
                terminate(&location, &id, reconcile);
            }
            if let Some(failure) = reconcile
                .controller
                .calls
                .failure(&CallKey::Terminate(id.clone()))
            {
                scope.warn_of_error(EVENT, &format!("terminate instance {id}"), &failure.error);
            }
        }
        (InstanceObservation::NotYetVisible, instance) => {
            if let Some((location, id)) = instance
                .filter(|found| !reconcile.controller.cloud.terminated.contains_key(&found.1))
            {
                terminate(&location, &id, reconcile);
            }
            let ordered = scope
                .parsed
                .record
                .as_ref()
                .map_or(reconcile.builder.now, |record| record.last_attempt);
            let until = later(ordered, reconcile.controller.settings.launch_grace);
            let message = format!(
                "the cloud does not show the instance that was requested, and may until {until:.0}"
            );
            scope.conditions.wait("LaunchUnconfirmed", &message);
        }
        _ => scope.conditions.keep(WAITING),
    }
    scope.report_cloud_error(EVENT, reconcile);
}

/// Gives an instance that is gone one try at leaving its load balancers and, if the cloud merely
/// does not show it, one at being terminated. Returns whether both are over.
fn clean_up(
    scope: &mut MachineScope,
    location: &Location,
    id: &str,
    reconcile: &mut Reconcile,
) -> bool {
    if scope.report_cloud_error(EVENT, reconcile) {
        return true;
    }
    let instance = Instance {
        id: id.into(),
        state: State::Terminated,
        addresses: scope.status.addresses.clone(),
        ..Default::default()
    };
    let cloud = &reconcile.controller.cloud;
    let shown = cloud
        .lists
        .get(location)
        .is_some_and(|list| list.instances.contains_key(id));
    let tried = cloud.terminated.contains_key(id)
        || reconcile
            .controller
            .calls
            .error(&CallKey::Terminate(id.into()))
            .is_some();
    if !shown && !tried {
        terminate(location, id, reconcile);
    }
    detach(scope, location, &instance, SignedDuration::ZERO, reconcile) && (shown || tried)
}

/// Returns whether it is done, or has been given up.
fn detach(
    scope: &mut MachineScope,
    location: &Location,
    instance: &Instance,
    timeout: SignedDuration,
    reconcile: &mut Reconcile,
) -> bool {
    let (id, calls) = (&instance.id, &reconcile.controller.calls);
    if reconcile.controller.cloud.detached.contains(id) {
        return true;
    }
    let call_key = CallKey::Detach(id.clone());
    if let Some(failure) = calls.failure(&call_key) {
        if reconcile.builder.reached(later(failure.since, timeout)) {
            return true;
        }
        scope.warn_of_error(
            EVENT,
            &format!("take instance {id} out of its load balancers"),
            &failure.error,
        );
    }
    if calls
        .in_flight_since(&CallKey::Attach(id.clone()))
        .is_none()
    {
        reconcile.call(location, &call_key, || {
            Call::Detach(scope.machine.clone(), instance.clone())
        });
    }
    false
}

/// Terminates an instance, and follows it to its end.
pub(super) fn terminate(location: &Location, id: &str, reconcile: &mut Reconcile) {
    if let Some(&agreed) = reconcile.controller.cloud.terminated.get(id) {
        reconcile.poll_closely(location, agreed);
    }
    if !is_ending(location, id, reconcile) {
        reconcile.call(location, &CallKey::Terminate(id.into()), || {
            Call::Terminate(id.into())
        });
    }
}

/// Whether the cloud has agreed to end an instance, and no list since is late enough to doubt that.
pub(super) fn is_ending(location: &Location, id: &str, reconcile: &Reconcile) -> bool {
    let cloud = &reconcile.controller.cloud;
    let list = cloud.lists.get(location);
    let is_recent =
        |agreed: &_| list.is_none_or(|list| list.listed_at < later(*agreed, TERMINATE_AGAIN));
    cloud.terminated.get(id).is_some_and(is_recent)
}

/// Returns whether the Node is gone.
fn delete_node(scope: &mut MachineScope, node: Option<&Node>, reconcile: &mut Reconcile) -> bool {
    let Some(node) = node else {
        return missing_node::is_confirmed(scope, reconcile);
    };
    let request = Request::delete(node.object_ref().any_version());
    if let Some(error) = reconcile.builder.error(&request.subject()) {
        scope.conditions.warn(
            "NodeDeletion",
            EVENT,
            &format!("cannot delete Node {}: {error}", node.name()),
        );
    }
    reconcile.builder.send(request);
    false
}

pub(super) fn remove_finalizer(scope: &MachineScope, message: String, reconcile: &mut Reconcile) {
    let others = scope
        .machine
        .metadata
        .finalizers
        .iter()
        .flatten()
        .filter(|finalizer| *finalizer != keys::FINALIZER);
    let patch = serde_json::json!({"metadata": {"finalizers": others.collect::<Vec<_>>()}});
    let event = scope.conditions.object.event(false, "Delete", message);
    reconcile
        .builder
        .send(Request::patch(ObjectRef::of(scope.machine), patch).with_events([event]));
}
