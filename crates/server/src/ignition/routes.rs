//! The config server's answers. A client with no good token learns nothing, and costs next to nothing.
//!
//! What may yet come right is answered with a 5xx: Ignition retries those, and gives up on a 4xx:
//! <https://github.com/coreos/ignition/blob/187db5d81f6fc1c4d8c922c30a78b05e220058cf/internal/resource/http.go>.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use jiff::Timestamp;
use kube::ResourceExt;
use millwright_controllers::Config;
use millwright_generate::Tokens;
use millwright_ignition::{Issues, Version};
use millwright_runtime::metrics;

use super::cache::{ClusterCache, LookupError};
use super::kubeconfig::Issuer;
use super::payload::{Certificates, Inputs, PayloadCache};
use super::{Layout, accept, tokens};
use crate::https::Peer;
use crate::throttle::Throttle;

/// No name of a pool is longer.
const MAX_NAME_LENGTH: usize = 253;

/// Where the configs come from.
pub(crate) enum Source {
    Cluster(Arc<ClusterCache>),
    Folder(Layout),
}

impl Source {
    fn config_for(&self, pool: &str) -> Result<(Config, Certificates), LookupError> {
        Ok(match self {
            Self::Cluster(cache) => (cache.config_for(pool)?, cache.certificates()?),
            Self::Folder(layout) => (layout.config_for(pool)?.into(), layout.certificates()?),
        })
    }

    fn tokens(&self) -> Result<Option<Tokens>, LookupError> {
        match self {
            Self::Cluster(cache) => cache.tokens(),
            Self::Folder(layout) => Ok(layout.read_tokens()?),
        }
    }
}

/// What a new machine's kubelet joins the cluster with.
pub(crate) enum Credentials {
    None,
    Fixed(Arc<[u8]>),
    Issued(Box<Issuer>),
}

struct ConfigServer {
    source: Source,
    credentials: Credentials,
    agent_image: Option<Arc<str>>,
    allow_anonymous: bool,
    payloads: PayloadCache,
    /// Each has its own, so that clients with no token cannot crowd out the line on a stuck machine.
    unauthenticated: Throttle,
    failures: Throttle,
}

/// Why a client gets no config, as the log says it.
#[derive(Debug, thiserror::Error)]
enum RequestError {
    #[error("it has no token; give it user data with one, or run with --allow-anonymous")]
    NoToken,
    #[error("its token is wrong, is another pool's, or has expired")]
    WrongToken,
    #[error("the server has no token; `millwright token rotate` makes one")]
    ServerHasNoToken,
    #[error("Accept names no Ignition spec from 2.2 to 3.6")]
    UnknownSpec,
    #[error("there is no bootstrap token to hand out; the server's log says why")]
    NoBootstrapToken,
    #[error("{0} cannot be served as spec {1}: {2}")]
    Convert(String, Version, Issues),
    #[error(transparent)]
    Lookup(#[from] LookupError),
}

impl RequestError {
    /// The status, and as much of the reason as the client may know.
    fn response(&self) -> (StatusCode, String) {
        use LookupError::*;
        match self {
            Self::NoToken | Self::WrongToken | Self::ServerHasNoToken => (
                StatusCode::UNAUTHORIZED,
                "a valid bearer token is required".into(),
            ),
            Self::UnknownSpec => (StatusCode::BAD_REQUEST, self.to_string()),
            Self::NoBootstrapToken
            | Self::Lookup(NoConfig | CertificatesNotLoaded | TokensNotLoaded) => {
                (StatusCode::SERVICE_UNAVAILABLE, self.to_string())
            }
            Self::Convert(..) | Self::Lookup(NoPool) => {
                (StatusCode::INTERNAL_SERVER_ERROR, self.to_string())
            }
            Self::Lookup(Undecodable(..) | InvalidTokens(_) | File(_)) => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "an object does not decode; the server's log says which".into(),
            ),
        }
    }
}

