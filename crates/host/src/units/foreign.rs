//! Withdrawing units that Ignition or OpenShift's daemon set up, and of which we have no record.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use millwright_render::effect::{Effect, Unit};

use super::install::{self, Found};
use super::preset::{self, Presets};
use super::{DIRECTORY, dropin_file, links, name};
use crate::change::Subject;
use crate::draft::Draft;
use crate::error::Result;
use crate::node::{Access, Node, Shape};
use crate::view::View;

/// Lists what Ignition or OpenShift's daemon wrote for these units. Returns the units whose
/// enablement they decided.
pub(crate) fn foreign_traces(
    view: &View<'_>,
    units: &BTreeMap<String, Unit>,
    names: &mut Vec<(Subject, PathBuf)>,
) -> Result<BTreeSet<String>> {
    let mut decided = BTreeSet::new();
    for (name, unit) in units.iter().filter(|it| name::check(it.0).is_ok()) {
        let mut files: Vec<_> = unit
            .dropins
            .keys()
            .map(|it| dropin_file(name, it))
            .collect();
        let file = Path::new(DIRECTORY).join(name);
        let is_unmasked =
            unit.mask == Some(false) && view.shape(&view.locate(&file)?)? == Shape::Absent;
        if unit.contents.is_some() || unit.mask == Some(true) || is_unmasked {
            files.push(file);
        }
        if unit.enabled.is_some() || (unit.contents.is_some() && !install::is_shipped(view, name)?)
        {
            let family = install::family(view, name, |_| false)?
                .into_keys()
                .collect();
            files.extend(links::existing(view, Path::new(DIRECTORY), &family)?);
            let shipped = links::existing(view, Path::new(install::SHIPPED_DIRECTORY), &family)?;
            files.extend(
                shipped
                    .iter()
                    .filter_map(|it| Some(Path::new("/").join(it.strip_prefix("/usr").ok()?))),
            );
            decided.extend(family);
        }
        names.extend(
            files
                .into_iter()
                .map(|it| (Subject::Unit(name.clone()), it)),
        );
    }
    Ok(decided)
}

/// Enables those of the machine's own units that its first boot would have, with no config.
pub(crate) fn preset_afresh(draft: &mut Draft<'_>, names: &BTreeSet<String>) -> Result<()> {
    let presets = Presets::read(&draft.view)?;
    for name in names
        .iter()
        .flat_map(|it| presets.enabled_at_first_boot(it))
    {
        let Found::Unit(unit) = install::find(&draft.view, &name)? else {
            continue;
        };
        let subject = Subject::Unit(name);
        for link in unit.links().unwrap_or_default() {
            // The first boot would have passed over a link that it could not make.
            if let Ok(Some(node)) = links::needed(&draft.view, &link, &unit.file) {
                let place = draft.view.locate(&link)?;
                draft.attribute(&place, &subject);
                draft.attempt(&subject, |draft| draft.view.put(&place, node))?;
            }
        }
    }
    Ok(())
}

/// Takes out of Ignition's preset file each choice that the config no longer makes.
pub(crate) fn trim_ignition_presets(
    draft: &mut Draft<'_>,
    old: &Effect,
    new: &Effect,
) -> Result<()> {
    let choice = |effect: &Effect, name: &str| effect.units.get(name).and_then(|it| it.enabled);
    let place = draft.view.follow(preset::IGNITION)?;
    let Some(mut text) = draft.view.text(&place)? else {
        return Ok(());
    };
    for name in old
        .units
        .keys()
        .filter(|it| choice(old, it).is_some() && choice(old, it) != choice(new, it))
    {
        let trimmed = preset::without(&text, name);
        if trimmed != text {
            text = trimmed;
            draft.attribute(&place, &Subject::Unit(name.clone()));
            let node = if text.is_empty() {
                Node::Absent
            } else {
                Node::file(text.as_bytes(), Access::PUBLIC_FILE)
            };
            draft.view.put(&place, node)?;
        }
    }
    Ok(())
}
