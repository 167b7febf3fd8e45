//! What a Machine says, worked out once for each of its versions.

use jiff::SignedDuration;

use millwright_api::machine::{Machine, keys};
use millwright_api::validation::FieldError;
use millwright_provider::{Account, Choice, Context, ProviderSpec, choices};

use super::launch_record::LaunchRecord;
use super::node::provider_id;
use super::objects::{annotation, labels};

#[derive(Clone, Debug)]
pub(super) struct ParsedMachine {
    pub(super) record: Option<LaunchRecord>,
    /// The instance that the Machine names.
    pub(super) instance: Option<String>,
    /// The account of the spec, which is not always that of the record.
    pub(super) account: Option<Account>,
    /// The name of the user data Secret, or what the provider refuses.
    pub(super) checked: Result<Option<String>, FieldError>,
    /// Its own spec and its fallbacks, if it has a list of those and no instance.
    pub(super) choices: Vec<Choice>,
    has_bad_fallbacks: bool,
    /// The cluster ID to label the Machine with, if it has none.
    pub(super) default_cluster: Option<String>,
    pub(super) secret_timeout: Option<SignedDuration>,
    pub(super) drain_timeout: Option<SignedDuration>,
    /// The fields that are wrong, outside the provider spec.
    errors: Vec<FieldError>,
}

/// A provider's error, with the whole path of its field.
pub(super) fn in_provider_spec(spec: &str, error: &FieldError) -> FieldError {
    let dot = if error.field.is_empty() { "" } else { "." };
    FieldError {
        field: format!("{spec}.providerSpec.value{dot}{}", error.field),
        ..error.clone()
    }
}

impl ParsedMachine {
    /// Nothing, if the Machine is another provider's.
    pub(super) fn of(
        machine: &Machine,
        provider: &dyn ProviderSpec,
        context: Context,
    ) -> Option<Self> {
        let kind = machine.spec.provider_spec.kind();
        if annotation(&machine.metadata, keys::PROVIDER).unwrap_or(kind) != provider.kind() {
            return None;
        }
        let record = LaunchRecord::of(machine);
        let recorded = record.as_ref().and_then(|record| record.instance.clone());
        let instance = recorded.or_else(|| provider.instance_id(machine));
        let account = provider.account(machine, context);
        let labelled = labels(&machine.metadata)
            .get(keys::CLUSTER)
            .is_some_and(|label| !label.is_empty());
        let default_cluster = context
            .infrastructure
            .and_then(|infrastructure| infrastructure.status.as_ref()?.infrastructure_name.clone())
            .filter(|name| !labelled && !name.is_empty());
        let checked = if kind != provider.kind() {
            let message = format!("must stay {}", provider.kind());
            Err(FieldError::invalid("spec.providerSpec.value.kind", message))
        } else if !labelled && default_cluster.is_none() {
            let field = format!("metadata.labels[{}]", keys::CLUSTER);
            Err(FieldError::new(
                "missing",
                field,
                "the cluster ID is missing",
            ))
        } else if provider_id(machine).is_some() && instance.is_none() {
            Err(FieldError::invalid(
                "spec.providerID",
                "names no instance of this provider",
            ))
        } else {
            let checked = provider
                .check(machine, context)
                .map(|()| provider.user_data_secret(machine));
            checked.map_err(|error| in_provider_spec("spec", &error))
        };
        let choices = checked.is_ok().then(|| choices(provider, machine));
        let mut errors = machine.validate().err().unwrap_or_default();
        let choices = choices.transpose().map_err(|error| errors.push(error));
        Some(Self {
            record,
            has_bad_fallbacks: choices.is_err(),
            choices: (choices.ok().flatten())
                .filter(|_| instance.is_none())
                .unwrap_or_default(),
            instance,
            account: account.ok(),
            checked,
            default_cluster,
            secret_timeout: machine.timeout(keys::SECRET_TIMEOUT).ok().flatten(),
            drain_timeout: machine.timeout(keys::DRAIN_TIMEOUT).ok().flatten(),
            errors,
        })
    }

    /// What the provider refuses, or else the other fields that are wrong.
    pub(super) fn errors(&self) -> &[FieldError] {
        self.checked
            .as_ref()
            .err()
            .map_or(&self.errors, std::slice::from_ref)
    }

    /// The name of the user data Secret, or what forbids a launch. Any error in the spec does: a Node
    /// that lacks its taint would take the wrong pods.
    pub(super) fn user_data(&self) -> Result<Option<String>, &[FieldError]> {
        let is_spec_valid = !self.has_bad_fallbacks
            && !self
                .errors
                .iter()
                .any(|error| error.field.starts_with("spec."));
        let name = self.checked.as_ref().ok().filter(|_| is_spec_valid);
        name.cloned().ok_or_else(|| self.errors())
    }
}
