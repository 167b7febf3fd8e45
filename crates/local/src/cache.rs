//! A cache entry is whole or absent, and is named after all that it was made from.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::Result;
use crate::error::At;
use crate::folder::{make_private, user_dir};
use crate::progress::Progress;

/// The folder of downloads and node images, which all clusters of one user share.
pub(crate) struct Cache {
    dir: PathBuf,
    pub(crate) progress: Progress,
}

/// Where downloads are kept: `$MILLWRIGHT_CACHE`, or else in the user's cache folder.
pub fn cache_dir() -> Result<PathBuf> {
    match std::env::var_os("MILLWRIGHT_CACHE").filter(|dir| !dir.is_empty()) {
        Some(dir) => std::path::absolute(&dir).at("resolve", &dir),
        None => user_dir("XDG_CACHE_HOME", ".cache"),
    }
}

impl Cache {
    pub(crate) fn locate(progress: Progress) -> Result<Self> {
        let dir = cache_dir()?;
        Ok(Self { dir, progress })
    }

    /// The entry for these inputs, which `build` makes in an empty folder if nobody has yet.
    pub(crate) async fn entry(
        &self,
        name: &str,
        inputs: &[&str],
        build: impl AsyncFnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let digest = Sha256::digest(inputs.join("\0"));
        let entry = self
            .dir
            .join(format!("{name}-{}", hex::encode(&digest[..8])));
        if entry.exists() {
            return Ok(entry);
        }
        let _lock = self.lock(name).await?;
        if !entry.exists() {
            let partial = self.dir.join(format!("{name}.partial"));
            if partial.exists() {
                fs::remove_dir_all(&partial).at("remove", &partial)?;
            }
            make_private(&partial)?;
            build(&partial).await?;
            // Otherwise a power cut could leave the name without the contents.
            rustix::fs::syncfs(File::open(&partial).at("open", &partial)?).at("sync", &partial)?;
            fs::rename(&partial, &entry).at("create", &entry)?;
        }
        Ok(entry)
    }

    /// Waits until no other process is working on `name`.
    pub(crate) async fn lock(&self, name: &str) -> Result<File> {
        make_private(&self.dir)?;
        let path = self.dir.join(format!("{name}.lock"));
        let file = File::create(&path).at("create", &path)?;
        let mut waiting = None;
        // Polling, unlike a blocked thread, can be cancelled.
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(error).at("lock", &path),
                Err(TryLockError::WouldBlock) => {}
            }
            let title = format!(
                "Waiting for another millwright, which holds {}",
                path.display()
            );
            waiting.get_or_insert_with(|| self.progress.step(&title));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::Error;

    fn cache_in(dir: &Path) -> Cache {
        Cache {
            dir: dir.into(),
            progress: Progress(false),
        }
    }

    #[tokio::test]
    async fn a_failed_build_leaves_nothing_in_the_next_one() {
        let dir = tempfile::tempdir().unwrap();
        let cache = cache_in(dir.path());
        let failed = cache.entry("thing", &[], async |out| {
            fs::write(out.join("half"), "").unwrap();
            Err(Error::Refused("interrupted".into()))
        });
        assert!(failed.await.is_err());
        let entry = cache.entry("thing", &[], async |_| Ok(())).await.unwrap();
        assert_eq!(fs::read_dir(entry).unwrap().count(), 0);
    }

    #[tokio::test]
    async fn an_entry_is_built_once_for_each_set_of_inputs() {
        let dir = tempfile::tempdir().unwrap();
        let (cache, builds) = (cache_in(dir.path()), Cell::new(0));
        let get = async |input| {
            let build = async |_: &Path| {
                builds.set(builds.get() + 1);
                tokio::task::yield_now().await;
                Ok(())
            };
            cache.entry("thing", &[input], build).await.unwrap()
        };
        let (first, same, other) = tokio::join!(get("a"), get("a"), get("b"));
        assert_eq!(
            (first == same, first == other, builds.get()),
            (true, false, 2)
        );
    }
}
