//! The parts of a document that every kind has.

use jiff::Timestamp;
use kube::Resource;
use millwright_api::manifest::Document;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) trait Object {
    /// The text at a JSON pointer, or nothing.
    fn text(&self, pointer: &str) -> &str;

    /// The list at a JSON pointer, or nothing.
    fn list(&self, pointer: &str) -> &[Value];

    fn time(&self, pointer: &str) -> Option<Timestamp> {
        self.text(pointer).parse().ok()
    }

    /// The message of the condition of this type, if it has this status.
    fn condition(&self, type_: &str, status: &str) -> Option<&str> {
        let mut conditions = self.list("/status/conditions").iter();
        let found = conditions.find(|it| it["type"] == type_ && it["status"] == status)?;
        Some(found["message"].as_str().unwrap_or_default())
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn is<K: Typed>(&self) -> bool;
}

impl Object for Document {
    fn is<K: Typed>(&self) -> bool {
        self.text("/kind") == K::kind(&()) && self.group() == K::group(&())
    }

    fn text(&self, pointer: &str) -> &str {
        let found = self.value().pointer(pointer);
        found.and_then(Value::as_str).unwrap_or_default()
    }

    fn list(&self, pointer: &str) -> &[Value] {
        let found = self.value().pointer(pointer);
        found.and_then(Value::as_array).map_or(&[], |it| it)
    }
}

/// A kind that has a type.
pub(crate) trait Typed: Resource<DynamicType = ()> + DeserializeOwned {}

impl<K: Resource<DynamicType = ()> + DeserializeOwned> Typed for K {}
