//! The pure half of a provider: how it reads a Machine. The same input gives the same answer.

use std::fmt::Debug;

use millwright_api::Infrastructure;
use millwright_api::machine::Machine;
use millwright_api::validation::FieldError;
use serde_json::{Map, Value};

use crate::{Account, Instance};

/// How many errors [`combine`] keeps, since they all go into one condition.
const MAX_ERRORS: usize = 10;

/// The Secret that an instance boots from, unless its spec names one. The controller keeps it.
pub const DEFAULT_USER_DATA: &str = "worker-user-data-managed";

/// The Secret that an instance may boot from instead of this one. OpenShift's default is the other
/// of the two.
/// <https://github.com/openshift/machine-api-operator/blob/951196122fe4/pkg/webhooks/machine_webhook.go#L168>
pub fn other_user_data(name: &str) -> Option<&'static str> {
    const OPENSHIFTS: &str = "worker-user-data";
    match name {
        DEFAULT_USER_DATA => Some(OPENSHIFTS),
        OPENSHIFTS => Some(DEFAULT_USER_DATA),
        _ => None,
    }
}

/// What a provider spec's defaults depend on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context<'a> {
    /// The cluster's Infrastructure.
    pub infrastructure: Option<&'a Infrastructure>,
    /// Whether a Machine that names no credentials Secret gets the provider's own identity.
    pub ambient_credentials: bool,
}

/// The rules for one kind of `providerSpec.value`, which `validate`, the webhook and the Machine
/// controller share.
///
/// The field of each error is a path from `providerSpec.value`, such as `ami.id`. A MachineSet's
/// template is handed over as the Machine that it would make, which has no name.
pub trait ProviderSpec: Debug + Sync {
    /// The `kind` of the provider specs that these rules are for.
    fn kind(&self) -> &'static str;

    /// Every field that forbids a launch in any cluster. A field that would not be applied is one.
    fn validate(&self, machine: &Machine) -> Vec<FieldError>;

    /// Writes out what the provider would take for the fields that are unset. A value of the wrong
    /// type stays, to be refused.
    fn set_defaults(&self, _value: &mut Value, _context: Context) {}

    /// A valid spec, as changed by one entry of the Machine's list of fallbacks. The result is
    /// validated too. It must keep the account and the user data, and all that `attach` reads.
    fn fallback(&self, _value: &Value, _fields: &Map<String, Value>) -> Result<Value, FieldError> {
        Err(FieldError::invalid("", "this provider has no fallbacks"))
    }

    /// Where the Machine's instance is. It reads no other field than it must, so that a Machine
    /// whose spec is otherwise broken can still be deleted.
    fn account(&self, machine: &Machine, context: Context) -> Result<Account, FieldError>;

    /// The name of the Secret whose key `userData` a valid Machine's instance boots from, if any.
    fn user_data_secret(&self, machine: &Machine) -> Option<String>;

    /// The instance that `status.providerStatus` or else `spec.providerID` names.
    fn instance_id(&self, machine: &Machine) -> Option<String>;

    /// The Machine's `status.providerStatus`, as an object whose fields are set over those that it
    /// has. It holds the ID in the form that [`Self::instance_id`] reads, and `instanceState`.
    fn status(&self, _machine: &Machine, instance: &Instance) -> Value {
        serde_json::json!({"instanceId": instance.id, "instanceState": instance.state.as_str()})
    }

    /// Whether the Machine can be launched in this cluster.
    fn check(&self, machine: &Machine, context: Context) -> Result<(), FieldError> {
        self.account(machine, context)?;
        combine(self.validate(machine))
    }
}

/// The first error, with those that follow it in its message.
pub fn combine(errors: Vec<FieldError>) -> Result<(), FieldError> {
    let append = |mut all: FieldError, next| {
        all.message += &format!("; {next}");
        all
    };
    let combined = errors.into_iter().take(MAX_ERRORS).reduce(append);
    combined.map_or(Ok(()), Err)
}
