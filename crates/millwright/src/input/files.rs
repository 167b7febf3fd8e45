//! Finds and reads the manifests that `PATH` arguments stand for, in a fixed order.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use millwright_api::manifest::{self, Document};
use walkdir::{DirEntry, WalkDir};

use super::Report;

/// Hands each object to `take`, so that a large folder is never held in memory whole.
pub(super) fn read(
    paths: &[PathBuf],
    report: &mut Report,
    mut take: impl FnMut(Document, &mut Report),
) {
    for path in paths {
        let is_folder = path != Path::new("-") && path.is_dir();
        let files = if is_folder {
            manifests_in(path, report)
        } else {
            vec![path.clone()]
        };
        for file in files {
            for document in documents(&file, report) {
                let is_butane = document.value()["variant"].is_string();
                match document.kind() {
                    Some(_) => take(document, report),
                    // Folders also hold Helm values, CI settings and the like.
                    None if is_folder
                        && !document
                            .api_version()
                            .is_some_and(|it| it.contains("openshift")) => {}
                    None if is_butane => report
                        .error(document.error("", "is a Butane config; run butane on it first")),
                    None => {
                        report.error(document.error("kind", "is required in a Kubernetes manifest"))
                    }
                }
            }
        }
    }
}

/// Hidden entries are left out: `.git`, editors' lock files, and the second copy in a mounted ConfigMap.
fn manifests_in(folder: &Path, report: &mut Report) -> Vec<PathBuf> {
    let is_visible = |path: &Path| {
        path == folder
            || !path
                .file_name()
                .is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
    };
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let mut files = Vec::new();
    for entry in walk
        .into_iter()
        .filter_entry(|entry| is_visible(entry.path()))
    {
        match entry {
            Ok(entry) if is_manifest(&entry) => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => {
                let path = error.path().unwrap_or(folder);
                // A link that loops leads only to what is read anyway.
                let Some(cause) = error.io_error() else {
                    continue;
                };
                if is_visible(path)
                    && (cause.kind() != io::ErrorKind::NotFound || has_manifest_name(path))
                {
                    report.error(format!("{}: {cause}", path.display()));
                }
            }
        }
    }
    files
}

fn is_manifest(entry: &DirEntry) -> bool {
    entry.file_type().is_file() && has_manifest_name(entry.path())
}

fn has_manifest_name(path: &Path) -> bool {
    path.extension().is_some_and(|found| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|it| found.eq_ignore_ascii_case(it))
    })
}

pub(super) fn documents(path: &Path, report: &mut Report) -> Vec<Document> {
    let (name, bytes) = match path.to_str() {
        Some("-") => ("<stdin>".into(), bounded(io::stdin().lock())),
        _ => (path.to_string_lossy(), File::open(path).and_then(bounded)),
    };
    let bytes = bytes.map_err(|error| format!("{name}: {error}"));
    let documents =
        bytes.and_then(|bytes| manifest::read(&name, &bytes).map_err(|error| error.to_string()));
    documents
        .map_err(|error| report.error(error))
        .unwrap_or_default()
}

/// Reads just enough to tell that a source is too large, since a pipe may never end.
fn bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source
        .take(manifest::MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
