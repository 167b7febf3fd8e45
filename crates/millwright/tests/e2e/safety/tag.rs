//! A followed tag, with the real ostree of a real node.

use millwright_local::Nodes;
use serde_json::json;

use super::sh;
use crate::cluster::TestCluster;
use crate::objects::{rollout_policy, worker_config};

#[tokio::test]
#[ignore = "slow"]
async fn slow_each_new_commit_of_a_followed_ref_is_one_rollout() {
    let cluster = TestCluster::with(Nodes::Real(1)).await;
    let (machine, mut config) = (&cluster.nodes()[0], worker_config("50-os", json!({})));
    config["spec"]["osImageURL"] = json!("ostree://test/stable");
    cluster
        .apply(&rollout_policy(json!({"followImageTag": true})))
        .await;
    for version in ["2", "3"] {
        let before = cluster.target().await;
        let commit = sh(
            machine,
            &super::os::COMMIT
                .replace("test/VERSION", "test/stable")
                .replace("VERSION", version),
        )
        .await;
        cluster.apply(&config).await;
        cluster.millwright("rollout refresh worker").await.unwrap();
        cluster.rolled_out_from(&before).await;
        assert_eq!(sh(machine, "cat /usr/share/test-os").await.trim(), version);
        for command in ["rollout history worker", "rollout versions worker"] {
            let said = cluster.millwright(command).await.unwrap();
            assert!(
                said.contains(&format!("ostree://{}", commit.trim())),
                "{said}"
            );
        }
    }
    assert_eq!(cluster.millwright("verify").await.map(drop), Ok(()));
}
