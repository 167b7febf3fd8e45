//! Renders pools with no cluster, standing in for the API server and the controller.
//!
//! Only the objects that bear on the result are checked, so an unrelated one stops nothing.

pub(crate) mod configs;
mod install;
pub(crate) mod pools;
pub(crate) mod settings;
mod state;

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use millwright_api::{MachineConfigPool, keys, rendered_for};
use millwright_generate::{Generated, Templates};
use millwright_render::Rendered;
use millwright_render::deferred::Deferred;
use millwright_yaml::{Document, Error};

use self::configs::{Config, role};
pub use self::install::{Install, render_install};
use self::pools::Pools;
use self::settings::Settings;
pub use self::state::{Regenerated, regenerate};
use crate::Diagnostics;
use crate::lints::{self, Objects};
use crate::validate::api_server;

/// Where the manifests are going.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A cluster, whose API server must take them.
    Cluster,
    /// One machine with no cluster.
    Machine,
}

/// Renders a pool. With no name, the input decides the pool. The result counts only if `found` has
/// no error.
pub fn render_pool(
    documents: &[Document],
    name: Option<&str>,
    destination: Destination,
    templates: Option<Arc<Templates>>,
    found: &mut Diagnostics,
) -> Option<Rendered> {
    let (mut configs, settings) = (
        configs::decode(documents, found),
        Settings::new(documents).with(templates),
    );
    let stored = Vec::from_iter(configs.extract_if(.., |config| config.object.is_rendered()));
    let has_sources = !configs.is_empty() || settings.hold_sources();
    if !has_sources && found.has_errors() {
        return None;
    }
    if !has_sources && !stored.is_empty() {
        return already_rendered(name, &stored, found);
    }
    if !stored.is_empty() {
        let count = stored.len();
        found.warn(of_input(format!(
            "left out {count} rendered config(s), which are results and not sources"
        )));
    }
    if name.is_none() && !has_sources {
        found.error(of_input("the input holds no MachineConfig"));
        return None;
    }
    let name = name
        .map(String::from)
        .or_else(|| choose_pool(&mut configs, found))?;
    let pools = Pools::read(documents, |other| other == name, found);
    let objects = Objects::new(documents, &configs, &pools, Some(&name));
    lints::run(lints::on_render(), &objects, found);
    let (inputs, generated) = settings.generate(pools.all(Some(&name)), &configs, found);
    configs::drop_replaced(&mut configs, &inputs, &generated);
    let pool = pools.get(&name);
    let is_known = pools.is_defined(&name)
        || MachineConfigPool::BUILT_IN.contains(&name.as_str())
        || name == MachineConfigPool::ARBITER
        || configs.iter().any(|config| role(config) == Some(&name));
    let (rendered, mut used) = render(&pool, &configs, &generated, found)?;
    if !is_known && !rendered.sources.is_empty() {
        found.warn(of_input(format!(
            "the input has no pool or role named {name}, so it gets only the configs of worker"
        )));
    }
    if let Some(path) = Deferred::all(&rendered.effect)
        .keys()
        .next()
        .filter(|_| destination == Destination::Machine)
    {
        found.error(of_input(format!(
            "{path} needs a Secret or a Node's values, and so a cluster"
        )));
    }
    if destination == Destination::Cluster {
        used.extend(
            pools
                .defined()
                .map(|pool| &pool.document)
                .filter(|pool| pool.name() == name),
        );
        api_server::check(used.into_iter().chain(settings.whole_objects()), found);
    }
    Some(rendered)
}

