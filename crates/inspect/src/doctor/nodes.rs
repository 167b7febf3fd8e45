//! Nodes that may not run what is declared: those that have drifted, whose agents are silent, and
//! that an administrator has excluded.

use kube::ResourceExt;
use millwright_api::text::truncated;
use millwright_controllers::pool::{
    AGENT_OVERDUE, CONFIG_DRIFT, PoolView, reported_without_effect,
};

use super::{Finding, word};
use crate::Severity::{Note, Warning};
use crate::{State, status};

const MAX_NAMED: usize = 10;

pub(super) fn findings(pool: &PoolView, state: &State) -> Vec<Finding> {
    let (name, unverified) = (pool.pool.name_any(), pool.unverified());
    let lines = |reason| {
        let found = unverified.iter().filter(|found| found.reason == reason);
        let lines = found.map(|found| format!("node {} {}", found.node.name(), found.detail));
        truncated(lines, MAX_NAMED)
    };
    let (drifted, mut overdue) = (lines(CONFIG_DRIFT), lines(AGENT_OVERDUE));
    overdue.extend(status::reported_overdue(pool.pool, state));
    let (verify, mut found) = (
        format!("millwright verify --pool {}", word(&name)),
        Vec::new(),
    );
    found.extend((!overdue.is_empty()).then(|| {
        Finding::new(Warning, "agent-overdue", format!("agents of the pool {name} have stopped checking their nodes"))
            .evidence(overdue)
            .because("The agent has stopped or hangs, while the kubelet runs. Nothing repairs drift there, and no update arrives.")
            .fix("# on the node: journalctl -u millwright-agent; systemctl restart millwright-agent")
            .fix(&verify)
    }));
    found.extend((!drifted.is_empty()).then(|| {
        Finding::new(Warning, "config-drift", format!("nodes of the pool {name} differ from their config"))
            .evidence(drifted)
            .because("Something other than millwright writes these paths. That holds up no update, but the nodes do not run what their config says.")
            .fix(&verify)
            .fix("# stop the other writer and put the paths back, or put its change in a MachineConfig")
    }));
    let ineffective = Vec::from_iter(reported_without_effect(pool.pool).map(String::from));
    found.extend((!ineffective.is_empty()).then(|| {
        Finding::new(Warning, "not-supported-by-node", format!("settings have no effect on nodes of the pool {name}"))
            .evidence(ineffective)
            .because("Their kubelet, runtime or distribution cannot take these. The rest of their config is applied.")
            .fix("# take the setting out, or do as each line says and then change the setting once more")
    }));
    let unanswered = pool
        .nodes
        .iter()
        .filter(|node| node.is_excluded() || !pool.restarts.contains_key(node.name()));
    let unanswered = unanswered.filter_map(|node| {
        Some(format!(
            "node {} {}",
            node.name(),
            status::reboot_required(node)?
        ))
    });
    let unanswered = truncated(unanswered, MAX_NAMED);
    found.extend((!unanswered.is_empty()).then(|| {
        let (cause, fix) = match pool.policy().reboot_when_required {
            true => ("They are held, or their OS goes on asking after a restart.", "# release the node, or see that its boot loader starts the newest kernel"),
            false => ("Their OS has updates that take effect only at a boot.", "# run `millwright node restart NODE`, or set rebootWhenRequired in the pool's RolloutPolicy"),
        };
        Finding::new(Warning, "reboot-required", format!("nodes of the pool {name} need a reboot")).evidence(unanswered).because(cause).fix(fix)
    }));
    let held_back = pool.nodes.iter().filter_map(|node| {
        Some(format!(
            "node {} {}",
            node.name(),
            status::held_back_kernel(node)?
        ))
    });
    let held_back = truncated(held_back, MAX_NAMED);
    found.extend((!held_back.is_empty()).then(|| {
        Finding::new(Warning, "kernel-held-back", format!("nodes of the pool {name} do not boot their newest kernel"))
            .evidence(held_back)
            .because("It did not boot, or the node was not healthy on it. Until another does, they lack its fixes.")
            .fix("# install a later kernel, or remove that one; or, if the cause lay elsewhere:")
            .fix(format!("millwright rollout retry {}", word(&name)))
    }));
    for node in &pool.nodes {
        let Some(how) = node.exclusion() else {
            continue;
        };
        let (code, command) = match node.is_in_maintenance() {
            true => ("node-in-maintenance", "maintenance end"),
            false => ("node-held", "release"),
        };
        let lacked = pool
            .pool
            .target()
            .filter(|target| *target != node.current());
        let is_down = node.unhealthy.is_some() && !node.is_in_maintenance();
        let summary = format!("the node {} {how}{}", node.name(), status::age(node, state));
        let finding = Finding::new(
            if lacked.is_some() || is_down {
                Warning
            } else {
                Note
            },
            code,
            summary,
        )
        .evidence(lacked.map(|target| format!("it runs {}, and not {target}", node.current())))
        .because("It gets no change, not even of keys, and no health check replaces it.")
        .fix(format!("millwright node {command} {}", word(node.name())));
        found.push(finding);
    }
    found
}
