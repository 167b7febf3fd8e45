//! What a Machine says, worked out once for each of its versions.

use jiff::SignedDuration;
use millwright_api::Infrastructure;
use millwright_api::machine::{Machine, keys};

use crate::cloud::{Account, Dialect, Invalid};
use crate::machine::duration;
use crate::machine::node::provider_id;
use crate::machine::objects::{annotation, labels};
use crate::machine::record::Record;

/// An account, and the namespace that its Secret is in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    pub(super) namespace: String,
    pub(super) account: Account,
}

#[derive(Clone, Debug)]
pub(super) struct Reading {
    pub(super) record: Option<Record>,
    /// The instance that the Machine names.
    pub(super) instance: Option<String>,
    /// The account of the spec, which is not always that of the record.
    pub(super) account: Option<Account>,
    /// The name of the user data Secret, or what forbids a launch.
    pub(super) checked: Result<Option<String>, String>,
    /// The cluster ID to label the Machine with, if it has none.
    pub(super) default_cluster: Option<String>,
    pub(super) secret_timeout: Result<Option<SignedDuration>, String>,
    pub(super) drain_timeout: Result<Option<SignedDuration>, String>,
}

/// A provider's complaint, with the whole path of its field.
pub(super) fn complaint(spec: &str, invalid: &Invalid) -> String {
    let dot = if invalid.field.is_empty() { "" } else { "." };
    let Invalid { field, problem } = invalid;
    format!("{spec}.providerSpec.value{dot}{field}: {problem}")
}

impl Reading {
    /// Nothing, if the Machine is another provider's.
    pub(super) fn of(
        machine: &Machine,
        dialect: &dyn Dialect,
        infrastructure: Option<&Infrastructure>,
    ) -> Option<Self> {
        let kind = machine.spec.provider_spec.kind();
        if annotation(&machine.metadata, keys::PROVIDER).unwrap_or(kind) != dialect.kind() {
            return None;
        }
        let record = Record::of(machine);
        let recorded = record.as_ref().and_then(|it| it.instance.clone());
        let instance = recorded.or_else(|| dialect.instance_id(machine));
        let account = dialect.account(machine, infrastructure);
        let labelled = labels(&machine.metadata)
            .get(keys::CLUSTER)
            .is_some_and(|it| !it.is_empty());
        let default_cluster = infrastructure
            .and_then(|it| it.status.as_ref()?.infrastructure_name.clone())
            .filter(|it| !labelled && !it.is_empty());
        let checked = if kind != dialect.kind() {
            Err(format!(
                "spec.providerSpec.value.kind: must stay {}",
                dialect.kind()
            ))
        } else if !labelled && default_cluster.is_none() {
            Err(format!(
                "metadata.labels[{}]: the cluster ID is missing",
                keys::CLUSTER
            ))
        } else if provider_id(machine).is_some() && instance.is_none() {
            Err("spec.providerID: names no instance of this provider".into())
        } else {
            let checked = account
                .clone()
                .and_then(|_| dialect.check(machine, infrastructure));
            checked.map_err(|it| complaint("spec", &it))
        };
        let timeout = |key| {
            let parsed = annotation(&machine.metadata, key)
                .map(duration::parse)
                .transpose();
            parsed.map_err(|error| format!("metadata.annotations[{key}]: {error}"))
        };
        Some(Self {
            record,
            instance,
            account: account.ok(),
            checked,
            default_cluster,
            secret_timeout: timeout(keys::SECRET_TIMEOUT),
            drain_timeout: timeout(keys::DRAIN_TIMEOUT),
        })
    }

    /// The first field that is wrong.
    pub(super) fn fault(&self) -> Option<&str> {
        let timeouts = [&self.secret_timeout, &self.drain_timeout];
        let timeout = timeouts.into_iter().find_map(|it| it.as_ref().err());
        self.checked.as_ref().err().or(timeout).map(String::as_str)
    }
}
