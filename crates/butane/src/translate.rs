//! From a Butane config to a MachineConfig.
//!
//! Butane's own keys are taken out and expanded. What is left must be an Ignition config, whose
//! parser finds the unknown keys. What is generated comes after what was written, so that the place
//! of each entry in a list is the same in both.

use std::path::Path;

use millwright_api::keys::ROLE;
use millwright_api::kinds::Kind;
use millwright_yaml::{Document, Error};
use serde_json::{Value, json};

use crate::LocalFiles;
use crate::keys::{camel_case, is_typed, snake_case, source_field};
use crate::spec::Spec;

/// Nobody reads more.
const MOST_ERRORS: usize = 100;
const UNKNOWN: &str = "is not a key of this variant and version of Butane";

pub(crate) struct Translator<'a> {
    source: &'a Document,
    pub(crate) spec: Spec,
    pub(crate) files: &'a dyn LocalFiles,
    pub(crate) bytes_read: usize,
    errors: Vec<Error>,
}

/// Whether a document is meant as a Butane config.
pub fn is_butane(document: &Document) -> bool {
    let value = document.value();
    let extension = Path::new(document.file()).extension().unwrap_or_default();
    let is_named_so = extension == "bu" || extension == "butane";
    let has_header = value["variant"].is_string() && !value["version"].is_null();
    document.kind().is_none() && (has_header || is_named_so)
}

/// The MachineConfig of a source. One of the variant `fcos` is named after its file, and gets `role`.
pub fn translate(
    source: &Document,
    files: &dyn LocalFiles,
    role: &str,
) -> Result<Document, Vec<Error>> {
    let mut translator = Translator {
        spec: Spec::of(source).map_err(|error| vec![error])?,
        source,
        files,
        bytes_read: 0,
        errors: Vec::new(),
    };
    let object = translator.machine_config(role);
    match translator.errors.is_empty() {
        true => Ok(source.translated(object, source_field)),
        false => Err(translator.errors),
    }
}

impl Translator<'_> {
    fn machine_config(&mut self, role: &str) -> Value {
        let mut config = self.normalized(self.source.value(), "", "");
        for key in ["variant", "version"] {
            self.take(&mut config, "", key, 0);
        }
        let (metadata, mut spec) = match self.spec.openshift {
            Some(_) => (self.metadata(&mut config), self.os(&mut config)),
            None => {
                let metadata = json!({"name": name_of(self.source.file()), "labels": {ROLE: role}});
                (metadata, json!({}))
            }
        };
        self.resources(&mut config);
        self.texts(&mut config);
        self.boot_device(&mut config);
        self.grub(&mut config);
        self.mount_units(&mut config);
        self.trees(&mut config);
        self.quadlets(&mut config);
        if spec["fips"] == true {
            self.fips_ciphers(&mut config);
        }
        if !config["ignition"]["version"].is_null() {
            self.refuse("unknown-key", "ignition.version", UNKNOWN);
        }
        let version = self.spec.ignition().to_string();
        complete(&mut config, json!({"ignition": {"version": version}}));
        for warning in millwright_ignition::warnings(&config) {
            if matches!(warning.code, "unknown-key" | "key-case") {
                self.refuse("unknown-key", warning.field.as_str(), UNKNOWN);
            }
        }
        spec["config"] = config;
        let kind = Kind::MachineConfig;
        json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec})
    }

    /// With Ignition's spelling of keys and no nulls, and with text where Butane reads text.
    fn normalized(&mut self, value: &Value, key: &str, at: &str) -> Value {
        match value {
            Value::Object(members) => {
                let mut object = serde_json::Map::new();
                for (key, member) in members.iter().filter(|(_, member)| !member.is_null()) {
                    let field = join(at, key);
                    if at == "metadata.labels" {
                        object.insert(key.clone(), self.normalized(member, "", &field));
                    } else if snake_case(&camel_case(key)) == *key {
                        object.insert(camel_case(key), self.normalized(member, key, &field));
                    } else {
                        let message = format!("is spelt {} in Butane", snake_case(key));
                        self.errors
                            .push(self.source.error("unknown-key", &field, message));
                    }
                }
                object.into()
            }
            Value::Array(items) => (items.iter().enumerate())
                .map(|(index, item)| self.normalized(item, "", &format!("{at}[{index}]")))
                .collect(),
            Value::Bool(_) | Value::Number(_) if !is_typed(key) => {
                let spelling = self.source.spelling(at);
                json!(spelling.map_or_else(|| value.to_string(), String::from))
            }
            _ => value.clone(),
        }
    }

    fn metadata(&mut self, config: &mut Value) -> Value {
        let metadata = self.take(config, "", "metadata", 0);
        let metadata = self.object(metadata, "metadata", &["name", "labels"]);
        if metadata["name"].is_null() {
            self.refuse("missing", "metadata.name", "is required");
        }
        if metadata["labels"][ROLE].is_null() {
            self.refuse("missing", "metadata.labels", format!("must have {ROLE}"));
        }
        metadata
    }

    fn os(&mut self, config: &mut Value) -> Value {
        let keys = ["extensions", "fips", "kernelArguments", "kernelType"];
        let os = self.take(config, "", "openshift", 0);
        self.object(os, "openshift", &keys)
    }

    pub(crate) fn refuse(&mut self, code: &'static str, at: &str, message: impl AsRef<str>) {
        if self.errors.len() < MOST_ERRORS {
            let error = self.source.error(code, &snake_case(at), message);
            self.errors.push(error);
        }
    }

    /// Takes out a key that Butane has had since this version of `fcos`. Null if it is absent.
    pub(crate) fn take(&mut self, object: &mut Value, at: &str, key: &str, since: u8) -> Value {
        match object
            .as_object_mut()
            .and_then(|members| members.remove(key))
        {
            Some(_) if self.spec.fcos < since => {
                self.refuse(
                    "unknown-key",
                    &join(at, key),
                    "needs a later version of Butane",
                );
                Value::Null
            }
            value => value.unwrap_or_default(),
        }
    }

    /// The value if it is an object, or else an empty one. It must have no other keys than these.
    pub(crate) fn object(&mut self, value: Value, at: &str, keys: &[&str]) -> Value {
        let members = self.typed(&value, at, Value::as_object, "an object");
        let mut written = members.into_iter().flat_map(|members| members.keys());
        if let Some(unknown) = written.find(|key| !keys.contains(&key.as_str())) {
            self.refuse("unknown-key", &join(at, unknown), UNKNOWN);
        }
        if value.is_object() { value } else { json!({}) }
    }

    pub(crate) fn text<'v>(&mut self, value: &'v Value, at: &str) -> Option<&'v str> {
        self.typed(value, at, Value::as_str, "text")
    }

    pub(crate) fn list<'v>(&mut self, value: &'v Value, at: &str) -> &'v [Value] {
        let items = self.typed(value, at, Value::as_array, "a list");
        items.map_or(&[], Vec::as_slice)
    }

    pub(crate) fn typed<'v, T>(
        &mut self,
        value: &'v Value,
        at: &str,
        read: fn(&'v Value) -> Option<T>,
        expected: &str,
    ) -> Option<T> {
        let read = read(value);
        if read.is_none() && !value.is_null() {
            self.refuse("wrong-type", at, format!("must be {expected}"));
        }
        read
    }
}

