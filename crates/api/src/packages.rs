//! What a NodeConfig says of packages, their repositories and Kubernetes itself.
//!
//! All of it becomes arguments of the node's own tools, so no value may pass for an option.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::stored::is_default;
use crate::validation::FieldError;

/// By a package's name, its version.
pub type Versions = BTreeMap<String, String>;

/// A package of apt or dnf.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Package {
    /// Its own name, and not one that it only provides.
    pub name: String,
    /// Its version, with or without the epoch and the revision. The default is the one that a node has, or else the newest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The default is Present. IfInstalled sets the version, and installs nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: PackageState,
}

/// Whether a node is to have a package.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum PackageState {
    #[default]
    Present,
    Absent,
    IfInstalled,
}

/// A signed repository, which millwright uses beside the node's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repository {
    /// A name of your choice.
    pub name: String,
    /// Which nodes use it.
    #[serde(rename = "type")]
    pub type_: PackageManager,
    /// Its address, with no password.
    pub url: String,
    /// For apt, its suite. The default is ./, for a flat repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suite: Option<String>,
    /// For apt, the suite's components.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<String>,
    /// The OpenPGP public key that signs it, in ASCII armour.
    pub key: String,
}

/// The package managers that millwright drives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum PackageManager {
    Apt,
    Dnf,
}

/// The Kubernetes that nodes of a kubeadm cluster are to run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kubernetes {
    /// Such as 1.34.3.
    pub version: String,
    /// Where to download that version's kubeadm and kubelet. Without these, they come from the packages of their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub programs: Vec<Program>,
    /// The folder on the nodes for kubeadm's --patches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patches: Option<String>,
    /// The checks for kubeadm's --ignore-preflight-errors.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore_preflight_errors: Vec<String>,
}

/// One program of Kubernetes, for one architecture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Program {
    /// kubeadm, kubelet or kubectl.
    pub name: String,
    /// Such as amd64 or arm64.
    pub architecture: String,
    /// Its address, with no password.
    pub url: String,
    /// Its SHA-256, in hex.
    pub sha256: String,
}

/// A release of Kubernetes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KubernetesVersion {
    /// The 34 of 1.34.3.
    pub minor: u16,
    /// Its 3.
    pub patch: u16,
}

impl KubernetesVersion {
    /// Reads `1.34.3`, with or without a `v` and a suffix.
    pub fn parse(text: &str) -> Option<Self> {
        let release = text.trim_start_matches('v').split(['-', '+']).next()?;
        let (minor, patch) = release.strip_prefix("1.")?.split_once('.')?;
        Some(Self {
            minor: minor.parse().ok()?,
            patch: patch.parse().ok()?,
        })
    }

    /// Why a control plane cannot go from this version to another, if it cannot:
    /// <https://kubernetes.io/releases/version-skew-policy/#supported-component-upgrade-order>.
    pub fn refusal(self, to: Self) -> Option<String> {
        match i32::from(to.minor) - i32::from(self.minor) {
            _ if to < self => Some(format!(
                "the control plane runs {self}, and kubeadm cannot take it back to {to}"
            )),
            2.. => Some(format!(
                "the control plane runs {self}, and {to} would skip a minor version; go to 1.{} first",
                self.minor + 1
            )),
            _ => None,
        }
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}.{}", self.minor, self.patch)
    }
}

fn is_word(text: &str, marks: &str) -> bool {
    text.len() <= 200
        && text.starts_with(|char: char| char.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|char| char.is_ascii_alphanumeric() || marks.contains(char))
}

/// To apt, a `-` at the end asks for a removal. To both tools, those suffixes name a file.
pub fn is_package_name(name: &str) -> bool {
    is_word(name, "+-._:") && !["-", ".deb", ".rpm"].iter().any(|end| name.ends_with(end))
}

/// Whether this can be a package's version.
pub fn is_package_version(version: &str) -> bool {
    is_word(version, "+-._:~^")
        && !["-", ".deb", ".rpm"]
            .iter()
            .any(|end| version.ends_with(end))
}

/// Whether a version is the declared one, which may lack the epoch and the revision.
pub fn is_version(version: &str, declared: &str) -> bool {
    let bare = version.split_once(':').map_or(version, |parts| parts.1);
    let mut rests = [version, bare]
        .into_iter()
        .filter_map(|text| text.strip_prefix(declared));
    rests.any(|rest| rest.is_empty() || rest.starts_with('-'))
}

pub(crate) fn require(holds: bool, field: &str, message: &str) -> Result<(), FieldError> {
    holds
        .then_some(())
        .ok_or_else(|| FieldError::invalid(field, message))
}

pub(crate) fn check_url(url: &str, field: &str) -> Result<(), FieldError> {
    let rest = ["http://", "https://"]
        .iter()
        .find_map(|scheme| url.strip_prefix(scheme));
    let is_plain = |char: char| char.is_ascii_alphanumeric() || "-._~:/%+=$[]".contains(char);
    let is_valid = rest
        .is_some_and(|rest| !rest.is_empty() && rest.len() < 2000 && rest.chars().all(is_plain));
    require(
        is_valid,
        field,
        "must be an http or https URL with no user, password, query or space",
    )
}

