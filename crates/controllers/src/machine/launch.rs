//! A Machine that has no instance yet.
//!
//! Each call to launch follows a write of its own record, so the Machine was there and not being
//! deleted a moment before. The record is withdrawn only if nothing can have been launched.

use jiff::SignedDuration;
use millwright_api::machine::keys;
use millwright_generate::UserData;
use millwright_provider::{CLUSTER_TAG, Error, Launch, MACHINE_TAG, Sensitive};
use millwright_reconcile::time::later;
use millwright_reconcile::{ObjectRef, Request};
use serde_json::json;

use super::call::{Call, CallKey, Location};
use super::conditions::{INSTANCE_EXISTS, WAITING, describe_errors};
use super::fallback::{self, Exhausted};
use super::launch_record::{Fallback, LaunchRecord};
use super::objects::{annotate, namespace};
use super::observation::InstanceObservation;
use super::parsed::in_provider_spec;
use super::reconcile::Reconcile;
use super::scope::MachineScope;
use super::secret::{SECRET_MISSING, Secret};
use super::user_data;

const EVENT: &str = "FailedCreate";
const INVALID: Option<&str> = Some("InvalidConfiguration");
/// How long a stored record allows its call.
const RECORD_VALIDITY: SignedDuration = SignedDuration::from_secs(10);
/// Launches under way at once. EC2 allows bursts of five.
/// <https://docs.aws.amazon.com/ec2/latest/devguide/ec2-api-throttling.html>
const MAX_LAUNCHES: usize = 5;
/// After being throttled: how long all launches pause, and how long they then go one by one.
const THROTTLE_PAUSE: SignedDuration = SignedDuration::from_secs(1);
const THROTTLE_PERIOD: SignedDuration = SignedDuration::from_mins(1);

pub(super) fn plan(
    scope: &mut MachineScope,
    observed: &InstanceObservation,
    reconcile: &mut Reconcile,
) {
    scope.conditions.set(
        INSTANCE_EXISTS,
        false,
        "InstanceNotCreated",
        "no instance has been launched",
    );
    let attempt = reconcile.controller.cloud.attempts.get(scope.uid);
    if attempt.is_some_and(|attempt| attempt.calling.is_some()) {
        watch_secrets(scope, reconcile);
        return scope.conditions.keep(WAITING);
    }
    let allowed = attempt.and_then(|attempt| attempt.allowed);
    let allowed =
        allowed.is_some_and(|since| !reconcile.builder.reached(later(since, RECORD_VALIDITY)));
    let record = scope.parsed.record.as_ref();
    let same_spec =
        record.is_none_or(|record| record.generation == scope.machine.metadata.generation);
    let clean = matches!(
        observed,
        InstanceObservation::NotLaunched | InstanceObservation::Gone
    );
    let token = record.map(LaunchRecord::client_token);
    let is_spent = token.is_some() && attempt.is_some_and(|attempt| attempt.spent == token);
    if let Some(record) = record.filter(|_| clean && !(allowed && same_spec)) {
        // A request that is repeated for lack of an answer keeps its token, in case the cloud only lags.
        let changes_token =
            matches!(observed, InstanceObservation::NotLaunched) || !same_spec || is_spent;
        annotate(
            &mut scope.next.metadata,
            keys::LAUNCH,
            record.withdrawn(changes_token),
        );
    }
    let Some(user_data) = user_data_if_ready(scope, clean, reconcile) else {
        return;
    };
    let Some(location) = scope
        .location
        .clone()
        .filter(|location| is_reachable(scope, location, reconcile))
    else {
        return;
    };
    if let Some(record) = record.filter(|_| is_spent && !clean) {
        let until = later(
            record.last_attempt,
            reconcile.controller.settings.launch_grace,
        );
        let message = format!(
            "the cloud holds the token for an earlier request; unless that yields an instance, a new one follows at {until:.0}"
        );
        scope.set_phase("Provisioning");
        return scope.conditions.wait("LaunchUnconfirmed", &message);
    }
    let fallback = match fallback::choose(scope, &location, reconcile) {
        Ok(fallback) => fallback,
        Err(Exhausted { reason, message }) => {
            scope.set_phase("Provisioning");
            return scope.conditions.warn(reason, EVENT, &message);
        }
    };
    show_last_try(scope, &location, reconcile);
    if !same_spec && !clean {
        // A token guards only a request that is the same as the first.
        let message =
            "the spec has changed, and the request for the old one may yet yield an instance";
        return scope.conditions.wait("LaunchUnconfirmed", message);
    }
    let call_key = CallKey::launch(scope.machine);
    let answered = allowed || !matches!(observed, InstanceObservation::Unknown);
    let shown = scope.status.phase == scope.machine.phase() && scope.conditions.events.is_empty();
    if !(answered
        && shown
        && scope.is_stored()
        && reconcile.is_due(&call_key)
        && has_room(&location, reconcile))
    {
        return;
    }
    if let Some(token) = token.filter(|_| allowed) {
        reconcile.launches += 1;
        let launch = launch_request(scope, token, user_data, reconcile);
        reconcile.call(&location, &call_key, || {
            Call::Launch(location.clone(), launch)
        });
    } else {
        write_record(scope, location, fallback, reconcile);
    }
}

