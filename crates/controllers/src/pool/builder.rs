//! A plan in the making. It folds all edits of a node into one write.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};

use jiff::Timestamp;
use millwright_api::kinds::Kind;
use millwright_api::resolution::Query;
use millwright_api::{MachineConfig, keys};
use millwright_reconcile::{Operation, Plan, PlanBuilder, Request, Step, Subject};

use super::quorum::Quorum;
use super::{PrometheusQuery, Snapshot};
use crate::{Node, NodeEdit};

/// The most nodes that one plan writes. The next plan comes long before these have all been sent.
const MOST_NODE_WRITES: usize = 2000;
/// The most rendered configs that are being stored at once. Each request holds a whole one.
const MOST_CONFIG_WRITES: usize = 4;

pub(super) struct Builder<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) quorum: Quorum<'a>,
    /// The nodes that are updated with no drain.
    pub(super) undrained: Vec<&'a str>,
    /// The nodes whose Machines are being deleted.
    pub(super) retiring: Vec<&'a Node>,
    /// By node whose drain has to wait for a slot, who holds them.
    pub(super) without_slot: BTreeMap<String, String>,
    /// The rendered configs that this plan has made from others, and needs.
    pub(super) derived: BTreeSet<String>,
    /// Why no drain may go on, while that is for want of kured's lock.
    pub(super) kured: Option<String>,
    /// Whether this plan needs that lock.
    pub(super) needs_kured: bool,
    /// By node, the reason and the text of what keeps it from being started.
    pub(super) unstarted: BTreeMap<String, (&'static str, String)>,
    /// The nodes that this plan tells of other PinnedImageSets.
    pub(super) pinning: BTreeSet<String>,
    /// By node, the versions that this plan asks it for.
    pub(super) queries: BTreeMap<String, Vec<Query>>,
    /// Whether this plan stores versions that nodes have answered.
    pub(super) has_new_versions: bool,
    /// Whether a gate of the pool at hand has yet to answer, so that its status is not known.
    pub(super) is_undecided: bool,
    inner: PlanBuilder<'a, PrometheusQuery>,
    edits: BTreeMap<String, NodeEdit>,
    config_writes: usize,
}

impl<'a> Deref for Builder<'a> {
    type Target = PlanBuilder<'a, PrometheusQuery>;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl DerefMut for Builder<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.inner
    }
}

impl<'a> Builder<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, now: Timestamp) -> Self {
        let in_flight = snapshot.retries.in_flight();
        Self {
            config_writes: in_flight
                .filter(|subject| subject.kind == Kind::MachineConfig)
                .count(),
            snapshot,
            quorum: Quorum::of(snapshot),
            undrained: super::node_edits::undrained(snapshot),
            retiring: Vec::from_iter(snapshot.nodes.iter().filter(|node| node.is_retiring())),
            without_slot: BTreeMap::new(),
            derived: BTreeSet::new(),
            kured: None,
            needs_kured: false,
            unstarted: BTreeMap::new(),
            pinning: BTreeSet::new(),
            queries: BTreeMap::new(),
            has_new_versions: false,
            is_undecided: false,
            inner: PlanBuilder::new(&snapshot.retries, now),
            edits: BTreeMap::new(),
        }
    }

    /// The time in whole seconds, so that a write that is repeated stays the same.
    pub(super) fn second(&self) -> Timestamp {
        millwright_reconcile::time::whole_second(self.now)
    }

    pub(super) fn wants(&self, subject: &Subject) -> bool {
        self.plan.wanted.contains(subject)
    }

    /// Stores a rendered config, now or in a later plan. Returns the subject of that write.
    pub(super) fn store_config(
        &mut self,
        name: &str,
        config: impl FnOnce() -> MachineConfig,
    ) -> Subject {
        let subject = Subject::new(Kind::MachineConfig, name, Operation::Write);
        if self.config_writes < MOST_CONFIG_WRITES && self.is_due(&subject) {
            let is_sent = self.send(Request::create_or_update(&config()));
            self.config_writes += usize::from(is_sent);
        }
        self.plan.wanted.insert(subject.clone());
        subject
    }

    pub(super) fn edit(&mut self, node: &Node) -> &mut NodeEdit {
        self.edits.entry(node.name().into()).or_default()
    }

    /// Whether the node's cordon is to last beyond any update: for its deletion, or a maintenance.
    pub(super) fn keeps_cordon(&mut self, node: &Node) -> bool {
        let edit = self.edit(node);
        let is_set = |key| edit.annotations.get(key).is_some_and(Option::is_some);
        node.is_retiring()
            || node.is_out_for_maintenance()
            || is_set(millwright_api::machine::keys::RETIRING)
            || is_set(keys::MAINTENANCE_STATE)
    }

    /// Edits a node, and starts the clock on its next step.
    pub(super) fn begin_step(&mut self, node: &Node) -> &mut NodeEdit {
        let now = format!("{:.0}", self.now);
        self.edit(node).set(keys::STEP_STARTED, now)
    }

    pub(super) fn finish(mut self) -> Plan<PrometheusQuery> {
        let nodes = &self.snapshot.nodes;
        for node in nodes.iter().filter(|_| !self.inner.plan.is_partial) {
            let mut edit = self.edits.remove(node.name()).unwrap_or_default();
            super::neighbours::hold_scale_down(node, &mut edit);
            if edit != NodeEdit::default() {
                self.edits.insert(node.name().into(), edit);
            }
        }
        let edits = self.edits.iter();
        let edits = edits.filter_map(|(name, edit)| Some((nodes.get(name)?, edit)));
        let mut edits = Vec::from_iter(edits.filter(|(node, edit)| edit.changes(node)));
        // Tainting thousands of waiting nodes must not hold up the few that are being updated.
        edits.sort_by_key(|(_, edit)| edit.annotations.is_empty());
        let mut sent = 0;
        for (node, edit) in edits {
            if sent < MOST_NODE_WRITES {
                sent += usize::from(self.inner.send(step(node, edit)));
            } else {
                self.inner.plan.wanted.insert(node.write_subject());
            }
        }
        // An empty patch changes nothing, and its reply shows what became of a write that had none.
        let unanswered = self.snapshot.disrupting.iter();
        for (name, _) in unanswered.filter(|(_, write)| write.is_unanswered) {
            if let Some(node) = nodes.get(name) {
                let node = node.object_ref().any_version();
                self.inner.send(Request::patch(node, serde_json::json!({})));
            }
        }
        self.inner.plan
    }
}

fn step(node: &Node, edit: &NodeEdit) -> Step {
    let logged = [
        (keys::DESIRED_CONFIG, "desiredConfig is now"),
        (keys::LAST_APPLIED_DRAIN, "finished"),
        (keys::MAINTENANCE_STATE, "its maintenance is now"),
    ];
    let lines = logged.into_iter().filter_map(|(key, words)| {
        let value = edit.annotations.get(key)?.as_ref()?;
        Some(format!("node {}: {words} {value}", node.name()))
    });
    Step {
        log: lines.reduce(|first, second| format!("{first}; {second}")),
        ..edit.request(&node.version).into()
    }
}