impl Package {
    /// The first field that is wrong.
    pub fn validate(&self) -> Result<(), FieldError> {
        require(
            is_package_name(&self.name),
            "name",
            "is not the name of a package",
        )?;
        let (is_fitting, why) = match self.state {
            PackageState::Absent => (self.version.is_none(), "does not go with the state Absent"),
            PackageState::IfInstalled => (
                self.version.is_some(),
                "is needed with the state IfInstalled",
            ),
            PackageState::Present => (true, ""),
        };
        require(is_fitting, "version", why)?;
        require(
            self.version.as_deref().is_none_or(is_package_version),
            "version",
            "is not a version",
        )
    }
}

/// What follows its name.
impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.state, &self.version) {
            (PackageState::Absent, _) => f.write_str("absent"),
            (_, None) => f.write_str("present"),
            (PackageState::Present, Some(version)) => f.write_str(version),
            (PackageState::IfInstalled, Some(version)) => write!(f, "{version}, if installed"),
        }
    }
}

impl Repository {
    /// The first field that is wrong.
    pub fn validate(&self) -> Result<(), FieldError> {
        require(
            is_word(&self.name, "-_"),
            "name",
            "may have only letters, digits, - and _",
        )?;
        check_url(&self.url, "url")?;
        let is_apt = self.type_ == PackageManager::Apt;
        let is_suite =
            |suite: &str| is_apt && (is_word(suite, "-._/") || ["/", "./"].contains(&suite));
        require(
            self.suite.as_deref().is_none_or(is_suite),
            "suite",
            "must be the name of an apt suite",
        )?;
        let is_flat = self.suite.as_ref().is_none_or(|suite| suite.ends_with('/'));
        require(
            is_flat == self.components.is_empty(),
            "components",
            "are needed with a suite, and only with one",
        )?;
        require(
            self.components.iter().all(|name| is_word(name, "-._/")),
            "components",
            "must be names such as main",
        )?;
        let is_public = self
            .key
            .trim_start()
            .starts_with("-----BEGIN PGP PUBLIC KEY BLOCK-----")
            && !self.key.contains("PRIVATE KEY");
        require(
            is_public,
            "key",
            "must be a public key, as `gpg --export --armor` prints it",
        )
    }
}

impl Kubernetes {
    /// The programs, in the order in which they are replaced. A node need not have the last.
    pub const PROGRAMS: [&str; 3] = ["kubeadm", "kubelet", "kubectl"];

    /// Its version, if that is a whole release's.
    pub fn release(&self) -> Option<KubernetesVersion> {
        KubernetesVersion::parse(&self.version).filter(|_| !self.version.contains(['-', '+']))
    }

    /// The first field that is wrong.
    pub fn validate(&self) -> Result<(), FieldError> {
        require(
            self.release().is_some(),
            "version",
            "must be a release such as 1.34.3",
        )?;
        for (index, program) in self.programs.iter().enumerate() {
            let field = |name| format!("programs[{index}].{name}");
            require(
                Self::PROGRAMS.contains(&&*program.name),
                &field("name"),
                "must be kubeadm, kubelet or kubectl",
            )?;
            check_url(&program.url, &field("url"))?;
            require(
                is_sha256(&program.sha256),
                &field("sha256"),
                "must be 64 hex digits in lower case",
            )?;
            let count = |name: &str| {
                let all = self.programs.iter();
                all.filter(|other| other.name == name && other.architecture == program.architecture)
                    .count()
            };
            let is_whole = count("kubeadm") == 1 && count("kubelet") == 1 && count("kubectl") <= 1;
            require(
                is_whole,
                &field("architecture"),
                "needs one kubeadm and one kubelet",
            )?;
        }
        let is_absolute = |path: &String| path.starts_with('/') && !path.contains(char::is_control);
        require(
            self.patches.iter().all(is_absolute),
            "patches",
            "must be an absolute path",
        )?;
        let are_names = self
            .ignore_preflight_errors
            .iter()
            .all(|name| is_word(name, "-._"));
        require(
            are_names,
            "ignorePreflightErrors",
            "must be the names of kubeadm's checks",
        )
    }
}

/// Whether this is a SHA-256 in hex.
pub fn is_sha256(text: &str) -> bool {
    text.len() == 64
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_passes_for_an_option_a_file_a_pattern_or_a_second_word() {
        for text in [
            "", "-y", "a b", "a;b", "$(a)", "a*", "?a", "./a", "a.deb", "a.rpm", "a-", "a=1",
            "a/b", "a\n", "a'",
        ] {
            assert!(
                !is_package_name(text) && !is_package_version(text),
                "{text}"
            );
        }
        assert!(is_package_name("libstdc++6") && is_package_version("1:2.3~rc1+dfsg-1.el9_4"));
    }

    #[test]
    fn a_declared_version_may_lack_the_epoch_and_the_revision() {
        for declared in ["1:1.34.3-1.1", "1.34.3-1.1", "1:1.34.3", "1.34.3"] {
            assert!(is_version("1:1.34.3-1.1", declared), "{declared}");
        }
        for declared in ["1.34", "1.34.3-1", "2:1.34.3", "1"] {
            assert!(!is_version("1:1.34.3-1.1", declared), "{declared}");
        }
    }
}
