//! A problem at a place in a manifest. Its excerpt shows a value only where that cannot be a secret.

use std::fmt;

use millwright_render::redact;
use millwright_yaml::{Error, UNREADABLE};
use serde::Serialize;

use crate::load::{EMPTY, KUSTOMIZATION, OVER_LIMIT, STALE_OUTPUT};

/// How much a problem matters. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something is refused, broken or stuck.
    Error,
    /// Something works, but hardly as it was meant to.
    Warning,
    /// Something looks alarming, and is not.
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One error or warning.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Diagnostic {
    /// The file's name; empty if the problem is in no one file.
    pub file: String,
    /// The line, from 1.
    pub line: Option<usize>,
    /// The field, such as `spec.fips`, or nothing.
    pub field: String,
    /// How much it matters.
    pub severity: Severity,
    /// A stable name for its kind.
    pub code: &'static str,
    /// What is wrong, to be read after the field.
    pub message: String,
    /// What to do about it.
    pub remedy: String,
    /// The line itself.
    pub excerpt: Option<String>,
}

impl Diagnostic {
    /// A problem with the usual remedy for its code.
    pub(crate) fn new(severity: Severity, error: Error) -> Self {
        let remedy = REMEDIES.iter().find(|(code, _)| *code == error.code);
        Self {
            file: error.file,
            line: error.line,
            field: error.field,
            severity,
            code: error.code,
            message: error.message,
            remedy: remedy
                .map_or("correct this field, or remove it", |(_, remedy)| remedy)
                .into(),
            excerpt: None,
        }
    }

    pub(crate) fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self {
            remedy: remedy.into(),
            ..self
        }
    }

    /// Whether it is an error.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The field, and what is wrong with it.
    pub fn headline(&self) -> String {
        match &*self.field {
            "" => self.message.clone(),
            field => format!("{field}: {}", self.message),
        }
    }

    /// Takes the excerpt from the text of its line.
    pub(crate) fn quote(&mut self, line: &str) {
        self.excerpt = excerpt(line, &self.field);
    }
}

/// Its place and its message, as one line that is safe to print.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let error = Error {
            line: self.line,
            ..Error::in_file(self.code, &self.file, self.headline())
        };
        error.fmt(f)
    }
}

/// The problems that one run has found, in that order. Of very many, warnings are dropped first.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// Nobody reads more.
    const MAX: usize = 5000;

    /// Adds an error.
    pub fn error(&mut self, error: Error) {
        self.push(Diagnostic::new(Severity::Error, error));
    }

    /// Adds a warning.
    pub fn warn(&mut self, warning: Error) {
        self.push(Diagnostic::new(Severity::Warning, warning));
    }

    /// Whether any is an error.
    pub fn has_errors(&self) -> bool {
        self.iter().any(Diagnostic::is_error)
    }

    /// Adds one of any severity.
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
        if self.0.len() > 2 * Self::MAX {
            self.0
                .sort_by_key(|one| (one.code != OVER_LIMIT, one.severity));
            self.0.truncate(Self::MAX);
        }
    }
}

impl std::ops::Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// The line up to its key, and its value too if that is short and known to be harmless.
fn excerpt(line: &str, field: &str) -> Option<String> {
    const HARMLESS: &str = "apiVersion compression device enabled filesystem fips kernelType key kind \
        machineconfiguration.openshift.io/role mask maxUnavailable maxUnhealthy mode name namespace \
        operator overwrite path paused replicas version";
    let line = line.trim_end();
    let is_word = |text: &str| {
        (1..=100).contains(&text.len())
            && text
                .chars()
                .all(|char| char.is_ascii_alphanumeric() || "\"'_./-@%${}".contains(char))
    };
    let entry = line.trim_start_matches([' ', '\t', '-']);
    if field.starts_with("spec.extensions[") && is_word(entry) {
        return Some(line.into());
    }
    let (key, value) = entry
        .split_once(": ")
        .or(entry.strip_suffix(':').zip(Some("")))?;
    let (bare, start) = (
        key.trim_matches(['"', '\'']),
        &line[..line.len() - entry.len()],
    );
    // With no field, the line may be part of a file's contents.
    if !is_word(key) || start.len() > 100 || field.is_empty() {
        return None;
    }
    let value = value.split(" #").next().unwrap_or_default().trim();
    let is_harmless = HARMLESS.split(' ').any(|harmless| harmless == bare)
        && is_word(value.trim_end_matches(','))
        && (bare != "key" || field.to_lowercase().contains("selector"))
        && (bare == "key" || redact::message(value) == value);
    Some(match value {
        "" => format!("{start}{key}:"),
        _ if is_harmless => format!("{start}{key}: {value}"),
        _ => format!("{start}{key}: …"),
    })
}

