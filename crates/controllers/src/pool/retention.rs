//! Which rendered configs a cluster keeps: all that are in use, and each pool's latest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use millwright_api::history::{self, Pin};
use millwright_api::kinds::Kind;
use millwright_api::targets::Targets;
use millwright_api::{MachineConfig, MachineConfigPool, keys, rendered_for};
use millwright_reconcile::{Cached, ObjectRef, Operation, Request};

use super::builder::Builder;
use super::{Config, Snapshot};

/// Whether a node, a pool or a pin refers to the config, or a new machine may boot it.
fn in_use(name: &str, snapshot: &Snapshot) -> bool {
    let pinned = |pool| Pin::of(pool).is_ok_and(|pin| pin.is_some_and(|pin| pin.config == name));
    let is_proven = |pool| {
        let Targets { proven, boot, .. } = Targets::of(pool);
        proven
            .last()
            .into_iter()
            .chain(&boot)
            .any(|config| config == name)
    };
    snapshot.pools.iter().any(|pool| {
        [pool.target(), pool.reached()].contains(&Some(name))
            || pinned(pool)
            || (rendered_for(name) == Some(&pool.key()) && is_proven(pool))
    }) || snapshot
        .nodes
        .iter()
        .any(|node| node.current() == name || node.desired() == name)
        || snapshot
            .disrupting
            .values()
            .any(|write| write.desired.as_deref() == Some(name))
}

/// Whether Kubernetes would delete the config at once, as the pool that owns it is gone or going.
fn is_orphan(config: &Config, snapshot: &Snapshot) -> bool {
    let owns = |pool: &MachineConfigPool| {
        let mut owners = config.object().metadata.owner_references.iter().flatten();
        pool.metadata.deletion_timestamp.is_none()
            && owners.all(|owner| owner.uid == pool.metadata.uid.clone().unwrap_or_default())
    };
    let name = config.key();
    let pool = rendered_for(&name).and_then(|pool| snapshot.pools.get(pool));
    !pool.is_some_and(owns)
}

/// Whether the config is to be put back once it is deleted. `master` and `worker` are created
/// again, so what their undo may go back to does not go with them.
fn is_needed(config: &Config, snapshot: &Snapshot) -> bool {
    let name = config.key();
    let pool = rendered_for(&name).filter(|pool| MachineConfigPool::BUILT_IN.contains(pool));
    let record = pool.and_then(|pool| snapshot.records.by_pool.get(pool));
    let history = record.and_then(|record| record.annotations.get(keys::HISTORY));
    in_use(&name, snapshot)
        || (history.is_some_and(|history| history.contains(&name)) && is_orphan(config, snapshot))
}

/// The copies that a snapshot is to hold from now on.
pub(super) fn remember(snapshot: &Snapshot) -> BTreeMap<String, Config> {
    let lost = snapshot
        .rendered
        .values()
        .filter(|config| !snapshot.configs.contains(&config.key()) && is_needed(config, snapshot));
    let present = snapshot
        .configs
        .iter()
        .filter(|config| config.object().is_rendered());
    lost.chain(present)
        .map(|config| (config.key(), config.clone()))
        .collect()
}

/// Puts back what somebody has deleted while it is in use.
pub(super) fn restore(builder: &mut Builder) {
    let snapshot = builder.snapshot;
    for (name, config) in &snapshot.rendered {
        if !snapshot.configs.contains(name) && is_needed(config, snapshot) {
            builder.store_config(name, || restored(config, snapshot));
        }
    }
}

fn restored(config: &Config, snapshot: &Snapshot) -> MachineConfig {
    let MachineConfig { metadata, spec } = config.whole();
    let mut metadata = ObjectMeta {
        name: metadata.name,
        annotations: metadata.annotations,
        owner_references: metadata.owner_references,
        ..ObjectMeta::default()
    };
    if is_orphan(config, snapshot) {
        metadata.owner_references = None;
        let annotations = metadata.annotations.get_or_insert_default();
        annotations.insert(keys::ORPHAN.into(), String::new());
    }
    MachineConfig { metadata, spec }
}

/// Deletes the configs that were put back after their pool had gone, once the last node has left them.
pub(super) fn collect_orphans(builder: &mut Builder) {
    let snapshot = builder.snapshot;
    let metadata = snapshot
        .configs
        .iter()
        .map(|config| &config.object().metadata);
    let orphans = metadata.filter(|meta| {
        meta.annotations
            .as_ref()
            .is_some_and(|annotations| annotations.contains_key(keys::ORPHAN))
    });
    // A new pool of the same name takes them over.
    let poolless = |meta: &&ObjectMeta| {
        meta.name
            .as_deref()
            .and_then(rendered_for)
            .is_some_and(|pool| {
                !snapshot.pools.contains(pool) && !MachineConfigPool::BUILT_IN.contains(&pool)
            })
    };
    delete_unused(orphans.filter(poolless), builder);
}

/// What cannot be read might refer to any config, so then none goes.
fn delete_unused<'a>(configs: impl Iterator<Item = &'a ObjectMeta>, builder: &mut Builder) {
    let snapshot = builder.snapshot;
    if snapshot
        .nodes
        .unreadable()
        .chain(snapshot.pools.unreadable())
        .next()
        .is_some()
    {
        return;
    }
    for meta in configs.filter(|meta| meta.deletion_timestamp.is_none()) {
        let name = meta.name.as_deref().unwrap_or_default();
        if !builder.derived.contains(name) && !in_use(name, snapshot) {
            let delete = Request::delete(ObjectRef::new(Kind::MachineConfig, meta));
            builder.send(delete.with_log(format!("deleted {name}, which nothing uses")));
        }
    }
}

/// Deletes the pool's old configs.
pub(super) fn collect(pool: &MachineConfigPool, builder: &mut Builder) {
    let (snapshot, name) = (builder.snapshot, pool.key());
    // A write in flight may point the pool at any of them.
    let write = ObjectRef::of(pool).subject(Operation::Write);
    if snapshot.retries.in_flight_since(&write).is_some() || builder.wants(&write) {
        return;
    }
    let revisions = history::revisions(pool);
    let own = |config: &&Config| {
        config.object().is_rendered() && rendered_for(&config.key()) == Some(&name)
    };
    let mut configs: Vec<&ObjectMeta> = snapshot
        .configs
        .iter()
        .filter(own)
        .map(|config| &config.object().metadata)
        .collect();
    configs.sort_by_key(|meta| {
        let revision = revisions
            .iter()
            .position(|revision| meta.name.as_ref() == Some(&revision.config));
        Reverse((revision, meta.creation_timestamp.clone()))
    });
    delete_unused(configs.into_iter().skip(history::KEPT), builder);
}
