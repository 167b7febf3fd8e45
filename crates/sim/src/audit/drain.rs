//! What an agent does to its machine: no reboot with pods on it, and no setting that nobody chose.

use jiff::Timestamp;
use millwright_api::keys;
use millwright_render::Effect;
use millwright_render::effect::Kind as Entry;
use serde_json::Value;

use crate::api::{Kind, Object, Transition};
use crate::{Actor, Invariant, World};

/// The file at a path, as JSON.
pub(crate) fn file(effect: &Effect, path: &str) -> Option<Value> {
    match &effect.paths.get(path)?.kind {
        Entry::File { contents, .. } => Some(
            millwright_yaml::read("", &contents.0)
                .ok()?
                .first()?
                .value()
                .clone(),
        ),
        _ => None,
    }
}

impl World {
    /// The kubelet's settings in a config.
    pub(crate) fn kubelet_conf(effect: &Effect) -> Option<Value> {
        file(effect, "/etc/kubernetes/kubelet.conf")
    }

    /// What the NodeConfig's file holds in a config.
    pub(crate) fn node_config_in(effect: &Effect) -> Option<Value> {
        file(effect, crate::edit::NODE_CONFIG_FILE)
    }

    /// The credentials for registries in a config.
    pub(crate) fn pull_secret_in(effect: &Effect) -> Option<Value> {
        file(effect, "/var/lib/kubelet/config.json")
    }

    pub(super) fn audit_meddling(&mut self, actor: Actor, transition: &Transition) {
        let (Some(before), after) = (&transition.before, &transition.after) else {
            return;
        };
        let name = after.name();
        let is_cordoned = Object::is_cordoned;
        let differs = |key| before.annotation(key) != after.annotation(key);
        if (transition.is_gone || !is_cordoned(after)) && self.audit.held_by_user.contains(name) {
            self.audit.held_by_user.remove(name);
        }
        if actor == Actor::User {
            let protocol = [
                keys::DESIRED_CONFIG,
                keys::DESIRED_DRAIN,
                keys::LAST_APPLIED_DRAIN,
                keys::CORDON,
            ];
            if transition.is_gone
                || is_cordoned(before) != is_cordoned(after)
                || protocol.into_iter().any(differs)
            {
                self.audit.meddled.insert(name.into());
            }
            if is_cordoned(after)
                && !transition.is_gone
                && (!is_cordoned(before) || differs(keys::CORDON))
            {
                self.audit.held_by_user.insert(name.into());
            }
        } else if actor == Actor::Pools && differs(keys::LAST_APPLIED_DRAIN) && after.is_drained() {
            // No budget keeps a node with no kubelet from going back.
            let is_rescue = !after.is_ready() && self.is_going_back(after);
            match is_rescue {
                true => self.audit.meddled.insert(name.into()),
                false => self.audit.meddled.remove(name),
            };
        }
    }

    fn is_going_back(&self, node: &Object) -> bool {
        let mut pools = self.api.list(Kind::MachineConfigPool);
        let was_run = |pool: &std::rc::Rc<Object>| {
            [keys::HISTORY, keys::TARGETS]
                .iter()
                .any(|key| pool.annotation(key).contains(node.desired()))
        };
        node.has_failed() || pools.any(was_run)
    }

    /// An agent that has yet to change the disk, and sees its node in service, knows that it is not
    /// drained.
    pub(super) fn audit_agent_caught_up(&mut self, index: usize) {
        let host = &self.hosts[index];
        if self.audit.meddled.contains(&host.name)
            && !host.disk.reboot_owed
            && host.disk.record.verification.is_none()
            && self
                .api
                .get(Kind::Node, &host.name)
                .is_some_and(|node| !node.is_cordoned() && !node.is_retiring())
        {
            self.audit.meddled.remove(&host.name);
        }
    }

    /// What is wrong with taking the node down, unless a user has brought that about. An evicted pod
    /// counts as gone if its grace period is over `by` then.
    pub(super) fn undrained(&self, name: &str, by: Timestamp) -> Option<String> {
        let node = self.api.get(Kind::Node, name);
        let node = node.filter(|_| !self.audit.meddled.contains(name))?;
        let is_running = |pod: &&std::rc::Rc<Object>| {
            let owner = &pod.json["metadata"]["ownerReferences"][0];
            let has_ended = pod
                .meta("deletionTimestamp")
                .parse()
                .is_ok_and(|ends: Timestamp| ends <= by);
            let is_static =
                pod.json["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_string();
            let has_finished = ["Succeeded", "Failed"]
                .iter()
                .any(|phase| pod.json["status"]["phase"] == *phase);
            !(has_ended || has_finished || is_static || owner["kind"] == "DaemonSet")
        };
        match self.api.pods_on(name).find(is_running) {
            Some(pod) => Some(format!("pod {} on it", pod.key())),
            None => (!node.is_cordoned()).then(|| "no cordon".into()),
        }
    }

    pub(crate) fn audit_reboot(&mut self, index: usize) {
        let name = &self.hosts[index].name;
        let node = self.api.get(Kind::Node, name);
        let is_alone = node.is_some_and(|node| node.annotation(keys::TOPOLOGY) == "SingleReplica");
        // One that has failed since its update counted is out of service already.
        let is_excused = is_alone || self.hosts[index].has_failed_late;
        if let Some(fault) = self.undrained(name, self.now).filter(|_| !is_excused) {
            self.violate(Invariant::Drained, format!("{name} reboots with {fault}"));
        }
    }

    /// An agent has put another config on the disk.
    pub(crate) fn audit_disruption(&mut self, index: usize) {
        let name = self.hosts[index].name.clone();
        self.audit_disrupted(&name);
        if let Some(conf) = Self::kubelet_conf(&self.hosts[index].effect) {
            let period = &conf["nodeStatusReportFrequency"];
            if period != "5m" {
                self.violate(
                    Invariant::Unset,
                    format!("the kubelet of {name} reports every {period}, not every 5m"),
                );
            }
        }
    }
}
