//! Restarts nodes: when their pool or their Node asks for it and, by policy, when their OS does.
//!
//! A request is for the boot that it found, so any reboot meets it. The node is given the target with
//! one more file, which costs a reboot and so takes the way of every update. The way back costs nothing.

use std::collections::BTreeMap;

use kube::ResourceExt;
use millwright_api::text::{first_few, printable, shortened};
use millwright_api::{MachineConfig, MachineConfigPool, MachineConfigSpec, keys, paths, stored};
use millwright_reconcile::Cached;
use millwright_render::Subject;
use serde_json::json;

use super::builder::Builder;
use super::policy::Policy;
use super::rollout::{Hold, Rollout, can_turn};
use super::roster::NextRoster;
use super::window::WindowCheck;
use super::{PoolEdit, Snapshot, canary, node_edits, target};
use crate::{Config, Node};

/// How a pool's condition begins to say that restarts are under way.
pub const RESTARTING: &str = "a restart is under way";
/// The reason of a pool whose restarts wait for nothing but their nodes.
pub(super) const UNHELD: &str = "Restarting";
const POOL: &str = "pool";
const LONGEST_VALUE: usize = 200;
const NAMED: usize = 5;

/// The value of [`keys::RESTARTS`]: by who has asked, the value that they gave and the boot's ID.
type Record = BTreeMap<String, (String, String)>;

impl Node {
    /// Since when its OS has asked for a reboot, and why.
    pub fn reboot_required(&self) -> Option<(jiff::Timestamp, String)> {
        let (since, why) = self.get(keys::REBOOT_REQUIRED).split_once(' ')?;
        Some((
            since.parse().ok()?,
            printable(&shortened(why, LONGEST_VALUE)),
        ))
    }
}

fn of_pool<'a>(pool: &'a MachineConfigPool, key: &str) -> &'a str {
    pool.annotations().get(key).map_or("", String::as_str)
}

/// Who asks now, each with their entry in the record as it is to be.
fn requests(
    node: &Node,
    pool: &MachineConfigPool,
    policy: &Policy,
) -> Vec<(&'static str, (String, String))> {
    let follows_os = policy.spec.is_some_and(|spec| spec.reboot_when_required);
    // An OS that goes on asking after a reboot keeps its time, and so gets no other.
    let (since, _) = node
        .get(keys::REBOOT_REQUIRED)
        .split_once(' ')
        .filter(|_| follows_os)
        .unwrap_or_default();
    let asked = [
        (POOL, of_pool(pool, keys::RESTART)),
        ("node", node.get(keys::RESTART)),
        ("os", since),
    ];
    let entry = |(who, value): (&'static str, &str)| {
        let mut record: Record = stored::decode(node.get(keys::RESTARTS)).unwrap_or_default();
        // A node that has joined the pool since is not meant.
        let is_meant = !node.boot_id.is_empty() && (who != POOL || !is_recorded(pool));
        let value = shortened(value, LONGEST_VALUE);
        let known = record.remove(who).filter(|entry| entry.0 == value);
        Some((
            who,
            known.or_else(|| is_meant.then(|| (value, node.boot_id.clone())))?,
        ))
    };
    asked
        .into_iter()
        .filter(|asker| !asker.1.is_empty())
        .filter_map(entry)
        .collect()
}

/// Who waits for the node's next boot, if anybody does: `pool`, `node` or `os`.
pub(super) fn asker(
    node: &Node,
    pool: &MachineConfigPool,
    policy: &Policy,
) -> Option<&'static str> {
    let mut requests = requests(node, pool, policy).into_iter();
    requests
        .find(|(_, (_, boot))| *boot == node.boot_id)
        .map(|request| request.0)
}

/// Notes on each node the boot that a new request has found.
pub(super) fn record(
    pool: &MachineConfigPool,
    nodes: &[&Node],
    policy: &Policy,
    edit: &mut PoolEdit,
    builder: &mut Builder,
) {
    let mut has_all = true;
    for node in nodes {
        let requests = requests(node, pool, policy);
        if requests.is_empty() {
            continue;
        }
        let before: Record = stored::decode(node.get(keys::RESTARTS)).unwrap_or_default();
        let mut record = before.clone();
        record.extend(requests.into_iter().map(|(who, entry)| (who.into(), entry)));
        has_all &= record.get(POOL) == before.get(POOL);
        if record != before {
            builder
                .edit(node)
                .set(keys::RESTARTS, stored::encode(&record));
        }
    }
    if has_all && !is_recorded(pool) {
        edit.annotations.insert(
            keys::RESTART_RECORDED,
            Some(of_pool(pool, keys::RESTART).into()),
        );
    }
}

fn is_recorded(pool: &MachineConfigPool) -> bool {
    ["", of_pool(pool, keys::RESTART_RECORDED)].contains(&of_pool(pool, keys::RESTART))
}

/// The config, with the file that costs a reboot.
fn with_file(config: &Config) -> Option<Config> {
    let file = json!({"path": paths::RESTART, "overwrite": true, "contents": {"source": "data:,"}});
    let spec = MachineConfigSpec {
        config: Some(json!({"ignition": {"version": "3.4.0"}, "storage": {"files": [file]}})),
        ..MachineConfigSpec::default()
    };
    let file = MachineConfig::new(&config.key(), spec).into();
    config.overlay(&file, vec![Subject::Path(paths::RESTART.into())])
}

