//! MachineConfig: a fragment of a machine's configuration, or a pool's rendered whole.

use std::fmt;

use kube::core::ObjectMeta;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{crd, keys};

/// A part of the configuration of the machines in a pool.
// Written out, and not derived like the other kinds, because its spec may be absent.
#[derive(kube::Resource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[resource(inherit = Definition)]
#[serde(default, into = "Definition")]
pub struct MachineConfig {
    /// Its name, labels and so on.
    pub metadata: ObjectMeta,
    /// What it asks for.
    pub spec: MachineConfigSpec,
}

impl From<MachineConfig> for Definition {
    fn from(MachineConfig { metadata, spec }: MachineConfig) -> Self {
        Self { metadata, spec }
    }
}

/// What a machine is to have. Values are checked when a pool is rendered.
#[derive(CustomResource, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "MachineConfig",
    shortname = "mc",
    doc = "A part of the configuration of the machines in a pool.",
    root = "Definition"
)]
#[serde(rename_all = "camelCase")]
pub struct MachineConfigSpec {
    /// An Ignition config, of spec 2.2 or 3.0 to 3.6.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crd::free_form")]
    pub config: Option<serde_json::Value>,
    /// The operating system image.
    #[serde(rename = "osImageURL", skip_serializing_if = "Option::is_none")]
    pub os_image_url: Option<String>,
    /// The image that holds the extensions' packages.
    #[serde(
        rename = "baseOSExtensionsContainerImage",
        skip_serializing_if = "Option::is_none"
    )]
    pub base_os_extensions_container_image: Option<String>,
    /// Arguments to add to the kernel's command line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_arguments: Option<Vec<String>>,
    /// Optional parts of the operating system to install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extensions: Option<Vec<String>>,
    /// Whether the machine runs in FIPS mode. It cannot change after the first boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fips: Option<bool>,
    /// `default`, `realtime` or `64k-pages`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_type: Option<String>,
}

/// Leaves out the Ignition config, which may hold secrets.
impl fmt::Debug for MachineConfigSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MachineConfigSpec").finish_non_exhaustive()
    }
}

impl MachineConfig {
    /// A config with a name and no labels.
    pub fn new(name: &str, spec: MachineConfigSpec) -> Self {
        let Definition { metadata, spec } = Definition::new(name, spec);
        Self { metadata, spec }
    }

    /// The generator of a config that millwright has rendered from a release's templates. Such a
    /// config counts as [foreign](Self::is_foreign), so nothing changes it without them.
    pub const BY_TEMPLATES: &str = "release-by-millwright";

    /// Whether another controller, such as OpenShift's, generated or rendered it.
    pub fn is_foreign(&self) -> bool {
        let generator = self.annotations().get(keys::GENERATED_BY);
        generator
            .is_some_and(|generator| !generator.is_empty() && !generator.starts_with("millwright"))
    }

    /// Whether it is one of a release's, which millwright keeps while it has the templates.
    pub fn is_from_templates(&self) -> bool {
        self.is_foreign() && self.annotations().contains_key(keys::FROM_TEMPLATES)
    }

    /// Whether its changes wait for no maintenance window.
    pub fn is_urgent(&self) -> bool {
        let marks = [self.annotations(), self.labels()].map(|all| all.get(keys::URGENT));
        marks.into_iter().flatten().any(|mark| mark == "true")
    }

    /// Whether this is the result of rendering a pool, and so never an input.
    pub fn is_rendered(&self) -> bool {
        !self.labels().contains_key(keys::ROLE) && rendered_for(&self.name_any()).is_some()
    }
}

/// The pool in a name of the form `rendered-<pool>-<32 hex digits>`.
pub fn rendered_for(name: &str) -> Option<&str> {
    let (pool, hash) = name.strip_prefix("rendered-")?.rsplit_once('-')?;
    (hash.len() == 32 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(pool)
}
