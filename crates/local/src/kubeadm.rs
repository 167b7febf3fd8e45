//! A cluster that kubeadm makes, as an administrator would. millwright comes afterwards, by
//! `millwright install`, and only its local provider runs outside the cluster.

pub(crate) mod image;

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{self as core, ConfigMap, Pod};
use kube::Api;
use kube::api::{ListParams, Patch};
use serde_json::json;

use crate::control_plane::Part;
use crate::folder::{read, uuid, write};
use crate::process::{self, command};
use crate::progress::Progress;
use crate::tools::kubeadm::VERSIONS;
use crate::{Cluster, Node, Options, Result, is_ready};

const NO_USER_DATA: &str = r#"{"ignition": {"version": "3.2.0"}}"#;
/// A container has no cgroup controllers.
pub(crate) const IGNORED_CHECKS: &str = "--ignore-preflight-errors=SystemVerification";

impl Cluster {
    pub(crate) async fn start_kubeadm(
        &self,
        options: &Options,
        control_planes: usize,
        workers: usize,
    ) -> Result<()> {
        let progress = Progress(options.progress);
        let step = progress.step("Booting the machines");
        image::pack_millwright(&self.folder).await?;
        let names = |role, count| (0..count).map(move |index| format!("{role}-{index}"));
        let mut nodes = Vec::new();
        // The load balancer knows the control plane by its addresses, which are given in order.
        for name in names("control-plane", control_planes).chain(names("worker", workers)) {
            nodes.push(self.launch(&name, NO_USER_DATA).await?);
        }
        try_join_all(nodes.iter().map(|node| self.booted(node))).await?;
        drop(step);

        let random = [uuid()?, uuid()?, uuid()?].concat().replace('-', "");
        let (token, key) = (
            format!("{}.{}", &random[..6], &random[6..22]),
            &random[32..],
        );
        let join = format!(
            "kubeadm join {} --token={token} --discovery-token-unsafe-skip-ca-verification {IGNORED_CHECKS}",
            self.record.api_server()
        );
        let import = format!(
            "ls /opt/kubernetes/etcd.tar /opt/kubernetes/{}/*.tar | xargs -n1 ctr -n k8s.io images import",
            VERSIONS[0]
        );
        for (index, node) in nodes.iter().enumerate() {
            let (verb, script) = match index {
                0 => {
                    self.prepare_init(node, &token, key)?;
                    let init = "kubeadm init --config=/root/kubeadm.yaml --upload-certs";
                    ("init", format!("{import} && {init}"))
                }
                _ if index < control_planes => (
                    "join",
                    format!("{import} && {join} --control-plane --certificate-key={key}"),
                ),
                _ => ("join", join.clone()),
            };
            let _step = progress.step(&format!("Running kubeadm {verb} on {}", node.name()));
            node.exec(&["sh", "-c", &script]).await?;
        }
        let step = progress.step("Waiting for the nodes and for DNS");
        self.start_dns(nodes.len()).await?;
        drop(step);
        if options.controller {
            let _step = progress.step("Running millwright install");
            self.install_millwright().await?;
        }
        Ok(())
    }

    /// Runs `millwright install` on a kubeadm cluster, and adds the MachineSet `worker`, with no Machine.
    pub async fn install_millwright(&self) -> Result<()> {
        let mut install = command(self.folder.binary());
        install.args(["install", "--kubeconfig"]);
        process::output("millwright install", install.arg(self.kubeconfig())).await?;
        self.start_part(Part::Provider).await?;
        self.start_machine_set(0).await
    }

    async fn booted(&self, node: &Node<'_>) -> Result<()> {
        let has_images = || async {
            let start = node.exec(&["systemctl", "is-active", "node-pods"]).await;
            start.map(|_| true)
        };
        self.wait(&format!("{} to boot", node.name()), has_images)
            .await
    }

    /// kubeadm takes a CA that it finds, and the host's kubeconfig is of that one.
    fn prepare_init(&self, node: &Node, token: &str, key: &str) -> Result<()> {
        let root = node.root()?;
        for file in ["pki/ca.crt", "pki/ca.key"] {
            let text = read(&self.folder.join(file))?;
            write(&root.join("etc/kubernetes").join(file), text)?;
        }
        // kubeadm drops an empty list, and the kubelet then enforces what it cannot.
        let kubelet = include_str!("../assets/image/kubelet.yaml").replace("[]", "[none]");
        let config = include_str!("../assets/kubeadm/cluster.yaml")
            .replace("@TOKEN@", token)
            .replace("@KEY@", key)
            .replace("@VERSION@", VERSIONS[0])
            .replace("@ENDPOINT@", &self.record.api_server().to_string());
        write(&root.join("root/kubeadm.yaml"), config + &kubelet)
    }

    /// conda-forge's CoreDNS is too old for kubeadm's Corefile, and there is nowhere to forward to.
    async fn start_dns(&self, count: usize) -> Result<()> {
        let (client, system) = (self.client(), "kube-system");
        let corefile = include_str!("../assets/kubeadm/Corefile");
        let patch = Patch::Merge(json!({"data": {"Corefile": corefile}}));
        let maps = Api::<ConfigMap>::namespaced(client.clone(), system);
        maps.patch("coredns", &Default::default(), &patch).await?;
        let crashing = ListParams::default().labels("k8s-app=kube-dns");
        let pods = Api::<Pod>::namespaced(client.clone(), system);
        pods.delete_collection(&Default::default(), &crashing)
            .await?;
        let is_up = || async {
            let nodes = Api::<core::Node>::all(client.clone());
            let nodes = nodes.list(&Default::default()).await?.items;
            let dns = Api::<Deployment>::namespaced(client.clone(), system);
            let dns = dns.get("coredns").await?.status.unwrap_or_default();
            Ok(nodes.iter().filter(|node| is_ready(node)).count() == count
                && dns.ready_replicas == Some(2))
        };
        self.wait("the nodes and CoreDNS to be ready", is_up).await
    }
}
