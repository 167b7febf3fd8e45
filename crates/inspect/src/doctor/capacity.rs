//! Machines for which the cloud has no capacity, and those that it has given a fallback.

use std::collections::BTreeMap;

use millwright_api::machine::{Machine as MachineKind, keys};
use millwright_api::text::first_few;
use millwright_yaml::Document;
use serde_json::Value;

use super::Finding;
use super::machines::kubectl;
use crate::Severity::{Note, Warning};
use crate::machine::Machine;
use crate::{State, redact};

/// A shortage often passes sooner.
const WAIT_MINUTES: i64 = 5;

pub(super) fn findings(state: &State) -> Vec<Finding> {
    let waiting = grouped(state, |machine| {
        let mut conditions = machine.list("/status/conditions").iter();
        let wait = conditions.find(|condition: &&Value| {
            condition["type"] == "Waiting" && condition["reason"] == "InsufficientCapacity"
        })?;
        let since = wait["lastTransitionTime"].as_str()?.parse().ok();
        state.age_if_over(WAIT_MINUTES, since)?;
        wait["message"].as_str()
    });
    let waiting = waiting.into_iter().map(|(message, machines)| {
        let summary = format!("the cloud has no capacity for {}", names(&machines));
        let annotate = kubectl("annotate", machines[0].0);
        Finding::new(Warning, "machine-no-capacity", summary)
            .evidence([redact::message(message)])
            .because("A Machine waits until the cloud has its own type or one of its fallbacks.")
            .fix("# give each Machine more choices, and its MachineSet's template too:")
            .fix(format!(
                r#"{annotate} --overwrite {}='[{{"instanceType": "TYPE"}}]'"#,
                keys::FALLBACKS
            ))
    });
    let launched = on_fallbacks(state).into_iter().map(|(names, message)| {
        let summary = format!("a fallback was launched for {names}");
        Finding::new(Note, "machine-on-fallback", summary)
            .evidence([message])
            .because("The instance may differ from its spec in size, zone and price. The Machine that replaces it tries the spec first.")
    });
    waiting.chain(launched).collect()
}

/// The Machines that got the same fallback for the same cause, and what they say of that.
pub(crate) fn on_fallbacks(state: &State) -> Vec<(String, String)> {
    let groups = grouped(state, |machine| machine.condition(keys::FALLBACK, "True"));
    let describe = |(message, machines): (_, Vec<_>)| (names(&machines), redact::message(message));
    groups.into_iter().map(describe).collect()
}

/// A whole set says the same, so each message is given once.
fn grouped<'a>(
    state: &'a State,
    message: impl Fn(&'a Document) -> Option<&'a str>,
) -> BTreeMap<&'a str, Vec<Machine<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let machines = state.documents_of::<MachineKind>().map(Machine);
    for machine in machines.filter(|machine| machine.deleted().is_none()) {
        if let Some(message) = message(machine.0) {
            groups.entry(message).or_default().push(machine);
        }
    }
    groups
}

fn names(machines: &[Machine]) -> String {
    first_few(machines.iter().map(|machine| machine.name()), 3, ", ")
}
