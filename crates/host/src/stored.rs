//! Which config the disk is on, from whichever state files are sound.
//!
//! No one file is needed. If none names the config, it is *lost*: the marks and the ledger still say
//! what to withdraw, and nothing is taken for an original that a config may have written.

use std::path::Path;
use std::sync::Arc;

use millwright_api::MachineConfig;
use millwright_api::paths::FIRST_CONFIG;
use millwright_render::Effect;
use millwright_render::deferred;
use millwright_render::node_settings::node_info;

use crate::disk::Disk;
use crate::error::{Damage, Error, Result};
use crate::ledger::Ledger;
use crate::overlay::Overlay;
use crate::state::{self, SavedConfig, State};

/// What the state files say.
pub(crate) struct Stored {
    /// The config that the disk is on or, if that is lost, the first that it had.
    pub(crate) config: Option<Decoded>,
    /// Why the config is not known, if there has been one.
    pub(crate) lost: Option<Error>,
    /// The ledger, unless something else has applied a config since.
    pub(crate) ledger: Option<Ledger>,
    /// Whether `currentconfig` and its backup both hold the config.
    pub(crate) is_complete: bool,
    /// What is wrong with each file that was passed over.
    pub(crate) damage: Vec<Arc<Error>>,
}

pub(crate) struct Decoded {
    pub(crate) object: MachineConfig,
    pub(crate) effect: Effect,
}

impl Stored {
    pub(crate) fn read(disk: &Disk, state: &State) -> Result<Self> {
        let mut damage = Vec::new();
        let current = unless_damaged(Decoded::read(disk, &state.current_config()), &mut damage)?;
        let ledger = unless_damaged(state::load::<Ledger>(disk, &state.ledger()), &mut damage)?;
        let backup = unless_damaged(
            state::load::<SavedConfig>(disk, &state.backup()),
            &mut damage,
        )?;
        let backup = backup.map(|kept| kept.config);
        let is_complete = current
            .as_ref()
            .zip(backup.as_ref())
            .is_some_and(|pair| pair.0.is(pair.1));
        // The backup is out of date if OpenShift's daemon or an older agent has been at work since.
        let named = current.as_ref().map(|current| name(&current.object));
        let named = named.or(ledger.as_ref().map(|ledger| ledger.config.as_str()));
        let backup =
            backup.filter(|backup| !is_complete && named.is_none_or(|named| named == name(backup)));
        let backup = backup.and_then(|backup| Decoded::of(&state.backup(), backup).ok());
        let mut stored = Self {
            config: backup.or(current),
            lost: None,
            ledger,
            is_complete,
            damage,
        };
        if stored.config.as_ref().is_none_or(Decoded::is_empty) {
            stored.read_first_config(disk, state)?;
        }
        if let Some(config) = stored.config.as_ref().filter(|_| stored.lost.is_none()) {
            stored
                .ledger
                .take_if(|ledger| ledger.config != name(&config.object));
        }
        Ok(stored)
    }

    fn read_first_config(&mut self, disk: &Disk, state: &State) -> Result<()> {
        let earlier = self.damage.len();
        let first = unless_damaged(
            Decoded::read(disk, Path::new(FIRST_CONFIG)),
            &mut self.damage,
        )?;
        if let Some(bare) = &self.config {
            self.damage.truncate(earlier);
            // OpenShift's first boot stores the encapsulated config, which has the full name and
            // no files. Any ledger was made from that. See `RunFirstbootCompleteMachineconfig` in
            // <https://github.com/openshift/machine-config-operator/blob/7ff337a4f/pkg/daemon/daemon.go#L1215>.
            let first = first
                .filter(|first| name(&first.object) == name(&bare.object) && !first.is_empty());
            if first.is_some() {
                (self.config, self.ledger, self.is_complete) = (first, None, false);
            }
            return Ok(());
        }
        let is_lost = match &self.ledger {
            Some(ledger) => first
                .as_ref()
                .is_none_or(|first| name(&first.object) != ledger.config),
            None => !self.damage.is_empty() || !state.marked(disk)?.is_empty(),
        };
        self.lost = is_lost.then(|| {
            Error::Lost(match self.damage.first() {
                Some(damage) => damage.clone(),
                None => Error::Missing(state.current_config()).into(),
            })
        });
        self.config = first;
        Ok(())
    }

    /// The config that the disk is on, if it has ever had one.
    pub(crate) fn into_current(self) -> Result<Option<MachineConfig>> {
        self.lost
            .map_or(Ok(self.config.map(|config| config.object)), Err)
    }

    /// Whether the state files need no writing for this config.
    pub(crate) fn holds(&self, config: &MachineConfig) -> bool {
        self.is_complete && self.config.as_ref().is_some_and(|stored| stored.is(config))
    }
}

impl Decoded {
    pub(crate) fn read(disk: &Disk, path: &Path) -> Result<Option<Self>> {
        let file = Overlay::new(disk)
            .read(path)
            .map_err(state::as_damage(path))?;
        file.map(|file| Self::of(path, state::parse(path, &file.contents)?))
            .transpose()
    }

    fn of(path: &Path, object: MachineConfig) -> Result<Self> {
        match deferred::effect_on_node(&object) {
            Ok(effect) if !name(&object).is_empty() => Ok(Self { object, effect }),
            // The problems are left out, since they can quote the file.
            _ => Err(Error::Damaged {
                path: path.into(),
                reason: Damage::InvalidConfig,
            }),
        }
    }

    fn is(&self, other: &MachineConfig) -> bool {
        (name(&self.object), &self.object.spec) == (name(other), &other.spec)
            && deferred::values(&self.object) == deferred::values(other)
            && node_info(&self.object) == node_info(other)
    }

    fn is_empty(&self) -> bool {
        let effect = &self.effect;
        effect.paths.is_empty() && effect.units.is_empty() && effect.users.is_empty()
    }
}

pub(crate) fn name(config: &MachineConfig) -> &str {
    config.metadata.name.as_deref().unwrap_or_default()
}

fn unless_damaged<T>(read: Result<Option<T>>, damage: &mut Vec<Arc<Error>>) -> Result<Option<T>> {
    match read {
        Err(error @ Error::Damaged { .. }) => {
            damage.push(error.into());
            Ok(None)
        }
        other => other,
    }
}
