//! What going from one state to another does to each pool.

mod baseline;
mod diff;
mod impact;
mod public_lines;
mod replacements;
mod trial_boots;
mod unblocked;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use millwright_api::machine::MachineSet;
use millwright_api::pinned_images::PinnedImageSet;
use millwright_api::selector::Selector;
use millwright_api::targets::Targets;
use millwright_api::{DisruptionPolicies, MachineConfig, MachineConfiguration, keys};
use millwright_controllers::Node;
use millwright_controllers::pool::{
    PoolView, WAITING_FOR_REPLACEMENT, pool_views, takes_a_new_machine, without_effect,
};
use millwright_generate::Inputs;
use millwright_render::disruption::causes;
use millwright_render::{Effect, Subject, irreconcilable};
use millwright_yaml::Document;
use serde::Serialize;

use self::baseline::Baseline;
pub use self::diff::{Change, Secrets, changes};
pub use self::impact::{Impact, Step};
pub use self::public_lines::PublicLines;
use self::replacements::{REPLACE, Replacements};
use crate::drains::Topology;
use crate::{Blocker, State};
use millwright_api::kinds::Topic;

/// What a change would do.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    /// Every pool, by name.
    pub pools: Vec<PoolPlan>,
    /// What concerns no one pool.
    pub notes: Vec<String>,
}

/// What it would do to one pool.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolPlan {
    /// The pool's name.
    pub name: String,
    /// The heaviest thing that any of its nodes does.
    pub action: Impact,
    /// Why the controller would refuse the change.
    pub refusal: Option<String>,
    /// How its config changes.
    pub changes: Vec<Change>,
    /// What the hardest-hit node does, in order.
    pub steps: Vec<Step>,
    /// The nodes that are updated, in order.
    pub nodes: Vec<String>,
    /// How many are updated at once.
    pub max_unavailable: usize,
    /// What would stop their drains now.
    pub blockers: Vec<Blocker>,
    /// What else holds the rollout back, or is worth knowing.
    pub notes: Vec<String>,
}

/// Compares the state `before` a change with the state `after` it.
pub fn plan(before: &State, after: &State, secrets: Secrets) -> Plan {
    // These come first, so that their copies of the nodes are gone before the snapshots make theirs.
    let earlier_blockers = before.blockers(&before.topology());
    let topology = after.topology();
    let [earlier, mut later] = [before, after].map(State::snapshot);
    later.follow(&earlier, jiff::Timestamp::UNIX_EPOCH);
    let (old, new) = (
        pool_views(&earlier, before.now),
        pool_views(&later, after.now),
    );
    let comparison = Comparison {
        baseline: Baseline::new(before, &old),
        after,
        earlier_policies: policies(before),
        policies: policies(after),
        earlier_blockers,
        blockers: after.blockers(&topology),
        topology,
        knows_nodes: old.iter().chain(&new).any(|pool| !pool.nodes.is_empty()),
        replacements: Replacements::new(before, after),
        secrets,
    };
    Plan {
        pools: new.iter().map(|pool| comparison.pool(pool)).collect(),
        notes: notes(before, after, &old, &new, &comparison.replacements),
    }
}

fn policies(state: &State) -> DisruptionPolicies {
    let mut configurations = state.all::<MachineConfiguration>();
    let configuration = configurations.find(|one| one.name_any() == MachineConfiguration::NAME);
    configuration.map_or_else(DisruptionPolicies::built_in, |configuration| {
        configuration.policies()
    })
}

struct Comparison<'a> {
    baseline: Baseline<'a>,
    after: &'a State,
    earlier_policies: DisruptionPolicies,
    policies: DisruptionPolicies,
    earlier_blockers: BTreeMap<String, Vec<Blocker>>,
    blockers: BTreeMap<String, Vec<Blocker>>,
    topology: Topology,
    /// Without nodes, the plan is for whatever machine the pool may have.
    knows_nodes: bool,
    replacements: Replacements,
    secrets: Secrets<'a>,
}

