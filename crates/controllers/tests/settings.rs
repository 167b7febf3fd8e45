//! The settings controller against a cluster that stores what it is sent, and the gate that it keeps.
#![cfg(test)]

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::{Condition, MachineConfig, MachineConfigPool, keys};
use millwright_controllers::settings::SettingsController;
use millwright_controllers::{Config, pool};
use millwright_reconcile::{
    Controller, Plan, Reconciler, Reply, Request, RequestError, ResourceKind, Store, Verb,
    WatchEvent,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

struct Cluster {
    reconciler: Reconciler<SettingsController>,
    objects: BTreeMap<Kind, BTreeMap<String, Value>>,
    /// The kind whose lists never come.
    unlisted: Option<Kind>,
    version: u64,
    /// Every change of a MachineConfig.
    configs: Vec<WatchEvent<Config>>,
}

fn object<K: DeserializeOwned>(name: &str, spec: Value) -> K {
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
}

fn network() -> millwright_api::config::Network {
    object("cluster", json!({"serviceNetwork": ["172.30.0.0/16"]}))
}

fn pull_secret(text: &str) -> Value {
    let metadata = json!({"namespace": "openshift-config", "name": "pull-secret"});
    json!({"metadata": metadata, "stringData": {".dockerconfigjson": text}})
}

impl Cluster {
    /// A plain cluster with its two pools.
    fn new() -> Self {
        let mut cluster = Self {
            reconciler: Reconciler::new(SettingsController::default()),
            objects: BTreeMap::new(),
            unlisted: None,
            version: 0,
            configs: Vec::new(),
        };
        for name in MachineConfigPool::BUILT_IN {
            cluster.put(Kind::MachineConfigPool, MachineConfigPool::built_in(name));
        }
        cluster
    }

    /// A cluster with an Infrastructure.
    fn installed() -> Self {
        let mut cluster = Self::new();
        cluster.put(Kind::Infrastructure, object::<Value>("cluster", json!({})));
        cluster.put(Kind::Network, network());
        cluster
    }

    fn put(&mut self, kind: Kind, object: impl Serialize) -> Value {
        let mut object = json!(object);
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        if kind == Kind::MachineConfig {
            let config: MachineConfig = serde_json::from_value(object.clone()).unwrap();
            self.configs.push(WatchEvent::Put(config.into()));
        }
        let name = object["metadata"]["name"].as_str().unwrap().into();
        self.objects
            .entry(kind)
            .or_default()
            .insert(name, object.clone());
        object
    }

    fn remove(&mut self, kind: Kind, name: &str) -> Value {
        if kind == Kind::MachineConfig {
            self.configs.push(WatchEvent::Removed(name.into()));
        }
        self.objects.entry(kind).or_default().remove(name).unwrap()
    }

    fn put_kubelet_config(&mut self, max_pods: Value) {
        let spec = json!({"machineConfigPoolSelector": {"matchLabels": {keys::BUILT_IN: ""}}, "kubeletConfig": {"maxPods": max_pods}});
        self.put(Kind::KubeletConfig, object::<Value>("a", spec));
    }

    /// The condition of the KubeletConfig.
    fn condition(&self) -> Condition {
        let stored = &self.objects[&Kind::KubeletConfig]["a"];
        serde_json::from_value(stored["status"]["conditions"][0].clone()).unwrap()
    }

    /// The plan once the watches that the first one opens have been listed too.
    fn plan(&mut self) -> Plan {
        let [_, plan] = [(); 2].map(|()| {
            // ClusterOperators get no write while they are not listed.
            for kind in Kind::all()
                .filter(|kind| ![self.unlisted, Some(Kind::ClusterOperator)].contains(&Some(*kind)))
            {
                let objects = self
                    .objects
                    .get(&kind)
                    .into_iter()
                    .flat_map(BTreeMap::values);
                self.reconciler
                    .list(kind, &Vec::from_iter(objects.cloned()), NOW);
            }
            self.reconciler.plan(NOW)
        });
        plan
    }

    /// Plans until nothing is left to do, and returns the writes. `answer` may turn one down.
    fn settle_with(&mut self, answer: fn(&Request) -> Option<Reply>) -> Vec<String> {
        let mut written = Vec::new();
        for _ in 0..10 {
            let steps = self.plan().steps;
            if steps.is_empty() {
                return written;
            }
            for request in steps.into_iter().map(|step| step.request) {
                let ResourceKind::Registered(kind) = request.object.kind else {
                    panic!("{request}")
                };
                let reply = answer(&request).unwrap_or_else(|| {
                    written.push(request.to_string());
                    Ok(match request.verb {
                        Verb::Delete => self.remove(kind, &request.object.name),
                        _ => self.put(kind, &request.body),
                    })
                });
                self.reconciler.finish(&request, reply, NOW);
            }
        }
        panic!("the controller does not come to rest: {written:?}");
    }

    fn settle(&mut self) -> Vec<String> {
        self.settle_with(|_| None)
    }

    /// What the pool controller does for worker, a minute on, if its watch lacks the last `lag`
    /// changes of MachineConfigs: "render", or else the message of RenderDegraded.
    fn worker(&mut self, lag: usize, nodes: &[core::Node]) -> String {
        let mut configs = Store::default();
        for event in &self.configs[..self.configs.len() - lag] {
            configs.observe(event.clone());
        }
        configs.observe(WatchEvent::Listed);
        let objects = pool::Objects {
            pools: Store::from_iter(MachineConfigPool::BUILT_IN.map(MachineConfigPool::built_in)),
            configs,
            nodes: nodes.iter().map(|node| node.clone().into()).collect(),
            policies: Store::from_iter([]),
            leases: Store::from_iter([]),
            records: Store::from_iter([]),
            release: Default::default(),
            dependencies: None,
        };
        let mut pools = pool::Snapshot::of(objects, NOW);
        self.plan();
        pools.observe_gate(self.reconciler.controller.gate().clone(), NOW);
        let plan = pools.plan(NOW + SignedDuration::from_mins(1));
        let requests = plan.steps.into_iter().map(|step| step.request);
        let of_worker = requests.filter(|request| request.object.name.contains("worker"));
        let said = of_worker.filter_map(|request| match request.subresource {
            None => (request.object.kind == Kind::MachineConfig).then(|| "render".into()),
            Some(_) => {
                let conditions = request.body["status"]["conditions"].clone();
                let conditions: Vec<Condition> = serde_json::from_value(conditions).unwrap();
                let degraded = Condition::find(&conditions, "RenderDegraded")?;
                Some(degraded.message.clone())
            }
        });
        said.chain(plan.findings).collect()
    }
}

#[test]
fn a_plain_cluster_gets_no_write_and_of_its_secrets_only_the_pull_secret_is_watched() {
    let mut cluster = Cluster::new();
    assert_eq!(cluster.settle(), [""; 0]);
    let mut watches = cluster.plan().watches;
    watches.retain(|(kind, _)| *kind == Kind::Secret);
    assert_eq!(watches.len(), 1, "{watches:?}");
    assert!(format!("{watches:?}").contains("pull-secret"));
    assert_eq!(cluster.worker(0, &[]), "render");
}

#[test]
fn only_a_change_of_content_is_written() {
    let mut cluster = Cluster::installed();
    cluster.put(
        Kind::Secret,
        pull_secret(r#"{"auths": {"a": {}, "b": {}}}"#),
    );
    cluster.settle();
    cluster.put(Kind::Secret, pull_secret(r#"{"auths":{"b":{},"a":{}}}"#));
    assert_eq!(cluster.settle(), [""; 0]);
    cluster.put(Kind::Secret, pull_secret(r#"{"auths": {"a": {}}}"#));
    assert_eq!(
        cluster.settle(),
        [
            "update MachineConfig 00-master",
            "update MachineConfig 00-worker"
        ]
    );
}

#[test]
fn what_cannot_be_read_is_not_taken_for_absent_and_the_pool_says_what_it_waits_for() {
    let mut cluster = Cluster::installed();
    cluster.unlisted = Some(Kind::Secret);
    assert_eq!(cluster.settle(), [""; 0]);
    assert!(
        cluster
            .worker(0, &[])
            .contains("cannot read Secret openshift-config/pull-secret")
    );
}

#[test]
fn a_pool_is_rendered_only_from_all_of_its_generated_configs() {
    let mut cluster = Cluster::installed();
    assert_eq!(cluster.worker(0, &[]), "");
    cluster.settle();
    assert_eq!(
        [cluster.worker(1, &[]), cluster.worker(0, &[])],
        ["", "render"]
    );

    let mut cluster = Cluster::installed();
    cluster.put(Kind::Secret, pull_secret("not JSON"));
    cluster.settle();
    assert!(
        cluster
            .worker(0, &[])
            .starts_with("00-worker cannot be generated: Secret")
    );
}

#[test]
fn a_cluster_with_no_network_is_not_rendered_and_the_pool_names_it() {
    let mut cluster = Cluster::installed();
    cluster.remove(Kind::Network, "cluster");
    cluster.settle();
    let said = cluster.worker(0, &[]);
    assert!(
        said.starts_with("01-worker-kubelet cannot be generated: Network cluster"),
        "{said}"
    );
}

#[test]
fn a_config_goes_with_its_source_but_outlasts_a_bad_edit() {
    let mut cluster = Cluster::installed();
    cluster.put_kubelet_config(json!(10));
    cluster.settle();
    assert!(cluster.condition().holds());
    cluster.put_kubelet_config(json!("ten"));
    assert_eq!(cluster.settle(), ["update the status of KubeletConfig a"]);
    assert_eq!(cluster.condition().reason, "Refused");
    assert_eq!(cluster.worker(0, &[]), "render");
    cluster.remove(Kind::KubeletConfig, "a");
    let removed = MachineConfigPool::BUILT_IN
        .map(|pool| format!("delete MachineConfig 99-{pool}-generated-kubelet"));
    assert_eq!(cluster.settle(), removed);
}

#[test]
fn a_pool_that_does_not_decode_keeps_its_settings() {
    let mut cluster = Cluster::installed();
    cluster.put_kubelet_config(json!(10));
    cluster.settle();
    for pool in MachineConfigPool::BUILT_IN {
        cluster.put(
            Kind::MachineConfigPool,
            object::<Value>(pool, json!({"paused": "yes"})),
        );
        let written = cluster.settle();
        assert!(
            !written.iter().any(|write| write.contains("MachineConfig ")),
            "{written:?}"
        );
        let Condition {
            reason, message, ..
        } = cluster.condition();
        assert_eq!(reason, "HeldBack");
        assert!(
            message.contains(&format!("MachineConfigPool {pool} does not decode")),
            "{message}"
        );
    }
    for pool in MachineConfigPool::BUILT_IN {
        cluster.put(Kind::MachineConfigPool, MachineConfigPool::built_in(pool));
    }
    cluster.settle();
    assert!(cluster.condition().holds());
}

#[test]
fn configs_that_others_made_are_neither_written_nor_removed() {
    let mut cluster = Cluster::installed();
    let theirs = [
        ("00-worker", "4.18"),
        ("01-worker-kubelet", ""),
        ("99-worker-generated-kubelet", "4.18"),
        ("99-worker-generated-registries", "4.18"),
        ("99-a-copy-of-ours", "millwright"),
    ];
    for (name, generator) in theirs {
        let mut config = MachineConfig::new(name, Default::default());
        config
            .annotations_mut()
            .insert(keys::GENERATED_BY.into(), generator.into());
        cluster.put(Kind::MachineConfig, config);
    }
    cluster.put_kubelet_config(json!(10));
    let written = cluster.settle();
    assert!(
        !written
            .iter()
            .any(|write| theirs.iter().any(|(name, _)| write.ends_with(name))),
        "{written:?}"
    );
    assert_eq!(cluster.condition().reason, "Superseded");
}

#[test]
fn a_write_that_fails_or_is_undone_is_reported_and_not_spun_on() {
    fn is_hit(request: &Request) -> bool {
        request.object.name == "99-worker-generated-kubelet"
    }
    let answers: [fn(&Request) -> Option<Reply>; 2] = [
        |request| {
            let (code, message) = (403, "forbidden".into());
            is_hit(request).then_some(Err(RequestError::Refused { code, message }))
        },
        |request| is_hit(request).then_some(Err(RequestError::NoOp)),
    ];
    for answer in answers {
        let mut cluster = Cluster::installed();
        cluster.put_kubelet_config(json!(10));
        cluster.settle_with(answer);
        let said = cluster.worker(0, &[]);
        assert!(
            said.starts_with("cannot create MachineConfig 99-worker-generated-kubelet: "),
            "{said}"
        );
        let Condition {
            reason, message, ..
        } = cluster.condition();
        assert_eq!((&*reason, message), ("NotStored", said));
    }
}

#[test]
fn a_controller_config_that_its_crd_fills_in_is_no_fault_and_is_not_written_again() {
    let mut cluster = Cluster::installed();
    cluster.settle();
    let mut stored = cluster.objects[&Kind::ControllerConfig]
        .values()
        .next()
        .unwrap()
        .clone();
    stored["spec"]["platform"] = json!("filled in");
    cluster.put(Kind::ControllerConfig, stored);
    // The reply has the version that was sent.
    assert_eq!(
        cluster.settle_with(|request| request
            .subresource
            .is_none()
            .then(|| Ok(request.body.clone()))),
        [""; 0]
    );
    let plan = cluster.plan();
    assert!(plan.wanted.is_empty() && plan.wake.is_none(), "{plan:?}");
}

#[test]
fn a_problem_is_reported_once_as_an_event_or_else_as_a_finding() {
    let mut cluster = Cluster::new();
    cluster.put(Kind::KubeletConfig, object::<Value>("refused", json!({})));
    cluster.put(
        Kind::KubeletConfig,
        object::<Value>("garbled", json!({"logLevel": "x"})),
    );
    let plan = cluster.plan();
    let events = plan.steps.into_iter().flat_map(|step| step.events);
    let reports = Vec::from_iter(events.map(|event| event.message).chain(plan.findings));
    for name in ["KubeletConfig refused", "KubeletConfig garbled"] {
        let times = reports
            .iter()
            .filter(|report| report.contains(name))
            .count();
        assert_eq!(times, 1, "{reports:?}");
    }
}

#[test]
fn the_pool_says_which_input_differed_at_install() {
    let at_install = millwright_generate::Inputs {
        infrastructure: Some(object("cluster", json!({}))),
        network: Some(network()),
        node: Some(object(
            "cluster",
            json!({"workerLatencyProfile": "LowUpdateSlowReaction"}),
        )),
        ..Default::default()
    };
    let digests = millwright_generate::generate(&at_install)
        .digests
        .to_string();
    let annotations = json!({keys::CURRENT_CONFIG: "first", keys::DESIRED_CONFIG: "first", keys::STATE: "Done", keys::INPUTS: digests});
    let metadata =
        json!({"name": "a", "labels": {keys::node_role("worker"): ""}, "annotations": annotations});
    let mut cluster = Cluster::installed();
    cluster.settle();
    let said = cluster.worker(
        0,
        &[serde_json::from_value(json!({"metadata": metadata})).unwrap()],
    );
    assert!(
        said.ends_with("installed with first, and these inputs have changed since: Node cluster"),
        "{said}"
    );
}

#[test]
fn only_a_new_value_of_a_secret_changes_its_config_which_never_tells_of_the_value() {
    let mut cluster = Cluster::new();
    let source = json!({"secretKeyRef": {"name": "db", "key": "pin"}});
    let spec =
        json!({"pools": ["worker"], "files": [{"path": "/etc/pin", "contentsFrom": source}]});
    cluster.put(Kind::NodeConfig, object::<Value>("a", spec));
    cluster.settle();
    let status = |cluster: &Cluster| cluster.objects[&Kind::NodeConfig]["a"]["status"].to_string();
    assert!(status(&cluster).contains("secretKeyRef.name: there is no Secret db"));
    assert!(!cluster.objects.contains_key(&Kind::MachineConfig));

    let mut store = |name: &str, data: Value| {
        let metadata = json!({"namespace": "millwright-config", "name": name, "uid": name});
        cluster.put(
            Kind::Secret,
            json!({"metadata": metadata, "stringData": data}),
        );
        cluster.settle();
        let configs = cluster
            .objects
            .get(&Kind::MachineConfig)
            .into_iter()
            .flatten();
        (
            String::from_iter(configs.map(|(_, config)| config["spec"].to_string())),
            status(&cluster),
        )
    };
    store("millwright-salt", json!({}));
    let (first, said) = store("db", json!({"pin": "1234"}));
    assert!(
        said.contains("It is in 98-a.worker-generated-nodeconfig"),
        "{said}"
    );
    assert_eq!(store("db", json!({"pin": "1234", "other": "x"})).0, first);
    let (second, _) = store("db", json!({"pin": "5678"}));
    let (kept, said) = store("db", json!({}));
    assert!(
        kept == second && said.contains("db has no key pin"),
        "{said}"
    );
    let (third, _) = store("db", json!({"pin": "1234"}));
    assert!(first != second && ![&first, &second].contains(&&third));
}
