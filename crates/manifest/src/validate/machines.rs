//! Calls the validators of Machines, their sets, their health checks and their providers.

use std::collections::BTreeSet;

use kube::ResourceExt;
use millwright_api::machine::{Machine, MachineHealthCheck, MachineSet};
use millwright_yaml::Document;

use crate::Diagnostics;
use crate::parsed::Parsed;

pub(super) fn check(documents: &[Document], found: &mut Diagnostics) {
    let mut sets = Vec::new();
    for document in documents {
        if document.is::<MachineSet>() {
            sets.extend(Parsed::<MachineSet>::checked(document, found));
        } else if document.is::<Machine>()
            && let Some(machine) = Parsed::<Machine>::checked(document, found)
        {
            machine.report(machine.object.validate().err(), found);
            check_provider_spec(&machine.object, "", document, found);
        } else if document.is::<MachineHealthCheck>()
            && let Some(check) = Parsed::<MachineHealthCheck>::checked(document, found)
        {
            check.report(check.object.validate().err(), found);
        }
    }
    let is_whole = |set: &MachineSet| {
        set.selector().is_ok() && !set.spec.template.spec.provider_spec.kind().is_empty()
    };
    let whole = sets.iter().filter(|set| is_whole(&set.object));
    let whole = BTreeSet::from_iter(whole.map(|set| set.object.name_any()));
    for set in &sets {
        let mut errors = set.object.validate().err().unwrap_or_default();
        // A kustomize overlay has a part of a set that the input also has whole.
        if !is_whole(&set.object) && whole.contains(&set.object.name_any()) {
            errors.retain(|error| error.code == "invalid-value");
        } else {
            check_provider_spec(
                &set.object.machine(),
                "spec.template.",
                &set.document,
                found,
            );
        }
        set.report(Some(errors), found);
    }
}

/// `root` leads to the Machine's fields within the document.
fn check_provider_spec(
    machine: &Machine,
    root: &str,
    document: &Document,
    found: &mut Diagnostics,
) {
    let Some(provider) = millwright_provider_registry::by_kind(machine.spec.provider_spec.kind())
    else {
        return;
    };
    let errors = provider.validate(machine);
    if errors.is_empty()
        && let Err(error) = millwright_provider::choices(provider, machine)
    {
        let field = format!("{root}{}", error.field);
        found.error(document.error(error.code, &field, &error.message));
    }
    for error in errors {
        let field = format!("{root}spec.providerSpec.value.{}", error.field);
        let field = field.trim_end_matches('.');
        found.error(document.error("invalid-provider-spec", field, &error.message));
    }
}
