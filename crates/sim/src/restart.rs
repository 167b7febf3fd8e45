//! Requests for a restart, and whether one is still owed.

use millwright_api::{keys, machine};
use serde_json::{Value, json};

use crate::World;
use crate::api::{Kind, Object};

impl World {
    /// 0 withdraws the request.
    pub(crate) fn ask_for_restart(&mut self, kind: Kind, name: &str, number: u8) -> Option<()> {
        let value = (number > 0).then(|| number.to_string());
        let patch = json!({"metadata": {"annotations": {keys::RESTART: value}}});
        self.patch(kind, name, patch).ok().map(drop)
    }

    pub(crate) fn require_reboot(&mut self, host: usize) -> Option<()> {
        let (index, value) = (
            host.checked_rem(self.hosts.len())?,
            format!("{} a new kernel", self.now),
        );
        self.host_mut(index).disk.reboot_required = Some(value);
        Some(())
    }

    /// Whether the node is in a boot that somebody still wants to see ended.
    pub(crate) fn owes_restart(&self, node: &Object) -> bool {
        if node.is_retiring()
            || !node
                .annotation(machine::keys::RETIREMENT_REQUESTED)
                .is_empty()
        {
            return false;
        }
        let record: Value = node.annotation(keys::RESTARTS).parse().unwrap_or_default();
        let pool = self.pool_of(node).unwrap_or_default();
        let policy = |name| self.api.get(Kind::RolloutPolicy, name);
        let policy = policy(pool).or(policy("worker").filter(|_| pool == "infra"));
        let follows_os =
            policy.is_some_and(|policy| policy.json["spec"]["rebootWhenRequired"] == true);
        let of_os = node
            .annotation(keys::REBOOT_REQUIRED)
            .split(' ')
            .next()
            .filter(|_| follows_os);
        let of_pool = self
            .api
            .get(Kind::MachineConfigPool, pool)
            .map(|pool| pool.annotation(keys::RESTART));
        let asked = [
            ("pool", of_pool),
            ("node", Some(node.annotation(keys::RESTART))),
            ("os", of_os),
        ];
        let boot = &node.json["status"]["nodeInfo"]["bootID"];
        asked.into_iter().any(|(who, value)| {
            match (&record["v1"][who], value.unwrap_or_default()) {
                (_, "") => false,
                (entry, value) if entry[0] == value => entry[1] == *boot,
                // The node may have joined the pool since.
                _ => who != "pool" && boot.is_string(),
            }
        })
    }
}
