//! The runtime's configs of an OpenShift release, with OpenShift's paths and on its templates' files:
//! <https://github.com/openshift/machine-config-operator/tree/7ff337a4f/pkg/controller/container-runtime-config>

use std::collections::BTreeMap;

use millwright_api::{ContainerRuntimeConfig, paths};
use toml::{Table, Value, toml};

use super::registries::Registries;
use super::{Files, containers, crio, runtime_config};
use crate::builder::Builder;
use crate::inputs::by_name;
use crate::release::{Bases, config_names, problem};
use crate::settings::Cluster;
use crate::validator::Validator;
use crate::{Inputs, ObjectName, pools};

const STORAGE: &str = "/etc/containers/storage.conf";
const SEARCH: &str = "/etc/containers/registries.conf.d/01-image-searchRegistries.conf";

pub(crate) fn add(
    inputs: &Inputs,
    cluster: &Cluster,
    bases: &Bases,
    builder: &mut Builder,
) -> Option<()> {
    let registries = Registries::read(inputs, Some(cluster), builder);
    let sources = Vec::from_iter(&registries.sources);
    for role in bases
        .roles()
        .into_iter()
        .filter(|_| inputs.image.is_some() || !sources.is_empty())
    {
        let files = builder.check(of_registries(&registries, role, bases).map_err(lacks))?;
        let output = builder.of_release(&pools::config_name(role, "registries"), role, &sources);
        files
            .iter()
            .for_each(|(path, text)| _ = output.file(path, text, 0o644));
    }
    let mut by_pool = BTreeMap::<_, Vec<_>>::new();
    for config in by_name(&inputs.runtime_configs) {
        let mut validator = Validator::new(ObjectName::of(config));
        let pools = pools::selected(
            config.spec.machine_config_pool_selector.as_ref(),
            inputs,
            &mut validator,
            builder,
        );
        runtime_config::checked(&config.spec.container_runtime_config, &mut validator);
        if validator.accept(inputs, builder) {
            pools
                .into_iter()
                .for_each(|pool| by_pool.entry(pool).or_default().push(config));
        }
    }
    for (pool, configs) in by_pool {
        for (name, config) in config_names(configs, (&pool, "containerruntime"), inputs) {
            let files = builder.check(of_runtime_config(config, &pool, bases).map_err(lacks))?;
            let output = builder
                .of_release(&name, &pool, &[&ObjectName::of(config)])
                .owned_by(config);
            files
                .iter()
                .for_each(|(path, text)| _ = output.file(path, text, 0o644));
        }
    }
    Some(())
}

fn lacks(path: &str) -> crate::Problem {
    problem(format!(
        "gets no {path} from the templates that settings can be added to"
    ))
}

fn of_registries(
    registries: &Registries,
    role: &str,
    bases: &Bases,
) -> Result<Files, &'static str> {
    let mut files = Files::new();
    if let Some(entries) = containers::config(registries).remove("registry") {
        let base = bases
            .text(role, paths::REGISTRIES)
            .and_then(|text| text.parse().ok());
        let mut config: Table = base.ok_or(paths::REGISTRIES)?;
        config.insert("registry".into(), entries);
        files.insert(paths::REGISTRIES.into(), config.to_string());
    }
    if !registries.search.is_empty() {
        let list = toml! { unqualified-search-registries = (registries.search.clone()) };
        files.insert(SEARCH.into(), list.to_string());
    }
    let is_listed =
        registries.allowed.len() + registries.blocked.len() + registries.signed.len() > 0;
    if is_listed || !registries.signed_in.is_empty() {
        let base = bases
            .text(role, paths::IMAGE_POLICY)
            .and_then(|text| serde_json::from_str(&text).ok());
        let base = base
            .filter(|policy: &serde_json::Value| policy["transports"].is_object())
            .ok_or(paths::IMAGE_POLICY)?;
        files.extend(containers::policies(
            registries,
            &base,
            &["docker", "atomic"],
        ));
        if !is_listed {
            files.extend(
                bases
                    .text(role, paths::IMAGE_POLICY)
                    .map(|text| (paths::IMAGE_POLICY.into(), text)),
            );
        }
    }
    Ok(files)
}

fn of_runtime_config(
    config: &ContainerRuntimeConfig,
    pool: &str,
    bases: &Bases,
) -> Result<Files, &'static str> {
    let settings = &config.spec.container_runtime_config;
    let file = |(field, value): (&str, Value)| {
        if field != "overlaySize" {
            return Ok((
                format!("/etc/crio/crio.conf.d/01-ctrcfg-{field}"),
                crio::setting(field, value).1,
            ));
        }
        let written = settings
            .overlay_size
            .as_ref()
            .and_then(|size| size.as_str());
        let base = bases.text(pool, STORAGE).and_then(|text| text.parse().ok());
        let mut storage: Table = base.ok_or(STORAGE)?;
        let options = storage
            .get_mut("storage")
            .and_then(|table| table.get_mut("options")?.as_table_mut());
        options.ok_or(STORAGE)?.insert(
            "size".into(),
            written.map_or(value.to_string(), String::from).into(),
        );
        Ok((STORAGE.into(), storage.to_string()))
    };
    let fields = runtime_config::checked(settings, &mut Validator::new(ObjectName::of(config)));
    fields.into_iter().map(file).collect()
}
