//! The Machine controller's calls, on their way to the cloud and back.

use jiff::{SignedDuration, Timestamp};
use millwright_controllers::machine::{Answer, Call, CloudCall, CloudReply};
use millwright_provider::{Access, Launch, Reason};

use super::Task;
use super::controller::IntoTask;
use crate::api::Kind;
use crate::cloud::{self, STARTING};
use crate::host::Host;
use crate::{Actor, Delivery, World};

/// No call is on its way for longer.
const LONGEST_CALL: SignedDuration = SignedDuration::from_secs(60);

/// A call that the cloud has yet to act on.
#[derive(Clone, Debug)]
pub(crate) struct PendingCall {
    pub(crate) call: CloudCall,
    sent: Timestamp,
    /// Whether the process that made it still runs.
    pub(super) is_awaited: bool,
    may_skip_drain: bool,
}

impl PendingCall {
    pub(super) fn new(call: CloudCall, world: &World) -> Self {
        Self {
            may_skip_drain: world.may_skip_drain(&call.call),
            call,
            sent: world.now,
            is_awaited: true,
        }
    }
}

impl IntoTask for CloudCall {
    fn into_task(self) -> Task {
        Task::Call(self.into())
    }
}

impl World {
    /// One of the calls that are on their way reaches the cloud, or is lost.
    pub(crate) fn complete_call(&mut self, pick: usize, delivery: Delivery) {
        let Some(index) = pick.checked_rem(self.pending_calls.len()) else {
            return;
        };
        let PendingCall {
            call,
            is_awaited,
            may_skip_drain,
            ..
        } = self.pending_calls.remove(index);
        let mut outcome = Err(cloud::transient(Reason::NoAnswer));
        if self.gets_through(Actor::Cloud, delivery) {
            let alive = self.cloud.alive();
            let answer = self.call_cloud(&call.access, &call.call);
            if self.cloud.alive() != alive {
                self.audit_cloud(&call.call, may_skip_drain);
            }
            if self.comes_back(Actor::Cloud, delivery) {
                outcome = answer;
            }
        }
        self.audit_reply(&call.call, &outcome, is_awaited);
        if !is_awaited {
            self.counters
                .count("faults", "call that outlives its process");
        } else if let Some(provider) = self.processes.get_mut(&Actor::Provider) {
            provider.replies.push((call, outcome));
        }
    }

    /// Lands the calls that have been on their way for as long as any can be.
    pub(crate) fn complete_overdue_calls(&mut self) {
        while self
            .pending_calls
            .first()
            .is_some_and(|it| it.sent + LONGEST_CALL <= self.now)
        {
            self.complete_call(0, Delivery::Fine);
        }
    }

    fn call_cloud(&mut self, access: &Access, call: &Call) -> CloudReply {
        let known = self.cloud.servers.len();
        self.counters.count("cloud calls", cloud::name(call));
        let outcome = match self.flaw {
            Some(flaw) => flaw.miscall(&mut self.cloud, access, call, self.now),
            None => self.cloud.answer(access, call, self.now),
        };
        if let (Call::List(_, _, ids), Ok(Answer::Instances(found))) = (call, &outcome) {
            // What the search by tag lacks takes a second one, by ID.
            let is_tagged =
                |id: &String| found.iter().any(|it| it.id == *id && !it.tags.is_empty());
            if !ids.iter().all(is_tagged) {
                self.counters.count("cloud calls", "find");
            }
        }
        if outcome.is_err() {
            self.counters.count("faults", "call that the cloud refuses");
        } else if matches!(call, Call::Launch(..)) && self.cloud.lag > 0 {
            self.counters.count("faults", "instance that shows late");
        }
        if let (Call::Launch(_, launch), Ok(_)) = (call, &outcome)
            && let Some(stored) = self.api.get(
                Kind::Machine,
                launch.machine.metadata.name.as_deref().unwrap_or_default(),
            )
            && stored.json["spec"]["providerSpec"]["value"]["size"] == "rare"
        {
            self.counters.count("faults", "launch from a fallback");
        }
        if matches!(call, Call::Launch(..) | Call::Terminate(_)) {
            self.last_change = self.now;
        }
        self.trace_call(call, &outcome);
        self.add_hosts(known);

        outcome
    }

    /// Somebody other than the provider launches an instance.
    pub fn launch(&mut self, region: &str, launch: &Launch) {
        let known = self.cloud.servers.len();
        self.cloud.launch(region, launch, self.now);
        self.add_hosts(known);
    }

    /// Gives each of the cloud's servers, from this one on, a machine that boots once it has started.
    fn add_hosts(&mut self, first: usize) {
        for (index, server) in self.cloud.servers.iter().enumerate().skip(first) {
            let boots = server.instance.launched + STARTING;
            self.hosts
                .push(Host::new(&server.instance.id, Some(index), boots).into());
        }
    }
}
