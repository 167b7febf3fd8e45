//! Machines, their sets and their health checks.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use millwright_api::machine::{Machine, MachineHealthCheck, MachineSet};
use millwright_api::manifest::Document;
use millwright_api::selector::Selector;

use super::decode;
use crate::Diagnostic;

pub(super) fn check(documents: &[Document], found: &mut Vec<Diagnostic>) {
    let machines = decode::<Machine>(documents, found);
    let mut labels = Vec::from_iter(machines.iter().map(|it| it.object.labels().clone()));
    for set in decode::<MachineSet>(documents, found) {
        let own = [set.object.spec.template.metadata.labels];
        if misses(&set.object.spec.selector, &own, set.document, found) {
            let at = set.document.error(
                "spec.selector",
                "does not match the labels of the set's own template",
            );
            found.push(
                Diagnostic::error("no-match", at)
                    .advising("repeat each label in spec.template.metadata.labels"),
            );
        }
        labels.extend(own);
    }
    for check in decode::<MachineHealthCheck>(documents, found) {
        let (spec, document) = (&check.object.spec, check.document);
        if misses(&spec.selector, &labels, document, found) && !labels.is_empty() {
            let at = document.error(
                "spec.selector",
                "matches no Machine or MachineSet in the input",
            );
            found.push(Diagnostic::warning("no-match", at));
        }
        if allows_none(spec.max_unhealthy.as_ref()) {
            let at = document.error(
                "spec.maxUnhealthy",
                "is zero, so this check never replaces a Machine",
            );
            found.push(Diagnostic::warning("no-effect", at).advising("raise it to 1 or more"));
        }
    }
}

pub(crate) fn allows_none(limit: Option<&IntOrString>) -> bool {
    match limit {
        Some(IntOrString::Int(count)) => *count == 0,
        Some(IntOrString::String(text)) => text.trim_end_matches('%') == "0",
        None => false,
    }
}

/// Whether the selector is valid and matches none of these. In this API, an empty one matches all.
fn misses(
    selector: &LabelSelector,
    labels: &[BTreeMap<String, String>],
    document: &Document,
    found: &mut Vec<Diagnostic>,
) -> bool {
    Selector::new(Some(selector))
        .map_err(|error| {
            found.push(Diagnostic::error(
                "invalid-selector",
                document.error("spec.selector", error.to_string()),
            ))
        })
        .is_ok_and(|it| !it.is_empty() && !labels.iter().any(|labels| it.matches(labels)))
}
