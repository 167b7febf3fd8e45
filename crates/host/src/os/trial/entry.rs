//! Boot entries, and the arguments that only a trial boot has.

use millwright_api::text::{first_few, printable};
use millwright_render::effect::split_arguments;
use serde::{Deserialize, Serialize};

use crate::Host;
use crate::overlay::Overlay;

/// Tells the agent that this boot is a trial. The kernel passes no name with a dot on to init.
pub(super) const MARK: &str = "millwright.trial";
/// The kernel and initramfs-tools reboot on `panic`; its value is the one that a kubelet sets anyway.
/// dracut needs the rest, or it waits at a shell, and for a root device, for ever:
/// <https://man7.org/linux/man-pages/man7/dracut.cmdline.7.html>.
const ARGUMENTS: [&str; 6] = [
    MARK,
    // It would take systemd-boot's counter off the entry before the node is known to be healthy.
    "systemd.mask=systemd-bless-boot.service",
    "panic=10",
    "rd.shell=0",
    "rd.emergency=reboot",
    "rd.timeout=300",
];

/// One thing that a boot loader can start.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::os) struct Entry {
    /// The kernel's release, or the deployment's ID.
    pub(super) name: String,
    /// In the boot loader's own language.
    pub(super) lines: Vec<String>,
}

/// A file of the [Boot Loader Specification](https://uapi-group.org/specifications/specs/boot_loader_specification/).
pub(in crate::os) struct EntryFile {
    pub(in crate::os) path: String,
    pub(in crate::os) text: String,
}

impl EntryFile {
    /// Those in a folder.
    pub(in crate::os) fn all(host: &Host, folder: &str) -> Vec<Self> {
        let overlay = Overlay::new(&host.disk);
        let paths = overlay.follow(folder).and_then(|at| overlay.children(&at));
        let paths = paths.iter().flatten().filter_map(|path| path.to_str());
        let read = |path: &str| Self {
            text: host.text(path),
            path: path.into(),
        };
        paths
            .filter(|path| path.ends_with(".conf"))
            .map(read)
            .collect()
    }

    /// The values of a key, as one.
    pub(in crate::os) fn get(&self, key: &str) -> String {
        let lines = self.text.lines().map(key_and_value);
        Vec::from_iter(lines.filter(|line| line.0 == key).map(|line| line.1)).join(" ")
    }
}

pub(super) fn key_and_value(line: &str) -> (&str, &str) {
    let line = line.trim();
    let (key, value) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    (key, value.trim())
}

/// A command line without what a trial has added.
pub(in crate::os) fn without_trial(mut words: Vec<String>) -> Vec<String> {
    if let Some(at) = words
        .windows(ARGUMENTS.len())
        .position(|run| run == ARGUMENTS)
    {
        words.drain(at..at + ARGUMENTS.len());
    }
    words
}

/// The line, with the trial's arguments last among the kernel's. Those after `--` are init's.
pub(super) fn with_trial(line: &str) -> String {
    let mut words = Vec::from_iter(split_arguments(line));
    let end = words.iter().position(|word| word == "--");
    let end = end.unwrap_or(words.len());
    words.splice(end..end, ARGUMENTS.map(String::from));
    words.join(" ")
}

impl Entry {
    fn arguments(&self) -> Vec<String> {
        let lines = self.lines.iter().map(|line| key_and_value(line));
        let lines = lines.filter(|(key, _)| key.starts_with("linux") || *key == "options");
        let words =
            lines.flat_map(|(key, value)| split_arguments(value).skip((key != "options").into()));
        words.filter(|word| !word.starts_with("ostree=")).collect()
    }

    /// Names the arguments that differ. A value may be a secret.
    pub(super) fn new_arguments(&self, old: &Self) -> Option<String> {
        let (new, old) = (self.arguments(), old.arguments());
        let changed = new.iter().filter(|word| !old.contains(word));
        let changed = changed.chain(old.iter().filter(|word| !new.contains(word)));
        let mut names = Vec::from_iter(changed.filter_map(|word| word.split('=').next()));
        names.sort_unstable();
        names.dedup();
        let plural = if names.len() > 1 { "s" } else { "" };
        let names = printable(&first_few(names, 5, ", "));
        (!names.is_empty()).then(|| format!("the kernel argument{plural} {names}"))
    }

    /// What differs from an earlier entry, in words. `noun` is what the name is that of.
    pub(super) fn news_since(&self, old: &Self, noun: &str) -> String {
        let own = format!("{noun} {}", printable(&self.name));
        match self.new_arguments(old) {
            Some(arguments) if self.name == old.name => arguments,
            Some(arguments) => format!("{own} with {arguments}"),
            None => own,
        }
    }
}
