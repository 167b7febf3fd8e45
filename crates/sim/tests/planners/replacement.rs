//! Sets that replace their Machines, with every loop running.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use millwright_api::machine::keys;
use millwright_sim::api::{Kind, Object, Part, Request};
use millwright_sim::{Actor, Behaviour, Change, Edit, Fault, World};
use serde_json::{Value, json};

const CANARY: &str = r#"{"canary": {"count": 1, "soak": "1h"}}"#;
/// The model begins on a Tuesday, at midnight.
const WINDOW: &str = r#"{"maintenance": {"timeZone": "UTC", "windows": [{"days": ["Tuesday"], "start": "02:00", "duration": "1h"}]}}"#;

/// Three Machines that serve, and their names.
fn three(surge: u8) -> (World, BTreeSet<String>) {
    let mut world = World::new(Behaviour {
        agents: true,
        workload: true,
        ..Behaviour::default()
    });
    Actor::LOOPS
        .into_iter()
        .for_each(|actor| world.start(actor));
    for edit in [
        Edit::Config("a", Change::File("1")),
        Edit::Secrets,
        Edit::Scale(3),
        Edit::Rolling(surge),
    ] {
        world.edit(edit);
        world.pass(SignedDuration::from_secs(10));
    }
    world.pass(SignedDuration::from_mins(15));
    let machines = machines(&world);
    assert_eq!((machines.len(), serving(&world)), (3, 3));
    (world, machines)
}

fn machines(world: &World) -> BTreeSet<String> {
    world
        .api
        .list(Kind::Machine)
        .map(|machine| machine.name().into())
        .collect()
}

fn serving(world: &World) -> usize {
    let serves = |node: &Object| {
        node.condition("Ready")["status"] == "True" && node.json["spec"]["unschedulable"] != true
    };
    world
        .api
        .list(Kind::Node)
        .filter(|node| serves(node))
        .count()
}

/// Lets time pass, in which three nodes serve. Returns the most Machines that there were at once.
#[track_caller]
fn run(world: &mut World, minutes: u32) -> usize {
    let counts = (0..minutes * 30).map(|_| {
        world.pass(SignedDuration::from_secs(2));
        assert_eq!((serving(world).min(3), &world.violation), (3, &None));
        machines(world).len()
    });
    counts.max().unwrap()
}

fn outdated(world: &World) -> String {
    let condition = world
        .api
        .get(Kind::MachineSet, "s")
        .unwrap()
        .condition("Outdated");
    let text = |key: &str| condition[key].as_str().unwrap_or_default().to_owned();
    format!("{}: {}", text("reason"), text("message"))
}

#[track_caller]
fn assert_says(world: &World, start: &str, part: &str) {
    let said = outdated(world);
    assert!(said.starts_with(start) && said.contains(part), "{said}");
}

fn left(world: &World, old: &BTreeSet<String>) -> (usize, usize) {
    let now = machines(world);
    ((&now & old).len(), now.len())
}

