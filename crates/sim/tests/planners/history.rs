//! Undo, and which rendered configs are kept.

use millwright_api::history::{self, Pin};
use millwright_api::keys;
use serde_json::json;

use crate::world::{World, config, with_storage};

fn roll(world: &mut World, contents: &str) -> String {
    world.apply(config("a", "worker", contents));
    world.run_for(5);
    world.target()
}

fn undo(world: &mut World) {
    let pin = Pin {
        config: history::previous(&world.pools["worker"]).unwrap(),
        instead_of: None,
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
    let [first, second, _] = ["1", "2", "3"].map(|it| roll(&mut world, it));
    undo(&mut world);
    assert_eq!(roll(&mut world, "%33"), second);
    assert!(
        world
            .condition("Updated")
            .message
            .contains("pinned by an undo")
    );
    undo(&mut world);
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
    roll(&mut world, "3");
    undo(&mut world);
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

#[test]
fn an_undo_never_goes_back_to_what_was_undone_or_never_finished() {
    let mut world = World::with_workers(1);
    let [good, _] = ["good", "bad"].map(|it| roll(&mut world, it));
    undo(&mut world);
    roll(&mut world, "refused");
    roll(&mut world, "fixed");
    assert_eq!(history::previous(&world.pools["worker"]), Some(good));
}

#[test]
fn an_undo_holds_while_the_inputs_are_refused() {
    let mut world = World::with_workers(1);
    let [first, _] = ["1", "2"].map(|it| roll(&mut world, it));
    world.apply(with_storage(
        "b",
        "worker",
        json!({"disks": [{"device": "/dev/sdb"}]}),
    ));
    world.run_for(5);
    undo(&mut world);
    assert_eq!(world.nodes["n0"].current(), first);
}

#[test]
fn an_undo_reaches_a_node_that_lost_its_kubelet_after_the_update() {
    let mut world = World::with_workers(2);
    let [first, _] = ["1", "2"].map(|it| roll(&mut world, it));
    world.set_condition("n1", "Ready", "Unknown");
    undo(&mut world);
    assert!(
        world
            .nodes
            .values()
            .all(|it| it.current() == first && it.in_service())
    );
}
