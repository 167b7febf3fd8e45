//! Writes the boot loader's files, each by one rename, so that the boot loader itself sees them.

use std::path::{Path, PathBuf};

use crate::Host;
use crate::error::Result;
use crate::inode::{Access, Inode};
use crate::overlay::Overlay;
use crate::tools::SHORT_TIMEOUT;

/// A file's name and its new text. With none, it is removed.
pub(in crate::os) type Edit = (String, Option<String>);

/// A line of [`mountinfo`](https://man7.org/linux/man-pages/man5/proc_pid_mountinfo.5.html).
pub(super) struct Mount {
    /// `MAJOR:MINOR`.
    pub(super) device: String,
    point: String,
    is_read_only: bool,
    pub(super) file_system: String,
}

impl Host {
    pub(super) fn mount_of(&self, path: &Path) -> Option<Mount> {
        let mount = |line: &str| {
            let (own, rest) = line.split_once(" - ")?;
            let own = Vec::from_iter(own.split(' '));
            Some(Mount {
                device: (*own.get(2)?).into(),
                point: (*own.get(4)?).into(),
                is_read_only: own.get(5)?.split(',').any(|option| option == "ro"),
                file_system: rest.split(' ').next()?.into(),
            })
        };
        let mounts = self.text("/proc/self/mountinfo");
        let mounts = mounts.lines().filter_map(mount);
        mounts
            .filter(|mount| path.starts_with(&mount.point))
            .max_by_key(|mount| mount.point.len())
    }

    /// Makes the edits in their order. They are all on one file system.
    pub(in crate::os) fn edit_boot_files(&self, edits: Vec<Edit>) -> Result<()> {
        let mut changes: Vec<(PathBuf, Inode)> = Vec::new();
        for (name, text) in edits {
            let path = Overlay::new(&self.disk).follow(name)?;
            // An argument may be a secret.
            let access = self.disk.access(&path)?.unwrap_or(Access::PRIVATE_FILE);
            let inode = text.map_or(Inode::Absent, |text| Inode::file(text.as_bytes(), access));
            if !self.disk.holds(&path, &inode)? {
                changes.push((path, inode));
            }
        }
        let folder = changes.first().and_then(|change| change.0.parent());
        let Some((folder, tools)) = folder.zip(self.tools.as_deref()) else {
            return Ok(());
        };
        // CoreOS and bootc mount `/boot` read-only. With `bind`, no other mount of it becomes so.
        let read_only = self.mount_of(folder).filter(|mount| mount.is_read_only);
        let remount = |options| match &read_only {
            Some(mount) => tools.run(&["mount", "-o", options, &mount.point], SHORT_TIMEOUT),
            None => Ok(String::new()),
        };
        remount("remount,rw")?;
        let written = changes.iter().try_for_each(|(path, inode)| match inode {
            Inode::Absent => self.disk.remove(path),
            _ => self.put(path, inode),
        });
        // A boot loader reads no journal, and `fsync` may write no further than that.
        let sync = ["sync", "--file-system", &folder.to_string_lossy()];
        let synced = tools.run(&sync, 4 * SHORT_TIMEOUT);
        if let Err(error) = remount("remount,bind,ro") {
            tracing::warn!("the boot loader's files stay writable: {error}");
        }
        written.and(synced.map(drop))
    }
}
