//! Holds a pool on the config that an undo has chosen, until its inputs render to something new.

use millwright_api::history::{self, Pin};
use millwright_api::{MachineConfigPool, PoolConfiguration, keys};
use millwright_reconcile::{Cached, ObjectRef};

use super::builder::Builder;
use super::inputs::{RenderError, Rendered};
use super::target::{State, ensure, write};
use super::{PoolEdit, Snapshot};
use crate::Config;

/// How a pool's condition begins to say that revoked credentials are valid again.
pub const REVOCATION_UNDONE: &str = "a revocation is undone";

/// The state of the target, if the pool is pinned. An undo does not wait for inputs to settle, so
/// there may be no render yet.
pub(super) fn follow(
    pool: &MachineConfigPool,
    rendered: Option<&Result<Rendered, RenderError>>,
    builder: &mut Builder,
) -> Option<State> {
    let mut pin = match Pin::of(pool) {
        Ok(pin) => pin?,
        Err(error) => {
            return Some(State::Failed(format!(
                "the annotation {} does not decode: {error}",
                keys::PIN
            )));
        }
    };
    let digest = rendered.map(|result| result.as_ref().map(|rendered| rendered.digest.clone()));
    let event = |reason, message: &str| Some(ObjectRef::of(pool).event(false, reason, message));
    let mut edit = PoolEdit::default();
    let event = match (&pin.instead_of, digest) {
        (Some(undone), Some(Ok(digest))) if *undone != digest => {
            edit.annotations.insert(keys::PIN, None);
            event(
                "Unpinned",
                "The pool's MachineConfigs have changed, which ends the undo",
            )
        }
        (None, Some(digest)) => {
            pin.instead_of = Some(digest.unwrap_or_default());
            edit.annotations.insert(keys::PIN, Some(pin.annotation()));
            None
        }
        _ if builder.snapshot.configs.get(&pin.config).is_none() => {
            return Some(State::Failed(format!(
                "the pool is pinned to {}, which the cluster does not have",
                pin.config
            )));
        }
        _ if let Some(config) = without_revoked(&pin, pool, rendered, builder.snapshot) => {
            if let Some(state) = ensure(pool, &config, builder) {
                return Some(state);
            }
            let history = history::with_renamed(pool, &pin.config, &config.key());
            pin.config = config.key();
            edit.annotations.insert(keys::HISTORY, Some(history));
            edit.annotations.insert(keys::PIN, Some(pin.annotation()));
            None
        }
        _ if pool.target() != Some(&pin.config) => {
            let reached = pool
                .status
                .as_ref()
                .and_then(|status| status.configuration.clone())
                .filter(|_| pool.reached() == Some(&pin.config));
            edit.configuration = reached.or(Some(PoolConfiguration::new(&pin.config, &[])));
            event("Pinned", &format!("The target is back at {}", pin.config))
        }
        (_, Some(Err(problems))) => return Some(State::Failed(problems.to_string())),
        _ => return Some(State::Current(Vec::new())),
    };
    Some(write(edit.request(pool).with_events(event), builder))
}

/// The pinned config less the credentials that have been revoked since, if there are any. If that
/// leaves nothing to undo, it is the revocation that is being undone.
fn without_revoked(
    pin: &Pin,
    pool: &MachineConfigPool,
    rendered: Option<&Result<Rendered, RenderError>>,
    snapshot: &Snapshot,
) -> Option<Config> {
    let rendered = rendered.and_then(|result| Some(&result.as_ref().ok()?.config));
    let (pinned, newest) = (
        snapshot.configs.get(&pin.config)?,
        rendered.or(newest(pool, snapshot))?,
    );
    let config = pinned.overlay(newest, pinned.revoked_by(newest))?;
    (config.digest() != newest.digest()).then_some(config)
}

/// The last config that the pool's inputs have rendered to.
fn newest<'a>(pool: &MachineConfigPool, snapshot: &'a Snapshot) -> Option<&'a Config> {
    snapshot
        .configs
        .get(&history::revisions(pool).pop()?.config)
}

/// Says which credentials are valid again because their revocation was undone or rolled back.
pub(super) fn undone_revocation(
    pool: &MachineConfigPool,
    members: &[&crate::Node],
    snapshot: &Snapshot,
) -> Option<String> {
    let is_pinned = matches!(Pin::of(pool), Ok(Some(_)));
    let rolled_back = members.iter().filter(|node| node.rolled_back());
    let mut running = Vec::from_iter(rolled_back.map(|node| node.current()));
    running.extend(pool.target().filter(|_| is_pinned));
    running.into_iter().find_map(|name| {
        let (config, newest) = (snapshot.configs.get(name)?, newest(pool, snapshot)?);
        let revoked = Some(config.revoked_by(newest)).filter(|parts| !parts.is_empty())?;
        Some(format!(
            "{REVOCATION_UNDONE}: {name} holds credentials that {} has revoked, of {}",
            newest.key(),
            millwright_api::text::first_few(revoked, 5, ", ")
        ))
    })
}
