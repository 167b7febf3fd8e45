//! The machines of the model, and their agents.

use std::collections::BTreeSet;
use std::path::PathBuf;

use millwright_api::{DisruptionPolicies, keys};
use millwright_plan::agent::{self, Action, Cost, Drift, Health, Job, Outcome};
use millwright_plan::cluster::Pod;
use millwright_plan::{Node, Update};
use millwright_render::Effect;
use millwright_render::effect::{Entry, Kind};

use super::{World, not_ready};

pub(crate) struct Machine {
    pub(crate) disk: agent::Machine,
    pub(crate) pods: Vec<Pod>,
    pub(crate) reboots: usize,
    /// Without an agent nothing moves on this machine.
    pub(crate) agent: Option<agent::Snapshot>,
    /// Whether a budget protects its pods.
    pub(crate) protected: bool,
    /// What fails here: `stage`, `apply`, `reboot`, `finalize` and `job`; `kubelet` for one that does
    /// not come back, `offline` for an API server out of reach, and `repair` for one that is undone.
    pub(crate) faults: BTreeSet<&'static str>,
    pub(crate) policies: DisruptionPolicies,
    /// What systemd has been told.
    pub(crate) jobs: Vec<Job>,
    pub(crate) repairs: usize,
    /// The running OS deployment, and the one that boots next.
    pub(crate) deployments: [String; 2],
    /// The effects of the config on disk, the checked one and the previous one.
    effects: [Effect; 3],
    previous: Option<String>,
}

impl Machine {
    pub(super) fn new(name: &str) -> Self {
        Self {
            disk: agent::Machine {
                boot_id: "0".into(),
                ..Default::default()
            },
            pods: vec![Pod {
                namespace: "shop".into(),
                name: format!("web-{name}"),
                uid: name.into(),
                ..Pod::default()
            }],
            reboots: 0,
            agent: None,
            protected: false,
            faults: BTreeSet::new(),
            policies: DisruptionPolicies::built_in(),
            jobs: Vec::new(),
            repairs: 0,
            deployments: ["first".into(), "first".into()],
            effects: Default::default(),
            previous: None,
        }
    }

    pub(crate) fn edit_by_hand(&mut self, path: &str) {
        self.disk.drift = Drift::At([PathBuf::from(path)].into());
    }

    /// Whether the config on disk has a file with these contents.
    fn runs(&self, contents: &str) -> bool {
        holds(&self.effects[0], contents)
    }

    fn is_offline(&self) -> bool {
        self.faults.contains("offline") || (self.runs("offline") && !self.disk.reboot_owed)
    }

    fn take(&mut self, action: &Action) -> Outcome {
        let fails = |step| self.faults.contains(step);
        match action.clone() {
            Action::Stage(config) => {
                self.disk.staged = Some(config.clone());
                if fails("stage") {
                    return Outcome::Failed("no such image".into());
                }
                return Outcome::Staged(Some((self.deployments[0].clone(), config)));
            }
            Action::Unstage => self.disk.staged = None,
            Action::Apply { .. } if fails("apply") => {
                return Outcome::Failed("the disk is full".into());
            }
            Action::Apply {
                config,
                reboot,
                record,
            } => {
                self.previous = self.disk.config.replace(config);
                self.effects[2] = self.effects[0].clone();
                self.effects[0] = self.effects[1].clone();
                (self.disk.reboot_owed, self.disk.record) = (reboot, *record);
                (self.disk.forced, self.disk.drift) = Default::default();
            }
            Action::Run(job) => {
                self.disk.record.attempts += 1;
                self.jobs.push(job);
                if self.faults.contains("job") {
                    return Outcome::Failed("the unit failed".into());
                }
                self.disk.record = self.disk.record.after_job();
            }
            Action::Save(record) | Action::Confirm(record) => self.disk.record = *record,
            Action::RevertOs { deployment, record } => {
                (self.disk.reboot_owed, self.disk.record) =
                    (deployment != self.deployments[0], *record);
                self.deployments[1] = deployment;
            }
            Action::Restore { reboot, record } => {
                (self.disk.config, self.effects[0]) =
                    (self.previous.clone(), self.effects[2].clone());
                (self.disk.reboot_owed, self.disk.record) = (reboot, *record);
            }
            Action::Repair { .. } => {
                if !fails("repair") {
                    self.disk.drift = Drift::default();
                }
                self.repairs += 1;
            }
            other => panic!("{other:?} is not the machine's to do"),
        }
        Outcome::Done
    }

