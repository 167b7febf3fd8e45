//! The planner's time, which counts from the boot. A clock that is set cannot end a verification early.

use std::sync::LazyLock;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

/// An `Instant` cannot be stored for the next process, so the uptime says where it stands.
static ORIGIN: LazyLock<(Instant, Timestamp)> =
    LazyLock::new(|| (Instant::now(), uptime().unwrap_or_else(Timestamp::now)));

fn uptime() -> Option<Timestamp> {
    let text = std::fs::read_to_string("/proc/uptime").ok()?;
    let seconds = text.split(' ').next()?.parse().ok()?;
    Timestamp::from_duration(SignedDuration::try_from_secs_f64(seconds).ok()?).ok()
}

pub(crate) fn now() -> Timestamp {
    let (instant, time) = *ORIGIN;
    time.checked_add(instant.elapsed())
        .unwrap_or(Timestamp::MAX)
}

/// What the wall clock shows, as it is now set, at one of the planner's times.
pub(crate) fn wall(time: Timestamp) -> Timestamp {
    let wall = Timestamp::now().checked_add(time.duration_since(now()));
    wall.unwrap_or(Timestamp::MAX)
}

/// The wall clock, in whole seconds.
pub(crate) fn second() -> Timestamp {
    millwright_reconcile::time::whole_second(Timestamp::now())
}

/// Ends at one of the planner's times, or never.
pub(crate) async fn reached(time: Option<Timestamp>) {
    match time.map(|time| time.duration_since(now())) {
        Some(left) => tokio::time::sleep(left.try_into().unwrap_or_default()).await,
        None => std::future::pending().await,
    }
}
