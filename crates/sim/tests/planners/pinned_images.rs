//! PinnedImageSets, beside rollouts.

use millwright_sim::Edit;
use millwright_sim::api::Kind;

use crate::world::{World, config};

#[test]
fn a_set_reaches_every_node_at_once_and_disturbs_none() {
    let mut world = World::with_workers(3);
    let target = world.target();
    world.edit(Edit::Pin(1));
    world.run_for(10);
    let pool = &world.pools["worker"];
    let counts = pool
        .status
        .clone()
        .unwrap()
        .pool_synchronizers_status
        .unwrap();
    assert_eq!(
        (
            counts[0].updated_machine_count,
            &*pool.spec.pinned_image_sets.as_ref().unwrap()[0].name
        ),
        (3, "images")
    );
    assert_eq!((world.target(), world.reboots()), (target, vec![0; 3]));

    world.edit(Edit::Delete(Kind::PinnedImageSet, 0));
    world.run_for(10);
    assert!(
        world
            .nodes
            .values()
            .all(|node| node.pinned_sets().is_empty())
    );
}

#[test]
fn a_drain_waits_for_the_images_and_says_why() {
    waits_for_the_images(World::with_workers(2));
}

#[test]
fn so_does_the_reboot_of_a_node_that_skips_the_drain() {
    let mut world = World::with_workers(1);
    world.edit(Edit::ControlPlane);
    waits_for_the_images(world);
}

fn waits_for_the_images(mut world: World) {
    world.behaviour.pulls_fail = true;
    world.edit(Edit::Pin(1));
    world.apply(config("a", "worker", "x"));
    world.run_for(30);
    for type_ in ["Updating", "PinnedImageSetsDegraded"] {
        let message = &world.condition(type_).message;
        assert!(message.contains("manifest unknown"), "{message}");
    }
    assert!(!world.nodes["n0"].unschedulable && world.reboots()[0] == 0);

    world.behaviour.pulls_fail = false;
    world.run_for(60);
    assert!(world.reboots().iter().all(|count| *count == 1));
    assert!(!world.condition("PinnedImageSetsDegraded").holds());
}
