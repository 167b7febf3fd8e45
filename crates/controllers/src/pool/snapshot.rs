//! All that the pool controller knows: what it has watched, and how its own requests went.
//!
//! Losing it costs nothing but time. Whatever must survive a restart is stored in the API.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use millwright_api::kinds::Kind;
use millwright_api::pinned_images::PinnedImageSet;
use millwright_api::rollout_policy::RolloutPolicy;
use millwright_api::{
    Infrastructure, MachineConfig, MachineConfigPool, MachineConfiguration, keys,
};
use millwright_generate::Dependencies;
use millwright_reconcile::{
    Cached, Change, Controller, Outcome, Plan, Reading, Request, RequestError, RetryTracker, Scope,
    Store, Watch, WatchEvent,
};
use millwright_render::Release;
use serde_json::Value;

use super::authors::Commits;
use super::checks::{self, Checks};
use super::departures::Departures;
use super::drain::{is_emptying, lacks_a_clock};
use super::gates::{Gates, PrometheusQuery};
use super::inputs::Inputs;
use super::records::{self, PoolRecords, Records};
use super::retention;
use crate::drain::Drains;
use crate::settings::Gate;
use crate::{Config, Node};

/// What an administrator can tune.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How long a pool's inputs must be still before they are rendered.
    pub settle: SignedDuration,
    /// Whether an absent `master` or `worker` is created as [`MachineConfigPool::for_every_node`].
    pub every_node: bool,
    /// Whether the [records](PoolRecords) of the pools are stored, and not only kept in memory.
    pub stores_records: bool,
    /// How often the nodes' Leases are listed for their agents' checks, if they are.
    pub lease_period: Option<SignedDuration>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            settle: SignedDuration::from_secs(2),
            every_node: false,
            stores_records: true,
            lease_period: Some(SignedDuration::from_mins(5)),
        }
    }
}

/// The pool controller, which is the cluster as it sees it.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub(super) settings: Settings,
    pub(super) pools: Store<MachineConfigPool>,
    pub(super) configs: Store<Config>,
    pub(super) nodes: Store<Node>,
    pub(super) infrastructures: Store<Infrastructure>,
    pub(super) policies: Store<RolloutPolicy>,
    pub(super) configurations: Store<MachineConfiguration>,
    pub(super) pinned_sets: Store<PinnedImageSet>,
    pub(super) daemon_sets: Store<super::DaemonSet>,
    /// The rendered configs that exist, and those in use that did, to restore them from.
    pub(super) rendered: BTreeMap<String, Config>,
    pub(super) gate: Option<Gate>,
    pub(super) release: Release,
    pub(super) dependencies: Option<Dependencies>,
    /// By kind, the UID of its CRD.
    pub(super) crds: Option<BTreeMap<String, String>>,
    pub(super) records: Records,
    /// By pool that does not decode, the version in which we have said so.
    pub(super) flagged: BTreeMap<String, String>,
    /// By pool.
    pub(super) inputs: BTreeMap<String, Inputs>,
    pub(super) drains: Drains,
    pub(super) gates: Gates,
    /// By node, when we put it back in service, until its agent reports or that time is stored.
    pub(super) released: BTreeMap<String, Timestamp>,
    /// By pool, when we last wrote its status.
    pub(super) reported: BTreeMap<String, Timestamp>,
    /// By node. The budget and the quorum count such a write as made.
    pub(super) disrupting: BTreeMap<String, Disrupting>,
    pub(super) departures: Departures,
    pub(super) checks: Checks,
    pub(super) commits: Commits,
    pub(super) retries: RetryTracker,
}

/// A write that takes a node a step out of service, and that may or may not have been made.
#[derive(Clone, Debug)]
pub(super) struct Disrupting {
    /// The desiredConfig that it sets, if it sets one.
    pub(super) desired: Option<String>,
    /// The version of the Node that it is for. Any later one shows what became of it.
    version: String,
    /// Whether it has ended with no answer. If not, it is in flight.
    pub(super) is_unanswered: bool,
}

impl AsMut<Drains> for Snapshot {
    fn as_mut(&mut self) -> &mut Drains {
        &mut self.drains
    }
}

impl Controller for Snapshot {
    const NAME: &'static str = "pools";
    type Call = PrometheusQuery;

