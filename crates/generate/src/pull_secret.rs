//! The pull secret in one canonical form, so that only a change of credentials changes a config.
//!
//! No message quotes any part of it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use k8s_openapi::api::core::v1::Secret;
use millwright_api::kinds::Kind;
use millwright_api::text::{DecodeError, decode};
use serde_json::Value;

use crate::inputs::secret_entry;
use crate::{ObjectName, PULL_SECRET, Problem};

const KEY: &str = ".dockerconfigjson";

#[derive(Debug, thiserror::Error)]
enum ParseError {
    #[error("is missing")]
    Missing,
    #[error(transparent)]
    NotText(#[from] DecodeError),
    #[error("is not JSON, at its line {line} and column {column}")]
    NotJson { line: usize, column: usize },
    #[error("has no object \"auths\"")]
    NoAuths,
    #[error("has a registry whose \"auth\" is not the base64 of USER:PASSWORD")]
    BadAuth,
}

pub(crate) fn name() -> ObjectName {
    ObjectName::at(Kind::Secret, PULL_SECRET)
}

/// Compact JSON with sorted keys.
pub(crate) fn canonical(secret: &Secret) -> Result<String, Problem> {
    let (field, parsed) = match secret_entry(secret, KEY) {
        Some((field, bytes)) => (field, parse(bytes)),
        None => ("data", Err(ParseError::Missing)),
    };
    parsed.map_err(|error| {
        name().problem(
            format!("{field}.{KEY}"),
            "invalid-pull-secret",
            error.to_string(),
        )
    })
}

/// As it was written, less the white space, which is how a release's templates get it.
pub(crate) fn compact(secret: &Secret) -> Option<String> {
    let text = decode(secret_entry(secret, KEY)?.1).ok()?;
    let tokens = regex::Regex::new(r#"("(?:\\.|[^"\\])*")|[ \t\r\n]+"#).ok()?;
    Some(tokens.replace_all(&text, "$1").into())
}

fn parse(bytes: &[u8]) -> Result<String, ParseError> {
    let mut value: Value =
        serde_json::from_str(&decode(bytes)?).map_err(|error| ParseError::NotJson {
            line: error.line(),
            column: error.column(),
        })?;
    let auths = value["auths"].as_object().ok_or(ParseError::NoAuths)?;
    if !auths.values().all(is_credential) {
        return Err(ParseError::BadAuth);
    }
    value.sort_all_objects();
    Ok(format!("{value}\n"))
}

/// A kubelet that cannot decode one entry ignores the whole file:
/// <https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/credentialprovider/config.go>
fn is_credential(entry: &Value) -> bool {
    match &entry["auth"] {
        Value::Null => entry.is_object(),
        Value::String(auth) if auth.is_empty() => true,
        // Go's decoder skips the line breaks that `base64` puts in.
        Value::String(auth) => STANDARD_NO_PAD
            .decode(auth.replace(['\r', '\n'], "").trim_end_matches('='))
            .is_ok_and(|decoded| decoded.contains(&b':')),
        _ => false,
    }
}
