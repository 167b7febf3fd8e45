//! Why a Machine is no longer what its set would make.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use millwright_api::machine::{Machine, MachineSet, keys};
use millwright_reconcile::time::later;

use crate::Node;
use crate::machine::objects::created;

/// The type of the condition that a set has while any of its Machines is outdated.
pub const OUTDATED: &str = "Outdated";
/// Its reason while a new Machine is overdue.
pub const REPLACEMENT_STALLED: &str = "ReplacementStalled";

/// Why a Machine is outdated, from the most pressing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The cloud is about to take its spot instance back.
    SpotNotice,
    /// The cloud has scheduled the end of its instance.
    Retirement,
    /// It differs from the template in these fields.
    Template(Vec<String>),
    /// Only a new machine can get this config.
    Config(String),
    /// It has reached this age.
    Age(SignedDuration),
}

impl Cause {
    /// The cause for a Machine of this set, if there is one. `reached` says whether a time has come.
    pub fn of(
        set: &MachineSet,
        machine: &Machine,
        node: Option<&Node>,
        reached: impl FnOnce(Timestamp) -> bool,
    ) -> Option<Self> {
        let retirement = machine.condition(keys::RETIREMENT_SCHEDULED);
        let fields = set.differences(machine);
        let config = node.map_or("", |node| node.get(keys::NEEDS_NEW_MACHINE));
        Some(match () {
            () if node.is_some_and(Node::is_reclaimed) => Self::SpotNotice,
            () if retirement.is_some_and(|condition| condition.holds()) => Self::Retirement,
            () if !fields.is_empty() => Self::Template(fields),
            () if !config.is_empty() => Self::Config(config.into()),
            () => {
                let age = set.replacement().ok()?.max_age;
                Self::Age(age.filter(|age| reached(later(created(&machine.metadata), *age)))?)
            }
        })
    }
}

/// To be read after the Machine's name.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SpotNotice => write!(f, "has a spot notice"),
            Self::Retirement => write!(f, "is to be retired by its cloud"),
            Self::Template(fields) => {
                write!(f, "differs from the template in {}", fields.join(", "))
            }
            Self::Config(config) => write!(f, "cannot take {config} while it runs"),
            Self::Age(age) => write!(f, "is older than {age:#}"),
        }
    }
}
