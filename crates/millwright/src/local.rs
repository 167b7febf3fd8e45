//! `millwright local`: a cluster on this machine. An interrupted start leaves nothing behind.

use std::ffi::OsString;
use std::io::{Write, stdout};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use millwright_daemons::provider::run_controller;
use millwright_local::{Cluster, Error, MACHINE_NAMESPACE, Nodes, Options};
use millwright_runtime::client::Connection;
use millwright_runtime::connection;
use millwright_runtime::daemon::until_stopped;
use millwright_runtime::fence::Fence;
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    folder: DirArg,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Start a cluster, and leave it running
    Up {
        /// How many workers to boot
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(..=240))]
        nodes: u8,
        /// Have kubeadm make the cluster, and then run `millwright install` on it
        #[arg(long, conflicts_with = "light")]
        kubeadm: bool,
        /// How many control plane nodes kubeadm sets up [default: 1]
        #[arg(long, value_name = "N", requires = "kubeadm", value_parser = clap::value_parser!(u8).range(1..=7))]
        control_planes: Option<u8>,
        #[command(flatten)]
        setup: Setup,
    },
    /// Stop the cluster and remove all of it, also after a crash
    Down,
    /// Print the path of the cluster's kubeconfig
    Kubeconfig,
    /// Open a shell on a node, or run a command there
    Shell {
        /// The node, such as worker-0
        node: String,
        /// The command to run in place of a shell
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Own the cluster's processes; `up` starts this
    #[command(hide = true)]
    Supervise,
    /// Launch and delete the cluster's Machines; the supervisor starts this
    #[command(hide = true)]
    Provide(connection::Args),
}

/// Which cluster is meant.
#[derive(clap::Args)]
pub(crate) struct DirArg {
    /// The cluster's folder [default: ~/.local/state/millwright/local]
    #[arg(long, global = true, env = "MILLWRIGHT_LOCAL_DIR")]
    pub(crate) dir: Option<PathBuf>,
}

impl DirArg {
    pub(crate) fn resolve(&self) -> Result<PathBuf, Error> {
        self.dir
            .clone()
            .map_or_else(millwright_local::default_dir, Ok)
    }
}

/// How a new cluster is made.
#[derive(clap::Args)]
pub(crate) struct Setup {
    /// Use a folder for each node, even where containers can run
    #[arg(long)]
    light: bool,
    /// Install missing system packages without asking
    #[arg(long, short)]
    yes: bool,
}

impl Setup {
    /// Starts a cluster with real nodes or, after saying why, with light ones.
    pub(crate) async fn start(
        &self,
        dir: Option<PathBuf>,
        nodes: usize,
        kubeadm: Option<u8>,
    ) -> anyhow::Result<Cluster> {
        let binary = std::env::current_exe().context("cannot find this program's own file")?;
        let light = Options {
            dir,
            progress: true,
            ask: !self.yes,
            machine_set: true,
            kubeadm,
            ..Options::new(binary, Nodes::Light(nodes))
        };
        if !self.light {
            match Cluster::start(Options {
                nodes: Nodes::Real(nodes),
                ..light.clone()
            })
            .await
            {
                Err(why @ Error::NoContainers(_)) if kubeadm.is_none() => eprintln!(
                    "Using light nodes, because {why}.\n\
                     Each is the real agent on a folder, with a stand-in for the kubelet."
                ),
                outcome => return Ok(outcome?),
            }
        }
        Ok(Cluster::start(light).await?)
    }
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let dir = args.folder.resolve()?;
    match args.command {
        Command::Up {
            nodes,
            kubeadm,
            control_planes,
            setup,
        } => {
            let kubeadm = kubeadm.then(|| control_planes.unwrap_or(1));
            let mut cluster = interruptible(setup.start(Some(dir), nodes.into(), kubeadm)).await?;
            keep(&mut cluster).await?;
        }
        Command::Down if millwright_local::down(&dir)? => eprintln!("The local cluster is gone."),
        Command::Down => eprintln!("There is no local cluster in {}.", dir.display()),
        Command::Kubeconfig => writeln!(
            stdout(),
            "{}",
            Cluster::open(&dir).await?.kubeconfig().display()
        )?,
        Command::Shell { node, command } => shell(&Cluster::open(&dir).await?, &node, &command)?,
        Command::Supervise => millwright_local::supervise(&dir).await?,
        Command::Provide(connection) => until_stopped(provide(&dir, connection.into())).await?,
    }
    Ok(())
}

async fn provide(dir: &Path, connection: Connection) -> anyhow::Result<()> {
    let provider = Cluster::open(dir).await?.provider();
    match run_controller(
        connection.connect().await?,
        provider,
        Fence::default(),
        Default::default(),
    )
    .await {}
}

/// Runs `work` unless Ctrl-C or SIGTERM comes first. That drops it, and any cluster that it holds.
pub(crate) async fn interruptible<T>(
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        // Ctrl-C also ends the programs that `work` is running, which is no failure of theirs.
        biased;
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
        outcome = work => outcome,
    }
}

/// Leaves the cluster running, and says how to use it.
pub(crate) async fn keep(cluster: &mut Cluster) -> anyhow::Result<()> {
    cluster.detach().await?;
    let mut out = stdout().lock();
    writeln!(out, "\nThe cluster is running. To use it:\n")?;
    writeln!(out, "  export KUBECONFIG={}", quoted(&cluster.kubeconfig()))?;
    writeln!(
        out,
        "  export PATH={}:\"$PATH\"",
        quoted(&cluster.dir().join("bin"))
    )?;
    if millwright_local::default_dir().ok().as_deref() != Some(cluster.dir()) {
        writeln!(
            out,
            "  export MILLWRIGHT_LOCAL_DIR={}",
            quoted(cluster.dir())
        )?;
    }
    writeln!(out, "  kubectl get nodes,machineconfigpools")?;
    writeln!(
        out,
        "  kubectl get machinesets,machines -n {MACHINE_NAMESPACE}"
    )?;
    if let Some(node) = cluster.nodes().first() {
        writeln!(out, "  millwright local shell {}", node.name())?;
    }
    Ok(writeln!(out, "  millwright local down")?)
}

/// A path as one word for a shell.
fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}

/// Becomes the shell or the command, so that its terminal and exit code are its own.
fn shell(cluster: &Cluster, name: &str, command: &[OsString]) -> anyhow::Result<()> {
    let node = cluster.node(name);
    let program = command.first().cloned().unwrap_or_else(|| "bash".into());
    let mut process = node.command(&program)?;
    if !cluster.has_real_nodes() {
        eprintln!(
            "{name} is a light node: this runs on your own machine, in {}",
            node.root()?.display()
        );
    }
    let error = process.args(command.iter().skip(1)).exec();
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}
