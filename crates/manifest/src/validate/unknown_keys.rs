//! What was meant by a key that is not known.

use std::cmp::Reverse;
use std::sync::OnceLock;

use millwright_api::kinds::Kind;
use millwright_yaml::{Document, Error};
use serde_json::Value;

use super::schema;
use crate::{Diagnostic, Severity};

/// The keys of Ignition that people write by hand, by the object that has them.
#[rustfmt::skip]
const IGNITION: &[(&str, &str)] = &[
    ("", "ignition kernelArguments passwd storage systemd"),
    (".ignition", "config proxy security timeouts version"),
    (".passwd", "groups users"),
    (".passwd.users", "name passwordHash shouldExist sshAuthorizedKeys"),
    (".storage", "directories disks files filesystems links luks raid"),
    (".storage.files", "append contents group mode overwrite path user"),
    (".storage.files.contents", "compression httpHeaders source verification"),
    (".storage.directories", "group mode overwrite path user"),
    (".storage.links", "group hard overwrite path target user"),
    (".storage.disks", "device partitions wipeTable"),
    (".storage.disks.partitions", "label number resize sizeMiB startMiB typeGuid wipePartitionEntry"),
    (".storage.filesystems", "device format label mountOptions options path wipeFilesystem"),
    (".storage.luks", "cex clevis device discard keyFile name openOptions wipeVolume"),
    (".systemd", "units"),
    (".systemd.units", "contents dropins enabled mask name"),
    (".systemd.units.dropins", "contents name"),
];

/// Whether an unknown key here is a user's mistake. A cluster's own object may have fields that are
/// newer than ours, and a ControllerConfig holds copies of other objects.
pub(crate) fn is_written_by_hand(document: &Document, field: &str) -> bool {
    let parts = ["status.", "spec.infra.", "spec.dns."];
    document.text("/metadata/uid").is_empty() && !parts.iter().any(|part| field.starts_with(part))
}

/// Any warning. That of an unknown key gets the best advice that there is.
pub(crate) fn warning(document: &Document, warning: Error) -> Diagnostic {
    let warning = Diagnostic::new(Severity::Warning, warning);
    let remedy = match warning.field.rsplit('.').next() {
        _ if warning.code != "unknown-key" => return warning,
        Some("inline" | "local") => {
            "this is Butane's key; write a Butane config or a NodeConfig, or give a data URL as `source`".into()
        }
        Some("filesystem" | "networkd") => "remove it: only Ignition spec 2 has this key".into(),
        _ => match document
            .registered_kind()
            .and_then(|kind| intended(kind, &warning.field))
        {
            Some(Intended::Field(field)) => format!("did you mean {field}?"),
            Some(Intended::LaterSpec) => "raise spec.config.ignition.version".into(),
            None => return warning,
        },
    };
    warning.with_remedy(remedy)
}

#[derive(Debug, PartialEq)]
pub(super) enum Intended {
    /// A key beside it, or the path of one elsewhere.
    Field(String),
    /// That very key, which this version of Ignition's spec does not have yet.
    LaterSpec,
}

pub(super) fn intended(kind: Kind, field: &str) -> Option<Intended> {
    let keys = field.split('.').filter_map(|part| part.split('[').next());
    let path = Vec::from_iter(keys).join(".");
    let (parent, key) = split(&path);
    if known_fields(kind).contains(&path) && path.starts_with("spec.config.") {
        return Some(Intended::LaterSpec);
    }
    let known = || known_fields(kind).iter().map(|path| split(path));
    let distance = |other: &str| strsim::osa_distance(&key.to_lowercase(), &other.to_lowercase());
    let sibling = known()
        .filter(|(home, other)| *home == parent && distance(other) <= 1 + key.len() / 5)
        .min_by_key(|(_, other)| distance(other));
    if let Some((_, meant)) = sibling {
        return Some(Intended::Field(meant.into()));
    }
    let shared = |home: &str| {
        let pairs = home.split('.').zip(parent.split('.'));
        pairs.take_while(|(a, b)| a == b).count()
    };
    let (home, meant) = known()
        .filter(|(_, other)| other.eq_ignore_ascii_case(key))
        .min_by_key(|(home, _)| (Reverse(shared(home)), home.len()))?;
    let path = format!("{home}.{meant}");
    Some(Intended::Field(path.trim_start_matches('.').into()))
}

/// The paths of the fields that people write, without indices.
fn known_fields(kind: Kind) -> &'static [String] {
    static BY_KIND: [OnceLock<Vec<String>>; Kind::ALL.len()] =
        [const { OnceLock::new() }; Kind::ALL.len()];
    BY_KIND[kind as usize].get_or_init(|| {
        let metadata = ["annotations", "labels", "name", "namespace"];
        let mut paths = Vec::from(metadata.map(|key| format!("metadata.{key}")));
        add_properties(&schema::openapi(kind), "", &mut paths);
        paths.retain(|path| !path.starts_with("status"));
        for (parent, keys) in IGNITION.iter().filter(|_| kind == Kind::MachineConfig) {
            paths.extend(
                keys.split(' ')
                    .map(|key| format!("spec.config{parent}.{key}")),
            );
        }
        paths.sort();
        paths
    })
}

fn add_properties(schema: &Value, prefix: &str, paths: &mut Vec<String>) {
    let schema = schema.get("items").unwrap_or(schema);
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        paths.push(format!("{prefix}{key}"));
        add_properties(inner, &format!("{prefix}{key}."), paths);
    }
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('.').unwrap_or(("", path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_or_misplaced_key_is_traced_to_the_real_one() {
        let (config, pool) = (Kind::MachineConfig, Kind::MachineConfigPool);
        for (kind, field, meant) in [
            (config, "spec.kernelArgument", Some("kernelArguments")),
            (config, "spec.config.osImageURL", Some("spec.osImageURL")),
            (
                config,
                "spec.config.units",
                Some("spec.config.systemd.units"),
            ),
            (
                config,
                "spec.config.storage.files[2].content",
                Some("contents"),
            ),
            (
                config,
                "spec.config.storage.files[0].contents.mode",
                Some("spec.config.storage.files.mode"),
            ),
            (config, "labels", Some("metadata.labels")),
            (pool, "spec.maxUnavaliable", Some("maxUnavailable")),
            (
                pool,
                "spec.nodeSelector.matchExpressions[0].value",
                Some("values"),
            ),
            (pool, "spec.colour", None),
        ] {
            let meant = meant.map(|field| Intended::Field(field.into()));
            assert_eq!(intended(kind, field), meant, "{field}");
        }
    }
}
