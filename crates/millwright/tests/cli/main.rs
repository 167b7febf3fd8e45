//! The binary, run as a user runs it.
#![cfg(test)]

mod agent_service;
mod apply;
mod bootstrap;
mod butane;
mod deploy;
mod export;
mod folder;
mod generated;
mod inspect;
mod kustomize;
mod manual;
mod node_config;
mod peers;
mod programs;
mod registries;
mod render;
mod signatures;
mod stored;

use serde_json::{Value, json};

/// The one object of a kind of cluster setting.
fn setting(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "config.openshift.io/v1", "kind": kind, "metadata": {"name": "cluster"}, "spec": spec})
}
