//! Pools, nodes and configs at rest.

use k8s_openapi::api::core::v1::Secret;
use millwright_api::history::{KEPT, Pin};
use millwright_api::{MachineConfig, MachineConfigPool, keys, rendered_for};
use millwright_controllers::pool::REMOVAL_NOT_CONFIRMED;
use serde_json::Value;

use super::{Checked, require};
use crate::Invariant::{Converges, NoLeak, NoSilentWait};
use crate::World;
use crate::api::{Kind, Object, is_guarded, items, text};
use crate::host::{Host, Power, is_harmful};

fn says(pool: &Object, type_: &str) -> bool {
    pool.condition(type_)["status"] == "True"
}

impl World {
    pub(super) fn check_pools(&self, is_waiting: &mut bool) -> Checked {
        for name in MachineConfigPool::BUILT_IN {
            let exists = self.api.get(Kind::MachineConfigPool, name).is_some();
            require(exists, Converges, || format!("there is no pool {name}"))?;
        }
        for pool in self.api.list(Kind::MachineConfigPool) {
            let is_rendered = self.check_target(pool)?;
            *is_waiting |= !(self.check_rollout(pool)? && is_rendered);
        }
        self.check_watches()?;
        self.check_settings()?;
        self.check_retention()
    }

    pub(super) fn host_of(&self, node: &Object) -> Option<&Host> {
        self.hosts
            .iter()
            .map(|host| &**host)
            .find(|host| host.name == node.name())
    }

    /// Returns whether the pool's inputs could be rendered.
    fn check_target(&self, stored: &Object) -> Result<bool, crate::Violation> {
        let (name, is_degraded) = (stored.name(), says(stored, "RenderDegraded"));
        let pool = stored.decoded::<MachineConfigPool>().unwrap_or_default();
        let configs = Vec::from_iter(
            self.api
                .list(Kind::MachineConfig)
                .filter_map(|config| config.decoded::<MachineConfig>()),
        );
        let rendered = millwright_render::render_on(
            &self.release(),
            &pool,
            configs.iter().map(|config| &**config),
        );
        let pin = Pin::of(&pool).ok().flatten();
        let is_lost = pin
            .as_ref()
            .is_some_and(|pin| self.effect(&pin.config).is_none());
        if stored.condition("RenderDegraded")["reason"] == REMOVAL_NOT_CONFIRMED {
            require(self.lacks_an_input(&pool), Converges, || {
                format!("pool {name} keeps its target, and nothing is gone")
            })?;
            return Ok(false);
        }
        let Some(rendered) = rendered.ok().filter(|_| !is_lost) else {
            require(is_degraded, NoSilentWait, || {
                format!("pool {name} cannot be rendered, and does not say so")
            })?;
            return Ok(false);
        };
        let target = pool.target().unwrap_or_default();
        let is_right = match pin {
            Some(pin) => pin.config == target && pin.instead_of == Some(rendered.effect.digest()),
            None => self
                .effect(target)
                .is_some_and(|effect| *effect == rendered.effect),
        };
        require(is_right && !is_degraded, Converges, || {
            format!(
                "the target of pool {name} is not what its inputs call for: {}",
                stored.condition("RenderDegraded")["message"]
            )
        })?;
        self.check_revocations(stored, &rendered.effect)?;
        Ok(true)
    }

    /// Whether the pull secret is gone, or a config that the pool's or the workers' target has.
    fn lacks_an_input(&self, pool: &MachineConfigPool) -> bool {
        let workers = self.api.get(Kind::MachineConfigPool, "worker");
        let workers = workers.and_then(|pool| pool.decoded::<MachineConfigPool>());
        let lacks_a_config = |pool: &MachineConfigPool| {
            let annotation = pool
                .metadata
                .annotations
                .iter()
                .find_map(|annotations| annotations.get(keys::MADE_FROM));
            let stored: Value = annotation
                .and_then(|value| value.parse().ok())
                .unwrap_or_default();
            let mut configs = items(&stored["v1"]["configs"]).iter();
            configs.any(|config| self.api.get(Kind::MachineConfig, text(config)).is_none())
        };
        let is_installed = self.api.get(Kind::Infrastructure, "cluster").is_some();
        (is_installed && self.api.get(Kind::Secret, "pull-secret").is_none())
            || lacks_a_config(pool)
            || workers.is_some_and(|workers| lacks_a_config(&workers))
    }

