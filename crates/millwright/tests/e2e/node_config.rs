//! A NodeConfig with a Secret and a node's own values, on real nodes.

use base64::prelude::{BASE64_STANDARD, Engine};
use millwright_api::keys;
use millwright_controllers::Node;
use millwright_local::Nodes;
use serde_json::{Value, json};

use crate::cluster::TestCluster;
use crate::objects::object;
use crate::safety::sh;

const VALUES: [&str; 3] = ["QX7firstZK", "QX7secondZK", "QX7brokenZK"];
const UNIT: &str = "[Unit]
ConditionPathExists=/etc/app/token
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -c 'if grep broken /etc/app/token; then exit 1; fi; cat /etc/app/token /etc/app/id >/run/app'
[Install]
WantedBy=multi-user.target
";

fn config() -> Value {
    let restart = json!({"action": "Restart", "unit": "app.service"});
    let id = " {{ node.name }} {{ node.labels.example.com/rack }}";
    let files = json!([
        {"path": "/etc/app/token", "contentsFrom": {"secretKeyRef": {"name": "app", "key": "token"}}, "onChange": restart},
        {"path": "/etc/app/id", "template": true, "contents": id, "onChange": restart},
    ]);
    let units =
        json!([{"name": "app.service", "enabled": true, "contents": UNIT, "onChange": restart}]);
    let spec = json!({"pools": ["worker"], "files": files, "units": units});
    object("millwright.dev/v1alpha1", "NodeConfig", "app", spec)
}

impl TestCluster {
    async fn store_token(&self, value: &str) {
        let metadata = json!({"name": "app", "namespace": "millwright-config"});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": value}});
        self.try_apply(&secret, "--server-side").await.unwrap();
    }

    async fn settles(&self) {
        self.millwright("rollout status worker --timeout 3m")
            .await
            .unwrap();
    }

    /// What the service has read on each of these workers.
    async fn assert_served(&self, value: &str, count: usize) {
        for name in (0..count).map(|index| format!("worker-{index}")) {
            assert_eq!(
                sh(&self.node(&name), "cat /run/app").await,
                format!("{value} {name} r1")
            );
        }
    }

    async fn may_read(&self, node: &str, secret: &str) -> bool {
        let words = format!(
            "auth can-i get secret/{secret} -n millwright-config --as system:node:{node} --as-group system:nodes"
        );
        self.try_kubectl(&Vec::from_iter(words.split(' ')), b"")
            .await
            .is_ok()
    }

    /// Searches every other object, with the files in configs decoded, and every program's log.
    async fn assert_no_trace(&self) {
        let kinds = self.kubectl("api-resources --verbs=list -o name").await;
        let kinds = Vec::from_iter(kinds.lines()).join(",");
        let all = self.kubectl(&format!("get {kinds} -A -o json")).await;
        let mut all: Value = serde_json::from_str(&all).unwrap();
        let objects = all["items"].as_array_mut().unwrap();
        objects.retain(|object| object["kind"] != "Secret" || object["metadata"]["name"] != "app");
        let mut texts = vec![json!(objects).to_string()];
        let words =
            texts[0].split(|char: char| !char.is_ascii_alphanumeric() && !"+/=".contains(char));
        let decoded = words.filter_map(|word| BASE64_STANDARD.decode(word).ok());
        texts.extend(Vec::from_iter(
            decoded.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
        ));
        assert!(texts.iter().any(|text| text.contains(r#""key":"token""#)));
        for log in ["millwright-controller", "millwright-server", "audit"] {
            texts
                .push(std::fs::read_to_string(self.dir().join(format!("logs/{log}.log"))).unwrap());
        }
        for node in self.nodes() {
            texts.push(sh(&node, "journalctl -u millwright-agent").await);
        }
        for command in [
            "status",
            "doctor",
            "verify",
            "rollout history worker --diff --show-secrets",
        ] {
            texts.push(self.output(command).await.1);
        }
        assert_eq!(
            texts
                .iter()
                .find(|text| VALUES.iter().any(|value| text.contains(value))),
            None
        );
    }
}

#[tokio::test]
async fn root_a_secret_and_a_nodes_values_land_rotate_roll_back_and_are_withdrawn_without_a_trace()
{
    let cluster = TestCluster::with(Nodes::Real(2)).await;
    cluster
        .tell_agents(json!({"rollbackDeadline": "15s"}))
        .await;
    let boots = cluster.boot_ids();
    cluster.apply(&config()).await;
    cluster.prints("status", "there is no Secret app").await;

    cluster.store_token(VALUES[0]).await;
    let lacks_it = |node: &Node| {
        node.get(keys::REASON)
            .contains("needs node.labels.example.com/rack")
    };
    let nodes = cluster
        .nodes_when("a refusal", |nodes| nodes.iter().any(lacks_it))
        .await;
    assert!(nodes.iter().all(Node::in_service) && cluster.files("/etc/app/token") == [None, None]);
    cluster
        .kubectl("label nodes --all example.com/rack=r1")
        .await;
    cluster
        .nodes_when("the nodes", |nodes| nodes.iter().all(Node::done))
        .await;
    cluster.settles().await;
    cluster.assert_served(VALUES[0], 2).await;
    assert_eq!(
        sh(&cluster.node("worker-0"), "stat -c %a /etc/app/token")
            .await
            .trim(),
        "600"
    );
    let readers = [
        ("worker-0", "app"),
        ("worker-0", "millwright-salt"),
        ("other", "app"),
    ];
    for (index, (node, secret)) in readers.into_iter().enumerate() {
        assert_eq!(cluster.may_read(node, secret).await, index == 0);
    }

    cluster.store_token(VALUES[1]).await;
    cluster.settles().await;
    cluster.assert_served(VALUES[1], 2).await;
    let good = cluster.target().await;
    cluster.store_token(VALUES[2]).await;
    cluster.rolled_back_to(&good).await;
    cluster.assert_served(VALUES[1], 2).await;
    cluster.prints("doctor", "could quote a Secret").await;
    cluster.assert_no_trace().await;
    cluster.store_token(VALUES[1]).await;
    cluster.rolled_out_from(&good).await;
    assert_eq!(cluster.boot_ids(), boots);

    cluster.add_node("worker-2").await.unwrap();
    cluster
        .kubectl("label node worker-2 example.com/rack=r1")
        .await;
    cluster.prints("verify", "Verified 3 of 3").await;
    cluster.assert_served(VALUES[1], 3).await;
    cluster
        .kubectl("label --overwrite node worker-1 example.com/rack=r2")
        .await;
    let outdated =
        "worker-1 drift /etc/app/id has an earlier value of node.labels.example.com/rack";
    assert_eq!(cluster.differences("").await, [outdated]);

    cluster.kubectl("delete nodeconfig app").await;
    cluster.settles().await;
    assert_eq!(cluster.files("/etc/app/token"), [None, None, None]);
    assert!(cluster.boot_ids()[..2] == boots && !cluster.may_read("worker-0", "app").await);
    cluster.assert_within_the_roles();
}
