//! Stands between the provider and both the API server and AWS, and counts the writes that concern
//! one Machine. The chosen write takes effect, its reply never comes, and nothing passes after it.

use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::cloud::{listen, serve};
use crate::xml;

#[derive(Default)]
struct Count {
    /// The Machine's name, and the ID and address of its instance.
    words: Vec<String>,
    /// The writes so far, each as its method and path or as its action.
    steps: Vec<String>,
    /// How many of them have taken effect.
    done: usize,
    limit: usize,
    /// How the writes begin after which it shuts even before the limit.
    named: Vec<&'static str>,
}

/// A request keeps the count that it began under, so a late one cannot spoil the next.
#[derive(Clone, Default)]
pub(crate) struct Gate(Arc<Mutex<Arc<Mutex<Count>>>>);

impl Gate {
    /// Starts again, and shuts after `limit` writes that hold one of the words. Without words it
    /// stays open.
    pub(crate) fn arm(&self, words: Vec<String>, limit: usize) {
        *self.0.lock().unwrap() = Arc::new(
            Count {
                words,
                limit,
                ..Count::default()
            }
            .into(),
        );
    }

    /// Also shuts after any of these writes that is not among those that it has shut after. How many
    /// come before one depends on timing, so counting alone can step over it.
    pub(crate) fn also_after(&self, named: &[&'static str], earlier: &[String]) {
        let is_new = |name: &&str| !earlier.iter().any(|it| it.starts_with(name));
        self.count().lock().unwrap().named = named.iter().copied().filter(is_new).collect();
    }

    /// The last write that it let through, if it has let through all that it will.
    pub(crate) fn shut_by(&self) -> Option<String> {
        let count = self.count();
        let count = count.lock().unwrap();
        count.steps.get(count.limit.checked_sub(1)?).cloned()
    }

    /// Whether that write has taken effect.
    pub(crate) fn is_through(&self) -> bool {
        let count = self.count();
        let count = count.lock().unwrap();
        count.limit > 0 && count.done == count.limit
    }

    fn count(&self) -> Arc<Mutex<Count>> {
        self.0.lock().unwrap().clone()
    }

    /// Returns the URL.
    pub(crate) fn serve(&self, router: Router) -> String {
        serve(
            listen(),
            router.layer(from_fn_with_state(self.clone(), pass)),
        )
    }

    /// Writes a kubeconfig that leads through the gate to the client's API server.
    pub(crate) fn serve_api(&self, client: kube::Client, kubeconfig: &Path) {
        let forward = async |State(client): State<kube::Client>, request: Request| {
            let (mut head, body) = request.into_parts();
            head.headers.remove("host");
            let body = to_bytes(body, usize::MAX).await.unwrap();
            match client.send(Request::from_parts(head, body.into())).await {
                Ok(mut response) => {
                    response.headers_mut().remove("transfer-encoding");
                    response.map(Body::new)
                }
                Err(_) => StatusCode::BAD_GATEWAY.into_response(),
            }
        };
        let url = self.serve(Router::new().fallback(forward).with_state(client));
        let config = json!({
            "clusters": [{"name": "gate", "cluster": {"server": url}}],
            "contexts": [{"name": "gate", "context": {"cluster": "gate"}}],
            "current-context": "gate",
        });
        std::fs::write(kubeconfig, config.to_string()).unwrap();
    }
}

async fn pass(State(gate): State<Gate>, request: Request, next: Next) -> Response {
    let count = gate.count();
    let (head, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let (path, text) = (head.uri.path(), String::from_utf8_lossy(&body));
    let name = match text.strip_prefix("Action=") {
        Some(call) => call.split('&').next().unwrap().into(),
        None => format!("{} {path}", head.method),
    };
    let writes = head.method != Method::GET && !name.starts_with("Describe");
    let admitted = count
        .lock()
        .unwrap()
        .admit(name, writes.then(|| format!("{path} {text}")));
    let Some(is_step) = admitted else {
        return std::future::pending().await;
    };
    let response = next.run(Request::from_parts(head, body.into())).await;
    if !is_step {
        return response;
    }
    let (head, body) = response.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    if count
        .lock()
        .unwrap()
        .finish(&String::from_utf8_lossy(&body))
    {
        return std::future::pending().await;
    }
    Response::from_parts(head, body.into())
}

impl Count {
    /// Whether the request counts, unless the gate is shut.
    fn admit(&mut self, name: String, written: Option<String>) -> Option<bool> {
        if !self.words.is_empty() && self.steps.len() == self.limit {
            return None;
        }
        let written = written.unwrap_or_default();
        let mut words = written.split(|it: char| !it.is_alphanumeric() && !".-".contains(it));
        let is_step = words.any(|word| self.words.iter().any(|it| it == word));
        if is_step && self.named.iter().any(|it| name.starts_with(it)) {
            self.limit = self.steps.len() + 1;
        }
        self.steps.extend(is_step.then_some(name));
        Some(is_step)
    }

    /// Whether this was the last.
    fn finish(&mut self, reply: &str) -> bool {
        let learnt = ["instanceId", "privateIpAddress"].map(|it| xml::first(reply, it));
        self.words.extend(
            learnt
                .into_iter()
                .filter(|it| !it.is_empty())
                .map(String::from),
        );
        self.done += 1;
        self.done == self.limit
    }
}
