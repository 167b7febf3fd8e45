//! Deletion ends, and nothing leaks.

use millwright_api::machine::keys;
use millwright_plan::cloud::{CLUSTER_TAG, Launch, MACHINE_TAG, Reason};
use millwright_plan::cluster::Pod;
use millwright_plan::machine::{Kind, Observation};
use millwright_plan::{Unreadable, Update};
use serde_json::json;

use super::cloud::passing;
use super::world::{World, assert_has, provider_spec};

fn with_pod(name: &str) -> World {
    let mut world = World::running();
    let pod = Pod {
        namespace: "shop".into(),
        name: name.into(),
        uid: name.into(),
        ..Pod::default()
    };
    world.pods.insert("i-0".into(), vec![pod]);
    world
}

#[track_caller]
fn assert_ends_within(seconds: u32, world: &mut World) {
    world.run_for(seconds);
    assert_eq!(
        (world.store.objects.len(), world.cloud.alive()),
        (0, 0),
        "{:#?}",
        world.store.objects
    );
}

#[test]
fn hooks_hold_the_drain_and_then_the_instance() {
    let mut world = with_pod("web");
    let hook = json!([{"name": "quorum", "owner": "etcd"}]);
    world.edit(
        Kind::Machine,
        "m",
        json!({"spec": {"lifecycleHooks": {"preDrain": hook, "preTerminate": hook}}}),
    );
    world.delete("m");
    for (hook, pods) in [("preDrain", 1), ("preTerminate", 0)] {
        world.run_for(5);
        assert_has(
            world.wait(),
            &format!("etcd has yet to remove its {hook} hook quorum"),
        );
        world.assert_quiet();
        assert_eq!((world.pods["i-0"].len(), world.cloud.alive()), (pods, 1));
        world.edit(
            Kind::Machine,
            "m",
            json!({"spec": {"lifecycleHooks": {hook: null}}}),
        );
    }
    assert_ends_within(20, &mut world);
    assert!(world.cloud.attached.is_empty() && world.warnings().is_empty());
}

#[test]
fn a_budget_holds_the_drain_until_the_deadline_if_there_is_one() {
    let mut world = with_pod("guarded");
    world.delete("m");
    world.run_for(600);
    assert_has(
        world.wait(),
        "pod shop/guarded cannot be evicted: The disruption budget web",
    );
    assert!(world.get(Kind::Node, "i-0")["metadata"]["annotations"][keys::RETIRING].is_string());
    world.edit(
        Kind::Machine,
        "m",
        json!({"metadata": {"annotations": {keys::DRAIN_TIMEOUT: "15m"}}}),
    );
    world.restart();
    world.run_for(299);
    assert_eq!(world.cloud.alive(), 1);
    assert_ends_within(20, &mut world);
    assert_eq!(world.warnings(), ["DrainRequeued", "DrainTimedOut"]);
}

#[test]
fn a_machine_whose_instance_has_vanished_goes_at_once_whatever_else_is_broken() {
    let troubles: [fn(&mut World); 5] = [
        |_| {},
        |it| it.restart(),
        |it| {
            it.cloud
                .faults
                .extend(["detach", "terminate"].map(|call| (call, passing(Reason::NoAnswer))))
        },
        |it| it.edit(Kind::Machine, "m", provider_spec(json!(null))),
        |it| {
            it.run_for(121);
            it.set_secret("credentials", false);
            it.restart();
        },
    ];
    for trouble in troubles {
        let mut world = with_pod("guarded");
        world.cloud.servers[0].vanished = true;
        trouble(&mut world);
        world.delete("m");
        assert_ends_within(5, &mut world);
    }
}

#[test]
fn a_machine_that_launched_nothing_goes_at_once_whatever_is_broken() {
    let troubles: [fn(&mut World); 6] = [
        |it| it.set_secret("credentials", false),
        |it| it.cloud.faults.push(("find", passing(Reason::Credentials))),
        |it| it.cloud.faults.push(("launch", passing(Reason::Capacity))),
        |it| {
            it.edit(
                Kind::Machine,
                "m",
                provider_spec(json!({"region": "nowhere"})),
            )
        },
        |it| it.edit(Kind::Machine, "m", provider_spec(json!({"region": null}))),
        |it| {
            it.set_secret("user-data", false);
            it.run_for(1);
            it.edit(Kind::Machine, "m", provider_spec(json!({"kind": "Other"})));
        },
    ];
    for trouble in troubles {
        let mut world = World::new();
        world.add_machine("m", json!({}));
        trouble(&mut world);
        world.run_for(10);
        assert_eq!(
            world.machine("m").metadata.finalizers.unwrap(),
            [keys::FINALIZER]
        );
        world.restart();
        world.delete("m");
        assert_ends_within(1, &mut world);
    }
}

#[test]
fn an_instance_that_shows_late_is_awaited_and_one_that_never_does_is_not_for_ever() {
    for vanishes in [false, true] {
        let mut world = World::new();
        (world.cloud.lag, world.joining) = (200, false);
        world.add_machine("m", json!({}));
        world.run_for(1);
        world.cloud.servers[0].vanished = vanishes;
        world.delete("m");
        world.run_for(190);
        assert_has(world.wait(), "may until 2030-01-01T00:05:01Z");
        assert_ends_within(140, &mut world);
    }
}

