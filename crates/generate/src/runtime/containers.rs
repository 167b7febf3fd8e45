//! `registries.conf` and `policy.json`, which CRI-O, podman and skopeo read.
//!
//! Of the entries in `registries.conf`, only the narrowest that holds an image counts. So each
//! repeats whatever the wider ones say.

use std::collections::BTreeSet;

use millwright_api::paths;
use serde_json::{Value, json};
use toml::{Table, toml};

use super::Files;
use super::registries::{Pulls, Registries};
use super::scope::{self, within};
use super::signatures::Requirements;

/// OpenShift's, so that short names mean what they meant there:
/// <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/templates/worker/01-worker-container-runtime/_base/files/container-registries.yaml>
const USUAL_SEARCH: [&str; 2] = ["registry.access.redhat.com", "docker.io"];

const ACCEPT: &str = "insecureAcceptAnything";

/// The two files whole, and the list to search.
pub(super) fn files(registries: &Registries) -> Files {
    let mut config = config(registries);
    let search = config.entry("unqualified-search-registries");
    search.or_insert(Vec::from(USUAL_SEARCH).into());
    // The lists are about registries, and not about what is on the machine already.
    let local = json!({"": [{"type": ACCEPT}]});
    let base = json!({"default": [{"type": ACCEPT}], "transports": {"containers-storage": local, "docker-daemon": local}});
    let mut files = policies(registries, &base, &["docker"]);
    files.insert(paths::REGISTRIES.into(), config.to_string());
    files.extend(search_list(registries));
    files
}

/// What can be said without replacing a file of the machine's own.
pub(super) fn dropin(registries: &Registries) -> Files {
    let config = config(registries).to_string();
    let dropin = [(paths::REGISTRIES_DROP_IN.into(), config)];
    dropin.into_iter().chain(search_list(registries)).collect()
}

/// The last drop-in's list wins, and CRI-O's packages have one of their own in `crio.conf`:
/// <https://github.com/cri-o/packaging/blob/b111fe95bc2aca63e4f146cc9ebb61eb3a1906b7/templates/latest/cri-o/bundle/registries.conf>
fn search_list(registries: &Registries) -> Option<(String, String)> {
    let list = toml! { unqualified-search-registries = (registries.search.clone()) };
    (!registries.search.is_empty()).then(|| (paths::SEARCH_DROP_IN.into(), list.to_string()))
}

pub(super) fn config(registries: &Registries) -> Table {
    let scopes = registries
        .mirrored
        .keys()
        .chain(&registries.insecure)
        .chain(&registries.blocked);
    let entries = Vec::from_iter(
        BTreeSet::from_iter(scopes)
            .into_iter()
            .map(|scope| entry(scope, registries)),
    );
    let mut config = Table::new();
    if !registries.search.is_empty() {
        config.insert(
            "unqualified-search-registries".into(),
            registries.search.clone().into(),
        );
    }
    if !entries.is_empty() {
        config.insert("registry".into(), entries.into());
    }
    config
}

fn entry(name: &str, registries: &Registries) -> Table {
    let is_among = |name: &str, scopes: &BTreeSet<String>| {
        scopes.iter().any(|scope| within(name, scope).is_some())
    };
    let located = |key: &str, name: &str| {
        let mut table = Table::from_iter([(key.into(), name.into())]);
        if is_among(name, &registries.insecure) {
            table.insert("insecure".into(), true.into());
        }
        table
    };
    let mut entry = located(
        if scope::is_wildcard(name) {
            "prefix"
        } else {
            "location"
        },
        name,
    );
    let wider = registries
        .mirrored
        .iter()
        .filter_map(|(source, mirrored)| Some((source, mirrored, within(name, source)?)));
    let nearest = wider.max_by_key(|(source, ..)| (!scope::is_wildcard(source), source.len()));
    if is_among(name, &registries.blocked)
        || nearest.is_some_and(|nearest| nearest.1.never_contacts_source)
    {
        entry.insert("blocked".into(), true.into());
    }
    if let Some((_, mirrored, rest)) = nearest {
        let mirrors = mirrored.mirrors().map(|(by, mirror)| {
            let pulls = if by == Pulls::Digest {
                "digest-only"
            } else {
                "tag-only"
            };
            let mut mirror = located("location", &format!("{mirror}{rest}"));
            mirror.extend(toml! { pull-from-mirror = pulls });
            mirror
        });
        entry.insert("mirror".into(), Vec::from_iter(mirrors).into());
    }
    entry
}

/// `policy.json`, as `base` with the scopes of these transports, and the files for signatures.
pub(super) fn policies(registries: &Registries, base: &Value, transports: &[&str]) -> Files {
    let verdict = |type_: &str| vec![json!({"type": type_})];
    let is_signed = |name: &str, signed: &Requirements| {
        signed.keys().any(|wider| within(name, wider).is_some())
    };
    let policy = |own: &Requirements| {
        let open = registries
            .allowed
            .iter()
            .filter(|name| !is_signed(name, &registries.signed) && !is_signed(name, own));
        let mut scopes = Requirements::from_iter(open.map(|name| (name.clone(), verdict(ACCEPT))));
        scopes.extend(
            registries
                .blocked
                .iter()
                .map(|name| (name.clone(), verdict("reject"))),
        );
        scopes.extend(registries.signed.clone().into_iter().chain(own.clone()));
        let mut policy = base.clone();
        if !registries.allowed.is_empty() {
            policy["default"] = json!(verdict("reject"));
        }
        for transport in transports {
            // That of OpenShift's registry knows no deeper name.
            scopes.retain(|name, _| *transport != "atomic" || name.matches('/').count() < 3);
            policy["transports"][transport] = json!(scopes);
        }
        policy.sort_all_objects();
        format!("{policy:#}\n")
    };
    let mut files = Files::from([(paths::IMAGE_POLICY.into(), policy(&Requirements::new()))]);
    for (namespace, own) in &registries.signed_in {
        files.insert(
            format!("{}{namespace}.json", paths::NAMESPACE_POLICIES),
            policy(own),
        );
    }
    files.extend(
        registries
            .sigstore_registries()
            .map(|text| (paths::SIGSTORE_REGISTRIES.into(), text)),
    );
    files
}
