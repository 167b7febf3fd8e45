//! How a Machine on AWS is read and its `providerStatus` is written, and how the provider is
//! installed. Nothing here calls AWS.

use millwright_api::lease::Work;
use millwright_api::machine::Machine;
use millwright_api::{Condition, Infrastructure};
use millwright_provider::{
    Account, Context, DEFAULT_USER_DATA, FieldError, Instance, ProviderSpec, Registration,
};
use serde_json::{Map, Value, json};

use crate::decode::{field, is_unset};
use crate::{DEFAULT_INSTANCE_TYPE, KIND, Spec, Tenancy};

/// The Secret with the credentials, unless the spec names one or the provider has its own.
const DEFAULT_CREDENTIALS: &str = "aws-cloud-credentials";
const REGION: &str = "placement.region";
const CREDENTIALS: &str = "credentialsSecret.name";
const USER_DATA: &str = "userDataSecret.name";
/// The condition that OpenShift's provider sets:
/// <https://github.com/openshift/machine-api-provider-aws/blob/10718580c265/pkg/actuators/machine/utils.go#L400>
const CREATION: &str = "MachineCreation";

/// The provider's row in the registry.
pub static REGISTRATION: Registration = Registration {
    name: "aws",
    spec: &Aws,
    binary: "millwright-aws",
    runs_in_pods: true,
    work: Work {
        name: "aws",
        objects: "EC2 instances",
        namespace: "openshift-machine-api",
        leases: &["cluster-api-provider-aws-leader"],
    },
    extra_rules: &[],
    // Otherwise a Machine's Secret could borrow the node's identity, with `credential_source`.
    env_without_ambient_credentials: &[("AWS_EC2_METADATA_DISABLED", "true")],
    termination_handler: Some(&[
        "termination-handler",
        "--metadata-endpoint=http://169.254.169.254",
    ]),
};

/// The rules for `AWSMachineProviderConfig`.
#[derive(Debug)]
pub struct Aws;

impl ProviderSpec for Aws {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn validate(&self, machine: &Machine) -> Vec<FieldError> {
        let (spec, mut errors) = match Spec::decode(&machine.spec.provider_spec.value) {
            Ok(decoded) => decoded,
            Err(error) => return vec![error],
        };
        errors.extend(spec.placement.region.as_deref().and_then(region_error));
        if spec.placement.tenancy == Some(Tenancy::Host) && machine.is_control_plane() {
            let message = "cannot be host for a machine of the control plane";
            errors.push(FieldError::invalid("placement.tenancy", message));
        }
        errors
    }

    fn set_defaults(&self, value: &mut Value, context: Context) {
        for (path, default) in [
            ("instanceType", Some(DEFAULT_INSTANCE_TYPE)),
            (REGION, cluster_region(context.infrastructure)),
            (USER_DATA, Some(DEFAULT_USER_DATA)),
            (CREDENTIALS, default_credentials(context)),
        ] {
            let Some(default) = default else { continue };
            let field = path.split('.').try_fold(&mut *value, |parent, name| {
                (parent.is_object() || parent.is_null()).then(|| &mut parent[name])
            });
            if let Some(field) = field.filter(|field| is_unset(field)) {
                *field = default.into();
            }
        }
    }

    fn fallback(&self, value: &Value, fields: &Map<String, Value>) -> Result<Value, FieldError> {
        crate::fallback::apply(value, fields)
    }

    fn account(&self, machine: &Machine, context: Context) -> Result<Account, FieldError> {
        let value = &machine.spec.provider_spec.value;
        let named: Option<String> = field(value, CREDENTIALS)?;
        Ok(Account {
            region: region(value, context.infrastructure)?,
            credentials: named.or_else(|| default_credentials(context).map(Into::into)),
        })
    }

    fn user_data_secret(&self, machine: &Machine) -> Option<String> {
        let named: Option<String> = field(&machine.spec.provider_spec.value, USER_DATA).ok()?;
        named.or_else(|| Some(DEFAULT_USER_DATA.into()))
    }

    fn instance_id(&self, machine: &Machine) -> Option<String> {
        let recorded = machine
            .status
            .as_ref()
            .and_then(|status| status.provider_status["instanceId"].as_str());
        let given = machine
            .spec
            .provider_id
            .as_deref()
            .and_then(|id| id.strip_prefix("aws://")?.rsplit('/').next());
        [recorded, given]
            .into_iter()
            .flatten()
            .find(|id| is_instance_id(id))
            .map(String::from)
    }

    fn status(&self, machine: &Machine, instance: &Instance) -> Value {
        let stored = machine
            .status
            .as_ref()
            .and_then(|status| status.provider_status["conditions"].as_array());
        let mut conditions = stored.cloned().unwrap_or_default();
        if !conditions
            .iter()
            .any(|condition| condition["type"] == CREATION && condition["status"] == "True")
        {
            let mut created = Vec::new();
            Condition::new(
                CREATION,
                true,
                "MachineCreationSucceeded",
                "The instance was launched",
            )
            .set_in(&mut created, instance.launched);
            conditions.retain(|condition| condition["type"] != CREATION);
            conditions.extend(created.iter().map(|condition| json!(condition)));
        }
        json!({"instanceId": instance.id, "instanceState": instance.state.as_str(), "conditions": conditions})
    }
}

