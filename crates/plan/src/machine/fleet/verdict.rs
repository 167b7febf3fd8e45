//! A health check's rules, and what they say of one Machine.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use millwright_api::machine::{Machine, MachineHealthCheckSpec, UnhealthyCondition};
use millwright_api::selector::Selector;

use crate::machine::draft::Draft;
use crate::machine::duration;
use crate::machine::objects::{Objects, created};
use crate::machine::record::Record;
use crate::retry::later;

/// A spec that has been checked.
pub(super) struct Rules<'a> {
    pub(super) selector: Selector,
    conditions: Vec<(&'a UnhealthyCondition, SignedDuration)>,
    startup: SignedDuration,
    limit: Limit,
}

enum Limit {
    Count(usize),
    Percent(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verdict {
    Healthy,
    /// It has no Node yet, or is being deleted.
    InTransit,
    /// Its Node meets a condition, though not yet for long enough.
    Suspect(String),
    Broken(String),
}

impl<'a> Rules<'a> {
    pub(super) fn new(spec: &'a MachineHealthCheckSpec) -> Result<Self, String> {
        let conditions = spec
            .unhealthy_conditions
            .iter()
            .enumerate()
            .map(|(index, it)| {
                let field = format!("spec.unhealthyConditions[{index}]");
                if it.type_.is_empty() || it.status.is_empty() {
                    return Err(format!("{field}: needs a type and a status"));
                }
                let timeout = if it.timeout.is_empty() {
                    "0"
                } else {
                    &it.timeout
                };
                let timeout =
                    duration::parse(timeout).map_err(|it| format!("{field}.timeout: {it}"))?;
                Ok((it, timeout))
            });
        if let Some(template) = &spec.remediation_template {
            let kind = template
                .kind
                .as_deref()
                .and_then(|it| it.strip_suffix("Template"));
            if kind.is_none() || template.name.is_none() || template.api_version.is_none() {
                return Err("spec.remediationTemplate: needs an apiVersion, a name, and a kind that ends in Template".into());
            }
        }
        let startup = duration::parse(spec.node_startup_timeout.as_deref().unwrap_or("10m"));
        let limit = match &spec.max_unhealthy {
            None => Some(Limit::Percent(100)),
            Some(IntOrString::Int(count)) => usize::try_from(*count).ok().map(Limit::Count),
            Some(IntOrString::String(text)) => match text.strip_suffix('%') {
                Some(percent) => percent
                    .parse()
                    .ok()
                    .filter(|it| *it <= 100)
                    .map(Limit::Percent),
                None => text.parse().ok().map(Limit::Count),
            },
        };
        Ok(Self {
            selector: Selector::new(Some(&spec.selector))
                .map_err(|it| format!("spec.selector.{it}"))?,
            conditions: conditions.collect::<Result<_, _>>()?,
            startup: startup.map_err(|it| format!("spec.nodeStartupTimeout: {it}"))?,
            limit: limit.ok_or("spec.maxUnhealthy: must be a number from 0, or a percentage")?,
        })
    }

    /// How many of so many Machines may be unhealthy.
    pub(super) fn limit(&self, machines: usize) -> usize {
        match self.limit {
            Limit::Count(count) => count,
            Limit::Percent(percent) => machines * percent / 100,
        }
    }

    pub(super) fn judge(&self, machine: &Machine, objects: &Objects, draft: &mut Draft) -> Verdict {
        if objects.is_deleting(&machine.metadata) {
            return Verdict::InTransit;
        }
        let trouble = super::set::trouble(machine)
            .map(|it| format!(": {it}"))
            .unwrap_or_default();
        if machine.phase() == "Failed" {
            return Verdict::Broken(format!("it has failed{trouble}"));
        }
        let Some(name) = machine.node_name() else {
            if self.startup.is_zero() || !draft.reached(later(start(machine), self.startup)) {
                return Verdict::InTransit;
            }
            return Verdict::Broken(format!(
                "it has had no Node for {:#}{trouble}",
                self.startup
            ));
        };
        let Some(node) = objects.node_of(machine) else {
            if objects.nodes.unreadable().any(|it| it.key == name) {
                return Verdict::InTransit;
            }
            return Verdict::Broken(format!("its Node {name} is gone"));
        };
        let mut verdict = Verdict::Healthy;
        for (condition, timeout) in &self.conditions {
            let Some(since) = node.since(&condition.type_, &condition.status) else {
                continue;
            };
            let state = format!("{}={}", condition.type_, condition.status);
            // To replace a node that is trying a config would hide that the config is bad, and hand
            // it to the next node. It gets its rollback deadline, and the time for a second reboot.
            let timeout = node
                .trial()
                .map_or(*timeout, |it| timeout.saturating_mul(2).saturating_add(it));
            if draft.reached(later(since, timeout)) {
                return Verdict::Broken(format!("its Node {name} has had {state} for {timeout:#}"));
            }
            verdict = Verdict::Suspect(format!("its Node {name} has {state}"));
        }
        verdict
    }
}

/// A launch that was held up still gets the whole of its time.
fn start(machine: &Machine) -> Timestamp {
    let launch = Record::of(machine).filter(|it| it.instance.is_some());
    launch.map_or(created(&machine.metadata), |it| it.last_attempt)
}
