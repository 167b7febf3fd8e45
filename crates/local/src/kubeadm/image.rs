//! The operating system of a kubeadm cluster's nodes: Debian with a writable `/usr`, and with
//! kubeadm and the kubelet as packages. It holds nothing of millwright's.

use std::path::Path;

use crate::cache::Cache;
use crate::error::At;
use crate::folder::{Folder, write};
use crate::image::{Image, PACK, debian, files};
use crate::process::{self, CONFINED, command};
use crate::{Result, tools};

const PACKAGES: &str = "--include=apt,systemd,systemd-sysv,dbus,passwd,iproute2,procps,ca-certificates,\
    curl,mount,util-linux,containerd,runc,containernetworking-plugins,ignition,busybox-static,\
    catatonit,iptables,grub2-common,docker-registry";
const SCRIPT: &str = include_str!("../../assets/kubeadm/image.sh");

const FILES: &[[&str; 2]] = files! {
    "image/journald.conf" => "usr/lib/systemd/journald.conf.d/10-console.conf",
    "image/kubelet.conf" => "usr/lib/systemd/system/kubelet.service.d/10-container.conf",
    "image/node-sysctls.service" => "usr/lib/systemd/system/node-sysctls.service",
    "image/sysctls.sh" => "usr/lib/millwright/sysctls.sh",
    "kubeadm/containerd.conf" => "usr/lib/systemd/system/containerd.service.d/10-container.conf",
    "kubeadm/containerd.toml" => "etc/containerd/config.toml",
    "kubeadm/default.preset" => "usr/lib/systemd/system-preset/50-default.preset",
    "kubeadm/grub" => "etc/default/grub",
    "kubeadm/grub-probe.sh" => "usr/sbin/grub-probe",
    "kubeadm/kubeadm.conf" => "usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf",
    "kubeadm/kubelet.env" => "etc/default/kubelet",
    "kubeadm/kubelet.service" => "usr/lib/systemd/system/kubelet.service",
    "kubeadm/node-cmdline.service" => "usr/lib/systemd/system/node-cmdline.service",
    "kubeadm/node-pods.service" => "usr/lib/systemd/system/node-pods.service",
};

pub(crate) async fn build(cache: &Cache, tools: &Path) -> Result<Image> {
    let debian = debian(cache, PACKAGES).await?;
    let make = async |out: &Path| {
        let programs = out.join("programs");
        let releases = tools::kubeadm::download(&programs, cache.progress).await?;
        for name in ["etcd", "kubectl"] {
            std::os::unix::fs::symlink(tools.join(name), programs.join(name)).at("link", name)?;
        }
        let bar = cache.progress.step("Making the nodes' image for kubeadm");
        for [path, text] in FILES {
            write(&out.join("files").join(path), text)?;
        }
        write(&out.join("pack-image.sh"), PACK)?;
        let mut script = command("unshare");
        script.args(CONFINED).args(["sh", "-c", SCRIPT, "image.sh"]);
        script.args([&debian, &programs, out]).args(releases);
        process::run("making the node image", &mut script, &out.join("log"), &bar).await?;
        std::fs::remove_dir_all(&programs).at("remove", &programs)
    };
    let tools_name = tools.file_name().unwrap_or_default().to_string_lossy();
    let pins = Vec::from_iter(tools::kubeadm::pins());
    let scripts = [PACKAGES, SCRIPT, PACK, &tools_name];
    let inputs = [FILES.as_flattened(), &pins, &scripts].concat();
    let system = cache.entry("kubeadm", &inputs, make).await?;
    Ok(Image { debian, system })
}

/// Packs the cluster's own copy of millwright, under the name that `millwright install` expects.
pub(super) async fn pack_millwright(folder: &Folder) -> Result<()> {
    let (layer, what) = (folder.join("layer"), "making millwright's image");
    let lay_out = include_str!("../../assets/kubeadm/millwright-image.sh");
    let mut script = command("sh");
    script.args(["-c", lay_out, "millwright-image.sh"]);
    process::output(what, script.args([&folder.join("bin"), &layer])).await?;
    let mut script = command("sh");
    script.args(["-c", PACK, "pack-image.sh"]);
    script.args([layer, folder.millwright_image()]);
    script.args(["65532:65532", r#""/usr/bin/millwright""#]);
    script.arg(millwright_install::Options::default().image());
    process::output(what, &mut script).await.map(drop)
}
