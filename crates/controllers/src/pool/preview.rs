//! Lets the commands that only read stand in for a controller that has seen a change happen.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use millwright_api::rollout_policy::RolloutPolicy;
use millwright_api::{MachineConfigPool, PoolConfiguration, keys};
use millwright_generate::Dependencies;
use millwright_reconcile::{Cached, Store, WatchEvent};
use millwright_render::Release;

use super::removal::REMOVAL_NOT_CONFIRMED;
use super::superseded::SETTINGS_NOT_APPLIED;
use super::{LastCheck, PoolEdit, PoolRecords, Snapshot, checks, records, removal, superseded};
use crate::{Config, Node};

/// The objects of a cluster or of a dump. Every store is to be complete.
pub struct Objects {
    /// The MachineConfigPools.
    pub pools: Store<MachineConfigPool>,
    /// The MachineConfigs.
    pub configs: Store<Config>,
    /// The Nodes.
    pub nodes: Store<Node>,
    /// The RolloutPolicies.
    pub policies: Store<RolloutPolicy>,
    /// The ConfigMap of the pools' records, if there is one.
    pub records: Store<PoolRecords>,
    /// The nodes' Leases, as far as they could be read.
    pub leases: Store<LastCheck>,
    /// What the ControllerConfig says of the release.
    pub release: Release,
    /// The settings that nodes depend on, if they are known.
    pub dependencies: Option<Dependencies>,
}

impl Snapshot {
    /// A controller that has listed these objects, and waits for nothing to settle.
    pub fn of(objects: Objects, now: Timestamp) -> Self {
        let mut snapshot = Self {
            pools: objects.pools,
            configs: objects.configs,
            nodes: objects.nodes,
            policies: objects.policies,
            release: objects.release,
            dependencies: objects.dependencies,
            ..Self::default()
        };
        snapshot.settings.settle = SignedDuration::ZERO;
        snapshot.records.stored = objects.records;
        snapshot.records.load();
        *snapshot.checks.listing.entry(checks::scope()) = objects.leases;
        snapshot.checks.observe(now);
        snapshot.refresh_inputs(now);
        snapshot.refresh_records(now);
        snapshot.take_as_whole(now);
        snapshot
    }

    /// Takes the objects for all that there is, in each pool that does not say otherwise. An export
    /// may leave out a Secret, which has not thereby vanished.
    fn take_as_whole(&mut self, now: Timestamp) {
        self.edit_pools(now, |pool, snapshot| {
            let degraded = pool
                .condition("RenderDegraded")
                .filter(|condition| condition.holds());
            let says = |reason| degraded.is_some_and(|condition| condition.reason == reason);
            let mut edit = PoolEdit::default();
            if !says(REMOVAL_NOT_CONFIRMED) {
                let value = removal::made_from(pool, snapshot);
                let nothing = || millwright_api::stored::encode(&serde_json::json!({}));
                edit.annotations
                    .insert(keys::MADE_FROM, value.or_else(|| Some(nothing())));
            }
            if !says(SETTINGS_NOT_APPLIED) {
                let value = superseded::all_in_effect(pool, snapshot);
                edit.annotations.insert(keys::ADOPTED, value);
            }
            edit
        });
    }

    /// Remembers what a controller would, had the cluster been as `before` until just now.
    pub fn follow(&mut self, before: &Self, now: Timestamp) {
        self.records.by_pool.clone_from(&before.records.by_pool);
        self.edit_pools(now, |pool, snapshot| {
            let mut edit = records::restoration(pool, snapshot).unwrap_or_default();
            let old = before.pools.get(&pool.key());
            for key in [keys::MADE_FROM, keys::ADOPTED] {
                let value = old.and_then(|old| old.annotations().get(key));
                edit.annotations.insert(key, value.cloned());
            }
            // A folder of manifests has no targets, and the cluster that it stands for does.
            if let Some(old) = old.filter(|old| old.target().or(pool.target()).is_none()) {
                let inputs = before.inputs.get(&old.key());
                let rendered = inputs.and_then(|inputs| inputs.render(old).as_ref().ok());
                edit.configuration =
                    rendered.map(|rendered| PoolConfiguration::new(&rendered.config.key(), &[]));
            }
            edit
        });
    }

    fn edit_pools(&mut self, now: Timestamp, edit: impl Fn(&MachineConfigPool, &Self) -> PoolEdit) {
        let edits = Vec::from_iter(
            self.pools
                .iter()
                .map(|pool| (pool.clone(), edit(pool, self))),
        );
        for (mut pool, edit) in edits {
            edit.apply_to(&mut pool);
            self.pools.observe(WatchEvent::Put(pool));
        }
        self.refresh_records(now);
    }
}
