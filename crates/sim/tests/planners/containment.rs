//! A bad config does not spread, whatever becomes of the nodes that it kills.

use millwright_sim::api::Kind;
use millwright_sim::{Change, Edit, Fault};
use serde_json::json;

use crate::world::{World, config};

impl World {
    fn has_failed(&self) -> bool {
        let degraded = self.condition("Degraded");
        degraded.holds() && degraded.message.contains("rollout retry worker")
    }

    fn delete_node(&mut self, name: &str) {
        millwright_sim::World::delete(self, Kind::Node, name).unwrap();
    }
}

/// Three workers, the first of which is drained for its update and goes no further.
fn drained() -> World {
    let mut world = World::with_workers(3);
    world.protect("n0", true);
    world.apply(config("a", "worker", "x"));
    world.run_for(10);
    world.stop_agent("n0");
    world.protect("n0", false);
    world.run_for(10);
    world
}

#[test]
fn a_node_that_never_returns_fails_the_target_though_it_is_deleted_unseen() {
    for is_seen in [true, false] {
        let mut world = drained();
        world.inject(Fault::Death(0));
        world.run_for(5);
        world.delete_node("n0");
        if !is_seen {
            world.restart_controller();
        }
        world.run_for(600);
        world.restart_controller();
        world.run_for(10);
        assert!(world.has_failed() && world.started().is_empty());

        world.edit(Edit::RetryTarget);
        world.run_for(120);
        assert!(world.condition("Updated").holds() && !world.has_failed());
    }
}

#[test]
fn a_node_that_was_only_slow_lets_the_rollout_go_on() {
    let mut world = drained();
    world.run_for(1900);
    assert!(world.has_failed());
    world.restart_agent("n0");
    world.run_for(120);
    assert!(world.condition("Updated").holds() && !world.has_failed());
}

#[test]
fn one_death_soon_after_the_rollout_is_a_suspect_and_two_fail_the_target() {
    let mut world = World::with_workers(3);
    world.apply(config("a", "worker", "x"));
    world.run_for(300);
    world.inject(Fault::Death(0));
    world.run_for(10);
    let updating = &world.condition("Updating").message;
    assert!(updating.contains("suspect: node n0"), "{updating}");
    assert!(!world.has_failed());
    world.delete_node("n0");
    world.inject(Fault::Death(1));
    world.run_for(10);
    let degraded = &world.condition("Degraded").message;
    assert!(world.has_failed() && degraded.contains("MachineConfig a."));
}

#[test]
fn deaths_long_after_the_rollout_count_for_nothing() {
    let mut world = World::with_workers(3);
    world.apply(config("a", "worker", "x"));
    world.run_for(1100);
    world.inject(Fault::Death(0));
    world.inject(Fault::Death(1));
    world.run_for(10);
    assert!(!world.has_failed() && !world.condition("Updating").message.contains("suspect"));
}

#[test]
fn a_canary_that_is_killed_late_is_the_only_node_to_get_the_config() {
    for harm in ["late-kubelet", "late-offline", "late-check", "late-halt"] {
        let mut world = World::with_workers(3);
        let good = world.target();
        world.set_policy(json!({"canary": {"count": 1, "soak": "5m"}}));
        world.apply(config("a", "worker", harm));
        world.run_for(900);
        assert!(world.has_failed() && world.started() == ["n0"], "{harm}");
        let is_back = world.nodes["n0"].current() == good && world.nodes["n0"].in_service();
        assert_eq!(is_back, harm != "late-halt", "{harm}");
    }
}

#[test]
fn an_outage_of_the_api_server_rolls_no_watched_node_back() {
    let mut world = World::with_workers(1);
    world.apply(config("a", "worker", "x"));
    world.run_for(60);
    world.inject(Fault::Outage(true));
    world.run_for(1200);
    world.inject(Fault::Outage(false));
    world.run_for(60);
    assert!(world.reboots() == [1] && world.condition("Updated").holds());
}

#[test]
fn a_node_keeps_its_slot_when_it_moves_to_another_pool() {
    let mut world = drained();
    world.inject(Fault::Death(0));
    world.edit(Edit::Infra(0, true));
    world.run_for(120);
    assert!(world.nodes["n1"].done() && world.reboots() == [0; 3]);
    let updating = &world.condition("Updating").message;
    assert!(updating.contains("node n0 has left the pool"), "{updating}");
}

#[test]
fn a_node_that_is_deleted_in_mid_drain_keeps_its_slot_for_a_while() {
    let mut world = World::with_workers(2);
    world.protect("n0", true);
    world.apply(config("a", "worker", "x"));
    world.run_for(10);
    world.inject(Fault::Death(0));
    world.delete_node("n0");
    world.run_for(240);
    assert_eq!(world.started(), [""; 0]);
    world.run_for(120);
    assert!(world.started() == ["n1"] && !world.has_failed());
}

fn has_key(world: &World, node: &str, key: &str) -> bool {
    let config = &world.configs[world.nodes[node].current()];
    json!(config).to_string().contains(&format!("\"{key}\""))
}

#[test]
fn a_new_key_neither_ends_the_watch_nor_proves_the_config_before_it() {
    let mut world = World::with_workers(2);
    world.edit(Edit::Config("b", Change::Key("old", "")));
    world.run_for(1000);
    world.apply(config("a", "worker", "late-kubelet"));
    world.run_for(10);
    world.edit(Edit::Config("b", Change::Key("new", "")));
    world.run_for(300);
    let degraded = &world.condition("Degraded").message;
    assert!(degraded.contains("MachineConfig a, b."), "{degraded}");
    assert!(world.nodes.values().all(|node| node.in_service()));

    world.edit(Edit::Undo);
    world.run_for(300);
    assert!(world.condition("Updated").holds() && world.reboots() == [2, 2]);
    assert!(has_key(&world, "n0", "new") && !has_key(&world, "n0", "old"));
}

#[test]
fn a_new_key_reaches_the_nodes_without_the_config_that_has_failed() {
    for is_undone in [false, true] {
        let mut world = World::with_workers(2);
        world.apply(config("a", "worker", "crash"));
        world.run_for(900);
        if is_undone {
            world.edit(Edit::Undo);
            world.run_for(60);
        }
        world.edit(Edit::Config("b", Change::Key("new", "")));
        world.run_for(900);
        assert!(world.has_failed() && world.reboots() == [2, 0]);
        assert!(has_key(&world, "n0", "new") && has_key(&world, "n1", "new"));
    }
}

#[test]
fn the_way_back_runs_no_health_check() {
    let mut world = World::with_workers(1);
    world.set_policy(json!({"healthChecks": [{"unit": "a.service"}]}));
    world.apply(config("a", "worker", "x"));
    world.run_for(60);
    let is_checked = |world: &World| {
        let policy = world.nodes["n0"].get(millwright_api::keys::NODE_POLICY);
        policy.contains("a.service")
    };
    world.stop_agent("n0");
    world.edit(Edit::Undo);
    world.run_for(10);
    assert!(!is_checked(&world));
    world.restart_agent("n0");
    world.run_for(60);
    assert!(world.condition("Updated").holds() && is_checked(&world));
}
