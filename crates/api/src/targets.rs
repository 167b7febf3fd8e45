//! What a pool has learnt of its targets: which are proven, and which have failed.
//!
//! It is an annotation of the pool, so it outlives every Node, Machine and controller.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::stored::{self, is_default};
use crate::{MachineConfigPool, history, keys};

/// For so long after a node has taken a config, a failure of that node counts against the config.
pub const WATCH_PERIOD: SignedDuration = SignedDuration::from_mins(15);

/// The value of [`keys::TARGETS`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Targets {
    /// The latest configs that every node has run with no failure, oldest first.
    pub proven: Vec<String>,
    /// The latest configs on which a node has failed, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: Vec<Failures>,
    /// What a new machine boots until the target is fit for it: the last proven config, less the
    /// credentials that have been revoked since.
    #[serde(skip_serializing_if = "is_default")]
    pub boot: Option<String>,
    /// Whether the target is in its canary, or a node has failed on it.
    #[serde(skip_serializing_if = "is_default")]
    pub withheld: bool,
}

/// The nodes that have failed on one config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Failures {
    /// The rendered config.
    pub config: String,
    /// Whether the config has failed, so that no other node gets it. If not, its nodes are suspects.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: bool,
    /// The MachineConfigs by which it differs from the last proven config.
    #[serde(skip_serializing_if = "is_default")]
    pub changed: Vec<String>,
    /// Whether it is the config by which nodes are restarted, so that there is nothing to go back to.
    #[serde(skip_serializing_if = "is_default")]
    pub restart: bool,
    /// The nodes, in the order in which they failed.
    pub nodes: Vec<NodeFailure>,
}

/// How one node has failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeFailure {
    /// The Node's name.
    pub name: String,
    /// Its UID, unless it went unseen.
    pub uid: String,
    /// What happened, to be read after its name.
    pub why: String,
    /// Its [`keys::RETRY`] at the time.
    #[serde(skip_serializing_if = "is_default")]
    pub retry: String,
    /// Whether somebody has had the config tried again since.
    #[serde(skip_serializing_if = "is_default")]
    pub excused: bool,
}

impl Targets {
    /// A pool that has no record trusts the config that all its nodes last ran.
    pub fn of(pool: &MachineConfigPool) -> Self {
        stored::annotation(pool, keys::TARGETS).unwrap_or_else(|| Self {
            proven: Vec::from_iter(pool.reached().map(String::from)),
            ..Self::default()
        })
    }

    /// The failures on a config, unless there are none or all are excused.
    pub fn failures_on(&self, config: &str) -> Option<&Failures> {
        let mut all = self.failures.iter();
        all.find(|failures| failures.config == config && failures.counted().next().is_some())
    }

    /// Whether no further node is to get the config.
    pub fn has_failed(&self, config: &str) -> bool {
        self.failures_on(config)
            .is_some_and(|failures| failures.failed)
    }

    /// Whether the pool's target is one that it has run before, so that to take it is to go back.
    pub fn trusts_target(&self, pool: &MachineConfigPool) -> bool {
        let is_target = |config: &String| Some(&**config) == pool.target();
        pool.is_pinned() || self.proven.iter().any(is_target)
    }

    /// Lets the pool's target be tried again, and the configs that went ahead of it. Returns those
    /// on which a node had failed.
    pub fn retry(&mut self, pool: &MachineConfigPool) -> Vec<String> {
        let revisions = history::revisions(pool);
        let is_current = |failures: &&mut Failures| {
            let config = &*failures.config;
            failures.counted().next().is_some()
                && (pool.target() == Some(config)
                    || revisions.iter().all(|other| other.config != config))
        };
        let excused = self.failures.iter_mut().filter(is_current).map(|failures| {
            failures.excuse();
            failures.config.clone()
        });
        excused.collect()
    }
}

impl Failures {
    /// The nodes that are not excused.
    pub fn counted(&self) -> impl Iterator<Item = &NodeFailure> {
        self.nodes.iter().filter(|node| !node.excused)
    }

    /// Takes the cause to have lain elsewhere.
    pub fn excuse(&mut self) {
        self.failed = false;
        self.nodes.iter_mut().for_each(|node| node.excused = true);
    }
}

/// The configs that a new machine of the pool may boot, the best first.
///
/// As in OpenShift, a new target is served only once a node runs it:
/// <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/pkg/server/cluster_server.go#L122>.
pub fn boot_configs(pool: &MachineConfigPool) -> Vec<String> {
    let targets = Targets::of(pool);
    // Until the status has caught up with the spec, its count is that of the target before.
    let is_in_use = pool.status.as_ref().is_some_and(|status| {
        status.updated_machine_count > 0
            && Some(status.observed_generation) == pool.metadata.generation
    });
    let reached = pool.reached().filter(|config| !targets.has_failed(config));
    let choices = match targets.boot.as_deref() {
        Some(boot) if targets.withheld => [Some(boot), None],
        _ if is_in_use || targets.trusts_target(pool) => [pool.target(), reached],
        boot => [boot.or(reached), pool.target()],
    };
    choices.into_iter().flatten().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_new_machine_gets_the_target_once_a_node_runs_it_and_nothing_speaks_against_it() {
        let withheld = json!({"proven": ["old"], "boot": "rotated", "withheld": true});
        for (targets, updated, observed, expected) in [
            (None, 0, 2, &["old", "new"][..]),
            (None, 1, 2, &["new", "old"]),
            (None, 3, 1, &["old", "new"]),
            (Some(json!({"boot": "rotated"})), 0, 2, &["rotated", "new"]),
            (Some(json!({"proven": ["new"]})), 0, 2, &["new", "old"]),
            (Some(withheld), 3, 2, &["rotated"]),
        ] {
            let annotations = targets.iter().map(|it| (keys::TARGETS, stored::encode(it)));
            let annotations = std::collections::BTreeMap::from_iter(annotations);
            let pool = serde_json::from_value(json!({
                "metadata": {"name": "worker", "generation": 2, "annotations": annotations},
                "spec": {"configuration": {"name": "new"}},
                "status": {"configuration": {"name": "old"}, "updatedMachineCount": updated, "observedGeneration": observed},
            }));
            assert_eq!(boot_configs(&pool.unwrap()), expected, "{targets:?}");
        }
    }
}
