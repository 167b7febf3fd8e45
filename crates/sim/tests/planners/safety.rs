//! Least disruption, rollback, OS updates and drift, as the agent plans them.

use millwright_api::{
    DisruptionPolicies, FilePolicy, MachineConfig, PolicyAction, ServiceName, keys,
};
use millwright_controllers::agent::Drift;
use millwright_render::Job;
use serde_json::json;

use crate::world::{World, config};

fn restart() -> PolicyAction {
    let service_name = "a.service".into();
    PolicyAction::Restart {
        restart: ServiceName { service_name },
    }
}

/// Two workers on which `/etc/a` has this policy, if any.
fn with_policy(actions: &[PolicyAction]) -> World {
    let mut world = World::with_workers(2);
    for name in ["n0", "n1"] {
        let machine = world.machine(name);
        machine
            .policies
            .insert(DisruptionPolicies::built_in())
            .files
            .push(FilePolicy {
                path: "/etc/a".into(),
                actions: actions.into(),
            });
    }
    world
}

fn annotate(world: &mut World, key: &'static str, value: &str) {
    world.edit_node("n0", |it| {
        drop(it.annotations.insert(key.into(), value.into()))
    });
}

fn os(mut config: MachineConfig) -> MachineConfig {
    config.spec.os_image_url = Some("new".into());
    config
}

fn os_alone() -> MachineConfig {
    let mut config = os(config("a", "worker", ""));
    config.spec.config = None;
    config
}

/// Checks that n0 alone has tried the target and serves on its old config, for good. Returns why.
fn rolled_back(world: &mut World) -> String {
    let (writes, reboots) = (world.writes, world.reboots());
    world.restart_agent("n0");
    world.run_for(700);
    assert_eq!((world.writes, world.reboots()), (writes, reboots));
    assert_eq!(world.started(), ["n0"]);
    assert!(world.nodes["n0"].in_service());
    let [tried, spared] = ["n0", "n1"].map(|it| world.host(it));
    assert_eq!(
        (&tried.disk.config, &tried.deployments),
        (&spared.disk.config, &spared.deployments)
    );
    let message = &world.condition("NodeDegraded").message;
    message.split_once("tries again: ").unwrap().1.into()
}

#[test]
fn a_change_costs_what_its_policy_says() {
    for (actions, reboots, drained, jobs) in [
        (vec![], 1, true, 0),
        (vec![PolicyAction::None], 0, false, 0),
        (vec![restart()], 0, false, 1),
        (
            vec![PolicyAction::Drain, PolicyAction::DaemonReload, restart()],
            0,
            true,
            2,
        ),
    ] {
        let mut world = with_policy(&actions);
        world.apply(config("a", "worker", "x"));
        world.run_for(20);
        assert!(world.condition("Updated").holds(), "{actions:?}");
        let machine = world.host("n1");
        assert_eq!(
            (machine.reboots, world.pods("n1") == 0, machine.jobs.len()),
            (reboots, drained, jobs)
        );
    }
}

#[test]
fn a_single_node_reboots_undrained() {
    let mut world = World::with_workers(2);
    world.edit_pool("worker", |it| it.spec.paused = Some(true));
    world.apply(config("a", "worker", "x"));
    world.run_for(10);
    world.edit_node("n0", |it| {
        drop(
            it.annotations
                .insert(keys::TOPOLOGY.into(), "SingleReplica".into()),
        )
    });
    let target = world.target();
    annotate(&mut world, keys::DESIRED_CONFIG, &target);
    while world.work("n0") {}
    assert!(world.nodes["n0"].done());
    assert_eq!((world.reboots(), world.pods("n0")), (vec![1, 0], 1));
}

