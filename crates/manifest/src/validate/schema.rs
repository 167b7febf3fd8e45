//! Holds an object against its CRD as the API server does: the OpenAPI schema, and then its CEL rules.
//!
//! See <https://kubernetes.io/docs/tasks/extend-kubernetes/custom-resources/custom-resource-definitions/#validation>.
//! A general JSON Schema library knows neither its pruning nor its `x-kubernetes` keywords, and
//! would quote the values, which may be secrets.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube_cel::CompiledSchema;
use millwright_api::kinds::Kind;
use millwright_api::validation::FieldError;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The most findings of each sort in one object.
const MAX_FINDINGS: usize = 100;
/// The API server has its own rules for these, in an object and in one that is embedded.
const OBJECT_KEYS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// The schema of one kind.
pub(super) struct Schema {
    root: Value,
    /// Whether a status is dropped from an object that is created.
    has_status_subresource: bool,
    rules: CompiledSchema,
    patterns: BTreeMap<String, Option<Regex>>,
}

/// What the API server makes of an object.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) errors: Vec<FieldError>,
    /// The fields that it drops with a warning. Under kubectl's strict validation it refuses them.
    pub(super) unknown_fields: Vec<String>,
    /// Those that it keeps without knowing them, beside others that it knows.
    pub(super) preserved_fields: Vec<String>,
}

/// The OpenAPI schema of the kind's CRD, or null.
pub(super) fn openapi(kind: Kind) -> Value {
    version(kind)["schema"]["openAPIV3Schema"].take()
}

fn version(kind: Kind) -> Value {
    let versions = kind.crd().into_iter().flat_map(|crd| crd.spec.versions);
    json!(versions.into_iter().find(|version| version.storage))
}

impl Schema {
    pub(super) fn of(kind: Kind) -> Self {
        let root = openapi(kind);
        Self {
            has_status_subresource: version(kind)["subresources"]["status"].is_object(),
            rules: kube_cel::compile_schema(&root),
            patterns: BTreeMap::new(),
            root,
        }
    }

    pub(super) fn check(&mut self, object: &Value) -> Verdict {
        let mut object = object.clone();
        if let (Some(members), true) = (object.as_object_mut(), self.has_status_subresource) {
            members.remove("status");
        }
        let mut walk = Walk {
            patterns: &mut self.patterns,
            verdict: Verdict::default(),
        };
        walk.value(&self.root, &mut object, "");
        let mut verdict = walk.verdict;
        // The rules take the schema for granted.
        if verdict.errors.is_empty()
            && let Err(errors) = kube_cel::validate_compiled(&self.rules, &object, None)
        {
            let errors = errors.into_vec().into_iter();
            let errors = errors.map(|error| FieldError::invalid(error.field_path, error.message));
            verdict.errors.extend(errors);
        }
        verdict
    }
}

struct Walk<'a> {
    patterns: &'a mut BTreeMap<String, Option<Regex>>,
    verdict: Verdict,
}

