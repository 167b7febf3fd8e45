//! From a number to a scenario.
//!
//! Each seed has a setup, a few kinds of edit and fault, and a pace of its own. So some are storms,
//! and others let one rare thing go deep.

mod random;

use fastrand::Rng;

use self::random::{POLICIES, POOL_SPECS, Random};
use crate::api::Kind;
use crate::{Actor, Delivery, Edit, Fault, Flaw, Move, Scenario, World};

/// Bounds a scenario in which something is always ready, as in an outage.
const MOST_MOVES: usize = 1500;

/// Generates a scenario while it is played, since what can happen next depends on what has.
struct Generator {
    random: Random,
    scenario: Scenario,
    world: World,
    /// The sorts of edit and of fault that this scenario has.
    sorts: [Vec<usize>; 2],
    /// The odds against an edit, a fault and a lost or delayed request at each move, and against the end of a fault.
    odds: [usize; 4],
    edits: usize,
    has_neighbours: bool,
    has_pins: bool,
    has_fallbacks: bool,
    has_restarts: bool,
    has_versions: bool,
    has_gates: bool,
    has_replacements: bool,
}

impl Generator {
    fn make(&mut self, next: Move) {
        if self.world.violation.is_none() {
            self.scenario.moves.push(next);
            self.world.make(next);
        }
    }

    fn edit(&mut self, sort: usize) {
        let setup = self.scenario.setup;
        let is_for_machines =
            setup.machines.is_some() && self.random.below(6) < 5 - 2 * setup.nodes.min(1);
        let edit = match () {
            () if setup.installed && self.random.one_in(2) => self.random.settings_edit(),
            () if sort >= 16 => self.random.exclusion(),
            () if is_for_machines => self.random.machine_edit(sort),
            () => self.random.pool_edit(sort),
        };
        self.make(Move::Edit(edit));
        if self.has_neighbours {
            let (node, is) = (self.random.below(4), self.random.one_in(2));
            let edit = self
                .random
                .pick(&[Edit::Kured(is), Edit::ScaleDown(node, is)]);
            self.make(Move::Edit(edit));
        }
        if self.has_restarts {
            let (node, number) = (self.random.below(4), self.random.pick(&[0, 1, 1, 2, 2]));
            let edits = [
                Edit::RestartPool(number),
                Edit::RestartNode(node, number),
                Edit::RequireReboot(node),
            ];
            let edit = self.random.pick(&edits);
            self.make(Move::Edit(edit));
        }
        if self.has_versions {
            let edit = self.random.version_edit();
            self.make(Move::Edit(edit));
        }
        if self.has_gates {
            let edit = self.random.gate_edit();
            self.make(Move::Edit(edit));
        }
        if self.has_replacements {
            let image = self
                .random
                .pick(&["", "a", "b", crate::replacement::BROKEN]);
            let surge = self.random.pick(&[0, 1, 1, 2]);
            let edit = self.random.pick(&[
                Edit::Template(image),
                Edit::Template(image),
                Edit::Rolling(surge),
            ]);
            self.make(Move::Edit(edit));
        }
        if self.has_fallbacks {
            let list = self.random.pick(&crate::fallbacks::LISTS);
            self.make(Move::Edit(Edit::Fallbacks(list)));
        }
        if self.has_pins {
            let edit = self.random.pick(&[
                Edit::Pin(1),
                Edit::Pin(2),
                Edit::Delete(Kind::PinnedImageSet, 0),
            ]);
            self.make(Move::Edit(edit));
        }
    }

    fn open(&mut self) {
        if !self.random.one_in(8) {
            let policy = self.random.pick(&POLICIES);
            self.make(Move::Edit(Edit::Policy(policy)));
        }
        if self.random.one_in(4) {
            self.make(Move::Edit(Edit::Pool(POOL_SPECS[1])));
        }
        if self.scenario.setup.machines.is_some() && self.random.one_in(2) {
            let lag = Fault::Lag(self.random.pick(&[5, 45, 200]), self.random.one_in(2));
            self.make(Move::Fault(lag));
        }
        for next in self.random.opening(self.scenario.setup.machines.is_some()) {
            self.make(next);
        }
        if self.has_gates {
            self.make(Move::Edit(Edit::Amend(random::GATES)));
        }
        if self.has_replacements {
            self.make(Move::Edit(Edit::Rolling(1)));
        }
        self.edit(0);
    }

