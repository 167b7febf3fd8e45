//! The two kinds that say whose signature an image needs.

use k8s_openapi::ByteString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Condition;

/// The signatures that images need in the whole cluster.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "ClusterImagePolicy",
    status = "ImagePolicyStatus",
    doc = "The Sigstore signatures that images need in the whole cluster.",
    derive = "PartialEq"
)]
pub struct ClusterImagePolicySpec {
    /// The images: `*.domain`, `host[:port][/path]`, or one image.
    #[schemars(length(max = 256))]
    pub scopes: Vec<String>,
    /// What they need.
    pub policy: Policy,
}

/// The signatures that images need in one namespace.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "ImagePolicy",
    namespaced,
    status = "ImagePolicyStatus",
    doc = "The Sigstore signatures that the images of one namespace's pods need.",
    derive = "PartialEq"
)]
pub struct ImagePolicySpec {
    /// The images: `*.domain`, `host[:port][/path]`, or one image. A ClusterImagePolicy's scope wins.
    #[schemars(length(max = 256))]
    pub scopes: Vec<String>,
    /// What they need.
    pub policy: Policy,
}

/// Whether the policy is in effect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ImagePolicyStatus {
    /// `Pending`.
    pub conditions: Vec<Condition>,
}

/// Who must have signed, and for which name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// Who.
    pub root_of_trust: RootOfTrust,
    /// For which name. By default `MatchRepoDigestOrExact`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signed_identity: Option<SignedIdentity>,
}

/// Whose signature counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RootOfTrust {
    /// Which of the other fields is set.
    #[schemars(extend("enum" = ["PublicKey", "FulcioCAWithRekor", "PKI"]))]
    pub policy_type: String,
    /// A key's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_key: Option<PublicKey>,
    /// That of somebody whom Fulcio knows.
    #[serde(rename = "fulcioCAWithRekor", skip_serializing_if = "Option::is_none")]
    pub fulcio: Option<Fulcio>,
    /// That of somebody with a certificate from your own CA.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pki: Option<Pki>,
}

/// A signer's key. Keys and certificates are PEM, in base64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PublicKey {
    /// The key.
    #[schemars(with = "String", extend("format" = "byte"))]
    pub key_data: ByteString,
    /// The key of the Rekor log that must have the signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "byte"))]
    pub rekor_key_data: Option<ByteString>,
}

/// A signer whom Fulcio has given a certificate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fulcio {
    /// Fulcio's CA.
    #[serde(rename = "fulcioCAData")]
    #[schemars(with = "String", extend("format" = "byte"))]
    pub ca_data: ByteString,
    /// The key of the Rekor log that must have the signature.
    #[schemars(with = "String", extend("format" = "byte"))]
    pub rekor_key_data: ByteString,
    /// The signer.
    pub fulcio_subject: FulcioSubject,
}

/// Who has signed in to Fulcio.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FulcioSubject {
    /// The URL of their identity provider.
    pub oidc_issuer: String,
    /// Their address.
    pub signed_email: String,
}

/// A signer with a certificate from a private CA.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pki {
    /// The root CAs.
    #[schemars(with = "String", extend("format" = "byte"))]
    pub ca_roots_data: ByteString,
    /// The CAs below them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "byte"))]
    pub ca_intermediates_data: Option<ByteString>,
    /// The signer.
    pub pki_certificate_subject: PkiSubject,
}

/// Whom a certificate is for. At least one field is set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PkiSubject {
    /// An address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
    /// A host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
}

/// How the name in a signature must fit the image's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SignedIdentity {
    /// The rule.
    #[schemars(extend("enum" = ["MatchRepoDigestOrExact", "MatchRepository", "ExactRepository", "RemapIdentity"]))]
    pub match_policy: String,
    /// For `ExactRepository`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact_repository: Option<ExactRepository>,
    /// For `RemapIdentity`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remap_identity: Option<RemapIdentity>,
}

/// The one repository that signatures name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExactRepository {
    /// As `host[:port]/path`.
    pub repository: String,
}

/// Images that were signed under another name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemapIdentity {
    /// How their names begin.
    pub prefix: String,
    /// How the signed names begin.
    pub signed_prefix: String,
}
