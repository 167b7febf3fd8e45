//! A Machine shows that the cloud is going to stop its instance.

use millwright_api::machine::keys::RETIREMENT_SCHEDULED;
use millwright_provider::{Reason, Retirement};
use millwright_sim::api::Kind;
use millwright_sim::cloud::transient;
use serde_json::json;

use super::world::World;

fn with_notice() -> World {
    let mut world = World::running();
    world.add_machine("other", json!({}));
    world.cloud.retirements.push(Retirement {
        instance: "i-0".into(),
        event: "instance-stop".into(),
        not_before: "2030-01-15T04:00:00Z".parse().ok(),
    });
    world.run_for(600);
    world
}

fn notice(world: &World, machine: &str) -> String {
    world.condition(Kind::Machine, machine, RETIREMENT_SCHEDULED)
}

#[test]
fn the_condition_lasts_from_the_notice_until_that_is_withdrawn() {
    let mut world = with_notice();
    assert_eq!(
        [notice(&world, "m"), notice(&world, "other")],
        [
            "ScheduledEvent: the cloud is going to take instance i-0 out of service from 2030-01-15T04:00:00Z: instance-stop",
            ""
        ]
    );
    assert_eq!(world.warnings(), [RETIREMENT_SCHEDULED]);
    world.assert_quiet();
    world.cloud.retirements.clear();
    world.run_for(600);
    assert_eq!(notice(&world, "m"), "");
}

#[test]
fn an_account_that_may_not_ask_changes_nothing_and_is_asked_seldom() {
    let mut world = with_notice();
    let refusal = ("retirements", transient(Reason::Credentials));
    world.cloud.faults.push(refusal);
    let before = world.count("retirements");
    world.assert_quiet();
    assert!((6..=8).contains(&(world.count("retirements") - before)));
    assert_ne!(notice(&world, "m"), "");
}
