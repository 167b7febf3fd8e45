//! Scenarios for the planners, in the model.
#![cfg(test)]

mod agent;
mod containment;
mod deleted_pools;
mod drain;
mod economy;
mod evidence;
mod exclusion;
mod gates;
mod history;
mod machines;
mod neighbours;
mod pinned_images;
mod policy;
mod pool;
mod quorum;
mod removals;
mod replacement;
mod restart;
mod safety;
mod target;
mod versions;
mod world;
