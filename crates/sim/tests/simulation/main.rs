//! The fixed seeds, the smallest searches, and the proof that both can fail.
#![cfg(test)]

mod flaws;
mod found;

use millwright_sim::search::{self, SEARCH_SPACES};
use millwright_sim::{Counters, Move, Scenario, Setup, seed};

const SEEDS: u64 = 120;

fn scenario(nodes: usize, machines: Option<usize>, moves: &[Move]) -> Scenario {
    let setup = Setup {
        nodes,
        machines,
        settings: true,
        installed: false,
        release: false,
        slow: false,
    };
    Scenario {
        setup,
        flaw: None,
        moves: moves.into(),
    }
}

#[test]
fn the_fixed_seeds_break_no_invariant_and_meet_every_fault() {
    let mut counters = Counters::default();
    for number in 0..SEEDS {
        let (scenario, world) = seed::run(number, None);
        if let Some(violation) = world.violation {
            panic!(
                "seed {number}: {violation}\n{}",
                scenario.report(&format!("replay {number}"))
            );
        }
        counters.add(&world.counters);
    }
    for fault in [
        "crash",
        "plan from a stale cache",
        "missed events",
        "forced conflict",
        "lost request",
        "lost reply",
        "plan with a request in flight",
        "request in an outage",
        "node that never comes back",
        "instance that shows late",
        "instance that vanishes",
        "launch from a fallback",
        "config that kills late",
        "write that a webhook undoes",
    ] {
        assert!(
            counters.get("faults", fault) > 0,
            "no {fault}: {counters:#?}"
        );
    }
}

#[test]
fn a_scenario_that_is_played_again_goes_the_same_way() {
    for number in 0..4 {
        let (scenario, first) = seed::run(number, None);
        let second = scenario.play();
        let objects = |it: &millwright_sim::World| format!("{:?}", Vec::from_iter(it.api.all()));
        assert_eq!(
            (&first.counters, first.now, objects(&first)),
            (&second.counters, second.now, objects(&second))
        );
    }
}

#[test]
fn no_fault_at_any_step_spoils_the_update_of_a_node() {
    match search::run(&SEARCH_SPACES[0], None) {
        Ok(coverage) => assert!(coverage.ends > 1, "{coverage:?}"),
        Err(found) => panic!(
            "{}\n{}",
            found.violation,
            found.scenario.report("search one-node")
        ),
    }
}
