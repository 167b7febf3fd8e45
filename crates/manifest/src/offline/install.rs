//! Renders every pool of a cluster that does not exist yet.

use std::collections::BTreeMap;

use millwright_api::config::APIServer;
use millwright_api::{ControllerConfig, MachineConfigPool};
use millwright_generate::UserData;
use millwright_render::Rendered;
use millwright_yaml::{Document, Error};

use super::pools::Pools;
use super::settings::Settings;
use super::{configs, of_input};
use crate::Diagnostics;
use crate::lints::{self, Objects};
use crate::load::EMPTY;
use crate::validate::api_server;

/// What the first machines boot from.
pub struct Install {
    /// Each pool, with its config.
    pub pools: Vec<(MachineConfigPool, Rendered)>,
    /// The ControllerConfig, unless the cluster is a plain one.
    pub controller_config: Option<ControllerConfig>,
    /// The APIServer, which has the config server's TLS profile.
    pub api_server: Option<APIServer>,
    /// By pool.
    pub user_data: BTreeMap<String, UserData>,
}

/// Renders the manifests of a folder. `pull_secret` is its JSON or its Secret, and wins over a
/// manifest. The result counts only if `found` has no error.
pub fn render_install(
    folder: &str,
    documents: &[Document],
    pull_secret: Option<&Document>,
    templates: Option<std::sync::Arc<millwright_generate::Templates>>,
    found: &mut Diagnostics,
) -> Install {
    let (mut configs, mut settings) = (
        configs::decode(documents, found),
        Settings::new(documents).with(templates),
    );
    configs.retain(|config| !config.object.is_rendered());
    if let Some(document) = pull_secret {
        settings.set_pull_secret(document);
    }
    let pools = Pools::read(documents, |_| true, found);
    lints::run(
        lints::on_render(),
        &Objects::new(documents, &configs, &pools, None),
        found,
    );
    let (inputs, generated) = settings.generate(pools.all(None), &configs, found);
    configs::drop_replaced(&mut configs, &inputs, &generated);
    match (&generated.controller_config, &inputs.pull_secret) {
        _ if found.has_errors() => {}
        (None, _) if configs.is_empty() => {
            let message = "holds no Infrastructure, ControllerConfig or MachineConfig";
            found.error(Error::in_file(EMPTY, folder, message));
        }
        (None, _) => found.warn(of_input(
            "the input has no Infrastructure or ControllerConfig, so machines get no base config and no pull secret",
        )),
        (Some(_), None) => found.warn(of_input(
            "the input has no pull secret; if the cluster is to have one, give --pull-secret",
        )),
        (Some(_), Some(_)) => {}
    }
    let render = |pool| {
        let (rendered, written) = super::render(&pool, &configs, &generated, found)?;
        configs::check_size(&pool, &rendered, written.into_iter(), found);
        Some((pool, rendered))
    };
    let rendered = Vec::from_iter(inputs.pools.into_iter().filter_map(render));
    // The cluster could not store what its first machines have booted from.
    let stored = configs.iter().map(|config| &config.document);
    let stored = stored.chain(pools.defined().map(|pool| &pool.document));
    api_server::check(stored.chain(settings.whole_objects()), found);
    Install {
        pools: rendered,
        controller_config: generated.controller_config,
        api_server: inputs.api_server,
        user_data: generated.user_data,
    }
}
