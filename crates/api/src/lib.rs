//! Resource types, their CRDs and their validators.

mod annotations;
pub mod change;
pub mod check;
mod cluster_operator;
mod condition;
pub mod config;
mod config_node;
mod controller_config;
mod crd;
pub mod gate;
pub mod history;
pub mod image_policy;
mod infrastructure;
pub mod keys;
pub mod kinds;
mod kubelet_config;
pub mod lease;
pub mod machine;
mod machine_config;
mod machine_configuration;
mod mirror_set;
mod node_certificates;
pub mod node_config;
pub mod node_info;
mod node_policy;
pub mod packages;
pub mod paths;
pub mod pinned_images;
mod pool;
pub mod release;
pub mod resolution;
pub mod rollout_policy;
mod runtime_config;
pub mod selector;
pub mod stored;
pub mod targets;
pub mod text;
pub mod validation;

pub use annotations::{DrainRequest, NodeState};
pub use cluster_operator::{
    ClusterOperator, ClusterOperatorSpec, ClusterOperatorStatus, OperandVersion, RelatedObject,
};
pub use condition::Condition;
pub use config_node::{
    ConfigVersions, DesiredVersion, MachineConfigNode, MachineConfigNodeSpec,
    MachineConfigNodeStatus, Named,
};
pub use controller_config::{
    ControllerCertificate, ControllerConfig, ControllerConfigSpec, ControllerConfigStatus,
    RegistryBundle,
};
pub use crd::crds;
pub use infrastructure::{
    AwsPlatformStatus, AwsResourceTag, AwsServiceEndpoint, Infrastructure, InfrastructureSpec,
    InfrastructureStatus, PlatformStatus,
};
pub use kubelet_config::{KubeletConfig, KubeletConfigSpec, SettingStatus};
pub use machine_config::{MachineConfig, MachineConfigSpec, rendered_for};
pub use machine_configuration::{
    DisruptionPolicies, DisruptionPolicyStatus, FilePolicy, MachineConfiguration,
    MachineConfigurationSpec, MachineConfigurationStatus, PolicyAction, ServiceName, SshKeyPolicy,
    UnitPolicy,
};
pub use mirror_set::{
    ImageContentSourcePolicy, ImageContentSourcePolicySpec, ImageDigestMirrorSet,
    ImageDigestMirrorSetSpec, ImageTagMirrorSet, ImageTagMirrorSetSpec, MirrorSetStatus,
    MirrorSourcePolicy, Mirrors, RepositoryMirrors,
};
pub use node_policy::{DriftPolicy, HealthCheck, NodePolicy};
pub use pool::{
    CertExpiry, MachineConfigPool, MachineConfigPoolSpec, MachineConfigPoolStatus,
    PoolConfiguration,
};
pub use runtime_config::{ContainerRuntimeConfig, ContainerRuntimeConfigSpec, RuntimeSettings};
