//! The real process is killed after each write that it makes for a Machine, to the API server or to
//! AWS, before it has the reply. To be killed just before a write is to be killed after the last.

use std::path::PathBuf;

use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use millwright_api::machine::Machine;
use millwright_local::Cluster;
use serde_json::json;

use crate::balancers::{balancers, targets};
use crate::cloud::{Cloud, with_cloud};
use crate::gate::Gate;
use crate::process::{api_server, command, create, create_secrets, join, start, until};
use crate::samples::{NAMESPACE, SOLD_OUT, fallbacks, machine};
use crate::xml;

/// The writes after which a kill must come.
const CREATION: [&str; 2] = ["RunInstances", "RegisterTargets"];
const DELETION: [&str; 3] = [
    "DeregisterTargets",
    "TerminateInstances",
    "DELETE /api/v1/nodes",
];

#[test]
fn killed_at_every_step_it_doubles_and_leaks_no_instance() {
    with_cloud(async |cloud| {
        let rig = Rig::new(cloud).await;
        cloud.proxy.rules().lateness = 1;
        let steps = rig.kill_each_creation().await;
        let launch = steps.iter().position(|it| it == "RunInstances").unwrap() + 1;
        assert!(steps.contains(&"RegisterTargets".into()), "{steps:#?}");
        let steps = rig.kill_each_deletion().await;
        for step in DELETION {
            assert!(steps.iter().any(|it| it.starts_with(step)), "{steps:#?}");
        }
        rig.delete_each_while_it_is_down(launch + 2).await;
        rig.nothing_is_left().await;
    });
}

#[test]
#[ignore = "slow"]
fn slow_killed_at_every_step_of_a_fallback_it_doubles_and_leaks_no_instance() {
    with_cloud(async |cloud| {
        let mut rig = Rig::new(cloud).await;
        rig.has_fallbacks = true;
        cloud.proxy.rules().lateness = 1;
        cloud.proxy.rules().sold_out = SOLD_OUT;
        let steps = rig.kill_each_creation().await;
        let launches = steps.iter().filter(|it| *it == "RunInstances");
        assert!(launches.count() > 1, "{steps:#?}");
        let launch = steps.iter().rposition(|it| it == "RunInstances").unwrap() + 1;
        rig.delete_each_while_it_is_down(launch + 1).await;
        rig.nothing_is_left().await;
    });
}

struct Rig<'a> {
    cloud: &'a Cloud,
    cluster: Cluster,
    machines: Api<Machine>,
    /// The target group that goes by address, from which moto takes nothing by itself.
    group: Vec<String>,
    gate: Gate,
    aws: String,
    kubeconfig: PathBuf,
    has_fallbacks: bool,
}

impl<'a> Rig<'a> {
    async fn new(cloud: &'a Cloud) -> Self {
        let (cluster, gate) = (api_server().await, Gate::default());
        create_secrets(&cluster).await;
        let kubeconfig = cluster.dir().join("gate.kubeconfig");
        gate.serve_api(cluster.client(), &kubeconfig);
        Self {
            cloud,
            machines: Api::namespaced(cluster.client(), NAMESPACE),
            group: balancers(cloud).await.split_off(1),
            aws: gate.serve(cloud.proxy.router()),
            cluster,
            gate,
            kubeconfig,
            has_fallbacks: false,
        }
    }

    /// Runs the process until the gate shuts or all is done, and kills it. Returns the last write.
    async fn run<F: Future<Output = bool>>(
        &self,
        flags: &[&str],
        done: impl Fn() -> F,
    ) -> Option<String> {
        let mut command = command(&self.aws);
        let mut process = start(
            &self.cluster,
            command
                .arg("--kubeconfig")
                .arg(&self.kubeconfig)
                .args(flags),
        );
        until(&self.cluster, "the provider", async || {
            self.gate.is_through() || done().await
        })
        .await;
        process.kill().await.unwrap();
        let step = self.gate.shut_by();
        self.gate.arm(Vec::new(), 0);
        step.inspect(|it| println!("killed after {it}"))
    }

    async fn create(&self, name: &str, limit: usize) {
        let mut it = machine(
            name,
            json!({"loadBalancers": [{"name": "new", "type": "network"}]}),
        );
        it.metadata.annotations = self.has_fallbacks.then(|| fallbacks(self.cloud));
        create(&self.machines, json!(it)).await;
        self.gate.arm(vec![name.into()], limit);
    }