#[test]
fn an_instance_that_cannot_be_ended_keeps_its_machine_which_says_why() {
    for (call, wait) in [
        ("terminate", "cannot terminate instance i-0"),
        ("find", "cannot list the instances"),
    ] {
        let mut world = World::running();
        world
            .cloud
            .faults
            .push((call, passing(Reason::Credentials)));
        world.restart();
        world.delete("m");
        world.run_for(1000);
        assert_has(world.wait(), wait);
        world.cloud.faults.clear();
        assert_ends_within(90, &mut world);
    }
}

#[test]
fn a_load_balancer_that_will_not_let_go_is_given_two_minutes() {
    let mut world = World::running();
    world
        .cloud
        .faults
        .push(("detach", passing(Reason::NoAnswer)));
    world.delete("m");
    world.run_for(100);
    assert_has(world.wait(), "out of its load balancers");
    assert_ends_within(50, &mut world);
}

#[test]
fn nodes_of_the_control_plane_are_drained_one_at_a_time() {
    let mut world = with_pod("guarded");
    world.add_machine("n", json!({}));
    world.run_for(60);
    for (machine, node) in [("m", "i-0"), ("n", "i-1")] {
        world.edit(
            Kind::Node,
            node,
            json!({"metadata": {"labels": {"node-role.kubernetes.io/master": ""}}}),
        );
        world.delete(machine);
    }
    world.run_for(60);
    assert!(world.get(Kind::Node, "i-1")["spec"]["unschedulable"].is_null());
    assert_has(
        world.condition(Kind::Machine, "n", "Waiting"),
        "Node i-0 of the control plane is cordoned",
    );
    world.pods.clear();
    assert_ends_within(60, &mut world);
}

#[test]
fn deleting_a_copy_of_a_machine_leaves_the_original_its_instance_and_its_node() {
    let mut world = with_pod("web");
    let mut copy = world.get(Kind::Machine, "m").clone();
    copy["status"].take();
    world.add(Kind::Machine, "copy", copy, json!({}));
    world.run_for(5);
    assert_has(
        world.condition(Kind::Machine, "copy", "InstanceExists"),
        "belongs to another Machine",
    );
    world.restart();
    world.delete("copy");
    world.run_for(1000);
    assert_eq!(
        (
            world.machines(),
            world.cloud.alive(),
            world.pods["i-0"].len()
        ),
        (vec!["m".into()], 1, 1)
    );
    assert_eq!(world.machine("m").phase(), "Running");
}

fn stray(world: &mut World, cluster: &str, machine: &str) {
    let tags = [
        (CLUSTER_TAG.into(), cluster.into()),
        (MACHINE_TAG.into(), machine.into()),
    ];
    let launch = Launch {
        token: format!("{cluster}{machine}"),
        tags: tags.into(),
        ..Launch::default()
    };
    world.cloud.launch("north", &launch, world.now);
}

#[test]
fn the_sweep_ends_our_strays_and_twins_after_their_grace_and_nothing_else() {
    let mut world = World::running();
    let uid = world.machine("m").metadata.uid.unwrap();
    world.joining = false;
    for (cluster, machine) in [
        ("this", "gone"),
        ("this", &uid),
        ("other", "gone"),
        ("this", "restored"),
    ] {
        stray(&mut world, cluster, machine);
    }
    world.add_machine("restored", json!({"spec": {"providerID": "toy://i-4"}}));
    world.run_for(590);
    assert_eq!(world.cloud.alive(), 5);
    world.run_for(140);
    let states: Vec<_> = world
        .cloud
        .servers
        .iter()
        .map(|it| it.instance.state.as_str())
        .collect();
    assert_eq!(
        states,
        ["running", "terminated", "terminated", "running", "running"]
    );
}

#[test]
fn the_sweep_does_nothing_while_its_list_of_machines_may_be_incomplete() {
    let doubts: [fn(&mut World); 3] = [
        |it| {
            it.store
                .announce(Observation::Machine(Update::Listing.into()))
        },
        |it| {
            let broken = Unreadable {
                key: "api/x".into(),
                metadata: Default::default(),
                error: "bad".into(),
            };
            it.store.announce(Observation::Machine(
                Update::Unreadable(broken.into()).into(),
            ));
        },
        |it| {
            it.stalled = true;
            it.add_machine("unheard", json!({"spec": {"providerID": "toy://i-1"}}));
        },
    ];
    for doubt in doubts {
        let mut world = World::running();
        stray(&mut world, "this", "gone");
        world.run_for(130);
        doubt(&mut world);
        world.run_for(3600);
        assert_eq!(world.cloud.alive(), 2);
    }
}

#[test]
fn a_deletion_that_no_provider_attends_to_says_so() {
    let mut world = World::running();
    world.stalled = true;
    world.delete("m");
    world.run_for(31);
    assert_has(world.wait(), "NoProvider");
    world.stalled = false;
    assert_ends_within(30, &mut world);
}
