//! Objects as JSON, and whose they are. Nothing that somebody else made is ever changed or deleted.

use millwright_api::kinds::Kind;
use millwright_reconcile::{ObjectRef, ResourceKind};
use serde_json::{Value, json};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// A second mark, since Helm puts its own name into [`MANAGED_BY`].
const INSTALLED: &str = "millwright.dev/installed";
/// All that was installed matches one of these label selectors, or both.
pub const SELECTORS: [&str; 2] = ["app.kubernetes.io/managed-by=millwright", INSTALLED];

/// The kinds whose objects go once they are not wanted, in an order in which they may. To delete a
/// Namespace or a CRD would delete what users have put in it.
pub const REMOVABLE: [Kind; 16] = [
    Kind::ValidatingWebhookConfiguration,
    Kind::MutatingWebhookConfiguration,
    Kind::MachineHealthCheck,
    Kind::PodDisruptionBudget,
    Kind::Deployment,
    Kind::DaemonSet,
    Kind::Service,
    Kind::ClusterRoleBinding,
    Kind::ClusterRole,
    Kind::RoleBinding,
    Kind::Role,
    Kind::ServiceAccount,
    Kind::ValidatingAdmissionPolicyBinding,
    Kind::ValidatingAdmissionPolicy,
    Kind::Secret,
    Kind::ConfigMap,
];

/// Which object this is, in whichever version.
pub fn identify(object: &Value) -> ObjectRef {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let [api_version, kind, name] =
        ["/apiVersion", "/kind", "/metadata/name"].map(|pointer| text(pointer).unwrap_or_default());
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let kind = match Kind::find(group, kind) {
        Some(kind) => kind.into(),
        None => ResourceKind::Discovered {
            api_version: api_version.into(),
            kind: kind.into(),
        },
    };
    ObjectRef::named(kind, text("/metadata/namespace"), name)
}

/// The object, marked as installed by us.
pub fn ours(mut object: Value) -> Value {
    object["metadata"]["labels"][MANAGED_BY] = json!("millwright");
    object["metadata"]["labels"][INSTALLED] = json!("true");
    object
}

pub(crate) fn named(kind: Kind, namespace: Option<&str>, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = json!(kind.api_version());
    body["kind"] = json!(kind.name());
    body["metadata"]["name"] = json!(name);
    if let Some(namespace) = namespace {
        body["metadata"]["namespace"] = json!(namespace);
    }
    ours(body)
}

/// Whether a stored object has our mark, and OpenShift has not taken it since.
pub fn is_ours(stored: &Value) -> bool {
    let labels = &stored["metadata"]["labels"];
    (labels[MANAGED_BY] == "millwright" || labels[INSTALLED] == "true") && !is_openshifts(stored)
}

/// OpenShift's API repository and its release manifests set these annotations.
fn is_openshifts(stored: &Value) -> bool {
    let annotations = stored["metadata"]["annotations"].as_object();
    let mut keys = annotations
        .into_iter()
        .flat_map(|annotations| annotations.keys());
    keys.any(|key| key == "api-approved.openshift.io" || key.contains("release.openshift.io/"))
}

/// Whether `wanted` may be applied over what is stored under its name.
pub fn may_replace(stored: &Value, wanted: &Value) -> bool {
    // `millwright crds` prints no mark, but nobody else describes a kind in our words.
    let words = "/spec/versions/0/schema/openAPIV3Schema/description";
    let is_our_crd = wanted
        .pointer(words)
        .is_some_and(|description| stored.pointer(words) == Some(description));
    let is_our_namespace = identify(wanted)
        == ObjectRef::named(Kind::Namespace, None, millwright_api::keys::NAMESPACE);
    is_ours(stored) || is_our_namespace || (is_our_crd && !is_openshifts(stored))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_object_is_marked_and_of_a_known_kind_and_has_a_name_of_its_own() {
        let objects = crate::fullest();
        for object in &objects {
            let id = identify(object);
            assert!(is_ours(object), "{id}");
            let mut known = REMOVABLE
                .into_iter()
                .chain([Kind::Namespace, Kind::CustomResourceDefinition]);
            assert!(known.any(|kind| id.kind == kind), "{id}");
            assert_eq!(object["apiVersion"], id.kind.api_version(), "{id}");
        }
        let ids: BTreeSet<_> = objects.iter().map(identify).collect();
        assert_eq!(ids.len(), objects.len());
    }

    #[test]
    fn a_crd_is_replaced_only_if_we_made_it() {
        for printed in millwright_api::crds().into_iter().map(|crd| json!(crd)) {
            let wanted = ours(printed.clone());
            assert!(may_replace(&printed, &wanted), "{}", identify(&wanted));

            let mut taken = wanted.clone();
            taken["metadata"]["annotations"] = json!({"api-approved.openshift.io": "yes"});
            assert!(!may_replace(&taken, &wanted));

            let mut foreign = printed;
            foreign["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = json!("x");
            assert!(!may_replace(&foreign, &wanted));
        }
    }
}
