//! A real node. The supervisor is its network and firmware; the rest is its own.
//!
//! Paths in `/run` are on the supervisor's private tmpfs.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use serde_json::json;
use tokio::process::Command;

use super::boot_loader::{command_line, default_deployment};
use super::{Context, Stop, part_of};
use crate::control_plane::API_SERVICE;
use crate::error::At;
use crate::folder::{Containers, Record, names_in, read, write};
use crate::kubeadm::IGNORED_CHECKS;
use crate::process::{self, CONFINED};
use crate::{Error, Result, cgroup};

const HUB: &str = include_str!("../../assets/hub.sh");
const FIRST_BOOT: &str = include_str!("../../assets/first-boot.sh");

/// Where the supervisor sees cgroups of version 2, wherever the host has them.
const CGROUPS: &str = "/sys/fs/cgroup";

/// How systemd-nspawn ends when the container asks for a reboot.
const REBOOT: i32 = 133;

/// The last byte of the first machine's address.
pub(super) const FIRST_SLOT: u8 = 10;

/// Prepares the supervisor's namespaces, and returns its hold on the cluster's cgroup.
pub(super) async fn prepare_namespaces(context: &Context, containers: &Containers) -> Result<File> {
    // The script would otherwise change the host's own network and mounts.
    if !rustix::process::getpid().is_init() {
        return Err(Error::Refused(
            "the supervisor is not in namespaces of its own".into(),
        ));
    }
    let mut script = process::command("sh");
    script
        .args(["-c", HUB, "hub.sh"])
        .args([&containers.image.debian, &containers.image.system]);
    script
        .arg(context.folder.node_binary())
        .arg(&containers.cgroup_mount)
        .arg(context.record.address.to_string())
        .arg(API_SERVICE.0.to_string());
    process::output("preparing the cluster's namespaces", &mut script).await?;
    cgroup::claim(Path::new(CGROUPS), &containers.cgroup)
}

pub(super) fn address(record: &Record, slot: u8) -> Ipv4Addr {
    let [a, b, c, _] = record.address.octets();
    Ipv4Addr::new(a, b, c, slot)
}

pub(super) async fn run(
    context: &Context,
    containers: &Containers,
    name: &str,
    slot: u8,
    user_data: &str,
    stop: Stop,
) -> Result<()> {
    let machine = Machine {
        context,
        name,
        slot,
        address: address(&context.record, slot),
        dir: Path::new("/run/nodes").join(name),
        cgroup: Path::new(CGROUPS).join(&containers.cgroup).join(name),
    };
    let life = async {
        machine.connect().await?;
        machine.install(user_data).await?;
        machine.clear_cgroup().await?;
        while machine.boot().await? {
            // No change that a machine has made to its network outlasts a reboot.
            machine.disconnect().await;
            machine.connect().await?;
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = life => outcome,
        _ = stop => Ok(()),
    };
    outcome.and(machine.destroy().await)
}

struct Machine<'a> {
    context: &'a Context,
    name: &'a str,
    slot: u8,
    address: Ipv4Addr,
    dir: PathBuf,
    cgroup: PathBuf,
}

