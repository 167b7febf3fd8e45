//! The local files of Butane configs. No path, and no link on its way, leads out of their folder.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use millwright_butane::{Entry, LocalFiles};
use millwright_manifest::load::{self, Origin};
use walkdir::WalkDir;

use super::files::File;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Butane")]
pub(crate) struct Butane {
    /// The folder that `local` paths are relative to [default: that of each source]
    #[arg(short = 'd', long, value_name = "DIR")]
    files_dir: Option<PathBuf>,
    /// The role of configs of the variant fcos [default: the --pool, or worker]
    #[arg(long, value_name = "NAME")]
    role: Option<String>,
}

/// Its clones share what they have read.
#[derive(Clone)]
pub(super) struct Sources(Rc<Shared>);

struct Shared {
    options: Butane,
    /// The files that have become contents.
    embedded: RefCell<BTreeSet<PathBuf>>,
    bytes_read: Cell<usize>,
}

struct Folder<'a> {
    /// `None` for a source that is not on a disk.
    path: Option<PathBuf>,
    shared: &'a Shared,
}

impl Butane {
    pub(crate) fn for_pool(&self, pool: Option<&str>) -> Self {
        let role = self.role.as_deref().or(pool).map(String::from);
        Self {
            role,
            ..self.clone()
        }
    }

    pub(super) fn sources(&self) -> Sources {
        Sources(Rc::new(Shared {
            options: self.clone(),
            embedded: RefCell::default(),
            bytes_read: Cell::default(),
        }))
    }
}

impl Sources {
    /// Whether a file that was found in a folder is only the contents of some config.
    pub(super) fn has_embedded(&self, file: &File) -> bool {
        let embedded = self.0.embedded.borrow();
        let is_among = |path: PathBuf| embedded.contains(&path);
        !embedded.is_empty()
            && file.origin == Origin::Found
            && fs::canonicalize(&file.name).is_ok_and(is_among)
    }
}

impl load::Sources for Sources {
    fn files_of(&self, file: &str) -> Box<dyn LocalFiles + '_> {
        let source = Some(Path::new(".").join(file)).filter(|path| path.is_file());
        let beside = || Some(source?.parent()?.into());
        let path = self.0.options.files_dir.clone().or_else(beside);
        Box::new(Folder {
            path,
            shared: &self.0,
        })
    }

    fn role(&self) -> &str {
        self.0.options.role.as_deref().unwrap_or("worker")
    }

    fn take_bytes_read(&self) -> usize {
        self.0.bytes_read.take()
    }
}

impl Folder<'_> {
    fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        let folder = self.path.as_ref();
        let folder = folder.ok_or_else(|| io::Error::other("the source is in no folder"))?;
        let folder = folder.canonicalize()?;
        let path = folder.join(path.trim_start_matches('/')).canonicalize()?;
        match path.starts_with(&folder) {
            true => Ok(path),
            false => Err(io::Error::other("it lies outside the files folder")),
        }
    }
}

impl LocalFiles for Folder<'_> {
    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        let (path, mut bytes) = (self.resolve(path)?, Vec::new());
        if !path.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        fs::File::open(&path)?
            .take(limit as u64)
            .read_to_end(&mut bytes)?;
        self.shared.bytes_read.update(|before| before + bytes.len());
        self.shared.embedded.borrow_mut().insert(path);
        Ok(bytes)
    }

    fn tree(&self, path: &str, limit: usize) -> io::Result<Vec<(String, Entry)>> {
        let top = self.resolve(path)?;
        if !top.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        let text = |path: &Path| {
            let text = path.to_str().map(String::from);
            text.ok_or_else(|| io::Error::other("it has a name that is not UTF-8"))
        };
        let listed = |found: walkdir::Result<walkdir::DirEntry>| {
            let found = found?;
            let entry = match found.metadata()? {
                own if own.is_dir() => Entry::Directory,
                own if own.is_symlink() => Entry::Link(text(&fs::read_link(found.path())?)?),
                own => Entry::File {
                    is_executable: own.permissions().mode() & 0o111 != 0,
                },
            };
            Ok((
                text(found.path().strip_prefix(&top).unwrap_or(&top))?,
                entry,
            ))
        };
        let walk = WalkDir::new(&top).sort_by_file_name().into_iter();
        walk.take(limit).map(listed).collect()
    }
}
