//! Watches the cluster, runs the planners and applies their plans.
//!
//! Nothing here decides anything: an event only wakes a planner.

pub mod client;
pub mod connection;
pub mod daemon;
mod executor;
pub mod fence;
pub mod health;
pub mod leader_election;
pub mod metrics;
mod status;
pub mod watch;

pub use executor::{Executor, log_change, send};
