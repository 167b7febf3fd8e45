//! Unit names, as `systemd.unit(5)` defines them. A checked name is safe as a file name.

use crate::error::{Result, refuse};

const TYPES: [&str; 11] = [
    "automount",
    "device",
    "mount",
    "path",
    "scope",
    "service",
    "slice",
    "socket",
    "swap",
    "target",
    "timer",
];

/// `prefix@instance.kind`. A template has an empty instance, and a plain unit none.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    pub(super) prefix: &'a str,
    pub(super) instance: Option<&'a str>,
    pub(super) kind: &'a str,
}

impl<'a> Name<'a> {
    pub(super) fn of(name: &'a str) -> Self {
        let (stem, kind) = name.rsplit_once('.').unwrap_or((name, ""));
        let (prefix, instance) = stem
            .split_once('@')
            .map_or((stem, None), |it| (it.0, Some(it.1)));
        Self {
            prefix,
            instance,
            kind,
        }
    }

    pub(super) fn is_template(self) -> bool {
        self.instance == Some("")
    }

    /// The template of which this is an instance.
    pub(super) fn template(self) -> Option<String> {
        self.instance
            .filter(|it| !it.is_empty())
            .map(|_| self.with_instance(""))
    }

    pub(super) fn with_instance(self, instance: &str) -> String {
        format!("{}@{instance}.{}", self.prefix, self.kind)
    }

    /// Fills in the specifiers that come from the name. Any other stays, and fails `check`.
    pub(super) fn expand(self, text: &str) -> String {
        let stem = self
            .instance
            .map_or_else(|| self.prefix.into(), |it| format!("{}@{it}", self.prefix));
        text.replace("%n", &format!("{stem}.{}", self.kind))
            .replace("%N", &stem)
            .replace("%p", self.prefix)
            .replace("%i", self.instance.unwrap_or_default())
            .replace("%j", self.prefix.rsplit('-').next().unwrap_or_default())
    }
}

pub(super) fn check(name: &str) -> Result<()> {
    let parts = Name::of(name);
    let is_plain = name
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || ":-_.\\@".contains(it));
    if is_plain && !parts.prefix.is_empty() && TYPES.contains(&parts.kind) {
        return Ok(());
    }
    refuse(format!("{name:?} is not the name of a unit"))
}
