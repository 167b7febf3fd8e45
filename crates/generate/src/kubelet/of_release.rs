//! The kubelet's configs of an OpenShift release. Each holds the whole file, made from the template's:
//! <https://github.com/openshift/machine-config-operator/tree/7ff337a4f/pkg/controller/kubelet-config>

use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::paths::KUBELET_CONFIG;
use millwright_api::{KubeletConfig, keys};
use serde_json::{Value, json};

use super::layer::Layer;
use super::{cgroups, defaults, merge_valid, tls, write_arguments};
use crate::builder::{Builder, ConfigBuilder};
use crate::inputs::by_name;
use crate::release::{Bases, config_names, meaning, problem};
use crate::settings::Cluster;
use crate::validator::Validator;
use crate::{Inputs, ObjectName, Problem};

/// The APIServer's profile, as templates get it: with the suites of TLS 1.3.
pub(crate) fn tls(inputs: &Inputs, builder: &mut Builder) -> Option<(String, Vec<&'static str>)> {
    let mut validator = Validator::new(ObjectName::setting(Kind::APIServer));
    let profile = inputs
        .api_server
        .as_ref()
        .and_then(|server| server.spec.tls_security_profile.as_ref());
    let settings = tls::settings(profile, &mut validator);
    let version = settings["tlsMinVersion"]
        .as_str()
        .unwrap_or_default()
        .into();
    validator
        .accept(inputs, builder)
        .then(|| (version, tls::all_suites(profile)))
}

pub(crate) fn add(
    inputs: &Inputs,
    cluster: &Cluster,
    bases: &Bases,
    builder: &mut Builder,
) -> Option<()> {
    let mut of_node = Validator::new(ObjectName::setting(Kind::NodeSetting));
    let frequency = defaults::worker_frequency(inputs, &mut of_node);
    of_node.accept(inputs, builder).then_some(())?;
    let read = |config| Some((config, Layer::read(config, inputs, Some(cluster), builder)?));
    let layers = Vec::from_iter(
        by_name(&inputs.kubelet_configs)
            .into_iter()
            .filter_map(read),
    );
    let pools = inputs.pools.iter().map(ResourceExt::name_any);
    for pool in std::collections::BTreeSet::from_iter(
        pools.chain(bases.roles().into_iter().map(String::from)),
    ) {
        // OpenShift makes these for custom pools too, where they undo the KubeletConfigs of worker.
        let name_if = |number: u8, is_asked: bool| {
            let name = format!("{number}-{pool}-generated-kubelet");
            let is_wanted =
                bases.roles().contains(&*pool) || inputs.release_configs.contains_key(&name);
            (is_asked && is_wanted).then_some(name)
        };
        let shared = [
            name_if(97, inputs.node.is_some()),
            name_if(98, inputs.feature_gate.is_some()),
        ];
        let own = Vec::from_iter(layers.iter().filter(|layer| layer.1.pools.contains(&pool)));
        if shared == [None, None] && own.is_empty() {
            continue;
        }
        let start = bases
            .text(&pool, KUBELET_CONFIG)
            .and_then(|text| meaning::kubelet(&text));
        let mut start = builder.check(start.ok_or_else(|| {
            problem(format!(
                "gets no {KUBELET_CONFIG} in YAML from the templates"
            ))
        }))?;
        super::merge(&mut start, &gates(inputs, cluster));
        if let Some(frequency) = frequency.filter(|_| pool == "worker") {
            start["nodeStatusUpdateFrequency"] = frequency.into();
        }
        for name in shared.iter().flatten() {
            write(start.clone(), builder.of_release(name, &pool, &[]));
        }
        if let Some(name) = shared[0]
            .as_ref()
            .filter(|_| bases.roles().contains(&*pool))
        {
            cgroups::of_release(name, &pool, inputs, builder);
        }
        add_own(&pool, &own, &start, inputs, builder);
    }
    Some(())
}

fn add_own(
    pool: &str,
    own: &[&(&KubeletConfig, Layer)],
    start: &Value,
    inputs: &Inputs,
    builder: &mut Builder,
) {
    let mut earlier = None::<&ObjectName>;
    for (name, config) in config_names(own.iter().map(|own| own.0), (pool, "kubelet"), inputs) {
        for (_, layer) in own.iter().filter(|own| own.0 == config) {
            let merged = merge_valid(
                vec![layer],
                &without_conflicts(start, &layer.settings),
                inputs,
                builder,
            );
            if merged.layers.is_empty() {
                continue;
            }
            let output = builder
                .of_release(&name, pool, &[&layer.object])
                .owned_by(config);
            write_arguments(&merged.layers, &merged.settings, output);
            write(merged.settings, output);
            if let Some(loser) = earlier.replace(&layer.object) {
                let message = format!(
                    "is replaced whole by the {} in the pool {pool}; put their fields in one",
                    layer.object
                );
                builder.warn(loser.problem("spec.kubeletConfig", Problem::OVERRIDDEN, message));
            }
        }
    }
}

/// In YAML, as OpenShift writes it, so that a plan shows just the lines that change.
fn write(mut settings: Value, output: &mut ConfigBuilder) {
    // The unit passes the reservation as an argument.
    settings
        .as_object_mut()
        .map(|fields| fields.remove("systemReserved"));
    output.file(
        KUBELET_CONFIG,
        millwright_yaml::to_yaml(&settings).unwrap_or_default(),
        0o644,
    );
}

/// A template's cgroup for the system goes with neither reserved CPUs nor another enforcement.
fn without_conflicts(start: &Value, chosen: &Value) -> Value {
    let is_for_system = |item: &Value| {
        item.as_str()
            .is_some_and(|item| item.starts_with("system-reserved"))
    };
    let others = chosen["enforceNodeAllocatable"]
        .as_array()
        .is_some_and(|items| !items.iter().any(is_for_system));
    let mut start = start.clone();
    if let Some(fields) = start
        .as_object_mut()
        .filter(|_| others || chosen["reservedSystemCPUs"].is_string())
    {
        fields.remove("systemReservedCgroup");
        if let Some(Value::Array(items)) = fields.get_mut("enforceNodeAllocatable") {
            items.retain(|item| !is_for_system(item));
        }
    }
    start
}

/// OpenShift's kubelet gets every gate of its release, and passes over those that it does not know.
fn gates(inputs: &Inputs, cluster: &Cluster) -> Value {
    let status = inputs
        .feature_gate
        .as_ref()
        .and_then(|gate| gate.status.as_ref());
    let all = status
        .and_then(|status| status.feature_gates.as_deref())
        .unwrap_or_default();
    let version = cluster.config.annotations().get(keys::RELEASE);
    let mut settings = json!({});
    if let Some(own) = all
        .iter()
        .find(|gates| Some(&gates.version) == version)
        .or(all.first())
    {
        for (names, is_on) in [(&own.disabled, false), (&own.enabled, true)] {
            for gate in names.iter().flatten() {
                settings["featureGates"][&gate.name] = is_on.into();
            }
        }
    }
    settings
}
