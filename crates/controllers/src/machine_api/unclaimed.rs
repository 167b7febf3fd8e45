//! A Machine that no provider takes up, or deletes, says so. A provider replaces the condition.

use jiff::SignedDuration;
use millwright_api::machine::{Machine, keys};
use millwright_reconcile::time::later;
use millwright_reconcile::{ObjectRef, PlanBuilder};

use crate::machine::conditions::{ConditionsBuilder, VALID, WAITING};
use crate::machine::objects::{created, update};

/// A provider that is running takes up a Machine long before this.
const CLAIM_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);

pub(super) fn plan(machine: &Machine, builder: &mut PlanBuilder) {
    let meta = &machine.metadata;
    let claimed = meta
        .finalizers
        .iter()
        .flatten()
        .any(|finalizer| finalizer == keys::FINALIZER);
    let (since, event) = match &meta.deletion_timestamp {
        None if !claimed && machine.phase().is_empty() => (created(meta), "FailedCreate"),
        Some(deleted) if claimed && machine.phase() != "Deleting" => (deleted.0, "FailedDelete"),
        _ => return,
    };
    let mut next = machine.clone();
    let status = next.status.get_or_insert_default();
    let mut conditions =
        ConditionsBuilder::new(ObjectRef::of(machine), &status.conditions, builder.now);
    match machine.spec.provider_spec.kind() {
        "" if !claimed => conditions.validity(VALID, &machine.validate().err().unwrap_or_default()),
        kind if builder.reached(later(since, CLAIM_TIMEOUT)) => {
            let message = format!(
                "no provider answers for the kind {kind:?}; is it spelt right, and is its provider running?"
            );
            // Only once, since a provider that has just come writes its verdict before its claim.
            if machine
                .condition(WAITING)
                .is_none_or(|wait| wait.reason != "NoProvider")
            {
                conditions.clear(VALID);
            }
            conditions.warn("NoProvider", event, &message);
        }
        _ => return,
    }
    let (conditions, events) = conditions.finish();
    status.conditions = conditions;
    update(machine, &next, events, builder);
}
