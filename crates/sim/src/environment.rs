//! What hardware, kubelets and Kubernetes' own controllers do, each step at a moment of its own.

use std::rc::Rc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use millwright_api::targets::boot_configs;
use millwright_api::{MachineConfig, MachineConfigPool, keys};
use millwright_controllers::Node;
use millwright_controllers::agent::digest;
use millwright_render::Effect;
use serde_json::{Value, json};

use crate::api::{Kind, Object, Part, Request, text};
use crate::host::{KubeletState, Power};
use crate::{Actor, Delivery, Flaw, World, manifests};

/// How long the workload's pods take to end, in seconds.
const GRACE: i64 = 5;

#[derive(Debug, PartialEq)]
pub(crate) enum HostStep {
    Halt,
    Boot,
    /// Its config does it harm.
    Strike,
    Register,
    /// The kubelet reports Ready.
    Report,
    /// It stops reporting, which nobody can see yet.
    FallSilent,
    /// Kubernetes marks its Node.
    GiveUp,
    EndPod(String),
    Schedule,
    /// It is through with its pinned images.
    Pull(Value),
}

impl World {
    /// The Node of this name, as the rollout's planners read it.
    pub fn node(&self, name: &str) -> Option<Rc<Node>> {
        self.api.get(Kind::Node, name)?.view::<core::Node, _>()
    }

    /// What the stored MachineConfig of this name does to a machine.
    pub(crate) fn effect(&self, config: &str) -> Option<Rc<Effect>> {
        let stored = self.api.get(Kind::MachineConfig, config)?;
        stored.derive(|| Effect::of(&*stored.decoded::<MachineConfig>()?).ok())
    }

    /// The stored MachineConfig of this name, and its effect.
    pub(crate) fn config(&self, name: &str) -> Option<(Rc<MachineConfig>, Rc<Effect>)> {
        let stored = self.api.get(Kind::MachineConfig, name)?;
        stored.decoded().zip(self.effect(name))
    }

    /// The next thing that happens on or to a machine, and when.
    pub(crate) fn host_step(&self, index: usize) -> Option<(Timestamp, HostStep)> {
        let (host, at_once) = (self.hosts.get(index)?, |host_step| {
            Some((self.now, host_step))
        });
        let is_ended = host
            .server
            .is_some_and(|server| !self.cloud.servers[server].is_alive());
        let boot = match host.power {
            Power::On | Power::Booting(_) if is_ended => return at_once(HostStep::Halt),
            Power::Booting(_) if !host.has_booted() && self.never_joins(host) => {
                return None;
            }
            Power::Booting(at) if at <= self.now => return at_once(HostStep::Boot),
            Power::Booting(at) => Some((at, HostStep::Boot)),
            Power::On => host
                .doom
                .map(|(_, at)| (at.max(self.now), HostStep::Strike)),
            Power::Off => None,
        };
        let other = match host.kubelet {
            KubeletState::New | KubeletState::Ready if !host.can_report() => {
                at_once(HostStep::FallSilent)
            }
            _ if self.is_down => None,
            _ if host.can_report() && host.is_unregistered => at_once(HostStep::Register),
            KubeletState::Ready => match self.pull(&host.name) {
                Some(report) => at_once(HostStep::Pull(report)),
                None => self.pod_step(&host.name),
            },
            _ if host.can_report() => at_once(HostStep::Report),
            KubeletState::Silent(since) => self
                .behaviour
                .silence
                .map(|silence| (since + silence, HostStep::GiveUp)),
            KubeletState::New | KubeletState::Lost => None,
        };
        boot.into_iter().chain(other).min_by_key(|due| due.0)
    }

    fn pod_step(&self, node: &str) -> Option<(Timestamp, HostStep)> {
        let Some(pod) = self.api.pods_on(node).max_by_key(|pod| pod.is_deleting()) else {
            let is_open =
                self.behaviour.workload && self.api.get(Kind::Node, node)?.can_take_pods();
            return is_open.then_some((self.now, HostStep::Schedule));
        };
        let ends = pod.is_deleting().then(|| pod.meta("deletionTimestamp"))?;
        Some((ends.parse().ok()?, HostStep::EndPod(pod.name().into())))
    }

    pub(crate) fn step_host(&mut self, index: usize) {
        let Some((_, host_step)) = self.host_step(index).filter(|due| due.0 <= self.now) else {
            return;
        };
        let (actor, name) = (Actor::Host(index), self.hosts[index].name.clone());
        let report = |status| Request::Patch(Kind::Node, name.clone(), Part::Status, status);
        let request = match host_step {
            HostStep::Halt => return self.halt(index),
            HostStep::Boot => return self.boot(index),
            HostStep::Strike => return self.strike(index),
            HostStep::FallSilent => {
                return self.hosts[index].kubelet = KubeletState::Silent(self.now);
            }
            HostStep::Schedule => {
                return self.start_pod(actor, manifests::pod(&format!("web-{name}"), &name, GRACE));
            }
            HostStep::Register => {
                self.hosts[index].is_unregistered = false;
                if self.api.get(Kind::Node, &name).is_some() {
                    return self.step_host(index);
                }
                self.hosts[index].kubelet = KubeletState::Ready;
                let _ = self.request(
                    actor,
                    Request::Create(Kind::Node, self.new_node(index)),
                    Delivery::Fine,
                );
                Request::Patch(
                    Kind::Node,
                    name,
                    Part::Object,
                    json!({"spec": {"taints": null}}),
                )
            }
            HostStep::Report => {
                self.hosts[index].kubelet = KubeletState::Ready;
                report(self.status(index, "True"))
            }
            HostStep::GiveUp => {
                self.hosts[index].kubelet = KubeletState::Lost;
                let mut status = self.status(index, "Unknown");
                status["status"]
                    .as_object_mut()
                    .map(|fields| fields.remove("nodeInfo"));
                report(status)
            }
            HostStep::Pull(report) => Request::Patch(Kind::Node, name, Part::Object, report),
            HostStep::EndPod(pod) => {
                Request::Delete(Kind::Pod, pod, json!({"gracePeriodSeconds": 0}))
            }
        };
        let _ = self.request(actor, request, Delivery::Fine);
    }

