//! What goes wrong. A fault is counted only when it has something to act on.

use jiff::SignedDuration;
use millwright_provider::Reason;
use serde_json::json;

use crate::api::{Kind, Part, Refusal, Request, text};
use crate::cloud::transient;
use crate::host::Power;
use crate::{Actor, World};

/// What the network does to one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// Nothing.
    Fine,
    /// It never arrives.
    RequestLost,
    /// It takes effect, and its sender is told that it timed out.
    ReplyLost,
    /// Somebody else writes its object just before it arrives.
    Overtaken,
    /// A controller's request arrives only at the next [`Fault::Deliver`], and it plans meanwhile.
    RequestDelayed,
    /// It takes effect at once, and only its reply comes that late.
    ReplyDelayed,
}

/// Something that goes wrong. Machines and instances are chosen by their number, modulo how many
/// there are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// A loop's process is killed, and starts again knowing nothing.
    Crash(Actor),
    /// A watch delivers nothing, or goes on.
    Stall(Actor, Kind, bool),
    /// A watch loses its events, and lists again.
    Miss(Actor, Kind),
    /// The delayed requests and replies of a controller arrive.
    Deliver(Actor),
    /// The API server goes out of reach, or comes back.
    Outage(bool),
    /// A machine goes down, and never comes back.
    Death(usize),
    /// A machine loses its power for a moment.
    PowerCut(usize),
    /// One of [`Host::faults`](crate::host::Host::faults) begins.
    HostFault(usize, &'static str),
    /// New instances take so many seconds to show and, if so marked, ended ones do not show at all.
    Lag(i64, bool),
    /// An instance is gone without a trace.
    Vanish(usize),
    /// The cloud begins to refuse a call.
    Refuse(&'static str, Reason),
    /// A mutating webhook begins to undo millwright's patches of this kind.
    Webhook(Kind),
    /// The cloud's refusals, the machines' faults and the webhook end.
    Recover,
    /// The clock goes on by so many milliseconds, though some actors have yet to take their turn.
    Delay(u16),
}

impl World {
    /// Whether a request arrives.
    pub(crate) fn gets_through(&mut self, actor: Actor, delivery: Delivery) -> bool {
        if actor != Actor::Cloud && !self.reaches_api(actor) {
            self.counters.count("faults", "request in an outage");
            return false;
        }
        if delivery == Delivery::RequestLost {
            self.note_fault("lost request", actor);
        }
        delivery != Delivery::RequestLost
    }

    /// Whether its answer does.
    pub(crate) fn comes_back(&mut self, actor: Actor, delivery: Delivery) -> bool {
        if delivery == Delivery::ReplyLost {
            self.note_fault("lost reply", actor);
        }
        delivery != Delivery::ReplyLost
    }

    /// Whether a read is answered.
    pub(crate) fn read(&mut self, actor: Actor, delivery: Delivery) -> Result<(), Refusal> {
        let is_answered = self.gets_through(actor, delivery) && self.comes_back(actor, delivery);
        is_answered.then_some(()).ok_or(Refusal::Silence)
    }

    /// Writes something that no planner reads, as a heartbeat does.
    pub(crate) fn overtake(&mut self, request: &Request) {
        let (kind, name) = match request {
            Request::Patch(kind, name, ..) | Request::Delete(kind, name, _) => {
                (*kind, name.as_str())
            }
            Request::Replace(kind, _, object) => (*kind, text(&object["metadata"]["name"])),
            Request::Create(..) | Request::Evict(..) => return,
        };
        if let Some(object) = self.api.get(kind, name) {
            let beat = object
                .annotation("example.com/beat")
                .is_empty()
                .then_some("1");
            let patch = json!({"metadata": {"annotations": {"example.com/beat": beat}}});
            self.counters.count("faults", "forced conflict");
            let _ = self.ask(Request::Patch(kind, name.into(), Part::Object, patch));
        }
    }

    pub(crate) fn note_fault(&mut self, what: &'static str, actor: Actor) {
        self.counters.count("faults", what);
        let name = self.log.is_some().then(|| self.name_of(actor));
        self.trace('*', || format!("{what}: {}", name.unwrap_or_default()));
    }

    /// Makes something go wrong.
    pub fn inject(&mut self, fault: Fault) {
        let running = |number: usize| {
            let index = number.checked_rem(self.hosts.len())?;
            (self.hosts[index].power != Power::Off).then_some(index)
        };
        match fault {
            Fault::Crash(actor) if self.processes.contains_key(&actor) => {
                self.note_fault("crash", actor);
                self.crash(actor);
            }
            Fault::Stall(actor, kind, stalls) => {
                let is_new = self.stalled(actor).is_some_and(|stalled| match stalls {
                    true => stalled.insert(kind),
                    false => stalled.remove(&kind),
                });
                if is_new {
                    if stalls {
                        self.counters.count("faults", "stalled watch");
                    }
                    let verb = if stalls { "stalls" } else { "goes on" };
                    self.trace_watch(actor, kind, verb);
                }
            }
            Fault::Miss(actor, kind) if self.watched(actor).any(|watched| watched == kind) => {
                let has_lost = self.relist(actor, kind) > 0;
                self.counters.count(
                    "faults",
                    if has_lost {
                        "missed events"
                    } else {
                        "list with nothing missed"
                    },
                );
                self.trace_watch(actor, kind, "loses its events, and lists again");
            }
            Fault::Outage(is_down) if is_down != self.is_down => {
                self.is_down = is_down;
                if is_down {
                    self.counters.count("faults", "API outage");
                }
                self.trace('*', || {
                    format!(
                        "the API server is {}",
                        if is_down { "out of reach" } else { "back" }
                    )
                });
            }
            Fault::Death(host) if let Some(index) = running(host) => {
                self.note_fault("node that never comes back", Actor::Host(index));
                self.halt(index);
            }
            Fault::PowerCut(host) if let Some(index) = running(host) => {
                self.note_fault("power cut", Actor::Host(index));
                self.power_cycle(index);
            }
            Fault::HostFault(host, what) if let Some(index) = running(host) => {
                self.note_fault("faulty machine", Actor::Host(index));
                self.trace('*', || format!("its fault is `{what}`"));
                self.host_mut(index).faults.insert(what);
            }
            Fault::Vanish(server) => {
                if let Some(index) = server
                    .checked_rem(self.cloud.servers.len())
                    .filter(|index| self.cloud.servers[*index].is_alive())
                {
                    self.counters.count("faults", "instance that vanishes");
                    self.trace('*', || format!("instance i-{index} vanishes"));
                    self.cloud.servers[index].vanished = true;
                }
            }
            Fault::Refuse(call, reason) => {
                self.trace('*', || {
                    format!("the cloud answers `{call}` with {reason:?}")
                });
                self.cloud.faults.push((call, transient(reason)));
            }
            Fault::Lag(seconds, forgetful) => {
                self.trace('*', || format!("the cloud shows new instances after {seconds}s; it forgets ended ones: {forgetful}"));
                (self.cloud.lag, self.cloud.forgetful) = (seconds, forgetful);
            }
            Fault::Webhook(kind) => {
                self.trace('*', || format!("a webhook undoes each patch of a {kind:?}"));
                self.undone = Some(kind);
            }
            Fault::Deliver(actor) => self.deliver(actor),
            Fault::Recover => self.recover(),
            Fault::Delay(millis) => {
                self.counters.count("faults", "delay");
                self.now += SignedDuration::from_millis(millis.into());
                self.complete_overdue_calls();
            }
            _ => {}
        }
    }

    /// The loops for settings and pools share a process.
    pub(crate) fn crash(&mut self, actor: Actor) {
        let victims = match actor {
            Actor::Settings | Actor::Pools => &[Actor::Settings, Actor::Pools],
            _ => &[actor][..],
        };
        for victim in victims {
            if self.processes.contains_key(victim) {
                self.start(*victim);
            }
        }
    }

    pub(crate) fn has_lasting_faults(&self) -> bool {
        self.undone.is_some()
            || !self.cloud.faults.is_empty()
            || self.hosts.iter().any(|host| !host.faults.is_empty())
    }

    fn recover(&mut self) {
        if self.has_lasting_faults() {
            self.trace('*', || "the cloud and the machines work again".into());
            self.cloud.faults.clear();
            self.undone = None;
            (0..self.hosts.len()).for_each(|index| self.host_mut(index).faults.clear());
        }
    }

    /// What ends each fault that is going on.
    pub(crate) fn recoveries(&self) -> Vec<Fault> {
        let watches = self
            .stalls()
            .map(|(actor, kind)| Fault::Stall(actor, kind, false));
        watches
            .chain(self.delayed().map(Fault::Deliver))
            .chain(self.is_down.then_some(Fault::Outage(false)))
            .chain(self.has_lasting_faults().then_some(Fault::Recover))
            .collect()
    }
}
