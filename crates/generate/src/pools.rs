//! Which pools an object is for, and the config in which it reaches each.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::selector::Selector;
use millwright_api::{MachineConfigPool, keys};

use crate::builder::{Builder, ConfigBuilder};
use crate::validator::Validator;
use crate::{Inputs, ObjectName, Problem};

const KEY: &str = "spec.machineConfigPoolSelector";

/// The names of the pools that the selector selects and that a generated config can reach.
pub(crate) fn selected(
    selector: Option<&LabelSelector>,
    inputs: &Inputs,
    validator: &mut Validator,
    builder: &mut Builder,
) -> BTreeSet<String> {
    let selector = match Selector::new(selector) {
        Ok(selector) => selector,
        Err(error) => {
            validator.refuse(KEY, error.to_string());
            return BTreeSet::new();
        }
    };
    let matching = inputs
        .pools
        .iter()
        .filter(|pool| selector.matches(pool.labels()));
    let (reached, out_of_reach): (Vec<_>, Vec<_>) =
        matching.partition(|pool| takes(pool, &pool.name_any()));
    // These hold nothing back: a pool that is no longer selected is to lose the settings.
    let mut fail = |message: String| {
        builder
            .problems
            .push(validator.object.problem(KEY, Problem::NO_POOL, message))
    };
    // A pool that takes the role of another selected pool gets that one's config.
    let inherits = |pool| reached.iter().any(|other| takes(pool, &other.name_any()));
    for pool in out_of_reach.iter().filter(|pool| !inherits(pool)) {
        let name = pool.name_any();
        fail(format!(
            "selects the pool {name}, whose machineConfigSelector leaves out the role {name}"
        ));
    }
    if reached.is_empty() && out_of_reach.is_empty() {
        fail("matches the labels of no MachineConfigPool".into());
    }
    reached.iter().map(|pool| pool.name_any()).collect()
}

/// Whether the pool selects the configs of this role.
pub(crate) fn takes(pool: &MachineConfigPool, role: &str) -> bool {
    let labels = [(keys::ROLE.into(), role.into())].into();
    Selector::new(pool.spec.machine_config_selector.as_ref())
        .is_ok_and(|selector| selector.matches(&labels))
}

/// The entries for the roles that the pool takes, in the order in which the renderer merges those
/// roles' generated configs.
pub(crate) fn in_merge_order<'a, T>(
    pool: &MachineConfigPool,
    by_role: &'a [(String, T)],
) -> Vec<&'a (String, T)> {
    let mut taken = Vec::from_iter(by_role.iter().filter(|(role, _)| takes(pool, role)));
    taken.sort_by_cached_key(|(role, _)| (role != "worker", config_name(role, "")));
    taken
}

/// The role whose base configs the pool of this name has.
pub(crate) fn role_of(pool: &str, inputs: &Inputs) -> &'static str {
    let is_worker = |other: &MachineConfigPool| other.name_any() == pool && takes(other, "worker");
    if inputs.pools.iter().any(is_worker) {
        "worker"
    } else {
        "master"
    }
}

/// The name of the pool's config for `kubelet`, `containerruntime`, `registries` or `settings`.
pub(crate) fn config_name(pool: &str, what: &str) -> String {
    format!("99-{pool}-generated-{what}")
}

/// Starts the config of [that name](config_name), made from these objects. There is none if they
/// are none, or if another controller's stands in its place.
pub(crate) fn config_from<'a>(
    sources: &[&ObjectName],
    (pool, what): (&str, &str),
    inputs: &Inputs,
    builder: &'a mut Builder,
) -> Option<&'a mut ConfigBuilder> {
    let name = config_name(pool, what);
    // OpenShift numbers the configs of a pool's second and later objects:
    // <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/pkg/controller/kubelet-config/helpers.go#L204>
    if let Some(foreign) = inputs
        .foreign_configs
        .iter()
        .find(|foreign| foreign.starts_with(&name))
    {
        let message = format!(
            "changes do not reach the pool {pool} while the MachineConfig {foreign} exists; \
             they need the release's templates, which `millwright install` and --templates give"
        );
        let warnings = sources
            .iter()
            .map(|source| source.problem("spec", Problem::SUPERSEDED, &message));
        builder.warnings.extend(warnings);
        let sources = sources.iter().copied().cloned().collect();
        builder.superseded.insert(foreign.clone(), sources);
        return None;
    }
    sources.first()?;
    let output = builder.config(&name, pool, ObjectName::new(Kind::MachineConfigPool, pool));
    let names = Vec::from_iter(sources.iter().map(ToString::to_string));
    output
        .config
        .annotations_mut()
        .insert(keys::SOURCES.into(), names.join(","));
    Some(output)
}
