//! Drains the Node of a Machine that is being deleted. It is called done only on a list of pods that
//! was read after the cordon, and until the instance is told to end it is kept so.

use jiff::SignedDuration;
use millwright_api::machine::keys;
use millwright_provider::State;
use millwright_reconcile::time::later;
use millwright_reconcile::{Request, RequestError, key};
use serde_json::{Value, json};

use super::cloud_state::is_alive;
use super::conditions::WAITING;
use super::delete::is_ending;
use super::missing_node;
use super::objects::annotation;
use super::observation::InstanceObservation;
use super::reconcile::Reconcile;
use super::scope::MachineScope;
use crate::Node;
use crate::disruption::{ControlPlane, Stage};
use crate::drain::{Progress, Purpose, Wait};

const DRAINED: &str = "Drained";
const DRAINING: &str = "Draining";
const SUCCEEDED: &str = "DrainSucceeded";
const TIMED_OUT: &str = "DrainTimedOut";
const BLOCKED: &str = "DrainBlocked";
const VOLUMES: &str = "VolumesAttached";
/// Kubernetes detaches by force after six minutes, and the end of the instance detaches the rest.
const VOLUME_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);

/// Takes the drain a step further. Returns whether the Machine is stored as drained, and still is.
pub(super) fn is_done(
    scope: &mut MachineScope,
    node: Option<&Node>,
    observed: &InstanceObservation,
    gone: bool,
    reconcile: &mut Reconcile,
) -> bool {
    let drained = scope
        .machine
        .condition(DRAINED)
        .filter(|drained| drained.holds());
    let stored = drained.map(|drained| drained.reason.as_str());
    let has_given_up = stored == Some(TIMED_OUT) && node.is_some_and(is_cordoned_for_good);
    // Until the cloud has answered, a Node that serves shows that its instance runs.
    let is_serving = matches!(observed, InstanceObservation::Unknown)
        && node.is_some_and(|node| !gone && node.kubelet_ready() && !node.is_retiring());
    let is_running = is_serving || is_yet_to_end(scope, observed, reconcile);
    if stored.is_some() && (node.is_none() || has_given_up || !is_running) {
        return true;
    }
    let excluded = annotation(&scope.machine.metadata, keys::EXCLUDE_DRAINING).is_some();
    let is_off = matches!(observed, InstanceObservation::Present(instance) if instance.state == State::Stopped);
    let is_stopped = is_off && node.is_some_and(|node| !node.kubelet_ready());
    // As in OpenShift, a preDrain hook holds only a Machine that has had a Node to drain.
    // https://github.com/openshift/machine-api-operator/blob/951196122fe4/pkg/controller/machine/drain_controller.go#L89
    let joined = node.is_some() || scope.machine.node_name().is_some();
    let is_behind = stored.is_some() && (is_stopped || node.is_some_and(Node::is_retiring));
    if joined && !excluded && !is_behind && awaits_hook(scope) {
        return false;
    }
    let skip = match node {
        None if !gone && !missing_node::is_confirmed(scope, reconcile) => return false,
        None if !gone && !is_off && !is_spared_without_node(scope, reconcile) => return false,
        None => "there is no Node to drain",
        Some(_) if gone => "the instance is gone, and its pods with it",
        Some(_) if is_stopped => "the instance is stopped, so no pod runs on it",
        Some(node) if !is_spared(scope, node, reconcile) => return false,
        Some(_) if excluded => "an annotation excludes the drain",
        Some(node) => return drain(scope, node, stored.is_some(), reconcile),
    };
    if stored.is_none() {
        finish(scope, "DrainSkipped", skip);
    }
    stored.is_some()
}

/// Whether the next step after the drain would terminate the instance.
fn is_yet_to_end(
    scope: &MachineScope,
    observed: &InstanceObservation,
    reconcile: &Reconcile,
) -> bool {
    match observed {
        InstanceObservation::Present(instance) => {
            let is_ending = |location| is_ending(location, &instance.id, reconcile);
            is_alive(instance) && !scope.location.as_ref().is_some_and(is_ending)
        }
        observed => matches!(observed, InstanceObservation::NotYetVisible),
    }
}

