//! The invariants that hold at every step, judged by what is true in the model.
//!
//! No program can act on what its watches have yet to deliver. So a loop is held to what has been
//! true all the time since it last had no events outstanding, and to everything that it has done
//! itself, whether or not it got the reply.

mod budget;
mod drain;
mod exclusion;
mod instances;
mod machines;
mod node;
mod quorum;
mod rollout;
pub(crate) mod targets;

use std::collections::BTreeSet;
use std::fmt;

use millwright_reconcile::Step;

pub use self::quorum::CONTROL_PLANE;
use crate::api::{Kind, Transition};
use crate::{Actor, Delivery, World};

/// Something that is never to be untrue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invariant {
    /// `maxUnavailable`, `replicas`, `maxUnhealthy` and disruption budgets hold.
    Budget,
    /// No control plane node is taken out that the quorum needs.
    Quorum,
    /// No node starts or boots a config that has failed, and none stays on one that has killed it.
    Contained,
    /// Going back restores no key that was revoked, and no window keeps one valid.
    Revoked,
    /// A node that is held or in maintenance gets no new config, and is not deleted for its health.
    LeftAlone,
    /// No drain begins under kured's lock or at the autoscaler's mercy, and no update on a node that it removes.
    Neighbours,
    /// No worker gets a newer Kubernetes than the control plane has.
    Skew,
    /// A Machine has one instance at most, and keeps it until it is deleted.
    OneInstance,
    /// No config in use is collected.
    ConfigKept,
    /// No node is rebooted or terminated with its pods on it.
    Drained,
    /// A kubelet runs with the default of what nobody has set.
    Unset,
    /// With no new fault or edit, the writes end, and a restart makes no more.
    Rest,
    /// Everything reaches what it should be, unless something outside millwright is in the way.
    Converges,
    /// Whatever has not says why.
    NoSilentWait,
    /// Nothing is left behind.
    NoLeak,
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Budget => "a budget is exceeded",
            Self::Quorum => "the control plane loses its quorum",
            Self::Contained => "a bad config is not contained",
            Self::Revoked => "a revoked key is valid",
            Self::LeftAlone => "a node that is held or in maintenance is not left alone",
            Self::Neighbours => "kured or the autoscaler is crossed",
            Self::Skew => "a kubelet is newer than the control plane",
            Self::OneInstance => "a Machine does not have its one instance",
            Self::ConfigKept => "a config in use is collected",
            Self::Drained => "a node goes down undrained",
            Self::Unset => "a setting that nobody chose is changed",
            Self::Rest => "the writes do not end",
            Self::Converges => "the world does not converge",
            Self::NoSilentWait => "a wait is silent",
            Self::NoLeak => "something has leaked",
        })
    }
}

/// A broken invariant.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    /// Which.
    pub invariant: Invariant,
    /// In what way.
    pub how: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.invariant, self.how)
    }
}

/// Facts that can be weakened to what two states have in common.
trait Facts: Clone + PartialEq {
    fn weaken(&mut self, by: &Self);
}

/// What is true now, and what a loop has had the chance to know.
#[derive(Clone, Debug, Default)]
struct Window<F> {
    present: F,
    known: F,
}

impl<F: Facts> Window<F> {
    fn update(&mut self, present: F) {
        self.known.weaken(&present);
        self.present = present;
    }

    fn is_closed(&self) -> bool {
        self.known == self.present
    }

    fn close(&mut self) {
        self.known.clone_from(&self.present);
    }
}