#[test]
fn a_bad_config_is_taken_back_at_the_deadline_whenever_the_agent_is_killed() {
    for (contents, actions, reboots, cause) in [
        ("kubelet", vec![], 2, "no kubelet"),
        ("offline", vec![], 2, "no cluster"),
        ("crash", vec![], 2, "a unit failed"),
        ("offline", vec![restart()], 0, "no cluster"),
    ] {
        let mut world = with_policy(&actions);
        let good = world.machine("n0").disk.config.clone();
        world.apply(config("a", "worker", contents));
        for _ in 0..59 {
            world.run_for(10);
            world.restart_agent("n0");
        }
        assert_ne!(world.machine("n0").disk.config, good);
        world.run_for(20);
        assert_eq!(
            rolled_back(&mut world),
            format!("not healthy within 10m: {cause}")
        );
        assert_eq!(world.reboots(), [reboots, 0]);
    }
}

#[test]
fn a_restart_that_fails_twice_ends_the_update_at_once() {
    let mut world = with_policy(&[restart()]);
    world.machine("n0").faults.insert("job");
    world.apply(config("a", "worker", "x"));
    world.run_for(15);
    assert_eq!(rolled_back(&mut world), "the unit failed");
    assert_eq!(
        world.machine("n0").jobs,
        vec![Job::Restart("a.service".into()); 4]
    );
}

#[test]
fn a_machine_that_keeps_rebooting_goes_back_before_the_deadline() {
    let mut world = World::with_workers(2);
    world.apply(config("a", "worker", "kubelet"));
    for _ in 0..3 {
        world.run_for(10);
        world.power_cycle("n0");
    }
    world.run_for(10);
    assert!(rolled_back(&mut world).contains("booted 3 times"));
}

#[test]
fn a_unit_that_is_slow_to_start_is_waited_for_and_is_no_failure() {
    let mut world = World::with_workers(2);
    world.apply(config("a", "worker", "slow"));
    world.run_for(590);
    assert!(!world.nodes["n0"].done());
    world.run_for(20);
    assert!(world.nodes["n0"].done());
}

#[test]
fn a_newer_config_does_not_wait_for_the_deadline_of_a_failing_one() {
    let mut world = World::with_workers(2);
    world.machine("n0").faults.insert("kubelet");
    world.apply(config("a", "worker", "crash"));
    world.run_for(10);
    world.machine("n0").faults.clear();
    world.apply(config("a", "worker", "x"));
    world.run_for(20);
    assert!(world.condition("Updated").holds());
}

#[test]
fn each_retry_tries_a_rolled_back_config_once_more() {
    let mut world = World::with_workers(2);
    world.apply(config("a", "worker", "crash"));
    for (retry, reboots) in [("", 2), ("1", 4), ("1", 4), ("", 4), ("2", 6)] {
        annotate(&mut world, keys::RETRY, retry);
        world.run_for(620);
        assert_eq!(world.reboots(), [reboots, 0]);
    }
}

#[test]
fn an_outage_undoes_no_confirmed_update_and_costs_an_unconfirmed_one_one_reboot() {
    let mut world = World::with_workers(2);
    world.machine("n1").faults.insert("kubelet");
    world.apply(config("a", "worker", "x"));
    world.run_for(10);
    for name in ["n0", "n1"] {
        let machine = world.machine(name);
        machine.faults = ["offline"].into();
    }
    world.power_cycle("n0");
    world.run_for(2000);
    assert_eq!(world.reboots(), [2, 2]);
    assert_eq!(world.host("n0").disk.config, Some(world.target()));
}

#[test]
fn an_os_is_staged_before_the_drain_and_unstaged_when_withdrawn() {
    let mut world = World::with_workers(2);
    world.machine("n0").faults.insert("stage");
    world.protect("n0", true);
    world.apply(os_alone());
    world.run_for(10);
    assert!(
        world
            .condition("NodeDegraded")
            .message
            .ends_with("no such image")
    );
    assert!(world.nodes["n0"].in_service());

    world.machine("n0").faults.clear();
    world.run_for(30);
    assert!(world.nodes["n0"].unschedulable);
    world.restart_agent("n0");
    world.delete("a");
    world.run_for(10);
    assert!(world.condition("Updated").holds());
    assert_eq!(
        (world.reboots(), &world.host("n0").disk.staged),
        (vec![0, 0], &None)
    );
}

