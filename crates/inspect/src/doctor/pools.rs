//! Pools that do not render or do not move, and the nodes that hold them.

use std::collections::BTreeMap;

use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::resolution::Resolved;
use millwright_api::{Condition, keys};
use millwright_controllers::Node;
use millwright_controllers::pool::{PoolView, WAITING_FOR_CONTROL_PLANE, WAITING_FOR_GATE, Wait};

use super::{Finding, lost_config, removals, word};
use crate::Severity::{Error, Warning};
use crate::drains::reported_wait;
use crate::{Blocker, State, redact};

/// OpenShift gives a drain an hour, and notes no time on a node's other steps.
const SLOW_ROLLOUT_MINUTES: i64 = 60;

pub(super) fn findings(
    pool: &PoolView,
    blockers: &BTreeMap<String, Vec<Blocker>>,
    state: &State,
) -> Vec<Finding> {
    let name = pool.pool.name_any();
    let on = |node: &Node| {
        blockers
            .get(node.name())
            .map_or(&[][..], |blockers| blockers)
    };
    let mut found = Vec::from_iter(render_failure(pool).into_iter().chain(paused(pool)));
    found.extend((!pool.faults.is_empty()).then(|| {
        Finding::new(Error, "pool-misconfigured", format!("the settings of the pool {name} keep nodes from updating"))
            .evidence(pool.faults.clone())
            .because("A pool with a setting that makes no sense is stopped, and a node in two custom pools is in none.")
            .fix(format!("kubectl edit machineconfigpool {}", word(&name)))
    }));
    found.extend(
        pool.waits
            .iter()
            .filter_map(|(node, wait)| stuck(node, wait, on(node), pool, state)),
    );
    let problems = Vec::from_iter(
        Resolved::of(pool.pool)
            .sentences()
            .map(|sentence| redact::message(&sentence)),
    );
    found.extend((!problems.is_empty()).then(|| {
        Finding::new(Warning, "versions-unknown", format!("the pool {name} may be missing updates"))
            .evidence(problems)
            .because("A node cannot read a repository or a registry. The pool goes on with the versions that it has.")
            .fix(format!("# mend that; to ask again at once: millwright rollout refresh {}", word(&name)))
    }));
    let degraded = pool
        .pool
        .condition("NodeDegraded")
        .filter(|condition| condition.holds());
    let reported = reported_wait(pool.pool).map(|wait| held(&name, wait, degraded.is_some()));
    let degraded = degraded.filter(|_| reported.is_none());
    let is_new = |held: &Finding| found.iter().all(|other| other.code != held.code);
    found.extend(reported.filter(is_new));
    if let Some(condition) = degraded.filter(|_| pool.waits.is_empty() && pool.faults.is_empty()) {
        found.push(
            Finding::new(
                Error,
                "node-failed",
                format!("the pool {name} reports a degraded node"),
            )
            .evidence([format!(
                "NodeDegraded: {}",
                redact::message(&condition.message)
            )])
            .because("The Node itself was not read, or no longer shows it.")
            .fix(format!(
                "kubectl describe machineconfigpool {}",
                word(&name)
            )),
        );
    }
    found
}

/// A wait that the controller tells of, and that no Node or budget shows.
fn held(pool: &str, updating: &Condition, is_overdue: bool) -> Finding {
    let (code, cause, fix) = match updating.reason.as_str() {
        "WaitingForQuorum" => (
            "quorum-needed",
            "A control plane node is updated only while the others keep the quorum.",
            "kubectl get nodes",
        ),
        "WaitingForSlot" => (
            "no-free-slot",
            "Updates and the deletions of Machines share the pool's maxUnavailable.",
            "# bring back a node that holds a slot, or raise maxUnavailable",
        ),
        WAITING_FOR_GATE => (
            "gate-closed",
            "A gate of its RolloutPolicy holds for as long as it is closed, or cannot be asked.",
            "# deal with what the gate names, or take the gate out of the RolloutPolicy",
        ),
        WAITING_FOR_CONTROL_PLANE => (
            "control-plane-first",
            "The control plane is upgraded one node at a time, and before any other node.",
            "millwright rollout status master",
        ),
        "VolumesAttached" => (
            "drain-blocked",
            "A node reboots only once the volumes of its pods are detached.",
            "kubectl get volumeattachments",
        ),
        _ => (
            "drain-blocked",
            "A pod cannot be evicted, or would not return.",
            "# deal with the pod or the budget that the pool names",
        ),
    };
    let severity = if is_overdue { Error } else { Warning };
    Finding::new(
        severity,
        code,
        format!("the rollout of the pool {pool} is held"),
    )
    .evidence([format!("Updating: {}", redact::message(&updating.message))])
    .because(cause)
    .fix(fix)
}

