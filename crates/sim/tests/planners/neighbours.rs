//! kured, the cluster autoscaler and Karpenter.

use millwright_api::keys::{NO_SCALE_DOWN, SCALE_DOWN_HELD};
use millwright_sim::api::Kind;
use serde_json::{Value, json};

use crate::world::{World, config};

const LOCK: &str = "weave.works/kured-node-lock";

fn set_lock(world: &mut World, lock: Value) {
    let annotations = json!({LOCK: lock.to_string()});
    let metadata = json!({"name": "kured", "namespace": "kube-system", "annotations": annotations});
    let set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata});
    millwright_sim::World::apply(world, Kind::DaemonSet, set).unwrap();
}

fn holder(world: &World) -> Option<Value> {
    let set = world.api.get(Kind::DaemonSet, "kured").unwrap();
    let lock = set.json["metadata"]["annotations"][LOCK].as_str()?;
    Some(serde_json::from_str::<Value>(lock).unwrap()["nodeID"].take())
}

#[test]
fn a_drain_waits_for_kureds_lock_then_has_it_and_gives_it_back() {
    let mut world = World::with_workers(2);
    set_lock(&mut world, json!({"nodeID": "elsewhere", "TTL": 0}));
    world.protect("n0", true);
    world.apply(config("a", "worker", "x"));
    world.run_for(30);
    let message = &world.condition("Updating").message;
    assert!(
        message.contains("kured's lock: elsewhere has it"),
        "{message}"
    );
    assert!(!world.nodes["n0"].unschedulable);

    let expired = json!({"nodeID": "elsewhere", "created": "1970-01-01T00:00:00Z", "TTL": 1});
    set_lock(&mut world, expired);
    world.run_for(10);
    assert!(world.nodes["n0"].unschedulable);
    assert_eq!(holder(&world), Some(json!("millwright")));

    world.protect("n0", false);
    world.run_for(30);
    assert_eq!((world.reboots(), holder(&world)), (vec![1, 1], None));
}

#[test]
fn a_node_that_skips_the_drain_is_started_only_under_the_lock() {
    let mut world = World::with_workers(1);
    world.edit_node("n0", |it| {
        it.labels.insert(
            "node-role.kubernetes.io/control-plane".into(),
            String::new(),
        );
    });
    set_lock(&mut world, json!({"nodeID": "elsewhere", "TTL": 0}));
    world.apply(config("a", "worker", "x"));
    world.run_for(30);
    let message = &world.condition("Updating").message;
    assert!(
        message.contains("kured's lock: elsewhere has it"),
        "{message}"
    );
    assert_eq!(world.reboots(), [0]);

    set_lock(&mut world, Value::Null);
    world.run_for(60);
    assert_eq!((world.reboots(), holder(&world)), (vec![1], None));
}

#[test]
fn autoscalers_are_kept_off_a_node_during_its_update_and_an_administrators_annotation_stays() {
    let mut world = World::with_workers(2);
    let [theirs, ours] = NO_SCALE_DOWN;
    world.edit_node("n0", |it| {
        it.annotations.insert(theirs.into(), "true".into());
    });
    let marks = |world: &World, node: &str| {
        [theirs, ours, SCALE_DOWN_HELD].map(|key| world.nodes[node].annotations.contains_key(key))
    };
    world.protect("n0", true);
    world.apply(config("a", "worker", "x"));
    world.run_for(10);
    assert_eq!(
        [marks(&world, "n0"), marks(&world, "n1")],
        [[true; 3], [false; 3]]
    );

    world.protect("n0", false);
    world.run_for(30);
    assert_eq!(
        [marks(&world, "n0"), marks(&world, "n1")],
        [[true, false, false], [false; 3]]
    );
}

#[test]
fn a_node_that_an_autoscaler_is_removing_gets_no_update() {
    for (key, who) in [
        ("ToBeDeletedByClusterAutoscaler", "the cluster autoscaler"),
        ("karpenter.sh/disrupted", "Karpenter"),
    ] {
        let mut world = World::with_workers(2);
        let taint = json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}});
        world.patch(Kind::Node, "n0", taint).unwrap();
        world.apply(config("a", "worker", "x"));
        world.run_for(30);
        assert!(!world.started().contains(&"n0"));
        let message = &world.condition("Updating").message;
        assert!(
            message.contains(&format!("n0 is being removed by {who}")),
            "{message}"
        );
    }
}
