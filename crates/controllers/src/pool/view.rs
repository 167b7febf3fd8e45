//! Where each pool stands and is heading, for the commands that only read.
//!
//! Every fact here comes from the code that plans, so a command cannot disagree with the controller.

use std::cell::OnceCell;

use jiff::Timestamp;
use millwright_api::history::{self, Pin};
use millwright_api::rollout_policy::RolloutPolicySpec;
use millwright_api::targets::{Failures, Targets};
use millwright_api::{MachineConfigPool, keys};
use millwright_reconcile::Cached;
use millwright_render::Effect;

use super::builder::Builder;
use super::inputs::RenderError;
use super::membership::{Members, Membership};
use super::policy::{Policy, sentence};
use super::slots::Slots;
use super::wait::{self, Wait};
use super::{Snapshot, Unverified, checks, drain, maintenance, pin, rollout, superseded, target};
use crate::Node;

/// One pool, as the controller sees it.
pub struct PoolView<'a> {
    /// The pool.
    pub pool: &'a MachineConfigPool,
    /// Its nodes, in the order in which they would be given a new target.
    pub nodes: Vec<&'a Node>,
    /// How many of them may be out of service at once.
    pub budget: usize,
    /// By node that has yet to be restarted, who has asked: `pool`, `node` or `os`.
    pub restarts: std::collections::BTreeMap<&'a str, &'static str>,
    /// What each node that is updating or out of service waits for.
    pub waits: Vec<(&'a Node, Wait)>,
    /// The settings that stop the pool, or keep a node out of it.
    pub faults: Vec<String>,
    /// Why nodes that come from a deleted pool may not move.
    pub holds: Vec<String>,
    /// The slots that are held by nodes which have left the pool, or have been deleted.
    pub former_members: Vec<String>,
    snapshot: &'a Snapshot,
    now: Timestamp,
    target: OnceCell<Result<Target<'a>, TargetError>>,
}

/// Why a pool's inputs give it no new target.
#[derive(Clone, Debug, thiserror::Error)]
pub enum TargetError {
    /// The pools and configs have not been listed.
    #[error("the snapshot is incomplete")]
    Incomplete,
    /// They do not render.
    #[error(transparent)]
    Render(#[from] RenderError),
    /// What they render to has no effect that can be read back.
    #[error("the rendered config does not decode")]
    Undecodable,
    /// The controller refuses the change, with this message in the pool's condition.
    #[error("{0}")]
    Refused(String),
    /// What the target was made from is gone, as this says, and nobody has confirmed that.
    #[error("{0}")]
    RemovalNotConfirmed(String),
}

/// The config that a pool is to run.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// What it does to a machine.
    pub effect: &'a Effect,
    /// The configs that the pool selects, in the order of the merge.
    pub sources: &'a [String],
    /// Whether an undo holds the pool on an earlier config than these render to.
    pub pinned: bool,
    /// Whether a node has yet to be asked for some of its versions.
    pub is_unresolved: bool,
}

/// Every pool of a complete snapshot whose inputs have settled, by name.
pub fn pool_views(snapshot: &Snapshot, now: Timestamp) -> Vec<PoolView<'_>> {
    let membership = Membership::of(snapshot);
    let builder = &mut Builder::new(snapshot, now);
    let of = |pool| {
        let (members, policy) = (membership.members(pool), Policy::of(pool, snapshot));
        let policy = policy.for_members(pool, members, builder);
        let slots = Slots::of(pool, members, &policy, builder);
        builder.kured = super::kured::reported(pool);
        for node in &members.nodes {
            if let Some(why) = (drain::lacks_a_slot(node, &slots))
                .or_else(|| maintenance::lacks_a_slot(node, &slots))
            {
                builder.without_slot.insert(node.name().into(), why);
            }
        }
        let mut nodes = members.nodes.clone();
        // No node has been skipped for a target that is yet to come, whatever it will be named.
        rollout::sort(&mut nodes, "next", &policy, builder);
        nodes.sort_by_key(|node| node.done() || node.desired().is_empty());
        let budget = rollout::budget(pool, nodes.len());
        let faults = members.fault.iter().chain(&members.contested);
        let faults = faults.chain(&members.unreadable);
        let invalid = budget.as_ref().err().map(sentence);
        let faults = faults.chain(&policy.fault).chain(&invalid);
        let waits = nodes
            .iter()
            .filter_map(|node| Some((*node, wait::however_brief(node, &policy, builder)?)));
        PoolView {
            pool,
            waits: waits.collect(),
            restarts: nodes
                .iter()
                .filter_map(|node| Some((node.name(), super::restart::asker(node, pool, &policy)?)))
                .collect(),
            faults: faults.cloned().collect(),
            former_members: slots.waits().map(|wait| wait.message).collect(),
            holds: policy.waits().cloned().collect(),
            budget: policy.limit(budget.unwrap_or_default()),
            nodes,
            snapshot,
            now,
            target: OnceCell::new(),
        }
    };
    snapshot.pools.iter().map(of).collect()
}

