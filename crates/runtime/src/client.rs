//! Talking to the API server. Every request ends, and none is retried behind a planner's back.

mod mend;
mod proxy;
mod traffic;

use std::path::PathBuf;
use std::time::Duration;

use http::header::{HeaderValue, USER_AGENT};
use jiff::Timestamp;

use kube::client::ClientBuilder;
use kube::config::{InferConfigError, KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
pub use millwright_reconcile::RequestError;
use tower::BoxError;

use self::traffic::Traffic;
use crate::fence::Fence;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// Where to find the cluster.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// A kubeconfig file. Without one: `KUBECONFIG`, `~/.kube/config`, or the pod's own account.
    pub kubeconfig: Option<PathBuf>,
    /// A context other than the kubeconfig's current one.
    pub context: Option<String>,
}

/// No client could be made.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The kubeconfig that was named cannot be read or used.
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(Box<KubeconfigError>),
    /// None was named, and there is neither a default one nor a pod's account.
    #[error("cannot use the kubeconfig: {0}")]
    Infer(Box<InferConfigError>),
    /// Its TLS or proxy settings cannot be used.
    #[error("cannot use the kubeconfig: {0}")]
    Client(BoxError),
}

impl From<KubeconfigError> for ConnectError {
    fn from(error: KubeconfigError) -> Self {
        Self::Kubeconfig(error.into())
    }
}

impl Connection {
    /// Reads the credentials as they are now. It makes no request.
    pub async fn connect(&self) -> Result<Client, ConnectError> {
        build(self.settings().await?, Fence::default())
    }

    /// The API server's name or address, if the kubeconfig can be read.
    pub async fn host(&self) -> Option<String> {
        self.config().await.ok()?.cluster_url.host().map(Into::into)
    }

    /// A client for the kubelet of this machine, if the credentials are a certificate. Nothing vouches
    /// for what listens there, so it is sent no token.
    pub async fn to_own_kubelet(&self, port: u64) -> Option<Client> {
        let mut config = self.settings().await.ok()?;
        let own = std::mem::take(&mut config.auth_info);
        config.auth_info = kube::config::AuthInfo {
            client_certificate: own.client_certificate,
            client_certificate_data: own.client_certificate_data,
            client_key: own.client_key,
            client_key_data: own.client_key_data,
            ..Default::default()
        };
        config.cluster_url = format!("https://127.0.0.1:{port}").parse().ok()?;
        (config.accept_invalid_certs, config.proxy_url) = (true, None);
        Client::try_from(config).ok()
    }

    pub(crate) async fn settings(&self) -> Result<Config, ConnectError> {
        let mut config = self.config().await?;
        // The client would otherwise repeat a refused eviction for minutes, inside one call.
        config.default_retry = false;
        // An agent shares its kubelet's user, so only this tells them apart in an audit log.
        config.headers.push((
            USER_AGENT,
            HeaderValue::from_static(concat!("millwright/", env!("CARGO_PKG_VERSION"))),
        ));
        Ok(config)
    }

    async fn config(&self) -> Result<Config, ConnectError> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..Default::default()
        };
        let config = match &self.kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path)?;
                Config::from_custom_kubeconfig(file, &options).await
            }
            None if self.context.is_some() => Config::from_kubeconfig(&options).await,
            None => {
                return Config::infer()
                    .await
                    .map_err(|error| ConnectError::Infer(error.into()));
            }
        };
        Ok(config?)
    }
}

/// A client with limits of its own, that sends nothing once the fence has closed.
pub(crate) fn build(mut config: Config, fence: Fence) -> Result<Client, ConnectError> {
    if let Some(proxy) = proxy::choose(&config, |name| std::env::var(name).ok()) {
        return proxy::client(&config, &proxy, fence)
            .map_err(|error| ConnectError::Client(error.into()));
    }
    config.proxy_url = None;
    let builder =
        ClientBuilder::try_from(config).map_err(|error| ConnectError::Client(error.into()))?;
    let traffic = tower::layer::layer_fn(|inner| Traffic::new(inner, fence.clone()));
    Ok(builder.with_layer(&traffic).build())
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Makes a request, with a time limit.
pub async fn request<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, RequestError> {
    request_within(REQUEST_TIMEOUT, call).await
}

pub(crate) async fn request_within<T>(
    limit: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, RequestError> {
    let late = |_| RequestError::Timeout(limit);
    Ok(tokio::time::timeout(limit, call).await.map_err(late)??)
}

/// Ends when a plan's wake-up is due, or never if it has none.
pub async fn woken(wake: Option<Timestamp>) {
    match wake {
        Some(wake) => {
            tokio::time::sleep(
                wake.duration_since(Timestamp::now())
                    .try_into()
                    .unwrap_or_default(),
            )
            .await
        }
        None => std::future::pending().await,
    }
}
