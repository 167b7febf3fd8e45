//! Lets an instance run on without a Machine. It loses our tags first, so no sweep ever takes it.

use millwright_api::machine::keys;
use millwright_reconcile::Request;
use serde_json::json;

use super::call::{Call, CallKey, Location};
use super::cloud_state::is_alive;
use super::delete;
use super::objects::annotation;
use super::observation::InstanceObservation;
use super::reconcile::Reconcile;
use super::scope::MachineScope;
use crate::Node;

const EVENT: &str = "FailedDelete";

/// Whether the deletion of this Machine is to spare an instance that it has, or may have.
pub(super) fn is_wanted(
    scope: &MachineScope,
    observed: &InstanceObservation,
    reconcile: &Reconcile,
) -> bool {
    let may_live = match observed {
        InstanceObservation::Present(instance) => is_alive(instance),
        InstanceObservation::Unknown | InstanceObservation::NotYetVisible => true,
        InstanceObservation::NotLaunched
        | InstanceObservation::Gone
        | InstanceObservation::Foreign => false,
    };
    let meta = &scope.machine.metadata;
    // Kubernetes deletes every Machine with their CRD, and one slip must not end every instance.
    let times = meta
        .deletion_timestamp
        .as_ref()
        .zip(reconcile.controller.crd_deleted);
    let went_with_crd = times.is_some_and(|(machine, crd)| machine.0 >= crd);
    may_live && (went_with_crd || annotation(meta, keys::RELEASE).is_some())
}

/// Takes the place of the drain and the termination. The Node stays.
pub(super) fn plan(
    scope: &mut MachineScope,
    observed: &InstanceObservation,
    reconcile: &mut Reconcile,
) {
    scope
        .conditions
        .wait("InstanceReleasing", "the instance has yet to lose our tags");
    let (InstanceObservation::Present(instance), Some(location)) =
        (observed, scope.location.clone())
    else {
        scope.report_cloud_error(EVENT, reconcile);
        return;
    };
    let id = &instance.id;
    if !reconcile.controller.cloud.released.contains(id) {
        untag(&location, id, reconcile);
        if let Some(failure) = reconcile
            .controller
            .calls
            .failure(&CallKey::Release(id.clone()))
        {
            scope.warn_of_error(EVENT, &format!("release instance {id}"), &failure.error);
        }
        scope.report_cloud_error(EVENT, reconcile);
        return;
    }
    // If a drain had begun, its cordon is now for the administrator to lift.
    let node = reconcile.controller.objects.node_of(scope.machine);
    let is_marked = |node: &&Node| node.is_retiring() || node.is_retirement_requested();
    if let Some(node) = node.filter(is_marked) {
        let marks = json!({keys::RETIRING: null, keys::RETIREMENT_REQUESTED: null, keys::RETIREMENT_WAIT: null});
        let patch = json!({"metadata": {"annotations": marks}});
        reconcile
            .builder
            .send(Request::patch(node.object_ref(), patch));
        return;
    }
    delete::remove_finalizer(
        scope,
        format!("deleted; instance {id} is released, and runs on"),
        reconcile,
    );
}

pub(super) fn untag(location: &Location, id: &str, reconcile: &mut Reconcile) {
    reconcile.call(location, &CallKey::Release(id.into()), || {
        Call::Release(id.into())
    });
}