    /// Whether the machine itself runs the config, and nothing of the update is left on it or its Node.
    fn runs(&self, node: &Object, target: &str) -> bool {
        let is_on_disk = self.host_of(node).is_some_and(|host| {
            let disk = &host.disk;
            let is_idle =
                !disk.reboot_owed && disk.staged.is_none() && disk.record.verification.is_none();
            disk.config.as_deref() == Some(target)
                && target.ends_with(&host.effect.digest())
                && is_idle
                && disk.drift == Default::default()
        });
        let is_clean = [
            keys::CORDON,
            keys::STEP_STARTED,
            keys::GATE_JOBS,
            keys::GATE_WAIT,
        ]
        .iter()
        .all(|key| node.annotation(key).is_empty());
        is_on_disk && is_clean && node.is_done() && node.current() == target && node.can_take_pods()
    }

    /// Whether something that millwright may not or cannot change keeps the node from an update, or
    /// out of service.
    pub(crate) fn is_stuck(&self, node: &Object) -> bool {
        let Some(host) = self
            .host_of(node)
            .filter(|host| host.power == Power::On && host.can_report())
        else {
            return true;
        };
        let failure = host.disk.record.failure.as_ref();
        let has_failed = failure.is_some_and(|failure| failure.config == node.desired());
        let is_refused = self.effect(node.desired()).is_some_and(|effect| {
            is_harmful(&effect) || !node.desired().ends_with(&effect.digest())
        });
        let is_blocked =
            node.is_cordoned() && self.api.pods_on(node.name()).any(|pod| is_guarded(pod));
        (node.has_failed() && (has_failed || is_refused))
            || is_blocked
            || node.is_retiring()
            || node.is_out_for_maintenance()
            || self.audit.held_by_user.contains(node.name())
    }

    /// Whether a control plane node is missing, or out of service for good.
    pub(super) fn is_quorum_short(&self) -> bool {
        let members = || self.nodes().filter(|node| node.is_control_plane());
        members().any(|node| {
            let size = node
                .annotation(keys::CONTROL_PLANE_SIZE)
                .parse()
                .unwrap_or(0);
            members().count() < size
                || (!(node.is_done() && node.can_take_pods()) && self.is_stuck(node))
        })
    }

    /// The config of a restart, if the pool says that that has failed.
    fn failed_restart(&self, pool: &Object) -> Option<String> {
        let (before, _) =
            text(&pool.condition("NodeDegraded")["message"]).split_once(" has failed")?;
        let config = before.rsplit(' ').next()?;
        self.effect(config)?
            .paths
            .contains_key(millwright_api::paths::RESTART)
            .then(|| config.into())
    }