fn set_status(world: &mut World, kind: Kind, name: &str, condition: &str) {
    let mut conditions = world.api.get(kind, name).unwrap().json["status"]["conditions"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    conditions.push(json!({"type": condition, "status": "True", "lastTransitionTime": format!("{:.0}", world.now)}));
    let patch: Value = json!({"status": {"conditions": conditions}});
    world
        .ask(Request::Patch(kind, name.into(), Part::Status, patch))
        .unwrap();
}

#[test]
fn a_new_template_replaces_each_machine_within_the_surge_and_then_all_is_quiet() {
    for surge in [1, 2] {
        let (mut world, old) = three(surge);
        world.edit(Edit::Template("b"));
        assert_eq!(run(&mut world, 10), 3 + usize::from(surge));
        assert_eq!(
            (left(&world, &old), outdated(&world)),
            ((0, 3), ": ".into())
        );
        run(&mut world, 20);
        let writes = world.writes;
        Actor::LOOPS
            .into_iter()
            .for_each(|actor| world.inject(Fault::Crash(actor)));
        run(&mut world, 20);
        assert_eq!((world.writes, world.cloud.servers.len()), (writes, 6));
    }
}

#[test]
fn without_the_annotation_the_outdated_are_counted_and_stay() {
    let (mut world, old) = three(0);
    world.edit(Edit::Template("b"));
    assert_eq!(run(&mut world, 10), 3);
    assert_eq!(left(&world, &old), (3, 3));
    assert_says(&world, "NotReplaced: 3 of 3 Machines", "in providerSpec");
}

#[test]
fn a_template_that_never_joins_costs_no_node_and_can_be_taken_back_or_mended() {
    for (next, kept) in [("", 3), ("b", 0)] {
        let (mut world, old) = three(1);
        world
            .patch(
                Kind::MachineSet,
                "s",
                json!({"spec": {"deletePolicy": "Oldest"}}),
            )
            .unwrap();
        world.edit(Edit::Template("broken"));
        run(&mut world, 30);
        assert_eq!(left(&world, &old), (3, 4));
        assert_says(&world, "ReplacementStalled", "has no Node");
        world.edit(Edit::Template(next));
        run(&mut world, 10);
        assert_eq!(left(&world, &old), (kept, 3));
    }
}

#[test]
fn a_pause_a_window_and_a_canary_each_hold_it() {
    let (mut world, old) = three(2);
    world.edit(Edit::Pool(r#"{"paused": true}"#));
    world.edit(Edit::Policy(WINDOW));
    world.edit(Edit::Template("b"));
    assert_eq!(run(&mut world, 5), 3);
    assert_says(&world, "Paused", "worker");
    world.edit(Edit::Pool(r#"{"paused": false}"#));
    assert_eq!(run(&mut world, 5), 3);
    assert_says(&world, "OutsideMaintenanceWindow", "T02:00");
    world.edit(Edit::Policy(CANARY));
    assert_eq!(run(&mut world, 55), 4);
    assert_eq!(left(&world, &old), (2, 3));
    assert_says(&world, "CanarySoaking", "soak until");
    run(&mut world, 15);
    assert_eq!(left(&world, &old), (0, 3));
}

#[test]
fn the_autoscaler_may_resize_the_set_meanwhile_and_loses_the_machine_that_it_chose() {
    let (mut world, old) = three(1);
    world.edit(Edit::Template("broken"));
    run(&mut world, 2);
    world.edit(Edit::Scale(4));
    run(&mut world, 2);
    assert_eq!(left(&world, &old), (3, 5));
    let (chosen, mark) = (
        old.last().unwrap(),
        json!({"metadata": {"annotations": {keys::DELETE_FIRST[0]: "yes"}}}),
    );
    world.patch(Kind::Machine, chosen, mark).unwrap();
    world.edit(Edit::Scale(3));
    world.pass(SignedDuration::from_mins(5));
    assert_eq!(
        (left(&world, &old).0, machines(&world).contains(chosen)),
        (2, false)
    );
    world.edit(Edit::Scale(2));
    world.pass(SignedDuration::from_mins(5));
    assert_eq!((left(&world, &old), serving(&world)), ((2, 3), 2));
}

#[test]
fn a_successor_that_the_autoscaler_removes_takes_no_serving_node_with_it() {
    let (mut world, old) = three(1);
    world.edit(Edit::Template("broken"));
    run(&mut world, 2);
    let successor = (&machines(&world) - &old).pop_first().unwrap();
    let mark = json!({"metadata": {"annotations": {keys::DELETE_FIRST[0]: "yes"}}});
    world.patch(Kind::Machine, &successor, mark).unwrap();
    run(&mut world, 1);
    world.edit(Edit::Scale(2));
    run(&mut world, 5);
    assert_eq!(
        (left(&world, &old), machines(&world).contains(&successor)),
        ((3, 4), false)
    );
}

#[test]
fn a_wrong_annotation_is_named_and_costs_no_successor() {
    let (mut world, _) = three(1);
    world.edit(Edit::Template("broken"));
    run(&mut world, 2);
    let (before, typo) = (
        machines(&world),
        json!({"metadata": {"annotations": {keys::MAX_AGE: "30d"}}}),
    );
    world.patch(Kind::MachineSet, "s", typo).unwrap();
    run(&mut world, 2);
    assert_says(&world, "InvalidConfiguration", "a duration from 1h");
    assert_eq!(machines(&world), before);
}

#[test]
fn a_canary_of_a_config_is_replaced_only_after_its_soak() {
    let (mut world, old) = three(1);
    world.edit(Edit::Policy(CANARY));
    world.edit(Edit::Config("a", Change::Reload("2")));
    world.pass(SignedDuration::from_mins(2));
    world.edit(Edit::Template("b"));
    world.pass(SignedDuration::from_hours(3));
    let pool = world.api.get(Kind::MachineConfigPool, "worker").unwrap();
    assert_eq!(
        pool.condition("Updated")["status"],
        "True",
        "{}",
        pool.json["status"]
    );
    assert_eq!(left(&world, &old), (0, 3));
}

#[test]
fn a_machine_is_replaced_at_its_maximum_age() {
    let (mut world, old) = three(1);
    world
        .patch(
            Kind::MachineSet,
            "s",
            json!({"metadata": {"annotations": {keys::MAX_AGE: "1h"}}}),
        )
        .unwrap();
    assert_eq!(run(&mut world, 40), 3);
    assert_eq!(run(&mut world, 20), 4);
    assert_eq!(left(&world, &old), (0, 3));
}

#[test]
fn a_spot_notice_waits_for_no_window() {
    let (mut world, old) = three(1);
    world.edit(Edit::Policy(WINDOW));
    set_status(&mut world, Kind::Node, "i-1", "Terminating");
    world.pass(SignedDuration::from_secs(1));
    assert_eq!(left(&world, &old).1, 4);
    world.pass(SignedDuration::from_mins(3));
    assert_eq!((left(&world, &old), serving(&world)), ((2, 3), 3));
}

#[test]
fn a_scheduled_retirement_waits_for_no_window_and_costs_no_node() {
    let (mut world, old) = three(1);
    world.edit(Edit::Policy(WINDOW));
    world
        .cloud
        .retirements
        .push(millwright_provider::Retirement {
            instance: "i-0".into(),
            ..Default::default()
        });
    // A provider that has just started asks at once.
    world.start(millwright_sim::Actor::Provider);
    assert_eq!(run(&mut world, 5), 4);
    assert_eq!(left(&world, &old), (2, 3));
}

#[test]
fn a_change_of_disks_is_refused_until_every_node_can_be_replaced_and_then_replaces_each_once() {
    let (mut world, old) = three(0);
    let pool = |world: &World, type_| {
        world
            .api
            .get(Kind::MachineConfigPool, "worker")
            .unwrap()
            .condition(type_)
            .clone()
    };
    world.edit(Edit::Policy(CANARY));
    world.edit(Edit::Config("b", Change::Disk("data")));
    run(&mut world, 2);
    assert_eq!(pool(&world, "RenderDegraded")["status"], "True");
    world.edit(Edit::Rolling(1));
    run(&mut world, 30);
    assert_says(&world, "CanarySoaking", "while it runs");
    assert_eq!(left(&world, &old), (2, 3));
    let waiting = pool(&world, "Updating")["message"].to_string();
    assert!(
        waiting.contains("waits for the MachineSet api/s to replace it"),
        "{waiting}"
    );
    run(&mut world, 60);
    assert_eq!((left(&world, &old), world.cloud.servers.len()), ((0, 3), 6));
    assert_eq!(pool(&world, "Updated")["status"], "True");
}
