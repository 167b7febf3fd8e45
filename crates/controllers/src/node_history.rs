//! Deletes the history of a node some time after its Node has gone.

use std::convert::Infallible;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use millwright_api::change::{KEPT_FOR, MOST_DELETED, NodeHistory};
use millwright_api::keys;
use millwright_api::kinds::Kind;
use millwright_reconcile::time::{later, whole_second};
use millwright_reconcile::{
    Cached, Controller, ObjectRef, Plan, PlanBuilder, Request, RetryTracker, Store, Watch,
};
use serde_json::json;

/// A Node, or its history.
struct Named {
    name: String,
    version: String,
    /// When the Node was found to be gone.
    deleted: Option<Timestamp>,
}

impl From<ObjectMeta> for Named {
    fn from(metadata: ObjectMeta) -> Self {
        let annotations = metadata.annotations.unwrap_or_default();
        let deleted = annotations.get(keys::NODE_DELETED);
        Self {
            name: metadata.name.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            deleted: deleted.and_then(|time| time.parse().ok()),
        }
    }
}

impl Cached for Named {
    fn key(&self) -> String {
        self.name.clone()
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn same(&self, other: &Self) -> bool {
        self.deleted == other.deleted
    }
}

/// Notes on each NodeHistory when its Node went, and deletes it in the end.
#[derive(Default)]
pub struct NodeHistoryController {
    histories: Store<Named>,
    nodes: Store<Named>,
    retries: RetryTracker,
}

impl Controller for NodeHistoryController {
    const NAME: &'static str = "histories";
    type Call = Infallible;

    fn watches() -> Vec<Watch<Self>> {
        vec![
            Watch::<Self>::metadata::<NodeHistory, _>(|this| &mut this.histories).optional(),
            Watch::<Self>::metadata::<Node, _>(|this| &mut this.nodes)
                .when(|this| this.histories.iter().next().is_some()),
        ]
    }

    fn retries(&mut self) -> &mut RetryTracker {
        &mut self.retries
    }

    fn plan(&mut self, now: Timestamp) -> Plan {
        let mut builder = PlanBuilder::new(&self.retries, now);
        if !self.histories.is_complete() || !self.nodes.is_complete() {
            builder.plan.is_partial = true;
            return builder.plan;
        }
        let object = |history: &Named| ObjectRef {
            resource_version: history.version.clone(),
            ..ObjectRef::named(Kind::NodeHistory, None, &history.name)
        };
        let mut gone = Vec::new();
        for history in self.histories.iter() {
            // A time to come is from a wrong clock, or from the node.
            let since = history.deleted.filter(|time| *time <= now);
            let wanted =
                (!self.nodes.contains(&history.name)).then(|| since.unwrap_or(whole_second(now)));
            if wanted == history.deleted {
                gone.extend(wanted.map(|since| (since, history)));
            } else {
                let patch = json!({"metadata": {"annotations": {keys::NODE_DELETED: wanted}}});
                builder.send(Request::patch(object(history), patch));
            }
        }
        gone.sort_by_key(|(since, _)| std::cmp::Reverse(*since));
        for (index, (since, history)) in gone.into_iter().enumerate() {
            if index >= MOST_DELETED || builder.reached(later(since, KEPT_FOR)) {
                builder.send(Request::delete(object(history)));
            }
        }
        builder.plan
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use millwright_reconcile::Verb;

    use super::*;

    fn named(name: impl ToString, deleted: Option<Timestamp>) -> Named {
        let (name, version) = (name.to_string(), "1".into());
        Named {
            name,
            version,
            deleted,
        }
    }

    fn requests(histories: Vec<Named>, now: Timestamp) -> Vec<(Verb, String, serde_json::Value)> {
        let mut controller = NodeHistoryController {
            histories: histories.into_iter().collect(),
            nodes: ["alive", "back"]
                .map(|name| named(name, None))
                .into_iter()
                .collect(),
            ..Default::default()
        };
        let steps = controller.plan(now).steps.into_iter();
        Vec::from_iter(steps.map(|step| {
            let since = step.request.body["metadata"]["annotations"][keys::NODE_DELETED].clone();
            (step.request.verb, step.request.object.name, since)
        }))
    }

    #[test]
    fn a_history_outlives_its_node_for_a_time_and_up_to_a_number() {
        let (start, second) = (Timestamp::UNIX_EPOCH, SignedDuration::from_secs(1));
        let now = start + KEPT_FOR;
        let histories = vec![
            named("alive", None),
            named("back", Some(start)),
            named("expired", Some(start)),
            named("gone", None),
            named("kept", Some(start + second)),
        ];
        let expected = [
            (Verb::Patch, "back".into(), json!(null)),
            (Verb::Patch, "gone".into(), json!(now)),
            (Verb::Delete, "expired".into(), json!(null)),
        ];
        assert_eq!(requests(histories, now), expected);

        let many = (0..=MOST_DELETED as i32).map(|age| named(age, Some(now - second * age)));
        let oldest = (Verb::Delete, MOST_DELETED.to_string(), json!(null));
        assert_eq!(requests(many.collect(), now), [oldest]);
    }
}
