//! From a config to the transaction that applies it, or to every reason why there is none.
//!
//! The old config is first withdrawn whole and the new one is then added to what remains, so the
//! outcome depends on the machine and the new config alone, never on the configs in between.
//! Nothing here writes. A path that already holds what it should is left out.

mod adopt;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use millwright_api::MachineConfig;
use millwright_api::node_info::NodeInfo;
use millwright_render::effect::{Effect, Os};
use millwright_render::node_settings::node_info;
use millwright_render::packages::Packages;

use crate::builder::{Builder, subject_at};
use crate::change::{Action, Change};
use crate::disk::Disk;
use crate::error::{Error, Result, refuse_all};
use crate::inode::{FileKind, Inode};
use crate::journal::{Adjustment, Swap, Transaction};
use crate::ledger::Ledger;
use crate::os::is_in_fips_mode;
use crate::refusal::{Reason, Refusal};
use crate::selinux::Policy;
use millwright_render::deferred::effect_on_node;

use crate::state::{self, Reboot, SavedConfig, State};
use crate::stored::{Stored, name};
use crate::users::Accounts;
use crate::{packages, paths, settings, units, users};

#[derive(Default)]
pub(crate) struct Update {
    pub(crate) transaction: Transaction,
    pub(crate) changes: Vec<Change>,
    pub(crate) warnings: Vec<String>,
}

/// What goes with a config.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) reboot: Option<Reboot>,
    /// A state file for the same commit.
    pub(crate) record: Option<(PathBuf, Inode)>,
    /// Whether the caller sees to the operating system. If not, a change of it is refused.
    pub(crate) without_os: bool,
    /// Whether to leave the keys and passwords that the machine had before the old config named them.
    pub(crate) revokes_nothing: bool,
    /// Paths to leave as they are.
    pub(crate) spared: BTreeSet<PathBuf>,
}

impl Options {
    pub(crate) fn without_os() -> Self {
        Self {
            without_os: true,
            ..Self::default()
        }
    }
}

impl Update {
    pub(crate) fn plan(
        disk: &Disk,
        state: &State,
        config: &MachineConfig,
        options: &Options,
    ) -> Result<Self> {
        let new = effect_on_node(config).map_err(|problems| {
            let refusal = |problem| Refusal {
                subject: None,
                reason: Reason::Invalid(problem),
            };
            Error::Refused(problems.into_iter().map(refusal).collect())
        })?;
        let stored = Stored::read(disk, state)?;
        // The last of the settings is withdrawn from the machine that it was applied to.
        let earlier = || node_info(&stored.config.as_ref()?.object);
        let node = node_info(config).or_else(earlier);
        let (is_stored, is_lost) = (stored.holds(config), stored.lost.is_some());
        let mut old = match stored.config {
            Some(config) => config.effect,
            // Whatever the lost config was, nothing has changed what only a first boot can.
            None if is_lost => Effect {
                first_boot: new.first_boot.clone(),
                os: Os {
                    fips: new.os.fips,
                    ..Os::default()
                },
                ..Effect::default()
            },
            None => Effect::default(),
        };

        if options.without_os && !is_in_fips_mode(disk) {
            // The field never took effect, so it may go. The check of the OS refuses it while it stays.
            old.os.fips = new.os.fips;
        }

        let mut builder = Builder::new(disk, state);
        refuse_changes(&mut builder, &old, &new, options);
        match stored.ledger {
            Some(ledger) => withdraw(&mut builder, ledger)?,
            None if is_lost => adopt::withdraw_foreign(&mut builder, &old, state.marked(disk)?)?,
            None => adopt::withdraw_foreign(&mut builder, &old, Vec::new())?,
        }
        if !options.revokes_nothing {
            users::revoke(&mut builder, &old.users, &new.users)?;
        }
        add(&mut builder, &old, &new, node.as_ref())?;
        builder.store_ledger(name(config).into())?;
        if !is_stored {
            let (current, backup) = (state.current_config(), state.backup());
            let config = config.clone();
            builder.store(&current, state::json(&current, &config)?)?;
            builder.store(&backup, state::versioned(&backup, &SavedConfig { config })?)?;
        }
        if let Some((path, record)) = &options.record {
            builder.store(path, record.clone())?;
        }
        if let Some(reboot) = &options.reboot {
            builder.store(&state.reboot(), state::versioned(&state.reboot(), reboot)?)?;
        }
        Self::compare(builder, &options.spared)
    }

    fn compare(mut builder: Builder<'_>, spared: &BTreeSet<PathBuf>) -> Result<Self> {
        let mut update = Self::default();
        let policy = Policy::find(builder.overlay.disk)?;
        for (path, inode) in differences(&builder)? {
            if spared.iter().any(|kept| path.starts_with(kept)) {
                continue;
            }
            let subjects = builder.subjects.get(&path).cloned().unwrap_or_default();
            let action = action(&builder, &path, &inode)?;
            let blamed = subjects
                .first()
                .cloned()
                .unwrap_or_else(|| subject_at(&path));
            builder.attempt(&blamed, |builder| {
                // What is ours alone inherits its label; an original keeps the one that it had.
                let policy = policy.as_ref().filter(|_| !builder.state.contains(&path));
                update.add(builder.overlay.disk, policy, &path, inode)
            })?;
            let changes = subjects.into_iter().map(|subject| Change {
                subject,
                path: path.clone(),
                action,
            });
            update.changes.extend(changes);
        }
        builder.refusals.sort_by_cached_key(Refusal::to_string);
        builder.refusals.dedup();
        refuse_all(builder.refusals)?;
        update.changes.sort();
        update.warnings.extend(builder.warnings);
        Ok(update)
    }

