//! Calls the renderer on the MachineConfigs among some manifests, and finds the line of each problem.

use std::collections::BTreeMap;

use kube::ResourceExt;
use millwright_api::{MachineConfig, MachineConfigPool, keys};
use millwright_generate::{Generated, Inputs};
use millwright_render::{Effect, Problem, Rendered, render, render_on};
use millwright_yaml::{Document, Error};

use crate::parsed::{Parsed, duplicate};
use crate::validate::unknown_keys;
use crate::{Diagnostic, Diagnostics, Severity};

pub(crate) type Config = Parsed<MachineConfig>;

pub(crate) fn decode(documents: &[Document], found: &mut Diagnostics) -> Vec<Config> {
    let configs = documents
        .iter()
        .filter(|document| document.is::<MachineConfig>());
    let decode = |document| {
        Parsed::new(document)
            .map_err(|error| found.error(error))
            .ok()
    };
    configs.filter_map(decode).collect()
}

/// Leaves out those of OpenShift's configs that the templates have given anew, or give no more.
pub(crate) fn drop_replaced(configs: &mut Vec<Config>, inputs: &Inputs, generated: &Generated) {
    let is_made = |name: &str| {
        generated
            .configs
            .iter()
            .any(|made| made.config.name_any() == name)
    };
    configs.retain(|Parsed { object, .. }| {
        let name = object.name_any();
        let is_replaced = object.is_foreign() && is_made(&name)
            || object.is_from_templates() && !generated.kept.contains(&name);
        inputs.templates.is_none() || !is_replaced
    });
}

pub(crate) fn role(config: &Config) -> Option<&str> {
    config.object.labels().get(keys::ROLE).map(String::as_str)
}

/// The configs that are used, by name. Each must have a name that no different config has.
pub(crate) fn by_name<'a>(
    configs: &'a [Config],
    is_used: impl Fn(&Config) -> bool,
    found: &mut Diagnostics,
) -> BTreeMap<String, &'a Config> {
    let mut named = BTreeMap::<String, &Config>::new();
    for config in configs {
        let document = &config.document;
        if document.name().is_empty() {
            if is_used(config) {
                let message = "is required, since names order the merge";
                found.error(document.error("missing", "metadata.name", message));
            }
            continue;
        }
        let first = *named.entry(document.name().into()).or_insert(config);
        let is_same = first.object.spec == config.object.spec
            && first.object.labels() == config.object.labels();
        if !is_same && (is_used(first) || is_used(config)) {
            found.error(duplicate(document, &first.document));
        }
    }
    named.retain(|_, config| is_used(config));
    named
}

/// Checks one config, whether or not a pool takes it. Gives its effect, unless it has an error.
pub(crate) fn render_alone(config: &Config, found: &mut Diagnostics) -> Option<Effect> {
    let mut alone = config.object.clone();
    alone.metadata.labels = Some([(keys::ROLE.into(), "worker".into())].into());
    match render(&MachineConfigPool::built_in("worker"), [&alone]) {
        Ok(rendered) => {
            rendered
                .warnings
                .iter()
                .for_each(|warning| warn(config, warning, found));
            Some(rendered.effect)
        }
        Err(problems) => {
            refuse(config, &problems, found);
            for issue in alone
                .spec
                .config
                .iter()
                .flat_map(millwright_ignition::warnings)
            {
                let field = format!("spec.config.{}", issue.field);
                let warning = config.document.error(issue.code, &field, issue.message);
                found.push(unknown_keys::warning(&config.document, warning));
            }
            None
        }
    }
}

/// Renders a pool from those of the written and generated configs that it selects.
pub(crate) fn merge(
    pool: &MachineConfigPool,
    written: &BTreeMap<String, &Config>,
    generated: &Generated,
    found: &mut Diagnostics,
) -> Option<Rendered> {
    let configs = Vec::from_iter(written.values().copied());
    let render = |configs: &[&Config]| {
        let made = generated.configs.iter().map(|made| &made.config);
        render_on(
            &generated.release,
            pool,
            configs.iter().map(|config| &config.object).chain(made),
        )
    };
    let problems = match render(&configs) {
        Ok(rendered) => {
            for warning in &rendered.warnings {
                match written.get(&warning.config) {
                    Some(config) => warn(config, warning, found),
                    None => found.warn(Error::in_file(warning.error.code, "", warning)),
                }
            }
            return Some(rendered);
        }
        Err(problems) => problems,
    };
    // Nobody can mend a generated config, so its problems go to the written one that brings them on.
    let brings_them_on = || {
        let is_fine = |count: &usize| {
            let problems = render(&configs[..*count]).err();
            problems.is_none_or(|all| all.iter().all(|one| written.contains_key(&one.config)))
        };
        let first_failing = Vec::from_iter(0..configs.len()).partition_point(is_fine);
        Some(configs[first_failing.checked_sub(1)?])
    };
    let mut culprit = None;
    for problem in problems.iter() {
        if let Some(config) = written.get(&problem.config) {
            refuse(config, std::slice::from_ref(problem), found);
        } else if let Some(config) = culprit.get_or_insert_with(brings_them_on) {
            let message = format!("does not go with the generated config {problem}");
            found.error(
                config
                    .document
                    .error(problem.error.code, "spec.config", message),
            );
        } else {
            found.error(Error::in_file(problem.error.code, "", problem));
        }
    }
    None
}

/// Refuses a rendered config that etcd would not store.
pub(crate) fn check_size<'a>(
    pool: &MachineConfigPool,
    rendered: &Rendered,
    written: impl Iterator<Item = &'a Document>,
    found: &mut Diagnostics,
) {
    if let Err(error) = rendered.check_size() {
        let message = format!("pool {}: {error}", pool.name_any());
        found.error(match written.max_by_key(|document| document.weight()) {
            Some(largest) => {
                let message = format!("is the largest config of the {message}");
                largest.error("too-large", "spec.config", message)
            }
            None => Error::in_file("too-large", "", message),
        });
    }
}

pub(super) fn refuse(config: &Config, problems: &[Problem], found: &mut Diagnostics) {
    for problem in problems {
        let error = Diagnostic::new(Severity::Error, locate(config, problem));
        found.push(match error.code {
            "unsupported" => error.with_remedy("write the config in Ignition spec 3"),
            _ => error,
        });
    }
}

fn warn(config: &Config, warning: &Problem, found: &mut Diagnostics) {
    found.push(unknown_keys::warning(
        &config.document,
        locate(config, warning),
    ));
}

fn locate(config: &Config, problem: &Problem) -> Error {
    config.document.error(
        problem.error.code,
        problem.error.field.as_str(),
        &problem.error.message,
    )
}