/// Keeps a launch's Secrets watched while it is in flight. A watch that opened again would look like
/// a changed Secret, and cut the back-off short.
pub(super) fn watch_secrets(scope: &MachineScope, reconcile: &mut Reconcile) {
    let namespace = namespace(&scope.machine.metadata);
    let user_data = scope.parsed.user_data().ok().flatten();
    let user_data = user_data.map(|name| user_data::secret_for(namespace, name, reconcile));
    let credentials = scope
        .location
        .iter()
        .filter_map(|location| location.account.credentials.as_ref());
    for name in credentials.chain(&user_data) {
        reconcile.secret(namespace, name);
    }
}

/// The user data, if the spec is valid and its Secrets are there. If not, it says what is wrong.
fn user_data_if_ready(
    scope: &mut MachineScope,
    clean: bool,
    reconcile: &mut Reconcile,
) -> Option<Sensitive> {
    let user_data = match scope.parsed.user_data() {
        Ok(name) => name,
        Err(errors) => {
            scope.fail(INVALID, None, &describe_errors(errors));
            return None;
        }
    };
    let namespace = namespace(&scope.machine.metadata);
    let user_data = user_data.map(|name| user_data::secret_for(namespace, name, reconcile));
    let credentials = scope.location.as_ref()?.account.credentials.clone();
    let (mut data, mut missing, mut unknown) = (Sensitive::default(), Vec::new(), false);
    for (what, name, key) in [
        ("user data", user_data, Some(UserData::KEY)),
        ("credentials", credentials, None),
    ] {
        let Some(name) = name else { continue };
        let secret = reconcile.secret(namespace, &name);
        unknown |= secret == Secret::Unknown;
        if let Some((reason, problem)) = secret.problem(key) {
            missing.push((
                reason,
                format!("{what} Secret {namespace}/{name} {problem}"),
            ));
        } else if let (Secret::Present(present), Some(key)) = (secret, key) {
            data = present.get(key)?.clone();
        }
    }
    if unknown {
        scope.conditions.keep(WAITING);
        return None;
    }
    let Some(reason) = missing.iter().map(|problem| problem.0).min() else {
        return Some(data);
    };
    let problems = missing
        .into_iter()
        .map(|problem| problem.1)
        .collect::<Vec<_>>();
    await_secrets(scope, reason, &problems.join(", and "), clean, reconcile);
    None
}

fn await_secrets(
    scope: &mut MachineScope,
    reason: &str,
    problem: &str,
    clean: bool,
    reconcile: &mut Reconcile,
) {
    let was_missing = scope
        .machine
        .condition(WAITING)
        .is_some_and(|waiting| waiting.reason == SECRET_MISSING);
    // One failed read after a restart must not start the clock again.
    let reason = if was_missing { SECRET_MISSING } else { reason };
    if reason != SECRET_MISSING || !clean {
        scope.set_phase("Provisioning");
        return scope.conditions.warn(reason, EVENT, problem);
    }
    let timeout = scope.parsed.secret_timeout;
    let timeout = timeout.unwrap_or(reconcile.controller.settings.secret_timeout);
    let deadline = later(scope.conditions.since(WAITING, reason), timeout);
    if reconcile.builder.reached(deadline) {
        let message =
            format!("{problem}, after {timeout:#}; the launch still follows once that is mended");
        scope.conditions.wait(reason, &message);
        scope.fail(INVALID, Some(EVENT), &message);
    } else {
        scope.set_phase("Provisioning");
        scope.conditions.warn(
            reason,
            EVENT,
            &format!("{problem}; the Machine fails at {deadline:.0}"),
        );
    }
}