impl Walk<'_> {
    fn refuse(&mut self, code: &'static str, field: &str, message: impl Into<String>) {
        note(
            &mut self.verdict.errors,
            FieldError::new(code, field, message),
        );
    }

    /// Checks a value, and drops the nulls that the API server drops.
    fn value(&mut self, schema: &Value, value: &mut Value, field: &str) {
        if value.is_null() && schema["nullable"] == true {
            return;
        }
        if let Some(expected) = expected_type(schema, value) {
            return self.refuse("wrong-type", field, format!("must be {expected}"));
        }
        if let Some(rule) = self.broken_rule(schema, value) {
            self.refuse("invalid-value", field, format!("must {rule}"));
        }
        match value {
            Value::Array(items) => self.list(schema, items, field),
            Value::Object(members) => self.object(schema, members, field),
            _ => {}
        }
    }

    /// What a value of the right type must do, if it does not.
    fn broken_rule(&mut self, schema: &Value, value: &Value) -> Option<String> {
        let allowed = list(&schema["enum"]);
        if !allowed.is_empty() && !allowed.contains(value) {
            let allowed = allowed
                .iter()
                .filter(|one| !one.is_null())
                .map(Value::to_string);
            return Some(format!("be one of {}", Vec::from_iter(allowed).join(", ")));
        }
        let (size, limits, unit) = match value {
            Value::String(text) => (
                text.chars().count() as f64,
                ["minLength", "maxLength"],
                " characters",
            ),
            Value::Array(items) => (items.len() as f64, ["minItems", "maxItems"], " items"),
            _ => (value.as_f64()?, ["minimum", "maximum"], ""),
        };
        let verb = if unit.is_empty() { "be" } else { "have" };
        match limits.map(|limit| schema[limit].as_f64()) {
            [Some(1.0), _] if size == 0.0 && !unit.is_empty() => {
                return Some("not be empty".into());
            }
            [Some(min), _] if size < min => return Some(format!("{verb} at least {min}{unit}")),
            [_, Some(max)] if size > max => return Some(format!("{verb} at most {max}{unit}")),
            _ => {}
        }
        let text = value.as_str()?;
        match (schema["format"].as_str(), schema["pattern"].as_str()) {
            (Some("byte"), _) if STANDARD.decode(text).is_err() => Some("be in base64".into()),
            (Some("date-time"), _) if Time::deserialize(value).is_err() => {
                Some("be a time such as 2030-01-31T12:00:00Z".into())
            }
            (_, Some(pattern)) => {
                let regex = self.patterns.entry(pattern.into());
                let regex = regex.or_insert_with(|| Regex::new(pattern).ok()).as_ref()?;
                (!regex.is_match(text)).then(|| format!("match the pattern {pattern}"))
            }
            _ => None,
        }
    }

    fn list(&mut self, schema: &Value, items: &mut [Value], field: &str) {
        let keys = list(&schema["x-kubernetes-list-map-keys"]).iter();
        let keys = Vec::from_iter(keys.filter_map(Value::as_str));
        let mut seen = BTreeSet::new();
        for (index, item) in items.iter_mut().enumerate() {
            let field = format!("{field}[{index}]");
            self.value(&schema["items"], item, &field);
            let (identity, what) = match schema["x-kubernetes-list-type"].as_str() {
                Some("set") => (item.to_string(), "value".into()),
                Some("map") => {
                    let values = Value::from_iter(keys.iter().map(|key| item[key].clone()));
                    (values.to_string(), keys.join(" and "))
                }
                _ => continue,
            };
            if !seen.insert(identity) {
                let field = keys
                    .first()
                    .map_or(field.clone(), |key| format!("{field}.{key}"));
                self.refuse(
                    "duplicate",
                    &field,
                    format!("an earlier item has the same {what}"),
                );
            }
        }
    }

    fn object(&mut self, schema: &Value, members: &mut Map<String, Value>, field: &str) {
        let inner = |key: &str| format!("{field}{}{key}", if field.is_empty() { "" } else { "." });
        members
            .retain(|key, value| !value.is_null() || schema["properties"][key]["nullable"] == true);
        let is_embedded = schema["x-kubernetes-embedded-resource"] == true;
        let own_keys = OBJECT_KEYS[..2].iter().copied().filter(|_| is_embedded);
        for key in required(schema)
            .chain(own_keys)
            .filter(|key| !members.contains_key(*key))
        {
            self.refuse("missing", &inner(key), "is required");
        }
        // Ours only ever ask for exactly one of some keys.
        let choices = list(&schema["oneOf"]);
        let is_chosen = |choice: &&Value| required(choice).all(|key| members.contains_key(key));
        if !choices.is_empty() && choices.iter().filter(is_chosen).count() != 1 {
            let keys = Vec::from_iter(choices.iter().flat_map(required)).join(", ");
            self.refuse(
                "invalid-value",
                field,
                format!("must have exactly one of {keys}"),
            );
        }
        for (key, value) in members {
            let known = [&schema["properties"][key], &schema["additionalProperties"]];
            if (is_embedded || field.is_empty()) && OBJECT_KEYS.contains(&key.as_str()) {
                continue;
            } else if let Some(known) = known.into_iter().find(|known| known.is_object()) {
                self.value(known, value, &inner(key));
            } else if schema["x-kubernetes-preserve-unknown-fields"] != true {
                note(&mut self.verdict.unknown_fields, inner(key));
            } else if schema["properties"].is_object() {
                note(&mut self.verdict.preserved_fields, inner(key));
            }
        }
    }
}

fn note<T>(findings: &mut Vec<T>, finding: T) {
    findings.extend((findings.len() < MAX_FINDINGS).then_some(finding));
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    list(&schema["required"]).iter().filter_map(Value::as_str)
}

/// What the value must be, if it is of another type.
fn expected_type(schema: &Value, value: &Value) -> Option<&'static str> {
    let is_integer = match value.as_i64() {
        Some(number) => schema["format"] != "int32" || i32::try_from(number).is_ok(),
        None => false,
    };
    let (is_right, expected) = match schema["type"].as_str() {
        _ if schema["x-kubernetes-int-or-string"] == true => (
            is_integer || value.is_string(),
            "a whole number or a string",
        ),
        Some("object") => (value.is_object(), "an object"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") => (value.is_string(), "a string"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        Some("integer") => (is_integer, "a whole number within range"),
        Some("number") => (value.is_number(), "a number"),
        _ => return None,
    };
    (!is_right).then_some(expected)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_is_understood(schema: &Value) {
        const KEYWORDS: &str = "additionalProperties default description enum format items maximum \
            maxItems maxLength minimum minItems minLength nullable oneOf pattern properties required \
            title type x-kubernetes-embedded-resource x-kubernetes-int-or-string \
            x-kubernetes-list-map-keys x-kubernetes-list-type x-kubernetes-map-type \
            x-kubernetes-preserve-unknown-fields x-kubernetes-validations";
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            assert!(
                KEYWORDS.split(' ').any(|known| known == keyword),
                "{keyword}: {value}"
            );
            match keyword.as_str() {
                "pattern" => drop(Regex::new(value.as_str().unwrap()).unwrap()),
                "oneOf" => assert!(
                    list(value)
                        .iter()
                        .all(|one| *one == json!({"required": one["required"]}))
                ),
                "properties" => value
                    .as_object()
                    .unwrap()
                    .values()
                    .for_each(assert_is_understood),
                "items" | "additionalProperties" => assert_is_understood(value),
                _ => {}
            }
        }
    }

    #[test]
    fn no_crd_has_a_rule_that_is_not_checked_here() {
        for kind in Kind::all().filter(|kind| kind.crd().is_some()) {
            let schema = Schema::of(kind);
            assert!(
                schema.root.is_object() && !schema.rules.has_errors(),
                "{kind}"
            );
            assert_is_understood(&schema.root);
        }
    }
}
