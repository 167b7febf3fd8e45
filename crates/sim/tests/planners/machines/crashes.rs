//! Whatever befalls one step of the provider's, a Machine gets one instance and leaves none behind.

use jiff::SignedDuration;
use millwright_sim::api::Kind;
use millwright_sim::{Actor, Delivery, Move};
use serde_json::json;

use super::fallbacks::with_fallbacks;
use super::world::World;

/// What befalls a step, and whether the provider is killed before it can hear of that.
const MISHAPS: [(Delivery, bool); 4] = [
    (Delivery::RequestLost, true),
    (Delivery::ReplyLost, true),
    (Delivery::RequestLost, false),
    (Delivery::ReplyLost, false),
];

/// One second, in which the mishap comes if the provider gets to its step. `before` counts down to it.
fn second(world: &mut World, before: &mut isize, (delivery, kills): (Delivery, bool)) {
    world.now += SignedDuration::from_secs(1);
    while *before >= 0 {
        let actor = if world.pending(Actor::Provider) > 0 {
            Actor::Provider
        } else if world.is_ready(Actor::Cloud) {
            Actor::Cloud
        } else if world.is_ready(Actor::Provider) {
            world.make(Move::Reconcile(Actor::Provider, usize::MAX));
            continue;
        } else if world.turn(Actor::Host(0)) | world.turn(Actor::MachineApi) {
            continue;
        } else {
            return;
        };
        *before -= 1;
        world.make(Move::Step(
            actor,
            0,
            if *before < 0 {
                delivery
            } else {
                Delivery::Fine
            },
        ));
        if *before < 0 && kills {
            world.start(Actor::Provider);
        }
    }
    world.pass(SignedDuration::ZERO);
}

#[test]
#[ignore = "slow"]
fn slow_a_mishap_at_any_step_of_a_fallback_doubles_nothing_even_if_the_list_is_then_edited() {
    for (mishap, edits) in MISHAPS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        for step in 0.. {
            let (mut world, mut before) = (World::new(), step);
            world.cloud.lag = 45;
            let list = json!([{"size": "huge", "zone": "b"}, {"size": "small", "zone": "c"}]);
            world.add_machine("m", with_fallbacks(&list));
            let mut edit = edits.then(|| with_fallbacks(&json!([{"size": "large", "zone": "d"}])));
            let runs = (0..900).any(|_| {
                second(&mut world, &mut before, mishap);
                if let Some(edit) = edit.take_if(|_| before < 0) {
                    world.edit(Kind::Machine, "m", edit);
                }
                world.machine("m").phase() == "Running"
            });
            let end = (runs, world.cloud.servers.len(), &world.violation);
            assert_eq!(end, (true, 1, &None), "{mishap:?} at {step}");
            if before >= 0 {
                assert!(step > 15);
                break;
            }
        }
    }
}

#[test]
fn a_mishap_at_any_step_of_create_and_delete_doubles_and_leaks_nothing() {
    for (lag, life) in [(0, 120), (45, 120), (45, 1)] {
        for network_fault in MISHAPS {
            for step in 0.. {
                let (mut world, mut before) = (World::new(), step);
                (world.cloud.lag, world.cloud.forgetful) = (lag, lag > 0);
                world.add_machine("m", json!({}));
                (0..life).for_each(|_| second(&mut world, &mut before, network_fault));
                assert!(
                    life == 1 || world.machine("m").phase() == "Running",
                    "{network_fault:?} at {step}"
                );
                world.delete("m");
                let has_ended = (0..900).any(|_| {
                    second(&mut world, &mut before, network_fault);
                    world.api.all().all(|it| it.kind == Kind::Secret)
                });
                assert!(
                    has_ended && world.cloud.servers.len() <= 1,
                    "{network_fault:?} at {step}"
                );
                let left = (
                    world.cloud.alive(),
                    world.cloud.attached.len(),
                    &world.violation,
                );
                assert_eq!(left, (0, 0, &None), "{network_fault:?} at {step}");
                if before >= 0 {
                    assert!(step > 15);
                    break;
                }
            }
        }
    }
}
