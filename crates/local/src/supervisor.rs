//! The parent of all a cluster's processes, none of which outlives it.
//!
//! With real nodes it is the first process of its own PID, mount and network namespaces, so when
//! it dies the kernel removes every process, mount and interface. Its standard input is a socket
//! that listens on the host's loopback, and its standard output is the cluster's lock file.

mod balancer;
mod boot_loader;
mod container;
mod first_config;
mod kubelet;
mod light;
mod machines;
mod relay;
mod service;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::control_plane::API_SERVICE;
use crate::error::At;
use crate::folder::{Folder, Record, write};
use crate::protocol::{self, Request};
use crate::{Error, Result, cgroup, process};

pub(crate) use light::{BOOT_ID, RESET};
use machines::part_of;
pub(crate) use machines::{FULL, is_host_name};
use relay::{forward, inherited_listener};

/// Runs the cluster in `dir`. This is `millwright local supervise`, which only
/// [`Cluster::start`](crate::Cluster::start) can usefully call.
pub async fn supervise(dir: &Path) -> Result<()> {
    let folder = Folder::new(dir)?;
    let context = Arc::new(Context {
        record: folder.load()?,
        folder,
    });
    let Context { folder, record } = &*context;
    let api_server = record.api_server();
    tokio::spawn(forward(inherited_listener()?, move || api_server));
    let cgroup = match &record.containers {
        Some(containers) => Some(container::prepare_namespaces(&context, containers).await?),
        None => None,
    };

    if let Some(count) = record.control_planes {
        balancer::start(record, count).await?;
    } else if cgroup.is_some() {
        let service = TcpListener::bind(API_SERVICE).await;
        let service = service.at("listen on", API_SERVICE.0.to_string())?;
        tokio::spawn(forward(service, move || api_server));
    }

    let owner_lock = File::open(folder.owner_lock()).at("open", folder.owner_lock())?;
    let listener = protocol::listen(folder)?;
    let mut supervisor = Supervisor {
        context: context.clone(),
        tasks: BTreeMap::new(),
        detached: false,
    };
    while supervisor.detached || owner_lock.try_lock().is_err() {
        let accepted = tokio::time::timeout(Duration::from_millis(200), listener.accept()).await;
        let Ok(Ok((mut stream, _))) = accepted else {
            continue;
        };
        // A caller that has gone away needs no answer.
        if let Ok(request) = protocol::receive(&mut stream).await {
            let response = match supervisor.handle(request).await {
                Ok(()) => protocol::Response::Ok(()),
                Err(error) => protocol::Response::Err(error.chain()),
            };
            let _ = protocol::send(&mut stream, &response).await;
        }
    }

    // The process that started the cluster has died without removing it.
    futures::future::join_all(supervisor.tasks.into_values().map(Task::stop)).await;
    drop(cgroup);
    cgroup::sweep()?;
    fs::remove_dir_all(dir).at("remove", dir)
}

/// What every task knows.
struct Context {
    folder: Folder,
    record: Record,
}

impl Context {
    /// A command that holds the cluster's lock, and prints to the log of `part`.
    fn command(&self, part: &str, program: impl AsRef<OsStr>) -> Result<Command> {
        let lock = std::io::stdout()
            .as_fd()
            .try_clone_to_owned()
            .at("share", self.folder.lock())?;
        let mut command = process::command(program);
        process::log_to(command.stdin(lock), &self.folder.log(part))?;
        Ok(command)
    }

    /// Records a failure where every handle on the cluster will see it.
    fn report(&self, part: &str, error: &Error) {
        crate::progress::print_line(&error.chain());
        let _ = write(&self.folder.failure(part), error.chain());
    }
}

/// Resolves when a task is to kill its processes and end.
type Stop = oneshot::Receiver<()>;

/// A service or a machine.
struct Task {
    stop: oneshot::Sender<()>,
    done: JoinHandle<()>,
    /// The last byte of a machine's address.
    slot: Option<u8>,
}

impl Task {
    async fn stop(self) {
        drop(self.stop);
        let _ = self.done.await;
    }
}

struct Supervisor {
    context: Arc<Context>,
    tasks: BTreeMap<String, Task>,
    detached: bool,
}

impl Supervisor {
    async fn handle(&mut self, request: Request) -> Result<()> {
        let context = self.context.clone();
        match request {
            Request::Start { name, argv } => self.spawn(name.clone(), None, |stop| {
                service::run(context, name, argv, stop)
            }),
            Request::Kill { name } => self.stop(&name).await,
            Request::Launch { name, user_data } => self.launch(name, user_data),
            Request::Provision { order, user_data } => self.provision(order, user_data),
            Request::Terminate { name } => self.terminate(&name).await,
            Request::Release { id } => self.release(&id),
            Request::Detach => {
                self.detached = true;
                Ok(())
            }
        }
    }

    fn spawn<F>(
        &mut self,
        part: String,
        slot: Option<u8>,
        task: impl FnOnce(Stop) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        if self.tasks.contains_key(&part) {
            return Err(Error::Refused(format!("{part} is already running")));
        }
        let (stop, stopped) = oneshot::channel();
        let (context, name, task) = (self.context.clone(), part.clone(), task(stopped));
        let done = tokio::spawn(async move {
            if let Err(error) = task.await {
                context.report(&name, &error);
            }
        });
        self.tasks.insert(part, Task { stop, done, slot });
        Ok(())
    }

    async fn stop(&mut self, part: &str) -> Result<()> {
        let task = self
            .tasks
            .remove(part)
            .ok_or_else(|| Error::Refused(format!("{part} is not running")))?;
        task.stop().await;
        // What has been taken away is no longer a fault of the cluster.
        let _ = fs::remove_file(self.context.folder.failure(part));
        Ok(())
    }
}
