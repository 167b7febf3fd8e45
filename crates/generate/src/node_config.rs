//! The MachineConfig that a NodeConfig becomes, for each of its pools. It holds no byte of a Secret.

mod contents;
mod packages;

use std::collections::BTreeSet;

use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::node_config::{ChangeAction, NodeConfig, OnChange};
use millwright_api::{
    MachineConfig, MachineConfigPool, MachineConfigSpec, PolicyAction, ServiceName, keys,
};
use millwright_ignition::{Config, Dropin, File, Owner, Unit, User, Version};
use millwright_render::disruption::on_change::{self, Actions};
use millwright_render::unit;
use serde_json::json;

use self::contents::Reader;
use crate::builder::Builder;
use crate::inputs::by_name;
use crate::validator::Validator;
use crate::{Inputs, ObjectName, Problem, pools};

/// It leaves room for the rest of a config's name, and is a file's name too.
const LONGEST_NAME: usize = 150;

pub(crate) fn add(inputs: &Inputs, builder: &mut Builder) {
    for config in by_name(&inputs.node_configs) {
        let object = ObjectName::new(Kind::NodeConfig, &config.name_any());
        let mut validator = Validator::new(object.clone());
        if object.name.len() > LONGEST_NAME {
            validator.refuse(
                "metadata.name",
                format!("may have at most {LONGEST_NAME} characters"),
            );
        }
        let pools = reached_pools(config, inputs, &object, builder);
        let mut reader = Reader::new(inputs, &object);
        let ignition = ignition(config, &mut reader, &mut validator, builder);
        check(config, &ignition, &mut validator);
        if !validator.accept(inputs, builder) {
            continue;
        }
        for pool in pools {
            let name = format!("98-{}.{pool}-generated-nodeconfig", object.name);
            if reader.needs_salt {
                builder.needs_salt = true;
                builder.keep(&name);
            }
            let output = builder.config(&name, pool, object.clone());
            output.ignition = ignition.clone();
            output.config.spec.kernel_arguments = arguments(config);
            let marks = [config.annotations(), config.labels()].map(|all| all.get(keys::URGENT));
            let is_urgent = marks.into_iter().flatten().any(|mark| mark == "true");
            let secrets = Vec::from_iter(reader.secrets.iter().copied());
            output.config.annotations_mut().extend([
                (keys::SOURCES.into(), object.to_string()),
                (keys::SECRETS.into(), secrets.join(",")),
                (keys::URGENT.into(), is_urgent.to_string()),
            ]);
        }
    }
}

/// One that takes the configs of another of them would get the kernel arguments twice.
fn reached_pools<'a>(
    config: &'a NodeConfig,
    inputs: &Inputs,
    object: &ObjectName,
    builder: &mut Builder,
) -> BTreeSet<&'a str> {
    let (names, mut reached) = (&config.spec.pools, BTreeSet::new());
    for (index, name) in names.iter().enumerate() {
        let pool = inputs.pools.iter().find(|pool| pool.name_any() == *name);
        let inherits = |pool| {
            names
                .iter()
                .any(|other| other != name && pools::takes(pool, other))
        };
        let fault = match pool {
            Some(pool) if *name != "worker" && inherits(pool) => continue,
            Some(pool) if pools::takes(pool, name) => {
                reached.insert(name.as_str());
                continue;
            }
            Some(_) => "is a pool whose machineConfigSelector leaves out the role of its own name",
            None => "is the name of no MachineConfigPool",
        };
        builder.fail(object.problem(format!("spec.pools[{index}]"), Problem::NO_POOL, fault));
    }
    reached
}

fn arguments(config: &NodeConfig) -> Option<Vec<String>> {
    Some(config.spec.kernel_arguments.clone()).filter(|arguments| !arguments.is_empty())
}

