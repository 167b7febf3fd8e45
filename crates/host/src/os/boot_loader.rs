//! Kernel arguments on a machine with no deployments, by the means of its boot loader.
//!
//! A [`CommandLine`] stands in for a deployment, and its ID is all of it. So it is staged, released
//! before the reboot, confirmed after it and gone back from as one is, with no record of its own.

use std::collections::BTreeSet;

use millwright_api::node_info::BootLoader;
use millwright_api::stored;
use millwright_render::effect::{Os, OsField, split_arguments};
use serde::{Deserialize, Serialize};

use super::LONG_TIMEOUT;
use super::trial::entry::without_trial;
use super::trial::systemd_boot::{COMMAND_LINE, own_entries};
use crate::Host;
use crate::error::{Error, Result};
use crate::inode::{Access, Inode};
use crate::overlay::Overlay;
use crate::refusal::Reason;
use crate::standalone::put_labelled;
use crate::tools::Tools;

/// `grub-mkconfig` reads these after `/etc/default/grub`, in the order of their names.
const DROP_IN: &str = "/etc/default/grub.d/zz-millwright.cfg";

const MENU: &str = "/boot/grub/grub.cfg";
const NEXT_MENU: &str = "/boot/grub/grub.cfg.millwright";

/// One side of a change of the arguments.
#[derive(Serialize, Deserialize)]
pub(super) struct CommandLine {
    /// What the config asks for.
    ours: Vec<String>,
    /// What only the other side asks for.
    gone: Vec<String>,
    /// The machine's own arguments that have the name of any of those.
    theirs: Vec<String>,
}

fn name(argument: &str) -> &str {
    argument.split('=').next().unwrap_or_default()
}

impl CommandLine {
    pub(super) fn of(id: &str) -> Option<Self> {
        stored::decode(id).ok()
    }

    /// Whether the running kernel has been given it.
    pub(super) fn is_running(&self, host: &Host) -> bool {
        let running = host.command_line();
        let count = |words: &[String], word| words.iter().filter(|other| *other == word).count();
        self.ours.iter().all(|word| running.contains(word))
            && (self.gone.iter()).all(|word| count(&running, word) <= count(&self.theirs, word))
    }

    /// Has the next boot get it. Any part of this may be repeated.
    pub(super) fn write(&self, host: &Host) -> Result<()> {
        let (loader, tools) = host.plain_boot_loader().ok_or(Error::NoDeployments)?;
        if loader == BootLoader::SystemdBoot {
            self.write_entries(host)?;
            return self.write_template(host);
        }
        if loader == BootLoader::Grubby {
            // grubby replaces every argument of a name, and so is given the machine's own again.
            let names =
                BTreeSet::from_iter(self.ours.iter().chain(&self.gone).map(|word| name(word)));
            let remove = format!("--remove-args={}", Vec::from_iter(names).join(" "));
            let add = format!(
                "--args={}",
                [&self.theirs[..], &self.ours].concat().join(" ")
            );
            let argv = ["grubby", "--update-kernel=ALL", &remove, &add];
            tools.run(&argv, LONG_TIMEOUT)?;
            return self.write_template(host);
        }
        let path = Overlay::new(&host.disk).locate(DROP_IN)?;
        if self.ours.is_empty() {
            host.disk.remove(&path)?;
        } else {
            let text = format!(
                "# Written by millwright.\nGRUB_CMDLINE_LINUX_DEFAULT=\"$GRUB_CMDLINE_LINUX_DEFAULT {}\"\n",
                self.ours.join(" ")
            );
            let file = Inode::file(text.as_bytes(), Access::PUBLIC_FILE);
            put_labelled(&host.disk, &path, ".millwright-grub", &file)?;
        }
        // `update-grub` writes over the menu in place, and a power cut would leave half of one.
        tools.run(&["grub-mkconfig", "-o", NEXT_MENU], LONG_TIMEOUT)?;
        let menu = Overlay::new(&host.disk).text(NEXT_MENU)?;
        let menu = menu.ok_or_else(|| Error::Missing(NEXT_MENU.into()))?;
        host.edit_boot_files(vec![(MENU.into(), Some(menu)), (NEXT_MENU.into(), None)])
    }

