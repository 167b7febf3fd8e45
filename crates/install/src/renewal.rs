//! What the controller writes so that an install has certificates, and that they never run out.
//!
//! Only what an install has issued is renewed, for the same names and under the same CA key. So
//! whatever trusts the present CA goes on doing so.

mod controller;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use millwright_api::kinds::Kind;
use millwright_reconcile::ObjectRef;
use serde_json::{Value, json};

pub use self::controller::RenewalController;
use crate::certificates::{
    Authority, CA_SECRET, ISSUE, NAMES, SERVER_SECRET, WEBHOOK_SECRET, entry,
    is_left_to_controller, is_ours, lasts,
};
use crate::object::identify;

/// The name of both of the webhook's configurations.
pub(crate) const WEBHOOKS: &str = "millwright";

/// What trusts the CA. These are renewed before it, so that a renewal which is cut short is made again.
const TRUST_STORES: [(Kind, Option<&str>, &str); 3] = [
    (Kind::ConfigMap, Some("kube-system"), "root-ca"),
    (Kind::ValidatingWebhookConfiguration, None, WEBHOOKS),
    (Kind::MutatingWebhookConfiguration, None, WEBHOOKS),
];
/// The Secrets with certificates, the CA's first.
pub(crate) const SECRETS: [&str; 3] = [CA_SECRET, WEBHOOK_SECRET, SERVER_SECRET];

