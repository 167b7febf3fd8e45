//! Disks, arrays, encrypted volumes and file systems: each can be made as described.
//!
//! See <https://github.com/coreos/ignition/blob/v2.20.0/config/v3_5/types/disk.go>, and the files beside it.

use std::collections::BTreeSet;

use super::paths::absolute;
use super::sources::web_address;
use super::{given, missing, one_of, unique};
use crate::issue::{Field, Report};
use crate::storage::{Clevis, Disk, Filesystem, Luks, Partition, Raid, Storage};

pub(super) fn check(storage: &Storage, report: &mut Report) {
    let section = Field::new("storage");
    unique(section.items("disks", &storage.disks), report);
    section
        .items("disks", &storage.disks)
        .for_each(|(at, entry)| disk(entry, &at, report));
    unique(section.items("filesystems", &storage.filesystems), report);
    section
        .items("filesystems", &storage.filesystems)
        .for_each(|(at, entry)| filesystem(entry, &at, report));
    unique(section.items("luks", &storage.luks), report);
    section
        .items("luks", &storage.luks)
        .for_each(|(at, entry)| luks(entry, &at, report));
    unique(section.items("raid", &storage.raid), report);
    section
        .items("raid", &storage.raid)
        .for_each(|(at, entry)| raid(entry, &at, report));
}

fn disk(disk: &Disk, at: &Field, report: &mut Report) {
    absolute(&disk.device, at.key("device"), report);
    unique(at.items("partitions", &disk.partitions), report);
    let deletes = disk
        .partitions
        .iter()
        .any(|partition| partition.should_exist == Some(false));
    let mut labels = BTreeSet::new();
    for (at, it) in at.items("partitions", &disk.partitions) {
        partition(it, &at, report);
        if it.label.as_ref().is_some_and(|label| !labels.insert(label)) {
            report.error(
                at.clone(),
                "duplicate",
                "has the label of an earlier partition",
            );
        }
        if deletes && it.number == 0 {
            report.error(
                at.key("number"),
                "conflict",
                "is required on a disk where a partition is deleted",
            );
        }
    }
    overlaps(disk, at, report);
}

fn overlaps(disk: &Disk, at: &Field, report: &mut Report) {
    let extent = |(at, partition): (Field, &Partition)| {
        Some((
            partition.start_mib.filter(|start| *start != 0)?,
            partition.size_mib?,
            at,
        ))
    };
    let mut extents: Vec<_> = at
        .items("partitions", &disk.partitions)
        .filter_map(extent)
        .collect();
    extents.sort();
    let mut free = i64::MIN;
    for (start, size, at) in extents {
        if start < free {
            report.error(at, "conflict", "overlaps another partition");
        }
        free = free.max(start.saturating_add(size.max(1)));
    }
}

fn partition(partition: &Partition, at: &Field, report: &mut Report) {
    let Partition {
        label,
        start_mib,
        size_mib,
        guid,
        type_guid,
        ..
    } = partition;
    let described = label.is_some()
        || start_mib.or(*size_mib).is_some()
        || given(guid).or(given(type_guid)).is_some();
    if partition.should_exist == Some(false) && described {
        report.error(
            at.key("shouldExist"),
            "conflict",
            "is false, so the partition can have only a number",
        );
    }
    if partition.number == 0 && label.is_none() {
        report.error(at.clone(), "missing", "needs a number or a label");
    }
    for (key, amount) in [("startMiB", start_mib), ("sizeMiB", size_mib)] {
        if amount.is_some_and(i64::is_negative) {
            report.error(at.key(key), "invalid-value", "cannot be negative");
        }
    }
    label_fits(label, 36, at, report);
    if label.as_ref().is_some_and(|label| label.contains(':')) {
        report.error(at.key("label"), "invalid-value", "cannot hold `:`");
    }
    for (key, guid) in [("guid", guid), ("typeGuid", type_guid)] {
        if given(guid).is_some_and(|guid| !is_guid(guid)) {
            report.error(
                at.key(key),
                "invalid-value",
                "must be a GUID: hex digits in groups of 8-4-4-4-12",
            );
        }
    }
}

fn is_guid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text
            .bytes()
            .all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

fn label_fits(label: &Option<String>, longest: usize, at: &Field, report: &mut Report) {
    if label.as_ref().is_some_and(|label| label.len() > longest) {
        report.error(
            at.key("label"),
            "invalid-value",
            format!("is longer than {longest} bytes"),
        );
    }
}

