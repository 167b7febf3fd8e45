//! A local cluster, and the things that an administrator does to one.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Stdio;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use millwright_api::{MachineConfigPool, keys, manifest};
use millwright_local::{Cluster, Nodes, Options};
use millwright_plan::Node;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_millwright");

pub(crate) struct Scene(pub(crate) Cluster);

impl Deref for Scene {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

/// A worker MachineConfig that writes one file. The contents must be fit for a data URL.
pub(crate) fn file_config(name: &str, path: &str, contents: &str) -> Value {
    let file = json!({"path": path, "contents": {"source": format!("data:,{contents}")}});
    worker_config(name, json!({"storage": {"files": [file]}}))
}

pub(crate) fn worker_config(name: &str, mut ignition: Value) -> Value {
    ignition["ignition"] = json!({"version": "3.4.0"});
    json!({
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "MachineConfig",
        "metadata": {"name": name, "labels": {keys::ROLE: "worker"}},
        "spec": {"config": ignition},
    })
}

/// A path in the folder of other people's files, for the tests that are ignored without it.
pub(crate) fn shared(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("MILLWRIGHT_SHARED").expect("MILLWRIGHT_SHARED is not set"))
        .join(path)
}

pub(crate) fn openshift_crds() -> Vec<CustomResourceDefinition> {
    let files = std::fs::read_dir(shared("openshift-crds")).unwrap();
    let documents = files
        .flat_map(|it| manifest::read("crd", &std::fs::read(it.unwrap().path()).unwrap()).unwrap());
    documents
        .map(|it| serde_json::from_value(it.value().clone()).unwrap())
        .collect()
}

impl Scene {
    pub(crate) async fn start(options: Options) -> Self {
        Self(Cluster::start(options).await.unwrap())
    }

    /// A whole cluster, once its workers are on their pool's config.
    pub(crate) async fn with(nodes: Nodes) -> Self {
        let (Nodes::Real(count) | Nodes::Light(count)) = nodes;
        let scene = Self::start(Options::new(BINARY, nodes)).await;
        let settled = |pool: &MachineConfigPool| {
            is_settled(pool) && pool.status.as_ref().unwrap().machine_count == count as i32
        };
        scene
            .pool_when("worker", "the workers to settle", settled)
            .await;
        scene
    }

    /// Runs kubectl, and returns its output or its complaint.
    pub(crate) async fn try_kubectl(&self, args: &[&str], input: &[u8]) -> Result<String, String> {
        let mut command = Command::new(self.0.kubectl());
        command
            .arg("--cache-dir")
            .arg(self.dir().join("kubectl-cache"));
        self.run(command.args(args), input).await
    }

    /// Runs kubectl with these words, which must succeed.
    pub(crate) async fn kubectl(&self, words: &str) -> String {
        self.try_kubectl(&words.split(' ').collect::<Vec<_>>(), b"")
            .await
            .unwrap()
    }

    /// Runs millwright against the cluster, and returns its output or its complaint.
    pub(crate) async fn millwright(&self, words: &str) -> Result<String, String> {
        self.run(Command::new(BINARY).args(words.split(' ')), b"")
            .await
    }

