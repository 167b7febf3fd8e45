//! The agent's connection to the cluster. It watches the agent's own Node and nothing else.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use millwright_api::change::Change;
use millwright_api::packages::KubernetesVersion;
use millwright_api::{DisruptionPolicies, MachineConfig, MachineConfiguration};
use millwright_controllers::{Node, Version};
use millwright_reconcile::{Outcome, Request, WatchEvent};
use millwright_runtime::client::{ConnectError, RequestError, request};
use millwright_runtime::watch;

use crate::Options;

const RECONNECT_DELAY: Duration = Duration::from_secs(1);
const BRIEF: Duration = Duration::from_secs(10);
const GRANT_ATTEMPTS: usize = 5;
/// What the newer Events API allows, through which this one can be read.
const MAX_EVENT_BYTES: usize = 1024;

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) node_name: String,
}

/// Why the agent cannot talk to the cluster.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SessionError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error("the kubeconfig is {0}'s, not a kubelet's; use the kubelet's, or give --node-name")]
    NotAKubelet(String),
    #[error("cannot watch node {0}: {1}")]
    Watch(String, RequestError),
    #[error("the watch ended")]
    WatchEnded,
    #[error("cannot fetch {0}: {1}")]
    FetchConfig(String, RequestError),
    #[error("cannot fetch the MachineConfiguration: {0}")]
    FetchPolicies(RequestError),
    #[error("cannot fetch the ConfigMap kubeadm-config: {0}")]
    FetchKubeadmConfig(RequestError),
}

pub(crate) enum SessionEvent {
    Connected(Session),
    Node(Box<WatchEvent<Node>>),
    /// The session is over, or could not begin, for this reason.
    Lost(SessionError),
}

enum State {
    Down(Duration),
    Up(BoxStream<'static, SessionEvent>),
}

/// One session after another, for ever. Each reads the credentials anew, as the kubelet rotates them.
pub(crate) fn events(options: &Options) -> BoxStream<'_, SessionEvent> {
    let step = move |state| async move {
        let (event, watch) = match state {
            State::Up(mut watch) => (watch.next().await, Some(watch)),
            State::Down(delay) => {
                tokio::time::sleep(delay).await;
                match Session::open(options).await {
                    Ok(session) => (
                        Some(SessionEvent::Connected(session.clone())),
                        Some(session.watch()),
                    ),
                    Err(error) => (Some(SessionEvent::Lost(error)), None),
                }
            }
        };
        let event = event.unwrap_or(SessionEvent::Lost(SessionError::WatchEnded));
        let watch = watch.filter(|_| !matches!(event, SessionEvent::Lost(_)));
        Some((event, watch.map_or(State::Down(RECONNECT_DELAY), State::Up)))
    };
    stream::unfold(State::Down(Duration::ZERO), step).boxed()
}

/// The right to a config or a Secret is given at the same time as the order to run it, and may come
/// later.
pub(crate) async fn once_granted<T, F>(get: impl Fn() -> F) -> Result<T, RequestError>
where
    F: Future<Output = kube::Result<T>>,
{
    for _ in 0..GRANT_ATTEMPTS {
        match request(get()).await {
            Err(error) if error.code() == Some(403) => tokio::time::sleep(RECONNECT_DELAY).await,
            reply => return reply,
        }
    }
    request(get()).await
}

impl Session {
    pub(crate) async fn open(options: &Options) -> Result<Self, SessionError> {
        let client = options.connection.connect().await?;
        let node_name = match &options.node_name {
            Some(name) => name.clone(),
            None => own_name(&client).await?,
        };
        Ok(Self { client, node_name })
    }

