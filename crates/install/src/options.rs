//! What the administrator chose, which is stored for the next run, and what the cluster is like.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use millwright_api::keys::NAMESPACE;
use millwright_api::kinds::Kind;
use millwright_provider::Registration;
use millwright_reconcile::ObjectRef;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::MACHINE_NAMESPACE;
use crate::object::named;

const VERSION: u64 = 2;
const KEY: &str = "options.json";

/// The choices of an install.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    /// The image of every part.
    pub image: Option<String>,
    /// A Secret in our namespace with which to pull it.
    pub image_pull_secret: Option<String>,
    /// The name of the machine provider to run, if any.
    pub provider: Option<String>,
    /// Whether that may use its pod's own identity in the cloud.
    pub ambient_credentials: bool,
    /// More namespaces in which the provider may read Machines' Secrets.
    pub machine_namespaces: BTreeSet<String>,
    /// Whether to leave the config server out.
    pub no_config_server: bool,
    /// Whether the config server answers without a token.
    pub allow_anonymous: bool,
    /// The API server's URL as new machines reach it, if the cluster does not publish it.
    pub api_server: Option<String>,
    /// More names and addresses for the config server's certificate.
    pub server_names: BTreeSet<String>,
    /// The kubelet's kubeconfig on each node, if it is in none of the usual places.
    pub kubelet_kubeconfig: Option<String>,
    /// Where agents serve their health and metrics.
    pub agent_status_listen: Option<SocketAddr>,
    /// Whether pods and agents log JSON.
    pub json_logs: bool,
}

/// What is read from the cluster. The default is a usual cluster, for when none is asked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// Whether no Node is of the control plane, as where a cloud runs that.
    pub hidden_control_plane: bool,
    /// Whether pods' first addresses are IPv6.
    pub ipv6: bool,
    /// The API server's URL as new machines reach it.
    pub api_server: Option<String>,
    /// Whether OpenShift's account for new kubelets exists. Its approver accepts no other, and ours
    /// accepts it too.
    pub openshifts_bootstrapper: bool,
    /// On OpenShift, the image that has its release's templates.
    pub templates_image: Option<String>,
}

impl Facts {
    /// The namespace of the account whose tokens the config server hands out.
    pub(crate) fn bootstrap_namespace(&self) -> &'static str {
        if self.openshifts_bootstrapper {
            millwright_api::lease::CONFIGS.namespace
        } else {
            NAMESPACE
        }
    }
}

impl Options {
    /// The image to run.
    pub fn image(&self) -> &str {
        let built_here = concat!("localhost/millwright:", env!("CARGO_PKG_VERSION"));
        self.image.as_deref().unwrap_or(built_here)
    }

    /// The machine provider that is chosen.
    pub fn provider(&self) -> Option<&'static Registration> {
        millwright_provider_registry::by_name(self.provider.as_ref()?)
    }

    pub(crate) fn all_machine_namespaces(&self) -> BTreeSet<&str> {
        let more = self.machine_namespaces.iter().map(String::as_str);
        more.chain([MACHINE_NAMESPACE]).collect()
    }

    /// The ConfigMap in which the options are kept.
    pub fn record_id() -> ObjectRef {
        ObjectRef::named(Kind::ConfigMap, Some(NAMESPACE), "install-options")
    }

    pub(crate) fn record(&self) -> Value {
        let mut stored = json!(self);
        stored["version"] = json!(VERSION);
        let body = json!({"data": {KEY: format!("{stored:#}\n")}});
        named(
            Kind::ConfigMap,
            Some(NAMESPACE),
            &Self::record_id().name,
            body,
        )
    }

    /// Reads that ConfigMap, in the format of this or any earlier release.
    pub fn from_record(record: &Value) -> Result<Self, RecordError> {
        let text = record["data"][KEY].as_str().ok_or(RecordError::NoKey)?;
        let mut stored: Value = serde_json::from_str(text).map_err(RecordError::Malformed)?;
        match stored["version"].as_u64().ok_or(RecordError::NoVersion)? {
            1 => migrate_from_v1(&mut stored).map_err(RecordError::Malformed)?,
            VERSION => {}
            version => return Err(RecordError::NewerVersion(version)),
        }
        let options: Self = serde_json::from_value(stored).map_err(RecordError::Malformed)?;
        match (&options.provider, options.provider()) {
            (Some(name), None) => Err(RecordError::UnknownProvider(name.clone())),
            _ => Ok(options),
        }
    }
}

/// Version 1 had a switch for its only provider.
fn migrate_from_v1(stored: &mut Value) -> serde_json::Result<()> {
    let switch =
        |key: &str| Option::<bool>::deserialize(&stored[key]).map(Option::unwrap_or_default);
    let (aws, ambient) = (switch("aws")?, switch("awsAmbientCredentials")?);
    stored["provider"] = json!(aws.then_some("aws"));
    stored["ambientCredentials"] = json!(ambient);
    Ok(())
}

/// Why the stored options cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    /// The ConfigMap lacks them.
    #[error("it has no key {KEY}")]
    NoKey,
    /// They are not JSON, or a field has the wrong type.
    #[error("{KEY}: {0}")]
    Malformed(serde_json::Error),
    /// They name no format.
    #[error("{KEY} has no version")]
    NoVersion,
    /// A later release wrote them.
    #[error("format version {0} needs a newer millwright")]
    NewerVersion(u64),
    /// They name a provider that this release lacks.
    #[error("the provider {0:?} needs a newer millwright")]
    UnknownProvider(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_gives_its_options_back_or_says_why_not() {
        let options = Options {
            provider: Some("aws".into()),
            agent_status_listen: "[::]:8795".parse().ok(),
            ..Options::default()
        };
        assert_eq!(Options::from_record(&options.record()).unwrap(), options);
        for (text, expected) in [
            (json!(null), "has no key"),
            (json!("{"), "line 1"),
            (json!("[]"), "no version"),
            (json!(r#"{"version": 3}"#), "newer millwright"),
            (
                json!(r#"{"version": 2, "provider": "x"}"#),
                "provider \"x\"",
            ),
            (json!(r#"{"version": 1, "aws": "yes"}"#), "a boolean"),
        ] {
            let error = Options::from_record(&json!({"data": {KEY: text}})).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }

    #[test]
    fn the_switches_of_version_1_become_a_provider() {
        for (switches, provider, ambient) in [
            (
                r#""aws": true, "awsAmbientCredentials": true"#,
                Some("aws"),
                true,
            ),
            (r#""aws": false"#, None, false),
        ] {
            let text = format!(r#"{{"version": 1, {switches}}}"#);
            let options = Options::from_record(&json!({"data": {KEY: text}})).unwrap();
            assert_eq!(options.provider.as_deref(), provider);
            assert_eq!(options.ambient_credentials, ambient);
        }
    }
}