fn filesystem(filesystem: &Filesystem, at: &Field, report: &mut Report) {
    const LONGEST_LABELS: [(&str, usize); 6] = [
        ("ext4", 16),
        ("btrfs", 256),
        ("xfs", 12),
        ("vfat", 11),
        ("swap", 15),
        ("none", usize::MAX),
    ];
    let Filesystem {
        device,
        format,
        label,
        mount_options,
        options,
        path,
        uuid,
        wipe_filesystem,
    } = filesystem;
    absolute(device, at.key("device"), report);
    if let Some(path) = given(path) {
        absolute(path, at.key("path"), report);
    }
    let Some(format) = given(format) else {
        let named = [path, label, uuid]
            .into_iter()
            .any(|field| given(field).is_some());
        if named
            || *wipe_filesystem == Some(true)
            || !options.is_empty()
            || !mount_options.is_empty()
        {
            missing(at.key("format"), report);
        }
        return;
    };
    one_of(
        format,
        &LONGEST_LABELS.map(|(name, _)| name),
        at.key("format"),
        report,
    );
    if format == "none" {
        report.require((3, 3), at.key("format"), "the format none");
    }
    if let Some((_, longest)) = LONGEST_LABELS.iter().find(|(name, _)| *name == format) {
        label_fits(label, *longest, at, report);
    }
}

fn raid(raid: &Raid, at: &Field, report: &mut Report) {
    const PLAIN: [&str; 4] = ["linear", "raid0", "0", "stripe"];
    const REDUNDANT: [&str; 11] = [
        "raid1", "1", "mirror", "raid4", "4", "raid5", "5", "raid6", "6", "raid10", "10",
    ];
    let level = raid.level.as_deref().unwrap_or_default();
    one_of(
        level,
        &[&PLAIN[..], &REDUNDANT].concat(),
        at.key("level"),
        report,
    );
    if PLAIN.contains(&level) && raid.spares.is_some_and(|spares| spares != 0) {
        report.error(
            at.key("spares"),
            "conflict",
            "must be 0 at a level without redundancy",
        );
    }
    if raid.devices.is_empty() {
        missing(at.key("devices"), report);
    }
    unique(at.items("devices", &raid.devices), report);
    at.items("devices", &raid.devices)
        .for_each(|(at, device)| absolute(device, at, report));
}

fn luks(luks: &Luks, at: &Field, report: &mut Report) {
    if luks.name.contains('/') {
        report.error(at.key("name"), "invalid-name", "cannot hold `/`");
    }
    absolute(
        luks.device.as_deref().unwrap_or_default(),
        at.key("device"),
        report,
    );
    label_fits(&luks.label, 47, at, report);
    unique(at.items("openOptions", &luks.open_options), report);
    clevis(&luks.clevis, &at.key("clevis"), report);
    let has_other_key = has_stock_pins(&luks.clevis)
        || given(&luks.clevis.custom.pin)
            .or(given(&luks.key_file.source))
            .is_some();
    if luks.cex.enabled == Some(true) && has_other_key {
        report.error(
            at.key("cex"),
            "conflict",
            "cannot be used with clevis or a keyFile",
        );
    }
}

fn has_stock_pins(clevis: &Clevis) -> bool {
    !clevis.tang.is_empty()
        || clevis.tpm2 == Some(true)
        || clevis.threshold.is_some_and(|threshold| threshold != 0)
}

fn clevis(clevis: &Clevis, at: &Field, report: &mut Report) {
    let custom = &clevis.custom;
    if given(&custom.pin).or(given(&custom.config)).is_some() || custom.needs_network == Some(true)
    {
        // Spec 3.6 takes any pin that Clevis has.
        match given(&custom.pin) {
            Some(_) if report.level >= (3, 6) => {}
            pin => one_of(
                pin.unwrap_or_default(),
                &["tpm2", "tang", "sss"],
                at.key("custom.pin"),
                report,
            ),
        }
        if given(&custom.config).is_none() {
            missing(at.key("custom.config"), report);
        }
        if has_stock_pins(clevis) {
            report.error(
                at.key("custom"),
                "conflict",
                "cannot be used with tang, tpm2 or threshold",
            );
        }
    }
    unique(at.items("tang", &clevis.tang), report);
    for (at, tang) in at.items("tang", &clevis.tang) {
        web_address(&tang.url, at.key("url"), report);
        if given(&tang.thumbprint).is_none() {
            missing(at.key("thumbprint"), report);
        }
        if given(&tang.advertisement)
            .is_some_and(|text| serde_json::from_str::<serde_json::Value>(text).is_err())
        {
            report.error(at.key("advertisement"), "invalid-value", "must be JSON");
        }
    }
}
