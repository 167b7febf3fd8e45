//! The rules of Machines, sets and health checks, but for those of a provider's own spec.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use super::{Machine, MachineHealthCheck, MachineSet, MachineSpec, UnhealthyCondition, keys};
use crate::selector::Selector;
use crate::validation::{
    FieldError, IntOrPercent, LABEL_KEY_RULE, LABEL_VALUE_RULE, duration, is_label_key,
    is_label_value, metadata_errors,
};

/// The timeout of an unhealthy condition that names none.
const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

type Map = BTreeMap<String, String>;

/// Which Machines a set counts, and how many it is to have.
#[derive(Clone, Debug)]
pub struct SetSize {
    /// It is not empty, and it matches the template.
    pub selector: Selector,
    /// `spec.replicas`.
    pub replicas: usize,
}

/// The spec of a health check, with its defaults.
#[derive(Clone, Debug)]
pub struct HealthRules<'a> {
    /// An empty one stands for every Machine of the namespace.
    pub selector: Selector,
    /// Each condition, with its timeout.
    pub conditions: Vec<(&'a UnhealthyCondition, SignedDuration)>,
    /// `spec.nodeStartupTimeout`. Zero means for ever.
    pub startup: SignedDuration,
    /// `spec.maxUnhealthy`.
    pub max_unhealthy: IntOrPercent,
}

impl HealthRules<'_> {
    /// Whether `maxUnhealthy` is zero, which turns the check off.
    pub fn is_off(&self) -> bool {
        self.max_unhealthy.of(100) == 0
    }
}

impl Machine {
    /// Every field that is wrong.
    pub fn validate(&self) -> Result<(), Vec<FieldError>> {
        let mut errors = self.spec.errors("spec");
        errors.extend(timeout_errors(self.annotations(), "metadata"));
        unless(errors, Some(()))
    }

    /// The duration in the annotation with this key, if there is one.
    pub fn timeout(&self, key: &str) -> Result<Option<SignedDuration>, FieldError> {
        annotated_timeout(self.annotations(), "metadata", key)
    }
}

impl MachineSet {
    /// Its size, or every field that is wrong.
    pub fn validate(&self) -> Result<SetSize, Vec<FieldError>> {
        let (template, size) = (&self.spec.template, self.size());
        let mut errors = size.clone().err().unwrap_or_default();
        let (meta, at) = (&template.metadata, "spec.template.metadata");
        errors.extend(metadata_errors(&meta.labels, &meta.annotations, at));
        errors.extend(timeout_errors(&meta.annotations, at));
        errors.extend(template.spec.errors("spec.template.spec"));
        errors.extend(self.replacement().err().into_iter().chain(self.misplaced()));
        unless(errors, size.ok())
    }

    /// The part of [`Self::validate`] that a set needs to count its Machines and to shrink.
    pub fn size(&self) -> Result<SetSize, Vec<FieldError>> {
        let mut errors = Vec::new();
        let selector = keep(self.selector(), &mut errors);
        let labels = &self.spec.template.metadata.labels;
        if selector
            .as_ref()
            .is_some_and(|selector| !selector.matches(labels))
        {
            let message = "does not match spec.template.metadata.labels";
            errors.push(FieldError::new("no-match", "spec.selector", message));
        }
        let replicas = usize::try_from(self.spec.replicas.unwrap_or(1))
            .map_err(|_| FieldError::invalid("spec.replicas", "must not be negative"));
        let size = selector.zip(keep(replicas, &mut errors));
        let size = size.map(|(selector, replicas)| SetSize { selector, replicas });
        unless(errors, size)
    }

    /// Its selector, if that could select any Machine.
    pub fn selector(&self) -> Result<Selector, FieldError> {
        Some(selector(&self.spec.selector)?)
            .filter(|selector| !selector.is_empty())
            .ok_or_else(|| FieldError::new("missing", "spec.selector", "must not be empty"))
    }
}

