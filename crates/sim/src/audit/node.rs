//! What a stored Node says. The audits read it raw, so that they share no mistake of the product's.

use millwright_api::{keys, machine};

use super::CONTROL_PLANE;
use crate::World;
use crate::api::{Kind, Object, text};

impl Object {
    pub(crate) fn current(&self) -> &str {
        self.annotation(keys::CURRENT_CONFIG)
    }

    pub(crate) fn desired(&self) -> &str {
        self.annotation(keys::DESIRED_CONFIG)
    }

    pub(crate) fn is_cordoned(&self) -> bool {
        self.json["spec"]["unschedulable"] == true
    }

    pub(crate) fn is_retiring(&self) -> bool {
        !self.annotation(machine::keys::RETIRING).is_empty()
    }

    pub(crate) fn is_retirement_requested(&self) -> bool {
        !self
            .annotation(machine::keys::RETIREMENT_REQUESTED)
            .is_empty()
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        self.json["metadata"]["labels"][CONTROL_PLANE].is_string()
    }

    fn is(&self, type_: &str, good: &str) -> bool {
        [good, ""].contains(&text(&self.condition(type_)["status"]))
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.is("Ready", "True")
    }

    pub(crate) fn can_take_pods(&self) -> bool {
        let is_fit = self.is("DiskPressure", "False") && self.is("NetworkUnavailable", "False");
        !self.is_cordoned() && self.is_ready() && is_fit && !self.is_going()
    }

    pub(crate) fn is_done(&self) -> bool {
        let has_arrived = !self.current().is_empty() && self.current() == self.desired();
        has_arrived && self.annotation(keys::STATE) == "Done"
    }

    pub(crate) fn has_failed(&self) -> bool {
        let is_failure = ["Degraded", "Unreconcilable"].contains(&self.annotation(keys::STATE));
        is_failure && !self.desired().is_empty()
    }

    /// Whether its drain has been reported done.
    pub(crate) fn is_drained(&self) -> bool {
        let answer = self.annotation(keys::LAST_APPLIED_DRAIN);
        answer.starts_with("drain-") && answer == self.annotation(keys::DESIRED_DRAIN)
    }
}

impl World {
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Object> {
        self.api.list(Kind::Node).map(|node| &**node)
    }

    /// The model's pools each select the role of their name.
    pub(crate) fn pool_of(&self, node: &Object) -> Option<&'static str> {
        let pools = [
            ("master", "node-role.kubernetes.io/master"),
            ("infra", "node-role.kubernetes.io/infra"),
            ("worker", "node-role.kubernetes.io/worker"),
        ];
        let is_its = |(pool, role): &(&str, &str)| {
            node.json["metadata"]["labels"][role].is_string()
                && self.api.get(Kind::MachineConfigPool, pool).is_some()
        };
        pools.into_iter().find(is_its).map(|(pool, _)| pool)
    }
}
