//! Generates from a cluster's state, which unlike manifests also holds what was generated before.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use millwright_api::{ControllerConfig, MachineConfig, keys};
use millwright_generate::{Dependencies, Problem, Templates, is_generated};
use millwright_yaml::Document;

use super::configs::{self, Config};
use super::pools::Pools;
use super::settings::Settings;
use crate::Diagnostics;

/// What the controller generates from one state.
#[derive(Default)]
pub struct Regenerated {
    /// The generated configs.
    pub configs: Vec<MachineConfig>,
    /// The ControllerConfig that goes with them.
    pub controller_config: Option<ControllerConfig>,
    /// The names of the stored configs that stay as they are, since their settings are unusable.
    pub kept: BTreeSet<String>,
    /// Which settings the nodes depend on.
    pub dependencies: Dependencies,
    /// A sentence on each setting that an earlier release's config keeps from its effect.
    pub outdated: BTreeSet<String>,
    /// Why each setting that is refused, or that selects no pool, has no effect.
    pub unused: Vec<Problem>,
    /// What is wrong with the settings.
    pub diagnostics: Diagnostics,
    /// The fields of the ControllerConfig that follow an input of that state, and go with it.
    derived_from: Option<String>,
}

/// Generates from a state's settings. Where one is malformed, the `earlier` config stays.
pub fn regenerate(
    documents: &[Document],
    templates: Option<Arc<Templates>>,
    earlier: &Regenerated,
) -> Regenerated {
    let (mut diagnostics, unreported) = (Diagnostics::default(), &mut Diagnostics::default());
    // A stored config of our own would stand in for the one that its settings call for now.
    let stored = configs::decode(documents, unreported).into_iter();
    let (own, stored): (Vec<_>, Vec<_>) = stored.partition(|config| is_generated(&config.object));
    let (foreign, written): (Vec<_>, Vec<_>) = stored
        .into_iter()
        .partition(|config| config.object.is_foreign());
    let pools = Pools::read(documents, |_| false, unreported).all(None);
    let (mut inputs, _) =
        Settings::new(documents)
            .with(templates)
            .generate(pools, &foreign, &mut diagnostics);
    // The generator keeps a config only if it knows what went into that.
    let written = written.iter().map(|config| &config.object);
    earlier
        .configs
        .iter()
        .chain(written)
        .for_each(|config| inputs.note_stored(config));
    // It keeps the files of an earlier release, and the versions of Secrets, as they are stored.
    let is_of_node_config =
        |config: &&Config| config.object.annotations().contains_key(keys::SECRETS);
    own.iter()
        .filter(is_of_node_config)
        .for_each(|config| inputs.note_stored(&config.object));
    let own = own.into_iter().map(|config| config.object);
    inputs.stored_specs = own.map(|config| (config.name_any(), config.spec)).collect();
    if let (Some(stored), Some(fields)) = (&mut inputs.controller_config, &earlier.derived_from) {
        stored
            .annotations_mut()
            .insert(keys::DERIVED_FROM.into(), fields.clone());
    }
    let generated = millwright_generate::generate(&inputs);
    let outdated = generated
        .warnings
        .iter()
        .filter(|warning| warning.error.code == Problem::OUTDATED);
    let kept = earlier
        .configs
        .iter()
        .filter(|config| generated.kept.contains(&config.name_any()));
    let made = generated.configs.into_iter().map(|made| made.config);
    let derived = generated.controller_config;
    Regenerated {
        configs: made.chain(kept.cloned()).collect(),
        dependencies: generated.dependencies,
        outdated: outdated
            .map(|warning| format!("{} {}", warning.object, warning.error.message))
            .collect(),
        kept: generated.kept,
        unused: generated.problems,
        diagnostics,
        controller_config: derived.clone(),
        derived_from: derived
            .and_then(|config| config.annotations().get(keys::DERIVED_FROM).cloned()),
    }
}
