//! What the commands that only read find out.
//!
//! Verdicts come from the renderer and the planners that the controllers use. Nothing that leaves
//! this crate holds a secret, though it may hold control characters.

mod diagnostic;
pub mod kinds;
mod object;
mod state;
mod validate;

pub use diagnostic::{Diagnostic, Severity};
pub use state::State;
pub use validate::validate;
