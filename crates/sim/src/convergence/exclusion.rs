//! Nodes that are held or in maintenance, at rest.

use millwright_api::keys;

use super::{Checked, require};
use crate::Invariant::{Converges, NoLeak, NoSilentWait};
use crate::World;
use crate::api::{Object, is_guarded, text};

impl World {
    /// The pool names each, and a maintenance that nothing stands in the way of has its node.
    pub(super) fn check_exclusions(&self, pool: &Object, members: &[&Object]) -> Checked {
        let said = |type_| text(&pool.condition(type_)["message"]);
        for node in members {
            let (name, state) = (node.name(), node.annotation(keys::MAINTENANCE_STATE));
            let words = format!("node {name} ");
            require(
                node.is_excluded() == said("NodesExcluded").contains(&words),
                NoSilentWait,
                || format!("{name} and its pool disagree: {}", said("NodesExcluded")),
            )?;
            if !node.is_in_maintenance() {
                require(state.is_empty() || !node.is_done(), NoLeak, || {
                    format!("{name} stays out of service after its maintenance")
                })?;
            } else if !node.is_out_for_maintenance() {
                let is_in_the_way = |other: &Object| {
                    other.name() != name && !(other.is_done() && other.can_take_pods())
                };
                let has_cause = self.nodes().any(is_in_the_way) || self.is_quorum_short();
                require(has_cause, Converges, || {
                    format!("nothing keeps {name} from its maintenance")
                })?;
                require(said("Updating").contains(&words), NoSilentWait, || {
                    format!(
                        "{name} waits for its maintenance, and its pool says {}",
                        said("Updating")
                    )
                })?;
            } else if state == "Draining" {
                let is_blocked = self.api.pods_on(name).any(|pod| is_guarded(pod));
                require(is_blocked, Converges, || {
                    format!("nothing holds the drain of {name}")
                })?;
            }
        }
        Ok(())
    }
}
