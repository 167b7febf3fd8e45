//! Runs a MachineHealthCheck. It acts only while few enough of its Machines are unhealthy, and says
//! so when it cannot act.

mod backoff;
mod external;
mod halt;
mod health;
mod remediation;
mod timers;

use jiff::Timestamp;
use millwright_api::machine::{
    HealthRules, Machine, MachineCondition, MachineHealthCheck, MachineHealthCheckStatus, keys,
};
use millwright_reconcile::{ObjectRef, PlanBuilder};

pub(crate) use self::external::ExternalRemediations;
use self::health::Health;
use self::remediation::Obstacle;
pub(crate) use self::timers::Timers;
use crate::Node;
use crate::machine::conditions::{ConditionsBuilder, VALID, WAITING, summary};
use crate::machine::objects::{Objects, annotation, controller, labels, name, update};
use crate::machineset::Backoffs;

pub(crate) const ALLOWED: &str = "RemediationAllowed";
/// The reason of [`ALLOWED`] after a halt. Its time is then when the timeouts started again.
const HALT_ENDED: &str = "HaltEnded";
/// Condition, `False` while the check could never act on any of its Machines.
const EFFECTIVE: &str = "Effective";

pub(crate) fn plan(
    check: &MachineHealthCheck,
    objects: &Objects,
    external: &ExternalRemediations,
    backoffs: &mut Backoffs,
    timers: &mut Timers,
    builder: &mut PlanBuilder,
) {
    let meta = &check.metadata;
    if annotation(meta, keys::PAUSED).is_some() || meta.deletion_timestamp.is_some() {
        return;
    }
    let mut next = check.clone();
    let status = next.status.get_or_insert_default();
    let mut conditions =
        ConditionsBuilder::new(ObjectRef::of(check), &status.conditions, builder.now);
    let rules = check.validate();
    conditions.validity(VALID, rules.as_ref().err().into_iter().flatten());
    conditions.clear(WAITING);
    if let Ok(rules) = rules {
        let targets: Vec<_> = objects
            .machines
            .iter()
            .filter(|machine| machine.metadata.namespace == meta.namespace)
            .filter(|machine| {
                rules.selector.is_empty() || rules.selector.matches(labels(&machine.metadata))
            })
            .map(|machine| (machine, Health::of(machine, &rules, objects)))
            .filter(|(machine, health)| {
                health.is_lost() || !objects.node_of(machine).is_some_and(Node::is_excluded)
            })
            .collect();
        warn_if_ineffective(
            check,
            &targets,
            rules.max_unhealthy.of(targets.len()),
            &mut conditions,
        );
        let halt = count(&targets, &rules, objects, status, &mut conditions);
        let resumed = set_allowed(halt.as_deref(), &status.conditions, &mut conditions);
        let mut obstacles = Vec::new();
        for (machine, health) in &targets {
            let is_lost = health.is_lost() && !rules.is_off();
            let obstacle = if matches!(health, Health::Healthy) {
                external.delete(check, machine, builder)
            } else if matches!(health, Health::Unchecked) || (halt.is_some() && !is_lost) {
                None
            } else if !is_lost && let Some(message) = halt::control_plane(machine, objects, builder)
            {
                Some(Obstacle {
                    reason: "ControlPlaneNotReady",
                    message,
                })
            } else if let Some(broken) =
                timers.expired((machine, health), rules.startup, resumed, builder)
            {
                remediation::remediate(
                    check, machine, &broken, objects, external, backoffs, builder,
                )
            } else {
                remediation::timer_error(machine, builder)
            };
            obstacles.extend(obstacle.map(|obstacle| (obstacle, name(&machine.metadata))));
        }
        show(obstacles, &mut conditions);
    }
    let (conditions, events) = conditions.finish();
    status.conditions = conditions;
    update(check, &next, events, builder);
}

