//! From a number to a story.
//!
//! Each seed has a setup, a few kinds of edit and fault, and a pace of its own. So some are storms,
//! and others let one rare thing go deep.

use fastrand::Rng;
use millwright_api::keys;
use millwright_plan::cloud::Reason;

use crate::api::Kind;
use crate::edit::GARBLES;
use crate::{Actor, Change, Edit, Fate, Fault, Flaw, Move, Setup, Story, World};

const POOL_SPECS: [&str; 6] = [
    r#"{"maxUnavailable": 1}"#,
    r#"{"maxUnavailable": 2}"#,
    r#"{"maxUnavailable": "50%"}"#,
    r#"{"paused": true}"#,
    r#"{"paused": false}"#,
    r#"{"paused": false, "maxUnavailable": 2}"#,
];
/// The window closes a minute into a story.
const POLICIES: [&str; 6] = [
    r#"{"rollbackDeadline": "20s"}"#,
    r#"{"rollbackDeadline": "20s", "settle": "0s"}"#,
    r#"{"rollbackDeadline": "20s", "canary": {"count": 1, "soak": "30s"}}"#,
    r#"{"rollbackDeadline": "20s", "drain": {"deadline": "20s", "afterDeadline": "Skip"}}"#,
    r#"{"rollbackDeadline": "20s", "drain": {"deadline": "20s", "afterDeadline": "Force"}}"#,
    r#"{"rollbackDeadline": "20s", "maintenance": {"timeZone": "UTC", "windows": [{"days": ["Tuesday"], "start": "00:00", "duration": "11m"}]}}"#,
];
const PULL_SECRETS: [&str; 3] = [
    r#"{"auths":{"b":{},"a":{}}}"#,
    r#"{"auths": {"a": {}, "b": {}}}"#,
    r#"{"auths": {"c": {}}}"#,
];
const SPECS: [&str; 5] = [
    r#"{"region": "north", "size": null}"#,
    r#"{"region": "south"}"#,
    r#"{"region": "south", "size": null}"#,
    r#"{"region": "nowhere"}"#,
    r#"{"size": "odd"}"#,
];
const ANNOTATIONS: [&str; 8] = [
    keys::CURRENT_CONFIG,
    keys::DESIRED_CONFIG,
    keys::STATE,
    keys::DESIRED_DRAIN,
    keys::LAST_APPLIED_DRAIN,
    keys::POST_CONFIG_ACTION,
    keys::CORDON,
    keys::STEP_STARTED,
];
/// Bounds a story in which something is always ready, as in an outage.
const MOST_MOVES: usize = 1500;

