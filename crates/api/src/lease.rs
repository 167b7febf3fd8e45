//! The Leases by which millwright elects its leaders, and those of OpenShift that it gives way to.

/// Where millwright's leases are. Every cluster has it, so every copy of a program meets there.
pub const NAMESPACE: &str = "kube-system";
/// The lease of `millwright controller`.
pub const CONTROLLER: &str = "millwright-controller";

/// Annotation on our leases: which work the holder leaves to OpenShift, and why.
pub const STANDING_BY: &str = "millwright.dev/standing-by";
/// Annotation on our leases: `v1`, the holder's host name, boot ID, PID namespace and process ID.
pub const PROCESS: &str = "millwright.dev/process";

/// Work that one process does at a time. If OpenShift does it too, only one of us may.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// One word, for a metric's label.
    pub name: &'static str,
    /// What it looks after, for people.
    pub objects: &'static str,
    /// The namespace of OpenShift's leases for it.
    pub namespace: &'static str,
    /// Their names.
    pub leases: &'static [&'static str],
}

/// Generating, rendering and rolling out.
pub const CONFIGS: Work = Work {
    name: "configs",
    objects: "pools and configs",
    namespace: "openshift-machine-config-operator",
    leases: &["machine-config-controller", "machine-config"],
};

/// MachineSets, health checks, links to Nodes and their certificates.
pub const MACHINE_API: Work = Work {
    name: "fleet",
    objects: "MachineSets, health checks and CSRs",
    namespace: "openshift-machine-api",
    leases: &[
        "cluster-api-provider-machineset-leader",
        "cluster-api-provider-healthcheck-leader",
        "cluster-api-provider-nodelink-leader",
        // On the platforms None and External it runs no controller, and still writes its ClusterOperator.
        "machine-api-operator",
    ],
};

/// What millwright's own parts need, whoever rolls out the configs.
pub const ACCESS: Work = Work {
    name: "access",
    objects: "nodes' rights, certificates and tokens",
    namespace: NAMESPACE,
    leases: &[],
};
