//! The nodes' operating system. It holds nothing of one cluster, nor the millwright binary, nor any
//! config that millwright generates: only what a container needs beside them.
//!
//! It is cached in two layers, so that a change to our own files does not install Debian again.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::folder::write;
use crate::process::{self, CONFINED, command};
use crate::progress::Progress;
use crate::{Result, containers, mirror};

const DEBIAN: [&str; 5] = [
    "--mode=root",
    "--variant=essential",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-exclude=/usr/share/man/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
];
const PACKAGES: &str = "--include=systemd,systemd-sysv,dbus,passwd,iproute2,procps,ca-certificates,curl,mount,\
     util-linux,containerd,runc,containernetworking-plugins,ignition,ostree,ostree-boot,\
     busybox-static,catatonit";
const SCRIPT: &str = include_str!("../assets/image.sh");
pub(crate) const PACK: &str = include_str!("../assets/pack-image.sh");

macro_rules! files {
    ($($asset:literal => $path:literal,)*) => {
        &[$([$path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/", $asset))],)*]
    };
}
pub(crate) use files;

const FILES: &[[&str; 2]] = files! {
    "image/containerd.conf" => "usr/lib/systemd/system/containerd.service.d/10-container.conf",
    "image/containerd.sh" => "usr/lib/millwright/containerd.sh",
    "image/default.preset" => "usr/lib/systemd/system-preset/50-default.preset",
    "image/journald.conf" => "usr/lib/systemd/journald.conf.d/10-console.conf",
    "image/kubelet.conf" => "usr/lib/systemd/system/kubelet.service.d/10-container.conf",
    "image/kubelet.yaml" => "usr/lib/millwright/kubelet.d/10-container.conf",
    "image/node-pods.service" => "usr/lib/systemd/system/node-pods.service",
    "image/node-sysctls.service" => "usr/lib/systemd/system/node-sysctls.service",
    "image/sysctls.sh" => "usr/lib/millwright/sysctls.sh",
};

/// Where the two layers are.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Image {
    /// A plain Debian root.
    pub(crate) debian: PathBuf,
    /// Holds the ostree repository `repo`, or else the tree `root`.
    #[serde(rename = "ostree")]
    pub(crate) system: PathBuf,
}

/// A Debian root with these packages.
pub(crate) async fn debian(cache: &Cache, packages: &str) -> Result<PathBuf> {
    let arguments = [&DEBIAN[..], &[packages, mirror::SUITE]].concat();
    let install = async |out: &Path| {
        let bar = cache
            .progress
            .step("Installing Debian for the nodes; this takes minutes, once");
        let mut mmdebstrap = command("unshare");
        mmdebstrap.args(CONFINED).arg("mmdebstrap").args(&arguments);
        mmdebstrap
            .arg(out.join("root"))
            .arg(mirror::debian().await?);
        process::run("mmdebstrap", &mut mmdebstrap, &out.join("log"), &bar).await
    };
    Ok(cache
        .entry("debian", &arguments, install)
        .await?
        .join("root"))
}

/// A Debian root with these packages, from the cache. It must not be changed. Needs root.
pub async fn debian_root(packages: &[&str]) -> Result<PathBuf> {
    let cache = Cache::locate(Progress(false))?;
    containers::prepare(&cache, false).await?;
    debian(&cache, &format!("--include={}", packages.join(","))).await
}

pub(crate) async fn build(cache: &Cache, tools: &Path) -> Result<Image> {
    let debian = debian(cache, PACKAGES).await?;

    let commit = async |out: &Path| {
        let bar = cache.progress.step("Making the nodes' ostree image");
        for [path, text] in FILES {
            write(&out.join("files").join(path), text)?;
        }
        write(&out.join("pack-image.sh"), PACK)?;
        let mut script = command("unshare");
        script.args(CONFINED).args(["sh", "-c", SCRIPT, "image.sh"]);
        script.arg(&debian).arg(tools.join("kubelet")).arg(out);
        process::run("making the node image", &mut script, &out.join("log"), &bar).await
    };
    let tools_name = tools.file_name().unwrap_or_default().to_string_lossy();
    let inputs = [
        &DEBIAN[..],
        FILES.as_flattened(),
        &[PACKAGES, SCRIPT, PACK, &tools_name],
    ]
    .concat();
    let system = cache.entry("image", &inputs, commit).await?;
    Ok(Image { debian, system })
}
