//! A change to a pool.

use std::collections::BTreeMap;

use kube::ResourceExt;
use millwright_api::{MachineConfigPool, Named, PoolConfiguration};
use millwright_reconcile::{ObjectRef, Request};
use serde_json::json;

/// A change to a pool that leaves every other field alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct PoolEdit {
    /// The new target.
    pub(super) configuration: Option<PoolConfiguration>,
    /// Annotations to set, or with `None` to remove.
    pub(super) annotations: BTreeMap<&'static str, Option<String>>,
    /// Whether to pause it.
    pub(super) pause: bool,
    /// The PinnedImageSets that it selects now.
    pub(super) pinned_sets: Option<Vec<Named>>,
}

impl PoolEdit {
    /// The request that makes the edit, to this version of the pool alone.
    pub(super) fn request(&self, pool: &MachineConfigPool) -> Request {
        let mut patch = json!({"metadata": {"annotations": self.annotations}});
        if let Some(configuration) = &self.configuration {
            patch["spec"]["configuration"] = json!(configuration);
        }
        if let Some(sets) = &self.pinned_sets {
            patch["spec"]["pinnedImageSets"] = json!(sets);
        }
        if self.pause {
            patch["spec"]["paused"] = json!(true);
        }
        Request::patch(ObjectRef::of(pool), patch)
    }

    pub(super) fn apply_to(self, pool: &mut MachineConfigPool) {
        for (key, value) in self.annotations {
            match value {
                Some(value) => pool.annotations_mut().insert(key.into(), value),
                None => pool.annotations_mut().remove(key),
            };
        }
        pool.spec.configuration = self.configuration.or(pool.spec.configuration.take());
        pool.spec.paused = self.pause.then_some(true).or(pool.spec.paused);
    }
}
