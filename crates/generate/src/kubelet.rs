//! The kubelet's config file: the base one, and for each pool with KubeletConfigs one that replaces it.
//! With no base configs, a pool's file holds only what is to be added to each node's own settings.
//!
//! Settings are merged as untyped data, so a field is in the file only if somebody chose its value.

mod cgroups;
mod check;
mod defaults;
mod fields;
pub(crate) mod gates;
mod layer;
pub(crate) mod of_release;
mod overrides;
mod rules;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::BTreeMap;

use kube::ResourceExt;
use millwright_api::MachineConfigPool;
use millwright_api::paths::KUBELET_CONFIG;
use millwright_render::node_settings;
use serde_json::{Value, json};

use self::defaults::Defaults;
use self::layer::Layer;
use self::overrides::Merged;
use crate::base::{KUBELET_LOGGING, NODE_SIZING, node_sizing};
use crate::builder::{Base, Builder, ConfigBuilder};
use crate::inputs::{by_name, texts};
use crate::release::meaning;
use crate::settings::Cluster;
use crate::validator::Validator;
use crate::{Inputs, ObjectName, Problem, pools};

const API_VERSION: &str = "kubelet.config.k8s.io/v1beta1";
const KIND: &str = "KubeletConfiguration";

pub(crate) fn add(inputs: &Inputs, cluster: Option<&Cluster>, builder: &mut Builder) {
    let defaults = cluster.map(|cluster| add_base(inputs, cluster, builder));
    let defaults = defaults.as_ref();
    let (mut layers, mut unplaced) = (Vec::new(), Vec::new());
    for config in by_name(&inputs.kubelet_configs) {
        match Layer::read(config, inputs, cluster, builder) {
            Some(layer) if !layer.pools.is_empty() => layers.push(layer),
            Some(layer) if inputs.is_partial => {
                unplaced.push((&config.spec.machine_config_pool_selector, layer))
            }
            _ => {}
        }
    }
    // Their pools may be elsewhere. Those with the same selector are sure to be merged there.
    while let Some(&(selector, _)) = unplaced.first() {
        let group = Vec::from_iter(unplaced.extract_if(.., |(other, _)| *other == selector));
        let group = group.iter().map(|(_, layer)| layer).collect();
        merge_valid(group, &start(defaults, true), inputs, builder);
    }
    let mut by_role = Vec::new();
    for pool in by_name(&inputs.pools) {
        let merged = add_pool(pool, &layers, defaults, inputs, builder);
        by_role.extend(merged.map(|merged| (pool.name_any(), merged)));
    }
    for pool in by_name(&inputs.pools) {
        overrides::between(pool, &by_role, builder);
    }
}

fn add_base(inputs: &Inputs, cluster: &Cluster, builder: &mut Builder) -> Defaults {
    let defaults = Defaults::of(inputs, cluster, builder);
    for role in MachineConfigPool::BUILT_IN {
        if !defaults.is_valid {
            builder.keep(Base::Kubelet.name(role));
        }
        let (config, gates) = (
            defaults.config(role == "worker"),
            gates::arguments(inputs, role),
        );
        let output = builder.base(Base::Kubelet, role);
        gates::write(&gates, output);
        write_config(config, &gates, output);
    }
    gates::warn_of_retired(inputs, builder);
    cgroups::add(inputs, builder);
    defaults
}

/// What KubeletConfigs are merged onto.
fn start(defaults: Option<&Defaults>, is_worker: bool) -> Value {
    defaults.map_or_else(|| json!({}), |defaults| defaults.config(is_worker))
}

/// Adds the pool's own config, if it has one.
fn add_pool<'a>(
    pool: &MachineConfigPool,
    all: &'a [Layer],
    defaults: Option<&Defaults>,
    inputs: &Inputs,
    builder: &mut Builder,
) -> Option<Merged<'a>> {
    let (name, is_worker) = (pool.name_any(), pools::takes(pool, "worker"));
    let is_own = |layer: &&Layer| layer.pools.contains(&name);
    all.iter().find(is_own)?;
    // The pool's file replaces worker's, and so has to begin from it.
    let inherited = all
        .iter()
        .filter(|layer| is_worker && layer.pools.contains("worker") && !is_own(layer));
    let layers = inherited.chain(all.iter().filter(is_own)).collect();
    let theirs = openshifts_file(&name, inputs, builder).filter(|_| defaults.is_some());
    let owner = inputs.kubelet_configs.iter().filter(|_| theirs.is_some());
    let merged = merge_valid(
        layers,
        &theirs.clone().unwrap_or_else(|| start(defaults, is_worker)),
        inputs,
        builder,
    );
    if defaults.is_some_and(|defaults| !defaults.is_valid) {
        builder.keep(pools::config_name(&name, "kubelet"));
    }
    overrides::within(&merged.layers, &name, builder);
    let sources = Vec::from_iter(merged.layers.iter().map(|layer| &layer.object));
    let output = pools::config_from(&sources, (&name, "kubelet"), inputs, builder)?;
    if defaults.is_none() {
        write_additions(&merged, output);
        return Some(merged);
    }
    if let Some(config) = owner
        .rev()
        .find(|config| sources.last() == Some(&&ObjectName::of(*config)))
    {
        output.owned_by(config);
    }
    write_arguments(&merged.layers, &merged.settings, output);
    let gates = gates::arguments(inputs, pools::role_of(&name, inputs));
    write_config(merged.settings.clone(), &gates, output);
    Some(merged)
}

