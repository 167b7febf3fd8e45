//! The invariants that hold once faults and edits have stopped.
//!
//! A wait counts only if its cause is really there in the model, and is not millwright's to remove.

mod exclusion;
mod machines;
mod pools;
mod targets;

use jiff::SignedDuration;

use crate::api::Kind;
use crate::{Edit, Invariant, Violation, World};

/// Longer than the longest deadline that status tells of, which is a drain's hour.
pub(crate) const QUIET: SignedDuration = SignedDuration::from_mins(65);
/// How long a restart is watched: long enough for a sweep.
const AFTER_RESTART: SignedDuration = SignedDuration::from_mins(15);
/// The bounds on convergence.
const LONGEST: SignedDuration = SignedDuration::from_hours(6);
const MOST_WRITES: u64 = 1000;

type Checked = Result<(), Violation>;

fn require(holds: bool, invariant: Invariant, how: impl FnOnce() -> String) -> Checked {
    if holds {
        Ok(())
    } else {
        Err(Violation {
            invariant,
            how: how(),
        })
    }
}

impl World {
    /// Ends every fault, lets the world come to rest, and judges it.
    pub(crate) fn quiesce(&mut self) {
        if self.violation.is_some() {
            return;
        }
        self.trace('-', || "faults and edits stop".into());
        self.recoveries()
            .into_iter()
            .for_each(|recovery| self.inject(recovery));
        self.edit(Edit::Uncorrupt);
        // A health check would go on replacing Machines that cannot launch, as it is meant to.
        if self.api.list(Kind::MachineHealthCheck).len() > 0 {
            self.edit(Edit::Secrets);
        }
        let (began, stored) = (self.now, |world: &Self| {
            world.counters.get("writes", "stored")
        });
        let before = stored(self);
        self.last_change = began;
        while self.now < self.last_change + QUIET && self.violation.is_none() {
            self.pass(
                self.now
                    .duration_until(self.last_change + QUIET)
                    .min(AFTER_RESTART),
            );
            let (time, writes) = (
                began.duration_until(self.last_change),
                stored(self) - before,
            );
            if time > LONGEST || writes > MOST_WRITES {
                self.violate(
                    Invariant::Rest,
                    format!("{writes} writes in {time:#} without faults"),
                );
            }
        }
        self.check_at_rest();
    }

    /// Judges a world that has come to rest.
    pub(crate) fn check_at_rest(&mut self) {
        if self.violation.is_some() {
            return;
        }
        let mut is_waiting = false;
        let verdict = self.check_pools(&mut is_waiting);
        if let Err(it) = verdict.and_then(|()| self.check_machines(&mut is_waiting)) {
            return self.violate(it.invariant, it.how);
        }
        if !is_waiting
            && self
                .kured_lock()
                .is_some_and(|lock| lock.contains("millwright"))
        {
            return self.violate(Invariant::NoLeak, "kured's lock is kept");
        }
        self.counters.count(
            "ends",
            if is_waiting {
                "waits, and says why"
            } else {
                "converged"
            },
        );
        self.trace('-', || "all is at rest, and every loop is restarted".into());
        let last = self.last_change;
        let actors = Vec::from_iter(self.processes.keys().copied());
        actors.into_iter().for_each(|actor| self.start(actor));
        // Nothing says which loop has its lists first.
        self.turn(crate::Actor::Pools);
        self.pass(AFTER_RESTART);
        if self.last_change != last {
            self.violate(Invariant::Rest, "a restart at rest causes a write");
        }
    }
}
