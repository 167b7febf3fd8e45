//! CRI-O's list of the images that the kubelet is not to collect. It is in no config.

use std::collections::BTreeSet;
use std::path::Path;

use crate::disk::Disk;
use crate::error::Result;
use crate::inode::{Access, Inode};
use crate::overlay::Overlay;
use crate::standalone::put_labelled;
use crate::systemd::CRIO;
use crate::tools::{self, SHORT_TIMEOUT};

/// OpenShift's, so that either agent replaces the other's.
const DROP_IN: &str = "/etc/crio/crio.conf.d/50-pinned-images";

/// Has CRI-O pin just these. It takes no lock, since the agent's loop holds that.
pub fn pin_for_crio(root: &Path, images: &BTreeSet<String>) -> Result<()> {
    let disk = Disk::open(root)?;
    let path = Overlay::new(&disk).locate(DROP_IN)?;
    let list = toml::toml! { crio.image.pinned_images = (Vec::from_iter(images.iter().cloned())) };
    let file = Inode::file(list.to_string().as_bytes(), Access::PUBLIC_FILE);
    if images.is_empty() {
        disk.remove(&path)?;
    } else if !disk.holds(&path, &file)? {
        put_labelled(&disk, &path, ".millwright-pins", &file)?;
    }
    // An earlier attempt may have stopped just before this.
    tools::of(&disk).map_or(Ok(()), |tools| {
        tools
            .run(&["systemctl", "reload", "--", CRIO], SHORT_TIMEOUT)
            .map(drop)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_drop_in_has_the_images_and_goes_with_the_last() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join(&DROP_IN[1..]);
        pin_for_crio(root.path(), &["a\"b".into()].into()).unwrap();
        let table: toml::Table = std::fs::read_to_string(&path).unwrap().parse().unwrap();
        assert_eq!(
            table["crio"]["image"]["pinned_images"][0].as_str(),
            Some("a\"b")
        );
        (0..2).for_each(|_| pin_for_crio(root.path(), &BTreeSet::new()).unwrap());
        assert!(!path.exists());
    }
}
