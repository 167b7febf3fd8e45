//! JSON that is stored in an annotation or a ConfigMap, with the version of its format.

use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::MachineConfigPool;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Versioned<T> {
    V1(T),
}

/// The text to store.
pub fn encode(value: &impl Serialize) -> String {
    serde_json::json!(Versioned::V1(value)).to_string()
}

/// Fails if the text is damaged, or of another version.
pub fn decode<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text).map(|Versioned::V1(value)| value)
}

/// A pool's annotation, if it has that and it decodes.
pub fn annotation<T: DeserializeOwned>(pool: &MachineConfigPool, key: &str) -> Option<T> {
    decode(pool.annotations().get(key)?).ok()
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
