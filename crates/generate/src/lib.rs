//! Turns a cluster's settings into its ControllerConfig and generated MachineConfigs.
//!
//! The controller, `render` and `bootstrap` all call [`generate`], and nothing but its [`Inputs`]
//! changes its result. Storing the result and generating again gives the same result.

mod assumed;
mod base;
mod builder;
mod certificates;
mod dependencies;
mod digests;
mod environment;
#[cfg(test)]
mod fixture;
mod inputs;
mod kubelet;
mod markers;
mod node_config;
mod origin;
mod plain;
mod pools;
mod problem;
mod pull_secret;
mod quantity;
mod release;
mod runtime;
mod settings;
#[cfg(test)]
mod tests;
mod tokens;
mod user_data;
mod validator;

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use millwright_api::{ControllerConfig, MachineConfig};
use millwright_render::Release;

pub use dependencies::{Dependencies, SettingDigests};
pub use digests::Digests;
pub use inputs::{Inputs, Location, PULL_SECRET, Setting, Source};
pub use markers::Markers;
pub use millwright_templates::Templates;
pub use origin::is_generated;
pub use problem::{ObjectName, Problem};
pub use release::{BOOT_IMAGES, MERGED_REGISTRY_CAS, assumed_image, templates_image};
pub use tokens::Tokens;
pub use user_data::UserData;

use builder::Builder;

/// What a cluster's settings call for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Generated {
    /// The stored ControllerConfig brought up to date, or a new one. `None` on a plain cluster,
    /// which has neither that nor an Infrastructure.
    pub controller_config: Option<ControllerConfig>,
    /// The OS images that go with the configs.
    pub release: Release,
    /// Whether these are of another release than the stored ControllerConfig is.
    pub is_upgrade: bool,
    /// The generated MachineConfigs, in the order of their names.
    pub configs: Vec<GeneratedConfig>,
    /// The names of configs that cannot be made, as an input is malformed. A stored one stays as it
    /// is. They are not in `configs`.
    pub kept: BTreeSet<String>,
    /// The valid objects, such as `KubeletConfig a`, that would have gone into one of those.
    pub withheld: BTreeSet<String>,
    /// Whether configs wait for the [salt](millwright_api::node_config::NodeConfig::SALT) to be made.
    pub needs_salt: bool,
    /// What is wrong with the inputs.
    pub problems: Vec<Problem>,
    /// What was ignored.
    pub warnings: Vec<Problem>,
    /// The digest of each input that went into the configs.
    pub digests: Digests,
    /// Which settings the nodes depend on, and which cannot reach them.
    pub dependencies: Dependencies,
    /// What new machines boot with, by pool. It is empty unless the config server's address and CA
    /// are known; stored Secrets then stay as they are.
    pub user_data: BTreeMap<String, UserData>,
}

impl Generated {
    /// The names of the configs that this object, such as `KubeletConfig a`, goes into.
    pub fn configs_made_from(&self, object: &str) -> impl Iterator<Item = String> {
        let configs = self.configs.iter().map(|generated| &generated.config);
        configs
            .filter(move |config| origin::sources(config).any(|source| source == object))
            .map(ResourceExt::name_any)
    }
}

/// A generated MachineConfig.
#[derive(Clone, Debug, PartialEq)]
pub struct GeneratedConfig {
    /// The config, with its labels and annotations but no owner reference.
    pub config: MachineConfig,
    /// The object that it is made from, and is to be deleted with.
    pub owner: ObjectName,
}

/// Derives the ControllerConfig and the generated MachineConfigs. A malformed input is a problem
/// in the result, and holds back only the configs that are made from it.
pub fn generate(inputs: &Inputs) -> Generated {
    let mut builder = Builder::default();
    let mut cluster = settings::derive(inputs, &mut builder);
    let user_data = user_data::of_pools(inputs, cluster.as_ref(), &mut builder);
    let mut is_upgrade = false;
    if let Some((cluster, templates)) = cluster.as_mut().zip(inputs.templates.as_deref()) {
        is_upgrade = release::add(inputs, templates, cluster, &mut builder);
    } else {
        match &cluster {
            Some(cluster) => base::add(inputs, cluster, &mut builder),
            None => plain::add(inputs, &mut builder),
        }
        kubelet::add(inputs, cluster.as_ref(), &mut builder);
        runtime::add(inputs, cluster.as_ref(), &mut builder);
        release::without_templates(inputs, &mut builder);
    }
    node_config::add(inputs, &mut builder);
    if inputs.is_partial && cluster.is_none() {
        for problem in assumed::problems(inputs) {
            builder.fail(problem);
        }
    }
    let foreign = inputs.in_the_way();
    let dependencies = dependencies::of(inputs, cluster.as_ref(), &foreign, &builder);
    let controller_config = cluster.map(|cluster| cluster.config);
    let mut generated = Generated {
        release: Release::of(
            controller_config.as_ref(),
            inputs.os_streams.as_ref(),
            &inputs.os_builds,
            &inputs.pools,
        ),
        is_upgrade,
        dependencies,
        controller_config,
        user_data,
        ..builder.finish(&foreign)
    };
    release::adopt(inputs, &mut generated);
    generated
}
