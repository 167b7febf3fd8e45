//! What is wrong with an input. A problem names its object and field, and never quotes a secret.

use std::fmt;

use millwright_api::kinds::Kind;
use millwright_api::text::printable;
use millwright_api::validation::FieldError;
use millwright_api::{ControllerConfig, config};

use crate::Location;

/// Which object is meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectName {
    /// Its kind.
    pub kind: Kind,
    /// Its namespace, if it has one.
    pub namespace: Option<&'static str>,
    /// Its name.
    pub name: String,
}

impl ObjectName {
    /// A cluster-scoped object.
    pub fn new(kind: Kind, name: &str) -> Self {
        Self {
            kind,
            namespace: None,
            name: name.into(),
        }
    }

    /// The one object that counts, of a kind in `config.openshift.io`.
    pub(crate) fn setting(kind: Kind) -> Self {
        Self::new(kind, config::NAME)
    }

    pub(crate) fn controller_config() -> Self {
        Self::new(Kind::ControllerConfig, ControllerConfig::NAME)
    }

    /// An object of any namespace, which is part of the name.
    pub fn of<K: millwright_api::kinds::Registered>(object: &K) -> Self {
        let parts = [&object.meta().namespace, &object.meta().name];
        let parts = parts
            .into_iter()
            .skip(usize::from(!K::KIND.is_namespaced()))
            .flatten();
        Self::new(
            K::KIND,
            &Vec::from_iter(parts.map(String::as_str)).join("/"),
        )
    }

    /// A Secret or a ConfigMap.
    pub fn at(kind: Kind, location: Location) -> Self {
        Self {
            namespace: Some(location.namespace),
            ..Self::new(kind, location.name)
        }
    }

    /// A problem in a field of this object.
    pub fn problem(
        &self,
        field: impl Into<String>,
        code: &'static str,
        message: impl Into<String>,
    ) -> Problem {
        Problem {
            object: self.clone(),
            error: FieldError::new(code, field, message),
        }
    }
}

/// Such as `Proxy cluster` or `Secret openshift-config/pull-secret`.
impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let folder = self
            .namespace
            .as_ref()
            .map_or(String::new(), |namespace| format!("{namespace}/"));
        f.write_str(&printable(&format!("{} {folder}{}", self.kind, self.name)))
    }
}

/// An error or a warning, with the object that has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The object.
    pub object: ObjectName,
    /// What is wrong. Its field is empty if that is the object as a whole.
    pub error: FieldError,
}

impl std::error::Error for Problem {}

impl Problem {
    /// Whether it concerns one namespace alone, and so holds up nothing of the cluster's.
    pub fn is_of_a_namespace(&self) -> bool {
        self.object.kind == Kind::ImagePolicy
    }

    /// The code of what would not be wrong if there were an Infrastructure.
    pub const NO_BASE: &str = "no-base-config";
    /// The code of a cluster that does not say where its DNS service is.
    pub const NO_NETWORK: &str = "no-network";
    /// The code of an object that reaches no pool.
    pub const NO_POOL: &str = "no-pool";
    /// The code of a NodeConfig whose Secret is absent.
    pub const NO_SECRET: &str = "no-secret";
    /// The code of one whose ConfigMap is.
    pub const NO_CONFIG_MAP: &str = "no-config-map";
    /// The code of a key or an object that is named, and absent.
    pub const MISSING: &str = "missing";
    /// The code of a release's template that cannot be rendered.
    pub const TEMPLATE: &str = millwright_templates::INVALID;
    /// The code of what keeps a release's configs from being generated.
    pub const RELEASE: &str = "release";
    /// The code of the warning that another object's value wins.
    pub const OVERRIDDEN: &str = "overridden";
    /// The code of the warning that a stored config is as an earlier release generated it.
    pub const OUTDATED: &str = "outdated-config";
    /// The code of the warning that another controller's config stands in the place of ours.
    pub const SUPERSEDED: &str = "superseded";
}

/// One line that is safe to print.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.error.field {
            "" => write!(f, "{} {}", self.object, printable(&self.error.message)),
            _ => write!(f, "{}: {}", self.object, printable(&self.error.to_string())),
        }
    }
}
