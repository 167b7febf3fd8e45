//! Resource types, their CRDs, and reading manifests.

mod condition;
mod config_node;
mod crd;
mod infrastructure;
pub mod keys;
pub mod machine;
mod machine_config;
mod machine_configuration;
pub mod manifest;
mod node_policy;

mod pool;
pub mod selector;

pub use condition::Condition;
pub use config_node::{
    ConfigVersions, DesiredVersion, MachineConfigNode, MachineConfigNodeSpec,
    MachineConfigNodeStatus, Named,
};
pub use crd::crds;
pub use infrastructure::{Infrastructure, InfrastructureSpec, InfrastructureStatus};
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
