//! Machines, sets and instances at rest.

use millwright_api::machine::keys;

use super::{Checked, require};
use crate::Invariant::{Converges, NoLeak, NoSilentWait};
use crate::World;
use crate::api::{Kind, Object, is_guarded, text};
use crate::cloud::Server;

impl World {
    pub(super) fn check_machines(&self, is_waiting: &mut bool) -> Checked {
        for machine in self.api.list(Kind::Machine) {
            let causes = self.causes(machine);
            if causes.is_none() {
                // Without credentials, nothing can be learnt of the instance.
                let wrong = self.misdescribed(machine);
                let wrong = wrong.filter(|_| !self.lacks("credentials"));
                require(wrong.is_none(), Converges, || wrong.unwrap_or_default())?;
                continue;
            }
            let (causes, name) = (causes.unwrap_or_default(), machine.name());
            let (status, wait) = (&machine.json["status"], machine.condition("Waiting"));
            let said = format!(
                "{} {} {}",
                wait["reason"], wait["message"], status["errorMessage"]
            );
            require(!causes.is_empty(), Converges, || {
                format!(
                    "nothing keeps Machine {name} in {}, and it says {said}",
                    status["phase"]
                )
            })?;
            require(
                causes.iter().any(|it| said.contains(it)),
                NoSilentWait,
                || format!("Machine {name} should tell of one of {causes:?}, and says {said}"),
            )?;
            *is_waiting = true;
        }
        for set in self.api.list(Kind::MachineSet) {
            let (count, size) = (
                self.members(set.meta("uid")).count(),
                &set.json["spec"]["replicas"],
            );
            *is_waiting |= self.check_replacement(set)?;
            let is_spared = size.as_u64() < Some(count as u64)
                && set.condition("Waiting")["reason"] == "NodeExcluded"
                && self.nodes().any(Object::is_excluded);
            require(
                (*size == count - self.successors(set) || is_spared)
                    && set.json["status"]["replicas"] == count,
                Converges,
                || {
                    format!(
                        "a set of {size} has {count} Machines, and says {}",
                        set.json["status"]
                    )
                },
            )?;
        }
        let is_stray = |server: &&Server| {
            let mut machines = self.api.list(Kind::Machine);
            server.is_alive() && !machines.any(|it| it.meta("uid") == server.owner())
        };
        let strays = Vec::from_iter(self.cloud.servers.iter().filter(is_stray));
        for server in strays.iter().filter(|it| !self.is_beyond_sweep(it)) {
            let id = &server.instance.id;
            let is_spared = strays.len() > 1 || self.api.get(Kind::Node, id).is_some();
            let is_abandoned = self.audit.abandoned.contains(server.owner());
            require(is_spared && is_abandoned, NoLeak, || {
                format!("instance {id} has no Machine")
            })?;
            let mut sets = self.api.list(Kind::MachineSet);
            let is_started = sets.any(|it| it.condition("StrayInstances")["status"] == "True");
            require(is_started, NoSilentWait, || {
                format!("no set says that instance {id} has no Machine")
            })?;
        }
        Ok(())
    }

    fn lacks(&self, secret: &str) -> bool {
        self.api.get(Kind::Secret, secret).is_none()
    }

    /// Whether a user has taken away its Machine, and all that says where to look for it.
    fn is_beyond_sweep(&self, server: &Server) -> bool {
        let is_there =
            |spec: &serde_json::Value| spec["providerSpec"]["value"]["region"] == server.region;
        let is_named = self
            .api
            .list(Kind::MachineSet)
            .any(|it| is_there(&it.json["spec"]["template"]["spec"]));
        self.audit.abandoned.contains(server.owner()) && (!is_named || self.lacks("credentials"))
    }

    /// Nothing if the Machine runs and says so. Otherwise the words for each thing that is in its way.
    fn causes(&self, machine: &Object) -> Option<Vec<&'static str>> {
        let (spec, status) = (&machine.json["spec"], &machine.json["status"]);
        let own = || {
            self.cloud
                .servers
                .iter()
                .filter(|it| it.owner() == machine.meta("uid"))
        };
        let node = own().find(|it| it.is_alive()).map(|it| &*it.instance.id);
        let host = node.and_then(|name| self.hosts.iter().find(|it| it.name == name));
        let has_node = node.is_some_and(|it| self.api.get(Kind::Node, it).is_some());
        let is_linked = node.is_some_and(|it| status["nodeRef"]["name"] == it);
        if !machine.is_deleting() && is_linked && status["phase"] == "Running" {
            return None;
        }
        let has_hook = |name| !spec["lifecycleHooks"][name].is_null();
        let is_blocked = node.is_some_and(|it| self.api.pods_on(it).any(|it| is_guarded(it)));
        let value = &spec["providerSpec"]["value"];
        let is_unlaunched = node.is_none() && text(&spec["providerID"]).is_empty();
        let holds_a_slot = |other: &Object| {
            let is_queued = !other.annotation(keys::RETIREMENT_WAIT).is_empty();
            Some(other.name()) != node && (self.is_stuck(other) || (!other.is_done() && !is_queued))
        };
        let causes = if machine.is_deleting() {
            vec![
                (has_hook("preDrain"), "PreDrainHook"),
                (has_hook("preTerminate"), "PreTerminateHook"),
                (is_blocked, "DrainBlocked"),
                (self.nodes().any(holds_a_slot), "WaitingForSlot"),
                (self.is_quorum_short(), "WaitingForQuorum"),
            ]
        } else {
            vec![
                (node.is_none() && own().next().is_some(), "no longer exists"),
                (host.is_some() && !has_node, "NodeJoining"),
                (
                    is_unlaunched && self.lacks("user-data"),
                    "user-data does not exist",
                ),
                (is_unlaunched && value["size"] == "odd", "size: is odd"),
                (is_unlaunched && value["region"] == "nowhere", "CloudError"),
            ]
        };
        let cut_off = (self.lacks("credentials"), "credentials does not exist");
        Some(
            causes
                .into_iter()
                .chain([cut_off])
                .filter(|it| it.0)
                .map(|it| it.1)
                .collect(),
        )
    }
}
