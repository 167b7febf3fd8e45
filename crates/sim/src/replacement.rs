//! Sets that replace their Machines: what users ask of them, and what must hold.

use std::collections::BTreeSet;

use millwright_api::machine::keys;
use serde_json::{Value, json};

use crate::api::{Kind, Object, text};
use crate::host::Host;
use crate::manifests::provider_spec;
use crate::{Invariant, Violation, World};

/// The machines of a template with this image never join.
pub(crate) const BROKEN: &str = "broken";

pub(crate) fn surge(set: &Object) -> usize {
    set.annotation(keys::SURGE).parse().unwrap_or(1)
}

pub(crate) fn is_rolling(set: &Object) -> bool {
    set.annotation(keys::REPLACE) == "Rolling"
}

/// The name of the Machine that this one was made to replace.
pub(crate) fn predecessor(machine: &Object) -> Option<String> {
    let record: Value = machine.annotation(keys::REPLACES).parse().ok()?;
    Some(text(&record["v1"]["machine"]).into())
}

impl World {
    pub(crate) fn set_surge(&mut self, surge: u8) -> Option<()> {
        let annotations = json!({keys::REPLACE: (surge > 0).then_some("Rolling"), keys::SURGE: (surge > 1).then(|| surge.to_string())});
        self.patch(
            Kind::MachineSet,
            "s",
            json!({"metadata": {"annotations": annotations}}),
        )
        .ok()
        .map(drop)
    }

    pub(crate) fn set_template(&mut self, image: &str) -> Option<()> {
        let template = provider_spec(json!({"image": (!image.is_empty()).then_some(image)}));
        self.patch(
            Kind::MachineSet,
            "s",
            json!({"spec": {"template": template}}),
        )
        .ok()
        .map(drop)
    }

    pub(crate) fn never_joins(&self, host: &Host) -> bool {
        let owner = host.server.map(|server| self.cloud.servers[server].owner());
        let is_broken = |machine: &Object| {
            Some(machine.meta("uid")) == owner
                && machine.json["spec"]["providerSpec"]["value"]["image"] == BROKEN
        };
        self.behaviour.instances_never_join
            || self
                .api
                .list(Kind::Machine)
                .any(|machine| is_broken(machine))
    }

    /// The set's Machines whose predecessors are still there.
    pub(crate) fn successors(&self, set: &Object) -> usize {
        let names = BTreeSet::from_iter(self.members(set.meta("uid")).map(Object::name));
        let replaced = self.members(set.meta("uid")).filter_map(predecessor);
        BTreeSet::from_iter(replaced.filter(|name| names.contains(&**name))).len()
    }

    /// At rest, a set with outdated Machines says so, and something keeps it from replacing them.
    pub(crate) fn check_replacement(&self, set: &Object) -> Result<bool, Violation> {
        let image = |spec: &Value| spec["providerSpec"]["value"]["image"].clone();
        let wanted = image(&set.json["spec"]["template"]["spec"]);
        let members = || self.members(set.meta("uid"));
        let condition = set.condition("Outdated");
        if self.successors(set) == 0
            && members().all(|machine| image(&machine.json["spec"]) == wanted)
        {
            return Ok(false);
        }
        let is_stuck = |machine: &Object| {
            let node = self
                .api
                .get(Kind::Node, text(&machine.json["status"]["nodeRef"]["name"]));
            node.is_none_or(|node| self.is_stuck(node) || !node.is_done() || !node.can_take_pods())
        };
        let pools = || self.api.list(Kind::MachineConfigPool);
        let is_excused = match text(&condition["reason"]) {
            "NotReplaced" => !is_rolling(set),
            "Paused" => pools().any(|pool| pool.json["spec"]["paused"] == true),
            "OutsideMaintenanceWindow" => self
                .api
                .list(Kind::RolloutPolicy)
                .any(|policy| !policy.json["spec"]["maintenance"].is_null()),
            "NodeExcluded" => self.nodes().any(Object::is_excluded),
            "ReplacementStalled" => members().any(is_stuck),
            "CanarySoaking" => {
                members().any(is_stuck)
                    || self
                        .nodes()
                        .any(|node| !node.annotation(millwright_api::keys::CANARY).is_empty())
            }
            "Replacing" => {
                self.api
                    .list(Kind::Machine)
                    .any(|machine| machine.is_deleting())
                    || set.condition("Waiting")["reason"] == "NodeExcluded"
            }
            _ => false,
        };
        match is_excused {
            true => Ok(true),
            false => Err(Violation {
                invariant: Invariant::Converges,
                how: format!(
                    "nothing keeps a set from replacing its Machines, and it says {condition}"
                ),
            }),
        }
    }
}
