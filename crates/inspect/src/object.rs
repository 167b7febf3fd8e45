//! The parts of a document that every kind has.

use kube::Resource;
use millwright_api::manifest::Document;
use serde::de::DeserializeOwned;

pub(crate) trait Object {
    /// Empty for the core group.
    fn group(&self) -> &str;
    /// The text at a JSON pointer, or nothing.
    fn text(&self, pointer: &str) -> &str;

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn is<K: Typed>(&self) -> bool {
        self.text("/kind") == K::kind(&()) && self.group() == K::group(&())
    }
}

impl Object for Document {
    fn group(&self) -> &str {
        let version = self.api_version().unwrap_or_default();
        version.split_once('/').map_or("", |(group, _)| group)
    }

    fn text(&self, pointer: &str) -> &str {
        let found = self.value().pointer(pointer);
        found.and_then(|it| it.as_str()).unwrap_or_default()
    }
}

/// A kind that has a type.
pub(crate) trait Typed: Resource<DynamicType = ()> + DeserializeOwned {}

impl<K: Resource<DynamicType = ()> + DeserializeOwned> Typed for K {}
