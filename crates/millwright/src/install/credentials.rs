//! Keys, certificates and tokens. They go to the cluster and nowhere else.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{ServiceReference, WebhookClientConfig};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;
use millwright_api::keys::NAMESPACE;
use millwright_api::kinds::Kind;
use millwright_generate::Tokens;
use millwright_install::certificates::{
    Authority, CA_SECRET, SERVER_SECRET, WEBHOOK_SECRET, copy, entry, is_left_to_controller,
    left_to_controller, placeholders, root_ca, webhook_name,
};
use millwright_install::object::{identify, is_ours, ours};
use millwright_install::{Options, WEBHOOK_PORT};
use millwright_reconcile::ObjectRef;
use millwright_runtime::client::request;
use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use serde_json::{Value, json};

use super::objects::Objects;
use super::preflight::{OPENSHIFT, Preflight};
use super::say;

const WEBHOOK: &str = "millwright-webhook";

pub(super) struct Credentials {
    pub(super) objects: Vec<Value>,
    pub(super) notes: Vec<String>,
}

fn secret(name: &str) -> ObjectRef {
    ObjectRef::named(Kind::Secret, Some(NAMESPACE), name)
}

pub(super) async fn keep(
    cluster: &Objects,
    options: &Options,
    preflight: &Preflight,
) -> anyhow::Result<Credentials> {
    let now = Timestamp::now();
    let stored = cluster.get(&secret(CA_SECRET)).await?;
    if stored.as_ref().is_some_and(is_left_to_controller) {
        let objects = without_keys(options, &preflight.server_names);
        return Ok(Credentials {
            objects,
            notes: Vec::new(),
        });
    }
    let ca = Authority::keep(stored.as_ref(), now)
        .with_context(|| format!("cannot use {}", secret(CA_SECRET)))?;
    let serving = async |name, names| {
        let stored = cluster.get(&secret(name)).await?;
        anyhow::Ok(ca.serving(name, names, stored.as_ref(), now)?)
    };
    let names = [webhook_name()].into();
    let webhook = serving(WEBHOOK_SECRET, &names).await?;
    let webhook_ca = entry(&webhook, "ca.crt");
    let mut credentials = Credentials {
        objects: [
            vec![ca.secret.clone(), webhook],
            webhooks(Some(&webhook_ca)),
        ]
        .concat(),
        notes: Vec::new(),
    };
    if webhook_ca.trim().is_empty() {
        credentials.notes.push(format!(
            "{} has no ca.crt, so the API server may not trust the webhook",
            secret(WEBHOOK_SECRET)
        ));
    }
    if options.no_config_server {
        return Ok(credentials);
    }
    let tokens = cluster.get(&secret(Tokens::NAME)).await?;
    credentials.notes.extend(tokens.and_then(token_note));
    // The user data of OpenShift's machines trusts this certificate, and none of ours.
    let openshifts = ObjectRef::named(Kind::Secret, Some(OPENSHIFT), "machine-config-server-tls");
    if let Some(theirs) = cluster.get(&openshifts).await? {
        check_chain(cluster, &theirs).await?;
        credentials.objects.push(copy(SERVER_SECRET, &theirs));
        return Ok(credentials);
    }
    let server = serving(SERVER_SECRET, &preflight.server_names).await?;
    let root_ca = root_ca_for(&server)?;
    let stored = cluster.get(&identify(&root_ca)).await?;
    credentials
        .notes
        .extend(stored.and_then(|stored| untrusted_ca_note(&stored, &server)));
    credentials.objects.extend([server, root_ca]);
    Ok(credentials)
}

/// Refuses a certificate that the user data, which the controller is about to write, would not trust.
async fn check_chain(cluster: &Objects, server: &Value) -> anyhow::Result<()> {
    for (namespace, name, key) in [
        (OPENSHIFT, "machine-config-server-ca", "ca-bundle.crt"),
        ("kube-system", "root-ca", "ca.crt"),
    ] {
        let id = ObjectRef::named(Kind::ConfigMap, Some(namespace), name);
        if let Some(map) = cluster.get(&id).await? {
            let trusted = verify(
                &entry(server, "tls.crt"),
                map["data"][key].as_str().unwrap_or_default(),
            );
            return trusted.with_context(|| format!("new machines would not trust {} by the CA in {id}; mend either, or give --no-config-server", identify(server)));
        }
    }
    Ok(())
}

fn verify(chain: &str, authorities: &str) -> anyhow::Result<()> {
    let read =
        |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    let (chain, mut roots) = (read(chain)?, RootCertStore::empty());
    roots.add_parsable_certificates(read(authorities)?);
    let (own, between) = chain.split_first().context("it has no certificate")?;
    let algorithms =
        rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms;
    Ok(verify_server_cert_signed_by_trust_anchor(
        &own.try_into()?,
        &roots,
        between,
        UnixTime::now(),
        algorithms.all,
    )?)
}