struct Dice(Rng);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0.u32(..bound as u32) as usize
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn setup(&mut self) -> Setup {
        let (nodes, machines) = self.pick(&[
            (2, None),
            (3, None),
            (3, None),
            (4, None),
            (0, Some(0)),
            (0, Some(1)),
            (0, Some(2)),
            (1, Some(1)),
            (1, Some(2)),
        ]);
        Setup {
            nodes,
            machines,
            settings: true,
            installed: self.one_in(20),
            slow: self.one_in(3),
        }
    }

    fn change(&mut self) -> Edit {
        let contents = match self.one_in(4) {
            true => self.pick(&["refused", "crash", "kubelet", "offline"]),
            false => self.pick(&["3", "4", "x", "y", "z"]),
        };
        let change = match self.below(12) {
            0 => Change::Invalid,
            1 | 2 => Change::Os(contents),
            3 | 4 => Change::Reload(contents),
            _ => Change::File(contents),
        };
        Edit::Config(self.pick(&["a", "a", "b"]), change)
    }

    /// An edit of this sort.
    fn pool_edit(&mut self, sort: usize) -> Edit {
        let (place, is) = (self.below(60), self.one_in(2));
        match sort {
            0..4 => self.change(),
            4 | 5 => Edit::Pool(self.pick(&POOL_SPECS)),
            6 => Edit::Policy(self.pick(&POLICIES)),
            7 => self.pick(&[Edit::Undo, Edit::Retry(place)]),
            8 => Edit::Cordon(place, is),
            9 => Edit::Infra(place, is),
            10 => self.pick(&[Edit::Guard(place), Edit::Guard(place), Edit::Unguard]),
            11 => self.pick(&[
                Edit::DeleteTarget,
                Edit::Delete(Kind::MachineConfig, place),
                Edit::Tamper(place),
            ]),
            12 => Edit::Delete(
                self.pick(&[
                    Kind::MachineConfigPool,
                    Kind::Node,
                    Kind::Pod,
                    Kind::RolloutPolicy,
                ]),
                place,
            ),
            13 => Edit::Erase(place, self.pick(&ANNOTATIONS)),
            14 => self.pick(&[Edit::Drift(place), Edit::Join(is)]),
            _ if is => Edit::Garble(self.pick(&GARBLES).0, place),
            _ => Edit::Ungarble,
        }
    }

    fn settings_edit(&mut self) -> Edit {
        match self.below(5) {
            0 | 1 => Edit::MaxPods(self.pick(&[100, 200])),
            2 | 3 => Edit::PullSecret(self.pick(&PULL_SECRETS)),
            _ => Edit::Delete(
                self.pick(&[
                    Kind::KubeletConfig,
                    Kind::ControllerConfig,
                    Kind::ClusterOperator,
                ]),
                0,
            ),
        }
    }

    fn machine_edit(&mut self, sort: usize) -> Edit {
        let place = self.below(60);
        match sort {
            0..4 => Edit::Scale(self.below(4)),
            4..7 => Edit::Delete(Kind::Machine, place),
            7 => Edit::AddMachine,
            8 | 9 => Edit::Respec(place, self.pick(&SPECS)),
            10 => self.pick(&[
                Edit::Hook(place, "preDrain"),
                Edit::Hook(place, "preTerminate"),
                Edit::Unhook,
            ]),
            11 => self.pick(&[Edit::Delete(Kind::Secret, place), Edit::Secrets]),
            12 | 13 => Edit::HealthCheck(self.pick(&[1, 1, 2, 9])),
            14 => Edit::Delete(
                self.pick(&[Kind::MachineSet, Kind::MachineHealthCheck, Kind::Node]),
                place,
            ),
            _ => Edit::Abandon(place),
        }
    }

    fn fault(&mut self, sort: usize, world: &World, actor: Actor) -> Fault {
        let place = self.below(60);
        let mut kinds = Vec::from_iter(world.unheard(actor));
        if kinds.is_empty() {
            kinds.extend(world.watched(actor).chain([Kind::Node]));
        }
        match sort {
            0..3 => Fault::Crash(actor),
            3..6 => Fault::Stall(actor, self.pick(&kinds), true),
            6 | 7 => Fault::Miss(actor, self.pick(&kinds)),
            8 => Fault::Outage(true),
            9 | 10 => Fault::Delay(self.pick(&[300, 1000, 3000, 10_000])),
            11 => self.pick(&[
                Fault::Death(place),
                Fault::PowerCut(place),
                Fault::PowerCut(place),
            ]),
            12 => Fault::Ailment(
                place,
                self.pick(&[
                    "stage", "apply", "reboot", "finalize", "job", "kubelet", "offline",
                ]),
            ),
            13 => Fault::Vanish(place),
            _ => Fault::Refuse(
                self.pick(&["launch", "launch", "find", "attach", "detach", "terminate"]),
                self.pick(&[Reason::Capacity, Reason::Throttled, Reason::NoAnswer]),
            ),
        }
    }
}

/// Tells a story while it is played, since what can happen next depends on what has.
struct Teller {
    dice: Dice,
    story: Story,
    world: World,
    /// The sorts of edit and of fault that this story has.
    sorts: [Vec<usize>; 2],
    /// The odds against an edit, a fault and a mishap at each move, and against the end of a fault.
    odds: [usize; 4],
    edits: usize,
}

impl Teller {
    fn make(&mut self, next: Move) {
        if self.world.violation.is_none() {
            self.story.moves.push(next);
            self.world.make(next);
        }
    }

    fn edit(&mut self, sort: usize) {
        let setup = self.story.setup;
        let is_for_machines =
            setup.machines.is_some() && self.dice.below(6) < 5 - 2 * setup.nodes.min(1);
        let edit = match () {
            () if setup.installed && self.dice.one_in(2) => self.dice.settings_edit(),
            () if is_for_machines => self.dice.machine_edit(sort),
            () => self.dice.pool_edit(sort),
        };
        self.make(Move::Edit(edit));
    }

