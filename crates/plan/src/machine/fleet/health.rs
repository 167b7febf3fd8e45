//! Runs a MachineHealthCheck. It acts only while few enough of its Machines are unhealthy, and says
//! so when it cannot act.

use millwright_api::machine::{Machine, MachineHealthCheck, MachineHealthCheckStatus, keys};

use super::Fleet;
use super::backoff::Holds;
use super::remedy::{self, Obstacle};
use super::verdict::{Rules, Verdict};
use crate::machine::draft::Draft;
use crate::machine::objects::{annotation, controller, labels, name};
use crate::machine::report::{Report, VALID, WAITING, summary};
use crate::machine::{Kind, Target};

pub(super) const ALLOWED: &str = "RemediationAllowed";
/// Condition, `False` while the check could never act on any of its Machines.
const EFFECTIVE: &str = "Effective";

pub(super) fn plan(
    check: &MachineHealthCheck,
    fleet: &Fleet,
    holds: &mut Holds,
    draft: &mut Draft,
) {
    let meta = &check.metadata;
    if annotation(meta, keys::PAUSED).is_some() || meta.deletion_timestamp.is_some() {
        return;
    }
    let mut next = check.clone();
    let status = next.status.get_or_insert_default();
    let mut report = Report::new(
        Target::new(Kind::MachineHealthCheck, meta),
        &status.conditions,
        draft.now,
    );
    let rules = Rules::new(&check.spec);
    report.validity(VALID, rules.as_ref().err().map(String::as_str));
    report.clear(WAITING);
    if let Ok(rules) = rules {
        let judged: Vec<_> = fleet
            .objects
            .machines
            .iter()
            .filter(|it| it.metadata.namespace == meta.namespace)
            .filter(|it| rules.selector.is_empty() || rules.selector.matches(labels(&it.metadata)))
            .map(|it| (it, rules.judge(it, &fleet.objects, draft)))
            .collect();
        let limit = rules.limit(judged.len());
        warn_if_futile(check, &judged, limit, &mut report);
        let allowed = count(&judged, limit, status, &mut report);
        let mut obstacles = Vec::new();
        for (machine, verdict) in &judged {
            let obstacle = match verdict {
                Verdict::Broken(why) if allowed => {
                    remedy::apply(check, machine, why, fleet, holds, draft)
                }
                Verdict::Healthy => remedy::withdraw(check, machine, fleet, draft),
                _ => None,
            };
            obstacles.extend(obstacle.map(|it| (it, name(&machine.metadata))));
        }
        show(obstacles, &mut report);
    }
    let (target, conditions, events) = report.finish();
    status.conditions = conditions;
    draft.update(&target, (check, &next), events);
}

/// Returns whether the check may act.
fn count(
    judged: &[(&Machine, Verdict)],
    limit: usize,
    status: &mut MachineHealthCheckStatus,
    report: &mut Report,
) -> bool {
    let healthy = judged
        .iter()
        .filter(|(it, verdict)| {
            *verdict == Verdict::Healthy
                && annotation(&it.metadata, keys::EXTERNAL_REMEDIATION).is_none()
        })
        .count();
    let unhealthy = judged.len() - healthy;
    if status.current_healthy > i64::try_from(healthy).ok() {
        let suspects = summary(judged.iter().filter_map(|(it, verdict)| match verdict {
            Verdict::Suspect(why) => Some(format!("Machine {}: {why}", name(&it.metadata))),
            _ => None,
        }));
        if !suspects.is_empty() {
            report.tell(false, "DetectedUnhealthy", &suspects);
        }
    }
    status.expected_machines = judged.len().try_into().ok();
    status.current_healthy = healthy.try_into().ok();
    status.remediations_allowed = Some(
        limit
            .saturating_sub(unhealthy)
            .try_into()
            .unwrap_or(i32::MAX),
    );
    if unhealthy <= limit {
        report.set(ALLOWED, true, "", "");
        return true;
    }
    let message = format!(
        "{unhealthy} of {} Machines are unhealthy or starting, and maxUnhealthy allows {limit}",
        judged.len()
    );
    if report.set(ALLOWED, false, "TooManyUnhealthy", &message) {
        report.tell(true, "RemediationRestricted", &message);
    }
    false
}

fn warn_if_futile(
    check: &MachineHealthCheck,
    judged: &[(&Machine, Verdict)],
    limit: usize,
    report: &mut Report,
) {
    let ownerless = judged.iter().all(|it| controller(&it.0.metadata).is_none());
    let why = if judged.is_empty() {
        return report.clear(EFFECTIVE);
    } else if limit == 0 {
        format!("spec.maxUnhealthy comes to 0 of {} Machines", judged.len())
    } else if ownerless && !remedy::is_external(check) {
        "none of its Machines has a controller that would replace it".into()
    } else {
        return report.clear(EFFECTIVE);
    };
    let message = format!("this check can never act: {why}");
    if report.set(EFFECTIVE, false, "CanNeverAct", &message) {
        report.tell(true, "CanNeverAct", &message);
    }
}

fn show(mut obstacles: Vec<(Obstacle, &str)>, report: &mut Report) {
    obstacles.sort_by_key(|it| it.0.reason);
    if let Some(reason) = obstacles.first().map(|it| it.0.reason) {
        let each = obstacles
            .iter()
            .map(|(it, name)| format!("Machine {name}: {}", it.message));
        report.hold(reason, reason, &summary(each));
    }
}
