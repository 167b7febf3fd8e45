//! A Machine's list of fallbacks. `validate`, the webhook and the controller all read it here.

use millwright_api::machine::{Machine, keys};
use millwright_api::validation::FieldError;
use serde_json::{Map, Value};

use crate::{ProviderSpec, combine};

/// Each costs a call whenever the cloud has no capacity for those before it.
const MAX_FALLBACKS: usize = 20;

/// A provider spec that a Machine may be launched from.
#[derive(Clone, Debug)]
pub struct Choice {
    /// Its entry in the list. The Machine's own spec has an empty one.
    pub fields: Map<String, Value>,
    /// The whole `providerSpec.value`.
    pub value: Value,
}

/// The Machine's own spec and then each fallback, or nothing if it has no list.
///
/// The spec itself must be valid. The field of an error is a path from the Machine's root.
pub fn choices(provider: &dyn ProviderSpec, machine: &Machine) -> Result<Vec<Choice>, FieldError> {
    let annotations = machine.metadata.annotations.as_ref();
    let Some(text) = annotations.and_then(|all| all.get(keys::FALLBACKS)) else {
        return Ok(Vec::new());
    };
    let refuse = |message: String| {
        let field = format!("metadata.annotations[{}]", keys::FALLBACKS);
        FieldError::new("invalid-fallbacks", field, message)
    };
    let entries: Vec<Map<String, Value>> = serde_json::from_str(text)
        .map_err(|error| refuse(format!("must be a JSON list of objects: {error}")))?;
    if entries.len() > MAX_FALLBACKS {
        return Err(refuse(format!("may have at most {MAX_FALLBACKS} entries")));
    }
    let own = &machine.spec.provider_spec.value;
    let mut choices = vec![Choice {
        fields: Map::new(),
        value: own.clone(),
    }];
    let mut changed = machine.clone();
    for (fields, number) in entries.into_iter().zip(1..) {
        let in_entry = |error: FieldError| {
            let colon = if error.field.is_empty() { "" } else { ": " };
            let FieldError { field, message, .. } = error;
            refuse(format!("fallback {number}: {field}{colon}{message}"))
        };
        let value = provider.fallback(own, &fields).map_err(in_entry)?;
        if fields.is_empty() {
            return Err(in_entry(FieldError::invalid("", "sets nothing")));
        }
        changed.spec.provider_spec.value.clone_from(&value);
        combine(provider.validate(&changed)).map_err(in_entry)?;
        choices.push(Choice { fields, value });
    }
    Ok(choices)
}
