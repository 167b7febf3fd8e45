//! Restarts, and reboots that an OS asks for.

use millwright_api::keys;
use millwright_sim::Edit;
use serde_json::json;

use crate::world::{World, config};

fn after(world: &mut World, edit: Edit) -> Vec<usize> {
    world.edit(edit);
    world.run_for(60);
    world.reboots()
}

#[test]
fn each_new_value_reboots_each_node_once_and_no_later_node() {
    let mut world = World::with_workers(3);
    let target = world.target();
    assert_eq!(after(&mut world, Edit::RestartPool(1)), [1, 1, 1]);
    world.join("n3");
    assert_eq!(after(&mut world, Edit::RestartNode(1, 1)), [1, 2, 1, 0]);
    assert_eq!(after(&mut world, Edit::RestartPool(2)), [2, 3, 2, 1]);
    assert_eq!(after(&mut world, Edit::RestartPool(0)), [2, 3, 2, 1]);
    assert!(
        world.condition("Updated").holds()
            && world.nodes.values().all(|node| node.current() == target)
    );
}

#[test]
fn a_reboot_for_a_config_or_for_no_reason_counts() {
    let mut world = World::with_workers(3);
    world.apply(config("a", "worker", "x"));
    assert_eq!(after(&mut world, Edit::RestartPool(1)), [1, 1, 1]);

    world.edit_pool("worker", |pool| pool.spec.paused = Some(true));
    assert_eq!(after(&mut world, Edit::RestartPool(2)), [1, 1, 1]);
    world.power_cycle("n1");
    world.run_for(10);
    let message = &world.condition("Updating").message;
    assert!(message.contains("n0, n2 must yet reboot"), "{message}");
    let booted = world.reboots()[1];
    assert_eq!(
        after(&mut world, Edit::Pool(r#"{"paused": false}"#)),
        [2, booted, 2]
    );
}

#[test]
fn each_restart_has_its_canary_and_waits_for_the_window() {
    let mut world = World::with_workers(3);
    world.set_policy(json!({"canary": {"count": 1, "soak": "100s"}}));
    for round in [1, 2] {
        assert_eq!(
            after(&mut world, Edit::RestartPool(round as u8)),
            [round, round - 1, round - 1]
        );
        assert_eq!(world.condition("Updating").reason, "CanarySoaking");
        world.run_for(120);
        assert_eq!(world.reboots(), [round; 3]);
    }
    let window = json!({"days": ["Friday"], "start": "00:00", "duration": "1h"});
    world.set_policy(json!({"maintenance": {"timeZone": "UTC", "windows": [window]}}));
    assert_eq!(after(&mut world, Edit::RestartPool(3)), [2; 3]);
    assert_eq!(
        world.condition("Updating").reason,
        "OutsideMaintenanceWindow"
    );
    world.edit(Edit::RestartPool(0));
    world.run_for(10);
    assert!(
        world.condition("Updated").holds()
            && world.nodes.values().all(|node| node.taints.is_empty())
    );
}

#[test]
fn a_soak_outlasts_a_pause_and_not_its_request() {
    let mut world = World::with_workers(3);
    world.set_policy(json!({"canary": {"count": 1, "soak": "150s"}}));
    world.edit(Edit::Pool(r#"{"maxUnavailable": 3}"#));
    world.edit(Edit::Cordon(2, true));
    assert_eq!(after(&mut world, Edit::RestartPool(1)), [1, 0, 0]);
    assert_eq!(
        after(&mut world, Edit::Pool(r#"{"paused": true}"#)),
        [1, 0, 0]
    );
    assert_eq!(
        after(&mut world, Edit::Pool(r#"{"paused": false}"#)),
        [1, 1, 0]
    );
    assert_eq!(after(&mut world, Edit::RestartPool(2)), [2, 1, 0]);
    world.run_for(150);
    after(&mut world, Edit::RestartPool(0));
    world.edit(Edit::Cordon(2, false));
    assert_eq!(after(&mut world, Edit::RestartNode(0, 1)), [3, 2, 0]);
    assert!(
        !world.pools["worker"]
            .metadata
            .annotations
            .as_ref()
            .unwrap()
            .contains_key(keys::SOAK_STARTED)
    );
}

#[test]
fn a_node_that_fails_after_its_restart_stops_the_others_until_a_retry() {
    let mut world = World::with_workers(2);
    world.set_policy(json!({"rollbackDeadline": "20s"}));
    world.edit(Edit::Pool(r#"{"maxUnavailable": 1}"#));
    world.machine("n0").faults.insert("kubelet");
    assert_eq!(after(&mut world, Edit::RestartPool(1)), [1, 0]);
    let message = &world.condition("Degraded").message;
    assert!(
        message.contains("rollout retry") && !message.contains("undo"),
        "{message}"
    );

    world.machine("n0").faults.clear();
    world.power_cycle("n0");
    world.run_for(30);
    assert_eq!(world.reboots()[1], 0);
    assert_eq!(after(&mut world, Edit::RetryTarget)[1], 1);
    assert!(world.condition("Updated").holds());
}

#[test]
fn an_os_gets_a_reboot_only_by_policy_and_only_one_however_long_it_asks() {
    let mut world = World::with_workers(2);
    world.machine("n1").faults.insert("reboot-required");
    assert_eq!(after(&mut world, Edit::RequireReboot(0)), [0, 0]);
    assert!(world.nodes["n0"].reboot_required().is_some());

    world.set_policy(json!({}));
    assert_eq!(after(&mut world, Edit::RequireReboot(1)), [1, 1]);
    world.run_for(600);
    assert_eq!(world.reboots(), [1, 1]);
    assert_eq!(
        ["n0", "n1"].map(|name| world.nodes[name].get(keys::REBOOT_REQUIRED).is_empty()),
        [true, false]
    );
}
