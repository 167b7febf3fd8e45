//! The shortest scenario of each fault that the planners have had. The audit is the assertion.

use millwright_api::keys;
use millwright_sim::Move::{Edit as E, Fault as F, Pass, Reconcile, Step};
use millwright_sim::api::Kind;
use millwright_sim::{Actor, Change, Delivery, Edit, Fault, Move};

use crate::scenario;

const CHANGE: Move = E(Edit::Config("a", Change::File("x")));
const DELETE: Move = E(Edit::Delete(Kind::Machine, 0));
const CLOSED_WINDOW: Move = E(Edit::Policy(
    r#"{"maintenance": {"timeZone": "UTC", "windows": [{"days": ["Sunday"], "start": "00:00", "duration": "1h"}]}}"#,
));

#[track_caller]
fn holds(nodes: usize, machines: Option<usize>, moves: &[Move]) {
    let scenario = scenario(nodes, machines, moves);
    assert_eq!(scenario.play().violation, None, "{}", scenario.trace());
}

fn stall(actor: Actor, kind: Kind, stalls: bool) -> Move {
    F(Fault::Stall(actor, kind, stalls))
}

fn reconcile(actor: Actor) -> Move {
    Reconcile(actor, usize::MAX)
}

#[test]
fn a_restart_leaves_the_status_of_a_pool_that_cannot_be_rendered() {
    holds(
        1,
        None,
        &[
            E(Edit::Config("b", Change::Invalid)),
            E(Edit::Infra(0, true)),
        ],
    );
}

#[test]
fn a_restart_leaves_the_status_of_a_pool_that_waits_for_its_window() {
    holds(1, None, &[CLOSED_WINDOW, CHANGE]);
}

#[test]
fn a_restart_leaves_the_status_of_a_blocked_drain() {
    holds(1, None, &[E(Edit::Guard(0)), CHANGE]);
}

#[test]
fn an_undo_outside_the_window_does_not_start_and_revert_a_lost_node_for_ever() {
    holds(
        1,
        None,
        &[
            CHANGE,
            Pass(60),
            CLOSED_WINDOW,
            F(Fault::Death(0)),
            Pass(60),
            E(Edit::Undo),
        ],
    );
}

