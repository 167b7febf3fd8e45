//! The configs of an OpenShift release, from its templates and under OpenShift's names.
//!
//! A new release takes effect whole or not at all: its templates, its images and its OS.

mod adoption;
mod config_maps;
pub(crate) mod meaning;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use millwright_api::kinds::Registered;
use millwright_api::{ControllerConfig, MachineConfigPool};
use millwright_ignition::data_url;
use millwright_templates::{Config, Templates, Values};
use sha2::{Digest, Sha256};

pub(crate) use self::adoption::adopt;
pub use self::config_maps::{BOOT_IMAGES, MERGED_REGISTRY_CAS, templates_image};
pub(crate) use self::config_maps::{IMAGES, OS_IMAGES};
use crate::builder::{Base, Builder};
use crate::settings::Cluster;
use crate::{Inputs, ObjectName, Problem, base, kubelet, pools, pull_secret, runtime};

/// The key of the image that holds the templates.
const OPERATOR_IMAGE: &str = "machineConfigOperator";
/// On the ControllerConfig: the digest of the templates that its release was last made with.
const TEMPLATES: &str = "millwright.dev/templates";
const SUFFIX: &str = "machineconfiguration.openshift.io/mc-name-suffix";

/// The base configs, which the other configs start from.
pub(crate) struct Bases(Vec<Config>);

impl Bases {
    pub(crate) fn roles(&self) -> BTreeSet<&str> {
        self.0.iter().map(|config| &*config.role).collect()
    }

    /// A file of the pool's role, which for a custom pool is `worker`.
    pub(crate) fn text(&self, pool: &str, path: &str) -> Option<String> {
        let role = if self.roles().contains(pool) {
            pool
        } else {
            "worker"
        };
        let configs = self.0.iter().filter(|config| config.role == role);
        let file = configs
            .flat_map(|config| &config.ignition.storage.files)
            .rfind(|file| file.path == path)?;
        String::from_utf8(data_url::decode(file.contents.source.as_ref()?).ok()?).ok()
    }
}

pub(crate) fn problem(message: impl Into<String>) -> Problem {
    ObjectName::controller_config().problem("", Problem::RELEASE, message)
}

/// Adds the release's configs. Returns whether the cluster moves to another release with them.
pub(crate) fn add(
    inputs: &Inputs,
    templates: &Templates,
    cluster: &mut Cluster,
    builder: &mut Builder,
) -> bool {
    let earlier = cluster.config.clone();
    let wait = config_maps::advance(inputs, &mut cluster.config, builder);
    let is_upgrade = inputs.controller_config.is_some() && is_another(&earlier, &cluster.config);
    let image = cluster.config.spec.images.get(OPERATOR_IMAGE);
    let fits = inputs
        .templates_image
        .as_ref()
        .is_none_or(|own| Some(own) == image);
    let is_made = fits && add_configs(inputs, templates, cluster, builder).is_some();
    // What is refused may be in one of OpenShift's configs, which do not say what they are made from.
    let is_refused = builder
        .problems
        .iter()
        .any(|problem| problem.error.code != Problem::NO_POOL && !problem.is_of_a_namespace());
    let is_held = !is_made || (is_upgrade && is_refused);
    if is_held {
        let made = builder.configs().map(|config| config.0.clone());
        let stored = inputs
            .release_configs
            .keys()
            .chain(inputs.stored_specs.keys())
            .cloned();
        let bases = MachineConfigPool::BUILT_IN.map(|role| Base::Machine.name(role));
        for name in Vec::from_iter(made.chain(stored).chain(bases)) {
            if !name.ends_with("-generated-nodeconfig") {
                builder.keep(name);
            }
        }
        cluster.config = earlier;
        let cause = match fits {
            false => Some(
                "stays on its release, as the controller's templates are of another".to_owned(),
            ),
            true => {
                is_upgrade.then(|| "stays on its release until the other errors are mended".into())
            }
        };
        builder
            .problems
            .extend(cause.filter(|_| wait.is_none()).map(problem));
    } else {
        cluster
            .config
            .annotations_mut()
            .insert(TEMPLATES.into(), digest(templates));
    }
    builder.problems.extend(wait);
    is_upgrade && !is_held
}

fn digest(templates: &Templates) -> String {
    let mut hash = Sha256::new();
    for (path, bytes) in &templates.files {
        hash.update(format!("{path}\0{}\0", bytes.len()));
        hash.update(bytes);
    }
    hex::encode(&hash.finalize()[..16])
}

/// The image that templates are taken to be from, if nobody says. Those that the present release
/// was made with are of no later one.
pub fn assumed_image(inputs: &Inputs, templates: &Templates) -> Option<String> {
    let stored = inputs.controller_config.as_ref();
    match stored.filter(|config| config.annotations().get(TEMPLATES) == Some(&digest(templates))) {
        Some(config) => config.spec.images.get(OPERATOR_IMAGE).cloned(),
        None => templates_image(inputs),
    }
}

