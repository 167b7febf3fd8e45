//! Merges a pool's MachineConfigs into one. The result does not depend on the order they come in.

use std::collections::BTreeMap;

use millwright_api::resolution::Resolved;
use millwright_api::selector::Selector;
use millwright_api::{MachineConfig, MachineConfigPool, MachineConfigSpec, keys};
use millwright_ignition::{Budget, Config, Field, Resource};

use crate::blame::Blame;
use crate::effect::Effect;
use crate::problem::{Problem, Problems};
use crate::release::Release;
use crate::source::{Findings, MAX_CONTENTS, Source, given, kernel_type, name_of};

/// A pool's configs, merged.
#[derive(Clone, Debug)]
pub struct Rendered {
    /// The merged config, named `rendered-<pool>-<digest of the effect>`. It has no owner yet.
    pub config: MachineConfig,
    /// What it does to a machine.
    pub effect: Effect,
    /// The names of the configs that went into it, in the order of the merge.
    pub sources: Vec<String>,
    /// What was ignored, or does nothing.
    pub warnings: Vec<Problem>,
}

/// Renders those of `configs` that `pool` selects. If it selects none, the result is empty.
pub fn render<'a>(
    pool: &MachineConfigPool,
    configs: impl IntoIterator<Item = &'a MachineConfig>,
) -> Result<Rendered, Problems> {
    render_on(&Release::default(), pool, configs)
}

/// Like [`render`], in a cluster that OpenShift may have installed.
pub fn render_on<'a>(
    release: &Release,
    pool: &MachineConfigPool,
    configs: impl IntoIterator<Item = &'a MachineConfig>,
) -> Result<Rendered, Problems> {
    let pool_name = pool.metadata.name.as_deref().unwrap_or_default();
    let selector = Selector::new(pool.spec.machine_config_selector.as_ref()).map_err(|error| {
        Problem::new(
            pool_name,
            Field::new("spec.machineConfigSelector"),
            "invalid-selector",
            error.to_string(),
        )
    })?;
    let mut found = Findings::default();
    let sources = read(&select(&selector, configs), &mut found);
    found.errors.extend(kernel_conflict(&sources));
    Problems::check(found.errors)?;

    let ignition = merge_ignition(&sources);
    let mut blame = Blame::new(&ignition, &sources);
    let document = ignition
        .to_usual_spec()
        .map_err(|issues| Problems::from_issues(&issues, |issue| blame.problem(issue)))?;
    let mut spec = MachineConfigSpec {
        config: Some(document),
        ..merge_os(&sources)
    };
    found
        .warnings
        .extend(release.complete(pool_name, &mut spec, &sources)?);
    let mut effect = Effect::build(&spec, &ignition).map_err(|issue| blame.problem(&issue))?;
    let resolved = Resolved::of(pool);
    if resolved != Resolved::default() {
        let mut ignition = ignition.clone();
        if crate::resolved::add(&resolved, &effect, &mut ignition, &mut spec) {
            let document = ignition.to_usual_spec();
            spec.config =
                Some(document.map_err(|issues| {
                    Problems::from_issues(&issues, |issue| blame.problem(issue))
                })?);
            effect = Effect::build(&spec, &ignition).map_err(|issue| blame.problem(&issue))?;
        }
    }
    Problems::check(blame.refusals(&effect))?;
    Ok(Rendered {
        config: MachineConfig::new(&format!("rendered-{pool_name}-{}", effect.digest()), spec),
        effect,
        sources: sources.iter().map(|source| source.name.into()).collect(),
        warnings: found.warnings,
    })
}

/// The effect of a config that is already rendered, unless every machine would refuse it.
pub fn check(config: &MachineConfig) -> Result<Effect, Problems> {
    let effect = Effect::of(config)?;
    let sources = [Source::read(config, &mut Findings::default())];
    Problems::check(Blame::new(&sources[0].ignition, &sources).refusals(&effect))?;
    Ok(effect)
}

