//! ClusterImagePolicies and ImagePolicies, as the requirements of
//! <https://github.com/containers/image/blob/v5.36.0/docs/containers-policy.json.5.md>.
//!
//! A runtime that cannot read its policy pulls nothing, so all that it checks is checked here.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use kube::ResourceExt;
use millwright_api::image_policy::{Policy, RootOfTrust, SignedIdentity};
use millwright_api::paths;
use serde_json::{Value, json};

use super::registries::Registries;
use super::{NO_EQUIVALENT, scope};
use crate::builder::Builder;
use crate::inputs::{by_name, texts};
use crate::settings::{Cluster, Runtime};
use crate::validator::Validator;
use crate::{Inputs, ObjectName, Problem};

/// By scope, all that an image must meet.
pub(super) type Requirements = BTreeMap<String, Vec<Value>>;

const ROOT: &str = "spec.policy.rootOfTrust";

impl Registries {
    pub(super) fn add_signatures(
        &mut self,
        inputs: &Inputs,
        cluster: Option<&Cluster>,
        builder: &mut Builder,
    ) {
        let wide = by_name(&inputs.cluster_image_policies).into_iter();
        let wide = wide.map(|one| {
            (
                ObjectName::of(one),
                None,
                &one.spec.scopes,
                &one.spec.policy,
            )
        });
        let narrow = by_name(&inputs.image_policies).into_iter();
        let narrow = narrow.map(|one| {
            (
                ObjectName::of(one),
                Some(one.namespace().unwrap_or("default".into())),
                &one.spec.scopes,
                &one.spec.policy,
            )
        });
        let mut refused = Vec::new();
        for (object, namespace, scopes, policy) in wide.chain(narrow) {
            let mut validator = Validator::new(object.clone());
            match cluster.map(|cluster| cluster.runtime) {
                None => validator.needs_base("spec", "needs an Infrastructure: without one, the machine's policy.json is not millwright's to replace"),
                Some(Runtime::Containerd) => validator.unsupported("spec", NO_EQUIVALENT),
                Some(Runtime::Crio) => {}
            }
            if namespace
                .as_ref()
                .is_some_and(|name| !millwright_api::validation::is_dns_subdomain(name))
            {
                validator.refuse("metadata.namespace", "is not the name of a namespace");
            }
            self.check_scopes(scopes, &mut validator);
            let requirement = requirement(policy, &mut validator);
            // Whoever has a namespace must not hold up the cluster's own settings.
            let is_valid = if namespace.is_some() {
                validator.report(builder)
            } else {
                validator.accept(inputs, builder)
            };
            if !is_valid {
                refused.extend(namespace.map(|namespace| (object, namespace)));
                continue;
            }
            builder.digests.add(&object, (scopes, &requirement));
            for (index, name) in scopes.iter().enumerate() {
                let all = match &namespace {
                    None => &mut self.signed,
                    Some(_)
                        if self
                            .signed
                            .keys()
                            .any(|wider| scope::within(name, wider).is_some()) =>
                    {
                        let message = "is left to the ClusterImagePolicy that has this scope";
                        builder.warn(object.problem(
                            format!("spec.scopes[{index}]"),
                            Problem::OVERRIDDEN,
                            message,
                        ));
                        continue;
                    }
                    Some(namespace) => self.signed_in.entry(namespace.clone()).or_default(),
                };
                all.entry(name.clone())
                    .or_default()
                    .push(requirement.clone());
            }
            self.sources.push(object);
        }
        for (object, namespace) in refused {
            self.keep_signatures(object, namespace, inputs);
        }
    }

    /// The namespace of a policy that is refused needs the signatures that it has needed so far.
    fn keep_signatures(
        &mut self,
        object: ObjectName,
        namespace: String,
        inputs: &Inputs,
    ) -> Option<()> {
        let path = format!("{}{namespace}.json", paths::NAMESPACE_POLICIES);
        let configs = inputs
            .configs_made_from(&object)
            .chain(inputs.release_configs.keys().map(String::as_str));
        let mut configs = configs.filter(|name| name.ends_with("-generated-registries"));
        let text = configs.find_map(|name| texts(inputs.stored_effect(name)?).remove(&path))?;
        let mut policy: Value = serde_json::from_str(&text).ok()?;
        let mut stored: Requirements =
            serde_json::from_value(policy.pointer_mut("/transports/docker")?.take()).ok()?;
        stored.retain(|name, all| {
            all.iter().all(|one| one["type"] == "sigstoreSigned")
                && self
                    .signed
                    .keys()
                    .all(|wider| scope::within(name, wider).is_none())
        });
        // The namespace's valid policies have their way.
        let own = self.signed_in.entry(namespace).or_default();
        stored.append(own);
        *own = stored;
        self.sources.push(object);
        Some(())
    }

    /// The narrowest scope alone counts, so a signature would let in what the Image keeps out.
    fn check_scopes(&self, scopes: &[String], validator: &mut Validator) {
        for (index, name) in scopes.iter().enumerate() {
            let (key, holds) = (format!("spec.scopes[{index}]"), |wider: &String| {
                scope::within(name, wider).is_some()
            });
            if !scope::is_scope(name) {
                validator.refuse(key, scope::SOURCE_FORM);
            } else if self.blocked.iter().any(holds)
                || !(self.allowed.is_empty() || self.allowed.iter().any(holds))
            {
                validator.refuse(
                    key,
                    "is among the Image's blockedRegistries, or outside its allowedRegistries",
                );
            }
        }
    }

