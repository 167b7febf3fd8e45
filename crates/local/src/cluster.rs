//! The handle on a running cluster. Every wait has a deadline, and ends early if a part has died.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::control_plane::Part;
use crate::folder::{Folder, Record, names_in, read};
use crate::owner::{Owner, PID_FILE};
use crate::protocol::{self, Request};
use crate::{Error, Result, pki, process};

/// Far more than any step takes, even on a busy machine.
const WAIT_TIMEOUT: Duration = Duration::from_secs(300);

/// A running local cluster.
pub struct Cluster {
    pub(crate) folder: Folder,
    pub(crate) record: Record,
    client: kube::Client,
    owner: Option<Owner>,
}

impl Cluster {
    /// A handle on the cluster that is running in `dir`. Dropping it leaves the cluster alone.
    pub async fn open(dir: &Path) -> Result<Self> {
        let folder = Folder::new(dir)?;
        if !folder.is_running() {
            return Err(Error::NotRunning(folder.0));
        }
        let record = folder.load()?;
        Self::attach(folder, record, None).await
    }

    pub(crate) async fn attach(
        folder: Folder,
        record: Record,
        owner: Option<Owner>,
    ) -> Result<Self> {
        let client = pki::client(&folder.kubeconfig()).await?;
        Ok(Self {
            folder,
            record,
            client,
            owner,
        })
    }

    /// Leaves the cluster running until [`down`](crate::down) is called for its folder.
    pub async fn detach(&mut self) -> Result<()> {
        self.call(Request::Detach).await?;
        if let Some(owner) = &mut self.owner {
            owner.detached = true;
        }
        Ok(())
    }

    /// The cluster's folder. Each part has a log in its `logs`; its `bin` has kubectl and millwright.
    pub fn dir(&self) -> &Path {
        &self.folder.0
    }

    /// A client for the user `admin`, who may do anything.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// That user's kubeconfig, which works from the host.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.kubeconfig()
    }

    /// A kubectl of the cluster's version.
    pub fn kubectl(&self) -> PathBuf {
        self.folder.join("bin/kubectl")
    }

    /// The API server's audit log: a line of JSON for each request, at the level `Metadata`.
    ///
    /// millwright's users are `millwright-controller`, `millwright-server`, `millwright-provider`
    /// and `system:node:NAME`. An agent shares the last with its kubelet; `userAgent` tells them apart.
    pub fn audit_log(&self) -> PathBuf {
        self.folder.log("audit")
    }

    /// The config server's URL. With real nodes, only they can reach it.
    pub fn server_url(&self) -> String {
        self.record.server_url()
    }

    /// The file of the authority that signed every certificate in the cluster.
    pub fn ca_certificate(&self) -> PathBuf {
        self.folder.ca_certificate()
    }

    /// Whether the nodes are containers, and not folders.
    pub fn has_real_nodes(&self) -> bool {
        self.record.containers.is_some()
    }

    /// The file of the network namespace in which the cluster's servers listen, for `nsenter`.
    pub fn network_namespace(&self) -> Result<PathBuf> {
        let pid = read(&self.folder.join(PID_FILE))?;
        Ok(format!("/proc/{pid}/ns/net").into())
    }

    /// Starts `millwright controller`.
    pub async fn start_controller(&self) -> Result<()> {
        self.start_part(Part::Controller).await
    }

    /// Ends `millwright controller` with SIGKILL. It stays down until it is started.
    pub async fn kill_controller(&self) -> Result<()> {
        self.call(Request::Kill {
            name: Part::Controller.name().into(),
        })
        .await
    }

    /// Fails if the cluster has died, or any part of it has ever ended unasked.
    pub fn check(&self) -> Result<()> {
        if !self.folder.is_running() {
            let log = std::fs::read(self.folder.log("supervisor")).unwrap_or_default();
            let detail = format!("it is no longer running\n{}", process::tail(&log, 15));
            return Err(Error::Failed {
                what: "the cluster".into(),
                detail: detail.trim_end().into(),
            });
        }
        let failures = names_in(&self.folder.join("failures"));
        match failures
            .iter()
            .find_map(|part| read(&self.folder.failure(part)).ok())
        {
            Some(failure) => Err(Error::Refused(failure)),
            None => Ok(()),
        }
    }

    /// Waits until `done` gives true, for five minutes at most, and no longer than
    /// [`check`](Self::check) passes. An error from `done` counts as not yet.
    pub async fn wait<F>(&self, what: &str, mut done: impl FnMut() -> F) -> Result<()>
    where
        F: Future<Output = Result<bool>>,
    {
        let mut detail = String::new();
        let poll = async {
            loop {
                self.check()?;
                // An attempt that hangs must not hide a part that has died.
                match tokio::time::timeout(Duration::from_secs(20), done()).await {
                    Ok(Ok(true)) => return Ok(()),
                    Ok(Err(error)) => detail = format!(": {}", error.chain()),
                    Ok(Ok(false)) | Err(_) => detail.clear(),
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let outcome = tokio::time::timeout(WAIT_TIMEOUT, poll).await;
        outcome.unwrap_or_else(|_| {
            Err(Error::Timeout {
                what: what.into(),
                detail,
            })
        })
    }

    pub(crate) async fn start_part(&self, part: Part) -> Result<()> {
        let argv = part.argv(&self.folder, &self.record);
        self.call(Request::Start {
            name: part.name().into(),
            argv,
        })
        .await
    }

    pub(crate) async fn call(&self, request: Request) -> Result<()> {
        protocol::call(&self.folder, request).await
    }
}