    /// Does to a line of arguments what grubby is told to.
    fn edit(&self, line: &str) -> String {
        let mut words = Vec::from_iter(split_arguments(line));
        let for_init = words.iter().position(|word| word == "--");
        let for_init = words.split_off(for_init.unwrap_or(words.len()));
        let named = || self.ours.iter().chain(&self.gone);
        words.retain(|word| named().all(|other| name(other) != name(word)));
        [&words[..], &self.theirs, &self.ours, &for_init]
            .concat()
            .join(" ")
    }

    fn write_entries(&self, host: &Host) -> Result<()> {
        let entries = own_entries(host).into_iter().map(|file| {
            let is_other = |line: &&str| line.split_whitespace().next() != Some("options");
            let others = Vec::from_iter(file.text.lines().filter(is_other)).join("\n");
            let text = format!("{others}\noptions {}\n", self.edit(&file.get("options")));
            (file.path, Some(text))
        });
        host.edit_boot_files(entries.collect())
    }

    /// Edits what the entries of later kernels are made from, if the machine has that.
    fn write_template(&self, host: &Host) -> Result<()> {
        let template = COMMAND_LINE.into_iter().find(|name| host.has(name));
        let template = template.map(|name| {
            let text = host.text(name);
            let lines = text
                .lines()
                .filter(|line| !line.trim_start().starts_with('#'));
            let text = self.edit(&Vec::from_iter(lines).join(" ")) + "\n";
            (COMMAND_LINE[0].into(), Some(text))
        });
        host.edit_boot_files(Vec::from_iter(template))
    }
}

impl Host {
    /// The boot loader, if it is one whose arguments are set here.
    pub(super) fn plain_boot_loader(&self) -> Option<(BootLoader, &dyn Tools)> {
        let loader = self.boot_loader();
        let is_known = match loader {
            BootLoader::Grub | BootLoader::Grubby => true,
            // A unified kernel image has its arguments inside, and no entry file.
            BootLoader::SystemdBoot => !own_entries(self).is_empty(),
            _ => false,
        };
        is_known.then_some((loader, self.tools.as_deref()?))
    }

    /// The running kernel's arguments, without those of a trial boot.
    pub(super) fn command_line(&self) -> Vec<String> {
        without_trial(split_arguments(&self.text("/proc/cmdline")).collect())
    }

    /// Why a machine with no deployments cannot give the field its value, if it cannot.
    pub(super) fn plain_refusal(&self, field: OsField, to: &Os) -> Option<Reason> {
        if field != OsField::KernelArguments || self.tools.is_none() {
            return Some(Reason::NotImageBased);
        }
        // Each passes through a shell and GRUB's own language, and its name through `sed`.
        let only = |text: &str, marks: &str| {
            text.chars()
                .all(|char| char.is_ascii_alphanumeric() || marks.contains(char))
        };
        let is_plain = |word: &String| {
            only(word, "._-,:=/@+%^!")
                && only(name(word), "._-")
                && word.starts_with(|char: char| char.is_ascii_alphanumeric())
        };
        match self.plain_boot_loader() {
            None => Some(Reason::OtherBootLoader(self.boot_loader())),
            Some(_) => (!to.kernel_arguments.iter().all(is_plain)).then_some(Reason::GrubArgument),
        }
    }

    /// The IDs of the present command line and of the new one.
    pub(super) fn stage_command_line(&self, from: &Os, to: &Os) -> Result<(String, String)> {
        let (loader, tools) = self.plain_boot_loader().ok_or(Error::NoDeployments)?;
        // What would fail after the drain fails now. Neither of these writes anything.
        match loader {
            BootLoader::Grubby => tools.run(&["grubby", "--info=ALL"], LONG_TIMEOUT)?,
            BootLoader::Grub => tools.run(&["grub-mkconfig"], LONG_TIMEOUT)?,
            _ => String::new(),
        };
        let (from, to) = (&from.kernel_arguments, &to.kernel_arguments);
        let mut theirs = self.command_line();
        for word in from {
            if let Some(index) = theirs.iter().rposition(|other| other == word) {
                theirs.remove(index);
            }
        }
        theirs.retain(|own| from.iter().chain(to).any(|word| name(word) == name(own)));
        let side = |ours: &Vec<String>, other: &Vec<String>| {
            let gone = other
                .iter()
                .filter(|word| !ours.contains(word))
                .cloned()
                .collect();
            let (ours, theirs) = (ours.clone(), theirs.clone());
            stored::encode(&CommandLine { ours, gone, theirs })
        };
        Ok((side(from, to), side(to, from)))
    }
}
