//! Loads, validates and renders manifests with no cluster.
//!
//! ```text
//! files ─► load ─► documents ─┬─► validate ─► diagnostics    validate, plan, the webhook
//!                             └─► offline ──► rendered pools  render, apply, bootstrap
//! ```
//!
//! The rules of a kind are not here. They are its validator's, its CRD's, the generator's and the
//! renderer's, which the controllers use too. This crate calls them, and gives each error its file
//! and line. Whatever looks meant for a command is used, refused or warned of.

mod diagnostic;
pub mod lints;
pub mod load;
pub mod offline;
mod parsed;
pub mod validate;

pub use diagnostic::{Diagnostic, Diagnostics, Severity};
