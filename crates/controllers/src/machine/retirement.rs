//! Shows on a Machine that the cloud is going to stop or terminate its instance. Only an answer
//! changes the condition, and nothing else depends on there being one.

use jiff::SignedDuration;
use millwright_api::machine::keys::RETIREMENT_SCHEDULED;
use millwright_api::text::{printable, shortened};
use millwright_reconcile::Backoff;
use millwright_reconcile::time::later;

use super::call::{Call, CallKey, Location};
use super::reconcile::Reconcile;
use super::scope::MachineScope;

/// Such notices mostly come days ahead.
const POLL_MILLIS: i64 = 600_000;
/// An account that lacks the right is asked no more often than one that has it.
pub(super) const BACKOFF: Backoff = Backoff::from_millis(POLL_MILLIS, POLL_MILLIS);

/// For a Machine whose instance runs.
pub(super) fn show(
    scope: &mut MachineScope,
    id: &str,
    location: &Location,
    reconcile: &mut Reconcile,
) {
    if !reconcile.retirement_polls.contains(location) {
        reconcile.retirement_polls.insert(location.clone());
    }
    let Some((_, scheduled)) = reconcile.controller.cloud.retirements.get(location) else {
        return;
    };
    let own = scheduled.iter().filter(|notice| notice.instance == id);
    let Some(notice) = own.min_by_key(|notice| (notice.not_before, &notice.event)) else {
        return scope.conditions.clear(RETIREMENT_SCHEDULED);
    };
    let time = notice.not_before.map(|time| format!(" from {time:.0}"));
    let message = format!(
        "the cloud is going to take instance {id} out of service{}: {}",
        time.unwrap_or_default(),
        shortened(&printable(&notice.event), 500)
    );
    let conditions = &mut scope.conditions;
    if conditions.set(RETIREMENT_SCHEDULED, true, "ScheduledEvent", &message) {
        conditions.event(true, RETIREMENT_SCHEDULED, &message);
    }
}

/// Asks each account that [`show`] has named, if that is due.
pub(super) fn poll(reconcile: &mut Reconcile) {
    for location in std::mem::take(&mut reconcile.retirement_polls) {
        let known = reconcile.controller.cloud.retirements.get(&location);
        let due = known.map(|(asked, _)| later(*asked, SignedDuration::from_millis(POLL_MILLIS)));
        if due.is_none_or(|due| reconcile.builder.reached(due)) {
            let call_key = CallKey::Retirements(location.clone());
            reconcile.call(&location, &call_key, || Call::Retirements(location.clone()));
        }
    }
}
