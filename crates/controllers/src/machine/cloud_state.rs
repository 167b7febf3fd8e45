//! What the cloud has told this process. Forgetting any of it only makes the controller more careful.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use millwright_provider::{Capacity, Error, Instance, MACHINE_TAG, Reason, Retirement, State};
use serde_json::Value;

use super::call::{Answer, Call, CloudReply, Location};
use super::fallback::{self, Refusals};
use super::launch_record::is_token_of;
use super::objects::uid;

/// The answer to one list of an account's instances.
#[derive(Clone, Debug)]
pub(super) struct InstanceList {
    /// When the question was asked. The answer is no older.
    pub(super) listed_at: Timestamp,
    /// The IDs that were asked for by name.
    pub(super) ids: BTreeSet<String>,
    pub(super) instances: BTreeMap<String, Instance>,
}

impl InstanceList {
    /// The instance that was launched for a Machine: a living one if there is any.
    pub(super) fn launched_for(&self, uid: &str) -> Option<&Instance> {
        let ours = |instance: &&Instance| {
            is_token_of(&instance.token, uid) || owner(instance) == Some(uid)
        };
        let candidates = self.instances.values().filter(ours);
        candidates.min_by_key(|instance| (!is_alive(instance), instance.launched))
    }
}

pub(super) fn owner(instance: &Instance) -> Option<&str> {
    instance.tags.get(MACHINE_TAG).map(String::as_str)
}

pub(super) fn is_alive(instance: &Instance) -> bool {
    !matches!(instance.state, State::ShuttingDown | State::Terminated)
}

/// When the API server itself listed a kind, and the UIDs of all its objects.
pub(super) type UidList = Option<(Timestamp, BTreeSet<String>)>;

/// How one Machine's launch stands.
#[derive(Clone, Debug, Default)]
pub(super) struct Attempt {
    /// When the record was stored that allows one call, if that call has yet to be made.
    pub(super) allowed: Option<Timestamp>,
    /// Whether every call since the Machine got its record is known to have launched nothing.
    pub(super) launched_nothing: bool,
    /// While a call is under way: what `harmless` was before it.
    pub(super) calling: Option<bool>,
    /// A token that is to be given up, once no earlier request with it can yield an instance.
    pub(super) spent: Option<String>,
    /// The reply to the launch.
    pub(super) instance: Option<Instance>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct CloudState {
    pub(super) lists: BTreeMap<Location, InstanceList>,
    /// When a launch was last throttled.
    pub(super) throttled: BTreeMap<Location, Timestamp>,
    pub(super) refusals: Refusals,
    /// When each account was asked for its scheduled retirements, and the answer.
    pub(super) retirements: BTreeMap<Location, (Timestamp, Vec<Retirement>)>,
    /// By Machine UID.
    pub(super) attempts: BTreeMap<String, Attempt>,
    /// By the UID of a Machine whose launch record is being written: whether it had none before.
    pub(super) recording: BTreeMap<String, bool>,
    /// By instance ID: the generation of the spec that was applied, and to what.
    pub(super) attached: BTreeMap<String, (Option<i64>, Instance)>,
    /// Instance IDs.
    pub(super) detached: BTreeSet<String>,
    /// By instance ID: when the cloud last agreed to terminate it.
    pub(super) terminated: BTreeMap<String, Timestamp>,
    /// The IDs of the instances that the cloud has agreed to take our tags off.
    pub(super) released: BTreeSet<String>,
    /// By the ID of an instance without a Machine: since when nothing has spoken for sparing it.
    pub(super) strays: BTreeMap<String, Option<Timestamp>>,
    pub(super) listed_machines: UidList,
    pub(super) listed_nodes: UidList,
    /// The UIDs of linked Nodes that the API server itself has said are gone.
    pub(super) deleted_nodes: BTreeSet<String>,
    /// By MachineSet UID: the provider spec that was sized up, and the answer.
    pub(super) capacities: BTreeMap<String, (Value, Option<Capacity>)>,
}

impl CloudState {
    /// Takes in how the write of a launch record went, which began at this time.
    pub(super) fn recorded(&mut self, uid: &str, is_stored: bool, began: Timestamp) {
        if let Some(is_first) = self.recording.remove(uid)
            && is_stored
        {
            let attempt = self.attempts.entry(uid.into()).or_default();
            attempt.allowed = Some(began);
            attempt.launched_nothing |= is_first;
        }
    }

