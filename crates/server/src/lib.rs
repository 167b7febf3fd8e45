//! Serves each pool's Ignition config to booting machines, over HTTPS alone.
//!
//! What may yet come right is answered with a 5xx: Ignition retries those, and gives up on a 4xx.

mod accept;
mod catalog;
mod folder;
mod payload;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum_server::tls_rustls::RustlsConfig;
use kube::{Client, ResourceExt};
use millwright_api::MachineConfig;

use self::catalog::{Catalog, Missing};
pub use self::folder::Layout;
use self::payload::Certificates;

/// Where to listen, and as whom.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The address and port.
    pub listen: SocketAddr,
    /// The server's certificate chain, in PEM.
    pub certificate: PathBuf,
    /// Its key, in PEM.
    pub key: PathBuf,
    /// The kubeconfig with which a new machine's kubelet asks for its own credentials.
    pub bootstrap_kubeconfig: Option<PathBuf>,
}

impl Options {
    /// The options for a server that hands out no credentials.
    pub fn new(listen: SocketAddr, certificate: PathBuf, key: PathBuf) -> Self {
        Self {
            listen,
            certificate,
            key,
            bootstrap_kubeconfig: None,
        }
    }
}

/// The server could not start or go on.
#[derive(Debug, thiserror::Error)]
#[error("cannot {step}")]
pub struct Error {
    step: String,
    source: std::io::Error,
}

/// Where the configs come from.
enum Source {
    Cluster(Arc<Catalog>),
    Folder(Layout),
}

impl Source {
    fn config_for(&self, pool: &str) -> Result<(MachineConfig, Certificates), Missing> {
        Ok(match self {
            Self::Cluster(catalog) => (
                catalog.config_for(pool)?.object().clone(),
                catalog.certificates()?,
            ),
            Self::Folder(layout) => (layout.config_for(pool)?, layout.certificates()?),
        })
    }
}

struct Served {
    source: Source,
    kubeconfig: Option<Vec<u8>>,
}

/// Serves a cluster's configs until it is dropped.
pub async fn run(client: Client, options: Options) -> Result<(), Error> {
    let catalog = Arc::<Catalog>::default();
    tokio::select! {
        result = serve(Source::Cluster(catalog.clone()), options) => result,
        never = catalog.follow(&client) => match never {},
    }
}

/// Serves the folder that `millwright bootstrap` wrote, with no cluster, until it is dropped.
pub async fn run_from_folder(folder: PathBuf, options: Options) -> Result<(), Error> {
    if let Err(source) = std::fs::read_dir(&folder) {
        let step = format!("read the folder {}", folder.display());
        return Err(Error { step, source });
    }
    serve(Source::Folder(Layout::new(folder)), options).await
}

async fn serve(source: Source, options: Options) -> Result<(), Error> {
    let Options {
        listen,
        certificate,
        key,
        bootstrap_kubeconfig,
    } = options;
    let failed = |step: String| move |source| Error { step, source };
    let tls = RustlsConfig::from_pem_file(&certificate, &key).await;
    let tls = tls.map_err(failed(format!(
        "load the certificate {} and the key {}",
        certificate.display(),
        key.display()
    )))?;
    let read =
        |path: PathBuf| std::fs::read(&path).map_err(failed(format!("read {}", path.display())));
    let served = Arc::new(Served {
        source,
        kubeconfig: bootstrap_kubeconfig.map(read).transpose()?,
    });
    let routes = Router::new()
        .route("/healthz", get(()))
        .route("/config/{pool}", get(config))
        .with_state(served);
    let listening = async {
        let listener = tokio::net::TcpListener::bind(listen).await?;
        tracing::info!("serving https://{}/config/<pool>", listener.local_addr()?);
        let server = axum_server::from_tcp_rustls(listener.into_std()?, tls)?;
        server.serve(routes.into_make_service()).await
    };
    listening
        .await
        .map_err(failed(format!("listen on {listen}")))
}

async fn config(
    State(served): State<Arc<Served>>,
    Path(pool): Path<String>,
    headers: HeaderMap,
) -> Response {
    let accept: Vec<_> = headers
        .get_all(header::ACCEPT)
        .iter()
        .filter_map(|it| it.to_str().ok())
        .collect();
    match answer(&served, &pool, &accept.join(",")) {
        Ok(body) => ([(header::CONTENT_TYPE, "application/json")], body).into_response(),
        Err((status, reason)) => {
            tracing::warn!("no config for pool {pool:?}: {reason}");
            (status, reason + "\n").into_response()
        }
    }
}

fn answer(served: &Served, pool: &str, accept: &str) -> Result<String, (StatusCode, String)> {
    let unserved = || {
        (
            StatusCode::BAD_REQUEST,
            "Accept names no Ignition spec from 2.2 to 3.5".into(),
        )
    };
    let version = accept::negotiate(accept).ok_or_else(unserved)?;
    let (config, certificates) = served.source.config_for(pool).map_err(refusal)?;
    let name = config.name_any();
    let body = payload::build(
        &config,
        &certificates,
        served.kubeconfig.as_deref(),
        version,
    )
    .map_err(|error| {
        (
            StatusCode::INTERNAL_SERVER_ERROR,
            format!("{name} cannot be served as spec {version}: {error}"),
        )
    })?;
    tracing::info!("served {name} as spec {version}");
    Ok(body.to_string())
}

fn refusal(missing: Missing) -> (StatusCode, String) {
    let (status, reason) = match missing {
        Missing::Pool => (
            StatusCode::INTERNAL_SERVER_ERROR,
            "there is no such MachineConfigPool",
        ),
        Missing::Config => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the pool has no rendered config yet",
        ),
        Missing::Certificates => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the ControllerConfig has not been read yet",
        ),
        // The cause is for the log: whoever asks may be anyone.
        Missing::Unreadable(cause) => {
            tracing::warn!("{cause}");
            (
                StatusCode::INTERNAL_SERVER_ERROR,
                "an object does not decode; the server's log says which",
            )
        }
    };
    (status, reason.into())
}