impl Comparison<'_> {
    fn pool(&self, pool: &PoolView) -> PoolPlan {
        let mut plan = PoolPlan {
            name: pool.pool.name_any(),
            max_unavailable: pool.budget,
            notes: pool.faults.clone(),
            ..Default::default()
        };
        match pool.target().map_err(|error| error.to_string()) {
            Ok(target) => {
                self.roll_out(pool, target.effect, &mut plan);
                self.restart(pool, &mut plan);
                self.replacements.add_to(pool, &mut plan);
                let from = self
                    .baseline
                    .pool(&plan.name)
                    .and_then(|old| self.baseline.of_pool(old));
                plan.notes.extend(versions::notes(
                    pool,
                    from.unwrap_or(&Effect::default()),
                    &target,
                ));
                if !plan.changes.is_empty() {
                    plan.notes
                        .extend(without_effect(target.effect, &pool.nodes));
                }
                plan.notes
                    .extend(has_failed(pool, target.effect).filter(|_| !target.pinned));
                plan.notes.extend(
                    target
                        .pinned
                        .then(|| "an undo holds the pool on an earlier config".into()),
                );
            }
            Err(why) => plan.refusal = Some(why),
        }
        plan.refusal = plan.refusal.take().or_else(|| pool.superseded());
        if plan.refusal.is_some() {
            (plan.action, plan.steps) = (Impact::Refused, Vec::new());
        } else if !plan.nodes.is_empty() {
            plan.notes.extend(self.holds(pool, plan.action));
            plan.notes.extend(Self::urgent(pool, &plan));
        }
        if plan.action >= Impact::Drain {
            let blockers = plan.nodes.iter().filter_map(|node| self.blockers.get(node));
            plan.blockers = blockers.flatten().cloned().collect();
            plan.notes
                .extend(self.after.drain_notes(&plan.nodes, &self.topology));
        }
        plan
    }

    fn roll_out(&self, pool: &PoolView, to: &Effect, plan: &mut PoolPlan) {
        let (old, nothing) = (self.baseline.pool(&plan.name), Effect::default());
        let from = old.and_then(|before| self.baseline.of_pool(before));
        plan.notes
            .extend(old.is_none().then(|| "the pool is new".into()));
        let unblocked = old.and_then(|before| self.unblocked(before, pool, to));
        let (mut first, mut excluded, mut booting) = (None, Vec::new(), Vec::new());
        let mut needs_trial = BTreeMap::new();
        for node in &pool.nodes {
            let joins = self
                .baseline
                .pool_of(node)
                .is_none_or(|home| home.pool.name_any() != plan.name);
            let runs = self.baseline.of_node(node).or(from).unwrap_or(&nothing);
            // A rollout that is under way anyway is no effect of this change.
            let is_changed = runs != to && (from != Some(to) || joins || unblocked.is_some());
            if is_changed && node.is_excluded() {
                let (how, end) = match node.is_in_maintenance() {
                    true => ("in maintenance", "that ends"),
                    false => ("held", "it is released"),
                };
                let name = node.name();
                plan.notes.push(format!(
                    "node {name} is {how}, and gets the change only when {end}"
                ));
                excluded.push(runs);
            } else if is_changed {
                plan.nodes.push(node.name().into());
                first.get_or_insert(runs);
                if node.is_replaceable() && takes_a_new_machine(runs, to) {
                    let causes = irreconcilable(runs, to);
                    (plan.action, plan.steps) = (
                        Impact::Reboot,
                        vec![Step {
                            action: REPLACE.into(),
                            causes,
                        }],
                    );
                } else {
                    self.keep_heaviest(runs, to, plan);
                    let needs = needs_trial.entry((node.current(), node.desired()));
                    booting.extend(
                        needs
                            .or_insert_with(|| trial_boots::is_needed(runs, to))
                            .then_some(*node),
                    );
                }
            }
        }
        plan.notes.extend(trial_boots::notes(booting));
        let unblocked = unblocked.filter(|_| from == Some(to) && !plan.nodes.is_empty());
        plan.notes.extend(unblocked.map(|change| {
            format!("the change {change}, and these nodes are waiting for an earlier update")
        }));
        // A new pool takes its nodes from among the workers.
        let workers = || {
            self.baseline
                .of_pool(self.baseline.pool("worker")?)
                .filter(|_| old.is_none())
        };
        let shown = from
            .filter(|effect| *effect != to)
            .or(first)
            .or(from)
            .or_else(workers)
            .unwrap_or(&nothing);
        plan.changes = changes(shown, to, self.secrets);
        if !self.knows_nodes {
            self.keep_heaviest(shown, to, plan);
            let fields = irreconcilable(shown, to).join(", ");
            plan.refusal = (from.is_some() && !fields.is_empty())
                .then(|| format!("{fields} cannot change on a running machine"));
        } else if plan.nodes.is_empty() && !excluded.is_empty() {
            // `--fail-on` is not to pass a reboot that only waits.
            excluded
                .into_iter()
                .for_each(|runs| self.keep_heaviest(runs, to, plan));
        } else if plan.nodes.is_empty() && shown != to {
            plan.action = Impact::None;
            plan.notes.push("no node has to change".into());
        }
    }

    /// Adds the restarts that the change asks for, or lets go on.
    fn restart(&self, pool: &PoolView, plan: &mut PoolPlan) {
        let is_known = |node: &Node| {
            self.baseline.pool_of(node).is_some_and(|old| {
                old.restarts.contains_key(node.name()) && is_paused(old) <= is_paused(pool)
            })
        };
        let nodes = pool
            .nodes
            .iter()
            .filter(|node| pool.restarts.contains_key(node.name()) && !is_known(node));
        // What the OS wants its reboot for may well be a kernel.
        let for_os = nodes
            .clone()
            .filter(|node| node.reboot_required().is_some());
        plan.notes.extend(trial_boots::notes(for_os.copied()));
        for name in nodes.map(|node| node.name().to_owned()) {
            if plan.action < Impact::Reboot {
                plan.action = Impact::Reboot;
                plan.steps.push(Step {
                    action: "reboot".into(),
                    causes: vec!["a restart".into()],
                });
            }
            if !plan.nodes.contains(&name) {
                plan.nodes.push(name);
            }
        }
    }

    /// What the change does to a rollout that is under way, if that may disrupt nodes sooner or otherwise.
    fn unblocked(&self, old: &PoolView, pool: &PoolView, to: &Effect) -> Option<&'static str> {
        if is_paused(pool) {
            return None;
        }
        let runs = |node: &Node| self.baseline.of_node(node).filter(|effect| *effect != to);
        let mut waiting = pool
            .nodes
            .iter()
            .filter_map(|node| Some((node.name(), runs(node)?)));
        let count =
            |all: &BTreeMap<String, Vec<Blocker>>, node: &str| all.get(node).map_or(0, Vec::len);
        let cost = |from, policies| impact::cost(from, to, policies).1;
        unblocked::reason(old, pool).or_else(|| {
            waiting.find_map(|(node, from)| {
                if count(&self.blockers, node) < count(&self.earlier_blockers, node) {
                    return Some("lets pods be evicted");
                }
                let differs = self.policies != self.earlier_policies
                    && cost(from, &self.policies) != cost(from, &self.earlier_policies);
                differs.then_some("alters the node disruption policy")
            })
        })
    }

    fn keep_heaviest(&self, from: &Effect, to: &Effect, plan: &mut PoolPlan) {
        let (action, steps) = impact::cost(from, to, &self.policies);
        if action > plan.action {
            (plan.action, plan.steps) = (action, steps);
        }
    }

    /// Names the urgent configs that have a part in the change, if there is a window to skip.
    fn urgent(pool: &PoolView, plan: &PoolPlan) -> Vec<String> {
        let is_changed = |part: &Subject| {
            plan.changes
                .iter()
                .any(|change| change.subject == part.to_string())
        };
        let mut urgent = pool.urgent();
        urgent.retain(|(_, effect)| {
            pool.policy().maintenance.is_some()
                && causes(&Effect::default(), effect).iter().any(is_changed)
        });
        Vec::from_iter(urgent.into_iter().map(|(name, _)| {
            format!("MachineConfig {name} is urgent: what it holds goes now, outside the windows, and nothing else that waits for one")
        }))
    }

    /// What would make the nodes wait.
    fn holds(&self, pool: &PoolView, action: Impact) -> Vec<String> {
        let mut notes = Vec::from_iter(
            is_paused(pool)
                .then(|| "the pool is paused, so no node starts until it is resumed".into()),
        );
        notes.extend(pool.holds.iter().chain(&pool.former_members).cloned());
        let policy = pool.policy();
        let gates = Vec::from_iter(policy.gates.iter().map(|gate| &*gate.name));
        notes.extend(
            (!gates.is_empty()).then(|| format!("nodes wait at the gates {}", gates.join(", "))),
        );
        notes.extend(policy.canary.map(|canary| {
            format!(
                "the first {} soak for {:#} before the rest follow",
                canary.count, canary.soak.0
            )
        }));
        notes.extend(
            policy
                .maintenance
                .map(|_| "nodes are drained only in the pool's maintenance windows; what needs no drain goes ahead".into()),
        );
        let is_passed = |node: &Node| action < Impact::Drain && node.unschedulable && node.done();
        let busy = pool
            .waits
            .iter()
            .filter(|(node, wait)| !is_passed(node) && wait.reason != WAITING_FOR_REPLACEMENT);
        let busy = busy.map(|(node, wait)| match self.secrets {
            // A node's own words are the cluster's too.
            Secrets::HiddenWithAllBut(_) => format!("node {}: {}", node.name(), wait.reason),
            _ => crate::redact::message(&wait.message),
        });
        notes.extend(busy.map(|line| format!("{line}; this counts against maxUnavailable")));
        notes
    }
}

