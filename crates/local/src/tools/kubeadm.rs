//! The programs of a cluster that kubeadm makes, and of the release that it can be upgraded to.

use std::path::{Path, PathBuf};

use super::{KUBERNETES, Package};
use crate::Result;
use crate::folder::make_private;
use crate::progress::Progress;

/// The release that a cluster starts with, and the next.
pub(crate) const VERSIONS: [&str; 2] = ["v1.33.4", "v1.34.3"];
const NODE: &[&str] = &["bin/kube-proxy", "bin/kubeadm", "bin/kubelet"];

const RELEASES: [[Package; 2]; 2] = [
    [
        Package {
            title: "the Kubernetes 1.33.4 control plane",
            path: "linux-64/kubernetes-server-1.33.4-hc050d84_0.conda",
            sha256: "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
            ..KUBERNETES[0]
        },
        Package {
            title: "kubeadm 1.33.4",
            path: "linux-64/kubernetes-node-1.33.4-hc050d84_0.conda",
            sha256: "9b18045f00f969cfd1691a7744bdd536e531c80b01178b73fadfc3fc181cb8aa",
            programs: NODE,
        },
    ],
    [
        Package { ..KUBERNETES[0] },
        Package {
            title: "kubeadm 1.34.3",
            programs: NODE,
            ..KUBERNETES[1]
        },
    ],
];

const COREDNS: Package = Package {
    title: "CoreDNS 1.8.4",
    path: "linux-64/coredns-1.8.4-ha8f183a_0.tar.bz2",
    sha256: "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
    programs: &["bin/coredns"],
};

pub(crate) fn pins() -> impl Iterator<Item = &'static str> {
    let packages = RELEASES.iter().flatten().chain([&COREDNS]);
    packages.map(|package| package.sha256)
}

/// Puts CoreDNS in `out`, and returns a folder in it for each of the [`VERSIONS`].
pub(crate) async fn download(out: &Path, progress: Progress) -> Result<[PathBuf; 2]> {
    let folders = VERSIONS.map(|version| out.join(version));
    for (folder, packages) in folders.iter().zip(&RELEASES) {
        make_private(folder)?;
        for package in packages {
            package.install_from_conda(folder, progress).await?;
        }
    }
    COREDNS.install_from_conda(out, progress).await?;
    Ok(folders)
}
