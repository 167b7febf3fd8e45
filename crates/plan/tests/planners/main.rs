//! The controller's and the agents' planners, run together against a model of a cluster.
#![cfg(test)]

mod agent;
mod drain;
mod economy;
mod history;
mod machines;
mod policy;
mod pool;
mod safety;
mod schedules;
mod settings;
mod target;
mod world;