/// The nodes that could be in a pool, and that none selects.
pub fn outsiders(snapshot: &Snapshot) -> Vec<&Node> {
    Membership::of(snapshot).unselected
}

impl<'a> PoolView<'a> {
    /// Which settings cannot reach the pool's nodes, and why, if any cannot.
    pub fn superseded(&self) -> Option<String> {
        superseded::fault(self.pool, self.snapshot)
    }

    /// The nodes that have failed on the target, or on a small change that overtakes it.
    pub fn failures(&self) -> Vec<Failures> {
        let targets = Targets::of(self.pool);
        let (is_trusted, revisions) = (
            targets.trusts_target(self.pool),
            history::revisions(self.pool),
        );
        let is_current = |failures: &&Failures| match self.pool.target() == Some(&failures.config) {
            true => !(is_trusted && failures.failed),
            false => {
                revisions
                    .iter()
                    .all(|revision| revision.config != failures.config)
                    && self.says("NodeDegraded", &format!("{} has failed", failures.config))
            }
        };
        let all = targets.failures.iter().filter(is_current);
        all.filter(|failures| failures.counted().next().is_some())
            .cloned()
            .collect()
    }

    fn says(&self, type_: &str, words: &str) -> bool {
        let condition = self.pool.condition(type_);
        condition.is_some_and(|condition| condition.message.contains(words))
    }

    /// The nodes of which it is not known that they run what is declared.
    pub fn unverified(&self) -> Vec<Unverified<'a>> {
        checks::unverified(self.pool, &self.nodes, self.snapshot)
    }

    /// The pool's MachineConfigs that are marked as urgent, each with its effect.
    pub fn urgent(&self) -> Vec<(String, &'a Effect)> {
        let sources = self.snapshot.sources(self.pool);
        let names = sources.filter(|source| source.is_urgent()).map(Cached::key);
        Vec::from_iter(names.filter_map(|name| Some((name.clone(), self.stored(&name)?))))
    }

    /// Which credentials are valid again because their revocation was undone, if any are.
    pub fn undone_revocation(&self) -> Option<String> {
        pin::undone_revocation(self.pool, &self.nodes, self.snapshot)
    }

    /// What the pool's inputs make its target, or why the controller refuses them.
    pub fn target(&self) -> Result<Target<'a>, TargetError> {
        self.target.get_or_init(|| self.decide()).clone()
    }

    fn decide(&self) -> Result<Target<'a>, TargetError> {
        let (mut pool, snapshot) = (self.pool.clone(), self.snapshot);
        let inputs = snapshot.inputs.get(&pool.key());
        let rendered = inputs.ok_or(TargetError::Incomplete)?.render(&pool);
        let rendered = rendered.as_ref().map_err(Clone::clone)?;
        let mut pin = Pin::of(&pool).ok().flatten();
        let ends = |pin: &mut Pin| {
            pin.instead_of
                .as_ref()
                .is_some_and(|digest| *digest != rendered.digest)
        };
        // The controller would lift the pin, and judge the inputs only in its next plan.
        if pin.take_if(ends).is_some() {
            pool.metadata
                .annotations
                .get_or_insert_default()
                .remove(keys::PIN);
        }
        let members = Members {
            nodes: self.nodes.clone(),
            ..Members::default()
        };
        let (policy, builder) = (
            Policy::of(&pool, snapshot),
            &mut Builder::new(snapshot, self.now),
        );
        let slots = Slots::of(&pool, &Members::default(), &policy, builder);
        let state = target::plan(&pool, &members, &slots, &policy, builder);
        let is_unresolved =
            matches!(state, target::State::Resolving(_)) || builder.has_new_versions;
        match state {
            target::State::Failed(why) => return Err(TargetError::Refused(why)),
            target::State::Held(held) => {
                return Err(TargetError::RemovalNotConfirmed(held.message));
            }
            _ => {}
        }
        let pinned = pin.and_then(|pin| self.stored(&pin.config));
        Ok(Target {
            effect: pinned
                .or_else(|| rendered.config.effect())
                .ok_or(TargetError::Undecodable)?,
            sources: &rendered.sources,
            pinned: pinned.is_some(),
            is_unresolved,
        })
    }

    /// The RolloutPolicy that governs the pool.
    pub fn policy(&self) -> RolloutPolicySpec {
        let policy = Policy::of(self.pool, self.snapshot);
        policy.spec.cloned().unwrap_or_default()
    }

    /// The effect of the stored config of this name, if there is a valid one.
    pub fn stored(&self, name: &str) -> Option<&'a Effect> {
        self.snapshot.configs.get(name)?.effect()
    }
}
