//! A gate that asks a real Prometheus.

use millwright_local::Nodes;
use serde_json::json;

use crate::cluster::TestCluster;
use crate::monitoring::Prometheus;
use crate::objects::{file_config, rollout_policy};

#[tokio::test]
async fn an_alert_holds_a_rollout_until_it_clears() {
    let cluster = TestCluster::with(Nodes::Light(2)).await;
    let (before, targets) = (cluster.target().await, cluster.dir().join("targets.json"));
    let write = |name: &str, value: serde_json::Value| {
        std::fs::write(cluster.dir().join(name), value.to_string()).unwrap()
    };
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    write(
        "targets.json",
        json!([{"targets": [silent.local_addr().unwrap()]}]),
    );
    write(
        "rules.yml",
        json!({"groups": [{"name": "a", "interval": "1s", "rules": [{"alert": "ShopDown", "expr": "up == 0"}]}]}),
    );
    let job = json!({"job_name": "shop", "scrape_interval": "1s", "file_sd_configs": [{"files": [targets]}]});
    let prometheus = Prometheus::start(
        json!({"rule_files": ["rules.yml"], "scrape_configs": [job]}),
        &cluster,
    )
    .await;
    prometheus
        .series(r#"ALERTS{alertstate="firing"}"#, &cluster)
        .await;
    let url = prometheus.url.trim_end_matches("/api/v1/query");
    let policy = |mut gate: serde_json::Value| {
        gate["url"] = json!(url);
        rollout_policy(json!({"gates": [{"name": "shop", "prometheus": gate}]}))
    };
    let says = async |words: &str| {
        let is_said = |pool: &millwright_api::MachineConfigPool| {
            pool.condition("Updating")
                .is_some_and(|it| it.message.contains(words))
        };
        cluster.pool_when("worker", words, is_said).await;
        assert!(
            cluster
                .api_nodes()
                .await
                .iter()
                .all(|node| node.desired() == before)
        );
    };
    cluster.apply(&policy(json!({"query": "up =="}))).await;
    cluster.apply(&file_config("50-a", "/etc/a", "a")).await;
    says("parse error").await;
    cluster
        .apply(&policy(json!({"query": "up", "secretName": "absent"})))
        .await;
    says("cannot read the Secret absent").await;
    cluster.apply(&policy(json!({"alerts": r"Shop\w+"}))).await;
    says("the gate shop is closed while Prometheus has ShopDown").await;
    assert!(
        cluster
            .millwright("status")
            .await
            .unwrap()
            .contains("ShopDown")
    );
    write("targets.json", json!([]));
    cluster.rolled_out_from(&before).await;
    cluster.assert_within_the_roles();
}