    fn open(&mut self) {
        if !self.dice.one_in(8) {
            let policy = self.dice.pick(&POLICIES);
            self.make(Move::Edit(Edit::Policy(policy)));
        }
        if self.dice.one_in(4) {
            self.make(Move::Edit(Edit::Pool(POOL_SPECS[1])));
        }
        if self.story.setup.machines.is_some() && self.dice.one_in(2) {
            let lag = Fault::Lag(self.dice.pick(&[5, 45, 200]), self.dice.one_in(2));
            self.make(Move::Fault(lag));
        }
        self.edit(0);
    }

    fn advance(&mut self) {
        let ready = Vec::from_iter(self.world.actors().filter(|it| self.world.is_ready(*it)));
        let [edit, fault, mishap, cure] = self.odds;
        let cures = self.world.cures();
        if !cures.is_empty() && self.dice.one_in(cure) {
            let cure = self.dice.pick(&cures);
            return self.make(Move::Fault(cure));
        }
        let is_restful = || {
            self.world
                .next_wake()
                .is_none_or(|it| self.world.now.duration_until(it).as_secs() > 60)
        };
        if self.dice.one_in(if ready.is_empty() && is_restful() {
            2
        } else {
            edit
        }) {
            self.edits -= 1;
            if self.edits > 0 {
                let sort = self.dice.pick(&self.sorts[0]);
                self.edit(sort);
            }
            return;
        }
        let Some(&actor) = ready.get(self.dice.below(ready.len().max(1))) else {
            let next = if self.dice.one_in(40) {
                Move::Pass(self.dice.pick(&[30, 330]))
            } else {
                Move::Sleep
            };
            return self.make(next);
        };
        let next = if self.dice.one_in(fault) {
            let victim = if actor.is_ours() {
                actor
            } else {
                self.dice.pick(&Actor::LOOPS)
            };
            let sort = self.dice.pick(&self.sorts[1]);
            Move::Fault(self.dice.fault(sort, &self.world, victim))
        } else if actor.is_ours() && self.world.pending(actor) == 0 {
            Move::Look(
                actor,
                if self.dice.one_in(5) {
                    self.dice.below(3)
                } else {
                    usize::MAX
                },
            )
        } else if (actor.is_ours() || actor == Actor::Cloud) && self.dice.one_in(mishap) {
            let fate = self.dice.pick(&[
                Fate::RequestLost,
                Fate::ReplyLost,
                Fate::ReplyLost,
                Fate::Overtaken,
            ]);
            Move::Step(actor, self.dice.below(4), fate)
        } else {
            Move::Step(actor, self.dice.below(4), Fate::Fine)
        };
        self.make(next);
    }

    /// Users mostly remove what they have put in the way. A blocked drain is asked about every few
    /// seconds, which makes it the dearest thing to leave.
    fn close(&mut self) {
        if !self.dice.one_in(30) {
            self.make(Move::Edit(Edit::Unguard));
        }
        if self.dice.one_in(2) {
            self.make(Move::Edit(Edit::Pool(POOL_SPECS[4])));
            self.make(Move::Edit(Edit::Unhook));
            if self.story.setup.machines.is_some() {
                self.make(Move::Edit(Edit::Secrets));
            }
        }
    }
}

/// The story of a seed.
pub fn story(seed: u64) -> Story {
    tell(seed, None).story
}

/// The story of a seed, and the world at its end.
pub fn run(seed: u64, flaw: Option<Flaw>) -> (Story, World) {
    let Teller {
        story, mut world, ..
    } = tell(seed, flaw);
    world.calm();
    (story, world)
}

fn tell(seed: u64, flaw: Option<Flaw>) -> Teller {
    let mut dice = Dice(Rng::with_seed(seed));
    let setup = dice.setup();
    let faults = if setup.machines.is_some() { 16 } else { 13 };
    let mut teller = Teller {
        sorts: [16, faults]
            .map(|sorts| (0..2 + dice.below(6)).map(|_| dice.below(sorts)).collect()),
        odds: [[10, 30, 60], [8, 25, 80], [4, 12, 50], [10, 30, 100]].map(|it| dice.pick(&it)),
        edits: dice.pick(&[2, 2, 3, 3, 4, 4, 5, 8]),
        story: Story {
            setup,
            flaw,
            moves: Vec::new(),
        },
        world: setup.world(flaw),
        dice,
    };
    teller.open();
    while teller.edits > 0
        && teller.story.moves.len() < MOST_MOVES
        && teller.world.violation.is_none()
    {
        teller.advance();
    }
    teller.close();
    teller
}
