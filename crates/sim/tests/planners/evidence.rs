//! What a pool keeps as evidence: its history, and its agents' checks.

use jiff::SignedDuration;
use millwright_api::change::PoolHistory;
use millwright_api::check::{self, Check};
use millwright_api::{keys, stored};
use millwright_sim::api::Kind;
use millwright_sim::{Change, Edit};
use serde_json::json;

use crate::world::{World, config};

#[test]
fn a_pools_history_says_what_changed_and_how_each_change_ended() {
    let mut world = World::with_workers(2);
    let mut first = config("a", "worker", "x");
    first.metadata.annotations = Some([("example.com/git-commit".into(), "abc123".into())].into());
    world.apply(first);
    world.run_for(60);
    world.edit(Edit::Config("b", Change::Key("key", "")));
    world.run_for(1000);
    world.apply(config("a", "worker", "crash"));
    world.run_for(900);
    world.edit(Edit::Undo);
    world.run_for(60);
    world.edit(Edit::Pool(r#"{"paused": true}"#));
    world.delete("b");
    world.run_for(60);
    for contents in ["y", "z"] {
        world.apply(config("c", "worker", contents));
        world.run_for(60);
    }

    let changes = PoolHistory::of(&world.pools["worker"]).unwrap().changes;
    let told = changes.iter().map(|change| {
        let line = change.to_string();
        line.replace(&change.from, "A").replace(&change.to, "B")
    });
    let reboot = "action reboot, for /etc/a; the paths are /etc/a";
    let expected = [
        format!("update from A to B: succeeded; MachineConfig a added, in commit abc123; {reboot}"),
        "update from A to B: succeeded; MachineConfig b added; action none, for user core; the paths are user core".into(),
        format!("update from A to B: failed; node n0 has rolled back from it; MachineConfig a changed; {reboot}"),
        format!("undo from A to B: succeeded; {reboot}"),
        format!("update from A to B: failed; node n0 has rolled back from it; MachineConfig a changed; MachineConfig b removed; {reboot}, user core"),
        "update from A to B: superseded; MachineConfig c added; action reboot, for /etc/c; the paths are /etc/c".into(),
        "update from A to B: in progress; MachineConfig c changed; action reboot, for /etc/c; the paths are /etc/c".into(),
    ];
    assert_eq!(Vec::from_iter(told), expected);
    let events = world
        .events
        .iter()
        .filter_map(|event| event.change.as_deref());
    assert!(events.eq(&changes[..6]));
}

#[test]
fn a_pool_names_an_overdue_agent_by_the_nodes_own_clock_and_a_restart_writes_nothing() {
    let mut world = World::with_workers(2);
    world.behaviour.lease_period = Some(SignedDuration::from_mins(5));
    world.restart_controller();
    let renew = |world: &mut World, node: &str, minutes| {
        let (time, age) = (
            jiff::Timestamp::UNIX_EPOCH,
            SignedDuration::from_mins(minutes),
        );
        let annotations = json!({keys::CHECK: stored::encode(&Check { time, ..Check::default() })});
        let metadata =
            json!({"namespace": check::NAMESPACE, "name": node, "annotations": annotations});
        let lease =
            json!({"metadata": metadata, "spec": {"renewTime": format!("{:.6}", time + age)}});
        millwright_sim::World::apply(world, Kind::Lease, lease).unwrap();
    };
    renew(&mut world, "n0", 11);
    renew(&mut world, "n1", 16);
    world.run_for(1000);
    let message = "node n1 has not been checked by its agent since 1970-01-01T00:00:00Z";
    assert_eq!(world.condition("Unverified").message, message);

    let writes = world.api.changes();
    world.restart_controller();
    world.run_for(700);
    assert_eq!(world.api.changes(), writes);

    renew(&mut world, "n1", 0);
    world.run_for(301);
    assert_eq!(world.pools["worker"].condition("Unverified"), None);
}
