//! Trial boots with GRUB, by a block at the end of the file that `grub.cfg` keeps for additions.
//!
//! The block's entries are copies of the machine's own. GRUB starts the trial only once it has read
//! back its own note that it did, so one that cannot write boots the old entry, and never loops.

use std::path::Path;

use millwright_render::Effect;

use super::entry::{Entry, EntryFile, key_and_value, with_trial};
use super::files::Edit;
use super::{NoTrialBoot, Progress};
use crate::Host;
use crate::error::Result;
use crate::overlay::Overlay;
use crate::tools::SHORT_TIMEOUT;

const FOLDERS: [&str; 2] = ["/boot/grub2", "/boot/grub"];
/// The first is read by `grub-mkconfig`'s menus, and by bootupd's:
/// <https://github.com/coreos/bootupd/blob/6474239cd1/src/grub2/configs.d/41_custom.cfg>.
/// Older CoreOS reads only the second.
const HOOKS: [&str; 2] = ["custom.cfg", "user.cfg"];
/// An environment block of our own, as other programs rewrite `grubenv` in each boot.
const NOTE: &str = "millwright.env";
const NOTE_BYTES: usize = 1024;
const BEGIN: &str = "\n### BEGIN millwright ###\n";
const END: &str = "### END millwright ###\n";
const ENTRIES: &str = "/boot/loader/entries";
/// ostree replaces the folder `loader` whenever its entries change. A file in there tells GRUB that
/// they are still those from before the finalization, or those that were copied after it.
const BEFORE: &str = "loader/millwright-before";
const COPIED: &str = "loader/millwright-copied";
/// Those on which `save_env` works: <https://www.gnu.org/software/grub/manual/grub/html_node/Environment-block.html>.
const WRITABLE: [&str; 5] = ["ext2", "ext3", "ext4", "xfs", "vfat"];

pub(super) struct Grub {
    folder: &'static str,
    /// The path of the file that gets the block.
    hook: String,
}

/// Whether GRUB reads a line as the words of one command, and only `with_variables` expands any.
pub(in crate::os) fn is_words(line: &str, with_variables: bool) -> bool {
    let (mut chars, mut quote, mut last) = (line.chars(), None, ' ');
    let is_name = |char: char| char.is_ascii_alphanumeric() || char == '_';
    while let Some(char) = chars.next() {
        let is_plain = match (quote, char) {
            (_, '\n' | '\r' | '\0') => false,
            (Some(open), _) if open == char => quote.take().is_some(),
            (Some('\''), _) => true,
            (_, '\\') => chars.next().is_some_and(|next| !next.is_control()),
            (_, '$') => with_variables && chars.as_str().starts_with(is_name),
            (None, '\'' | '"') => quote.replace(char).is_none(),
            (None, '#') => !last.is_ascii_whitespace(),
            (None, _) => !";|&<>{}".contains(char),
            (Some(_), _) => true,
        };
        if !is_plain {
            return false;
        }
        last = char;
    }
    quote.is_none()
}

/// The folder of the GRUB that has started the machine, if one has.
pub(in crate::os) fn folder(host: &Host) -> Option<&'static str> {
    let is_grubs = host.text("/proc/cmdline").starts_with("BOOT_IMAGE=");
    let mut folders = FOLDERS.into_iter();
    folders.find(|folder| is_grubs && host.has(&format!("{folder}/grub.cfg")))
}

fn variable(block: &str, name: &str) -> Option<String> {
    let value = |line: &str| Some(line.strip_prefix(name)?.strip_prefix('=')?.into());
    block.lines().find_map(value)
}

pub(super) fn progress(host: &Host) -> Option<Progress> {
    let note = |folder| variable(&host.text(&format!("{folder}/{NOTE}")), "millwright_trial");
    match &*FOLDERS.into_iter().find_map(note)? {
        "armed" => Some(Progress::Armed),
        "tried" => Some(Progress::Tried),
        _ => None,
    }
}

/// The rest of a file that has the block.
fn without_block(text: &str) -> Option<String> {
    let (before, rest) = text.split_once(BEGIN)?;
    Some([before, rest.split_once(END)?.1].concat())
}

pub(super) fn removal(host: &Host) -> Vec<Edit> {
    let mut edits = Vec::new();
    for folder in FOLDERS {
        for hook in HOOKS.map(|name| format!("{folder}/{name}")) {
            let rest = without_block(&host.text(&hook));
            edits.extend(rest.map(|rest| (hook, Some(rest).filter(|rest| !rest.is_empty()))));
        }
        edits.push((format!("{folder}/{NOTE}"), None));
    }
    edits.extend([BEFORE, COPIED].map(|name| (format!("/boot/{name}"), None)));
    edits
}

