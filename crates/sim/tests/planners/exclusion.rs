//! Holds, maintenance and urgent configs.

use millwright_api::keys;
use millwright_sim::api::Kind;
use millwright_sim::{Change, Edit, Fault};
use serde_json::json;

use crate::world::{World, config};

impl World {
    fn annotate(&mut self, node: &str, key: &str, value: Option<&str>) {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        self.patch(Kind::Node, node, patch).unwrap();
    }

    /// The nodes whose config has this string.
    pub(crate) fn having(&self, text: &str) -> Vec<&str> {
        let nodes = self.nodes.values().filter(|node| {
            let config = json!(self.configs[node.current()].spec).to_string();
            config.contains(&format!("{text}\""))
        });
        nodes.map(|node| node.name()).collect()
    }

    fn close_window(&mut self, mut policy: serde_json::Value) {
        let windows = [json!({"days": ["Friday"], "start": "00:00", "duration": "1h"})];
        policy["maintenance"] = json!({"timeZone": "UTC", "windows": windows});
        self.set_policy(policy);
    }
}

#[test]
fn a_held_node_takes_no_slot_is_counted_apart_and_catches_up() {
    let mut world = World::with_workers(3);
    world.annotate("n0", keys::HOLD, Some("under study\u{1b}[2J"));
    world.inject(Fault::Death(1));
    world.annotate("n1", keys::HOLD, Some("true"));
    world.apply(config("a", "worker", "x"));
    world.run_for(1200);
    assert_eq!(world.reboots(), [0, 0, 1]);
    let (updating, excluded) = (
        world.condition("Updating"),
        world.condition("NodesExcluded"),
    );
    assert!(
        !updating.holds() && !world.condition("Updated").holds(),
        "{updating:?}"
    );
    assert_eq!(
        excluded.message,
        "2 of 3 nodes get no update: node n0 is held since 2030-01-01T00:00:10Z (under study\\u{1b}[2J); node n1 is held since 2030-01-01T00:00:10Z and is not Ready"
    );

    // An undo goes back by one change, and not as far as the held nodes are behind.
    let proven = world.target();
    world.apply(config("a", "worker", "y"));
    world.run_for(60);
    world.edit(Edit::Undo);
    world.annotate("n0", keys::HOLD, Some("false"));
    world.run_for(120);
    assert_eq!(world.target(), proven);
    assert_eq!(world.having("data:,x"), ["n0", "n2"]);
}

#[test]
fn a_hold_calls_off_a_drain() {
    let mut world = World::with_workers(2);
    world.protect("n0", true);
    world.apply(config("a", "worker", "x"));
    world.run_for(10);
    assert!(world.nodes["n0"].unschedulable);
    world.annotate("n0", keys::HOLD, Some(""));
    world.run_for(60);
    assert!(world.nodes["n0"].in_service() && world.reboots() == [0, 1]);
}

#[test]
fn nothing_is_proven_by_a_pool_whose_nodes_are_all_held() {
    let mut world = World::with_workers(1);
    world.set_policy(json!({"canary": {"count": 1, "soak": "5m"}}));
    world.annotate("n0", keys::HOLD, Some("true"));
    world.apply(config("a", "worker", "crash"));
    world.run_for(1200);
    let targets = millwright_api::targets::Targets::of(&world.pools["worker"]);
    assert!(targets.withheld && !targets.proven.contains(&world.target()));
}

#[test]
fn a_maintenance_waits_for_its_slot_and_ends_with_the_node_up_to_date() {
    let mut world = World::with_workers(3);
    world.annotate("n0", keys::MAINTENANCE, Some("new disk"));
    world.run_for(10);
    world.annotate("n1", keys::MAINTENANCE, Some("true"));
    world.run_for(10);
    assert!(world.nodes["n0"].is_ready_for_maintenance() && world.pods("n0") == 0);
    let updating = &world.condition("Updating").message;
    assert!(world.nodes["n1"].in_service(), "{updating}");
    assert!(
        updating.contains("node n1 waits for its drain"),
        "{updating}"
    );
    world.annotate("n1", keys::MAINTENANCE, None);

    // The key passes, though the change before it has no slot.
    world.close_window(json!({}));
    world.apply(config("a", "worker", "x"));
    world.edit(Edit::Config("b", Change::Key("new", "")));
    world.run_for(60);
    assert_eq!(world.having("new"), ["n1", "n2"]);

    world.annotate("n0", keys::MAINTENANCE, None);
    while !world.nodes["n0"].in_service() {
        world.run_for(1);
    }
    assert_eq!(world.nodes["n0"].current(), world.target());
    assert_eq!(world.reboots(), [1, 0, 0]);
}

#[test]
fn a_change_that_needs_no_drain_passes_a_cordoned_node_and_reaches_it() {
    for has_reboot in [false, true] {
        let mut world = World::with_workers(3);
        world.edit(Edit::Cordon(0, true));
        if has_reboot {
            world.apply(config("a", "worker", "x"));
        }
        world.edit(Edit::Config("b", Change::Key("new", "")));
        world.run_for(60);
        assert_eq!(world.having("new"), ["n0", "n1", "n2"]);
        assert!(world.nodes["n0"].unschedulable && world.reboots() == [0; 3]);
    }
}

