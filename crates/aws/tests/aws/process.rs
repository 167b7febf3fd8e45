//! `millwright-aws` as a process, and a real API server for it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs::File;
use std::path::Path;
use std::process::Stdio;

use k8s_openapi::api::core::v1::{Node, Secret};
use kube::{Api, ResourceExt};
use millwright_api::machine::Machine;
use millwright_local::{Cluster, Options};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::cloud::seal;
use crate::samples::{KEYS, NAMESPACE};

const BINARY: &str = env!("CARGO_BIN_EXE_millwright-aws");

pub(crate) async fn api_server() -> Cluster {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let millwright = Path::new(BINARY).with_file_name("millwright");
    assert!(
        millwright.exists(),
        "this test needs `cargo build -p millwright` first"
    );
    let cluster = Cluster::start(Options::api_server(millwright))
        .await
        .unwrap();
    // The first lists of a new kind are refused, while the API server fills its cache.
    let machines = Api::<Machine>::all(cluster.client());
    let listed = || async { Ok(machines.list(&Default::default()).await.is_ok()) };
    cluster.wait("the list of Machines", listed).await.unwrap();
    cluster
}

/// The binary, with `aws` as its only way to AWS.
pub(crate) fn command(aws: &str) -> Command {
    let mut command = Command::new(BINARY);
    seal(command.as_std_mut(), aws);
    command
        .env_remove("RUST_LOG")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

/// Starts it, and adds what it logs to the cluster's [`log`].
pub(crate) fn start(cluster: &Cluster, command: &mut Command) -> Child {
    let log = File::options()
        .create(true)
        .append(true)
        .open(cluster.dir().join("logs/aws.log"));
    command.stderr(log.unwrap()).spawn().unwrap()
}

pub(crate) fn log(cluster: &Cluster) -> String {
    std::fs::read_to_string(cluster.dir().join("logs/aws.log")).unwrap()
}

/// Waits for a condition, and shows the log if it never holds.
pub(crate) async fn until<F: Future<Output = bool>>(
    cluster: &Cluster,
    what: &str,
    holds: impl Fn() -> F,
) {
    if let Err(error) = cluster.wait(what, || async { Ok(holds().await) }).await {
        panic!("{error}\n{}", log(cluster));
    }
}

pub(crate) async fn create<K: Clone + Debug + DeserializeOwned + Serialize>(
    api: &Api<K>,
    object: Value,
) {
    api.create(
        &Default::default(),
        &serde_json::from_value(object).unwrap(),
    )
    .await
    .unwrap();
}

/// The Secrets that a Machine gets if it names none.
pub(crate) async fn create_secrets(cluster: &Cluster) {
    let secrets = Api::<Secret>::namespaced(cluster.client(), NAMESPACE);
    for (name, data) in [
        ("aws-cloud-credentials", json!(BTreeMap::from(KEYS))),
        ("worker-user-data", json!({"userData": "{}"})),
    ] {
        create(
            &secrets,
            json!({"metadata": {"name": name}, "stringData": data}),
        )
        .await;
    }
}

/// Stands in for the kubelet of a Machine's instance.
pub(crate) async fn join(cluster: &Cluster, machine: &Machine) {
    let node = json!({
        "metadata": {"name": machine.name_any()},
        "spec": {"providerID": machine.spec.provider_id},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    create(&Api::<Node>::all(cluster.client()), node).await;
}
