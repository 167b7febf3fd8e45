//! The alerts and the dashboard, against Prometheus's own tools and the running programs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use millwright_api::{ControllerConfig, keys};
use millwright_local::Options;
use millwright_yaml as yaml;
use regex::bytes::RegexBuilder;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::cluster::{BINARY, TestCluster};
use crate::objects::{MACHINE_API, for_workers, list, object};
use crate::program::{Program, get};

const MANUAL: &str = include_str!("../../../../docs/monitoring.md");
/// Only `millwright-aws` serves these, and its own tests see that it does.
const PROVIDER_METRICS: [&str; 3] = [
    "millwright_sweep_halted",
    "millwright_cloud_calls_total",
    "millwright_stray_instances",
];
/// Goes wherever users write text, and must reach no metric.
const FREE_TEXT: &str = "hunter2 \"}";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

fn output(program: impl AsRef<Path>, args: &[&str]) -> String {
    let mut command = std::process::Command::new(program.as_ref());
    let output = command
        .args(args)
        .current_dir(in_repository("monitoring"))
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        text(output.stdout),
        text(output.stderr)
    );
    text(output.stdout)
}

fn tool(name: &str) -> PathBuf {
    Path::new(output(in_repository("scripts/prometheus-tools"), &[]).trim()).join(name)
}

fn printed(what: &str) -> Vec<Value> {
    let text = output(BINARY, &["monitoring", what]);
    let documents = yaml::read(what, text.as_bytes()).unwrap();
    documents.iter().map(|it| it.value().clone()).collect()
}

/// The items of the list `inner` in each item of the list `outer`.
fn nested(what: &str, outer: &str, inner: &str) -> Vec<Value> {
    let all = printed(what)[0][outer].as_array().unwrap().clone();
    all.iter()
        .filter_map(|it| it[inner].as_array().cloned())
        .flatten()
        .collect()
}

fn expressions(items: Vec<Value>) -> Vec<String> {
    let text = |it: &Value| {
        it["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "1m")
    };
    items.iter().map(text).collect()
}

/// What the pattern's first group matches.
fn matches(pattern: &str, text: &str) -> BTreeSet<String> {
    let pattern = RegexBuilder::new(pattern).unicode(false).build().unwrap();
    let found = pattern.captures_iter(text.as_bytes());
    found
        .map(|it| String::from_utf8_lossy(&it[1]).into())
        .collect()
}

/// A name that is followed by `(` is a function, and no label or keyword has an underscore.
fn metrics_in(expression: &str) -> BTreeSet<String> {
    let mut names = matches(r"(\w+_\w+ ?\(?)", expression);
    names.retain(|it| !it.ends_with('('));
    names.iter().map(|it| it.trim().into()).collect()
}

#[test]
fn promtool_passes_the_rules_and_each_has_a_test_and_a_runbook_entry() {
    output(tool("promtool"), &["check", "rules", "rules.yaml"]);
    output(tool("promtool"), &["test", "rules", "rules.test.yaml"]);
    let tests = fs::read_to_string(in_repository("monitoring/rules.test.yaml")).unwrap();
    let mut alerts = BTreeSet::new();
    for rule in nested("rules", "groups", "rules") {
        let name = rule["alert"].as_str().unwrap();
        assert!(
            tests.contains(&format!("{name} fires"))
                && tests.contains(&format!("{name} is silent")),
            "{name}"
        );
        assert_eq!(
            rule["annotations"]["runbook"],
            format!("docs/monitoring.md#{}", name.to_lowercase())
        );
        alerts.insert(name.to_owned());
    }
    assert_eq!(alerts, matches(r"\n### (\w+)\n", MANUAL));
    assert_eq!(printed("operator")[1]["spec"], printed("rules")[0]);
}

pub(crate) struct Prometheus {
    pub(crate) url: String,
    _process: Child,
}

impl Prometheus {
    async fn scraping(programs: &[&Program<'_>], cluster: &TestCluster) -> Self {
        let targets = Vec::from_iter(
            programs
                .iter()
                .map(|it| it.url.trim_start_matches("http://")),
        );
        let job = json!({"job_name": "any", "scrape_interval": "2s", "static_configs": [{"targets": targets}]});
        Self::start(json!({"scrape_configs": [job]}), cluster).await
    }

    pub(crate) async fn start(config: Value, cluster: &TestCluster) -> Self {
        fs::write(cluster.dir().join("prometheus.yml"), config.to_string()).unwrap();
        let log = cluster.dir().join("logs/prometheus.log");
        let process = Command::new(tool("prometheus"))
            .args([
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=series",
                "--web.listen-address=127.0.0.1:0",
            ])
            .current_dir(cluster.dir())
            .stderr(File::create(&log).unwrap())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let address = || {
            matches(
                r#"Listening on" address=(\S+)\n"#,
                &fs::read_to_string(&log).unwrap(),
            )
            .pop_first()
        };
        cluster
            .wait("Prometheus", || async { Ok(address().is_some()) })
            .await
            .unwrap();
        Self {
            url: format!("http://{}/api/v1/query", address().unwrap()),
            _process: process,
        }
    }

    /// The labels of each series that the expression gives, once it gives any.
    pub(crate) async fn series(&self, expression: &str, cluster: &TestCluster) -> Vec<Value> {
        let url = reqwest::Url::parse_with_params(&self.url, [("query", expression)]).unwrap();
        let ask = async || {
            let (status, body) = get(url.as_str()).await;
            assert_ne!(status, 400, "{expression}: {body}");
            let answer: Value = serde_json::from_str(&body).unwrap_or_default();
            answer["data"]["result"]
                .as_array()
                .cloned()
                .unwrap_or_default()
        };
        cluster
            .wait(expression, || async { Ok(!ask().await.is_empty()) })
            .await
            .unwrap();
        ask().await.iter().map(|it| it["metric"].clone()).collect()
    }
}

/// Gives the cluster one of each thing that has series of its own.
async fn make_trouble(cluster: &TestCluster) {
    let node = |name: &str, annotations: Value| {
        let labels = json!({keys::node_role("worker"): ""});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels, "annotations": annotations}})
    };
    let failed = json!({keys::CURRENT_CONFIG: "old", keys::DESIRED_CONFIG: "lost", keys::STATE: "Degraded", keys::REASON: FREE_TEXT, keys::DRIFT: FREE_TEXT});
    let mut settings = ControllerConfig::new(ControllerConfig::NAME, Default::default());
    settings.spec.root_ca_data.0 = fs::read(cluster.ca_certificate()).unwrap();
    settings.spec.kube_api_server_serving_ca_data = settings.spec.root_ca_data.clone();
    let api = kube::Api::all(cluster.client());
    api.create(&Default::default(), &settings).await.unwrap();
    let selector = json!({"matchLabels": {"set": "a"}});
    let template = json!({"metadata": {"labels": {"set": "a"}}, "spec": {}});
    let mut held = object(MACHINE_API, "Machine", "held", json!({}));
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    let items = [
        node("broken", failed),
        node("mute", json!({keys::STATE: FREE_TEXT})),
        for_workers(
            "KubeletConfig",
            "bad",
            json!({"kubeletConfig": {"maxPods": FREE_TEXT}}),
        ),
        object(
            MACHINE_API,
            "MachineSet",
            "a",
            json!({"replicas": 0, "selector": selector, "template": template}),
        ),
        object(
            MACHINE_API,
            "MachineHealthCheck",
            "a",
            json!({"selector": selector, "unhealthyConditions": [{"type": "Ready", "status": "False", "timeout": "5m"}]}),
        ),
        held,
    ];
    cluster.apply(&list(&items)).await;
    let phase = json!({"status": {"phase": "Deleting"}});
    cluster
        .kubectl(&format!(
            "patch machine held --subresource=status --type=merge -p {phase}"
        ))
        .await;
    cluster.kubectl("delete machine held --wait=false").await;
}

