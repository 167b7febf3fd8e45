//! What the commands say of Machines that go, are outdated or lack capacity, and of instances that have none.

use millwright_api::machine::keys;
use serde_json::json;

use super::cluster::{healthy, machine, with, worker};
use super::must_gather::must_gather;
use super::{Folder, object};
use crate::generated::chart::installed;

#[test]
fn the_libvirt_provider_gets_an_account_and_no_pod_and_its_specs_are_checked() {
    let objects = installed("--provider=libvirt");
    let own = objects
        .iter()
        .filter(|object| object["metadata"]["name"] == "millwright-libvirt");
    let kinds = Vec::from_iter(own.map(|object| object["kind"].as_str().unwrap()));
    assert!(kinds.contains(&"ServiceAccount") && kinds.contains(&"ClusterRoleBinding"));
    assert!(!kinds.contains(&"Deployment"));

    let mut blocks = include_str!("../../../../../docs/libvirt.md").split("```");
    let example = blocks.find_map(|block| block.strip_prefix("yaml")).unwrap();
    let set = example.replace("autostart: true", "uri: qemu+ssh://host.test/system");
    let run = Folder::new()
        .write("set.yaml", set)
        .run("validate set.yaml");
    assert!(
        run.code == 1 && run.out.contains("providerSpec.value.uri"),
        "{}{}",
        run.out,
        run.err
    );
}

#[test]
fn nobody_is_told_to_lift_the_cordon_of_a_deletion() {
    let node = worker(json!({keys::RETIRING: "api/m"}));
    let node = with(node, json!({"spec": {"unschedulable": true}}));
    let folder = must_gather(&[healthy(), vec![node]].concat());
    for command in ["doctor g", "status --from g"] {
        let said = folder.run(command).out;
        assert!(said.contains("Machine api/m is being deleted"), "{said}");
        assert!(
            !said.contains("uncordon") && !said.contains("not by millwright"),
            "{said}"
        );
    }
}

#[test]
fn a_held_deletion_is_named_and_so_are_strays_once_for_all_sets() {
    let set = |name, status| {
        object(
            "machine.openshift.io/v1beta1",
            "MachineSet",
            name,
            json!({"status": status}),
        )
    };
    let strays = json!({"conditions": [{"type": "StrayInstances", "status": "True", "message": "i-0 runs Node a"}]});
    let held = json!({"errorReason": "DeletionBlocked", "errorMessage": "Machine m is still being deleted"});
    let sets = vec![
        set("api/a", strays.clone()),
        set("api/b", strays),
        set("api/c", held),
    ];
    let run = must_gather(&[healthy(), sets].concat()).run("doctor -o json g");
    assert_eq!(
        run.column("findings", "code"),
        ["machine-set-deletion-held", "stray-instances"]
    );
}

fn set_of_size(size: u8, more: serde_json::Value) -> serde_json::Value {
    let template = json!({
        "metadata": {"labels": {"set": "s", keys::CLUSTER: "c"}},
        "spec": {"providerSpec": {"value": {"kind": "Other", "size": size, "userDataSecret": {"name": "worker-user-data"}}}},
    });
    let spec = json!({"spec": {"replicas": 1, "selector": {"matchLabels": {"set": "s"}}, "template": template}});
    object(
        "machine.openshift.io/v1beta1",
        "MachineSet",
        "openshift-machine-api/s",
        with(spec, more),
    )
}

fn cluster_with(set: serde_json::Value) -> Vec<serde_json::Value> {
    let more = json!({
        "metadata": {"labels": {"set": "s"}},
        "spec": {"providerSpec": {"value": {"kind": "Other", "size": 1}}},
        "status": {"nodeRef": {"name": "worker-2"}},
    });
    [healthy(), vec![set, machine("m", "Running", more)]].concat()
}

