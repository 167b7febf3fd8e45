//! Packages and the version of Kubernetes, which a config holds as the files of one folder.
//!
//! The files say what is wanted. Each agent works out with its own tools what that changes on its
//! machine, and a machine on which it changes nothing is not drained.

use std::collections::BTreeMap;

use millwright_api::packages::{
    Kubernetes, KubernetesVersion, Package, PackageState, Repository, Versions, is_package_name,
    is_package_version,
};
use millwright_api::resolution::PlatformVersions;
use millwright_api::stored;
use millwright_api::validation::FieldError;
use serde::de::DeserializeOwned;

use crate::disruption::Action::{self, Drain, Run};
use crate::node_settings::files;
use crate::refusal::{Reason, Refusal};
use crate::{Effect, Job, Subject};

/// Holds all of the following.
pub const FOLDER: &str = "/etc/millwright/packages/";
/// With its name after it, a [`Package`].
pub const DECLARED: &str = "/etc/millwright/packages/declared/";
/// With its name after it, a [`Repository`].
pub const REPOSITORIES: &str = "/etc/millwright/packages/repositories/";
/// The [`Kubernetes`].
pub const KUBERNETES: &str = "/etc/millwright/packages/kubernetes";
/// With a platform after it, the [`Versions`] that the declared packages have been resolved to.
pub const VERSIONS: &str = "/etc/millwright/packages/versions/";
/// With a platform after it, the [`Versions`] of the security updates.
pub const UPDATES: &str = "/etc/millwright/packages/security-updates/";

/// All that a config says of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Packages {
    /// By name. It has Kubernetes' own, if they come from packages.
    pub declared: BTreeMap<String, Package>,
    /// The repositories.
    pub repositories: Vec<Repository>,
    /// The version of Kubernetes.
    pub kubernetes: Option<Kubernetes>,
    /// What the declared ones have been resolved to.
    pub versions: PlatformVersions,
    /// The security updates.
    pub updates: PlatformVersions,
    /// The digest of all but the last two.
    pub declared_digest: String,
    /// The digest of all. Both are empty if there is nothing.
    pub digest: String,
}

fn read<T: DeserializeOwned>(
    effect: &Effect,
    prefix: &str,
    validate: fn(&T) -> Result<(), FieldError>,
) -> Result<BTreeMap<String, T>, Refusal> {
    let decode = |(name, bytes): (&str, &[u8])| {
        let refusal = |why| Refusal {
            subject: Subject::Path(format!("{prefix}{name}")),
            reason: Reason::Packages(why),
        };
        let value = stored::decode(&String::from_utf8_lossy(bytes))
            .map_err(|_| refusal("it does not decode".into()))?;
        validate(&value).map_err(|error| refusal(format!("{} {}", error.field, error.message)))?;
        Ok((name.into(), value))
    };
    files(effect, prefix).into_iter().map(decode).collect()
}

/// Fails unless each is fit to be a tool's argument.
pub fn check_versions(versions: &Versions) -> Result<(), FieldError> {
    let are_plain = versions
        .iter()
        .all(|(name, version)| is_package_name(name) && is_package_version(version));
    are_plain
        .then_some(())
        .ok_or_else(|| FieldError::invalid("a name or a version", "is not valid"))
}

fn digest(effect: &Effect, prefixes: &[&str]) -> String {
    let paths = effect
        .paths
        .iter()
        .filter(|(path, _)| prefixes.iter().any(|prefix| path.starts_with(prefix)));
    let paths = BTreeMap::from_iter(paths.map(|(path, entry)| (path.clone(), entry.clone())));
    match paths.is_empty() {
        true => String::new(),
        false => Effect {
            paths,
            ..Effect::default()
        }
        .digest(),
    }
}

impl Packages {
    /// Fails for a file that no NodeConfig could have made.
    pub fn of(effect: &Effect) -> Result<Self, Refusal> {
        let kubernetes = read(effect, KUBERNETES, Kubernetes::validate)?.remove("");
        let mut declared = read(effect, DECLARED, Package::validate)?
            .into_values()
            .map(|package| (package.name.clone(), package))
            .collect::<BTreeMap<_, _>>();
        if let Some(version) = kubernetes
            .as_ref()
            .filter(|wanted| wanted.programs.is_empty())
            .and_then(Kubernetes::release)
        {
            let states = [
                PackageState::Present,
                PackageState::Present,
                PackageState::IfInstalled,
            ];
            for (name, state) in Kubernetes::PROGRAMS.into_iter().zip(states) {
                let version = Some(version.to_string());
                declared.insert(
                    name.into(),
                    Package {
                        name: name.into(),
                        version,
                        state,
                    },
                );
            }
        }
        Ok(Self {
            declared,
            repositories: read(effect, REPOSITORIES, Repository::validate)?
                .into_values()
                .collect(),
            kubernetes,
            versions: read(effect, VERSIONS, check_versions)?,
            updates: read(effect, UPDATES, check_versions)?,
            declared_digest: digest(effect, &[DECLARED, REPOSITORIES, KUBERNETES]),
            digest: digest(effect, &[FOLDER]),
        })
    }

    /// Whether a machine may have to change for them.
    pub fn ask_for_anything(&self) -> bool {
        !self.declared.is_empty() || !self.updates.is_empty() || self.kubernetes.is_some()
    }

    /// The version of Kubernetes, if one is declared.
    pub fn release(&self) -> Option<KubernetesVersion> {
        self.kubernetes.as_ref()?.release()
    }
}

/// `None` for a path outside of the folder.
pub(crate) fn actions(path: &str) -> Option<Vec<Action>> {
    Some(match path {
        KUBERNETES => vec![Drain, Run(Job::UpgradeKubernetes), Run(Job::RestartKubelet)],
        _ if path.starts_with(REPOSITORIES) => vec![Action::None],
        _ if path.starts_with(FOLDER) => vec![Drain, Run(Job::InstallPackages)],
        _ => return None,
    })
}

/// One of these files as people would read it, if there is a better way than as it is.
pub fn describe(path: &str, contents: &[u8]) -> Option<String> {
    let text = str::from_utf8(contents).ok()?;
    if path.starts_with(DECLARED) {
        return Some(format!("{}\n", stored::decode::<Package>(text).ok()?));
    }
    let versions = stored::decode::<Versions>(text)
        .ok()
        .filter(|_| path.starts_with(VERSIONS) || path.starts_with(UPDATES))?;
    Some(
        versions
            .iter()
            .map(|(name, version)| format!("{name} {version}\n"))
            .collect(),
    )
}

/// The versions that one config has and an earlier one lacks, each with its name.
pub(crate) fn new_versions(from: &Effect, to: &Effect) -> Vec<String> {
    let [before, after] = [from, to].map(|effect| {
        let packages = Packages::of(effect).unwrap_or_default();
        let all = packages
            .versions
            .values()
            .chain(packages.updates.values())
            .flatten();
        let all = std::collections::BTreeSet::from_iter(
            all.map(|(name, version)| format!("{name} {version}")),
        );
        let image = effect
            .os
            .image
            .iter()
            .map(|image| format!("osImageURL {image}"));
        Vec::from_iter(
            image
                .chain(
                    packages
                        .release()
                        .map(|version| format!("Kubernetes {version}")),
                )
                .chain(all),
        )
    });
    after
        .into_iter()
        .filter(|version| !before.contains(version))
        .collect()
}