fn ignition<'a>(
    config: &'a NodeConfig,
    reader: &mut Reader<'a>,
    validator: &mut Validator,
    builder: &mut Builder,
) -> Config {
    let (spec, mut ignition, mut actions) = (&config.spec, Config::default(), Actions::new());
    for (index, file) in spec.files.iter().enumerate() {
        let at = format!("spec.files[{index}]");
        let is_secret = file
            .contents_from
            .iter()
            .any(|from| from.secret_key_ref.is_some());
        let mode = file.mode.unwrap_or(if is_secret { 0o600 } else { 0o644 });
        let owner = |name: &Option<String>| Owner {
            id: None,
            name: name.clone(),
        };
        let contents = reader.contents(file, &at, validator, builder);
        ignition.storage.files.push(File {
            user: owner(&file.owner),
            group: owner(&file.group),
            ..File::inline(&file.path, contents, mode.into())
        });
        let action = action(file.on_change.as_ref(), None, &at, validator);
        actions.extend(action.map(|action| (file.path.clone(), action)));
    }
    for (index, unit) in spec.units.iter().enumerate() {
        let dropins = unit.dropins.iter().map(|dropin| Dropin {
            name: dropin.name.clone(),
            contents: Some(dropin.contents.clone()),
        });
        ignition.systemd.units.push(Unit {
            name: unit.name.clone(),
            contents: unit.contents.clone(),
            dropins: dropins.collect(),
            enabled: unit.enabled,
            mask: unit.mask,
        });
        let at = format!("spec.units[{index}]");
        let action = action(unit.on_change.as_ref(), Some(&unit.name), &at, validator);
        actions.extend(action.map(|action| (unit.name.clone(), action)));
    }
    ignition.passwd.users = Vec::from_iter(spec.users.iter().map(|user| User {
        name: user.name.clone(),
        ssh_authorized_keys: user.ssh_authorized_keys.clone(),
        password_hash: user.password_hash.clone(),
        ..User::default()
    }));
    ignition
        .storage
        .files
        .extend(packages::files(spec, validator));
    if !actions.is_empty() {
        let (path, contents) = on_change::file(&config.name_any(), &actions);
        ignition
            .storage
            .files
            .push(File::inline(path, contents, 0o644));
    }
    ignition
}

fn action(
    on_change: Option<&OnChange>,
    own: Option<&String>,
    at: &str,
    validator: &mut Validator,
) -> Option<PolicyAction> {
    let OnChange { action, unit } = on_change?;
    let service = unit
        .as_ref()
        .or(own)
        .filter(|name| unit::Name::of(name).is_valid());
    let service = service.map(|name| ServiceName {
        service_name: name.clone(),
    });
    let fault = match (action, service) {
        (ChangeAction::None | ChangeAction::Reboot, _) if unit.is_some() => {
            "is only for Reload and Restart"
        }
        (ChangeAction::None, _) => return Some(PolicyAction::None),
        (ChangeAction::Reboot, _) => return Some(PolicyAction::Reboot),
        (ChangeAction::Reload, Some(reload)) => return Some(PolicyAction::Reload { reload }),
        (ChangeAction::Restart, Some(restart)) => return Some(PolicyAction::Restart { restart }),
        (_, None) => "must be the name of a unit, such as chronyd.service",
    };
    validator.refuse(format!("{at}.onChange.unit"), fault);
    None
}

/// Refuses here what the renderer would, so that it holds up no other config of the pool.
fn check(config: &NodeConfig, ignition: &Config, validator: &mut Validator) {
    let mut document = ignition.fields();
    document["ignition"] = json!({"version": Version::V3_4.to_string()});
    let spec = MachineConfigSpec {
        config: Some(document),
        kernel_arguments: arguments(config),
        ..MachineConfigSpec::default()
    };
    let mut alone = MachineConfig::new("alone", spec);
    alone
        .labels_mut()
        .insert(keys::ROLE.into(), "worker".into());
    let rendered = millwright_render::render(&MachineConfigPool::built_in("worker"), [&alone]);
    let own = |field: &str| {
        let sections = ["config.storage.", "config.systemd.", "config.passwd."];
        let field = sections.iter().fold(field.to_owned(), |field, section| {
            field.replace(section, "")
        });
        field
            .replace("].user.name", "].owner")
            .replace("].group.name", "].group")
    };
    match rendered {
        Ok(rendered) => (rendered.warnings.into_iter())
            .for_each(|warning| validator.warn(own(&warning.error.field), warning.error.message)),
        Err(problems) => problems.into_iter().for_each(|problem| {
            validator.fail(
                own(&problem.error.field),
                problem.error.code,
                problem.error.message,
            );
        }),
    }
}
