//! Programs that the tests run on what millwright generates, in versions that the local cluster may lack.

use std::path::{Path, PathBuf};

use super::Package;
use crate::cache::Cache;
use crate::progress::Progress;
use crate::{Result, mirror};

const CONTAINERD_1: Package = Package {
    title: "containerd 1.7.24",
    path: "pool/main/c/containerd/containerd_1.7.24~ds1-6+deb13u1_amd64.deb",
    sha256: "ed708deb96fe476a3bce4efa5c0538dfbcf717ab9a7c7944ba7260342c25899c",
    programs: &["usr/bin/containerd"],
};
const CONTAINERD_2: Package = Package {
    title: "containerd 2.1.9",
    path: "pool/main/c/containerd/containerd_2.1.9+ds1-5_amd64.deb",
    sha256: "2dda86ce7033fd612fc50e136679d8174ccad680eb29cd4611e0d2a1b84cf591",
    programs: &["usr/bin/containerd"],
};
const OLDEST_KUBELET: Package = Package {
    title: "kubelet 1.30.3",
    path: "linux-64/kubernetes-node-1.30.3-haa56f51_0.conda",
    sha256: "f68ae0e802d5db2bdbdb46b512a7b64fcf3eac339c10330ce77e48ec2581595e",
    programs: &["bin/kubelet"],
};
const HELM: Package = Package {
    title: "Helm 4.2.0",
    path: "linux-64/kubernetes-helm-4.2.0-h519d9b9_0.conda",
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    programs: &["bin/helm"],
};
const MDBOOK: Package = Package {
    title: "mdBook 0.5.2",
    path: "linux-64/mdbook-0.5.2-hb17b654_0.conda",
    sha256: "2657d098213214b835a905e8fadb4e07420e74743462e3fa8951c5b7cc6e1947",
    programs: &["bin/mdbook"],
};
/// Debian 12's is built without Sigstore.
const SKOPEO: Package = Package {
    title: "skopeo 1.22.0",
    path: "linux-64/skopeo-1.22.0-hfc2019e_0.conda",
    sha256: "079299f62c0c50e41aba7a8101e300423a5c8be10f80bbed03f447e6d681d69a",
    programs: &["bin/skopeo"],
};

/// A program that reads what millwright generates.
#[derive(Clone, Copy, Debug)]
pub enum Peer {
    /// containerd 1.7.
    Containerd1,
    /// containerd 2.
    Containerd2,
    /// The oldest kubelet that is supported.
    OldestKubelet,
    /// The local cluster's kubelet.
    Kubelet,
    /// Its kubectl.
    Kubectl,
    /// Helm.
    Helm,
    /// mdBook.
    Mdbook,
    /// skopeo.
    Skopeo,
}

impl Peer {
    /// The folder that holds the program, which is downloaded on first use.
    pub async fn fetch(self) -> Result<PathBuf> {
        let cache = Cache::locate(Progress(false))?;
        let (package, suite) = match self {
            Self::Containerd1 => (&CONTAINERD_1, Some(mirror::SUITE)),
            Self::Containerd2 => (&CONTAINERD_2, Some("forky")),
            Self::OldestKubelet => (&OLDEST_KUBELET, None),
            Self::Helm => (&HELM, None),
            Self::Skopeo => (&SKOPEO, None),
            Self::Mdbook => (&MDBOOK, None),
            Self::Kubelet | Self::Kubectl => return super::fetch(&cache).await,
        };
        let build = async |out: &Path| match suite {
            Some(suite) => {
                let debian = (&*mirror::debian().await?, suite);
                package
                    .install_from_debian(debian, out, cache.progress)
                    .await
            }
            None => package.install_from_conda(out, cache.progress).await,
        };
        cache.entry("peer", &[package.sha256], build).await
    }
}
