//! The install's CA, and the certificates of the config server and the webhook.
//!
//! What is stored is kept for as long as it is good, and always if somebody else put it there.

use std::collections::BTreeSet;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use millwright_api::keys::NAMESPACE;
use millwright_api::kinds::Kind;
use millwright_generate::Tokens;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde_json::{Value, json};
use x509_parser::certificate::X509Certificate;

use crate::object::{self, named};

/// The Secret with the CA's key, which no pod mounts.
pub const CA_SECRET: &str = "certificate-authority";
/// The config server's Secret.
pub const SERVER_SECRET: &str = "config-server-tls";
/// The webhook's Secret.
pub const WEBHOOK_SECRET: &str = "webhook-tls";

const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);
const CA_YEARS: i32 = 20;
const SERVING_YEARS: i32 = 5;
/// The names that a certificate was made for, on its Secret.
pub(crate) const NAMES: &str = "millwright.dev/names";

/// On an object that is applied without its keys, for the controller to fill in. On a server's
/// Secret, it has the names for the certificate.
pub const ISSUE: &str = "millwright.dev/issue";

/// The install's CA.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// Its certificate, as PEM.
    pub certificate: String,
    /// Its Secret.
    pub secret: Value,
}

impl Authority {
    /// The stored one [renewed](Self::renew), or a new one if that is absent, or is ours and has no key.
    pub fn keep(stored: Option<&Value>, now: Timestamp) -> Result<Self, rcgen::Error> {
        let has_key = |secret: &Value| KeyPair::from_pem(&entry(secret, "tls.key")).is_ok();
        match stored.filter(|secret| !is_ours(secret) || has_key(secret)) {
            Some(stored) => Self::renew(stored, now),
            None => Self::issue(KeyPair::generate()?.serialize_pem(), now),
        }
    }

    /// The stored one. If that is ours and in its last year, it gets a new certificate for the same
    /// key and subject, so that what it signs is trusted with either.
    pub(crate) fn renew(stored: &Value, now: Timestamp) -> Result<Self, rcgen::Error> {
        let key = entry(stored, "tls.key");
        if is_ours(stored) && !lasts(stored, now) {
            return Self::issue(key, now);
        }
        Self::new(entry(stored, "tls.crt"), key)
    }

    fn issue(key: String, now: Timestamp) -> Result<Self, rcgen::Error> {
        let mut params = params("millwright CA", Vec::new(), now, CA_YEARS)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Self::new(params.self_signed(&KeyPair::from_pem(&key)?)?.pem(), key)
    }

    fn new(certificate: String, key: String) -> Result<Self, rcgen::Error> {
        Ok(Self {
            issuer: Issuer::from_ca_cert_pem(&certificate, KeyPair::from_pem(&key)?)?,
            secret: secret(CA_SECRET, [&certificate, &key, &certificate]),
            certificate,
        })
    }

    /// Whether a certificate in PEM is one of this CA's own, of now or of earlier.
    pub(crate) fn has_key_of(&self, certificate: &str) -> bool {
        let key = |text| read(text, |parsed| parsed.public_key().raw.to_vec());
        key(certificate).is_some_and(|theirs| Some(theirs) == key(&self.certificate))
    }

    /// The Secret of a server with these names. It is the stored one, unless that is ours and is
    /// for other names, from another CA, or in its last year.
    pub fn serving(
        &self,
        name: &str,
        names: &BTreeSet<String>,
        stored: Option<&Value>,
        now: Timestamp,
    ) -> Result<Value, rcgen::Error> {
        let list = Vec::from_iter(names.iter().cloned());
        let record = json!(list.join(","));
        let is_good = |secret: &Value| {
            lasts(secret, now)
                && entry(secret, "ca.crt") == self.certificate
                && secret["metadata"]["annotations"][NAMES] == record
        };
        let mut secret = match stored.filter(|secret| !is_ours(secret) || is_good(secret)) {
            Some(stored) => copy(name, stored),
            None => {
                let mut params = params(name, list, now, SERVING_YEARS)?;
                params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
                params.use_authority_key_identifier_extension = true;
                let key = KeyPair::generate()?;
                let certificate = params.signed_by(&key, &self.issuer)?.pem();
                secret(
                    name,
                    [&certificate, &key.serialize_pem(), &self.certificate],
                )
            }
        };
        secret["metadata"]["annotations"][NAMES] = record;
        Ok(secret)
    }
}

/// Whether the controller is to fill it in, as for a chart or a GitOps tool.
pub fn is_left_to_controller(object: &Value) -> bool {
    object["metadata"]["annotations"][ISSUE].is_string()
}

/// Whether we may replace its keys. Helm takes our label off what it installs.
pub(crate) fn is_ours(object: &Value) -> bool {
    object::is_ours(object) || is_left_to_controller(object)
}

/// The object, marked for the controller to fill in.
pub fn left_to_controller(mut object: Value, names: &BTreeSet<String>) -> Value {
    object["metadata"]["annotations"][ISSUE] =
        json!(Vec::from_iter(names.iter().cloned()).join(","));
    object
}

