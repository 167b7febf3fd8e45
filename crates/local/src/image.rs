//! The nodes' operating system. It holds nothing of one cluster, nor the millwright binary, nor any
//! config that millwright generates: only what a container needs beside them.
//!
//! It is cached in two layers, so that a change to our own files does not install Debian again.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::folder::write;
use crate::process::{self, CONFINED, command};
use crate::{Result, mirror};

const DEBIAN: [&str; 7] = [
    "--mode=root",
    "--variant=essential",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-exclude=/usr/share/man/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    "--include=systemd,systemd-sysv,dbus,passwd,iproute2,procps,ca-certificates,curl,mount,\
     util-linux,containerd,runc,containernetworking-plugins,ignition,ostree,ostree-boot,\
     busybox-static,catatonit",
    mirror::SUITE,
];

const SCRIPT: &str = include_str!("../assets/image.sh");

macro_rules! files {
    ($($asset:literal => $path:literal,)*) => {
        &[$([$path, include_str!(concat!("../assets/image/", $asset))],)*]
    };
}

const FILES: &[[&str; 2]] = files! {
    "containerd.conf" => "usr/lib/systemd/system/containerd.service.d/10-container.conf",
    "containerd.sh" => "usr/lib/millwright/containerd.sh",
    "default.preset" => "usr/lib/systemd/system-preset/50-default.preset",
    "journald.conf" => "usr/lib/systemd/journald.conf.d/10-console.conf",
    "kubelet.conf" => "usr/lib/systemd/system/kubelet.service.d/10-container.conf",
    "kubelet.yaml" => "usr/lib/millwright/kubelet.d/10-container.conf",
    "node-pods.service" => "usr/lib/systemd/system/node-pods.service",
    "node-sysctls.service" => "usr/lib/systemd/system/node-sysctls.service",
    "sysctls.sh" => "usr/lib/millwright/sysctls.sh",
};

/// Where the two layers are.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Image {
    /// A plain Debian root.
    pub(crate) debian: PathBuf,
    /// Holds the ostree repository `repo`.
    pub(crate) ostree: PathBuf,
}

pub(crate) async fn build(cache: &Cache, tools: &Path) -> Result<Image> {
    let install = async |out: &Path| {
        let bar = cache
            .progress
            .step("Installing Debian for the nodes; this takes minutes, once");
        let mut mmdebstrap = command("unshare");
        mmdebstrap.args(CONFINED).arg("mmdebstrap").args(DEBIAN);
        mmdebstrap
            .arg(out.join("root"))
            .arg(mirror::debian().await?);
        process::run("mmdebstrap", &mut mmdebstrap, &out.join("log"), &bar).await
    };
    let debian = cache.entry("debian", &DEBIAN, install).await?.join("root");

    let commit = async |out: &Path| {
        let bar = cache.progress.step("Making the nodes' ostree image");
        for [path, text] in FILES {
            write(&out.join("files").join(path), text)?;
        }
        let mut script = command("unshare");
        script.args(CONFINED).args(["sh", "-c", SCRIPT, "image.sh"]);
        script.arg(&debian).arg(tools.join("kubelet")).arg(out);
        process::run("making the node image", &mut script, &out.join("log"), &bar).await
    };
    let tools_name = tools.file_name().unwrap_or_default().to_string_lossy();
    let inputs = [&DEBIAN[..], FILES.as_flattened(), &[SCRIPT, &tools_name]].concat();
    let ostree = cache.entry("image", &inputs, commit).await?;
    Ok(Image { debian, ostree })
}
