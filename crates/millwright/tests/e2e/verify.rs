//! `verify`, silent agents and the histories, on real nodes.

use jiff::{SignedDuration, Timestamp};
use millwright_api::check::Check;
use millwright_api::{keys, stored};
use millwright_local::Nodes;
use serde_json::{Value, json};

use crate::cluster::TestCluster;
use crate::objects::{disruption_policy, file_config, key_config, object, worker_config};
use crate::safety::sh;

const DECLARED: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA declared";
const REVOKED: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB revoked";

impl TestCluster {
    /// Whether a command succeeded, and what it printed.
    pub(crate) async fn output(&self, words: &str) -> (bool, String) {
        let output = self.command(words).output().await.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat());
        (output.status.success(), text.unwrap())
    }

    /// The differences that `verify` finds, each as `NODE CODE DETAIL`.
    pub(crate) async fn differences(&self, flags: &str) -> Vec<String> {
        let (is_fine, text) = self.output(&format!("verify -o json{flags}")).await;
        let report: Value = serde_json::from_str(&text).expect(&text);
        let mut found = Vec::new();
        for node in report["nodes"].as_array().unwrap() {
            for difference in node["differences"].as_array().unwrap() {
                let words = [&node["name"], &difference["code"], &difference["detail"]];
                found.push(words.map(|word| word.as_str().unwrap()).join(" "));
            }
        }
        assert!(
            is_fine == found.is_empty() && report["matches"] == is_fine,
            "{text}"
        );
        found
    }

    /// Applies a change, and waits until every worker has it.
    pub(crate) async fn roll_out(&self, config: &Value, flags: &str) {
        let before = self.target().await;
        self.try_apply(config, flags).await.unwrap();
        self.rolled_out_from(&before).await;
    }

    /// What a command prints, once it has these words.
    pub(crate) async fn prints(&self, command: &str, words: &str) -> String {
        let has_them = || async { Ok(self.output(command).await.1.contains(words)) };
        let outcome = self.wait(words, has_them).await;
        let (_, text) = self.output(command).await;
        outcome.unwrap_or_else(|error| panic!("{error}: {text}"));
        text
    }
}

fn without_reboot(path: &str) -> Value {
    disruption_policy(json!({"files": [{"path": path, "actions": [{"type": "None"}]}]}))
}

#[tokio::test]
async fn root_verify_names_a_frozen_agent_drift_an_undo_and_a_key_that_nobody_declared() {
    let cluster = TestCluster::with(Nodes::Real(2)).await;
    cluster.apply(&without_reboot("/etc/a")).await;
    cluster.tell_agents(json!({"drift": "Report"})).await;
    cluster.roll_out(&key_config(DECLARED), "").await;
    cluster
        .roll_out(&file_config("50-a", "/etc/a", "a"), "")
        .await;
    assert_eq!(cluster.differences("").await, [""; 0]);
    assert!(cluster.output("doctor --fail-on warning").await.0);

    let (first, second) = (cluster.node("worker-0"), cluster.node("worker-1"));
    sh(
        &first,
        &format!("echo {REVOKED} >> ~core/.ssh/authorized_keys"),
    )
    .await;
    let (is_fine, text) = cluster.output("verify --pool worker worker-0").await;
    assert!(
        is_fine && text.contains("undeclared SSH key: user core: ssh-ed25519 SHA256:"),
        "{text}"
    );
    assert!(
        text.contains(" revoked in /") && !text.contains(" declared in"),
        "{text}"
    );

    sh(&second, "systemctl kill --signal=STOP millwright-agent").await;
    let silent = ["worker-1 no-answer its agent has not answered within 3s"];
    assert_eq!(cluster.differences(" worker-1 --timeout 3s").await, silent);

    // As if it had been frozen for an hour. A new controller lists the Leases at once.
    let time = Timestamp::now() - SignedDuration::from_hours(1);
    let old = stored::encode(&Check {
        time,
        ..Check::default()
    });
    let annotate = format!(
        "annotate -n kube-node-lease lease worker-1 --overwrite {}={old}",
        keys::CHECK
    );
    cluster.kubectl(&annotate).await;
    let status = cluster.millwright("status").await.unwrap();
    assert!(
        status.contains("2/2  unverified") && status.contains("worker-1  AgentOverdue"),
        "{status}"
    );
    let (is_fine, found) = cluster.output("doctor --fail-on warning").await;
    assert!(
        !is_fine && found.contains("[agent-overdue]") && found.contains("worker-1"),
        "{found}"
    );
    assert!(cluster.output("doctor").await.0);
    cluster.kill_controller().await.unwrap();
    cluster.start_controller().await.unwrap();
    assert!(
        cluster
            .reported("Unverified", "AgentOverdue")
            .await
            .contains("worker-1")
    );
    sh(&second, "systemctl kill --signal=CONT millwright-agent").await;

    sh(&first, "echo edited > /etc/a").await;
    assert_eq!(cluster.differences("").await, ["worker-0 drift /etc/a"]);
    sh(&first, "printf a > /etc/a").await;
    assert_eq!(cluster.differences("").await, [""; 0]);

    let undone = cluster.target().await;
    cluster.millwright("rollout undo worker").await.unwrap();
    cluster.rolled_out_from(&undone).await;
    let found = cluster.differences("").await;
    assert!(
        found.len() == 2
            && found[0].starts_with("worker-0 undone")
            && found[1].starts_with("worker-1 undone"),
        "{found:?}"
    );

    cluster
        .kubectl("label node worker-1 node-role.kubernetes.io/worker-")
        .await;
    assert!(cluster.differences(" worker-1").await[0].starts_with("worker-1 no-pool"));
    assert!(
        cluster
            .millwright("verify nobody")
            .await
            .unwrap_err()
            .contains("no node nobody")
    );
    cluster.assert_within_the_roles();
}

