//! Maintenance windows. They hold back only the updates that drain or reboot.
//!
//! A window opens by the local clock and lasts its duration in elapsed time. A start that daylight
//! saving skips moves forward by the gap, and one that it repeats counts once, the first time.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp, ToSpan};
use millwright_api::rollout_policy::OpeningTimes;
use millwright_reconcile::PlanBuilder;
use millwright_reconcile::time::later;

use super::Snapshot;
use super::builder::Builder;
use super::deleted::{self, Terms};
use super::disruption::is_disruptive;
use super::policy::Policy;
use crate::Node;

pub(super) struct Schedule(pub(super) OpeningTimes);

#[derive(Debug, PartialEq)]
enum Now {
    OpenUntil(Timestamp),
    ClosedUntil(Timestamp),
}

impl Schedule {
    fn closed_until(&self, time: Timestamp) -> Option<Timestamp> {
        match self.at(time) {
            Now::ClosedUntil(opens) => Some(opens),
            Now::OpenUntil(_) => None,
        }
    }

    /// When the window that is open now has opened. The controller plans again at the next opening.
    pub(super) fn opened(&self, builder: &mut Builder) -> Option<Timestamp> {
        let now = builder.now;
        let spans = self
            .spans(now)
            .into_iter()
            .filter(|span| builder.reached(span.start) && now < span.end);
        spans.map(|span| span.start).max()
    }

    fn spans(&self, now: Timestamp) -> Vec<std::ops::Range<Timestamp>> {
        let today = self.0.zone.to_datetime(now).date();
        // Every window has opened in the last eight days, and opens again in the next eight.
        let dates = (-8..=8).filter_map(|days| today.checked_add(days.days()).ok());
        dates
            .flat_map(|date| {
                let windows =
                    self.0.windows.iter().filter(move |(day, ..)| {
                        *day as i8 == date.weekday().to_monday_zero_offset()
                    });
                windows.filter_map(move |(_, start, duration)| {
                    let opens = self.0.zone.to_timestamp(date.to_datetime(*start)).ok()?;
                    Some(opens..later(opens, *duration))
                })
            })
            .collect()
    }

    fn at(&self, now: Timestamp) -> Now {
        let spans = self.spans(now);
        match spans
            .iter()
            .filter(|span| span.contains(&now))
            .map(|span| span.end)
            .max()
        {
            Some(closes) => Now::OpenUntil(closes),
            None => Now::ClosedUntil(
                spans
                    .iter()
                    .map(|span| span.start)
                    .filter(|start| *start > now)
                    .min()
                    .unwrap_or(Timestamp::MAX),
            ),
        }
    }
}

/// When a node may next be disrupted that is under its `own` schedule and a `further` one, unless
/// it may be now. That is when both are open or, if they never are, when its own is.
pub(super) fn opens<Call>(
    own: Option<&Schedule>,
    further: Option<&Schedule>,
    builder: &mut PlanBuilder<Call>,
) -> Option<Timestamp> {
    let (now, schedules) = (builder.now, || own.into_iter().chain(further));
    for schedule in schedules() {
        let (Now::OpenUntil(change) | Now::ClosedUntil(change)) = schedule.at(now);
        builder.reached(change);
    }
    let mut time = now;
    // A week has every window, and daylight saving may shift those of one.
    while time <= later(now, SignedDuration::from_hours(15 * 24)) && time < Timestamp::MAX {
        match schedules().find_map(|schedule| schedule.closed_until(time)) {
            Some(opens) => time = opens,
            None => return (time > now).then_some(time),
        }
    }
    schedules().next()?.closed_until(now)
}

/// Says which nodes must wait before they are given one target.
pub(super) struct WindowCheck<'a> {
    snapshot: &'a Snapshot,
    target: &'a str,
    opens: Option<Timestamp>,
    deleted: BTreeMap<String, Terms>,
    /// Whether the way to the target is disruptive, by the config that it starts from.
    disruptive: BTreeMap<String, bool>,
    /// The configs from which all that is left of the way is urgent.
    urgent: BTreeSet<String>,
    barred_until: Option<Timestamp>,
}

impl<'a> WindowCheck<'a> {
    /// A pool at rest is not woken by its windows.
    pub(super) fn new<'s: 'a>(
        policy: &Policy,
        target: &'a str,
        busy: bool,
        builder: &mut Builder<'s>,
    ) -> Self {
        Self {
            snapshot: builder.snapshot,
            target,
            opens: opens(policy.schedule.as_ref().filter(|_| busy), None, builder),
            deleted: policy.deleted.clone(),
            disruptive: BTreeMap::new(),
            urgent: BTreeSet::new(),
            barred_until: None,
        }
    }

    fn terms(&self, node: &Node) -> Option<&Terms> {
        let origin = (!self.deleted.is_empty()).then(|| deleted::origin(node, self.snapshot));
        self.deleted.get(origin??.0)
    }

