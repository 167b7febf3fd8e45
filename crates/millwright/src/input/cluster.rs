//! Reads a live cluster. It only lists, and what it may not list is reported, never taken for absent.

use anyhow::Context;
use futures::future::try_join_all;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client};
use millwright_api::kinds::{Kind, Topic};
use millwright_api::lease;
use millwright_api::node_config::NodeConfig;
use millwright_controllers::pool::PoolRecords;
use millwright_generate::{Inputs, PULL_SECRET};
use millwright_inspect::State;
use millwright_runtime::client::{RequestError, request};
use millwright_yaml::Document;
use serde_json::json;

/// A rendered config can have a megabyte.
const PAGE: u32 = 100;

/// One list to read.
#[derive(Clone)]
struct Query {
    kind: Kind,
    namespace: Option<String>,
    fields: String,
    /// Whether only the objects' names may be fetched.
    names_only: bool,
    /// Whether a reader who may not list it is spared the complaint.
    is_optional: bool,
}

impl Query {
    fn of(kind: Kind, namespace: Option<&str>) -> Self {
        Self {
            kind,
            namespace: namespace.map(String::from),
            fields: String::new(),
            names_only: false,
            is_optional: false,
        }
    }
}

pub(super) async fn read(client: &Client, topics: &[Topic]) -> anyhow::Result<State> {
    let mut state = State::default();
    state.now = jiff::Timestamp::now();
    let wanted =
        Kind::all().filter(|kind| kind.topic().is_some_and(|topic| topics.contains(&topic)));
    fetch(
        client,
        wanted.map(|kind| Query::of(kind, None)).collect(),
        &mut state,
    )
    .await?;
    fetch(client, follow_ups(&state, topics), &mut state).await?;
    Ok(state)
}

/// The parts of the bulky kinds that the objects so far make worth reading.
fn follow_ups(state: &State, topics: &[Topic]) -> Vec<Query> {
    let pods = state.guarded_namespaces().into_iter();
    let mut queries = Vec::from_iter(pods.map(|namespace| Query::of(Kind::Pod, Some(&namespace))));
    if topics.contains(&Topic::Drain) {
        queries = vec![Query::of(Kind::Pod, None)];
    }
    // On a plain cluster, these may well be absent, and a reader need not have the right to them.
    let is_optional = !state.has(Kind::Infrastructure) && !state.has(Kind::ControllerConfig);
    if !is_optional || topics.contains(&Topic::Setting) {
        queries.extend(Inputs::NAMESPACES.map(|namespace| Query {
            is_optional: is_optional
                || ["kube-public", lease::CONFIGS.namespace].contains(&namespace),
            ..Query::of(Kind::ConfigMap, Some(namespace))
        }));
        queries.extend(topics.contains(&Topic::PullSecret).then(|| Query {
            fields: format!("metadata.name={}", PULL_SECRET.name),
            is_optional,
            ..Query::of(Kind::Secret, Some(PULL_SECRET.namespace))
        }));
    }
    // A plan may bring the first NodeConfig. Who may not read these learns less, and is told so.
    let namespace = Some(NodeConfig::NAMESPACE);
    if state.has(Kind::NodeConfig) || topics.contains(&Topic::Drain) {
        let is_optional = !state.has(Kind::NodeConfig);
        queries.push(Query {
            is_optional,
            ..Query::of(Kind::ConfigMap, namespace)
        });
        queries.extend(topics.contains(&Topic::PullSecret).then(|| Query {
            is_optional: true,
            ..Query::of(Kind::Secret, namespace)
        }));
    }
    if state.lacks_a_pool() {
        queries.push(Query {
            fields: format!("metadata.name={}", PoolRecords::NAME),
            ..Query::of(Kind::ConfigMap, Some(PoolRecords::NAMESPACE))
        });
    }
    if topics.contains(&Topic::Machine) {
        let leases = millwright_provider_registry::leases().chain([lease::CONTROLLER]);
        queries.extend(leases.map(|name| Query {
            fields: format!("metadata.name={name}"),
            ..Query::of(Kind::Lease, Some(lease::NAMESPACE))
        }));
        // Without them, the pools' conditions tell of overdue agents.
        queries.push(Query {
            is_optional: true,
            ..Query::of(Kind::Lease, Some(millwright_api::check::NAMESPACE))
        });
    }
    if topics.contains(&Topic::Join) {
        // The right to these would bring the install's keys, which few who run doctor should have.
        queries.push(Query {
            fields: "type=kubernetes.io/tls".into(),
            is_optional: true,
            ..Query::of(Kind::Secret, Some(millwright_api::keys::NAMESPACE))
        });
        for namespace in state.namespaces_with(Kind::Machine).into_iter().map(Some) {
            queries.push(Query {
                names_only: true,
                ..Query::of(Kind::Secret, namespace)
            });
            queries.push(Query {
                fields: "involvedObject.kind=Machine".into(),
                ..Query::of(Kind::CoreEvent, namespace)
            });
        }
    }
    queries
}

async fn fetch(client: &Client, queries: Vec<Query>, state: &mut State) -> anyhow::Result<()> {
    let answer = async |query: Query| match list(client, &query).await {
        Err(error) if matches!(error.code(), None | Some(401)) => Err(error),
        answer => Ok((query, answer)),
    };
    let answers = try_join_all(queries.into_iter().map(answer)).await;
    for (query, answer) in answers.context("cannot read the cluster")? {
        match answer {
            Ok(objects) => {
                let is_all = query.kind == Kind::Secret && query.fields.is_empty();
                state
                    .secrets_listed
                    .extend(query.namespace.filter(|_| is_all));
                state.add_all(objects);
            }
            Err(error) if query.is_optional && error.code() == Some(403) => {}
            // Its CRD is not installed.
            Err(error) if error.is_not_found() && query.kind.is_custom() => {}
            Err(error) => drop(
                state
                    .not_checked
                    .insert(query.kind.qualified_plural(), error.to_string()),
            ),
        }
    }
    Ok(())
}

/// Reads a page at a time, and keeps of each only what a state keeps.
async fn list(client: &Client, query: &Query) -> Result<State, RequestError> {
    let (kind, client) = (query.kind, client.clone());
    let api: Api<DynamicObject> = match &query.namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, kind.resource()),
        None => Api::all_with(client, kind.resource()),
    };
    let mut params = ListParams::default().limit(PAGE).fields(&query.fields);
    let mut state = State::default();
    loop {
        let (objects, page): (Vec<_>, _) = if query.names_only {
            let page = request(api.list_metadata(&params)).await?;
            let names = page.items.into_iter().map(|object| object.metadata.name);
            let named = |name| json!({"metadata": {"name": name, "namespace": query.namespace}});
            (names.map(named).collect(), page.metadata)
        } else {
            let page = request(api.list(&params)).await?;
            (
                page.items.into_iter().map(|object| json!(object)).collect(),
                page.metadata,
            )
        };
        for mut object in objects {
            (object["apiVersion"], object["kind"]) =
                (kind.api_version().into(), kind.name().into());
            let origin = format!("the cluster's {kind} {}", object["metadata"]["name"]);
            state.add(Document::new(&origin, object));
        }
        params.continue_token = page.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(state);
        }
    }
}
