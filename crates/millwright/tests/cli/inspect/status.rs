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
        .write("busy/b.yaml", "[");
    let transcript = folder.transcript(&[
        "status --from calm.yaml",
        "status --from busy",
        "status --from calm.yaml -o json",
    ]);
    insta::assert_snapshot!(transcript);
}
