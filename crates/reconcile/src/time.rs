//! Arithmetic on times that may have come from anybody.

use jiff::{SignedDuration, Timestamp};

/// Adds to a time without overflowing.
pub fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

/// The time in whole seconds, so that a write that is repeated stays the same.
pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Whether the time has come. If not, `wake` is brought forward to it.
pub fn reached(time: Timestamp, now: Timestamp, wake: &mut Option<Timestamp>) -> bool {
    if time > now {
        *wake = Some(wake.map_or(time, |wake| wake.min(time)));
    }
    time <= now
}
