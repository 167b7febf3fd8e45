//! Machines on the local provider. Without root, these tests meet light nodes only.

use std::collections::BTreeSet;

use futures::StreamExt;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::Node;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use millwright_api::machine::{Machine, MachineSet};
use millwright_local::{MACHINE_NAMESPACE, Nodes, Options};
use millwright_provider::{Access, contract};
use serde_json::json;

use crate::cluster::{BINARY, TestCluster, is_settled};
use crate::objects::file_config;

const MOTD: &str = "/etc/motd.d/test";

fn no_nodes() -> Nodes {
    if rustix::process::geteuid().is_root() {
        Nodes::Real(0)
    } else {
        Nodes::Light(0)
    }
}

async fn assert_contract(cluster: &TestCluster) {
    let mut machine = Machine::new("contract", Default::default());
    machine.spec.provider_spec.value =
        json!({"kind": "LocalMachineProviderConfig", "userDataSecret": {"name": "any"}});
    let user_data = br#"{"ignition": {"version": "3.2.0"}}"#;
    contract::check(&cluster.provider(), &Access::default(), &machine, user_data)
        .await
        .unwrap();
    assert!(cluster.nodes().is_empty());
}

#[tokio::test]
async fn the_local_provider_keeps_the_contract_with_light_nodes() {
    assert_contract(&TestCluster::start(Options::api_server(BINARY)).await).await;
}

/// Waits until these are the only instances, Nodes and Machines, all ready on the pool's config.
async fn workers_are(cluster: &TestCluster, names: &[&str]) {
    let machines = Api::<Machine>::namespaced(cluster.client(), MACHINE_NAMESPACE);
    let sets = Api::<MachineSet>::namespaced(cluster.client(), MACHINE_NAMESPACE);
    let have_settled = || async {
        let all = machines.list(&Default::default()).await?;
        let mut linked = Vec::from_iter(all.iter().map(|it| it.node_name().unwrap_or_default()));
        linked.sort_unstable();
        let ready = sets
            .get("worker")
            .await?
            .status
            .unwrap_or_default()
            .ready_replicas;
        Ok(linked == names && ready as usize == names.len())
    };
    cluster
        .wait(&format!("Machines for {names:?}"), have_settled)
        .await
        .unwrap();
    cluster
        .pool_when("worker", "the new nodes to count", |it| {
            is_settled(it)
                && it.status.as_ref().unwrap().ready_machine_count as usize == names.len()
        })
        .await;
    assert_eq!(
        Vec::from_iter(cluster.nodes().iter().map(|it| it.name())),
        names
    );
    assert_eq!(
        Vec::from_iter(cluster.api_nodes().await.iter().map(|it| it.name())),
        names
    );
    assert_eq!(cluster.files(MOTD), vec![Some("hello".into()); names.len()]);
}

async fn scale(cluster: &TestCluster, replicas: usize) {
    let words = format!("scale machineset worker -n {MACHINE_NAMESPACE} --replicas={replicas}");
    cluster.kubectl(&words).await;
}

/// Each real node has had one boot, and both its certificates from millwright.
async fn assert_joined_at_first_boot(cluster: &TestCluster) {
    let requests = Api::<CertificateSigningRequest>::all(cluster.client());
    let are_issued = || async {
        let mut all = requests.list(&Default::default()).await?.items;
        all.retain(|it| {
            it.status
                .as_ref()
                .is_some_and(|it| it.certificate.is_some())
        });
        for request in &all {
            let conditions = request
                .status
                .iter()
                .flat_map(|it| it.conditions.iter().flatten());
            let reasons = Vec::from_iter(conditions.map(|it| it.reason.as_deref()));
            assert_eq!(reasons, [Some("NodeCSRApprove")], "{}", request.name_any());
        }
        Ok(all.len() >= cluster.nodes().len())
    };
    cluster.wait("the certificates", are_issued).await.unwrap();
    for node in cluster.nodes() {
        let boots = node
            .exec(&["journalctl", "--list-boots", "--quiet"])
            .await
            .unwrap();
        assert_eq!(boots.lines().count(), 1, "{boots}");
    }
}

#[tokio::test]
async fn a_set_grows_onto_its_pools_config_and_shrinks_and_a_killed_node_is_replaced() {
    let cluster = TestCluster::start(Options {
        machine_set: true,
        ..Options::new(BINARY, no_nodes())
    })
    .await;
    assert_contract(&cluster).await;
    let before = cluster.target().await;
    cluster.apply(&file_config("50-motd", MOTD, "hello")).await;
    cluster.rolled_out_from(&before).await;

    scale(&cluster, 3).await;
    workers_are(&cluster, &["worker-0", "worker-1", "worker-2"]).await;
    if cluster.has_real_nodes() {
        assert_joined_at_first_boot(&cluster).await;
    }

    let machines = Api::<Machine>::namespaced(cluster.client(), MACHINE_NAMESPACE);
    for machine in machines.list(&Default::default()).await.unwrap() {
        if machine.node_name() != Some("worker-1") {
            let mark = "machine.openshift.io/delete-machine=yes";
            let name = machine.name_any();
            cluster
                .kubectl(&format!(
                    "annotate machine -n {MACHINE_NAMESPACE} {name} {mark}"
                ))
                .await;
        }
    }
    scale(&cluster, 1).await;
    workers_are(&cluster, &["worker-1"]).await;

    let check = include_bytes!("../../../../examples/health-check.yaml");
    cluster
        .try_kubectl(&["apply", "-f", "-"], check)
        .await
        .unwrap();
    cluster.terminate("worker-1").await.unwrap();
    workers_are(&cluster, &["worker-3"]).await;
    cluster.assert_within_the_roles();
}

