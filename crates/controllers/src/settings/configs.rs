//! Writes the ControllerConfig and the generated MachineConfigs.
//!
//! A MachineConfig that we have neither generated nor adopted is never written or deleted here.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::node_config::NodeConfig;
use millwright_api::{MachineConfig, keys};
use millwright_generate::is_generated;
use millwright_reconcile::{ObjectRef, Request};

use super::builder::{Builder, summary};
use super::gate::Closed;

pub(super) fn plan(builder: &mut Builder) {
    let (desired, stored) = (builder.desired, &builder.controller.configs);
    if desired.generated.needs_salt {
        let mut salt = Secret::default();
        salt.metadata.namespace = Some(NodeConfig::NAMESPACE.into());
        salt.metadata.name = Some(NodeConfig::SALT.into());
        builder.write(Request::create_or_update(&salt));
    }
    let mut names = BTreeSet::from_iter(desired.kept.iter().cloned());
    for generated in &desired.generated.configs {
        if names.insert(generated.config.name_any()) {
            create_or_update(&generated.config, builder);
        }
    }
    for config in stored.iter().map(|stored| &stored.0) {
        let is_ours = is_generated(config)
            || (config.is_from_templates() && desired.inputs.templates.is_some());
        if is_ours && !names.contains(&config.name_any()) {
            write(Request::delete(ObjectRef::of(config)), config, builder);
        }
    }
    // For as long as it names the old release, the next controller knows that the move is not over.
    if !desired.generated.is_upgrade || (!builder.is_writing && builder.failures.is_empty()) {
        controller_config(builder);
    }
    // A machine that got the other base configs without one of them would be left half made.
    for name in desired.kept.iter().filter(|name| !stored.contains(name)) {
        if let ["00" | "01", role, ..] = Vec::from_iter(name.split('-'))[..] {
            let message = format!("{name} cannot be generated: {}", summary(&desired.problems));
            builder.gate.close(role, Closed::Because(message));
        }
    }
}

fn controller_config(builder: &mut Builder) {
    let (controller, desired) = (builder.controller, builder.desired);
    let Some(wanted) = &desired.generated.controller_config else {
        return;
    };
    let request = Request::create_or_update(wanted);
    let store = controller.settings.get(&Kind::ControllerConfig);
    // OpenShift's CRD may fill in or prune the copies that it holds, which does no harm.
    if store.is_some_and(|store| store.is_served())
        && desired.inputs.controller_config.as_ref() != Some(wanted)
        && controller.undone.as_ref() != Some(&request)
    {
        builder.write(request);
    }
}

fn create_or_update(config: &MachineConfig, builder: &mut Builder) {
    let (name, configs) = (config.name_any(), &builder.controller.configs);
    let stored = configs.get(&name).map(|stored| &stored.0);
    // It does not decode, which the pools that select it report.
    if configs.contains(&name) && stored.is_none() {
        return;
    }
    // Labels and annotations that others have added stay.
    let mut wanted = stored.unwrap_or(config).clone();
    wanted.spec = config.spec.clone();
    wanted.labels_mut().extend(config.labels().clone());
    wanted
        .annotations_mut()
        .extend(config.annotations().clone());
    if config.metadata.owner_references.is_some() && wanted.owner_references().is_empty() {
        wanted.metadata.owner_references = config.metadata.owner_references.clone();
    }
    if stored != Some(&wanted) {
        write(Request::create_or_update(&wanted), &wanted, builder);
    }
}

/// The pools that take the config's role wait for the write.
fn write(request: Request, config: &MachineConfig, builder: &mut Builder) {
    let role = config.labels().get(keys::ROLE).map_or("", String::as_str);
    let failure = builder.write(request);
    builder
        .gate
        .close(role, failure.map_or(Closed::ForNow, Closed::Because));
}
