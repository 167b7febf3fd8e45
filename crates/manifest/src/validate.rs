//! Says all that is wrong with manifests. What passes here passes the API server, the controllers
//! and the nodes, as far as that does not depend on a cluster or a disk.
//!
//! No problem hides another that does not follow from it.

pub(crate) mod api_server;
mod limits;
mod machines;
mod schema;
pub(crate) mod unknown_keys;

use std::collections::BTreeMap;

use kube::ResourceExt;
use millwright_api::rollout_policy::RolloutPolicy;
use millwright_api::{MachineConfig, MachineConfigPool, MachineConfiguration};
use millwright_generate::{Generated, Problem};
use millwright_yaml::{Document, Error};

pub use self::limits::excess;
use crate::lints::{self, Objects};
use crate::load::{EMPTY, Manifests, is_validated};
use crate::offline::configs::{self, Config};
use crate::offline::pools::Pools;
use crate::offline::settings::Settings;
use crate::parsed::Parsed;
use crate::{Diagnostic, Diagnostics, Severity};

/// The verdict on some manifests.
pub struct Validated {
    /// Their problems, by file and line.
    pub diagnostics: Vec<Diagnostic>,
    /// The configs that are generated from these objects alone.
    pub generated: Vec<MachineConfig>,
}

/// Checks each object by itself, and the configs merged for every pool that takes them.
pub fn validate(manifests: &Manifests) -> Validated {
    let mut found = manifests.diagnostics.clone();
    if manifests.documents.len() + manifests.skipped == 0 && !found.has_errors() {
        found.error(Error::in_file(EMPTY, "", "the input holds no manifest"));
    }
    let mut documents = manifests.documents.clone();
    // A patch that deletes or replaces is for kustomize, and no object.
    documents.retain(|document| document.text("/$patch").is_empty());

    let mut configs = configs::decode(&documents, &mut found);
    configs
        .iter()
        .for_each(|config| config.warn_of_keys(&mut found));
    configs.retain(|config| !config.object.is_rendered());
    let pools = Pools::read(&documents, |_| true, &mut found);
    let settings = Settings::new(&documents);
    let (_, generated) = settings.generate(pools.all(None), &configs, &mut found);
    machines::check(&documents, &mut found);
    check_policies(&documents, &mut found);

    documents.retain(is_validated);
    let mut objects = Objects::new(&documents, &configs, &pools, None);
    objects.generated = Vec::from_iter(generated.configs.iter().map(|made| &made.config));
    let mut all_pools = objects.known_pools.clone();
    for role in configs.iter().filter_map(configs::role) {
        let implied = || MachineConfigPool::built_in(role);
        all_pools.entry(role.into()).or_insert_with(implied);
    }
    if let Some(excess) = limits::excess_of(&configs, &all_pools) {
        found.error(excess);
    } else {
        check_configs(&mut objects, all_pools.values(), &generated, &mut found);
        lints::run(lints::ALL, &objects, &mut found);
    }
    api_server::check(&documents, &mut found);
    api_server::check_sizes(&documents, &mut found);

    let mut diagnostics = Vec::from_iter(found);
    // A few manifests are not a whole cluster, and that is no fault of theirs.
    diagnostics.retain(|one| ![Problem::NO_BASE, Problem::NO_NETWORK].contains(&one.code));
    for absent in diagnostics
        .iter_mut()
        .filter(|one| one.code == Problem::NO_CONFIG_MAP)
    {
        absent.severity = Severity::Warning;
    }
    // How to apply large objects matters only once they fit.
    if diagnostics.iter().any(|one| one.code == "too-large") {
        diagnostics.retain(|one| one.code != lints::NEEDS_SERVER_SIDE_APPLY);
    }
    diagnostics.sort();
    // One that is both an error and a warning counts as the error.
    diagnostics.dedup_by(|a, b| {
        (&a.file, a.line, &a.field, &a.message) == (&b.file, b.line, &b.field, &b.message)
    });
    manifests.quote(&mut diagnostics);
    Validated {
        diagnostics,
        generated: objects.generated.into_iter().cloned().collect(),
    }
}

fn check_policies(documents: &[Document], found: &mut Diagnostics) {
    for document in documents {
        if document.is::<MachineConfiguration>() {
            Parsed::<MachineConfiguration>::checked(document, found);
        } else if document.is::<RolloutPolicy>()
            && let Some(policy) = Parsed::<RolloutPolicy>::checked(document, found)
            && let Err(error) = policy.object.spec.validate()
        {
            found.error(document.locate(&error));
        }
    }
}

/// Renders each config by itself, and then every pool. It leaves the results for the lints.
fn check_configs<'a>(
    objects: &mut Objects,
    pools: impl Iterator<Item = &'a MachineConfigPool>,
    generated: &Generated,
    found: &mut Diagnostics,
) {
    let named = configs::by_name(objects.configs, |_| true, found);
    let mut sound = BTreeMap::<String, &Config>::new();
    for config in objects.configs {
        let (name, effect) = (
            config.object.name_any(),
            configs::render_alone(config, found),
        );
        if named
            .get(&name)
            .is_some_and(|first| std::ptr::eq(*first, config))
            && let Some(effect) = effect
        {
            sound.insert(name.clone(), config);
            objects.effects.insert(name, effect);
        }
    }
    for pool in pools.filter(|pool| pool.config_selector().is_ok()) {
        if let Some(rendered) = configs::merge(pool, &sound, generated, found) {
            let written = rendered.sources.iter().filter_map(|name| sound.get(name));
            configs::check_size(
                pool,
                &rendered,
                written.map(|config| &config.document),
                found,
            );
            objects.merge_orders.push(rendered.sources);
        }
    }
}
