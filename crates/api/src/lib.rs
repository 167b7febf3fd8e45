//! Resource types, their CRDs, and reading manifests.

mod condition;
mod config_node;
mod crd;
mod infrastructure;
pub mod keys;
pub mod machine;
mod machine_config;
pub mod manifest;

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
pub use pool::{
    CertExpiry, MachineConfigPool, MachineConfigPoolSpec, MachineConfigPoolStatus,
    PoolConfiguration,
};