/// Whether the node runs the config of a restart, and goes back from that to this one.
pub(super) fn is_over(node: &Node, config: &str, snapshot: &Snapshot) -> bool {
    let with_file = snapshot.configs.get(config).and_then(with_file);
    with_file.is_some_and(|restart| restart.key() == node.current())
}

/// How a pool's restarts stand.
#[derive(Default)]
pub(super) struct Restarts<'a> {
    /// The names of the nodes that have yet to boot anew.
    waiting: Vec<&'a str>,
    /// The config by which they do.
    pub(super) config: Option<String>,
    /// The nodes that have that, or are to get it.
    pub(super) nodes: Vec<&'a Node>,
    pub(super) hold: Option<Hold>,
}

impl Restarts<'_> {
    /// The reason and the words for the pool's condition, unless there is nothing left to do.
    pub(super) fn report(&self) -> Option<(&'static str, String)> {
        let (reason, wait) = match &self.hold {
            Some(Hold::Window(opens)) => (
                "OutsideMaintenanceWindow",
                format!(", in the maintenance window that opens at {opens}"),
            ),
            Some(Hold::Soak(until)) => (
                "CanarySoaking",
                format!(", once the canaries have soaked at {until:.0}"),
            ),
            Some(Hold::Failed | Hold::RolledBack) => (
                "RestartFailed",
                ", and none does, as a node has failed after its restart".into(),
            ),
            Some(Hold::Gate(why)) => (super::WAITING_FOR_GATE, format!(", and {why}")),
            Some(Hold::WriteFailed(error)) => (
                "WriteFailed",
                format!(", and the pool cannot be written: {error}"),
            ),
            _ => (UNHELD, String::new()),
        };
        let text = match &self.waiting[..] {
            [] => RESTARTING.into(),
            names => format!(
                "{RESTARTING}, and {} must yet reboot{wait}",
                first_few(names, NAMED, ", ")
            ),
        };
        (self.waiting.len() + self.nodes.len() > 0).then_some((reason, text))
    }
}

impl Rollout<'_, '_> {
    /// Picks the members that the restart has. One that lacks the target takes that first, which may
    /// be a reboot. None begins while the target is on trial, as its canaries would be lost count of.
    pub(super) fn restarts<'n>(
        &mut self,
        members: &[&'n Node],
        target: &str,
        is_held: bool,
    ) -> Restarts<'n> {
        let (pool, policy, snapshot) = (self.pool, self.policy, self.builder.snapshot);
        let is_asked = |node: &Node| {
            let is_leaving =
                node.is_being_removed() || node.is_retirement_requested() || node.is_retiring();
            !node.is_excluded() && !is_leaving && asker(node, pool, policy).is_some()
        };
        let waiting = Vec::from_iter(
            members
                .iter()
                .filter(|node| is_asked(node))
                .map(|node| node.name()),
        );
        let is_away = |node: &&Node| {
            node.desired() != target && [node.desired(), target].contains(&node.current())
        };
        let has_soak = of_pool(pool, keys::SOAK_STARTED)
            .split_terminator(',')
            .any(|entry| !entry.starts_with(target));
        let config = (!waiting.is_empty() || has_soak || members.iter().any(is_away))
            .then(|| with_file(snapshot.configs.get(target)?));
        let Some(config) = config.flatten() else {
            return Restarts {
                waiting,
                ..Restarts::default()
            };
        };
        let name = &*config.key();
        let is_trusted = self.targets.trusts_target(pool);
        let has_failed = !is_trusted && self.targets.has_failed(target);
        let is_new = !is_recorded(pool);
        let may_begin = !is_held
            && !is_new
            && !has_failed
            && (is_trusted || canary::is_over(pool, target, members, policy, self.builder));
        let is_next = |node: &Node| {
            may_begin && is_asked(node) && node.desired() == target && node.current() == target
        };
        let mut nodes = Vec::from_iter(
            members
                .iter()
                .copied()
                .filter(|node| node.desired() == name || is_next(node)),
        );
        let is_soaking =
            !waiting.is_empty() && !canary::is_over(pool, name, &nodes, policy, self.builder);
        nodes.retain(|node| match node.done() {
            true => is_next(node) || (is_soaking && !is_asked(node)),
            false => {
                node.desired() != name
                    || node.rolled_back()
                    || !can_turn(node)
                    || (is_asked(node) && !has_failed)
            }
        });
        if !nodes.is_empty() {
            target::ensure(pool, &config, self.builder);
        }
        // Each restart has a soak of its own.
        if (is_new || waiting.len() + nodes.len() == 0)
            && canary::stored_start(pool, name).is_some()
        {
            canary::store_start(pool, name, None, self.edit);
        }
        Restarts {
            waiting,
            config: Some(name.into()),
            nodes,
            hold: None,
        }
    }

    pub(super) fn restart(
        &mut self,
        restarts: &mut Restarts,
        hold: Option<Hold>,
        roster: &mut NextRoster,
    ) {
        let Some(config) = restarts
            .config
            .as_ref()
            .filter(|_| !restarts.nodes.is_empty())
        else {
            return;
        };
        for node in &restarts.nodes {
            node_edits::set_taint(node, node.desired() != config, self.builder);
        }
        let group = self.group(config, restarts.nodes.clone(), false);
        let is_stored = self.builder.snapshot.configs.get(config).is_some();
        let mut windows = WindowCheck::new(self.policy, config, true, self.builder);
        restarts.hold = self.plan_group(
            &group,
            hold.or((!is_stored).then_some(Hold::NoTarget)),
            &mut windows,
            roster,
        );
    }
}
