//! The settings controller: keeps the ControllerConfig, the generated MachineConfigs and the user
//! data equal to what the cluster's settings call for, and reports on them.
//!
//! A write follows from a difference of content, never from an event. Nothing is written or deleted
//! until every input has been listed, since what is unknown must not pass for absent.

mod boot_images;
mod builder;
mod conditions;
mod configs;
mod desired;
mod finalizers;
mod gate;
mod gauges;
mod operators;
mod projections;
mod reader;
mod registry_cas;
mod user_data;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use millwright_api::kinds::{Kind, Topic};
use millwright_api::machine::Machine;
use millwright_api::node_config::NodeConfig;
use millwright_api::{ClusterOperator, MachineConfig, MachineConfigPool};
use millwright_generate::{
    BOOT_IMAGES, Inputs, MERGED_REGISTRY_CAS, PULL_SECRET, Templates, Tokens, UserData,
};
use millwright_reconcile::{
    Controller, JsonObject, Outcome, Plan, Reading, Request, RequestError, RetryTracker, Scope,
    Store, Stores, Watch,
};

use self::builder::Builder;
use self::desired::Desired;
pub(crate) use self::gate::Closed;
pub use self::gate::Gate;
use self::projections::{Crd, MachinePhase, StoredConfig};
use self::reader::Reader;

/// Generates configs from the cluster's settings.
#[derive(Clone, Default)]
pub struct SettingsController {
    /// Each kind that the registry lists as a setting, and those of the boot images.
    settings: BTreeMap<Kind, Store<JsonObject>>,
    pools: Store<MachineConfigPool>,
    configs: Store<StoredConfig>,
    operators: Store<ClusterOperator>,
    machines: Store<MachinePhase>,
    crds: Store<Crd>,
    secrets: Stores<Secret>,
    config_maps: Stores<ConfigMap>,
    namespaces: Stores<Namespace>,
    retries: RetryTracker,
    /// Whether OpenShift's controllers may be looking after the Machines.
    openshift_runs_machines: bool,
    /// The write of the ControllerConfig that its CRD has last undone.
    undone: Option<Request>,
    /// What the settings call for, while they are all listed.
    desired: Option<Desired>,
    unlisted_since: Option<Timestamp>,
    gate: Gate,
    templates: Option<Arc<Templates>>,
    /// The image that those are from.
    templates_image: Option<String>,
}

/// It leaves out the stores, which hold the pull secret.
impl fmt::Debug for SettingsController {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SettingsController").finish_non_exhaustive()
    }
}

impl SettingsController {
    /// One that makes a release's configs, if it has templates. Unless their image is given, it is
    /// [worked out](millwright_generate::assumed_image) when the cluster is first read.
    pub fn new(templates: Option<Arc<Templates>>, templates_image: Option<String>) -> Self {
        Self {
            templates,
            templates_image,
            ..Self::default()
        }
    }

    /// What the pools are to wait for before they are rendered, as of the last plan.
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// Takes in whether OpenShift's controllers may be looking after the Machines. Returns whether
    /// the plan could change.
    pub fn observe_openshift(&mut self, runs_machines: bool, _: Timestamp) -> bool {
        std::mem::replace(&mut self.openshift_runs_machines, runs_machines) != runs_machines
    }

    fn plan_for(&self, desired: &Desired, now: Timestamp) -> (Plan, Gate) {
        let mut builder = Builder::new(self, desired, now);
        if !desired.has_unreadable_singleton {
            configs::plan(&mut builder);
            user_data::plan(&mut builder);
            registry_cas::plan(&mut builder);
            boot_images::plan(&mut builder);
        }
        finalizers::plan(&mut builder);
        conditions::plan(&mut builder);
        operators::plan(&mut builder);
        // A condition's Event is logged, and the pool controller reports a pool that does not decode.
        let errors = desired.problems.iter().filter(|problem| {
            !conditions::report(problem, desired) && !desired::is_unreadable_pool(problem)
        });
        for problem in desired.generated.warnings.iter().chain(errors) {
            builder.requests.report(problem.to_string());
        }
        (builder.requests.plan, builder.gate)
    }
}

