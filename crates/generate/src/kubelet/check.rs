//! Reads a user's kubelet settings field by field.
//!
//! What comes out holds only what the user chose: whatever means "unset" to the kubelet is dropped,
//! so that it cannot displace a setting of ours. A message never quotes a value.

use serde_json::{Map, Value};

use super::fields::{CONFIGURATION, Shape};
use crate::quantity::{amount, seconds};
use crate::remarks::Remarks;

pub(super) const ROOT: &str = "spec.kubeletConfig";

/// What Go programs print for these fields when nobody has set them.
const PRINTED_WHEN_UNSET: [(&str, &str); 5] = [
    ("containerRuntimeEndpoint", r#""""#),
    ("logging.flushFrequency", "0"),
    ("logging.verbosity", "0"),
    ("logging.options.json.infoBufferSize", r#""0""#),
    ("logging.options.text.infoBufferSize", r#""0""#),
];

/// The settings that were chosen. They are whole only if nothing was refused.
pub(super) fn chosen(settings: &Value, remarks: &mut Remarks) -> Value {
    read(settings, CONFIGURATION, ROOT, remarks).unwrap_or_else(|| Map::new().into())
}

fn read(value: &Value, shape: Shape, path: &str, remarks: &mut Remarks) -> Option<Value> {
    if is_unset(value, shape, path) {
        return None;
    }
    match (shape, value) {
        (Shape::Fields(groups), Value::Object(given)) => fields(given, groups, path, remarks),
        (Shape::Map(names, shape), Value::Object(given)) => {
            for (name, value) in given {
                let path = format!("{path}.{name}");
                if !names.is_empty() && !names.contains(&name.as_str()) {
                    remarks.refuse(path, format!("is none of {}", names.join(", ")));
                } else {
                    element(value, *shape, &path, remarks);
                }
            }
            Some(value.clone())
        }
        (Shape::List(shape), Value::Array(items)) => {
            for (index, item) in items.iter().enumerate() {
                element(item, *shape, &format!("{path}[{index}]"), remarks);
            }
            Some(value.clone())
        }
        _ if fits(value, shape) => Some(value.clone()),
        _ => {
            remarks.refuse(path, format!("must be {}", expected(shape)));
            None
        }
    }
}

/// Inside a list or a map, nothing stands for "unset".
fn element(value: &Value, shape: Shape, path: &str, remarks: &mut Remarks) {
    if !is_unset(value, shape, path) {
        read(value, shape, path, remarks);
    } else if !fits(value, shape) {
        remarks.refuse(path, format!("must be {}", expected(shape)));
    }
}

fn fields(
    given: &Map<String, Value>,
    groups: &[(&'static str, Shape)],
    path: &str,
    remarks: &mut Remarks,
) -> Option<Value> {
    let known = || {
        groups
            .iter()
            .flat_map(|(names, shape)| names.split(' ').map(move |name| (name, *shape)))
    };
    let mut kept = Map::new();
    for (name, value) in given {
        let path = format!("{path}.{name}");
        let value = match known().find(|it| it.0.eq_ignore_ascii_case(name)) {
            Some((known, shape)) if known == name => read(value, shape, &path, remarks),
            Some((known, _)) => {
                remarks.warn(path, format!("has no effect: the field is spelt {known}"));
                None
            }
            None => {
                remarks.warn(
                    path,
                    "is not a field that Kubernetes 1.34 knows; it is passed on unchecked",
                );
                Some(value.clone())
            }
        };
        kept.extend(value.map(|value| (name.clone(), value)));
    }
    (!kept.is_empty()).then(|| kept.into())
}

fn is_unset(value: &Value, shape: Shape, path: &str) -> bool {
    let field = path.strip_prefix(ROOT).and_then(|it| it.strip_prefix('.'));
    let printed = PRINTED_WHEN_UNSET.iter().find(|it| Some(it.0) == field);
    value.is_null()
        || printed.is_some_and(|it| it.1.parse::<Value>().is_ok_and(|it| it == *value))
        || match shape {
            Shape::Duration => seconds(value) == Some(0.0),
            Shape::OneOf(_) | Shape::Quantity => value == "",
            _ => false,
        }
}

fn fits(value: &Value, shape: Shape) -> bool {
    let text = value.as_str();
    match shape {
        Shape::Any => true,
        Shape::Flag => value.is_boolean(),
        Shape::Text => value.is_string(),
        Shape::Whole(least, most) => value
            .as_i64()
            .is_some_and(|it| (least..=most).contains(&it)),
        Shape::Fraction => value.as_f64().is_some_and(|it| it > 0.0 && it <= 1.0),
        Shape::OneOf(choices) => text.is_some_and(|it| choices.contains(&it)),
        Shape::Duration => seconds(value).is_some_and(|it| it >= 0.0),
        Shape::Quantity => text.is_some() && amount(value).is_some_and(|it| it >= 0.0),
        Shape::Threshold => match text.and_then(|it| it.strip_suffix('%')) {
            Some(percent) => percent.parse().is_ok_and(|it| (0.0..=100.0).contains(&it)),
            None => text.is_some() && amount(value).is_some_and(|it| it > 0.0),
        },
        Shape::Suite => text.is_some_and(super::tls::is_suite),
        Shape::Cpus => text.is_some_and(|it| it.is_empty() || it.split(',').all(is_cpu_range)),
        Shape::List(_) | Shape::Map(..) | Shape::Fields(_) => false,
    }
}

fn is_cpu_range(range: &str) -> bool {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    matches!((first.parse::<u16>(), last.parse()), (Ok(first), Ok(last)) if first <= last)
}

fn expected(shape: Shape) -> String {
    match shape {
        Shape::Whole(least, i64::MAX) => {
            return format!("a whole number, at least {least}");
        }
        Shape::Whole(least, most) => return format!("a whole number from {least} to {most}"),
        Shape::OneOf(choices) => return format!("one of the strings {}", choices.join(", ")),
        Shape::Flag => "true or false, without quotes",
        Shape::Fraction => "a number above 0, and 1 at most",
        Shape::Text | Shape::Any => "a string",
        Shape::Duration => "a duration with its unit, such as 30s or 1h30m",
        Shape::Quantity => "a quantity as a string, such as 500m, 1Gi or \"2\"",
        Shape::Threshold => "a percentage, or a quantity above 0 as a string, such as 10% or 500Mi",
        Shape::Suite => "a cipher suite that the kubelet knows, by its IANA name",
        Shape::Cpus => "a string that lists CPUs, such as \"0-3,8\"",
        Shape::List(_) => "a list",
        Shape::Map(..) | Shape::Fields(_) => "an object",
    }
    .into()
}
