//! What a cluster is made of. The defaults give all of millwright, and print nothing.

use std::path::PathBuf;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

/// The kind of a cluster's nodes, and how many it starts with: `worker-0` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nodes {
    /// Containers that boot systemd from ostree, and run Ignition, a kubelet and pods. Needs root.
    Real(usize),
    /// A folder and an agent for each node, with a stand-in for the kubelet.
    Light(usize),
}

/// How to start a [`Cluster`](crate::Cluster).
#[derive(Clone, Debug)]
pub struct Options {
    /// The `millwright` binary, which supplies the supervisor, controller, server and agent.
    pub binary: PathBuf,
    /// The folder for the cluster's state, removed with it. Without one, a temporary folder is made.
    pub dir: Option<PathBuf>,
    /// The nodes.
    pub nodes: Nodes,
    /// With real nodes: kubeadm makes the cluster, with so many control plane nodes. `controller` then
    /// says whether to run `millwright install`, and the other parts are not chosen here.
    pub kubeadm: Option<u8>,
    /// Whether the nodes come from the MachineSet `worker`, through the local provider and
    /// millwright's approval of their CSRs. If not, they are launched directly, which is quicker.
    pub machine_set: bool,
    /// Whether a cluster with real nodes begins with an Infrastructure and its other settings. If
    /// not, bring your own before launching a node, which has no kubelet unit without them.
    pub settings: bool,
    /// The CRDs to install.
    pub crds: Vec<CustomResourceDefinition>,
    /// Whether to run Kubernetes' controller manager and scheduler. Pods and real nodes need them.
    pub kube_controllers: bool,
    /// Whether to run `millwright controller`.
    pub controller: bool,
    /// More arguments for `millwright controller`.
    pub controller_args: Vec<String>,
    /// Whether to run `millwright server`. Real nodes get their kubelet's and agent's units from it.
    pub server: bool,
    /// Whether to show progress on standard error.
    pub progress: bool,
    /// Whether to ask, on a terminal, before installing system packages.
    pub ask: bool,
}

impl Options {
    /// A whole cluster with these nodes.
    pub fn new(binary: impl Into<PathBuf>, nodes: Nodes) -> Self {
        Self {
            binary: binary.into(),
            dir: None,
            nodes,
            kubeadm: None,
            machine_set: false,
            settings: true,
            crds: millwright_api::crds(),
            kube_controllers: true,
            controller: true,
            controller_args: Vec::new(),
            server: true,
            progress: false,
            ask: true,
        }
    }

    /// Only etcd and the API server, with millwright's CRDs.
    pub fn api_server(binary: impl Into<PathBuf>) -> Self {
        Self {
            kube_controllers: false,
            controller: false,
            server: false,
            ..Self::new(binary, Nodes::Light(0))
        }
    }
}
