//! Keeps a pool's target equal in effect to what its inputs render to.
//!
//! A config is stored before a pool points at it, and a failure leaves the old target in place.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use millwright_api::history;
use millwright_api::kinds::Kind;
use millwright_api::{MachineConfig, MachineConfigPool, PoolConfiguration, keys};
use millwright_reconcile::{Cached, ObjectRef, Operation, Step, Subject};
use millwright_render::irreconcilable;

use super::builder::Builder;
use super::inputs::{Inputs, Rendered};
use super::membership::Members;
use super::policy::Policy;
use super::removal::{self, Held};
use super::slots::Slots;
use super::wait::BRIEF;
use super::{
    PoolEdit, Snapshot, kubernetes, new_machines, pin, proof, records, superseded, takeover,
    versions,
};
use crate::agent::UNCONFIGURED;
use crate::settings::Closed;
use crate::{Config, Node};

/// How long a new controller may take to learn what a pool renders to, before it says that it waits.
const START: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug, PartialEq)]
pub(super) enum State {
    /// The inputs have just changed, and more may follow. Holds the end of a wait that is long
    /// enough to be worth reporting.
    Settling(Option<Timestamp>),
    /// The target is being written or found out; the rest of the pool is planned once it has been.
    Moving,
    /// A node is being asked for versions that the inputs leave open, as this says.
    Resolving(String),
    /// The target is what the inputs render to. Holds the renderer's warnings.
    Current(Vec<String>),
    /// Why the inputs cannot become the target.
    Failed(String),
    /// What the target was made from is gone, and nobody has confirmed that.
    Held(Held),
}

pub(super) fn plan(
    pool: &MachineConfigPool,
    members: &Members,
    slots: &Slots,
    policy: &Policy,
    builder: &mut Builder,
) -> State {
    let snapshot = builder.snapshot;
    // Without knowing its nodes, it cannot be known which changes they could not make.
    let Some(inputs) = snapshot
        .inputs
        .get(&pool.key())
        .filter(|_| members.fault.is_none())
    else {
        return State::Settling(None);
    };
    if let Some(edit) = records::restoration(pool, snapshot) {
        return write(edit.request(pool).into(), builder);
    }
    let digest = |name: &str| snapshot.configs.get(name)?.digest();
    let (settle, gate) = (policy.settle(snapshot), snapshot.gate.as_ref());
    let (settled, closed) = readiness(pool, inputs, policy, builder);
    let is_ready = settled && closed.is_none();
    // What the last controller said of the pool stands until this one knows better.
    let is_starting = inputs.as_found && !is_ready && pool.condition("Updated").is_some();
    if is_starting
        && !matches!(closed, Some(Closed::Because(_)))
        && !builder.reached(inputs.settled(START))
    {
        return State::Moving;
    }
    // A removal that is not confirmed is no change of the inputs, so it does not end an undo.
    let held = is_ready.then(|| removal::hold(pool, snapshot)).flatten();
    let rendered = (is_ready && held.is_none()).then(|| inputs.render(pool));
    match (pin::follow(pool, rendered, builder), held) {
        (None | Some(State::Current(_)), Some(held)) => return State::Held(held),
        (Some(state), _) => return state,
        (None, None) => {}
    }
    match closed {
        Some(Closed::ForNow) => return State::Settling(None),
        Some(Closed::Because(fault)) => return State::Failed(fault),
        None => {}
    }
    if !settled {
        return State::Settling((settle > BRIEF).then(|| inputs.settled(settle)));
    }
    // A target that somebody has deleted is put back under its own name, which may be OpenShift's.
    if let Some(lost) = pool
        .target()
        .map(|name| Subject::new(Kind::MachineConfig, name, Operation::Write))
        .filter(|subject| builder.wants(subject))
    {
        return progress(&lost, builder.snapshot);
    }
    let rendered = match inputs.render(pool) {
        Ok(rendered) => rendered,
        Err(problems) => return State::Failed(problems.to_string()),
    };
    let has_effect = |name: &&str| digest(name) == Some(&rendered.digest);
    let own_name = &*rendered.config.key();
    // A target of the same effect stays, whoever named it, so that a takeover reboots nothing.
    let stored = pool.target().into_iter().chain([own_name]).find(has_effect);
    if stored != pool.target()
        && let Some(refusal) = stripped(pool, rendered, snapshot)
            .or_else(|| outgrown(pool, snapshot))
            .or_else(|| kubernetes::refusal(&members.nodes, &rendered.config, snapshot))
            .or_else(|| refusal(pool, &members.nodes, rendered, snapshot))
    {
        return State::Failed(refusal);
    }
    // The commands that only read have no gate, and cannot tell what has just been changed.
    if inputs.as_found
        && gate.is_some()
        && let Some(why) = takeover::disagreement(pool, rendered, snapshot)
    {
        return State::Failed(why);
    }
    let differences =
        gate.map(|gate| gate.differences(&members.nodes, &rendered.sources, &snapshot.configs));
    let mut warnings = differences.unwrap_or_default();
    warnings
        .iter()
        .for_each(|warning| builder.report(warning.clone()));
    warnings.extend(rendered.warnings.iter().cloned());
    if pool.metadata.deletion_timestamp.is_some() {
        // Its configs are being collected with it; storing them again would keep it alive.
        return State::Current(warnings);
    }
    if let Some(state) = versions::plan(pool, &members.nodes, &rendered.config, policy, builder) {
        return state;
    }
    let Some(name) = stored else {
        if let Some(refusal) = &rendered.too_large {
            return State::Failed(refusal.to_string());
        }
        let write = builder.store_config(own_name, || owned_by(pool, &rendered.config, snapshot));
        return progress(&write, snapshot);
    };
    let deletion = Subject::new(Kind::MachineConfig, name, Operation::Delete);
    if snapshot.retries.in_flight_since(&deletion).is_some() {
        return State::Moving;
    }
    let configuration = PoolConfiguration::new(name, &rendered.sources);
    let sources = pool
        .spec
        .configuration
        .as_ref()
        .map(|target| &target.source);
    if pool.target() == Some(name) && sources == Some(&configuration.source) {
        return State::Current(warnings);
    }
    let mut edit = PoolEdit {
        configuration: Some(configuration),
        ..Default::default()
    };
    let event = (pool.target() != Some(name)).then(|| {
        edit.annotations.insert(
            keys::HISTORY,
            Some(history::with_target(pool, name, builder.now)),
        );
        edit.annotations.insert(keys::SOAK_STARTED, None);
        proof::with_new_target(pool, &members.nodes, slots, policy, &mut edit, builder);
        ObjectRef::of(pool).event(
            false,
            "RenderedConfigGenerated",
            format!("The target is now {name}"),
        )
    });
    removal::accept(pool, snapshot, &mut edit);
    write(edit.request(pool).with_events(event), builder)
}

