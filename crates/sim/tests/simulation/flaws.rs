//! Planners that are wrong on purpose are caught, where the shipped ones pass.

use clap::ValueEnum;
use millwright_sim::Move::{Edit as E, Fault as F, Pass, Reconcile, Step};
use millwright_sim::api::Kind;
use millwright_sim::search::{self, SEARCH_SPACES};
use millwright_sim::{Actor, Change, Delivery, Edit, Fault, Flaw, Move, Scenario, seed};

use crate::scenario;

const CHANGE: Move = E(Edit::Config("a", Change::File("x")));
const CANARY: Edit = Edit::Policy(r#"{"canary": {"count": 1, "soak": "10m"}}"#);
const DELETE: Move = E(Edit::Delete(Kind::Machine, 0));

/// A scenario in which the flaw matters.
fn scenario_for(flaw: Flaw) -> Scenario {
    let installed = |moves| {
        let mut scenario = scenario(1, None, moves);
        scenario.setup.installed = true;
        scenario
    };
    let late = |contents| E(Edit::Config("a", Change::File(contents)));
    let key = |key, contents| E(Edit::Config("b", Change::Key(key, contents)));
    match flaw {
        Flaw::RestlessPullSecret => installed(&[]),
        Flaw::WrittenDefault => installed(&[E(Edit::MaxPods(100))]),
        Flaw::StrandedInstall => scenario(1, None, &[E(Edit::Join(true))]),
        Flaw::SilentSecret => scenario(
            0,
            Some(0),
            &[
                E(Edit::Delete(Kind::Secret, 1)),
                Pass(1),
                E(Edit::AddMachine),
            ],
        ),
        Flaw::UndeletableMachine => scenario(0, Some(1), &[F(Fault::Vanish(0)), DELETE]),
        Flaw::Overdraft | Flaw::EagerCollector | Flaw::SkippedDrain | Flaw::Flapping => {
            scenario(2, None, &[CHANGE])
        }
        Flaw::NoQuorum => {
            let all_at_once = E(Edit::Pool(r#"{"maxUnavailable": "100%"}"#));
            let mut scenario = scenario(3, None, &[E(Edit::ControlPlane), all_at_once, CHANGE]);
            scenario.setup.slow = true;
            scenario
        }
        Flaw::UnbudgetedDeletion => scenario(0, Some(2), &[Pass(1), E(Edit::Scale(0))]),
        Flaw::ForgetfulPool => scenario(
            3,
            None,
            &[
                E(CANARY),
                late("late-halt"),
                Pass(200),
                E(Edit::Delete(Kind::Node, 0)),
            ],
        ),
        Flaw::NoSuspects => {
            let two = E(Edit::Pool(r#"{"maxUnavailable": 2}"#));
            scenario(
                2,
                None,
                &[two, late("late-halt"), Pass(200), E(Edit::Join(false))],
            )
        }
        Flaw::BlindWatch => scenario(1, None, &[late("late-kubelet")]),
        Flaw::EagerBoot => scenario(
            0,
            Some(2),
            &[E(CANARY), CHANGE, Pass(60), E(Edit::Scale(3))],
        ),
        Flaw::StaleKeys => scenario(1, None, &[key("k1", ""), Pass(60), key("k2", "crash")]),
        Flaw::NoOvertaking => {
            let window = r#"{"maintenance": {"timeZone": "UTC", "windows": [{"days": ["Friday"], "start": "00:00", "duration": "1h"}]}}"#;
            scenario(
                2,
                None,
                &[
                    key("k1", ""),
                    Pass(60),
                    E(Edit::Policy(window)),
                    CHANGE,
                    key("k2", ""),
                ],
            )
        }
        Flaw::IgnoredHold => scenario(2, None, &[E(Edit::Hold(0, true)), CHANGE]),
        Flaw::IgnoredMaintenance => {
            let start = [E(Edit::HealthCheck(9)), E(Edit::Maintenance(0, true))];
            scenario(
                0,
                Some(2),
                &[&start[..], &[Pass(30), F(Fault::Death(0))]].concat(),
            )
        }
        Flaw::Surplus | Flaw::ForgottenInstance => scenario(0, Some(1), &[Pass(1), DELETE]),
        Flaw::Purge => scenario(
            0,
            Some(2),
            &[
                E(Edit::HealthCheck(1)),
                F(Fault::Death(0)),
                F(Fault::Death(1)),
            ],
        ),
        Flaw::FreshToken => {
            let mut scenario = scenario(
                0,
                Some(1),
                &[F(Fault::Lag(45, false)), Pass(1), E(Edit::AddMachine)],
            );
            let lost = [
                Reconcile(Actor::Provider, usize::MAX),
                Step(Actor::Provider, 0, Delivery::Fine),
            ];
            scenario.moves.extend(lost.repeat(8));
            scenario
                .moves
                .push(Step(Actor::Cloud, 0, Delivery::ReplyLost));
            scenario
        }
    }
}

#[test]
fn each_flaw_is_caught_by_its_own_invariant() {
    for flaw in Flaw::value_variants() {
        let mut scenario = scenario_for(*flaw);
        assert_eq!(scenario.play().violation, None, "{}", scenario.trace());
        scenario.flaw = Some(*flaw);
        let broken = scenario.play().violation.map(|it| it.invariant);
        assert_eq!(
            broken,
            Some(flaw.breaks()),
            "{flaw:?}\n{}",
            scenario.trace()
        );
    }
}

#[test]
fn the_search_finds_a_cycle_that_writes() {
    let space = search::SearchSpace {
        most_faults: 0,
        ..SEARCH_SPACES[0]
    };
    let found = search::run(&space, Some(Flaw::Flapping)).unwrap_err();
    assert!(
        found.violation.how.ends_with("form a fair cycle"),
        "{}",
        found.violation
    );
}

#[test]
fn the_search_finds_a_dead_end_that_says_nothing() {
    let space = search::SearchSpace {
        opening: &[E(Edit::Delete(Kind::Secret, 1)), E(Edit::AddMachine)],
        most_edits: 0,
        ..SEARCH_SPACES[1]
    };
    let found = search::run(&space, Some(Flaw::SilentSecret)).unwrap_err();
    assert_eq!(found.violation.invariant, Flaw::SilentSecret.breaks());
}

#[test]
fn a_failing_seed_shrinks_to_the_one_edit_that_it_needs() {
    let runs = (0..20).map(|it| seed::run(it, Some(Flaw::SkippedDrain)));
    let mut failing = runs.filter(|it| {
        it.0.setup.machines.is_none() && !it.0.setup.installed && it.1.violation.is_some()
    });
    let (scenario, _) = failing.next().unwrap();
    let shrunk = scenario.shrunk();
    assert!(
        scenario.moves.len() > 5 && matches!(shrunk.moves[..], [E(_)]),
        "{shrunk:?}"
    );
    let trace = shrunk.trace();
    assert!(
        trace.contains("* user") && trace.contains("! a node goes down undrained: n"),
        "{trace}"
    );
}
