//! Nodes that an administrator has taken out of millwright's hands: those that are held, and those
//! in maintenance. They get no new config, and no health check or scale-down deletes them.

use jiff::Timestamp;
use millwright_api::keys;
use millwright_api::text::{printable, shortened};
use millwright_render::redact;

use crate::Node;

const LONGEST_REASON: usize = 200;

/// The values of [`keys::MAINTENANCE_STATE`].
pub(crate) mod state {
    /// Its pods are being evicted.
    pub(crate) const DRAINING: &str = "Draining";
    /// They are gone.
    pub(crate) const DRAINED: &str = "Drained";
    /// They stay, as they have nowhere to go.
    pub(crate) const CORDONED: &str = "Cordoned";
}

impl Node {
    /// What an annotation that people write says, unless it is absent or `false`.
    fn request(&self, key: &str) -> Option<&str> {
        let value = self.annotations.get(key)?.trim();
        (!value.eq_ignore_ascii_case("false")).then_some(value)
    }

    /// Whether it is to stay on its config.
    pub fn is_held(&self) -> bool {
        self.request(keys::HOLD).is_some()
    }

    /// Whether it is to be drained, and left to an administrator.
    pub fn is_in_maintenance(&self) -> bool {
        self.request(keys::MAINTENANCE).is_some()
    }

    /// Whether it is held or in maintenance.
    pub fn is_excluded(&self) -> bool {
        self.is_held() || self.is_in_maintenance()
    }

    /// Whether we have cordoned it for a maintenance, which may have ended since.
    pub fn is_out_for_maintenance(&self) -> bool {
        self.unschedulable && !self.get(keys::MAINTENANCE_STATE).is_empty()
    }

    /// Whether it is in maintenance, and ready to be worked on.
    pub fn is_ready_for_maintenance(&self) -> bool {
        self.is_in_maintenance()
            && self.is_out_for_maintenance()
            && self.get(keys::MAINTENANCE_STATE) != state::DRAINING
    }

    /// When the controller first saw that it is excluded.
    pub fn excluded_since(&self) -> Option<Timestamp> {
        self.get(keys::EXCLUDED_SINCE).parse().ok()
    }

    /// How it is excluded, since when and why, to be read after its name.
    pub fn exclusion(&self) -> Option<String> {
        let (what, reason) = match self.request(keys::MAINTENANCE) {
            Some(reason) => ("is in maintenance", reason),
            None => ("is held", self.request(keys::HOLD)?),
        };
        let since = self.excluded_since().map(|time| format!(" since {time}"));
        let reason = match reason {
            "" | "true" => String::new(),
            reason => {
                let reason = redact::message(&shortened(reason, LONGEST_REASON));
                format!(" ({})", printable(&reason))
            }
        };
        // Nothing else reports that, as a held node takes no slot and no health check replaces it.
        let trouble = self.unhealthy.filter(|_| !self.is_in_maintenance());
        let trouble = trouble
            .map(|trouble| format!(" and {trouble}"))
            .unwrap_or_default();
        Some(format!(
            "{what}{}{reason}{trouble}",
            since.unwrap_or_default()
        ))
    }
}
