//! A run, written down: a converged world, some moves, and then a time without faults, after which it is
//! checked.

use std::cell::RefCell;
use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde_json::json;

use crate::api::{Answer, Kind, Part, Request};
use crate::trace::condensed;
use crate::{Actor, Behaviour, Change, Delivery, Edit, Fault, Flaw, World};

/// The longest that one [`Move::Sleep`] lasts.
const LONGEST_SLEEP: SignedDuration = SignedDuration::from_mins(2);

/// A world in which everything has converged. Its worker pool has had four targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setup {
    /// How many workers there are that have no Machine.
    pub nodes: usize,
    /// The size of the MachineSet. With `None` there is none, and no loop of the Machine API runs.
    pub machines: Option<usize>,
    /// Whether the settings loop runs.
    pub settings: bool,
    /// Whether the cluster has an Infrastructure, and so gets generated configs.
    pub installed: bool,
    /// Whether those come from a release's templates.
    pub release: bool,
    /// Whether a reboot takes so long that the Node is marked as not Ready.
    pub slow: bool,
}

impl Setup {
    fn build(self, transcript: bool) -> World {
        let seconds = SignedDuration::from_secs;
        let mut world = World::new(Behaviour {
            reboot: seconds(if self.slow { 60 } else { 10 }),
            silence: Some(seconds(40)),
            workload: true,
            instances_never_join: false,
            pulls_fail: false,
            templates: self.release,
            published: 0,
            alert: Default::default(),
            jobs_fail: false,
            skips_pool_records: !self.settings,
            agents: true,
            poll: Some(seconds(600)),
            lease_period: None,
        });
        world.transcript = transcript.then(Vec::new);
        if self.installed {
            let _ = world.apply(
                Kind::Infrastructure,
                json!({"metadata": {"name": "cluster"}, "spec": {}}),
            );
            let _ = world.apply(Kind::Network, json!({"metadata": {"name": "cluster"}, "spec": {"serviceNetwork": ["172.30.0.0/16"]}}));
            world.edit(Edit::PullSecret(r#"{"auths": {"a": {}, "b": {}}}"#));
        }
        if self.release {
            let status = json!({"status": {"platformStatus": {"type": "None"}}});
            let _ = world.ask(Request::Patch(
                Kind::Infrastructure,
                "cluster".into(),
                Part::Status,
                status,
            ));
            world.edit(Edit::Release(1));
        }
        let is_wanted = |actor: &Actor| match actor {
            Actor::Settings => self.settings,
            Actor::Pools => true,
            _ => self.machines.is_some(),
        };
        Actor::LOOPS
            .into_iter()
            .filter(is_wanted)
            .for_each(|actor| world.start(actor));
        for contents in ["1", "2", "3", "4"] {
            world.edit(Edit::Config("a", Change::File(contents)));
            world.pass(seconds(10));
        }
        (0..self.nodes).for_each(|index| world.add_host(&format!("n{index}")));
        if let Some(size) = self.machines {
            world.edit(Edit::Secrets);
            world.edit(Edit::Scale(size));
        }
        world.pass(seconds(560));
        (world.counters, world.events) = Default::default();
        world
    }

    /// The world, which is built once in each thread.
    pub(crate) fn world(self, flaw: Option<Flaw>) -> World {
        thread_local!(static BUILT: RefCell<BTreeMap<Setup, World>> = RefCell::default());
        let mut world = BUILT.with_borrow_mut(|built| {
            built
                .entry(self)
                .or_insert_with(|| self.build(false))
                .clone()
        });
        world.flaw = flaw;
        if flaw.is_some() {
            Actor::LOOPS
                .into_iter()
                .for_each(|actor| world.crash(actor));
        }
        world
    }
}

/// One thing that happens. A move that is not possible does nothing, so any can be left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    /// A user does something.
    Edit(Edit),
    /// Something goes wrong.
    Fault(Fault),
    /// A loop observes up to so many events, and plans.
    Reconcile(Actor, usize),
    /// An actor takes one step, of those that it has under way, and the network does this to it.
    Step(Actor, usize, Delivery),
    /// If nobody has anything to do, the clock goes on to the next wake-up.
    Sleep,
    /// So many seconds pass, in which everybody acts at once.
    Pass(u16),
    /// Everybody does what nobody else can see.
    CatchUp,
    /// Time passes until there is more to do than to poll.
    Wait,
}

impl World {
    /// Makes a move.
    pub fn make(&mut self, next: Move) {
        self.counters.count("run", "moves");
        match next {
            Move::Edit(edit) => self.edit(edit),
            Move::Fault(fault) => self.inject(fault),
            Move::Reconcile(actor, most) => self.reconcile(actor, most),
            Move::Step(actor, pick, delivery) if actor.is_ours() => {
                self.send(actor, pick, delivery)
            }
            Move::Step(actor, pick, delivery) if self.is_ready(actor) => {
                self.step(actor, pick, delivery)
            }
            Move::Sleep if !self.actors().any(|actor| self.is_ready(actor)) => {
                let latest = self.now + LONGEST_SLEEP;
                self.now = self.next_wake().map_or(latest, |wake| wake.min(latest));
            }
            Move::Pass(seconds) => self.pass(SignedDuration::from_secs(seconds.into())),
            Move::CatchUp => self.catch_up_all(),
            Move::Wait => self.wait(),
            Move::Step(..) | Move::Sleep => {}
        }
    }
}

/// All that decides a run.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// Where it begins.
    pub setup: Setup,
    /// What is wrong with the planners, on purpose.
    pub flaw: Option<Flaw>,
    /// What happens before the faults stop.
    pub moves: Vec<Move>,
}

impl Scenario {
    fn play_in(&self, mut world: World) -> World {
        for next in &self.moves {
            if world.violation.is_none() {
                world.make(*next);
            }
        }
        world.quiesce();
        world
    }

    /// The world at its end, or at the first broken invariant.
    pub fn play(&self) -> World {
        self.play_in(self.setup.world(self.flaw))
    }

    /// What happens in it, a line for each write.
    pub fn trace(&self) -> String {
        let mut world = self.setup.world(self.flaw);
        world.log = Some(Vec::new());
        let lines = self.play_in(world).log.unwrap_or_default();
        format!("{:?}\n{}", self.setup, condensed(&lines))
    }

    /// The shrunk trace of a scenario that fails, and the runner's command that gives it again.
    pub fn report(&self, command: &str) -> String {
        let shrunk = if self.play().violation.is_some() {
            self.shrunk()
        } else {
            self.clone()
        };
        let (before, after) = (self.moves.len(), shrunk.moves.len());
        format!(
            "{before} moves, shrunk to {after}. Faults and edits are marked *.\n{}\n\
             To see it again: cargo run --release -p millwright-sim -- {command}",
            shrunk.trace()
        )
    }

    /// Every request from the empty cluster on with its answer, and the world at the end.
    pub fn transcript(&self) -> (Vec<(Request, Answer)>, World) {
        let mut world = self.play_in(self.setup.build(true));
        (world.transcript.take().unwrap_or_default(), world)
    }
}
