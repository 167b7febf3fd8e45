//! `millwright uninstall`. Each step may be repeated, so a run that was cut short is run again.

use std::collections::BTreeSet;

use anyhow::Context;
use jiff::SignedDuration;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use millwright_api::keys::NAMESPACE;
use millwright_api::kinds::Kind;
use millwright_api::lease;
use millwright_api::machine::{self, Machine};
use millwright_controllers::pool::{self, PoolRecords};
use millwright_install::object::{REMOVABLE, is_ours};
use millwright_install::uninstall::{self, Step};
use millwright_install::{agent_removal, readiness};
use millwright_reconcile::ObjectRef;
use millwright_runtime::client::request;
use millwright_runtime::daemon::duration;
use serde_json::Value;

use super::objects::{Objects, list};
use super::say;
use super::wait::Deadline;
use crate::connection;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    connection: connection::Args,
    /// How long to wait for each step, such as a node's reboot
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    timeout: SignedDuration,
    /// Go on when a wait runs out, though a node may keep its agent
    #[arg(long)]
    force: bool,
}

struct Run {
    cluster: Objects,
    timeout: SignedDuration,
    force: bool,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let run = Run {
        cluster: Objects::open(args.connection).await?,
        timeout: args.timeout,
        force: args.force,
    };
    let namespace = ObjectRef::named(Kind::Namespace, None, NAMESPACE);
    let is_installed = run
        .cluster
        .get(&namespace)
        .await?
        .is_some_and(|stored| is_ours(&stored));
    let machines = run.machines().await?;
    // Without an install, cordons are those of a controller that somebody runs by hand.
    if is_installed {
        run.stop_controllers().await?;
        run.remove_agents().await?;
        run.clean_up_nodes().await?;
        run.release_kureds_lock().await?;
    }
    let mut leftovers = 0;
    for kind in REMOVABLE {
        for id in run.cluster.ours(kind).await? {
            leftovers += usize::from(run.cluster.delete(&id).await?);
        }
    }
    if !is_installed && leftovers == 0 {
        say("millwright is not installed");
        return Ok(());
    }
    run.cluster.delete(&namespace).await?;
    run.wait(async || {
        let left = run.cluster.get(&namespace).await?.filter(is_ours);
        Ok(Vec::from_iter(
            left.map(|_| format!("{namespace} to be deleted")),
        ))
    })
    .await?;
    say(
        "millwright is uninstalled. The nodes keep their config, and the CRDs and their objects stay",
    );
    if let Some(note) = finalizers(&machines) {
        say(&format!("note: {note}"));
    }
    Ok(())
}

impl Run {
    async fn wait(
        &self,
        check: impl AsyncFn() -> anyhow::Result<Vec<String>>,
    ) -> anyhow::Result<()> {
        match Deadline::after(self.timeout).wait(check).await {
            Err(error) if self.force => {
                eprintln!("warning: going on, although {error}");
                Ok(())
            }
            outcome => outcome.context(
                "not uninstalled; run this again, with --force to go on regardless, or run `millwright install`",
            ),
        }
    }

    async fn stop_controllers(&self) -> anyhow::Result<()> {
        let providers = millwright_provider_registry::ALL
            .iter()
            .map(|provider| provider.name);
        let parts = Vec::from_iter(["controller"].into_iter().chain(providers));
        for part in &parts {
            let id = ObjectRef::named(
                Kind::Deployment,
                Some(NAMESPACE),
                &format!("millwright-{part}"),
            );
            self.cluster.delete(&id).await?;
        }
        self.wait(async || {
            let pods = self.cluster.pods().await?.into_iter();
            let left = pods.filter(|pod| {
                readiness::component_of(pod).is_some_and(|part| parts.contains(&part))
            });
            Ok(left
                .map(|pod| format!("pod {} to end", pod.name_any()))
                .collect())
        })
        .await?;
        let leases = Api::<Lease>::namespaced(self.cluster.client.clone(), lease::NAMESPACE);
        for name in millwright_provider_registry::leases().chain([lease::CONTROLLER]) {
            match request(leases.delete(name, &DeleteParams::default())).await {
                Err(error) if error.is_not_found() => {}
                reply => drop(reply.with_context(|| format!("cannot delete the Lease {name}"))?),
            }
        }
        let maps =
            Api::<ConfigMap>::namespaced(self.cluster.client.clone(), PoolRecords::NAMESPACE);
        match request(maps.delete(PoolRecords::NAME, &DeleteParams::default())).await {
            Err(error) if error.is_not_found() => Ok(()),
            reply => reply.map(drop).context("cannot delete the pools' records"),
        }
    }

