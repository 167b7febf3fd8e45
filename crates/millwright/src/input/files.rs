//! Finds and reads the manifests that `PATH` arguments stand for, in a fixed order.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use millwright_api::manifest::{self, Document};
use walkdir::WalkDir;

use super::gather::{Gathers, Role, has_manifest_name};
use super::{Note, Report, archive};

/// A file that has been found, and is opened only if it is needed.
pub(super) struct File {
    pub(super) name: String,
    pub(super) role: Role,
    pub(super) place: Place,
}

pub(super) enum Place {
    /// It was asked for by name, so it must be a manifest.
    Named(PathBuf),
    InFolder(PathBuf),
    InArchive(Vec<u8>),
}

/// Hands each object to `take`, so that a large folder is never held in memory whole.
pub(super) fn read(
    paths: &[PathBuf],
    report: &mut Report,
    mut take: impl FnMut(Document, &mut Report),
) {
    for file in find(paths, report)
        .iter()
        .filter(|it| it.role == Role::Manifest)
    {
        let Some(bytes) = file.bytes(report) else {
            continue;
        };
        for document in file.objects(&bytes, report) {
            take(document, report);
        }
    }
}

pub(super) fn find(paths: &[PathBuf], report: &mut Report) -> Vec<File> {
    let mut files = Vec::new();
    for path in paths {
        if path != Path::new("-") && path.is_dir() {
            let found = files_in(path, report);
            let mut gathers = Gathers::default();
            found
                .iter()
                .for_each(|it| gathers.notice(&it.to_string_lossy()));
            files.extend(found.into_iter().filter_map(|path| {
                let name = path.to_string_lossy().into_owned();
                Some(File {
                    role: gathers.role(&name)?,
                    name,
                    place: Place::InFolder(path),
                })
            }));
        } else if archive::has_archive_name(path) {
            match archive::read(path, report) {
                Ok(held) => files.extend(held),
                Err(error) => report.error(unreadable(&path.to_string_lossy(), &error)),
            }
        } else {
            files.push(File::named(path));
        }
    }
    files
}

impl File {
    fn named(path: &Path) -> Self {
        let name = match path.to_str() {
            Some("-") => "<stdin>".into(),
            _ => path.to_string_lossy().into(),
        };
        Self {
            name,
            role: Role::Manifest,
            place: Place::Named(path.into()),
        }
    }

    pub(super) fn bytes(&self, report: &mut Report) -> Option<Cow<'_, [u8]>> {
        let bytes = match &self.place {
            Place::InArchive(bytes) => return Some(bytes.into()),
            Place::Named(path) if path == Path::new("-") => bounded(io::stdin().lock()),
            Place::Named(path) | Place::InFolder(path) => {
                std::fs::File::open(path).and_then(bounded)
            }
        };
        bytes
            .map_err(|error| report.error(unreadable(&self.name, &error)))
            .ok()
            .map(Cow::from)
    }

    fn documents(&self, bytes: &[u8], report: &mut Report) -> Vec<Document> {
        manifest::read(&self.name, bytes)
            .map_err(|error| report.error(Note::from(error).coded("unreadable")))
            .unwrap_or_default()
    }

    /// The documents in its bytes that are Kubernetes objects.
    pub(super) fn objects(&self, bytes: &[u8], report: &mut Report) -> Vec<Document> {
        let mut documents = self.documents(bytes, report);
        for document in documents.extract_if(.., |it| it.kind().is_none()) {
            let is_openshifts = document
                .api_version()
                .is_some_and(|it| it.contains("openshift"));
            let error = match self.place {
                // Folders also hold Helm values, CI settings and the like.
                Place::InFolder(_) | Place::InArchive(_) if !is_openshifts => continue,
                _ if document.value()["variant"].is_string() => {
                    document.error("", "is a Butane config; run butane on it first")
                }
                _ => document.error("kind", "is required in a Kubernetes manifest"),
            };
            report.error(Note::from(error).coded("unreadable"));
        }
        documents
    }
}

/// Hidden entries are left out: `.git`, editors' lock files, and the second copy in a mounted ConfigMap.
fn files_in(folder: &Path, report: &mut Report) -> Vec<PathBuf> {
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
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => {
                let path = error.path().unwrap_or(folder);
                // A link that loops leads only to what is read anyway.
                let Some(cause) = error.io_error() else {
                    continue;
                };
                if is_visible(path)
                    && (cause.kind() != io::ErrorKind::NotFound
                        || has_manifest_name(&path.to_string_lossy()))
                {
                    report.error(unreadable(&path.to_string_lossy(), cause));
                }
            }
        }
    }
    files
}

fn unreadable(name: &str, cause: &io::Error) -> Note {
    Note::about(name, cause).coded("unreadable")
}

pub(super) fn documents(path: &Path, report: &mut Report) -> Vec<Document> {
    let file = File::named(path);
    let bytes = file.bytes(report).unwrap_or_default();
    file.documents(&bytes, report)
}

/// Reads just enough to tell that a source is too large, since a pipe may never end.
pub(super) fn bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source
        .take(manifest::MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
