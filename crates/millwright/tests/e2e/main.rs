//! End-to-end tests, on local clusters.
#![cfg(test)]

mod controller;
mod crds;
mod inspect;
mod install;
mod kubelet;
mod local;
mod machines;
mod rollout;
mod safety;
mod scaling;
mod scene;
mod server;
mod settings;
mod steering;
mod takeover;
