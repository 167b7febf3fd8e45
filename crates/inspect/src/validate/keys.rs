//! What was meant by a key that is not known.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use millwright_api::manifest::{Document, Error};

use crate::Diagnostic;

/// The keys of Ignition that people write by hand, by the object that has them.
#[rustfmt::skip]
const IGNITION: &[(&str, &str)] = &[
    ("", "ignition kernelArguments passwd storage systemd"),
    (".ignition", "config proxy security timeouts version"),
    (".passwd", "groups users"),
    (".passwd.users", "name passwordHash sshAuthorizedKeys"),
    (".storage", "directories disks files filesystems links luks raid"),
    (".storage.files", "append contents group mode overwrite path user"),
    (".storage.files.contents", "compression httpHeaders source verification"),
    (".storage.directories", "group mode overwrite path user"),
    (".storage.links", "group hard overwrite path target user"),
    (".storage.disks", "device partitions wipeTable"),
    (".storage.disks.partitions", "label number sizeMiB startMiB typeGuid wipePartitionEntry"),
    (".storage.filesystems", "device format label mountOptions options path wipeFilesystem"),
    (".systemd", "units"),
    (".systemd.units", "contents dropins enabled mask name"),
    (".systemd.units.dropins", "contents name"),
];

/// Each known field as its kind, and its path without indices.
static FIELDS: LazyLock<BTreeSet<(String, String)>> = LazyLock::new(|| {
    let mut fields = BTreeSet::new();
    for crd in millwright_api::crds() {
        let mut paths = Vec::from(
            ["annotations", "labels", "name", "namespace"].map(|it| format!("metadata.{it}")),
        );
        let schemas = crd
            .spec
            .versions
            .iter()
            .filter_map(|it| it.schema.as_ref()?.open_api_v3_schema.as_ref());
        schemas.for_each(|it| walk(it, "", &mut paths));
        paths.retain(|it| !it.starts_with("status"));
        fields.extend(
            paths
                .into_iter()
                .map(|it| (crd.spec.names.kind.clone(), it)),
        );
    }
    for (parent, keys) in IGNITION {
        let field = |key| ("MachineConfig".into(), format!("spec.config{parent}.{key}"));
        fields.extend(keys.split(' ').map(field));
    }
    fields
});

fn walk(schema: &JSONSchemaProps, prefix: &str, paths: &mut Vec<String>) {
    for (key, inner) in schema.properties.iter().flatten() {
        paths.push(format!("{prefix}{key}"));
        walk(inner, &format!("{prefix}{key}."), paths);
    }
}

/// A warning from decoding: of a key that is repeated, or else unknown.
pub(super) fn slip(document: &Document, warning: Error) -> Diagnostic {
    if warning.message.contains("twice") {
        return Diagnostic::warning("duplicate-key", warning);
    }
    unknown(document, warning)
}

pub(super) fn unknown(document: &Document, warning: Error) -> Diagnostic {
    let advice = advice(document.kind().unwrap_or_default(), &warning.field);
    let needs_later_spec = warning.message.contains("ignition.version");
    let diagnostic = Diagnostic::warning("unknown-key", warning);
    match advice {
        _ if needs_later_spec => diagnostic.advising("raise spec.config.ignition.version"),
        Some(advice) => diagnostic.advising(advice),
        None => diagnostic,
    }
}

fn advice(kind: &str, field: &str) -> Option<String> {
    let path = Vec::from_iter(field.split('.').filter_map(|it| it.split('[').next())).join(".");
    let (parent, key) = split(&path);
    match key {
        "inline" | "local" => {
            return Some(
                "this is Butane's key; run butane first, or give a data URL as `source`".into(),
            );
        }
        "filesystem" | "networkd" => {
            return Some("remove it: only Ignition spec 2 has this key".into());
        }
        _ => {}
    }
    let known = || {
        FIELDS
            .iter()
            .filter(|it| it.0 == kind)
            .map(|it| split(&it.1))
    };
    let distance = |other: &str| strsim::osa_distance(&key.to_lowercase(), &other.to_lowercase());
    let sibling = known()
        .filter(|it| it.0 == parent && distance(it.1) <= 1 + key.len() / 5)
        .min_by_key(|it| distance(it.1));
    if let Some((_, meant)) = sibling {
        return Some(format!("did you mean {meant}?"));
    }
    let shared = |other: &str| {
        other
            .split('.')
            .zip(parent.split('.'))
            .take_while(|(a, b)| a == b)
            .count()
    };
    let (home, meant) = known()
        .filter(|it| distance(it.1) == 0)
        .min_by_key(|it| (Reverse(shared(it.0)), it.0.len()))?;
    Some(format!(
        "did you mean {}?",
        format!("{home}.{meant}").trim_start_matches('.')
    ))
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('.').unwrap_or(("", path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_or_misplaced_key_is_traced_to_the_real_one() {
        for (kind, field, meant) in [
            (
                "MachineConfig",
                "spec.kernelArgument",
                Some("kernelArguments"),
            ),
            (
                "MachineConfig",
                "spec.config.osImageURL",
                Some("spec.osImageURL"),
            ),
            (
                "MachineConfig",
                "spec.config.units",
                Some("spec.config.systemd.units"),
            ),
            (
                "MachineConfig",
                "spec.config.storage.files[2].content",
                Some("contents"),
            ),
            (
                "MachineConfig",
                "spec.config.storage.files[0].contents.mode",
                Some("spec.config.storage.files.mode"),
            ),
            ("MachineConfig", "labels", Some("metadata.labels")),
            (
                "MachineConfigPool",
                "spec.maxUnavaliable",
                Some("maxUnavailable"),
            ),
            ("MachineConfigPool", "spec.colour", None),
        ] {
            assert_eq!(
                advice(kind, field),
                meant.map(|it| format!("did you mean {it}?")),
                "{field}"
            );
        }
    }
}
