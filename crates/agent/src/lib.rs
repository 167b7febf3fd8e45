//! The node agent's loop: watch one Node, plan, take one step.
//!
//! It needs the cluster only to learn what to do next. An interrupted update is made whole, and a
//! reboot that is owed is made, from the disk alone.

mod machine;
mod reporter;
mod session;

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use millwright_control::client::{Connection, woken};
use millwright_plan::agent::{self, Action, Outcome, Plan, Snapshot};

use self::machine::Machine;
use self::session::Session;

const RECONNECT_DELAY: Duration = Duration::from_secs(1);

/// How the agent finds its machine and its cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The machine's root directory.
    pub root: PathBuf,
    /// The kubelet's credentials.
    pub connection: Connection,
    /// The Node's name, if it is not the one in the credentials.
    pub node_name: Option<String>,
    /// A program that reboots the machine, in the place of systemd.
    pub reboot_command: Option<PathBuf>,
}

impl Options {
    /// The options for the machine at this root.
    pub fn new(root: PathBuf, connection: Connection) -> Self {
        Self {
            root,
            connection,
            node_name: None,
            reboot_command: None,
        }
    }
}

/// Keeps the machine on the config that its Node is told to run. It may be dropped or killed at
/// any moment, and returns only if the machine's own state cannot be read.
pub async fn run(options: Options) -> Result<Infallible, millwright_host::Error> {
    let machine = Machine::open(&options)?;
    let mut agent = Agent {
        snapshot: Snapshot::new(machine.observe()?),
        machine,
        complaint: None,
    };
    loop {
        // Credentials are read anew for each session, because the kubelet rotates them.
        let Err(trouble) = agent.serve(&options).await;
        agent.complain(format!("waiting for the cluster: {trouble}"));
        if let Plan {
            action: Some(action @ Action::Reboot),
            ..
        } = agent.plan()
        {
            let outcome = agent.machine.reboot();
            agent.record(&action, outcome);
        }
        tokio::time::sleep(RECONNECT_DELAY).await;
    }
}

struct Agent {
    machine: Machine,
    snapshot: Snapshot,
    /// What was last logged as wrong, so that a retry is not logged again.
    complaint: Option<String>,
}

impl Agent {
    /// Works until the session breaks, and returns why it did.
    async fn serve(&mut self, options: &Options) -> Result<Infallible, String> {
        let mut session = Session::open(options).await?;
        loop {
            while let Some(news) = session.next().now_or_never() {
                self.snapshot.observe(news?);
            }
            let plan = self.plan();
            let retry = session.reporter.report(plan.report).await;
            if let Some(action) = plan.action.filter(|_| session.listed) {
                let outcome = self.take(&action, &session).await;
                self.record(&action, outcome);
                continue;
            }
            if session.listed && self.snapshot.node().is_none() {
                self.complain(format!(
                    "waiting for the kubelet to register node {}",
                    session.node_name
                ));
            }
            let wake = plan.wake.into_iter().chain(retry).min();
            tokio::select! {
                news = session.next() => self.snapshot.observe(news?),
                () = woken(wake) => {}
            }
        }
    }

    fn plan(&self) -> Plan {
        agent::plan(&self.snapshot, Timestamp::now())
    }

    async fn take(&mut self, action: &Action, session: &Session) -> Outcome {
        match action {
            Action::EditNode(node, edit) => session.edit_node(node, edit).await,
            Action::Check(name) => match session.fetch(name).await {
                Ok(config) => self.machine.check(config),
                Err(error) => Outcome::Failed(error),
            },
            Action::Apply { config, reboot } => self.machine.apply(config, *reboot),
            Action::Reboot => self.machine.reboot(),
        }
    }

    fn record(&mut self, action: &Action, outcome: Outcome) {
        match &outcome {
            Outcome::Failed(error) | Outcome::Refused(error) => self.complain(error.clone()),
            Outcome::Stored(_) | Outcome::Stale => {}
            _ => self.complaint = None,
        }
        self.snapshot.record(action, outcome, Timestamp::now());
    }

    fn complain(&mut self, complaint: String) {
        if self.complaint.as_ref() != Some(&complaint) {
            tracing::warn!("{complaint}");
            self.complaint = Some(complaint);
        }
    }
}