    async fn remove_agents(&self) -> anyhow::Result<()> {
        let installer = ObjectRef::named(Kind::DaemonSet, Some(NAMESPACE), "millwright-agent");
        if self.cluster.get(&installer).await?.is_none() {
            return Ok(());
        }
        let (nodes, pods) = (self.cluster.nodes().await?, self.cluster.pods().await?);
        let hosts = nodes
            .iter()
            .filter(|node| uninstall::may_have_agent(node, &pods));
        let names: BTreeSet<_> = hosts.map(ResourceExt::name_any).collect();
        let hosts = async || {
            let mut nodes = self.cluster.nodes().await?;
            nodes.retain(|node| names.contains(&node.name_any()));
            anyhow::Ok(nodes)
        };
        self.wait(async || {
            let mut waits = Vec::new();
            for node in hosts().await? {
                match uninstall::next_step(&node) {
                    Step::AtRest => continue,
                    Step::Patch(patch) => drop(self.patch(&node, patch).await?),
                    _ => {}
                }
                waits.push(format!(
                    "node {}: its update has yet to end",
                    node.name_any()
                ));
            }
            Ok(waits)
        })
        .await?;
        self.cluster.patch(&installer, agent_removal()).await?;
        self.wait(async || {
            let (nodes, pods) = (hosts().await?, self.cluster.pods().await?);
            Ok(nodes
                .iter()
                .filter_map(|node| uninstall::removal_wait(node, &pods))
                .collect())
        })
        .await
    }

    async fn clean_up_nodes(&self) -> anyhow::Result<()> {
        let machines = self.machines().await?;
        let drained = machines.iter().filter(|machine| {
            let mut conditions = machine.data["status"]["conditions"]
                .as_array()
                .into_iter()
                .flatten();
            machine.metadata.deletion_timestamp.is_some()
                && conditions.any(|condition| {
                    condition["type"] == "Drained" && condition["status"] == "True"
                })
        });
        let terminating: BTreeSet<_> = drained
            .filter_map(|machine| machine.data["status"]["nodeRef"]["name"].as_str())
            .collect();
        for name in &terminating {
            say(&format!(
                "note: node {name} stays cordoned, as its Machine is being deleted and has been drained"
            ));
        }
        self.wait(async || {
            let mut waits = Vec::new();
            for node in self.cluster.nodes().await? {
                let name = node.name_any();
                let Some(patch) = uninstall::cleanup_patch(&node, terminating.contains(&*name))
                else {
                    continue;
                };
                let uncordons = patch["spec"]["unschedulable"] == false;
                if !self.patch(&node, patch).await? {
                    waits.push(format!("node {name}: it keeps changing"));
                } else if uncordons {
                    say(&format!("uncordoned node {name}"));
                }
            }
            Ok(waits)
        })
        .await
    }

    async fn release_kureds_lock(&self) -> anyhow::Result<()> {
        let client = &self.cluster.client;
        let sets = list(Api::<DaemonSet>::all(client.clone()), "", "daemonsets").await?;
        let releases = sets
            .into_iter()
            .filter_map(|set| pool::DaemonSet::from(set.metadata).release());
        for release in releases {
            let reply = millwright_runtime::send(client, &release).await;
            reply
                .with_context(|| format!("cannot give back kured's lock on {}", release.object))?;
        }
        Ok(())
    }

    /// Returns whether the Node was still as it had been read.
    async fn patch(&self, node: &Node, patch: Value) -> anyhow::Result<bool> {
        let (nodes, name) = (
            Api::<Node>::all(self.cluster.client.clone()),
            node.name_any(),
        );
        match request(nodes.patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await {
            Err(error) if error.is_conflict() => Ok(false),
            reply => reply
                .map(|_| true)
                .with_context(|| format!("cannot write node {name}")),
        }
    }

    /// They are not decoded, so that a malformed one does not stand in the way.
    async fn machines(&self) -> anyhow::Result<Vec<DynamicObject>> {
        let resource = ApiResource::erase::<Machine>(&());
        list(
            Api::all_with(self.cluster.client.clone(), &resource),
            "",
            "machines",
        )
        .await
    }
}

/// They stay, so that no Machine can go while its instance runs on.
fn finalizers(machines: &[DynamicObject]) -> Option<String> {
    let is_held = |object: &&DynamicObject| {
        object
            .finalizers()
            .iter()
            .any(|finalizer| finalizer == machine::keys::FINALIZER)
    };
    let held: Vec<_> = machines.iter().filter(is_held).collect();
    let first = held.first()?;
    Some(format!(
        "no instance was ended. Machines that keep their finalizer ({}) cannot be deleted while no provider runs. \
         To forget one and keep its instance, which a later install spares while it has a Node: kubectl patch machine {} -n {} --type=merge -p {}",
        held.len(),
        first.name_any(),
        first.namespace().unwrap_or_default(),
        r#"'{"metadata":{"finalizers":null}}'"#
    ))
}
