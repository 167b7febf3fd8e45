//! The record of how a machine would be without its config. It changes in the same commit as the
//! files that it describes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::change::Subject;
use crate::node::Access;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// The config that this describes. Any other was applied by something else.
    pub(crate) config: String,
    pub(crate) places: BTreeMap<PathBuf, Record>,
    /// What we added to key files that others write too, by user.
    pub(crate) keys: BTreeMap<String, AddedKeys>,
    /// The hashes that we replaced, by user; `None` where we added the line.
    pub(crate) passwords: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The name by which the config reaches the place.
    pub(crate) name: PathBuf,
    /// `None` for a directory that only holds something else.
    pub(crate) subject: Option<Subject>,
    pub(crate) was: Was,
    /// The mode and owner that we gave a directory with no subject. A change to them is no drift.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) made: Option<Access>,
}

impl Record {
    pub(crate) fn new(name: &Path, subject: Option<&Subject>, was: Was) -> Self {
        Self {
            name: name.into(),
            subject: subject.cloned(),
            was,
            made: None,
        }
    }
}

/// What a place held before a config managed it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Was {
    Absent,
    /// Nothing; but others may since have added lines to the file, so it goes only if empty.
    AbsentShared,
    Directory(Access),
    /// The file or link that is kept under `orig`.
    Saved,
    /// Whatever the OS image has there.
    AsShipped,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AddedKeys {
    pub(crate) file: PathBuf,
    pub(crate) keys: Vec<String>,
}
