//! End-to-end tests, on local clusters.
#![cfg(test)]

// What the tests share.
mod audit;
mod cluster;
mod node_config;
mod objects;
mod program;
mod rbac;
mod shared;

mod admission;
mod bootstrap;
mod controller;
mod crds;
mod deployed;
mod election;
mod exclusion;
mod gates;
mod inspect;
mod kubeadm;
mod kubelet;
mod local;
mod machines;
mod manual;
mod model;
mod monitoring;
mod proxy;
mod release;
mod removals;
mod restart;
mod rollout;
mod rollout_commands;
mod rollout_status;
mod safety;
mod scaling;
mod server;
mod settings;
mod takeover;
mod verdict;
mod verify;
