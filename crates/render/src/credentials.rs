//! The parts of a config that let somebody in, or that a machine proves itself with: SSH keys,
//! passwords, the pull secret and the trusted CAs. Going back must not restore one that was revoked.

use std::collections::BTreeSet;

use millwright_api::paths::{PULL_SECRET, TRUST_BUNDLE};
use serde_json::Value;

use crate::effect::{Effect, Kind, Subject, User};
use crate::node_settings;

const FILES: [&str; 4] = [
    PULL_SECRET,
    TRUST_BUNDLE,
    node_settings::PULL_SECRET,
    node_settings::TRUST_BUNDLE,
];

/// Whether this part of a config is one.
pub fn is_credential(subject: &Subject) -> bool {
    match subject {
        Subject::User(_) => true,
        Subject::Path(path) => FILES.contains(&&**path),
        Subject::Os(_) | Subject::Unit(_) => false,
    }
}

/// As much of an effect as [`revoked`] reads.
pub fn of(effect: &Effect) -> Effect {
    let files = FILES
        .iter()
        .filter_map(|path| effect.paths.get_key_value(*path));
    Effect {
        paths: files
            .map(|(path, entry)| (path.clone(), entry.clone()))
            .collect(),
        users: effect.users.clone(),
        ..Effect::default()
    }
}

/// The parts of `old` that hold a credential which `new` lacks.
pub fn revoked(old: &Effect, new: &Effect) -> Vec<Subject> {
    let nobody = User::default();
    let users = old.users.iter().filter(|(name, old)| {
        let new = new.users.get(*name).unwrap_or(&nobody);
        old.ssh_keys.iter().any(|key| !new.ssh_keys.contains(key))
            || old
                .password()
                .is_some_and(|hash| Some(hash) != new.password())
    });
    let files = FILES
        .into_iter()
        .filter(|path| !entries(old, path).is_subset(&entries(new, path)));
    let files = files.map(|path| Subject::Path(path.into()));
    files
        .chain(users.map(|(name, _)| Subject::User(name.clone())))
        .collect()
}

/// The logins of a pull secret, or else the lines of a file.
fn entries(effect: &Effect, path: &str) -> BTreeSet<String> {
    let Some(Kind::File { contents, .. }) = effect.paths.get(path).map(|entry| &entry.kind) else {
        return BTreeSet::new();
    };
    let json: Value = serde_json::from_slice(&contents.0).unwrap_or_default();
    match json["auths"].as_object() {
        Some(logins) => logins
            .iter()
            .map(|(registry, login)| format!("{registry} {login}"))
            .collect(),
        None => String::from_utf8_lossy(&contents.0)
            .lines()
            .map(String::from)
            .collect(),
    }
}
