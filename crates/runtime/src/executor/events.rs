//! Reports what has happened, in the log and as a Kubernetes Event.

use kube::Client;
use kube::runtime::events::{self, EventType, Recorder};
use millwright_api::change::Change;
use millwright_api::text::{printable, printable_json};
use millwright_reconcile::Event;

use crate::client::request;

/// The API server's limit for an Event's note.
const LONGEST_NOTE: usize = 1024;

/// An Event that cannot be stored is dropped: the status says the same, and is retried.
pub(crate) async fn publish(client: &Client, event: &Event) {
    let Event {
        about,
        warning,
        reason,
        message,
        change,
    } = event;
    let (kind, name) = (
        about.kind.as_deref().unwrap_or_default(),
        about.name.as_deref().unwrap_or_default(),
    );
    if let Some(change) = change {
        log_change(kind, name, change);
    } else if *warning {
        tracing::warn!("{kind} {name}: {}", printable(message));
    } else {
        tracing::info!("{kind} {name}: {}", printable(message));
    }
    let labels = [("kind", kind), ("reason", reason)];
    crate::metrics::counter("millwright_events", "Events that were published", &labels).inc();
    let record = events::Event {
        type_: if *warning {
            EventType::Warning
        } else {
            EventType::Normal
        },
        reason: reason.clone(),
        note: Some(message[..message.floor_char_boundary(LONGEST_NOTE)].into()),
        action: "Reconcile".into(),
        secondary: None,
    };
    // A recorder that is kept would fold this into an earlier Event, and keep that one's note.
    let recorder = Recorder::new(client.clone(), "millwright".into());
    if let Err(error) = request(recorder.publish(&record, about)).await {
        tracing::debug!("cannot store an Event: {error}");
    }
}

/// Logs an entry of a history as one line, with the entry as JSON in the field `change`.
pub fn log_change(kind: &str, name: &str, change: &Change) {
    let json = printable_json(&serde_json::json!(change).to_string());
    let headline = printable(&change.headline());
    tracing::info!(kind, name, change = %json, "{kind} {name}: {headline}");
}
