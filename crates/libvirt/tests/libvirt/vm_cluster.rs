//! A local cluster whose one worker is a virtual machine, which `millwright-libvirt` launches for a
//! MachineSet. libvirt shares the cluster's network namespace.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::Node;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use millwright_api::machine::{Machine, MachineSet, keys};
use millwright_api::{MachineConfig, MachineConfigPool};
use millwright_libvirt_spec::KIND;
use millwright_local::{Cluster, MACHINE_NAMESPACE, Nodes, Options, is_ready};
use serde_json::{Value, json};
use tokio::process::Child;

use crate::host::{Host, command, debian, output, until};

const PACKAGES: &str = "systemd systemd-sysv dbus passwd iproute2 procps ca-certificates curl mount \
    util-linux containerd runc containernetworking-plugins ignition ostree ostree-boot busybox-static \
    catatonit linux-image-cloud-amd64 udev dracut dracut-network grub-pc-bin grub-common e2fsprogs \
    fdisk zstd iptables";

pub(crate) struct VmCluster {
    /// Of the Machine, the domain and the Node.
    pub(crate) name: String,
    address: String,
    console: Child,
    _provider: Child,
    pub(crate) host: Host,
    cluster: Cluster,
}

/// One of the programs that Cargo has built.
fn program(name: &str) -> PathBuf {
    let provider = std::env::var_os("CARGO_BIN_EXE_millwright-libvirt").unwrap();
    Path::new(&provider).with_file_name(name)
}

async fn build_image(cluster: &Cluster, host: &Host) {
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/libvirt/image");
    let kubelet = cluster
        .kubectl()
        .canonicalize()
        .unwrap()
        .with_file_name("kubelet");
    fs::create_dir(host.path("scratch")).unwrap();
    let mut script = command("unshare");
    script.args(["--mount", "--net", "--pid", "--fork", "--kill-child"]);
    script.args(["sh", "-c", include_str!("image.sh"), "image.sh"]);
    script.args([debian(PACKAGES).await, files, kubelet]);
    script.arg(program("millwright-agent"));
    output(script.args([host.path("scratch"), host.path("pool/base")]))
        .await
        .unwrap();
}

/// Applies what `install` has for the provider, and makes its kubeconfig as the manual says.
async fn kubeconfig(cluster: &Cluster) -> PathBuf {
    let mut install = command(cluster.dir().join("bin/millwright"));
    let objects = output(install.args(["install", "--dry-run", "--provider=libvirt"]))
        .await
        .unwrap();
    let is_wanted = |object: &&str| {
        object.contains("millwright-libvirt") || object.contains("\nkind: Namespace")
    };
    let wanted = Vec::from_iter(objects.split("---\n").filter(is_wanted));
    fs::write(cluster.dir().join("libvirt.yaml"), wanted.join("---\n")).unwrap();
    let mut blocks = include_str!("../../../../docs/libvirt.md").split("```");
    let manual = blocks
        .find(|block| block.contains(">libvirt.kubeconfig"))
        .unwrap();
    let mut shell = command("sh");
    shell
        .arg("-ec")
        .arg(manual.replacen("sh", "kubectl apply -f libvirt.yaml", 1));
    shell
        .env("PATH", path_with(&cluster.dir().join("bin")))
        .env("KUBECONFIG", cluster.kubeconfig());
    output(shell.env("HOME", cluster.dir()).current_dir(cluster.dir()))
        .await
        .unwrap();
    cluster.dir().join("libvirt.kubeconfig")
}

fn path_with(first: &Path) -> String {
    format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", first.display())
}

fn machine_set() -> MachineSet {
    let labels = json!({keys::CLUSTER: "local"});
    let machine = json!({
        "metadata": {"labels": {millwright_api::keys::node_role("worker"): ""}},
        "providerSpec": {"value": {
            "kind": KIND, "domainMemory": 1536, "domainVcpu": 1, "volume": {"baseVolumeID": "base"},
        }},
    });
    let template = json!({"metadata": {"labels": labels}, "spec": machine});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": template});
    MachineSet::new("vm", serde_json::from_value(spec).unwrap())
}

