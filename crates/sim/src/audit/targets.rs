//! A bad config does not spread: no node starts or boots one that has failed, and a machine that
//! one kills goes back.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use millwright_api::{keys, rendered_for};
use millwright_controllers::pool::REASONS;
use millwright_render::Effect;
use serde_json::Value;

use super::Facts;
use crate::api::{Kind, Object, Transition, items, text};
use crate::{Actor, Invariant, World};

/// Less than the 15 minutes, since the controller counts from an earlier step of the update.
const SOON: SignedDuration = SignedDuration::from_mins(5);

/// The configs that the Nodes show to have failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Evidence(BTreeSet<String>);

impl Facts for Evidence {
    fn weaken(&mut self, by: &Self) {
        self.0.retain(|config| by.0.contains(config));
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Targets {
    /// The configs whose failure the controller has had the chance to store.
    failed: BTreeSet<String>,
    /// The configs that have been tried again, after which the same evidence counts for nothing.
    retried: BTreeSet<String>,
    /// The machines that a config has broken while their agents watched, and that have yet to leave it.
    pub(crate) stricken: BTreeSet<String>,
    /// Whether a Node has been deleted, or a machine has had a fault, which can fail a sound config.
    pub(crate) has_other_cause: bool,
    /// By node, the config that it has taken in good health, and when.
    taken: BTreeMap<String, (String, Timestamp)>,
}

impl Evidence {
    pub(super) fn of(world: &World) -> Self {
        let (mut failed, mut suspects) = (BTreeSet::new(), BTreeSet::new());
        let is_at_home = |node: &&Object| world.pool_of(node) == rendered_for(node.desired());
        for node in world.nodes().filter(is_at_home) {
            let config = node.desired();
            let taken = world.audit.targets.taken.get(node.name());
            let is_down = !node.is_ready() && node.is_done() && !node.is_retiring();
            let is_suspect = is_down
                && taken.is_some_and(|(taken, at)| taken == config && world.now < *at + SOON);
            if (node.has_failed() && node.annotation(keys::ROLLED_BACK_FROM) == config)
                || (is_suspect
                    && (node.annotation(keys::CANARY) == config || !suspects.insert(config)))
            {
                failed.insert(config.to_owned());
            }
        }
        Self(failed)
    }
}

/// The SSH keys that a config lets in.
pub(crate) fn ssh_keys(effect: &Effect) -> BTreeSet<&String> {
    effect
        .users
        .values()
        .flat_map(|user| &user.ssh_keys)
        .collect()
}

/// Whether two configs are the same but for their users.
pub(crate) fn differ_only_in_keys(one: &Effect, other: &Effect) -> bool {
    (&one.paths, &one.os) == (&other.paths, &other.os)
}

fn record(pool: &Object) -> Value {
    let stored: Value = pool.annotation(keys::TARGETS).parse().unwrap_or_default();
    stored["v1"].clone()
}

fn is_trusted(config: &str, pool: &Object) -> bool {
    let is_proven = || {
        items(&record(pool)["proven"])
            .iter()
            .any(|proven| proven == config)
    };
    !pool.annotation(keys::PIN).is_empty() || is_proven()
}

impl World {
    pub(super) fn audit_node_target(&mut self, actor: Actor, transition: &Transition) {
        let (Some(before), node) = (&transition.before, &transition.after) else {
            return;
        };
        let (name, config) = (node.name(), node.desired());
        let differs = |key| before.annotation(key) != node.annotation(key);
        if actor == Actor::User && differs(keys::RETRY) {
            let failed = self.audit.targets.failed.clone();
            failed
                .iter()
                .map(|config| &**config)
                .chain([config])
                .for_each(|config| self.audit_retry(config));
        }
        if (transition.is_gone
            || node.is_retiring()
            || (!node.is_ready() && !node.is_drained())
            || node.has_failed())
            && !self.audit.targets.has_other_cause
        {
            self.audit.targets.has_other_cause = true;
        }
        let has_uncordoned = actor == Actor::Pools && before.is_cordoned() && !node.is_cordoned();
        if has_uncordoned && node.is_ready() && !node.has_failed() && node.current() != config {
            let taken = (config.into(), self.now);
            self.audit.targets.taken.insert(name.into(), taken);
        } else if (transition.is_gone
            || differs(keys::DESIRED_CONFIG)
            || node.is_out_for_maintenance())
            && self.audit.targets.taken.contains_key(name)
        {
            self.audit.targets.taken.remove(name);
        }
        let is_started = actor == Actor::Pools && differs(keys::DESIRED_CONFIG);
        if is_started && config != node.current() && self.audit.targets.failed.contains(config) {
            self.violate(
                Invariant::Contained,
                format!("{name} starts {config}, which has failed"),
            );
        }
    }

    /// A user has the config tried again, or has taken the record of its failure away.
    pub(crate) fn audit_retry(&mut self, config: &str) {
        self.audit.targets.failed.remove(config);
        self.audit.targets.retried.insert(config.into());
    }

    /// The controller writes a pool's status only after its record of failures.
    pub(super) fn audit_pool_target(&mut self, actor: Actor, transition: &Transition) {
        let pool = &transition.after;
        let target = text(&pool.json["spec"]["configuration"]["name"]);
        for condition in items(&pool.json["status"]["conditions"]) {
            let reason = text(&condition["reason"]);
            if REASONS.iter().all(|[known, ..]| *known != reason) {
                self.violate(
                    Invariant::NoSilentWait,
                    format!("the manual lacks the reason {reason}"),
                );
            }
        }
        let is_own = |config: &&String| rendered_for(config) == Some(pool.name());
        if transition.is_gone {
            let failed = self.audit.targets.failed.clone();
            return failed
                .iter()
                .filter(is_own)
                .for_each(|config| self.audit_retry(config));
        }
        let was_trusted = |before: &std::rc::Rc<Object>| is_trusted(target, before);
        if actor == Actor::Pools
            && is_trusted(target, pool)
            && !transition.before.as_ref().is_none_or(was_trusted)
        {
            self.audit_proof(pool, target);
        }
        let before = transition.before.iter();
        let is_report = actor == Actor::Pools
            && before
                .map(|pool| &pool.json["status"])
                .ne([&pool.json["status"]]);
        let is_evident = self.audit.evidence.known.0.contains(target);
        let is_stored =
            self.undone.is_none() && pool.condition("Degraded")["reason"] != "InvalidPool";
        let has_failed = self.audit.targets.failed.contains(target);
        if (has_failed || is_evident) && is_trusted(target, pool) {
            self.audit_retry(target);
        } else if is_report
            && is_evident
            && is_stored
            && !has_failed
            && !self.audit.targets.retried.contains(target)
        {
            self.counters.count("nodes", "target that fails");
            self.audit.targets.failed.insert(target.into());
        }
    }

    /// No target is proven while a node has only just taken it.
    fn audit_proof(&mut self, pool: &Object, target: &str) {
        let is_new = |node: &&Object| {
            let taken = self.audit.targets.taken.get(node.name());
            self.pool_of(node) == Some(pool.name())
                && !node.annotation(keys::CONFIG_TAKEN).is_empty()
                && taken.is_some_and(|(config, at)| config == target && self.now < *at + SOON)
        };
        let newest = self.nodes().find(is_new).map(|node| node.name().to_owned());
        if let Some(name) = newest.filter(|_| pool.annotation(keys::PIN).is_empty()) {
            let how = format!("{target} is proven, though {name} has only just taken it");
            self.violate(Invariant::Contained, how);
        }
    }

    /// A new machine boots a config.
    pub(crate) fn audit_first_boot(&mut self, name: &str, config: &str, effect: &Effect) {
        let Some(pool) = self.api.get(Kind::MachineConfigPool, "worker") else {
            return;
        };
        let record = record(pool);
        let has_choice = items(&record["proven"])
            .iter()
            .any(|proven| self.effect(text(proven)).is_some());
        if !has_choice || is_trusted(config, pool) {
            return;
        }
        let target = text(&pool.json["spec"]["configuration"]["name"]);
        let is_soaking = self
            .api
            .get(Kind::RolloutPolicy, "worker")
            .is_some_and(|policy| !policy.json["spec"]["canary"].is_null())
            && pool.condition("Updating")["reason"] == "CanarySoaking"
            && record["withheld"] == true
            && record["boot"] != config;
        if self.audit.targets.failed.contains(config) || (config == target && is_soaking) {
            return self.violate(
                Invariant::Contained,
                format!("{name} boots {config}, which is not proven"),
            );
        }
        let is_named_truly = |target: &std::rc::Rc<Effect>| {
            text(&record["boot"]).ends_with(&effect.digest())
                && !ssh_keys(effect).is_subset(&ssh_keys(target))
        };
        if self
            .effect(target)
            .filter(|effect| target.ends_with(&effect.digest()))
            .is_some_and(|target| is_named_truly(&target))
        {
            self.violate(Invariant::Revoked, format!("{name} boots {config}"));
        }
    }
}
