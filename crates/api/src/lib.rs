//! Resource types, their CRDs, and reading manifests.

mod condition;
pub mod config;
mod config_node;
mod controller_config;
mod crd;
pub mod history;
mod infrastructure;
pub mod keys;
pub mod machine;
mod machine_config;
mod machine_configuration;
pub mod manifest;
mod node_policy;

mod pool;
pub mod rollout_policy;
pub mod selector;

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
pub use machine_config::{MachineConfig, MachineConfigSpec, rendered_for};
pub use machine_configuration::{
    DisruptionPolicies, DisruptionPolicyStatus, FilePolicy, MachineConfiguration,
    MachineConfigurationSpec, MachineConfigurationStatus, PolicyAction, ServiceName, SshKeyPolicy,
    UnitPolicy,
};
pub use node_policy::{DriftPolicy, HealthCheck, NodePolicy};
pub use pool::{
    CertExpiry, MachineConfigPool, MachineConfigPoolSpec, MachineConfigPoolStatus,
    PoolConfiguration,
};