impl VmCluster {
    /// Returns once the domain runs.
    pub(crate) async fn start() -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let millwright = program("millwright");
        assert!(millwright.exists(), "this test needs `cargo build` first");
        let cluster = Cluster::start(Options {
            machine_set: true,
            ..Options::new(millwright, Nodes::Real(0))
        })
        .await
        .unwrap();
        let host = Host::start(Some(&cluster.network_namespace().unwrap())).await;
        build_image(&cluster, &host).await;

        let mut provider = command(program("millwright-libvirt"));
        provider
            .env("PATH", path_with(&host.path("bin")))
            .arg("--kubeconfig")
            .arg(kubeconfig(&cluster).await);
        let log = File::create(host.path("logs/provider.log")).unwrap();
        let provider = provider.stderr(log).spawn().unwrap();

        let sets = Api::namespaced(cluster.client(), MACHINE_NAMESPACE);
        sets.create(&Default::default(), &machine_set())
            .await
            .unwrap();
        let machines = Api::<Machine>::all(cluster.client());
        let (name, address) = until("the launch", async || {
            let machine = machines.list(&Default::default()).await.ok()?.items.pop()?;
            assert_ne!(machine.phase(), "Failed", "{:?}", machine.status);
            Some((
                machine.name_any(),
                machine.status?.addresses.first()?.address.clone(),
            ))
        })
        .await;
        let console = host.record_console(&name).await;
        Self {
            name,
            address,
            console,
            _provider: provider,
            host,
            cluster,
        }
    }

    pub(crate) fn api<K: kube::Resource<DynamicType = ()>>(&self) -> Api<K> {
        self.cluster.check().unwrap();
        Api::all(self.cluster.client())
    }

    pub(crate) async fn pool(&self) -> MachineConfigPool {
        self.api().get("worker").await.unwrap()
    }

    /// The Node, if it is Ready and takes pods.
    pub(crate) async fn serving(&self) -> Option<Node> {
        let node = self.api::<Node>().get(&self.name).await.ok()?;
        (is_ready(&node) && node.spec.as_ref()?.unschedulable != Some(true)).then_some(node)
    }

    /// What a shell command prints in the guest, or nothing while that is down.
    pub(crate) async fn shell(&self, script: &str) -> Option<String> {
        const CLIENT: &str =
            r#"exec 3<>"/dev/tcp/$0/2323" && echo "$1; echo done; exit" >&3 && cat <&3"#;
        let mut client = command("nsenter");
        client.arg(format!(
            "--net={}",
            self.cluster.network_namespace().unwrap().display()
        ));
        client.args([
            "timeout",
            "600",
            "bash",
            "-c",
            CLIENT,
            &self.address,
            script,
        ]);
        Some(
            output(&mut client)
                .await
                .ok()?
                .strip_suffix("done")?
                .trim()
                .into(),
        )
    }

    /// Ends QEMU at once, so all that the guest has not written out is lost, and starts it again.
    pub(crate) async fn cut_power(&mut self) {
        for command in ["destroy", "start"] {
            self.host.virsh(&format!("{command} {}", self.name)).await;
        }
        self.console = self.host.record_console(&self.name).await;
    }

    /// Creates or replaces the workers' one config, and returns the pool's new target.
    pub(crate) async fn configure(&self, spec: Value) -> String {
        let before = self.pool().await.target().map(String::from);
        let config = json!({
            "apiVersion": "machineconfiguration.openshift.io/v1",
            "kind": "MachineConfig",
            "metadata": {"name": "50-test", "labels": {millwright_api::keys::ROLE: "worker"}},
            "spec": spec,
        });
        let manager = kube::api::PatchParams::apply("test");
        self.api::<MachineConfig>()
            .patch("50-test", &manager, &Patch::Apply(config))
            .await
            .unwrap();
        until("a new target", async || {
            let target = self.pool().await.target().map(String::from);
            target.filter(|target| Some(target) != before.as_ref())
        })
        .await
    }

    pub(crate) async fn scale_to_zero(&self) {
        let sets = Api::<MachineSet>::namespaced(self.cluster.client(), MACHINE_NAMESPACE);
        let patch = Patch::Merge(json!({"spec": {"replicas": 0}}));
        sets.patch("vm", &Default::default(), &patch).await.unwrap();
    }
}