    fn advance(&mut self) {
        let ready = Vec::from_iter(
            self.world
                .actors()
                .filter(|actor| self.world.is_ready(*actor)),
        );
        let [edit, fault, network_fault, recovery] = self.odds;
        let recoveries = self.world.recoveries();
        if !recoveries.is_empty() && self.random.one_in(recovery) {
            let recovery = self.random.pick(&recoveries);
            return self.make(Move::Fault(recovery));
        }
        let is_restful = || {
            self.world
                .next_wake()
                .is_none_or(|wake| self.world.now.duration_until(wake).as_secs() > 60)
        };
        if self.random.one_in(if ready.is_empty() && is_restful() {
            2
        } else {
            edit
        }) {
            self.edits -= 1;
            if self.edits > 0 {
                let sort = self.random.pick(&self.sorts[0]);
                self.edit(sort);
            }
            return;
        }
        let Some(&actor) = ready.get(self.random.below(ready.len().max(1))) else {
            let next = if self.random.one_in(40) {
                Move::Pass(self.random.pick(&[30, 330]))
            } else {
                Move::Sleep
            };
            return self.make(next);
        };
        let next = if self.random.one_in(fault) {
            let victim = if actor.is_ours() {
                actor
            } else {
                self.random.pick(&Actor::LOOPS)
            };
            let sort = self.random.pick(&self.sorts[1]);
            Move::Fault(self.random.fault(sort, &self.world, victim))
        } else if actor.is_ours() && self.world.pending(actor) == 0 {
            Move::Reconcile(
                actor,
                if self.random.one_in(5) {
                    self.random.below(3)
                } else {
                    usize::MAX
                },
            )
        } else if (actor.is_ours() || actor == Actor::Cloud) && self.random.one_in(network_fault) {
            let delivery = self.random.pick(&[
                Delivery::RequestLost,
                Delivery::ReplyLost,
                Delivery::ReplyLost,
                Delivery::Overtaken,
                Delivery::RequestDelayed,
                Delivery::ReplyDelayed,
            ]);
            Move::Step(actor, self.random.below(4), delivery)
        } else {
            Move::Step(actor, self.random.below(4), Delivery::Fine)
        };
        self.make(next);
    }

    /// Users mostly remove what they have put in the way. A blocked drain is asked about every few
    /// seconds, which makes it the dearest thing to leave.
    fn close(&mut self) {
        // A health check goes on replacing machines that never join, as it is meant to.
        if self.has_replacements && self.world.api.list(Kind::MachineHealthCheck).len() > 0 {
            self.make(Move::Edit(Edit::Template("b")));
        }
        if self.has_gates {
            self.make(Move::Edit(Edit::Alert(crate::Alert::Silent)));
        }
        if self.has_neighbours {
            self.make(Move::Edit(Edit::Kured(false)));
            for node in 0..self.world.nodes().count() {
                self.make(Move::Edit(Edit::ScaleDown(node, false)));
            }
        }
        if !self.random.one_in(30) {
            self.make(Move::Edit(Edit::Unguard));
        }
        if self.random.one_in(2) {
            for node in 0..self.world.nodes().count() {
                self.make(Move::Edit(Edit::Hold(node, false)));
                self.make(Move::Edit(Edit::Maintenance(node, false)));
            }
        }
        if self.random.one_in(2) {
            self.make(Move::Edit(Edit::Pool(POOL_SPECS[4])));
            self.make(Move::Edit(Edit::Unhook));
            if self.scenario.setup.machines.is_some() {
                self.make(Move::Edit(Edit::Secrets));
            }
        }
    }
}

/// The scenario of a seed.
pub fn scenario(seed: u64) -> Scenario {
    generate(seed, None).scenario
}

/// The scenario of a seed, and the world at its end.
pub fn run(seed: u64, flaw: Option<Flaw>) -> (Scenario, World) {
    let Generator {
        scenario,
        mut world,
        ..
    } = generate(seed, flaw);
    world.quiesce();
    (scenario, world)
}

fn generate(seed: u64, flaw: Option<Flaw>) -> Generator {
    let mut random = Random(Rng::with_seed(seed));
    let setup = random.setup();
    let faults = if setup.machines.is_some() { 16 } else { 13 };
    let mut generator = Generator {
        sorts: [19, faults].map(|sorts| {
            (0..2 + random.below(6))
                .map(|_| random.below(sorts))
                .collect()
        }),
        odds: [[10, 30, 60], [8, 25, 80], [4, 12, 50], [10, 30, 100]]
            .map(|odds| random.pick(&odds)),
        edits: random.pick(&[2, 2, 3, 3, 4, 4, 5, 8]),
        has_neighbours: seed % 7 == 6,
        has_pins: seed % 11 == 10,
        has_fallbacks: seed % 3 == 1 && setup.machines.is_some(),
        has_versions: seed % 13 >= 11,
        has_gates: seed % 9 == 8,
        has_replacements: seed % 17 >= 14 && setup.machines.is_some(),
        has_restarts: seed % 5 == 4,
        scenario: Scenario {
            setup,
            flaw,
            moves: Vec::new(),
        },
        world: setup.world(flaw),
        random,
    };
    if seed % 4 == 3 && setup.nodes + setup.machines.unwrap_or_default() > 1 {
        generator.make(Move::Edit(Edit::ControlPlane));
        generator.make(Move::Edit(Edit::Pool(r#"{"maxUnavailable": "100%"}"#)));
    }
    if generator.has_neighbours {
        generator.make(Move::Edit(Edit::Kured(false)));
        generator.make(Move::Pass(5));
    }
    generator.open();
    while generator.edits > 0
        && generator.scenario.moves.len() < MOST_MOVES
        && generator.world.violation.is_none()
    {
        generator.advance();
    }
    generator.close();
    generator
}
