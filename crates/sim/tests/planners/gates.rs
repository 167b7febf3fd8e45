//! The gates of a RolloutPolicy.

use millwright_api::keys;
use millwright_sim::api::Kind;
use millwright_sim::{Alert, Change, Edit};
use serde_json::json;

use crate::world::{World, config};

const ALERTS: &str =
    r#"{"gates": [{"name": "quiet", "prometheus": {"url": "http://prometheus", "alerts": ".+"}}]}"#;
const JOBS: &str = r#"{"gates": [
    {"name": "before", "beforeDrain": {"namespace": "storage", "cronJob": "check"}},
    {"name": "after", "afterReturn": {"namespace": "storage", "cronJob": "check"}}]}"#;

fn after(world: &mut World, edit: Edit) -> Vec<usize> {
    world.edit(edit);
    world.run_for(60);
    world.reboots()
}

#[track_caller]
fn assert_waits(world: &World, words: &str) {
    let updating = world.condition("Updating");
    assert!(
        updating.reason == "WaitingForGate" && updating.message.contains(words),
        "{updating:?}"
    );
}

#[test]
fn an_alert_or_a_silent_prometheus_holds_all_but_keys_and_an_undo() {
    let mut world = World::with_workers(2);
    world.edit(Edit::Amend(ALERTS));
    world.edit(Edit::Alert(Alert::Unreachable));
    assert_eq!(
        after(&mut world, Edit::Config("a", Change::File("x"))),
        [0, 0]
    );
    assert_waits(&world, "the gate quiet cannot be asked: connection refused");
    assert_eq!(after(&mut world, Edit::Alert(Alert::Firing)), [0, 0]);
    assert_waits(&world, "while Prometheus has DiskFull");
    let writes = world.writes;
    world.restart_controller();
    world.run_for(60);
    assert_eq!(world.writes, writes);

    assert_eq!(
        after(&mut world, Edit::Config("b", Change::Key("k", ""))),
        [0, 0]
    );
    assert!(world.nodes.values().all(|node| {
        json!(world.configs[node.current()])
            .to_string()
            .contains("sshAuthorizedKeys")
    }));
    assert_eq!(after(&mut world, Edit::Alert(Alert::Silent)), [1, 1]);
    world.edit(Edit::Alert(Alert::Firing));
    assert_eq!(after(&mut world, Edit::Undo), [2, 2]);
    assert_eq!(after(&mut world, Edit::RestartPool(1)), [2, 2]);
    assert_eq!(after(&mut world, Edit::Alert(Alert::Silent)), [3, 3]);
}

#[test]
fn an_alert_in_a_soak_fails_the_target_until_a_retry() {
    let mut world = World::with_workers(2);
    world.set_policy(json!({"canary": {"count": 1, "soak": "100s"}}));
    world.edit(Edit::Amend(ALERTS));
    assert_eq!(
        after(&mut world, Edit::Config("a", Change::File("x"))),
        [1, 0]
    );
    after(&mut world, Edit::Alert(Alert::Firing));
    assert_eq!(after(&mut world, Edit::Alert(Alert::Silent)), [1, 0]);
    let message = &world.condition("Degraded").message;
    assert!(
        message.contains("the gate quiet fired with DiskFull"),
        "{message}"
    );
    assert_eq!(after(&mut world, Edit::RetryTarget), [1, 0]);
    world.run_for(60);
    assert_eq!(world.reboots(), [1, 1]);
}

#[test]
fn a_pod_keeps_its_own_node_in_service_and_no_other() {
    let mut world = World::with_workers(2);
    world.set_policy(
        json!({"gates": [{"name": "batch", "pods": {"matchLabels": {"busy": "yes"}}}]}),
    );
    world
        .patch(
            Kind::Pod,
            "web-n0",
            json!({"metadata": {"labels": {"busy": "yes"}}}),
        )
        .unwrap();
    world.apply(config("a", "worker", "x"));
    world.run_for(60);
    assert!(world.reboots() == [0, 1] && world.nodes["n0"].in_service());
    assert_waits(&world, "while pod shop/web-n0 runs on it");
    millwright_sim::World::delete(&mut world, Kind::Pod, "web-n0").unwrap();
    world.run_for(60);
    assert_eq!(world.reboots(), [1, 1]);
}

#[test]
fn each_node_has_its_jobs_and_keeps_its_slot_until_the_last_or_an_undo() {
    let mut world = World::with_workers(2);
    world.edit(Edit::Amend(JOBS));
    assert_eq!(
        after(&mut world, Edit::Config("a", Change::File("x"))),
        [1, 1]
    );
    let variables = world.api.list(Kind::Job).map(|job| {
        job.json["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"].clone()
    });
    assert_eq!(Vec::from_iter(variables), ["n0", "n0", "n1", "n1"]);

    world.behaviour.jobs_fail = true;
    assert_eq!(
        after(&mut world, Edit::Config("a", Change::File("y"))),
        [1, 1]
    );
    assert_waits(
        &world,
        "the gate before is closed, as the Job storage/check-",
    );
    assert!(world.nodes["n0"].in_service());
    let only_after = r#"{"gates": [{"name": "after", "afterReturn": {"namespace": "storage", "cronJob": "check"}}]}"#;
    assert_eq!(after(&mut world, Edit::Amend(only_after)), [2, 1]);
    assert_waits(&world, "the gate after is closed");
    world.behaviour.jobs_fail = false;
    assert_eq!(after(&mut world, Edit::Undo), [3, 1]);
    assert!(
        world.condition("Updated").holds() && world.nodes["n0"].get(keys::GATE_JOBS).is_empty()
    );
}

#[test]
fn an_alert_fails_no_change_of_credentials_and_the_rest_follows_when_it_clears() {
    let mut world = World::with_workers(2);
    let gate =
        json!({"name": "alerts", "prometheus": {"url": "http://prometheus", "alerts": ".+"}});
    world.set_policy(json!({"gates": [gate], "canary": {"count": 1, "soak": "30s"}}));
    world.edit(Edit::Alert(Alert::Firing));
    world.edit(Edit::Config("a", Change::Key("k2", "x")));
    world.run_for(120);
    assert!(!world.condition("NodeDegraded").holds());
    for node in world.nodes.values() {
        let config = json!(world.configs[node.current()]).to_string();
        assert!(config.contains("k2"), "{:?}", world.condition("Updating"));
    }
    let writes = world.writes;
    world.restart_controller();
    world.run_for(60);
    assert_eq!((world.writes, world.reboots()), (writes, vec![0; 2]));
    world.edit(Edit::Alert(Alert::Silent));
    world.run_for(300);
    assert!(world.condition("Updated").holds());
}

#[test]
fn a_node_that_is_skipped_lets_the_others_go_first_though_it_has_jobs_to_pass() {
    let mut world = World::with_workers(2);
    world.edit(Edit::Amend(JOBS));
    world.edit(Edit::Amend(
        r#"{"drain": {"deadline": "20s", "afterDeadline": "Skip"}}"#,
    ));
    world.protect("n0", true);
    world.edit(Edit::Config("a", Change::File("x")));
    world.run_for(300);
    assert_eq!(world.reboots(), [0, 1]);
}
