//! millwright on a cluster that kubeadm has made, with no Infrastructure and no base config.

mod control_plane;
mod kubelet;
mod machines;
mod packages;
mod registry;
mod upgrade;

use std::ops::Deref;

use millwright_api::node_info::{BootLoader, NodeInfo, RuntimeName};
use millwright_api::{keys, stored};
use millwright_local::{Nodes, Options};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

use crate::cluster::{BINARY, TestCluster, is_settled};
use crate::objects::{for_workers, object, setting};

const CONTROL: &str = "control-plane-0";
const WORKER: &str = "worker-0";

struct Kubeadm {
    cluster: TestCluster,
    /// The machines' disks are in memory.
    _alone: MutexGuard<'static, ()>,
}

impl Deref for Kubeadm {
    type Target = TestCluster;

    fn deref(&self) -> &TestCluster {
        &self.cluster
    }
}

impl Kubeadm {
    /// millwright is yet to be installed.
    async fn start(control_planes: u8, workers: usize) -> Self {
        static RUNNING: Mutex<()> = Mutex::const_new(());
        let options = Options {
            kubeadm: Some(control_planes),
            controller: false,
            ..Options::new(BINARY, Nodes::Real(workers))
        };
        Self {
            _alone: RUNNING.lock().await,
            cluster: TestCluster::start(options).await,
        }
    }

    async fn install(&self) {
        self.install_millwright().await.unwrap();
        let all = self.nodes().len();
        self.nodes_when("every agent to report", |nodes| {
            nodes
                .iter()
                .filter(|it| it.done() && it.current().starts_with("rendered-"))
                .count()
                == all
        })
        .await;
    }

    async fn on(&self, node: &str, script: &str) -> String {
        let said = self.node(node).exec(&["sh", "-ec", script]).await;
        said.unwrap_or_else(|it| panic!("{script}: {it}"))
            .trim()
            .into()
    }

    async fn until(&self, node: &str, script: &str) {
        let passes = || async {
            self.node(node)
                .exec(&["sh", "-ec", script])
                .await
                .map(|_| true)
        };
        self.wait(script, passes).await.unwrap();
    }

