//! Failed targets and revoked keys at rest.

use millwright_api::keys;
use millwright_render::Effect;

use super::{Checked, require};
use crate::Invariant::{Contained, Converges, NoSilentWait, Revoked};
use crate::World;
use crate::api::{Object, text};
use crate::audit::targets::{differ_only_in_keys, ssh_keys};
use crate::host::{Host, Power, is_harmful};

impl World {
    /// A target fails only for a cause, and its pool then says how to go on.
    pub(super) fn check_failure(&self, pool: &Object, target: &str) -> Checked {
        let is_harmful = self.effect(target).is_none_or(|effect| is_harmful(&effect));
        let is_hurt = self
            .hosts
            .iter()
            .any(|host| host.power == Power::Off || host.has_failed_late);
        let has_cause = is_harmful || is_hurt || self.audit.targets.has_other_cause;
        require(has_cause, Converges, || {
            format!("{target} has failed, and nothing was wrong")
        })?;
        let message = text(&pool.condition("Degraded")["message"]);
        let is_said = pool.condition("Updated")["status"] == "False"
            && (message.contains("rollout retry")
                || pool.condition("RenderDegraded")["status"] == "True");
        require(is_said, NoSilentWait, || {
            format!("{target} has failed, and its pool says {message}")
        })
    }

    pub(super) fn check_watches(&self) -> Checked {
        let running = self.hosts.iter().filter(|host| host.power == Power::On);
        let is_paused = |host: &Host| host.disk.record.watch.iter().any(|watch| watch.is_paused);
        let running = running.filter(|host| !is_paused(host));
        let mut stricken = running.filter(|host| self.audit.targets.stricken.contains(&host.name));
        let host = stricken.next().map(|host| &host.name);
        require(host.is_none(), Contained, || {
            format!("{host:?} stays on the config that broke it")
        })
    }

    /// What an undo or a rollback has gone back to lets in no key that was revoked, unless that was
    /// all of the change, and then the pool says so.
    pub(super) fn check_revocations(&self, pool: &Object, rendered: &Effect) -> Checked {
        let target = text(&pool.json["spec"]["configuration"]["name"]);
        let pinned = self
            .effect(target)
            .filter(|_| !pool.annotation(keys::PIN).is_empty());
        let rolled_back = self.nodes().filter(|node| {
            pinned.is_none()
                && node.desired() == target
                && node.has_failed()
                && node.annotation(keys::ROLLED_BACK_FROM) == target
        });
        let rolled_back =
            rolled_back.filter_map(|node| self.host_of(node).filter(|host| host.can_report()));
        for effect in rolled_back.map(|host| &host.effect).chain(&pinned) {
            let keys = ssh_keys(effect);
            if !keys.is_subset(&ssh_keys(rendered)) {
                require(differ_only_in_keys(effect, rendered), Revoked, || {
                    format!("going back has restored {keys:?}")
                })?;
                let said = format!(
                    "{} {}",
                    pool.condition("Updated"),
                    pool.condition("Updating")
                );
                let is_known = self
                    .effect(&format!("rendered-{}-{}", pool.name(), effect.digest()))
                    .is_some();
                require(
                    !is_known || said.contains("a revocation is undone"),
                    NoSilentWait,
                    || {
                        format!(
                            "{keys:?} are valid again, and pool {} says {said}",
                            pool.name()
                        )
                    },
                )?;
            }
        }
        Ok(())
    }

    /// Neither a closed window nor a cordoned node keeps a key valid on the nodes that serve.
    pub(super) fn check_overtaking(
        &self,
        pool: &Object,
        target: &str,
        members: &[&Object],
    ) -> Checked {
        let is_held = self.is_quorum_short() || pool.condition("Degraded")["status"] == "True";
        let Some(wanted) = self.effect(target).filter(|_| !is_held) else {
            return Ok(());
        };
        let is_known = |node: &&&Object| {
            self.effect(node.current())
                .is_some_and(|effect| node.current().ends_with(&effect.digest()))
        };
        let mut hosts = members
            .iter()
            .filter(is_known)
            .filter(|node| {
                !node.is_excluded() && node.can_take_pods() && !node.is_retirement_requested()
            })
            .filter_map(|node| self.host_of(node));
        let behind = hosts.find(|host| ssh_keys(&host.effect) != ssh_keys(&wanted));
        let name = behind.map(|host| &host.name);
        require(name.is_none(), Revoked, || {
            format!("the keys of {name:?} wait for the window")
        })
    }
}
