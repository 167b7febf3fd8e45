//! The two moves that spare the search its trivial states: observing events that call for no step, and
//! polling while time passes.

use millwright_controllers::agent;
use millwright_controllers::machine::Call;

use crate::convergence::QUIET;
use crate::environment::HostStep;
use crate::process::Task;
use crate::{Actor, Invariant, World};

/// Far more polls than fit in the time that is waited.
const MOST_POLLS: usize = 100_000;

fn only_asks(call: &Call) -> bool {
    matches!(
        call,
        Call::List(..) | Call::Capacity(..) | Call::Retirements(_)
    )
}

impl World {
    /// Afterwards, whoever is ready has a step to take that another could notice.
    pub(crate) fn catch_up_all(&mut self) {
        for actor in self.actors() {
            match actor {
                Actor::Host(index)
                    if self
                        .host_step(index)
                        .is_some_and(|due| due.1 == HostStep::FallSilent) =>
                {
                    self.step_host(index)
                }
                Actor::Collector if self.has_garbage => self.has_garbage = self.garbage().is_some(),
                _ => {
                    while self.needs_catching_up(actor) {
                        self.catch_up(actor);
                    }
                }
            }
        }
    }

    /// Whether the step changes nothing outside its own loop.
    pub(crate) fn is_poll(&self, task: &Task) -> bool {
        match task {
            Task::Agent(action) => matches!(action, agent::Action::Probe | agent::Action::Check(_)),
            Task::Request(step) => self.only_asks(&step.request),
            Task::Call(call) => only_asks(&call.call),
            Task::Query(_) => true,
        }
    }

    fn only_polls(&self, actor: Actor) -> bool {
        match actor {
            Actor::Cloud => self
                .pending_calls
                .iter()
                .all(|pending| only_asks(&pending.call.call)),
            _ => self
                .processes
                .get(&actor)
                .is_some_and(|process| process.only_polls == Some(true)),
        }
    }

    /// Lets time pass until somebody has more to do than to poll, or the world is at rest.
    pub(crate) fn wait(&mut self) {
        let end = self.now + QUIET;
        for _ in 0..MOST_POLLS {
            self.catch_up_all();
            let ready = Vec::from_iter(self.actors().filter(|actor| self.is_ready(*actor)));
            if !ready.iter().all(|actor| self.only_polls(*actor)) {
                return;
            }
            match (ready.first(), self.next_wake().filter(|wake| *wake <= end)) {
                (Some(actor), _) => drop(self.turn(*actor)),
                (None, Some(wake)) => self.now = wake,
                (None, None) => return self.now = end,
            }
        }
        self.violate(Invariant::Rest, "the planners poll without end");
    }
}
