//! The agent's steps for packages, Kubernetes and the versions that the controller asks for.

use millwright_api::MachineConfig;
use millwright_api::packages::{KubernetesVersion, Versions};
use millwright_api::resolution::{Answer, QuerySubject};
use millwright_controllers::agent::Outcome;
use millwright_host::{Circumstances, Error, Prepared};
use millwright_render::packages::{FOLDER, KUBERNETES, Packages};
use millwright_render::{Effect, Job};

use super::{HostExecutor, Result, failure};

/// A config that does not decode has none here. The host's check refuses it.
pub(crate) fn packages_of(config: &MachineConfig) -> Packages {
    Effect::of(config)
        .ok()
        .and_then(|effect| Packages::of(&effect).ok())
        .unwrap_or_default()
}

/// What the cluster says of an update, besides its config.
#[derive(Clone, Copy, Default)]
pub(crate) struct ClusterFacts {
    pub(crate) is_undo: bool,
    pub(crate) kubeadm_version: Option<KubernetesVersion>,
}

impl HostExecutor {
    /// Those of the config that the disk is on.
    pub(super) fn packages(&self) -> Packages {
        self.current.as_ref().map(packages_of).unwrap_or_default()
    }

    /// Prepares the change of packages, if the update has one. Leaves `from` different from `to` in
    /// just what that takes on this machine, so that its cost follows.
    pub(super) fn prepare_packages(
        &mut self,
        from: &mut Effect,
        to: &Effect,
        facts: ClusterFacts,
    ) -> Result<Prepared> {
        let [before, after] = [&*from, to].map(|effect| Packages::of(effect).unwrap_or_default());
        let is_new = self.current.is_none() || self.host.lacks_packages(&before);
        let only_packages = |effect: &Effect| {
            let paths = effect
                .paths
                .iter()
                .filter(|(path, _)| path.starts_with(FOLDER));
            Effect {
                paths: paths
                    .map(|(path, entry)| (path.clone(), entry.clone()))
                    .collect(),
                ..Effect::default()
            }
        };
        let (mut had, wanted) = (only_packages(from), only_packages(to));
        if is_new || self.host.is_forced() {
            had.paths.retain(|path, _| !wanted.paths.contains_key(path));
        }
        if !millwright_render::disruption(&had, &wanted, &Default::default())
            .jobs
            .iter()
            .any(Job::installs)
        {
            return Ok(Prepared::default());
        }
        let info = &self.refresh_info();
        let circumstances = Circumstances {
            info,
            is_undo: facts.is_undo,
            is_new,
            cluster: facts.kubeadm_version,
        };
        let prepared = self
            .host
            .prepare_packages(&before, &after, &circumstances)?;
        if !prepared.restarts_kubelet && prepared.changes.is_empty() {
            had = wanted;
        } else if prepared.restarts_kubelet && wanted.paths.contains_key(KUBERNETES) {
            had.paths.remove(KUBERNETES);
        }
        from.paths.retain(|path, _| !path.starts_with(FOLDER));
        from.paths.append(&mut had.paths);
        Ok(prepared)
    }

    /// A kernel among the packages is not booted while it is half there, and afterwards only on trial.
    pub(super) fn install(&mut self) -> Result<()> {
        if self.record.verification.is_some()
            && let Err(error) = self.host.hold_kernel()
        {
            super::log(&failure(&error).context("cannot hold the boot loader to this kernel"));
        }
        let result = self.change_packages();
        self.end_trial(false);
        result
    }

    /// An update that is being verified goes forward, and any other is being taken back.
    fn change_packages(&mut self) -> Result<()> {
        let packages = self.packages();
        if self.record.verification.is_some() {
            self.host.install_packages(&packages)?;
            // The units that came with them are enabled only now.
            return self
                .current
                .iter()
                .try_for_each(|config| self.host.repair(config, []).map(drop));
        }
        let (notes, result) = match self.host.restore_packages(&packages) {
            Ok(notes) => (notes, Ok(())),
            Err(error @ Error::PackagesLocked(_)) => return Err(error),
            Err(error) => (
                vec![format!(
                    "the packages could not all be put back: {}",
                    failure(&error)
                )],
                Err(error),
            ),
        };
        for note in notes {
            tracing::warn!("{note}");
            if let Some(failed) = self
                .record
                .failure
                .as_mut()
                .filter(|failed| !failed.reason.contains(&note))
            {
                failed.reason = format!("{}; {note}", failed.reason);
            }
        }
        result
    }

    /// `config` is the one that a query for packages names.
    pub(crate) fn resolve(
        &mut self,
        subject: &QuerySubject,
        config: Option<&MachineConfig>,
    ) -> Outcome {
        let info = self.refresh_info();
        let versions = match subject {
            QuerySubject::Packages(_) => self
                .host
                .resolve_packages(&config.map(packages_of).unwrap_or_default(), &info),
            QuerySubject::SecurityUpdates => self.host.security_updates(&self.packages(), &info),
            QuerySubject::Image(image) => self
                .host
                .image_digest(image)
                .map(|digest| Versions::from([(Answer::DIGEST.into(), digest)])),
        };
        versions.map_or_else(|error| Outcome::Failed(failure(&error)), Outcome::Resolved)
    }
}
