//! The planners: what to do next, as a pure function of what was observed and the time.
//!
//! A converged snapshot gives an empty plan. Nothing here reads a clock, a file or the network.

pub mod access;
pub mod agent;
mod config;
mod csr;
mod disruption;
pub mod drain;
mod exclusion;
pub mod gauges;
mod healthcheck;
pub mod machine;
pub mod machine_api;
mod machineset;
mod node;
pub mod node_history;
mod nodelink;
pub mod pool;
pub mod settings;

pub use config::Config;
pub use machineset::{Cause, OUTDATED, REPLACEMENT_STALLED};
pub use node::{Node, NodeEdit, Version};
