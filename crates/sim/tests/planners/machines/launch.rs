//! From a new Machine to a running one, and every wait on the way.

use millwright_api::machine::keys;
use millwright_provider::{FieldError, Launch, Reason};
use millwright_sim::Actor;
use millwright_sim::api::Kind;
use millwright_sim::cloud::transient;
use serde_json::json;

use super::world::{World, assert_has, provider_spec};

#[test]
fn a_machine_passes_through_its_phases_saying_what_it_awaits_and_then_rests() {
    let mut world = World::new();
    (world.behaviour.instances_never_join, world.cloud.lag) = (true, 8);
    world.add_machine("m", json!({}));
    for (seconds, phase, wait) in [
        (5, "Provisioning", "InstanceStarting"),
        (40, "Provisioned", "NodeJoining"),
    ] {
        world.run_for(seconds);
        assert_eq!(world.machine("m").phase(), phase);
        assert_has(world.wait(), wait);
    }
    world.behaviour.instances_never_join = false;
    world.run_for(1);
    let machine = world.machine("m");
    assert_eq!(
        (machine.phase(), machine.node_name(), &*world.wait()),
        ("Running", Some("i-0"), "")
    );
    assert_eq!(machine.metadata.labels.unwrap()[keys::REGION], "north");
    assert_eq!(world.cloud.attached.len(), 1);
    let started: Vec<_> = world.events.iter().map(|it| it.reason.as_str()).collect();
    assert_eq!(started, ["Create", "NodeLinked"]);
    world.assert_quiet();
}

#[test]
fn a_missing_secret_is_named_once_fails_the_machine_at_its_deadline_and_recovers() {
    for secret in ["user-data", "credentials"] {
        let mut world = World::new();
        world.set_secret(secret, false);
        world.add_machine("m", json!({}));
        world.run_for(100);
        assert_has(
            world.wait(),
            &format!(
                "Secret api/{secret} does not exist; the Machine fails at 2030-01-01T00:15:01Z"
            ),
        );
        assert_eq!((world.warnings(), world.calls()), (vec!["FailedCreate"], 0));
        world.restart();
        world.run_for(800);
        assert_eq!(
            (world.machine("m").phase(), world.warnings().len()),
            ("Provisioning", 1)
        );
        world.run_for(1);
        assert_eq!(world.machine("m").phase(), "Failed");
        assert_has(
            world.machine("m").status.unwrap().error_message.unwrap(),
            secret,
        );
        world.assert_quiet();

        world.set_secret(secret, true);
        world.run_for(1);
        assert_eq!(
            (
                world.cloud.alive(),
                world.machine("m").status.unwrap().error_message
            ),
            (1, None)
        );
    }
}

#[test]
fn a_transient_error_is_shown_and_retried_ever_less_often_and_never_fails_the_machine() {
    for (call, reason, shown) in [
        ("launch", Reason::Capacity, "InsufficientCapacity"),
        ("launch", Reason::Quota, "QuotaExceeded"),
        ("launch", Reason::Throttled, "Throttled"),
        ("launch", Reason::NoAnswer, "CloudError"),
        ("find", Reason::Credentials, "CredentialsRefused"),
    ] {
        let mut world = World::new();
        world.cloud.faults.push((call, transient(reason)));
        world.add_machine("m", json!({}));
        world.run_for(3600);
        let machine = world.machine("m");
        assert_has(world.wait(), shown);
        assert_eq!(
            (machine.phase(), world.warnings()),
            ("Provisioning", vec!["FailedCreate"]),
            "{shown}"
        );
        assert_eq!(
            machine
                .condition("Waiting")
                .unwrap()
                .last_transition_time
                .0
                .to_string(),
            "2030-01-01T00:00:01Z"
        );
        assert!(world.count(call) < 90, "{shown}");
        world.cloud.faults.clear();
        world.run_for(120);
        assert_eq!(
            (world.machine("m").phase(), world.cloud.servers.len()),
            ("Running", 1),
            "{shown}"
        );
    }
}

#[test]
fn an_invalid_machine_names_its_field_and_calls_no_cloud() {
    for (changes, field) in [
        (
            provider_spec(json!({"size": "odd"})),
            "spec.providerSpec.value.size: is odd",
        ),
        (
            provider_spec(json!({"region": null})),
            "spec.providerSpec.value.region",
        ),
        (provider_spec(json!(null)), "spec.providerSpec.value.kind"),
        (json!({"metadata": {"labels": null}}), keys::CLUSTER),
        (
            json!({"spec": {"providerID": "other://x"}}),
            "spec.providerID",
        ),
    ] {
        let mut world = World::new();
        world.add_machine("m", changes);
        world.run_for(60);
        assert_has(world.condition(Kind::Machine, "m", "Valid"), field);
        assert_eq!(
            (world.warnings(), world.calls()),
            (vec!["FailedValidate"], 0),
            "{field}"
        );
        world.assert_quiet();
    }
}