/// The commands that `blscfg` makes of a file. It too takes each value for GRUB's own language:
/// <https://github.com/rhboot/grub2/blob/fedora-40/grub-core/commands/blscfg.c>.
fn commands(file: &EntryFile, name: &str, options: &str) -> Option<Entry> {
    let kernel = Some(file.get("linux")).filter(|path| !path.is_empty())?;
    let prelude = [
        "load_video",
        "set gfxpayload=keep",
        "insmod gzio",
        "insmod linux",
    ];
    let mut lines = Vec::from(prelude.map(String::from));
    lines.push(format!("linux {kernel} {options}"));
    for key in ["initrd", "devicetree"] {
        let value = file.get(key);
        lines.extend((!value.is_empty()).then(|| format!("{key} {value}")));
    }
    let name = name.into();
    (lines.iter().all(|line| is_words(line, true))).then_some(Entry { name, lines })
}

/// The release in a kernel's path.
fn release(path: &str) -> Option<&str> {
    let name = path.split_whitespace().next()?.rsplit('/').next()?;
    Some(name.split_once('-')?.1.trim_end_matches(".efi.signed"))
}

fn is_kernel(line: &str) -> bool {
    ["linux", "linux16", "linuxefi"].contains(&key_and_value(line).0)
}

fn menu_entry(title: &str, id: &str, lines: impl Iterator<Item = String>) -> String {
    let lines = String::from_iter(lines.map(|line| format!("    {line}\n")));
    format!("  menuentry '{title}' --unrestricted --id {id} {{\n{lines}  }}\n")
}

impl Host {
    pub(super) fn deployment_entry(&self, id: &str) -> Result<Entry> {
        let file = self.entry_file(id).ok();
        let entry = file.and_then(|file| commands(&file, id, &file.get("options")));
        Ok(entry.ok_or(NoTrialBoot::NoEntry)?)
    }
}

impl Grub {
    pub(super) fn find(host: &Host) -> Result<Self> {
        let is_ostree = host.has_deployments();
        let folder = folder(host).ok_or(match is_ostree {
            true => NoTrialBoot::OstreeWithoutGrub,
            false => NoTrialBoot::OtherLoader,
        })?;
        let config = host.text(&format!("{folder}/grub.cfg"));
        let is_read = |name: &&str| {
            let mut lines = config.lines().map(key_and_value);
            lines.any(|(command, path)| {
                command == "source" && path.trim_end_matches(';').ends_with(&format!("/{name}"))
            })
        };
        // Elsewhere `user.cfg` is read before the menu, and holds the password.
        let mut hooks = HOOKS.into_iter().take(if is_ostree { 2 } else { 1 });
        let hook = format!(
            "{folder}/{}",
            hooks.find(is_read).ok_or(NoTrialBoot::NoHook)?
        );
        let is_taken = |file: crate::inode::File| {
            let effect = host.current().ok().flatten();
            let effect = effect.and_then(|config| Effect::of(&config).ok());
            str::from_utf8(&file.contents).is_err()
                || effect.is_some_and(|effect| effect.paths.contains_key(&hook))
        };
        if host.has(&format!("{folder}/grub.cfg.sig"))
            || Overlay::new(&host.disk).read(&hook)?.is_some_and(is_taken)
        {
            return Err(NoTrialBoot::HookIsTaken(hook).into());
        }
        let mount = host.mount_of(Path::new(folder));
        let storage = mount.map_or(Some("an unknown device".into()), |mount| {
            let device =
                Overlay::new(&host.disk).follow(format!("/sys/dev/block/{}", mount.device));
            let is_virtual =
                device.is_ok_and(|path| path.starts_with("/sys/devices/virtual/block"));
            match WRITABLE.contains(&&*mount.file_system) {
                true => is_virtual.then(|| "LVM, RAID or an encrypted device".into()),
                false => Some(mount.file_system),
            }
        });
        match storage {
            Some(storage) => Err(NoTrialBoot::Unwritable(folder, storage).into()),
            None => Ok(Self { folder, hook }),
        }
    }

    /// The machine's own entries, with its default first.
    pub(super) fn menu(&self, host: &Host) -> Result<Vec<Entry>> {
        let saved = host.text(&format!("{}/grubenv", self.folder));
        let config = host.text(&format!("{}/grub.cfg", self.folder));
        let (mut menu, default) = match config.lines().any(|line| line.trim() == "blscfg") {
            true => files_menu(host, &saved)?,
            false => script_menu(&config, &saved),
        };
        let default = menu.remove(default.ok_or(NoTrialBoot::FixedDefault)?);
        Ok([vec![default], menu].concat())
    }

