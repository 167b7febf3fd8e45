//! `millwright server`.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use jiff::SignedDuration;
use millwright_runtime::client::Connection;
use millwright_runtime::connection;
use millwright_runtime::daemon::{self, duration};
use millwright_server::ignition::{Bootstrapper, Layout, Options};

#[derive(clap::Args)]
pub(crate) struct Listening {
    /// Where to listen, such as 0.0.0.0:22623
    #[arg(long, value_name = "ADDRESS:PORT")]
    pub(crate) listen: SocketAddr,
    /// The server's certificate chain, in PEM. A new one is loaded with no restart
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_cert: PathBuf,
    /// The server's key, in PEM
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_key: PathBuf,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: connection::Args,
    #[command(flatten)]
    listening: Listening,
    /// Give configs to clients with no token too, for boot images and user data that send none
    #[arg(long)]
    allow_anonymous: bool,
    /// How many connections to serve at once. Others wait
    #[arg(long, value_name = "COUNT", default_value_t = Options::MAX_CONNECTIONS)]
    max_connections: NonZeroUsize,
    /// Hand new machines a short-lived token of this service account, for their kubelets to ask for credentials with
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = account, requires = "api_server")]
    #[arg(conflicts_with_all = ["bootstrap_kubeconfig", "bootstrap_dir"])]
    bootstrap_account: Option<(String, String)>,
    /// How long such a token lasts [default: 2h]
    #[arg(long, value_name = "DURATION", value_parser = lifetime, requires = "bootstrap_account")]
    bootstrap_token_ttl: Option<SignedDuration>,
    /// The API server, as new machines reach it
    #[arg(long, value_name = "URL", value_parser = https, requires = "bootstrap_account")]
    api_server: Option<String>,
    /// The API server's CA, in PEM [default: that of the pod's own account]
    #[arg(long, value_name = "FILE", requires = "bootstrap_account")]
    api_ca: Option<PathBuf>,
    /// Hand new machines this kubeconfig as it is, instead of a short-lived token
    #[arg(long, value_name = "FILE")]
    bootstrap_kubeconfig: Option<PathBuf>,
    /// millwright's image, whose agent then gives a new machine its OS in the place of OpenShift's daemon
    #[arg(long, value_name = "NAME", value_parser = image)]
    agent_image: Option<String>,
    /// Serve the folder that `millwright bootstrap` wrote, with no cluster
    #[arg(long, value_name = "DIR", conflicts_with = "context")]
    bootstrap_dir: Option<PathBuf>,
    #[command(flatten)]
    daemon: daemon::Args,
}

/// Why a flag's value cannot be used.
#[derive(Debug, thiserror::Error)]
enum FlagError {
    #[error("give a namespace and a name, such as millwright-system/node-bootstrapper")]
    Account,
    #[error("give a duration from 10m to 24h, with its unit")]
    Lifetime,
    #[error("give a URL such as https://api.example.com:6443")]
    Url,
    #[error("give a reference such as registry.example.com/millwright:1.0")]
    Image,
}

fn account(text: &str) -> Result<(String, String), FlagError> {
    text.split_once('/')
        .filter(|(namespace, name)| Layout::is_name(namespace) && Layout::is_name(name))
        .map(|(namespace, name)| (namespace.into(), name.into()))
        .ok_or(FlagError::Account)
}

fn lifetime(text: &str) -> Result<SignedDuration, FlagError> {
    let allowed = SignedDuration::from_mins(10)..=SignedDuration::from_hours(24);
    duration(text)
        .ok()
        .filter(|lifetime| allowed.contains(lifetime))
        .ok_or(FlagError::Lifetime)
}

/// It becomes a word of a unit's command.
fn image(text: &str) -> Result<String, FlagError> {
    let is_plain = text
        .chars()
        .all(|char| char.is_ascii_alphanumeric() || "/._-:@[]".contains(char));
    (is_plain && text.starts_with(|char| char != '-'))
        .then(|| text.into())
        .ok_or(FlagError::Image)
}

fn https(text: &str) -> Result<String, FlagError> {
    let url = url::Url::parse(text)
        .ok()
        .filter(|url| url.scheme() == "https");
    url.map(|_| text.into()).ok_or(FlagError::Url)
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let Listening {
        listen,
        tls_cert,
        tls_key,
    } = args.listening;
    let mut options = Options::new(listen, tls_cert, tls_key);
    options.allow_anonymous = args.allow_anonymous;
    options.agent_image = args.agent_image;
    options.max_connections = args.max_connections;
    options.bootstrap_kubeconfig = args.bootstrap_kubeconfig;
    if let (Some((namespace, name)), Some(url)) = (args.bootstrap_account, args.api_server) {
        let mut account = Bootstrapper::new(namespace, name, url);
        account.api_ca = args.api_ca.unwrap_or(account.api_ca);
        account.lifetime = args.bootstrap_token_ttl.unwrap_or(account.lifetime);
        options.bootstrapper = Some(account);
    }
    args.daemon
        .run("server", async {
            if let Some(folder) = args.bootstrap_dir {
                return Ok(millwright_server::ignition::run_from_folder(folder, options).await?);
            }
            let client = Connection::from(args.connection).connect().await?;
            Ok(millwright_server::ignition::run(client, options).await?)
        })
        .await
}
