//! Reads the JSON that Go writes, field by field. Each field that nobody has asked for is an error.

use std::collections::BTreeSet;

use millwright_api::text::printable;
use millwright_provider::FieldError;
use serde_json::Value;

pub(crate) struct Reader<'a> {
    value: &'a Value,
    known: BTreeSet<&'static str>,
    pub(crate) errors: Vec<FieldError>,
}

/// Go's encoder writes null and the empty string for fields that nobody set.
pub(crate) fn if_set(value: &Value) -> Option<&Value> {
    Some(value).filter(|value| !value.is_null() && *value != "")
}

impl<'a> Reader<'a> {
    pub(crate) fn new(value: &'a Value) -> Self {
        Self {
            value,
            known: BTreeSet::new(),
            errors: Vec::new(),
        }
    }

    /// The field at a path such as `volume.poolName`.
    pub(crate) fn field(&mut self, path: &'static str) -> Option<&'a Value> {
        self.known.insert(path);
        if_set(path.split('.').fold(self.value, |value, name| &value[name]))
    }

    /// `rule` is the error for a value of which `parse` makes nothing.
    pub(crate) fn optional<T>(
        &mut self,
        path: &'static str,
        rule: &str,
        parse: impl Fn(&'a Value) -> Option<T>,
    ) -> Option<T> {
        let parsed = parse(self.field(path)?);
        if parsed.is_none() {
            self.errors.push(FieldError::invalid(path, rule));
        }
        parsed
    }

    pub(crate) fn required<T: Default>(
        &mut self,
        path: &'static str,
        rule: &str,
        parse: impl Fn(&'a Value) -> Option<T>,
    ) -> T {
        if self.field(path).is_none() {
            self.errors
                .push(FieldError::new("missing", path, "is required"));
        }
        self.optional(path, rule, parse).unwrap_or_default()
    }

    pub(crate) fn finish(mut self) -> Vec<FieldError> {
        self.refuse_unknown("", self.value);
        self.errors
    }

    fn refuse_unknown(&mut self, prefix: &str, object: &Value) {
        for (name, value) in object.as_object().into_iter().flatten() {
            let path = format!("{prefix}{}", printable(name));
            let inner = format!("{path}.");
            let is_known = self.known.contains(path.as_str()) && !name.contains('.');
            if is_known || if_set(value).is_none() {
                continue;
            }
            if !self.known.iter().any(|known| known.starts_with(&inner)) {
                let message = format!("is not a field of {}", crate::KIND);
                self.errors.push(FieldError::invalid(path, message));
            } else if value.is_object() {
                self.refuse_unknown(&inner, value);
            } else {
                self.errors
                    .push(FieldError::invalid(path, "must be an object"));
            }
        }
    }
}
