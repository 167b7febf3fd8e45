//! FeatureGate: which optional features are on.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Named;

/// The features that the administrator asks for.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "FeatureGate",
    status = "FeatureGateStatus",
    doc = "Which optional features are on.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct FeatureGateSpec {
    /// A named set. Empty is the default one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["CustomNoUpgrade", "DevPreviewNoUpgrade", "TechPreviewNoUpgrade", ""]))]
    pub feature_set: Option<String>,
    /// The features of the set `CustomNoUpgrade`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_no_upgrade: Option<CustomFeatureGates>,
}

/// Features, one by one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomFeatureGates {
    /// Those to turn on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<Vec<String>>,
    /// Those to turn off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled: Option<Vec<String>>,
}

/// The features in effect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FeatureGateStatus {
    /// One entry for each release that the cluster knows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feature_gates: Option<Vec<VersionFeatureGates>>,
    /// The fields that millwright does not read.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// The features of one release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VersionFeatureGates {
    /// The release.
    pub version: String,
    /// Those that are on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<Vec<Named>>,
    /// Those that are off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled: Option<Vec<Named>>,
}
