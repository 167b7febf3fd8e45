//! Slows the replacement of Machines whose replacements fail as they did.
//!
//! Replacements go in rounds, each of which is recorded on the set before its first deletion, and
//! each waits twice as long as the last. Meanwhile the broken Machine keeps its place and its
//! error, so the set makes no other.

use jiff::{SignedDuration, Timestamp};
use millwright_api::machine::{Machine, MachineSet, keys};
use millwright_reconcile::time::later;
use millwright_reconcile::{ObjectRef, PlanBuilder, key};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::machine::objects::{
    Objects, annotation, created, is_controlled_by, name, patch_annotation,
};
use crate::machineset::Backoffs;

const FIRST_DELAY: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_DELAY: SignedDuration = SignedDuration::from_mins(30);
/// A Machine that has had a Node and lived this long did not fail at its start.
const STARTUP_PERIOD: SignedDuration = SignedDuration::from_mins(30);
/// A replacement that has been Ready for so long shows that the set works again.
const STABLE_PERIOD: SignedDuration = SignedDuration::from_mins(10);
/// A round is forgotten after so long without another.
const ROUND_EXPIRY: SignedDuration = SignedDuration::from_hours(6);
/// Creation times are whole seconds, and a replacement's must differ from its predecessor's.
const TICK: SignedDuration = SignedDuration::from_secs(1);

/// When a broken Machine may be deleted.
pub(super) enum Turn {
    Now,
    /// Once its round is on record.
    Soon,
    At(Timestamp),
}

/// The latest round of replacements.
#[derive(Serialize, Deserialize)]
struct Round {
    version: u8,
    /// How many there have been in a row.
    count: u32,
    began: Timestamp,
    /// It takes in the Machines that were created up to this time.
    through: Timestamp,
}

pub(super) fn turn(
    machine: &Machine,
    why: &str,
    objects: &Objects,
    backoffs: &mut Backoffs,
    builder: &mut PlanBuilder,
) -> Turn {
    let created_at = created(&machine.metadata);
    let is_new = machine.node_name().is_none() || later(created_at, STARTUP_PERIOD) > builder.now;
    // With a new template, the replacement may well do better.
    let alike =
        |set: &&MachineSet| set.spec.template.spec.provider_spec == machine.spec.provider_spec;
    let Some(set) = objects.set_of(machine).filter(alike).filter(|_| is_new) else {
        return Turn::Now;
    };
    let last = annotation(&set.metadata, keys::FAILED_STARTS)
        .and_then(|text| serde_json::from_str::<Round>(text).ok());
    if last
        .as_ref()
        .is_some_and(|round| created_at <= round.through)
    {
        return Turn::Now;
    }
    let members: Vec<_> = objects
        .machines
        .iter()
        .filter(|member| is_controlled_by(&member.metadata, set))
        .collect();
    let last = last.filter(|round| {
        // A round that has yet to begin is from an earlier leader, whose clock was ahead.
        (round.began..later(round.began, ROUND_EXPIRY)).contains(&builder.now)
            && !has_recovered(round, &members, objects, builder.now)
    });
    if let Some(last) = &last {
        let doublings = last.count.saturating_sub(1).min(10);
        let due = later(
            last.began,
            (FIRST_DELAY * (1 << doublings)).min(LONGEST_DELAY),
        );
        if !builder.reached(due) {
            let (name, count) = (name(&machine.metadata), last.count.saturating_add(1));
            let message = format!(
                "new Machines have failed {count} times in a row, so the next is made at {due:.0}. Machine {name}: {why}"
            );
            backoffs.entry(key(&set.metadata)).or_insert(message);
            return Turn::At(due);
        }
    }
    if builder.reached(later(created_at, TICK)) {
        let creations = members.iter().map(|member| created(&member.metadata));
        let round = Round {
            version: 1,
            count: last.map_or(1, |round| round.count.saturating_add(1)),
            began: builder.now,
            through: creations
                .filter(|time| later(*time, TICK) <= builder.now)
                .max()
                .unwrap_or(created_at),
        };
        let round = json!(round).to_string();
        builder.send(patch_annotation(
            ObjectRef::of(set),
            keys::FAILED_STARTS,
            Some(&round),
        ));
    }
    Turn::Soon
}

fn has_recovered(round: &Round, members: &[&Machine], objects: &Objects, now: Timestamp) -> bool {
    let replacements = members
        .iter()
        .filter(|member| created(&member.metadata) > round.through);
    replacements
        .filter_map(|member| objects.node_of(member)?.ready_since())
        .any(|since| later(since, STABLE_PERIOD) <= now)
}
