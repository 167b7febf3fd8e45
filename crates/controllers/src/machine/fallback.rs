//! Which of its provider specs a Machine is launched from: the first that the cloud has not lately
//! refused to any Machine of the account.
//!
//! A token guards only one request, and in EC2 only within one zone. So the choice is stored in the
//! launch record, and changes only together with the token.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use millwright_api::machine::{Machine, keys};
use millwright_api::text::{printable, shortened};
use millwright_provider::{Error, Launch, ProviderSpec, Reason};
use millwright_reconcile::time::later;
use serde_json::{Value, json};

use super::call::Location;
use super::conditions::summary;
use super::launch_record::{Fallback, LaunchRecord};
use super::objects::annotation;
use super::reconcile::Reconcile;
use super::scope::MachineScope;

/// How long a refused choice is passed over.
const MEMORY: SignedDuration = SignedDuration::from_mins(3);

#[derive(Clone, Debug)]
struct Refusal {
    value: Value,
    error: Error,
    until: Timestamp,
}

/// The provider specs that the cloud has refused, in each account.
#[derive(Clone, Debug, Default)]
pub(super) struct Refusals(BTreeMap<Location, Vec<Refusal>>);

/// Whether this error sends the Machine on to its next choice. A fallback that the cloud finds
/// wrong does, as when a zone lacks the type. The Machine's own spec then fails it, as ever.
pub(super) fn moves_on(launch: &Launch, error: &Error) -> bool {
    let is_fallback =
        || LaunchRecord::of(&launch.machine).is_some_and(|record| record.fallback.is_some());
    match error {
        Error::Transient(Reason::Capacity | Reason::Quota, _) => {
            annotation(&launch.machine.metadata, keys::FALLBACKS).is_some() || is_fallback()
        }
        Error::Invalid(_) => is_fallback(),
        Error::Transient(..) => false,
    }
}

impl Refusals {
    /// Returns whether that is news.
    pub(super) fn insert(
        &mut self,
        location: &Location,
        launch: &Launch,
        error: &Error,
        now: Timestamp,
    ) -> bool {
        let value = &launch.machine.spec.provider_spec.value;
        let known = self.0.entry(location.clone()).or_default();
        let is_new = !known
            .iter()
            .any(|earlier| earlier.value == *value && earlier.error == *error);
        // One that has just run out is kept, so that its renewal is no news.
        known.retain(|earlier| earlier.value != *value && later(earlier.until, MEMORY) > now);
        known.push(Refusal {
            value: value.clone(),
            error: error.clone(),
            until: later(now, MEMORY),
        });
        is_new
    }
}

/// The cloud has refused every choice.
pub(super) struct Exhausted {
    pub(super) reason: &'static str,
    pub(super) message: String,
}

/// The fallback for the next launch, or nothing for the Machine's own spec.
pub(super) fn choose(
    scope: &MachineScope,
    location: &Location,
    reconcile: &mut Reconcile,
) -> Result<Option<Fallback>, Exhausted> {
    if let Some(record) = LaunchRecord::to_repeat(&scope.next) {
        return Ok(record.fallback);
    }
    let known = reconcile.controller.cloud.refusals.0.get(location);
    let mut refused = Vec::new();
    for (number, choice) in scope.parsed.choices.iter().enumerate() {
        let mut known = known.into_iter().flatten();
        match known.find(|refusal| refusal.value == choice.value) {
            Some(refusal) if !reconcile.builder.reached(refusal.until) => {
                refused.push(&refusal.error);
            }
            _ => {
                return Ok(refused.first().map(|first| Fallback {
                    number,
                    fields: choice.fields.clone(),
                    reason: reason(first).into(),
                    refusals: describe(&refused),
                }));
            }
        }
    }
    refused.first().map_or(Ok(None), |first| {
        // A time in the message would cost a write to every Machine at every try.
        let message = format!(
            "the cloud has refused the spec and every fallback, and each is tried again every {MEMORY:#}: {}",
            describe(&refused)
        );
        Err(Exhausted {
            reason: reason(first),
            message,
        })
    })
}

fn reason(error: &Error) -> &'static str {
    match error {
        Error::Transient(Reason::Quota, _) => "QuotaExceeded",
        _ => "InsufficientCapacity",
    }
}

/// What the cloud said of each choice, from the first on.
fn describe(refused: &[&Error]) -> String {
    summary(refused.iter().enumerate().map(|(number, error)| {
        let error = shortened(&printable(&error.to_string()), 300);
        match number {
            0 => format!("the spec: {error}"),
            _ => format!("fallback {number}: {error}"),
        }
    }))
}

/// The Machine as the provider is to launch it. The stored one keeps its own spec.
pub(super) fn applied(scope: &MachineScope, provider: &dyn ProviderSpec) -> Machine {
    let mut machine = scope.machine.clone();
    let record = scope.parsed.record.as_ref();
    if let Some(fallback) = record.and_then(|record| record.fallback.as_ref()) {
        let value = &mut machine.spec.provider_spec.value;
        // Only an edited record can fail here. The provider then refuses the empty spec.
        *value = provider
            .fallback(value, &fallback.fields)
            .unwrap_or_default();
    }
    machine
}

/// Says which fallback an instance was launched from, and why.
pub(super) fn show(scope: &mut MachineScope) {
    let record = scope.parsed.record.as_ref();
    let Some(fallback) = record.and_then(|record| record.fallback.as_ref()) else {
        return;
    };
    let message = format!(
        "launched from fallback {}, {}, since the cloud refused {}",
        fallback.number,
        json!(fallback.fields),
        fallback.refusals
    );
    let conditions = &mut scope.conditions;
    if conditions.set(keys::FALLBACK, true, &fallback.reason, &message) {
        conditions.event(false, keys::FALLBACK, &message);
    }
}
