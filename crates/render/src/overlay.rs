//! One rendered config with some parts of another: what an undo and an overtaking change run.

use millwright_api::{MachineConfig, MachineConfigSpec, rendered_for};
use millwright_ignition::Config;

use crate::effect::{Effect, Subject};
use crate::source::{Findings, Source, name_of};
use crate::{check, credentials, deferred};

/// `base`, with these parts as `other` has them, named after its effect. `None` if either does not
/// decode, or the parts do not fit together. A part of the OS stays as it is.
pub fn overlay(
    base: &MachineConfig,
    other: &MachineConfig,
    parts: &[Subject],
) -> Option<(MachineConfig, Effect)> {
    combine(base, other, |config, theirs, _| take(config, theirs, parts))
}

/// Gives `config` these parts of `theirs`.
pub(crate) fn take(config: &mut Config, theirs: Config, parts: &[Subject]) {
    let path = |path: &String| parts.contains(&Subject::Path(path.clone()));
    let (storage, their_storage) = (&mut config.storage, theirs.storage);
    replace(&mut storage.files, their_storage.files, |file| {
        path(&file.path)
    });
    replace(&mut storage.links, their_storage.links, |link| {
        path(&link.path)
    });
    replace(
        &mut storage.directories,
        their_storage.directories,
        |directory| path(&directory.path),
    );
    replace(&mut config.systemd.units, theirs.systemd.units, |unit| {
        parts.contains(&Subject::Unit(unit.name.clone()))
    });
    replace(&mut config.passwd.users, theirs.passwd.users, |user| {
        parts.contains(&Subject::User(user.name.clone()))
    });
}

/// `base` once `edit` has changed its Ignition config and its spec, given the config of `other`.
pub(crate) fn combine(
    base: &MachineConfig,
    other: &MachineConfig,
    edit: impl FnOnce(&mut Config, Config, &mut MachineConfigSpec),
) -> Option<(MachineConfig, Effect)> {
    let mut found = Findings::default();
    let [mut config, theirs] =
        [base, other].map(|config| Source::read(config, &mut found).ignition);
    let mut spec = base.spec.clone();
    edit(&mut config, theirs, &mut spec);
    spec.config = Some(config.to_usual_spec().ok()?);
    let pool = rendered_for(name_of(other)).filter(|_| found.errors.is_empty())?;
    let mut config = MachineConfig::new(pool, spec);
    let effect = check(&config).ok()?;
    config.metadata.name = Some(format!("rendered-{pool}-{}", effect.digest()));
    Some((config, effect))
}

/// The config that a node goes back to from `current`: `previous`, less the credentials that have
/// been revoked since. If that leaves nothing to undo, it is the revocation that has failed.
pub fn way_back(previous: MachineConfig, current: &MachineConfig) -> MachineConfig {
    let without_revoked = || {
        let (old, new) = (Effect::of(&previous).ok()?, Effect::of(current).ok()?);
        let parts = Some(credentials::revoked(&old, &new)).filter(|parts| !parts.is_empty())?;
        let (mut config, effect) = overlay(&previous, current, &parts)?;
        let mut values = deferred::values(&previous);
        let is_revoked = |path: &String| parts.contains(&Subject::Path(path.clone()));
        values.extend(
            deferred::values(current)
                .into_iter()
                .filter(|(path, _)| is_revoked(path)),
        );
        deferred::set_values(&mut config, &values);
        (effect != new).then_some(config)
    };
    without_revoked().unwrap_or(previous)
}

pub(crate) fn replace<T>(ours: &mut Vec<T>, theirs: Vec<T>, is_taken: impl Fn(&T) -> bool) {
    ours.retain(|item| !is_taken(item));
    ours.extend(theirs.into_iter().filter(is_taken));
}

#[cfg(test)]
mod tests {
    use millwright_api::paths::PULL_SECRET;
    use serde_json::json;

    use super::*;

    fn config(file: &str, keys: &[&str], registries: &[&str]) -> MachineConfig {
        let logins = registries.iter().map(|name| (*name, json!({"auth": "x"})));
        let secret = json!({"auths": serde_json::Value::from_iter(logins)}).to_string();
        let files = [("/etc/a", file), (PULL_SECRET, &secret)]
            .map(|(path, text)| millwright_ignition::File::inline(path, text.as_bytes(), 0o600));
        let mut config = millwright_ignition::Config::default();
        config.storage.files = files.into();
        let mut document = config.to_usual_spec().unwrap();
        document["passwd"] = json!({"users": [{"name": "core", "sshAuthorizedKeys": keys}]});
        let spec = serde_json::from_value(json!({"config": document})).unwrap();
        MachineConfig::new(&format!("rendered-worker-{}", "0".repeat(32)), spec)
    }

    #[test]
    fn going_back_undoes_additions_and_no_revocation_unless_that_is_all_there_is() {
        let previous = config("old", &["a"], &["x"]);
        for (current, expected) in [
            (config("new", &["a", "b"], &["x", "y"]), previous.clone()),
            (config("new", &["b"], &["x"]), config("old", &["b"], &["x"])),
            (config("new", &["a"], &["y"]), config("old", &["a"], &["y"])),
            (config("new", &[], &[]), config("old", &[], &[])),
            (config("old", &["b"], &["x"]), previous.clone()),
        ] {
            let back = way_back(previous.clone(), &current);
            assert_eq!(Effect::of(&back).unwrap(), Effect::of(&expected).unwrap());
        }
    }
}