    pub(super) fn begin(&mut self, call: &Call) {
        if let Call::Launch(_, launch) = call {
            let attempt = self
                .attempts
                .entry(uid(&launch.machine.metadata).into())
                .or_default();
            attempt.allowed = None;
            attempt.calling = Some(std::mem::take(&mut attempt.launched_nothing));
        }
    }

    pub(super) fn record(
        &mut self,
        call: &Call,
        reply: CloudReply,
        began: Timestamp,
        now: Timestamp,
    ) {
        match (call, reply) {
            (Call::List(location, _, ids), Ok(Answer::Instances(found))) => {
                let list = InstanceList {
                    listed_at: began,
                    ids: ids.clone(),
                    instances: found
                        .into_iter()
                        .map(|instance| (instance.id.clone(), instance))
                        .collect(),
                };
                self.lists.insert(location.clone(), list);
            }
            (Call::Launch(location, launch), reply) => {
                let attempt = self
                    .attempts
                    .entry(uid(&launch.machine.metadata).into())
                    .or_default();
                let had_launched_nothing = attempt.calling.take().unwrap_or_default();
                match reply {
                    Ok(Answer::Instances(mut launched)) => attempt.instance = launched.pop(),
                    Err(Error::Transient(Reason::NoAnswer, _)) => {}
                    Err(Error::Transient(Reason::TokenSpent, _)) => {
                        attempt.spent = Some(launch.token.clone());
                    }
                    Err(error) => {
                        attempt.launched_nothing = had_launched_nothing;
                        // Each further try would put off the end of the doubt, and so the next choice.
                        if !had_launched_nothing && fallback::moves_on(launch, &error) {
                            attempt.spent = Some(launch.token.clone());
                        }
                        if matches!(error, Error::Transient(Reason::Throttled, _)) {
                            self.throttled.insert(location.clone(), now);
                        }
                    }
                    _ => {}
                }
            }
            (Call::Attach(machine, instance), Ok(Answer::Done)) => {
                let applied = (machine.metadata.generation, instance.clone());
                self.attached.insert(instance.id.clone(), applied);
            }
            (Call::Detach(_, instance), Ok(Answer::Done)) => {
                self.detached.insert(instance.id.clone());
            }
            (Call::Terminate(id), Ok(Answer::Done)) => {
                self.terminated.insert(id.clone(), now);
            }
            (Call::Release(id), Ok(Answer::Done)) => {
                self.released.insert(id.clone());
            }
            (Call::Capacity(set, machine), Ok(Answer::Capacity(capacity))) => {
                let spec = machine.spec.provider_spec.value.clone();
                self.capacities.insert(set.clone(), (spec, capacity));
            }
            (Call::Retirements(location), Ok(Answer::Retirements(scheduled))) => {
                self.retirements
                    .insert(location.clone(), (began, scheduled));
            }
            _ => {}
        }
    }

    /// Forgets what concerns neither these objects nor these instances.
    pub(super) fn retain(&mut self, uids: &BTreeSet<&str>, ids: &BTreeSet<String>) {
        self.attempts.retain(|uid, _| uids.contains(uid.as_str()));
        self.capacities.retain(|uid, _| uids.contains(uid.as_str()));
        self.attached.retain(|id, _| ids.contains(id));
        self.detached.retain(|id| ids.contains(id));
        let is_shown = |id: &String| {
            self.lists
                .values()
                .any(|list| list.instances.contains_key(id))
        };
        self.released.retain(|id| ids.contains(id) || is_shown(id));
        self.terminated
            .retain(|id, _| ids.contains(id) || self.strays.contains_key(id));
    }
}
