//! What makes the API server ask the webhook, and carry on if it gets no answer.

use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhook, MutatingWebhookConfiguration, RuleWithOperations,
    ValidatingWebhook, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use kube::Resource;
use kube::core::ObjectMeta;
use millwright_api::machine::{Machine, MachineHealthCheck, MachineSet};
use millwright_api::node_config::NodeConfig;
use millwright_api::rollout_policy::RolloutPolicy;
use millwright_api::{
    ContainerRuntimeConfig, KubeletConfig, MachineConfig, MachineConfigPool, keys,
};

use super::{MUTATE, VALIDATE};

/// Both webhooks together may hang for less than the 15 s that a controller gives a request.
const TIMEOUT_SECONDS: i32 = 5;

/// The two configurations, both named `millwright`, for a webhook at this Service or base URL.
pub fn configurations(
    base: &WebhookClientConfig,
) -> (ValidatingWebhookConfiguration, MutatingWebhookConfiguration) {
    let metadata = ObjectMeta {
        name: Some("millwright".into()),
        ..Default::default()
    };
    let writes = ["CREATE", "UPDATE"];
    let validating = ValidatingWebhook {
        name: "validate.millwright.dev".into(),
        client_config: at(base, VALIDATE),
        rules: Some(vec![
            rule::<MachineConfig>(&writes),
            rule::<MachineConfigPool>(&writes),
            rule::<RolloutPolicy>(&writes),
            rule::<NodeConfig>(&writes),
            rule::<KubeletConfig>(&writes),
            rule::<ContainerRuntimeConfig>(&writes),
            rule::<Machine>(&writes),
            rule::<MachineSet>(&writes),
            rule::<MachineHealthCheck>(&writes),
        ]),
        match_conditions: Some(conditions()),
        admission_review_versions: vec!["v1".into()],
        failure_policy: Some("Ignore".into()),
        side_effects: "None".into(),
        timeout_seconds: Some(TIMEOUT_SECONDS),
        ..Default::default()
    };
    let mutating = MutatingWebhook {
        name: "default.millwright.dev".into(),
        client_config: at(base, MUTATE),
        rules: Some(vec![
            rule::<Machine>(&["CREATE"]),
            rule::<MachineSet>(&["CREATE"]),
        ]),
        admission_review_versions: validating.admission_review_versions.clone(),
        failure_policy: validating.failure_policy.clone(),
        side_effects: validating.side_effects.clone(),
        timeout_seconds: validating.timeout_seconds,
        ..Default::default()
    };
    (
        ValidatingWebhookConfiguration {
            metadata: metadata.clone(),
            webhooks: Some(vec![validating]),
        },
        MutatingWebhookConfiguration {
            metadata,
            webhooks: Some(vec![mutating]),
        },
    )
}

fn at(base: &WebhookClientConfig, path: &str) -> WebhookClientConfig {
    let mut config = base.clone();
    config.url = config
        .url
        .map(|url| format!("{}{path}", url.trim_end_matches('/')));
    if let Some(service) = &mut config.service {
        service.path = Some(path.into());
    }
    config
}

fn rule<K: Resource<DynamicType = ()>>(operations: &[&str]) -> RuleWithOperations {
    RuleWithOperations {
        api_groups: Some(vec![K::group(&()).into()]),
        api_versions: Some(vec![K::version(&()).into()]),
        resources: Some(vec![K::plural(&()).into()]),
        operations: Some(operations.iter().map(|verb| verb.to_string()).collect()),
        scope: Some("*".into()),
    }
}

/// The webhook would let these pass. Unasked, it cannot slow them down either.
fn conditions() -> Vec<MatchCondition> {
    let changed = format!(
        "oldObject == null || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec || \
         has(object.metadata.annotations) && ['{}'].exists(key, key in object.metadata.annotations && \
         !(has(oldObject.metadata.annotations) && key in oldObject.metadata.annotations && \
         oldObject.metadata.annotations[key] == object.metadata.annotations[key]))",
        super::verdict::JUDGED_ANNOTATIONS.join("', '")
    );
    let generated = format!(
        "request.kind.kind == 'MachineConfig' && has(object.metadata.annotations) && '{}' in object.metadata.annotations",
        keys::GENERATED_BY
    );
    // The controller writes a pool's target into its spec.
    let checked = "['machineConfigSelector', 'nodeSelector', 'maxUnavailable']";
    let is_by_a_user = format!(
        "request.kind.kind != 'MachineConfigPool' || oldObject == null || {checked}.exists(key, \
         key in object.spec && (!(key in oldObject.spec) || object.spec[key] != oldObject.spec[key]))"
    );
    let condition = |name: &str, expression| MatchCondition {
        name: name.into(),
        expression,
    };
    vec![
        condition("spec-changes", changed),
        condition("pool-settings-change", is_by_a_user),
        condition("not-generated", format!("!({generated})")),
    ]
}
