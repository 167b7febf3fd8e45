//! Watches the cluster, runs the planners and applies their plans.
//!
//! Nothing here decides anything: an event only wakes a planner.

mod apply;
pub mod client;
pub mod connection;
mod controller;
pub mod daemon;
mod drive;
mod events;
pub mod machine;
mod pace;
pub mod provider;
mod settings;
pub mod watch;

pub use apply::edit_node;
pub use controller::run;
