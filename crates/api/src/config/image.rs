//! Image: which registries the machines may use, and whom they trust there.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Unread;
use crate::Named;

/// The rules for pulling images.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "Image",
    status = "Unread",
    doc = "The rules for pulling images.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct ImageSpec {
    /// A ConfigMap in `openshift-config` with each registry's CA under the registry's name.
    #[serde(
        rename = "additionalTrustedCA",
        skip_serializing_if = "Option::is_none"
    )]
    pub additional_trusted_ca: Option<Named>,
    /// Which registries the container runtime may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registry_sources: Option<RegistrySources>,
    /// The fields that millwright does not read.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// Which registries the container runtime may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegistrySources {
    /// Those with no valid certificate, or with HTTP alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub insecure_registries: Option<Vec<String>>,
    /// Those that may not be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_registries: Option<Vec<String>>,
    /// The only ones that may be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_registries: Option<Vec<String>>,
    /// Those that are tried for a name with no registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_runtime_search_registries: Option<Vec<String>>,
}
