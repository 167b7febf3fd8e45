//! Takes millwright off the nodes, once the controller has stopped.
//!
//! An update that has begun to change its machine is seen through, and any other is called off. No
//! node is drained, and no cordon is lifted that somebody else has set.

use k8s_openapi::api::core::v1::{Node, Pod};
use millwright_api::{DrainRequest, NodeState, keys, machine};
use serde_json::{Value, json};

use crate::readiness::{component_of, has_condition, node_of, pod_problem};
use crate::workloads::REMOVAL;

/// What is to happen before a node's agent may be removed.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// Nothing.
    AtRest,
    /// The agent has more to do.
    Wait,
    /// This merge patch is to be applied to the Node.
    Patch(Value),
}

fn annotation<'a>(node: &'a Node, key: &str) -> &'a str {
    let found = node
        .metadata
        .annotations
        .as_ref()
        .and_then(|annotations| annotations.get(key));
    found.map_or("", String::as_str)
}

fn patch(node: &Node, annotations: Value) -> Value {
    json!({"metadata": {"resourceVersion": node.metadata.resource_version, "annotations": annotations}})
}

/// Stands in for the controller, for as long as the node's agent needs one.
pub fn next_step(node: &Node) -> Step {
    let get = |key| annotation(node, key);
    let (current, request) = (get(keys::CURRENT_CONFIG), get(keys::DESIRED_DRAIN));
    let is_open = !request.is_empty() && request != get(keys::LAST_APPLIED_DRAIN);
    let (wants_drain, is_there) = (
        DrainRequest::is_drain(request),
        get(keys::DESIRED_CONFIG) == current,
    );
    let state = NodeState::parse(get(keys::STATE));
    if is_open && !wants_drain {
        // The answer goes with the record of the cordon, which is lifted at the end.
        Step::Patch(patch(node, json!({keys::LAST_APPLIED_DRAIN: request})))
    } else if !is_there && (is_open || (state == Some(NodeState::Done) && !wants_drain)) {
        // The agent then drops the OS deployment that it has prepared.
        Step::Patch(patch(node, json!({keys::DESIRED_CONFIG: current})))
    } else if state.is_some_and(NodeState::is_failure)
        || (is_there && !wants_drain && state != Some(NodeState::Working))
    {
        Step::AtRest
    } else {
        Step::Wait
    }
}

/// The merge patch that takes our cordon, taint and notes off a Node, if it has any. A Node whose
/// Machine is terminating stays cordoned, as its instance may already be shutting down.
pub fn cleanup_patch(node: &Node, is_terminating: bool) -> Option<Value> {
    let retiring = machine::keys::RETIRING;
    let notes = [
        keys::CORDON,
        keys::STEP_STARTED,
        keys::SKIPPED,
        keys::CONFIG_TAKEN,
        keys::CANARY,
        keys::CONTROL_PLANE_SIZE,
        keys::VERIFY,
        keys::SCALE_DOWN_HELD,
        keys::CONTROL_PLANE_UNREADY,
        machine::keys::RETIREMENT_REQUESTED,
        machine::keys::RETIREMENT_WAIT,
    ];
    let notes = notes
        .into_iter()
        .chain((!is_terminating).then_some(retiring))
        .chain(
            annotation(node, keys::SCALE_DOWN_HELD)
                .split(',')
                .filter(|key| keys::NO_SCALE_DOWN.contains(key)),
        );
    let notes = notes.filter(|key| !annotation(node, key).is_empty());
    let untouched = patch(node, json!({}));
    let mut patch = patch(node, notes.map(|key| (key, Value::Null)).collect());
    let is_our_cordon = match annotation(node, keys::CORDON) {
        "" => !annotation(node, retiring).is_empty() && !was_cordoned_by_another(node),
        owner => owner == keys::OUR_CORDON,
    };
    // Somebody may be at work on it.
    let is_in_maintenance = !annotation(node, keys::MAINTENANCE_STATE).is_empty();
    if is_our_cordon && !is_terminating && !is_in_maintenance {
        patch["spec"]["unschedulable"] = json!(false);
        // Or a later agent would take the node for drained, and reboot it under its pods.
        if DrainRequest::is_drain(annotation(node, keys::LAST_APPLIED_DRAIN)) {
            patch["metadata"]["annotations"][keys::LAST_APPLIED_DRAIN] = Value::Null;
        }
    }
    let taints = node
        .spec
        .iter()
        .flat_map(|spec| spec.taints.iter().flatten());
    let (ours, others): (Vec<_>, Vec<_>) =
        taints.partition(|taint| taint.key == keys::UPDATE_TAINT);
    if !ours.is_empty() {
        patch["spec"]["taints"] = json!(others);
    }
    (patch != untouched).then_some(patch)
}

