//! Whether a rendered config is what the controller meant by its name. Anybody who can write
//! MachineConfigs can overwrite one, and the controller puts it back only afterwards.

use std::fmt;

use kube::ResourceExt;
use millwright_api::{MachineConfig, keys, rendered_for};
use millwright_render::Effect;

use crate::Node;

/// A config whose effect is not the one that was meant.
#[derive(Debug, thiserror::Error)]
#[error("{0} has been overwritten, and is not what the controller rendered")]
pub struct Overwritten(String);

/// A config that a node is to run.
#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    /// Its name.
    pub name: String,
    /// The digest of its effect. An older controller, or OpenShift's, gives none.
    pub digest: Option<String>,
    /// Whether an undo has chosen it, so that the last change of packages is undone too.
    pub is_undo: bool,
}

impl Desired {
    pub(super) fn of(node: &Node) -> Self {
        Self {
            name: node.desired().into(),
            digest: of(node.desired(), node.get(keys::CONFIG_DIGEST)).map(Into::into),
            is_undo: !node.get(keys::UNDO).is_empty(),
        }
    }

    /// Checks what was fetched against the controller's digest, and against its own name.
    pub fn verify(&self, config: &MachineConfig, effect: &Effect) -> Result<(), Overwritten> {
        let is_meant = self
            .digest
            .as_ref()
            .is_none_or(|digest| *digest == effect.digest());
        if is_meant && true_name(config, effect) == self.name {
            return Ok(());
        }
        Err(Overwritten(self.name.clone()))
    }
}

impl fmt::Display for Desired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// The name that a config's effect has. Only a config that millwright rendered can have another.
pub fn true_name(config: &MachineConfig, effect: &Effect) -> String {
    let name = config.name_any();
    match rendered_for(&name).filter(|_| is_ours(config)) {
        Some(pool) => format!("rendered-{pool}-{}", effect.digest()),
        None => name,
    }
}

pub(crate) fn is_ours(config: &MachineConfig) -> bool {
    let generator = config.annotations().get(keys::GENERATED_BY);
    generator.is_some_and(|generator| !generator.is_empty()) && !config.is_foreign()
}

/// The digest in a value of [`keys::CONFIG_DIGEST`], if that is about this config.
pub(crate) fn of<'a>(config: &str, annotation: &'a str) -> Option<&'a str> {
    annotation.strip_prefix(config)?.strip_prefix(' ')
}