#[test]
fn an_os_that_does_not_boot_fails_the_target_on_one_node_which_a_trial_boot_brings_back() {
    let panicking = |fault| {
        let (mut world, mut config) = (World::with_workers(2), os_alone());
        config.spec.os_image_url = Some("panic".into());
        world.machine("n0").faults.insert(fault);
        world.apply(config);
        world.run_for(10);
        world
    };
    let mut world = panicking("none");
    assert_eq!(rolled_back(&mut world), "the old OS booted");
    assert_eq!(world.reboots(), [2, 0]);
    let targets = millwright_api::targets::Targets::of(&world.pools["worker"]);
    assert!(targets.has_failed(&world.target()));

    let mut world = panicking("trial");
    world.run_for(700);
    assert!(!world.nodes["n0"].in_service());
    assert_eq!(world.started(), ["n0"]);
}

#[test]
fn a_power_cut_during_a_trial_boot_ends_on_the_old_os_and_a_retry_on_the_new() {
    let mut world = World::with_workers(2);
    world.machine("n0").faults.insert("kubelet");
    world.apply(os_alone());
    world.run_for(10);
    world.machine("n0").faults.clear();
    world.power_cycle("n0");
    world.run_for(10);
    assert_eq!(rolled_back(&mut world), "the old OS booted");

    world.edit(millwright_sim::Edit::RetryTarget);
    world.run_for(60);
    world.power_cycle("n0");
    world.run_for(10);
    assert!(world.condition("Updated").holds());
    assert_eq!(world.host("n0").deployments[0], world.target());
}

#[test]
fn a_bad_os_update_costs_one_reboot_for_the_os_and_one_for_the_files() {
    for (config, fault, reboots) in [
        (os_alone(), "finalize", 1),
        (os(config("a", "worker", "x")), "finalize", 2),
        (os(config("a", "worker", "kubelet")), "none", 3),
    ] {
        let mut world = World::with_workers(2);
        world.machine("n0").faults.insert(fault);
        world.apply(config);
        world.run_for(if fault == "none" { 620 } else { 10 });
        rolled_back(&mut world);
        assert_eq!(world.reboots(), [reboots, 0]);
    }
}

#[test]
fn drift_is_repaired_even_with_no_cluster_until_something_keeps_rewriting_it() {
    let mut world = World::with_workers(2);
    world.machine("n0").faults.insert("offline");
    for _ in 0..6 {
        world.machine("n0").edit_by_hand("/etc/a");
        world.run_for(200);
        assert_eq!(world.machine("n0").disk.drift, Drift::default());
    }
    world.machine("n1").faults.insert("repair");
    world.machine("n1").edit_by_hand("/etc/a");
    world.run_for(2000);
    assert_eq!(world.machine("n1").repairs, 5);
    assert!(
        world.nodes["n1"]
            .get(keys::DRIFT)
            .ends_with("keeps rewriting it: /etc/a")
    );

    world.machine("n0").faults.clear();
    world.apply(config("a", "worker", "x"));
    world.run_for(10);
    assert!(world.condition("Updated").holds());
    assert_eq!(world.nodes["n1"].get(keys::DRIFT), "");
}

#[test]
fn a_policy_is_remembered_for_a_start_with_no_cluster() {
    let mut world = World::with_workers(2);
    annotate(
        &mut world,
        keys::NODE_POLICY,
        &json!({"drift": "Report"}).to_string(),
    );
    world.machine("n0").edit_by_hand("/etc/a");
    while world.work("n0") {}
    assert_eq!(
        world.nodes["n0"].get(keys::DRIFT),
        "differs from the config: /etc/a"
    );
    world.machine("n0").faults.insert("offline");
    world.restart_agent("n0");
    while world.work("n0") {}
    assert_eq!(world.machine("n0").repairs, 0);
}

#[test]
fn the_force_file_drains_and_reboots_once() {
    let mut world = World::with_workers(2);
    world.machine("n0").disk.forced = true;
    world.run_for(10);
    assert_eq!(world.reboots(), [1, 0]);
    assert!(world.condition("Updated").holds());
}