/// A stand-in for the CRD of a GitOps tool, and one object of it.
async fn sync(
    cluster: &TestCluster,
    (group, version, kind): (&str, &str, &str),
    name: &str,
    status: Value,
) {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = [json!({"name": version, "served": true, "storage": true, "schema": schema})];
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
    let crd = format!("{plural}.{group}");
    cluster
        .apply(&object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &crd,
            spec,
        ))
        .await;
    cluster
        .kubectl(&format!("wait --for=condition=Established crd/{crd}"))
        .await;
    let mut synced = object(&format!("{group}/{version}"), kind, name, json!({}));
    synced["status"] = status;
    cluster.apply(&synced).await;
}

#[tokio::test]
async fn root_a_deleted_nodes_history_tells_its_changes_its_rollback_and_who_made_them_and_no_secret()
 {
    let cluster = TestCluster::with(Nodes::Real(1)).await;
    cluster.apply(&without_reboot("/etc/app")).await;
    cluster
        .tell_agents(json!({"rollbackDeadline": "15s"}))
        .await;

    let mut by_hand = file_config(
        "50-a",
        "/etc/app/a.conf",
        "level%3D1%0Apassword%3Dhunter2%0A",
    );
    by_hand["metadata"]["annotations"] =
        json!({"millwright.dev/commit": "1111111", "kubernetes.io/change-cause": "OPS-1"});
    cluster.roll_out(&by_hand, "--field-manager=alice").await;

    let flux = ("kustomize.toolkit.fluxcd.io", "v1", "Kustomization");
    sync(
        &cluster,
        flux,
        "nodes",
        json!({"lastAttemptedRevision": "main@sha1:2222222"}),
    )
    .await;
    let mut by_flux = key_config(DECLARED);
    by_flux["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = json!("nodes");
    by_flux["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/namespace"] = json!("default");
    cluster
        .roll_out(
            &by_flux,
            "--server-side --field-manager=kustomize-controller",
        )
        .await;

    let status = json!({"operationState": {"syncResult": {"revision": "3333333"}}});
    sync(
        &cluster,
        ("argoproj.io", "v1alpha1", "Application"),
        "nodes",
        status,
    )
    .await;
    let mut by_argo = file_config("50-b", "/etc/b", "b");
    let id = "default_nodes:machineconfiguration.openshift.io/MachineConfig:default/50-b";
    by_argo["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": id});
    cluster
        .roll_out(&by_argo, "--field-manager=argocd-controller")
        .await;

    let (node, good) = (cluster.node("worker-0"), cluster.target().await);
    sh(&node, "echo password=hunter3 > /etc/b").await;
    cluster
        .prints("node history worker-0", "repaired drift")
        .await;
    let contents =
        "[Service]\nExecStart=/bin/false hunter4\n[Install]\nWantedBy=multi-user.target\n";
    let units = [json!({"name": "bad.service", "enabled": true, "contents": contents})];
    cluster
        .apply(&worker_config(
            "60-bad",
            json!({"systemd": {"units": units}}),
        ))
        .await;
    cluster.rolled_back_to(&good).await;
    cluster
        .prints("node history worker-0", "rollback from")
        .await;
    let journal = sh(&node, "journalctl -u millwright-agent -o cat").await;
    assert!(
        journal.contains(r#"change={"#) && journal.contains(r#""type":"Rollback""#),
        "{journal}"
    );
    cluster.terminate("worker-0").await.unwrap();
    cluster.kubectl("delete node worker-0").await;

    let text = cluster
        .prints("node history worker-0 --since 1h", "the Node was deleted")
        .await;
    eprintln!("{text}");
    let mut rest = text.as_str();
    for words in [
        "found on",
        "MachineConfig 50-a added by alice, in commit 1111111: OPS-1",
        "none, for /etc/app/a.conf",
        "MachineConfig 50-keys added by kustomize-controller, in commit main@sha1:2222222",
        "MachineConfig 50-b added by argocd-controller, in commit 3333333",
        "reboot, for /etc/b",
        "repaired drift",
        ": rolled back at",
        "MachineConfig 60-bad added by kubectl",
        "rollback from",
        "bad.service",
    ] {
        rest = rest
            .split_once(words)
            .unwrap_or_else(|| panic!("{words}: {text}"))
            .1;
    }
    let json = cluster
        .millwright("node history worker-0 -o json")
        .await
        .unwrap();
    let changes = serde_json::from_str::<Value>(&json).unwrap()["changes"].take();
    assert_eq!(changes.as_array().unwrap().len(), 7);
    let later = cluster
        .millwright("node history worker-0 --since 2999-01-01")
        .await;
    assert_eq!(later.unwrap().lines().count(), 1);

    let diff = cluster
        .millwright("rollout history worker --diff")
        .await
        .unwrap();
    assert!(
        diff.contains("+level=1") && diff.contains(": failed at"),
        "{diff}"
    );
    let events = cluster.kubectl("get events -A -o json").await;
    for reason in [
        "UpdateSucceeded",
        "UpdateRolledBack",
        "RollbackSucceeded",
        "UpdateFailed",
        "ConfigDriftRepaired",
    ] {
        assert!(events.contains(reason), "{reason}: {events}");
    }
    let stored = cluster.kubectl("get nodehistories,mcp -o json").await;
    for text in [text, json, events, stored, journal] {
        assert!(!text.contains("hunter"), "{text}");
    }
    assert!(!diff.contains("hunter2"), "{diff}");
    cluster.assert_within_the_roles();
}
