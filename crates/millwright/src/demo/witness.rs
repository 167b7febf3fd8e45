//! What the demo has seen of a rollout. It judges by Nodes and Pods, not by the pool's own counts.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use millwright_api::{MachineConfigPool, keys};
use millwright_local::{is_ready, is_serving};

use super::board::Row;

/// One change in the cluster.
pub(super) enum Sight {
    Node(String, Worker),
    Pod { name: String, serving: bool },
    Pool(Box<MachineConfigPool>),
}

impl Sight {
    pub(super) fn node(event: Event<Node>) -> Option<Self> {
        let (node, exists) = object(event)?;
        Some(Self::Node(
            node.name_any(),
            if exists {
                Worker::from(&node)
            } else {
                Worker::default()
            },
        ))
    }

    pub(super) fn pod(event: Event<Pod>) -> Option<Self> {
        let (pod, exists) = object(event)?;
        Some(Self::Pod {
            name: pod.name_any(),
            serving: exists && is_serving(&pod),
        })
    }

    pub(super) fn pool(event: Event<MachineConfigPool>) -> Option<Self> {
        Some(Self::Pool(Box::new(object(event)?.0)))
    }
}

/// The object of an event, and whether it still exists.
fn object<K>(event: Event<K>) -> Option<(K, bool)> {
    match event {
        Event::Apply(object) | Event::InitApply(object) => Some((object, true)),
        Event::Delete(object) => Some((object, false)),
        Event::Init | Event::InitDone => None,
    }
}

#[derive(Clone, Default)]
pub(super) struct Worker {
    config: String,
    boot_id: String,
    /// What keeps it out of service, if anything.
    step: Option<&'static str>,
}

impl From<&Node> for Worker {
    fn from(node: &Node) -> Self {
        let note = |key| node.annotations().get(key).map_or("", String::as_str);
        let is_cordoned = node
            .spec
            .as_ref()
            .is_some_and(|spec| spec.unschedulable == Some(true));
        let is_done =
            note(keys::STATE) == "Done" && note(keys::CURRENT_CONFIG) == note(keys::DESIRED_CONFIG);
        let wants_drain = note(keys::DESIRED_DRAIN).starts_with("drain-");
        let steps = [
            (
                wants_drain && note(keys::DESIRED_DRAIN) != note(keys::LAST_APPLIED_DRAIN),
                "draining",
            ),
            (note(keys::POST_CONFIG_ACTION) == "Rebooting", "rebooting"),
            (wants_drain, "writing the new config"),
            (is_cordoned, "returning to service"),
            (!is_ready(node), "not ready"),
            (!is_done, "updating"),
        ];
        let info = node
            .status
            .as_ref()
            .and_then(|status| status.node_info.as_ref());
        Self {
            config: note(keys::CURRENT_CONFIG).into(),
            boot_id: info.map(|info| info.boot_id.clone()).unwrap_or_default(),
            step: steps
                .into_iter()
                .find_map(|(applies, step)| applies.then_some(step)),
        }
    }
}

#[derive(Default)]
pub(super) struct Witness {
    worker_count: usize,
    replicas: usize,
    pool: MachineConfigPool,
    workers: BTreeMap<String, Worker>,
    serving: BTreeSet<String>,
    /// The workers as they were when the rollout began.
    before: BTreeMap<String, Worker>,
    most_unavailable: usize,
    fewest_serving: usize,
}

impl Witness {
    pub(super) fn new(worker_count: usize, replicas: usize) -> Self {
        Self {
            worker_count,
            replicas,
            ..Self::default()
        }
    }

    pub(super) fn see(&mut self, sight: Option<Sight>) {
        match sight {
            Some(Sight::Node(name, worker)) => drop(self.workers.insert(name, worker)),
            Some(Sight::Pod {
                name,
                serving: true,
            }) => drop(self.serving.insert(name)),
            Some(Sight::Pod {
                name,
                serving: false,
            }) => drop(self.serving.remove(&name)),
            Some(Sight::Pool(pool)) => self.pool = *pool,
            None => {}
        }
        let unavailable = self
            .workers
            .values()
            .filter(|worker| worker.step.is_some())
            .count();
        self.most_unavailable = self.most_unavailable.max(unavailable);
        self.fewest_serving = self.fewest_serving.min(self.serving.len());
    }

    /// The config that the pool and every worker are on, if nothing is moving and every pod serves.
    pub(super) fn settled_on(&self) -> Option<&str> {
        let target = self.pool.target()?;
        let on_target = self
            .workers
            .values()
            .filter(|worker| worker.step.is_none() && worker.config == target);
        let is_settled = on_target.count() == self.worker_count
            && self.serving.len() == self.replicas
            && self.pool.reached() == Some(target);
        is_settled.then_some(target)
    }

