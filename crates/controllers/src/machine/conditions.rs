//! Conditions that exist only while something is wrong, each with one Event when it begins.

use jiff::Timestamp;
use millwright_api::Condition;
use millwright_api::machine::MachineCondition;
use millwright_api::text::first_few;
use millwright_api::validation::FieldError;
use millwright_reconcile::{Event, ObjectRef};

/// Condition, `True` while something is awaited. Its time says since when.
pub(crate) const WAITING: &str = "Waiting";
/// Condition, `False` while a field is wrong. Its message begins with the field.
pub(crate) const VALID: &str = "Valid";
/// Condition, `False` while a Machine's instance is gone or has yet to be launched.
pub(crate) const INSTANCE_EXISTS: &str = "InstanceExists";

/// The conditions that an object is to have, and the Events that go with storing them.
pub(crate) struct ConditionsBuilder {
    pub(crate) object: ObjectRef,
    desired: Vec<MachineCondition>,
    pub(crate) events: Vec<Event>,
    stored: Vec<MachineCondition>,
    now: Timestamp,
}

impl ConditionsBuilder {
    pub(crate) fn new(object: ObjectRef, stored: &[MachineCondition], now: Timestamp) -> Self {
        Self {
            object,
            desired: stored.into(),
            events: Vec::new(),
            stored: stored.into(),
            // The API keeps whole seconds, and a deadline must not move once its start is stored.
            now: millwright_reconcile::time::whole_second(now),
        }
    }

    /// Since when the condition has had this reason. If it has not yet, that is now.
    pub(crate) fn since(&self, type_: &str, reason: &str) -> Timestamp {
        let stored =
            MachineCondition::find(&self.stored, type_).filter(|stored| stored.reason == reason);
        stored.map_or(self.now, |stored| self.start(stored))
    }

    /// A time in the future, which a wrong clock leaves behind, would put off a deadline until then.
    fn start(&self, stored: &MachineCondition) -> Timestamp {
        stored.last_transition_time.0.min(self.now)
    }

    /// Returns whether the status or the reason is new.
    pub(crate) fn set(
        &mut self,
        type_: &str,
        holds: impl Into<Option<bool>>,
        reason: &str,
        message: &str,
    ) -> bool {
        let condition = Condition::new(type_, holds, reason, message);
        let stored = MachineCondition::find(&self.stored, type_).filter(|stored| {
            (&stored.status, &stored.reason) == (&condition.status, &condition.reason)
        });
        let since = stored.map_or(self.now, |stored| self.start(stored));
        self.desired.retain(|condition| condition.type_ != type_);
        MachineCondition::set(&mut self.desired, condition, since);
        stored.is_none()
    }

    pub(crate) fn clear(&mut self, type_: &str) {
        self.desired.retain(|condition| condition.type_ != type_);
    }

    /// Leaves a condition as it is stored, since nothing new is known of it.
    pub(crate) fn keep(&mut self, type_: &str) {
        self.clear(type_);
        let stored = MachineCondition::find(&self.stored, type_);
        self.desired.extend(stored.cloned());
        self.desired.sort_by(|a, b| a.type_.cmp(&b.type_));
    }

    pub(crate) fn event(&mut self, warning: bool, reason: &str, message: &str) {
        self.events
            .push(self.object.event(warning, reason, message));
    }

    /// A wait that is part of the normal course.
    pub(crate) fn wait(&mut self, reason: &str, message: &str) {
        self.set(WAITING, true, reason, message);
    }

    /// A wait that somebody should know of, through an Event with the reason `event`.
    pub(crate) fn warn(&mut self, reason: &str, event: &str, message: &str) {
        if self.set(WAITING, true, reason, message) {
            self.event(true, event, message);
        }
    }

    /// Sets the condition to `False` while there are errors, and otherwise removes it.
    pub(crate) fn validity<'e>(
        &mut self,
        type_: &str,
        errors: impl IntoIterator<Item = &'e FieldError>,
    ) {
        let message = describe_errors(errors);
        if message.is_empty() {
            self.clear(type_);
        } else if self.set(type_, false, "InvalidConfiguration", &message) {
            self.event(true, "FailedValidate", &message);
        }
    }

    /// The conditions, in their stored order if that is all that would change.
    pub(crate) fn finish(self) -> (Vec<MachineCondition>, Vec<Event>) {
        let same = self.stored.len() == self.desired.len()
            && self
                .stored
                .iter()
                .all(|stored| self.desired.contains(stored));
        let conditions = if same { self.stored } else { self.desired };
        (conditions, self.events)
    }
}

/// The first few of the fields that are wrong.
pub(crate) fn describe_errors<'e>(errors: impl IntoIterator<Item = &'e FieldError>) -> String {
    summary(errors.into_iter().map(ToString::to_string))
}

/// The first few of a list, and how many more there are.
pub(crate) fn summary(items: impl IntoIterator<Item = String>) -> String {
    first_few(items, 3, "; ")
}
