//! What the reply to a request means. This is decided here alone, for every controller.

use kube::error::DiscoveryError;
use millwright_api::kinds::Kind;
use serde_json::Value;

use crate::{Request, Verb};

/// The body of a successful response, or why there is none.
pub type Reply = Result<Value, RequestError>;

/// A request that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    /// The API server refused it.
    #[error("{message}")]
    Refused {
        /// The HTTP status.
        code: u16,
        /// The API server's explanation.
        message: String,
    },
    /// The connection failed for this reason, so the request may or may not have taken effect.
    #[error("no answer from the API server: {0}")]
    Transport(String),
    /// The time limit passed, so the request may or may not have taken effect.
    #[error("no answer from the API server in {0:?}")]
    Timeout(std::time::Duration),
    /// The response is not of the expected type.
    #[error("the object does not decode: {0}")]
    Undecodable(String),
    /// The write was accepted, and left the object as it was.
    #[error("the API server accepts the request, and a schema, webhook or finalizer undoes it")]
    NoOp,
}

impl RequestError {
    /// The HTTP status, if the API server refused the request.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the request may have taken effect all the same.
    pub fn is_inconclusive(&self) -> bool {
        *self != Self::NoOp && self.code().is_none_or(|code| code >= 500)
    }

    /// Whether the object or its kind does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether a precondition failed, or the object exists already.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }
}

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                // Only the cause of a refused eviction names the budget.
                let mut causes = status.details.iter().flat_map(|details| &details.causes);
                let budget = causes.find(|cause| cause.reason == "DisruptionBudget");
                let message = budget.map_or(&status.message, |cause| &cause.message);
                Self::Refused {
                    code: status.code,
                    message: message.clone(),
                }
            }
            kube::Error::SerdeError(error) => Self::Undecodable(error.to_string()),
            // The API server has the group, and so has not said 404 itself.
            kube::Error::Discovery(DiscoveryError::MissingKind(kind)) => Self::Refused {
                code: 404,
                message: format!("the cluster has no such kind: {kind}"),
            },
            other => Self::Transport(root_cause(&other)),
        }
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// How a request went.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// This is the object now. After a deletion, a finalizer or a grace period still holds it.
    Object(Value),
    /// These are the objects of a list.
    List(Vec<Value>),
    /// The object does not exist, or no longer does.
    Gone,
    /// The pod is on its way out.
    Evicted,
    /// The object was not as the plan believed, and nothing was written.
    Stale(RequestError),
    /// The request was refused or undone, or its reply was lost.
    Failed(RequestError),
}

impl Outcome {
    /// Classifies a reply.
    pub fn of(request: &Request, reply: Reply) -> Self {
        match (request.verb, reply) {
            (Verb::Evict, Ok(_)) => Self::Evicted,
            (Verb::ListMetadata, Ok(mut list)) => match list.get_mut("items").map(Value::take) {
                Some(Value::Array(items)) => Self::List(items),
                _ => Self::List(Vec::new()),
            },
            (Verb::Delete, Ok(object)) if !lingers(request, &object) => Self::Gone,
            (_, Ok(object)) if is_no_op(request, &object) => Self::Failed(RequestError::NoOp),
            (_, Ok(object)) => Self::Object(object),
            (Verb::Get | Verb::Delete, Err(error)) if error.is_not_found() => Self::Gone,
            // This may be for the pod's budget or namespace, so only the watch says that it is gone.
            (Verb::Evict, Err(error)) if error.is_not_found() => Self::Stale(error),
            // For a create, 404 means that the namespace or the kind is missing.
            (Verb::Update | Verb::Patch, Err(error)) if error.is_not_found() => Self::Stale(error),
            (_, Err(error)) if error.is_conflict() => Self::Stale(error),
            (_, Err(error)) => Self::Failed(error),
        }
    }

    /// Whether the request had its effect.
    pub fn is_success(&self) -> bool {
        !matches!(self, Self::Stale(_) | Self::Failed(_))
    }
}

/// Whether the object is marked for deletion, and something keeps it in the API.
fn lingers(request: &Request, object: &Value) -> bool {
    let metadata = &object["metadata"];
    let is_held = request.object.kind == Kind::Pod || !metadata["finalizers"][0].is_null();
    is_held && !metadata["deletionTimestamp"].is_null()
}

fn is_no_op(request: &Request, object: &Value) -> bool {
    let metadata = &object["metadata"];
    // The write that removes the last finalizer is never stored, and so gets no new version.
    let is_finalized = !metadata["deletionTimestamp"].is_null() && !lingers(request, object);
    let is_same_version = metadata["resourceVersion"] == *request.object.resource_version;
    is_same_version && !request.is_read() && !is_finalized
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ObjectRef;

    #[test]
    fn a_reply_is_classified_by_its_verb() {
        let refused = |code| RequestError::Refused {
            code,
            message: String::new(),
        };
        let object = |version: &str| json!({"metadata": {"resourceVersion": version}});
        let deleted = |version: &str, finalizers: &[&str]| json!({"metadata": {"resourceVersion": version, "deletionTimestamp": "now", "finalizers": finalizers}});
        let no_op = Outcome::Failed(RequestError::NoOp);
        for (verb, reply, outcome) in [
            (Verb::Patch, Ok(object("8")), Outcome::Object(object("8"))),
            (Verb::Patch, Ok(object("7")), no_op.clone()),
            (Verb::Get, Ok(object("7")), Outcome::Object(object("7"))),
            (
                Verb::Patch,
                Ok(deleted("7", &[])),
                Outcome::Object(deleted("7", &[])),
            ),
            (Verb::Patch, Err(refused(404)), Outcome::Stale(refused(404))),
            (Verb::Patch, Err(refused(409)), Outcome::Stale(refused(409))),
            (
                Verb::Create,
                Err(refused(404)),
                Outcome::Failed(refused(404)),
            ),
            (Verb::Delete, Err(refused(404)), Outcome::Gone),
            (Verb::Evict, Err(refused(404)), Outcome::Stale(refused(404))),
            (Verb::Delete, Ok(json!({"kind": "Status"})), Outcome::Gone),
            (
                Verb::Delete,
                Ok(deleted("8", &["a"])),
                Outcome::Object(deleted("8", &["a"])),
            ),
            (Verb::Delete, Ok(deleted("7", &["a"])), no_op),
            (
                Verb::Evict,
                Err(refused(429)),
                Outcome::Failed(refused(429)),
            ),
        ] {
            let node = ObjectRef {
                resource_version: "7".into(),
                ..ObjectRef::named(Kind::Node, None, "a")
            };
            let request = Request::new(verb, node, Value::Null);
            assert_eq!(Outcome::of(&request, reply), outcome, "{verb:?}");
        }
    }
}
