//! How a provider's program is installed and elected.

use millwright_api::lease::Work;

use crate::ProviderSpec;

/// A provider that millwright ships: one row of the registry.
#[derive(Debug)]
pub struct Registration {
    /// The value of `install --provider`.
    pub name: &'static str,
    /// Its rules for Machines.
    pub spec: &'static dyn ProviderSpec,
    /// `millwright-NAME`: its program in `/usr/bin`, and also its lease, Deployment and roles.
    pub binary: &'static str,
    /// Whether `install` runs it in pods. If not, `install` gives it an account and roles, and the
    /// administrator runs it.
    pub runs_in_pods: bool,
    /// What its leader does, and the leases of OpenShift's provider that it gives way to.
    pub work: Work,
    /// What it may do in the cluster, beyond what every provider may.
    pub extra_rules: &'static [Rule],
    /// The environment that keeps it from using its node's identity, unless that is allowed.
    pub env_without_ambient_credentials: &'static [(&'static str, &'static str)],
    /// The arguments with which its program watches for a spot instance's notice of termination, if
    /// it can. It then runs on every interruptible Node, whose name is in `NODE_NAME`.
    pub termination_handler: Option<&'static [&'static str]>,
}

/// A rule of a ClusterRole.
#[derive(Debug)]
pub struct Rule {
    /// The API group.
    pub group: &'static str,
    /// The resources, with spaces between them.
    pub resources: &'static str,
    /// The verbs, with spaces between them.
    pub verbs: &'static str,
}
