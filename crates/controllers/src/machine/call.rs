//! What the Machine controller asks of its provider.

use std::collections::BTreeSet;
use std::fmt;

use millwright_api::machine::Machine;
use millwright_provider::{Access, Account, Capacity, Error, Instance, Launch, Retirement};

use super::objects::uid;

/// An account, and the namespace that its Secret is in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub(super) namespace: String,
    pub(super) account: Account,
}

/// A call, with what it takes to make it.
#[derive(Clone, Debug, PartialEq)]
pub struct CloudCall {
    /// The account and its credentials.
    pub access: Access,
    /// What is asked.
    pub call: Call,
}

impl millwright_reconcile::Call for CloudCall {
    type Reply = CloudReply;
}

/// What a provider is asked.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// Find the instances of the cluster with this UID, then those of these IDs that are missing.
    List(Location, String, BTreeSet<String>),
    /// Launch an instance.
    Launch(Location, Launch),
    /// Put an instance in its load balancers.
    Attach(Machine, Instance),
    /// Take an instance out of its load balancers.
    Detach(Machine, Instance),
    /// Terminate the instance with this ID.
    Terminate(String),
    /// Take our tags off the instance with this ID.
    Release(String),
    /// Look up the size of the Machine that the set with this UID would make.
    Capacity(String, Machine),
    /// Ask which instances the cloud is going to stop or terminate.
    Retirements(Location),
}

/// How a call went.
pub type CloudReply = Result<Answer, Error>;

/// What a call that succeeded returns.
#[derive(Clone, Debug)]
pub enum Answer {
    /// Nothing.
    Done,
    /// These were found, or this one was launched.
    Instances(Vec<Instance>),
    /// This is the size, if it is known.
    Capacity(Option<Capacity>),
    /// These are scheduled.
    Retirements(Vec<Retirement>),
}

/// What the failures of a call are remembered by: an instance's ID, or an object's UID.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum CallKey {
    List(Location),
    /// With the generation, since the failures of one spec say nothing of the next.
    Launch(String, Option<i64>),
    Attach(String),
    Detach(String),
    Terminate(String),
    Release(String),
    Capacity(String),
    Retirements(Location),
}

impl CallKey {
    pub(super) fn launch(machine: &Machine) -> Self {
        Self::Launch(uid(&machine.metadata).into(), machine.metadata.generation)
    }
}

impl Call {
    pub(super) fn key(&self) -> CallKey {
        match self {
            Self::List(location, ..) => CallKey::List(location.clone()),
            Self::Launch(_, launch) => CallKey::launch(&launch.machine),
            Self::Attach(_, instance) => CallKey::Attach(instance.id.clone()),
            Self::Detach(_, instance) => CallKey::Detach(instance.id.clone()),
            Self::Terminate(id) => CallKey::Terminate(id.clone()),
            Self::Release(id) => CallKey::Release(id.clone()),
            Self::Capacity(set, _) => CallKey::Capacity(set.clone()),
            Self::Retirements(location) => CallKey::Retirements(location.clone()),
        }
    }
}

/// What follows "cannot" in a sentence.
impl fmt::Display for CloudCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.call {
            Call::List(..) => write!(f, "list the instances"),
            Call::Launch(_, launch) => write!(
                f,
                "launch Machine {}",
                millwright_reconcile::key(&launch.machine.metadata)
            ),
            Call::Attach(_, instance) => write!(f, "attach instance {}", instance.id),
            Call::Detach(_, instance) => write!(f, "detach instance {}", instance.id),
            Call::Terminate(id) => write!(f, "terminate instance {id}"),
            Call::Release(id) => write!(f, "release instance {id}"),
            Call::Capacity(..) => write!(f, "look up the size of a MachineSet's instances"),
            Call::Retirements(_) => write!(f, "ask for scheduled retirements"),
        }
    }
}
