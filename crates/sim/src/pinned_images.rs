//! PinnedImageSets. An agent pulls beside its planner, so here that is a step of the machine's.

use std::rc::Rc;

use millwright_api::pinned_images::Report;
use millwright_api::{keys, stored};
use millwright_controllers::Node;
use serde_json::{Value, json};

use crate::World;
use crate::api::Kind;

impl World {
    pub(crate) fn pin_image(&mut self, number: u8) -> Option<()> {
        let metadata = json!({"name": "images", "labels": {keys::ROLE: "worker"}});
        let images = json!([{"name": format!("example.com/a@sha256:{number:064}")}]);
        self.upsert(
            Kind::PinnedImageSet,
            json!({"metadata": metadata, "spec": {"pinnedImages": images}}),
        )
    }

    /// The patch with which a node reports a pull, if it has one to report.
    pub(crate) fn pull(&self, name: &str) -> Option<Value> {
        let is_concerned = |node: &Rc<Node>| {
            [keys::PINNED_SETS, keys::PINNED_REPORT]
                .iter()
                .any(|key| !node.get(key).is_empty())
        };
        let node = self.node(name).filter(is_concerned)?;
        let sets = node.pinned_sets();
        let error =
            (self.behaviour.pulls_fail && !sets.is_empty()).then(|| "manifest unknown".into());
        let report =
            Some(Report { sets, error }).filter(|report| *report != node.pinned_report())?;
        Some(json!({"metadata": {"annotations": {keys::PINNED_REPORT: stored::encode(&report)}}}))
    }
}