/// Whether the inputs have settled, and why the generated configs among them cannot be used yet.
fn readiness(
    pool: &MachineConfigPool,
    inputs: &Inputs,
    policy: &Policy,
    builder: &mut Builder,
) -> (bool, Option<Closed>) {
    let snapshot = builder.snapshot;
    let digest = |name: &str| snapshot.configs.get(name)?.digest();
    let unchanged = || match inputs.render(pool) {
        Ok(rendered) => pool.target().and_then(digest) == Some(&rendered.digest),
        Err(_) => pool
            .condition("RenderDegraded")
            .is_some_and(|condition| condition.holds()),
    };
    // A restart is no change, so it holds up no rollout.
    let settled = (inputs.as_found && unchanged())
        || builder.reached(inputs.settled(policy.settle(snapshot)));
    let gate = snapshot.gate.as_ref();
    let closed =
        gate.and_then(|gate| gate.closed_to(pool, &snapshot.configs, |time| builder.reached(time)));
    (settled, closed)
}

/// Keeps what the pool records of its inputs current, where that takes no new target. Nothing waits
/// for this write.
pub(super) fn annotate(
    pool: &MachineConfigPool,
    state: &State,
    policy: &Policy,
    edit: &mut PoolEdit,
    builder: &mut Builder,
) {
    let snapshot = builder.snapshot;
    let is_free = pool.metadata.deletion_timestamp.is_none();
    let inputs = snapshot.inputs.get(&pool.key()).filter(|_| is_free);
    if inputs.is_none_or(|inputs| readiness(pool, inputs, policy, builder) != (true, None)) {
        return;
    }
    superseded::note(pool, snapshot, edit);
    match state {
        State::Current(_) => removal::accept(pool, snapshot, edit),
        State::Held(held) => removal::note_loss(pool, held, edit),
        _ => {}
    }
}

/// Sees to it that the cluster has a config that was made from others. Returns its state, unless
/// it is there.
pub(super) fn ensure(
    pool: &MachineConfigPool,
    config: &Config,
    builder: &mut Builder,
) -> Option<State> {
    let (snapshot, name) = (builder.snapshot, config.key());
    let is_stored = snapshot.configs.get(&name).and_then(Config::digest) == config.digest();
    builder.derived.insert(name.clone());
    (!is_stored && pool.metadata.deletion_timestamp.is_none()).then(|| {
        let write = builder.store_config(&name, || owned_by(pool, config, snapshot));
        progress(&write, snapshot)
    })
}

pub(super) fn write(step: Step, builder: &mut Builder) -> State {
    let subject = step.request.subject();
    builder.send(step);
    progress(&subject, builder.snapshot)
}