impl Controller for SettingsController {
    const NAME: &'static str = "settings";
    type Call = Infallible;

    fn watches() -> Vec<Watch<Self>> {
        let whole = |namespace: &str| Scope::Namespace(namespace.into());
        let secrets = [
            reader::scope(PULL_SECRET),
            Scope::named(Tokens::NAMESPACE, Tokens::NAME),
            whole(UserData::NAMESPACE),
            whole(NodeConfig::NAMESPACE),
        ];
        let config_maps = Inputs::fixed_config_maps()
            .chain([BOOT_IMAGES, MERGED_REGISTRY_CAS])
            .map(reader::scope);
        // The Proxy and the Image may each name any ConfigMap beside the pull secret.
        let config_maps =
            config_maps.chain([PULL_SECRET.namespace, NodeConfig::NAMESPACE].map(whole));
        let mut watches = vec![
            Watch::<Self>::new::<MachineConfigPool, _>(|this| &mut this.pools).optional(),
            Watch::<Self>::new::<MachineConfig, _>(|this| &mut this.configs).optional(),
            Watch::<Self>::new::<ClusterOperator, _>(|this| &mut this.operators).optional(),
            Watch::<Self>::new::<Machine, _>(|this| &mut this.machines).optional(),
            Watch::<Self>::metadata::<CustomResourceDefinition, _>(|this| &mut this.crds),
            Watch::<Self>::on_demand::<Secret, _>(|this| &mut this.secrets).within(secrets),
            Watch::<Self>::on_demand::<ConfigMap, _>(|this| &mut this.config_maps)
                .within(config_maps),
            Watch::<Self>::on_demand::<Namespace, _>(|this| &mut this.namespaces)
                .within([Scope::cluster_named(UserData::NAMESPACE)]),
        ];
        let watch = |kind| Watch::<Self>::json(kind, |this| &mut this.settings).optional();
        watches.extend(setting_kinds().map(watch));
        watches.push(watch(Kind::MachineConfiguration));
        watches.push(watch(Kind::MachineSet).when(|this| boot_images::selection(this).is_some()));
        watches
    }

    fn retries(&mut self) -> &mut RetryTracker {
        &mut self.retries
    }

    fn plan(&mut self, now: Timestamp) -> Plan {
        let earlier = self.desired.take();
        let mut reader = Reader::new(self);
        let mut inputs = reader.inputs();
        let Reader {
            watches,
            unlisted,
            unreadable,
            has_unreadable_singleton,
            ..
        } = reader;
        if !unlisted.is_empty() {
            self.gate = Gate::waiting(&unlisted, *self.unlisted_since.get_or_insert(now));
            return Plan {
                watches,
                is_partial: true,
                ..Plan::default()
            };
        }
        if let (Some(templates), None) = (&self.templates, &self.templates_image) {
            self.templates_image = millwright_generate::assumed_image(&inputs, templates);
        }
        (inputs.templates, inputs.templates_image) =
            (self.templates.clone(), self.templates_image.clone());
        let desired = Desired::new(inputs, unreadable, has_unreadable_singleton, earlier);
        loop {
            let (mut plan, gate) = self.plan_for(&desired, now);
            if !self.retries.forget_unwanted(&plan) {
                (self.desired, self.gate, self.unlisted_since) = (Some(desired), gate, None);
                plan.watches.extend(watches);
                return plan;
            }
        }
    }

    fn record(&mut self, request: &Request, outcome: &Outcome, _: Timestamp, _: Timestamp) {
        if request.object.kind == Kind::ControllerConfig
            && request.subresource.is_none()
            && *outcome == Outcome::Failed(RequestError::NoOp)
        {
            self.undone = Some(request.clone());
        }
    }

    fn gauges(&self, now: Timestamp) -> Vec<Reading> {
        gauges::read(self, now)
    }
}

fn setting_kinds() -> impl Iterator<Item = Kind> {
    Kind::all().filter(|kind| kind.topic() == Some(Topic::Setting))
}