    fn watch(self) -> BoxStream<'static, SessionEvent> {
        let updates = watch::one::<core::Node, _>(&self.client, &self.node_name);
        let events = updates.map(move |update| match update {
            Ok(update) => SessionEvent::Node(Box::new(update)),
            Err(error) => SessionEvent::Lost(SessionError::Watch(self.node_name.clone(), error)),
        });
        events.boxed()
    }

    pub(crate) async fn node(&self) -> Result<Node, SessionError> {
        let nodes = Api::<core::Node>::all(self.client.clone());
        let node = request(nodes.get(&self.node_name)).await;
        Ok(node?.into())
    }

    /// When the kubelet last renewed its lease, if it has one.
    pub(crate) async fn heartbeat(&self) -> Result<Option<Timestamp>, SessionError> {
        let leases = Api::<Lease>::namespaced(self.client.clone(), "kube-node-lease");
        let lease = request(leases.get_opt(&self.node_name)).await;
        Ok(lease?
            .and_then(|lease| lease.spec?.renew_time)
            .map(|time| time.0))
    }

    pub(crate) async fn send(&self, request: &Request) -> Outcome {
        Outcome::of(
            request,
            millwright_runtime::send(&self.client, request).await,
        )
    }

    /// A config, and the policies that say what a change to it costs.
    pub(crate) async fn fetch(
        &self,
        name: &str,
    ) -> Result<(MachineConfig, DisruptionPolicies), SessionError> {
        let configs = Api::<MachineConfig>::all(self.client.clone());
        let config = once_granted(|| configs.get(name)).await;
        let config = config.map_err(|error| SessionError::FetchConfig(name.into(), error))?;
        let settings = Api::<MachineConfiguration>::all(self.client.clone());
        match request(settings.get(MachineConfiguration::NAME)).await {
            Ok(settings) => Ok((config, settings.policies())),
            Err(error) if error.is_not_found() => Ok((config, DisruptionPolicies::built_in())),
            Err(error) => Err(SessionError::FetchPolicies(error)),
        }
    }

    /// The version that kubeadm has on record, which it lets every node read. `None` on another kind of cluster.
    pub(crate) async fn kubeadm_version(&self) -> Result<Option<KubernetesVersion>, SessionError> {
        let maps = Api::<core::ConfigMap>::namespaced(self.client.clone(), "kube-system");
        let data = match request(maps.get("kubeadm-config")).await {
            Err(RequestError::Refused {
                code: 403 | 404, ..
            }) => return Ok(None),
            map => map
                .map_err(SessionError::FetchKubeadmConfig)?
                .data
                .unwrap_or_default(),
        };
        let documents = data
            .get("ClusterConfiguration")
            .and_then(|text| millwright_yaml::parse("", text).ok());
        Ok(documents.and_then(|documents| {
            KubernetesVersion::parse(documents.first()?.text("/kubernetesVersion"))
        }))
    }

    /// Logs an entry of the node's history, and stores its Event.
    pub(crate) async fn announce(&self, node: &Node, change: &Change) {
        millwright_runtime::log_change("Node", node.name(), change);
        let (reason, note) = (change.reason(), change.to_string());
        self.publish(&node.version, change.is_warning(), &reason, &note)
            .await;
    }

    /// Stores an Event about the Node. One that cannot be stored is dropped, as the log has it too.
    pub(crate) async fn publish(&self, node: &Version, is_warning: bool, reason: &str, note: &str) {
        let now = Some(Time(Timestamp::now()));
        let event = core::Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", node.name)),
                ..Default::default()
            },
            involved_object: node.of_node().reference(),
            type_: Some(if is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.into()),
            message: Some(note[..note.floor_char_boundary(MAX_EVENT_BYTES)].into()),
            source: Some(core::EventSource {
                component: Some("millwright-agent".into()),
                host: Some(node.name.clone()),
            }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            ..Default::default()
        };
        // A kubelet's credentials can write only the core group's Events.
        let events = Api::<core::Event>::namespaced(self.client.clone(), "default");
        if let Err(error) = briefly(events.create(&PostParams::default(), &event)).await {
            tracing::debug!("cannot store an Event: {error}");
        }
    }
}

/// A request that only informs. The agent's steps wait for it, and a rollback must not wait long.
pub(crate) async fn briefly<T>(
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, RequestError> {
    let limited = async {
        let reply = tokio::time::timeout(BRIEF, call).await;
        reply.unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into())))
    };
    request(limited).await
}

/// The node that the credentials belong to. Its host name need not be the same.
async fn own_name(client: &Client) -> Result<String, SessionError> {
    let reviews = Api::<SelfSubjectReview>::all(client.clone());
    let review =
        request(reviews.create(&PostParams::default(), &SelfSubjectReview::default())).await;
    let user = review?
        .status
        .and_then(|status| status.user_info?.username)
        .unwrap_or_default();
    let name = user.strip_prefix("system:node:").map(str::to_owned);
    name.ok_or(SessionError::NotAKubelet(user))
}
