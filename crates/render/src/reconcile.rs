//! Which changes need a new machine.

use std::collections::BTreeSet;

use crate::effect::Effect;

/// An administrator creates this file by hand to force an update, so no config may own it.
const FORCE_FILE: &str = "/run/machine-config-daemon-force";

/// The fields that differ between two effects and that no running machine can change.
pub fn irreconcilable(from: &Effect, to: &Effect) -> Vec<String> {
    let fields: BTreeSet<_> = from.first_boot.keys().chain(to.first_boot.keys()).collect();
    let mut changes = Vec::new();
    if from.os.fips != to.os.fips {
        changes.push("fips".into());
    }
    changes.extend(
        fields
            .into_iter()
            .filter(|it| from.first_boot.get(*it) != to.first_boot.get(*it))
            .cloned(),
    );
    if to
        .paths
        .get(FORCE_FILE)
        .is_some_and(|entry| from.paths.get(FORCE_FILE) != Some(entry))
    {
        changes.push(format!("storage.files[{FORCE_FILE}]"));
    }
    changes
}
