//! Rollouts on real nodes: systemd, Ignition, a kubelet and pods.

use std::collections::BTreeMap;
use std::pin::pin;

use futures::StreamExt;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::runtime::{WatchStreamExt, watcher};
use millwright_api::MachineConfigNode;
use millwright_controllers::Node;
use millwright_local::Nodes;
use serde_json::json;

use crate::cluster::TestCluster;
use crate::objects::{file_config, worker_config};

const MOTD: &str = "/etc/motd.d/test";

/// Waits for a rollout, fails if two nodes are ever out of service at once, and calls `on_step`
/// with a node's name whenever the protocol moves it on.
async fn supervised(
    cluster: &TestCluster,
    change: impl Future<Output = ()>,
    on_step: impl AsyncFn(&str),
) -> String {
    let before = cluster.target().await;
    let rollout = async {
        change.await;
        cluster.rolled_out_from(&before).await
    };
    within_the_budget(cluster, rollout, on_step).await
}

pub(crate) async fn within_the_budget<T>(
    cluster: &TestCluster,
    work: impl Future<Output = T>,
    on_step: impl AsyncFn(&str),
) -> T {
    let mut known: BTreeMap<String, Node> = cluster
        .api_nodes()
        .await
        .into_iter()
        .map(|it| (it.name().into(), it))
        .collect();
    let watch = async {
        let mut nodes = pin!(
            watcher(Api::<core::Node>::all(cluster.client()), Default::default()).applied_objects()
        );
        while let Some(node) = nodes.next().await {
            let node = Node::from(node.unwrap());
            let old = known.insert(node.name().into(), node.clone()).unwrap();
            assert!(
                known
                    .values()
                    .filter(|it| !it.done() || !it.in_service())
                    .count()
                    <= 1,
                "{known:#?}"
            );
            if old.annotations != node.annotations {
                on_step(node.name()).await;
            }
        }
    };
    tokio::select! {
        () = watch => panic!("the watch ended"),
        outcome = work => outcome,
    }
}

fn all_differ(before: &[String], after: &[String]) -> bool {
    before.iter().zip(after).all(|(a, b)| a != b)
}

#[tokio::test]
async fn root_a_config_rolls_out_the_cluster_falls_quiet_and_a_revert_restores_the_machines() {
    let cluster = TestCluster::with(Nodes::Real(2)).await;
    cluster.start_workload(2, 1).await.unwrap();
    let (first, boots, issue) = (
        cluster.target().await,
        cluster.boot_ids(),
        cluster.files("/etc/issue"),
    );
    let unit = "[Service]\nType=oneshot\nExecStart=/bin/cp /etc/issue /run/greeted\n[Install]\nWantedBy=multi-user.target\nRequiredBy=kubelet.service\n[Unit]\nBefore=kubelet.service\n";
    let config = worker_config(
        "50-greet",
        json!({
            "storage": {"files": [{"path": "/etc/issue", "contents": {"source": "data:,hello"}}]},
            "systemd": {"units": [{"name": "greet.service", "enabled": true, "contents": unit}]},
            "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 AAAA test"]}]},
        }),
    );

    let second = supervised(&cluster, cluster.apply(&config), async |_| {}).await;
    assert!(all_differ(&boots, &cluster.boot_ids()));
    assert_eq!(
        cluster.files("/run/greeted"),
        [Some("hello".into()), Some("hello".into())]
    );
    let keys = ["grep", "-rl", "AAAA test", "/home/core/"];
    assert!(
        cluster.nodes()[0]
            .exec(&keys)
            .await
            .unwrap()
            .contains(".ssh/authorized_keys")
    );
    let reports = Api::<MachineConfigNode>::all(cluster.client());
    let reported = || async {
        let statuses = reports
            .list(&Default::default())
            .await?
            .into_iter()
            .filter_map(|it| it.status);
        Ok(statuses
            .filter(|it| it.config_version.current == second && it.conditions[0].holds())
            .count()
            == 2)
    };
    cluster
        .wait("both MachineConfigNodes to say Updated", reported)
        .await
        .unwrap();

    stays_quiet(&cluster).await;

    let boots = cluster.boot_ids();
    let revert = async { drop(cluster.kubectl("delete mc 50-greet").await) };
    assert_eq!(supervised(&cluster, revert, async |_| {}).await, first);
    assert!(all_differ(&boots, &cluster.boot_ids()));
    assert_eq!(
        (cluster.files("/etc/issue"), cluster.files("/run/greeted")),
        (issue, vec![None, None])
    );
    assert!(cluster.nodes()[0].exec(&keys).await.is_err());
}

