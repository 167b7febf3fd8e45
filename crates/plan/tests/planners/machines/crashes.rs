//! Whatever befalls the provider's loop, a Machine gets one instance and leaves none behind.

use millwright_plan::cloud::Reason;
use millwright_plan::machine::Kind;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::cloud::passing;
use super::world::{Mishap, World, provider_spec};

const MISHAPS: [Mishap; 4] = [
    Mishap::KilledBefore,
    Mishap::KilledAfter,
    Mishap::RequestLost,
    Mishap::ReplyLost,
];

/// Deletes `m`, which must end with nothing left: by the deletion itself, and not by the sweep.
fn delete(world: &mut World) {
    world.delete("m");
    let ended = (0..900).any(|_| {
        world.run_for(1);
        world.machines().is_empty()
    });
    assert!(ended, "{:#?}", world.store.objects);
    assert!(world.cloud.servers.len() <= 1, "doubled");
    assert_eq!(
        (world.cloud.alive(), world.cloud.attached.len()),
        (0, 0),
        "leaked"
    );
}

#[test]
fn a_mishap_at_any_step_of_create_and_delete_doubles_and_leaks_nothing() {
    for (lag, life) in [(0, 120), (45, 120), (45, 1)] {
        for mishap in MISHAPS {
            for step in 1.. {
                let mut world = World::new();
                (world.cloud.lag, world.cloud.forgetful) = (lag, lag > 0);
                world.mishaps.insert(step, mishap);
                world.add_machine("m", json!({}));
                world.run_for(life);
                assert!(
                    life == 1 || world.machine("m").phase() == "Running",
                    "{mishap:?} at {step}"
                );
                delete(&mut world);
                assert_eq!(world.store.objects.len(), 0, "{mishap:?} at {step}");
                if !world.mishaps.is_empty() {
                    assert!(step > 15);
                    break;
                }
            }
        }
    }
}

#[derive(Clone, Debug)]
enum Turn {
    Wait(u32),
    Restart,
    Move(&'static str),
    Secret(&'static str, bool),
    Fault(&'static str, Reason),
    Mend,
}

fn turn() -> impl Strategy<Value = Turn> {
    use prop::sample::select;
    prop_oneof![
        4 => (1..40u32).prop_map(Turn::Wait),
        1 => Just(Turn::Restart),
        1 => select(vec!["north", "south", "nowhere"]).prop_map(Turn::Move),
        1 => (select(vec!["credentials", "user-data"]), any::<bool>()).prop_map(|(name, exists)| Turn::Secret(name, exists)),
        1 => (select(vec!["launch", "find"]), select(vec![Reason::Capacity, Reason::NoAnswer])).prop_map(|(call, reason)| Turn::Fault(call, reason)),
        1 => Just(Turn::Mend),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_run_of_faults_and_edits_doubles_or_leaks_an_instance(
        lag in 0..250i64,
        mishaps in prop::collection::btree_map(1..25usize, prop::sample::select(&MISHAPS[..]), 0..10),
        turns in prop::collection::vec(turn(), 0..12),
        lives in any::<bool>(),
    ) {
        let mut world = World::new();
        (world.cloud.lag, world.mishaps) = (lag, mishaps);
        world.add_machine("m", json!({}));
        for turn in turns.into_iter().chain([Turn::Mend, Turn::Secret("credentials", true), Turn::Secret("user-data", true), Turn::Move("south")]) {
            match turn {
                Turn::Wait(seconds) => world.run_for(seconds),
                Turn::Restart => world.restart(),
                Turn::Move(region) => world.edit(Kind::Machine, "m", provider_spec(json!({"region": region}))),
                Turn::Secret(name, exists) => world.set_secret(name, exists),
                Turn::Fault(call, reason) => world.cloud.faults.push((call, passing(reason))),
                Turn::Mend => world.cloud.faults.clear(),
            }
        }
        if lives {
            world.run_for(900);
            prop_assert_eq!(world.machine("m").phase().to_owned(), "Running");
        }
        delete(&mut world);
    }
}
