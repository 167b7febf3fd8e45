//! The forms in which the settings controller keeps objects of which it reads only a part.

use kube::ResourceExt;
use kube::core::ObjectMeta;
use millwright_api::machine::Machine;
use millwright_api::{MachineConfig, keys};
use millwright_reconcile::{Cached, key};

/// A MachineConfig, with its spec only if a controller has generated it from settings.
pub(super) struct StoredConfig(pub(super) MachineConfig);

impl From<MachineConfig> for StoredConfig {
    fn from(mut config: MachineConfig) -> Self {
        if !millwright_generate::is_generated(&config)
            && (!config.is_foreign() || config.is_rendered())
        {
            config.spec = Default::default();
            config
                .annotations_mut()
                .retain(|key, _| key == keys::GENERATED_BY);
        }
        Self(config)
    }
}

impl Cached for StoredConfig {
    fn key(&self) -> String {
        self.0.key()
    }

    fn version(&self) -> &str {
        Cached::version(&self.0)
    }

    fn same(&self, other: &Self) -> bool {
        self.0.same(&other.0)
    }
}

/// A Machine's name and phase.
pub(super) struct MachinePhase {
    key: String,
    version: String,
    pub(super) phase: String,
}

impl From<Machine> for MachinePhase {
    fn from(machine: Machine) -> Self {
        Self {
            key: key(&machine.metadata),
            version: machine.resource_version().unwrap_or_default(),
            phase: machine.phase().into(),
        }
    }
}

impl Cached for MachinePhase {
    fn key(&self) -> String {
        self.key.clone()
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn same(&self, other: &Self) -> bool {
        self.phase == other.phase
    }
}

/// A CustomResourceDefinition's identity.
pub(super) struct Crd {
    name: String,
    version: String,
    /// `None` while it is being deleted.
    pub(super) uid: Option<String>,
}

impl From<ObjectMeta> for Crd {
    fn from(meta: ObjectMeta) -> Self {
        Self {
            name: meta.name.unwrap_or_default(),
            version: meta.resource_version.unwrap_or_default(),
            uid: meta.uid.filter(|_| meta.deletion_timestamp.is_none()),
        }
    }
}

impl Cached for Crd {
    fn key(&self) -> String {
        self.name.clone()
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn same(&self, other: &Self) -> bool {
        self.uid == other.uid
    }
}