async fn stays_quiet(cluster: &TestCluster) {
    cluster.probe().await;
    let start = cluster.requests().len();
    for node in cluster.nodes() {
        let beat = json!({"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": "2031-01-01T00:00:00Z"}]}});
        cluster
            .kubectl(&format!(
                "patch node {} --subresource=status -p {beat}",
                node.name()
            ))
            .await;
    }
    cluster.kill_controller().await.unwrap();
    cluster.start_controller().await.unwrap();
    let renewed = |request: &serde_json::Value| {
        request["objectRef"]["namespace"] == "kube-node-lease" && request["verb"] == "update"
    };
    cluster
        .wait("a kubelet's own heartbeat", || async {
            Ok(cluster.requests()[start..].iter().any(renewed))
        })
        .await
        .unwrap();
    cluster.probe().await;
    let (probes, others): (Vec<_>, Vec<_>) = cluster
        .writes_after(start)
        .into_iter()
        .partition(|it| it.contains("probe"));
    assert!(!probes.is_empty() && others.is_empty(), "{others:#?}");
}

#[tokio::test]
async fn root_a_blocked_drain_is_named_and_goes_on_once_freed() {
    let cluster = TestCluster::with(Nodes::Real(2)).await;
    cluster.start_workload(2, 2).await.unwrap();
    let boots = cluster.boot_ids();
    let block_then_free = async {
        cluster.apply(&file_config("50-motd", MOTD, "a")).await;
        let message = cluster.reported("Updating", "DrainBlocked").await;
        assert!(
            message.contains("pod default/web-") && message.contains("disruption budget web "),
            "{message}"
        );
        assert_eq!(
            (cluster.boot_ids(), cluster.files(MOTD)),
            (boots.clone(), vec![None, None])
        );
        cluster
            .kubectl(r#"patch pdb web -p {"spec":{"minAvailable":1}}"#)
            .await;
    };
    supervised(&cluster, block_then_free, async |_| {}).await;
    assert!(all_differ(&boots, &cluster.boot_ids()));
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_a_rollout_survives_the_killing_of_each_part_and_the_loss_of_its_starting_point() {
    let cluster = TestCluster::with(Nodes::Real(2)).await;
    cluster.start_workload(2, 1).await.unwrap();
    let everywhere = |text: &str| vec![Some(text.to_owned()); 2];

    let kills = std::cell::Cell::new(0);
    let kill_agent = async |node: &str| {
        // This fails while the machine is rebooting, which is a kill too.
        let killed = cluster
            .node(node)
            .exec(&["systemctl", "kill", "--signal=KILL", "millwright-agent"])
            .await;
        kills.set(kills.get() + usize::from(killed.is_ok()));
    };
    supervised(
        &cluster,
        cluster.apply(&file_config("50-motd", MOTD, "a")),
        kill_agent,
    )
    .await;
    assert!(kills.get() > 0);
    assert_eq!(cluster.files(MOTD), everywhere("a"));

    // It is killed at each step of the first node, and must still be running when the wait ends.
    let first = cluster
        .api_nodes()
        .await
        .into_iter()
        .min_by_key(|it| it.created)
        .unwrap();
    let kill_controller = async |node: &str| {
        if node == first.name() {
            cluster.kill_controller().await.unwrap();
            cluster.start_controller().await.unwrap();
        }
    };
    let current = supervised(
        &cluster,
        cluster.apply(&file_config("50-motd", MOTD, "b")),
        kill_controller,
    )
    .await;
    assert_eq!(cluster.files(MOTD), everywhere("b"));

    // Neither the config that the nodes run nor its source is left, so only their disks know it.
    let lose_current = async {
        cluster.kill_controller().await.unwrap();
        cluster
            .kubectl(&format!("delete mc 50-motd {current}"))
            .await;
        cluster
            .apply(&file_config("50-other", "/etc/other", "c"))
            .await;
        cluster.nodes()[0]
            .exec(&["systemctl", "restart", "millwright-agent"])
            .await
            .unwrap();
        cluster.start_controller().await.unwrap();
    };
    supervised(&cluster, lose_current, async |_| {}).await;
    assert_eq!(
        (cluster.files(MOTD), cluster.files("/etc/other")),
        (vec![None, None], everywhere("c"))
    );
    assert!(!cluster.kubectl("get mc").await.contains(&current));
}
