//! APIServer: of its settings, the TLS profile also holds for kubelets.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Unread;

/// The API server's settings.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "APIServer",
    status = "Unread",
    doc = "The API server's settings.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct ApiServerSpec {
    /// The TLS versions and ciphers of servers. Unset means `Intermediate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_security_profile: Option<TlsSecurityProfile>,
    /// The fields that millwright does not read.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// The TLS versions and ciphers that a server accepts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TlsSecurityProfile {
    /// `Old`, `Intermediate`, `Modern` or `Custom`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["Old", "Intermediate", "Modern", "Custom"]))]
    pub type_: Option<String>,
    /// The settings of the type `Custom`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom: Option<CustomTlsProfile>,
    /// Goes with the type `Old`, and holds nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Unread>,
    /// Goes with the type `Intermediate`, and holds nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intermediate: Option<Unread>,
    /// Goes with the type `Modern`, and holds nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modern: Option<Unread>,
}

/// TLS versions and ciphers, spelt out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomTlsProfile {
    /// The ciphers, by their OpenSSL names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ciphers: Option<Vec<String>>,
    /// From `VersionTLS10` to `VersionTLS13`.
    #[serde(rename = "minTLSVersion", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"]))]
    pub min_tls_version: Option<String>,
}