/// Returns why the check halts, if it does.
fn count(
    targets: &[(&Machine, Health)],
    rules: &HealthRules,
    objects: &Objects,
    status: &mut MachineHealthCheckStatus,
    conditions: &mut ConditionsBuilder,
) -> Option<String> {
    let healthy = targets
        .iter()
        .filter(|(machine, health)| {
            matches!(health, Health::Healthy)
                && annotation(&machine.metadata, keys::EXTERNAL_REMEDIATION).is_none()
        })
        .count();
    let (unhealthy, limit) = (
        targets.len() - healthy,
        rules.max_unhealthy.of(targets.len()),
    );
    if status.current_healthy > i64::try_from(healthy).ok() {
        let suspects = summary(targets.iter().filter_map(|(machine, health)| {
            let (node, fault) = match health {
                Health::NodeGone(node) => (*node, "is gone".into()),
                Health::Suspect(node, met) => {
                    let (condition, _) = met.first()?;
                    (
                        node.name(),
                        format!("has {}={}", condition.type_, condition.status),
                    )
                }
                _ => return None,
            };
            Some(format!(
                "Machine {}: its Node {node} {fault}",
                name(&machine.metadata)
            ))
        }));
        if !suspects.is_empty() {
            conditions.event(false, "DetectedUnhealthy", &suspects);
        }
    }
    status.expected_machines = targets.len().try_into().ok();
    status.current_healthy = healthy.try_into().ok();
    let halt = if unhealthy > limit {
        Some(format!(
            "{unhealthy} of {} Machines are unhealthy or starting, and maxUnhealthy allows {limit}",
            targets.len()
        ))
    } else {
        halt::outage(targets, rules, objects)
    };
    let spare = halt.as_ref().map_or_else(|| limit - unhealthy, |_| 0);
    status.remediations_allowed = Some(spare.try_into().unwrap_or(i32::MAX));
    halt
}

/// Says whether the check may act. Returns when its last halt ended.
fn set_allowed(
    halt: Option<&str>,
    stored: &[MachineCondition],
    conditions: &mut ConditionsBuilder,
) -> Timestamp {
    let stored = MachineCondition::find(stored, ALLOWED);
    if let Some(message) = halt {
        if conditions.set(ALLOWED, false, "TooManyUnhealthy", message) {
            conditions.event(true, "RemediationRestricted", message);
        }
    } else if stored.is_some_and(|allowed| !allowed.holds() || allowed.reason == HALT_ENDED) {
        conditions.set(
            ALLOWED,
            true,
            HALT_ENDED,
            "all timeouts started again when the last halt ended",
        );
        return conditions.since(ALLOWED, HALT_ENDED);
    } else {
        conditions.set(ALLOWED, true, "", "");
    }
    Timestamp::MIN
}

fn warn_if_ineffective(
    check: &MachineHealthCheck,
    targets: &[(&Machine, Health)],
    limit: usize,
    conditions: &mut ConditionsBuilder,
) {
    let ownerless = targets
        .iter()
        .all(|target| controller(&target.0.metadata).is_none());
    let why = if targets.is_empty() {
        return conditions.clear(EFFECTIVE);
    } else if limit == 0 {
        format!("spec.maxUnhealthy comes to 0 of {} Machines", targets.len())
    } else if ownerless && !remediation::is_external(check) {
        "none of its Machines has a controller that would replace it".into()
    } else {
        return conditions.clear(EFFECTIVE);
    };
    let message = format!("this check can never act: {why}");
    if conditions.set(EFFECTIVE, false, "CanNeverAct", &message) {
        conditions.event(true, "CanNeverAct", &message);
    }
}

fn show(mut obstacles: Vec<(Obstacle, &str)>, conditions: &mut ConditionsBuilder) {
    obstacles.sort_by_key(|entry| entry.0.reason);
    if let Some(reason) = obstacles.first().map(|entry| entry.0.reason) {
        let each = obstacles
            .iter()
            .map(|(obstacle, name)| format!("Machine {name}: {}", obstacle.message));
        conditions.warn(reason, reason, &summary(each));
    }
}