/// What the audit remembers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Audit {
    pools: Window<rollout::Pools>,
    control_plane: Window<quorum::ControlPlane>,
    machines: Window<machines::MachineFacts>,
    /// The UIDs of the Nodes that the provider has yet to observe.
    newcomers: BTreeSet<String>,
    /// The UIDs of the Nodes that were linked to their Machine when it was deleted.
    due_drains: BTreeSet<String>,
    grants: rollout::Grants,
    budget: budget::Budget,
    evidence: Window<targets::Evidence>,
    pub(crate) targets: targets::Targets,
    /// The nodes that a rollout has cordoned.
    cordoned: BTreeSet<String>,
    /// The nodes whose drain a user has undone, or may have.
    meddled: BTreeSet<String>,
    /// The nodes whose cordon is a user's to lift.
    pub(crate) held_by_user: BTreeSet<String>,
    /// The UIDs of the Machines whose finalizer a user has removed.
    pub(crate) abandoned: BTreeSet<String>,
    /// Whether the cloud has ever been beyond reach, after which a load balancer may be given up on.
    has_lost_cloud: bool,
}

impl World {
    /// A loop has observed all of its events.
    pub(crate) fn audit_caught_up(&mut self, actor: Actor) {
        if actor == Actor::Pools && !self.audit.control_plane.is_closed() {
            self.audit.control_plane.close();
        }
        if actor == Actor::Pools && !self.audit.evidence.is_closed() {
            self.audit.evidence.close();
        }
        if actor == Actor::Provider {
            self.audit_provider_caught_up();
        }
        match actor {
            Actor::Pools if !self.audit.pools.is_closed() => self.audit.pools.close(),
            Actor::MachineApi if !self.audit.machines.is_closed() => self.audit.machines.close(),
            Actor::Provider if !self.audit.newcomers.is_empty() => self.audit.newcomers.clear(),
            Actor::Agent(index) => self.audit_agent_caught_up(index),
            _ => {}
        }
    }

    /// A controller's request is about to reach the API server, unless it is lost.
    pub(crate) fn audit_step(&mut self, step: &Step, delivery: Delivery) {
        self.audit_machines_step(step, delivery);
        self.audit_pod_deletion(&step.request);
    }

    /// Somebody has changed an object.
    pub(crate) fn audit_write(&mut self, actor: Actor, transition: &Transition) {
        let kind = transition.after.kind;
        match kind {
            Kind::Node => {
                self.audit_meddling(actor, transition);
                self.audit_exclusion(actor, transition);
                self.audit_neighbours(actor, transition);
                self.audit_node(actor, transition);
                self.audit_budget(actor, transition);
                self.audit_node_target(actor, transition);
                self.audit_quorum(actor, transition);
                let present = quorum::ControlPlane::of(self);
                if present != self.audit.control_plane.present {
                    self.audit.control_plane.update(present);
                }
                if transition.before.is_none() && self.processes.contains_key(&Actor::Provider) {
                    self.audit
                        .newcomers
                        .insert(transition.after.meta("uid").into());
                }
            }
            Kind::MachineConfig if actor == Actor::Pools && transition.is_gone => {
                self.audit_collection(transition.after.name());
            }
            Kind::Machine => {
                self.audit_release(actor, transition);
                self.audit_machine(actor, transition);
            }
            Kind::MachineConfigPool => {
                self.audit_pool_target(actor, transition);
                if transition.is_gone || transition.before.is_none() {
                    self.audit_budget_of_deleted(transition.after.name());
                    self.audit_membership();
                }
            }
            Kind::Secret if transition.is_gone => self.audit.has_lost_cloud = true,
            _ => {}
        }
        if matches!(
            kind,
            Kind::Node | Kind::MachineConfigPool | Kind::RolloutPolicy
        ) {
            let present = rollout::Pools::of(self);
            if present != self.audit.pools.present {
                self.audit.pools.update(present);
            }
            let present = targets::Evidence::of(self);
            if present != self.audit.evidence.present {
                self.audit.evidence.update(present);
            }
        }
        let has_checks = self.api.list(Kind::MachineHealthCheck).len() > 0;
        let has_sets = self.api.list(Kind::MachineSet).len() > 0;
        if matches!(
            kind,
            Kind::Machine | Kind::MachineSet | Kind::MachineHealthCheck
        ) || (kind == Kind::Node && (has_checks || has_sets))
        {
            let present = machines::MachineFacts::of(self);
            if present != self.audit.machines.present {
                self.audit.machines.update(present);
            }
        }
    }
}
