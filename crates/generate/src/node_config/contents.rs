//! Where the contents of a NodeConfig's files come from.

use std::collections::BTreeSet;

use hmac::{Hmac, KeyInit, Mac};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use millwright_api::MachineConfig;
use millwright_api::node_config::{ContentsFrom, File, KeyRef, NodeConfig};
use millwright_render::deferred::{Deferred, SecretKey};
use millwright_render::template;
use sha2::Sha256;

use crate::builder::Builder;
use crate::inputs::{Location, entry, secret_entry};
use crate::validator::Validator;
use crate::{Inputs, ObjectName, Problem};

/// The version of a value that could not be read, and that no stored config has.
const UNKNOWN: &str = "unknown";

/// Reads for one NodeConfig.
pub(super) struct Reader<'a> {
    inputs: &'a Inputs,
    /// What its stored configs have of Secrets.
    stored: Vec<SecretKey>,
    /// The names of the Secrets that it uses.
    pub(super) secrets: BTreeSet<&'a str>,
    /// Whether it has to wait for the controller to make the salt.
    pub(super) needs_salt: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn new(inputs: &'a Inputs, object: &ObjectName) -> Self {
        let names = inputs.configs_made_from(object);
        let specs = names.filter_map(|name| inputs.stored_specs.get(name));
        let files = specs.flat_map(|spec| Deferred::of(&MachineConfig::new("", spec.clone())));
        Self {
            inputs,
            stored: files.filter_map(|(_, file)| file.secret).collect(),
            secrets: BTreeSet::new(),
            needs_salt: false,
        }
    }

    /// What the MachineConfig has as the file's contents.
    pub(super) fn contents(
        &mut self,
        file: &'a File,
        at: &str,
        validator: &mut Validator,
        builder: &mut Builder,
    ) -> Vec<u8> {
        let from =
            |get: fn(&ContentsFrom) -> Option<&KeyRef>| file.contents_from.as_ref().and_then(get);
        let map = from(|from| from.config_map_key_ref.as_ref());
        let secret = from(|from| from.secret_key_ref.as_ref());
        let (field, bytes, secret) = match (&file.contents, map, secret) {
            (Some(text), None, None) => (format!("{at}.contents"), text.as_bytes(), None),
            (None, Some(map), None) => {
                let at = format!("{at}.contentsFrom.configMapKeyRef");
                let bytes = self.config_map(map, &at, validator);
                (at, bytes.unwrap_or_default(), None)
            }
            (None, None, Some(secret)) => {
                let at = format!("{at}.contentsFrom.secretKeyRef");
                let found = self.secret(secret, &at, validator, builder);
                let bytes = found.map(|(_, bytes)| bytes).unwrap_or_default();
                (at, bytes, Some(self.reference(secret, found)))
            }
            _ => {
                let message = "must have exactly one of contents, configMapKeyRef and secretKeyRef";
                validator.refuse(at, message);
                return Vec::new();
            }
        };
        let is_template = file.template == Some(true);
        if is_template && let Err(error) = template::expand(bytes, |_| Some(String::new())) {
            validator.refuse(field, error.to_string());
        }
        let text = if secret.is_some() {
            Vec::new()
        } else {
            bytes.into()
        };
        // Contents that only look like a description must stay as they are.
        match secret.is_some() || is_template || Deferred::decode(&text).is_some() {
            true => Deferred {
                secret,
                is_template,
                text,
            }
            .encode(),
            false => text,
        }
    }

    fn config_map(&self, wanted: &KeyRef, at: &str, validator: &mut Validator) -> Option<&'a [u8]> {
        let Some(map) = self
            .inputs
            .config_map(Location::of_node_config(&wanted.name))
        else {
            let message = absent("ConfigMap", &wanted.name);
            validator.fail(format!("{at}.name"), Problem::NO_CONFIG_MAP, message);
            return None;
        };
        keyed(entry(map, &wanted.key), wanted, at, validator)
    }

    fn secret(
        &mut self,
        wanted: &'a KeyRef,
        at: &str,
        validator: &mut Validator,
        builder: &mut Builder,
    ) -> Option<(&'a Secret, &'a [u8])> {
        let field = format!("{at}.name");
        if wanted.name == NodeConfig::SALT {
            validator.refuse(&field, "is millwright's own Secret");
        }
        self.secrets.insert(&wanted.name);
        let Some(secret) = self.named(&wanted.name) else {
            let message = absent("Secret", &wanted.name);
            // Manifests seldom have their Secrets beside them, and nothing here needs the bytes.
            match self.inputs.is_partial {
                true => builder.fail(validator.object.problem(field, Problem::NO_SECRET, message)),
                false => validator.fail(field, Problem::NO_SECRET, message),
            }
            return None;
        };
        let bytes = secret_entry(secret, &wanted.key).map(|(_, bytes)| bytes);
        Some((secret, keyed(bytes, wanted, at, validator)?))
    }

    fn named(&self, name: &str) -> Option<&'a Secret> {
        let mut secrets = self.inputs.secrets.iter();
        secrets.find(|secret| secret.metadata.name.as_deref() == Some(name))
    }

    /// The version is the Secret's own when the value was first seen, and a digest by which the value
    /// is known again. So a change of metadata is no rollout, and a value that comes back is one.
    fn reference(&mut self, wanted: &KeyRef, found: Option<(&Secret, &[u8])>) -> SecretKey {
        let salt = self.named(NodeConfig::SALT).and_then(ResourceExt::uid);
        self.needs_salt |= salt.is_none() && !self.inputs.is_partial;
        let digest = found.zip(salt).and_then(|((_, bytes), salt)| {
            let mac = Hmac::<Sha256>::new_from_slice(salt.as_bytes()).ok()?;
            let mac = mac
                .chain_update(format!("{}/{}/", wanted.name, wanted.key))
                .chain_update(bytes);
            Some(hex::encode(&mac.finalize().into_bytes()[..8]))
        });
        let is_current = |stored: &&SecretKey| {
            let is_same = digest
                .as_ref()
                .map_or(found.is_none(), |digest| stored.version.ends_with(digest));
            (&stored.name, &stored.key) == (&wanted.name, &wanted.key) && is_same
        };
        self.stored
            .iter()
            .find(is_current)
            .cloned()
            .unwrap_or_else(|| {
                let own = found
                    .and_then(|(secret, _)| secret.resource_version())
                    .unwrap_or_default();
                SecretKey {
                    name: wanted.name.clone(),
                    key: wanted.key.clone(),
                    version: digest.map_or(UNKNOWN.into(), |digest| format!("{own}-{digest}")),
                }
            })
    }
}

fn absent(kind: &str, name: &str) -> String {
    format!(
        "there is no {kind} {name} in the namespace {}",
        NodeConfig::NAMESPACE
    )
}

fn keyed<'b>(
    bytes: Option<&'b [u8]>,
    wanted: &KeyRef,
    at: &str,
    validator: &mut Validator,
) -> Option<&'b [u8]> {
    if bytes.is_none() {
        let message = format!("{} has no key {}", wanted.name, wanted.key);
        validator.fail(format!("{at}.key"), "no-key", message);
    }
    bytes
}
