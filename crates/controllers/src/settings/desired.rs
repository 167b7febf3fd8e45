//! What the settings call for. A config that an unreadable object went into stays as it is stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use millwright_api::kinds::{Kind, Registered};
use millwright_generate::{Generated, Inputs, ObjectName, Problem};

#[derive(Clone)]
pub(super) struct Desired {
    pub(super) inputs: Inputs,
    pub(super) generated: Arc<Generated>,
    /// All that keeps a setting from the nodes.
    pub(super) problems: Vec<Problem>,
    /// If so, nothing that is generated can be trusted.
    pub(super) has_unreadable_singleton: bool,
    /// If so, nobody knows what a selector of pools selects.
    pub(super) has_unreadable_pool: bool,
    /// The configs that are to stay as they are stored.
    pub(super) kept: BTreeSet<String>,
}

impl Desired {
    /// The `earlier` result saves generating again from the same inputs.
    pub(super) fn new(
        inputs: Inputs,
        unreadable: Vec<Problem>,
        has_unreadable_singleton: bool,
        earlier: Option<Self>,
    ) -> Self {
        let generated = match earlier {
            Some(earlier) if earlier.inputs == inputs => earlier.generated,
            _ => Arc::new(millwright_generate::generate(&inputs)),
        };
        let mut kept = generated.kept.clone();
        for problem in &unreadable {
            kept.extend(inputs.configs_made_from(&problem.object).map(String::from));
        }
        let has_unreadable_pool = unreadable.iter().any(is_unreadable_pool);
        // A custom pool takes the settings of `worker` too, so no pool's configs are safe from it.
        for object in with_selectors(&inputs).filter(|_| has_unreadable_pool) {
            kept.extend(inputs.configs_made_from(&object).map(String::from));
            kept.extend(generated.configs_made_from(&object.to_string()));
        }
        let is_certain =
            |problem: &&Problem| !(has_unreadable_pool && problem.error.code == Problem::NO_POOL);
        let mut problems = unreadable;
        problems.extend(generated.problems.iter().filter(is_certain).cloned());
        Self {
            inputs,
            generated,
            problems,
            has_unreadable_singleton,
            has_unreadable_pool,
            kept,
        }
    }
}

pub(super) fn is_unreadable_pool(problem: &Problem) -> bool {
    problem.object.kind == Kind::MachineConfigPool && problem.error.field.is_empty()
}

pub(super) fn name_of<K: Registered>(object: &K) -> ObjectName {
    ObjectName::new(K::KIND, &object.name_any())
}

/// The objects that select pools.
pub(super) fn with_selectors(inputs: &Inputs) -> impl Iterator<Item = ObjectName> {
    let kubelets = inputs.kubelet_configs.iter().map(name_of);
    let runtimes = inputs.runtime_configs.iter().map(name_of);
    kubelets
        .chain(runtimes)
        .chain(inputs.node_configs.iter().map(name_of))
}
