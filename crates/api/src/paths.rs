//! Paths on a machine that several parts must agree on, such as a generated file and its disruption
//! policy. A change of one changes rendered names, and so reboots nodes.

/// The credentials for registries.
pub const PULL_SECRET: &str = "/var/lib/kubelet/config.json";
/// The certificates that a machine trusts beside its own.
pub const TRUST_BUNDLE: &str =
    "/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt";
/// The proxy's variables.
pub const PROXY: &str = "/etc/mco/proxy.env";
/// The CA of the kubelet's clients.
pub const KUBELET_CA: &str = "/etc/kubernetes/kubelet-ca.crt";
/// The directory with each registry's CA, at `<host>/ca.crt`.
pub const REGISTRY_CAS: &str = "/etc/docker/certs.d";
/// Which images CRI-O accepts.
pub const IMAGE_POLICY: &str = "/etc/containers/policy.json";
/// CRI-O's registries and mirrors.
pub const REGISTRIES: &str = "/etc/containers/registries.conf";
/// What stands in for [`REGISTRIES`] on a cluster with no base configs.
pub const REGISTRIES_DROP_IN: &str = "/etc/containers/registries.conf.d/99-millwright.conf";
/// The registries in which CRI-O looks for short names. It sorts after the drop-ins of packages.
pub const SEARCH_DROP_IN: &str = "/etc/containers/registries.conf.d/zz-millwright-search.conf";
/// The directory with containerd's settings for each registry, at `<host>/hosts.toml`.
pub const CONTAINERD_HOSTS: &str = "/etc/containerd/certs.d";
/// The kubelet's settings. kubeadm keeps the kubelet's kubeconfig here instead.
pub const KUBELET_CONFIG: &str = "/etc/kubernetes/kubelet.conf";
/// The whole config that a machine first booted with, as the config server had Ignition write it.
pub const FIRST_CONFIG: &str = "/etc/mcs-machine-config-content.json";
/// The operating system that a new machine is to run, until it does.
pub const FIRST_OS_CONFIG: &str = "/etc/ignition-machine-config-encapsulated.json";
/// The kubelet's kubeconfig, under the base configs as on OpenShift and EKS.
pub const KUBELET_KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";
/// While an administrator keeps a file here, the agent reports drift and does not repair it.
pub const NO_REPAIR: &str = "/etc/machine-config-daemon/no-repair";
/// With a namespace and `.json` after it, the policy by which CRI-O pulls for that namespace's pods.
pub const NAMESPACE_POLICIES: &str = "/etc/crio/policies/";
/// The registries whose images have their signatures attached.
pub const SIGSTORE_REGISTRIES: &str = "/etc/containers/registries.d/sigstore-registries.yaml";
/// A node reboots when its config gains this file, and not when it loses it.
pub const RESTART: &str = "/etc/millwright/restart";
