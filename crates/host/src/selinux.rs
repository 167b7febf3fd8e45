//! SELinux labels. A node gets its label while it is staged, so it is never live with a wrong one.

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::FileType;

use crate::disk::Disk;
use crate::error::{Result, refuse};
use crate::node::{Node, Shape};
use crate::view::View;

/// The machine's own rules for labelling files.
pub(crate) struct Policy {
    /// As this process reaches it.
    file_contexts: PathBuf,
}

impl Policy {
    /// `None` if the machine has no policy, or has turned SELinux off.
    pub(crate) fn find(disk: &Disk) -> Result<Option<Self>> {
        let view = View::new(disk);
        let config = view.text("/etc/selinux/config")?.unwrap_or_default();
        let setting = |key| {
            config
                .lines()
                .filter_map(|it| it.trim().strip_prefix(key))
                .next_back()
        };
        if !disk.is_privileged() || setting("SELINUX=").is_none_or(|it| it == "disabled") {
            return Ok(None);
        }
        let policy = setting("SELINUXTYPE=").unwrap_or("targeted");
        let place = view.follow(format!(
            "/etc/selinux/{policy}/contexts/files/file_contexts"
        ))?;
        let file_contexts = disk.path().iter().chain(place.iter().skip(1)).collect();
        Ok((view.shape(&place)? == Shape::File).then_some(Self { file_contexts }))
    }

    /// `None` where the policy leaves a node with the label that it inherits.
    pub(crate) fn label(&self, place: &Path, node: &Node) -> Result<Option<String>> {
        let kind = match node {
            Node::File(_) => FileType::RegularFile,
            Node::Directory(_) => FileType::Directory,
            Node::Symlink(..) => FileType::Symlink,
            Node::Absent | Node::HardLink(_) => return Ok(None),
        };
        let mut lookup = Command::new("selabel_lookup");
        lookup.args(["-r", "-b", "file", "-t", &kind.as_raw_mode().to_string()]);
        let output = match lookup
            .arg("-f")
            .arg(&self.file_contexts)
            .arg("-k")
            .arg(place)
            .output()
        {
            Ok(output) => output,
            Err(error) => {
                return refuse(format!(
                    "SELinux labels need selabel_lookup, of libselinux's tools: {error}"
                ));
            }
        };
        let complaint = String::from_utf8_lossy(&output.stderr);
        match String::from_utf8_lossy(&output.stdout)
            .trim()
            .strip_prefix("Default context: ")
        {
            Some(label) => Ok(Some(label.into())),
            None if complaint.contains("failed to find a valid context") => Ok(None),
            None => refuse(format!(
                "selabel_lookup gave no SELinux label: {}",
                complaint.trim()
            )),
        }
    }
}