impl Machine<'_> {
    async fn connect(&self) -> Result<()> {
        let Self {
            name,
            slot,
            address,
            ..
        } = self;
        // The hardware address follows the slot, so the hub's ARP cache suits the slot's next user.
        for args in [
            format!("netns add {name}"),
            format!(
                "link add v{slot} type veth peer name eth0 address 02:00:00:00:01:{slot:02x} netns {name}"
            ),
            format!("link set v{slot} master br0 up"),
            format!("-netns {name} address add {address}/24 dev eth0"),
            format!("-netns {name} link set eth0 up"),
            format!("-netns {name} link set lo up"),
            match self.is_for_kubeadm() {
                true => format!(
                    "-netns {name} route add default via {}",
                    self.context.record.address
                ),
                false => format!("-netns {name} route add {} dev eth0", API_SERVICE.0),
            },
            // For the API server's calls to a webhook, and its answers to pods.
            format!("route replace {} via {address}", self.pod_network()),
        ] {
            ip(&args).await?;
        }
        Ok(())
    }

    async fn disconnect(&self) {
        // These are missing if the machine was stopped while they were being made. The link would go
        // with the namespace, but perhaps too late for the slot's next user.
        let _ = ip(&format!("link delete v{}", self.slot)).await;
        let _ = ip(&format!("netns delete {}", self.name)).await;
    }

    fn is_for_kubeadm(&self) -> bool {
        self.context.record.control_planes.is_some()
    }

    fn pod_network(&self) -> String {
        format!("10.215.{}.0/24", self.slot)
    }

    /// A command in the machine's cgroup and on its network.
    fn command(&self, program: &str) -> Result<Command> {
        fs::create_dir_all(&self.cgroup).at("create", &self.cgroup)?;
        let mut command = self.context.command(&part_of(self.name), "sh")?;
        command
            .args(["-c", r#"echo $$ >"$0/cgroup.procs" && exec "$@""#])
            .arg(&self.cgroup);
        command.args([
            "nsenter",
            &format!("--net=/run/netns/{}", self.name),
            program,
        ]);
        Ok(command)
    }

    fn log(&self) -> PathBuf {
        self.context.folder.log(&part_of(self.name))
    }

    /// What the generated kubelet unit lets a machine say of itself.
    fn environment(&self) -> String {
        let provider_id = self.context.folder.provider_id(self.name);
        if self.is_for_kubeadm() {
            let id = provider_id.unwrap_or_default();
            return format!("KUBELET_PROVIDERID={id}\nKUBEADM_JOIN_ARGS={IGNORED_CHECKS}\n");
        }
        // Only the node of a Machine can be granted a serving certificate.
        let own_certificate = match provider_id {
            Some(_) => "",
            None => " --rotate-server-certificates=false",
        };
        format!(
            "KUBELET_NODE_IP={}\nKUBELET_PROVIDERID={}\n\
             KUBELET_EXTRA_ARGS=--config-dir=/usr/lib/millwright/kubelet.d{own_certificate}\n",
            self.address,
            provider_id.unwrap_or_default()
        )
    }

    async fn install(&self, user_data: &str) -> Result<()> {
        let ipam = json!({"type": "host-local", "subnet": self.pod_network(), "dataDir": "/run/pod-addresses"});
        let mut plugin = json!({"type": "bridge", "isDefaultGateway": true, "ipam": ipam});
        if self.is_for_kubeadm() {
            // On a bridge, the answer of a Service's pod would pass by the node's firewall.
            plugin = json!({"type": "ptp", "ipam": ipam});
            plugin["ipam"]["routes"] = json!([{"dst": "0.0.0.0/0"}]);
        } else {
            let authority = read(&self.context.folder.ca_certificate())?;
            write(&self.dir.join("etc/kubernetes/kubelet-ca.crt"), authority)?;
        }
        let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [plugin]});
        for (path, contents) in [
            ("user-data", user_data.into()),
            ("ostree-booted", String::new()),
            ("etc/hostname", format!("{}\n", self.name)),
            ("etc/cni/net.d/10-pods.conflist", format!("{network:#}\n")),
            ("etc/kubernetes/node.env", self.environment()),
        ] {
            write(&self.dir.join(path), contents)?;
        }
        let mut script = self.command("unshare")?;
        script
            .args(CONFINED)
            .args([
                "chroot",
                "/run/initrd",
                "sh",
                "-c",
                FIRST_BOOT,
                "first-boot.sh",
            ])
            .arg(&self.dir);
        let what = format!("the first boot of {}", self.name);
        process::run(&what, &mut script, &self.log(), &ProgressBar::hidden()).await
    }

    fn root_and_mounts(&self) -> Result<(PathBuf, Vec<String>)> {
        let dir = self.dir.display();
        if self.is_for_kubeadm() {
            let root = self.dir.join("root");
            write(&self.dir.join("cmdline"), command_line(&root)?)?;
            let mounts = vec![
                format!("--bind-ro={dir}/cmdline:/run/machine/cmdline"),
                "--bind-ro=/run/millwright.tar:/run/machine/millwright.tar".into(),
                "--bind-ro=/run/kubernetes:/opt/kubernetes".into(),
            ];
            return Ok((root, mounts));
        }
        let root = default_deployment(&self.dir.join("sysroot"))?;
        let mounts = vec![
            format!("--bind={dir}/sysroot:/sysroot:norbind"),
            format!("--bind={dir}/sysroot/boot:/boot"),
            format!("--bind={dir}/sysroot/ostree/deploy/node/var:/var"),
            format!("--bind-ro={}/usr:/usr", root.display()),
            format!("--bind-ro={dir}/ostree-booted:/run/ostree-booted"),
            "--bind-ro=/run/millwright:/usr/bin/millwright".into(),
        ];
        Ok((root, mounts))
    }

    /// Runs the machine until it goes down, and says whether it is to come up again.
    async fn boot(&self) -> Result<bool> {
        let (root, mounts) = self.root_and_mounts()?;
        let mut nspawn = self.command("systemd-nspawn")?;
        nspawn
            .env("SYSTEMD_NSPAWN_UNIFIED_HIERARCHY", "1")
            .env("SYSTEMD_NSPAWN_API_VFS_WRITABLE", "network");
        nspawn
            .args(["--boot", "--machine", self.name, "--directory"])
            .arg(&root);
        // With a passive console nothing drains the terminal, and shutdown hangs.
        nspawn.args([
            "--console=read-only",
            "--register=no",
            "--keep-unit",
            "--settings=no",
        ]);
        nspawn.args(["--link-journal=no", "--resolv-conf=off", "--timezone=off"]);
        nspawn.args([
            "--capability=CAP_NET_ADMIN",
            "--system-call-filter=@keyring bpf",
        ]);
        nspawn.args(mounts).arg("--bind-ro=/dev/null:/dev/kmsg");
        let mut child = nspawn.spawn().at("run", "systemd-nspawn")?;
        let status = child.wait().await.at("wait for", "systemd-nspawn")?;
        // A crash and a failure to start end alike, but only after a crash is there a cgroup of systemd's.
        let has_run = self.cgroup.join("payload/init.scope").exists();
        self.clear_cgroup().await?;
        match status.code() {
            Some(REBOOT) => Ok(true),
            Some(0) => Ok(false),
            _ if has_run => Ok(true),
            _ => Err(process::logged_failure(
                &format!("booting {}", self.name),
                status,
                &self.log(),
            )),
        }
    }

    async fn clear_cgroup(&self) -> Result<()> {
        let dir = self.cgroup.clone();
        let clear = tokio::task::spawn_blocking(move || {
            cgroup::kill(&dir);
            cgroup::remove(&dir)
        });
        clear.await.at("remove", &self.cgroup)?
    }

    async fn destroy(&self) -> Result<()> {
        self.clear_cgroup().await?;
        self.disconnect().await;
        // ostree makes the deployments of a running system immutable.
        let deployments = self.dir.join("sysroot/ostree/deploy/node/deploy");
        for deployment in names_in(&deployments)
            .iter()
            .flat_map(|name| File::open(deployments.join(name)))
        {
            let _ = rustix::fs::ioctl_setflags(deployment, rustix::fs::IFlags::empty());
        }
        if self.dir.exists() {
            fs::remove_dir_all(&self.dir).at("remove", &self.dir)?;
        }
        Ok(())
    }
}

async fn ip(args: &str) -> Result<()> {
    process::output(
        &format!("ip {args}"),
        process::command("ip").args(args.split(' ')),
    )
    .await
    .map(drop)
}
