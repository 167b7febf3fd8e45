//! What a real node boots. A container has no boot loader to choose that.

use std::path::{Path, PathBuf};

use crate::error::At;
use crate::folder::{names_in, read};
use crate::{Error, Result};

/// The root that a boot loader would choose: that of the entry with the highest version.
pub(super) fn default_deployment(sysroot: &Path) -> Result<PathBuf> {
    let dir = sysroot.join("boot/loader/entries");
    let entries: Vec<_> = names_in(&dir)
        .iter()
        .map(|name| read(&dir.join(name)))
        .collect::<Result<_>>()?;
    let (_, link) = entries
        .iter()
        .filter_map(|entry| version_and_root(entry))
        .max()
        .ok_or_else(|| {
            Error::Refused(format!("{} has no entry that boots ostree", dir.display()))
        })?;
    let link = sysroot.join(link.trim_start_matches('/'));
    link.canonicalize().at("follow", &link)
}

/// The kernel's command line, from the first entry of GRUB's menu.
pub(super) fn command_line(root: &Path) -> Result<String> {
    let menu = read(&root.join("boot/grub/grub.cfg"))?;
    let mut lines = menu.lines().map(str::split_whitespace);
    let words = lines.find_map(|mut words| (words.next() == Some("linux")).then_some(words));
    let words = words.ok_or_else(|| Error::Refused("GRUB's menu boots no kernel".into()))?;
    Ok(format!("BOOT_IMAGE={}\n", Vec::from_iter(words).join(" ")))
}

fn version_and_root(entry: &str) -> Option<(u32, &str)> {
    let field = |name| entry.lines().find_map(|line| line.strip_prefix(name));
    let root = field("options ")?
        .split(' ')
        .find_map(|option| option.strip_prefix("ostree="))?;
    Some((field("version ")?.parse().ok()?, root))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::folder::write;

    #[test]
    fn the_entry_with_the_highest_version_boots() {
        let sysroot = tempfile::tempdir().unwrap();
        let sysroot = sysroot.path().canonicalize().unwrap();
        for version in [9, 10, 2] {
            let entry = format!(
                "title Debian\nversion {version}\noptions quiet ostree=/tree/{version} x=1\n"
            );
            write(
                &sysroot.join(format!("boot/loader/entries/ostree-{version}.conf")),
                entry,
            )
            .unwrap();
            fs::create_dir_all(sysroot.join(format!("tree/{version}"))).unwrap();
        }
        assert_eq!(
            default_deployment(&sysroot).unwrap(),
            sysroot.join("tree/10")
        );
    }
}
