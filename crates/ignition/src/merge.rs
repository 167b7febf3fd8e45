//! Merges a child config over a parent: what the child sets wins, and the rest is inherited.
//!
//! These are Ignition's rules, but for two inheritances that could only give a broken config: a new
//! source does not keep what described the old one, and an owner does not mix a number with a name.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::config::*;
use crate::storage::*;

impl Config {
    /// This config with `child` merged over it. Two valid configs can give one that is not, as when
    /// one puts a file below the other's link, so [`validate`](Self::validate) the result.
    #[must_use]
    pub fn merge(mut self, child: Self) -> Self {
        self.absorb(child);
        self
    }
}

trait Merge {
    fn absorb(&mut self, child: Self);
}

/// An item of a list in which no two items may have the same key.
pub(crate) trait Keyed {
    fn key(&self) -> Cow<'_, str>;
}

macro_rules! keyed {
    ($($type:ident.$field:ident),*) => {$(
        impl Keyed for $type {
            fn key(&self) -> Cow<'_, str> {
                Cow::from(&self.$field)
            }
        }
    )*};
}

keyed!(
    File.path,
    Directory.path,
    Link.path,
    Disk.device,
    Filesystem.device,
    Tang.url
);
keyed!(
    Unit.name,
    Dropin.name,
    User.name,
    Group.name,
    Raid.name,
    Luks.name,
    HttpHeader.name
);

impl Keyed for String {
    fn key(&self) -> Cow<'_, str> {
        self.into()
    }
}

impl Keyed for Resource {
    fn key(&self) -> Cow<'_, str> {
        self.source.as_deref().unwrap_or_default().into()
    }
}

impl Keyed for Partition {
    fn key(&self) -> Cow<'_, str> {
        match (self.number, &self.label) {
            (0, Some(label)) => format!("label {label}").into(),
            (number, _) => format!("number {number}").into(),
        }
    }
}

/// Merges field by field. The pattern is exhaustive, so a new field cannot be forgotten.
///
/// The lists under `concatenating` are joined. The function under `preparing` first drops what the
/// parent is not to pass on.
macro_rules! fieldwise {
    ($($type:ident { $($field:ident),* } $(concatenating { $($list:ident),* })? $(preparing $prepare:ident)?;)*) => {$(
        impl Merge for $type {
            fn absorb(&mut self, child: Self) {
                $($prepare(self, &child);)?
                let Self { $($field,)* $($($list,)*)? } = child;
                $(self.$field.absorb($field);)*
                $($(self.$list.extend($list);)*)?
            }
        }
    )*};
}

fieldwise! {
    Config { ignition, kernel_arguments, passwd, storage, systemd };
    Ignition { config, proxy, security, timeouts };
    References { merge, replace };
    Proxy { http_proxy, https_proxy, no_proxy };
    Security { tls };
    Tls { certificate_authorities };
    Timeouts { http_response_headers, http_total };
    Verification { hash };
    HttpHeader { name, value };
    KernelArguments { should_exist, should_not_exist } preparing evict_arguments;
    Passwd { groups, users };
    Group { name, gid, password_hash, should_exist, system };
    User {
        name, gecos, groups, home_dir, no_create_home, no_log_init, no_user_group, password_hash,
        primary_group, shell, should_exist, ssh_authorized_keys, system, uid
    };
    Systemd { units };
    Unit { name, contents, dropins, enabled, mask };
    Dropin { name, contents };
    Storage { directories, disks, files, filesystems, links, luks, raid } preparing evict_paths;
    File { path, contents, group, mode, overwrite, user } concatenating { append };
    Directory { path, group, mode, overwrite, user };
    Link { path, group, hard, overwrite, target, user };
    Owner { id, name } preparing forget_owner;
    Disk { device, partitions, wipe_table };
    Partition { guid, label, number, resize, should_exist, size_mib, start_mib, type_guid, wipe_partition_entry };
    Filesystem { device, format, label, path, uuid, wipe_filesystem } concatenating { mount_options, options };
    Raid { name, devices, level, spares } concatenating { options };
    Luks { name, cex, clevis, device, discard, key_file, label, open_options, uuid, wipe_volume }
        concatenating { options };
    Cex { enabled };
    Clevis { custom, tang, threshold, tpm2 };
    CustomPin { config, needs_network, pin };
    Tang { url, advertisement, thumbprint };
}

/// Drops the parent's entry for each path that the child makes into another kind of thing.
fn evict_paths(parent: &mut Storage, child: &Storage) {
    let lists: BTreeMap<_, _> = child.paths().map(|(list, _, path)| (path, list)).collect();
    let stays = |list, path: &str| lists.get(path).is_none_or(|it| *it == list);
    parent.files.retain(|it| stays("files", &it.path));
    parent
        .directories
        .retain(|it| stays("directories", &it.path));
    parent.links.retain(|it| stays("links", &it.path));
}

fn evict_arguments(parent: &mut KernelArguments, child: &KernelArguments) {
    let wanted = BTreeSet::from_iter(&child.should_exist);
    let unwanted = BTreeSet::from_iter(&child.should_not_exist);
    parent.should_exist.retain(|it| !unwanted.contains(it));
    parent.should_not_exist.retain(|it| !wanted.contains(it));
}

fn forget_owner(parent: &mut Owner, child: &Owner) {
    if child.id.is_some() || child.name.as_ref().is_some_and(|name| !name.is_empty()) {
        *parent = Owner::default();
    }
}

impl Merge for Resource {
    fn absorb(&mut self, child: Self) {
        if child.source.is_some() {
            self.compression = None;
            self.verification.hash = None;
            self.http_headers.retain(|_| child.is_http());
        }
        let Self {
            compression,
            http_headers,
            source,
            verification,
        } = child;
        let (set, removed): (Vec<_>, _) =
            http_headers.into_iter().partition(|it| it.value.is_some());
        let removed: BTreeSet<_> = removed.into_iter().map(|it| it.name).collect();
        self.http_headers.retain(|it| !removed.contains(&it.name));
        self.http_headers.absorb(set);
        self.compression.absorb(compression);
        self.source.absorb(source);
        self.verification.absorb(verification);
    }
}

/// The parent's items keep their order, and the child's new ones follow.
impl<T: Merge + Keyed> Merge for Vec<T> {
    fn absorb(&mut self, child: Self) {
        if child.is_empty() {
            return;
        }
        let known: BTreeMap<_, _> = self.iter().map(Keyed::key).zip(0..).collect();
        let places: Vec<Option<usize>> = child
            .iter()
            .map(|item| known.get(&item.key()).copied())
            .collect();
        for (item, place) in child.into_iter().zip(places) {
            match place {
                Some(index) => self[index].absorb(item),
                None => self.push(item),
            }
        }
    }
}

impl<T> Merge for Option<T> {
    fn absorb(&mut self, child: Self) {
        if child.is_some() {
            *self = child;
        }
    }
}

impl Merge for String {
    fn absorb(&mut self, child: Self) {
        *self = child;
    }
}

impl Merge for i64 {
    fn absorb(&mut self, child: Self) {
        *self = child;
    }
}
