//! The pool controller: renders each pool, rolls it out, drains nodes and reports.
//!
//! A plan writes each object at most once, so that every write can carry a precondition.

mod authors;
mod builder;
mod canary;
mod checks;
mod deleted;
mod deletions;
mod departures;
mod digests;
mod disruption;
mod drain;
mod edit;
mod failures;
mod gates;
mod gauges;
mod history;
mod ineffective;
mod inheritance;
mod inputs;
mod kubernetes;
mod kured;
mod maintenance;
mod membership;
mod neighbours;
mod new_machines;
mod node_edits;
mod overtake;
mod pin;
mod pinned_images;
mod policies;
mod policy;
mod preview;
mod proof;
mod quorum;
mod reasons;
mod records;
mod removal;
mod restart;
mod retention;
mod rollout;
mod roster;
mod slots;
mod snapshot;
mod status;
mod superseded;
mod takeover;
mod target;
mod undrained;
mod versions;
mod view;
mod wait;
mod window;

use jiff::Timestamp;
use millwright_api::kinds::Kind;
use millwright_api::{MachineConfigPool, keys};
use millwright_reconcile::{Plan, Request, Scope};

use self::builder::Builder;
pub use self::checks::{AGENT_OVERDUE, CONFIG_DRIFT, LastCheck, UNDONE, UNVERIFIED, Unverified};
use self::edit::PoolEdit;
pub use self::failures::describe as describe_failures;
pub use self::gates::{PrometheusQuery, WAITING_FOR_GATE};
pub(crate) use self::ineffective::HAS_NO_EFFECT;
pub use self::ineffective::{SETTINGS_WITHOUT_EFFECT, reported_without_effect, without_effect};
pub use self::inputs::RenderError;
pub use self::kubernetes::WAITING_FOR_CONTROL_PLANE;
pub use self::kured::{DaemonSet, WAITING_FOR_KURED};
pub(crate) use self::membership::pool_for;
use self::membership::{Members, Membership};
pub use self::new_machines::{WAITING_FOR_REPLACEMENT, takes_a_new_machine};
pub use self::pin::REVOCATION_UNDONE;
pub use self::pinned_images::PINNED_IMAGES_DEGRADED;
pub(crate) use self::policies::{Hold, Policies};
use self::policy::Policy;
pub use self::preview::Objects;
pub use self::reasons::REASONS;
pub use self::records::PoolRecords;
pub use self::removal::{REMOVAL_NOT_CONFIRMED, confirmations};
pub use self::restart::RESTARTING;
use self::rollout::Rollout;
use self::slots::Slots;
pub use self::snapshot::{Settings, Snapshot};
pub use self::status::{NODES_EXCLUDED, OVERTAKING, URGENT_WAITS};
pub use self::superseded::SETTINGS_NOT_APPLIED;
pub use self::versions::LOOKUP_FAILED;
pub use self::view::{PoolView, Target, TargetError, outsiders, pool_views};
pub use self::wait::Wait;
use crate::{Config, Node};

/// What the controller does next.
fn plan(snapshot: &Snapshot, now: Timestamp) -> Plan<PrometheusQuery> {
    let mut builder = Builder::new(snapshot, now);
    let membership = Membership::of(snapshot);
    let pools = answer_requests(&membership, &mut builder);
    if !snapshot.is_complete() {
        status::without_crd(&mut builder);
        builder.plan.is_partial = true;
        return builder.finish();
    }
    for name in MachineConfigPool::BUILT_IN {
        if !snapshot.pools.contains(name) {
            let pool = if snapshot.settings.every_node {
                MachineConfigPool::for_every_node(name)
            } else {
                MachineConfigPool::built_in(name)
            };
            let pool = records::recreated(pool, snapshot);
            builder.send(Request::create_or_update(&pool));
        }
    }
    // They cannot be selected by node, so one lasting watch costs less than a list for each drain.
    builder.watch(Kind::VolumeAttachment, Scope::All);
    kured::plan(&mut builder);
    checks::plan(&mut builder);
    records::store(&mut builder);
    status::of_unreadable_pools(&mut builder);
    disruption::publish(&mut builder);
    retention::restore(&mut builder);
    retention::collect_orphans(&mut builder);
    for (pool, policy, slots) in pools {
        plan_pool(pool, membership.members(pool), policy, slots, &mut builder);
    }
    for node in &membership.outsiders {
        // No budget or window covers it any more, so an update that has not begun is called off.
        let is_started = !["", node.desired()].contains(&node.current());
        if is_started && rollout::can_turn(node) && !rollout::has_begun(node) {
            node_edits::revert_desired_config(node, &mut builder);
        } else {
            drain::answer(node, &Policy::default(), None, &mut builder);
        }
        versions::pass_on(node, &mut builder);
        node_edits::set_taint(node, false, &mut builder);
        builder.edit(node).unset(keys::CANARY);
        new_machines::unmark(node, &mut builder);
        maintenance::end(node, &mut builder);
    }
    kured::release(&mut builder);
    policy::orphans(snapshot).for_each(|finding| builder.report(finding));
    membership
        .findings()
        .for_each(|finding| builder.report(finding));
    builder.finish()
}

