//! Whether each node runs what is declared: by the cluster's objects, and by its agent's own check.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use millwright_api::check::Check;
use millwright_api::{MachineConfigPool, keys};
use millwright_controllers::Node;
use millwright_controllers::pool::{PoolView, pool_views};
use serde::Serialize;

use crate::{State, progress, redact};

/// What is known of one node.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeVerdict {
    /// Its name.
    pub name: String,
    /// Its pool.
    pub pool: Option<String>,
    /// The config that its pool's nodes are to run.
    pub target: Option<String>,
    /// The config that it is on.
    pub config: Option<String>,
    /// When its agent checked it, by its own clock.
    pub checked: Option<Timestamp>,
    /// Whether it was checked, and nothing differs.
    pub matches: bool,
    /// How it is not, or may not be, what is declared.
    pub differences: Vec<Difference>,
    /// The SSH keys that let a managed user in, and that no config declares.
    pub undeclared_keys: Vec<String>,
    /// The number of the last check that it was asked for. `None` if it has never had an agent.
    #[serde(skip)]
    pub request: Option<u64>,
}

/// One way in which a node does not match.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    /// `drift`, `pending`, `undone`, `failed`, `no-pool` or `no-answer`.
    pub code: &'static str,
    /// The same for people.
    pub detail: String,
}

impl NodeVerdict {
    fn add(&mut self, code: &'static str, detail: impl AsRef<str>) {
        let detail = redact::message(detail.as_ref());
        self.differences.push(Difference { code, detail });
    }

    /// Takes in its agent's answer, or why there is none.
    pub fn conclude(&mut self, answer: Result<Check, &str>) {
        match answer {
            Err(why) => self.add("no-answer", why),
            Ok(check) => {
                let is_news = self.config.as_ref() != Some(&check.config);
                if is_news && self.target.iter().any(|target| *target != check.config) {
                    self.add("pending", format!("its disk is on {}", check.config));
                }
                for difference in check.os.iter().chain(&check.drift) {
                    self.add("drift", difference);
                }
                (self.config, self.checked) = (Some(check.config), Some(check.time));
                self.undeclared_keys = check.undeclared_keys;
            }
        }
        self.matches = self.differences.is_empty();
    }
}

/// What the objects say of each node that can run an agent, by name. `ungenerated` names the configs
/// that are behind their settings.
pub fn verdicts(state: &State, ungenerated: &[String]) -> Vec<NodeVerdict> {
    let (snapshot, mut all) = (state.snapshot(), Vec::new());
    for view in &pool_views(&snapshot, state.now) {
        let pending = progress::of_inputs(view, ungenerated, state);
        for node in &view.nodes {
            let mut verdict = of_node(node);
            verdict.pool = Some(view.pool.name_any());
            verdict.target = view.pool.target().map(String::from);
            if let Some((_, why)) = &pending {
                verdict.add("pending", why);
            }
            compare(node, view, &mut verdict);
            all.push(verdict);
        }
    }
    let placed = std::collections::BTreeSet::from_iter(all.iter().map(|node| node.name.clone()));
    for node in state.all::<core::Node>().map(Node::from) {
        if !placed.contains(node.name()) && MachineConfigPool::can_manage(&node.labels) {
            let mut verdict = of_node(&node);
            verdict.add("no-pool", "it is in no pool, so nothing is declared for it");
            all.push(verdict);
        }
    }
    all.sort_by(|one, other| one.name.cmp(&other.name));
    all
}

fn of_node(node: &Node) -> NodeVerdict {
    let request = || node.get(keys::VERIFY).parse().unwrap_or_default();
    NodeVerdict {
        name: node.name().into(),
        config: Some(node.current().into()).filter(|name: &String| !name.is_empty()),
        request: (!node.desired().is_empty()).then(request),
        ..NodeVerdict::default()
    }
}

fn compare(node: &Node, view: &PoolView, verdict: &mut NodeVerdict) {
    if view.pool.is_pinned() {
        verdict.add("undone", crate::status::PINNED);
    }
    let target = view.pool.target().unwrap_or("its pool's config");
    if node.failed() {
        verdict.add("failed", node.get(keys::REASON));
    } else if node.current() != target || node.desired() != target {
        let why = node.exclusion().map(|how| format!(", as it {how}"));
        let why = why.unwrap_or_default();
        verdict.add("pending", format!("it has yet to get {target}{why}"));
    } else if !node.done() && !node.desired().is_empty() {
        verdict.add("pending", format!("its update to {target} is not over"));
    }
}
