//! Runs the MachineSet, health check, node link and CSR controllers, which need no cloud.
//!
//! They share one set of stores and one plan, so each sees the deletions that the others ask for.
//! Each waits only for the kinds that it reads. Nodes and CSRs are watched only once the cluster
//! has a use for them.

mod gauges;
mod unclaimed;

use std::convert::Infallible;

use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1 as core;
use millwright_api::kinds::Kind;
use millwright_api::machine::{Machine, MachineHealthCheck, MachineSet};
use millwright_api::rollout_policy::RolloutPolicy;
use millwright_api::{ControllerConfig, MachineConfigPool};
use millwright_reconcile::{
    Change, Controller, Outcome, Plan, PlanBuilder, Reading, Request, RetryTracker, Scope, Store,
    Watch, WatchEvent,
};

use crate::csr::Approver;
pub use crate::csr::CsrSettings;
use crate::healthcheck::{ExternalRemediations, Timers};
use crate::machine::objects::Objects;
use crate::machineset::{Backoffs, Expectations};
use crate::pool::Policies;
use crate::{csr, healthcheck, machineset, nodelink};

/// The MachineSet, health check, node link and CSR controllers.
#[derive(Clone, Debug, Default)]
pub struct MachineApiController {
    objects: Objects,
    checks: Store<MachineHealthCheck>,
    policies: Policies,
    approver: Approver,
    external: ExternalRemediations,
    expectations: Expectations,
    retries: RetryTracker,
    /// When the Nodes were last listed.
    nodes_listed: Timestamp,
    /// Whether there has ever been an object of the Machine API, or a ControllerConfig.
    in_use: bool,
    /// Whether any set has ever replaced its outdated Machines.
    has_rolled: bool,
}

impl MachineApiController {
    /// Controllers that know nothing yet.
    pub fn new(settings: CsrSettings) -> Self {
        let mut controller = Self::default();
        controller.approver.settings = settings;
        controller
    }

    fn report_unreadable(&self, builder: &mut PlanBuilder) {
        for (kind, objects) in [
            (
                "Machine",
                Vec::from_iter(self.objects.machines.unreadable()),
            ),
            ("MachineSet", self.objects.sets.unreadable().collect()),
            ("MachineHealthCheck", self.checks.unreadable().collect()),
        ] {
            for object in objects {
                builder.report(format!(
                    "{kind} {} cannot be read: {}",
                    object.key, object.error
                ));
            }
        }
    }
}

impl Controller for MachineApiController {
    const NAME: &'static str = "machines";
    type Call = Infallible;

    fn watches() -> Vec<Watch<Self>> {
        vec![
            Watch::<Self>::new::<Machine, _>(|this| &mut this.objects.machines).optional(),
            Watch::<Self>::new::<MachineSet, _>(|this| &mut this.objects.sets).optional(),
            Watch::<Self>::new::<MachineHealthCheck, _>(|this| &mut this.checks).optional(),
            Watch::<Self>::new::<ControllerConfig, _>(|this| {
                &mut this.approver.names.controller_configs
            })
            .optional(),
            Watch::<Self>::new::<core::Service, _>(|this| &mut this.approver.names.services)
                .scope(Scope::named("default", "kubernetes")),
            Watch::<Self>::new::<core::Node, _>(|this| &mut this.objects.nodes)
                .when(|this| this.in_use),
            Watch::<Self>::new::<CertificateSigningRequest, _>(|this| &mut this.approver.csrs)
                .when(|this| this.in_use),
            Watch::<Self>::new::<MachineConfigPool, _>(|this| this.policies.pools())
                .optional()
                .when(|this| this.has_rolled),
            Watch::<Self>::new::<RolloutPolicy, _>(|this| this.policies.policies())
                .optional()
                .when(|this| this.has_rolled),
        ]
    }

    fn retries(&mut self) -> &mut RetryTracker {
        &mut self.retries
    }

    fn observe(&mut self, change: &Change, now: Timestamp) -> bool {
        let Objects {
            machines,
            sets,
            nodes,
        } = &self.objects;
        if change.kind == Kind::Node {
            if matches!(change.event, WatchEvent::Listed) {
                self.nodes_listed = now;
            }
            self.approver.names.observe(change.key(), nodes);
        } else if change.kind == Kind::Machine {
            self.expectations.observe(&self.objects);
            self.external.retain(machines);
        } else if change.kind == Kind::MachineSet {
            self.has_rolled |= sets.iter().any(MachineSet::is_rolling);
        }
        self.in_use |= machines.iter().next().is_some()
            || sets.iter().next().is_some()
            || self.checks.iter().next().is_some()
            || self.approver.names.is_needed();
        change.matters
    }

    fn plan(&mut self, now: Timestamp) -> Plan {
        let (objects, mut builder) = (&self.objects, PlanBuilder::new(&self.retries, now));
        self.report_unreadable(&mut builder);
        if !objects.machines.is_complete() || !objects.nodes.is_complete() {
            builder.plan.is_partial = true;
            return builder.plan;
        }
        nodelink::plan(objects, &mut builder);
        if self.approver.csrs.is_complete() {
            csr::plan(&self.approver, objects, &mut builder);
        }
        if objects.sets.is_complete() {
            let (mut backoffs, mut timers) = (Backoffs::new(), Timers::new(self.nodes_listed));
            for check in self.checks.iter() {
                healthcheck::plan(
                    check,
                    objects,
                    &self.external,
                    &mut backoffs,
                    &mut timers,
                    &mut builder,
                );
            }
            let backoffs = self.checks.is_complete().then_some(&backoffs);
            for set in objects.sets.iter() {
                machineset::plan(
                    set,
                    objects,
                    &self.expectations,
                    backoffs,
                    &self.policies,
                    &mut builder,
                );
            }
            if self.checks.is_complete() {
                timers.update_annotations(objects, &mut builder);
            }
        }
        for machine in objects.machines.iter() {
            unclaimed::plan(machine, &mut builder);
        }
        builder.plan
    }

    fn begin(&mut self, request: &Request, _: Timestamp) {
        self.expectations.begin(request);
        self.external.begin(request);
    }

    fn record(&mut self, request: &Request, outcome: &Outcome, _: Timestamp, now: Timestamp) {
        self.expectations
            .record(request, outcome, &self.objects, now);
        self.external.record(request, outcome, now);
    }

    fn gauges(&self, now: Timestamp) -> Vec<Reading> {
        gauges::of(&self.objects, &self.checks, now)
    }
}
