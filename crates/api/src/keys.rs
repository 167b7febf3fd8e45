//! The labels, annotations and taints that millwright reads or writes.
//!
//! Those under `machineconfiguration.openshift.io/` mean exactly what they mean to OpenShift:
//! <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/pkg/daemon/constants/constants.go>

/// Label that ties a MachineConfig to the pools that select its role.
pub const ROLE: &str = "machineconfiguration.openshift.io/role";
/// Label on the `master` and `worker` pools.
pub const BUILT_IN: &str = "machineconfiguration.openshift.io/mco-built-in";
/// Annotation on a MachineConfig that a controller made.
pub const GENERATED_BY: &str = "machineconfiguration.openshift.io/generated-by-controller-version";
/// Annotation on a rendered MachineConfig, and on a Node that booted from it: its inputs' digests.
pub const INPUTS: &str = "millwright.dev/inputs";
/// Annotation on a generated MachineConfig: the objects that went into it, with commas between.
pub const SOURCES: &str = "millwright.dev/sources";
/// Annotation or label on a MachineConfig: if `true`, what it holds waits for no maintenance window.
pub const URGENT: &str = "millwright.dev/urgent";
/// Annotation on the Infrastructure or the ControllerConfig: `crio` or `containerd`.
pub const CONTAINER_RUNTIME: &str = "millwright.dev/container-runtime";
/// Annotation on the ControllerConfig: the inputs that it follows, and whose deletion it follows too.
pub const DERIVED_FROM: &str = "millwright.dev/derived-from";

