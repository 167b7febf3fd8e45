//! What is wrong with a config, and where.
//!
//! A message may name a path, a unit or a user. It never quotes contents, a source or a hash.

use std::collections::BTreeSet;
use std::fmt;

use crate::version::{self, Level};

/// A place in a document, such as `storage.files[0].path`. It is safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field(String);

impl Field {
    /// The field at a dotted path.
    pub fn new(path: &str) -> Self {
        Self::default().key(path)
    }

    /// The member `key` of this object.
    pub fn key(&self, key: &str) -> Self {
        // No real key comes near this, but misplaced contents can end up as one.
        const LONGEST: usize = 80;
        let dot = if self.0.is_empty() { "" } else { "." };
        let key: String = key
            .chars()
            .take(LONGEST)
            .flat_map(char::escape_debug)
            .collect();
        Self(format!("{}{dot}{key}", self.0))
    }

    /// The item `index` of this list.
    pub fn index(&self, index: usize) -> Self {
        Self(format!("{}[{index}]", self.0))
    }

    /// The place of `inner`, in a document that is embedded here.
    pub fn join(&self, inner: &Self) -> Self {
        let dot = if self.0.is_empty() || inner.0.is_empty() {
            ""
        } else {
            "."
        };
        Self(format!("{}{dot}{}", self.0, inner.0))
    }

    /// The path as text. It is empty for the whole document.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The items of the list that is this object's member `key`, each with its place.
    pub(crate) fn items<'a, T>(
        &self,
        key: &str,
        list: &'a [T],
    ) -> impl Iterator<Item = (Self, &'a T)> + use<'a, T> {
        let at = if list.is_empty() {
            Self::default()
        } else {
            self.key(key)
        };
        list.iter()
            .enumerate()
            .map(move |(index, item)| (at.index(index), item))
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// One error or warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issue {
    /// Where it is.
    pub field: Field,
    /// A stable name for its kind, such as `invalid-path`.
    pub code: &'static str,
    /// What is wrong, to be read after the field.
    pub message: String,
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.message),
            field => write!(f, "{field}: {}", self.message),
        }
    }
}

/// Every error that was found. There is at least one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(Issue::to_string).collect::<Vec<_>>().join("; "))]
pub struct Issues(Vec<Issue>);

impl std::ops::Deref for Issues {
    type Target = [Issue];

    fn deref(&self) -> &[Issue] {
        &self.0
    }
}

/// Collects the issues of one config, as it is read or written in one spec version.
pub(crate) struct Report {
    pub(crate) level: Level,
    errors: Vec<Issue>,
    pub(crate) warnings: Vec<Issue>,
}

impl Report {
    pub(crate) fn new(level: Level) -> Self {
        Self {
            level,
            errors: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub(crate) fn error(&mut self, field: Field, code: &'static str, message: impl Into<String>) {
        add(&mut self.errors, field, code, message.into());
    }

    pub(crate) fn warn(&mut self, field: Field, code: &'static str, message: impl Into<String>) {
        add(&mut self.warnings, field, code, message.into());
    }

    /// Records an error if `what` came after this report's spec.
    pub(crate) fn require(&mut self, since: Level, field: Field, what: &str) {
        if self.level < since {
            let (needed, have) = (version::name(since), version::name(self.level));
            self.error(
                field,
                "needs-later-spec",
                format!("{what} needs spec {needed}, not {have}"),
            );
        }
    }

    /// The warnings, or else the first error of each field: later ones only follow from it. So do
    /// those of the members of an object that has the wrong type.
    pub(crate) fn finish(mut self) -> Result<Vec<Issue>, Issues> {
        if self.errors.is_empty() {
            return Ok(self.warnings);
        }
        let (mut reported, mut unreadable) = (BTreeSet::new(), BTreeSet::new());
        self.errors.retain(|issue| {
            let field = issue.field.as_str();
            let parent = field.rsplit_once('.').map_or("", |(parent, _)| parent);
            if unreadable.contains(field) || unreadable.contains(parent) {
                false
            } else if issue.code == "wrong-type" {
                unreadable.insert(field.to_owned())
            } else {
                reported.insert(field.to_owned())
            }
        });
        Err(Issues(self.errors))
    }
}

/// Nobody reads more than this many issues, and a hostile config could fill the memory with them.
const MOST_ISSUES: usize = 1000;

fn add(issues: &mut Vec<Issue>, field: Field, code: &'static str, message: String) {
    if issues.len() < MOST_ISSUES {
        issues.push(Issue {
            field,
            code,
            message,
        });
    }
}
