//! End-to-end tests, on local clusters.
#![cfg(test)]

mod admission;
mod controller;
mod crds;
mod deployed;
mod election;
mod inspect;
mod install;
mod kubelet;
mod local;
mod machines;
mod model;
mod monitoring;
mod program;
mod rights;
mod rollout;
mod safety;
mod scaling;
mod scene;
mod server;
mod settings;
mod steering;
mod takeover;
