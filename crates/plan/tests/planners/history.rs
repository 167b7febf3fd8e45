//! Undo, and which rendered configs are kept.

use millwright_api::history::{self, Pin};
use millwright_api::keys;
use millwright_render::Effect;
use serde_json::json;

use crate::world::{World, config};

fn roll(world: &mut World, contents: &str) -> String {
    world.apply(config("a", "worker", contents));
    world.run_for(5);
    world.target()
}

fn undo(world: &mut World, undone: &str) {
    let instead_of = Effect::of(&world.configs[undone]).unwrap().digest();
    let pin = Pin {
        config: history::previous(&world.pools["worker"]).unwrap(),
        instead_of,
    };
    world.edit_pool("worker", |it| {
        drop(
            it.metadata
                .annotations
                .get_or_insert_default()
                .insert(keys::PIN.into(), pin.annotation()),
        )
    });
    world.run_for(5);
}

#[test]
fn an_undo_holds_against_the_same_inputs_and_ends_with_new_ones() {
    let mut world = World::with_workers(2);
    let [first, second, third] = ["1", "2", "3"].map(|it| roll(&mut world, it));
    undo(&mut world, &third);
    assert_eq!(roll(&mut world, "%33"), second);
    assert!(
        world
            .condition("Updated")
            .message
            .contains("pinned by an undo")
    );
    undo(&mut world, &third);
    assert!(world.nodes.values().all(|it| it.current() == first));

    let fourth = roll(&mut world, "4");
    assert!(world.nodes.values().all(|it| it.current() == fourth));
    assert_eq!(Pin::of(&world.pools["worker"]).unwrap(), None);
}

#[test]
fn an_undo_midway_goes_back_to_what_all_nodes_ran_without_a_soak() {
    let mut world = World::with_workers(3);
    let first = roll(&mut world, "1");
    world.set_policy(json!({"canary": {"count": 2, "soak": "1h"}}));
    roll(&mut world, "2");
    let third = roll(&mut world, "3");
    undo(&mut world, &third);
    assert!(world.nodes.values().all(|it| it.current() == first));
    assert_eq!(world.reboots(), [4, 4, 1]);
}

#[test]
fn the_last_five_targets_and_all_in_use_are_kept() {
    let mut world = World::with_workers(1);
    let running = world.target();
    world.edit_pool("worker", |it| it.spec.paused = Some(true));
    let targets = ["1", "2", "3", "4", "5", "6", "1"].map(|it| roll(&mut world, it));
    let mut expected: Vec<_> = targets[2..].iter().chain([&running]).collect();
    expected.sort();
    assert_eq!(
        world
            .configs
            .keys()
            .filter(|it| it.starts_with("rendered-worker"))
            .collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn a_config_in_use_that_is_deleted_comes_back_and_another_does_not() {
    let mut world = World::with_workers(1);
    let (unused, running) = (roll(&mut world, "1"), roll(&mut world, "2"));
    world.edit_pool("worker", |it| it.spec.paused = Some(true));
    roll(&mut world, "3");
    let spec = world.configs[&running].spec.clone();
    world.delete(&unused);
    world.delete(&running);
    world.run_for(1);
    assert!(world.configs[&running].spec == spec && !world.configs.contains_key(&unused));
}
