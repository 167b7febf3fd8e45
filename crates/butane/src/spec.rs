//! The variants and versions: <https://coreos.github.io/butane/specs/>.

use millwright_ignition::Version;
use millwright_yaml::{Document, Error};

/// One version of one variant.
#[derive(Clone, Copy)]
pub(crate) struct Spec {
    /// The minor version of the `fcos` spec that it is, or builds on.
    pub(crate) fcos: u8,
    /// Its own, if it is of the variant `openshift`.
    pub(crate) openshift: Option<u8>,
}

impl Spec {
    pub(crate) fn of(source: &Document) -> Result<Self, Error> {
        let minor = |major: &str| {
            let rest = source.text("/version").strip_prefix(major)?;
            rest.strip_suffix(".0")?.parse::<u8>().ok()
        };
        let spec = |fcos, openshift| Ok(Self { fcos, openshift });
        let refuse = |field, message| Err(source.error("invalid-value", field, message));
        let version = source.text("/version");
        match (source.text("/variant"), minor("1."), minor("4.")) {
            ("fcos", ..) if version == "1.8.0-experimental" => spec(8, None),
            ("openshift", ..) if version == "4.23.0-experimental" => spec(8, Some(23)),
            ("fcos", Some(minor @ ..=7), _) => spec(minor, None),
            ("fcos", ..) => refuse("version", "must be one of 1.0.0 to 1.7.0"),
            ("openshift", _, minor @ Some(8..=13)) => spec(3, minor),
            ("openshift", _, minor @ Some(14..=18)) => spec(5, minor),
            ("openshift", _, minor @ Some(19..=22)) => spec(6, minor),
            ("openshift", ..) => refuse("version", "must be one of 4.8.0 to 4.22.0"),
            _ => refuse("variant", "must be openshift or fcos"),
        }
    }

    pub(crate) fn ignition(self) -> Version {
        match self.fcos {
            0 => Version::V3_0,
            1 => Version::V3_1,
            2 | 3 => Version::V3_2,
            4 => Version::V3_3,
            5 => Version::V3_4,
            6 => Version::V3_5,
            _ => Version::V3_6,
        }
    }
}
