//! Lints of objects that are stored and do nothing, or that cannot be applied in the usual way.

use millwright_api::MachineConfiguration;
use millwright_api::kinds::Kind;
use millwright_api::machine::MachineHealthCheck;
use millwright_api::validation::MAX_ANNOTATION_BYTES;
use millwright_render::stored_size;

use super::{Findings, Objects};

pub(super) fn misnamed_singletons(objects: &Objects, findings: &mut Findings) {
    for document in objects.documents {
        let wanted = document.registered_kind().and_then(Kind::singleton);
        if let Some(wanted) = wanted.filter(|wanted| *wanted != document.name()) {
            let message = format!("is not {wanted}, so the object has no effect");
            findings.add(document, "metadata.name", message);
        }
    }
}

/// See <https://kubernetes.io/docs/tasks/manage-kubernetes-objects/declarative-config/#how-to-create-objects>.
pub(super) fn too_large_for_client_side_apply(objects: &Objects, findings: &mut Findings) {
    for document in objects.documents {
        // A cluster's own object has been stored somehow.
        let is_stored = !document.text("/metadata/uid").is_empty();
        let size = stored_size(document.value());
        if !is_stored && size > MAX_ANNOTATION_BYTES {
            let size = size.div_ceil(1024);
            let message = format!("makes the object {size} KiB, so a plain `kubectl apply` fails");
            findings.add(document, "spec", message);
        }
    }
}

pub(super) fn without_effect(objects: &Objects, findings: &mut Findings) {
    for check in objects.all::<MachineHealthCheck>() {
        if check.object.validate().is_ok_and(|rules| rules.is_off()) {
            let message = "is zero, so this check never replaces a Machine";
            findings.add_with_remedy(
                &check.document,
                "spec.maxUnhealthy",
                message,
                "raise it to 1 or more",
            );
        }
    }
    for pool in objects.pools.defined() {
        let most = &pool.document.value()["spec"]["maxUnavailable"];
        if *most == 0 || *most == "0%" {
            let (message, remedy) = (
                "is zero, and counts as 1",
                "to stop updates, set spec.paused",
            );
            findings.add_with_remedy(&pool.document, "spec.maxUnavailable", message, remedy);
        }
    }
    for configuration in objects.all::<MachineConfiguration>() {
        let policies = configuration
            .object
            .spec
            .node_disruption_policy
            .unwrap_or_default();
        for (index, policy) in policies.files.iter().enumerate() {
            if !policy.path.starts_with('/') || policy.path.contains('*') {
                let field = format!("spec.nodeDisruptionPolicy.files[{index}].path");
                let message = "matches no file, so a change that it is meant for takes a reboot";
                let remedy =
                    "give the absolute path of a file or of a folder above it, with no `*`";
                findings.add_with_remedy(&configuration.document, &field, message, remedy);
            }
        }
    }
}