#[test]
fn a_plan_shows_which_machines_a_template_replaces_or_leaves_outdated() {
    let rolling = json!({"metadata": {"annotations": {keys::REPLACE: "Rolling"}}});
    let folder = Folder::new();
    folder
        .objects("now.yaml", &cluster_with(set_of_size(1, json!({}))))
        .objects("plain.yaml", &[set_of_size(2, json!({}))])
        .objects("rolling.yaml", &[set_of_size(2, rolling.clone())])
        .objects("same.yaml", &[set_of_size(1, rolling)]);
    let plan = |file| folder.run(&format!("plan --from now.yaml {file}")).out;
    let (plain, rolling, same) = (plan("plain.yaml"), plan("rolling.yaml"), plan("same.yaml"));
    assert!(
        plain.contains("1 of 1 Machines become outdated") && plain.contains("none is replaced"),
        "{plain}"
    );
    assert!(plain.contains("Pool worker: unchanged"), "{plain}");
    assert!(
        rolling.contains("Pool worker: reboot") && rolling.contains("replace the machine"),
        "{rolling}"
    );
    assert!(
        rolling.contains("worker-2") && rolling.contains("1 at a time"),
        "{rolling}"
    );
    assert!(
        !same.contains("outdated") && !same.contains("replace"),
        "{same}"
    );
}

#[test]
fn status_counts_the_outdated_and_doctor_names_a_replacement_that_has_stalled() {
    let said = must_gather(&cluster_with(set_of_size(2, json!({}))))
        .run("status --from g")
        .out;
    assert!(
        said.contains("openshift-machine-api/s  Outdated  1 of 1 Machines"),
        "{said}"
    );
    let condition = json!({"type": "Outdated", "status": "True", "reason": "ReplacementStalled", "message": "n has no Node", "lastTransitionTime": "2026-03-05T09:00:00Z"});
    let folder = must_gather(&cluster_with(set_of_size(
        2,
        json!({"status": {"conditions": [condition]}}),
    )));
    assert!(
        folder
            .run("status --from g")
            .out
            .contains("ReplacementStalled  n has no Node")
    );
    assert_eq!(
        folder.run("doctor -o json g").column("findings", "code"),
        ["replacement-stalled"]
    );
}

#[test]
fn machines_without_capacity_and_those_on_a_fallback_are_named_once_for_each_cause() {
    let machine = |name, phase, type_, message| {
        let condition = json!({
            "type": type_, "status": "True", "reason": "InsufficientCapacity", "message": message,
            "lastTransitionTime": "2020-01-01T00:00:00Z",
        });
        let status = json!({"status": {"phase": phase, "conditions": [condition]}});
        object("machine.openshift.io/v1beta1", "Machine", name, status)
    };
    let machines = vec![
        machine("api/a", "Running", keys::FALLBACK, "from fallback 2"),
        machine("api/b", "Running", keys::FALLBACK, "from fallback 2"),
        machine("api/c", "Provisioning", "Waiting", "all are refused"),
    ];
    let folder = must_gather(&[healthy(), machines].concat());
    let codes = folder.run("doctor -o json g").column("findings", "code");
    let count = |code| codes.iter().filter(|it| *it == code).count();
    assert_eq!(
        ["machine-no-capacity", "machine-on-fallback"].map(count),
        [1, 1],
        "{codes:?}"
    );
    let said = folder.run("status --from g").out;
    for line in ["api/a, api/b  Fallback  from fallback 2", "all are refused"] {
        assert!(said.contains(line), "{said}");
    }
}

#[test]
fn a_bad_list_of_fallbacks_is_found_on_a_machine_and_in_a_template() {
    for (list, codes) in [
        (r#"[{"marketType": "OnDemand"}]"#, ""),
        (
            r#"[{"keyName": "a"}]"#,
            "invalid-fallbacks invalid-fallbacks",
        ),
    ] {
        let value = json!({"kind": "AWSMachineProviderConfig", "ami": {"id": "a"}});
        let machine = json!({
            "metadata": {"labels": {"a": "b"}, "annotations": {keys::FALLBACKS: list}},
            "spec": {"providerSpec": {"value": value}},
        });
        let set = json!({"spec": {"selector": {"matchLabels": {"a": "b"}}, "template": machine}});
        let objects = [("Machine", machine), ("MachineSet", set)]
            .map(|(kind, body)| object("machine.openshift.io/v1beta1", kind, "api/a", body));
        let run = Folder::new()
            .objects("a.yaml", &objects)
            .run("validate -o json a.yaml");
        assert_eq!(run.column("problems", "code").join(" "), codes);
    }
}
