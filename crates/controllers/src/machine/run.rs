//! A Machine that has an instance, or had one. Only the cloud's own word that it is gone fails it.

use jiff::SignedDuration;
use millwright_api::machine::keys;
use millwright_provider::{Instance, State};
use millwright_reconcile::time::later;

use super::call::{Call, CallKey, Location};
use super::conditions::{INSTANCE_EXISTS, WAITING};
use super::objects::annotate;
use super::observation::InstanceObservation;
use super::reconcile::Reconcile;
use super::scope::{FAILED, INSTANCE_MISSING, MachineScope};
use super::secret::Secret;
use super::{fallback, retirement};

const EVENT: &str = "FailedUpdate";
const ATTACH_FAILED: &str = "AttachFailed";
/// A failed list or two is no reason to write to every Machine that is running.
const TOLERANCE: SignedDuration = SignedDuration::from_mins(1);

pub(super) fn plan(
    scope: &mut MachineScope,
    observed: &InstanceObservation,
    reconcile: &mut Reconcile,
) {
    let id = scope.instance.clone().unwrap_or_default();
    // After a restart, what was said of the credentials stands until they have been read again.
    let is_unread = scope.location.as_ref().is_some_and(|location| {
        let name = location.account.credentials.as_ref();
        name.is_some_and(|name| reconcile.secret(&location.namespace, name) == Secret::Unknown)
    });
    if is_unread {
        return scope.conditions.keep(WAITING);
    }
    match (observed, scope.location.clone()) {
        (InstanceObservation::Gone, _) => {
            return lost(scope, &format!("instance {id} no longer exists"));
        }
        (InstanceObservation::Foreign, _) => {
            return lost(scope, &format!("instance {id} belongs to another Machine"));
        }
        (InstanceObservation::Present(instance), Some(location)) => {
            present(scope, instance, &location, reconcile)
        }
        _ if is_lost(scope) => return scope.conditions.keep(WAITING),
        // An instance that has been seen is not starting, whatever one answer lacks.
        _ if scope
            .parsed
            .record
            .as_ref()
            .is_some_and(|record| !record.seen) =>
        {
            starting(scope, &id)
        }
        _ => scope.conditions.keep(WAITING),
    }
    let failure = scope
        .location
        .clone()
        .and_then(|location| reconcile.controller.calls.failure(&CallKey::List(location)));
    let tolerated = scope.status.phase == "Running"
        && failure
            .is_some_and(|failure| !reconcile.builder.reached(later(failure.since, TOLERANCE)));
    if !tolerated && scope.report_cloud_error(EVENT, reconcile) && scope.status.phase != FAILED {
        scope.conditions.set(
            INSTANCE_EXISTS,
            None,
            "ErrorCheckingProvider",
            "the cloud cannot be asked",
        );
    }
}

fn starting(scope: &mut MachineScope, id: &str) {
    scope.set_phase("Provisioning");
    scope.conditions.wait(
        "InstanceStarting",
        &format!("instance {id} is not yet running"),
    );
}

fn is_lost(scope: &MachineScope) -> bool {
    let exists = scope.machine.condition(INSTANCE_EXISTS);
    exists.is_some_and(|exists| exists.reason == INSTANCE_MISSING)
}

fn lost(scope: &mut MachineScope, message: &str) {
    scope
        .conditions
        .set(INSTANCE_EXISTS, false, INSTANCE_MISSING, message);
    scope.fail(None, Some(EVENT), message);
    // OpenShift gives a failed Machine this state:
    // https://github.com/openshift/machine-api-operator/blob/951196122fe4/pkg/controller/machine/controller.go#L591
    annotate(&mut scope.next.metadata, keys::INSTANCE_STATE, "Unknown");
    scope.status.provider_status["instanceState"] = "Unknown".into();
}

fn present(
    scope: &mut MachineScope,
    instance: &Instance,
    location: &Location,
    reconcile: &mut Reconcile,
) {
    let id = &instance.id;
    fallback::show(scope);
    if scope.machine.node_name().is_some() {
        scope.set_phase("Running");
        // Once the cloud has stopped the instance, its notice is over and the condition still true.
        if instance.state == State::Running {
            retirement::show(scope, id, location, reconcile);
        }
    } else if instance.state == State::Pending {
        starting(scope, id);
    } else {
        scope.set_phase("Provisioned");
        let state = instance.state.as_str();
        scope.conditions.wait(
            "NodeJoining",
            &format!("instance {id} is {state}, and its Node has yet to join"),
        );
    }
    if instance.state == State::Pending {
        let ordered = scope
            .parsed
            .record
            .as_ref()
            .map(|record| record.last_attempt);
        reconcile.poll_closely(location, ordered.unwrap_or(instance.launched));
    }
    // A kubelet that falls silent, or a Node that goes, is the first sign of an instance that has been taken away.
    let node = reconcile.controller.objects.node_of(scope.machine);
    if let Some(silent) = node.and_then(|node| node.since("Ready", "Unknown")) {
        reconcile.poll_closely(location, silent);
    } else if node.is_none() && scope.machine.node_name().is_some() {
        reconcile.poll_closely(location, reconcile.controller.node_removed);
    }
    if instance.state == State::Running && scope.parsed.checked.is_ok() {
        attach(scope, instance, location, reconcile);
    }
}

fn attach(
    scope: &mut MachineScope,
    instance: &Instance,
    location: &Location,
    reconcile: &mut Reconcile,
) {
    let applied = reconcile.controller.cloud.attached.get(&instance.id);
    if applied.is_some_and(|applied| {
        applied.0 == scope.machine.metadata.generation && applied.1 == *instance
    }) {
        return;
    }
    let call_key = CallKey::Attach(instance.id.clone());
    if let Some(error) = reconcile.controller.calls.error(&call_key) {
        let message = format!(
            "cannot apply load balancers and tags to instance {}: {error}",
            instance.id
        );
        scope.conditions.warn(ATTACH_FAILED, EVENT, &message);
    } else if scope
        .machine
        .condition(WAITING)
        .is_some_and(|waiting| waiting.reason == ATTACH_FAILED)
    {
        scope.conditions.keep(WAITING);
    }
    if scope.is_stored() {
        reconcile.call(location, &call_key, || {
            Call::Attach(scope.machine.clone(), instance.clone())
        });
    }
}
