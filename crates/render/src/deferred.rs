//! Files whose contents only a node can know: those from a Secret, and those with the node's own values.
//!
//! A config has a description in the place of such contents. The agent fills them in before it
//! changes anything, and keeps them with its own copy of the config. So a rollback restores them,
//! and they reach no object of the API.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use millwright_api::stored::{self, is_default};
use millwright_api::{MachineConfig, keys};
use serde::{Deserialize, Serialize};

use crate::effect::{Contents, Effect, Kind};
use crate::node_settings;
use crate::problem::Problems;

const MARK: &[u8] = b"#filled in by millwright ";

/// What a node is to put into a file.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deferred {
    /// The Secret that has the contents.
    #[serde(skip_serializing_if = "is_default")]
    pub secret: Option<SecretKey>,
    /// Whether they have [variables](crate::template).
    #[serde(skip_serializing_if = "is_default")]
    pub is_template: bool,
    /// The contents, if no Secret has them.
    #[serde(skip)]
    pub text: Vec<u8>,
}

/// One value of a Secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SecretKey {
    /// The Secret's name.
    pub name: String,
    /// The key.
    pub key: String,
    /// Changes with the value, and never comes back.
    pub version: String,
}

/// What a node has put into a file.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Filled {
    /// In base64.
    contents: String,
    /// The node's values that went into it.
    pub variables: BTreeMap<String, String>,
}

/// By path, what a node has put into the deferred files of one config.
pub type Values = BTreeMap<String, Filled>;

impl Deferred {
    /// What stands in a config for the contents.
    pub fn encode(&self) -> Vec<u8> {
        [MARK, stored::encode(self).as_bytes(), b"\n", &self.text].concat()
    }

    /// `None` for ordinary contents.
    pub fn decode(contents: &[u8]) -> Option<Self> {
        let mut parts = contents
            .strip_prefix(MARK)?
            .splitn(2, |byte| *byte == b'\n');
        let header = stored::decode(str::from_utf8(parts.next()?).ok()?).ok()?;
        Some(Self {
            text: parts.next()?.into(),
            ..header
        })
    }

    /// Those of an effect, by path.
    pub fn all(effect: &Effect) -> BTreeMap<String, Self> {
        let paths = effect.paths.iter();
        let files = paths.filter_map(|(path, entry)| match &entry.kind {
            Kind::File { contents, .. } => Some((path.clone(), Self::decode(&contents.0)?)),
            _ => None,
        });
        files.collect()
    }

    /// Those of a config. One that does not decode has none.
    pub fn of(config: &MachineConfig) -> BTreeMap<String, Self> {
        Self::all(&Effect::of(config).unwrap_or_default())
    }
}

impl Filled {
    /// With these contents.
    pub fn new(contents: &[u8], variables: BTreeMap<String, String>) -> Self {
        let contents = BASE64_STANDARD.encode(contents);
        Self {
            contents,
            variables,
        }
    }

    fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&self.contents).unwrap_or_default()
    }
}

/// What a node's copy of a config has been given.
pub fn values(config: &MachineConfig) -> Values {
    let mut annotations = config.metadata.annotations.iter();
    let text = annotations.find_map(|all| all.get(keys::FILLED_IN));
    text.and_then(|text| stored::decode(text).ok())
        .unwrap_or_default()
}

/// Gives a node's copy of a config these in the place of any others.
pub fn set_values(config: &mut MachineConfig, values: &Values) {
    if !values.is_empty() {
        let annotations = config.metadata.annotations.get_or_insert_default();
        annotations.insert(keys::FILLED_IN.into(), stored::encode(values));
    } else if let Some(annotations) = &mut config.metadata.annotations {
        annotations.remove(keys::FILLED_IN);
    }
}

/// The paths that only the agent can write, and that a first boot leaves out.
pub fn left_to_agent(config: &MachineConfig) -> BTreeSet<String> {
    let effect = Effect::of(config).unwrap_or_default();
    let settings = effect.paths.keys().filter(|path| is_setting(path));
    Deferred::all(&effect)
        .into_keys()
        .chain(settings.cloned())
        .collect()
}

fn is_setting(path: &str) -> bool {
    path.starts_with(node_settings::FOLDER)
}

/// Whether a node's copy has a file that is yet to be filled in, as after the first boot.
pub fn lacks_values(config: &MachineConfig) -> bool {
    let (values, has_info) = (values(config), node_settings::node_info(config).is_some());
    let is_filled = |path: &String| values.contains_key(path) || (has_info && is_setting(path));
    !left_to_agent(config).iter().all(is_filled)
}

/// What a node's copy of a config does to its disk. A file that is not filled in is not written.
pub fn effect_on_node(config: &MachineConfig) -> Result<Effect, Problems> {
    let (mut effect, values) = (Effect::of(config)?, values(config));
    let has_info = node_settings::node_info(config).is_some();
    effect.paths.retain(|path, entry| match &mut entry.kind {
        _ if is_setting(path) => has_info,
        Kind::File { contents, .. } if Deferred::decode(&contents.0).is_some() => {
            let filled = values.get(path);
            filled
                .map(|filled| *contents = Contents(filled.bytes()))
                .is_some()
        }
        _ => true,
    });
    Ok(effect)
}

/// Whether a config has a file from a Secret.
pub fn has_secrets(config: &MachineConfig) -> bool {
    Deferred::of(config)
        .values()
        .any(|file| file.secret.is_some())
}

#[cfg(test)]
mod tests {
    use millwright_ignition::{Config, File};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_is_absent_until_it_is_filled_in() {
        let [name, key, version] = ["db", "conf", "1"].map(String::from);
        let secret = Some(SecretKey { name, key, version });
        let file = Deferred {
            secret,
            ..Deferred::default()
        };
        let mut ignition = Config::default();
        ignition.storage.files = vec![File::inline("/etc/a", file.encode(), 0o600)];
        let spec = json!({"config": ignition.to_usual_spec().unwrap()});
        let mut config = MachineConfig::new("a", serde_json::from_value(spec).unwrap());
        assert!(lacks_values(&config) && effect_on_node(&config).unwrap().paths.is_empty());

        let filled = Filled::new(b"pin=swordfish\n", BTreeMap::new());
        set_values(&mut config, &[("/etc/a".into(), filled)].into());
        let contents = Contents(b"pin=swordfish\n".into());
        let written = &effect_on_node(&config).unwrap().paths["/etc/a"].kind;
        assert!(
            !lacks_values(&config)
                && *written
                    == Kind::File {
                        contents,
                        mode: 0o600
                    }
        );
        assert!(has_secrets(&config));
    }
}
