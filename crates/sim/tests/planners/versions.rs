//! Packages, security updates, tags and Kubernetes, from the NodeConfig to the nodes.

use millwright_api::keys;
use millwright_render::Effect;
use millwright_render::packages::Packages;
use millwright_sim::{Actor, CONTROL_PLANE, Change, Edit};
use serde_json::json;

use crate::world::World;

fn with_settings(count: usize) -> World {
    let mut world = World::with_workers(count);
    world.start(Actor::Settings);
    world.restart_controller();
    world.run_for(10);
    world
}

fn after(world: &mut World, edit: Edit, seconds: i64) {
    world.edit(edit);
    world.run_for(seconds);
}

/// The packages' versions and the image in each node's config.
fn versions(world: &World) -> Vec<String> {
    let of = |config: &str| {
        let effect = Effect::of(&world.configs[config]).unwrap();
        let packages = Packages::of(&effect).unwrap();
        let all = packages
            .versions
            .values()
            .chain(packages.updates.values())
            .flatten();
        let all = all.map(|(name, version)| format!("{name} {version}"));
        Vec::from_iter(all.chain(effect.os.image.map(|image| image.replace('0', "")))).join(", ")
    };
    world
        .nodes
        .values()
        .map(|node| of(node.current()))
        .collect()
}

#[test]
fn a_rollout_has_one_version_whatever_the_repository_gains_and_a_revert_finds_its_target() {
    let mut world = with_settings(3);
    world.set_policy(json!({"canary": {"count": 1, "soak": "60s"}}));
    after(&mut world, Edit::Package(0), 30);
    assert_eq!(versions(&world), ["web 1-1", "", ""]);
    after(&mut world, Edit::Publish, 90);
    assert_eq!(
        (versions(&world), world.reboots()),
        (vec!["web 1-1".into(); 3], vec![0; 3])
    );
    assert!(
        world.pools["worker"].metadata.annotations.as_ref().unwrap()[keys::CHANGES]
            .contains("web 1-1")
    );

    let target = world.target();
    after(&mut world, Edit::Package(9), 30);
    let message = &world.condition("RenderDegraded").message;
    assert!(
        message.contains("that version was not found") && world.target() == target,
        "{message}"
    );
    after(&mut world, Edit::Package(0), 30);
    assert!(world.target() == target && world.condition("Updated").holds());
    assert!(
        world
            .nodes
            .values()
            .all(|node| node.get(keys::VERSION_QUERIES).is_empty()
                && node.get(keys::VERSION_ANSWERS).is_empty())
    );
}

#[test]
fn an_agent_that_does_not_answer_is_named_and_another_is_asked() {
    let mut world = with_settings(2);
    world.stop_agent("n0");
    after(&mut world, Edit::Package(0), 30);
    let updating = world.condition("Updating");
    assert!(
        updating.reason == "ResolvingVersions" && updating.message.contains("node n0, until"),
        "{updating:?}"
    );
    let target = world.target();
    world.run_for(600);
    assert_ne!(world.target(), target);
}

#[test]
fn another_programs_lock_is_reported_and_waited_for() {
    let mut world = with_settings(1);
    world.machine("n0").faults.insert("lock");
    after(&mut world, Edit::Package(1), 300);
    assert!(world.nodes["n0"].get(keys::REASON).contains("has the lock"));
    world.machine("n0").faults.clear();
    world.run_for(60);
    assert!(world.condition("Updated").holds() && versions(&world) == ["web 1-1"]);
}

#[test]
fn each_window_starts_the_security_updates_once_and_an_undo_stops_them() {
    let mut world = with_settings(2);
    let windows = ["00:02", "00:12", "00:22"]
        .map(|start| json!({"days": ["Tuesday"], "start": start, "duration": "5m"}));
    world.set_policy(
        json!({"securityUpdates": true, "maintenance": {"timeZone": "UTC", "windows": windows}}),
    );
    after(&mut world, Edit::Publish, 60);
    assert_eq!(versions(&world), [""; 2]);
    world.run_for(120);
    after(&mut world, Edit::Publish, 400);
    assert_eq!(versions(&world), ["tls 2-1"; 2]);
    world.run_for(200);
    assert_eq!(versions(&world), ["tls 3-1"; 2]);
    world.edit(Edit::Undo);
    after(&mut world, Edit::Publish, 900);
    assert_eq!(versions(&world), ["tls 2-1"; 2]);
}

