//! Packages and Kubernetes itself, with the nodes' apt and a signed repository on one of them.

use millwright_api::keys;
use serde_json::{Value, json};

use super::{CONTROL, Kubeadm, WORKER, node_config};
use crate::cluster::is_settled;
use crate::objects::{list, object, rollout_policy};

const SCRIPT: &str = include_str!("../../../../host/src/tests/repository.sh");
const OTHER: &str = "worker-1";

pub(super) struct Repository {
    /// It has the key, and a link to the folder that the node serves.
    folder: tempfile::TempDir,
    url: String,
}

impl Repository {
    pub(super) async fn serve(cluster: &Kubeadm) -> Self {
        let (folder, served) = (
            tempfile::tempdir().unwrap(),
            cluster.node(CONTROL).root().unwrap().join("srv"),
        );
        std::os::unix::fs::symlink(&served, folder.path().join("public")).unwrap();
        cluster
            .on(
                CONTROL,
                "mkdir -p /srv/main /srv/security; systemd-run busybox httpd -f -p 8080 -h /srv",
            )
            .await;
        let address = cluster
            .kubectl(&format!(
                "get node {CONTROL} -o jsonpath={{.status.addresses[0].address}}"
            ))
            .await;
        Self {
            folder,
            url: format!("http://{address}:8080"),
        }
    }

