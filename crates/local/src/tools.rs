//! Kubernetes and etcd. Nothing is unpacked unless it has the SHA-256 that is pinned here or, for
//! a package that has replaced the pinned one, that Debian has signed.

pub(crate) mod kubeadm;
mod peers;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rattler_conda_types::{Channel, ChannelConfig};
use reqwest::StatusCode;
use sha2::{Digest, Sha256};

pub use self::peers::Peer;
use crate::cache::Cache;
use crate::error::At;
use crate::process::{command, output};
use crate::progress::Progress;
use crate::{Error, Result, mirror};

struct Package {
    title: &'static str,
    /// Relative to the archive that has it.
    path: &'static str,
    sha256: &'static str,
    /// Where the programs that we use are, inside it.
    programs: &'static [&'static str],
}

/// From conda-forge.
const KUBERNETES: [Package; 3] = [
    Package {
        title: "the Kubernetes 1.34.3 control plane",
        path: "linux-64/kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &[
            "bin/kube-apiserver",
            "bin/kube-controller-manager",
            "bin/kube-scheduler",
        ],
    },
    Package {
        title: "kubelet 1.34.3",
        path: "linux-64/kubernetes-node-1.34.3-h6950dcc_0.conda",
        sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
        programs: &["bin/kubelet"],
    },
    Package {
        title: "kubectl 1.34.3",
        path: "linux-64/kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["bin/kubectl"],
    },
];

/// From Debian, since conda-forge stops at 3.4, which cannot serve streaming lists.
const ETCD: Package = Package {
    title: "etcd 3.5.16",
    path: "pool/main/e/etcd/etcd-server_3.5.16-4_amd64.deb",
    sha256: "0875921bb0d023f2af9b8e15cdfbe417a03e65731345fb832c40f9c2dd72967b",
    programs: &["usr/bin/etcd"],
};

/// The folder that holds all the programs.
pub(crate) async fn fetch(cache: &Cache) -> Result<PathBuf> {
    if std::env::consts::ARCH != "x86_64" {
        return Err(Error::Refused(
            "the local cluster runs on x86-64 only".into(),
        ));
    }
    let pins: Vec<_> = KUBERNETES
        .iter()
        .chain([&ETCD])
        .map(|package| package.sha256)
        .collect();
    let build = async |out: &Path| {
        let debian = (&*mirror::debian().await?, mirror::SUITE);
        ETCD.install_from_debian(debian, out, cache.progress)
            .await?;
        for package in &KUBERNETES {
            package.install_from_conda(out, cache.progress).await?;
        }
        Ok(())
    };
    cache.entry("tools", &pins, build).await
}

impl Package {
    async fn install_from_conda(&self, out: &Path, progress: Progress) -> Result<()> {
        let config = ChannelConfig::default_with_root_dir(out.into());
        let channel = Channel::from_name("conda-forge", &config);
        self.install(channel.base_url.as_str(), out, progress).await
    }

    /// An update of the `suite` takes the pinned package out of the archive.
    async fn install_from_debian(
        &self,
        (mirror, suite): (&str, &str),
        out: &Path,
        progress: Progress,
    ) -> Result<()> {
        match self.install(mirror, out, progress).await {
            Err(Error::Download { source, .. })
                if source.status() == Some(StatusCode::NOT_FOUND) => {}
            outcome => return outcome,
        }
        let package = self.path.rsplit('/').next().unwrap_or_default();
        let package = package.split('_').next().unwrap_or_default();
        let title = format!("Downloading Debian's present {package}, as the pinned one has gone");
        let _step = progress.step(&title);
        let scratch = tempfile::tempdir_in(out).at("create a folder in", out)?;
        let mut script = command("sh");
        let text = include_str!("../assets/debian-package.sh");
        script.args(["-c", text, "debian-package.sh", mirror, suite, package]);
        script.args(self.programs).arg(scratch.path()).arg(out);
        let what = format!("fetching {package} with apt");
        output(&what, &mut script).await.map(drop)
    }

    async fn install(&self, archive: &str, out: &Path, progress: Progress) -> Result<()> {
        let scratch = tempfile::tempdir_in(out).at("create a folder in", out)?;
        let (file, tree) = (scratch.path().join("package"), scratch.path().join("tree"));
        self.download(archive, &file, progress).await?;
        if self.path.ends_with(".deb") {
            output(
                "dpkg-deb",
                command("dpkg-deb").arg("--extract").arg(&file).arg(&tree),
            )
            .await?;
        } else {
            let unpacked = match self.path.ends_with(".conda") {
                true => rattler_package_streaming::fs::extract_conda(&file, &tree),
                false => rattler_package_streaming::fs::extract_tar_bz2(&file, &tree),
            };
            unpacked
                .map_err(std::io::Error::other)
                .at("unpack", self.path)?;
        }
        for program in self.programs.iter().map(|program| tree.join(program)) {
            let name = program.file_name().unwrap_or_default();
            fs::rename(&program, out.join(name)).at("move", &program)?;
        }
        Ok(())
    }

    async fn download(&self, archive: &str, to: &Path, progress: Progress) -> Result<()> {
        let url = format!("{}/{}", archive.trim_end_matches('/'), self.path);
        let failed = |source| Error::Download {
            file: self.title.into(),
            source,
        };
        let client = reqwest::Client::builder()
            .user_agent(concat!("millwright/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(30))
            .read_timeout(Duration::from_secs(120));
        let request = client.build().map_err(failed)?.get(url).send();
        let mut response = request
            .await
            .and_then(|r| r.error_for_status())
            .map_err(failed)?;

        let title = format!("Downloading {}", self.title);
        let bar = progress.transfer(&title, response.content_length().unwrap_or_default());
        let (mut file, mut digest) = (File::create(to).at("create", to)?, Sha256::new());
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            file.write_all(&chunk).at("write", to)?;
            digest.update(&chunk);
            bar.inc(chunk.len() as u64);
        }
        let found = hex::encode(digest.finalize());
        if found != self.sha256 {
            let detail = format!("its SHA-256 is {found}, and should be {}", self.sha256);
            return Err(Error::Failed {
                what: format!("the download of {}", self.title),
                detail,
            });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_bad_download_is_refused_and_leaves_nothing() {
        for (response, expected) in [
            (
                "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nother",
                "its SHA-256 is d9298a10",
            ),
            (
                "HTTP/1.1 200 OK\r\ncontent-length: 50\r\n\r\nshort",
                "cannot download etcd",
            ),
            ("HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n", "403"),
            (
                "HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n",
                "fetching etcd-server with apt failed",
            ),
        ] {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let archive = format!("http://{}", listener.local_addr().unwrap());
            let serve = async {
                while let Ok((mut stream, _)) = listener.accept().await {
                    assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
                    stream.write_all(response.as_bytes()).await.unwrap();
                }
            };
            let out = tempfile::tempdir().unwrap();
            let result = tokio::select! {
                result = ETCD.install_from_debian((&archive, mirror::SUITE), out.path(), Progress(false)) => result,
                () = serve => panic!("the archive has stopped"),
            };
            let message = result.unwrap_err().chain();
            assert!(message.contains(expected), "{message}");
            assert_eq!(fs::read_dir(out.path()).unwrap().count(), 0);
        }
    }
}
