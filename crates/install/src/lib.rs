//! The objects that put millwright on a cluster, and the decisions of taking it off.
//!
//! The same options and facts give the same objects, so applying them again changes nothing.

mod admission_policies;
pub mod certificates;
pub mod object;
mod options;
pub mod readiness;
mod renewal;
mod roles;
pub mod uninstall;
mod workloads;

use millwright_api::keys::NAMESPACE;
use millwright_api::kinds::Kind;
use serde_json::{Value, json};

pub use self::admission_policies::node_admission_policies;
use self::object::{named, ours};
pub use self::options::{Facts, Options, RecordError};
pub use self::renewal::RenewalController;
pub use self::roles::{agent_rules, interim_grant};
pub use self::workloads::{WEBHOOK_PORT, agent_removal};

/// The namespace of Machines, unless others are given too.
pub const MACHINE_NAMESPACE: &str = millwright_generate::UserData::NAMESPACE;

/// What must be there before anything else: namespaces and CRDs.
pub fn foundations(options: &Options) -> Vec<Value> {
    let mut own = named(Kind::Namespace, None, NAMESPACE, json!({}));
    // The agent's installer is privileged, and the config server is on the host's network.
    for mode in ["enforce", "audit", "warn"] {
        own["metadata"]["labels"][format!("pod-security.kubernetes.io/{mode}")] =
            json!("privileged");
    }
    // OpenShift would otherwise keep the pods to its default node selector:
    // <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/install/0000_80_machine-config_00_namespace.yaml>
    own["metadata"]["annotations"] = json!({"openshift.io/node-selector": ""});
    // A Role needs its namespace, and only a Role can keep access to Secrets within one.
    let others = roles::SETTINGS_NAMESPACES
        .into_iter()
        .chain(options.all_machine_namespaces())
        .map(|name| named(Kind::Namespace, None, name, json!({})));
    let crds = millwright_api::crds()
        .into_iter()
        .map(|crd| ours(json!(crd)));
    [own]
        .into_iter()
        .chain(others)
        .chain(crds)
        .map(kept)
        .collect()
}

/// The object, marked so that no tool deletes it, and with it what users have put in it.
fn kept(mut object: Value) -> Value {
    for (key, value) in [
        ("helm.sh/resource-policy", "keep"),
        (
            "argocd.argoproj.io/sync-options",
            "Prune=false,Delete=false",
        ),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ] {
        object["metadata"]["annotations"][key] = json!(value);
    }
    object
}

/// Admission policies, then roles, then the workloads that run with them. None holds a secret.
pub fn parts(options: &Options, facts: &Facts) -> Vec<Value> {
    [
        vec![options.record()],
        admission_policies::all(),
        roles::all(options, facts),
        workloads::all(options, facts),
    ]
    .concat()
}

#[cfg(test)]
fn fullest() -> Vec<Value> {
    let options = Options {
        provider: Some("aws".into()),
        machine_namespaces: ["team-a".to_owned()].into(),
        ..Options::default()
    };
    [foundations(&options), parts(&options, &Facts::default())].concat()
}