fn progress(subject: &Subject, snapshot: &Snapshot) -> State {
    match snapshot.retries.error(subject) {
        None => State::Moving,
        Some(error) if subject.kind == Kind::MachineConfig => {
            State::Failed(format!("cannot store {}: {error}", subject.key))
        }
        Some(error) => State::Failed(format!("cannot set the target: {error}")),
    }
}

/// Refuses to empty a pool whose configs still exist. That is a typing error in a selector or a
/// label, and would take everything off the nodes.
fn stripped(pool: &MachineConfigPool, rendered: &Rendered, snapshot: &Snapshot) -> Option<String> {
    let sources = &pool
        .spec
        .configuration
        .as_ref()
        .filter(|_| rendered.sources.is_empty())?
        .source;
    let left = sources
        .iter()
        .filter_map(|source| source.name.as_ref())
        .find(|name| snapshot.configs.contains(name))?;
    Some(format!(
        "spec.machineConfigSelector selects no MachineConfig any more, though {left} still exists; to empty the pool, delete that"
    ))
}

/// Refuses a release's configs to a pool that stays on the OS that was built for another.
fn outgrown(pool: &MachineConfigPool, snapshot: &Snapshot) -> Option<String> {
    let version = snapshot
        .release
        .version
        .as_ref()
        .filter(|_| snapshot.release.is_built(&pool.key()))?;
    let target = snapshot.configs.get(pool.target()?)?.object();
    let own = [&pool.metadata, &target.metadata]
        .into_iter()
        .find_map(|meta| meta.annotations.as_ref()?.get(keys::RELEASE));
    (own != Some(version)).then(|| {
        format!(
            "its MachineOSConfig has no image of the release {version}, and millwright builds none. Delete that, or put such an image in its status and annotate the pool with {}={version}",
            keys::RELEASE
        )
    })
}

/// Refuses a change that none of the pool's machines could make.
///
/// What the nodes run counts beside the target, or a target that they have refused could never be
/// withdrawn. A pool with no nodes may change in any way, and so may one whose nodes can all be replaced.
fn refusal(
    pool: &MachineConfigPool,
    members: &[&Node],
    rendered: &Rendered,
    snapshot: &Snapshot,
) -> Option<String> {
    if members.is_empty() {
        return None;
    }
    let running: BTreeSet<&str> = members
        .iter()
        .map(|node| node.current())
        .chain(pool.target())
        .collect();
    let effects = running
        .into_iter()
        .filter_map(|name| snapshot.configs.get(name)?.fixed());
    let new = rendered.config.fixed()?;
    let is_served = |node: &&Node| {
        let old = snapshot.configs.get(node.current()).and_then(Config::fixed);
        node.is_replaceable() && old.is_none_or(|old| new_machines::takes_a_new_machine(old, new))
    };
    if members.iter().all(is_served)
        && members
            .iter()
            .any(|node| snapshot.configs.contains(node.current()))
    {
        return None;
    }
    let mut fields = effects
        .map(|old| irreconcilable(old, new))
        .min_by_key(Vec::len)?;
    // A node whose kernel lacks the FIPS mode of its config has none. If all are so, the field may go.
    if !new.os.fips && members.iter().all(|node| node.current() == UNCONFIGURED) {
        fields.retain(|field| field != "fips");
    }
    let blame = |field: &String| {
        let sets_it = |name: &&String| {
            let effect = snapshot.configs.get(name).and_then(|config| config.fixed());
            effect.is_some_and(|effect| irreconcilable(&Default::default(), effect).contains(field))
        };
        match rendered.sources.iter().rfind(sets_it) {
            Some(name) => {
                format!("MachineConfig {name}: {field} cannot change on a running machine")
            }
            None => format!("{field} cannot be taken back on a running machine"),
        }
    };
    (!fields.is_empty()).then(|| fields.iter().map(blame).collect::<Vec<_>>().join("; "))
}

/// The rendered config as it is stored. It replaces one of its name that somebody has edited.
fn owned_by(pool: &MachineConfigPool, config: &Config, snapshot: &Snapshot) -> MachineConfig {
    let mut config = config.whole();
    let meta = &mut config.metadata;
    meta.resource_version = meta
        .name
        .as_ref()
        .and_then(|name| snapshot.configs.get(name))
        .map(|config| config.version().into());
    meta.annotations.get_or_insert_default().insert(
        keys::GENERATED_BY.into(),
        concat!("millwright-", env!("CARGO_PKG_VERSION")).into(),
    );
    let release = snapshot
        .release
        .version
        .clone()
        .map(|version| (keys::RELEASE.into(), version));
    meta.annotations.get_or_insert_default().extend(release);
    meta.owner_references = Some(vec![OwnerReference {
        api_version: "machineconfiguration.openshift.io/v1".into(),
        kind: "MachineConfigPool".into(),
        name: pool.key(),
        uid: pool.metadata.uid.clone().unwrap_or_default(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }]);
    config
}
