//! Which effect the controller means by a config's name, so that an agent can check what it fetches.

use kube::ResourceExt;
use millwright_api::history::{self, Pin};
use millwright_api::{MachineConfigPool, keys};

use super::target::State;
use super::{PoolEdit, Snapshot};
use crate::agent::digest::{self, is_ours};

/// Notes on the pool the digest of a target that OpenShift named, while its inputs vouch for it.
pub(super) fn record(
    pool: &MachineConfigPool,
    state: &State,
    edit: &mut PoolEdit,
    snapshot: &Snapshot,
) {
    let is_vouched_for = matches!(state, State::Current(_))
        && pool.metadata.deletion_timestamp.is_none()
        && matches!(Pin::of(pool), Ok(None));
    if is_vouched_for
        && let Some(target) = pool
            .target()
            .filter(|target| recorded(pool, target).is_none())
        && let Some(config) = snapshot.configs.get(target)
        && !is_ours(config.object())
        && let Some(digest) = config.digest()
        && !target.ends_with(digest)
    {
        let value = format!("{target} {digest}");
        edit.annotations.insert(keys::CONFIG_DIGEST, Some(value));
    }
}

/// The value of a Node's [`keys::CONFIG_DIGEST`] for this config.
pub(super) fn meant(name: &str, snapshot: &Snapshot) -> Option<String> {
    let config = snapshot.configs.get(name)?;
    // An overwrite can take a config's annotations with it.
    let was_target = |pool| {
        let revisions = history::revisions(pool);
        revisions
            .iter()
            .any(|revision| revision.config == name && revision.since.is_some())
    };
    let is_named_by_us = is_ours(config.object())
        || (!config.object().is_foreign() && snapshot.pools.iter().any(was_target));
    let digest = match snapshot.pools.iter().find_map(|pool| recorded(pool, name)) {
        Some(digest) => digest,
        None if is_named_by_us => name.rsplit('-').next()?,
        None => config.digest()?,
    };
    Some(format!("{name} {digest}"))
}

fn recorded<'a>(pool: &'a MachineConfigPool, config: &str) -> Option<&'a str> {
    digest::of(config, pool.annotations().get(keys::CONFIG_DIGEST)?)
}