fn render_failure(pool: &PoolView) -> Option<Finding> {
    let condition = pool
        .pool
        .condition("RenderDegraded")
        .filter(|condition| condition.holds() && !removals::covers(condition))?;
    let reported = redact::message(&condition.message);
    if condition
        .message
        .contains(millwright_controllers::pool::LOOKUP_FAILED)
    {
        let name = pool.pool.name_any();
        let finding = Finding::new(Error, "lookup-failed", format!("no node can look up the versions for the pool {name}"))
            .evidence([reported])
            .because("The nodes keep their config, and get no other change until then. The node tries again every minute.")
            .fix("# correct the name, version, repository or key in the NodeConfig, or the osImageURL; or let the nodes reach it")
            .fix("kubectl get nodeconfigs");
        return Some(finding);
    }
    let traced = pool
        .target()
        .err()
        .map(|error| error.to_string())
        .filter(|message| redact::message(message) != reported);
    let finding = Finding::new(Error, "render-failed", format!("the configs of the pool {} do not render", pool.pool.name_any()))
        .evidence([format!("RenderDegraded: {reported}")])
        .evidence(traced)
        .because("The nodes keep their config, and get no other change until the faulty MachineConfig is mended or deleted.")
        .fix("kubectl get machineconfigs,machineconfigpools -o yaml | millwright validate -");
    Some(finding)
}

fn paused(pool: &PoolView) -> Option<Finding> {
    let (name, target) = (pool.pool.name_any(), pool.pool.target()?);
    let behind = pool
        .nodes
        .iter()
        .filter(|node| node.current() != target)
        .count();
    (pool.pool.spec.paused == Some(true) && behind > 0).then(|| {
        Finding::new(Warning, "pool-paused", format!("the pool {name} is paused, with an update waiting"))
            .evidence([format!("{behind} of {} nodes do not run {target}", pool.nodes.len())])
            .because("A paused pool takes no config. In older OpenShift releases that includes a renewed kubelet CA, without which logs and exec fail.")
            .fix(format!("millwright rollout resume {}", word(&name)))
    })
}

fn stuck(
    node: &Node,
    wait: &Wait,
    blockers: &[Blocker],
    pool: &PoolView,
    state: &State,
) -> Option<Finding> {
    let (name, pool_name) = (node.name(), pool.pool.name_any());
    let evidence = [redact::message(&wait.message)];
    let updating = pool
        .pool
        .condition("Updating")
        .filter(|condition| condition.holds());
    let slow = state.age_if_over(
        SLOW_ROLLOUT_MINUTES,
        updating.and_then(|condition| Some(condition.last_transition_time.as_ref()?.0)),
    );
    let failed_to_drain = node.failed() && node.get(keys::REASON).contains("drain");
    let finding = match wait.reason {
        "NodeFailed" if lost_config::missed_by(node).is_some() => return None,
        _ if failed_to_drain || (wait.reason == "Draining" && !blockers.is_empty()) => {
            let severity = if wait.degraded { Error } else { Warning };
            drain(
                Finding::new(
                    severity,
                    "drain-blocked",
                    format!("the node {name} cannot be drained"),
                )
                .evidence(evidence),
                name,
                blockers,
            )
        }
        "NodeFailed" => failure(node, &pool_name)
            .evidence(evidence)
            .evidence(super::node_log::lines(node, state)),
        "NoAgent" => {
            let age = state.age_if_over(10, node.created)?;
            Finding::new(Warning, "no-agent", format!("the node {name} has reported no config in {age}"))
                .evidence([format!("it has no annotation {}", keys::DESIRED_CONFIG)])
                .because("Its agent is not running, or cannot reach the API server. The node counts against maxUnavailable.")
                .fix("# on the node: systemctl status millwright-agent; on OpenShift, read the log of its machine-config-daemon pod")
        }
        // Its drain is overdue.
        _ if node.is_in_maintenance() && node.done() && wait.degraded => {
            let summary = format!("the node {name} cannot be drained");
            drain(
                Finding::new(Error, "drain-blocked", summary).evidence(evidence),
                name,
                blockers,
            )
        }
        "Maintenance" | WAITING_FOR_GATE => return None,
        "NodeUnavailable" | "Unhealthy" => unavailable(node, pool, state).evidence(evidence),
        _ if wait.degraded
            || (slow.is_some()
                && node.get(keys::STEP_STARTED).is_empty()
                && node.unhealthy.is_some()) =>
        {
            let severity = if wait.degraded { Error } else { Warning };
            Finding::new(severity, "update-overdue", format!("the update of the node {name} is taking long"))
                .evidence(evidence)
                .evidence(slow.map(|age| format!("the pool {pool_name} has been updating for {age}")))
                .because("The objects do not show why. A node that does not come back from a reboot looks like this.")
                .fix(format!("kubectl describe node {}", word(name)))
        }
        _ => return None,
    };
    Some(finding)
}