    pub(super) fn hold(&self, host: &Host, old: &Entry, new: Option<&Entry>) -> Vec<Edit> {
        let note = format!("$prefix/{NOTE}");
        let mut script = match host.has_deployments() {
            true => format!("if [ -f {note} -a -f $prefix/../{COPIED} ]; then\n"),
            false => format!("if [ -f {note} ]; then\n"),
        };
        let lines = old.lines.iter().cloned();
        script += &menu_entry("The last good boot", "millwright-previous", lines);
        script += "  set default=millwright-previous\n  set fallback=0\n";
        let Some(new) = new else {
            return vec![self.note(""), self.block(host, &(script + "fi\n"))];
        };
        let lines = new.lines.iter().map(|line| match is_kernel(line) {
            true => with_trial(line),
            false => line.clone(),
        });
        // A kernel that does not load would leave GRUB waiting at its menu.
        let lines = lines.chain(["boot", "reboot"].map(String::from));
        script += &menu_entry("Trial boot", "millwright-trial", lines);
        script += &format!(
            r#"  load_env -f {note} millwright_trial
  if [ "$millwright_trial" = armed ]; then
    set millwright_trial=tried
    save_env -f {note} millwright_trial
    set millwright_trial=
    load_env -f {note} millwright_trial
    if [ "$millwright_trial" = tried ]; then
      set default=millwright-trial
    fi
  fi
fi
"#
        );
        let copied = (format!("/boot/{COPIED}"), Some(String::new()));
        let edits = host.has_deployments().then_some(copied).into_iter();
        (edits.chain([self.block(host, &script), self.note("armed")])).collect()
    }

    /// Once ostree has put a new deployment first, the one that runs now is second.
    pub(super) fn hold_through_finalization(&self, host: &Host) -> Vec<Edit> {
        let script = format!(
            "if [ -d $prefix/../loader/entries -a ! -f $prefix/../{BEFORE} ]; then\n  set default=1\nfi\n"
        );
        let before = (format!("/boot/{BEFORE}"), Some(String::new()));
        vec![before, self.note(""), self.block(host, &script)]
    }

    fn note(&self, progress: &str) -> Edit {
        let text = format!("# GRUB Environment Block\nmillwright_trial={progress}\n");
        let path = format!("{}/{NOTE}", self.folder);
        (path, Some(format!("{text:#<NOTE_BYTES$}")))
    }

    fn block(&self, host: &Host, script: &str) -> Edit {
        let text = host.text(&self.hook);
        let theirs = without_block(&text).unwrap_or(text);
        (
            self.hook.clone(),
            Some([&theirs, BEGIN, script, END].concat()),
        )
    }
}

/// The entries that `blscfg` reads, and the index of the default.
fn files_menu(host: &Host, saved: &str) -> Result<(Vec<Entry>, Option<usize>)> {
    // RHEL 8 keeps the arguments of all entries in this variable, so a copy must have its value.
    let shared = variable(saved, "kernelopts").unwrap_or("$kernelopts".into());
    let entry = |file: &EntryFile| {
        let options = file.get("options").replace("$kernelopts", &shared);
        commands(file, release(&file.get("linux"))?, &options)
    };
    let menu = Vec::from_iter(EntryFile::all(host, ENTRIES).iter().filter_map(entry));
    let tools = host
        .tools
        .as_deref()
        .filter(|_| host.has("/usr/sbin/grubby"));
    let tools = tools.ok_or(NoTrialBoot::NoEntry)?;
    let default = tools.run(&["grubby", "--default-kernel"], SHORT_TIMEOUT)?;
    let default = menu
        .iter()
        .position(|entry| Some(&*entry.name) == release(&default));
    Ok((menu, default))
}

/// The entries that `grub-mkconfig` has written, and the index of the default.
fn script_menu(config: &str, saved: &str) -> (Vec<Entry>, Option<usize>) {
    let (mut lines, mut entries, mut default) = (config.lines().map(str::trim), Vec::new(), "0");
    while let Some(line) = lines.next() {
        if line.starts_with("menuentry ") {
            // These would have GRUB remember the copy. Ubuntu's variable has it load the initramfs.
            let body = (lines.by_ref().take_while(|line| *line != "}"))
                .filter(|line| !["savedefault", "recordfail", "initrdfail"].contains(line))
                .map(|line| line.replace("\"${initrdfail}\"", "1"));
            entries.push((line, Vec::from_iter(body)));
        } else if let Some(value) = line.strip_prefix("set default=")
            && !value.contains("next_entry")
        {
            default = value.trim_matches('"');
        }
    }
    let default = default.replace(
        "${saved_entry}",
        &variable(saved, "saved_entry").unwrap_or_default(),
    );
    let name = format!("'{}'", default.rsplit('>').next().unwrap_or_default());
    let default = match &*default {
        "" | "0" => Some(0),
        _ => entries.iter().position(|(head, _)| head.contains(&name)),
    };
    let (mut menu, mut index) = (Vec::new(), None);
    for (at, (_, lines)) in entries.into_iter().enumerate() {
        let kernel = lines.iter().find(|line| is_kernel(line));
        if let Some(name) = kernel.and_then(|line| release(key_and_value(line).1)) {
            index = index.or((default == Some(at)).then_some(menu.len()));
            let name = name.into();
            menu.push(Entry { name, lines });
        }
    }
    (menu, index)
}