/// A Machine's drain keeps no record of a cordon that it finds, but the API server does: a field
/// stays with the client that set it, however often others write the same value.
fn was_cordoned_by_another(node: &Node) -> bool {
    let note = format!("f:{}", machine::keys::RETIRING);
    let entries = node.metadata.managed_fields.iter().flatten();
    entries.flat_map(|entry| &entry.fields_v1).any(|fields| {
        fields.0["f:spec"]["f:unschedulable"].is_object()
            && fields.0["f:metadata"]["f:annotations"][&note].is_null()
    })
}

fn installers<'a>(node: &Node, pods: &'a [Pod]) -> impl Iterator<Item = &'a Pod> {
    let is_for = |pod: &&Pod| {
        // A DaemonSet's pod that has no node yet is tied to one by its affinity.
        let tie = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution\
                   /nodeSelectorTerms/0/matchFields/0/values/0";
        match node_of(pod) {
            Some(name) => node.metadata.name.as_deref() == Some(name),
            None => json!(pod.spec).pointer(tie) == Some(&json!(node.metadata.name)),
        }
    };
    let agents = pods.iter().filter(|pod| component_of(pod) == Some("agent"));
    agents.filter(is_for)
}

/// Whether we may have put an agent on the node. We have not where the installer finds no place,
/// as beside OpenShift's daemon, nor where it has never started.
pub fn may_have_agent(node: &Node, pods: &[Pod]) -> bool {
    let has_started = |pod: &Pod| {
        let statuses = pod
            .status
            .iter()
            .flat_map(|status| &status.init_container_statuses);
        statuses
            .flatten()
            .any(|status| status.container_id.is_some())
    };
    let has_reported = !annotation(node, keys::CURRENT_CONFIG).is_empty();
    installers(node, pods).any(has_started)
        || (has_reported
            && !installers(node, pods).any(|pod| has_condition(pod, "PodScheduled", "False")))
}

