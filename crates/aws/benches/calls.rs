//! Counts the calls that a MachineSet costs. It runs in real time, with the default settings, so it
//! needs no optimised build: `cargo test -p millwright-aws --bench calls`.
#![cfg(test)]
#![expect(dead_code, reason = "it uses only a part of the tests' cloud")]

#[path = "../tests/aws/cloud.rs"]
mod cloud;
#[path = "../tests/aws/moto.rs"]
mod moto;
#[path = "../tests/aws/process.rs"]
mod process;
#[path = "../tests/aws/proxy.rs"]
mod proxy;
#[path = "../tests/aws/samples.rs"]
mod samples;
#[path = "../tests/aws/xml.rs"]
mod xml;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use kube::{Api, ResourceExt};
use millwright_api::machine::{Machine, MachineSet};
use millwright_local::Cluster;
use serde_json::json;
use tokio::process::Child;

use crate::cloud::{Cloud, with_cloud};
use crate::process::{api_server, command, create, create_secrets, join, log, start};
use crate::samples::{NAMESPACE, SOLD_OUT, fallbacks, machine};

const MACHINES: usize = 200;
/// From an instance's launch until it runs, and until its Node joins.
const START: Duration = Duration::from_secs(30);
const JOIN: Duration = Duration::from_secs(240);
const REST_MINUTES: u64 = 10;

#[test]
fn two_hundred_machines_cost_few_calls() {
    with_cloud(async |cloud| {
        let (cluster, _provider) = prepare(cloud).await;
        scale_up(cloud, &cluster, BTreeMap::new()).await;
        let each = tally(cloud, "from creation to Running") as f64 / MACHINES as f64;
        tokio::time::sleep(Duration::from_mins(REST_MINUTES)).await;
        let hourly =
            tally(cloud, &format!("in {REST_MINUTES} minutes at rest")) * 60 / REST_MINUTES;
        println!("{each:.2} calls a machine, and {hourly} an hour at rest");
        assert_eq!(cloud.proxy.rules().launched.len(), MACHINES);
        assert!(each <= 3.0 && (1..=150).contains(&hourly));
    });
}

#[test]
fn two_hundred_machines_cost_few_calls_when_two_choices_have_no_capacity() {
    with_cloud(async |cloud| {
        let (cluster, _provider) = prepare(cloud).await;
        cloud.proxy.rules().sold_out = SOLD_OUT;
        scale_up(cloud, &cluster, fallbacks(cloud)).await;
        let each = tally(cloud, "from creation to Running") as f64 / MACHINES as f64;
        println!("{each:.2} calls a machine");
        assert_eq!(cloud.proxy.rules().launched.len(), MACHINES);
        assert!(each <= 2.0);
    });
}

async fn prepare(cloud: &Cloud) -> (Cluster, Child) {
    {
        let mut rules = cloud.proxy.rules();
        (rules.lateness, rules.start_time, rules.limits_launches) = (1, START, true);
    }
    let cluster = api_server().await;
    create_secrets(&cluster).await;
    cluster.start_controller().await.unwrap();
    let mut command = command(&std::env::var("AWS_ENDPOINT_URL").unwrap());
    let provider = start(&cluster, command.env("KUBECONFIG", cluster.kubeconfig()));
    (cluster, provider)
}

async fn scale_up(cloud: &Cloud, cluster: &Cluster, annotations: BTreeMap<String, String>) {
    let template = machine("", json!({}));
    let spec = json!({
        "replicas": MACHINES,
        "selector": {"matchLabels": template.labels()},
        "template": {"metadata": {"labels": template.labels(), "annotations": annotations}, "spec": template.spec},
    });
    let sets = Api::<MachineSet>::namespaced(cluster.client(), NAMESPACE);
    create(&sets, json!({"metadata": {"name": "many"}, "spec": spec})).await;
    let (machines, began) = (Api::<Machine>::all(cluster.client()), Instant::now());
    let mut joined = BTreeSet::new();
    loop {
        let all = machines.list(&Default::default()).await.unwrap().items;
        if all.iter().filter(|it| it.phase() == "Running").count() == MACHINES {
            return println!(
                "{MACHINES} machines were Running after {:.0?}",
                began.elapsed()
            );
        }
        for it in &all {
            let id = it
                .spec
                .provider_id
                .as_deref()
                .and_then(|it| it.rsplit('/').next())
                .unwrap_or_default();
            let booted = cloud
                .proxy
                .rules()
                .launched
                .get(id)
                .is_some_and(|it| it.elapsed() > JOIN);
            if booted && joined.insert(it.name_any()) {
                join(cluster, it).await;
            }
        }
        assert!(
            began.elapsed() < Duration::from_mins(30),
            "{}",
            log(cluster)
        );
        tokio::time::sleep(Duration::from_secs(5)).await;
    }
}

fn tally(cloud: &Cloud, when: &str) -> u64 {
    let mut counts = BTreeMap::<String, u64>::new();
    for call in cloud.proxy.take_calls() {
        *counts.entry(call.action().into()).or_default() += 1;
    }
    println!("{when}: {counts:#?}");
    counts.values().sum()
}
