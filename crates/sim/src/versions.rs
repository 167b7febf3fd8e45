//! Packages, tags and Kubernetes. One number stands for the newest of all that a repository has.

use millwright_api::packages::{KubernetesVersion, Versions};
use millwright_api::resolution::{Answer, QuerySubject};
use millwright_controllers::agent::Outcome;
use millwright_render::packages::Packages;
use serde_json::{Value, json};

use crate::api::{Kind, text};
use crate::{Invariant, World};

/// No repository has this version.
const UNKNOWN: &str = "9";

impl World {
    fn declare(&mut self, name: &str, mut spec: Value) -> Option<()> {
        spec["pools"] = json!(["master", "worker"]);
        self.upsert(
            Kind::NodeConfig,
            json!({"metadata": {"name": name}, "spec": spec}),
        )
    }

    /// 0 is any version.
    pub(crate) fn declare_package(&mut self, version: u8) -> Option<()> {
        self.declare("p", json!({"packages": [{"name": "web", "version": (version > 0).then(|| version.to_string())}]}))
    }

    pub(crate) fn declare_kubernetes(&mut self, version: &str) -> Option<()> {
        self.declare("u", json!({"kubernetes": {"version": version}}))
    }

    /// What a node's tools answer.
    pub(crate) fn resolve(&self, subject: &QuerySubject) -> Outcome {
        let newest = self.behaviour.published + 1;
        Outcome::Resolved(match subject {
            QuerySubject::Image(_) => [(Answer::DIGEST.into(), format!("{newest:064}"))].into(),
            QuerySubject::SecurityUpdates => {
                Versions::from_iter((newest > 1).then(|| ("tls".into(), format!("{newest}-1"))))
            }
            QuerySubject::Packages(config) => {
                let Some(packages) = self
                    .effect(config)
                    .and_then(|effect| Packages::of(&effect).ok())
                else {
                    return Outcome::Failed(format!("cannot fetch {config}").into());
                };
                let declared = packages.declared.into_values();
                let versions =
                    Vec::from_iter(declared.map(|package| {
                        (package.name, package.version.unwrap_or(newest.to_string()))
                    }));
                if versions.iter().any(|(_, version)| version == UNKNOWN) {
                    return Outcome::Failed("that version was not found".into());
                }
                versions
                    .into_iter()
                    .map(|(name, version)| (name, format!("{version}-1")))
                    .collect()
            }
        })
    }

    /// A host has just got a newer kubelet.
    pub(crate) fn audit_upgrade(&mut self, index: usize) {
        let (name, version) = (
            self.hosts[index].name.clone(),
            self.hosts[index].kubelet_version,
        );
        let is_worker = self
            .api
            .get(Kind::Node, &name)
            .is_some_and(|node| !node.is_control_plane());
        let versions = self.nodes().filter(|node| node.is_control_plane());
        let mut versions = versions.filter_map(|node| {
            KubernetesVersion::parse(text(&node.json["status"]["nodeInfo"]["kubeletVersion"]))
        });
        // It may have begun before another node joined the control plane, or went back.
        let is_ahead = is_worker && versions.all(|other| other.minor < version.minor);
        drop(versions);
        if is_ahead
            && self.nodes().any(|node| node.is_control_plane())
            && !self.audit.targets.has_other_cause
        {
            self.violate(Invariant::Skew, format!("{name} gets {version}"));
        }
    }
}
