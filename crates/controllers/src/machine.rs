//! Takes each Machine of one provider from its launch to its deletion.
//!
//! A phase follows from what is known now, so a Machine recovers once its cause for failing is
//! gone. No Machine ever gets a second instance.

mod call;
mod cloud_state;
pub(crate) mod conditions;
mod controller;
mod delete;
mod drain;
mod fallback;
mod launch;
pub(crate) mod launch_record;
mod missing_node;
pub(crate) mod node;
pub(crate) mod objects;
mod observation;
mod parsed;
mod reconcile;
mod release;
mod retirement;
mod run;
mod scope;
mod secret;
mod sweep;
mod template;
mod user_data;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use millwright_api::machine::keys;
use millwright_reconcile::{Plan, key};

pub use self::call::{Answer, Call, CloudCall, CloudReply, Location};
pub use self::controller::MachineController;
use self::controller::{CLOUD_CONFIG, CLOUD_CONFIG_NAMESPACE};
use self::observation::InstanceObservation;
use self::reconcile::Reconcile;
use self::scope::MachineScope;
use self::sweep::Strays;

/// What an administrator can tune.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Whether a Machine that names no credentials Secret gets the provider's own identity.
    pub ambient_credentials: bool,
    /// How long a Machine may wait for a Secret before it is `Failed`.
    pub secret_timeout: SignedDuration,
    /// How long a Node may take to drain before the deletion goes on. `None` waits for ever.
    pub drain_timeout: Option<SignedDuration>,
    /// How long a new instance may take to show in the cloud's answers.
    /// <https://docs.aws.amazon.com/ec2/latest/devguide/eventual-consistency.html>
    pub launch_grace: SignedDuration,
    /// How long a lone instance of ours may be without a Machine and a Node before it is terminated.
    pub sweep_grace: SignedDuration,
    /// How often the instances are listed while nothing is happening.
    pub poll: SignedDuration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ambient_credentials: false,
            secret_timeout: SignedDuration::from_mins(15),
            drain_timeout: None,
            launch_grace: SignedDuration::from_mins(5),
            sweep_grace: SignedDuration::from_mins(10),
            poll: SignedDuration::from_mins(2),
        }
    }
}

fn plan(controller: &MachineController, now: Timestamp) -> Plan<CloudCall> {
    let mut reconcile = Reconcile::new(controller, now);
    for unreadable in controller.infrastructures.unreadable() {
        let finding = format!(
            "Infrastructure {} cannot be read: {}",
            unreadable.key, unreadable.error
        );
        reconcile.builder.report(finding);
    }
    if let Some(error) = controller.cloud_config.error() {
        reconcile.builder.report(format!(
            "cannot read ConfigMap {CLOUD_CONFIG_NAMESPACE}/{CLOUD_CONFIG}: {error}"
        ));
    }
    if !controller.is_complete() {
        reconcile.builder.plan.is_partial = true;
        return reconcile.builder.plan;
    }
    let strays = Strays::of(controller);
    let sets = controller.objects.sets.iter();
    let with_sets =
        BTreeSet::from_iter(sets.filter_map(|set| template::plan(set, &strays, &mut reconcile)));
    for machine in controller.objects.machines.iter() {
        if let Some(parsed) = controller.parsed_machines.get(&key(&machine.metadata)) {
            let mut scope = MachineScope::new(machine, parsed, &mut reconcile);
            match scope
                .location
                .as_ref()
                .filter(|location| !with_sets.contains(location))
            {
                Some(location) => strays.show(location, controller, &mut scope.conditions),
                None => sweep::hide(&mut scope.conditions),
            }
            plan_machine(scope, &mut reconcile);
        }
    }
    sweep::plan(&strays, &mut reconcile);
    retirement::poll(&mut reconcile);
    reconcile.finish()
}

fn plan_machine<'a>(mut scope: MachineScope<'a>, reconcile: &mut Reconcile<'a>) {
    let meta = &scope.machine.metadata;
    let held = meta
        .finalizers
        .iter()
        .flatten()
        .any(|finalizer| finalizer == keys::FINALIZER);
    let deleting = meta.deletion_timestamp.is_some();
    if deleting && !held {
        return;
    }
    // The watch may show a launch record before its reply says whose write that was.
    if reconcile.controller.cloud.recording.contains_key(scope.uid) {
        launch::watch_secrets(&scope, reconcile);
        return;
    }
    let observed = observation::of(&scope, reconcile);
    scope.copy_instance(&observed, reconcile);
    match observed {
        _ if deleting => delete::plan(&mut scope, &observed, reconcile),
        _ if !held => scope.claim(reconcile),
        InstanceObservation::NotLaunched => launch::plan(&mut scope, &observed, reconcile),
        InstanceObservation::Unknown
        | InstanceObservation::NotYetVisible
        | InstanceObservation::Gone
            if scope.instance.is_none() =>
        {
            launch::plan(&mut scope, &observed, reconcile);
        }
        _ => run::plan(&mut scope, &observed, reconcile),
    }
    scope.update(reconcile);
}
