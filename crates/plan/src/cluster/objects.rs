//! Pools, configs and pods, in the form in which a snapshot keeps them.

use std::fmt;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use millwright_api::rollout_policy::RolloutPolicy;
use millwright_api::{
    Infrastructure, MachineConfig, MachineConfigPool, MachineConfiguration, keys,
};
use millwright_render::Effect;

use crate::cache::cached;
use crate::{Cached, Version};

/// A MachineConfig that is cheap to copy, and is decoded at most once.
#[derive(Clone, Debug)]
pub struct Config(Arc<(MachineConfig, OnceLock<Option<Effect>>)>);

impl From<MachineConfig> for Config {
    fn from(config: MachineConfig) -> Self {
        Self(Arc::new((config, OnceLock::new())))
    }
}

impl Config {
    /// The MachineConfig itself.
    pub fn object(&self) -> &MachineConfig {
        &self.0.0
    }

    /// What it does to a machine, if it is valid.
    pub(super) fn effect(&self) -> Option<&Effect> {
        self.0
            .1
            .get_or_init(|| Effect::of(self.object()).ok())
            .as_ref()
    }
}

impl Cached for Config {
    fn key(&self) -> String {
        self.object().metadata.name.clone().unwrap_or_default()
    }

    fn version(&self) -> &str {
        self.object()
            .metadata
            .resource_version
            .as_deref()
            .unwrap_or_default()
    }

    fn same(&self, other: &Self) -> bool {
        let (a, b) = (self.object(), other.object());
        Arc::ptr_eq(&self.0, &other.0)
            || (&a.metadata.name, &a.metadata.labels, &a.spec)
                == (&b.metadata.name, &b.metadata.labels, &b.spec)
    }
}

cached!(MachineConfigPool, |it| &it.metadata.resource_version);
cached!(Infrastructure, |it| &it.status);
cached!(RolloutPolicy, |it| &it.spec);
cached!(MachineConfiguration, |it| (&it.spec, &it.status));

impl From<&MachineConfigPool> for Version {
    fn from(pool: &MachineConfigPool) -> Self {
        Self::from(&pool.metadata)
    }
}

/// The parts of a pod that a drain reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID, so that an eviction cannot hit a successor of the same name.
    pub uid: String,
    /// The UID of its controller.
    pub owner: Option<String>,
    /// Whether a drain leaves it: a DaemonSet's pod, a static pod, one that has finished, or our
    /// own controller's, which may have nowhere else to run.
    pub stays: bool,
    /// When its grace period ends, if it is being deleted.
    pub ends: Option<Timestamp>,
}

impl From<core::Pod> for Pod {
    fn from(pod: core::Pod) -> Self {
        let meta = pod.metadata;
        let owner = meta
            .owner_references
            .into_iter()
            .flatten()
            .find(|it| it.controller == Some(true));
        let mirror = meta
            .annotations
            .is_some_and(|it| it.contains_key("kubernetes.io/config.mirror"));
        let part = meta.labels.as_ref().and_then(|it| it.get(keys::COMPONENT));
        let drains = meta.namespace.as_deref() == Some(keys::NAMESPACE)
            && part.is_some_and(|it| it == "controller");
        let finished = matches!(
            pod.status.and_then(|it| it.phase).as_deref(),
            Some("Succeeded" | "Failed")
        );
        Self {
            namespace: meta.namespace.unwrap_or_default(),
            name: meta.name.unwrap_or_default(),
            uid: meta.uid.unwrap_or_default(),
            stays: mirror
                || drains
                || finished
                || owner.as_ref().is_some_and(|it| it.kind == "DaemonSet"),
            owner: owner.map(|it| it.uid),
            ends: meta.deletion_timestamp.map(|it| it.0),
        }
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
