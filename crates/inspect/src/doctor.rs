//! Finds what is wrong with a cluster from its objects.
//!
//! A finding claims only what its evidence shows, and nothing is inferred from a kind that was not read.

pub(crate) mod capacity;
mod leaders;
mod load;
mod lost_config;
mod machines;
mod node_log;
mod nodes;
mod pools;
mod removals;
mod targets;
mod trust;

use jiff::{SignedDuration, Timestamp};
use millwright_controllers::pool::pool_views;
use serde::Serialize;

use crate::{Severity, State};

/// One thing that is wrong.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// A stable name for its kind.
    pub code: &'static str,
    /// What is wrong, in a line.
    pub summary: String,
    /// What the objects show.
    pub evidence: Vec<String>,
    /// Why it happens.
    pub cause: String,
    /// Commands that mend it or lead on. A line that begins with `#` is advice.
    pub fix: Vec<String>,
}

impl Finding {
    fn new(severity: Severity, code: &'static str, summary: String) -> Self {
        Self {
            severity,
            code,
            summary,
            evidence: Vec::new(),
            cause: String::new(),
            fix: Vec::new(),
        }
    }

    fn evidence(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    fn because(self, cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            ..self
        }
    }

    fn fix(mut self, line: impl Into<String>) -> Self {
        self.fix.push(line.into());
        self
    }
}

/// All findings, the worst first.
pub fn doctor(state: &State) -> Vec<Finding> {
    let snapshot = state.snapshot();
    let pools = pool_views(&snapshot, state.now);
    let blockers = state.blockers(&state.topology());
    let mut found = Vec::from_iter(leaders::findings(state));
    for pool in &pools {
        found.extend(targets::findings(pool));
        found.extend(pools::findings(pool, &blockers, state));
        found.extend(removals::findings(pool));
        found.extend(nodes::findings(pool, state));
    }
    found.extend(removals::nodes_in_no_pool(
        &state.nodes_in_no_pool(&snapshot),
    ));
    found.extend(lost_config::findings(&pools, state));
    found.extend(machines::findings(state));
    found.extend(capacity::findings(state));
    found.extend(trust::findings(state));
    found.extend(load::findings(&pools, state));
    found.extend(removals::outdated(state));
    found.extend(state.without_effect().into_iter().map(targets::no_effect));
    found.sort_by_key(|finding| finding.severity);
    found
}

/// A name as one word of a shell command, whatever it holds.
fn word(name: &str) -> String {
    let is_plain = !name.starts_with('-')
        && name
            .chars()
            .all(|char| char.is_ascii_alphanumeric() || "-._:/".contains(char));
    if is_plain && !name.is_empty() {
        name.into()
    } else {
        format!("'{}'", name.replace('\'', r"'\''"))
    }
}

impl State {
    /// How long ago that was, in words, if it was at least this many minutes ago.
    pub(crate) fn age_if_over(&self, minutes: i64, since: Option<Timestamp>) -> Option<String> {
        let age = self.now.duration_since(since?);
        (age >= SignedDuration::from_mins(minutes)).then(|| match age.as_mins() {
            minutes @ ..120 => format!("{minutes} minutes"),
            minutes @ ..2880 => format!("{} hours", minutes / 60),
            minutes => format!("{} days", minutes / 1440),
        })
    }
}
