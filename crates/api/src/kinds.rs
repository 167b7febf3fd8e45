//! Every kind that millwright reads, watches or writes. This is the only list of them.
//!
//! A kind's group, version, name, plural and scope come from its type. Its row adds the rest.

use std::fmt;
use std::sync::LazyLock;

use k8s_openapi::api::{
    admissionregistration::v1 as admission, apps::v1 as apps, batch::v1 as batch,
    certificates::v1 as certificates, coordination::v1 as coordination, core::v1 as core,
    events::v1 as events, policy::v1 as policy, rbac::v1 as rbac, storage::v1 as storage,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Resource;
use kube::core::{ApiResource, ClusterResourceScope, NamespaceResourceScope};

use crate::change::NodeHistory;
use crate::image_policy::{ClusterImagePolicy, ImagePolicy};
use crate::node_config::NodeConfig;
use crate::pinned_images::PinnedImageSet;
use crate::rollout_policy::RolloutPolicy;
use crate::{config, crd, machine, release};

/// What the offline commands read a kind for. Each command names the topics that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// Which node is updated when.
    Rollout,
    /// What a pool runs, and what a change costs.
    Config,
    /// What configs are generated from.
    Setting,
    /// The Machine API.
    Machine,
    /// What only `doctor` reads: certificate requests, and the logs of nodes' failures.
    Join,
    /// What a drain would evict: the pods of every namespace.
    Drain,
    /// The pull secret, which only a render needs.
    PullSecret,
    /// Kinds with many objects, of which only some namespaces are read.
    Bulk,
}

/// A Rust type that has a row in the registry.
pub trait Registered: Resource<DynamicType = ()> {
    /// Its kind.
    const KIND: Kind;
}

/// Declares [`Kind`]. After its type, a row may give:
///
/// - `crd`: the function that builds the CRD that millwright ships;
/// - `topic`: what the offline commands read it for;
/// - `short`: kubectl's short name;
/// - `singleton`: the name of the one object that counts.
macro_rules! registry {
    ($($kind:ident($type:ty $(, crd: $crd:expr)? $(; $($field:ident: $value:expr),+)?),)*) => {
        /// A kind of object.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $(#[doc = concat!("`", stringify!($type), "`.")] $kind,)*
        }

        $(impl Registered for $type {
            const KIND: Kind = Kind::$kind;
        })*

        static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
            vec![$(Row { $($($field: Some($value),)+)? ..Row::of::<$type>() },)*]
        });

        impl Kind {
            /// Every kind. `kind as usize` is its index here.
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            /// Its CRD, if millwright ships one.
            // Not a field of `Row`, so that a program that makes no CRDs links no schemas.
            pub fn crd(self) -> Option<CustomResourceDefinition> {
                match self {
                    $($(Self::$kind => Some($crd()),)?)*
                    _ => None,
                }
            }
        }
    };
}

