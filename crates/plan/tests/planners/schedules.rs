//! Whatever the order of events, the budget holds, the cluster converges and then it is quiet.

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::world::{World, config};

const NODES: [&str; 4] = ["n0", "n1", "n2", "n3"];

#[derive(Clone, Debug)]
enum Turn {
    Hear(usize),
    Control { replies_lost: bool },
    Work(&'static str),
    Tick,
    Apply(&'static str),
    Withdraw,
    DeleteTarget,
    Protect(&'static str, bool),
    Heartbeat(&'static str),
    KillController,
    KillAgent(&'static str),
}

fn turns() -> impl Strategy<Value = Vec<Turn>> {
    let node = || prop::sample::select(&NODES[..]);
    let turn = prop_oneof![
        40 => (1..8usize).prop_map(Turn::Hear),
        40 => prop::bool::weighted(0.1).prop_map(|replies_lost| Turn::Control { replies_lost }),
        80 => node().prop_map(Turn::Work),
        30 => Just(Turn::Tick),
        3 => prop::sample::select(&["x", "y", "refused"][..]).prop_map(Turn::Apply),
        1 => Just(Turn::Withdraw),
        1 => Just(Turn::DeleteTarget),
        2 => (node(), any::<bool>()).prop_map(|(node, on)| Turn::Protect(node, on)),
        5 => node().prop_map(Turn::Heartbeat),
        1 => Just(Turn::KillController),
        4 => node().prop_map(Turn::KillAgent),
    ];
    prop::collection::vec(turn, 0..800)
}

fn take(turn: Turn, world: &mut World) {
    match turn {
        Turn::Hear(events) => world.hear(events),
        Turn::Control { replies_lost } => drop(world.control(replies_lost)),
        Turn::Work(node) => drop(world.work(node)),
        Turn::Tick => world.now += SignedDuration::from_secs(1),
        Turn::Apply(contents) => drop(world.apply(config("a", "worker", contents))),
        Turn::Withdraw => world.delete("a"),
        Turn::DeleteTarget => world.delete(&world.target()),
        Turn::Protect(node, on) => world.machine(node).protected = on,
        Turn::Heartbeat(node) => drop(world.edit_node(node, |_| {})),
        Turn::KillController => world.restart_controller(),
        Turn::KillAgent(node) => world.restart_agent(node),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_budget_holds_and_the_cluster_comes_to_rest(budget in 1..3usize, turns in turns()) {
        let mut world = World::with_workers(NODES.len());
        world.edit_pool("worker", |it| it.spec.max_unavailable = Some(IntOrString::Int(budget as i32)));
        for turn in turns {
            take(turn, &mut world);
            let out = world.nodes.values().filter(|it| !it.done() || !it.in_service()).count();
            prop_assert!(out <= budget, "{:#?}", world.nodes);
        }

        world.machines.values_mut().for_each(|it| it.protected = false);
        world.apply(config("a", "worker", "x"));
        world.run_for(60);
        prop_assert!(world.condition("Updated").holds(), "{:#?}", world.nodes);
        prop_assert!(world.machines.values().all(|it| it.disk.config == Some(world.target()) && !it.disk.reboot_owed));

        let writes = world.writes;
        world.restart_controller();
        NODES.into_iter().for_each(|node| world.restart_agent(node));
        world.run_for(10);
        prop_assert_eq!(world.writes, writes);
    }
}
