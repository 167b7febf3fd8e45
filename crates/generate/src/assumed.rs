//! Checks settings that come without their cluster, as in a repository of manifests.
//!
//! The generator runs on two assumed clusters that differ in all that a rule can depend on. What
//! both refuse would be refused on any.

use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::{Infrastructure, config, keys};

use crate::{Inputs, Problem, generate};

/// The errors that no cluster could mend. A Network or a ConfigMap that is not among the inputs is
/// none of them.
pub(crate) fn problems(inputs: &Inputs) -> Vec<Problem> {
    let mut inputs = inputs.clone();
    inputs.infrastructure = Some(infrastructure("crio"));
    let mut problems = generate(&inputs).problems;
    inputs.infrastructure = Some(infrastructure("containerd"));
    let others = generate(&inputs).problems;
    problems.retain(|problem| {
        // A plain cluster has been asked already, and takes more fields than any other.
        others.contains(problem)
            && problem.object.kind != Kind::KubeletConfig
            && ![Problem::NO_NETWORK, Problem::MISSING].contains(&problem.error.code)
    });
    problems
}

fn infrastructure(runtime: &str) -> Infrastructure {
    let mut infrastructure = Infrastructure::new(config::NAME, Default::default());
    infrastructure
        .annotations_mut()
        .insert(keys::CONTAINER_RUNTIME.into(), runtime.into());
    infrastructure
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixture::{for_pool, object, places, plain};

    fn errors(mut inputs: Inputs) -> Vec<String> {
        inputs.is_partial = true;
        let mut problems = generate(&inputs).problems;
        let warned_of = [Problem::NO_BASE, Problem::NO_POOL, Problem::MISSING];
        problems.retain(|problem| !warned_of.contains(&problem.error.code));
        places(&problems)
    }

    fn of_kubelet(pool: &str, all: &[Value]) -> Vec<String> {
        let mut inputs = plain();
        for (name, settings) in ["a", "b"].into_iter().zip(all) {
            let spec = json!({"kubeletConfig": settings});
            inputs.kubelet_configs.push(for_pool(pool, name, spec));
        }
        errors(inputs)
    }

    #[test]
    fn the_kubelets_rules_need_neither_a_cluster_nor_the_pool() {
        let soft = json!({"evictionSoft": {"memory.available": "1Gi"}});
        let grace = json!({"evictionSoftGracePeriod": {"memory.available": "9s"}});
        for pool in ["worker", "elsewhere"] {
            let alone = of_kubelet(pool, std::slice::from_ref(&soft));
            assert_eq!(alone, ["a spec.kubeletConfig.evictionSoft"]);
            assert_eq!(of_kubelet(pool, &[soft.clone(), grace.clone()]), [""; 0]);
        }
    }

    #[test]
    fn what_some_cluster_accepts_is_no_error() {
        for settings in [
            json!({"cgroupDriver": "cgroupfs"}),
            json!({"enableSystemLogQuery": true}),
            json!({"clusterDNS": ["10.0.0.10"]}),
        ] {
            assert_eq!(of_kubelet("worker", &[settings]), [""; 0]);
        }
        let mut inputs = plain();
        let allowed = json!({"registrySources": {"allowedRegistries": ["a.io"]}});
        inputs.image = Some(object("cluster", allowed));
        inputs.proxy = Some(object("cluster", json!({"trustedCA": {"name": "ours"}})));
        assert_eq!(errors(inputs), [""; 0]);
    }

    #[test]
    fn the_settings_of_base_configs_are_checked_without_an_infrastructure() {
        let mut inputs = plain();
        inputs.proxy = Some(object("cluster", json!({"httpProxy": "proxy:3128"})));
        inputs.node = Some(object("cluster", json!({"cgroupMode": "v3"})));
        assert_eq!(
            errors(inputs),
            ["cluster spec.httpProxy", "cluster spec.cgroupMode"]
        );
    }
}
