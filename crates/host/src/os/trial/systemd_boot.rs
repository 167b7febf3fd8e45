//! Trial boots with systemd-boot, by two entries that sort before the machine's own.
//!
//! The first has one try in its name. systemd-boot counts that off before it starts the entry, and
//! sorts it last from then on: <https://systemd.io/AUTOMATIC_BOOT_ASSESSMENT/>.

use super::entry::{Entry, EntryFile, key_and_value, with_trial};
use super::files::Edit;
use super::{NoTrialBoot, Progress};
use crate::Host;
use crate::error::Result;
use crate::node_info::LOADER_INFO;

const PARTITIONS: [&str; 3] = ["/efi", "/boot", "/boot/efi"];
/// What `bootctl set-default` has chosen.
const CHOSEN: &str =
    "/sys/firmware/efi/efivars/LoaderEntryDefault-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";
const OURS: &str = "-millwright-";
/// The first version that reads `sort-key`.
const OLDEST: u32 = 251;
/// `kernel-install` takes a new kernel's arguments from the first of these, or from `/proc/cmdline`.
pub(in crate::os) const COMMAND_LINE: [&str; 2] =
    ["/etc/kernel/cmdline", "/usr/lib/kernel/cmdline"];

pub(super) struct SystemdBoot {
    /// How the paths of our entries begin.
    stem: String,
}

fn all(host: &Host) -> impl Iterator<Item = EntryFile> {
    let folders = PARTITIONS.map(|partition| format!("{partition}/loader/entries"));
    folders
        .into_iter()
        .flat_map(|folder| EntryFile::all(host, &folder))
}

/// The entries of the OS that runs, with the newest kernel first.
pub(in crate::os) fn own_entries(host: &Host) -> Vec<EntryFile> {
    let is_kernel = |file: &EntryFile| !file.path.contains(OURS) && !file.get("linux").is_empty();
    let mut files = Vec::from_iter(all(host).filter(is_kernel));
    let running = files
        .iter()
        .find(|file| file.get("version") == host.kernel());
    let machine = running.map(|file| file.get("machine-id"));
    files.retain(|file| Some(file.get("machine-id")) == machine);
    files.sort_by_cached_key(|file| {
        let version = file.get("version");
        let numbers = version.split(|char: char| !char.is_ascii_digit());
        let numbers = Vec::from_iter(numbers.filter_map(|part| part.parse::<u64>().ok()));
        (!file.path.contains("+0"), numbers, file.path.clone())
    });
    files.reverse();
    files
}

pub(super) fn progress(host: &Host) -> Option<Progress> {
    let trial = all(host).find(|file| file.path.contains(&format!("{OURS}trial")))?;
    Some(match trial.path.ends_with("+1.conf") {
        true => Progress::Armed,
        false => Progress::Tried,
    })
}

/// The trial goes first, so that it is never without the entry to fall back to.
pub(super) fn removal(host: &Host) -> Vec<Edit> {
    let ours = all(host).filter(|file| file.path.contains(OURS));
    let mut edits = Vec::from_iter(ours.map(|file| (file.path, None)));
    edits.reverse();
    edits
}

impl Host {
    /// Keeps a kernel that is installed during a trial from getting the trial's arguments for good.
    pub(super) fn keep_kernel_command_line(&self) -> Result<()> {
        let has_entries = all(self).next().is_some();
        if !has_entries || COMMAND_LINE.iter().any(|name| self.has(name)) {
            return Ok(());
        }
        let mut words = self.command_line();
        words.retain(|word| !word.starts_with("BOOT_IMAGE=") && !word.starts_with("initrd="));
        self.edit_boot_files(vec![(COMMAND_LINE[0].into(), Some(words.join(" ") + "\n"))])
    }
}

impl SystemdBoot {
    pub(super) fn find(host: &Host) -> Result<Self> {
        let info = host.text(LOADER_INFO).replace('\0', "");
        let version = info.split_once("systemd-boot ").and_then(|(_, version)| {
            let mut parts = version.split(|char: char| !char.is_ascii_digit());
            parts.find_map(|part| part.parse::<u32>().ok())
        });
        if version < Some(OLDEST) {
            return Err(NoTrialBoot::OldSystemdBoot.into());
        }
        let own = own_entries(host).into_iter().next();
        let own = own.ok_or(NoTrialBoot::NoEntry)?;
        let mut machine = own.get("machine-id");
        machine.retain(|char| char.is_ascii_hexdigit());
        // A default of `MACHINE-ID-*` takes the first entry that it matches, and so still counts.
        let settings = PARTITIONS.map(|at| host.text(&format!("{at}/loader/loader.conf")));
        let mut settings = (settings.iter().flat_map(|text| text.lines())).map(key_and_value);
        let is_open = |pattern: &str| {
            let start = pattern.trim_end_matches(".conf").strip_suffix('*');
            start.is_some_and(|start| format!("{machine}-").starts_with(start))
        };
        if host.has(CHOSEN) || settings.any(|(key, value)| key == "default" && !is_open(value)) {
            return Err(NoTrialBoot::FixedDefault.into());
        }
        let (folder, _) = own.path.rsplit_once('/').unwrap_or_default();
        let stem = format!("{folder}/{machine}{OURS}");
        Ok(Self { stem })
    }

    pub(super) fn menu(&self, host: &Host) -> Vec<Entry> {
        let entry = |file: &EntryFile| {
            let is_kept =
                |line: &&str| !["title", "sort-key", "options"].contains(&key_and_value(line).0);
            let lines = file.text.lines().filter(is_kept).map(String::from);
            Entry {
                name: file.get("version"),
                lines: lines
                    .chain([format!("options {}", file.get("options"))])
                    .collect(),
            }
        };
        own_entries(host).iter().map(entry).collect()
    }

    pub(super) fn hold(&self, host: &Host, old: &Entry, new: Option<&Entry>) -> Vec<Edit> {
        let file = |name: &str, title: &str, place: u8, lines: &[String]| {
            let text = format!(
                "title {title}\nsort-key 0-millwright-{place}\n{}\n",
                lines.join("\n")
            );
            (format!("{}{name}.conf", self.stem), Some(text))
        };
        let mut wanted = vec![file("previous", "The last good boot", 1, &old.lines)];
        wanted.extend(new.map(|new| {
            let lines = new.lines.iter().map(|line| match key_and_value(line).0 {
                "options" => with_trial(line),
                _ => line.clone(),
            });
            file("trial+1", "Trial boot", 0, &Vec::from_iter(lines))
        }));
        let mut edits = removal(host);
        edits.retain(|(path, _)| wanted.iter().all(|other| other.0 != *path));
        [edits, wanted].concat()
    }
}
