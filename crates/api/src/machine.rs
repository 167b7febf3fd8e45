//! The Machine API, `machine.openshift.io/v1beta1`: Machines, their sets and their health checks.
//!
//! The types hold exactly the fields of OpenShift's CRDs, so that either set of CRDs can serve them.

mod condition;
mod crd;
mod health_check;
pub mod keys;
mod object;
mod replacement;
mod set;
mod validate;

pub use self::condition::MachineCondition;
pub(crate) use self::crd::{health_checks, machine_sets, machines};
pub use self::health_check::{
    MachineHealthCheck, MachineHealthCheckSpec, MachineHealthCheckStatus, UnhealthyCondition,
};
pub use self::object::{
    LastOperation, LifecycleHook, LifecycleHooks, Machine, MachineSpec, MachineStatus, Metadata,
    ProviderSpec,
};
pub use self::replacement::Replacement;
pub use self::set::{DeletePolicy, MachineSet, MachineSetSpec, MachineSetStatus, MachineTemplate};
pub use self::validate::{HealthRules, SetSize, taint_fault, taint_value};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
