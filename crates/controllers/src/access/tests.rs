use millwright_reconcile::{Reconciler, RequestError, WatchEvent};

use super::*;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

type Cluster = Reconciler<AccessController>;

fn rendered(pool: &str, number: u8) -> String {
    format!("rendered-{pool}-{number:032}")
}

fn labelled(name: &str, labels: Value) -> Labelled {
    let metadata = json!({"name": name, "labels": labels});
    serde_json::from_value::<ObjectMeta>(metadata)
        .unwrap()
        .into()
}

fn put_node(cluster: &mut Cluster, name: &str, role: &str) -> bool {
    let node = labelled(name, json!({keys::node_role(role): ""}));
    cluster.controller.nodes.observe(WatchEvent::Put(node))
}

fn put_config(cluster: &mut Cluster, name: &str) {
    let config = labelled(name, json!({}));
    cluster.controller.configs.observe(WatchEvent::Put(config));
}

/// The pools `master`, `worker` and `infra`, of which the last has no config yet.
fn cluster() -> Cluster {
    let pools = ["master", "worker", "infra"].map(|name| MachineConfigPool::built_in(name).into());
    let mut cluster = Reconciler::new(AccessController {
        pools: Store::from_iter(pools),
        configs: Store::from_iter([labelled(&rendered("worker", 9), json!({keys::ROLE: "x"}))]),
        nodes: Store::from_iter([]),
        roles: Store::from_iter([]),
        bindings: Store::from_iter([]),
        secret_roles: Store::from_iter([]),
        secret_bindings: Store::from_iter([]),
        retries: RetryTracker::default(),
    });
    for name in [&rendered("master", 1), &rendered("worker", 1), "50-input"] {
        put_config(&mut cluster, name);
    }
    for (name, role) in [("m", "master"), ("w", "worker"), ("i", "infra")] {
        put_node(&mut cluster, name, role);
    }
    cluster
}

fn accept(cluster: &mut Cluster, request: &Request) {
    let mut stored = request.body.clone();
    let version = request.object.resource_version.parse().unwrap_or(0) + 1;
    stored["metadata"]["resourceVersion"] = json!(version.to_string());
    stored["metadata"]["namespace"] = json!(request.object.namespace);
    cluster.finish(request, Ok(stored), NOW);
}

/// Returns the writes, up to an empty plan.
fn settle(cluster: &mut Cluster) -> Vec<Request> {
    let mut writes = Vec::new();
    for _ in 0..3 {
        for step in cluster.plan(NOW).steps {
            accept(cluster, &step.request);
            writes.push(step.request);
        }
    }
    assert_eq!(cluster.plan(NOW), Plan::default());
    writes
}

fn readable(cluster: &Cluster, node: &str) -> Vec<String> {
    let AccessController {
        roles, bindings, ..
    } = &cluster.controller;
    let user = format!("\"system:node:{node}\"");
    let own = bindings
        .iter()
        .filter(|binding| binding.body.to_string().contains(&user));
    let roles = own.filter_map(|binding| roles.get(binding.body["roleRef"]["name"].as_str()?));
    let names = roles.map(|role| role.body["rules"][0]["resourceNames"].clone());
    names
        .flat_map(|names| serde_json::from_value::<Vec<String>>(names).unwrap())
        .collect()
}

#[test]
fn a_node_may_read_the_rendered_configs_of_the_pool_that_it_is_in_now() {
    let mut cluster = cluster();
    settle(&mut cluster);
    assert_eq!(readable(&cluster, "m"), [rendered("master", 1)]);
    assert_eq!(readable(&cluster, "w"), [rendered("worker", 1)]);
    assert!(readable(&cluster, "i").is_empty());

    put_config(&mut cluster, &rendered("infra", 1));
    put_node(&mut cluster, "w", "infra");
    cluster
        .controller
        .nodes
        .observe(WatchEvent::Removed("m".into()));
    settle(&mut cluster);
    assert_eq!(readable(&cluster, "w"), [rendered("infra", 1)]);
    assert!(readable(&cluster, "m").is_empty());
}

#[test]
fn a_secret_is_granted_to_the_pools_that_take_its_config_for_as_long_as_they_do() {
    let mut cluster = cluster();
    settle(&mut cluster);
    let mut config = labelled("98-a", json!({keys::ROLE: "worker"}));
    config.secrets = Some(format!("db,{}", NodeConfig::SALT));
    cluster.controller.configs.observe(WatchEvent::Put(config));
    for request in cluster.plan(NOW).steps.into_iter().map(|step| step.request) {
        assert_eq!(request.body["rules"][0]["resourceNames"], json!(["db"]));
    }
    let granted = json!(Vec::from_iter(
        settle(&mut cluster)
            .into_iter()
            .map(|write| write.body["subjects"].clone())
    ));
    let has = |node: &str| granted.to_string().contains(&format!("system:node:{node}"));
    assert_eq!(["m", "w", "i"].map(has), [false, true, true]);

    cluster
        .controller
        .configs
        .observe(WatchEvent::Removed("98-a".into()));
    let writes = settle(&mut cluster);
    assert!(writes.len() == 4 && writes.iter().all(|write| write.verb == Verb::Delete));
}

#[test]
fn with_five_thousand_nodes_a_new_config_or_node_costs_one_small_write() {
    let mut cluster = cluster();
    for index in 0..5000 {
        let name = format!("ip-10-0-{}-{}.ec2.internal", index / 250, index % 250);
        put_node(&mut cluster, &name, "worker");
    }
    assert!(settle(&mut cluster).len() <= SHARDS + 3);
    let changes: [fn(&mut Cluster); 2] = [
        |cluster| put_config(cluster, &rendered("worker", 2)),
        |cluster| assert!(put_node(cluster, "new", "worker")),
    ];
    for change in changes {
        change(&mut cluster);
        let [write] = &settle(&mut cluster)[..] else {
            panic!("not one write")
        };
        assert!(write.body.to_string().len() < 100_000);
    }
    assert!(!put_node(&mut cluster, "new", "worker"));
}

#[test]
fn a_pool_with_a_broken_selector_keeps_its_grants() {
    let mut cluster = cluster();
    settle(&mut cluster);
    let term = json!({"key": "a", "operator": "Is"});
    let spec = json!({"nodeSelector": {"matchExpressions": [term]}});
    let pool = json!({"metadata": {"name": "master"}, "spec": spec});
    let pool: MachineConfigPool = serde_json::from_value(pool).unwrap();
    cluster
        .controller
        .pools
        .observe(WatchEvent::Put(pool.into()));
    assert_eq!(settle(&mut cluster), []);
}

#[test]
fn the_right_to_every_config_outlasts_a_failed_grant_which_is_reported_and_tried_again() {
    let mut cluster = cluster();
    let mut broad = ClusterRoleBinding::default();
    broad.metadata.name = Some(GRANTS.into());
    cluster
        .controller
        .bindings
        .observe(WatchEvent::Put(broad.into()));
    for step in cluster.plan(NOW).steps {
        let (code, message) = (403, "forbidden".into());
        cluster.finish(
            &step.request,
            Err(RequestError::Refused { code, message }),
            NOW,
        );
    }
    let plan = cluster.plan(NOW);
    assert!(plan.steps.is_empty() && plan.findings.len() == 2);
    for step in cluster.plan(plan.wake.unwrap()).steps {
        accept(&mut cluster, &step.request);
    }
    let last = settle(&mut cluster).pop().unwrap();
    assert_eq!(
        last.to_string(),
        format!("delete ClusterRoleBinding {GRANTS}")
    );
}
