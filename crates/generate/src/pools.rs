//! Which pools an object is for.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use millwright_api::selector::Selector;
use millwright_api::{MachineConfigPool, keys};

use crate::draft::Draft;
use crate::remarks::Remarks;
use crate::{Inputs, Problem};

const KEY: &str = "spec.machineConfigPoolSelector";

/// The names of the pools that the selector selects and that a generated config can reach.
pub(crate) fn selected(
    selector: Option<&LabelSelector>,
    inputs: &Inputs,
    remarks: &mut Remarks,
    draft: &mut Draft,
) -> BTreeSet<String> {
    let selector = match Selector::new(selector) {
        Ok(selector) => selector,
        Err(error) => {
            remarks.refuse(KEY, error.to_string());
            return BTreeSet::new();
        }
    };
    let matching = inputs
        .pools
        .iter()
        .filter(|it| selector.matches(it.labels()));
    let (reached, deaf): (Vec<_>, Vec<_>) = matching.partition(|it| takes(it, &it.name_any()));
    // These hold nothing back: a pool that is no longer selected is to lose the settings.
    let mut fail = |message: String| {
        draft
            .problems
            .push(remarks.object.problem(KEY, Problem::NO_POOL, message))
    };
    for name in deaf.iter().map(|it| it.name_any()) {
        fail(format!(
            "selects the pool {name}, whose machineConfigSelector leaves out the role {name}"
        ));
    }
    if reached.is_empty() && deaf.is_empty() {
        fail("matches the labels of no MachineConfigPool".into());
    }
    reached.iter().map(|it| it.name_any()).collect()
}

/// Whether the pool selects the configs of this role.
pub(crate) fn takes(pool: &MachineConfigPool, role: &str) -> bool {
    let labels = [(keys::ROLE.into(), role.into())].into();
    Selector::new(pool.spec.machine_config_selector.as_ref()).is_ok_and(|it| it.matches(&labels))
}

/// The objects in the order in which they are merged.
pub(crate) fn by_name<K: ResourceExt>(objects: &[K]) -> Vec<&K> {
    let mut sorted = Vec::from_iter(objects);
    sorted.sort_by_key(|it| it.name_any());
    sorted
}