/// The same objects, empty, for the controller to fill in.
pub(super) fn without_keys(options: &Options, server_names: &BTreeSet<String>) -> Vec<Value> {
    let webhooks = webhooks(None).into_iter();
    let webhooks = webhooks.map(|object| left_to_controller(object, &BTreeSet::new()));
    let secrets = placeholders(Some(server_names).filter(|_| !options.no_config_server));
    secrets.into_iter().chain(webhooks).collect()
}

/// It has the CA of the server's Secret, which is not ours if the administrator brought that.
fn root_ca_for(server: &Value) -> anyhow::Result<Value> {
    let issuer = entry(server, "ca.crt");
    ensure!(
        !issuer.trim().is_empty(),
        "{} has no ca.crt, which new machines need to trust it",
        secret(SERVER_SECRET)
    );
    Ok(root_ca(&issuer))
}

/// A note, if the stored `root-ca` is not ours to change and lacks the CA of the server's Secret.
fn untrusted_ca_note(stored: &Value, server: &Value) -> Option<String> {
    let trusted = stored["data"]["ca.crt"].as_str()?;
    (!is_ours(stored) && !trusted.contains(entry(server, "ca.crt").trim())).then(|| {
        format!(
            "new machines will not trust the config server until {} has the ca.crt of {}",
            identify(stored),
            secret(SERVER_SECRET)
        )
    })
}

/// A note, if the controller is about to replace the stored token.
fn token_note(stored: Value) -> Option<String> {
    let tokens = Tokens::read(&serde_json::from_value(stored).ok()?).ok()?;
    tokens.is_exposed().then(|| {
        format!(
            "each pool gets a token of its own, and the present one ends in {} days; for user data that you have \
             written or copied, use `millwright token print --pool POOL`",
            Tokens::UPGRADE_GRACE.as_hours() / 24
        )
    })
}

/// Makes the config server's first token, unless there is one. Returns whether it did.
pub(super) async fn create_tokens(cluster: &Objects) -> anyhow::Result<bool> {
    let id = secret(Tokens::NAME);
    if cluster.get(&id).await?.is_some() {
        return Ok(false);
    }
    let secrets = Api::<Secret>::namespaced(cluster.client.clone(), NAMESPACE);
    let fresh = millwright_server::ignition::tokens::fresh()?.to_secret();
    let created = request(secrets.create(&PostParams::default(), &fresh)).await;
    created.with_context(|| format!("cannot write {id}"))?;
    say(&format!("created {id}"));
    Ok(true)
}

/// What has the API server call the webhook.
fn webhooks(ca: Option<&str>) -> Vec<Value> {
    let (validating, mutating) = millwright_server::webhook::configurations(&WebhookClientConfig {
        service: Some(ServiceReference {
            namespace: NAMESPACE.into(),
            name: WEBHOOK.into(),
            port: Some(WEBHOOK_PORT.into()),
            path: None,
        }),
        ca_bundle: ca.map(|ca| ByteString(ca.into())),
        url: None,
    });
    vec![ours(json!(validating)), ours(json!(mutating))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_ca_follows_a_certificate_that_the_administrator_brought() {
        let now = Timestamp::now();
        let [our_ca, their_ca] = [(); 2].map(|()| Authority::keep(None, now).unwrap());
        let names = ["api.example.com".to_owned()].into();
        let serving = |ca: &Authority, stored| ca.serving(SERVER_SECRET, &names, stored, now);
        let unmarked = |mut object: Value| {
            object["metadata"]["labels"].take();
            object
        };
        let brought = unmarked(serving(&their_ca, None).unwrap());
        let mut server = serving(&our_ca, Some(&brought)).unwrap();
        assert_eq!(
            root_ca_for(&server).unwrap(),
            root_ca(&their_ca.certificate)
        );

        let both = our_ca.certificate.clone() + &their_ca.certificate;
        for (stored, is_noted) in [
            (root_ca(&our_ca.certificate), false),
            (unmarked(root_ca(&our_ca.certificate)), true),
            (unmarked(root_ca(&both)), false),
        ] {
            assert_eq!(
                untrusted_ca_note(&stored, &server).is_some(),
                is_noted,
                "{stored}"
            );
        }

        server["data"]["ca.crt"].take();
        let error = root_ca_for(&server).unwrap_err();
        assert!(error.to_string().contains("has no ca.crt"), "{error}");
    }

    #[test]
    fn a_certificate_is_trusted_only_by_a_bundle_with_its_own_signer() {
        let now = Timestamp::now();
        let [ca, other] = [(); 2].map(|()| Authority::keep(None, now).unwrap());
        let server = ca
            .serving("a", &["a.test".into()].into(), None, now)
            .unwrap();
        let chain = entry(&server, "tls.crt");
        verify(&chain, &format!("{}{}", other.certificate, ca.certificate)).unwrap();
        assert!(
            verify(&chain, &other.certificate).is_err() && verify("", &ca.certificate).is_err()
        );
    }
}