#[test]
fn a_key_reaches_a_control_plane_of_which_one_node_is_in_maintenance() {
    let mut world = World::with_workers(3);
    world.edit(Edit::ControlPlane);
    world.edit(Edit::Pool(r#"{"maxUnavailable": 3}"#));
    world.annotate("n0", keys::MAINTENANCE, Some("true"));
    world.annotate("n1", keys::MAINTENANCE, Some("true"));
    world.edit(Edit::Config("b", Change::Key("new", "")));
    world.run_for(60);
    assert_eq!(world.having("new"), ["n2"]);
    assert!(world.nodes["n0"].unschedulable && world.nodes["n1"].in_service());
}

#[test]
fn a_kubelet_that_is_stopped_for_a_maintenance_is_not_held_against_the_config() {
    let mut world = World::with_workers(2);
    world.set_policy(json!({"canary": {"count": 1, "soak": "1h"}}));
    world.apply(config("a", "worker", "x"));
    world.run_for(60);
    world.annotate("n0", keys::MAINTENANCE, Some("true"));
    world.run_for(10);
    assert!(
        world
            .host("n0")
            .disk
            .record
            .watch
            .as_ref()
            .unwrap()
            .is_paused
    );
    world.inject(Fault::Death(0));
    world.run_for(600);
    assert!(!world.condition("Degraded").holds());
    assert!(!world.condition("Updating").message.contains("suspect"));
}

#[test]
fn an_urgent_config_lands_by_its_canary_and_releases_nothing_else() {
    for is_alone in [true, false] {
        let mut world = World::with_workers(3);
        world.close_window(json!({"canary": {"count": 1, "soak": "5m"}}));
        if !is_alone {
            world.apply(config("a", "worker", "waits"));
        }
        world.edit(Edit::Config("b", Change::File("fix")));
        world.run_for(60);
        assert_eq!(world.reboots(), [0; 3]);
        world.edit(Edit::Config("b", Change::Urgent("fix")));
        world.run_for(120);
        assert_eq!(world.having("fix"), ["n0"]);
        world.run_for(600);
        assert!(world.having("fix").len() == 3 && world.having("waits").is_empty());
        assert_eq!(world.reboots(), [1; 3]);
        let expected = if is_alone {
            "AllUpdated"
        } else {
            "OutsideMaintenanceWindow"
        };
        assert_eq!(world.condition("Updating").reason, expected);
    }
}

#[test]
fn an_urgent_config_that_fails_reaches_one_node_whatever_keys_follow() {
    let mut world = World::with_workers(3);
    world.close_window(json!({}));
    world.apply(config("a", "worker", "waits"));
    world.edit(Edit::Config("b", Change::Urgent("crash")));
    world.run_for(900);
    assert!(world.condition("Degraded").holds());
    world.edit(Edit::Config("c", Change::Key("new", "")));
    world.run_for(900);
    assert_eq!(
        (world.reboots(), world.having("new").len()),
        (vec![2, 0, 0], 3)
    );

    // The target has the same config in it, so nothing lets that out.
    world.annotate("n0", keys::MAINTENANCE, Some("true"));
    world.run_for(60);
    world.annotate("n0", keys::MAINTENANCE, None);
    world.set_policy(json!({}));
    world.run_for(900);
    assert!(world.reboots() == [2, 0, 0] && world.nodes["n0"].in_service());
    world.edit(Edit::Config("b", Change::Urgent("mended")));
    world.run_for(900);
    assert_eq!(world.having("mended").len(), 3);
}

#[test]
fn a_node_that_its_config_broke_in_maintenance_goes_back_afterwards() {
    let mut world = World::with_workers(1);
    world.apply(config("a", "worker", "late-kubelet"));
    world.run_for(10);
    world.annotate("n0", keys::MAINTENANCE, Some("true"));
    world.run_for(2000);
    assert_eq!(world.reboots(), [1]);
    world.annotate("n0", keys::MAINTENANCE, None);
    world.run_for(900);
    assert!(world.having("late-kubelet").is_empty() && world.nodes["n0"].in_service());
}

#[test]
fn a_key_reaches_a_node_whose_update_a_cordon_has_left_without_a_slot() {
    let mut world = World::with_workers(2);
    world.stop_agent("n0");
    world.apply(config("a", "worker", "x"));
    world.edit(Edit::Config("b", Change::Key("new", "")));
    world.run_for(10);
    assert_eq!(world.started(), ["n0"]);
    world.edit(Edit::Cordon(1, true));
    world.restart_agent("n0");
    world.run_for(60);
    assert_eq!(
        (world.having("new").len(), world.reboots()),
        (2, vec![0, 0])
    );
}

#[test]
fn an_urgent_config_that_has_no_slot_says_so() {
    let mut world = World::with_workers(2);
    world.close_window(json!({}));
    world.annotate("n0", keys::MAINTENANCE, Some("true"));
    world.edit(Edit::Config("b", Change::Urgent("fix")));
    world.run_for(60);
    let message = &world.condition("Updating").message;
    assert!(
        message.contains("an urgent config waits for a slot") && message.contains("node n0"),
        "{message}"
    );
}