/// What holds keys, without them. With no `server_names` there is no config server.
pub fn placeholders(server_names: Option<&BTreeSet<String>>) -> Vec<Value> {
    let (none, webhook) = (BTreeSet::new(), [webhook_name()].into());
    let mut secrets = vec![
        (CA_SECRET, &none),
        (Tokens::NAME, &none),
        (WEBHOOK_SECRET, &webhook),
    ];
    secrets.extend(server_names.map(|names| (SERVER_SECRET, names)));
    let empty = |kind, namespace, name, names| {
        left_to_controller(named(kind, Some(namespace), name, json!({})), names)
    };
    let secrets = secrets
        .into_iter()
        .map(|(name, names)| empty(Kind::Secret, NAMESPACE, name, names));
    let root_ca = server_names.map(|_| empty(Kind::ConfigMap, "kube-system", "root-ca", &none));
    secrets.chain(root_ca).collect()
}

/// The name by which the API server calls the webhook.
pub fn webhook_name() -> String {
    format!("millwright-webhook.{NAMESPACE}.svc")
}

/// The ConfigMap from which user data takes the config server's CA.
pub fn root_ca(certificate: &str) -> Value {
    let body = json!({"data": {"ca.crt": certificate}});
    named(Kind::ConfigMap, Some("kube-system"), "root-ca", body)
}

/// A Secret of ours with the certificate and key of another.
pub fn copy(name: &str, other: &Value) -> Value {
    let [certificate, key, ca] = ["tls.crt", "tls.key", "ca.crt"].map(|key| entry(other, key));
    secret(name, [&certificate, &key, &ca])
}

/// One value of a Secret, as text. It is empty if there is none.
pub fn entry(secret: &Value, key: &str) -> String {
    let encoded = secret["data"][key].as_str().unwrap_or_default();
    let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    String::from_utf8(bytes).unwrap_or_default()
}

/// Whether a certificate can be for this DNS name or IP address.
pub fn is_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let is_plain = label
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_plain && (1..=63).contains(&label.len())
    };
    name.parse::<IpAddr>().is_ok() || (name.len() <= 253 && name.split('.').all(is_label))
}

fn secret(name: &str, values: [&str; 3]) -> Value {
    let [certificate, key, ca] = values.map(|value| BASE64_STANDARD.encode(value));
    let mut data = json!({"tls.crt": certificate, "tls.key": key});
    if !ca.is_empty() {
        data["ca.crt"] = json!(ca);
    }
    let body = json!({"type": "kubernetes.io/tls", "data": data});
    named(Kind::Secret, Some(NAMESPACE), name, body)
}

fn params(
    subject: &str,
    names: Vec<String>,
    now: Timestamp,
    years: i32,
) -> Result<CertificateParams, rcgen::Error> {
    let midnight = |time: Timestamp| {
        let day = time.to_zoned(TimeZone::UTC).date();
        rcgen::date_time_ymd(day.year().into(), day.month() as u8, day.day() as u8)
    };
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, subject);
    // A machine that has just booted may have a clock that is hours behind.
    params.not_before = midnight(now - SignedDuration::from_hours(24));
    params.not_after = midnight(now + YEAR * years);
    Ok(params)
}

/// Whether the Secret has a key, and a certificate with more than a year to go.
pub(crate) fn lasts(secret: &Value, now: Timestamp) -> bool {
    let end = read(&entry(secret, "tls.crt"), |parsed| {
        parsed.validity().not_after.timestamp()
    });
    KeyPair::from_pem(&entry(secret, "tls.key")).is_ok()
        && end.is_some_and(|end| end > (now + YEAR).as_second())
}

/// A part of the first certificate in a PEM text.
fn read<T>(text: &str, part: impl Fn(&X509Certificate) -> T) -> Option<T> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(text.as_bytes()).ok()?;
    Some(part(&pem.parse_x509().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn year(year: i32) -> Timestamp {
        format!("{year}-06-01T00:00:00Z").parse().unwrap()
    }

    #[test]
    fn a_certificate_is_kept_until_it_is_old_wrong_or_broken() {
        let names = BTreeSet::from(["api.example.com".to_owned(), "10.0.0.1".to_owned()]);
        let ca = Authority::keep(None, year(2030)).unwrap();
        let first = ca.serving("s", &names, None, year(2030)).unwrap();
        let is_kept = |ca: &Authority, names, stored: &Value, now| {
            let next = ca.serving("s", names, Some(stored), year(now)).unwrap();
            next["data"] == stored["data"]
        };

        let same = Authority::keep(Some(&ca.secret), year(2048)).unwrap();
        assert_eq!(same.secret, ca.secret);
        let again = same.serving("s", &names, Some(&first), year(2033));
        assert_eq!(again.unwrap(), first);
        assert!(!is_kept(&same, &names, &first, 2034));
        let fewer = BTreeSet::from(["10.0.0.1".to_owned()]);
        assert!(!is_kept(&same, &fewer, &first, 2030));

        let next = Authority::keep(Some(&ca.secret), year(2049)).unwrap();
        assert_ne!(next.certificate, ca.certificate);
        assert!(!is_kept(&next, &names, &first, 2030));

        let mut broken = first.clone();
        broken["data"]["tls.key"] = json!("bm8=");
        assert!(!is_kept(&ca, &names, &broken, 2030));

        let mut foreign = first;
        foreign["metadata"]["labels"] = json!({});
        assert!(is_kept(&next, &fewer, &foreign, 2060));
    }
}
