//! A TLS profile, in the kubelet's words. The profiles are OpenShift's:
//! <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/vendor/github.com/openshift/api/config/v1/types_tlssecurityprofile.go>

use millwright_api::config::TlsSecurityProfile;
use serde_json::{Value, json};

use crate::validator::Validator;

/// Each suite that a kubelet knows, as OpenSSL and as IANA name it. The first [`INTERMEDIATE`] are
/// of that profile, and the first [`OLD`] of that one.
const NAMES: [(&str, &str); 21] = [
    (
        "ECDHE-ECDSA-AES128-GCM-SHA256",
        "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    ),
    (
        "ECDHE-RSA-AES128-GCM-SHA256",
        "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    ),
    (
        "ECDHE-ECDSA-AES256-GCM-SHA384",
        "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    ),
    (
        "ECDHE-RSA-AES256-GCM-SHA384",
        "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    ),
    (
        "ECDHE-ECDSA-CHACHA20-POLY1305",
        "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
    ),
    (
        "ECDHE-RSA-CHACHA20-POLY1305",
        "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
    ),
    (
        "ECDHE-ECDSA-AES128-SHA256",
        "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
    ),
    (
        "ECDHE-RSA-AES128-SHA256",
        "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256",
    ),
    (
        "ECDHE-ECDSA-AES128-SHA",
        "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    ),
    ("ECDHE-RSA-AES128-SHA", "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA"),
    (
        "ECDHE-ECDSA-AES256-SHA",
        "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    ),
    ("ECDHE-RSA-AES256-SHA", "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA"),
    ("AES128-GCM-SHA256", "TLS_RSA_WITH_AES_128_GCM_SHA256"),
    ("AES256-GCM-SHA384", "TLS_RSA_WITH_AES_256_GCM_SHA384"),
    ("AES128-SHA256", "TLS_RSA_WITH_AES_128_CBC_SHA256"),
    ("AES128-SHA", "TLS_RSA_WITH_AES_128_CBC_SHA"),
    ("AES256-SHA", "TLS_RSA_WITH_AES_256_CBC_SHA"),
    ("DES-CBC3-SHA", "TLS_RSA_WITH_3DES_EDE_CBC_SHA"),
    (
        "ECDHE-RSA-DES-CBC3-SHA",
        "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
    ),
    ("ECDHE-RSA-RC4-SHA", "TLS_ECDHE_RSA_WITH_RC4_128_SHA"),
    ("ECDHE-ECDSA-RC4-SHA", "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA"),
];
const INTERMEDIATE: usize = 6;
const OLD: usize = 18;
/// Go always offers these, whatever is configured.
const TLS_13: [&str; 3] = [
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
];

/// Whether the kubelet knows a suite by this name.
pub(super) fn is_suite(name: &str) -> bool {
    let is_named = |known: &str| {
        known == name
            || known
                .strip_suffix("_SHA256")
                .is_some_and(|short| short == name && short.ends_with("POLY1305"))
    };
    TLS_13.contains(&name)
        || name == "TLS_RSA_WITH_RC4_128_SHA"
        || NAMES.iter().any(|names| is_named(names.1))
}

/// The two settings that a profile stands for.
pub(super) fn settings(profile: Option<&TlsSecurityProfile>, validator: &mut Validator) -> Value {
    let first = |count: usize| NAMES[..count].iter().map(|names| names.1).collect();
    let kind = profile.and_then(|profile| profile.type_.as_deref());
    let (version, suites): (_, Vec<_>) =
        match (kind, profile.and_then(|profile| profile.custom.as_ref())) {
            (None | Some("" | "Intermediate"), _) => ("VersionTLS12", first(INTERMEDIATE)),
            (Some("Old"), _) => ("VersionTLS10", first(OLD)),
            (Some("Modern"), _) => ("VersionTLS13", Vec::new()),
            (Some("Custom"), Some(custom)) => (
                custom.min_tls_version.as_deref().unwrap_or("VersionTLS12"),
                translated(custom.ciphers.as_deref().unwrap_or_default(), validator),
            ),
            (Some(_), _) => {
                let message = "must be Old, Intermediate, Modern, or Custom with a field custom";
                validator.refuse("spec.tlsSecurityProfile.type", message);
                return json!({});
            }
        };
    if !super::fields::TLS_VERSIONS.contains(&version) {
        let field = "spec.tlsSecurityProfile.custom.minTLSVersion";
        validator.refuse(field, "must be from VersionTLS10 to VersionTLS13");
    }
    // The kubelet ignores suites under TLS 1.3, and warns of them.
    let suites = if version == "VersionTLS13" {
        Vec::new()
    } else {
        suites
    };
    if version != "VersionTLS13" && !allows_http2(&suites) {
        validator.refuse("spec.tlsSecurityProfile.custom.ciphers", HTTP2);
    }
    json!({"tlsMinVersion": version, "tlsCipherSuites": suites})
}

pub(super) const HTTP2: &str =
    "below TLS 1.3, the kubelet's server needs an ECDHE suite with AES128-GCM-SHA256";

/// The suites of a profile in OpenShift's order, with those of TLS 1.3.
pub(super) fn all_suites(profile: Option<&TlsSecurityProfile>) -> Vec<&'static str> {
    let known = NAMES.into_iter().chain(TLS_13.map(|name| (name, name)));
    let count = match profile.map(|profile| (profile.type_.as_deref(), &profile.custom)) {
        Some((Some("Custom"), Some(custom))) => {
            let find = |cipher: &String| {
                known
                    .clone()
                    .find(|names| names.0 == cipher || names.1 == cipher)
            };
            return custom
                .ciphers
                .iter()
                .flatten()
                .filter_map(find)
                .map(|names| names.1)
                .collect();
        }
        Some((Some("Modern"), _)) => 0,
        Some((Some("Old"), _)) => OLD,
        _ => INTERMEDIATE,
    };
    TLS_13
        .into_iter()
        .chain(NAMES[..count].iter().map(|names| names.1))
        .collect()
}

pub(super) fn allows_http2(suites: &[&str]) -> bool {
    NAMES[..2].iter().any(|names| suites.contains(&names.1))
}

fn translated(ciphers: &[String], validator: &mut Validator) -> Vec<&'static str> {
    let mut suites = Vec::new();
    for (index, cipher) in ciphers.iter().enumerate() {
        match NAMES
            .iter()
            .find(|names| names.0 == cipher || names.1 == cipher)
        {
            Some((_, suite)) => suites.push(*suite),
            None if TLS_13.contains(&cipher.as_str()) => {}
            None => validator.warn(
                format!("spec.tlsSecurityProfile.custom.ciphers[{index}]"),
                "is left out: the kubelet has no such cipher",
            ),
        }
    }
    suites
}
