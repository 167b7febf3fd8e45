//! Renders a pool with no cluster, standing in for what the API server would have seen to: that the
//! pool exists, and that every config has a name of its own.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use millwright_api::manifest::Document;
use millwright_api::selector::Selector;
use millwright_api::{MachineConfig, MachineConfigPool, keys, rendered_for};
use millwright_generate::Generated;
use millwright_render::{Effect, Problem, Release, Rendered};

use super::{Found, Input, Report, clash};

type Config = Found<MachineConfig>;
type Pool = Found<MachineConfigPool>;

/// The result, or `None` after an error.
pub(super) fn render(
    name: Option<&str>,
    mut input: Input,
    report: &mut Report,
) -> Option<Rendered> {
    let stored = Vec::from_iter(input.configs.extract_if(.., |it| it.object.is_rendered()));
    let has_sources = !input.configs.is_empty() || input.settings.hold_sources();
    if !has_sources && report.has_errors() {
        return None;
    }
    if !has_sources && !stored.is_empty() {
        return already_rendered(name, &stored, report);
    }
    if !stored.is_empty() {
        report.warn(format!(
            "left out {} rendered config(s), which are results and not sources",
            stored.len()
        ));
    }
    if name.is_none() && !has_sources {
        report.error("the input holds no MachineConfig");
        return None;
    }
    let name = name
        .map(String::from)
        .or_else(|| choose_pool(&mut input.configs, report))?;
    let (_, generated) = input.generate(Some(&name), report);
    render_named(&name, &input, &generated, report)
}

pub(super) fn render_named(
    name: &str,
    input: &Input,
    generated: &Generated,
    report: &mut Report,
) -> Option<Rendered> {
    let Input { configs, pools, .. } = input;
    warn_of_stray_roles(name, input, report);
    let defined = definition(name, pools, report);
    let defined = defined.as_ref();
    let pool = defined.map_or_else(|| MachineConfigPool::built_in(name), |it| it.object.clone());
    let selector = match (
        Selector::new(pool.spec.machine_config_selector.as_ref()),
        defined,
    ) {
        (Ok(selector), _) => selector,
        (Err(error), defined) => {
            report.error(
                defined?
                    .document
                    .error("spec.machineConfigSelector", error.to_string()),
            );
            return None;
        }
    };
    let selected = select(&selector, name, configs, report);
    let is_empty = selected.is_empty()
        && !generated
            .configs
            .iter()
            .any(|it| selector.matches(it.config.labels()));
    let is_known = defined.is_some()
        || MachineConfigPool::BUILT_IN.contains(&name)
        || configs.iter().any(|it| role(it) == Some(name));
    if is_empty && !report.has_errors() {
        report.warn(format!(
            "no MachineConfig in the input matches the pool {name}, so its config is empty"
        ));
    } else if !is_known && !is_empty {
        report.warn(format!(
            "the input has no pool or role named {name}, so it gets only the configs of worker"
        ));
    }
    merge(&pool, &selected, generated, report)
}

fn merge(
    pool: &MachineConfigPool,
    selected: &BTreeMap<String, &Config>,
    generated: &Generated,
    report: &mut Report,
) -> Option<Rendered> {
    let place = |problem: &Problem| match selected.get(&problem.config) {
        Some(config) => config
            .document
            .error(problem.field.as_str(), &problem.message)
            .to_string(),
        None => problem.to_string(),
    };
    let written = || selected.values().map(|it| &it.object);
    let all = written().chain(generated.configs.iter().map(|it| &it.config));
    let release = Release::of(generated.controller_config.as_ref());
    let mut rendered = millwright_render::render_on(&release, pool, all)
        .map_err(|problems| problems.iter().for_each(|it| report.error(place(it))))
        .ok()?;
    rendered
        .warnings
        .iter()
        .for_each(|it| report.warn(place(it)));
    generated
        .digests
        .with_sources(written())
        .record_on(&mut rendered.config);
    Some(rendered)
}