fn drain(finding: Finding, node: &str, blockers: &[Blocker]) -> Finding {
    let Some(Blocker {
        namespace, budget, ..
    }) = blockers.first()
    else {
        return finding
            .because("A pod did not leave in time. No budget that was read forbids it now.")
            .fix(format!(
                "kubectl get pods -A --field-selector spec.nodeName={}",
                word(node)
            ));
    };
    finding
        .evidence(blockers.iter().map(ToString::to_string))
        .because("A PodDisruptionBudget has no disruption to spare.")
        .fix(format!(
            "kubectl -n {} describe poddisruptionbudget {}",
            word(namespace),
            word(budget)
        ))
        .fix("# add a healthy replica, or loosen the budget")
}

fn failure(node: &Node, pool: &str) -> Finding {
    let (name, reason) = (node.name(), node.get(keys::REASON));
    let says = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    let new = |code, what: &str| Finding::new(Error, code, format!("the node {name} {what}"));
    if node.get(keys::STATE) == "Unreconcilable" {
        new("unreconcilable", "refuses its config")
            .because("The config changes something that a running machine cannot. Nothing on the node was touched.")
            .fix(format!("kubectl get machineconfigpool {} -o jsonpath='{{.spec.configuration.source[*].name}}'", word(pool)))
            .fix("# correct or delete the MachineConfig that sets the field named above")
    } else if says(&["osImageURL", "rpm-ostree"]) {
        new("os-mismatch", "does not run the OS that its config names")
            .because("Its change of OS image or packages failed, or it booted an earlier deployment.")
            .fix("# on the node: rpm-ostree status; journalctl -u rpm-ostreed -u ostree-finalize-staged")
    } else if says(&[
        "unexpected on-disk state",
        "content mismatch",
        "mode mismatch",
    ]) {
        new("file-drift", "has a managed file that differs from its config")
            .because("Somebody or something edited the file on the node.")
            .fix(format!("millwright explain PATH --pool {}", word(pool)))
            .fix("# restore the file; or to rewrite all and reboot, on the node: touch /run/machine-config-daemon-force")
    } else {
        new("node-failed", "failed to update")
            .because("Its agent gives the reason above. The node counts against maxUnavailable.")
            .fix(format!("kubectl describe node {}", word(name)))
            .fix(format!(
                "# under millwright: `millwright node retry {}`, or if a config is the cause, `millwright rollout undo {}`",
                word(name),
                word(pool)
            ))
    }
}

fn unavailable(node: &Node, pool: &PoolView, state: &State) -> Finding {
    let name = node.name();
    let finding = Finding::new(
        Warning,
        "node-unavailable",
        format!("the node {name} is out of service"),
    )
    .because(format!(
        "It takes one of the pool's {} places under maxUnavailable, so a rollout slows or stops.",
        pool.budget
    ));
    let retiring = node.get(millwright_api::machine::keys::RETIRING);
    if let Some((namespace, machine)) = retiring.split_once('/') {
        return finding
            .evidence([format!(
                "its Machine {retiring} is being deleted, so its cordon must stay"
            )])
            .fix(format!(
                "kubectl -n {} describe machines.machine.openshift.io {}",
                word(namespace),
                word(machine)
            ));
    }
    if node.unhealthy.is_none() && node.unschedulable {
        return finding.fix(format!("kubectl uncordon {}", word(name)));
    }
    let document = state.get(Kind::Node, name);
    let ready = document.as_ref().and_then(|node| {
        node.condition("Ready", "False")
            .or(node.condition("Ready", "Unknown"))
    });
    finding
        .evidence(ready.map(|message| format!("Ready: {}", redact::message(message))))
        .fix(format!("kubectl describe node {}", word(name)))
}
