//! What a seed can draw: each setup, edit and fault, with its odds.

use fastrand::Rng;
use millwright_api::keys;
use millwright_provider::Reason;

use crate::api::Kind;
use crate::edit::CORRUPTIBLE;
use crate::host::LATE;
use crate::{Actor, Alert, Change, Edit, Fault, Move, Setup, World};

pub(super) const POOL_SPECS: [&str; 6] = [
    r#"{"maxUnavailable": 1}"#,
    r#"{"maxUnavailable": 2}"#,
    r#"{"maxUnavailable": "50%"}"#,
    r#"{"paused": true}"#,
    r#"{"paused": false}"#,
    r#"{"paused": false, "maxUnavailable": 2}"#,
];
/// The window closes a minute into a scenario.
pub(super) const POLICIES: [&str; 7] = [
    r#"{"rollbackDeadline": "20s"}"#,
    r#"{"rollbackDeadline": "20s", "settle": "0s"}"#,
    r#"{"rollbackDeadline": "20s", "canary": {"count": 1, "soak": "30s"}}"#,
    r#"{"rollbackDeadline": "20s", "canary": {"count": 1, "soak": "5m"}}"#,
    r#"{"rollbackDeadline": "20s", "drain": {"deadline": "20s", "afterDeadline": "Skip"}}"#,
    r#"{"rollbackDeadline": "20s", "drain": {"deadline": "20s", "afterDeadline": "Force"}}"#,
    r#"{"rollbackDeadline": "20s", "maintenance": {"timeZone": "UTC", "windows": [{"days": ["Tuesday"], "start": "00:00", "duration": "11m"}]}}"#,
];
pub(super) const GATES: &str = r#"{"gates": [
    {"name": "alerts", "prometheus": {"url": "http://prometheus", "alerts": ".+"}},
    {"name": "before", "beforeDrain": {"namespace": "storage", "cronJob": "check"}},
    {"name": "after", "afterReturn": {"namespace": "storage", "cronJob": "check"}}]}"#;
const SECURITY_UPDATES: &str = r#"{"securityUpdates": true, "maintenance": {"timeZone": "UTC", "windows": [{"days": ["Tuesday"], "start": "00:11", "duration": "9m"}]}}"#;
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

pub(super) struct Random(pub(super) Rng);