/// Node annotation: the config that the node last finished updating to. The agent writes it.
pub const CURRENT_CONFIG: &str = "machineconfiguration.openshift.io/currentConfig";
/// Node annotation: the config that the node is to run. The controller writes it.
pub const DESIRED_CONFIG: &str = "machineconfiguration.openshift.io/desiredConfig";
/// Node annotation: `<config> <digest>`, the effect that the controller means by that config. On a
/// pool it is the same for a target that is not named after its effect.
pub const CONFIG_DIGEST: &str = "millwright.dev/config-digest";
/// Node annotation: `Done`, `Working`, `Degraded` or `Unreconcilable`. The agent writes it.
pub const STATE: &str = "machineconfiguration.openshift.io/state";
/// Node annotation: why the update failed, or empty. The agent writes it.
pub const REASON: &str = "machineconfiguration.openshift.io/reason";
/// Node annotation: `drain-<config>` or `uncordon-<config>`. The agent writes it.
pub const DESIRED_DRAIN: &str = "machineconfiguration.openshift.io/desiredDrain";
/// Node annotation: the last drain request that was carried out. The controller writes it.
pub const LAST_APPLIED_DRAIN: &str = "machineconfiguration.openshift.io/lastAppliedDrain";
/// Node annotation: `Rebooting`, or empty. The agent writes it.
pub const POST_CONFIG_ACTION: &str = "machineconfiguration.openshift.io/post-config-action";
/// Node annotation: the Infrastructure's control plane topology. The controller writes it.
pub const TOPOLOGY: &str = "machineconfiguration.openshift.io/controlPlaneTopology";
/// Node annotation during a drain: `ours` or `foreign`, for who cordoned the node.
pub const CORDON: &str = "millwright.dev/cordon";
/// The value of [`CORDON`] for a cordon that a drain has set, and will lift.
pub const OUR_CORDON: &str = "ours";
/// Node annotation during an update: when its present step began. Deadlines count from it.
pub const STEP_STARTED: &str = "millwright.dev/step-started";
/// Node annotation: the pool's [`NodePolicy`](crate::NodePolicy) as JSON. The controller writes it.
pub const NODE_POLICY: &str = "millwright.dev/node-policy";
/// Node annotation: a value that the agent has not seen makes it try a rolled-back config again.
pub const RETRY: &str = "millwright.dev/retry";
/// Node annotation: the config that the node is `Degraded` for having rolled back from.
pub const ROLLED_BACK_FROM: &str = "millwright.dev/rolled-back-from";
/// Node annotation: `<config> <time>`, when it took that config in good health. A failure soon
/// afterwards counts against the config. The controller writes it.
pub const CONFIG_TAKEN: &str = "millwright.dev/config-taken";
/// Node annotation: the config that it is a canary for, until the soak ends. The controller writes it.
pub const CANARY: &str = "millwright.dev/canary";
/// Node annotation: which managed paths differ from the config, and why they stay so. The agent
/// writes it.
pub const DRIFT: &str = "millwright.dev/drift";
/// Node annotation: the target for which this node's drain was given up, so that it goes last.
pub const SKIPPED: &str = "millwright.dev/skipped";
/// Node annotation: it stays on its config. People write it, with a reason or `true`.
pub const HOLD: &str = "millwright.dev/hold";
/// Node annotation: it is drained and left alone. People write it, with a reason or `true`.
pub const MAINTENANCE: &str = "millwright.dev/maintenance";
/// Node annotation: `Draining`, `Drained` or `Cordoned`, from its cordon for a maintenance until it
/// serves again. The controller writes it.
pub const MAINTENANCE_STATE: &str = "millwright.dev/maintenance-state";
/// Node annotation: since when it is held or in maintenance. The controller writes it.
pub const EXCLUDED_SINCE: &str = "millwright.dev/excluded-since";
/// Node annotation: a number. Each new one makes the agent check its node at once.
pub const VERIFY: &str = "millwright.dev/verify";
/// Annotation on a node's Lease: its agent's last [`Check`](crate::check::Check).
pub const CHECK: &str = "millwright.dev/check";
/// Annotation on a NodeHistory: when its Node was found to be gone. The controller writes it.
pub const NODE_DELETED: &str = "millwright.dev/node-deleted";
/// Node annotation: the machine has the API server's static pod. The agent writes it with its first
/// report.
pub const CONTROL_PLANE_PODS: &str = "millwright.dev/control-plane-pods";
/// Node annotation: which of those pods is not ready, and since when. The agent writes it.
pub const CONTROL_PLANE_UNREADY: &str = "millwright.dev/control-plane-unready";
/// Node annotation: its [`NodeInfo`](crate::node_info::NodeInfo). The agent writes it, and keeps it
/// with its own copy of a config.
pub const NODE_INFO: &str = "millwright.dev/node-info";
/// The Node annotations that keep the cluster autoscaler and Karpenter from removing it.
pub const NO_SCALE_DOWN: [&str; 2] = [
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
];
/// Node annotation: which of those the controller has set, and will remove, with commas between.
pub const SCALE_DOWN_HELD: &str = "millwright.dev/scale-down-held";
/// Annotation on a Node with no Machine: the names and addresses, with commas between, that its
/// serving certificate may have. The controller writes it once, and an administrator may.
pub const SERVING_NAMES: &str = "millwright.dev/serving-names";
/// Annotation on a control plane Node: how many there were before a Machine's deletion took one.
pub const CONTROL_PLANE_SIZE: &str = "millwright.dev/control-plane-size";
/// Pod annotation: `true` or `false`, for whether a rollout may evict it.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// Annotation on a rendered config that is kept for its nodes after its pool has gone.
pub const ORPHAN: &str = "millwright.dev/orphan";