/// The settings of a pool that has OpenShift's configs. A config that an earlier release has made
/// from our defaults stays so, or its nodes would reboot.
fn openshifts_file(pool: &str, inputs: &Inputs, builder: &mut Builder) -> Option<Value> {
    let file =
        |name: &str| meaning::kubelet(texts(inputs.stored_effect(name)?).get(KUBELET_CONFIG)?);
    let (role, own) = (
        pools::role_of(pool, inputs),
        pools::config_name(pool, "kubelet"),
    );
    let names = [
        format!("98-{role}-generated-kubelet"),
        Base::Kubelet.name(role),
    ];
    let mut theirs = names
        .iter()
        .filter(|name| inputs.release_configs.contains_key(*name));
    let theirs = theirs.find_map(|name| file(name))?;
    let lacks =
        |stored: Value| stored["systemCgroups"].is_null() && !theirs["systemCgroups"].is_null();
    if inputs.stored_specs.contains_key(&own) && file(&own).is_some_and(lacks) {
        let message = format!(
            "lacks the release's own kubelet settings while MachineConfig {own} is as an earlier millwright generated it; delete that to have it generated and rolled out anew"
        );
        builder.warn(
            ObjectName::new(millwright_api::kinds::Kind::MachineConfigPool, pool).problem(
                "spec",
                Problem::OUTDATED,
                message,
            ),
        );
        return None;
    }
    Some(theirs)
}

/// Merges the layers onto the defaults, without those that break a rule.
fn merge_valid<'a>(
    mut layers: Vec<&'a Layer>,
    defaults: &Value,
    inputs: &Inputs,
    builder: &mut Builder,
) -> Merged<'a> {
    loop {
        let mut settings = defaults.clone();
        for layer in &layers {
            merge(&mut settings, &layer.settings);
        }
        if !drop_conflicting(&mut layers, &settings, inputs, builder) {
            return Merged { layers, settings };
        }
    }
}

/// Refuses and drops the objects that break a rule. Returns whether there were any.
fn drop_conflicting(
    layers: &mut Vec<&Layer>,
    config: &Value,
    inputs: &Inputs,
    builder: &mut Builder,
) -> bool {
    let mut refused = Vec::new();
    // Some files may leave out the FeatureGate of their cluster.
    let assumed = (inputs.is_partial && !inputs.has_base()).then(|| gates::with_all_on(config));
    for (fields, message) in rules::violations(assumed.as_ref().unwrap_or(config)) {
        let setters = Vec::from_iter(layers.iter().filter_map(|layer| {
            let field = fields
                .iter()
                .find(|field| !layer.settings[**field].is_null())?;
            Some((inputs.is_in_effect(&layer.object), &layer.object, field))
        }));
        // A newcomer is blamed before an object that is in effect.
        let has_newcomer = setters.iter().any(|(is_in_effect, ..)| !is_in_effect);
        for (is_in_effect, object, field) in setters {
            if is_in_effect && has_newcomer {
                continue;
            }
            let mut validator = Validator::new(object.clone());
            validator.refuse(format!("{}.{field}", check::ROOT), message);
            validator.accept(inputs, builder);
            refused.push(object.clone());
        }
    }
    layers.retain(|layer| !refused.contains(&layer.object));
    !refused.is_empty()
}

/// Objects merge key by key. Anything else replaces what was there.
fn merge(config: &mut Value, settings: &Value) {
    match (config, settings) {
        (Value::Object(config), Value::Object(settings)) => {
            for (key, value) in settings {
                merge(config.entry(key).or_insert(Value::Null), value);
            }
        }
        (config, settings) => config.clone_from(settings),
    }
}

/// JSON is YAML too, and leaves no doubt where a user's text ends.
fn write_config(mut config: Value, arguments: &BTreeMap<&str, bool>, output: &mut ConfigBuilder) {
    gates::remove(arguments, &mut config);
    // The unit passes the reservation as an argument, since it may depend on the machine.
    config
        .as_object_mut()
        .map(|fields| fields.remove("systemReserved"));
    config.sort_all_objects();
    output.file(KUBELET_CONFIG, format!("{config:#}\n"), 0o644);
}

fn write_additions(merged: &Merged, output: &mut ConfigBuilder) {
    let mut settings = merged.settings.clone();
    if let Some(level) = merged.layers.iter().rev().find_map(|layer| layer.log_level) {
        settings["logging"]["verbosity"] = level.into();
    }
    // kubeadm has kubelets pull one image at a time, which rules out a higher limit.
    if settings["maxParallelImagePulls"].as_u64() > Some(1) {
        settings["serializeImagePulls"] = false.into();
    }
    output.file(
        node_settings::KUBELET,
        node_settings::encode(&settings),
        0o644,
    );
}

fn write_arguments(layers: &[&Layer], config: &Value, output: &mut ConfigBuilder) {
    if let Some(level) = layers.iter().rev().find_map(|layer| layer.log_level) {
        let dropin = format!("[Service]\nEnvironment=\"KUBELET_LOG_LEVEL={level}\"\n");
        output.file(KUBELET_LOGGING, dropin, 0o644);
    }
    if let Some(is_automatic) = layers.iter().rev().find_map(|layer| layer.automatic_sizing) {
        let sizing = node_sizing(is_automatic, &config["systemReserved"]);
        output.file(NODE_SIZING, sizing, 0o644);
    }
}