    async fn delete(&self, name: &str) {
        self.machines
            .delete(name, &Default::default())
            .await
            .unwrap();
    }

    async fn all(&self) -> Vec<Machine> {
        self.machines.list(&Default::default()).await.unwrap().items
    }

    async fn all_are_provisioned(&self) -> bool {
        let all = self.all().await;
        all.iter().all(|it| it.phase() == "Provisioned")
            && targets(self.cloud, &self.group).await.len() == all.len()
    }

    /// The Machine's name and the state of every instance that there has ever been.
    async fn instances(&self) -> Vec<(String, String)> {
        let all = self
            .cloud
            .proxy
            .moto
            .ec2("DescribeInstances&MaxResults=1000")
            .await;
        let describe = |it: &str| {
            let name = xml::first(it.split_once("<key>Name</key>").unwrap().1, "value");
            (
                name.into(),
                xml::first(xml::first(it, "instanceState"), "name").into(),
            )
        };
        let mut all: Vec<_> = xml::all(&all, "instancesSet")
            .into_iter()
            .map(describe)
            .collect();
        all.sort();
        all
    }

    /// Each Machine is cut short one step later than the one before, until one is not cut short.
    async fn kill_each_creation(&self) -> Vec<String> {
        let mut steps = Vec::new();
        // After a kill, a Machine sits out the grace before it goes on to its next choice.
        let flags = Vec::from_iter(self.has_fallbacks.then_some("--launch-grace=5s"));
        for limit in 1.. {
            self.create(&format!("kept-{limit:02}"), limit).await;
            self.gate.also_after(&CREATION, &steps);
            match self.run(&flags, || self.all_are_provisioned()).await {
                Some(step) => steps.push(step),
                None => break,
            }
        }
        let one_each: Vec<_> = self
            .all()
            .await
            .iter()
            .map(|it| (it.name_any(), "running".into()))
            .collect();
        assert_eq!(self.instances().await, one_each);
        steps
    }

    async fn kill_each_deletion(&self) -> Vec<String> {
        // A deletion has more steps than a creation, which has left a Machine for each of its own.
        for spare in 0..6 {
            self.create(&format!("spare-{spare}"), 0).await;
        }
        self.gate.arm(Vec::new(), 0);
        self.run(&[], || self.all_are_provisioned()).await;
        let mut steps = Vec::new();
        for (it, limit) in self.all().await.iter().zip(1..) {
            let (name, status) = (it.name_any(), it.status.as_ref().unwrap());
            let id = status.provider_status["instanceId"].as_str().unwrap();
            join(&self.cluster, it).await;
            self.delete(&name).await;
            self.gate.arm(
                vec![name.clone(), id.into(), status.addresses[0].address.clone()],
                limit,
            );
            self.gate.also_after(&DELETION, &steps);
            match self
                .run(&[], async || {
                    self.machines.get_opt(&name).await.unwrap().is_none()
                })
                .await
            {
                Some(step) => steps.push(step),
                None => return steps,
            }
        }
        panic!("a deletion has more steps than there are Machines: {steps:#?}");
    }

    /// The hardest case: the Machine is deleted while an instance that nobody has seen may exist.
    async fn delete_each_while_it_is_down(&self, steps: usize) {
        self.cloud.proxy.rules().lateness = 2;
        for limit in 1..=steps {
            let name = format!("dropped-{limit:02}");
            self.create(&name, limit).await;
            self.run(&[], async || false).await;
            self.delete(&name).await;
        }
    }

    async fn nothing_is_left(&self) {
        for it in self.all().await {
            let _ = self
                .machines
                .delete(&it.name_any(), &Default::default())
                .await;
        }
        self.run(&[], async || {
            self.instances().await.iter().all(|it| it.1 == "terminated")
        })
        .await;
        // A Machine that recorded an order and never sent it has to sit out the grace.
        self.run(&["--launch-grace=0s"], async || self.all().await.is_empty())
            .await;
        let instances = self.instances().await;
        assert!(
            instances.iter().all(|it| it.1 == "terminated"),
            "{instances:#?}"
        );
        assert!(
            instances.windows(2).all(|it| it[0].0 != it[1].0),
            "{instances:#?}"
        );
        assert_eq!(targets(self.cloud, &self.group).await, [""; 0]);
        let nodes = Api::<Node>::all(self.cluster.client())
            .list(&Default::default())
            .await;
        assert_eq!(nodes.unwrap().items, []);
    }
}
