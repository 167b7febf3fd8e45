//! The links that enable units. One that already does its job is kept as it is spelt.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::name::Name;
use super::{DIRECTORY, MASK};
use crate::error::{Result, refuse};
use crate::node::{Ids, Node, Shape};
use crate::view::View;

/// The node that makes `link` enable the unit in `file`; `None` if it does so already.
pub(super) fn needed(view: &View<'_>, link: &Path, file: &Path) -> Result<Option<Node>> {
    let place = view.locate(link)?;
    let is_alias = link.parent() == Some(Path::new(DIRECTORY));
    let leads_to_unit = |target: &Path| -> Result<bool> {
        let end = view.follow(place.with_file_name("").join(target))?;
        Ok(end.file_name() == file.file_name() && view.shape(&end)? == Shape::File)
    };
    match view.shape(&place)? {
        Shape::Absent => {}
        Shape::Symlink(target) if leads_to_unit(&target)? => return Ok(None),
        Shape::Symlink(_) if !is_alias || is_dangling(view, &place)? => {}
        _ => {
            return refuse(format!(
                "it cannot be enabled, since something else is at {link:?}"
            ));
        }
    }
    // Whoever enabled the unit before us may have reached its file by another name.
    match view.disk.shape(&place)? {
        Shape::Symlink(target)
            if view.follow(place.with_file_name("").join(&target))? == view.follow(file)? =>
        {
            Ok(Some(Node::Symlink(target, Ids::ROOT)))
        }
        _ => Ok(Some(Node::Symlink(file.into(), Ids::ROOT))),
    }
}

fn is_dangling(view: &View<'_>, link: &Path) -> Result<bool> {
    let end = view.follow(link)?;
    Ok(end != Path::new(MASK) && view.shape(&end)? == Shape::Absent)
}

/// The links in a unit directory that enable any of the units, or any instance of them.
pub(super) fn existing(
    view: &View<'_>,
    directory: &Path,
    units: &BTreeSet<String>,
) -> Result<Vec<PathBuf>> {
    let is_named = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        units.contains(&*name)
            || Name::of(&name)
                .template()
                .is_some_and(|it| units.contains(&it))
    };
    let mut links = Vec::new();
    for child in view.children(&view.follow(directory)?)? {
        match view.shape(&child)? {
            Shape::Symlink(target) if is_alias(&child, &target, units) => links.push(child),
            Shape::Directory if child.extension().is_some_and(|it| it != "d") => {
                for link in view.children(&child)? {
                    let Shape::Symlink(target) = view.shape(&link)? else {
                        continue;
                    };
                    if target != Path::new(MASK) && (is_named(&link) || is_named(&target)) {
                        links.push(link);
                    }
                }
            }
            _ => {}
        }
    }
    Ok(links)
}

/// A link with the name of its target is no alias: it is how systemd finds the unit at all.
fn is_alias(link: &Path, target: &Path, units: &BTreeSet<String>) -> bool {
    let name = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let (link, target) = (name(link), name(target));
    let instance = Name::of(&link)
        .instance
        .map(|it| Name::of(&target).with_instance(it));
    link != target && (units.contains(&target) || instance.is_some_and(|it| units.contains(&it)))
}
