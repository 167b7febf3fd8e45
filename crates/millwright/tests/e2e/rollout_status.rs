//! `rollout status`, small changes that overtake, and what `status` and `doctor` say of a rollout.

use millwright_api::{MachineConfigPool, keys};
use millwright_local::Nodes;
use serde_json::{Value, json};

use crate::cluster::TestCluster;
use crate::objects::{CONFIG_API, file_config, for_workers, object, rollout_policy, worker_config};

const WAIT: &str = "rollout status worker --wait --timeout 5m";

fn key(name: &str) -> Value {
    let user = json!({"name": "core", "sshAuthorizedKeys": [format!("ssh-ed25519 AAAA {name}")]});
    worker_config("50-key", json!({"passwd": {"users": [user]}}))
}

impl TestCluster {
    /// Whether every node runs a config that has this text.
    async fn all_have(&self, text: &str) -> bool {
        let mut all = true;
        for node in self.api_nodes().await {
            let config = format!("get mc {} -o json", node.current());
            all &= self.kubectl(&config).await.contains(text);
        }
        all
    }

    async fn doctor(&self) -> String {
        let output = self.command("doctor").output().await.unwrap();
        String::from_utf8(output.stdout).unwrap()
    }

    async fn status_when(&self, words: &str) -> String {
        let says = || async { Ok(self.millwright("status").await.unwrap().contains(words)) };
        let outcome = self.wait(words, says).await;
        let status = self.millwright("status").await.unwrap();
        outcome.unwrap_or_else(|error| panic!("{error}: {status}"));
        status
    }
}

#[tokio::test]
async fn a_wait_ends_once_all_that_was_applied_is_on_every_node_or_gives_the_cause() {
    let cluster = TestCluster::with(Nodes::Light(2)).await;
    cluster.apply(&file_config("50-a", "/etc/a", "a")).await;
    let lines = cluster.millwright(WAIT).await.unwrap();
    assert!(lines.ends_with("The rollout is complete.\n"), "{lines}");
    assert_eq!(cluster.files("/etc/a"), vec![Some("a".into()); 2]);

    let mirrors = json!([{"source": "a.invalid/b", "mirrors": ["m.invalid/b"]}]);
    let spec = json!({"imageDigestMirrors": mirrors});
    let mirror = object(CONFIG_API, "ImageDigestMirrorSet", "m", spec);
    cluster.apply(&mirror).await;
    cluster.millwright(WAIT).await.unwrap();
    assert!(cluster.all_have("registries.conf").await);

    cluster.kill_controller().await.unwrap();
    cluster.apply(&file_config("50-a", "/etc/a", "b")).await;
    let late = cluster.millwright("rollout status worker --timeout 3s");
    let late = late.await.unwrap_err();
    assert!(
        late.contains("timed out after 3s: the controller"),
        "{late}"
    );
    let now = cluster.millwright("rollout status worker -o json").await;
    let now: Value = serde_json::from_str(&now.unwrap()).unwrap();
    assert_eq!(
        (&now["outcome"], &now["total"]),
        (&json!("rendering"), &json!(2))
    );
    cluster.start_controller().await.unwrap();

    cluster.apply(&file_config("50-a", "etc/a", "b")).await;
    let cause = cluster.millwright(WAIT).await.unwrap_err();
    assert!(cause.contains("50-a"), "{cause}");
    let absent = cluster.millwright("rollout status wroker --wait").await;
    assert!(absent.unwrap_err().contains("there is no pool wroker"));
    let nothing = cluster.millwright("rollout retry worker").await;
    assert!(nothing.unwrap_err().contains("nothing to retry"));
}

#[tokio::test]
async fn objects_with_no_effect_are_named_and_a_refused_setting_fails_a_wait() {
    let cluster = TestCluster::with(Nodes::Light(1)).await;
    assert!(cluster.doctor().await.contains("0 errors, 0 warnings"));
    let mut policy = rollout_policy(json!({}));
    policy["metadata"]["name"] = json!("workers");
    let mut config = file_config("50-a", "/etc/a", "a");
    config["metadata"]["labels"][keys::ROLE] = json!("wroker");
    let spec = json!({"autoSizingReserved": true});
    let setting = for_workers("KubeletConfig", "pods", spec);
    for stored in [policy, config, setting] {
        cluster.apply(&stored).await;
    }
    let status = cluster.millwright("status").await.unwrap();
    for output in [status, cluster.doctor().await] {
        for words in [
            "RolloutPolicy workers has no effect",
            "MachineConfig 50-a has no effect",
            "KubeletConfig pods is refused",
        ] {
            assert!(output.contains(words), "{output}");
        }
    }
    let cause = cluster.millwright(WAIT).await.unwrap_err();
    assert!(cause.contains("KubeletConfig pods"), "{cause}");
}

#[tokio::test]
async fn a_key_is_revoked_outside_the_window_and_only_its_own_undo_brings_it_back() {
    let cluster = TestCluster::with(Nodes::Light(2)).await;
    cluster.apply(&key("first")).await;
    cluster.millwright(WAIT).await.unwrap();
    let later = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(48);
    let day = later.strftime("%A").to_string();
    let window = json!({"days": [day], "start": "12:00", "duration": "1h"});
    let policy = json!({"maintenance": {"timeZone": "UTC", "windows": [window]}});
    cluster.apply(&rollout_policy(policy)).await;
    cluster.apply(&file_config("50-a", "/etc/a", "a")).await;
    cluster
        .reported("Updating", "OutsideMaintenanceWindow")
        .await;
    cluster.apply(&key("second")).await;
    cluster.status_when("which 2 of 2 nodes run").await;
    assert!(cluster.all_have("second").await && !cluster.all_have("first").await);
    assert_eq!(cluster.files("/etc/a"), [None, None]);

    cluster.millwright("rollout undo worker").await.unwrap();
    cluster.millwright(WAIT).await.unwrap();
    assert!(cluster.all_have("second").await && !cluster.all_have("first").await);

    let is_unpinned =
        |pool: &MachineConfigPool| !kube::ResourceExt::annotations(pool).contains_key(keys::PIN);
    cluster.kubectl("delete mc 50-a").await;
    cluster
        .pool_when("worker", "the undo to end", is_unpinned)
        .await;
    cluster.millwright(WAIT).await.unwrap();
    cluster.apply(&key("third")).await;
    cluster.millwright(WAIT).await.unwrap();
    cluster.millwright("rollout undo worker").await.unwrap();
    cluster.millwright(WAIT).await.unwrap();
    assert!(cluster.all_have("second").await);
    cluster.status_when("a revocation is undone").await;
    assert!(cluster.doctor().await.contains("[revocation-undone]"));
}