    /// Starts keeping score from a settled state, and returns its config.
    pub(super) fn begin(&mut self) -> String {
        self.before = self.workers.clone();
        (self.most_unavailable, self.fewest_serving) = (0, self.serving.len());
        self.pool.target().unwrap_or_default().into()
    }

    pub(super) fn is_degraded(&self) -> bool {
        self.pool
            .condition("Degraded")
            .is_some_and(|condition| condition.holds())
    }

    pub(super) fn rows(&self) -> Vec<Row> {
        let pool = format!("wants {}", self.pool.target().unwrap_or("no config yet"));
        let workers = self.workers.iter().map(|(name, worker)| {
            let is_new = self
                .before
                .get(name)
                .is_some_and(|before| before.config != worker.config);
            (
                name.clone(),
                worker
                    .step
                    .unwrap_or(if is_new { "updated" } else { "waiting" })
                    .into(),
            )
        });
        let pods = format!("{} of {} serving", self.serving.len(), self.replicas);
        [("pool".into(), pool)]
            .into_iter()
            .chain(workers)
            .chain([("web pods".into(), pods)])
            .collect()
    }

    /// The rows and the pool's own explanations, on one line.
    pub(super) fn summary(&self) -> String {
        let rows = self
            .rows()
            .into_iter()
            .map(|(name, state)| format!("{name} {state}"));
        let conditions = self
            .pool
            .status
            .iter()
            .flat_map(|status| &status.conditions);
        let causes = conditions
            .filter(|it| it.holds())
            .map(|it| format!("{}: {}", it.type_, it.message));
        rows.chain(causes).collect::<Vec<_>>().join("; ")
    }

    /// What was seen, a line for each claim, or the first promise that was broken.
    pub(super) fn verdict(
        &self,
        max_unavailable: usize,
        min_available: usize,
    ) -> anyhow::Result<Vec<String>> {
        let (most, fewest) = (self.most_unavailable, self.fewest_serving);
        let nodes = format!(
            "Most nodes out of service at once: {most} (maxUnavailable is {max_unavailable})"
        );
        ensure!(
            most <= max_unavailable,
            "the pool's budget was broken. {nodes}"
        );
        let pods = format!(
            "Fewest pods serving at once: {fewest} (the PodDisruptionBudget needs {min_available})"
        );
        ensure!(
            fewest >= min_available,
            "the workload's budget was broken. {pods}"
        );

        let mut lines = Vec::new();
        for ((name, old), new) in self.before.iter().zip(self.workers.values()) {
            ensure!(new.config != old.config, "{name} was not updated");
            ensure!(new.boot_id != old.boot_id, "{name} did not reboot");
            lines.push(format!(
                "{name} is updated; its boot ID went from {:.8} to {:.8}",
                old.boot_id, new.boot_id
            ));
        }
        lines.extend([nodes, pods]);
        Ok(lines)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays a story about the nodes `a` and `b` and the pods `p` and `q`, a word for each sight.
    fn verdict(story: &str) -> Result<(), String> {
        let sight = |word: &str| {
            let (name, act) = word.split_at(1);
            let node = |config: &str, boot_id: &str, step| {
                Sight::Node(
                    name.into(),
                    Worker {
                        config: config.into(),
                        boot_id: boot_id.into(),
                        step,
                    },
                )
            };
            Some(match act {
                "-old" => node("old", "1", None),
                "-drains" => node("old", "1", Some("draining")),
                "-new" => node("new", "2", None),
                "-new-unbooted" => node("new", "1", None),
                _ => Sight::Pod {
                    name: name.into(),
                    serving: act == "-up",
                },
            })
        };
        let mut witness = Witness::new(2, 2);
        "a-drains b-drains a-old b-old p-up q-up"
            .split(' ')
            .for_each(|word| witness.see(sight(word)));
        witness.begin();
        story.split(' ').for_each(|word| witness.see(sight(word)));
        witness
            .verdict(1, 1)
            .map(drop)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_broken_promise_fails_the_demo_even_if_all_ends_well() {
        assert_eq!(
            verdict("a-drains p-down p-up a-new b-drains q-down q-up b-new"),
            Ok(())
        );
        for (story, complaint) in [
            (
                "a-drains b-drains a-new b-new",
                "the pool's budget was broken",
            ),
            (
                "a-drains p-down a-new b-drains q-down p-up q-up b-new",
                "the workload's budget was broken",
            ),
            ("a-drains a-new b-drains b-new-unbooted", "b did not reboot"),
            ("a-drains a-new", "b was not updated"),
        ] {
            let error = verdict(story).unwrap_err();
            assert!(error.starts_with(complaint), "{story}: {error}");
        }
    }
}