impl MachineHealthCheck {
    /// Its rules, or every field that is wrong.
    pub fn validate(&self) -> Result<HealthRules<'_>, Vec<FieldError>> {
        let (spec, mut errors) = (&self.spec, Vec::new());
        let selector = keep(selector(&spec.selector), &mut errors);
        let mut conditions = Vec::new();
        for (index, condition) in spec.unhealthy_conditions.iter().enumerate() {
            let field = format!("spec.unhealthyConditions[{index}]");
            if condition.type_.is_empty() || condition.status.is_empty() {
                let message = "needs a type and a status";
                errors.push(FieldError::new("missing", &field, message));
            }
            let timeout = keep(condition_timeout(condition, &field), &mut errors);
            conditions.extend(timeout.map(|timeout| (condition, timeout)));
        }
        let startup = spec.node_startup_timeout.as_deref().unwrap_or("10m");
        let startup = keep(timeout(startup, "spec.nodeStartupTimeout"), &mut errors);
        let limit = keep(max_unhealthy(spec.max_unhealthy.as_ref()), &mut errors);
        if let Some(template) = &spec.remediation_template {
            let kind = template.kind.as_deref().unwrap_or_default();
            let is_named = template.name.is_some() && template.api_version.is_some();
            if !is_named || !kind.ends_with("Template") {
                let message = "needs an apiVersion, a name, and a kind that ends in Template";
                errors.push(FieldError::invalid("spec.remediationTemplate", message));
            }
        }
        let rules = selector.zip(startup).zip(limit);
        let rules = rules.map(|((selector, startup), max_unhealthy)| HealthRules {
            selector,
            conditions,
            startup,
            max_unhealthy,
        });
        unless(errors, rules)
    }
}

impl UnhealthyCondition {
    /// Whether it is the cloud's notice that it takes a spot instance back.
    pub fn is_spot_notice(&self) -> bool {
        self.type_ == "Terminating" && self.status == "True"
    }
}

impl MachineSpec {
    fn errors(&self, at: &str) -> Vec<FieldError> {
        let (meta, field) = (&self.metadata, format!("{at}.metadata"));
        let mut errors = metadata_errors(&meta.labels, &meta.annotations, &field);
        if self.provider_spec.kind().is_empty() {
            let field = format!("{at}.providerSpec.value.kind");
            let message = "is missing, so no provider can launch it";
            errors.push(FieldError::new("missing", field, message));
        }
        for (index, taint) in self.taints.iter().enumerate() {
            let clashes = |other: &Taint| {
                (&other.key, &other.effect) == (&taint.key, &taint.effect)
                    && taint_value(other) != taint_value(taint)
            };
            let clash = self.taints.iter().take(index).any(clashes);
            let clash = clash.then_some(("key", "an earlier taint has this key and effect"));
            errors.extend(taint_fault(taint).or(clash).map(|(field, message)| {
                FieldError::invalid(format!("{at}.taints[{index}].{field}"), message)
            }));
        }
        let hooks = &self.lifecycle_hooks;
        for (step, hooks) in [
            ("preDrain", &hooks.pre_drain),
            ("preTerminate", &hooks.pre_terminate),
        ] {
            for (index, hook) in hooks.iter().enumerate() {
                let (field, message) = if !is_hook_name(&hook.name) {
                    (
                        "name",
                        "must be 3 to 256 characters, in the form of a label's key",
                    )
                } else if hooks
                    .iter()
                    .take(index)
                    .any(|earlier| earlier.name == hook.name)
                {
                    ("name", "an earlier hook has this name")
                } else if !(3..=512).contains(&hook.owner.chars().count()) {
                    ("owner", "must be 3 to 512 characters")
                } else {
                    continue;
                };
                let field = format!("{at}.lifecycleHooks.{step}[{index}].{field}");
                errors.push(FieldError::invalid(field, message));
            }
        }
        errors
    }
}

/// A taint's value. An absent one and an empty one are the same.
pub fn taint_value(taint: &Taint) -> &str {
    taint.value.as_deref().unwrap_or_default()
}

