//! The commands that only read, on files.

mod cluster;
mod doctor;
mod drains;
mod limits;
mod machines;
mod must_gather;
mod near_misses;
mod node_log;
mod plan;
mod prune;
mod removals;
mod secrets;
mod sources;
mod ssh_keys;
mod status;
mod trial_boots;
mod validate;
mod verdict;

use serde_json::{Value, json};

use crate::folder::Folder;

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    let (namespace, name) = name
        .split_once('/')
        .map_or((None, name), |(a, b)| (Some(a), b));
    (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
    rest["metadata"]["name"] = name.into();
    if let Some(namespace) = namespace {
        rest["metadata"]["namespace"] = namespace.into();
    }
    rest
}

fn mco(kind: &str, name: &str, rest: Value) -> Value {
    object("machineconfiguration.openshift.io/v1", kind, name, rest)
}

fn config(name: &str, role: &str, mut spec: Value) -> Value {
    spec["config"]["ignition"] = json!({"version": "3.4.0"});
    let labels = json!({millwright_api::keys::ROLE: role});
    mco(
        "MachineConfig",
        name,
        json!({"metadata": {"labels": labels}, "spec": spec}),
    )
}

/// The spec of a config that writes these files.
fn files(files: &[(&str, &str)]) -> Value {
    let file = |(path, text): &(&str, &str)| {
        let source = String::from_iter(text.bytes().map(|it| format!("%{it:02X}")));
        json!({"path": path, "contents": {"source": format!("data:,{source}")}})
    };
    json!({"config": {"storage": {"files": Vec::from_iter(files.iter().map(file))}}})
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let folder = Folder::new();
    let completions = folder.run("completions bash").out;
    for command in [
        "validate",
        "plan",
        "status",
        "doctor",
        "explain",
        "completions",
    ] {
        let help = folder.run(&format!("{command} --help")).out;
        let (_, examples) = help.split_once("\nExample").unwrap();
        assert!(
            examples.contains(&format!("millwright {command}")),
            "{help}"
        );
        assert!(completions.contains(&format!("millwright,{command})")));
    }
}
