//! A cluster in memory: stored objects, a controller that hears of them late, and machines.

mod machine;

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use millwright_api::rollout_policy::RolloutPolicy;
use millwright_api::{Condition, MachineConfig, MachineConfigPool, keys};
use millwright_plan::cluster::{self, Action, Observation, Outcome};
use millwright_plan::{Node, NodeEdit, Update, Version};
use serde_json::{Value, json};

use self::machine::Machine;

pub(crate) struct World {
    pub(crate) now: Timestamp,
    version: u64,
    pub(crate) pools: BTreeMap<String, MachineConfigPool>,
    pub(crate) configs: BTreeMap<String, MachineConfig>,
    pub(crate) nodes: BTreeMap<String, Node>,
    pub(crate) machines: BTreeMap<String, Machine>,
    policy: Option<RolloutPolicy>,
    controller: cluster::Snapshot,
    /// What the controller's watches have yet to deliver.
    unheard: VecDeque<Observation>,
    pub(crate) writes: usize,
    pub(crate) events: Vec<cluster::Event>,
}

/// A config of the role that writes one file. Machines refuse the contents `refused`.
pub(crate) fn config(name: &str, role: &str, contents: &str) -> MachineConfig {
    let file = json!({"path": format!("/etc/{name}"), "contents": {"source": format!("data:,{contents}")}});
    with_storage(name, role, json!({"files": [file]}))
}

pub(crate) fn with_storage(name: &str, role: &str, storage: Value) -> MachineConfig {
    let config = json!({"ignition": {"version": "3.2.0"}, "storage": storage});
    serde_json::from_value(json!({"metadata": {"name": name, "labels": {keys::ROLE: role}}, "spec": {"config": config}})).unwrap()
}

impl World {
    /// A converged cluster of workers `n0`, `n1` and so on, each with one pod.
    pub(crate) fn with_workers(count: usize) -> Self {
        let mut world = Self {
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            version: 0,
            pools: BTreeMap::new(),
            configs: BTreeMap::new(),
            nodes: BTreeMap::new(),
            machines: BTreeMap::new(),
            policy: None,
            controller: cluster::Snapshot::default(),
            unheard: VecDeque::new(),
            writes: 0,
            events: Vec::new(),
        };
        world.restart_controller();
        (0..count).for_each(|index| world.join(&format!("n{index}")));
        world.run_for(10);
        world.events.clear();
        world
    }

    pub(crate) fn join(&mut self, name: &str) {
        let mut node = Node::default();
        (node.version.name, node.created, node.boot_id) = (name.into(), Some(self.now), "0".into());
        node.labels.insert(keys::node_role("worker"), String::new());
        self.put_node(node);
        self.machines.insert(name.into(), Machine::new(name));
        self.restart_agent(name);
    }

    pub(crate) fn machine(&mut self, name: &str) -> &mut Machine {
        self.machines.get_mut(name).unwrap()
    }

    pub(crate) fn target(&self) -> String {
        self.pools["worker"].target().unwrap().into()
    }

    /// A condition of the worker pool.
    pub(crate) fn condition(&self, type_: &str) -> &Condition {
        self.pools["worker"].condition(type_).unwrap()
    }

    /// The nodes that have been told to run the worker pool's target.
    pub(crate) fn told(&self) -> Vec<&str> {
        self.nodes
            .values()
            .filter(|it| it.desired() == self.target())
            .map(Node::name)
            .collect()
    }

    pub(crate) fn reboots(&self) -> Vec<usize> {
        self.machines.values().map(|it| it.reboots).collect()
    }

    fn next_version(&mut self) -> String {
        self.version += 1;
        self.version.to_string()
    }

    fn announce(&mut self, observation: Observation) -> Outcome {
        self.unheard.push_back(observation.clone());
        Outcome::Stored(observation)
    }

    pub(crate) fn apply(&mut self, mut config: MachineConfig) -> Outcome {
        config.metadata.resource_version = Some(self.next_version());
        self.configs
            .insert(config.metadata.name.clone().unwrap(), config.clone());
        self.announce(Observation::Config(Update::Put(config.into())))
    }

    pub(crate) fn delete(&mut self, config: &str) {
        self.configs.remove(config);
        self.announce(Observation::Config(Update::Removed(config.into())));
    }

    pub(crate) fn put_pool(&mut self, mut pool: MachineConfigPool) -> Outcome {
        pool.metadata.resource_version = Some(self.next_version());
        self.pools
            .insert(pool.metadata.name.clone().unwrap(), pool.clone());
        self.announce(Observation::Pool(Update::Put(pool).into()))
    }

    pub(crate) fn edit_pool(
        &mut self,
        name: &str,
        edit: impl FnOnce(&mut MachineConfigPool),
    ) -> Outcome {
        let mut pool = self.pools[name].clone();
        edit(&mut pool);
        self.put_pool(pool)
    }

    fn put_node(&mut self, mut node: Node) -> Outcome {
        node.version.resource_version = self.next_version();
        self.nodes.insert(node.name().into(), node.clone());
        self.announce(Observation::Node(Update::Put(node)))
    }

