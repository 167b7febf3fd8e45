//! MachineConfigPool: the nodes that share one rendered config, and how far they are from it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    LabelSelector, LabelSelectorRequirement, Time,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::selector::Selector;
use crate::validation::{FieldError, IntOrPercent};
use crate::{Condition, Named, keys, pinned_images};

/// Which configs go to which nodes, and how fast.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "MachineConfigPool",
    shortname = "mcp",
    status = "MachineConfigPoolStatus",
    doc = "A set of nodes that share one rendered MachineConfig.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct MachineConfigPoolSpec {
    /// The MachineConfigs that are merged for this pool. An empty selector selects none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_config_selector: Option<LabelSelector>,
    /// The nodes of this pool. An empty selector selects none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<LabelSelector>,
    /// While true, no further node starts an update.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// How many nodes, or what percentage of them, may be out of service at once. At least one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
    /// The rendered config that the nodes are to reach. The controller sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration: Option<PoolConfiguration>,
    /// On OpenShift, the stream of the OSImageStream that the nodes run. By default worker's, or the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os_image_stream: Option<Named>,
    /// The PinnedImageSets that the pool selects. The controller sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinned_image_sets: Option<Vec<Named>>,
}

/// A rendered config, and what it was made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PoolConfiguration {
    /// The rendered MachineConfig.
    #[serde(flatten)]
    pub reference: ObjectReference,
    /// The MachineConfigs that were merged, in order.
    #[serde(default)]
    pub source: Vec<ObjectReference>,
}

/// How far the nodes are from the pool's target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineConfigPoolStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// The last rendered config that every node reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration: Option<PoolConfiguration>,
    /// Nodes in the pool.
    pub machine_count: i32,
    /// Nodes that have reached the target.
    pub updated_machine_count: i32,
    /// Nodes that have reached the target and are in service.
    pub ready_machine_count: i32,
    /// Nodes that are out of service or being updated.
    pub unavailable_machine_count: i32,
    /// Nodes whose update failed or is overdue.
    pub degraded_machine_count: i32,
    /// `Updated`, `Updating`, `NodeDegraded`, `RenderDegraded` and `Degraded`; and while they hold,
    /// `NodesExcluded` and `Unverified`.
    pub conditions: Vec<Condition>,
    /// When the certificates in the pool's config expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert_expirys: Option<Vec<CertExpiry>>,
    /// How many nodes have the pool's PinnedImageSets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool_synchronizers_status: Option<Vec<pinned_images::PoolStatus>>,
}

/// When one certificate expires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CertExpiry {
    /// The bundle that holds it.
    pub bundle: String,
    /// Its subject.
    pub subject: String,
    /// The end of its validity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry: Option<Time>,
}

impl MachineConfigPool {
    /// The pools that every cluster has.
    pub const BUILT_IN: [&str; 2] = ["master", "worker"];

    /// The pool and role of a node that has an etcd, and no other part of the control plane.
    pub const ARBITER: &str = "arbiter";

    /// How the names begin of the ClusterRoles and bindings that let nodes read their pool's configs.
    /// Those with just this name let every node read every config, until an upgrade is over.
    pub const GRANTS: &str = "millwright-configs";

    /// The labels of those.
    pub const GRANT_LABELS: [(&str, &str); 2] = [
        ("app.kubernetes.io/managed-by", "millwright"),
        (keys::COMPONENT, "config-readers"),
    ];

    /// The labels of Nodes that can run no agent. No pool takes them, whatever its selector.
    pub const UNMANAGEABLE: [(&str, &str); 4] = [
        ("kubernetes.io/os", "windows"),
        // https://docs.aws.amazon.com/eks/latest/userguide/fargate.html: no DaemonSets.
        ("eks.amazonaws.com/compute-type", "fargate"),
        // https://docs.aws.amazon.com/eks/latest/userguide/automode.html: a read-only root.
        ("eks.amazonaws.com/compute-type", "auto"),
        // https://github.com/virtual-kubelet/virtual-kubelet/blob/1d37e931c4bc0107b841df868a8e80e3395bcc7b/node/nodeutil/controller.go
        ("type", "virtual-kubelet"),
    ];

    /// Whether a Node with these labels can be in a pool.
    pub fn can_manage(labels: &BTreeMap<String, String>) -> bool {
        let has =
            |(key, value): &(&str, &str)| labels.get(*key).is_some_and(|label| label == value);
        !Self::UNMANAGEABLE.iter().any(has)
    }