impl Random {
    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0.u32(..bound as u32) as usize
    }

    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub(super) fn setup(&mut self) -> Setup {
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
        let installed = self.one_in(20);
        Setup {
            nodes,
            machines,
            settings: true,
            installed,
            release: installed && self.one_in(2),
            slow: self.one_in(3),
        }
    }

    fn change(&mut self) -> Edit {
        let contents = match self.below(8) {
            0 | 1 => self.pick(&["refused", "crash", "kubelet", "offline"]),
            2 => self.pick(&LATE),
            _ => self.pick(&["3", "4", "x", "y", "z"]),
        };
        let change = match self.below(15) {
            0 => Change::Invalid,
            1 | 2 if contents == "4" => Change::Os("panic"),
            1 | 2 => Change::Os(contents),
            3 | 4 => Change::Reload(contents),
            5 | 6 => Change::Key(self.pick(&["k1", "k2"]), ""),
            7 => Change::Key(self.pick(&["k1", "k2"]), contents),
            8 => Change::Urgent(contents),
            _ => Change::File(contents),
        };
        Edit::Config(self.pick(&["a", "a", "b"]), change)
    }

    /// The start of a story that takes more moves in a row than chance would bring together.
    pub(super) fn opening(&mut self, has_machines: bool) -> Vec<Move> {
        let config = |name, change| Move::Edit(Edit::Config(name, change));
        let late = self.pick(&LATE);
        match self.below(if has_machines { 24 } else { 21 }) {
            0 => vec![
                config("a", Change::File(late)),
                Move::Pass(self.pick(&[30, 60, 150])),
            ],
            1 => vec![
                Move::Edit(Edit::Pool(POOL_SPECS[1])),
                config("a", Change::File("late-halt")),
                Move::Pass(150),
            ],
            2 => {
                let rotation = self.pick(&[Change::Key("k2", late), Change::Key("k2", "")]);
                vec![
                    config("b", Change::Key("k1", "")),
                    Move::Pass(60),
                    config("a", Change::File("x")),
                    config("b", rotation),
                ]
            }
            3 => vec![
                Move::Edit(Edit::Policy(POLICIES[6])),
                Move::Pass(90),
                config("a", Change::File("x")),
                config("b", Change::Urgent(self.pick(&["y", "y", "crash", late]))),
            ],
            23 => vec![
                Move::Edit(Edit::HealthCheck(9)),
                Move::Edit(self.exclusion()),
                Move::Pass(30),
                Move::Fault(Fault::Death(0)),
            ],
            21 => vec![
                Move::Edit(Edit::HealthCheck(1)),
                Move::Fault(Fault::Death(0)),
                Move::Fault(Fault::Death(1)),
            ],
            22 => vec![
                Move::Edit(Edit::HealthCheck(9)),
                config("a", Change::File(late)),
                Move::Pass(60),
                Move::Edit(Edit::Scale(3)),
            ],
            _ => Vec::new(),
        }
    }

    /// An edit of this sort.
    pub(super) fn pool_edit(&mut self, sort: usize) -> Edit {
        let (position, is) = (self.below(60), self.one_in(2));
        match sort {
            0..4 => self.change(),
            4 | 5 => Edit::Pool(self.pick(&POOL_SPECS)),
            6 => Edit::Policy(self.pick(&POLICIES)),
            7 => self.pick(&[
                Edit::Undo,
                Edit::Undo,
                Edit::Retry(position),
                Edit::RetryTarget,
            ]),
            8 => Edit::Cordon(position, is),
            9 => Edit::Infra(position, is),
            10 => self.pick(&[Edit::Guard(position), Edit::Guard(position), Edit::Unguard]),
            11 => self.pick(&[
                Edit::DeleteTarget,
                Edit::Delete(Kind::MachineConfig, position),
                Edit::Tamper(position),
            ]),
            12 => Edit::Delete(
                self.pick(&[
                    Kind::MachineConfigPool,
                    Kind::Node,
                    Kind::Pod,
                    Kind::RolloutPolicy,
                ]),
                position,
            ),
            13 => Edit::Erase(position, self.pick(&ANNOTATIONS)),
            14 => self.pick(&[Edit::Drift(position), Edit::Join(is)]),
            _ if is => Edit::Corrupt(self.pick(&CORRUPTIBLE).0, position),
            _ => Edit::Uncorrupt,
        }
    }

    pub(super) fn exclusion(&mut self) -> Edit {
        let (position, is) = (self.below(3), !self.one_in(3));
        self.pick(&[Edit::Hold(position, is), Edit::Maintenance(position, is)])
    }

    pub(super) fn version_edit(&mut self) -> Edit {
        let version = self.pick(&[0, 0, 1, 2]);
        self.pick(&[
            Edit::Package(version),
            Edit::Package(version),
            Edit::Kubernetes("1.34.3"),
            Edit::Publish,
            Edit::Publish,
            Edit::Amend(SECURITY_UPDATES),
            Edit::Amend(r#"{"followImageTag": true}"#),
            Edit::Delete(Kind::NodeConfig, version.into()),
        ])
    }

    pub(super) fn gate_edit(&mut self) -> Edit {
        let alert = self.pick(&[
            Alert::Silent,
            Alert::Firing,
            Alert::Firing,
            Alert::Unreachable,
        ]);
        self.pick(&[Edit::Alert(alert), Edit::Alert(alert), Edit::Amend(GATES)])
    }

    pub(super) fn settings_edit(&mut self) -> Edit {
        match self.below(7) {
            6 => Edit::Release(self.pick(&[1, 2, 3])),
            0 | 1 => Edit::MaxPods(self.pick(&[100, 200])),
            4 => Edit::NodeConfig(self.pick(&[1, 2])),
            2 | 3 => Edit::PullSecret(self.pick(&PULL_SECRETS)),
            _ => Edit::Delete(
                self.pick(&[
                    Kind::KubeletConfig,
                    Kind::NodeConfig,
                    Kind::ControllerConfig,
                    Kind::ClusterOperator,
                ]),
                0,
            ),
        }
    }

    pub(super) fn machine_edit(&mut self, sort: usize) -> Edit {
        let position = self.below(60);
        match sort {
            0..4 => Edit::Scale(self.below(4)),
            4..7 => Edit::Delete(Kind::Machine, position),
            7 => Edit::AddMachine,
            8 | 9 => Edit::Respec(position, self.pick(&SPECS)),
            10 => self.pick(&[
                Edit::Hook(position, "preDrain"),
                Edit::Hook(position, "preTerminate"),
                Edit::Unhook,
            ]),
            11 => self.pick(&[Edit::Delete(Kind::Secret, position), Edit::Secrets]),
            12 | 13 => Edit::HealthCheck(self.pick(&[1, 100, 2, 9])),
            14 => Edit::Delete(
                self.pick(&[Kind::MachineSet, Kind::MachineHealthCheck, Kind::Node]),
                position,
            ),
            _ => Edit::Abandon(position),
        }
    }

    pub(super) fn fault(&mut self, sort: usize, world: &World, actor: Actor) -> Fault {
        let position = self.below(60);
        let mut kinds = Vec::from_iter(world.undelivered(actor));
        if kinds.is_empty() {
            kinds.extend(world.watched(actor).chain([Kind::Node]));
        }
        match sort {
            0..3 => Fault::Crash(actor),
            3..6 => Fault::Stall(actor, self.pick(&kinds), true),
            6 | 7 => Fault::Miss(actor, self.pick(&kinds)),
            8 => Fault::Outage(true),
            9 if self.one_in(2) => {
                Fault::Webhook(self.pick(&[Kind::Node, Kind::MachineConfigPool, Kind::Machine]))
            }
            9 | 10 => Fault::Delay(self.pick(&[300, 1000, 3000, 10_000])),
            11 => self.pick(&[
                Fault::Death(position),
                Fault::PowerCut(position),
                Fault::PowerCut(position),
            ]),
            12 => Fault::HostFault(
                position,
                self.pick(&[
                    "stage", "apply", "reboot", "finalize", "job", "kubelet", "offline",
                ]),
            ),
            13 => Fault::Vanish(position),
            _ => Fault::Refuse(
                self.pick(&["launch", "launch", "find", "attach", "detach", "terminate"]),
                self.pick(&[Reason::Capacity, Reason::Throttled, Reason::NoAnswer]),
            ),
        }
    }
}