    pub(super) fn run(&self, words: &[&str]) {
        let mut script = std::process::Command::new("sh");
        let output = script
            .args(["-c", SCRIPT, "repository.sh"])
            .arg(self.folder.path())
            .args(words)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    pub(super) fn declared(&self, name: &str) -> Value {
        let key = std::fs::read_to_string(self.folder.path().join("key.asc")).unwrap();
        json!({"name": name, "type": "Apt", "url": format!("{}/{name}", self.url), "key": key})
    }

    /// A version of a package whose service runs this command.
    fn publish(&self, version: &str, command: &str, first: &str) {
        let unit =
            format!("[Service]\\nExecStart={command}\\n[Install]\\nWantedBy=multi-user.target\\n");
        let script = format!(
            "{first}\nprintf '{unit}' >/usr/lib/systemd/system/web.service; systemctl daemon-reload; systemctl restart web"
        );
        self.run(&["deb", "main", "web", version, "", &script]);
    }

    fn config(&self, version: Option<&str>) -> Value {
        let unit = json!({"name": "web.service", "enabled": true, "onChange": {"action": "None"}});
        let spec = json!({"packages": [{"name": "web", "version": version}], "repositories": [self.declared("main")], "units": [unit]});
        node_config("web", "worker", spec)
    }
}

async fn installed(cluster: &Kubeadm, name: &str) -> Vec<String> {
    let mut versions = Vec::new();
    for node in [WORKER, OTHER] {
        versions.push(
            cluster
                .on(node, &format!("cat /usr/share/{name} || echo none"))
                .await
                .lines()
                .last()
                .unwrap()
                .into(),
        );
    }
    versions
}

#[tokio::test]
#[ignore = "slow: kubeadm makes a cluster"]
async fn slow_a_package_has_one_version_and_one_that_breaks_its_service_is_put_back() {
    let cluster = Kubeadm::start(1, 2).await;
    cluster.install().await;
    let (repository, boots) = (Repository::serve(&cluster).await, cluster.boot_ids());
    let kill =
        "[ -e /var/killed ] || { touch /var/killed; systemctl kill -s KILL millwright-agent; }";
    repository.publish("1-1", "sleep infinity", kill);

    let before = cluster.target().await;
    cluster.apply(&repository.config(Some("7"))).await;
    let said = cluster.reported("RenderDegraded", "RenderFailed").await;
    assert!(
        said.contains("Version '7' for 'web' was not found") && cluster.target().await == before,
        "{said}"
    );

    cluster
        .millwright(&format!("node hold {OTHER}"))
        .await
        .unwrap();
    cluster.apply(&repository.config(None)).await;
    cluster
        .nodes_when("the first node", |nodes| {
            nodes[1].done() && nodes[1].current() != before
        })
        .await;
    repository.publish("2-1", "false", "");
    cluster
        .millwright(&format!("node release {OTHER}"))
        .await
        .unwrap();
    let good = cluster.rolled_out_from(&before).await;
    assert_eq!(installed(&cluster, "web").await, ["1-1"; 2]);
    cluster
        .on(
            OTHER,
            "test -e /var/killed; systemctl is-enabled web; test -z \"$(dpkg --audit)\"",
        )
        .await;
    let pinned = cluster.millwright("rollout versions worker").await.unwrap();
    println!(
        "{pinned}\n{}",
        cluster.said("rollout history worker --diff").await
    );
    assert!(pinned.contains(r#"version: "1-1""#), "{pinned}");
    cluster
        .try_kubectl(&["apply", "--dry-run=server", "-f", "-"], pinned.as_bytes())
        .await
        .unwrap();

    let file = cluster.dir().join("web.json");
    std::fs::write(&file, repository.config(Some("2")).to_string()).unwrap();
    let plan = cluster.said(&format!("plan {}", file.display())).await;
    assert!(
        plan.contains("web goes from 1-1 to 2 on worker-0, worker-1"),
        "{plan}"
    );
    cluster
        .apply(&rollout_policy(
            json!({"healthChecks": [{"unit": "web.service"}], "rollbackDeadline": "20s"}),
        ))
        .await;
    cluster.apply(&repository.config(Some("2"))).await;
    cluster.until(WORKER, "grep 2-1 /usr/share/web").await;
    cluster.on(CONTROL, "mv /srv/main /srv/away").await;
    let nodes = cluster
        .nodes_when("the rollback", |nodes| {
            nodes[1].failed() && nodes[1].in_service()
        })
        .await;
    println!(
        "{plan}\n{}\n{}",
        cluster.said("status").await,
        cluster.said(&format!("node history {WORKER}")).await
    );
    assert!(
        nodes[1].get(keys::REASON).contains("web.service") && nodes[2].desired() == good,
        "{nodes:#?}"
    );
    assert_eq!(installed(&cluster, "web").await, ["1-1"; 2]);
    cluster.on(WORKER, "systemctl is-active web").await;
    cluster.on(CONTROL, "mv /srv/away /srv/main").await;
    cluster.apply(&repository.config(None)).await;
    cluster
        .pool_when("worker", "the earlier target", |pool| {
            pool.target() == Some(&good) && is_settled(pool)
        })
        .await;

    security_updates_and_their_undo(&cluster, &repository).await;
    a_job_runs_after_each_node(&cluster).await;
    assert_eq!(installed(&cluster, "web").await, ["none"; 2]);
    assert_eq!(cluster.boot_ids(), boots);
}

async fn security_updates_and_their_undo(cluster: &Kubeadm, repository: &Repository) {
    repository.run(&["deb", "security", "web", "1-2"]);
    repository.run(&["deb", "security", "kubelet", "9-1"]);
    cluster
        .roll_out(
            "worker",
            &[node_config(
                "security",
                "worker",
                json!({"repositories": [repository.declared("security")]}),
            )],
        )
        .await;
    let days = [
        "Monday",
        "Tuesday",
        "Wednesday",
        "Thursday",
        "Friday",
        "Saturday",
        "Sunday",
    ];
    let always = json!({"timeZone": "UTC", "windows": [{"days": days, "start": "00:00", "duration": "25h"}]});
    cluster
        .roll_out(
            "worker",
            &[rollout_policy(
                json!({"securityUpdates": true, "maintenance": always}),
            )],
        )
        .await;
    assert_eq!(
        [
            installed(cluster, "web").await,
            installed(cluster, "kubelet").await
        ],
        [["1-2"; 2], ["none"; 2]]
    );
    cluster.millwright("rollout undo worker").await.unwrap();
    cluster
        .millwright("rollout status worker --timeout 5m")
        .await
        .unwrap();
    assert_eq!(installed(cluster, "web").await, ["1-1"; 2]);
}

/// The rollout takes the package off again.
async fn a_job_runs_after_each_node(cluster: &Kubeadm) {
    let container = json!({"name": "main", "image": "localhost/busybox:1", "command": ["sh", "-c", "echo checked $NODE_NAME"]});
    let template = json!({"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}});
    let gates =
        json!([{"name": "storage", "afterReturn": {"namespace": "default", "cronJob": "check"}}]);
    let cron_job = object(
        "batch/v1",
        "CronJob",
        "check",
        json!({"schedule": "@yearly", "suspend": true, "jobTemplate": template}),
    );
    cluster
        .apply(&list(&[cron_job, rollout_policy(json!({"gates": gates}))]))
        .await;
    cluster.kubectl("delete nodeconfig web").await;
    cluster.reported("Updating", "WaitingForGate").await;
    let said = cluster.said("doctor").await;
    println!("{said}");
    let remedy = said
        .split("To allow it: kubectl ")
        .nth(1)
        .unwrap_or_else(|| panic!("{said}"));
    cluster
        .kubectl(remedy.split(" (since").next().unwrap())
        .await;
    cluster
        .millwright("rollout status worker --timeout 5m")
        .await
        .unwrap();
    let logs = cluster.kubectl("logs -l job-name").await;
    assert!(
        logs.contains("checked worker-0") && logs.contains("checked worker-1"),
        "{logs}"
    );
}
