//! Managed paths that differ from their config.

use std::collections::BTreeSet;
use std::path::PathBuf;

use millwright_api::MachineConfig;
use millwright_api::paths::{KUBELET_CA, NO_REPAIR};
use millwright_render::reserved::FORCE_FILE;

use crate::Host;
use crate::change::Change;
use crate::error::Result;
use crate::overlay::Overlay;
use crate::update::Options;

/// These are kept current outside of any config.
const EXEMPT: [&str; 3] = [
    KUBELET_CA,
    "/etc/kubernetes/static-pod-resources/configmaps/cloud-config/ca-bundle.pem",
    "/etc/mco/internal-registry-pull-secret.json",
];

impl Host {
    /// Whether millwright has yet to apply a config here, and so knows of no managed path.
    pub fn is_foreign(&self) -> Result<bool> {
        Ok(self.stored()?.ledger.is_none())
    }

    /// Writes the state files that are damaged or missing, and no managed path.
    pub fn repair_state(&self, config: &MachineConfig) -> Result<()> {
        let stored = self.stored()?;
        if stored.holds(config) && stored.ledger.is_some() {
            return Ok(());
        }
        self.repair(
            config,
            self.drift(config)?.into_iter().map(|change| change.path),
        )?;
        for damage in stored.damage {
            tracing::warn!("{damage}; the state files have been written again");
        }
        Ok(())
    }

    /// Every path at which a change may be drift, and those of the files that steer the agent.
    pub fn watched(&self) -> Result<BTreeSet<PathBuf>> {
        let ledger = self.stored()?.ledger.unwrap_or_default();
        let shadow = (!ledger.passwords.is_empty()).then(|| "/etc/shadow".into());
        let keys = ledger.keys.into_values().map(|added| added.file);
        let paths = ledger
            .paths
            .into_keys()
            .chain(keys)
            .chain(shadow)
            .chain(ledger.edited.into_keys());
        Ok(paths.chain([FORCE_FILE.into(), NO_REPAIR.into()]).collect())
    }

    /// How the disk differs from the config that it is on. Writes nothing.
    pub fn drift(&self, config: &MachineConfig) -> Result<Vec<Change>> {
        Ok(self.plan(config, &self.sparing([])?)?.changes)
    }

    /// Writes what has drifted again, except at the `spared` paths.
    pub fn repair(
        &self,
        config: &MachineConfig,
        spared: impl IntoIterator<Item = PathBuf>,
    ) -> Result<Vec<Change>> {
        self.converge(config, false, self.sparing(spared)?)
    }

    fn sparing(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<Options> {
        let overlay = Overlay::new(&self.disk);
        let exempt = EXEMPT.iter().filter_map(|name| overlay.locate(name).ok());
        Ok(Options {
            spared: paths.into_iter().chain(exempt).collect(),
            ..Options::without_os()
        })
    }

    /// Whether an administrator has stopped repairs on this machine.
    pub fn forbids_repair(&self) -> bool {
        self.has(NO_REPAIR)
    }

    /// Whether the force file is there.
    pub fn is_forced(&self) -> bool {
        self.has(FORCE_FILE)
    }

    /// Removes the force file.
    pub fn clear_force(&self) -> Result<()> {
        self.disk
            .remove(&Overlay::new(&self.disk).locate(FORCE_FILE)?)
    }
}
