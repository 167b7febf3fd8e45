//! A real etcd and API server, with a cluster's usual settings and nothing else running.

use std::future::ready;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use millwright_api::{MachineConfigPool, keys};
use millwright_local::{Cluster, Options};
use serde_json::{Value, json};

use crate::audit::Audit;
use crate::subject::{Program, Subject};

pub(crate) const CONTROLLER: &str = "millwright-controller";
const SETTINGS: &str = "config.openshift.io/v1";

pub(crate) struct Lab {
    cluster: Cluster,
    program: Program,
}

impl Deref for Lab {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Lab {
    pub(crate) async fn start(program: &Program) -> Result<Self> {
        let lab = Self {
            cluster: Cluster::start(Options::api_server(&program.binary)).await?,
            program: program.clone(),
        };
        for object in settings(&std::fs::read_to_string(lab.ca_certificate())?) {
            lab.create(object).await?;
        }
        Ok(lab)
    }

    /// The kubeconfig of one of millwright's parts. It leads straight to the API server.
    pub(crate) fn kubeconfig_of(&self, user: &str) -> PathBuf {
        self.dir().join(format!("pki/{user}.kubeconfig"))
    }

    /// Starts `millwright PART`, with the arguments that `more` adds.
    pub(crate) fn run(
        &self,
        part: &str,
        kubeconfig: &Path,
        more: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<Subject> {
        let mut command = self.program.command(part);
        command.arg("--kubeconfig").arg(kubeconfig);
        let log = self.dir().join(format!("logs/measured-{part}.log"));
        Subject::start(more(&mut command), &log)
    }

    /// Starts a controller, and waits until it has read the cluster and come to rest.
    pub(crate) async fn controller(&self, audit: &mut Audit) -> Result<Subject> {
        let controller = self.run("controller", &self.kubeconfig_of(CONTROLLER), |it| it)?;
        self.watches(audit, "nodes").await?;
        self.target_other_than("").await?;
        audit.until_quiet().await?;
        Ok(controller)
    }

    /// Waits until the user has listed a kind, and has gone on to watch it.
    pub(crate) async fn watches(&self, audit: &mut Audit, resource: &str) -> Result<()> {
        let has_begun = || ready(Ok(audit.read().is_ok_and(|it| it.has("watch", resource))));
        Ok(self
            .wait(&format!("a watch of {resource}"), has_begun)
            .await?)
    }

    pub(crate) fn audit(&self, user: &str) -> Result<Audit> {
        Audit::follow(self.audit_log(), user)
    }

    pub(crate) fn pools(&self) -> Api<MachineConfigPool> {
        Api::all(self.client())
    }

    /// Waits for the workers to have a target that is not this one, and returns it.
    pub(crate) async fn target_other_than(&self, old: &str) -> Result<String> {
        let pools = self.pools();
        let is_new = || async {
            Ok(pools
                .get("worker")
                .await?
                .target()
                .is_some_and(|it| it != old))
        };
        self.wait("the worker pool to be rendered", is_new).await?;
        let pool = pools.get("worker").await?;
        Ok(pool.target().unwrap_or_default().into())
    }

    /// Whether the pool says that so many workers run the config.
    pub(crate) async fn runs(&self, config: &str, nodes: usize) -> kube::Result<bool> {
        let pool = self.pools().get("worker").await?;
        let updated = pool.status.as_ref().map(|it| it.updated_machine_count);
        Ok(pool.reached() == Some(config) && updated == nodes.try_into().ok())
    }

    /// Adds a MachineConfig for the workers, with this section of an Ignition config.
    pub(crate) async fn configure(&self, section: &str, contents: Value) -> Result<()> {
        self.create(json!({
            "apiVersion": "machineconfiguration.openshift.io/v1",
            "kind": "MachineConfig",
            "metadata": {"name": format!("50-{section}"), "labels": {keys::ROLE: "worker"}},
            "spec": {"config": {"ignition": {"version": "3.4.0"}, section: contents}},
        }))
        .await
    }

    /// Changes two of the settings in a way that means nothing.
    pub(crate) async fn touch_settings(&self, round: usize) -> Result<()> {
        let note = json!({"metadata": {"annotations": {"example.com/round": round.to_string()}}});
        for object in [pull_secret(), setting("APIServer", json!({}))] {
            let (api, name) = self.place(&serde_json::from_value(object)?)?;
            api.patch(&name, &Default::default(), &Patch::Merge(&note))
                .await?;
        }
        Ok(())
    }

    /// Creates an object, with its status if it has one.
    pub(crate) async fn create(&self, object: Value) -> Result<()> {
        let object: DynamicObject = serde_json::from_value(object)?;
        let (api, name) = self.place(&object)?;
        let created = api.create(&Default::default(), &object).await;
        created.with_context(|| format!("cannot create {name}"))?;
        if let Some(status) = object.data.get("status") {
            let status = Patch::Merge(json!({"status": status}));
            api.patch_status(&name, &Default::default(), &status)
                .await?;
        }
        Ok(())
    }

    fn place(&self, object: &DynamicObject) -> Result<(Api<DynamicObject>, String)> {
        let kind = GroupVersionKind::try_from(object.types.as_ref().context("no kind")?)?;
        let resource = ApiResource::from_gvk(&kind);
        let api = match &object.metadata.namespace {
            Some(namespace) => Api::namespaced_with(self.client(), namespace, &resource),
            None => Api::all_with(self.client(), &resource),
        };
        Ok((api, object.metadata.name.clone().unwrap_or_default()))
    }
}

/// Enough for the controller to generate every base config.
fn settings(authority: &str) -> Vec<Value> {
    let namespace =
        |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let bundle = |namespace, name, key: &str| {
        let metadata = json!({"namespace": namespace, "name": name});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {key: authority}})
    };
    let mut infrastructure = setting("Infrastructure", json!({}));
    infrastructure["status"] = json!({
        "infrastructureName": "bench",
        "apiServerInternalURI": "https://api-int.bench.invalid:6443",
        "controlPlaneTopology": "HighlyAvailable",
        "platformStatus": {"type": "None"},
    });
    vec![
        namespace("openshift-config"),
        namespace("openshift-config-managed"),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "default", "name": "default"}}),
        bundle("kube-system", "root-ca", "ca.crt"),
        bundle(
            "openshift-config-managed",
            "kube-apiserver-client-ca",
            "ca-bundle.crt",
        ),
        pull_secret(),
        infrastructure,
        setting("Network", json!({"serviceNetwork": ["172.30.0.0/16"]})),
        setting("APIServer", json!({})),
    ]
}

fn setting(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": SETTINGS, "kind": kind, "metadata": {"name": "cluster"}, "spec": spec})
}

fn pull_secret() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": "openshift-config", "name": "pull-secret"},
        "stringData": {".dockerconfigjson": r#"{"auths": {"registry.invalid": {"auth": "YTph"}}}"#},
    })
}