    fn probe(&self, node: &Node) -> Outcome {
        let trial = self.disk.record.trial.as_ref().unwrap();
        let elsewhere = |(_, new): &(_, String)| *new != self.deployments[0];
        let unready = match () {
            () if self.is_offline() => Some("no cluster"),
            () => (!node.serves(&self.disk.boot_id)).then_some("no kubelet"),
        };
        Outcome::Probed(Health {
            unready: unready.map(String::from),
            faults: Vec::from_iter(self.runs("crash").then(|| "a unit failed".into())),
            starting: self.runs("slow"),
            fatal: trial
                .deployments
                .as_ref()
                .is_some_and(elsewhere)
                .then(|| "the old OS booted".into()),
        })
    }
}

fn holds(effect: &Effect, text: &str) -> bool {
    let is_it = |it: &Entry| matches!(&it.kind, Kind::File { contents, .. } if contents.0 == text.as_bytes());
    effect.paths.values().any(is_it)
}

impl World {
    pub(crate) fn restart_agent(&mut self, name: &str) {
        let machine = self.machine(name);
        machine.agent = Some(agent::Snapshot::new(machine.disk.clone()));
    }

    /// One step of a node's agent. Returns whether it did anything.
    pub(crate) fn work(&mut self, name: &str) -> bool {
        let Some(mut snapshot) = self.machine(name).agent.take() else {
            return false;
        };
        snapshot.observe_machine(self.machine(name).disk.clone(), self.now);
        snapshot.observe(Update::Listing);
        if !self.machine(name).is_offline() {
            snapshot.observe(Update::Put(self.nodes[name].clone()));
            snapshot.observe(Update::Listed);
        }
        let action = agent::plan(&snapshot, self.now).action;
        if let Some(action) = &action {
            let outcome = self.perform(name, action);
            snapshot.record(action, outcome, self.now);
        }
        self.machine(name).agent.get_or_insert(snapshot);
        action.is_some()
    }

    fn perform(&mut self, name: &str, action: &Action) -> Outcome {
        match action {
            Action::EditNode(version, edit) => {
                self.writes += 1;
                self.patch_node(version, edit);
                Outcome::Stored(self.nodes[name].clone().into())
            }
            Action::Check(config) => self.check(name, config),
            Action::Probe => self.machines[name].probe(&self.nodes[name]),
            Action::Reboot if self.machine(name).faults.contains("reboot") => Outcome::ShuttingDown,
            Action::Reboot => self.reboot(name),
            _ => self.machine(name).take(action),
        }
    }

    fn check(&mut self, name: &str, config: &str) -> Outcome {
        let Some(stored) = self.configs.get(config) else {
            return Outcome::Failed("not found".into());
        };
        let effect = Effect::of(stored).unwrap();
        if holds(&effect, "refused") {
            return Outcome::Refused("a directory is in the way".into());
        }
        let machine = self.machine(name);
        let cost = Cost::of(
            &machine.effects[0],
            &effect,
            &machine.policies,
            machine.disk.forced,
        );
        machine.effects[1] = effect;
        Outcome::Checked(cost)
    }

    fn reboot(&mut self, name: &str) -> Outcome {
        let (node, machine) = (&self.nodes[name], &self.machines[name]);
        if node.get(keys::TOPOLOGY) != "SingleReplica" {
            assert!(node.unschedulable, "{name} rebooted without a cordon");
            assert!(
                machine.pods.iter().all(|it| it.stays),
                "{name} rebooted undrained"
            );
        }
        self.power_cycle(name);
        Outcome::ShuttingDown
    }

    /// A staged deployment starts only if the agent has asked for the reboot.
    pub(crate) fn power_cycle(&mut self, name: &str) {
        let machine = self.machine(name);
        let finalizes = machine.disk.reboot_owed && !machine.faults.contains("finalize");
        if let Some(staged) = machine.disk.staged.take().filter(|_| finalizes) {
            machine.deployments[1] = staged;
        }
        machine.deployments[0] = machine.deployments[1].clone();
        machine.reboots += 1;
        (machine.disk.boot_id, machine.disk.reboot_owed) = (machine.reboots.to_string(), false);
        let boot_id = machine.disk.boot_id.clone();
        let is_silent = machine.faults.contains("kubelet")
            || machine.runs("kubelet")
            || machine.runs("offline");
        self.restart_agent(name);
        self.edit_node(name, |node| match is_silent {
            true => node.ailment = Node::from(not_ready()).ailment,
            false => (node.boot_id, node.ailment) = (boot_id, None),
        });
    }
}
