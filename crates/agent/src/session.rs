//! One connection to the cluster. It watches the agent's own Node and nothing else.

use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::core::v1 as core;
use kube::api::PostParams;
use kube::{Api, Client};
use millwright_api::MachineConfig;
use millwright_control::client::{RequestError, request};
use millwright_control::watch;
use millwright_plan::agent::Outcome;
use millwright_plan::{Node, NodeEdit, Update, Version};

use crate::Options;
use crate::reporter::Reporter;

pub(crate) struct Session {
    client: Client,
    news: BoxStream<'static, Result<Update<Node>, RequestError>>,
    pub(crate) node_name: String,
    /// Whether the Node has been read in this session.
    pub(crate) listed: bool,
    pub(crate) reporter: Reporter,
}

impl Session {
    pub(crate) async fn open(options: &Options) -> Result<Self, String> {
        let client = options
            .connection
            .connect()
            .await
            .map_err(|error| error.to_string())?;
        let node_name = match &options.node_name {
            Some(name) => name.clone(),
            None => own_name(&client).await?,
        };
        let news = watch::one::<core::Node, _>(&client, &node_name);
        Ok(Self {
            reporter: Reporter::new(client.clone()),
            client,
            news,
            node_name,
            listed: false,
        })
    }

    pub(crate) async fn next(&mut self) -> Result<Update<Node>, String> {
        let news = self.news.next().await.ok_or("the watch ended")?;
        let update =
            news.map_err(|error| format!("cannot watch node {}: {error}", self.node_name))?;
        self.listed |= matches!(update, Update::Listed);
        Ok(update)
    }

    pub(crate) async fn edit_node(&self, node: &Version, edit: &NodeEdit) -> Outcome {
        match millwright_control::edit_node(&self.client, node, edit).await {
            Ok(stored) => Outcome::Stored(Box::new(stored)),
            Err(error) if error.is_conflict() => Outcome::Stale,
            Err(error) => Outcome::Failed(format!("cannot write node {}: {error}", node.name)),
        }
    }

    pub(crate) async fn fetch(&self, name: &str) -> Result<MachineConfig, String> {
        let configs = Api::<MachineConfig>::all(self.client.clone());
        request(configs.get(name))
            .await
            .map_err(|error| format!("cannot fetch {name}: {error}"))
    }
}

/// The node that the credentials belong to. Its host name need not be the same.
async fn own_name(client: &Client) -> Result<String, String> {
    let reviews = Api::<SelfSubjectReview>::all(client.clone());
    let review =
        request(reviews.create(&PostParams::default(), &SelfSubjectReview::default())).await;
    let user = review
        .map_err(|error| error.to_string())?
        .status
        .and_then(|it| it.user_info?.username)
        .unwrap_or_default();
    let name = user.strip_prefix("system:node:").map(str::to_owned);
    name.ok_or_else(|| {
        format!(
            "the kubeconfig is {user}'s, not a kubelet's; use the kubelet's, or give --node-name"
        )
    })
}
