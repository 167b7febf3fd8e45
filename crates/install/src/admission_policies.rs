//! Admission policies that keep a node's credentials to what is that node's to say.
//!
//! NodeRestriction keeps a kubelet to its own Node, and these do the rest. None refuses what a
//! kubelet does of itself, unless that would move it to another pool. Each covers `status` too, through which metadata can be written.

mod controller;

use millwright_api::keys::{self, NAMESPACE};
use millwright_api::kinds::Kind;
use millwright_api::machine;
use serde_json::{Value, json};

use crate::object::named;

/// The annotations through which the controllers, or an administrator, speak to a node or of it.
const THEIRS: [&str; 31] = [
    keys::VERSION_QUERIES,
    keys::UNDO,
    keys::GATE_JOBS,
    keys::GATE_WAIT,
    keys::RESTART,
    keys::RESTARTS,
    keys::PINNED_SETS,
    keys::SCALE_DOWN_HELD,
    keys::HOLD,
    keys::MAINTENANCE,
    keys::MAINTENANCE_STATE,
    keys::EXCLUDED_SINCE,
    keys::VERIFY,
    keys::CONFIG_DIGEST,
    keys::LAST_APPLIED_DRAIN,
    keys::CORDON,
    keys::STEP_STARTED,
    keys::NODE_POLICY,
    keys::RETRY,
    keys::SKIPPED,
    keys::CONFIG_TAKEN,
    keys::CANARY,
    keys::SERVING_NAMES,
    keys::CONTROL_PLANE_SIZE,
    machine::keys::MACHINE,
    machine::keys::LINKED,
    machine::keys::RETIRING,
    machine::keys::RETIREMENT_REQUESTED,
    machine::keys::RETIREMENT_WAIT,
    machine::keys::REPLACEABLE,
    machine::keys::NEEDS_NEW_MACHINE,
];

/// A kubelet puts these right whenever it starts, and does not register until it has.
const KUBELETS_LABELS: [&str; 12] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "node.kubernetes.io/instance-type",
    "node.kubernetes.io/windows-build",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];

const BY_A_NODE: &str = "'system:nodes' in request.userInfo.groups";
const NODES: [&str; 2] = ["nodes", "nodes/status"];

pub(crate) fn all() -> Vec<Value> {
    [node_admission_policies(), spot_handler(), controller::all()].concat()
}

/// The policies, and their bindings, that a kubelet's credentials are held to.
pub fn node_admission_policies() -> Vec<Value> {
    [own_node(), own_pool(), own_report(), own_history()].concat()
}

fn own_node() -> Vec<Value> {
    let changed = format!(
        "{}.filter(key, variables.after[?key] != variables.before[?key])",
        json!(THEIRS)
    );
    // An agent that finds no annotations, or those of another disk, says what its disk is on.
    let desired = format!(
        "variables.after[?'{0}'] in [variables.before[?'{0}'], variables.after[?'{1}']]",
        keys::DESIRED_CONFIG,
        keys::CURRENT_CONFIG
    );
    let spec = json!({
        "matchConstraints": matching("", &NODES, &["CREATE", "UPDATE"]),
        "variables": [
            variable("before", "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"),
            variable("after", "object.metadata.?annotations.orValue({})"),
            variable("changed", &changed),
        ],
        "validations": [
            explained("variables.changed == []", "'a node may not write ' + variables.changed[0]"),
            check(&desired, "a node may not choose its desiredConfig"),
            check(
                "oldObject == null || object.?spec.?providerID == oldObject.?spec.?providerID",
                "a node may not take a providerID after it has registered",
            ),
            // With an owner that does not exist it would be deleted, and could register anew.
            check(
                "oldObject == null || object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences",
                "a node may not change its owners",
            ),
        ],
    });
    policy("millwright-own-node", BY_A_NODE, spec, json!({}))
}

