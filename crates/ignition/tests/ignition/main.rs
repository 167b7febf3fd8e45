//! Tests of the public interface.
#![cfg(test)]

mod contents;
mod convert;
mod laws;
mod merge;
mod parse;

use millwright_ignition::{Config, Issue};
use serde_json::{Value, json};

/// The sections in `body`, as a document of spec `version`.
fn document(version: &str, mut body: Value) -> Value {
    body["ignition"]["version"] = version.into();
    body
}

fn config(body: Value) -> Config {
    millwright_ignition::parse(&document("3.5.0", body))
        .unwrap()
        .config
}

/// A body that has one entry in a list of `storage`.
fn stored(list: &str, entry: Value) -> Value {
    json!({"storage": {list: [entry]}})
}

fn places(issues: &[Issue]) -> Vec<String> {
    issues
        .iter()
        .map(|it| format!("{} {}", it.field, it.code))
        .collect()
}
