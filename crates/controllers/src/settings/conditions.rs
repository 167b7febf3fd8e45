//! The conditions of the ControllerConfig, the NodeConfigs, the KubeletConfigs, the ContainerRuntimeConfigs
//! and the image policies.
//!
//! Success is reported only once the configs are stored, so that a script may wait for it.

use crate::pool::{HAS_NO_EFFECT, reported_without_effect};
use millwright_api::image_policy::ImagePolicyStatus;
use millwright_api::kinds::{Kind, Registered};
use millwright_api::{Condition, ControllerConfig, MachineConfigPool, SettingStatus};
use millwright_generate::{ObjectName, Problem};
use millwright_reconcile::{Operation, Request, Subject, Subresource};
use serde::Serialize;
use serde_json::Value;

use super::builder::{AS_EXPECTED, Builder, summary};
use super::desired::{Desired, name_of, with_selectors};

pub(super) fn plan(builder: &mut Builder) {
    if builder.is_writing {
        return;
    }
    let inputs = &builder.desired.inputs;
    if let Some(stored) = &inputs.controller_config {
        controller_config(stored, builder);
    }
    for config in &inputs.node_configs {
        setting(config, config.status.as_ref(), builder);
    }
    for config in &inputs.kubelet_configs {
        setting(config, config.status.as_ref(), builder);
    }
    for config in &inputs.runtime_configs {
        setting(config, config.status.as_ref(), builder);
    }
    for policy in &inputs.cluster_image_policies {
        image_policy(policy, policy.status.as_ref(), builder);
    }
    for policy in &inputs.image_policies {
        image_policy(policy, policy.status.as_ref(), builder);
    }
}

fn image_policy<K: Registered + Serialize>(
    object: &K,
    stored: Option<&ImagePolicyStatus>,
    builder: &mut Builder,
) {
    let outcome = condition(&ObjectName::of(object), &Value::Null, builder);
    let reason = outcome
        .reason
        .replace("AcceptedWithWarnings", "ConflictScopes");
    let mut status = stored.cloned().unwrap_or_default();
    Condition::new("Pending", !outcome.holds(), &reason, outcome.message)
        .set_in(&mut status.conditions, builder.requests.now);
    if stored != Some(&status) {
        update_status(object, status, None, builder);
    }
}

/// Whether the conditions of its own object report the problem. One that does not decode gets none.
pub(super) fn report(problem: &Problem, desired: &Desired) -> bool {
    with_selectors(&desired.inputs).any(|object| object == problem.object)
}

/// Replaces an object's status. A new `failure` gets a warning Event once that is stored.
pub(super) fn update_status<K: Registered + Serialize>(
    object: &K,
    status: impl Serialize,
    failure: Option<&Condition>,
    builder: &mut Builder,
) {
    let mut request = Request::create_or_update(object).to(Subresource::Status);
    request.body["status"] = serde_json::json!(status);
    let event = failure.map(|failure| {
        request
            .object
            .event(true, &failure.reason, &failure.message)
    });
    builder.requests.send(request.with_events(event));
}

fn controller_config(config: &ControllerConfig, builder: &mut Builder) {
    let has_own_status = |problem: &Problem| {
        matches!(
            problem.object.kind,
            Kind::NodeConfig
                | Kind::KubeletConfig
                | Kind::ContainerRuntimeConfig
                | Kind::ImagePolicy
        )
    };
    let problems = builder
        .desired
        .problems
        .iter()
        .filter(|problem| !has_own_status(problem));
    let errors = Vec::from_iter(
        problems
            .map(Problem::to_string)
            .chain(builder.failures.clone()),
    );
    let reason = if errors.is_empty() {
        AS_EXPECTED
    } else {
        "SettingsNotApplied"
    };
    let failing = Condition::new(
        "TemplateControllerFailing",
        !errors.is_empty(),
        reason,
        summary(&errors),
    );
    let before = config.status.clone().unwrap_or_default();
    let mut status = before.clone();
    status.observed_generation = config.metadata.generation.unwrap_or_default();
    if status.observed_generation != before.observed_generation {
        // OpenShift's list of them would now be out of date.
        status.controller_certificates = None;
    }
    for condition in [
        Condition::new("TemplateControllerRunning", false, reason, ""),
        Condition::new("TemplateControllerCompleted", errors.is_empty(), reason, ""),
        failing.clone(),
    ] {
        condition.set_in(&mut status.conditions, builder.requests.now);
    }
    if status != before {
        let is_new = before
            .conditions
            .iter()
            .all(|earlier| earlier.message != failing.message);
        update_status(
            config,
            status,
            (failing.holds() && is_new).then_some(&failing),
            builder,
        );
    }
}