fn join(at: &str, key: &str) -> String {
    match at {
        "" => key.into(),
        _ => format!("{at}.{key}"),
    }
}

fn name_of(file: &str) -> String {
    let stem = Path::new(file).file_stem().unwrap_or_default();
    let stem = stem.to_string_lossy().to_ascii_lowercase();
    let name = stem.replace(|char: char| !char.is_ascii_alphanumeric(), "-");
    name.trim_matches('-').into()
}

/// The objects at a path such as `storage.files[].contents`, each with its field.
pub(crate) fn each<'v>(config: &'v mut Value, path: &str) -> Vec<(String, &'v mut Value)> {
    let mut found = vec![(String::new(), config)];
    for step in path.split('.') {
        let key = step.trim_end_matches("[]");
        let below = |(at, value): (String, &'v mut Value)| {
            let (at, member) = (join(&at, key), value.get_mut(key));
            if key == step {
                return Vec::from_iter(member.map(|member| (at, member)));
            }
            let items = member.and_then(Value::as_array_mut).into_iter().flatten();
            Vec::from_iter(
                items
                    .enumerate()
                    .map(|(index, item)| (format!("{at}[{index}]"), item)),
            )
        };
        found = found.into_iter().flat_map(below).collect();
    }
    found.retain(|(_, value)| value.is_object());
    found
}

/// Fills in what is `generated` wherever nothing else is `written`.
pub(crate) fn complete(written: &mut Value, generated: Value) {
    match (written, generated) {
        (written @ Value::Null, generated) => *written = generated,
        (Value::Object(members), Value::Object(more)) => {
            for (key, value) in more.into_iter().filter(|(_, value)| !value.is_null()) {
                complete(members.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(items), Value::Array(more)) => {
            for item in more {
                let place = |key| items.iter().position(|own| identity(own) == Some(key));
                match identity(&item).and_then(place) {
                    Some(index) => complete(&mut items[index], item),
                    None => items.push(item),
                }
            }
        }
        _ => {}
    }
}

/// What tells an entry from the others of its list.
fn identity(entry: &Value) -> Option<&Value> {
    let mut keys = ["name", "device", "path", "label"].into_iter();
    keys.find_map(|key| entry.get(key))
}
