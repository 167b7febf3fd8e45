//! Takes over the configs that are stored, and changes no node by that.

use kube::ResourceExt;
use millwright_api::text::first_few;
use millwright_api::{keys, paths};
use millwright_ignition::{Resource, data_url};
use millwright_render::Subject;
use millwright_render::disruption::causes;

use super::{meaning, problem};
use crate::builder::Builder;
use crate::inputs::{effect_of, texts};
use crate::{Generated, Inputs};

/// A stored file stays as it is written for as long as it means the same.
pub(super) fn keep_wording(inputs: &Inputs, builder: &mut Builder) {
    for (name, output) in builder.configs() {
        let stored = texts(inputs.stored_effect(name).unwrap_or_default());
        for file in &mut output.ignition.storage.files {
            let is_same = |text: &&String| {
                let ours = || {
                    String::from_utf8(data_url::decode(file.contents.source.as_ref()?).ok()?).ok()
                };
                meaning::of(&file.path, text).is_some_and(|theirs| {
                    ours().and_then(|ours| meaning::of(&file.path, &ours)) == Some(theirs)
                })
            };
            if let Some(text) = stored.get(&file.path).filter(is_same) {
                file.contents = Resource::inline(text.as_bytes());
            }
        }
    }
}

/// A config that was not made from templates is adopted only as it is, or with a new release. Any
/// other difference may be a corner in which that release's controller and this one disagree.
pub(crate) fn adopt(inputs: &Inputs, generated: &mut Generated) {
    generated.configs.retain_mut(|made| {
        let (name, config) = (made.config.name_any(), &mut made.config);
        let effects = || inputs.stored_effect(&name).zip(effect_of(&config.spec));
        let Some((theirs, ours)) = config.is_from_templates().then(effects).flatten() else {
            return true;
        };
        let stored = inputs.release_configs.get(&name);
        if let Some(stored) = stored.filter(|_| theirs == ours) {
            config.spec = stored.spec.clone();
            let generator = stored.annotations().get_key_value(keys::GENERATED_BY);
            config.annotations_mut().extend(generator.map(|(key, value)| (key.clone(), value.clone())));
        }
        let mut differences = causes(&theirs, &ours);
        differences.retain(|cause| *cause != Subject::Path(paths::PULL_SECRET.into()));
        if generated.is_upgrade || differences.is_empty() || stored.is_some_and(|stored| stored.is_from_templates()) {
            return true;
        }
        let differences = first_few(differences, 3, ", ");
        if inputs.is_partial {
            let message = format!("has yet to adopt the MachineConfig {name}. A controller that finds it with another {differences} than this leaves it as it is, until you delete it");
            generated.warnings.push(problem(message));
            return true;
        }
        generated.problems.push(problem(format!(
            "leaves the MachineConfig {name} as it is, as the templates and settings give another {differences}. \
             `millwright plan --templates` shows that; delete the MachineConfig to roll it out"
        )));
        generated.withheld.extend(crate::origin::sources(config).map(String::from));
        generated.kept.insert(name);
        false
    });
}
