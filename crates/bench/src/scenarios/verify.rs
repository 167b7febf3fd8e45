//! `millwright verify` of 1,000 nodes, whose agents answer at once.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use millwright_api::check::{self, Check};
use millwright_api::{keys, stored};
use serde_json::json;

use crate::converged::Converged;
use crate::report::Report;
use crate::{node_watch, nodes};

const NODES: usize = 1000;
/// How many of the fake agents write at once.
const CONCURRENCY: usize = 16;

pub(super) async fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let setup = Converged::start(binary, NODES, 0, 1).await?;
    let client = setup.cluster.client();
    let leases = &Api::<Lease>::namespaced(client.clone(), check::NAMESPACE);
    let write = async |name: String, annotations| {
        let metadata = json!({"name": name, "annotations": annotations});
        let lease =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
        leases
            .patch(&name, &PatchParams::apply("bench"), &Patch::Apply(lease))
            .await?;
        anyhow::Ok(())
    };
    let names = stream::iter(0..NODES).map(|index| Ok(nodes::name(index)));
    names
        .try_for_each_concurrent(CONCURRENCY, |name| write(name, json!({})))
        .await?;

    let (queue, requests) = mpsc::unbounded();
    let on_change = |node: &node_watch::Node| {
        if let Some(number) = node.annotations().get(keys::VERIFY) {
            queue.unbounded_send((node.name_any(), number.parse()?))?;
        }
        Ok(())
    };
    let answer = |(name, request)| {
        let (time, config) = (Timestamp::now(), setup.config.clone());
        let check = Check {
            time,
            config,
            request,
            ..Check::default()
        };
        write(name, json!({keys::CHECK: stored::encode(&check)}))
    };
    let verify = async |_: &_| {
        let (mut command, start) = (tokio::process::Command::new(binary), Instant::now());
        command
            .arg("verify")
            .env("KUBECONFIG", setup.cluster.kubeconfig());
        let output = command.output().await?;
        let verified = format!("Verified {NODES} of {NODES} nodes");
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(
            output.status.success() && said.contains(&verified),
            "{said}"
        );
        Ok(start.elapsed())
    };
    let time = tokio::select! {
        time = node_watch::during(&client, on_change, verify) => time?,
        Err(error) = requests.map(Ok).try_for_each_concurrent(CONCURRENCY, answer) => return Err(error),
    };
    report.at_most("Time, s", time.as_secs_f64(), 15.0);
    Ok(())
}