/// This is evaluated once for each pool.
fn own_pool() -> Vec<Value> {
    let selected_by = "params.?spec.?nodeSelector.?matchLabels.orValue({}).map(key, key) + \
        params.?spec.?nodeSelector.?matchExpressions.orValue([]).map(term, term.key)";
    let selects = |node: &str| {
        let label = |key: &str| format!("{node}.metadata.?labels[?{key}]");
        let (of_key, of_term) = (label("key"), label("term.key"));
        format!(
            "(params.?spec.?nodeSelector.?matchLabels.orValue({{}}).all(key, \
               {of_key} == optional.of(params.spec.nodeSelector.matchLabels[key])) && \
             params.?spec.?nodeSelector.?matchExpressions.orValue([]).all(term, \
               (term.operator in ['In', 'Exists']) == ({of_term}.hasValue() && \
               (term.operator in ['Exists', 'DoesNotExist'] || {of_term}.value() in term.?values.orValue([])))))"
        )
    };
    let moves = format!("{} != {}", selects("object"), selects("oldObject"));
    let changed = format!(
        "variables.keys.filter(key, (variables.moves || !(key in {})) && \
         object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])",
        json!(KUBELETS_LABELS)
    );
    let message = "'a node may not change its label ' + string(variables.changed[0]) + \
        ', by which the pool ' + string(params.metadata.name) + ' selects'";
    let spec = json!({
        // Without the pools' CRD this policy is in error, which must not stop kubelets' reports.
        "failurePolicy": "Ignore",
        "paramKind": {"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfigPool"},
        "matchConstraints": matching("", &NODES, &["UPDATE"]),
        "variables": [variable("keys", selected_by), variable("moves", &moves), variable("changed", &changed)],
        "validations": [explained("variables.changed == []", message)],
    });
    let binding = json!({"paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"}});
    let relabels = format!("{BY_A_NODE} && object.metadata.?labels != oldObject.metadata.?labels");
    policy("millwright-own-pool", &relabels, spec, binding)
}

fn own_report() -> Vec<Value> {
    let spec = json!({
        "matchConstraints": matching(
            "machineconfiguration.openshift.io",
            &["machineconfignodes", "machineconfignodes/status"],
            &["CREATE", "UPDATE"],
        ),
        "validations": [check(
            "request.userInfo.username == 'system:node:' + object.metadata.name && \
             object.spec.node.name == object.metadata.name",
            "a node may write only its own MachineConfigNode",
        )],
    });
    policy("millwright-own-report", BY_A_NODE, spec, json!({}))
}

fn own_history() -> Vec<Value> {
    let spec = json!({
        "matchConstraints": matching("millwright.dev", &["nodehistories"], &["CREATE", "UPDATE"]),
        "validations": [check(
            "request.userInfo.username == 'system:node:' + object.metadata.name",
            "a node may write only its own NodeHistory",
        )],
    });
    policy("millwright-own-history", BY_A_NODE, spec, json!({}))
}

/// Its token lies on a worker, and a notice of termination has a Machine deleted.
fn spot_handler() -> Vec<Value> {
    let spec = json!({
        "matchConstraints": matching("", &NODES, &["UPDATE"]),
        "validations": [
            check(
                "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) \
                 == [object.metadata.name]",
                "the spot handler may write only the Node that it runs on",
            ),
            check(
                "object.metadata.?labels == oldObject.metadata.?labels && \
                 object.metadata.?annotations == oldObject.metadata.?annotations && \
                 object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences",
                "the spot handler may write only a Node's status",
            ),
        ],
    });
    let by_it = format!(
        "request.userInfo.username == 'system:serviceaccount:{NAMESPACE}:millwright-spot-handler'"
    );
    policy("millwright-spot-handler", &by_it, spec, json!({}))
}

fn policy(name: &str, when: &str, mut spec: Value, mut binding: Value) -> Vec<Value> {
    spec["matchConditions"] = json!([{"name": "applies", "expression": when}]);
    binding["policyName"] = json!(name);
    binding["validationActions"] = json!(["Deny"]);
    [
        (Kind::ValidatingAdmissionPolicy, spec),
        (Kind::ValidatingAdmissionPolicyBinding, binding),
    ]
    .map(|(kind, spec)| named(kind, None, name, json!({"spec": spec})))
    .into()
}

/// With its defaults written out: it is replaced whole, and would else differ on every apply.
fn matching(group: &str, resources: &[&str], operations: &[&str]) -> Value {
    json!({
        "matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {},
        "resourceRules": [{
            "apiGroups": [group], "apiVersions": ["*"], "resources": resources,
            "operations": operations, "scope": "Cluster",
        }],
    })
}

fn variable(name: &str, expression: &str) -> Value {
    json!({"name": name, "expression": expression})
}

fn check(expression: &str, message: &str) -> Value {
    json!({"expression": expression, "message": message, "reason": "Forbidden"})
}

fn explained(expression: &str, message: &str) -> Value {
    json!({"expression": expression, "messageExpression": message, "reason": "Forbidden"})
}
