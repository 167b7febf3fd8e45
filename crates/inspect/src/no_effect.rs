//! Objects that a cluster has stored, and that do nothing.

use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::machine::MachineHealthCheck;
use millwright_api::pinned_images::PinnedImageSet;
use millwright_api::rollout_policy::RolloutPolicy;
use millwright_api::{MachineConfig, MachineConfigPool};
use millwright_controllers::pool::PINNED_IMAGES_DEGRADED;
use millwright_generate::Problem;
use millwright_yaml::Document;
use serde::Serialize;

use crate::{State, redact};

/// Stands for the object, where the controller makes no configs from OpenShift's templates.
pub(crate) const RELEASE: &str = "The release";

/// An object, or a field of one, that has no effect.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NoEffect {
    /// Its kind and name.
    pub object: String,
    /// The cause.
    pub why: String,
    /// Whether it is a setting that the controller refuses.
    pub refused: bool,
}

impl std::fmt::Display for NoEffect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verdict = if self.refused {
            "is refused"
        } else {
            "has no effect"
        };
        write!(f, "{} {verdict}: {}", self.object, self.why)
    }
}

impl NoEffect {
    fn of(document: &Document, why: impl Into<String>) -> Self {
        let kind = document.kind().unwrap_or_default();
        Self {
            object: match document.namespace() {
                "" => format!("{kind} {}", document.name()),
                namespace => format!("{kind} {namespace}/{}", document.name()),
            },
            why: why.into(),
            refused: false,
        }
    }
}

impl State {
    /// All but the health checks. Settings are among them once somebody has generated from them.
    pub(crate) fn without_effect(&self) -> Vec<NoEffect> {
        let mut found = Vec::from_iter(self.unused_settings());
        // Only the controller may have read their Secrets.
        for config in self
            .documents(Kind::NodeConfig)
            .filter(|_| !self.knows_node_secrets())
        {
            let failure = config.condition("Failure", "False");
            if let Some(why) = failure.filter(|why| why.contains("secretKeyRef")) {
                let why = why.split_once(": ").map_or(why, |(_, rest)| rest);
                found.push(NoEffect {
                    refused: true,
                    ..NoEffect::of(config, why)
                });
            }
        }
        found.extend(self.reported_by_controller());
        for kind in Kind::all() {
            let Some(wanted) = kind.singleton() else {
                continue;
            };
            let others = self.documents(kind).filter(|other| other.name() != wanted);
            let why = format!("only the one named {wanted} counts");
            found.extend(others.map(|other| NoEffect::of(other, &why)));
        }
        if self.has(Kind::MachineConfigPool) && self.has_read(Kind::MachineConfigPool) {
            found.extend(self.without_pool());
        }
        found
    }

    /// What only the controller knows, as it has the templates and hears from the nodes.
    fn reported_by_controller(&self) -> Vec<NoEffect> {
        let mut found = Vec::new();
        for config in self.documents(Kind::ControllerConfig) {
            let message = config
                .condition("TemplateControllerFailing", "True")
                .unwrap_or_default();
            let own = format!("ControllerConfig {}", config.name());
            for why in message
                .split(&own)
                .skip(1)
                .map(|why| redact::message(why.trim_end_matches("; ")))
            {
                let why = match why.strip_prefix(": ") {
                    Some(_) if !self.has_release_configs() => continue,
                    Some(field) => format!("the ControllerConfig's {field}"),
                    None => format!("the cluster{why}"),
                };
                found.push(NoEffect {
                    object: RELEASE.into(),
                    why,
                    refused: true,
                });
            }
        }
        for pool in self.documents_of::<MachineConfigPool>() {
            found.extend(
                pool.condition(PINNED_IMAGES_DEGRADED, "True")
                    .map(|why| NoEffect {
                        object: format!("A PinnedImageSet of the pool {}", pool.name()),
                        why: redact::message(why),
                        refused: false,
                    }),
            );
        }
        found
    }

    fn unused_settings(&self) -> impl Iterator<Item = NoEffect> {
        // OpenShift has inputs of its own, and a must-gather leaves some out.
        let mut configs = self.all::<MachineConfig>();
        let has_foreign = !self.unused.is_empty() && configs.any(|config| config.is_foreign());
        let absences = [Problem::MISSING, Problem::NO_BASE, Problem::NO_NETWORK];
        let problems = self.unused.iter();
        problems
            .filter(|problem| problem.error.code != Problem::NO_SECRET || self.knows_node_secrets())
            // Whether there are templates is known only to the controller.
            .filter(|problem| problem.error.code != Problem::RELEASE)
            .filter(move |problem| !(has_foreign && absences.contains(&problem.error.code)))
            .map(|Problem { object, error }| NoEffect {
                object: object.to_string(),
                why: redact::message(error.to_string().trim_start_matches(": ")),
                refused: error.code != Problem::NO_POOL,
            })
    }

    fn without_pool(&self) -> Vec<NoEffect> {
        let pools = Vec::from_iter(self.all::<MachineConfigPool>());
        let selectors = Vec::from_iter(pools.iter().filter_map(|pool| pool.config_selector().ok()));
        let is_unused = |document: &&Document| {
            document.decode::<MachineConfig>().is_ok_and(|config| {
                let config = config.object;
                !config.is_rendered()
                    && !config.is_foreign()
                    && !millwright_generate::is_generated(&config)
                    && !selectors.iter().any(|pool| pool.matches(config.labels()))
            })
        };
        let configs = self.documents_of::<MachineConfig>().filter(is_unused);
        let configs = configs.map(|config| NoEffect::of(config, "no pool selects its labels"));
        let policies = self.documents_of::<RolloutPolicy>();
        let policies = policies
            .filter(|policy| self.get(Kind::MachineConfigPool, policy.name()).is_none())
            .map(|policy| NoEffect::of(policy, "no pool has its name"));
        let is_selected =
            |set: &PinnedImageSet| selectors.iter().any(|pool| pool.matches(set.labels()));
        let sets = self
            .documents_of::<PinnedImageSet>()
            .filter(|set| set.decode().is_ok_and(|set| !is_selected(&set.object)));
        let sets = sets.map(|set| NoEffect::of(set, "no pool selects its labels"));
        configs.chain(policies).chain(sets).collect()
    }

    pub(crate) fn idle_health_checks(&self) -> impl Iterator<Item = NoEffect> {
        let checks = self.documents_of::<MachineHealthCheck>();
        checks.filter_map(|check| Some(NoEffect::of(check, why_idle(check)?)))
    }
}

/// Why a health check replaces no Machine, if it does not.
pub(crate) fn why_idle(check: &Document) -> Option<String> {
    let decoded = check.decode::<MachineHealthCheck>().ok();
    if decoded.is_some_and(|check| check.object.validate().is_ok_and(|rules| rules.is_off())) {
        return Some("spec.maxUnhealthy is zero".into());
    }
    let mut types = ["Valid", "RemediationAllowed", "Effective"].into_iter();
    types
        .find_map(|type_| check.condition(type_, "False"))
        .map(redact::message)
}
