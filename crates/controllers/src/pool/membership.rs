//! Which pool each node is in. A node is in at most one, and is never moved by a fault in a pool.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use millwright_api::selector::Selector;
use millwright_api::{MachineConfigPool, keys, rendered_for};
use millwright_reconcile::Cached;

use super::Snapshot;
use crate::Node;

/// The nodes of one pool.
#[derive(Default)]
pub(super) struct Members<'a> {
    pub(super) nodes: Vec<&'a Node>,
    /// A message for each node that the pool selects and cannot have.
    pub(super) contested: Vec<String>,
    /// A message for each of its nodes that does not decode.
    pub(super) unreadable: Vec<String>,
    /// What is wrong with the pool's node selector.
    pub(super) fault: Option<String>,
}

impl Members<'_> {
    pub(super) fn contains(&self, node: &Node) -> bool {
        // They are in the order of the store.
        let found = self
            .nodes
            .binary_search_by_key(&node.name(), |member| member.name());
        found.is_ok()
    }
}

pub(super) struct Membership<'a> {
    pools: BTreeMap<String, Members<'a>>,
    pub(super) outsiders: Vec<&'a Node>,
    /// Those of them that could be in a pool, and that none selects. The pools name the others.
    pub(super) unselected: Vec<&'a Node>,
}

impl Node {
    /// Whether its machine is of the control plane, and it has yet to be given any role. Until then
    /// the selectors take it for a worker.
    pub fn awaits_role(&self) -> bool {
        let is_role = |label: &String| label.starts_with("node-role.kubernetes.io/");
        let is_control_plane = !self.get(keys::CONTROL_PLANE_PODS).is_empty()
            || rendered_for(self.current()) == Some("master");
        is_control_plane && !self.labels.keys().any(is_role)
    }
}

impl<'a> Membership<'a> {
    pub(super) fn of(snapshot: &'a Snapshot) -> Self {
        let mut this = Self {
            pools: BTreeMap::new(),
            outsiders: Vec::new(),
            unselected: Vec::new(),
        };
        let mut selectors = Vec::new();
        for pool in snapshot.pools.iter() {
            let members = this.pools.entry(pool.key()).or_default();
            match Selector::new(pool.spec.node_selector.as_ref()) {
                Ok(selector) => selectors.push((pool.key(), selector)),
                Err(error) => {
                    members.fault = Some(format!(
                        "MachineConfigPool {}: spec.nodeSelector.{error}",
                        pool.key()
                    ))
                }
            }
        }
        for pool in snapshot.pools.unreadable() {
            let fault = format!(
                "MachineConfigPool {} does not decode: {}",
                pool.key, pool.error
            );
            this.pools.entry(pool.key.clone()).or_default().fault = Some(fault);
        }
        for node in snapshot.nodes.iter() {
            match this
                .choose(node, &selectors)
                .and_then(|pool| this.pools.get_mut(pool))
            {
                Some(members) => members.nodes.push(node),
                None => this.outsiders.push(node),
            }
        }
        let is_unselected = |node: &&Node| {
            MachineConfigPool::can_manage(&node.labels)
                && !this.is_held_by_a_fault(node)
                && pool_for(&node.labels, &selectors).is_ok()
        };
        this.unselected = this
            .outsiders
            .iter()
            .copied()
            .filter(is_unselected)
            .collect();
        for unreadable in snapshot.nodes.unreadable() {
            let node = Node::from(core::Node {
                metadata: unreadable.metadata.clone(),
                ..Default::default()
            });
            let pool = this.choose(&node, &selectors);
            if let Some(members) = pool.and_then(|name| this.pools.get_mut(name)) {
                members.unreadable.push(format!(
                    "node {} does not decode, and counts as out of service: {}",
                    unreadable.key, unreadable.error
                ));
            }
        }
        this
    }

    fn choose<'s>(&mut self, node: &Node, selectors: &'s [(String, Selector)]) -> Option<&'s str> {
        // A typing error in a custom pool must not hand its nodes to `worker`, and reboot them.
        if self.is_held_by_a_fault(node) {
            return None;
        }
        let pool = pool_for(&node.labels, selectors).unwrap_or_else(|custom| {
            let message = format!(
                "node {} is in no pool, because {} each select it",
                node.name(),
                custom.join(" and ")
            );
            for pool in custom {
                self.pools
                    .entry(pool.into())
                    .or_default()
                    .contested
                    .push(message.clone());
            }
            None
        });
        pool.filter(|pool| *pool == "master" || !node.awaits_role())
    }

    pub(super) fn members(&self, pool: &MachineConfigPool) -> &Members<'a> {
        static NONE: Members = Members {
            nodes: Vec::new(),
            contested: Vec::new(),
            unreadable: Vec::new(),
            fault: None,
        };
        self.pools.get(&pool.key()).unwrap_or(&NONE)
    }

    /// By pool that is at fault, the nodes that run its config.
    pub(super) fn of_faulty_pools(&self) -> BTreeMap<&'a str, Members<'a>> {
        let mut pools = BTreeMap::<_, Members>::new();
        for node in self
            .outsiders
            .iter()
            .filter(|node| self.is_held_by_a_fault(node))
        {
            let pool = rendered_for(node.desired()).unwrap_or_default();
            pools.entry(pool).or_default().nodes.push(node);
        }
        pools
    }

    /// Whether the node's pool is at fault, and has no members for that reason.
    pub(super) fn is_held_by_a_fault(&self, node: &Node) -> bool {
        let home = rendered_for(node.desired()).and_then(|pool| self.pools.get(pool));
        home.is_some_and(|members| members.fault.is_some())
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = String> {
        self.pools
            .values()
            .flat_map(|members| members.fault.iter().chain(&members.contested))
            .cloned()
    }
}

/// The pool that a node's labels put it in, or else the custom pools that contest it. `master` beats
/// a custom pool, which beats `worker`.
pub(crate) fn pool_for<'s>(
    labels: &BTreeMap<String, String>,
    selectors: &'s [(String, Selector)],
) -> Result<Option<&'s str>, Vec<&'s str>> {
    if !MachineConfigPool::can_manage(labels) {
        return Ok(None);
    }
    let selected = selectors
        .iter()
        .filter(|(_, selector)| selector.matches(labels))
        .map(|(name, _)| name.as_str());
    let (built_in, custom): (Vec<_>, Vec<_>) =
        selected.partition(|name| MachineConfigPool::BUILT_IN.contains(name));
    if custom.len() > 1 {
        return Err(custom);
    }
    let master = built_in.iter().find(|name| **name == "master");
    Ok(master.or(custom.first()).or(built_in.first()).copied())
}
