//! All that the Machine controller knows. Whatever must survive a restart is stored in the API.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use millwright_api::kinds::Kind;
use millwright_api::machine::{Machine, MachineSet};
use millwright_api::{ControllerConfig, Infrastructure};
use millwright_provider::{ClusterSettings, Context, Error, ProviderSpec};
use millwright_reconcile::{
    Backoff, Change, Controller, Outcome, Plan, Reading, Request, RetryTracker, Scope, Store,
    Stores, Watch, WatchEvent, cached, key,
};

use super::call::{Call, CallKey, CloudCall, CloudReply};
use super::cloud_state::CloudState;
use super::objects::{Objects, listed_uids, uid};
use super::parsed::ParsedMachine;
use super::secret::SecretData;
use super::{Settings, drain, fallback, launch, missing_node, retirement, sweep};
use crate::drain::Drains;

/// The ConfigMap with the cloud's certificate authority, where OpenShift's provider reads it:
/// <https://github.com/openshift/machine-api-provider-aws/blob/10718580c265/pkg/client/client.go#L65>
pub(super) const CLOUD_CONFIG: &str = "kube-cloud-config";
pub(super) const CLOUD_CONFIG_NAMESPACE: &str = "openshift-config-managed";

const CALL_BACKOFF: Backoff = Backoff::from_millis(1_000, 60_000).with_jitter();
/// A spec that the cloud refuses is tried again too, since what it names may come to exist.
const INVALID_BACKOFF: Backoff = Backoff::from_millis(30_000, 600_000).with_jitter();

/// The controller for the Machines of one provider.
#[derive(Clone, Debug)]
pub struct MachineController {
    pub(super) provider: &'static dyn ProviderSpec,
    pub(super) settings: Settings,
    pub(super) started: Timestamp,
    /// When a Node was last seen to go.
    pub(super) node_removed: Timestamp,
    /// When the CRD of Machines was deleted, if it was.
    pub(super) crd_deleted: Option<Timestamp>,
    pub(super) objects: Objects,
    pub(super) infrastructures: Store<Infrastructure>,
    pub(super) controller_configs: Store<ControllerSettings>,
    pub(super) cloud_config: Store<core::ConfigMap>,
    pub(super) secrets: Stores<SecretData>,
    kube_system: Store<Metadata>,
    crd: Store<Metadata>,
    /// By key, for the Machines of this provider.
    pub(super) parsed_machines: BTreeMap<String, ParsedMachine>,
    pub(super) drains: Drains,
    pub(super) cloud: CloudState,
    pub(super) retries: RetryTracker,
    pub(super) calls: RetryTracker<CallKey, Error>,
}

/// A ControllerConfig as it is kept.
#[derive(Debug)]
pub(super) struct ControllerSettings {
    metadata: ObjectMeta,
    pub(super) cluster: ClusterSettings,
}

cached!(ControllerSettings, |config| &config.cluster);

impl From<ControllerConfig> for ControllerSettings {
    fn from(config: ControllerConfig) -> Self {
        Self {
            cluster: (&config.spec).into(),
            metadata: config.metadata,
        }
    }
}

/// An object of which only the UID and the time of deletion matter.
#[derive(Debug)]
struct Metadata {
    metadata: ObjectMeta,
}

cached!(Metadata, |object| (
    &object.metadata.uid,
    &object.metadata.deletion_timestamp
));

impl From<ObjectMeta> for Metadata {
    fn from(metadata: ObjectMeta) -> Self {
        Self { metadata }
    }
}

impl MachineController {
    /// A controller that knows nothing yet.
    pub fn new(provider: &'static dyn ProviderSpec, settings: Settings, now: Timestamp) -> Self {
        Self {
            provider,
            settings,
            started: now,
            node_removed: now,
            crd_deleted: None,
            objects: Objects::default(),
            infrastructures: Store::default(),
            controller_configs: Store::default(),
            cloud_config: Store::default(),
            secrets: Stores::default(),
            kube_system: Store::default(),
            crd: Store::default(),
            parsed_machines: BTreeMap::new(),
            drains: Drains::default(),
            cloud: CloudState::default(),
            retries: RetryTracker::default(),
            calls: RetryTracker::default(),
        }
    }

    /// An Infrastructure that cannot be read may name other endpoints, so it stops everything. A
    /// cloud config that cannot be read does not: a call that needs it fails, and says so.
    pub(super) fn is_complete(&self) -> bool {
        self.objects.is_complete()
            && self.infrastructures.is_complete()
            && self
                .infrastructures
                .unreadable()
                .all(|object| object.key != "cluster")
            && self.controller_configs.is_complete()
            && self.crd.is_complete()
            && !self.cluster_uid().is_empty()
            && (self.cloud_config.is_complete() || self.cloud_config.error().is_some())
    }

    /// The UID of the namespace `kube-system`, or nothing until that is known.
    pub(super) fn cluster_uid(&self) -> &str {
        self.kube_system
            .iter()
            .next()
            .map_or("", |namespace| uid(&namespace.metadata))
    }

    pub(super) fn context(&self) -> Context<'_> {
        Context {
            infrastructure: self.infrastructures.get("cluster"),
            ambient_credentials: self.settings.ambient_credentials,
        }
    }

    /// Parses the Machine with this key again, or else all.
    fn parse(&mut self, changed: Option<&str>) {
        let parse = |machine: &Machine| {
            let parsed = ParsedMachine::of(machine, self.provider, self.context())?;
            Some((key(&machine.metadata), parsed))
        };
        let machines = &self.objects.machines;
        if let Some(changed) = changed {
            let parsed = machines.get(changed).and_then(parse);
            self.parsed_machines.remove(changed);
            self.parsed_machines.extend(parsed);
        } else {
            self.parsed_machines = machines.iter().filter_map(parse).collect();
        }
    }
}

