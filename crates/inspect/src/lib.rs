//! What the commands that only read find out.
//!
//! Verdicts come from the renderer and the planners that the controllers use. Nothing that leaves
//! this crate holds a secret, though it may hold control characters.

mod apply;
mod budgets;
mod doctor;
mod drains;
mod explain;
mod history;
mod leaders;
mod machine;
mod no_effect;
mod outdated;
mod plan;
mod progress;
mod prune;
mod state;
mod status;
mod verify;

use millwright_manifest::Severity;
use millwright_render::redact;

pub use budgets::Blocker;
pub use doctor::{Finding, doctor};
pub use explain::{ExplainError, Explanation, Source, explain};
pub use history::attribute;
pub use no_effect::NoEffect;
pub use plan::{Change, Impact, Plan, PoolPlan, PublicLines, Secrets, Step, changes, plan};
pub use progress::{Outcome, Progress, progress};
pub use prune::LeftOut;
pub use state::State;
pub use status::{PoolStatus, Status, Unsettled, status};
pub use verify::{Difference, NodeVerdict, verdicts};