    /// Returns whether the rollout is complete.
    fn check_rollout(&self, pool: &Object) -> Result<bool, crate::Violation> {
        let (name, target) = (
            pool.name(),
            text(&pool.json["spec"]["configuration"]["name"]),
        );
        let members = Vec::from_iter(self.nodes().filter(|node| self.pool_of(node) == Some(name)));
        self.check_exclusions(pool, &members)?;
        let is_left = |node: &&&Object| node.is_excluded() && node.is_done();
        let behind = members.iter().filter(|node| {
            !self.runs(node, target) || (self.owes_restart(node) && !node.is_excluded())
        });
        let (left, behind): (Vec<&&Object>, Vec<_>) = behind.partition(is_left);
        let names =
            |nodes: &[&&Object]| Vec::from_iter(nodes.iter().map(|node| node.name().to_owned()));
        let updating = pool.condition("Updating");
        if text(&pool.condition("NodeDegraded")["message"])
            .contains(&format!("{target} has failed"))
        {
            return self.check_failure(pool, target).map(|()| false);
        }
        if let Some(config) = self.failed_restart(pool) {
            return self.check_failure(pool, &config).map(|()| false);
        }
        if behind.is_empty() && members.iter().any(|node| node.is_excluded()) {
            let is_true =
                !says(pool, "Updated") || left.iter().all(|node| node.current() == target);
            require(is_true, NoSilentWait, || {
                format!("pool {name} says that {:?} are updated", names(&left))
            })?;
            return Ok(left.is_empty());
        }
        if behind.is_empty() && !target.is_empty() {
            let is_said = says(pool, "Updated") && !says(pool, "NodeDegraded");
            require(is_said, Converges, || {
                format!("pool {name} is updated, and says {updating}")
            })?;
            let tainted = Vec::from_iter(members.iter().filter(|node| {
                items(&node.json["spec"]["taints"])
                    .iter()
                    .any(|taint| taint["key"] == keys::UPDATE_TAINT)
            }));
            require(tainted.is_empty(), NoLeak, || {
                format!("{:?} keep their taint", names(&tainted))
            })?;
            return Ok(true);
        }
        require(!says(pool, "Updated"), NoSilentWait, || {
            format!(
                "pool {name} says that it is updated, and {:?} are not",
                names(&behind)
            )
        })?;
        let policy = |name| self.api.get(Kind::RolloutPolicy, name);
        let inherited = policy("worker").filter(|_| name == "infra");
        let policy = policy(name)
            .or(inherited)
            .map_or(&Value::Null, |policy| &policy.json["spec"]);
        // What a deleted policy or pool has left behind holds for a while.
        let records = self
            .api
            .list(Kind::ConfigMap)
            .map(|map| map.json["data"].to_string());
        let records = String::from_iter(records);
        let is_kept = |field: &str| records.contains(&format!(r#"\"{field}\":{{"#));
        let has_movers = members.iter().any(|node| {
            let origin = rendered_for(node.current());
            let is_infra = node.json["metadata"]["labels"][keys::node_role("infra")].is_string();
            let mut pools = origin.into_iter().chain(is_infra.then_some("infra"));
            pools.any(|pool| self.api.get(Kind::MachineConfigPool, pool).is_none())
        });
        let failures = || {
            members
                .iter()
                .filter_map(|node| self.host_of(node)?.disk.record.failure.as_ref())
        };
        let is_held = match text(&updating["reason"]) {
            "Paused" => pool.json["spec"]["paused"] == true,
            "RolledBack" => failures().any(|failure| failure.config == target),
            "OutsideMaintenanceWindow" => {
                !policy["maintenance"].is_null() || (has_movers && is_kept("maintenance"))
            }
            "NoTarget" => self.effect(target).is_none() && says(pool, "RenderDegraded"),
            _ => false,
        };
        let is_held = is_held
            || (text(&updating["message"]).contains("for its quorum") && self.is_quorum_short());
        let is_behind = |node: &Object| {
            node.is_control_plane()
                && (self.is_stuck(node) || node.is_excluded() || self.pool_of(node) != Some(name))
        };
        let is_held = is_held
            || (text(&updating["message"]).contains("after the control plane node")
                && self.nodes().any(is_behind));
        let (mut stuck, free): (Vec<_>, Vec<_>) =
            behind.iter().partition(|node| self.is_stuck(node));
        stuck.extend(
            left.iter()
                .filter(|node| node.is_out_for_maintenance() || node.is_retiring()),
        );
        // One that is stuck may be the canary.
        let places = if policy["canary"].is_null() && !is_kept("canary") && !has_movers {
            self.budget(pool)
        } else {
            1
        };
        let is_former_member = |node: &&Object| {
            let words = format!("node {} has left the pool", node.name());
            text(&updating["message"]).contains(&words)
                && (self.is_stuck(node) || (node.is_control_plane() && self.is_quorum_short()))
        };
        let former = self.nodes().filter(is_former_member).count();
        let is_held = is_held || (former > 0 && former + stuck.len() >= places);
        let is_passed = |node: &&&Object| node.is_cordoned() && node.is_done();
        let is_only_waiting = match stuck.is_empty() {
            true => updating["reason"] == "OutsideMaintenanceWindow",
            false => {
                stuck.iter().all(is_passed)
                    && !is_held
                    && !has_movers
                    && policy["canary"].is_null()
                    && !is_kept("canary")
            }
        };
        if is_only_waiting && former == 0 {
            self.check_overtaking(pool, target, &members)?;
        }
        require(
            is_held || free.is_empty() || stuck.len() >= places,
            Converges,
            || {
                format!(
                    "nothing keeps {:?} from the target, and pool {name} says {}",
                    names(&free),
                    updating["message"]
                )
            },
        )?;
        let is_named = |node: &&&Object| {
            text(&updating["message"]).contains(&format!("node {} ", node.name()))
        };
        require(is_held || stuck.iter().any(is_named), NoSilentWait, || {
            format!(
                "pool {name} waits for {:?}, and says {}",
                names(&stuck),
                updating["message"]
            )
        })?;
        Ok(false)
    }

    /// The settings are in the generated configs, and nothing is left of those that are gone.
    fn check_settings(&self) -> Checked {
        if self.api.get(Kind::Infrastructure, "cluster").is_none() {
            return Ok(());
        }
        let secret = self
            .api
            .get(Kind::Secret, "pull-secret")
            .and_then(|secret| secret.decoded::<Secret>());
        let wanted = secret.and_then(|secret| {
            serde_json::from_slice::<Value>(&secret.data.as_ref()?.values().next()?.0).ok()
        });
        let stored = self
            .effect("00-worker")
            .map(|effect| Self::pull_secret_in(&effect));
        require(
            stored.is_some_and(|stored| wanted.is_none() || stored == wanted),
            Converges,
            || "00-worker does not hold the pull secret".into(),
        )?;
        let config = self.api.get(Kind::NodeConfig, "n");
        let wanted = config.and_then(|config| config.json["spec"]["files"][0]["contents"].as_str());
        let effect = self.effect("98-n.worker-generated-nodeconfig");
        let stored = effect
            .and_then(|effect| Self::node_config_in(&effect))
            .map(|number| number.to_string());
        let invariant = if wanted.is_some() { Converges } else { NoLeak };
        require(stored.as_deref() == wanted, invariant, || {
            format!("the NodeConfig is generated as {stored:?}, and set as {wanted:?}")
        })?;
        let wanted = self
            .api
            .get(Kind::KubeletConfig, "pods")
            .map(|config| config.json["spec"]["kubeletConfig"]["maxPods"].clone());
        let stored = self
            .effect("99-worker-generated-kubelet")
            .and_then(|effect| Self::kubelet_conf(&effect));
        let stored = stored.map(|conf| conf["maxPods"].clone());
        let invariant = if wanted.is_some() { Converges } else { NoLeak };
        require(stored == wanted, invariant, || {
            format!("maxPods is generated as {stored:?}, and set as {wanted:?}")
        })
    }

    fn check_retention(&self) -> Checked {
        let is_used = |config: &str| {
            let mut pools = self
                .api
                .list(Kind::MachineConfigPool)
                .filter_map(|pool| pool.decoded::<MachineConfigPool>());
            self.nodes()
                .any(|node| [node.current(), node.desired()].contains(&config))
                || pools.any(|pool| {
                    let annotations = pool.metadata.annotations.as_ref();
                    let record = annotations.and_then(|all| all.get(keys::TARGETS));
                    [pool.target(), pool.reached()].contains(&Some(config))
                        || record.is_some_and(|record| record.contains(config))
                        || pool.condition("Updating").is_some_and(|updating| {
                            updating.message.contains(&format!("go ahead as {config}"))
                        })
                })
        };
        for name in ["master", "infra", "worker"] {
            let pool = self.api.get(Kind::MachineConfigPool, name);
            let configs = self
                .api
                .list(Kind::MachineConfig)
                .map(|config| config.name());
            let spare = Vec::from_iter(
                configs.filter(|config| rendered_for(config) == Some(name) && !is_used(config)),
            );
            // Nothing is collected while a pool cannot be rendered.
            let most = pool.map_or(0, |pool| {
                if says(pool, "RenderDegraded") {
                    usize::MAX
                } else {
                    KEPT
                }
            });
            require(spare.len() <= most, NoLeak, || {
                format!("nothing uses {spare:?}")
            })?;
        }
        Ok(())
    }
}