    async fn said(&self, words: &str) -> String {
        let output = self.command(words).output().await.unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// Applies objects at one go, and waits for the pool's rollout.
    async fn roll_out(&self, pool: &str, objects: &[Value]) {
        let before = self.pool_when(pool, "the pool to settle", is_settled).await;
        self.apply(&crate::objects::list(objects)).await;
        self.pool_when(pool, "the rollout to end", |it| {
            it.target() != before.target() && is_settled(it)
        })
        .await;
    }

    /// The processes that a restart or a reboot would replace.
    async fn processes(&self, node: &str) -> String {
        let script = "cat /proc/sys/kernel/random/boot_id; systemctl show -P InvocationID kubelet containerd";
        self.on(node, script).await
    }

    /// Every file and link of a machine's own, but for the agent and its state.
    async fn own_files(&self, node: &str) -> String {
        let script = "find /etc /boot /usr/local /var/lib/kubelet/config.* /var/lib/kubelet/*.env \
            -name machine-config-daemon -prune -o -name 'millwright-agent.*' -prune -o \
            -printf '%p %M %u %l\\n' -type f -exec sha256sum {} + | sort";
        self.on(node, script).await
    }

    /// Serves a page from a pod on this node, and fetches it from another by its Service's name.
    async fn assert_serves(&self, name: &str, server: &str, client: &str) {
        let pod = |name: &str, node: &str, script: &str| {
            let container = json!({"name": "main", "image": "localhost/busybox:1", "command": ["sh", "-c", script]});
            let spec = json!({"nodeName": node, "restartPolicy": "OnFailure", "terminationGracePeriodSeconds": 1, "containers": [container]});
            let mut pod = object("v1", "Pod", name, spec);
            pod["metadata"]["labels"] = json!({"app": name});
            pod
        };
        let fetch =
            format!("until wget -qO- -T2 {name}.default.svc.cluster.local; do sleep 1; done");
        self.apply(&pod(
            name,
            server,
            "cd /tmp; hostname >index.html; httpd -f",
        ))
        .await;
        self.apply(&object(
            "v1",
            "Service",
            name,
            json!({"selector": {"app": name}, "ports": [{"port": 80}]}),
        ))
        .await;
        self.apply(&pod(&format!("{name}-client"), client, &fetch))
            .await;
        self.kubectl(&format!(
            "wait pod/{name}-client --for=jsonpath={{.status.phase}}=Succeeded --timeout=5m"
        ))
        .await;
        assert!(
            self.kubectl(&format!("logs {name}-client"))
                .await
                .ends_with(&format!("{name}\n"))
        );
        self.kubectl(&format!("delete pod {name} {name}-client"))
            .await;
    }
}

fn node_config(name: &str, pool: &str, mut spec: Value) -> Value {
    spec["pools"] = json!([pool]);
    object("millwright.dev/v1alpha1", "NodeConfig", name, spec)
}

#[tokio::test]
#[ignore = "slow: kubeadm makes a cluster"]
async fn slow_settings_add_to_the_nodes_own_and_leave_no_trace() {
    let cluster = Kubeadm::start(1, 1).await;
    cluster.on(WORKER, "echo KUBELET_EXTRA_ARGS=--event-qps=7 >/etc/default/kubelet; systemctl restart kubelet").await;
    // The image's menu was made on another machine.
    let menu = "cp /boot/grub/grub.cfg /tmp; update-grub 2>/dev/null; diff /tmp/grub.cfg /boot/grub/grub.cfg || true";
    println!("{}", cluster.on(WORKER, menu).await);
    let registries = registry::start(&cluster).await;
    let files = [
        cluster.own_files(CONTROL).await,
        cluster.own_files(WORKER).await,
    ];
    installing_restarts_nothing(&cluster).await;

    let boots = cluster.boot_ids();
    kubelet::settings_need_only_a_restart(&cluster).await;
    kubelet::one_that_stops_it_is_rolled_back(&cluster).await;
    registry::pull_through_the_mirror(&cluster, &registries).await;
    assert_eq!(cluster.boot_ids(), boots);
    registry::a_pinned_image_comes_before_the_drain(&cluster).await;
    let boots = cluster.boot_ids();
    the_runtime_and_a_sysctl_follow(&cluster).await;
    assert_eq!(cluster.boot_ids(), boots);

    let arguments = json!({"kernelArguments": ["console=ttyS0,115200", "nosmt"]});
    cluster
        .roll_out("worker", &[node_config("arguments", "worker", arguments)])
        .await;
    assert!(
        cluster
            .on(WORKER, "cat /proc/cmdline")
            .await
            .ends_with("console=tty0 quiet console=ttyS0,115200 nosmt")
    );
    assert_eq!(cluster.millwright("verify").await.map(drop), Ok(()));

    withdraw_everything(&cluster).await;
    for (node, before) in [CONTROL, WORKER].into_iter().zip(files) {
        let after = cluster.own_files(node).await;
        let only = |one: &str, other: &str| {
            Vec::from_iter(
                one.lines()
                    .filter(|it| !other.contains(it))
                    .map(String::from),
            )
        };
        assert_eq!(
            [only(&before, &after), only(&after, &before)],
            [[""; 0]; 2],
            "{node}"
        );
    }
    assert!(
        cluster
            .on(WORKER, "cat /proc/cmdline")
            .await
            .ends_with("quiet")
    );
    cluster.millwright("uninstall").await.unwrap();
    cluster.assert_serves("after", WORKER, CONTROL).await;
}

async fn installing_restarts_nothing(cluster: &Kubeadm) {
    let containers = "get pods -n kube-system -o jsonpath={..containerStatuses[*].containerID}";
    let state = async || {
        [
            cluster.processes(CONTROL).await,
            cluster.processes(WORKER).await,
            cluster.kubectl(containers).await,
        ]
    };
    let before = state().await;
    cluster.install().await;
    assert_eq!(state().await, before);
    assert_eq!(
        cluster
            .kubectl("get infrastructures,controllerconfigs -o name")
            .await,
        ""
    );

    let nodes = cluster.api_nodes().await;
    let info: NodeInfo = stored::decode(nodes[1].get(keys::NODE_INFO)).unwrap();
    assert_eq!(
        (&*info.distribution, &*info.architecture, info.boot_loader),
        ("debian 13", "amd64", BootLoader::Grub)
    );
    assert_eq!(
        (&*info.kubelet.version, &*info.kubelet.config),
        ("1.33.4", "/var/lib/kubelet/config.yaml")
    );
    assert_eq!(
        (info.runtime.name, &*info.runtime.config),
        (RuntimeName::Containerd, "/etc/containerd/config.toml")
    );
    assert!(info.runtime.version.starts_with("1.7."), "{info:?}");
}

async fn the_runtime_and_a_sysctl_follow(cluster: &Kubeadm) {
    let runtime = json!({"containerRuntimeConfig": {"logLevel": "debug"}});
    let sysctl = json!({"files": [{"path": "/etc/sysctl.d/90-ours.conf", "contents": "net.core.somaxconn = 8191\n"}]});
    let objects = [
        for_workers("ContainerRuntimeConfig", "debug", runtime),
        setting("Proxy", json!({"httpsProxy": "http://127.0.0.1:3128"})),
        node_config("sysctl", "worker", sysctl),
    ];
    cluster.roll_out("worker", &objects).await;
    let environment = r"tr '\0' '\n' </proc/$(systemctl show -P MainPID containerd)/environ";
    cluster
        .until(
            WORKER,
            &format!("{environment} | grep -x HTTPS_PROXY=http://127.0.0.1:3128"),
        )
        .await;
    assert!(
        cluster
            .on(WORKER, environment)
            .await
            .contains("10.96.0.0/16")
    );
    cluster
        .until(WORKER, "journalctl -u containerd | grep -q level=debug")
        .await;
    cluster
        .until(WORKER, "grep -x 8191 /proc/sys/net/core/somaxconn")
        .await;
}

async fn withdraw_everything(cluster: &Kubeadm) {
    let kinds = "nodeconfigs,kubeletconfigs,containerruntimeconfigs,imagetagmirrorsets,proxies,images.config.openshift.io";
    cluster.kubectl(&format!("delete {kinds} --all")).await;
    cluster
        .kubectl("delete -n openshift-config secret/pull-secret configmap/user-ca-bundle")
        .await;
    for pool in ["master", "worker"] {
        let is_empty = || async {
            // It fails while there is nothing to confirm.
            let _ = cluster.millwright(&format!("rollout confirm {pool}")).await;
            let pool = cluster.pool_when(pool, "the pool", |_| true).await;
            Ok(is_settled(&pool) && pool.spec.configuration.unwrap().source.is_empty())
        };
        cluster
            .wait("the configs to be withdrawn", is_empty)
            .await
            .unwrap();
    }
}

#[tokio::test]
#[ignore = "slow: kubeadm makes a cluster"]
async fn slow_a_machine_joins_and_a_lone_control_plane_updates_itself() {
    let cluster = Kubeadm::start(1, 1).await;
    cluster.install().await;
    cluster.roll_out("worker", &[kubelet::max_pods()]).await;
    machines::a_worker_joins_serves_and_leaves(&cluster).await;
    control_plane::a_lone_one_updates_itself(&cluster).await;
}