fn default_credentials(context: Context) -> Option<&'static str> {
    (!context.ambient_credentials).then_some(DEFAULT_CREDENTIALS)
}

/// The region of a providerSpec, or else the cluster's.
fn region(value: &Value, infrastructure: Option<&Infrastructure>) -> Result<String, FieldError> {
    let named: Option<String> = field(value, REGION)?;
    let missing =
        || FieldError::invalid(REGION, "is needed, since no Infrastructure names a region");
    let region = named.as_deref().or(cluster_region(infrastructure));
    let region = region.ok_or_else(missing)?;
    region_error(region).map_or_else(|| Ok(region.into()), Err)
}

fn cluster_region(infrastructure: Option<&Infrastructure>) -> Option<&str> {
    let region = infrastructure?.status.as_ref()?.aws()?.region.as_deref();
    region.filter(|region| !region.is_empty())
}

/// A region becomes part of a host name.
fn region_error(region: &str) -> Option<FieldError> {
    let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    let message = || format!("{region:?} is not a region, such as us-east-1");
    (!region.bytes().all(is_plain)).then(|| FieldError::invalid(REGION, message()))
}

/// IDs are asked for in batches, which one Machine's malformed ID must not spoil.
fn is_instance_id(id: &str) -> bool {
    id.strip_prefix("i-").is_some_and(|suffix| {
        (1..=64).contains(&suffix.len()) && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(body: Value) -> Machine {
        let mut whole = json!({"metadata": {}, "spec": {}});
        whole
            .as_object_mut()
            .unwrap()
            .extend(body.as_object().unwrap().clone());
        serde_json::from_value(whole).unwrap()
    }

    fn with_spec(value: Value) -> Machine {
        machine(json!({"spec": {"providerSpec": {"value": value}}}))
    }

    #[test]
    fn the_account_has_defaults_and_outlasts_a_broken_spec() {
        let status = json!({"platformStatus": {"aws": {"region": "eu-west-1"}}});
        let infrastructure =
            serde_json::from_value(json!({"metadata": {}, "spec": {}, "status": status})).unwrap();
        let named = json!({"ami": 7, "placement": {"region": "us-east-2", "tenancy": []}, "credentialsSecret": {"name": "mine"}});
        for (value, ambient, region, secret) in [
            (json!({}), false, "eu-west-1", Some("aws-cloud-credentials")),
            (
                json!({"credentialsSecret": {"name": ""}}),
                true,
                "eu-west-1",
                None,
            ),
            (named, true, "us-east-2", Some("mine")),
        ] {
            let context = Context {
                infrastructure: Some(&infrastructure),
                ambient_credentials: ambient,
            };
            let account = Aws.account(&with_spec(value), context).unwrap();
            assert_eq!(
                (&*account.region, account.credentials.as_deref()),
                (region, secret)
            );
        }
    }

    #[test]
    fn an_account_is_never_guessed() {
        for (value, field) in [
            (json!({}), "placement.region"),
            (
                json!({"placement": {"region": "us-east-1.example/"}}),
                "placement.region",
            ),
            (
                json!({"placement": {"region": "us-east-1"}, "credentialsSecret": "mine"}),
                "credentialsSecret",
            ),
        ] {
            assert_eq!(
                Aws.account(&with_spec(value), Context::default())
                    .unwrap_err()
                    .field,
                field
            );
        }
    }

    #[test]
    fn only_a_worker_may_have_a_host_of_its_own() {
        let mut subject = with_spec(
            json!({"ami": {"id": "ami-1"}, "placement": {"region": "r", "tenancy": "host"}}),
        );
        assert_eq!(Aws.check(&subject, Context::default()), Ok(()));
        assert_eq!(
            Aws.user_data_secret(&subject).unwrap(),
            "worker-user-data-managed"
        );
        subject.metadata.labels =
            Some([(millwright_api::machine::keys::ROLE.into(), "master".into())].into());
        assert_eq!(
            Aws.check(&subject, Context::default()).unwrap_err().field,
            "placement.tenancy"
        );
    }

    #[test]
    fn the_status_names_the_instance_before_the_provider_id_does() {
        for (recorded, given, id) in [
            ("i-1", "aws:///us-east-1a/i-2", Some("i-1")),
            ("", "aws:///us-east-1a/i-2", Some("i-2")),
            ("", "aws:////i-2", Some("i-2")),
            ("i-*", "gce://project/i-2", None),
        ] {
            let subject = machine(
                json!({"spec": {"providerID": given}, "status": {"providerStatus": {"instanceId": recorded}}}),
            );
            assert_eq!(Aws.instance_id(&subject).as_deref(), id);
        }
    }

    #[test]
    fn a_creation_that_is_on_record_is_not_rewritten() {
        let status = |conditions: &Value| {
            let subject =
                machine(json!({"status": {"providerStatus": {"conditions": conditions}}}));
            Aws.status(&subject, &Instance::default())["conditions"].clone()
        };
        let theirs =
            json!([{"type": CREATION, "status": "True", "lastProbeTime": "2021-08-03T09:23:22Z"}]);
        assert_eq!(status(&theirs), theirs);
        let mended = status(&json!([{"type": CREATION, "status": "False"}]));
        assert_eq!(
            (&mended[0]["status"], &mended[1]),
            (&json!("True"), &Value::Null)
        );
    }
}