/// The pool's config, and the written configs that went into it.
fn render<'a>(
    pool: &MachineConfigPool,
    configs: &'a [Config],
    generated: &Generated,
    found: &mut Diagnostics,
) -> Option<(Rendered, Vec<&'a Document>)> {
    let selector = pool.config_selector().ok()?;
    let is_selected = |config: &Config| selector.matches(config.object.labels());
    let selected = configs::by_name(configs, is_selected, found);
    selected
        .values()
        .for_each(|config| config.warn_of_keys(found));
    let mut rendered = configs::merge(pool, &selected, generated, found)?;
    if rendered.sources.is_empty() && !found.has_errors() {
        found.warn(of_input(format!(
            "no MachineConfig in the input matches the pool {}, so its config is empty",
            pool.name_any()
        )));
    }
    let written = selected.values().map(|config| &config.object);
    let digests = generated.digests.with_sources(written);
    digests.record_on(&mut rendered.config);
    let documents = selected.into_values().map(|config| &config.document);
    Some((rendered, documents.collect()))
}

/// With nothing else in the input, a rendered config can only be meant to be used as it is.
fn already_rendered(
    pool: Option<&str>,
    stored: &[Config],
    found: &mut Diagnostics,
) -> Option<Rendered> {
    let fits = |config: &&Config| pool.is_none() || rendered_for(config.document.name()) == pool;
    let [config] = Vec::from_iter(stored.iter().filter(fits))[..] else {
        let which = pool.map_or(String::new(), |pool| format!(" of the pool {pool}"));
        found.error(of_input(format!(
            "the input holds only rendered configs; give exactly one{which}, or their sources"
        )));
        return None;
    };
    let effect = millwright_render::check(&config.object)
        .map_err(|problems| configs::refuse(config, &problems, found))
        .ok()?;
    Some(Rendered {
        config: config.object.clone(),
        effect,
        sources: vec![config.object.name_any()],
        warnings: Vec::new(),
    })
}

/// The pool that the configs are for. If none has a role, they are all for this one machine.
fn choose_pool(configs: &mut [Config], found: &mut Diagnostics) -> Option<String> {
    let roles = Vec::from_iter(BTreeSet::from_iter(configs.iter().filter_map(role)));
    let has_roles = format!("the input has the roles {}", roles.join(", "));
    match roles[..] {
        [only] => return Some(only.into()),
        [] => configs.iter_mut().for_each(|config| {
            let labels = config.object.labels_mut();
            labels.insert(keys::ROLE.into(), "worker".into());
        }),
        _ if roles.contains(&"worker") => {
            found.warn(of_input(
                has_roles + "; using worker, as --pool is not given",
            ));
        }
        _ => {
            found.error(of_input(has_roles + "; choose one with --pool"));
            return None;
        }
    }
    Some("worker".into())
}

/// An error or a warning that is in no one file.
fn of_input(message: impl ToString) -> Error {
    Error::in_file("invalid-value", "", message)
}

#[cfg(test)]
mod tests {
    use millwright_api::MachineConfig;
    use serde_json::json;

    use super::*;

    /// Renders configs with these roles, which are named by their positions.
    fn with_no_pool(roles: &[Option<&str>]) -> String {
        let document = |(index, role): (usize, &Option<&str>)| {
            let mut config = MachineConfig::new(&index.to_string(), Default::default());
            config.metadata.labels = role.map(|role| [(keys::ROLE.into(), role.into())].into());
            Document::new("f", json!(config))
        };
        let documents = Vec::from_iter(roles.iter().enumerate().map(document));
        let found = &mut Diagnostics::default();
        let Some(rendered) = render_pool(&documents, None, Destination::Machine, None, found)
        else {
            return found[0].to_string();
        };
        let name = rendered.config.name_any();
        format!(
            "{} {}",
            rendered_for(&name).unwrap(),
            rendered.sources.concat()
        )
    }

    #[test]
    fn the_input_decides_the_pool_unless_it_is_ambiguous() {
        let (worker, master, infra) = (Some("worker"), Some("master"), Some("infra"));
        for (roles, expected) in [
            (&[master, master][..], "master 01"),
            (&[infra], "infra 0"),
            (&[master, worker], "worker 1"),
            (&[None, None], "worker 01"),
            (
                &[master, infra],
                "the input has the roles infra, master; choose one with --pool",
            ),
            (&[], "the input holds no MachineConfig"),
        ] {
            assert_eq!(with_no_pool(roles), expected);
        }
    }
}
