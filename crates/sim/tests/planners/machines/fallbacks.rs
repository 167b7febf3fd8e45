//! A Machine whose own size the cloud lacks is launched from the first fallback that it has.

use millwright_api::machine::keys;
use millwright_provider::Reason;
use millwright_sim::api::Kind;
use millwright_sim::cloud::transient;
use serde_json::{Value, json};

use super::world::{World, assert_has, provider_spec};

/// A patch for a Machine or a template: a size that is never to be had, and this list.
pub(super) fn with_fallbacks(list: &Value) -> Value {
    let mut patch = provider_spec(json!({"size": "rare"}));
    patch["metadata"]["annotations"] = json!({keys::FALLBACKS: list.to_string()});
    patch
}

fn add_set(world: &mut World, replicas: usize, list: &Value) {
    world.add_set(
        replicas,
        json!({"spec": {"template": with_fallbacks(list)}}),
    );
}

#[test]
fn a_machine_says_which_fallback_it_got_and_why_and_keeps_its_spec() {
    let mut world = World::new();
    let list = json!([{"size": "huge"}, {"size": "unknown"}, {"size": "small", "zone": "b"}, {"size": "large"}]);
    world.add_machine("m", with_fallbacks(&list));
    world.run_for(40);
    let machine = world.machine("m");
    let labels = machine.metadata.labels.as_ref().unwrap();
    assert_eq!(
        [
            machine.phase(),
            &labels[keys::INSTANCE_TYPE],
            &labels[keys::ZONE]
        ],
        ["Running", "small", "b"]
    );
    assert_eq!(machine.spec.provider_spec.value["size"], "rare");
    assert_eq!((world.count("launch"), world.warnings()), (4, vec![]));
    let said = world.condition(Kind::Machine, "m", keys::FALLBACK);
    for part in [
        "InsufficientCapacity: launched from fallback 3",
        "the spec: the cloud says Capacity",
        "fallback 1: the cloud says Quota",
        "fallback 2: size: is not offered",
    ] {
        assert_has(&said, part);
    }
    world.assert_quiet();
}

#[test]
fn two_hundred_machines_share_each_refusal() {
    let mut world = World::new();
    world.cloud.lag = 5;
    add_set(
        &mut world,
        200,
        &json!([{"size": "huge"}, {"size": "small"}]),
    );
    world.run_for(60);
    let status = &world.get(Kind::MachineSet, "s")["status"];
    assert_eq!(status["readyReplicas"], 200);
    assert_eq!(world.cloud.servers.len(), 200);
    assert!(world.count("launch") <= 220, "{:?}", world.counters);
}

#[test]
fn a_refusal_is_remembered_for_its_own_account_and_for_three_minutes() {
    let mut world = World::new();
    let mut launches_for = |name, region, seconds| {
        let (before, mut machine) = (
            world.count("launch"),
            with_fallbacks(&json!([{"size": "small"}])),
        );
        machine["spec"]["providerSpec"]["value"]["region"] = json!(region);
        world.add_machine(name, machine);
        world.run_for(seconds);
        world.count("launch") - before
    };
    let launches = [
        launches_for("a", "north", 10),
        launches_for("b", "south", 150),
        launches_for("c", "north", 30),
        launches_for("d", "north", 10),
    ];
    assert_eq!(launches, [2, 2, 1, 2]);
}

#[test]
fn machines_that_are_refused_every_choice_say_so_ask_seldom_and_then_take_the_first() {
    let mut world = World::new();
    let refusal = ("launch", transient(Reason::Capacity));
    world.cloud.faults.push(refusal);
    let mut template = with_fallbacks(&json!([{"size": "small"}]));
    template["spec"]["providerSpec"]["value"]["size"] = json!("usual");
    world.add_set(40, json!({"spec": {"template": template}}));
    world.run_for(60);
    for name in world.machines() {
        let wait = world.condition(Kind::Machine, &name, "Waiting");
        assert_has(
            wait,
            "InsufficientCapacity: the cloud has refused the spec and every fallback, and each is tried again every 3m",
        );
    }
    let before = (world.count("launch"), world.events.len());
    world.run_for(540);
    assert!((6..=60).contains(&(world.count("launch") - before.0)));
    assert_eq!(world.events.len(), before.1);
    world.cloud.faults.clear();
    world.run_for(240);
    for name in world.machines() {
        assert_eq!(world.machine(&name).phase(), "Running");
        assert_eq!(world.condition(Kind::Machine, &name, keys::FALLBACK), "");
    }
}

#[test]
fn a_list_that_is_added_to_a_waiting_machine_takes_effect() {
    let mut world = World::new();
    world.add_machine("m", provider_spec(json!({"size": "rare"})));
    world.run_for(300);
    assert_has(world.wait(), "InsufficientCapacity");
    world.edit(
        Kind::Machine,
        "m",
        with_fallbacks(&json!([{"size": "small"}])),
    );
    world.run_for(100);
    assert_eq!(world.machine("m").phase(), "Running");
}

#[test]
fn a_bad_list_is_named_by_the_set_and_its_machine_and_launches_nothing() {
    let mut world = World::new();
    add_set(&mut world, 1, &json!([{"size": "small"}, {"size": "odd"}]));
    world.run_for(30);
    let error = "metadata.annotations[millwright.dev/fallbacks]: fallback 2: size: is odd";
    let (name, valid) = (
        &world.machines()[0],
        world.condition(Kind::MachineSet, "s", "TemplateValid"),
    );
    assert_has(valid, &format!("spec.template.{error}"));
    assert_has(world.condition(Kind::Machine, name, "Valid"), error);
    assert_eq!(
        (world.machine(name).phase(), world.count("launch")),
        ("Failed", 0)
    );
}
