//! The worlds that are searched, and their bounds.

use crate::api::Kind;
use crate::{Change, Edit, Fault, Move, Setup};

/// A world to search.
#[derive(Clone, Copy, Debug)]
pub struct SearchSpace {
    /// What the runner knows it by.
    pub name: &'static str,
    /// Where it begins.
    pub setup: Setup,
    /// What sets it going.
    pub opening: &'static [Move],
    /// The edits that may come at any moment.
    pub edits: &'static [Edit],
    /// How many of them may come on one path.
    pub most_edits: u8,
    /// How many faults may.
    pub most_faults: u8,
}

const fn setup(nodes: usize, machines: Option<usize>) -> Setup {
    Setup {
        nodes,
        machines,
        settings: false,
        installed: false,
        release: false,
        slow: false,
    }
}

const CHANGE: Move = Move::Edit(Edit::Config("a", Change::File("x")));
const DELETE: Edit = Edit::Delete(Kind::Machine, 0);
const QUICK_ROLLBACK: Move = Move::Edit(Edit::Policy(r#"{"rollbackDeadline": "5s"}"#));
const ROLLOUT: SearchSpace = SearchSpace {
    name: "rollout",
    setup: setup(3, None),
    opening: &[CHANGE],
    edits: &[],
    most_edits: 0,
    most_faults: 1,
};
/// Three nodes, of which two are Machines.
const SCALE_DOWN: SearchSpace = SearchSpace {
    name: "scale-down",
    setup: setup(1, Some(2)),
    opening: &[Move::Edit(Edit::Scale(1))],
    ..ROLLOUT
};

/// Every search. The first is small enough for a debug build.
pub const SEARCH_SPACES: &[SearchSpace] = &[
    SearchSpace {
        name: "one-node",
        setup: setup(1, None),
        ..ROLLOUT
    },
    SearchSpace {
        name: "one-machine",
        setup: setup(0, Some(0)),
        opening: &[
            Move::Fault(Fault::Lag(45, true)),
            Move::Edit(Edit::AddMachine),
        ],
        edits: &[DELETE],
        most_edits: 1,
        most_faults: 0,
    },
    ROLLOUT,
    SearchSpace {
        name: "rollback",
        opening: &[
            QUICK_ROLLBACK,
            Move::Pass(1),
            Move::Edit(Edit::Config("a", Change::File("kubelet"))),
        ],
        ..ROLLOUT
    },
    SearchSpace {
        name: "steering",
        edits: &[
            Edit::Config("a", Change::File("4")),
            Edit::Config("a", Change::Reload("y")),
            Edit::Undo,
            Edit::DeleteTarget,
            Edit::Pool(r#"{"paused": true}"#),
            Edit::Cordon(0, false),
            Edit::Cordon(1, true),
            Edit::Delete(Kind::Node, 0),
        ],
        most_edits: 1,
        most_faults: 0,
        ..ROLLOUT
    },
    SCALE_DOWN,
    SearchSpace {
        name: "scale-up",
        setup: setup(1, Some(1)),
        opening: &[Move::Edit(Edit::Scale(2))],
        ..ROLLOUT
    },
    SearchSpace {
        name: "replacement",
        opening: &[Move::Edit(DELETE)],
        most_faults: 0,
        ..SCALE_DOWN
    },
    SearchSpace {
        name: "together",
        opening: &[CHANGE, Move::Pass(3), Move::Edit(Edit::Scale(1))],
        edits: &[Edit::Scale(2), DELETE],
        most_faults: 0,
        ..SCALE_DOWN
    },
];
