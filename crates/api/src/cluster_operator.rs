//! ClusterOperator: how one part of the cluster is doing, in the form that OpenShift's tools read.

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{Condition, crd};

/// There is nothing to set.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "ClusterOperator",
    shortname = "co",
    status = "ClusterOperatorStatus",
    doc = "How one part of the cluster is doing.",
    derive = "PartialEq"
)]
pub struct ClusterOperatorSpec {}

/// What the part says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterOperatorStatus {
    /// `Available`, `Progressing`, `Degraded` and `Upgradeable`.
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// The versions that are running. The entry `operator` stands for the whole.
    pub versions: Vec<OperandVersion>,
    /// What to look at when something is wrong.
    pub related_objects: Vec<RelatedObject>,
    /// Whatever else the part has to say.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crd::free_form")]
    pub extension: Option<serde_json::Value>,
}

/// The version of one program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OperandVersion {
    /// The program.
    pub name: String,
    /// Its version.
    pub version: String,
}

/// An object, or with an empty name every object of a resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RelatedObject {
    /// Its API group.
    pub group: String,
    /// Its resource, in the plural.
    pub resource: String,
    /// Its namespace, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

fn conditions(generator: &mut SchemaGenerator) -> Schema {
    let mut item = Condition::json_schema(generator);
    let required = ["lastTransitionTime", "status", "type"];
    item.insert("required".into(), required.as_slice().into());
    json_schema!({"type": "array", "items": item})
}
