//! What a node runs when only the urgent MachineConfigs may go ahead.
//!
//! It gets what they hold, and nothing else of the target. So what an edit has taken out of one of
//! them waits, unless another kernel argument of the same name takes its place.

use std::collections::BTreeMap;

use millwright_api::{MachineConfig, MachineConfigSpec};
use millwright_ignition::Unit;

use crate::effect::{Effect, Os, Subject};
use crate::overlay::{combine, replace, take};
use crate::packages;

/// `base`, with what the urgent ones among the sources of `target` give that. The sources are in
/// the order of the merge, each with whether it is urgent.
pub fn with_urgent(
    base: &MachineConfig,
    target: &MachineConfig,
    sources: &[(&Effect, bool)],
) -> Option<(MachineConfig, Effect)> {
    let (running, wanted) = (Effect::of(base).ok()?, Effect::of(target).ok()?);
    let urgent = Vec::from_iter(
        sources
            .iter()
            .filter(|source| source.1)
            .map(|source| source.0),
    );
    // Of several sources with one path, the last decides.
    let paths = sources
        .iter()
        .flat_map(|(effect, is_urgent)| effect.paths.keys().map(move |path| (path, *is_urgent)));
    let paths = BTreeMap::from_iter(paths).into_iter().filter(|path| path.1);
    let mut paths = Vec::from_iter(paths.map(|(path, _)| path));
    if paths.iter().any(|path| path.starts_with(packages::FOLDER)) {
        paths.extend(
            wanted
                .paths
                .keys()
                .filter(|path| path.starts_with(packages::VERSIONS)),
        );
    }
    let paths = Vec::from_iter(paths.into_iter().cloned().map(Subject::Path));
    combine(base, target, |config, theirs, spec| {
        for source in &urgent {
            for unit in &theirs.systemd.units {
                take_unit(&mut config.systemd.units, unit, source, &wanted);
            }
        }
        take(config, theirs, &paths);
        let urgent = Vec::from_iter(urgent.iter().map(|source| &source.os));
        take_os(spec, &running.os, &wanted.os, &urgent);
    })
}

/// Several MachineConfigs may have a part in one unit, so it goes field by field.
fn take_unit(units: &mut Vec<Unit>, theirs: &Unit, source: &Effect, target: &Effect) {
    let name = &theirs.name;
    let Some((own, merged)) = source.units.get(name).zip(target.units.get(name)) else {
        return;
    };
    let known = units.extract_if(.., |unit| unit.name == *name).next();
    let mut unit = known.unwrap_or_default();
    unit.name.clone_from(name);
    if own.contents.is_some() && own.contents == merged.contents {
        unit.contents.clone_from(&theirs.contents);
    }
    if own.enabled.is_some() && own.enabled == merged.enabled {
        unit.enabled = theirs.enabled;
    }
    if own.mask.is_some() && own.mask == merged.mask {
        unit.mask = theirs.mask;
    }
    replace(&mut unit.dropins, theirs.dropins.clone(), |dropin| {
        let contents = own.dropins.get(&dropin.name);
        contents.is_some() && contents == merged.dropins.get(&dropin.name)
    });
    units.push(unit);
}

fn take_os(spec: &mut MachineConfigSpec, running: &Os, wanted: &Os, urgent: &[&Os]) {
    let single = |field: fn(&Os) -> &Option<String>, value: &mut Option<String>| {
        if field(wanted).is_some() && urgent.iter().any(|os| field(os) == field(wanted)) {
            value.clone_from(field(wanted));
        }
    };
    single(|os| &os.image, &mut spec.os_image_url);
    single(|os| &os.kernel_type, &mut spec.kernel_type);
    single(
        |os| &os.extensions_image,
        &mut spec.base_os_extensions_container_image,
    );
    let list = |field: fn(&Os) -> &Vec<String>, value: &mut Option<Vec<String>>| {
        let (running, wanted) = (field(running), field(wanted));
        let mut added = Vec::from_iter(urgent.iter().flat_map(|os| field(os)));
        added.retain(|item| !running.contains(item));
        if added.is_empty() {
            return;
        }
        let key = |item: &String| item.split('=').next().map(String::from);
        let is_replaced = |old: &String| added.iter().any(|new| key(new) == key(old));
        let leaving = running
            .iter()
            .filter(|old| !wanted.contains(old) && !is_replaced(old));
        let staying = wanted
            .iter()
            .filter(|new| running.contains(new) || added.contains(new));
        *value = Some(leaving.chain(staying).cloned().collect());
    };
    list(|os| &os.kernel_arguments, &mut spec.kernel_arguments);
    list(|os| &os.extensions, &mut spec.extensions);
}

#[cfg(test)]
mod tests {
    use millwright_api::{MachineConfigPool, keys};
    use serde_json::{Value, json};

    use super::*;

    fn source(name: &str, files: &[(&str, &str)], dropin: &str, arguments: Value) -> MachineConfig {
        let file = |(path, text): &(&str, &str)| json!({"path": path, "contents": {"source": format!("data:,{text}")}});
        let dropins = [json!({"name": format!("{name}.conf"), "contents": format!("#{dropin}")})];
        let config = json!({
            "ignition": {"version": "3.4.0"},
            "storage": {"files": Vec::from_iter(files.iter().map(file))},
            "systemd": {"units": [{"name": "kubelet.service", "dropins": dropins}]},
        });
        let metadata = json!({"name": name, "labels": {keys::ROLE: "worker"}});
        let spec = json!({"config": config, "kernelArguments": arguments});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    #[test]
    fn an_urgent_config_takes_along_nothing_of_one_that_shares_its_unit_paths_or_arguments() {
        let render = |sources: [&MachineConfig; 2]| {
            crate::render(&MachineConfigPool::built_in("worker"), sources).unwrap()
        };
        let urgent = |text: &str| {
            let files = [("/etc/fix", text), ("/etc/overridden", text)];
            source("a", &files, text, json!([format!("mitigations={text}")]))
        };
        let waiting = |text: &str| {
            let files = [("/etc/other", text), ("/etc/overridden", text)];
            source("b", &files, text, json!([format!("hugepages={text}")]))
        };
        let (fix, other) = (urgent("2"), waiting("2"));
        let running = render([&urgent("1"), &waiting("1")]).config;
        let target = render([&fix, &other]).config;
        let effects = [&fix, &other].map(|config| Effect::of(config).unwrap());
        let sources = [(&effects[0], true), (&effects[1], false)];

        let (config, mut effect) = with_urgent(&running, &target, &sources).unwrap();
        assert_eq!(with_urgent(&config, &target, &sources).unwrap().1, effect);
        effect.os.kernel_arguments.reverse();
        assert_eq!(effect, render([&fix, &waiting("1")]).effect);
    }
}
