//! Finds the settings that cannot reach a pool, as a config that we do not write stands in the
//! place of the one that they would go into.
//!
//! Unless its files show otherwise, such a config is taken to hold the settings as they were when the
//! pool first had that version of it. Their digests are stored on the pool, and any that differs
//! since has no effect.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use millwright_api::text::first_few;
use millwright_api::{MachineConfigPool, keys};
use millwright_generate::SettingDigests;
use millwright_reconcile::Cached;
use millwright_render::effect::Kind;
use serde::{Deserialize, Serialize};

use super::inheritance::ancestors;
use super::{PoolEdit, Snapshot};
use millwright_api::stored;

/// The reason of a pool that a setting cannot reach.
pub const SETTINGS_NOT_APPLIED: &str = "SettingsNotApplied";
const NAMED: usize = 5;

/// By config.
type Adopted = BTreeMap<String, Holds>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Holds {
    uid: Option<String>,
    generation: Option<i64>,
    settings: SettingDigests,
}

/// What the pool's foreign configs would hold, if they were made now.
fn current(pool: &MachineConfigPool, snapshot: &Snapshot) -> Option<Adopted> {
    let foreign = snapshot
        .dependencies
        .as_ref()?
        .superseded
        .get(&pool.key())?;
    let of = |config: &millwright_api::MachineConfig| {
        let holds = Holds {
            settings: foreign.get(config.metadata.name.as_ref()?)?.clone(),
            uid: config.uid(),
            generation: config.metadata.generation,
        };
        Some((config.name_any(), holds))
    };
    Some(snapshot.sources(pool).filter_map(of).collect())
}

/// What they do hold. A new custom pool learns that from the pools whose configs it takes.
fn adopted(pool: &MachineConfigPool, current: &Adopted, snapshot: &Snapshot) -> Adopted {
    let mut adopted = current.clone();
    if adopted.is_empty() {
        return adopted;
    }
    let ancestors = ancestors(pool, snapshot);
    let ancestors = ancestors.iter().filter_map(|name| snapshot.pools.get(name));
    let known = [pool].into_iter().chain(ancestors);
    let known =
        Vec::<Adopted>::from_iter(known.filter_map(|pool| stored::annotation(pool, keys::ADOPTED)));
    for (config, holds) in &mut adopted {
        let is_same =
            |earlier: &&Holds| (&earlier.uid, earlier.generation) == (&holds.uid, holds.generation);
        if let Some(earlier) = known
            .iter()
            .filter_map(|adopted| adopted.get(config))
            .find(is_same)
        {
            *holds = earlier.clone();
        }
    }
    adopted
}

/// Those of the settings that the config's own files show it to lack.
fn lacking<'a>(config: &str, holds: &'a Holds, snapshot: &Snapshot) -> Vec<&'a String> {
    let is_lacking = |setting: &String| {
        let markers = snapshot.dependencies.as_ref()?.markers.get(setting)?;
        let effect = snapshot.configs.get(config)?.effect()?;
        match &effect.paths.get(markers.path)?.kind {
            Kind::File { contents, .. } => Some(markers.is_missing_from(&contents.0)),
            _ => None,
        }
    };
    let settings = holds.settings.keys();
    settings
        .filter(|setting| is_lacking(setting) == Some(true))
        .collect()
}

/// Which settings have no effect on the pool, and why, if any have none.
pub(super) fn fault(pool: &MachineConfigPool, snapshot: &Snapshot) -> Option<String> {
    let current = current(pool, snapshot)?;
    let adopted = adopted(pool, &current, snapshot);
    let (mut settings, mut configs) = (BTreeSet::new(), BTreeSet::new());
    for ((config, was), is) in adopted.iter().zip(current.values()) {
        let names = was.settings.keys().chain(is.settings.keys());
        let changed = names.filter(|name| was.settings.get(*name) != is.settings.get(*name));
        for name in changed.chain(lacking(config, is, snapshot)) {
            settings.insert(name);
            configs.insert(config);
        }
    }
    (!settings.is_empty()).then(|| {
        format!(
            "a change of {} reaches no node, as millwright does not write the MachineConfig {} without the release's templates, which `millwright install` and --templates give",
            first_few(settings, NAMED, ", "),
            first_few(configs, NAMED, ", ")
        )
    })
}

/// The value of the annotation for a pool whose foreign configs hold the present settings.
pub(super) fn all_in_effect(pool: &MachineConfigPool, snapshot: &Snapshot) -> Option<String> {
    current(pool, snapshot).as_ref().and_then(value)
}

fn value(adopted: &Adopted) -> Option<String> {
    (!adopted.is_empty()).then(|| stored::encode(adopted))
}

/// Notes the foreign configs that are new to the pool, and forgets those that it no longer has.
pub(super) fn note(pool: &MachineConfigPool, snapshot: &Snapshot, edit: &mut PoolEdit) {
    if let Some(current) = current(pool, snapshot) {
        let mut adopted = adopted(pool, &current, snapshot);
        // What a config holds is known only once it lacks none of the settings.
        adopted.retain(|config, holds| {
            current.get(config) != Some(&*holds) || lacking(config, holds, snapshot).is_empty()
        });
        let value = value(&adopted);
        if pool.annotations().get(keys::ADOPTED) != value.as_ref() {
            edit.annotations.insert(keys::ADOPTED, value);
        }
    }
}