/// The role `worker` goes first, so that a custom pool's own configs override it whatever their
/// names. The order and the merge are those of
/// <https://github.com/openshift/machine-config-operator/blob/7ff337a4f/pkg/controller/common/helpers.go#L71>.
fn select<'a>(
    selector: &Selector,
    configs: impl IntoIterator<Item = &'a MachineConfig>,
) -> Vec<&'a MachineConfig> {
    static NONE: BTreeMap<String, String> = BTreeMap::new();
    let labels = |config: &'a MachineConfig| config.metadata.labels.as_ref().unwrap_or(&NONE);
    let mut selected: Vec<_> = configs
        .into_iter()
        .filter(|config| !config.is_rendered() && selector.matches(labels(config)))
        .collect();
    selected.sort_by_key(|config| {
        (
            labels(config)
                .get(keys::ROLE)
                .is_none_or(|role| role != "worker"),
            name_of(config),
        )
    });
    selected
}

fn read<'a>(configs: &[&'a MachineConfig], found: &mut Findings) -> Vec<Source<'a>> {
    let mut budget = Budget::new(MAX_CONTENTS);
    let mut seen = BTreeMap::new();
    let mut sources = Vec::new();
    for config in configs {
        match seen.insert(name_of(config), &config.spec) {
            Some(earlier) if *earlier == config.spec => {}
            Some(_) => {
                let message = "is also the name of a different config";
                found.errors.push(Problem::new(
                    name_of(config),
                    Field::new("metadata.name"),
                    "duplicate",
                    message,
                ));
            }
            None => {
                let source = Source::read(config, found);
                source.check(&mut budget, found);
                sources.push(source);
            }
        }
    }
    sources
}

/// The package `kernel-devel` is built for the default kernel.
fn kernel_conflict(sources: &[Source]) -> Option<Problem> {
    let chooser = sources
        .iter()
        .rfind(|source| kernel_type(source.spec).is_some())?;
    sources.iter().find_map(|source| {
        let index = source
            .spec
            .extensions
            .iter()
            .flatten()
            .position(|extension| extension == "kernel-devel")?;
        let message = format!(
            "kernel-devel needs the default kernel, but {:?} sets kernelType",
            chooser.name
        );
        Some(Problem::new(
            source.name,
            Field::new("spec.extensions").index(index),
            "conflict",
            message,
        ))
    })
}

fn merge_ignition(sources: &[Source]) -> Config {
    let mut merged =
        Config::default().merge_all(sources.iter().map(|source| source.ignition.clone()));
    for file in &mut merged.storage.files {
        file.contents
            .compression
            .take_if(|compression| compression.is_empty());
        // The agent replaces what is at a path, so the first boot must too. A file that is only
        // appended to is the exception: it would lose what it was to be added to.
        if file.overwrite.is_none() && (file.contents.source.is_some() || file.append.is_empty()) {
            file.overwrite = Some(true);
        }
        if file.overwrite == Some(true) && given(&file.contents.source).is_none() {
            file.contents = Resource::inline(b"");
        }
    }
    merged
}

fn merge_os(sources: &[Source]) -> MachineConfigSpec {
    let specs = || sources.iter().map(|source| source.spec);
    // The image in a generated config is only a copy of the release's, and may be a stale one.
    let image = |field: fn(&MachineConfigSpec) -> &Option<String>| {
        sources
            .iter()
            .rev()
            .filter(|source| !source.generated)
            .find_map(|source| given(field(source.spec)))
            .map(String::from)
    };
    let all = |field: fn(&MachineConfigSpec) -> Option<&Vec<String>>| {
        Some(
            specs()
                .filter_map(field)
                .flatten()
                .cloned()
                .collect::<Vec<_>>(),
        )
        .filter(|values| !values.is_empty())
    };
    MachineConfigSpec {
        config: None,
        os_image_url: image(|spec| &spec.os_image_url),
        base_os_extensions_container_image: image(|spec| &spec.base_os_extensions_container_image),
        kernel_arguments: all(|spec| spec.kernel_arguments.as_ref()),
        extensions: all(|spec| spec.extensions.as_ref()),
        fips: specs().any(|spec| spec.fips == Some(true)).then_some(true),
        kernel_type: specs().rev().find_map(kernel_type).map(String::from),
    }
}
