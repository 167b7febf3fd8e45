//! What a NodeConfig says that a change of its files and units needs.
//!
//! That is a file of the config itself. So the controller and the agent always agree on it, and the
//! removal of a file costs what its last change did.

use std::collections::BTreeMap;

use millwright_api::{PolicyAction, stored};

use crate::effect::{Effect, Kind, Subject};

const FOLDER: &str = "/etc/millwright/on-change/";

/// By path, or by the name of a unit.
pub type Actions = BTreeMap<String, PolicyAction>;

/// The path and the contents of the file for a NodeConfig of this name.
pub fn file(name: &str, actions: &Actions) -> (String, String) {
    (format!("{FOLDER}{name}"), stored::encode(actions) + "\n")
}

/// Whether this is such a file. It only describes the others.
pub fn is_file(subject: &Subject) -> bool {
    matches!(subject, Subject::Path(path) if path.starts_with(FOLDER))
}

/// What counts for the way from one config to another. A part that is gone keeps its action.
pub(super) fn actions(from: &Effect, to: &Effect) -> Actions {
    let mut actions = of(from);
    actions.retain(|name, _| !to.paths.contains_key(name) && !to.units.contains_key(name));
    actions.extend(of(to));
    actions
}

fn of(effect: &Effect) -> Actions {
    let files = effect.paths.range(FOLDER.to_owned()..);
    let files = files.take_while(|(path, _)| path.starts_with(FOLDER));
    let lists = files.filter_map(|(_, entry)| match &entry.kind {
        Kind::File { contents, .. } => {
            stored::decode::<Actions>(str::from_utf8(&contents.0).ok()?).ok()
        }
        _ => None,
    });
    lists.flatten().collect()
}