/// By the codes of the loader and the validators. A [lint](crate::lints) brings its own.
#[rustfmt::skip]
const REMEDIES: &[(&str, &str)] = &[
    ("conflict", "keep one of the two settings"),
    ("doubtful", "make sure that this is meant"),
    ("duplicate", "rename or remove one of the two"),
    ("duplicate-key", "remove the earlier one, or join the two"),
    (EMPTY, "see whether the path is right, and whether the command that wrote it failed"),
    ("hash-mismatch", "hash the decompressed contents again, or remove verification.hash"),
    ("ignored", "correct it, or remove it if it is not needed"),
    ("invalid-fallbacks", "correct it; docs/aws.md says what a fallback can set"),
    ("invalid-gzip", "compress the contents with gzip, or remove `compression`"),
    ("invalid-hash", "write it as sha512-<hex digits> or sha256-<hex digits>"),
    ("invalid-mode", "write the mode in octal, with a leading zero and no quotes, such as 0644"),
    ("invalid-name", "give a plain file name with its suffix, such as a.service or 10-a.conf"),
    ("invalid-path", "give an absolute path with no `..`, `//` or trailing slash"),
    ("invalid-provider-spec", "correct it; docs/aws.md or docs/libvirt.md lists the fields"),
    ("invalid-selector", "use matchLabels, or the operators In, NotIn, Exists and DoesNotExist"),
    ("invalid-source", "write `data:;base64,` followed by the output of `base64 -w0 FILE`"),
    ("invalid-unit", "check the unit's text with `systemd-analyze verify`"),
    ("invalid-version", "set spec.config.ignition.version, for example to 3.4.0"),
    ("key-case", "spell the key that way"),
    (KUSTOMIZATION, "see that `kustomize build FOLDER` or `kubectl kustomize FOLDER` works, and give that folder"),
    ("local-file", "give a path within the source's folder, or name another folder with --files-dir"),
    ("missing", "add the field"),
    ("needs-later-spec", "raise spec.config.ignition.version"),
    ("no-config-map", "create it, or check this object together with it; a kustomize generator needs disableNameSuffixHash"),
    ("no-effect", "remove it, or add what it needs to take effect"),
    ("no-key", "add the key, or name one that it has"),
    ("no-match", "repeat each label in spec.template.metadata.labels"),
    ("no-pool", "label the pool, or check this object together with its MachineConfigPool"),
    ("no-secret", "create it in the cluster before you apply this; a kustomize generator needs disableNameSuffixHash"),
    (OVER_LIMIT, "check the input in parts; docs/rendering.md lists the limits"),
    ("reserved-path", "choose another path; for kernel settings, write a file in /etc/sysctl.d or /etc/tmpfiles.d"),
    (STALE_OUTPUT, "build it again from its source, or delete it"),
    ("too-large", "put large files in the OS image or in a container image"),
    ("unknown-extension", "choose one of those, or put the package in the OS image"),
    ("unknown-key", "remove the key"),
    (UNREADABLE, "correct the file, or leave it out"),
    ("wrong-type", "give a value of that type; in YAML, quotes make a string"),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_shows_only_what_cannot_be_a_secret() {
        for (line, expected) in [
            ("  - path: etc/a # hunter2\r", Some("  - path: etc/a")),
            ("  \"mode\": 644,", Some("  \"mode\": 644,")),
            ("  source: data:,hunter2", Some("  source: …")),
            ("  passwordHash: hunter2", Some("  passwordHash: …")),
            ("  name: {a: hunter2}", Some("  name: …")),
            ("  key: hunter2", Some("  key: …")),
            ("  contents:", Some("  contents:")),
            ("  - ssh-rsa hunter2", None),
            ("{\"a\":\"hunter2\", \"path\": 1}", None),
        ] {
            assert_eq!(excerpt(line, "spec").as_deref(), expected, "{line}");
        }
    }
}
