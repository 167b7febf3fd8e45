//! Admission policies that keep the controller's broadest rights to what it has them for.

use millwright_api::MachineConfigPool;
use millwright_api::keys::NAMESPACE;
use serde_json::{Value, json};

use super::{check, matching, policy};

pub(super) fn all() -> Vec<Value> {
    let by_it = format!(
        "request.userInfo.username == 'system:serviceaccount:{NAMESPACE}:millwright-controller'"
    );
    [
        policy("millwright-own-grants", &by_it, grants(), json!({})),
        policy("millwright-own-webhooks", &by_it, webhooks(), json!({})),
        policy("millwright-own-lock", &by_it, lock(), json!({})),
    ]
    .concat()
}

/// A role cannot name objects by a prefix, nor those that are yet to be created.
fn grants() -> Value {
    let prefix = MachineConfigPool::GRANTS;
    json!({
        "matchConstraints": matching(
            "rbac.authorization.k8s.io",
            &["clusterroles", "clusterrolebindings"],
            &["CREATE", "UPDATE", "DELETE"],
        ),
        "validations": [
            check(
                &format!("request.name.startsWith('{prefix}')"),
                "the controller may write only the nodes' grants",
            ),
            check(
                "object == null || dyn(object).?rules.orValue([]).all(rule, rule.verbs == ['get'] && \
                 rule.?resources.orValue([]) == ['machineconfigs'] && has(rule.resourceNames))",
                "the controller may grant only the reading of MachineConfigs, by name",
            ),
            check(
                &format!(
                    "object == null || !has(dyn(object).roleRef) || \
                     (dyn(object).roleRef.name.startsWith('{prefix}:') && \
                     dyn(object).?subjects.orValue([]).all(subject, \
                     subject.kind == 'User' && subject.name.startsWith('system:node:')))"
                ),
                "the controller may grant only a pool's role, and only to nodes",
            ),
        ],
    })
}

/// Whoever says what a mutating webhook is called for, and where, can change any object.
fn webhooks() -> Value {
    let same = ["rules", "clientConfig.?service", "clientConfig.?url"].map(|field| {
        format!("object.webhooks.map(hook, hook.?{field}) == oldObject.webhooks.map(hook, hook.?{field})")
    });
    json!({
        "matchConstraints": matching(
            "admissionregistration.k8s.io",
            &["mutatingwebhookconfigurations", "validatingwebhookconfigurations"],
            &["UPDATE"],
        ),
        "validations": [check(
            &same.join(" && "),
            "the controller may not change a webhook's rules or address",
        )],
    })
}

/// Whoever can change a DaemonSet's pods can run anything on every node.
fn lock() -> Value {
    let mut constraints = matching("apps", &["daemonsets"], &["UPDATE"]);
    constraints["resourceRules"][0]["scope"] = json!("Namespaced");
    let same = [
        "spec",
        "metadata.?labels",
        "metadata.?ownerReferences",
        "metadata.?finalizers",
    ];
    let same = same.map(|field| format!("object.{field} == oldObject.{field}"));
    json!({
        "matchConstraints": constraints,
        "validations": [check(&same.join(" && "), "the controller may write only a DaemonSet's annotations")],
    })
}
