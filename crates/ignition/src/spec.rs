//! Between JSON of any spec version and [`Config`]. Only valid configs come in or go out.

use serde_json::Value;

use crate::config::Config;
use crate::issue::{Field, Issue, Issues, Report};
use crate::json::{self, Json};
use crate::version::{self, Version};
use crate::{v2, validate};

/// A valid config, and what was odd about the way it was written.
#[derive(Clone, Debug)]
pub struct Parsed {
    /// The config.
    pub config: Config,
    /// Keys that were ignored, and settings that do nothing.
    pub warnings: Vec<Issue>,
}

/// Reads and validates a config of spec 2.0 to 2.2 or 3.0 to 3.6.
///
/// Data URLs are checked but not decompressed: see [`Resource::bytes`](crate::Resource::bytes).
pub fn parse(value: &Value) -> Result<Parsed, Issues> {
    let (config, report) = examine(value);
    report.finish().map(|warnings| Parsed { config, warnings })
}

/// As much as can be read of a config that may not be valid, for callers that have rules of their
/// own to check in the same run. What cannot be read is unset.
pub fn salvage(value: &Value) -> Config {
    examine(value).0
}

/// The warnings of a config, even if it has errors too.
pub fn warnings(value: &Value) -> Vec<Issue> {
    examine(value).1.warnings
}

fn examine(value: &Value) -> (Config, Report) {
    let mut value = value.clone();
    let declared = take_version(&mut value);
    let level = declared
        .as_ref()
        .and_then(Value::as_str)
        .and_then(version::named);
    let mut report = Report::new(level.unwrap_or_default());
    let config = match level {
        Some((2, _)) => v2::up::read(&value, &mut report),
        Some(_) => read(&value, &mut report),
        None => {
            let fault = if declared.is_some() {
                "must be"
            } else {
                "is required:"
            };
            let message = format!(
                "{fault} one of {}",
                Version::ALL.map(|version| version.to_string()).join(", ")
            );
            report.error(Field::new("ignition.version"), "invalid-version", message);
            Config::default()
        }
    };
    (config, report)
}

fn take_version(config: &mut Value) -> Option<Value> {
    let mut members = config.as_object_mut()?.iter_mut();
    let ignition = members
        .find(|(key, _)| key.eq_ignore_ascii_case("ignition"))?
        .1
        .as_object_mut()?;
    let key = ignition
        .keys()
        .find(|key| key.eq_ignore_ascii_case("version"))?
        .clone();
    ignition.remove(&key).filter(|version| !version.is_null())
}

fn read(value: &Value, report: &mut Report) -> Config {
    let mut config = Config::read(value, &Field::default(), report);
    drop_early_compression(&mut config, report);
    validate::all(&config, report);
    config
}

/// Before 3.1, only the resources of files have the key `compression`.
pub(crate) fn drop_early_compression(config: &mut Config, report: &mut Report) {
    if report.level >= (3, 1) {
        return;
    }
    for (at, resource) in config.resources() {
        if at.as_str().starts_with("ignition") && resource.compression.is_some() {
            json::ignore_until((3, 1), at.key("compression"), report);
        }
    }
    let ignition = &mut config.ignition;
    let listed = ignition
        .config
        .merge
        .iter_mut()
        .chain(&mut ignition.security.tls.certificate_authorities);
    listed
        .chain([&mut ignition.config.replace])
        .for_each(|resource| resource.compression = None);
}

impl Config {
    /// Checks a config that was merged or built by hand.
    pub fn validate(&self) -> Result<(), Issues> {
        let mut report = Report::new(Version::LATEST.level());
        validate::all(self, &mut report);
        report.finish().map(drop)
    }

    /// The config as a valid document of spec `version`, or else the fields that prevent it.
    pub fn to_spec(&self, version: Version) -> Result<Value, Issues> {
        let mut report = Report::new(version.level());
        let mut value = match version {
            Version::V2_2 => v2::down::write(self, &mut report),
            _ => self.write(&Field::default(), &mut report),
        };
        validate::all(self, &mut report);
        value["ignition"]["version"] = version.to_string().into();
        report.finish().map(|_| value)
    }

    /// The config in spec 3.4, which OpenShift reads, or else in the first that can express it.
    /// Before 3.6, Ignition drops a mode's setuid, setgid and sticky bits.
    pub fn to_usual_spec(&self) -> Result<Value, Issues> {
        let mut files = self.storage.files.iter();
        if files.any(|file| file.mode > Some(0o777)) {
            return self.to_spec(Version::V3_6);
        }
        self.to_spec(Version::V3_4)
            .or_else(|_| self.to_spec(Version::V3_5))
            .or_else(|_| self.to_spec(Version::V3_6))
    }

    /// The fields that are set, under the keys of the latest spec: unchecked, and with no version.
    pub fn fields(&self) -> Value {
        self.write(&Field::default(), &mut Report::new(Version::LATEST.level()))
    }
}