fn awaits_hook(scope: &mut MachineScope) -> bool {
    let Some(hook) = scope.machine.spec.lifecycle_hooks.pre_drain.first() else {
        return false;
    };
    let message = format!(
        "{} has yet to remove its preDrain hook {}",
        hook.owner, hook.name
    );
    if scope
        .conditions
        .set(WAITING, true, "PreDrainHook", &message)
    {
        scope.conditions.event(false, BLOCKED, &message);
    }
    true
}

fn finish(scope: &mut MachineScope, reason: &str, message: &str) {
    scope.conditions.set(DRAINED, true, reason, message);
    scope.conditions.event(reason == TIMED_OUT, reason, message);
}

/// Whether the pool's budget and the quorum can spare the Node. Only the controller may say so,
/// since it takes nodes out too. No timeout ends this wait.
///
/// A worker that is down or is being reclaimed is out of service whatever anybody says, and one
/// with no agent is in no rollout.
fn is_spared(scope: &mut MachineScope, node: &Node, reconcile: &mut Reconcile) -> bool {
    let is_out = !node.kubelet_ready() || node.is_reclaimed() || node.desired().is_empty();
    if node.is_retiring() || (is_out && !node.is_control_plane()) {
        return true;
    }
    let (name, machine) = (node.name(), key(&scope.machine.metadata));
    let error = (node.get(keys::RETIREMENT_REQUESTED) != machine).then(|| {
        let patch = json!({"metadata": {"annotations": {keys::RETIREMENT_REQUESTED: machine}}});
        write(node, patch, reconcile)
    });
    let refusal = node.is_control_plane().then(|| {
        ControlPlane::of(&reconcile.controller.objects.nodes).refusal(node, Stage::Claim, |_| false)
    });
    match (error.flatten(), refusal.flatten()) {
        (Some(error), _) => {
            let message = format!("cannot write Node {name}: {error}");
            scope.conditions.warn(BLOCKED, "DrainRequeued", &message);
        }
        (None, Some(refusal)) => {
            let message = format!("Node {name} cannot be spared: {}", refusal.message);
            scope
                .conditions
                .warn("WaitingForQuorum", "DrainRequeued", &message);
        }
        (None, None) if let Some(why) = node.annotations.get(keys::RETIREMENT_WAIT) => {
            let message = format!("Node {name} cannot be spared: {why}");
            scope.conditions.wait("WaitingForSlot", &message);
        }
        (None, None) => {
            let message = format!(
                "the controller of the pools has yet to let Node {name} go: it is not running, or other Machines go first"
            );
            scope.conditions.wait("WaitingForController", &message);
        }
    }
    false
}

/// The same, for a member whose Node somebody has deleted. The controller already counts it as out.
fn is_spared_without_node(scope: &mut MachineScope, reconcile: &Reconcile) -> bool {
    let is_member = scope.machine.is_control_plane() && scope.machine.node_name().is_some();
    let refusal = ControlPlane::of(&reconcile.controller.objects.nodes).refusal_without_node();
    let Some(refusal) = refusal.filter(|_| is_member) else {
        return true;
    };
    let message = format!("the instance cannot be spared: {refusal}");
    scope
        .conditions
        .warn("WaitingForQuorum", "DrainRequeued", &message);
    false
}

/// Returns why the last write of the Node failed, if it did.
fn write<'a>(node: &Node, patch: Value, reconcile: &mut Reconcile<'a>) -> Option<&'a RequestError> {
    let request = Request::patch(node.object_ref(), patch);
    let error = reconcile.builder.error(&request.subject());
    reconcile.builder.send(request);
    error
}

pub(super) fn is_cordoned_for_good(node: &Node) -> bool {
    node.unschedulable && node.is_retiring()
}