    fn watches() -> Vec<Watch<Self>> {
        type Of = Watch<Snapshot>;
        let mut watches = vec![
            Of::new::<core::ConfigMap, _>(|this| &mut this.records.stored)
                .scope(Scope::named(PoolRecords::NAMESPACE, PoolRecords::NAME))
                .when(|this| this.settings.stores_records),
            Of::new::<MachineConfigPool, _>(|this| &mut this.pools).urgent(),
            Of::new::<MachineConfig, _>(|this| &mut this.configs).urgent(),
            Of::new::<core::Node, _>(|this| &mut this.nodes),
            Of::new::<RolloutPolicy, _>(|this| &mut this.policies)
                .optional()
                .urgent(),
            Of::new::<MachineConfiguration, _>(|this| &mut this.configurations).optional(),
            Of::new::<Infrastructure, _>(|this| &mut this.infrastructures).optional(),
            Of::new::<PinnedImageSet, _>(|this| &mut this.pinned_sets).optional(),
            Of::metadata::<k8s_openapi::api::apps::v1::DaemonSet, _>(|this| &mut this.daemon_sets)
                .best_effort(),
            Of::on_demand::<Lease, _>(|this| &mut this.checks.listing)
                .within([checks::scope()])
                .best_effort(),
            // The administrator grants these, by namespace.
            Of::on_demand::<CronJob, _>(|this| &mut this.gates.cron_jobs)
                .within([])
                .best_effort(),
            Of::on_demand::<Job, _>(|this| &mut this.gates.jobs)
                .within([])
                .best_effort(),
        ];
        watches.extend(Drains::watches());
        watches
    }

    fn retries(&mut self) -> &mut RetryTracker {
        &mut self.retries
    }

    fn observe(&mut self, change: &Change, now: Timestamp) -> bool {
        self.drains.observe(change, &self.nodes, is_emptying);
        let mut matters = change.matters;
        let bears_on_records = match change.kind {
            Kind::MachineConfigPool | Kind::MachineConfig => {
                matters = matters && self.refresh_inputs(now);
                change.kind == Kind::MachineConfigPool
            }
            Kind::ConfigMap => {
                self.records.load();
                true
            }
            Kind::Node => {
                self.prune_released(change.key());
                self.departures.observe(change.key(), &self.nodes, now);
                self.disrupting.retain(|name, write| {
                    let version = || self.nodes.get(name).map(Cached::version);
                    !write.is_unanswered || version() == Some(&write.version)
                });
                matches!(change.event, WatchEvent::Listed) || self.records.awaits_nodes()
            }
            Kind::DaemonSet => return matters || self.daemon_sets.error().is_some(),
            Kind::Lease => return self.checks.observe(now),
            Kind::VolumeAttachment => return matters && !self.drains.is_empty(),
            kind => kind == Kind::RolloutPolicy,
        };
        if change.matters && bears_on_records {
            self.refresh_records(now);
        }
        matters
    }

    fn plan(&mut self, now: Timestamp) -> Plan<PrometheusQuery> {
        loop {
            let plan = super::plan(self, now);
            if !self.retries.forget_unwanted(&plan) {
                return plan;
            }
        }
    }

    fn begin(&mut self, request: &Request, _: Timestamp) {
        let set = |key| annotation(request, key).and_then(Value::as_str);
        let is_disruptive = set(keys::DESIRED_CONFIG).is_some()
            || set(keys::LAST_APPLIED_DRAIN).is_some_and(millwright_api::DrainRequest::is_drain)
            || request.body["spec"]["unschedulable"] == true;
        if request.object.kind == Kind::Node && is_disruptive {
            let name = &request.object.name;
            let earlier = self.disrupting.remove(name);
            let is_cordon = request.body["spec"]["unschedulable"] == true
                || earlier
                    .as_ref()
                    .is_some_and(|write| write.desired.is_none());
            let write = Disrupting {
                desired: set(keys::DESIRED_CONFIG)
                    .filter(|_| !is_cordon)
                    .map(Into::into),
                version: request.object.resource_version.clone(),
                is_unanswered: earlier.is_some_and(|write| write.is_unanswered),
            };
            self.disrupting.insert(name.clone(), write);
        }
    }

    fn record(&mut self, request: &Request, outcome: &Outcome, _: Timestamp, now: Timestamp) {
        self.drains.record(request, outcome);
        self.commits.record(request, outcome, now);
        let (kind, name) = (&request.object.kind, &request.object.name);
        if *kind == Kind::Node {
            if let Some(mut write) = self.disrupting.remove(name) {
                write.is_unanswered |=
                    matches!(outcome, Outcome::Failed(error) if error.is_inconclusive());
                let is_current = self.nodes.get(name).map(Cached::version) == Some(&write.version);
                if write.is_unanswered && is_current && !outcome.is_success() {
                    self.disrupting.insert(name.clone(), write);
                }
            }
            if outcome.is_success()
                && annotation(request, keys::STEP_STARTED).is_some_and(Value::is_null)
            {
                self.released.insert(name.clone(), now);
            }
        } else if *kind == Kind::MachineConfigPool && request.subresource.is_some() {
            let version = match outcome {
                Outcome::Object(pool) => pool["metadata"]["resourceVersion"].as_str(),
                Outcome::Failed(RequestError::NoOp) => Some(&*request.object.resource_version),
                _ => None,
            };
            match (version, self.pools.get(name)) {
                (Some(version), None) => drop(self.flagged.insert(name.clone(), version.into())),
                (Some(_), Some(_)) => drop(self.reported.insert(name.clone(), now)),
                (None, _) => {}
            }
        }
    }