    pub(crate) fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) -> Outcome {
        let mut node = self.nodes[name].clone();
        edit(&mut node);
        self.put_node(node)
    }

    fn patch_node(&mut self, version: &Version, edit: &NodeEdit) -> Outcome {
        if self.nodes[&version.name].version != *version {
            return Outcome::Stale;
        }
        self.edit_node(&version.name, |node| *node = node.edited(edit))
    }

    pub(crate) fn restart_controller(&mut self) {
        self.controller = cluster::Snapshot::default();
        let pools = self
            .pools
            .values()
            .cloned()
            .map(Update::Put)
            .chain([Update::Listed]);
        let configs = self
            .configs
            .values()
            .map(|it| Update::Put(it.clone().into()))
            .chain([Update::Listed]);
        let nodes = self
            .nodes
            .values()
            .cloned()
            .map(Update::Put)
            .chain([Update::Listed]);
        let news = pools
            .map(|it| Observation::Pool(it.into()))
            .chain(configs.map(Observation::Config));
        self.unheard = news.chain(nodes.map(Observation::Node)).collect();
        let policies = self
            .policy
            .clone()
            .map(Update::Put)
            .into_iter()
            .chain([Update::Listed]);
        self.unheard
            .extend(policies.map(|it| Observation::Policy(it.into())));
        self.unheard.extend([
            Observation::Configuration(Update::Listed.into()),
            Observation::Infrastructure(Update::Listed.into()),
        ]);
    }

    /// Gives the worker pool a RolloutPolicy with this spec.
    pub(crate) fn set_policy(&mut self, spec: Value) {
        let metadata = json!({"name": "worker", "resourceVersion": self.next_version()});
        let policy: RolloutPolicy =
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        self.policy = Some(policy.clone());
        self.announce(Observation::Policy(Update::Put(policy).into()));
    }

    /// Delivers up to so many watch events to the controller.
    pub(crate) fn hear(&mut self, most: usize) {
        for observation in self.unheard.drain(..most.min(self.unheard.len())) {
            self.controller.observe(observation, self.now);
        }
    }

    /// One pass of the controller. Returns whether it did anything.
    pub(crate) fn control(&mut self, replies_lost: bool) -> bool {
        let plan = cluster::plan(&self.controller, self.now);
        if self.controller.forget_unwanted(&plan) {
            return true;
        }
        for step in &plan.steps {
            let outcome = self.serve(&step.action);
            self.events.extend(step.event.clone());
            let outcome = if replies_lost {
                Outcome::Failed("timed out".into())
            } else {
                outcome
            };
            self.controller.record(&step.action, outcome, self.now);
        }
        !plan.steps.is_empty()
    }

    fn serve(&mut self, action: &Action) -> Outcome {
        self.writes += usize::from(!matches!(action, Action::ListPods(_)));
        let stored = |config: &MachineConfig| {
            self.configs
                .get(config.metadata.name.as_ref()?)?
                .metadata
                .resource_version
                .clone()
        };
        match action.clone() {
            Action::CreatePool(pool)
                if self
                    .pools
                    .contains_key(pool.metadata.name.as_ref().unwrap()) =>
            {
                Outcome::Stale
            }
            Action::CreatePool(pool) => self.put_pool(*pool),
            Action::StoreConfig(config) if stored(&config) != config.metadata.resource_version => {
                Outcome::Stale
            }
            Action::StoreConfig(config) => self.apply(*config),
            Action::EditPool(it, _) | Action::SetStatus(it, _)
                if Version::from(&self.pools[&it.name]) != it =>
            {
                Outcome::Stale
            }
            Action::EditPool(it, edit) => self.edit_pool(&it.name, |pool| {
                pool.spec.configuration = edit.configuration.or(pool.spec.configuration.take());
                let annotations = pool.metadata.annotations.get_or_insert_default();
                annotations.retain(|key, _| !edit.annotations.contains_key(key.as_str()));
                annotations.extend(
                    edit.annotations
                        .into_iter()
                        .filter_map(|(key, value)| Some((key.into(), value?))),
                );
            }),
            Action::DeleteConfig(it) => {
                self.delete(&it.name);
                Outcome::Deleted
            }
            Action::SetDisruptionStatus(..) => {
                unreachable!("the model has no MachineConfiguration")
            }
            Action::SetStatus(it, status) => {
                self.edit_pool(&it.name, |pool| pool.status = Some(*status))
            }
            Action::EditNode(version, edit) => self.patch_node(&version, &edit),
            Action::ListPods(node) => Outcome::Pods(self.machine(&node).pods.clone()),
            Action::Evict(node, _) if self.machine(&node).protected => {
                Outcome::Failed("The disruption budget web needs 1".into())
            }
            Action::Evict(node, pod) | Action::DeletePod(node, pod) => {
                self.machine(&node).pods.retain(|it| *it != pod);
                Outcome::Deleted
            }
        }
    }

    /// Lets every part act, with no faults, for so many seconds.
    pub(crate) fn run_for(&mut self, seconds: i64) {
        let names: Vec<String> = self.machines.keys().cloned().collect();
        for _ in 0..seconds {
            let rested = (0..500).any(|_| {
                self.hear(usize::MAX);
                let agents = names.iter().filter(|name| self.work(name)).count();
                !self.control(false) && agents == 0
            });
            assert!(rested, "the planners act without end at one instant");
            self.now += SignedDuration::from_secs(1);
        }
    }
}

pub(crate) fn not_ready() -> k8s_openapi::api::core::v1::Node {
    serde_json::from_value(
        json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
    )
    .unwrap()
}
