//! Kubernetes Events. One is published only with a write, so a cluster at rest gets none.

use k8s_openapi::api::core::v1::ObjectReference;
use millwright_api::change::Change;

use crate::ObjectRef;

/// Something worth a log line and a Kubernetes Event.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The object that it is about.
    pub about: ObjectReference,
    /// Whether something is wrong.
    pub warning: bool,
    /// What happened, as one word.
    pub reason: String,
    /// What happened, for people.
    pub message: String,
    /// The entry of a history that it tells of, whose fields go into the log.
    pub change: Option<Box<Change>>,
}

impl ObjectRef {
    /// An Event about this object.
    pub fn event(&self, warning: bool, reason: &str, message: impl Into<String>) -> Event {
        Event {
            about: self.reference(),
            warning,
            reason: reason.into(),
            message: message.into(),
            change: None,
        }
    }

    /// The Event for an entry of this object's history.
    pub fn change_event(&self, change: Change) -> Event {
        let event = self.event(change.is_warning(), &change.reason(), change.to_string());
        Event {
            change: Some(change.into()),
            ..event
        }
    }

    /// The object as other objects refer to it.
    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some(self.kind.api_version().into()),
            kind: Some(self.kind.name().into()),
            namespace: self.namespace.clone(),
            name: Some(self.name.clone()),
            uid: Some(self.uid.clone()).filter(|uid| !uid.is_empty()),
            ..ObjectReference::default()
        }
    }
}
