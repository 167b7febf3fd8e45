//! The machines of the model, and their agents.

use std::collections::BTreeSet;

use millwright_plan::cluster::Pod;
use millwright_plan::{Node, Update, agent};

use super::{World, not_ready};

pub(crate) struct Machine {
    pub(crate) disk: agent::Machine,
    pub(crate) pods: Vec<Pod>,
    pub(crate) reboots: usize,
    /// Without an agent nothing moves on this machine.
    pub(crate) agent: Option<agent::Snapshot>,
    /// Whether a budget protects its pods.
    pub(crate) protected: bool,
    /// The steps that fail here: `apply`, `reboot`, and `kubelet` for one that does not come back.
    pub(crate) faults: BTreeSet<&'static str>,
}

impl Machine {
    pub(super) fn new(name: &str) -> Self {
        let disk = agent::Machine {
            config: None,
            boot_id: "0".into(),
            reboot_owed: false,
        };
        let pods = vec![Pod {
            namespace: "shop".into(),
            name: format!("web-{name}"),
            uid: name.into(),
            ..Pod::default()
        }];
        Self {
            disk,
            pods,
            reboots: 0,
            agent: None,
            protected: false,
            faults: BTreeSet::new(),
        }
    }
}

impl World {
    pub(crate) fn restart_agent(&mut self, name: &str) {
        let machine = self.machine(name);
        let mut snapshot = agent::Snapshot::new(machine.disk.clone());
        snapshot.observe(Update::Listed);
        machine.agent = Some(snapshot);
    }

    /// One step of a node's agent. Returns whether it did anything.
    pub(crate) fn work(&mut self, name: &str) -> bool {
        let Some(mut snapshot) = self.machine(name).agent.take() else {
            return false;
        };
        snapshot.observe(Update::Put(self.nodes[name].clone()));
        let action = agent::plan(&snapshot, self.now).action;
        if let Some(action) = &action {
            let outcome = self.perform(name, action);
            snapshot.record(action, outcome, self.now);
        }
        self.machine(name).agent.get_or_insert(snapshot);
        action.is_some()
    }

    fn perform(&mut self, name: &str, action: &agent::Action) -> agent::Outcome {
        let faults = self.machine(name).faults.clone();
        match action {
            agent::Action::EditNode(version, edit) => {
                self.writes += 1;
                self.patch_node(version, edit);
                agent::Outcome::Stored(self.nodes[name].clone().into())
            }
            agent::Action::Check(config) => self.check(name, config),
            agent::Action::Apply { .. } if faults.contains("apply") => {
                agent::Outcome::Failed("the disk is full".into())
            }
            agent::Action::Apply { config, reboot } => {
                let disk = &mut self.machine(name).disk;
                (disk.config, disk.reboot_owed) = (Some(config.clone()), *reboot);
                agent::Outcome::Applied(disk.clone())
            }
            agent::Action::Reboot if faults.contains("reboot") => agent::Outcome::ShuttingDown,
            agent::Action::Reboot => self.reboot(name, faults.contains("kubelet")),
        }
    }

    fn check(&mut self, name: &str, config: &str) -> agent::Outcome {
        let Some(stored) = self.configs.get(config) else {
            return agent::Outcome::Failed("not found".into());
        };
        let effect = millwright_render::Effect::of(stored).unwrap();
        let refused = |entry: &millwright_render::effect::Entry| matches!(&entry.kind, millwright_render::effect::Kind::File { contents, .. } if contents.0 == b"refused");
        if effect.paths.values().any(refused) {
            return agent::Outcome::Refused("a directory is in the way".into());
        }
        let fresh = self.machine(name).disk.config.is_none() && effect == Default::default();
        agent::Outcome::Checked { disruptive: !fresh }
    }

    fn reboot(&mut self, name: &str, kubelet_dies: bool) -> agent::Outcome {
        assert!(
            self.nodes[name].unschedulable,
            "{name} rebooted without a cordon"
        );
        let machine = self.machine(name);
        assert!(
            machine.pods.iter().all(|it| it.stays),
            "{name} rebooted undrained"
        );
        machine.reboots += 1;
        (machine.disk.boot_id, machine.disk.reboot_owed) = (machine.reboots.to_string(), false);
        let boot_id = machine.disk.boot_id.clone();
        self.restart_agent(name);
        self.edit_node(name, |node| match kubelet_dies {
            true => node.ailment = Node::from(not_ready()).ailment,
            false => (node.boot_id, node.ailment) = (boot_id, None),
        });
        agent::Outcome::ShuttingDown
    }
}
