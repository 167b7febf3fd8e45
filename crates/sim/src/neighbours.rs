//! kured and the cluster autoscaler, and what is owed to them.

use millwright_api::keys;
use serde_json::{Value, json};

use crate::api::{Kind, Object, Transition};
use crate::{Actor, Invariant, World};

const LOCK: &str = "weave.works/kured-node-lock";
const KURED: &str = r#"{"nodeID":"elsewhere","TTL":0}"#;
const TAINT: &str = "ToBeDeletedByClusterAutoscaler";

impl Object {
    fn taints(&self) -> impl Iterator<Item = &Value> {
        self.json["spec"]["taints"].as_array().into_iter().flatten()
    }

    /// Whether the autoscaler's taint keeps pods off it.
    pub(crate) fn is_going(&self) -> bool {
        self.taints().any(|taint| taint["key"] == TAINT)
    }

    fn is_spared(&self) -> bool {
        self.annotation("cluster-autoscaler.kubernetes.io/scale-down-disabled") == "true"
    }
}

impl World {
    pub(crate) fn kured_lock(&self) -> Option<&str> {
        Some(self.api.get(Kind::DaemonSet, "kured")?.annotation(LOCK))
    }

    pub(crate) fn run_kured(&mut self, takes: bool) -> Option<()> {
        ["", KURED]
            .contains(&self.kured_lock().unwrap_or_default())
            .then_some(())?;
        let metadata = json!({"name": "kured", "namespace": "kube-system"});
        self.upsert(Kind::DaemonSet, json!({"metadata": metadata}))?;
        let annotations = json!({"annotations": {LOCK: takes.then_some(KURED)}});
        let patch = json!({"metadata": annotations});
        self.patch(Kind::DaemonSet, "kured", patch).ok().map(drop)
    }

    pub(crate) fn scale_down(&mut self, name: &str, begins: bool) -> Option<()> {
        let node = self
            .api
            .get(Kind::Node, name)
            .filter(|node| !(begins && node.is_spared()))?;
        let mut taints =
            Vec::from_iter(node.taints().filter(|taint| taint["key"] != TAINT).cloned());
        let changes = begins || taints.len() != node.taints().count();
        taints.extend(begins.then(|| json!({"key": TAINT, "effect": "NoSchedule"})));
        let patch = changes.then(|| json!({"spec": {"taints": taints}}))?;
        self.patch(Kind::Node, name, patch).ok().map(drop)
    }

    pub(crate) fn audit_neighbours(&mut self, actor: Actor, transition: &Transition) {
        let (Some(before), node, Actor::Pools) = (&transition.before, &transition.after, actor)
        else {
            return;
        };
        let is_updating = !["", node.current()].contains(&node.desired());
        let is_going = before.is_going();
        let is_taken_out = is_updating
            && node.is_cordoned()
            && !node.is_retiring()
            && !node.is_in_maintenance()
            && before.can_take_pods()
            && node.annotation(keys::DESIRED_DRAIN).starts_with("drain-");
        let fault = if is_going && is_updating && before.is_done() && before.is_ready() {
            "is given a config while the autoscaler removes it"
        } else if is_taken_out && !node.is_spared() {
            "is drained, and the autoscaler may remove it"
        } else if is_taken_out && self.kured_lock() == Some(KURED) {
            "is drained while kured has its lock"
        } else {
            return;
        };
        self.violate(Invariant::Neighbours, format!("{} {fault}", node.name()));
    }
}
