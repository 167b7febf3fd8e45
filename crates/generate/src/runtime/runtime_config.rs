//! ContainerRuntimeConfigs. Each setting is a file of its own, so a pool's add to those of worker.

use std::collections::BTreeMap;

use kube::ResourceExt;
use millwright_api::RuntimeSettings;
use millwright_api::kinds::Kind;
use millwright_render::node_settings;
use toml::{Value, toml};

use super::{Files, NO_EQUIVALENT, Upgrade, containerd, crio};
use crate::builder::Builder;
use crate::inputs::by_name;
use crate::quantity::amount;
use crate::settings::{Cluster, Runtime};
use crate::validator::Validator;
use crate::{Inputs, ObjectName, Problem, pools};

const ROOT: &str = "spec.containerRuntimeConfig";
const LEVELS: [&str; 7] = ["fatal", "panic", "error", "warn", "info", "debug", "trace"];

/// Files, by the field that they are made from.
type FilesByField = BTreeMap<&'static str, Vec<(String, String)>>;

pub(super) fn add(
    inputs: &Inputs,
    cluster: Option<&Cluster>,
    upgrade: &mut Upgrade,
    builder: &mut Builder,
) {
    let mut by_pool: BTreeMap<String, Vec<(ObjectName, FilesByField)>> = BTreeMap::new();
    for config in by_name(&inputs.runtime_configs) {
        let (object, spec) = (
            ObjectName::new(Kind::ContainerRuntimeConfig, &config.name_any()),
            &config.spec,
        );
        let mut validator = Validator::new(object.clone());
        let pools = pools::selected(
            spec.machine_config_pool_selector.as_ref(),
            inputs,
            &mut validator,
            builder,
        );
        let values = checked(&spec.container_runtime_config, &mut validator);
        let files = values.into_iter().filter_map(|(field, value)| {
            let file = match cluster {
                Some(cluster) if cluster.runtime == Runtime::Containerd => {
                    vec![of_containerd(field, value, cluster, &mut validator)?]
                }
                Some(_) => vec![crio::setting(field, value)],
                None => vec![
                    (
                        format!("{}{field}", node_settings::RUNTIME),
                        node_settings::encode(&value),
                    ),
                    crio::setting(field, value),
                ],
            };
            Some((field, file))
        });
        let files = FilesByField::from_iter(files);
        if validator.accept(inputs, builder) && !files.is_empty() {
            for pool in pools {
                let last = files.iter().map(|(field, files)| (field, files.last()));
                builder.digests.add(&object, BTreeMap::from_iter(last));
                by_pool
                    .entry(pool)
                    .or_default()
                    .push((object.clone(), files.clone()));
            }
        }
    }
    // Other pools' files must not sort before those that they inherit.
    let worker = by_pool.remove_entry("worker");
    let by_role = Vec::from_iter(worker.into_iter().chain(by_pool));
    for (pool, objects) in &by_role {
        add_pool(pool, objects, inputs, upgrade, builder);
    }
    for pool in by_name(&inputs.pools) {
        // A pool's own settings are meant to win, but another role's config may sort after them.
        let (name, taken) = (pool.name_any(), pools::in_merge_order(pool, &by_role));
        let from_own = taken.into_iter().skip_while(|(role, _)| *role != name);
        warn_of_overrides(from_own.flat_map(|(_, objects)| objects), &name, builder);
    }
}

/// Warns each object of its fields that a later one sets otherwise.
fn warn_of_overrides<'a>(
    objects: impl Iterator<Item = &'a (ObjectName, FilesByField)>,
    pool: &str,
    builder: &mut Builder,
) {
    let mut winners = BTreeMap::new();
    for (object, files) in objects {
        for (field, file) in files {
            if let Some((loser, earlier)) = winners.insert(field, (object, file))
                && earlier != file
            {
                let message = format!("is overridden by the {object} in the pool {pool}");
                builder.warn(loser.problem(
                    format!("{ROOT}.{field}"),
                    Problem::OVERRIDDEN,
                    message,
                ));
            }
        }
    }
}

fn add_pool(
    pool: &str,
    objects: &[(ObjectName, FilesByField)],
    inputs: &Inputs,
    upgrade: &mut Upgrade,
    builder: &mut Builder,
) {
    let merged = FilesByField::from_iter(objects.iter().flat_map(|(_, files)| files.clone()));
    let sources = Vec::from_iter(objects.iter().map(|source| &source.0));
    let files = Files::from_iter(merged.into_values().flatten());
    let files = upgrade.of_runtime_configs(pool, files, &sources, builder);
    if let Some(output) = pools::config_from(&sources, (pool, "containerruntime"), inputs, builder)
    {
        for (path, text) in &files {
            output.file(path, text, 0o644);
        }
    }
}

/// The fields that are set and valid. The limits are OpenShift's, for which an empty string or a
/// size of 0 is unset: <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/pkg/controller/container-runtime-config/helpers.go#L593>
pub(super) fn checked(
    settings: &RuntimeSettings,
    validator: &mut Validator,
) -> Vec<(&'static str, Value)> {
    let word = |text: &Option<String>, choices: &[&str]| {
        let text = text.as_deref().filter(|text| !text.is_empty())?;
        Some(choices.contains(&text).then(|| text.into()))
    };
    let size = |quantity: &Option<serde_json::Value>, is_valid: fn(i64) -> bool| {
        let bytes = amount(quantity.as_ref()?).map(|bytes| bytes.ceil() as i64);
        (bytes != Some(0)).then(|| bytes.filter(|bytes| is_valid(*bytes)).map(Value::from))
    };
    let pids = settings
        .pids_limit
        .map(|limit| (limit == 0 || limit >= 20).then(|| limit.into()));
    let fields = [
        ("pidsLimit", pids, "at least 20, or 0 for no limit"),
        (
            "logLevel",
            word(&settings.log_level, &LEVELS),
            "fatal, panic, error, warn, info, debug or trace",
        ),
        (
            "logSizeMax",
            size(&settings.log_size_max, |bytes| !(1..=8192).contains(&bytes)),
            "a quantity above 8Ki, or negative for no limit",
        ),
        (
            "overlaySize",
            size(&settings.overlay_size, |bytes| bytes > 0),
            "a quantity that is not negative",
        ),
        (
            "defaultRuntime",
            word(&settings.default_runtime, &["crun", "runc"]),
            "crun or runc",
        ),
    ];
    let mut valid = Vec::new();
    for (field, value, message) in fields {
        match value {
            Some(Some(value)) => valid.push((field, value)),
            Some(None) => validator.refuse(format!("{ROOT}.{field}"), format!("must be {message}")),
            None => {}
        }
    }
    valid
}

fn of_containerd(
    field: &str,
    value: Value,
    cluster: &Cluster,
    validator: &mut Validator,
) -> Option<(String, String)> {
    let advice = match field {
        "defaultRuntime" => return Some(containerd::config(cluster, value.as_str())),
        "logLevel" => {
            let dropin = toml! {
                version = 2
                debug.level = value
            };
            return Some((
                format!("{}/01-ctrcfg-{field}.toml", containerd::DROPINS),
                dropin.to_string(),
            ));
        }
        "pidsLimit" => "; set podPidsLimit in a KubeletConfig",
        "logSizeMax" => "; set containerLogMaxSize in a KubeletConfig",
        _ => "",
    };
    validator.unsupported(
        format!("{ROOT}.{field}"),
        format!("{NO_EQUIVALENT}{advice}"),
    );
    None
}
