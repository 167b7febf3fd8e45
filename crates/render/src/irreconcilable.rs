//! Which changes need a new machine.

use crate::effect::{Effect, differing};

/// An administrator creates this file by hand to force an update, so no config may own it.
const FORCE_FILE: &str = "/run/machine-config-daemon-force";

/// The fields that differ between two effects and that no running machine can change.
pub fn irreconcilable(from: &Effect, to: &Effect) -> Vec<String> {
    let mut changes = Vec::new();
    if from.os.fips != to.os.fips {
        changes.push("fips".into());
    }
    changes.extend(differing(&from.first_boot, &to.first_boot));
    if to
        .paths
        .get(FORCE_FILE)
        .is_some_and(|entry| from.paths.get(FORCE_FILE) != Some(entry))
    {
        changes.push(format!("storage.files[{FORCE_FILE}]"));
    }
    changes
}
