//! Keeps a pool on its target when what that was made from vanishes, until it returns or somebody
//! confirms the removal.
//!
//! What a target was made from is stored on the pool in the same write as the target. So it makes
//! no difference whether the controller was running at the time.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use millwright_api::text::first_few;
use millwright_api::{MachineConfig, MachineConfigPool, keys};
use millwright_generate::is_generated;
use millwright_reconcile::Cached;
use serde::{Deserialize, Serialize};

use super::inheritance::ancestors;
use super::{PoolEdit, Snapshot};
use millwright_api::stored::{self, is_default};

/// The reason of a pool that keeps its target, or its nodes, for want of a confirmation.
pub const REMOVAL_NOT_CONFIRMED: &str = "RemovalNotConfirmed";
const CONFIG: &str = "MachineConfig";
/// How many configs are remembered by name. All annotations of an object share 256 KiB.
const REMEMBERED: usize = 200;
const NAMED: usize = 5;

/// What a target was made from.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Basis {
    /// The settings without which the nodes would change.
    #[serde(skip_serializing_if = "is_default")]
    settings: BTreeSet<String>,
    /// The names of the MachineConfigs that people wrote.
    #[serde(skip_serializing_if = "is_default")]
    configs: BTreeSet<String>,
    /// Another controller's configs, and the sources of those that we generate, as `Kind name`.
    #[serde(skip_serializing_if = "is_default")]
    objects: BTreeSet<String>,
    /// By kind, the UID of its CRD. One that is deleted and applied again has another.
    #[serde(skip_serializing_if = "is_default")]
    crds: BTreeMap<String, String>,
    /// The UID of the first generated config. Those come back by themselves, so only this shows
    /// that they were deleted too.
    #[serde(skip_serializing_if = "is_default")]
    generated: Option<String>,
    /// Whether the configs were lost at once, so that the return of some is not enough.
    #[serde(skip_serializing_if = "is_default")]
    lost: bool,
}

/// What is gone, and what is to be done about it.
#[derive(Debug, PartialEq)]
pub(super) struct Held {
    pub(super) message: String,
    has_lost_configs: bool,
}

impl Basis {
    fn stored(pool: &MachineConfigPool) -> Self {
        stored::annotation(pool, keys::MADE_FROM).unwrap_or_else(|| {
            let sources = pool
                .spec
                .configuration
                .iter()
                .flat_map(|target| &target.source);
            Self {
                configs: sources.filter_map(|source| source.name.clone()).collect(),
                ..Self::default()
            }
        })
    }

    fn current(pool: &MachineConfigPool, snapshot: &Snapshot) -> Self {
        let mut basis = Self::default();
        for config in snapshot.sources(pool) {
            if !is_generated(config) && !config.is_foreign() {
                basis.configs.insert(config.name_any());
                continue;
            }
            basis.generated = basis.generated.or(Some(config.uid().unwrap_or_default()));
            if config.is_foreign() {
                basis.objects.insert(named(&config.name_any()));
            } else if let Some(sources) = config.annotations().get(keys::SOURCES) {
                basis.objects.extend(sources.split(',').map(String::from));
            }
        }
        if basis.generated.is_some() {
            let settings = snapshot
                .dependencies
                .iter()
                .flat_map(|known| &known.present);
            basis.settings = settings
                .filter(|setting| *setting.1)
                .map(|setting| setting.0.clone())
                .collect();
        }
        let has_configs = !basis.configs.is_empty() || basis.generated.is_some();
        let kinds = basis.objects.iter().map(|object| kind_of(object));
        let kinds = kinds.chain(has_configs.then_some(CONFIG));
        let uid = |kind: &str| Some((kind.into(), snapshot.crds.as_ref()?.get(kind)?.clone()));
        basis.crds = kinds.filter_map(uid).collect();
        basis
    }

    fn has_lost_crd(&self, kind: &str, snapshot: &Snapshot) -> bool {
        let both = self.crds.get(kind).zip(snapshot.crds.as_ref());
        both.is_some_and(|(uid, crds)| crds.get(kind) != Some(uid))
    }

    fn holds(&self, name: &str) -> bool {
        let config = name.strip_prefix(CONFIG).map(str::trim_start);
        self.settings.contains(name)
            || self.objects.contains(name)
            || config.is_some_and(|config| self.configs.contains(config))
    }
}

fn named(config: &str) -> String {
    format!("{CONFIG} {config}")
}

fn kind_of(object: &str) -> &str {
    object.split_once(' ').map_or(object, |parts| parts.0)
}

/// What the pool's target was made from and is gone, unless that is an ordinary change.
fn missing(pool: &MachineConfigPool, snapshot: &Snapshot) -> BTreeSet<String> {
    let (was, is) = (Basis::stored(pool), Basis::current(pool, snapshot));
    let is_absent = |name: &&String| {
        let known = snapshot.dependencies.as_ref();
        known.is_some_and(|known| !known.present.contains_key(*name))
    };
    let mut missing = BTreeSet::from_iter(was.settings.iter().filter(is_absent).cloned());

    let written = was
        .configs
        .iter()
        .filter(|name| !snapshot.configs.contains(name));
    let written = Vec::from_iter(written.map(|name| named(name)));
    let gone = was.objects.difference(&is.objects).cloned();
    let (foreign, sources): (Vec<_>, Vec<_>) = gone.partition(|object| kind_of(object) == CONFIG);
    let has_that_uid = |config: &MachineConfig| {
        config.metadata.uid.is_none() || config.metadata.uid == was.generated
    };
    let lost_generated = was.generated.is_some() && !snapshot.sources(pool).any(has_that_uid);
    let has_foreign = is.objects.iter().any(|object| kind_of(object) == CONFIG);
    let others = match has_foreign {
        true => 0,
        false => foreign.len().max(lost_generated.into()),
    };
    let are_all_lost = is.configs.is_empty() && written.len() + others > 1;
    if was.lost || are_all_lost || was.has_lost_crd(CONFIG, snapshot) {
        missing.extend(written.into_iter().chain(foreign));
    }
    let sources = sources.into_iter();
    missing.extend(sources.filter(|object| was.has_lost_crd(kind_of(object), snapshot)));
    missing
}

