//! Kernel arguments. Those that no config named stay as they are, in their order.

use millwright_render::effect::{Os, OsField, split_arguments};

use super::Deployment;
use super::trial::entry::EntryFile;
use super::trial::grub;
use crate::Host;
use crate::error::{Error, Result};
use crate::overlay::Overlay;
use crate::refusal::Reason;

impl Host {
    /// The whole command line after a change, if that differs from the running deployment's.
    pub(super) fn new_arguments(
        &self,
        booted: &Deployment,
        from: &Os,
        to: &Os,
    ) -> Result<Option<Vec<String>>> {
        if from.kernel_arguments == to.kernel_arguments {
            return Ok(None);
        }
        let present = self.arguments(booted)?;
        let mut wanted = present.clone();
        for old in &from.kernel_arguments {
            if let Some(index) = wanted.iter().rposition(|argument| argument == old) {
                wanted.remove(index);
            }
        }
        wanted.extend(to.kernel_arguments.iter().cloned());
        Ok((wanted != present).then_some(wanted))
    }

    /// Those of the deployment's boot entry. `/proc/cmdline` also has the boot loader's own.
    pub(super) fn arguments(&self, deployment: &Deployment) -> Result<Vec<String>> {
        let options = self.entry_file(&deployment.id)?.get("options");
        let words = split_arguments(&options);
        Ok(words.filter(|word| !word.starts_with("ostree=")).collect())
    }

    /// The boot entry of the deployment with this ID.
    pub(super) fn entry_file(&self, id: &str) -> Result<EntryFile> {
        for file in EntryFile::all(self, "/boot/loader/entries") {
            let options = file.get("options");
            let root = split_arguments(&options)
                .find_map(|word| word.strip_prefix("ostree=").map(String::from));
            if let Some(root) = root
                && Overlay::new(&self.disk).follow(root)?.ends_with(id)
            {
                return Ok(file);
            }
        }
        Err(Error::NoBootEntry)
    }

    /// GRUB runs an entry's arguments as part of a script, so a new one must be text to it.
    pub(super) fn script_refusal(&self, field: OsField, from: &Os, to: &Os) -> Option<Reason> {
        let is_text =
            |word: &String| from.kernel_arguments.contains(word) || grub::is_words(word, false);
        let is_refused = field == OsField::KernelArguments
            && grub::folder(self).is_some()
            && !to.kernel_arguments.iter().all(is_text);
        is_refused.then_some(Reason::GrubScript)
    }
}
