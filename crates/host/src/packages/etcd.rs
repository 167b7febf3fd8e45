//! The snapshot of a stacked etcd before an upgrade. It holds every Secret, so it stays in our
//! private state. Nodes have no etcdctl, so it comes from the gateway that etcd itself has:
//! <https://etcd.io/docs/v3.5/dev-guide/api_grpc_gateway/>.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use super::manager::{INSTALL_TIMEOUT, in_its_words};
use crate::Host;
use crate::error::{During, Result, refuse};
use crate::refusal::Reason;

const FOLDER: &str = "etcd";

impl Host {
    pub(super) fn snapshot(&self, version: &str) -> PathBuf {
        self.state
            .shared
            .join(FOLDER)
            .join(format!("before-{version}.db"))
    }

    fn first_snapshot(&self, version: &str) -> PathBuf {
        self.snapshot(version).with_extension("first.db")
    }

    /// The value of a flag of this machine's etcd.
    fn etcd_flag(&self, name: &str) -> Option<String> {
        let container = self.static_pod("etcd")?;
        let mut words = container["command"]
            .as_array()?
            .iter()
            .filter_map(|word| word.as_str());
        words.find_map(|word| {
            word.strip_prefix("--")?
                .strip_prefix(name)?
                .strip_prefix('=')
                .map(String::from)
        })
    }

    /// Sees that there is room for it. A further attempt takes one of its own, and the first attempt's
    /// stays too: only that one is surely from before kubeadm has touched etcd.
    pub(super) fn prepare_snapshot(&self, version: &str) -> Result<()> {
        let Some(data) = self.etcd_flag("data-dir") else {
            return Ok(());
        };
        if !self.has("/usr/bin/curl") {
            return refuse(Reason::NoProgram("curl".into()));
        }
        self.make_directory(&self.state.shared.join(FOLDER))?;
        let (latest, first) = (self.snapshot(version), self.first_snapshot(version));
        if self.disk.exists(&latest)? && !self.disk.exists(&first)? {
            self.disk.rename(&latest, &first)?;
        }
        self.disk.remove(&latest)?;
        // It arrives in base64, and kubeadm makes a copy of its own.
        let size =
            fs::metadata(self.real(format!("{data}/member/snap/db"))).map_or(0, |file| file.len());
        self.require_space(
            &self.state.shared.display().to_string(),
            size.saturating_mul(4),
        )
    }

    /// Does nothing if there is one, or etcd runs elsewhere. Those of other versions go.
    pub(super) fn take_snapshot(&self, version: &str) -> Result<()> {
        let (snapshot, folder) = (self.snapshot(version), self.state.shared.join(FOLDER));
        let flags = [
            "listen-client-urls",
            "trusted-ca-file",
            "cert-file",
            "key-file",
        ]
        .map(|name| self.etcd_flag(name));
        let ([Some(urls), Some(ca), Some(certificate), Some(key)], false) =
            (flags, self.disk.exists(&snapshot)?)
        else {
            return Ok(());
        };
        let url = format!(
            "{}/v3/maintenance/snapshot",
            urls.split(',').next().unwrap_or_default()
        );
        let [stream, staged] = ["stream", "staged"].map(|name| self.real(folder.join(name)));
        let curl = [
            "curl",
            "--fail",
            "--silent",
            "--show-error",
            "--globoff",
            "--noproxy",
            "*",
            "--data",
            "{}",
        ];
        let rest = [
            "--cacert",
            &ca,
            "--cert",
            &certificate,
            "--key",
            &key,
            "--output",
            &stream.display().to_string(),
            "--url",
            &url,
        ];
        self.programs()?
            .run(&[&curl[..], &rest].concat(), INSTALL_TIMEOUT)
            .map_err(in_its_words)?;
        let written =
            decode(&stream, &staged).and_then(|()| fs::rename(&staged, self.real(&snapshot)));
        written.during("take the snapshot of etcd", &snapshot)?;
        self.disk
            .children(&folder)?
            .iter()
            .filter(|path| **path != snapshot && **path != self.first_snapshot(version))
            .try_for_each(|path| self.disk.remove(path))?;
        self.disk.sync(&folder)
    }
}

/// Each message has a part of the database, and the last its SHA-256, which a restore wants too.
fn decode(stream: &Path, to: &Path) -> io::Result<()> {
    let mut file = fs::OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(to)?;
    let (mut digest, mut last) = (Sha256::new(), Vec::new());
    for message in serde_json::Deserializer::from_reader(BufReader::new(File::open(stream)?))
        .into_iter::<serde_json::Value>()
    {
        digest.update(&last);
        let message = message?;
        let blob = message["result"]["blob"]
            .as_str()
            .ok_or_else(|| io::Error::other(format!("etcd says {}", message["error"])))?;
        last = BASE64_STANDARD.decode(blob).map_err(io::Error::other)?;
        file.write_all(&last)?;
    }
    if digest.finalize()[..] != last {
        return Err(io::Error::other("it does not have its checksum"));
    }
    file.sync_all()
}
