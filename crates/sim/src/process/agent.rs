//! An agent's loop. It goes on whether or not the cluster answers.

use jiff::Timestamp;
use millwright_controllers::agent::{Action, Outcome};
use millwright_reconcile::{Step, WatchEvent};

use super::{Process, Program};
use crate::api::{Kind, Refusal};
use crate::host::Host;
use crate::{Actor, Delivery, Flaw, World};

/// Looks at the machine, and ends or begins a session. Returns whether it did the second.
pub(super) fn observe_host(
    process: &mut Process,
    host: &Host,
    reaches_api: bool,
    now: Timestamp,
) -> bool {
    let is_new = std::mem::replace(&mut process.is_connected, reaches_api) != reaches_api;
    if let Program::Agent(snapshot) = &mut process.program {
        snapshot.has_control_plane_pods = host.has_control_plane_pods;
        if process.is_due {
            snapshot.observe_host(host.disk.clone(), now);
        }
        if is_new {
            snapshot.observe(WatchEvent::Listing);
            process.watches.relist(Kind::Node);
        }
    }
    is_new
}

impl World {
    pub(super) fn send_for_agent(&mut self, actor: Actor, action: Action, delivery: Delivery) {
        let (Actor::Agent(index), now) = (actor, self.now) else {
            return;
        };
        let version = self.hosts[index].kubelet_version;
        let outcome = match &action {
            Action::Resolve(query) => self.resolve(&query.subject),
            Action::EditNode(node, edit) => {
                let step = Step::from(edit.request(node));
                let reply = self.serve(actor, &step, delivery);
                Outcome::Replied(millwright_reconcile::Outcome::of(&step.request, reply))
            }
            Action::Check(desired) => {
                let fetched = self.read(actor, delivery);
                match fetched.and_then(|()| self.config(&desired.name).ok_or(Refusal::NotFound)) {
                    Ok((config, effect)) => match desired.verify(&config, &effect) {
                        Ok(()) => self.hosts[index].check(effect),
                        Err(error) => Outcome::Failed(error.to_string().into()),
                    },
                    Err(refusal) => {
                        Outcome::Failed(format!("cannot fetch {desired}: {refusal}").into())
                    }
                }
            }
            Action::Probe if self.hosts[index].disk.record.watch.is_some() => {
                let is_blind = self.flaw == Some(Flaw::BlindWatch);
                let health = (!is_blind).then(|| self.hosts[index].probe_itself());
                Outcome::Probed(health.unwrap_or_default())
            }
            Action::Probe => {
                let node = self
                    .read(actor, delivery)
                    .ok()
                    .and_then(|()| self.node(&self.hosts[index].name));
                self.hosts[index].probe(node.as_deref())
            }
            Action::Reboot if self.hosts[index].faults.contains("reboot") => Outcome::ShuttingDown,
            Action::Reboot => {
                self.trace_action(actor, || "reboots".into());
                self.counters.count("nodes", "reboot");
                self.last_change = now;
                self.audit_reboot(index);
                return self.power_cycle(index);
            }
            _ => self.hosts[index].take(&action, self.flaw == Some(Flaw::StaleKeys)),
        };
        self.trace_step(actor, &action, &outcome);
        if self.hosts[index].kubelet_version > version {
            self.audit_upgrade(index);
        }
        // An update that carries a watch on counts at once.
        let counts = match (&action, &outcome) {
            (Action::Apply { record, .. }, Outcome::Done) => record.watch.is_some(),
            (action, _) => matches!(action, Action::Confirm(_)),
        };
        if counts {
            self.audit_confirmation(index);
        }
        if matches!(
            (&action, &outcome),
            (Action::Apply { .. } | Action::Restore { .. }, Outcome::Done)
        ) {
            let is_back = matches!(action, Action::Restore { .. });
            self.counters
                .count("nodes", if is_back { "rollback" } else { "update" });
            self.last_change = now;
            if self.hosts[index].disk.record.watch.is_none() {
                self.audit.targets.stricken.remove(&self.hosts[index].name);
            }
            self.audit_disruption(index);
        }
        if let Some(Program::Agent(snapshot)) = self.program(actor) {
            snapshot.record(&action, outcome, now);
        }
    }
}
