//! A model of an API server, its nodes and their cloud, in which the shipped planners run together
//! under a virtual clock.
//!
//! The same [`Scenario`] always has the same end. Scenarios come from a [`seed`] or from the [`search`],
//! and are judged by what is true in the model, never by what a planner believes.

pub mod api;
mod audit;
pub mod cloud;
mod convergence;
mod counters;
mod edit;
mod environment;
mod fallbacks;
mod fault;
mod flaw;
mod gates;
pub mod host;
pub mod manifests;
mod neighbours;
mod pinned_images;
mod process;
mod release;
mod replacement;
mod restart;
mod scenario;
pub mod search;
pub mod seed;
mod shared;
mod shrink;
mod trace;
mod turns;
mod versions;
mod world;

pub use audit::{CONTROL_PLANE, Invariant, Violation};
pub use counters::Counters;
pub use edit::{Change, Edit};
pub use fault::{Delivery, Fault};
pub use flaw::Flaw;
pub use gates::Alert;
pub use scenario::{Move, Scenario, Setup};
pub use shared::Shared;
pub use world::{Actor, Behaviour, World};