/// The set's condition `Outdated`, as its message.
async fn outdated(cluster: &TestCluster) -> kube::Result<String> {
    let sets = Api::<MachineSet>::namespaced(cluster.client(), MACHINE_NAMESPACE);
    let conditions = sets
        .get("worker")
        .await?
        .status
        .unwrap_or_default()
        .conditions;
    let found = conditions
        .into_iter()
        .find(|condition| condition.type_ == "Outdated");
    Ok(found.map(|condition| condition.message).unwrap_or_default())
}

async fn edit_template(cluster: &TestCluster, value: serde_json::Value) {
    let patch = json!({"spec": {"template": {"spec": {"providerSpec": {"value": value}}}}});
    cluster
        .kubectl(&format!(
            "patch machineset worker -n {MACHINE_NAMESPACE} --type merge -p {patch}"
        ))
        .await;
}

/// Never ends, unless fewer than three nodes serve.
async fn watch_three_serve(cluster: &TestCluster) {
    let nodes = Api::<Node>::all(cluster.client());
    let mut events = std::pin::pin!(watcher(nodes, Default::default()));
    let mut serving = BTreeSet::new();
    while let Some(event) = events.next().await {
        let (node, exists, is_listed) = match event.unwrap() {
            watcher::Event::InitApply(node) => (node, true, false),
            watcher::Event::Apply(node) => (node, true, true),
            watcher::Event::Delete(node) => (node, false, true),
            watcher::Event::Init | watcher::Event::InitDone => continue,
        };
        let node = millwright_controllers::Node::from(node);
        serving.remove(node.name());
        serving.extend((exists && node.in_service()).then(|| node.name().to_owned()));
        assert!(!is_listed || serving.len() >= 3, "only {serving:?} serve");
    }
}

#[tokio::test]
async fn a_template_replaces_three_machines_while_three_serve_unless_it_cannot_join() {
    let cluster = TestCluster::start(Options {
        machine_set: true,
        ..Options::new(BINARY, no_nodes())
    })
    .await;
    let before = cluster.target().await;
    cluster.apply(&file_config("50-motd", MOTD, "hello")).await;
    cluster.rolled_out_from(&before).await;
    scale(&cluster, 3).await;
    workers_are(&cluster, &["worker-0", "worker-1", "worker-2"]).await;
    let story = async {
        let space = format!("-n {MACHINE_NAMESPACE}");
        let user_data = cluster
            .kubectl(&format!(
                "get machineset worker {space} -o jsonpath={{..userDataSecret.name}}"
            ))
            .await;
        let empty = r#"userData={"ignition":{"version":"3.2.0"}}"#;
        cluster
            .kubectl(&format!(
                "create secret generic empty {space} --from-literal {empty}"
            ))
            .await;
        cluster
            .kubectl(&format!(
                "annotate machineset worker {space} millwright.dev/replace=Rolling"
            ))
            .await;
        edit_template(
            &cluster,
            json!({"namePrefix": "bad", "userDataSecret": {"name": "empty"}}),
        )
        .await;
        let is_waiting = || async {
            Ok(outdated(&cluster).await?.contains("has no Node") && cluster.nodes().len() == 4)
        };
        cluster
            .wait("a successor that does not join", is_waiting)
            .await
            .unwrap();
        assert!(
            outdated(&cluster)
                .await
                .unwrap()
                .starts_with("3 of 4 Machines are outdated")
        );
        assert_eq!(cluster.api_nodes().await.len(), 3);

        edit_template(
            &cluster,
            json!({"namePrefix": "new", "userDataSecret": {"name": user_data.trim()}}),
        )
        .await;
        for gone in 1..=3 {
            let is_replaced = || async {
                Ok(cluster
                    .nodes()
                    .iter()
                    .filter(|node| node.name().starts_with("worker"))
                    .count()
                    <= 3 - gone)
            };
            cluster
                .wait("an old machine to go", is_replaced)
                .await
                .unwrap();
        }
        let names = Vec::from_iter(cluster.nodes().iter().map(|node| node.name().to_owned()));
        assert!(
            names.len() == 3 && names.iter().all(|name| name.starts_with("new-")),
            "{names:?}"
        );
        workers_are(&cluster, &Vec::from_iter(names.iter().map(String::as_str))).await;
        assert_eq!(outdated(&cluster).await.unwrap(), "");
    };
    tokio::select! {
        () = story => {}
        () = watch_three_serve(&cluster) => panic!("the watch has ended"),
    }
    cluster.assert_within_the_roles();
}