pub(crate) fn routes(
    source: Source,
    credentials: Credentials,
    allow_anonymous: bool,
    agent_image: Option<Arc<str>>,
) -> Router {
    // Prometheus sees no increase in a counter that starts at one.
    for code in ["200", "400", "401", "500", "503"] {
        count(code, 0);
    }
    let server = ConfigServer {
        source,
        credentials,
        agent_image,
        allow_anonymous,
        payloads: PayloadCache::default(),
        unauthenticated: Throttle::default(),
        failures: Throttle::default(),
    };
    Router::new()
        .route("/healthz", get(()))
        .route("/config/{pool}", get(config))
        .with_state(Arc::new(server))
}

fn count(code: &str, requests: u64) {
    let help = "Requests for a config, by the status of the answer";
    metrics::counter("millwright_config_requests", help, &[("code", code)]).inc_by(requests);
}

async fn config(
    State(server): State<Arc<ConfigServer>>,
    Extension(Peer(peer)): Extension<Peer>,
    Path(pool): Path<String>,
    headers: HeaderMap,
) -> Response {
    let (log, subject, answer) = match server.authenticate(&pool, &headers) {
        Err(error) => (&server.unauthenticated, String::new(), Err(error)),
        Ok(()) => {
            let subject = format!(
                " of pool {:?}",
                &pool[..pool.floor_char_boundary(MAX_NAME_LENGTH)]
            );
            (
                &server.failures,
                subject,
                server.answer(&pool, &headers).await,
            )
        }
    };
    match answer {
        Ok((body, what)) => {
            count("200", 1);
            let line = format!("served {what} to {peer}");
            let line = if server.allow_anonymous {
                server.unauthenticated.allow(line)
            } else {
                Some(line)
            };
            line.inspect(|line| tracing::info!("{line}"));
            let headers = [
                (header::CONTENT_TYPE, "application/json"),
                (header::CACHE_CONTROL, "no-store"),
            ];
            (headers, body).into_response()
        }
        Err(error) => {
            let (status, reason) = error.response();
            count(status.as_str(), 1);
            log.warn(format!("no config{subject} for {peer}: {error}"));
            let challenge = (status == StatusCode::UNAUTHORIZED)
                .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
            (status, challenge, reason + "\n").into_response()
        }
    }
}

impl ConfigServer {
    fn authenticate(&self, pool: &str, headers: &HeaderMap) -> Result<(), RequestError> {
        if self.allow_anonymous {
            return Ok(());
        }
        let given = tokens::bearer(headers).ok_or(RequestError::NoToken)?;
        let known = self
            .source
            .tokens()?
            .ok_or(RequestError::ServerHasNoToken)?;
        tokens::is_valid(given, &known, pool, Timestamp::now())
            .then_some(())
            .ok_or(RequestError::WrongToken)
    }

    /// The Ignition config, and what to call it.
    async fn answer(
        &self,
        pool: &str,
        headers: &HeaderMap,
    ) -> Result<(Bytes, String), RequestError> {
        let accept = headers.get_all(header::ACCEPT).iter();
        let accept = Vec::from_iter(accept.filter_map(|value| value.to_str().ok())).join(",");
        let version = accept::negotiate(&accept).ok_or(RequestError::UnknownSpec)?;
        let (config, certificates) = self.source.config_for(pool)?;
        let kubeconfig = match &self.credentials {
            Credentials::None => None,
            Credentials::Fixed(kubeconfig) => Some(kubeconfig.clone()),
            Credentials::Issued(issuer) => Some(
                issuer
                    .kubeconfig()
                    .await
                    .ok_or(RequestError::NoBootstrapToken)?,
            ),
        };
        let name = config.object().name_any();
        let inputs = Inputs {
            config,
            certificates,
            kubeconfig,
            agent_image: self.agent_image.clone(),
        };
        let body = self
            .payloads
            .get(version, inputs)
            .map_err(|issues| RequestError::Convert(name.clone(), version, issues))?;
        Ok((body, format!("{name} as spec {version}")))
    }
}
