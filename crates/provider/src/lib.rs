//! What a cloud must do for us. A provider holds no lifecycle logic and never calls Kubernetes.
//!
//! # The contract
//!
//! - Any call may be dropped half way, repeated, or made beside others. The controller retries,
//!   with back-off and jitter, so a provider need not.
//! - A token launches at most one instance, and its tags are on it from its first moment.
//! - An answer is complete or an error: every page is read. A new instance may take up to five
//!   minutes to show in answers, and a terminated one may show for a while or not at all.
//! - Terminating, detaching and releasing what is already gone succeeds.
//! - A released instance runs on, with all its tags but our two.
//!
//! # The calls that the controller makes
//!
//! For each Machine: one `launch`, one `attach` once it runs, and one `detach` and `terminate`.
//! For each account: `find` by cluster, every few seconds while an instance is starting or ending
//! and every two minutes at rest, followed by one `find` by IDs if Machines name instances that the
//! first did not return. `attach` is repeated after a restart and when the spec, the instance or the
//! Infrastructure changes, so it must make no call when it has nothing to do. Lookups of images,
//! subnets and the like are the provider's to cache. `retirements` is called every ten minutes for
//! each account in which a Machine has a Node.

#[cfg(feature = "contract")]
pub mod contract;
mod error;
mod fallback;
mod instance;
mod registration;
mod spec;

use millwright_api::machine::Machine;
pub use millwright_api::validation::FieldError;

pub use self::error::{Error, Reason};
pub use self::fallback::{Choice, choices};
pub use self::instance::{
    Access, Account, CLUSTER_TAG, Capacity, ClusterSettings, Instance, Launch, MACHINE_TAG, Query,
    Retirement, Sensitive, State,
};
pub use self::registration::{Registration, Rule};
pub use self::spec::{Context, DEFAULT_USER_DATA, ProviderSpec, combine, other_user_data};

/// The half of a provider that calls the cloud. The methods can be written as `async fn`.
pub trait Provider: Send + Sync + 'static {
    /// The other half, which reads Machines.
    const SPEC: &'static dyn ProviderSpec;

    /// Launches one instance, or returns the one that the token has launched before.
    ///
    /// If the cloud says that the token is spent but not on what, that is [`Reason::TokenSpent`]:
    /// the controller then finds the instance by its token, or takes a new token once none
    /// has shown.
    fn launch(
        &self,
        access: &Access,
        launch: &Launch,
    ) -> impl Future<Output = Result<Instance, Error>> + Send;

    /// Every instance that the query matches, in any state and any order, in as few calls as can be.
    fn find(
        &self,
        access: &Access,
        query: &Query,
    ) -> impl Future<Output = Result<Vec<Instance>, Error>> + Send;

    /// Begins to terminate the instance with this ID.
    fn terminate(
        &self,
        access: &Access,
        id: &str,
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// Takes [`CLUSTER_TAG`] and [`MACHINE_TAG`] off the instance with this ID, and leaves it running.
    fn release(&self, access: &Access, id: &str) -> impl Future<Output = Result<(), Error>> + Send;

    /// Applies what a running instance lacks of its spec: load balancers, and tags.
    fn attach(
        &self,
        access: &Access,
        machine: &Machine,
        instance: &Instance,
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// Takes an instance out of its load balancers. If it is gone already, only its ID, state and
    /// addresses are known.
    fn detach(
        &self,
        access: &Access,
        machine: &Machine,
        instance: &Instance,
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// The size of the instance that this Machine would get, if the provider can tell.
    fn capacity(
        &self,
        access: &Access,
        machine: &Machine,
    ) -> impl Future<Output = Result<Option<Capacity>, Error>> + Send;

    /// The stops and terminations that the cloud has scheduled in this account, and that are still
    /// to come. They may be of anybody's instances.
    fn retirements(
        &self,
        _access: &Access,
    ) -> impl Future<Output = Result<Vec<Retirement>, Error>> + Send {
        async { Ok(Vec::new()) }
    }
}