/// Only an account that has answered is asked to launch. So a wrong region or endpoint never leaves
/// a launch uncertain, and never holds up a deletion.
fn is_reachable(scope: &mut MachineScope, location: &Location, reconcile: &mut Reconcile) -> bool {
    let cloud_error = scope.report_cloud_error(EVENT, reconcile);
    if !cloud_error && reconcile.controller.cloud.lists.contains_key(location) {
        return true;
    }
    reconcile.poll_closely(location, reconcile.builder.now);
    scope.set_phase("Provisioning");
    if !cloud_error {
        launching(scope);
    }
    false
}

fn show_last_try(scope: &mut MachineScope, location: &Location, reconcile: &mut Reconcile) {
    let failure = reconcile
        .controller
        .calls
        .failure(&CallKey::launch(scope.machine));
    match failure.map(|failure| &failure.error) {
        Some(Error::Invalid(error)) => {
            return scope.fail(
                INVALID,
                Some(EVENT),
                &in_provider_spec("spec", error).to_string(),
            );
        }
        Some(error) => scope.warn_of_error(EVENT, "launch an instance", error),
        None if is_throttled(location, reconcile) => {
            scope.conditions.wait(
                "Throttled",
                "the cloud limits launches, and this one is in the queue",
            );
        }
        None => launching(scope),
    }
    scope.set_phase("Provisioning");
}

/// What the cloud last said stands until it says otherwise, also after a restart.
fn launching(scope: &mut MachineScope) {
    let cloud_reasons = [
        "InsufficientCapacity",
        "QuotaExceeded",
        "Throttled",
        "CredentialsRefused",
        "CloudError",
    ];
    match scope.machine.condition(WAITING) {
        Some(waiting) if cloud_reasons.contains(&waiting.reason.as_str()) => {
            scope.conditions.keep(WAITING)
        }
        _ => scope
            .conditions
            .wait("Launching", "the cloud has yet to launch the instance"),
    }
}

fn is_throttled(location: &Location, reconcile: &Reconcile) -> bool {
    let throttled = reconcile.controller.cloud.throttled.get(location);
    throttled.is_some_and(|since| later(*since, THROTTLE_PERIOD) > reconcile.builder.now)
}

fn has_room(location: &Location, reconcile: &mut Reconcile) -> bool {
    let throttled = reconcile.controller.cloud.throttled.get(location);
    let limit = if is_throttled(location, reconcile) {
        1
    } else {
        MAX_LAUNCHES
    };
    reconcile.launches < limit
        && throttled.is_none_or(|since| reconcile.builder.reached(later(*since, THROTTLE_PAUSE)))
}

fn write_record(
    scope: &MachineScope,
    location: Location,
    fallback: Option<Fallback>,
    reconcile: &mut Reconcile,
) {
    let mut record = LaunchRecord::new(scope.machine, location.account, reconcile.builder.now);
    record.fallback = fallback;
    if let Some(earlier) = &scope.parsed.record {
        record.first_attempt = earlier.first_attempt;
    }
    let kind = reconcile.controller.provider.kind();
    let patch =
        json!({"metadata": {"annotations": {keys::LAUNCH: record.text(), keys::PROVIDER: kind}}});
    let request = Request::patch(ObjectRef::of(scope.machine), patch);
    reconcile.launches += usize::from(reconcile.builder.send(request));
}

/// Whether [`write_record`] made this request. The only other that writes the provider is a claim,
/// which adds the finalizer too.
pub(super) fn is_record(request: &Request) -> bool {
    let metadata = &request.body["metadata"];
    metadata["annotations"][keys::PROVIDER].is_string() && metadata["finalizers"].is_null()
}

fn launch_request(
    scope: &MachineScope,
    token: String,
    user_data: Sensitive,
    reconcile: &Reconcile,
) -> Launch {
    let cluster = reconcile.controller.cluster_uid().into();
    Launch {
        machine: fallback::applied(scope, reconcile.controller.provider),
        token,
        tags: [
            (CLUSTER_TAG.into(), cluster),
            (MACHINE_TAG.into(), scope.uid.into()),
        ]
        .into(),
        user_data,
    }
}