    /// Paths must come parents first, so that one swap takes in all those beneath it.
    fn add(
        &mut self,
        disk: &Disk,
        policy: Option<&Policy>,
        path: &Path,
        inode: Inode,
    ) -> Result<()> {
        let Transaction {
            journal,
            inodes,
            labels,
        } = &mut self.transaction;
        let found = disk.kind_at(path)?;
        if let (FileKind::Directory, Inode::Directory(new), Some(old)) =
            (&found, &inode, disk.access(path)?)
        {
            journal.directories.push(Adjustment {
                path: path.into(),
                old,
                new: *new,
            });
            return disk.check_writable(path);
        }
        if journal
            .swaps
            .last()
            .is_none_or(|swap| !path.starts_with(&swap.path))
        {
            journal.swaps.push(Swap {
                path: path.into(),
                old: Vec::new(),
                new: Vec::new(),
            });
        }
        if let Some(swap) = journal.swaps.last() {
            disk.check_writable(swap.path.parent().unwrap_or(path))?;
        }
        disk.check_replaceable(path)?;
        if let Some(swap) = journal.swaps.last_mut() {
            swap.old
                .extend((found != FileKind::Absent).then(|| path.to_owned()));
            swap.new
                .extend((inode != Inode::Absent).then(|| path.to_owned()));
        }
        if let Some(label) = policy
            .map(|policy| policy.label(path, &inode))
            .transpose()?
            .flatten()
        {
            labels.insert(path.into(), label);
        }
        if inode != Inode::Absent {
            inodes.insert(path.into(), inode);
        }
        Ok(())
    }
}

/// Notes the changes that this update may not make.
fn refuse_changes(builder: &mut Builder<'_>, old: &Effect, new: &Effect, options: &Options) {
    for field in millwright_render::irreconcilable(old, new) {
        builder
            .refusals
            .push(Refusal::of(field, Reason::FirstBootOnly));
    }
    for field in old.os.changes(&new.os).filter(|_| !options.without_os) {
        builder
            .refusals
            .push(Refusal::of(field, Reason::NeedsAgent));
    }
}

/// Takes away the config that a ledger describes.
fn withdraw(builder: &mut Builder<'_>, ledger: Ledger) -> Result<()> {
    users::withdraw(builder, &ledger)?;
    settings::withdraw(builder, &ledger)?;
    builder.withdraw(ledger)
}

/// Adds the new config to what is left, but for the parts that no machine can apply.
fn add(
    builder: &mut Builder<'_>,
    old: &Effect,
    new: &Effect,
    node: Option<&NodeInfo>,
) -> Result<()> {
    for refusal in new.refusals() {
        builder
            .refusals
            .push(Refusal::of(&refusal.subject, refusal.reason));
        builder.skipped.insert(refusal.subject);
    }
    units::trim_ignition_presets(builder, old, new)?;
    let accounts = Accounts::read(&builder.overlay)?;
    paths::add(builder, new, &accounts)?;
    let [before, after] = [old, new].map(|effect| Packages::of(effect).unwrap_or_default());
    let gets_packages = before.digest != after.digest
        || packages::are_pending(&after, builder.overlay.disk, builder.state);
    units::add(builder, &new.units, old.os != new.os || gets_packages)?;
    users::add(builder, &new.users, &accounts)?;
    node.map_or(Ok(()), |node| settings::add(builder, old, new, node))?;
    paths::add_hard_links(builder, new)?;
    // A state file is still planned, though a part of the config that was refused has its name.
    builder.skipped.clear();
    builder.check_names()?;
    users::attribute_passwords(builder, old.users.keys().chain(new.users.keys()))
}

/// The planned inodes that the disk lacks, parents first.
fn differences(builder: &Builder<'_>) -> Result<Vec<(PathBuf, Inode)>> {
    let mut differing = BTreeSet::new();
    for (path, inode) in builder.overlay.pending() {
        if !builder.overlay.disk.holds(path, inode)? {
            differing.insert(path);
        }
    }
    // A file is replaced and not rewritten, so its hard links must be made again.
    let differs = |(path, inode): &(_, &Inode)| {
        differing.contains(path)
            || matches!(inode, Inode::HardLink(target) if differing.contains(target))
    };
    Ok(builder
        .overlay
        .pending()
        .iter()
        .filter(differs)
        .map(|entry| (entry.0.clone(), entry.1.clone()))
        .collect())
}

fn action(builder: &Builder<'_>, path: &Path, inode: &Inode) -> Result<Action> {
    Ok(if *inode == Inode::Absent {
        Action::Remove
    } else if builder.withdrawn.contains_key(path) && !builder.ledger.paths.contains_key(path) {
        Action::Restore
    } else if builder.overlay.disk.exists(path)? {
        Action::Update
    } else {
        Action::Create
    })
}