#[test]
fn a_closed_window_is_named_though_a_node_is_out_of_service() {
    let budget = E(Edit::Pool(r#"{"maxUnavailable": 2}"#));
    holds(
        2,
        None,
        &[budget, E(Edit::Cordon(0, true)), CLOSED_WINDOW, CHANGE],
    );
}

#[test]
fn a_node_that_loses_an_annotation_gains_no_slot_in_the_budget() {
    for key in [keys::CURRENT_CONFIG, keys::STATE] {
        let stalled = |is| stall(Actor::Agent(1), Kind::Node, is);
        holds(
            2,
            None,
            &[
                CHANGE,
                Pass(3),
                stalled(true),
                E(Edit::Erase(1, key)),
                Pass(0),
                stalled(false),
            ],
        );
    }
}

#[test]
fn a_node_that_is_uncordoned_after_its_drain_is_drained_again() {
    let stalled = stall(Actor::Agent(0), Kind::Node, true);
    holds(
        1,
        None,
        &[
            CHANGE,
            Pass(3),
            stalled,
            Pass(10),
            E(Edit::Cordon(0, false)),
            Pass(1),
        ],
    );
}

#[test]
fn a_set_makes_no_second_machine_for_a_create_whose_reply_was_lost() {
    let machine_api = Actor::MachineApi;
    holds(
        0,
        Some(0),
        &[
            E(Edit::Scale(1)),
            reconcile(machine_api),
            stall(machine_api, Kind::Machine, true),
            Step(machine_api, 0, Delivery::ReplyLost),
            Pass(30),
        ],
    );
}

#[test]
fn a_node_that_the_provider_has_not_heard_of_is_drained_and_deleted_with_its_machine() {
    holds(
        0,
        Some(0),
        &[
            stall(Actor::Provider, Kind::Node, true),
            E(Edit::AddMachine),
            Pass(60),
            DELETE,
            Pass(60),
        ],
    );
}

#[test]
fn a_health_check_does_not_feed_one_machine_after_another_to_a_bad_config() {
    holds(
        0,
        Some(2),
        &[
            E(Edit::HealthCheck(9)),
            E(Edit::Config("a", Change::File("kubelet"))),
        ],
    );
}

#[test]
fn the_controller_and_a_provider_whose_claim_fails_do_not_fight_over_the_wait() {
    let provider = Actor::Provider;
    let stalled = |is| stall(provider, Kind::Machine, is);
    holds(
        0,
        Some(0),
        &[
            stalled(true),
            E(Edit::AddMachine),
            Pass(31),
            stalled(false),
            reconcile(provider),
            Step(provider, 0, Delivery::RequestLost),
        ],
    );
}

#[test]
fn a_restart_leaves_the_status_of_a_machine_whose_credentials_are_gone() {
    let lose = E(Edit::Delete(Kind::Secret, 0));
    holds(
        0,
        Some(0),
        &[F(Fault::Lag(45, false)), E(Edit::AddMachine), Pass(1), lose],
    );
    holds(0, Some(1), &[F(Fault::Vanish(0)), Pass(60), lose]);
}

#[test]
fn a_blocked_drain_does_not_hide_that_the_cloud_cannot_tell_of_a_vanished_instance() {
    let (guard, lose) = (E(Edit::Guard(0)), E(Edit::Delete(Kind::Secret, 0)));
    holds(
        0,
        Some(1),
        &[guard, DELETE, Pass(5), lose, F(Fault::Vanish(0))],
    );
}

#[test]
fn a_set_whose_deletion_is_not_known_yet_does_not_race_the_garbage_collector() {
    let stalled = stall(Actor::MachineApi, Kind::MachineSet, true);
    holds(
        0,
        Some(2),
        &[stalled, E(Edit::Delete(Kind::MachineSet, 0)), Pass(60)],
    );
}

#[test]
fn the_machines_of_a_pool_that_does_not_decode_go_one_at_a_time() {
    let corrupt = E(Edit::Corrupt(Kind::MachineConfigPool, 1));
    let mut scenario = scenario(0, Some(2), &[Pass(1), corrupt, Pass(1), E(Edit::Scale(0))]);
    scenario.setup.slow = true;
    let trace = scenario.trace();
    assert!(trace.contains("has no free slot"), "{trace}");
    assert_eq!(scenario.play().violation, None, "{trace}");
}

#[test]
fn the_taints_of_a_rollout_that_begins_in_an_outage_are_not_retried_at_once() {
    let mut moves = vec![CHANGE, Pass(1), F(Fault::Delay(1000))];
    for steps in 0..6 {
        let outage = [F(Fault::Outage(true)), Pass(10)];
        holds(3, None, &[&moves[..], &outage].concat());
        moves.push(match steps % 2 {
            0 => reconcile(Actor::Pools),
            _ => Step(Actor::Pools, 0, Delivery::Fine),
        });
    }
}

#[test]
fn a_node_that_is_deleted_unseen_keeps_its_slot_under_a_newer_target() {
    let (guard, deletion) = (E(Edit::Guard(0)), E(Edit::Delete(Kind::Node, 0)));
    let (newer, crash) = (
        E(Edit::Config("a", Change::File("y"))),
        F(Fault::Crash(Actor::Pools)),
    );
    holds(3, None, &[guard, CHANGE, Pass(5), newer, deletion, crash]);
}

#[test]
fn a_pool_names_the_deletion_that_keeps_a_new_member_from_its_target() {
    let (death, moved) = (F(Fault::Death(0)), E(Edit::Infra(0, true)));
    let deletion = [E(Edit::ControlPlane), death, Pass(60), DELETE, Pass(60)];
    holds(1, Some(2), &[&deletion[..], &[moved]].concat());
}

#[test]
fn a_set_that_shrinks_spares_a_node_in_maintenance_and_says_so() {
    for size in [1, 0] {
        holds(
            0,
            Some(2),
            &[
                E(Edit::Maintenance(0, true)),
                Pass(30),
                E(Edit::Scale(size)),
            ],
        );
    }
}

#[test]
fn two_control_plane_nodes_that_are_to_be_updated_and_deleted_do_not_wait_for_each_other() {
    let stalled = |is| [0, 1].map(|agent| stall(Actor::Agent(agent), Kind::Node, is));
    let start = [
        E(Edit::Pool(r#"{"maxUnavailable": "100%"}"#)),
        CHANGE,
        Pass(3),
    ];
    let deletion = [E(Edit::ControlPlane), Pass(1), E(Edit::Scale(0)), Pass(5)];
    holds(
        0,
        Some(2),
        &[&stalled(true)[..], &start, &deletion, &stalled(false)].concat(),
    );
}

#[test]
fn a_rollback_is_not_called_off_before_the_pool_has_it_on_record() {
    let urgent = E(Edit::Config("b", Change::Urgent("crash")));
    let unrecorded = F(Fault::Webhook(Kind::MachineConfigPool));
    holds(
        2,
        None,
        &[
            CLOSED_WINDOW,
            CHANGE,
            urgent,
            Pass(30),
            unrecorded,
            Pass(900),
        ],
    );
}

#[test]
fn an_instance_that_outlives_its_termination_is_drained() {
    holds(
        0,
        Some(1),
        &[
            F(Fault::Lag(45, false)),
            E(Edit::Scale(2)),
            Pass(14),
            E(Edit::Scale(0)),
            stall(Actor::Pools, Kind::Node, true),
            Pass(38),
            E(Edit::Hook(0, "preTerminate")),
            E(Edit::Hook(1, "preTerminate")),
        ],
    );
}

#[test]
fn a_node_that_is_uncordoned_during_its_reboot_needs_a_slot_for_its_next_drain() {
    let moves = [
        E(Edit::Policy(
            r#"{"rollbackDeadline": "20s", "canary": {"count": 1, "soak": "30s"}}"#,
        )),
        E(Edit::Pool(r#"{"maxUnavailable": 2}"#)),
        E(Edit::Config("a", Change::File("late-halt"))),
        Pass(150),
        E(Edit::Config("b", Change::File("x"))),
        E(Edit::Pool(r#"{"maxUnavailable": 1}"#)),
        E(Edit::Cordon(1, false)),
    ];
    let mut scenario = scenario(3, None, &moves);
    scenario.setup.slow = true;
    assert_eq!(scenario.play().violation, None, "{}", scenario.trace());
}

#[test]
fn a_restart_that_waits_for_its_window_says_so_beside_a_maintenance() {
    holds(
        3,
        None,
        &[
            CLOSED_WINDOW,
            E(Edit::RestartPool(1)),
            E(Edit::Maintenance(1, true)),
        ],
    );
}
