//! systemd units: their files, drop-ins, masks and enablement.
//!
//! We make the links that `systemctl enable` would, so they are part of the transaction, and so no
//! systemd is needed.

mod files;
mod foreign;
mod links;
mod preset;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use millwright_render::Subject;
use millwright_render::effect::Unit;
use millwright_render::unit::{self, DIRECTORY, MASK};

use self::files::Found;
pub(crate) use self::foreign::{apply_presets, list_foreign_paths, trim_ignition_presets};
use self::preset::Presets;
use crate::builder::Builder;
use crate::error::{Result, refuse};
use crate::inode::{Access, Ids, Inode};
use crate::overlay::Overlay;
use crate::refusal::Reason;

/// What is to become of a unit. Disabling sorts first, so that an alias can pass to another unit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Enablement {
    Disable,
    Enable,
    /// Enable it because the machine's presets say so.
    Preset,
}

pub(crate) fn add(
    builder: &mut Builder<'_>,
    units: &BTreeMap<String, Unit>,
    os_changes: bool,
) -> Result<()> {
    let presets = Presets::read(&builder.overlay)?;
    let mut requests = Vec::new();
    for (name, unit) in units {
        let subject = Subject::Unit(name.clone());
        builder.attempt(&subject, |builder| {
            let is_new = unit.contents.is_some()
                && matches!(files::find(&builder.overlay, name)?, Found::Nothing);
            add_files(builder, &subject, name, unit)?;
            match unit.enabled {
                Some(false) => requests.push((Enablement::Disable, subject.clone(), name.clone())),
                _ if unit.mask == Some(true) => {}
                Some(true) => requests.push((Enablement::Enable, subject.clone(), name.clone())),
                // A unit that the machine has keeps its state. By `disable *`, which is a usual
                // preset, a mere drop-in for the kubelet would otherwise turn it off.
                None if is_new => requests.extend(
                    presets
                        .enabled(name)
                        .into_iter()
                        .map(|name| (Enablement::Preset, subject.clone(), name)),
                ),
                None => {}
            }
            Ok(())
        })?;
    }
    requests.sort();
    for (enablement, subject, name) in requests {
        let enabled = enablement != Enablement::Disable;
        // What the config says of a unit outranks another unit's `Also=`.
        let is_exempt = |other: &str| {
            units
                .get(other)
                .is_some_and(|unit| unit.enabled == Some(!enabled))
        };
        builder.attempt(&subject, |builder| {
            if enabled {
                enable(builder, &subject, &name, enablement, is_exempt, os_changes)
            } else {
                disable(builder, &subject, &name, is_exempt)
            }
        })?;
    }
    Ok(())
}

fn add_files(builder: &mut Builder<'_>, subject: &Subject, name: &str, unit: &Unit) -> Result<()> {
    let file = Path::new(DIRECTORY).join(name);
    if unit.mask == Some(true) {
        builder.claim(subject, &file, Inode::Symlink(MASK.into(), Ids::ROOT))?;
    } else if let Some(contents) = &unit.contents {
        builder.claim(
            subject,
            &file,
            Inode::file(&contents.0, Access::PUBLIC_FILE),
        )?;
    } else if unit.mask == Some(false) && builder.overlay.follow(&file)? == Path::new(MASK) {
        builder.claim(subject, &file, Inode::Absent)?;
    }
    for (dropin, contents) in &unit.dropins {
        let file = unit::dropin_path(name, dropin);
        let file = Path::new(&file);
        let mut inode = Inode::file(&contents.0, Access::PUBLIC_FILE);
        // Ignition writes an empty drop-in out, which is as good as none and no reason for a change:
        // <https://github.com/coreos/ignition/blob/v2.20.0/internal/exec/util/unit.go#L59>.
        if contents.0.is_empty()
            && !builder
                .overlay
                .disk
                .holds(&builder.overlay.locate(file)?, &inode)?
        {
            inode = Inode::Absent;
        }
        builder.claim(subject, file, inode)?;
    }
    Ok(())
}

fn enable(
    builder: &mut Builder<'_>,
    subject: &Subject,
    name: &str,
    enablement: Enablement,
    is_exempt: impl Fn(&str) -> bool,
    os_changes: bool,
) -> Result<()> {
    // A unit may come with the image, an extension or a package of the same change.
    let staged = match files::find(&builder.overlay, name)? {
        Found::Nothing => crate::os::staged_files(builder.overlay.disk, builder.state)?,
        _ => None,
    };
    let staged = staged.as_ref().map(Overlay::new);
    match files::find(staged.as_ref().unwrap_or(&builder.overlay), name)? {
        Found::Unit(_) => {}
        // The agent checks again once the change is staged or installed.
        Found::Nothing if os_changes && staged.is_none() => {}
        Found::Masked => {
            return refuse(Reason::Masked);
        }
        Found::Nothing if files::has_vendor_units(&builder.overlay)? => {
            return refuse(Reason::NoSuchUnit);
        }
        Found::Nothing => builder.warn(&format!(
            "there are no vendor units here, so {subject} is not enabled"
        )),
    }
    for unit in files::family(staged.as_ref().unwrap_or(&builder.overlay), name, is_exempt)?
        .into_values()
        .flatten()
    {
        // A preset passes over a value that is not valid. See `UNIT_FILE_IGNORE_AUXILIARY_FAILURE` in
        // <https://github.com/systemd/systemd/blob/207aafe7e1c8/src/shared/install.c>.
        let is_required = enablement == Enablement::Enable;
        for link in unit
            .install
            .links()
            .filter(|link| is_required || link.is_ok())
        {
            let link = PathBuf::from(link?);
            if let Some(inode) = links::needed(&builder.overlay, &link, &unit.file)? {
                builder.claim(subject, &link, inode)?;
            }
        }
    }
    Ok(())
}

fn disable(
    builder: &mut Builder<'_>,
    subject: &Subject,
    name: &str,
    is_exempt: impl Fn(&str) -> bool,
) -> Result<()> {
    let family = files::family(&builder.overlay, name, is_exempt)?
        .into_keys()
        .collect();
    let links = links::existing(&builder.overlay, Path::new(DIRECTORY), &family)?;
    links
        .iter()
        .try_for_each(|link| builder.claim(subject, link, Inode::Absent))
}
