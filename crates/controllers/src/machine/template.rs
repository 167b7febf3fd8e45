//! What only a provider can say of a MachineSet: whether its template is valid, and how large its
//! machines are, so that an autoscaler can grow it from nothing.

use millwright_api::machine::{MachineSet, keys};
use millwright_provider::{Capacity, FieldError, choices};
use millwright_reconcile::ObjectRef;

use super::call::{Call, CallKey, Location};
use super::conditions::ConditionsBuilder;
use super::objects::{annotate, annotation, namespace, uid, update};
use super::parsed::in_provider_spec;
use super::reconcile::Reconcile;
use super::sweep;
use super::sweep::Strays;

const ARCHITECTURE: &str = "kubernetes.io/arch";

/// Returns the account of its template, if that is this provider's.
pub(super) fn plan(
    set: &MachineSet,
    strays: &Strays,
    reconcile: &mut Reconcile,
) -> Option<Location> {
    let controller = reconcile.controller;
    let spec = &set.spec.template.spec.provider_spec;
    if spec.kind() != controller.provider.kind() || set.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let (machine, mut next) = (set.machine(), set.clone());
    let account = controller.provider.account(&machine, controller.context());
    let checked = controller.provider.check(&machine, controller.context());
    let error = checked
        .err()
        .map(|error| in_provider_spec("spec.template.spec", &error))
        .or_else(|| {
            let error = choices(controller.provider, &machine).err()?;
            let field = format!("spec.template.{}", error.field);
            Some(FieldError { field, ..error })
        });
    let location = account.ok().map(|account| Location {
        namespace: namespace(&set.metadata).into(),
        account,
    });
    if let Some(location) = &location {
        reconcile.poll(location);
        let uid = uid(&set.metadata);
        match controller
            .cloud
            .capacities
            .get(uid)
            .filter(|known| known.0 == spec.value)
        {
            Some((_, capacity)) => capacity
                .iter()
                .for_each(|capacity| advertise(&mut next, capacity)),
            None if error.is_some() => {}
            None => reconcile.call(location, &CallKey::Capacity(uid.into()), || {
                Call::Capacity(uid.into(), machine)
            }),
        }
    }
    let stored = set
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.conditions);
    let mut conditions = ConditionsBuilder::new(ObjectRef::of(set), stored, reconcile.builder.now);
    conditions.validity("TemplateValid", &error);
    match &location {
        Some(location) => strays.show(location, controller, &mut conditions),
        None => sweep::hide(&mut conditions),
    }
    let (conditions, events) = conditions.finish();
    if conditions != stored {
        next.status.get_or_insert_default().conditions = conditions;
    }
    update(set, &next, events, &mut reconcile.builder);
    location
}

/// Writes the annotations that the cluster autoscaler reads, as OpenShift's provider does:
/// <https://github.com/openshift/machine-api-provider-aws/blob/10718580c265/pkg/actuators/machineset/controller.go#L32>
fn advertise(set: &mut MachineSet, capacity: &Capacity) {
    let meta = &mut set.metadata;
    annotate(meta, keys::CPUS, capacity.cpus.to_string());
    annotate(meta, keys::MEMORY, capacity.memory_mib.to_string());
    annotate(meta, keys::GPUS, capacity.gpus.to_string());
    let labels = annotation(meta, keys::NODE_LABELS).unwrap_or_default();
    let mut labels: Vec<_> = labels
        .split(',')
        .filter(|label| !label.is_empty())
        .collect();
    let named = |label: &&str| label.split('=').next().map(str::trim) == Some(ARCHITECTURE);
    if !capacity.architecture.is_empty() && !labels.iter().any(named) {
        let label = format!("{ARCHITECTURE}={}", capacity.architecture);
        labels.push(&label);
        let labels = labels.join(",");
        annotate(meta, keys::NODE_LABELS, labels);
    }
}