fn is_another(earlier: &ControllerConfig, later: &ControllerConfig) -> bool {
    let [earlier, later] = [earlier, later].map(|config| {
        (
            config.spec.images.get(OPERATOR_IMAGE),
            &config.spec.base_os_container_image,
        )
    });
    earlier != later
}

fn add_configs(
    inputs: &Inputs,
    templates: &Templates,
    cluster: &Cluster,
    builder: &mut Builder,
) -> Option<()> {
    let are_valid = base::private_files(inputs, cluster, builder)
        .iter()
        .all(Option::is_some);
    let (tls_min_version, tls_cipher_suites) = &kubelet::of_release::tls(inputs, builder)?;
    are_valid.then_some(())?;
    let secret = inputs.pull_secret.as_ref().and_then(pull_secret::compact);
    let rendered = templates.render(&Values {
        spec: &cluster.config.spec,
        pull_secret: secret.as_deref().unwrap_or(r#"{"auths":{}}"#),
        tls_min_version,
        tls_cipher_suites,
    });
    let failure = |error| {
        ObjectName::controller_config().problem(
            "",
            Problem::TEMPLATE,
            format!("gets no configs from {error}"),
        )
    };
    let bases = Bases(builder.check(rendered.map_err(failure))?);
    for config in &bases.0 {
        let output = builder.of_release(&config.name, &config.role, &[]);
        output.ignition = config.ignition.clone();
        output.config.spec.extensions =
            Some(config.extensions.clone()).filter(|all| !all.is_empty());
    }
    kubelet::of_release::add(inputs, cluster, &bases, builder)?;
    runtime::of_release::add(inputs, cluster, &bases, builder)?;
    adoption::keep_wording(inputs, builder);
    Some(())
}

/// Says what cannot be done for a cluster with OpenShift's configs.
pub(crate) fn without_templates(inputs: &Inputs, builder: &mut Builder) {
    const ADVICE: &str =
        "needs the release's templates, which `millwright install` and --templates give";
    let image = inputs
        .controller_config
        .as_ref()
        .and_then(|config| config.spec.images.get(OPERATOR_IMAGE));
    if !inputs.release_configs.is_empty() && templates_image(inputs).as_ref() != image {
        builder.problems.push(problem(format!(
            "stays on its release, as the next {ADVICE}"
        )));
    }
    if inputs.is_partial {
        return;
    }
    // Ours has neither the CNI's folders nor the pause command of the release's.
    for role in MachineConfigPool::BUILT_IN {
        let name = Base::Runtime.name(role);
        let is_stored =
            inputs.stored_specs.contains_key(&name) || inputs.foreign_configs.contains(&name);
        if !is_stored
            && inputs
                .release_configs
                .contains_key(&Base::Kubelet.name(role))
        {
            builder.problems.push(problem(format!(
                "lacks the MachineConfig {name}, which {ADVICE}"
            )));
            builder.keep(name);
        }
    }
}

/// The name of each object's config for a pool, in the order of the merge. As on OpenShift, each has
/// its own, and those after the first are numbered in the order in which they came.
pub(crate) fn config_names<'a, K: Registered + 'a>(
    objects: impl IntoIterator<Item = &'a K>,
    (pool, what): (&str, &str),
    inputs: &Inputs,
) -> BTreeMap<String, &'a K> {
    let first = pools::config_name(pool, what);
    let number = |name: &str| match name.strip_prefix(&first)? {
        "" => Some(0),
        suffix => suffix.strip_prefix('-')?.parse::<u32>().ok(),
    };
    let named = |number| match number {
        0 => first.clone(),
        1..=9 => format!("{first}-{number}"),
        // OpenShift ends at 9. These sort after that.
        _ => format!("{first}-{}", 9000 + number % 9000),
    };
    let mut objects = Vec::from_iter(objects);
    objects.sort_by_key(|object| {
        (
            object.creation_timestamp().is_none(),
            object.creation_timestamp(),
            object.name_any(),
        )
    });
    let stored = |object: &K| {
        let ours = inputs
            .configs_made_from(&ObjectName::of(object))
            .find_map(number);
        let theirs = || {
            Some(object.annotations().get(SUFFIX)?.parse().unwrap_or(0))
                .filter(|own| inputs.release_configs.contains_key(&named(*own)))
        };
        ours.or_else(theirs)
    };
    let mut found = BTreeMap::new();
    objects.retain(
        |object| match stored(object).filter(|own| !found.contains_key(own)) {
            Some(own) => found.insert(own, *object).is_some(),
            None => true,
        },
    );
    for object in objects {
        let taken = inputs
            .release_configs
            .keys()
            .filter_map(|name| number(name))
            .chain(found.keys().copied());
        found.insert(taken.max().map_or(0, |last| last.saturating_add(1)), object);
    }
    found
        .into_iter()
        .map(|(number, object)| (named(number), object))
        .collect()
}
