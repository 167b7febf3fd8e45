//! A pod as a drain sees it.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use millwright_api::keys;
use millwright_api::kinds::Kind;
use millwright_api::selector::Selector;
use millwright_reconcile::{Cached, ObjectRef, Unreadable};

/// The parts of a pod that a drain reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID, so that an eviction cannot hit a successor of the same name.
    pub uid: String,
    /// The UID of its controller.
    pub owner: Option<String>,
    /// Whether a drain leaves it: a DaemonSet's pod, a static pod, one that has finished, or our
    /// own controller's, which may have nowhere else to run.
    pub stays: bool,
    /// When its grace period ends, if it is being deleted.
    pub ends: Option<Timestamp>,
    /// Why an update does not evict it, unless it stays anyway.
    pub hold: Option<Hold>,
    /// Its node, unless it has finished.
    pub(crate) runs_on: Option<String>,
    version: String,
    /// Its labels, if it has no controller, for a budget may then cover it.
    labels: BTreeMap<String, String>,
    pub(super) tier: Tier,
    /// The claims that it has mounted.
    pub(super) claims: Vec<Claim>,
    /// Whether it has a volume that may be attached to its node, with a claim or without.
    pub(super) may_attach: bool,
}

/// Why a pod holds the drain for an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Nothing would bring it back.
    NoController,
    /// Its annotation says so.
    NotSafeToEvict,
}

/// The order in which pods go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    #[default]
    Ordinary,
    ClusterCritical,
    NodeCritical,
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Pod {
    /// A pod with no controller that one of the budgets covers is taken to be looked after, as
    /// OpenShift's guard pods are by their operators.
    pub fn new(pod: &core::Pod, budgets: &[PodDisruptionBudget]) -> Self {
        let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
        let mut owners = pod.owner_references().iter();
        let owner = owners.find(|owner| owner.controller == Some(true));
        let part = pod.labels().get(keys::COMPONENT);
        let phase = pod
            .status
            .as_ref()
            .and_then(|status| status.phase.as_deref());
        let has_finished = matches!(phase, Some("Succeeded" | "Failed"));
        let stays = has_finished
            || pod
                .annotations()
                .contains_key("kubernetes.io/config.mirror")
            || owner.is_some_and(|owner| owner.kind == "DaemonSet")
            || (namespace == keys::NAMESPACE && part.is_some_and(|part| part == "controller"));
        let is_safe = pod.annotations().get(keys::SAFE_TO_EVICT);
        let hold = match is_safe.map(String::as_str) {
            _ if stays => None,
            Some("true") => None,
            Some("false") => Some(Hold::NotSafeToEvict),
            _ if owner.is_some() || budgets.iter().any(|budget| covers(budget, pod)) => None,
            _ => Some(Hold::NoController),
        };
        let spec = pod.spec.as_ref().filter(|_| !has_finished);
        let volumes = spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        let may_attach = volumes.clone().any(may_be_attached);
        let claims = volumes.filter_map(|volume| {
            let claim = volume.persistent_volume_claim.as_ref();
            let ephemeral = volume.ephemeral.as_ref();
            let name = claim
                .map(|claim| claim.claim_name.clone())
                .or(ephemeral.map(|_| format!("{name}-{}", volume.name)))?;
            let namespace = namespace.clone();
            Some(Claim { namespace, name })
        });
        Self {
            version: pod.resource_version().unwrap_or_default(),
            labels: match hold {
                Some(Hold::NoController) => pod.labels().clone(),
                _ => BTreeMap::new(),
            },
            claims: claims.collect(),
            runs_on: spec.and_then(|spec| spec.node_name.clone()),
            may_attach,
            tier: match spec.and_then(|spec| spec.priority_class_name.as_deref()) {
                Some("system-node-critical") => Tier::NodeCritical,
                Some("system-cluster-critical") => Tier::ClusterCritical,
                _ => Tier::Ordinary,
            },
            uid: pod.uid().unwrap_or_default(),
            owner: owner.map(|owner| owner.uid.clone()),
            ends: pod.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            namespace,
            name,
            stays,
            hold,
        }
    }

    /// A pod that does not decode is judged by its metadata alone.
    pub(super) fn unreadable(pod: &Unreadable) -> Self {
        Self::from(core::Pod {
            metadata: pod.metadata.clone(),
            ..core::Pod::default()
        })
    }

    pub(super) fn is_covered_by(&self, budget: &PodDisruptionBudget) -> bool {
        selects(budget, &self.labels)
    }

    /// This very pod, and not a successor of its name.
    pub(super) fn object_ref(&self) -> ObjectRef {
        ObjectRef {
            uid: self.uid.clone(),
            ..ObjectRef::named(Kind::Pod, Some(&self.namespace), &self.name)
        }
    }
}

impl From<core::Pod> for Pod {
    fn from(pod: core::Pod) -> Self {
        Self::new(&pod, &[])
    }
}

impl Cached for Pod {
    fn key(&self) -> String {
        self.to_string()
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn same(&self, other: &Self) -> bool {
        let version = self.version.clone();
        *self
            == Self {
                version,
                ..other.clone()
            }
    }
}

impl Claim {
    pub(super) fn object_ref(&self) -> ObjectRef {
        ObjectRef::named(
            Kind::PersistentVolumeClaim,
            Some(&self.namespace),
            &self.name,
        )
    }
}

fn may_be_attached(volume: &core::Volume) -> bool {
    volume.persistent_volume_claim.is_some()
        || volume.ephemeral.is_some()
        || volume.aws_elastic_block_store.is_some()
        || volume.azure_disk.is_some()
        || volume.cinder.is_some()
        || volume.fc.is_some()
        || volume.gce_persistent_disk.is_some()
        || volume.iscsi.is_some()
        || volume.rbd.is_some()
        || volume.vsphere_volume.is_some()
}

/// Whether the budget selects the pod. An empty selector selects all, and a missing one none.
pub fn covers(budget: &PodDisruptionBudget, pod: &core::Pod) -> bool {
    budget.metadata.namespace == pod.metadata.namespace && selects(budget, pod.labels())
}

fn selects(budget: &PodDisruptionBudget, labels: &BTreeMap<String, String>) -> bool {
    let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
    let selector = selector.and_then(|selector| Selector::new(Some(selector)).ok());
    selector.is_some_and(|selector| selector.is_empty() || selector.matches(labels))
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// What follows the pod's name in a sentence.
impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = keys::SAFE_TO_EVICT;
        match self {
            Self::NoController => write!(
                f,
                "has no controller to bring it back (delete it, or annotate it {key}=true)"
            ),
            Self::NotSafeToEvict => write!(f, "has the annotation {key}=false"),
        }
    }
}