/// Says so if the pool has had a config with this effect, and that has failed.
fn has_failed(pool: &PoolView, effect: &Effect) -> Option<String> {
    let targets = Targets::of(pool.pool);
    let mut configs = targets.failures.iter().map(|failures| &failures.config);
    let failed =
        configs.find(|name| targets.has_failed(name) && pool.stored(name) == Some(effect))?;
    Some(format!(
        "this is {failed}, which has failed; no node gets it until `millwright rollout retry {}`",
        pool.pool.name_any()
    ))
}

fn is_paused(pool: &PoolView) -> bool {
    pool.pool.spec.paused == Some(true)
}

fn notes(
    before: &State,
    after: &State,
    old: &[PoolView],
    new: &[PoolView],
    replacements: &Replacements,
) -> Vec<String> {
    let mut notes = Vec::new();
    let selectors =
        Vec::from_iter(new.iter().filter_map(|pool| {
            Selector::new(pool.pool.spec.machine_config_selector.as_ref()).ok()
        }));
    let has_foreign = after.templates.is_none()
        && before
            .all::<MachineConfig>()
            .any(|config| config.is_foreign());
    for key in BTreeSet::from_iter(before.objects.keys().chain(after.objects.keys())) {
        let (was, is) = (before.objects.get(key), after.objects.get(key));
        let Some(changed) = is.or(was).filter(|_| was != is) else {
            continue;
        };
        let (document, is) = (changed.document(), is.map(|stored| stored.document()));
        let topic = document.registered_kind().and_then(|kind| kind.topic());
        let name = format!("{} {}", key[1], document.name());
        let is_foreign = |config: &Document| {
            config
                .decode::<MachineConfig>()
                .is_ok_and(|config| config.object.is_foreign())
        };
        let config = is
            .filter(|document| document.is::<MachineConfig>())
            .and_then(|document| document.decode::<MachineConfig>().ok());
        if config.is_some_and(|config| {
            config.object.labels().contains_key(keys::ROLE)
                && !selectors
                    .iter()
                    .any(|pool| pool.matches(config.object.labels()))
        }) {
            notes.push(format!("no pool takes {name}, so it has no effect"));
        } else if document.is::<MachineConfig>()
            && is.is_some()
            && after.templates.is_none()
            && was.is_some_and(|stored| is_foreign(stored.document()))
        {
            notes.push(format!(
                "another controller generates {name}, and may put it back"
            ));
        } else if document.is::<PinnedImageSet>() {
            notes.push(match is {
                Some(_) => format!("the nodes of each pool that selects {name} pull its images at once, with no drain"),
                None => format!("the images of {name} stay on the nodes until their kubelets collect them"),
            });
        } else if document.is::<MachineSet>() && is.is_some() && was.is_some() {
            let size = |set: &Document| set.value()["spec"]["replicas"].as_i64().unwrap_or(1);
            let (from, to) = (was.map(|set| size(set.document())), size(document));
            notes.extend(
                from.filter(|from| *from != to)
                    .map(|from| format!("{name} goes from {from} to {to} Machines")),
            );
            notes.extend(replacements.note(&format!(
                "{}/{}",
                document.namespace(),
                document.name()
            )));
        } else if topic == Some(Topic::Machine) {
            notes.push(format!("what {name} does to machines is not predicted"));
        } else if has_foreign
            && (topic == Some(Topic::Setting) || Inputs::NAMESPACES.contains(&document.namespace()))
        {
            notes.push(format!(
                "{name} changes; give --templates to see what the release's templates make of that"
            ));
        }
    }
    let placed = BTreeSet::from_iter(
        new.iter()
            .flat_map(|pool| &pool.nodes)
            .map(|node| node.name()),
    );
    let lost = old
        .iter()
        .flat_map(|pool| &pool.nodes)
        .filter(|node| !placed.contains(node.name()));
    notes.extend(lost.map(|node| {
        format!(
            "node {} would be in no pool, and get no more updates",
            node.name()
        )
    }));
    notes
}