registry! {
    Node(core::Node; topic: Topic::Rollout, short: "no"),
    Pod(core::Pod; topic: Topic::Bulk, short: "po"),
    Secret(core::Secret; topic: Topic::Bulk),
    ConfigMap(core::ConfigMap; topic: Topic::Bulk, short: "cm"),
    CoreEvent(core::Event; topic: Topic::Bulk, short: "ev"),
    Event(events::Event),
    Namespace(core::Namespace),
    Service(core::Service),
    ServiceAccount(core::ServiceAccount),
    PersistentVolumeClaim(core::PersistentVolumeClaim),
    VolumeAttachment(storage::VolumeAttachment),
    PodDisruptionBudget(policy::PodDisruptionBudget; topic: Topic::Rollout, short: "pdb"),
    CertificateSigningRequest(certificates::CertificateSigningRequest; topic: Topic::Join, short: "csr"),
    Lease(coordination::Lease; topic: Topic::Bulk),
    Deployment(apps::Deployment),
    DaemonSet(apps::DaemonSet),
    Job(batch::Job),
    CronJob(batch::CronJob),
    Role(rbac::Role),
    RoleBinding(rbac::RoleBinding),
    ClusterRole(rbac::ClusterRole),
    ClusterRoleBinding(rbac::ClusterRoleBinding),
    MutatingWebhookConfiguration(admission::MutatingWebhookConfiguration),
    ValidatingWebhookConfiguration(admission::ValidatingWebhookConfiguration),
    ValidatingAdmissionPolicy(admission::ValidatingAdmissionPolicy),
    ValidatingAdmissionPolicyBinding(admission::ValidatingAdmissionPolicyBinding),
    CustomResourceDefinition(CustomResourceDefinition),

    MachineConfig(crate::MachineConfig, crd: crd::machine_configs; topic: Topic::Config, short: "mc"),
    MachineConfigPool(crate::MachineConfigPool, crd: crd::pools; topic: Topic::Rollout, short: "mcp"),
    MachineConfigNode(crate::MachineConfigNode, crd: crd::config_nodes; topic: Topic::Join),
    RolloutPolicy(RolloutPolicy, crd: crd::rollout_policies; topic: Topic::Rollout),
    NodeHistory(NodeHistory, crd: crd::node_histories),
    Machine(machine::Machine, crd: machine::machines; topic: Topic::Machine),
    MachineSet(machine::MachineSet, crd: machine::machine_sets; topic: Topic::Machine),
    MachineHealthCheck(machine::MachineHealthCheck, crd: machine::health_checks; topic: Topic::Machine, short: "mhc"),
    MachineConfiguration(crate::MachineConfiguration, crd: crd::plain::<crate::MachineConfiguration>; topic: Topic::Config, singleton: crate::MachineConfiguration::NAME),
    ControllerConfig(crate::ControllerConfig, crd: crd::controller_configs; topic: Topic::Setting, singleton: crate::ControllerConfig::NAME),
    APIServer(config::APIServer, crd: crd::plain::<config::APIServer>; topic: Topic::Setting, singleton: config::NAME),
    DNS(config::DNS, crd: crd::plain::<config::DNS>; topic: Topic::Setting, singleton: config::NAME),
    FeatureGate(config::FeatureGate, crd: crd::plain::<config::FeatureGate>; topic: Topic::Setting, singleton: config::NAME),
    Image(config::Image, crd: crd::plain::<config::Image>; topic: Topic::Setting, singleton: config::NAME),
    Infrastructure(crate::Infrastructure, crd: crd::plain::<crate::Infrastructure>; topic: Topic::Setting, singleton: config::NAME),
    Network(config::Network, crd: crd::networks; topic: Topic::Setting, singleton: config::NAME),
    NodeSetting(config::Node, crd: crd::plain::<config::Node>; topic: Topic::Setting, singleton: config::NAME),
    Proxy(config::Proxy, crd: crd::plain::<config::Proxy>; topic: Topic::Setting, singleton: config::NAME),
    NodeConfig(NodeConfig, crd: crd::node_configs; topic: Topic::Setting),
    KubeletConfig(crate::KubeletConfig, crd: crd::plain::<crate::KubeletConfig>; topic: Topic::Setting),
    ContainerRuntimeConfig(crate::ContainerRuntimeConfig, crd: crd::plain::<crate::ContainerRuntimeConfig>; topic: Topic::Setting, short: "ctrcfg"),
    ImageDigestMirrorSet(crate::ImageDigestMirrorSet, crd: crd::plain::<crate::ImageDigestMirrorSet>; topic: Topic::Setting, short: "idms"),
    ImageTagMirrorSet(crate::ImageTagMirrorSet, crd: crd::plain::<crate::ImageTagMirrorSet>; topic: Topic::Setting, short: "itms"),
    ImageContentSourcePolicy(crate::ImageContentSourcePolicy, crd: crd::source_policies; topic: Topic::Setting, short: "icsp"),
    ClusterImagePolicy(ClusterImagePolicy, crd: crd::plain::<ClusterImagePolicy>; topic: Topic::Setting),
    ImagePolicy(ImagePolicy, crd: crd::plain::<ImagePolicy>; topic: Topic::Setting),
    PinnedImageSet(PinnedImageSet, crd: crd::plain::<PinnedImageSet>; topic: Topic::Config),
    ClusterVersion(release::ClusterVersion; topic: Topic::Setting, singleton: "version"),
    OSImageStream(release::OSImageStream; topic: Topic::Setting, singleton: config::NAME),
    MachineOSConfig(release::MachineOSConfig; topic: Topic::Setting),
    ClusterOperator(crate::ClusterOperator, crd: crd::operators),
}

struct Row {
    resource: ApiResource,
    is_namespaced: bool,
    topic: Option<Topic>,
    short: Option<&'static str>,
    singleton: Option<&'static str>,
}