#[test]
fn a_spec_that_the_cloud_refuses_fails_the_machine_until_it_is_mended() {
    let mut world = World::new();
    world.cloud.faults.push((
        "launch",
        FieldError::invalid("image", "does not exist").into(),
    ));
    world.add_machine("m", json!({}));
    world.run_for(600);
    assert_eq!(
        (world.machine("m").phase(), world.warnings()),
        ("Failed", vec!["FailedCreate"])
    );
    assert_has(
        world.machine("m").status.unwrap().error_message.unwrap(),
        "spec.providerSpec.value.image",
    );
    world.cloud.faults.clear();
    world.edit(Kind::Machine, "m", provider_spec(json!({"image": "good"})));
    world.run_for(1);
    assert_eq!(
        (world.machine("m").phase(), world.cloud.alive()),
        ("Provisioning", 1)
    );
}

#[test]
fn a_machine_that_no_provider_takes_up_says_so() {
    let mut world = World::new();
    world.add_machine("m", provider_spec(json!({"kind": "Tyo"})));
    world.run_for(31);
    assert_has(world.wait(), "NoProvider");
    world.edit(Kind::Machine, "m", provider_spec(json!({"kind": "Toy"})));
    world.run_for(60);
    assert_eq!(
        (world.machine("m").phase(), &*world.wait()),
        ("Running", "")
    );
}

#[test]
fn a_cloud_that_cannot_be_asked_is_not_a_missing_instance() {
    let mut world = World::running();
    world
        .cloud
        .faults
        .push(("find", transient(Reason::Throttled)));
    world.run_for(1000);
    assert_eq!(world.machine("m").phase(), "Running");
    assert_has(
        world.condition(Kind::Machine, "m", "InstanceExists"),
        "ErrorCheckingProvider",
    );
    world.assert_quiet();
    world.cloud.faults.clear();
    world.cloud.servers[0].vanished = true;
    world.run_for(61);
    assert_eq!(
        (world.machine("m").phase(), world.cloud.servers.len()),
        ("Failed", 1)
    );
    world.assert_quiet();
}

#[test]
fn an_instance_that_someone_else_launched_is_taken_over_by_its_provider_id() {
    let mut world = World::new();
    world.launch("north", &Launch::default());
    world.add_machine("m", json!({"spec": {"providerID": "toy://i-0"}}));
    world.run_for(60);
    assert_eq!(
        (world.machine("m").phase(), world.count("launch")),
        ("Running", 0)
    );
    world.delete("m");
    world.run_for(30);
    assert_eq!((world.machines().len(), world.cloud.alive()), (0, 0));
}

#[test]
fn two_hundred_machines_stay_within_the_budget_of_calls() {
    let mut world = World::new();
    world.cloud.lag = 5;
    world.add_set(200, json!({}));
    world.run_for(60);
    assert_eq!(
        world.get(Kind::MachineSet, "s")["status"]["readyReplicas"],
        200
    );
    let starting = world.count("launch") + world.count("find");
    world.counters = Default::default();
    world.run_for(3600);
    assert!(
        starting <= 220 && world.calls() <= 37,
        "{starting}, {:?}",
        world.counters
    );
}

#[test]
fn a_load_balancer_that_refuses_is_shown_once_and_does_not_stop_the_machine() {
    let mut world = World::new();
    world
        .cloud
        .faults
        .push(("attach", transient(Reason::NoAnswer)));
    world.add_machine("m", json!({}));
    world.run_for(60);
    assert_has(world.wait(), "AttachFailed");
    world.assert_quiet();
    world.cloud.faults.clear();
    world.run_for(60);
    assert_eq!(
        (
            world.machine("m").phase(),
            &*world.wait(),
            world.cloud.attached.len()
        ),
        ("Running", "", 1)
    );
}

#[test]
fn a_launch_backs_off_even_if_the_controller_plans_while_it_is_in_flight() {
    let mut world = World::new();
    world
        .cloud
        .faults
        .push(("launch", transient(Reason::Capacity)));
    world.add_machine("m", json!({}));
    for _ in 0..20 {
        while world.turn(Actor::Provider) {}
        world.turn(Actor::Cloud);
    }
    assert_eq!(world.count("launch"), 1);
}
