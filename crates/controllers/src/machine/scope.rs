//! One Machine during a reconcile: as it is, and as it is to be stored.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use millwright_api::machine::{Machine, MachineStatus, keys};
use millwright_api::validation::is_label_value;
use millwright_provider::{Error, Instance, Reason};
use millwright_reconcile::ObjectRef;

use super::call::{CallKey, Location};
use super::conditions::{
    ConditionsBuilder, INSTANCE_EXISTS, VALID, WAITING, describe_errors, summary,
};
use super::objects::{annotate, namespace, uid, update};
use super::observation::InstanceObservation;
use super::parsed::ParsedMachine;
use super::reconcile::Reconcile;
use super::secret::Secret;

pub(super) const INSTANCE_MISSING: &str = "InstanceMissing";
pub(super) const FAILED: &str = "Failed";

pub(super) struct MachineScope<'a> {
    pub(super) machine: &'a Machine,
    pub(super) parsed: &'a ParsedMachine,
    pub(super) uid: &'a str,
    /// Where its instance is, or is to be.
    pub(super) location: Option<Location>,
    /// The ID of its instance, by whatever means it is known.
    pub(super) instance: Option<String>,
    /// The metadata and spec to be stored.
    pub(super) next: Machine,
    pub(super) status: MachineStatus,
    pub(super) conditions: ConditionsBuilder,
}

impl<'a> MachineScope<'a> {
    pub(super) fn new(
        machine: &'a Machine,
        parsed: &'a ParsedMachine,
        reconcile: &mut Reconcile<'a>,
    ) -> Self {
        let (cloud, uid) = (&reconcile.controller.cloud, uid(&machine.metadata));
        let location = locate(namespace(&machine.metadata), parsed, reconcile);
        let launched = || cloud.attempts.get(uid)?.instance.as_ref();
        let found = || cloud.lists.get(location.as_ref()?)?.launched_for(uid);
        let unrecorded = || {
            launched()
                .or_else(found)
                .map(|instance| instance.id.clone())
        };
        let status = machine.status.clone().unwrap_or_default();
        let object = ObjectRef::of(machine);
        let mut conditions =
            ConditionsBuilder::new(object, &status.conditions, reconcile.builder.now);
        conditions.clear(WAITING);
        conditions.validity(VALID, parsed.errors());
        let hooks = &machine.spec.lifecycle_hooks;
        for (type_, hooks) in [
            ("Drainable", &hooks.pre_drain),
            ("Terminable", &hooks.pre_terminate),
        ] {
            let reason = if hooks.is_empty() { "" } else { "HookPresent" };
            let names = hooks
                .iter()
                .map(|hook| format!("hook {} of {}", hook.name, hook.owner));
            conditions.set(type_, hooks.is_empty(), reason, &summary(names));
        }
        Self {
            machine,
            parsed,
            uid,
            instance: parsed.instance.clone().or_else(unrecorded),
            location,
            next: machine.clone(),
            status,
            conditions,
        }
    }

    /// Makes the Machine ours, before anything else is done for it.
    pub(super) fn claim(&mut self, reconcile: &Reconcile) {
        // Until the claim is stored, the other process would put its own wait back at once.
        self.conditions.keep(WAITING);
        let meta = &mut self.next.metadata;
        meta.finalizers
            .get_or_insert_default()
            .push(keys::FINALIZER.into());
        annotate(meta, keys::PROVIDER, reconcile.controller.provider.kind());
    }

    /// Copies what the cloud says of the instance.
    pub(super) fn copy_instance(&mut self, observed: &InstanceObservation, reconcile: &Reconcile) {
        if let Some(cluster) = &self.parsed.default_cluster {
            self.label(keys::CLUSTER, cluster);
        }
        let cloud = &reconcile.controller.cloud;
        let replied = cloud
            .attempts
            .get(self.uid)
            .and_then(|attempt| attempt.instance.as_ref());
        let mut record = self.parsed.record.clone();
        match (observed, replied) {
            (InstanceObservation::Present(instance), _) => {
                self.describe(instance, reconcile);
                self.status.addresses.clone_from(&instance.addresses);
                self.conditions.set(INSTANCE_EXISTS, true, "", "");
                record.iter_mut().for_each(|record| record.seen = true);
            }
            (InstanceObservation::Unknown | InstanceObservation::NotYetVisible, Some(instance))
                if record.as_ref().is_some_and(|record| !record.seen) =>
            {
                self.describe(instance, reconcile);
            }
            _ => {}
        }
        if let Some(mut record) = record {
            record.instance.clone_from(&self.instance);
            // A time to come is from an earlier leader, whose clock was ahead.
            record.last_attempt = record.last_attempt.min(reconcile.builder.now);
            annotate(&mut self.next.metadata, keys::LAUNCH, record.text());
        }
    }