/// The field for which the API server would refuse this taint on a Node, and why.
pub fn taint_fault(taint: &Taint) -> Option<(&'static str, &'static str)> {
    if !is_label_key(&taint.key) {
        Some(("key", LABEL_KEY_RULE))
    } else if !is_label_value(taint_value(taint)) {
        Some(("value", LABEL_VALUE_RULE))
    } else if !["NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&taint.effect.as_str()) {
        Some((
            "effect",
            "must be NoSchedule, PreferNoSchedule or NoExecute",
        ))
    } else {
        None
    }
}

/// The CRD asks for the form of a label's key, but lets its last part be longer.
fn is_hook_name(name: &str) -> bool {
    let (prefix, last) = name.split_at(name.find('/').map_or(0, |slash| slash + 1));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (3..=256).contains(&name.len())
        && is_label_key(&format!("{prefix}a"))
        && last.chars().all(is_plain)
        && last.starts_with(char::is_alphanumeric)
        && last.ends_with(char::is_alphanumeric)
}

fn timeout_errors(annotations: &Map, at: &str) -> Vec<FieldError> {
    let keys = [keys::SECRET_TIMEOUT, keys::DRAIN_TIMEOUT].into_iter();
    keys.filter_map(|key| annotated_timeout(annotations, at, key).err())
        .collect()
}

fn annotated_timeout(
    annotations: &Map,
    at: &str,
    key: &str,
) -> Result<Option<SignedDuration>, FieldError> {
    let parse = |text: &String| timeout(text, &format!("{at}.annotations[{key}]"));
    annotations.get(key).map(parse).transpose()
}

fn timeout(text: &str, field: &str) -> Result<SignedDuration, FieldError> {
    let unsigned = duration(text).filter(|_| !text.starts_with(['+', '-']));
    unsigned.ok_or_else(|| no_duration(text, field))
}

fn no_duration(text: &str, field: &str) -> FieldError {
    let message = format!("{text:?} is not a duration such as 0s, 300s, 10m or 1h30m");
    FieldError::invalid(field, message)
}

fn condition_timeout(
    condition: &UnhealthyCondition,
    at: &str,
) -> Result<SignedDuration, FieldError> {
    let (text, field) = (condition.timeout.as_str(), format!("{at}.timeout"));
    // The CRD is stricter than Go: it wants a unit, and a digit on each side of a point.
    let is_digit = |c: char| c.is_ascii_digit();
    let parts = Vec::from_iter(text.split('.'));
    let has_digits = |pair: &[&str]| pair[0].ends_with(is_digit) && pair[1].starts_with(is_digit);
    match text {
        // The instance is gone long before the usual timeout.
        "" if condition.is_spot_notice() => Ok(SignedDuration::ZERO),
        "" => Ok(DEFAULT_TIMEOUT),
        _ if text != "0" && parts.windows(2).all(has_digits) => timeout(text, &field),
        _ => Err(no_duration(text, &field)),
    }
}

fn max_unhealthy(value: Option<&IntOrString>) -> Result<IntOrPercent, FieldError> {
    let limit = match value {
        None => Some(IntOrPercent::Percent(100)),
        Some(IntOrString::String(text)) if text.starts_with('+') => None,
        // The CRD takes a number in quotes too.
        Some(IntOrString::String(text)) if !text.ends_with('%') => {
            text.parse().ok().map(IntOrPercent::Int)
        }
        Some(value) => IntOrPercent::parse(value),
    };
    let message = "must be a whole number from 0, or a percentage up to 100%";
    limit
        .filter(|limit| !matches!(limit, IntOrPercent::Percent(101..)))
        .ok_or_else(|| FieldError::invalid("spec.maxUnhealthy", message))
}

fn selector(selector: &LabelSelector) -> Result<Selector, FieldError> {
    Selector::new(Some(selector)).map_err(|error| {
        let field = format!("spec.selector.matchExpressions[{}]", error.index);
        FieldError::new("invalid-selector", field, error.fault.to_string())
    })
}

/// The value, or else one more error.
fn keep<T>(result: Result<T, FieldError>, errors: &mut Vec<FieldError>) -> Option<T> {
    result.map_err(|error| errors.push(error)).ok()
}

fn unless<T>(errors: Vec<FieldError>, value: Option<T>) -> Result<T, Vec<FieldError>> {
    value.filter(|_| errors.is_empty()).ok_or(errors)
}