    /// The file by which signatures are looked for beside each such image, and its mirrors.
    pub(super) fn sigstore_registries(&self) -> Option<String> {
        let mut found = json!({});
        let mut add =
            |name: &str| found["docker"][name] = json!({"use-sigstore-attachments": true});
        for name in self
            .signed
            .keys()
            .chain(self.signed_in.values().flat_map(BTreeMap::keys))
        {
            add(name);
            for (source, mirrored) in &self.mirrored {
                let rest = scope::within(name, source)
                    .map(|rest| rest.split([':', '@']).next().unwrap_or_default());
                if rest.is_none() && scope::within(source, name).is_none() {
                    continue;
                }
                add(rest.map_or(source, |_| name));
                mirrored
                    .mirrors()
                    .for_each(|(_, mirror)| add(&format!("{mirror}{}", rest.unwrap_or_default())));
            }
        }
        found.sort_all_objects();
        (found != json!({})).then(|| format!("{found:#}\n"))
    }
}

fn requirement(policy: &Policy, validator: &mut Validator) -> Value {
    let mut fields = signer(&policy.root_of_trust, validator).unwrap_or_else(|| {
        validator.refuse(
            ROOT,
            "must have the field that its policyType names, with a signer",
        );
        json!({})
    });
    fields["type"] = json!("sigstoreSigned");
    fields["signedIdentity"] = identity(policy.signed_identity.as_ref()).unwrap_or_else(|| {
        let message =
            "must have the field that its matchPolicy names, with names such as host[:port]/path";
        validator.refuse("spec.policy.signedIdentity", message);
        Value::Null
    });
    without_nulls(fields)
}

fn without_nulls(mut fields: Value) -> Value {
    fields
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null() && *value != ""));
    fields
}

fn signer(root: &RootOfTrust, validator: &mut Validator) -> Option<Value> {
    let mut pem = |field: &str, label: &str, text: &ByteString| {
        let blocks = pem::parse_many(&text.0).unwrap_or_default();
        if blocks.is_empty() || !blocks.iter().all(|block| block.tag().ends_with(label)) {
            validator.refuse(
                format!("{ROOT}.{field}"),
                format!("must be the base64 of a {label} in PEM"),
            );
        }
        json!(text)
    };
    let (key, certificate) = ("PUBLIC KEY", "CERTIFICATE");
    let given = |text: &&ByteString| !text.0.is_empty();
    Some(match &*root.policy_type {
        "PublicKey" => {
            let own = root.public_key.as_ref()?;
            let rekor = own
                .rekor_key_data
                .as_ref()
                .filter(given)
                .map(|text| pem("publicKey.rekorKeyData", key, text));
            json!({"keyData": pem("publicKey.keyData", key, &own.key_data), "rekorPublicKeyData": rekor})
        }
        "FulcioCAWithRekor" => {
            let own = root.fulcio.as_ref()?;
            let subject = Some(&own.fulcio_subject)
                .filter(|who| !who.oidc_issuer.is_empty() && !who.signed_email.is_empty())?;
            let ca = pem("fulcioCAWithRekor.fulcioCAData", certificate, &own.ca_data);
            json!({
                "fulcio": {"caData": ca, "oidcIssuer": subject.oidc_issuer, "subjectEmail": subject.signed_email},
                "rekorPublicKeyData": pem("fulcioCAWithRekor.rekorKeyData", key, &own.rekor_key_data),
            })
        }
        "PKI" => {
            let own = root.pki.as_ref()?;
            let subject = &own.pki_certificate_subject;
            let mut fields = without_nulls(
                json!({"subjectEmail": subject.email, "subjectHostname": subject.hostname}),
            );
            (fields != json!({})).then_some(())?;
            fields["caRootsData"] = pem("pki.caRootsData", certificate, &own.ca_roots_data);
            if let Some(text) = own.ca_intermediates_data.as_ref().filter(given) {
                fields["caIntermediatesData"] = pem("pki.caIntermediatesData", certificate, text);
            }
            json!({"pki": fields})
        }
        _ => return None,
    })
}

fn identity(identity: Option<&SignedIdentity>) -> Option<Value> {
    let Some(identity) =
        identity.filter(|identity| identity.match_policy != "MatchRepoDigestOrExact")
    else {
        return Some(json!({"type": "matchRepoDigestOrExact"}));
    };
    let name = |text: &String| (scope::is_mirror(text) && text.len() <= 255).then(|| text.clone());
    Some(match &*identity.match_policy {
        "MatchRepository" => json!({"type": "matchRepository"}),
        "ExactRepository" => {
            let repository = name(&identity.exact_repository.as_ref()?.repository)
                .filter(|name| name.contains('/'))?;
            json!({"type": "exactRepository", "dockerRepository": repository})
        }
        "RemapIdentity" => {
            let remap = identity.remap_identity.as_ref()?;
            json!({"type": "remapIdentity", "prefix": name(&remap.prefix)?, "signedPrefix": name(&remap.signed_prefix)?})
        }
        _ => return None,
    })
}