/// Why the agent's service is still on the node, if it is.
pub fn removal_wait(node: &Node, pods: &[Pod]) -> Option<String> {
    let removes = |pod: &&Pod| {
        let containers = pod
            .spec
            .iter()
            .flat_map(|spec| &spec.init_containers)
            .flatten();
        containers
            .flat_map(|container| &container.args)
            .any(|argument| *argument == REMOVAL)
    };
    let remover = installers(node, pods).find(removes);
    if remover.is_some_and(|pod| has_condition(pod, "Initialized", "True")) {
        return None;
    }
    let name = node.metadata.name.as_deref().unwrap_or_default();
    let cause = remover
        .and_then(pod_problem)
        .map(|cause| format!("; {cause}"));
    let cause = cause.unwrap_or_default();
    Some(format!(
        "node {name}: the agent has yet to be removed{cause}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(annotations: Value, spec: Value) -> Node {
        let meta = json!({"name": "a", "resourceVersion": "7", "annotations": annotations});
        serde_json::from_value(json!({"metadata": meta, "spec": spec})).unwrap()
    }

    #[test]
    fn an_update_is_seen_through_once_drained_and_called_off_before() {
        let writes = |key: &str, value: &str| {
            Step::Patch(json!({"metadata": {"resourceVersion": "7", "annotations": {key: value}}}))
        };
        let answer = |request| writes(keys::LAST_APPLIED_DRAIN, request);
        for (desired, state, request, answered, expected) in [
            ("old", "Done", "", "", Step::AtRest),
            ("new", "Done", "", "", writes(keys::DESIRED_CONFIG, "old")),
            ("new", "Working", "", "", Step::Wait),
            (
                "new",
                "Working",
                "drain-new",
                "",
                writes(keys::DESIRED_CONFIG, "old"),
            ),
            ("old", "Working", "drain-new", "", Step::Wait),
            ("old", "Working", "uncordon-old", "", answer("uncordon-old")),
            ("new", "Working", "drain-new", "drain-new", Step::Wait),
            (
                "new",
                "Working",
                "uncordon-new",
                "drain-new",
                answer("uncordon-new"),
            ),
            ("new", "Degraded", "drain-new", "drain-new", Step::AtRest),
        ] {
            let annotations = json!({
                keys::CURRENT_CONFIG: "old", keys::DESIRED_CONFIG: desired, keys::STATE: state,
                keys::DESIRED_DRAIN: request, keys::LAST_APPLIED_DRAIN: answered,
            });
            assert_eq!(
                next_step(&node(annotations.clone(), json!({}))),
                expected,
                "{annotations}"
            );
        }
        assert_eq!(next_step(&node(json!({}), json!({}))), Step::AtRest);
    }

    #[test]
    fn only_our_own_cordon_and_taint_are_lifted() {
        let retiring = machine::keys::RETIRING;
        for (annotations, is_terminating, lifted) in [
            (json!({}), false, false),
            (json!({keys::CORDON: "ours"}), false, true),
            (json!({keys::CORDON: "foreign"}), false, false),
            (json!({retiring: "n/m"}), false, true),
            (
                json!({retiring: "n/m", keys::CORDON: "foreign"}),
                false,
                false,
            ),
            (json!({retiring: "n/m", keys::CORDON: "ours"}), true, false),
        ] {
            let node = node(annotations.clone(), json!({"unschedulable": true}));
            let patch = cleanup_patch(&node, is_terminating).unwrap_or_default();
            assert_eq!(
                patch["spec"]["unschedulable"] == false,
                lifted,
                "{annotations}"
            );
        }
        let [theirs, ours] =
            ["gpu", keys::UPDATE_TAINT].map(|key| json!({"key": key, "effect": "NoSchedule"}));
        let patch = cleanup_patch(&node(json!({}), json!({"taints": [theirs, ours]})), false);
        assert_eq!(patch.unwrap()["spec"], json!({"taints": [theirs]}));
        assert_eq!(
            cleanup_patch(&node(json!({}), json!({"taints": [theirs]})), false),
            None
        );
    }

    #[test]
    fn a_cordon_from_before_a_machines_drain_stays() {
        let note = json!({"f:annotations": {format!("f:{}", machine::keys::RETIRING): {}}});
        let cordon = json!({"f:unschedulable": {}});
        for (ours, theirs, lifted) in [
            (
                json!({"f:metadata": note, "f:spec": cordon}),
                json!({"f:spec": {"f:taints": {}}}),
                true,
            ),
            (
                json!({"f:metadata": note}),
                json!({"f:spec": cordon}),
                false,
            ),
        ] {
            let mut node = node(
                json!({machine::keys::RETIRING: "n/m"}),
                json!({"unschedulable": true}),
            );
            let entries = json!([
                {"manager": "millwright", "fieldsV1": ours},
                {"manager": "kubectl", "fieldsV1": theirs},
            ]);
            node.metadata.managed_fields = serde_json::from_value(entries).unwrap();
            let patch = cleanup_patch(&node, false).unwrap();
            assert_eq!(patch["spec"]["unschedulable"] == false, lifted, "{theirs}");
        }
    }

    #[test]
    fn a_node_that_is_uncordoned_no_longer_counts_as_drained() {
        let drained = json!({keys::CORDON: "ours", keys::DESIRED_DRAIN: "drain-new", keys::LAST_APPLIED_DRAIN: "drain-new"});
        let patch = cleanup_patch(&node(drained, json!({"unschedulable": true})), false).unwrap();
        assert_eq!(
            patch["metadata"]["annotations"],
            json!({keys::CORDON: null, keys::LAST_APPLIED_DRAIN: null})
        );
    }

    #[test]
    fn a_node_that_openshifts_daemon_still_has_is_not_ours() {
        let node = node(json!({keys::CURRENT_CONFIG: "old"}), json!({}));
        let tie =
            json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]});
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [tie]}});
        let pending = json!({
            "metadata": {"labels": {keys::COMPONENT: "agent"}},
            "spec": {"containers": [], "affinity": {"nodeAffinity": required}},
            "status": {"conditions": [{"type": "PodScheduled", "status": "False"}]},
        });
        assert!(may_have_agent(&node, &[]));
        assert!(!may_have_agent(
            &node,
            &[serde_json::from_value(pending).unwrap()]
        ));
    }
}
