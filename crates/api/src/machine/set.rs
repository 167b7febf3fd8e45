//! MachineSet: a number of Machines made from one template.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::ObjectMeta;
use kube::{CustomResource, Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Machine, MachineCondition, MachineSpec, Metadata, is_default, keys};

/// How many Machines, and of what sort.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machine.openshift.io",
    version = "v1beta1",
    kind = "MachineSet",
    namespaced,
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.labelSelector"
    ),
    status = "MachineSetStatus",
    doc = "A number of Machines made from one template.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSetSpec {
    /// How many Machines there are to be. One if it is absent.
    #[serde(skip_serializing_if = "is_default")]
    pub replicas: Option<i32>,
    /// How long a Node must have been Ready for its Machine to count as available.
    #[serde(skip_serializing_if = "is_default")]
    pub min_ready_seconds: i32,
    /// Which Machines go when there are too many.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "DeletePolicy::schema")]
    pub delete_policy: Option<DeletePolicy>,
    /// The Machines of this set. It must match the labels of the template.
    #[serde(skip_serializing_if = "is_default")]
    pub selector: LabelSelector,
    /// What new Machines are made from.
    #[serde(skip_serializing_if = "is_default")]
    pub template: MachineTemplate,
}

/// Which Machines go first, after those that are marked for it or have failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeletePolicy {
    /// Those without a Node, then those whose Node is not Ready, then any.
    #[default]
    Random,
    /// The youngest.
    Newest,
    /// The oldest.
    Oldest,
}

impl DeletePolicy {
    fn schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "enum": [Self::Random, Self::Newest, Self::Oldest]})
    }
}

/// What new Machines are made from. A change to it leaves existing Machines alone, unless the set has
/// the annotation `millwright.dev/replace`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineTemplate {
    /// Labels and annotations for each Machine.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Metadata,
    /// The spec of each Machine.
    #[serde(skip_serializing_if = "is_default")]
    pub spec: MachineSpec,
}

/// How many Machines there are, and how far they have come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSetStatus {
    /// Machines that are not being deleted.
    pub replicas: i32,
    /// Those with every label of the template.
    #[serde(skip_serializing_if = "is_default")]
    pub fully_labeled_replicas: i32,
    /// Those whose Node is Ready.
    #[serde(skip_serializing_if = "is_default")]
    pub ready_replicas: i32,
    /// Those whose Node has been Ready for `minReadySeconds`.
    #[serde(skip_serializing_if = "is_default")]
    pub available_replicas: i32,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The selector, as text. Older CRDs of OpenShift do not store it.
    #[serde(skip_serializing_if = "is_default")]
    pub label_selector: String,
    /// What holds, what is awaited, and since when.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<MachineCondition>,
    /// What keeps the set from its size, as one word for programs.
    #[serde(skip_serializing_if = "is_default")]
    pub error_reason: Option<String>,
    /// What keeps the set from its size, for people.
    #[serde(skip_serializing_if = "is_default")]
    pub error_message: Option<String>,
}

impl MachineSet {
    /// A new Machine of this set, which the API server is to name.
    pub fn machine(&self) -> Machine {
        let MachineTemplate { mut metadata, spec } = self.spec.template.clone();
        metadata
            .annotations
            .insert(keys::TEMPLATE_HASH.into(), self.template_hash());
        let owner = self.controller_owner_ref(&()).map(|mut owner| {
            owner.block_owner_deletion = Some(true);
            vec![owner]
        });
        Machine {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", self.name_any())),
                namespace: self.namespace(),
                labels: Some(metadata.labels),
                annotations: Some(metadata.annotations),
                owner_references: owner,
                ..Default::default()
            },
            // One instance cannot belong to every Machine of a set.
            spec: MachineSpec {
                provider_id: None,
                ..spec
            },
            status: None,
        }
    }
}