/// Something is due, and cannot be renewed.
#[derive(Debug, thiserror::Error)]
enum Error {
    /// Its CA is gone, or has another key now.
    #[error("the Secret {CA_SECRET} lacks the CA of {0}; run `millwright install`")]
    NoAuthority(Box<ObjectRef>),
    /// The CA is of no use.
    #[error("cannot use the Secret {CA_SECRET}: {0}")]
    Signing(#[from] rcgen::Error),
    #[error("something puts {0} back as it was; stop that, and restart the controller")]
    Reverted(Box<ObjectRef>),
    #[error("the system gives no random bytes for a new token")]
    NoRandomness,
}

/// Those of the stored objects that are to change, as they are to be, in the same order.
fn renewed(stored: &[Value], now: Timestamp) -> Result<Vec<Value>, Error> {
    let ca = stored
        .iter()
        .find(|object| identify(object).name == CA_SECRET);
    // Nothing may trust a new key before that is stored.
    if let Some(mut empty) = ca.filter(|secret| is_empty_placeholder(secret)).cloned() {
        set_data(
            &mut empty,
            Authority::keep(None, now)?.secret["data"].take(),
        );
        return Ok(vec![empty]);
    }
    let ca = ca.map(|secret| Authority::renew(secret, now)).transpose()?;
    let mut writes = Vec::new();
    for before in stored.iter().filter(|object| is_ours(object)) {
        let (id, mut after) = (identify(before), before.clone());
        // The copy of OpenShift's certificate has none.
        let names = before["metadata"]["annotations"][NAMES].as_str();
        let asked = before["metadata"]["annotations"][ISSUE].as_str();
        let asked = asked.filter(|_| [WEBHOOK_SECRET, SERVER_SECRET].contains(&&*id.name));
        match (&ca, asked.or(names)) {
            (None, _) if is_left_to_controller(before) => {}
            (Some(ca), Some(names))
                if asked.is_some() || ca.has_key_of(&entry(before, "ca.crt")) =>
            {
                let names = names.split_terminator(',').map(String::from).collect();
                let mut next = ca.serving(&id.name, &names, Some(before), now)?;
                set_data(&mut after, next["data"].take());
                after["metadata"]["annotations"][NAMES] =
                    next["metadata"]["annotations"][NAMES].take();
            }
            (_, Some(_)) if !lasts(before, now) => return Err(Error::NoAuthority(id.into())),
            (Some(ca), None) if id.name == CA_SECRET => {
                set_data(&mut after, ca.secret["data"].clone());
            }
            (Some(ca), None) => trust(&mut after, ca),
            _ => {}
        }
        writes.extend((after != *before).then_some(after));
    }
    Ok(writes)
}

fn is_empty_placeholder(secret: &Value) -> bool {
    is_left_to_controller(secret)
        && secret["data"]
            .as_object()
            .is_none_or(|data| data.is_empty())
}

fn set_data(secret: &mut Value, data: Value) {
    for (key, value) in data.as_object().into_iter().flatten() {
        secret["data"][key] = value.clone();
    }
}

/// Puts the CA's present certificate where an object has an earlier one.
fn trust(object: &mut Value, ca: &Authority) {
    let is_left = is_left_to_controller(object);
    let is_earlier = |certificate: &str| {
        (is_left || ca.has_key_of(certificate)) && certificate.trim() != ca.certificate.trim()
    };
    let stored = object["data"]["ca.crt"].as_str().unwrap_or_default();
    if object["kind"] == Kind::ConfigMap.name() && is_earlier(stored) {
        object["data"]["ca.crt"] = json!(ca.certificate);
    }
    let webhooks = object.get_mut("webhooks").and_then(Value::as_array_mut);
    for webhook in webhooks.into_iter().flatten() {
        let bundle = webhook["clientConfig"]["caBundle"].as_str();
        let bundle = BASE64_STANDARD.decode(bundle.unwrap_or_default());
        if is_earlier(&String::from_utf8_lossy(&bundle.unwrap_or_default())) {
            webhook["clientConfig"]["caBundle"] = json!(BASE64_STANDARD.encode(&ca.certificate));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::certificates::{copy, left_to_controller, placeholders, root_ca};
    use crate::object::named;

    pub(super) fn year(year: i32) -> Timestamp {
        format!("{year}-07-01T00:00:00Z").parse().unwrap()
    }

    /// As an install of 2030 leaves them.
    pub(super) fn installed() -> Vec<Value> {
        let ca = Authority::keep(None, year(2030)).unwrap();
        let names = ["api.example.com".to_owned(), "10.0.0.1".to_owned()].into();
        let server = ca.serving(SERVER_SECRET, &names, None, year(2030)).unwrap();
        let webhook = json!({"clientConfig": {"caBundle": ca.secret["data"]["ca.crt"]}});
        let webhooks = json!({"webhooks": [webhook]});
        let webhooks = named(Kind::MutatingWebhookConfiguration, None, WEBHOOKS, webhooks);
        vec![root_ca(&ca.certificate), webhooks, ca.secret, server]
    }

    #[test]
    fn a_serving_certificate_is_renewed_in_its_last_year_and_then_left_alone() {
        let mut stored = installed();
        assert!(renewed(&stored, year(2033)).unwrap().is_empty());
        let [server] = &renewed(&stored, year(2034)).unwrap()[..] else {
            panic!("not one write")
        };
        assert_eq!(server["metadata"], stored[3]["metadata"]);
        assert_eq!(entry(server, "ca.crt"), entry(&stored[3], "ca.crt"));
        stored[3] = server.clone();
        assert!(renewed(&stored, year(2037)).unwrap().is_empty());
    }

    #[test]
    fn the_ca_is_renewed_with_its_key_after_all_that_trusts_it() {
        let stored = installed();
        let after = renewed(&stored, year(2049)).unwrap();
        assert!(after.iter().map(identify).eq(stored.iter().map(identify)));
        assert_eq!(entry(&after[2], "tls.key"), entry(&stored[2], "tls.key"));
        assert_eq!(after[0], root_ca(&entry(&after[2], "tls.crt")));
        assert!(renewed(&after, year(2050)).unwrap().is_empty());
    }

    #[test]
    fn placeholders_get_a_ca_first_then_all_that_follows_from_it_and_new_names_later() {
        let names = |name: &str| [name.to_owned()].into();
        let mut stored = placeholders(Some(&names("a.example.com")));
        stored.retain(|object| identify(object).name != millwright_generate::Tokens::NAME);
        let step = |stored: &mut Vec<Value>| {
            let writes = renewed(stored, year(2030)).unwrap();
            let ids = Vec::from_iter(writes.iter().map(identify));
            stored.retain(|object| !ids.contains(&identify(object)));
            stored.extend(writes);
            Vec::from_iter(ids.into_iter().map(|id| id.name))
        };
        assert_eq!(step(&mut stored), [CA_SECRET]);
        assert_eq!(
            step(&mut stored),
            [WEBHOOK_SECRET, SERVER_SECRET, "root-ca"]
        );
        assert_eq!(step(&mut stored), [""; 0]);
        assert_eq!(stored[3]["data"]["ca.crt"], entry(&stored[0], "tls.crt"));
        stored[2] = left_to_controller(stored[2].clone(), &names("b.example.com"));
        assert_eq!(step(&mut stored), [SERVER_SECRET]);
    }

    #[test]
    fn what_another_ca_has_issued_is_never_replaced() {
        let [mut brought, mut copied, mut orphaned] = [(); 3].map(|()| installed());
        brought[3]["metadata"]["labels"].take();
        copied[3] = copy(SERVER_SECRET, &copied[3]);
        for stored in [&brought, &copied] {
            assert!(renewed(stored, year(2040)).unwrap().is_empty());
        }
        orphaned[2] = brought[2].clone();
        assert!(renewed(&orphaned, year(2031)).unwrap().is_empty());
        let error = renewed(&orphaned, year(2040)).unwrap_err();
        assert!(matches!(error, Error::NoAuthority(_)), "{error}");
    }
}