    /// Whether the node comes from a deleted pool, which keeps it from any change.
    pub(super) fn is_held(&self, node: &Node) -> bool {
        self.terms(node).is_some_and(|terms| terms.wait.is_some())
    }

    /// Lets the nodes that run this config have the target at any time.
    pub(super) fn exempt(&mut self, running: &str) {
        self.urgent.insert(running.into());
    }

    /// Whether the way to the target takes the node out of service, or may.
    pub(super) fn is_disruptive(&mut self, node: &Node) -> bool {
        let judge = || is_disruptive(node.current(), self.target, self.snapshot).unwrap_or(true);
        let known = self.disruptive.entry(node.current().into());
        *known.or_insert_with(judge)
    }

    /// Whether the node must wait, which is then kept for [`Self::barred_until`].
    pub(super) fn bars(&mut self, node: &Node) -> bool {
        let (is_barred, opens) = self.verdict(node);
        if let Some(opens) = opens.filter(|_| is_barred) {
            self.barred_until = Some(
                self.barred_until
                    .map_or(opens, |earlier| earlier.min(opens)),
            );
        }
        is_barred
    }

    /// Whether the node must wait, and until when. One that is back from a maintenance has no pods.
    pub(super) fn verdict(&mut self, node: &Node) -> (bool, Option<Timestamp>) {
        if self.is_held(node) {
            return (true, None);
        }
        let opens = self.terms(node).map_or(self.opens, |terms| terms.opens);
        let is_barred = opens.is_some()
            && !node.is_out_for_maintenance()
            && !self.urgent.contains(node.current())
            && self.is_disruptive(node);
        (is_barred, opens)
    }

    /// When the next window opens, if any node waits for one.
    pub(super) fn barred_until(&self) -> Option<Timestamp> {
        self.barred_until
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn windows_keep_to_the_local_clock_across_midnight_and_daylight_saving() {
        let (open, closed): (fn(_) -> _, fn(_) -> _) = (Now::OpenUntil, Now::ClosedUntil);
        // Berlin's clocks go forward on 2030-03-31 and back on 2030-10-27, both at 01:00 UTC.
        for (day, start, duration, now, expected, until) in [
            (
                "Saturday",
                "22:00",
                "4h",
                "2030-01-05T20:59:59Z",
                closed,
                "2030-01-05T21:00:00Z",
            ),
            (
                "Saturday",
                "22:00",
                "4h",
                "2030-01-05T21:00:00Z",
                open,
                "2030-01-06T01:00:00Z",
            ),
            (
                "Saturday",
                "22:00",
                "4h",
                "2030-01-06T00:30:00Z",
                open,
                "2030-01-06T01:00:00Z",
            ),
            (
                "Saturday",
                "22:00",
                "4h",
                "2030-01-06T01:00:00Z",
                closed,
                "2030-01-12T21:00:00Z",
            ),
            (
                "Monday",
                "00:15",
                "1h",
                "2030-01-06T23:30:00Z",
                open,
                "2030-01-07T00:15:00Z",
            ),
            (
                "Friday",
                "18:00",
                "62h",
                "2030-01-07T06:00:00Z",
                open,
                "2030-01-07T07:00:00Z",
            ),
            (
                "Sunday",
                "02:30",
                "1h",
                "2030-03-31T00:45:00Z",
                closed,
                "2030-03-31T01:30:00Z",
            ),
            (
                "Sunday",
                "01:00",
                "3h",
                "2030-03-31T02:30:00Z",
                open,
                "2030-03-31T03:00:00Z",
            ),
            (
                "Monday",
                "09:00",
                "1h",
                "2030-03-30T12:00:00Z",
                closed,
                "2030-04-01T07:00:00Z",
            ),
            (
                "Sunday",
                "02:30",
                "15m",
                "2030-10-27T00:35:00Z",
                open,
                "2030-10-27T00:45:00Z",
            ),
            (
                "Sunday",
                "02:30",
                "15m",
                "2030-10-27T01:35:00Z",
                closed,
                "2030-11-03T01:30:00Z",
            ),
            (
                "Sunday",
                "01:00",
                "3h",
                "2030-10-27T01:30:00Z",
                open,
                "2030-10-27T02:00:00Z",
            ),
        ] {
            let windows = json!([{"days": [day], "start": start, "duration": duration}]);
            let maintenance =
                serde_json::from_value(json!({"timeZone": "Europe/Berlin", "windows": windows}))
                    .unwrap();
            let found = Schedule(
                millwright_api::rollout_policy::Maintenance::validate(&maintenance).unwrap(),
            )
            .at(now.parse().unwrap());
            assert_eq!(
                found,
                expected(until.parse().unwrap()),
                "{day} {start} at {now}"
            );
        }
    }
}