impl AsMut<Drains> for MachineController {
    fn as_mut(&mut self) -> &mut Drains {
        &mut self.drains
    }
}

impl Controller for MachineController {
    const NAME: &'static str = "machines";
    type Call = CloudCall;

    fn watches() -> Vec<Watch<Self>> {
        let mut watches = vec![
            Watch::<Self>::new::<Machine, _>(|this| &mut this.objects.machines),
            Watch::<Self>::new::<MachineSet, _>(|this| &mut this.objects.sets).optional(),
            Watch::<Self>::new::<core::Node, _>(|this| &mut this.objects.nodes),
            Watch::<Self>::new::<Infrastructure, _>(|this| &mut this.infrastructures).optional(),
            Watch::<Self>::new::<ControllerConfig, _>(|this| &mut this.controller_configs)
                .optional(),
            Watch::<Self>::new::<core::ConfigMap, _>(|this| &mut this.cloud_config)
                .scope(Scope::named(CLOUD_CONFIG_NAMESPACE, CLOUD_CONFIG))
                .best_effort(),
            Watch::<Self>::metadata::<core::Namespace, _>(|this| &mut this.kube_system)
                .scope(Scope::cluster_named("kube-system")),
            Watch::<Self>::metadata::<CustomResourceDefinition, _>(|this| &mut this.crd)
                .scope(Scope::cluster_named("machines.machine.openshift.io")),
            Watch::<Self>::on_demand::<core::Secret, _>(|this| &mut this.secrets).best_effort(),
        ];
        watches.extend(Drains::watches());
        watches
    }

    fn retries(&mut self) -> &mut RetryTracker {
        &mut self.retries
    }

    fn observe(&mut self, change: &Change, now: Timestamp) -> bool {
        self.drains
            .observe(change, &self.objects.nodes, drain::is_cordoned_for_good);
        match change.kind {
            _ if !change.matters => {}
            Kind::Machine => self.parse(change.key()),
            Kind::Node if matches!(change.event, WatchEvent::Removed(_)) => self.node_removed = now,
            Kind::CustomResourceDefinition => {
                if let Some(crd) = self.crd.iter().next() {
                    self.crd_deleted = crd.metadata.deletion_timestamp.as_ref().map(|time| time.0);
                }
            }
            Kind::Infrastructure => {
                self.parse(None);
                self.cloud.attached.clear();
                self.calls.retry_now(now);
            }
            Kind::ControllerConfig | Kind::ConfigMap | Kind::Secret => self.calls.retry_now(now),
            _ => {}
        }
        change.matters
    }

    fn plan(&mut self, now: Timestamp) -> Plan<CloudCall> {
        self.calls.expire(now);
        super::plan(self, now)
    }

    fn begin(&mut self, request: &Request, _: Timestamp) {
        if launch::is_record(request) {
            let parsed = self.parsed_machines.get(&request.object.key());
            let is_first = parsed.is_some_and(|parsed| parsed.record.is_none());
            self.cloud
                .recording
                .insert(request.object.uid.clone(), is_first);
        }
    }

    fn record(&mut self, request: &Request, outcome: &Outcome, began: Timestamp, _: Timestamp) {
        self.drains.record(request, outcome);
        let (object, cloud) = (&request.object, &mut self.cloud);
        match outcome {
            _ if launch::is_record(request) => {
                cloud.recorded(&object.uid, outcome.is_success(), began)
            }
            Outcome::List(items) if object.kind == Kind::Machine => {
                cloud.listed_machines = Some((began, listed_uids(items)))
            }
            Outcome::List(items) if object.kind == Kind::Node => {
                cloud.listed_nodes = Some((began, listed_uids(items)))
            }
            _ if missing_node::is_proof(request, outcome) => {
                cloud.deleted_nodes.insert(object.uid.clone());
            }
            _ => {}
        }
    }

    fn begin_call(&mut self, CloudCall { call, .. }: &CloudCall, now: Timestamp) {
        self.calls.begin(call.key(), now);
        self.cloud.begin(call);
    }

    fn record_call(
        &mut self,
        made: &CloudCall,
        reply: CloudReply,
        now: Timestamp,
    ) -> Option<String> {
        let call = &made.call;
        let began = self.calls.in_flight_since(&call.key()).unwrap_or(now);
        let new_error = match (call, &reply) {
            (_, Ok(_)) => {
                self.calls.succeed(&call.key());
                None
            }
            // It is the choice that backs off, and the Machine goes on to its next.
            (Call::Launch(location, launch), Err(error)) if fallback::moves_on(launch, error) => {
                self.calls.succeed(&call.key());
                let is_new = self.cloud.refusals.insert(location, launch, error, now);
                is_new.then(|| format!("cannot {made}: {error}"))
            }
            (_, Err(error)) => {
                let backoff = match error {
                    _ if matches!(call, Call::Retirements(_)) => retirement::BACKOFF,
                    Error::Invalid(_) => INVALID_BACKOFF,
                    Error::Transient(..) => CALL_BACKOFF,
                };
                self.calls
                    .fail(call.key(), error.clone(), backoff, now)
                    .then(|| format!("cannot {made}: {error}"))
            }
        };
        self.cloud.record(call, reply, began, now);
        if let Call::List(location, ..) = call {
            sweep::update_strays(self, location, now);
        }
        new_error
    }

    fn gauges(&self, _: Timestamp) -> Vec<Reading> {
        sweep::gauges(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_that_cannot_read_the_cluster_uid_is_not_ready() {
        let mut watches = MachineController::watches().into_iter();
        let namespace = watches.find(|watch| watch.declaration.kind == Kind::Namespace);
        assert!(!namespace.unwrap().declaration.is_best_effort);
    }
}
