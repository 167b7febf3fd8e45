//! The labels, annotations, conditions and finalizer of the Machine API.
//!
//! Those under `machine.openshift.io/` mean exactly what they mean to OpenShift.

/// Finalizer that keeps a Machine until its instance and its Node are gone.
pub const FINALIZER: &str = "machine.machine.openshift.io";

/// Label: the ID of the cluster that a Machine belongs to.
pub const CLUSTER: &str = "machine.openshift.io/cluster-api-cluster";
/// Label: a Machine's role. `master` stands for the control plane.
pub const ROLE: &str = "machine.openshift.io/cluster-api-machine-role";
/// Label: as [`ROLE`].
pub const TYPE: &str = "machine.openshift.io/cluster-api-machine-type";
/// Label: the type of a Machine's instance.
pub const INSTANCE_TYPE: &str = "machine.openshift.io/instance-type";
/// Label: the region of a Machine's instance.
pub const REGION: &str = "machine.openshift.io/region";
/// Label: the zone of a Machine's instance.
pub const ZONE: &str = "machine.openshift.io/zone";
/// Label on a Machine and its Node: the cloud may take the instance back.
pub const INTERRUPTIBLE: &str = "machine.openshift.io/interruptible-instance";

/// Machine annotation: the cloud's word for the state of the instance.
pub const INSTANCE_STATE: &str = "machine.openshift.io/instance-state";
/// Machine annotation: if present, the Node is not drained on deletion.
pub const EXCLUDE_DRAINING: &str = "machine.openshift.io/exclude-node-draining";
/// Machine annotations: if either is not empty, the Machine goes first when its set shrinks.
pub const DELETE_FIRST: [&str; 2] = [
    "machine.openshift.io/delete-machine",
    "machine.openshift.io/cluster-api-delete-machine",
];
/// Machine annotation: a health check has handed the Machine to another controller to mend.
pub const EXTERNAL_REMEDIATION: &str = "host.metal3.io/external-remediation";
/// Machine annotation: the record of its launch, stored before the cloud is asked.
pub const LAUNCH: &str = "millwright.dev/launch";
/// Machine annotation: what to launch when the cloud has no capacity, as a JSON list of changes to
/// the provider spec.
pub const FALLBACKS: &str = "millwright.dev/fallbacks";
/// Machine annotation: the kind of provider spec that it had when a provider took it up.
pub const PROVIDER: &str = "millwright.dev/provider";
/// Machine annotation: the health check that has asked another controller to mend it.
pub const REMEDIATION: &str = "millwright.dev/remediation";
/// Machine annotation: how long it may wait for a Secret before it is `Failed`.
pub const SECRET_TIMEOUT: &str = "millwright.dev/secret-timeout";
/// Machine annotation: how long its Node may take to drain before the deletion goes on.
pub const DRAIN_TIMEOUT: &str = "millwright.dev/drain-timeout";
/// Machine annotation: the record of when the controller first saw each fault of its Node.
pub const FIRST_SEEN: &str = "millwright.dev/unhealthy-since";
/// Annotation: if present, the instance loses our tags and runs on. A Machine's does so when the
/// Machine is deleted, and a Node's does so if it has no Machine.
pub const RELEASE: &str = "millwright.dev/release-instance";
/// MachineSet or Machine annotation: the IDs, with commas between them, of instances without a
/// Machine that are to lose our tags and run on.
pub const RELEASE_STRAYS: &str = "millwright.dev/release-strays";

/// Machine condition, `True` if its instance was launched from one of its [`FALLBACKS`].
pub const FALLBACK: &str = "Fallback";
/// Machine condition, `True` while the cloud has scheduled the retirement or stop of its instance.
pub const RETIREMENT_SCHEDULED: &str = "RetirementScheduled";

/// Node annotation: its Machine, as `namespace/name`.
pub const MACHINE: &str = "machine.openshift.io/machine";
/// Node annotation: the record of the labels, annotations and taints that its Machine gave it.
pub const LINKED: &str = "millwright.dev/linked";
/// Node annotation: its Machine is being deleted, so the cordon is never to be lifted.
pub const RETIRING: &str = "millwright.dev/retiring";
/// Node annotation: the Machine whose deletion waits for a slot in the pool's budget, or for the
/// quorum. The provider writes it, and the controller consents by turning it into [`RETIRING`].
pub const RETIREMENT_REQUESTED: &str = "millwright.dev/retirement-requested";
/// Node annotation: why the controller has yet to consent to [`RETIREMENT_REQUESTED`].
pub const RETIREMENT_WAIT: &str = "millwright.dev/retirement-wait";

/// MachineSet annotation for the autoscaler: processors of one machine.
pub const CPUS: &str = "machine.openshift.io/vCPU";
/// MachineSet annotation for the autoscaler: memory of one machine, in MiB.
pub const MEMORY: &str = "machine.openshift.io/memoryMb";
/// MachineSet annotation for the autoscaler: GPUs of one machine.
pub const GPUS: &str = "machine.openshift.io/GPU";
/// MachineSet annotation for the autoscaler: the labels of a new Node, as `key=value,…`.
pub const NODE_LABELS: &str = "capacity.cluster-autoscaler.kubernetes.io/labels";
/// MachineSet annotation: `Rolling` has its outdated Machines replaced.
pub const REPLACE: &str = "millwright.dev/replace";
/// MachineSet annotation: how many Machines, or what share, are replaced at once.
pub const SURGE: &str = "millwright.dev/surge";
/// MachineSet annotation: the age at which a Machine is outdated.
pub const MAX_AGE: &str = "millwright.dev/max-age";
/// MachineSet annotation: the successors that an autoscaler has removed, for which `replicas` was put back.
pub const SIZE_RESTORED: &str = "millwright.dev/size-restored";
/// Machine annotation: the hash of the template that it was made from.
pub const TEMPLATE_HASH: &str = "millwright.dev/template-hash";
/// Machine annotation: the record of the Machine that it was made to replace.
pub const REPLACES: &str = "millwright.dev/replaces";
/// Node annotation: its MachineSet, as `namespace/name`, if that replaces outdated Machines.
pub const REPLACEABLE: &str = "millwright.dev/replaceable";
/// Node annotation: its pool's target, while only a new machine can get that.
pub const NEEDS_NEW_MACHINE: &str = "millwright.dev/needs-new-machine";
/// MachineSet annotation: the record of Machines that were replaced soon after their start.
pub const FAILED_STARTS: &str = "millwright.dev/failed-starts";

/// MachineHealthCheck annotation: if present, the check does nothing.
pub const PAUSED: &str = "cluster.x-k8s.io/paused";
/// MachineHealthCheck annotation: `external-baremetal` asks for [`EXTERNAL_REMEDIATION`].
pub const REMEDIATION_STRATEGY: &str = "machine.openshift.io/remediation-strategy";
/// Annotation on a remediation request: the name of its template.
pub const CLONED_FROM_NAME: &str = "machine.openshift.io/cloned-from-name";
/// Annotation on a remediation request: its template's `Kind.group`.
pub const CLONED_FROM_KIND: &str = "machine.openshift.io/cloned-from-groupkind";
/// CertificateSigningRequest annotation: the check that keeps it from being approved.
pub const PENDING: &str = "millwright.dev/pending";
