//! The record of how a machine would be without its config. It changes in the same commit as the
//! files that it describes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use millwright_render::Subject;
use serde::{Deserialize, Serialize};

use crate::inode::Access;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// The config that this describes. Any other was applied by something else.
    pub(crate) config: String,
    #[serde(rename = "places")]
    pub(crate) paths: BTreeMap<PathBuf, Record>,
    /// What we added to key files that others write too, by user.
    pub(crate) keys: BTreeMap<String, AddedKeys>,
    /// The hashes that we replaced, by user; `None` where we added the line.
    pub(crate) passwords: BTreeMap<String, Option<String>>,
    /// The files of others in which we have set keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) edited: BTreeMap<PathBuf, Subject>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The name by which the config reaches the path.
    pub(crate) name: PathBuf,
    /// `None` for a directory that only holds something else.
    pub(crate) subject: Option<Subject>,
    #[serde(rename = "was")]
    pub(crate) before: Before,
    /// The mode and owner that we gave a directory with no subject. A change to them is no drift.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) made: Option<Access>,
}

impl Record {
    pub(crate) fn new(name: &Path, subject: Option<&Subject>, before: Before) -> Self {
        Self {
            name: name.into(),
            subject: subject.cloned(),
            before,
            made: None,
        }
    }
}

/// What a path held before a config managed it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Before {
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
