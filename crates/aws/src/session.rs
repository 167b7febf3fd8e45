//! The clients of one account, and what they have looked up.
//!
//! The SDK's retries are off. A refusal that followed a lost reply inside one call would claim that
//! nothing was launched.

use std::time::Duration;

use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_ec2::config::SharedHttpClient;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{self, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};
use millwright_api::{AwsPlatformStatus, Infrastructure};
use millwright_control::provider::{Access, Error, Reason};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::balancers::Balancers;
use crate::credentials::{self, Secret};
use crate::lookups::Lookups;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// All that a session is made from, so that a change to any of it makes a new one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Settings {
    region: String,
    secret: Option<Secret>,
    ec2_url: Option<String>,
    balancers_url: Option<String>,
    authorities: Option<String>,
}

pub(crate) struct Session {
    pub(crate) ec2: aws_sdk_ec2::Client,
    pub(crate) lookups: Lookups,
    pub(crate) balancers: Balancers,
}

/// What an Infrastructure says of AWS.
pub(crate) fn platform(infrastructure: Option<&Infrastructure>) -> Option<&AwsPlatformStatus> {
    infrastructure?.status.as_ref()?.aws()
}

impl From<&Access> for Settings {
    fn from(access: &Access) -> Self {
        let url = |service: &str| {
            let endpoints = platform(access.infrastructure.as_ref())?
                .service_endpoints
                .as_ref()?;
            endpoints
                .iter()
                .find(|it| it.name == service)
                .map(|it| it.url.clone())
        };
        let authorities = access.cloud_config.get("ca-bundle.pem");
        Self {
            region: access.region.clone(),
            secret: access.credentials.clone(),
            ec2_url: url("ec2"),
            balancers_url: url("elasticloadbalancing"),
            authorities: authorities.filter(|it| !it.trim().is_empty()).cloned(),
        }
    }
}

impl Session {
    pub(crate) async fn open(settings: Settings) -> Result<Self, Error> {
        let shared = settings.load().await?;
        let mut ec2 = aws_sdk_ec2::config::Builder::from(&shared);
        let mut classic = aws_sdk_elasticloadbalancing::config::Builder::from(&shared);
        let mut network = aws_sdk_elasticloadbalancingv2::config::Builder::from(&shared);
        if let Some(url) = &settings.ec2_url {
            ec2 = ec2.endpoint_url(url);
        }
        if let Some(url) = &settings.balancers_url {
            classic = classic.endpoint_url(url);
            network = network.endpoint_url(url);
        }
        let ec2 = aws_sdk_ec2::Client::from_conf(ec2.build());
        Ok(Self {
            lookups: Lookups::new(ec2.clone()),
            balancers: Balancers::new(classic.build(), network.build()),
            ec2,
        })
    }
}

impl Settings {
    async fn load(&self) -> Result<SdkConfig, Error> {
        let region = Region::new(self.region.clone());
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .operation_timeout(CALL_TIMEOUT)
            .build();
        let mut sts = ProviderConfig::without_region()
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_region(Some(region.clone()))
            .with_retry_config(RetryConfig::disabled())
            .with_timeout_config(timeouts.clone());
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(region)
            .retry_config(RetryConfig::disabled())
            .timeout_config(timeouts);
        if let Some(pem) = &self.authorities {
            let client = client_trusting(pem.trim_start_matches('\u{feff}')).ok_or_else(|| {
                let why = "ca-bundle.pem of ConfigMap openshift-config-managed/kube-cloud-config \
                           is not a list of certificates in PEM";
                Error::Passing(Reason::Credentials, why.into())
            })?;
            sts = sts.with_http_client(client.clone());
            loader = loader.http_client(client);
        }
        if let Some(secret) = &self.secret {
            loader = loader.credentials_provider(credentials::in_secret(secret, &sts).await?);
        }
        let shared = loader.load().await;
        if let Some(provider) = shared.credentials_provider() {
            credentials::try_out(&provider).await?;
        }
        Ok(shared)
    }
}

/// The SDK's usual client, with more authorities beside the system's.
fn client_trusting(pem: &str) -> Option<SharedHttpClient> {
    // The SDK would panic on a certificate that it cannot read.
    let mut readable = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        readable.add(certificate.ok()?).ok()?;
    }
    if readable.is_empty() {
        return None;
    }
    let trust = TrustStore::default().with_pem_certificate(pem);
    let context = TlsContext::builder().with_trust_store(trust).build().ok()?;
    // No other builder takes both authorities and a proxy.
    Some(
        Builder::new().build_with_connector_fn(move |settings, components| {
            let mut connector = Connector::builder()
                .tls_provider(tls::Provider::Rustls(CryptoMode::AwsLc))
                .tls_context(context.clone())
                .proxy_config(ProxyConfig::from_env());
            connector.set_connector_settings(settings.cloned());
            connector.set_sleep_impl(components.and_then(|it| it.sleep_impl()));
            connector.build()
        }),
    )
}
