//! The config server, which gives each booting machine its pool's Ignition config.

mod accept;
mod cache;
mod folder;
mod kubeconfig;
mod payload;
mod routes;
pub mod tokens;

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;

use self::cache::ClusterCache;
pub use self::folder::{Layout, ReadError};
pub use self::kubeconfig::Bootstrapper;
use self::kubeconfig::Issuer;
use self::routes::{Credentials, Source};
use crate::Error;
use crate::https::{Limits, Listener, ServingCertificate};

/// Where to listen, as whom, and whom to serve.
#[derive(Clone, Debug)]
pub struct Options {
    /// The address and port.
    pub listen: SocketAddr,
    /// The server's certificate chain, in PEM.
    pub certificate: PathBuf,
    /// Its key, in PEM.
    pub key: PathBuf,
    /// The kubeconfig with which a new machine's kubelet asks for its own credentials.
    pub bootstrap_kubeconfig: Option<PathBuf>,
    /// The account to make such kubeconfigs for, instead of that one. It needs a cluster.
    pub bootstrapper: Option<Bootstrapper>,
    /// millwright's image, for the first boot of a machine with OpenShift's base configs.
    pub agent_image: Option<String>,
    /// Whether to serve clients with no good token.
    pub allow_anonymous: bool,
    /// How many connections are served at once. Others wait.
    pub max_connections: NonZeroUsize,
}

impl Options {
    /// Half of the usual limit on a process's open files.
    pub const MAX_CONNECTIONS: NonZeroUsize = NonZeroUsize::new(512).unwrap();

    /// The options for a server that wants a token, and hands out no credentials.
    pub fn new(listen: SocketAddr, certificate: PathBuf, key: PathBuf) -> Self {
        Self {
            listen,
            certificate,
            key,
            bootstrap_kubeconfig: None,
            bootstrapper: None,
            agent_image: None,
            allow_anonymous: false,
            max_connections: Self::MAX_CONNECTIONS,
        }
    }

    fn fixed_credentials(&self) -> Result<Credentials, Error> {
        let Some(path) = &self.bootstrap_kubeconfig else {
            return Ok(Credentials::None);
        };
        let text = std::fs::read(path).map_err(|error| Error::Read(path.clone(), error))?;
        Ok(Credentials::Fixed(text.into()))
    }
}

/// Serves a cluster's configs until it is dropped.
pub async fn run(client: Client, options: Options) -> Result<(), Error> {
    let credentials = match options.bootstrapper.clone() {
        Some(account) => Credentials::Issued(Issuer::new(client.clone(), account)?.into()),
        None => options.fixed_credentials()?,
    };
    let (cache, with_tokens) = (Arc::<ClusterCache>::default(), !options.allow_anonymous);
    tokio::select! {
        biased;
        result = serve(Source::Cluster(cache.clone()), credentials, options) => result,
        never = cache.watch(&client, with_tokens) => match never {},
    }
}

/// Serves the folder that `millwright bootstrap` wrote, with no cluster, until it is dropped.
pub async fn run_from_folder(folder: PathBuf, options: Options) -> Result<(), Error> {
    std::fs::read_dir(&folder).map_err(|error| Error::Read(folder.clone(), error))?;
    let credentials = options.fixed_credentials()?;
    serve(Source::Folder(Layout::new(folder)), credentials, options).await
}

async fn serve(source: Source, credentials: Credentials, options: Options) -> Result<(), Error> {
    let certificate = ServingCertificate::load("config-server", options.certificate, options.key)?;
    let listener = Listener::bind(options.listen, certificate)?;
    tracing::info!("serving https://{}/config/<pool>", listener.address);
    if options.allow_anonymous {
        tracing::warn!("no token is asked for: whoever reaches this port gets the configs");
    }
    let limits = Limits {
        connections: options.max_connections.get(),
        // When many machines boot at once, each handshake also waits for all the others.
        handshake: Duration::from_secs(30),
        // Enough for a few megabytes at a megabit a second.
        total: Duration::from_secs(120),
    };
    let routes = routes::routes(
        source,
        credentials,
        options.allow_anonymous,
        options.agent_image.map(Into::into),
    );
    match listener.serve(routes, limits).await {}
}