/// The values of the pool's annotation that confirms removals.
pub fn confirmations(pool: &MachineConfigPool) -> impl Iterator<Item = &str> {
    let values = pool.annotations().get(keys::CONFIRM_REMOVAL).into_iter();
    let values = values.flat_map(|list| list.split(',')).map(str::trim);
    values.filter(|value| !value.is_empty())
}

/// A confirmation names the target that may be left, so one that stays in Git covers no later slip.
fn is_confirmed(pool: &MachineConfigPool) -> bool {
    confirmations(pool).any(|value| Some(value) == pool.target())
}

/// How to confirm, for the end of a message.
pub(super) fn how_to_confirm(pool: &str, value: &str) -> String {
    format!(
        "run `millwright rollout confirm {pool}`, or annotate the pool {pool} with {}={value}",
        keys::CONFIRM_REMOVAL
    )
}

/// Why the pool is to keep its target, if it is. Its inputs must have settled.
pub(super) fn hold(pool: &MachineConfigPool, snapshot: &Snapshot) -> Option<Held> {
    if is_confirmed(pool) {
        return None;
    }
    let held = |keeper: &MachineConfigPool, missing: BTreeSet<String>| {
        let is_own = keeper.key() == pool.key();
        (!missing.is_empty()).then(|| Held {
            has_lost_configs: is_own && missing.iter().any(|object| kind_of(object) == CONFIG),
            message: format!(
                "the pool {} keeps its target, which depends on what is gone: {}. Put that back or, if the removal is meant, {}",
                keeper.key(),
                first_few(missing, NAMED, ", "),
                how_to_confirm(&keeper.key(), keeper.target().unwrap_or_default())
            ),
        })
    };
    // What is left of a custom pool's own configs, or its being new, must not get around that.
    let inherited = |name: &String| {
        let ancestor = snapshot
            .pools
            .get(name)
            .filter(|ancestor| !is_confirmed(ancestor))?;
        let mut missing = missing(ancestor, snapshot);
        if !missing.is_empty() && pool.target().is_some() {
            let basis = Basis::stored(pool);
            missing.retain(|object| basis.holds(object));
        }
        held(ancestor, missing)
    };
    held(pool, missing(pool, snapshot))
        .or_else(|| ancestors(pool, snapshot).iter().find_map(inherited))
}

/// What a pool says while the cluster has no MachineConfigs to list.
pub(super) fn without_crd(pool: &MachineConfigPool, snapshot: &Snapshot) -> Option<String> {
    let is_gone = !snapshot.crds.as_ref()?.contains_key(CONFIG);
    (is_gone && pool.target().is_some()).then(|| {
        "the pool keeps its target, as the CRD of MachineConfigs is gone; to add it: millwright crds | kubectl apply -f -".into()
    })
}

/// Notes that the configs were lost at once.
pub(super) fn note_loss(pool: &MachineConfigPool, held: &Held, edit: &mut PoolEdit) {
    let mut basis = Basis::stored(pool);
    if held.has_lost_configs && !std::mem::replace(&mut basis.lost, true) {
        let value = Some(stored::encode(&basis));
        edit.annotations.insert(keys::MADE_FROM, value);
    }
}

/// The value of the annotation for a target that is made from the pool's present inputs.
pub(super) fn made_from(pool: &MachineConfigPool, snapshot: &Snapshot) -> Option<String> {
    let mut basis = Basis::current(pool, snapshot);
    basis.configs = basis.configs.into_iter().take(REMEMBERED).collect();
    basis.objects = basis.objects.into_iter().take(REMEMBERED).collect();
    // A CRD that is being deleted has its objects for a moment longer.
    for (kind, uid) in Basis::stored(pool).crds {
        basis.crds.entry(kind).or_insert(uid);
    }
    (!is_default(&basis)).then(|| stored::encode(&basis))
}

/// Notes that the pool's target follows its present inputs, which uses a confirmation up.
pub(super) fn accept(pool: &MachineConfigPool, snapshot: &Snapshot, edit: &mut PoolEdit) {
    let value = made_from(pool, snapshot);
    if pool.annotations().get(keys::MADE_FROM) != value.as_ref() {
        edit.annotations.insert(keys::MADE_FROM, value);
    }
    let release = &snapshot.release.version;
    if release.is_some() && pool.annotations().get(keys::RELEASE) != release.as_ref() {
        edit.annotations.insert(keys::RELEASE, release.clone());
    }
    let is_leaving = edit.annotations.contains_key(keys::HISTORY);
    if is_confirmed(pool) && (is_leaving || !missing(pool, snapshot).is_empty()) {
        let others =
            Vec::from_iter(confirmations(pool).filter(|value| Some(*value) != pool.target()));
        let value = (!others.is_empty()).then(|| others.join(","));
        edit.annotations.insert(keys::CONFIRM_REMOVAL, value);
    }
}
