//! Membership, budget, order and status.

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use millwright_api::{MachineConfigPool, keys};
use millwright_sim::api::Kind;
use serde_json::json;

use crate::world::{World, config};

/// Starts a rollout that stalls, because no agent answers.
fn stalled(mut world: World) -> World {
    world.stop_agents();
    world.apply(config("a", "worker", "x"));
    world.run_for(10);
    world
}

fn label(world: &mut World, node: &str, key: &str, value: &str) {
    world.edit_node(node, |it| drop(it.labels.insert(key.into(), value.into())));
}

#[test]
fn the_budget_rounds_down_but_never_to_zero() {
    for (budget, started) in [
        (json!(null), 1),
        (json!(0), 1),
        (json!(3), 3),
        (json!("59%"), 2),
        (json!("1%"), 1),
        (json!("900%"), 5),
    ] {
        let mut world = World::with_workers(5);
        world.edit_pool("worker", |it| {
            it.spec.max_unavailable = serde_json::from_value(budget.clone()).unwrap()
        });
        assert_eq!(stalled(world).started().len(), started, "{budget}");
    }
}

#[test]
fn a_node_that_can_run_no_agent_holds_no_slot() {
    for (key, value) in [
        ("eks.amazonaws.com/compute-type", "fargate"),
        ("type", "virtual-kubelet"),
    ] {
        let mut world = World::with_workers(1);
        let labels = json!({keys::node_role("worker"): "", key: value});
        let node = json!({"metadata": {"name": "virtual", "labels": labels}});
        millwright_sim::World::apply(&mut world, Kind::Node, node).unwrap();
        assert_eq!(stalled(world).started(), ["n0"]);
    }
}

#[test]
fn a_joining_control_plane_node_gets_no_other_pools_config_and_holds_no_slot() {
    for has_static_pods in [true, false] {
        let mut world = World::with_workers(1);
        for name in MachineConfigPool::BUILT_IN {
            let selector = MachineConfigPool::for_every_node(name).spec.node_selector;
            let mut pool = json!({"spec": {"nodeSelector": selector}});
            pool["spec"]["nodeSelector"]["matchLabels"] = json!(null);
            world.patch(Kind::MachineConfigPool, name, pool).unwrap();
        }
        world.join("joining");
        let masters = world.pools["master"].target().map(String::from);
        let machine = world.machine("joining");
        machine.has_control_plane_pods = has_static_pods;
        machine.disk.config = masters.clone().filter(|_| !has_static_pods);
        let roles = |roles| json!({"metadata": {"labels": roles}});
        let none = roles(json!({keys::node_role("worker"): null}));
        world.patch(Kind::Node, "joining", none).unwrap();
        world.apply(config("a", "worker", "x"));
        world.run_for(600);
        assert_eq!(world.started(), ["n0"]);
        assert!(world.condition("Updated").holds());

        let role = roles(json!({keys::node_role("control-plane"): ""}));
        world.patch(Kind::Node, "joining", role).unwrap();
        world.run_for(600);
        assert_eq!(Some(world.nodes["joining"].current()), masters.as_deref());
        assert_eq!(world.reboots(), [1, 0]);
    }
}

#[test]
fn a_budget_that_makes_no_sense_stops_the_pool_and_says_so() {
    for budget in [
        IntOrString::Int(-1),
        IntOrString::String("2".into()),
        IntOrString::String("half".into()),
    ] {
        let mut world = World::with_workers(2);
        world.edit_pool("worker", |it| it.spec.max_unavailable = Some(budget));
        let world = stalled(world);
        assert!(world.started().is_empty());
        assert!(
            world
                .condition("Degraded")
                .message
                .starts_with("spec.maxUnavailable is")
        );
    }
}