    /// Creates a pod, and has it run.
    pub fn start_pod(&mut self, actor: Actor, pod: Value) {
        let name = text(&pod["metadata"]["name"]).into();
        let ready = json!({"type": "Ready", "status": "True"});
        let status = json!({"status": {"phase": "Running", "conditions": [ready]}});
        for request in [
            Request::Create(Kind::Pod, pod),
            Request::Patch(Kind::Pod, name, Part::Status, status),
        ] {
            let _ = self.request(actor, request, Delivery::Fine);
        }
    }

    fn strike(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        let harm = host.doom.take().map(|(harm, _)| harm);
        host.harm = harm;
        let (name, is_watched) = (host.name.clone(), host.disk.record.watch.is_some());
        self.counters.count("faults", "config that kills late");
        self.trace_action(Actor::Host(index), || {
            format!("suffers {}", harm.unwrap_or_default())
        });
        if harm == Some("late-halt") {
            self.halt(index);
        } else if is_watched {
            self.audit.targets.stricken.insert(name);
        }
    }

    pub(crate) fn halt(&mut self, index: usize) {
        self.trace_action(Actor::Host(index), || "is off for good".into());
        self.hosts[index].power = Power::Off;
        self.stop(Actor::Agent(index));
    }

    fn boot(&mut self, index: usize) {
        let host = &self.hosts[index];
        if !host.has_booted()
            && host.disk.config.is_none()
            && let Some((config, effect)) = self.served()
        {
            let stored = self.config(&config);
            let name = stored.map_or(config, |stored| digest::true_name(&stored.0, &effect));
            self.audit_first_boot(&self.hosts[index].name.clone(), &name, &effect);
            self.hosts[index].install(&name, effect);
        }
        self.trace_action(Actor::Host(index), || "has booted".into());
        self.hosts[index].boot(self.now);
        if self.behaviour.agents {
            self.start(Actor::Agent(index));
        }
    }

    /// The config that a new worker boots with.
    fn served(&self) -> Option<(String, Rc<Effect>)> {
        let pool = self.api.get(Kind::MachineConfigPool, "worker")?;
        let pool = pool.decoded::<MachineConfigPool>()?;
        let target = pool.target().filter(|_| self.flaw == Some(Flaw::EagerBoot));
        let mut configs = target
            .map(String::from)
            .into_iter()
            .chain(boot_configs(&pool));
        configs.find_map(|config| Some((config.clone(), self.effect(&config)?)))
    }

    fn status(&self, index: usize, ready: &str) -> Value {
        let host = &self.hosts[index];
        let stored = self
            .api
            .get(Kind::Node, &host.name)
            .map(|node| node.condition("Ready"));
        let fresh = || json!({"type": "Ready", "status": ready, "lastTransitionTime": format!("{:.0}", self.now)});
        let condition = stored
            .filter(|condition| condition["status"] == ready)
            .map_or_else(fresh, Value::clone);
        json!({"status": {"conditions": [condition], "nodeInfo": {"bootID": host.disk.boot_id, "kubeletVersion": format!("v{}", host.kubelet_version)}}})
    }

    fn new_node(&self, index: usize) -> Value {
        let (host, mut node) = (&self.hosts[index], self.status(index, "True"));
        let labels = self
            .behaviour
            .agents
            .then(|| json!({keys::node_role("worker"): ""}));
        let id = host
            .server
            .map(|server| &self.cloud.servers[server].instance.provider_id);
        node["metadata"] = json!({"name": host.name, "labels": labels});
        node["spec"] = json!({"providerID": id});
        node
    }

    /// An object whose owner is gone, or a pod whose Node is.
    pub(crate) fn garbage(&self) -> Option<&Rc<Object>> {
        let is_gone = |kind, owner: &Value| {
            let stored = self.api.get(kind, text(&owner["name"]));
            stored.is_none_or(|stored| owner["uid"] != stored.meta("uid"))
        };
        let is_garbage = |object: &&Rc<Object>| {
            let owner = &object.json["metadata"]["ownerReferences"][0];
            match (object.kind, text(&owner["kind"])) {
                (Kind::Pod, _) => self
                    .api
                    .get(Kind::Node, text(&object.json["spec"]["nodeName"]))
                    .is_none(),
                _ if object.is_deleting() => false,
                (_, "MachineConfigPool") => is_gone(Kind::MachineConfigPool, owner),
                (_, "MachineSet") => is_gone(Kind::MachineSet, owner),
                _ => false,
            }
        };
        self.api.all().find(is_garbage)
    }

    pub(crate) fn collect(&mut self) {
        if self.end_job() {
            return;
        }
        let Some(garbage) = self.garbage() else {
            return self.has_garbage = false;
        };
        let options = json!({"gracePeriodSeconds": 0});
        let request = Request::Delete(garbage.kind, garbage.name().into(), options);
        let _ = self.request(Actor::Collector, request, Delivery::Fine);
    }
}
