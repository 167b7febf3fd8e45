//! One object of a manifest, which remembers where each of its fields was written.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use millwright_api::kinds::{Kind, Registered};
use millwright_api::validation::FieldError;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;
use crate::lines::Lines;

/// The longest field or message in an error. Misplaced contents can end up as a key.
const LONGEST_SHOWN: usize = 1000;

/// One document of a file, or one item of a list. It need not be a Kubernetes object.
/// Its clones share their memory.
#[derive(Clone)]
pub struct Document {
    file: Arc<str>,
    value: Arc<Value>,
    lines: Arc<Lines>,
    /// What a field is called in the file, if it has been translated from another format.
    source_field: Option<fn(&str) -> String>,
}

/// An object in its own type.
#[derive(Clone, Debug)]
pub struct Decoded<T> {
    /// The object.
    pub object: T,
    /// Keys that the type does not have, and keys that are written twice.
    pub warnings: Vec<Error>,
}

/// Leaves out the value, which may hold secrets.
impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Document({:?} at {:?}:{})",
            self.kind(),
            self.file,
            self.lines.line
        )
    }
}

impl Document {
    pub(crate) fn located(file: Arc<str>, value: Value, lines: Lines) -> Self {
        Self {
            file,
            value: value.into(),
            lines: lines.into(),
            source_field: None,
        }
    }

    /// An object that was not read from a file, and so has no lines. `origin` stands for the file.
    pub fn new(origin: &str, value: Value) -> Self {
        Self {
            file: origin.into(),
            value: value.into(),
            lines: Arc::default(),
            source_field: None,
        }
    }

    /// The same place in the same file, holding another value.
    pub fn with_value(self, value: Value) -> Self {
        Self {
            value: value.into(),
            ..self
        }
    }

    /// What it has been translated to. Errors then name each field as `source_field` does.
    pub fn translated(&self, value: Value, source_field: fn(&str) -> String) -> Self {
        Self {
            source_field: Some(source_field),
            ..self.clone().with_value(value)
        }
    }

    /// Whether it was written in another format.
    pub fn is_translated(&self) -> bool {
        self.source_field.is_some()
    }

    /// How the number or the boolean in a field is written, if not as JSON would have it.
    pub fn spelling(&self, field: &str) -> Option<&str> {
        self.lines.find(field).spelling.as_deref()
    }

    fn as_written(&self, field: &str) -> String {
        self.source_field
            .map_or_else(|| field.into(), |rename| rename(field))
    }

    /// The name of its file.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// Its `kind`.
    pub fn kind(&self) -> Option<&str> {
        self.value["kind"].as_str()
    }

    /// Its `apiVersion`.
    pub fn api_version(&self) -> Option<&str> {
        self.value["apiVersion"].as_str()
    }

