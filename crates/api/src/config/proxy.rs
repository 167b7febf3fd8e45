//! Proxy: how the cluster's machines reach the world.

use std::fmt;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Named;

/// The proxy that the administrator asks for.
#[derive(CustomResource, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "Proxy",
    plural = "proxies",
    status = "ProxyStatus",
    doc = "The proxy of the cluster's machines.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct ProxySpec {
    /// The proxy for HTTP requests, as a URL. It may hold a password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_proxy: Option<String>,
    /// The proxy for HTTPS requests, as a URL. It may hold a password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub https_proxy: Option<String>,
    /// Hosts, domains and CIDRs that are reached directly, with commas between; or `*`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_proxy: Option<String>,
    /// URLs with which the network operator tries the proxy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness_endpoints: Option<Vec<String>>,
    /// A ConfigMap in `openshift-config` whose key `ca-bundle.crt` the machines are to trust.
    #[serde(rename = "trustedCA", skip_serializing_if = "Option::is_none")]
    pub trusted_ca: Option<Named>,
}

/// The proxy in effect, with the cluster's own addresses in `noProxy`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxyStatus {
    /// The proxy for HTTP requests, as a URL. It may hold a password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_proxy: Option<String>,
    /// The proxy for HTTPS requests, as a URL. It may hold a password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub https_proxy: Option<String>,
    /// Hosts, domains and CIDRs that are reached directly, with commas between; or `*`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_proxy: Option<String>,
}

/// Leaves out the URLs, which may hold passwords.
impl fmt::Debug for ProxySpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProxySpec").finish_non_exhaustive()
    }
}

/// Leaves out the URLs, which may hold passwords.
impl fmt::Debug for ProxyStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProxyStatus").finish_non_exhaustive()
    }
}
