//! What the rules of every kind are made of. The CLI, the webhook and the controllers share them.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::Value;

/// What the API server allows all annotations of one object:
/// <https://github.com/kubernetes/kubernetes/blob/e63752e0f271/staging/src/k8s.io/apimachinery/pkg/api/validation/objectmeta.go>.
pub const MAX_ANNOTATION_BYTES: usize = 256 << 10;
pub(crate) const LABEL_KEY_RULE: &str = "must be up to 63 letters, digits and inner `-`, `_` or `.`, after an optional lower-case domain and `/`";
pub(crate) const LABEL_VALUE_RULE: &str =
    "must be up to 63 letters, digits and inner `-`, `_` or `.`";

/// A field that cannot work as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct FieldError {
    /// A stable name for its kind, such as `missing`.
    pub code: &'static str,
    /// The path from the root of the object, such as `spec.replicas`.
    pub field: String,
    /// What is wrong, to be read after the field.
    pub message: String,
}

impl FieldError {
    /// An error of this kind in this field.
    pub fn new(code: &'static str, field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            code,
            field: field.into(),
            message: message.into(),
        }
    }

    /// An error with the code `invalid-value`.
    pub fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new("invalid-value", field, message)
    }
}

/// A number of things, or a share of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntOrPercent {
    /// So many.
    Int(usize),
    /// So many in a hundred.
    Percent(usize),
}

impl IntOrPercent {
    /// Reads a whole number from 0, or text such as `"10%"`.
    pub fn parse(value: &IntOrString) -> Option<Self> {
        match value {
            IntOrString::Int(count) => usize::try_from(*count).ok().map(Self::Int),
            IntOrString::String(text) => text.strip_suffix('%')?.parse().ok().map(Self::Percent),
        }
    }

    /// How many of `total` it stands for. A share is rounded down, and is never more than all.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Int(count) => count,
            Self::Percent(percent) => total * percent.min(100) / 100,
        }
    }
}

/// Reads what [Go's `time.ParseDuration`](https://pkg.go.dev/time#ParseDuration) reads, such as
/// `0`, `1h30m` and `-1.5s`.
pub fn duration(text: &str) -> Option<SignedDuration> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    // Unlike Go, kube takes no number at all, two signs, and a last 0 that has no unit.
    let has_unit = unsigned == "0" || unsigned.ends_with(char::is_alphabetic);
    if !has_unit || unsigned.starts_with(['+', '-']) {
        return None;
    }
    let length = std::time::Duration::from(unsigned.parse::<kube::core::Duration>().ok()?);
    // Go counts nanoseconds in 64 bits.
    let length = SignedDuration::from_nanos(length.as_nanos().try_into().ok()?);
    Some(if text.starts_with('-') {
        -length
    } else {
        length
    })
}

/// The amount that `1Gi`, `500m`, `1e3` or a bare number stands for.
pub fn amount(quantity: &Value) -> Option<f64> {
    let Some(text) = quantity.as_str() else {
        return quantity.as_f64();
    };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix = unsigned.trim_start_matches(|char: char| char.is_ascii_digit() || char == '.');
    let number: f64 = text.strip_suffix(suffix)?.parse().ok()?;
    let position = |units: &[&str]| {
        (0..)
            .zip(units)
            .find(|unit| *unit.1 == suffix)
            .map(|unit| unit.0)
    };
    let factor = if let Some(power) = position(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        1024_f64.powi(power)
    } else if let Some(power) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        1000_f64.powi(power - 3)
    } else {
        10_f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?)
    };
    Some(number * factor).filter(|amount| amount.abs() <= i64::MAX as f64)
}

/// Whether this is a [DNS subdomain](https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#dns-subdomain-names),
/// as the name of a custom resource must be.
pub fn is_dns_subdomain(name: &str) -> bool {
    let is_label = |part: &str| {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !part.is_empty() && part.chars().all(is_plain) && part.trim_matches('-') == part
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Whether this can be the key of a label or a taint, by
/// [Kubernetes' rules](https://kubernetes.io/docs/concepts/overview/working-with-objects/labels/#syntax-and-character-set).
pub fn is_label_key(key: &str) -> bool {
    let name = match key.split_once('/') {
        Some((prefix, name)) if is_dns_subdomain(prefix) => name,
        _ => key,
    };
    !name.is_empty() && is_label_value(name)
}

/// Whether this can be the value of a label or a taint.
pub fn is_label_value(value: &str) -> bool {
    const INNER: [char; 3] = ['-', '_', '.'];
    let is_plain = |c: char| c.is_ascii_alphanumeric() || INNER.contains(&c);
    value.len() <= 63 && value.chars().all(is_plain) && value.trim_matches(INNER) == value
}

/// Whether this can be the key of an annotation, whose prefix may have capitals too.
pub fn is_annotation_key(key: &str) -> bool {
    is_label_key(&key.to_ascii_lowercase())
}

/// What the API server would refuse in the labels and annotations of the metadata at the field `at`.
pub fn metadata_errors(
    labels: &BTreeMap<String, String>,
    annotations: &BTreeMap<String, String>,
    at: &str,
) -> Vec<FieldError> {
    let mut errors = Vec::new();
    let mut refuse = |map: &str, message: String| {
        errors.push(FieldError::invalid(format!("{at}.{map}"), message));
    };
    for (key, value) in labels {
        if !is_label_key(key) {
            refuse("labels", format!("the key {key:?} {LABEL_KEY_RULE}"));
        } else if !is_label_value(value) {
            refuse("labels", format!("the value of {key} {LABEL_VALUE_RULE}"));
        }
    }
    for key in annotations.keys().filter(|key| !is_annotation_key(key)) {
        refuse("annotations", format!("the key {key:?} {LABEL_KEY_RULE}"));
    }
    let sizes = annotations.iter().map(|(key, text)| key.len() + text.len());
    if sizes.sum::<usize>() > MAX_ANNOTATION_BYTES {
        refuse("annotations", "must be at most 256 KiB in all".into());
    }
    errors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_go_would_read_is_a_duration() {
        for (text, millis) in [
            ("0", Some(0)),
            ("300s", Some(300_000)),
            ("1.5h30m", Some(7_200_000)),
            ("1s1m", Some(61_000)),
            ("2000µs", Some(2)),
            ("-1s", Some(-1000)),
            ("", None),
            ("-", None),
            ("--1s", None),
            ("10", None),
            ("1d", None),
            ("1m ", None),
            ("1h30", None),
            ("1h0", None),
            ("9999999h", None),
            ("99999999999999999999999h", None),
        ] {
            assert_eq!(
                duration(text).map(|duration| duration.as_millis()),
                millis,
                "{text}"
            );
        }
    }

    #[test]
    fn a_label_key_is_a_short_name_after_at_most_one_domain() {
        for key in ["a", "A_b.c-d", "example.com/A", &"x".repeat(63)] {
            assert!(is_label_key(key), "{key}");
        }
        let long = "x".repeat(64);
        for key in [
            "", "a/", "/a", "a/b/c", "A.com/a", "a..b/c", "-a", "a b", "é", &long,
        ] {
            assert!(!is_label_key(key), "{key}");
        }
    }
}