#[tokio::test]
async fn every_metric_and_label_that_is_named_is_served_and_every_panel_has_data() {
    let cluster = TestCluster::start(Options::api_server(BINARY)).await;
    let controller = Program::start(&cluster, "controller", "controller --settle=0s").await;
    let barred = Program::start_in("nobody", &cluster, "barred", "controller").await;
    let root = cluster.dir().join("root");
    fs::create_dir_all(root.join("proc/sys/kernel/random")).unwrap();
    fs::write(root.join("proc/sys/kernel/random/boot_id"), "1\n").unwrap();
    let words = format!(
        "agent --node-name=lone --reboot-command=/bin/false --root={}",
        root.display()
    );
    let agent = Program::start(&cluster, "agent", &words).await;
    assert_eq!(agent.shows("/readyz", "to register node lone").await.0, 503);
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "lone"}}))
        .await;
    agent.shows("/metrics", "mcd_state{state=\"Done\"").await;
    assert_eq!(agent.get("/readyz").await.0, 200);
    let pki = cluster.dir().join("pki");
    let tls = format!(
        "--listen=127.0.0.1:0 --tls-cert={0}/server.crt --tls-key={0}/server.key",
        pki.display()
    );
    let server = Program::start(
        &cluster,
        "server",
        &format!("server --allow-anonymous {tls}"),
    )
    .await;
    let webhook = Program::start(&cluster, "webhook", &format!("webhook {tls}")).await;
    let programs = [&controller, &barred, &agent, &server, &webhook];
    let prometheus = Prometheus::scraping(&programs, &cluster).await;
    cluster.target().await;
    make_trouble(&cluster).await;

    let panels = expressions(nested("dashboard", "panels", "targets"));
    let alerts = expressions(nested("rules", "groups", "rules"));
    for expression in panels.iter().chain(&alerts) {
        let names = metrics_in(expression);
        assert!(!names.is_empty(), "{expression}");
        if PROVIDER_METRICS.iter().any(|it| names.contains(*it)) {
            prometheus
                .series(&format!("({expression}) or vector(1)"), &cluster)
                .await;
            continue;
        }
        let mut served = BTreeSet::new();
        for name in names {
            let series = prometheus.series(&name, &cluster).await;
            served.extend(
                series
                    .iter()
                    .flat_map(|it| it.as_object().unwrap().keys().cloned()),
            );
        }
        let lists = Vec::from_iter(matches(r"\b(?:by|on) \(([^)]*)\)", expression)).join(",");
        let used = &matches(r"(\w+)", &lists) | &matches(r#"(\w+)[=!]~?=?""#, expression);
        assert!(used.is_subset(&served), "{expression}: {served:?}");
        if panels.contains(expression) {
            prometheus.series(expression, &cluster).await;
        }
    }

    for certificate in ["root-ca", "config-server", "webhook"] {
        let expiry = format!(
            "millwright_certificate_expiry_timestamp_seconds{{certificate=\"{certificate}\"}} > time()"
        );
        prometheus.series(&expiry, &cluster).await;
    }
    for program in programs {
        let page = program.get("/metrics").await.1;
        assert!(!page.contains("hunter2"), "{page}");
        for name in matches(r"\n([a-z]\w+)", &page) {
            assert!(
                MANUAL.contains(&format!("`{name}`")),
                "{name} is not in the manual"
            );
        }
    }
    cluster.kubectl("delete node broken").await;
    let is_gone = |it: &str| it.contains("mco_machine_count") && !it.contains("\"broken\"");
    controller
        .when("/metrics", "the node's series to end", is_gone)
        .await;
}