    async fn run(&self, command: &mut Command, input: &[u8]) -> Result<String, String> {
        command
            .env("KUBECONFIG", self.kubeconfig())
            .kill_on_drop(true);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input).await.unwrap();
        let output = child.wait_with_output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() {
            Ok(text(output.stdout))
        } else {
            Err(text(output.stderr))
        }
    }

    pub(crate) async fn apply(&self, object: &Value) {
        self.try_kubectl(&["apply", "-f", "-"], object.to_string().as_bytes())
            .await
            .unwrap();
    }

    /// The pool, once it passes the test.
    pub(crate) async fn pool_when(
        &self,
        name: &str,
        what: &str,
        test: impl Fn(&MachineConfigPool) -> bool,
    ) -> MachineConfigPool {
        let (pools, last) = (
            Api::<MachineConfigPool>::all(self.client()),
            std::sync::Mutex::new(None),
        );
        let passes = || async {
            let pool = pools.get(name).await?;
            Ok(test(last.lock().unwrap().insert(pool)))
        };
        let outcome = self.wait(what, passes).await;
        let last = last.into_inner().unwrap();
        outcome.unwrap_or_else(|error| panic!("{error}: {last:#?}"));
        last.unwrap()
    }

    /// The worker pool's target.
    pub(crate) async fn target(&self) -> String {
        self.pool_when("worker", "a target", |it| it.target().is_some())
            .await
            .target()
            .unwrap()
            .into()
    }

    /// Waits until every worker runs a config other than this, and returns its name.
    pub(crate) async fn rolled_out_from(&self, before: &str) -> String {
        let pool = self
            .pool_when("worker", "the rollout to end", |it| {
                it.target() != Some(before) && is_settled(it)
            })
            .await;
        pool.target().unwrap().into()
    }

    /// The message of a condition of the worker pool, once it has this reason.
    pub(crate) async fn reported(&self, type_: &str, reason: &str) -> String {
        let pool = self
            .pool_when("worker", reason, |it| {
                it.condition(type_).is_some_and(|it| it.reason == reason)
            })
            .await;
        pool.condition(type_).unwrap().message.clone()
    }

    /// Every Node, by name.
    pub(crate) async fn api_nodes(&self) -> Vec<Node> {
        let nodes = Api::<core::Node>::all(self.client())
            .list(&Default::default())
            .await;
        nodes.unwrap().into_iter().map(Node::from).collect()
    }

    pub(crate) fn boot_ids(&self) -> Vec<String> {
        self.nodes()
            .iter()
            .map(|it| it.boot_id().unwrap())
            .collect()
    }

    /// The file at this absolute path on each machine.
    pub(crate) fn files(&self, path: &str) -> Vec<Option<String>> {
        self.nodes()
            .iter()
            .map(|it| std::fs::read_to_string(it.root().unwrap().join(&path[1..])).ok())
            .collect()
    }

    /// Every request so far, from the audit log.
    pub(crate) fn requests(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.audit_log()).unwrap();
        log.split_inclusive('\n')
            .filter(|it| it.ends_with('\n'))
            .map(|it| serde_json::from_str(it).unwrap())
            .collect()
    }

    /// What any part of millwright has tried to write after the first so many requests, as `verb URI`.
    /// The leader's renewals of its lease go on at rest, and are left out.
    pub(crate) fn writes_after(&self, requests: usize) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let ours = |it: &Value| {
            let user = text(&it["user"]["username"]);
            user.starts_with("millwright-")
                || (user.starts_with("system:node:")
                    && text(&it["userAgent"]).starts_with("millwright"))
        };
        let writes = self
            .requests()
            .into_iter()
            .skip(requests)
            .filter(|it| !["get", "list", "watch"].contains(&&*text(&it["verb"])));
        writes
            .filter(ours)
            .filter(|it| it["objectRef"]["resource"] != "leases")
            .map(|it| {
                format!(
                    "{} {} {}",
                    text(&it["verb"]),
                    text(&it["requestURI"]),
                    text(&it["objectRef"]["name"])
                )
            })
            .collect()
    }

    /// Fails if a restart of the controller makes any part of millwright write.
    pub(crate) async fn assert_quiet_across_a_restart(&self) {
        self.probe().await;
        let start = self.requests().len();
        self.kill_controller().await.unwrap();
        self.start_controller().await.unwrap();
        self.probe().await;
        assert_eq!(
            self.writes_after(start)
                .into_iter()
                .find(|it| !it.contains("probe")),
            None
        );
    }

    /// Returns once the controller has planned everything that happened before the call. It proves
    /// that by having a new, empty pool rendered, whose writes all have `probe` in them.
    pub(crate) async fn probe(&self) {
        let pool = json!({"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfigPool", "metadata": {"generateName": "probe-"}, "spec": {}});
        let name = self
            .try_kubectl(
                &["create", "-f", "-", "-o", "jsonpath={.metadata.name}"],
                pool.to_string().as_bytes(),
            )
            .await
            .unwrap();
        self.pool_when(&name, "the probe to be rendered", is_settled)
            .await;
    }
}

/// Whether the status describes the present spec, and says that every node has reached it.
pub(crate) fn is_settled(pool: &MachineConfigPool) -> bool {
    pool.status.as_ref().map(|it| it.observed_generation) == pool.metadata.generation
        && pool.condition("Updated").is_some_and(|it| it.holds())
}