/// With nothing else in the input, a rendered config can only be meant to be used as it is.
fn already_rendered(
    pool: Option<&str>,
    stored: &[Config],
    report: &mut Report,
) -> Option<Rendered> {
    let mut fitting = stored
        .iter()
        .filter(|it| pool.is_none() || rendered_for(&it.object.name_any()) == pool);
    let (
        Some(Found {
            object, document, ..
        }),
        None,
    ) = (fitting.next(), fitting.next())
    else {
        let which = pool.map_or(String::new(), |pool| format!(" of the pool {pool}"));
        report.error(format!(
            "the input holds only rendered configs; give exactly one{which}, or their sources"
        ));
        return None;
    };
    let place = |problem: &Problem| document.error(problem.field.as_str(), &problem.message);
    let effect = Effect::of(object)
        .map_err(|problems| problems.iter().for_each(|it| report.error(place(it))))
        .ok()?;
    Some(Rendered {
        config: object.clone(),
        effect,
        sources: vec![object.name_any()],
        warnings: Vec::new(),
    })
}

fn role(config: &Config) -> Option<&str> {
    config.object.labels().get(keys::ROLE).map(String::as_str)
}

/// The pool that the configs are for. If none has a role, they are all for this one machine.
fn choose_pool(configs: &mut [Config], report: &mut Report) -> Option<String> {
    let roles = Vec::from_iter(configs.iter().filter_map(role).collect::<BTreeSet<_>>());
    match roles[..] {
        [only] => return Some(only.into()),
        [] => {
            for config in configs {
                config
                    .object
                    .labels_mut()
                    .insert(keys::ROLE.into(), "worker".into());
            }
            return Some("worker".into());
        }
        _ if roles.contains(&"worker") => {
            report.warn(format!(
                "the input has the roles {}; using worker, as --pool is not given",
                roles.join(", ")
            ));
            return Some("worker".into());
        }
        _ => report.error(format!(
            "the input has the roles {}; choose one with --pool",
            roles.join(", ")
        )),
    }
    None
}

/// A role that no pool takes is most likely mistyped.
fn warn_of_stray_roles(pool: &str, input: &Input, report: &mut Report) {
    let selectors = Vec::from_iter(
        input
            .pools_with(Some(pool))
            .filter_map(|it| Selector::new(it.spec.machine_config_selector.as_ref()).ok()),
    );
    for config in input.configs.iter().filter(|config| {
        !selectors
            .iter()
            .any(|it| it.matches(config.object.labels()))
    }) {
        let Some(role) = role(config) else { continue };
        let message = format!(
            "no pool in the input takes the role \"{role}\", and {pool} leaves this config out"
        );
        report.warn(
            config
                .document
                .error(&format!("metadata.labels.{}", keys::ROLE), message),
        );
    }
}

/// Another pool that is broken, or is only a patch, stops nothing.
fn definition(name: &str, pools: &[Document], report: &mut Report) -> Option<Pool> {
    let named = pools
        .iter()
        .filter(|it| it.value()["metadata"]["name"] == name);
    let mut named =
        Vec::from_iter(named.filter_map(|it| Pool::decode(it.clone(), report))).into_iter();
    let first = named.next()?;
    for other in named.filter(|it| {
        it.object.spec.machine_config_selector != first.object.spec.machine_config_selector
    }) {
        report.error(clash(&other.document, &first.document));
    }
    first
        .warnings
        .iter()
        .filter(|it| !it.field.starts_with("status."))
        .for_each(|it| report.warn(it));
    Some(first)
}

/// The configs that the pool selects, by name.
fn select<'a>(
    selector: &Selector,
    pool: &str,
    configs: &'a [Config],
    report: &mut Report,
) -> BTreeMap<String, &'a Config> {
    let mut selected = BTreeMap::new();
    let mut by_name = BTreeMap::new();
    let is_selected = |config: &Config| selector.matches(config.object.labels());
    for config in configs {
        if !is_selected(config) && role(config).is_none() {
            let message = format!(
                "has no {}, so the pool {pool} leaves this config out",
                keys::ROLE
            );
            report.warn(config.document.error("metadata.labels", message));
        }
        let Some(name) = config
            .object
            .metadata
            .name
            .as_deref()
            .filter(|it| !it.is_empty())
        else {
            if is_selected(config) {
                report.error(
                    config
                        .document
                        .error("metadata.name", "is required, since names order the merge"),
                );
            }
            continue;
        };
        let first: &Config = by_name.entry(name).or_insert(config);
        let differs = first.object.spec != config.object.spec
            || role(first) != role(config)
            || is_selected(first) != is_selected(config);
        if differs && (is_selected(first) || is_selected(config)) {
            report.error(clash(&config.document, &first.document));
        } else if is_selected(config) && selected.insert(name.into(), config).is_none() {
            config.warnings.iter().for_each(|it| report.warn(it));
        }
    }
    selected
}