    fn describe(&mut self, instance: &Instance, reconcile: &Reconcile) {
        let region = self
            .location
            .as_ref()
            .map(|location| location.account.region.clone());
        for (key, value) in [
            (keys::INSTANCE_TYPE, &instance.instance_type),
            (keys::REGION, &region.unwrap_or_default()),
            (keys::ZONE, &instance.zone),
        ] {
            if !value.is_empty() && is_label_value(value) {
                self.label(key, value);
            }
        }
        if instance.interruptible {
            self.label(keys::INTERRUPTIBLE, "");
            let for_node = &mut self.next.spec.metadata.labels;
            for_node.insert(keys::INTERRUPTIBLE.into(), String::new());
        }
        annotate(
            &mut self.next.metadata,
            keys::INSTANCE_STATE,
            instance.state.as_str(),
        );
        if !instance.provider_id.is_empty() {
            self.next.spec.provider_id = Some(instance.provider_id.clone());
        }
        if self.status.provider_status.is_null() && self.parsed.record.is_some() {
            self.conditions.event(
                false,
                "Create",
                &format!("launched instance {}", instance.id),
            );
        }
        let status = reconcile.controller.provider.status(self.machine, instance);
        for (key, value) in status
            .as_object()
            .into_iter()
            .flatten()
            .filter(|field| !field.1.is_null())
        {
            self.status.provider_status[key] = value.clone();
        }
    }

    fn label(&mut self, key: &str, value: &str) {
        let labels = self.next.metadata.labels.get_or_insert_default();
        labels.insert(key.into(), value.into());
    }

    pub(super) fn set_phase(&mut self, phase: &str) {
        self.status.phase = phase.into();
        (self.status.error_reason, self.status.error_message) = (None, None);
    }

    /// `event` is the reason of the Event, if no condition has one for this.
    pub(super) fn fail(&mut self, reason: Option<&str>, event: Option<&str>, message: &str) {
        if let Some(event) = event.filter(|_| self.status.phase != FAILED) {
            self.conditions.event(true, event, message);
        }
        self.status.phase = FAILED.into();
        self.status.error_reason = reason.map(Into::into);
        self.status.error_message = Some(message.into());
    }

    /// Shows an error of the cloud as a wait.
    pub(super) fn warn_of_error(&mut self, event: &str, doing: &str, error: &Error) {
        let (reason, message) = refusal(doing, error);
        self.conditions.warn(reason, event, &message);
    }

    /// The reason and the message for why the cloud cannot be asked for the instance, if it cannot.
    pub(super) fn cloud_error(&self, reconcile: &mut Reconcile) -> Option<(&'static str, String)> {
        let Some(location) = &self.location else {
            let error = describe_errors(self.parsed.errors());
            return Some((
                "InvalidConfiguration",
                format!("cannot reach the cloud: {error}"),
            ));
        };
        if let Some(name) = &location.account.credentials
            && let Some((reason, problem)) =
                reconcile.secret(&location.namespace, name).problem(None)
        {
            let message = format!("credentials Secret {}/{name} {problem}", location.namespace);
            return Some((reason, message));
        }
        let failure = reconcile
            .controller
            .calls
            .failure(&CallKey::List(location.clone()));
        failure.map(|failure| refusal("list the instances", &failure.error))
    }

    /// Shows why the cloud cannot be asked for the instance, if it cannot. Returns whether so.
    pub(super) fn report_cloud_error(&mut self, event: &str, reconcile: &mut Reconcile) -> bool {
        self.cloud_error(reconcile)
            .inspect(|(reason, message)| self.conditions.warn(reason, event, message))
            .is_some()
    }

    /// Whether the metadata and spec are as they should be.
    pub(super) fn is_stored(&self) -> bool {
        (&self.next.metadata, &self.next.spec) == (&self.machine.metadata, &self.machine.spec)
    }

    pub(super) fn update(mut self, reconcile: &mut Reconcile) {
        if self.status.phase != self.machine.phase() {
            self.status.last_updated = Some(Time(reconcile.builder.now));
        }
        let (conditions, events) = self.conditions.finish();
        self.next.status = Some(MachineStatus {
            conditions,
            ..self.status
        });
        update(self.machine, &self.next, events, &mut reconcile.builder);
    }
}

/// The reason and the message for an error of the cloud.
fn refusal(doing: &str, error: &Error) -> (&'static str, String) {
    let reason = match error {
        Error::Invalid(_) => "InvalidConfiguration",
        Error::Transient(Reason::Capacity, _) => "InsufficientCapacity",
        Error::Transient(Reason::Quota, _) => "QuotaExceeded",
        Error::Transient(Reason::Throttled, _) => "Throttled",
        Error::Transient(Reason::Credentials, _) => "CredentialsRefused",
        Error::Transient(Reason::TokenSpent, _) => "LaunchUnconfirmed",
        Error::Transient(Reason::NoAnswer, _) => "CloudError",
    };
    (reason, format!("cannot {doing}: {error}"))
}

/// An instance is sought where it was launched. Only if that Secret is gone does the spec's serve.
fn locate(namespace: &str, parsed: &ParsedMachine, reconcile: &mut Reconcile) -> Option<Location> {
    let recorded = parsed.record.as_ref().map(|record| &record.account);
    let mut account = recorded.or(parsed.account.as_ref())?.clone();
    if let Some((name, spec)) = account.credentials.as_ref().zip(parsed.account.as_ref())
        && reconcile.secret(namespace, name) == Secret::Absent
        && spec.credentials.is_some()
    {
        account.credentials.clone_from(&spec.credentials);
    }
    Some(Location {
        namespace: namespace.into(),
        account,
    })
}
