//! Finds and opens the files that `PATH` arguments stand for, in a fixed order.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use flate2::bufread::DeflateDecoder;
use millwright_manifest::Diagnostics;
use millwright_manifest::load::must_gather::{Contents, MustGathers, has_manifest_name};
use millwright_manifest::load::{Origin, kustomization};
use millwright_yaml::{Error, UNREADABLE};
use walkdir::WalkDir;

use super::{archive, kustomize};

/// A file that has been found, and is opened only if it is needed.
pub(super) struct File {
    pub(super) name: String,
    pub(super) contents: Contents,
    pub(super) origin: Origin,
    source: Source,
}

pub(super) enum Source {
    Stdin,
    Path(PathBuf),
    /// An archive's entry, compressed again so that thousands take little memory.
    Deflated(Vec<u8>),
    /// What kustomize has printed.
    Built(Vec<u8>),
}

pub(super) fn find(paths: &[PathBuf], found: &mut Diagnostics) -> Vec<File> {
    let mut files = Vec::new();
    for path in paths {
        if path != Path::new("-") && path.is_dir() {
            let (mut paths, mut roots) = (files_in(path, found), MustGathers::default());
            files.extend(kustomize::take_and_build(&mut paths, found));
            for path in &paths {
                roots.observe(&path.to_string_lossy());
            }
            files.extend(paths.into_iter().filter_map(|path| {
                let name = path.to_string_lossy().into_owned();
                let contents = roots.contents(&name)?;
                Some(File::found(name, contents, Source::Path(path)))
            }));
        } else if path.is_file() && kustomization::has_name(&path.to_string_lossy()) {
            files.extend(kustomize::take_and_build(&mut vec![path.clone()], found));
        } else if archive::has_archive_name(path) {
            match archive::read(path, found) {
                Ok(entries) => files.extend(entries),
                Err(error) => found.error(unreadable(path, error)),
            }
        } else {
            files.push(File::named(path));
        }
    }
    files
}

impl File {
    pub(super) fn found(name: String, contents: Contents, source: Source) -> Self {
        Self {
            name,
            contents,
            origin: Origin::Found,
            source,
        }
    }

    pub(super) fn named(path: &Path) -> Self {
        let (name, source) = match path.to_str() {
            Some("-") => ("<stdin>".into(), Source::Stdin),
            _ => (path.to_string_lossy().into(), Source::Path(path.into())),
        };
        Self {
            origin: Origin::Named,
            ..Self::found(name, Contents::Manifests, source)
        }
    }

    pub(super) fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match &self.source {
            Source::Stdin => Box::new(io::stdin()),
            Source::Path(path) => Box::new(std::fs::File::open(path)?),
            Source::Deflated(bytes) => Box::new(DeflateDecoder::new(&bytes[..])),
            Source::Built(bytes) => Box::new(&bytes[..]),
        })
    }

    /// Its start, up to just past the limit on one file.
    pub(super) fn bytes(&self) -> Result<Vec<u8>, Error> {
        let bytes = self.open().and_then(millwright_yaml::read_bounded);
        bytes.map_err(|error| unreadable(self.name.as_ref(), error))
    }
}

/// Hidden entries are left out: `.git`, editors' lock files, and the second copy in a mounted ConfigMap.
pub(super) fn files_in(folder: &Path, found: &mut Diagnostics) -> Vec<PathBuf> {
    let is_visible = |path: &Path| {
        let name = path.file_name().unwrap_or_default();
        path == folder || !name.as_encoded_bytes().starts_with(b".")
    };
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    // Links can lead to one folder by any number of ways.
    let mut seen = BTreeSet::new();
    let mut is_new = |entry: &walkdir::DirEntry| {
        !entry.file_type().is_dir()
            || entry
                .metadata()
                .map_or(true, |folder| seen.insert((folder.dev(), folder.ino())))
    };
    let mut files = Vec::new();
    for entry in walk
        .into_iter()
        .filter_entry(|entry| is_visible(entry.path()) && is_new(entry))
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
                    found.error(unreadable(path, cause));
                }
            }
        }
    }
    files
}

fn unreadable(path: &Path, cause: impl ToString) -> Error {
    Error::in_file(UNREADABLE, &path.to_string_lossy(), cause)
}