#[test]
fn security_updates_that_have_not_reached_every_node_go_with_their_policy() {
    let mut world = with_settings(2);
    let maintenance = json!({"timeZone": "UTC", "windows": [{"days": ["Tuesday"], "start": "00:02", "duration": "2h"}]});
    let (before, canary) = (world.target(), json!({"count": 1, "soak": "1h"}));
    world
        .set_policy(json!({"securityUpdates": true, "maintenance": maintenance, "canary": canary}));
    after(&mut world, Edit::Publish, 300);
    assert_eq!(versions(&world), ["tls 2-1", ""]);
    world.set_policy(json!({"securityUpdates": false}));
    world.run_for(120);
    assert_eq!(world.target(), before);
}

#[test]
fn security_updates_do_not_have_a_failed_change_tried_again() {
    let mut world = with_settings(2);
    let windows = [("00:00", "10m"), ("00:15", "10m")].map(
        |(start, duration)| json!({"days": ["Tuesday"], "start": start, "duration": duration}),
    );
    world.set_policy(json!({"securityUpdates": true, "rollbackDeadline": "20s", "maintenance": {"timeZone": "UTC", "windows": windows}}));
    world.run_for(30);
    after(&mut world, Edit::Config("a", Change::File("kubelet")), 300);
    let failed = world.target();
    assert!(world.condition("NodeDegraded").holds());
    after(&mut world, Edit::Publish, 1200);
    assert_eq!(world.target(), failed);
}

#[test]
fn a_tag_is_one_digest_for_each_rollout() {
    let mut world = with_settings(2);
    world.set_policy(json!({"followImageTag": true, "canary": {"count": 1, "soak": "15m"}}));
    after(&mut world, Edit::Config("a", Change::Os("os")), 30);
    after(&mut world, Edit::Publish, 800);
    assert_eq!(versions(&world), ["example.com/os@sha256:1", ""]);
    world.run_for(1100);
    assert_eq!(
        (versions(&world), world.reboots()),
        (vec!["example.com/os@sha256:2".into(); 2], vec![2, 2])
    );
    world.run_for(1000);
    let writes = world.writes;
    world.run_for(1300);
    assert_eq!(world.writes, writes);
}

/// `n0` to `n4` are the control plane, whose budget and quorum would let two go.
fn cluster() -> World {
    let mut world = with_settings(7);
    for index in 0..5 {
        let labels =
            [CONTROL_PLANE.into(), keys::node_role("master")].map(|label| (label, String::new()));
        world.edit_node(&format!("n{index}"), |node| node.labels.extend(labels));
    }
    world.edit_pool("master", |pool| {
        pool.spec.max_unavailable = serde_json::from_value(json!(5)).unwrap()
    });
    world.run_for(60);
    world
}

fn minors(world: &World) -> Vec<u16> {
    world
        .hosts()
        .iter()
        .map(|host| host.kubelet_version.minor)
        .collect()
}

#[test]
fn the_control_plane_goes_first_one_node_at_a_time_and_no_minor_version_is_skipped() {
    let mut world = cluster();
    after(&mut world, Edit::Kubernetes("1.35.0"), 20);
    for pool in ["master", "worker"] {
        let message = &world.pools[pool]
            .condition("RenderDegraded")
            .unwrap()
            .message;
        assert!(message.contains("go to 1.34 first"), "{message}");
    }
    world.edit(Edit::Kubernetes("1.34.3"));
    for _ in 0..400 {
        world.control();
        let updating = Vec::from_iter(
            world
                .nodes
                .values()
                .filter(|node| node.current() != node.desired())
                .map(|node| node.name().to_owned()),
        );
        assert!(updating.len() < 2, "{updating:?}");
        world.turn(Actor::Settings);
        (0..7).for_each(|index| _ = world.work(&format!("n{index}")));
        world.now += jiff::SignedDuration::from_secs(1);
    }
    assert_eq!(minors(&world), [34; 7]);
    for (version, pool) in [
        ("1.33.4", "master"),
        ("1.33.4", "worker"),
        ("1.34.1", "master"),
    ] {
        after(&mut world, Edit::Kubernetes(version), 20);
        let message = &world.pools[pool]
            .condition("RenderDegraded")
            .unwrap()
            .message;
        assert!(message.contains("cannot take it back"), "{message}");
    }
}

#[test]
fn a_control_plane_node_that_fails_stops_every_pool() {
    let mut world = cluster();
    world.machine("n1").faults.insert("job");
    after(&mut world, Edit::Kubernetes("1.34.3"), 300);
    assert_eq!(minors(&world), [34, 33, 33, 33, 33, 33, 33]);
    let updating = world.condition("Updating");
    assert!(
        updating.reason == "WaitingForControlPlane"
            && updating.message.contains("n1, which has failed"),
        "{updating:?}"
    );
}
