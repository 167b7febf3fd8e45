use millwright_api::keys;
use serde_json::json;

use super::Folder;
use super::cluster::{MASTER, NEW, draining, guarded_pod, healthy, machine, node, pool, with};

#[test]
fn each_unsettled_node_and_machine_says_what_it_waits_for() {
    let failed = json!({keys::STATE: "Degraded", keys::REASON: "content mismatch for file /etc/a:\n-hunter2"});
    let waiting = json!({"type": "Waiting", "status": "True", "message": "the Secret worker-user-data does not exist"});
    let busy = [
        pool("worker", NEW),
        draining(),
        node("worker-1", "worker", "c", NEW),
        with(
            node("master-0", "master", "a", MASTER),
            json!({"metadata": {"annotations": failed}}),
        ),
        machine("a", "Running", json!({})),
        machine(
            "b",
            "Provisioning",
            json!({"status": {"conditions": [waiting]}}),
        ),
        machine(
            "c",
            "Provisioned",
            json!({"spec": {"providerID": "aws:///i-1"}}),
        ),
    ];
    let folder = Folder::new();
    folder
        .objects("calm.yaml", &healthy())
        .objects(
            "busy/a.yaml",
            &[&healthy()[..], &busy, &guarded_pod()].concat(),
        )
        .objects("blind/pools.yaml", &healthy()[..2])
        .write("blind/nodes.yaml", "[");
    let transcript = folder.transcript(&[
        "status --from calm.yaml",
        "status --from busy",
        "status --from blind",
        "status --from calm.yaml -o json",
    ]);
    insta::assert_snapshot!(transcript);
}

#[test]
fn with_the_nodes_unreadable_a_pool_is_unknown_and_the_exit_code_is_1() {
    let folder = super::must_gather::must_gather(&healthy()[..5]);
    let absent = folder.run("status --from g");
    assert!(
        absent.code == 1 && absent.out.contains("?/?  unknown"),
        "{}",
        absent.out
    );
    folder.write("g/image/cluster-scoped-resources/core/nodes/a.yaml", "[");
    let run = folder.run("status --from g -o json");
    assert_eq!(run.column("pools", "state"), ["unknown", "unknown"]);
    assert!(run.code == 1 && run.json()["pools"][0]["total"].is_null());
    let run = folder.run("doctor g");
    assert!(
        run.code == 1
            && run.out.contains("an unknown number of nodes")
            && !run.out.contains("0 errors"),
        "{}",
        run.out
    );
}

#[test]
fn an_empty_file_in_the_place_of_nodes_is_no_all_clear() {
    let folder = super::must_gather::must_gather(&healthy());
    assert_eq!(folder.run("status --from g").code, 0);
    folder.write(
        "g/image/cluster-scoped-resources/core/nodes/cut-off.yaml",
        "",
    );
    assert_eq!(folder.run("status --from g").code, 1);

    let mut pool = json!(millwright_api::MachineConfigPool::built_in("worker"));
    pool["status"] = json!({"machineCount": 2});
    folder
        .objects("dump/pools.yaml", &[pool])
        .write("dump/nodes.yaml", "");
    assert_eq!(folder.run("doctor dump").code, 1);
}

#[test]
fn a_controller_that_has_been_dead_for_days_is_an_error() {
    let spec = json!({"leaseDurationSeconds": 20, "renewTime": "2026-03-01T12:00:00.000000Z"});
    let lease = super::object(
        "coordination.k8s.io/v1",
        "Lease",
        "kube-system/millwright-controller",
        json!({"spec": spec}),
    );
    let run = super::must_gather::must_gather(&[healthy(), vec![lease]].concat()).run("doctor g");
    assert!(
        run.code == 1 && run.out.starts_with("error[no-leader]"),
        "{}",
        run.out
    );
}

#[test]
fn a_failed_target_is_traced_to_its_config_though_its_nodes_are_gone() {
    let node = json!({"name": "worker-9", "why": "was deleted during its soak"});
    let failures = json!({"config": NEW, "failed": true, "changed": ["80-late"], "nodes": [node]});
    let targets = json!({"v1": {"failures": [failures]}}).to_string();
    let failed = json!({"metadata": {"annotations": {keys::TARGETS: targets}}});
    let objects = [healthy(), vec![with(pool("worker", NEW), failed)]].concat();
    let folder = super::must_gather::must_gather(&objects);
    let (status, doctor) = (folder.run("status --from g"), folder.run("doctor g"));
    assert!(status.out.contains("0/3  degraded") && doctor.code == 1);
    for output in [status.out, doctor.out] {
        for words in [
            "80-late",
            "node worker-9 was deleted",
            "millwright rollout undo worker",
        ] {
            assert!(output.contains(words), "{output}");
        }
    }
}