    fn begin_call(&mut self, query: &PrometheusQuery, now: Timestamp) {
        self.gates.verdicts.begin(query, now);
    }

    fn record_call(
        &mut self,
        query: &PrometheusQuery,
        reply: Result<Vec<String>, String>,
        _: Timestamp,
    ) -> Option<String> {
        self.gates.verdicts.record(query, reply);
        None
    }

    fn gauges(&self, now: Timestamp) -> Vec<Reading> {
        super::gauges::gauges(self, now)
    }
}

/// What a patch does to an annotation: it sets a string, or removes it with null.
fn annotation<'a>(request: &'a Request, key: &str) -> Option<&'a Value> {
    request.body["metadata"]["annotations"].get(key)
}

impl Snapshot {
    /// A controller that knows nothing yet.
    pub fn new(settings: Settings) -> Self {
        Self {
            records: Records::new(settings.stores_records),
            settings,
            ..Self::default()
        }
    }

    /// Whether all has been listed that says which node may be updated to what, and when.
    pub(super) fn is_complete(&self) -> bool {
        self.pools.is_complete()
            && self.configs.is_complete()
            && self.nodes.is_complete()
            && self.policies.is_complete()
            && self.records.is_loaded
    }

    /// Takes in the state of the generated configs. Until this is first called, no pool waits for
    /// them. Returns whether the plan could change.
    pub fn observe_gate(&mut self, gate: Gate, now: Timestamp) -> bool {
        if let Some(dependencies) = gate.dependencies() {
            self.dependencies = Some(dependencies.clone());
            self.crds = gate.crds().cloned();
        }
        if let Some(release) = gate.release().filter(|release| **release != self.release) {
            self.release = release.clone();
            self.refresh_inputs(now);
        }
        self.gate.replace(gate) != self.gate
    }

    /// The config that a write with no answer yet starts the node on, if there is one.
    pub(super) fn starting(&self, node: &Node) -> Option<&str> {
        let desired = self.disrupting.get(node.name())?.desired.as_deref();
        desired.filter(|desired| *desired != node.desired() && *desired != node.current())
    }

    pub(super) fn is_starting(&self, node: &Node) -> bool {
        self.starting(node).is_some()
    }

    /// A change to one node costs the same however many are being updated.
    fn prune_released(&mut self, changed: Option<&str>) {
        let stays = |name: &str| self.nodes.get(name).is_some_and(lacks_a_clock);
        match changed {
            Some(name) if stays(name) => {}
            Some(name) => drop(self.released.remove(name)),
            None => self.released.retain(|name, _| stays(name)),
        }
    }

    pub(super) fn refresh_records(&mut self, now: Timestamp) {
        let are_listed =
            self.pools.is_complete() && self.policies.is_complete() && self.nodes.is_complete();
        if are_listed && self.records.is_loaded {
            self.records.by_pool = records::refresh(self, now);
        }
    }

    /// The configs that the pool selects, by name.
    pub(super) fn sources(&self, pool: &MachineConfigPool) -> impl Iterator<Item = &MachineConfig> {
        let names = self
            .inputs
            .get(&pool.key())
            .into_iter()
            .flat_map(Inputs::names);
        names.filter_map(|name| Some(self.configs.get(name)?.object()))
    }

    /// Returns whether the kinds are listed; before that there is nothing to plan.
    pub(super) fn refresh_inputs(&mut self, now: Timestamp) -> bool {
        if !self.pools.is_complete() || !self.configs.is_complete() {
            return false;
        }
        self.rendered = retention::remember(self);
        self.reported.retain(|name, _| self.pools.contains(name));
        self.flagged.retain(|name, _| self.pools.contains(name));
        let mut before = std::mem::take(&mut self.inputs);
        for pool in self.pools.iter() {
            let inputs = Inputs::observe(
                before.remove(&pool.key()),
                pool,
                &self.configs,
                &self.release,
                now,
            );
            self.inputs.insert(pool.key(), inputs);
        }
        true
    }
}