impl Row {
    fn of<K: Resource<DynamicType = (), Scope: Scope>>() -> Self {
        Self {
            resource: ApiResource::erase::<K>(&()),
            is_namespaced: K::Scope::IS_NAMESPACED,
            topic: None,
            short: None,
            singleton: None,
        }
    }
}

trait Scope {
    const IS_NAMESPACED: bool;
}

impl Scope for ClusterResourceScope {
    const IS_NAMESPACED: bool = false;
}

impl Scope for NamespaceResourceScope {
    const IS_NAMESPACED: bool = true;
}

impl Kind {
    /// Every kind.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied()
    }

    /// The kinds that the offline commands read. They open no object of another kind.
    pub fn inspected() -> impl Iterator<Item = Self> {
        Self::all().filter(|kind| kind.topic().is_some())
    }

    /// The kind of this API group and name.
    pub fn find(group: &str, name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name && kind.group() == group)
    }

    /// The [inspected](Self::inspected) kind that a user means by `mc`, `machineconfig` or
    /// `machineconfigs.<group>`.
    pub fn from_argument(argument: &str) -> Option<Self> {
        let (word, group) = argument.split_once('.').unwrap_or((argument, ""));
        Self::inspected().find(|kind| {
            let mut names = [kind.name(), kind.plural()].into_iter().chain(kind.short());
            names.any(|name| name.eq_ignore_ascii_case(word)) && kind.group().starts_with(group)
        })
    }

    fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// What an untyped client needs to make requests for it.
    pub fn resource(self) -> &'static ApiResource {
        &self.row().resource
    }

    /// Its API group, which is empty for the core group.
    pub fn group(self) -> &'static str {
        &self.resource().group
    }

    /// Its objects' `apiVersion`.
    pub fn api_version(self) -> &'static str {
        &self.resource().api_version
    }

    /// Its objects' `kind`. Two groups have a `Node`, and two an `Event`.
    pub fn name(self) -> &'static str {
        &self.resource().kind
    }

    /// Its name in URLs, in RBAC rules and in a must-gather's folders.
    pub fn plural(self) -> &'static str {
        &self.resource().plural
    }

    /// Its plural with its group, as kubectl prints it. This is also the name of its CRD.
    pub fn qualified_plural(self) -> String {
        match self.group() {
            "" => self.plural().into(),
            group => format!("{}.{group}", self.plural()),
        }
    }

    /// Whether its objects are in namespaces.
    pub fn is_namespaced(self) -> bool {
        self.row().is_namespaced
    }

    /// Whether a CRD defines it, so that a cluster may not serve it at all.
    pub fn is_custom(self) -> bool {
        self.group().contains('.') && !self.group().ends_with(".k8s.io")
    }

    /// Whether only OpenShift brings its CRD.
    pub fn is_openshifts(self) -> bool {
        matches!(
            self,
            Self::ClusterVersion | Self::OSImageStream | Self::MachineOSConfig
        )
    }

    /// What the offline commands read it for, if they do.
    pub fn topic(self) -> Option<Topic> {
        self.row().topic
    }

    /// The short name that the offline commands take for it.
    pub fn short(self) -> Option<&'static str> {
        self.row().short
    }

    /// The name of its one object that counts, if the others are ignored.
    pub fn singleton(self) -> Option<&'static str> {
        self.row().singleton
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_custom_kind_has_its_own_crd() {
        for kind in Kind::all() {
            let crd = kind.crd();
            assert_eq!(
                crd.is_some(),
                kind.is_custom() && !kind.is_openshifts(),
                "{kind:?}"
            );
            assert_eq!(Kind::find(kind.group(), kind.name()), Some(kind));
            if let Some(crd) = crd {
                assert_eq!(crd.metadata.name, Some(kind.qualified_plural()));
                assert_eq!(crd.spec.scope == "Namespaced", kind.is_namespaced());
            }
        }
    }

    #[test]
    fn an_argument_names_a_kind_as_it_does_for_kubectl() {
        for (argument, kind) in [
            ("mc", Some(Kind::MachineConfig)),
            ("MachineConfigPool", Some(Kind::MachineConfigPool)),
            ("nodes", Some(Kind::Node)),
            ("node.config", Some(Kind::NodeSetting)),
            ("machinesets.example.com", None),
            ("", None),
        ] {
            assert_eq!(Kind::from_argument(argument), kind, "{argument}");
        }
    }
}