/// Returns whether the Machine is stored as drained, and its Node is empty.
fn drain(
    scope: &mut MachineScope,
    node: &Node,
    is_stored: bool,
    reconcile: &mut Reconcile,
) -> bool {
    let name = node.name();
    let (is_cordoned, progress) = (is_cordoned_for_good(node), advance(scope, node, reconcile));
    let (reason, mut message) = match progress.wait {
        None => {
            if !is_stored {
                finish(scope, SUCCEEDED, &format!("drained Node {name}"));
            }
            return is_stored;
        }
        // After a restart, what is stored stands until the lists say otherwise.
        Some(Wait::Listing) if is_stored && is_cordoned => {
            scope.conditions.keep(WAITING);
            return false;
        }
        Some(Wait::Listing) => (DRAINING, format!("Node {name} is being drained")),
        Some(Wait::Pod(pod)) => (DRAINING, format!("pod {pod} on Node {name} has yet to end")),
        Some(Wait::Blocked(why)) => (BLOCKED, format!("Node {name} cannot be drained: {why}")),
        Some(Wait::Volumes(why)) => (VOLUMES, format!("Node {name} has no pods left, and {why}")),
    };
    let timeout = scope.parsed.drain_timeout;
    let timeout = timeout.or(reconcile.controller.settings.drain_timeout);
    let timeouts = [
        (
            timeout.filter(|timeout| !timeout.is_zero()),
            DRAINED,
            DRAINING,
        ),
        (
            (reason == VOLUMES).then_some(VOLUME_TIMEOUT),
            WAITING,
            VOLUMES,
        ),
    ];
    let deadlines = timeouts.into_iter().filter_map(|(timeout, type_, reason)| {
        Some((
            later(scope.conditions.since(type_, reason), timeout?),
            timeout?,
        ))
    });
    if let Some((deadline, timeout)) = deadlines.min() {
        if reconcile.builder.reached(deadline) {
            let message = format!("gave up draining Node {name} after {timeout:#}: {message}");
            finish(scope, TIMED_OUT, &message);
            return false;
        }
        message += &format!("; the deletion goes on at {deadline:.0}");
    }
    let draining = format!("Node {name} is being drained");
    if scope.conditions.set(DRAINED, false, DRAINING, &draining) {
        scope
            .conditions
            .event(false, "DrainProceeds", &format!("draining Node {name}"));
    }
    let waited = scope
        .machine
        .condition(WAITING)
        .map(|waiting| waiting.reason.as_str());
    // The block may be on a node whose instance is gone, which only the cloud can tell.
    let cloud_error = scope.cloud_error(reconcile);
    let lists = &reconcile.controller.cloud.lists;
    let is_unasked = cloud_error.is_none()
        && scope
            .location
            .iter()
            .any(|location| !lists.contains_key(location));
    let is_unknown = reason == DRAINING && progress.is_untried;
    if (waited == Some(BLOCKED) && is_unasked)
        || (matches!(waited, Some(BLOCKED | VOLUMES)) && is_unknown)
    {
        scope.conditions.keep(WAITING);
    } else if reason == BLOCKED {
        if let Some((_, cause)) = cloud_error {
            message += &format!("; also, {cause}");
        }
        scope.conditions.warn(BLOCKED, "DrainRequeued", &message);
    } else {
        scope.conditions.wait(reason, &message);
    }
    false
}

/// Cordons the Node, or else empties it.
fn advance(scope: &MachineScope, node: &Node, reconcile: &mut Reconcile) -> Progress {
    if !is_cordoned_for_good(node) {
        let machine = key(&scope.machine.metadata);
        let patch = json!({"metadata": {"annotations": {keys::RETIRING: machine, keys::RETIREMENT_REQUESTED: null, keys::RETIREMENT_WAIT: null}}, "spec": {"unschedulable": true}});
        let error =
            write(node, patch, reconcile).map(|error| format!("it cannot be cordoned: {error}"));
        return Progress::waiting(error.map_or(Wait::Listing, Wait::Blocked));
    }
    reconcile
        .controller
        .drains
        .advance(node, Purpose::Deletion, &mut reconcile.builder)
}
