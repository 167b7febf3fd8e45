//! The flag `--templates`, and the reading of its folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use millwright_generate::Templates;

/// A release has some 250 files, of 0.5 MiB together.
const MAX_ENTRIES: usize = 5000;
const MAX_BYTES: u64 = 16 << 20;

/// Where a release's templates are.
#[derive(clap::Args, Default)]
#[group(id = "release")]
pub struct Args {
    /// An OpenShift release's templates, to make its base configs from
    #[arg(long, value_name = "DIR")]
    templates: Option<PathBuf>,
}

impl Args {
    /// The templates, if a folder is given.
    pub fn read(&self) -> anyhow::Result<Option<Arc<Templates>>> {
        let read = |folder| {
            read(folder).with_context(|| format!("cannot read the templates in {folder:?}"))
        };
        self.templates.as_deref().map(read).transpose()
    }
}

fn read(folder: &Path) -> anyhow::Result<Arc<Templates>> {
    let (mut files, mut bytes) = (BTreeMap::new(), 0);
    for (count, entry) in walkdir::WalkDir::new(folder)
        .follow_links(true)
        .min_depth(1)
        .into_iter()
        .enumerate()
    {
        let entry = entry?;
        ensure!(
            count < MAX_ENTRIES,
            "it has more than {MAX_ENTRIES} files and folders"
        );
        if entry.file_type().is_file() {
            bytes += entry.metadata()?.len();
            ensure!(
                bytes <= MAX_BYTES,
                "it has more than {} MiB",
                MAX_BYTES >> 20
            );
            let path = entry.path().strip_prefix(folder)?.to_string_lossy();
            files.insert(path.into(), fs::read(entry.path())?);
        }
    }
    let folder = folder.to_string_lossy().trim_end_matches('/').into();
    Ok(Arc::new(Templates { folder, files }))
}