    /// The API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        let version = self.api_version().unwrap_or_default();
        version.split_once('/').map_or("", |(group, _)| group)
    }

    /// All of it.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The same, to be changed.
    pub fn value_mut(&mut self) -> &mut Value {
        Arc::make_mut(&mut self.value)
    }

    /// Its kind, if that is in the registry. The group counts, since several have a `Node`.
    pub fn registered_kind(&self) -> Option<Kind> {
        Kind::find(self.group(), self.kind()?)
    }

    /// Whether it is of this type's kind.
    pub fn is<K: Registered>(&self) -> bool {
        self.kind() == Some(K::KIND.name()) && self.group() == K::KIND.group()
    }

    /// Its name, or nothing.
    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// Its namespace, or nothing.
    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    /// The text at a JSON pointer, or nothing.
    pub fn text(&self, pointer: &str) -> &str {
        let found = self.value.pointer(pointer);
        found.and_then(Value::as_str).unwrap_or_default()
    }

    /// The list at a JSON pointer, or nothing.
    pub fn list(&self, pointer: &str) -> &[Value] {
        let found = self.value.pointer(pointer);
        found.and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// The time at a JSON pointer.
    pub fn time(&self, pointer: &str) -> Option<Timestamp> {
        self.text(pointer).parse().ok()
    }

    /// The message of the condition of this type, if it has this status.
    pub fn condition(&self, type_: &str, status: &str) -> Option<&str> {
        let mut conditions = self.list("/status/conditions").iter();
        let found = conditions.find(|one| one["type"] == type_ && one["status"] == status)?;
        Some(found["message"].as_str().unwrap_or_default())
    }

    /// About how many bytes of memory it takes.
    pub fn weight(&self) -> usize {
        weight(&self.value) + self.lines.weight()
    }

    /// The line of a field such as `spec.extensions[0]`. If it is absent, that of the nearest
    /// thing around it that is present.
    pub fn line_of(&self, field: &str) -> usize {
        self.lines.find(&self.as_written(field)).line
    }

    /// An error, or a warning, at a field.
    pub fn error(&self, code: &'static str, field: &str, message: impl AsRef<str>) -> Error {
        Error {
            code,
            file: self.file().into(),
            line: Some(self.line_of(field)).filter(|line| *line > 0),
            field: shortened(&self.as_written(field)),
            message: shortened(message.as_ref()),
        }
    }

    /// A validator's error, on the line of its field.
    pub fn locate(&self, error: &FieldError) -> Error {
        self.error(error.code, &error.field, &error.message)
    }

    /// Decodes it. As to the API server, a key whose value is `null` is as good as absent.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<Decoded<T>, Error> {
        let mut warnings = self.repeated_keys();
        let mut note = |path: serde_ignored::Path| {
            let field = field_at(&path);
            if !matches!(&*field, "apiVersion" | "kind" | "status") && warnings.len() < MAX_WARNINGS
            {
                warnings.push(self.error(
                    "unknown-key",
                    &field,
                    "is not a known key, and is ignored",
                ));
            }
        };
        let input = serde_ignored::Deserializer::new(without_nulls(&self.value), &mut note);
        match serde_path_to_error::deserialize(input) {
            Ok(object) => Ok(Decoded { object, warnings }),
            Err(error) => {
                let (field, message) = (error.path().to_string(), error.inner().to_string());
                let missing = message.strip_prefix("missing field `");
                let (code, field, message) = match missing.and_then(|rest| rest.strip_suffix('`')) {
                    Some(key) => ("missing", format!("{field}.{key}"), "is required".into()),
                    None => ("wrong-type", field, unquoted(&message)),
                };
                Err(self.error(code, field.trim_start_matches('.'), message))
            }
        }
    }

    fn repeated_keys(&self) -> Vec<Error> {
        let mut repeated = Vec::new();
        self.lines.repeated(&mut repeated);
        let warning = |(key, line)| Error {
            line: Some(line),
            ..self.error(
                "duplicate-key",
                key,
                "is written twice, and only this one counts",
            )
        };
        repeated
            .into_iter()
            .take(MAX_WARNINGS)
            .map(warning)
            .collect()
    }
}

/// Nobody reads more, and each costs a search for its line.
const MAX_WARNINGS: usize = 100;

fn shortened(text: &str) -> String {
    match text.split_at(text.floor_char_boundary(LONGEST_SHOWN)) {
        (all, "") => all.into(),
        (start, _) => format!("{start}…"),
    }
}

fn weight(value: &Value) -> usize {
    /// One node of a B-tree, which is about half full when an object has many members.
    const NODE: usize = 640;
    let member = |(key, value): (&String, _)| 32 + key.len() + weight(value);
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(members) => {
                members.len().div_ceil(11) * NODE + members.iter().map(member).sum::<usize>()
            }
            _ => 0,
        }
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(members) => members
            .iter()
            .filter(|(_, member)| !member.is_null())
            .map(|(key, member)| (key.clone(), without_nulls(member)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        _ => value.clone(),
    }
}

fn field_at(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_at(parent)),
        Path::Map {
            parent: Path::Root,
            key,
        } => key.clone(),
        Path::Map { parent, key } => format!("{}.{key}", field_at(parent)),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => field_at(parent),
    }
}

/// serde's messages quote the value that they met, which may be a secret.
fn unquoted(message: &str) -> String {
    match message
        .rsplit_once(", expected ")
        .map(|(_, expected)| expected)
    {
        Some("a sequence") => "must be a list".into(),
        Some("a boolean") => "must be true or false".into(),
        Some("i32" | "i64" | "u16" | "u32" | "u64") => "must be a whole number within range".into(),
        Some(name)
            if name == "a map"
                || name.starts_with("struct ")
                || name.starts_with(char::is_uppercase) =>
        {
            "must be an object".into()
        }
        Some(expected) => format!("must be {expected}"),
        None => "is not valid".into(),
    }
}