/// Deletions and maintenance need no config, and are the first to get a slot. Returns each pool
/// with what is left.
fn answer_requests<'a>(
    membership: &Membership<'a>,
    builder: &mut Builder<'a>,
) -> Vec<(&'a MachineConfigPool, Policy<'a>, Slots<'a>)> {
    let snapshot = builder.snapshot;
    if !snapshot.nodes.is_complete() {
        return Vec::new();
    }
    quorum::plan(builder);
    if !snapshot.pools.is_complete() {
        // A node with no agent spends no pool's budget.
        let nodes = snapshot
            .nodes
            .iter()
            .filter(|node| node.desired().is_empty());
        take_out(&Vec::from_iter(nodes), None, builder);
        return Vec::new();
    }
    let free = membership.outsiders.iter().copied();
    let free = free.filter(|node| !membership.is_held_by_a_fault(node));
    take_out(&Vec::from_iter(free), None, builder);
    // Their budget may be unknown, and is at least the default.
    for (name, members) in membership.of_faulty_pools() {
        let pool = MachineConfigPool::built_in(name);
        let mut slots = Slots::of(&pool, &members, &Policy::default(), builder);
        take_out(&members.nodes, Some(&mut slots), builder);
    }
    let of = |pool| {
        let members = membership.members(pool);
        let policy = Policy::of(pool, snapshot).for_members(pool, members, builder);
        let mut slots = Slots::of(pool, members, &policy, builder);
        take_out(&members.nodes, Some(&mut slots), builder);
        (pool, policy, slots)
    };
    snapshot.pools.iter().map(of).collect()
}

fn take_out(nodes: &[&Node], mut slots: Option<&mut Slots>, builder: &mut Builder) {
    deletions::answer(nodes, slots.as_deref_mut(), builder);
    maintenance::answer(nodes, slots, builder);
}

fn plan_pool<'a>(
    pool: &MachineConfigPool,
    members: &Members<'a>,
    mut policy: Policy<'a>,
    mut slots: Slots<'a>,
    builder: &mut Builder<'a>,
) {
    builder.is_undecided = false;
    pinned_images::pass_on(pool, &members.nodes, builder);
    for node in &members.nodes {
        node_edits::pass_on_settings(node, &policy, builder);
        drain::answer(node, &policy, Some(&mut slots), builder);
    }
    let state = target::plan(pool, members, &slots, &policy, builder);
    match state {
        target::State::Moving => return,
        target::State::Held(_) => deleted::hold(&mut policy.deleted),
        _ => {}
    }
    if !matches!(state, target::State::Settling(_)) {
        members
            .nodes
            .iter()
            .for_each(|node| versions::pass_on(node, builder));
    }
    let mut edit = PoolEdit::default();
    pinned_images::list(pool, &mut edit, builder);
    restart::record(pool, &members.nodes, &policy, &mut edit, builder);
    digests::record(pool, &state, &mut edit, builder.snapshot);
    let targets = proof::refresh(pool, &members.nodes, &slots, &policy, &mut edit, builder);
    new_machines::mark(pool, &members.nodes, &targets, builder);
    let rollout = Rollout {
        pool,
        policy: &policy,
        targets: &targets,
        slots: &mut slots,
        edit: &mut edit,
        builder,
    };
    let progress = rollout.plan(&members.nodes, &state);
    if !matches!(progress.hold, Some(rollout::Hold::Settling(_))) {
        for node in &members.nodes {
            maintenance::end(node, builder);
        }
    }
    target::annotate(pool, &state, &policy, &mut edit, builder);
    let events = history::record(pool, &state, &members.nodes, &targets, &mut edit, builder);
    if edit != PoolEdit::default() {
        builder.send(edit.request(pool).with_events(events));
    }
    if matches!(state, target::State::Current(_)) && !builder.is_undecided {
        retention::collect(pool, builder);
    }
    let findings = status::Findings {
        state: &state,
        progress,
        targets: &targets,
        slots: &slots,
    };
    status::plan(pool, members, findings, &policy, builder);
}