#[test]
fn nodes_go_by_zone_then_age_and_those_waiting_are_tainted() {
    let mut world = World::with_workers(4);
    for (node, zone) in [("n1", "b"), ("n2", "b"), ("n3", "a")] {
        label(&mut world, node, keys::ZONE, zone);
    }
    let older = json!({"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}});
    world.patch(Kind::Node, "n2", older).unwrap();
    world.edit_pool("worker", |it| {
        it.spec.max_unavailable = Some(IntOrString::Int(2))
    });
    let world = stalled(world);
    assert_eq!(world.started(), ["n2", "n3"]);
    assert_eq!(
        world
            .nodes
            .values()
            .map(|it| it.taints.len())
            .collect::<Vec<_>>(),
        [1, 1, 0, 0]
    );
}

#[test]
fn a_node_out_of_service_for_any_reason_holds_a_place_and_is_named() {
    let mut world = World::with_workers(2);
    world.edit_node("n1", |it| it.unschedulable = true);
    let world = stalled(world);
    assert!(world.started().is_empty());
    assert!(
        world
            .condition("Updating")
            .message
            .contains("node n1 is cordoned")
    );
}

#[test]
fn a_node_that_is_not_ready_has_a_deadline_while_it_holds_up_a_rollout() {
    let mut world = World::with_workers(3);
    world.set_condition("n2", "Ready", "False");
    world.run_for(10);
    assert!(
        world
            .condition("Updating")
            .message
            .ends_with("n2 is not Ready")
    );

    world.apply(config("a", "worker", "x"));
    world.run_for(10);
    let started =
        "holds up the rollout (since 2030-01-01T00:00:10Z, deadline 2030-01-01T00:30:10Z)";
    assert!(world.condition("Updating").message.ends_with(started));
    world.restart_controller();
    world.now += SignedDuration::from_mins(30);
    world.run_for(1);
    assert_eq!(world.condition("Degraded").reason, "NodeUnavailable");

    world.edit_pool("worker", |it| {
        it.spec.max_unavailable = Some(IntOrString::Int(2))
    });
    world.run_for(20);
    assert_eq!(world.started(), ["n0", "n1"]);
    assert!(!world.condition("Degraded").holds());
}

#[test]
fn a_silent_agent_is_named_with_a_deadline_and_degrades_the_pool_after_it() {
    let mut world = stalled(World::with_workers(2));
    assert_eq!(world.condition("Updating").reason, "WaitingForAgent");
    assert!(
        world
            .condition("Updating")
            .message
            .ends_with("deadline 2030-01-01T00:10:12Z)")
    );
    world.restart_controller();
    world.run_for(600);
    assert!(
        world
            .condition("NodeDegraded")
            .message
            .contains("node n0 waits for its agent")
    );

    ["n0", "n1"]
        .into_iter()
        .for_each(|it| world.restart_agent(it));
    world.run_for(10);
    assert!(world.condition("Updated").holds() && !world.condition("Degraded").holds());
}

#[test]
fn a_paused_pool_renders_and_tells_no_node() {
    let mut world = World::with_workers(2);
    world.edit_pool("worker", |it| it.spec.paused = Some(true));
    world.apply(config("a", "worker", "x"));
    world.run_for(10);
    assert!(
        world.started().is_empty()
            && !world.condition("Updated").holds()
            && !world.condition("Updating").holds()
    );
    world.edit_pool("worker", |it| it.spec.paused = None);
    world.run_for(10);
    assert_eq!(world.reboots(), [1, 1]);
}

#[test]
fn a_paused_pool_whose_change_is_withdrawn_keeps_no_taint() {
    let mut world = World::with_workers(2);
    world.protect("n0", true);
    world.apply(config("a", "worker", "x"));
    world.run_for(10);
    assert_eq!(world.nodes["n1"].taints.len(), 1);
    world.edit_pool("worker", |it| it.spec.paused = Some(true));
    world.delete("a");
    world.run_for(10);
    assert_eq!(world.nodes["n1"].taints, []);
}

#[test]
fn master_beats_custom_beats_worker_and_two_custom_pools_cancel_out() {
    let mut world = World::with_workers(5);
    for pool in ["infra", "gpu"] {
        world.put_pool(MachineConfigPool::built_in(pool));
    }
    for (node, role) in [
        ("n1", "infra"),
        ("n2", "infra"),
        ("n2", "master"),
        ("n3", "infra"),
        ("n3", "gpu"),
    ] {
        label(&mut world, node, &keys::node_role(role), "");
    }
    label(&mut world, "n4", "kubernetes.io/os", "windows");
    world.run_for(10);
    let counts: Vec<_> = world
        .pools
        .iter()
        .map(|(name, it)| (name.as_str(), it.status.as_ref().unwrap().machine_count))
        .collect();
    assert_eq!(
        counts,
        [("gpu", 0), ("infra", 1), ("master", 1), ("worker", 1)]
    );
    assert!(
        world.pools["gpu"]
            .condition("Updated")
            .unwrap()
            .message
            .contains("node n3 is in no pool")
    );
}

#[test]
fn a_broken_node_selector_moves_no_node_to_another_pool() {
    let mut world = World::with_workers(1);
    world.put_pool(MachineConfigPool::built_in("infra"));
    label(&mut world, "n0", &keys::node_role("infra"), "");
    world.run_for(10);
    let broken =
        serde_json::from_value(json!({"matchExpressions": [{"key": "a", "operator": "in"}]}))
            .unwrap();
    world.edit_pool("infra", |it| it.spec.node_selector = broken);
    world.run_for(10);
    assert!(world.nodes["n0"].desired().starts_with("rendered-infra-"));
    assert_eq!(
        world.pools["infra"].condition("Degraded").unwrap().reason,
        "InvalidNodeSelector"
    );
}

fn fail(world: &mut World, node: &str, reason: &str) {
    world.edit_node(node, |it| {
        it.annotations.extend([
            (keys::STATE.into(), "Degraded".into()),
            (keys::REASON.into(), reason.into()),
        ])
    });
}

#[test]
fn failed_nodes_that_still_serve_go_first_but_within_the_budget() {
    let mut world = World::with_workers(3);
    world.stop_agents();
    ["n1", "n2"]
        .into_iter()
        .for_each(|node| fail(&mut world, node, "content mismatch"));
    assert_eq!(stalled(world).started(), ["n1"]);
}

#[test]
fn a_rollback_stops_the_pool_whatever_the_budget() {
    let mut world = stalled(World::with_workers(3));
    fail(&mut world, "n0", "rolled back from it");
    world.edit_pool("worker", |it| {
        it.spec.max_unavailable = Some(IntOrString::Int(3))
    });
    world.run_for(5);
    assert_eq!(
        (world.started(), &*world.condition("Updating").reason),
        (vec!["n0"], "RolledBack")
    );
}

#[test]
fn an_update_that_somebody_else_began_gets_a_deadline_too() {
    let mut world = World::with_workers(1);
    world.stop_agent("n0");
    world.edit_node("n0", |it| {
        drop(it.annotations.insert(keys::STATE.into(), "Working".into()))
    });
    world.run_for(5);
    assert!(world.condition("Updating").message.contains("deadline"));
}

#[test]
fn a_node_keeps_its_slot_while_the_write_that_starts_it_is_in_flight() {
    use millwright_sim::{Actor, Delivery, Fault, Move};

    let mut world = World::with_workers(2);
    world.stop_agents();
    world.edit_pool("worker", |pool| pool.spec.paused = Some(true));
    world.apply(config("a", "worker", "x"));
    world.run_for(10);
    world.edit_pool("worker", |pool| pool.spec.paused = Some(false));
    // The first pass lists the nodes on the pool, and the next ends with the start of n0.
    world.control();
    world.make(Move::Reconcile(Actor::Pools, usize::MAX));
    let start = world.pending(Actor::Pools) - 1;
    world.make(Move::Step(Actor::Pools, start, Delivery::RequestDelayed));
    // A node with a zone goes before those without.
    world.edit_node("n1", |node| {
        let zone = millwright_api::keys::ZONE;
        node.labels.insert(zone.into(), "a".into());
    });
    world.run_for(3);
    assert_eq!(world.started(), [""; 0]);
    world.inject(Fault::Deliver(Actor::Pools));
    world.run_for(3);
    assert_eq!(world.started(), ["n0"]);
}
