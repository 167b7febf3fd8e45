//! What the agent is told to do, and what it answers.

use std::path::PathBuf;

use millwright_api::packages::Versions;
use millwright_api::resolution::Query;
use millwright_render::Job;

use super::Failure;
use super::digest::Desired;
use super::record::{Cost, Record, Vitals};
use crate::{NodeEdit, Version};

/// One thing for the agent to do. A record is stored in the same commit as the rest of its action.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Patch the Node.
    EditNode(Version, NodeEdit),
    /// Fetch the config, verify it, find out whether the machine can take it, and download its packages.
    Check(Desired),
    /// Prepare the checked config's OS deployment, which changes nothing that runs.
    Stage(String),
    /// Drop the deployment that was prepared.
    Unstage,
    /// Put the checked config on the disk.
    Apply {
        /// Its name.
        config: String,
        /// Whether a reboot is then owed.
        reboot: bool,
        /// The new record.
        record: Box<Record>,
    },
    /// Reboot the machine.
    Reboot,
    /// Count an attempt at the record's first job, do it and, if that works, strike it off.
    Run(Job),
    /// Find out how healthy the node is.
    Probe,
    /// Look up the versions that the controller asks for.
    Resolve(Query),
    /// Store the record.
    Save(Box<Record>),
    /// Store the record, by which the update counts.
    Confirm(Box<Record>),
    /// Unless this deployment is running, make it the next to boot, and owe a reboot.
    RevertOs {
        /// Its ID.
        deployment: String,
        /// The new record.
        record: Box<Record>,
    },
    /// Put the previous config on the disk.
    Restore {
        /// Whether a reboot is then owed.
        reboot: bool,
        /// The new record.
        record: Box<Record>,
    },
    /// Keep copies of drifted paths, and write them again.
    Repair {
        /// The paths.
        paths: Vec<PathBuf>,
        /// Those that have drifted too, and are left alone.
        spared: Vec<PathBuf>,
    },
}

/// How an action went.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// This is how the request for an edit of the Node went.
    Replied(millwright_reconcile::Outcome),
    /// The machine can take the config, at this cost.
    Checked(Cost),
    /// These are the running deployment and the staged one, unless there was nothing to stage.
    Staged(Option<(String, String)>),
    /// These are the versions.
    Resolved(Versions),
    /// This is how the node is.
    Probed(Health),
    /// The step on the machine is made.
    Done,
    /// The drift is repaired, and what was found is in this directory, if anything was.
    Repaired(Option<PathBuf>),
    /// The machine has been told to reboot.
    ShuttingDown,
    /// The machine cannot take the config, for these reasons.
    Refused(Failure),
    /// The step failed, and nothing was changed.
    Failed(Failure),
}

/// One probe of a node whose update is being verified or watched.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    /// Why the cluster does not see the node as Ready, if it does not or cannot be asked. In a
    /// watch it is not asked, and this is why it could not.
    pub unready: Option<Failure>,
    /// Each unit that has failed, and each check that has not passed.
    pub failures: Vec<Failure>,
    /// Whether a unit is still on its way up.
    pub starting: bool,
    /// What is wrong, if no wait can mend it.
    pub fatal: Option<Failure>,
    /// Whether the route to the API server has gone.
    pub is_offline: bool,
    /// What works.
    pub vitals: Vitals,
}

impl Health {
    pub(super) fn is_healthy(&self) -> bool {
        self.unready.is_none() && self.failures.is_empty() && self.fatal.is_none()
    }

    pub(super) fn summary(&self) -> Failure {
        Failure::all(self.unready.iter().chain(&self.failures))
    }
}