    /// The pool of this name where nobody has defined it. `master`, `worker` and `arbiter` take their own
    /// role; any other takes `worker` and its own.
    pub fn built_in(name: &str) -> Self {
        let labelled = |key: String, value: &str| LabelSelector {
            match_labels: Some([(key, value.to_owned())].into()),
            match_expressions: None,
        };
        let mut pool = Self::new(name, MachineConfigPoolSpec::default());
        pool.spec.node_selector = Some(labelled(keys::node_role(name), ""));
        if !Self::BUILT_IN.contains(&name) && name != Self::ARBITER {
            pool.spec.machine_config_selector = Some(LabelSelector {
                match_labels: None,
                match_expressions: Some(vec![LabelSelectorRequirement {
                    key: keys::ROLE.into(),
                    operator: "In".into(),
                    values: Some(vec!["worker".into(), name.into()]),
                }]),
            });
            return pool;
        }
        pool.spec.machine_config_selector = Some(labelled(keys::ROLE.into(), name));
        let mut labels = vec![
            keys::BUILT_IN.to_owned(),
            format!("pools.operator.machineconfiguration.openshift.io/{name}"),
        ];
        if name == "master" {
            labels.push("operator.machineconfiguration.openshift.io/required-for-upgrade".into());
        }
        pool.labels_mut()
            .extend(labels.into_iter().map(|key| (key, String::new())));
        pool
    }

    /// Like [`built_in`](Self::built_in), for the roles that clusters have outside OpenShift.
    /// `master` takes the role `control-plane`, whatever its value, and `worker` every node that is
    /// not of the control plane.
    pub fn for_every_node(name: &str) -> Self {
        let (operator, roles) = match name {
            "master" => ("Exists", &["control-plane"][..]),
            "worker" => ("DoesNotExist", &["control-plane", "master"][..]),
            _ => return Self::built_in(name),
        };
        let term = |role: &&str| LabelSelectorRequirement {
            key: keys::node_role(role),
            operator: operator.into(),
            values: None,
        };
        let mut pool = Self::built_in(name);
        pool.spec.node_selector = Some(LabelSelector {
            match_labels: None,
            match_expressions: Some(roles.iter().map(term).collect()),
        });
        pool
    }

    /// Every field that is wrong.
    pub fn validate(&self) -> Result<(), Vec<FieldError>> {
        let errors = [
            self.config_selector().err(),
            self.node_selector().err(),
            self.max_unavailable().err(),
        ];
        let errors = Vec::from_iter(errors.into_iter().flatten());
        errors.is_empty().then_some(()).ok_or(errors)
    }

    /// `spec.machineConfigSelector`.
    pub fn config_selector(&self) -> Result<Selector, FieldError> {
        let selector = self.spec.machine_config_selector.as_ref();
        checked_selector(selector, "spec.machineConfigSelector")
    }

    /// `spec.nodeSelector`.
    pub fn node_selector(&self) -> Result<Selector, FieldError> {
        checked_selector(self.spec.node_selector.as_ref(), "spec.nodeSelector")
    }

    /// `spec.maxUnavailable`, which is 1 if it is unset.
    pub fn max_unavailable(&self) -> Result<IntOrPercent, FieldError> {
        let Some(value) = &self.spec.max_unavailable else {
            return Ok(IntOrPercent::Int(1));
        };
        IntOrPercent::parse(value).ok_or_else(|| {
            let message = format!(
                "is {}; it must be a whole number without quotes, or a percentage such as \"10%\"",
                serde_json::json!(value)
            );
            FieldError::invalid("spec.maxUnavailable", message)
        })
    }

    /// The name of the rendered config that the nodes are to reach.
    pub fn target(&self) -> Option<&str> {
        self.spec.configuration.as_ref()?.name()
    }

    /// The name of the last rendered config that every node reached.
    pub fn reached(&self) -> Option<&str> {
        self.status.as_ref()?.configuration.as_ref()?.name()
    }

    /// Whether an undo holds it on an earlier config.
    pub fn is_pinned(&self) -> bool {
        self.annotations().contains_key(keys::PIN)
    }

    /// The condition of this type.
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        Condition::find(&self.status.as_ref()?.conditions, type_)
    }
}

fn checked_selector(selector: Option<&LabelSelector>, field: &str) -> Result<Selector, FieldError> {
    Selector::new(selector)
        .map_err(|error| FieldError::new("invalid-selector", field, error.to_string()))
}

impl PoolConfiguration {
    /// Refers to a rendered config and its sources, by their names.
    pub fn new(name: &str, sources: &[String]) -> Self {
        let named = |name: &str| ObjectReference {
            name: Some(name.into()),
            ..Default::default()
        };
        let source = |name: &String| ObjectReference {
            api_version: Some("machineconfiguration.openshift.io/v1".into()),
            kind: Some("MachineConfig".into()),
            ..named(name)
        };
        Self {
            reference: named(name),
            source: sources.iter().map(source).collect(),
        }
    }

    fn name(&self) -> Option<&str> {
        self.reference
            .name
            .as_deref()
            .filter(|name| !name.is_empty())
    }
}