/// Pool annotation: its latest targets. See [`history`](crate::history).
pub const HISTORY: &str = "millwright.dev/history";
/// Pool annotation: its [`PoolHistory`](crate::change::PoolHistory).
pub const CHANGES: &str = "millwright.dev/changes";
/// Pool annotation: the [`Pin`](crate::history::Pin) that an undo has set.
pub const PIN: &str = "millwright.dev/pin";
/// Pool annotation: its proven and its failed [`Targets`](crate::targets::Targets).
pub const TARGETS: &str = "millwright.dev/targets";
/// Pool annotation: the nodes that may hold one of its slots, whatever becomes of their Nodes.
pub const SLOTS: &str = "millwright.dev/slots";
/// Pool annotation: `<config> <time>`, since when the canaries have run that config. Several have
/// commas between them.
pub const SOAK_STARTED: &str = "millwright.dev/soak-started";
/// Pool annotation: the settings and configs that its target was made from.
pub const MADE_FROM: &str = "millwright.dev/made-from";
/// Pool annotation: the settings that went into each config that stands in for a generated one.
pub const ADOPTED: &str = "millwright.dev/adopted";
/// Pool annotation that says that a removal is meant. It lists, with commas between, the target
/// that the pool may leave and the UIDs of deleted pools whose nodes may move. People write it.
pub const CONFIRM_REMOVAL: &str = "millwright.dev/confirm-removal";
/// On a generated config: the Secrets that its files come from, with commas between them.
pub const SECRETS: &str = "millwright.dev/secrets";
/// On a node's own copy of a config, and never in the API: what the node has filled in.
pub const FILLED_IN: &str = "millwright.dev/filled-in";

/// The namespace that millwright is installed in.
pub const NAMESPACE: &str = "millwright-system";
/// Label on an installed pod: which part it is, such as `controller`.
pub const COMPONENT: &str = "app.kubernetes.io/component";

/// Taint that steers new pods away from nodes whose update is still to come.
pub const UPDATE_TAINT: &str = "UpdateInProgress";
/// Node label that orders a rollout.
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// The node label that stands for a role.
pub fn node_role(role: &str) -> String {
    format!("node-role.kubernetes.io/{role}")
}

/// On a ControllerConfig, a rendered config and a pool: the OpenShift release that it is of.
pub const RELEASE: &str = "machineconfiguration.openshift.io/release-image-version";
/// On a MachineConfig of a release that millwright keeps, from that release's templates.
pub const FROM_TEMPLATES: &str = "millwright.dev/from-templates";
/// On a MachineSet: its AMI, which was a release's boot image and so may be replaced by the next.
pub const BOOT_IMAGE: &str = "millwright.dev/boot-image";
/// On a Node: the PinnedImageSets that it is to have.
pub const PINNED_SETS: &str = "millwright.dev/pinned-image-sets";
/// On a Node: what its agent has made of those.
pub const PINNED_REPORT: &str = "millwright.dev/pinned-images";
/// On a pool or a Node: each new value has its nodes drained and rebooted once.
pub const RESTART: &str = "millwright.dev/restart";
/// On a pool: the value of [`RESTART`] that all of its nodes have on record.
pub const RESTART_RECORDED: &str = "millwright.dev/restart-recorded";
/// On a Node: the requests for a restart, each with the boot that it is to end.
pub const RESTARTS: &str = "millwright.dev/restarts";
/// On a Node, from its agent: since when its OS has asked for a reboot, a space, and why.
pub const REBOOT_REQUIRED: &str = "millwright.dev/reboot-required";
/// On a pool: the versions that it has [`Resolved`](crate::resolution::Resolved).
pub const RESOLVED: &str = "millwright.dev/resolved";
/// On a pool: each new value has those looked up again. People write it.
pub const REFRESH: &str = "millwright.dev/refresh";
/// On a Node: the versions that the controller asks it for.
pub const VERSION_QUERIES: &str = "millwright.dev/version-queries";
/// On a Node, from its agent: the answers.
pub const VERSION_ANSWERS: &str = "millwright.dev/version-answers";
/// On a Node that has packages: `true` while an undo holds its pool, so that they go back too.
pub const UNDO: &str = "millwright.dev/undo";
/// On a Node, from its drain until it has passed the last gate: which gates' Jobs have completed.
pub const GATE_JOBS: &str = "millwright.dev/gate-jobs";
/// On a Node: since when it has waited at a gate, a space, and why.
pub const GATE_WAIT: &str = "millwright.dev/gate-wait";
