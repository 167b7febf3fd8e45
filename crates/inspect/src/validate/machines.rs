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
    for machine in &machines {
        provider_spec(&machine.object, "spec", machine.document, found);
    }
    for set in decode::<MachineSet>(documents, found) {
        if set.object.spec.replicas.is_some_and(i32::is_negative) {
            let at = set.document.error("spec.replicas", "must not be negative");
            found.push(Diagnostic::error("invalid-value", at));
        }
        let template = set.object.spec.template;
        let own = [template.metadata.labels];
        // Without these, a set's manifest is a patch of one that exists.
        if set.object.spec.selector != LabelSelector::default()
            && !template.spec.provider_spec.value.is_null()
        {
            let mut machine = Machine::new("", template.spec);
            machine.labels_mut().clone_from(&own[0]);
            provider_spec(&machine, "spec.template.spec", set.document, found);
        }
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

/// Of the providers, only AWS's rules are known here.
fn provider_spec(machine: &Machine, spec: &str, document: &Document, found: &mut Vec<Diagnostic>) {
    let at = |field: &str, message: &str| {
        let field = format!("{spec}.providerSpec.value.{field}");
        document.error(field.trim_end_matches('.'), message)
    };
    match machine.spec.provider_spec.kind() {
        "" => found.push(Diagnostic::error(
            "missing",
            at("kind", "is missing, so no provider can launch it"),
        )),
        millwright_aws_spec::KIND => {
            let problems = millwright_aws_spec::problems(machine).into_iter();
            found.extend(
                problems.map(|it| {
                    Diagnostic::error("invalid-provider-spec", at(&it.field, &it.problem))
                }),
            );
        }
        _ => {}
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