fn setting<K: Registered + Serialize>(
    object: &K,
    stored: Option<&SettingStatus>,
    builder: &mut Builder,
) {
    let observed_generation = object.meta().generation;
    let last = stored.and_then(|status| status.conditions.as_ref()?.last());
    let is_observed =
        stored.is_some_and(|status| status.observed_generation == observed_generation);
    let condition = condition(
        &name_of(object),
        &serde_json::json!(object)["spec"],
        builder,
    );
    // OpenShift's config still says what this generation of the object asked for.
    if is_observed
        && condition.reason == "Superseded"
        && last.is_some_and(|last| last.reason.is_empty())
    {
        return;
    }
    let mut conditions = Vec::from_iter(last.filter(|last| last.type_ == condition.type_).cloned());
    condition
        .clone()
        .set_in(&mut conditions, builder.requests.now);
    let status = SettingStatus {
        observed_generation,
        conditions: Some(conditions),
    };
    if stored != Some(&status) {
        let is_new = last.is_none_or(|last| last.message != condition.message);
        update_status(
            object,
            status,
            (!condition.holds() && is_new).then_some(&condition),
            builder,
        );
    }
}

fn condition(object: &ObjectName, spec: &Value, builder: &Builder) -> Condition {
    // OpenShift gives a failure the status False, and its users' scripts expect that:
    // <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/pkg/controller/kubelet-config/helpers.go#L396>
    let failure = |reason, message: String| Condition::new("Failure", false, reason, message);
    let (desired, generated) = (builder.desired, &builder.desired.generated);
    let is_own = |problem: &&Problem| problem.object == *object;
    let errors = Vec::from_iter(desired.problems.iter().filter(is_own));
    if let Some(first) = errors.first() {
        let reason = match first.error.code {
            Problem::NO_BASE => "NoBaseConfig",
            Problem::NO_POOL => "NoPool",
            _ => "Refused",
        };
        return failure(reason, summary(errors));
    }
    let warnings = Vec::from_iter(generated.warnings.iter().filter(is_own));
    if warnings
        .iter()
        .any(|warning| warning.error.code == Problem::SUPERSEDED)
    {
        return failure("Superseded", summary(warnings));
    }
    let object = object.to_string();
    if generated.needs_salt && generated.withheld.contains(&object) {
        return failure("NotStored", summary(&builder.failures));
    }
    if desired.has_unreadable_singleton
        || desired.has_unreadable_pool
        || generated.withheld.contains(&object)
    {
        let causes = desired
            .problems
            .iter()
            .map(|problem| format!("waits for {problem}"));
        return failure("HeldBack", summary(causes));
    }
    let names = Vec::from_iter(generated.configs_made_from(&object));
    let is_unwritten = |name| {
        let subject = Subject::new(Kind::MachineConfig, name, Operation::Write);
        builder.requests.plan.wanted.contains(&subject)
    };
    if names.iter().any(is_unwritten) {
        return failure("NotStored", summary(&builder.failures));
    }
    let mut warnings = Vec::from_iter(warnings.iter().map(ToString::to_string));
    warnings.extend(without_effect(spec, &names, builder));
    let reason = if warnings.is_empty() {
        AS_EXPECTED
    } else {
        "AcceptedWithWarnings"
    };
    let headline = if names.is_empty() {
        "It sets nothing".into()
    } else {
        format!("It is in {}", names.join(", "))
    };
    let lines = [headline].into_iter().chain(warnings);
    Condition::new("Success", true, reason, summary(lines))
}

/// What the pools that take these configs say of the fields that the spec sets.
fn without_effect(spec: &Value, configs: &[String], builder: &Builder) -> Vec<String> {
    let takes_one = |pool: &&MachineConfigPool| {
        let mut sources = pool
            .spec
            .configuration
            .iter()
            .flat_map(|target| &target.source);
        sources.any(|source| {
            source
                .name
                .as_ref()
                .is_some_and(|name| configs.contains(name))
        })
    };
    let is_set = |sentence: &&str| {
        let field = sentence.split(HAS_NO_EFFECT).next().unwrap_or_default();
        !field
            .split('.')
            .fold(spec, |value, name| &value[name])
            .is_null()
    };
    let pools = builder.controller.pools.iter().filter(takes_one);
    pools
        .flat_map(reported_without_effect)
        .filter(is_set)
        .map(String::from)
        .collect()
}
