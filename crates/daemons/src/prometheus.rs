//! Asks Prometheus for a gate: <https://prometheus.io/docs/prometheus/latest/querying/api/#instant-queries>.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use millwright_api::gate::PrometheusGate;
use millwright_api::node_config::NodeConfig;
use millwright_runtime::client::request;
use reqwest::{Certificate, Url};
use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 4 << 20;

/// The names of the series that the gate's expression gives, or why it could not be asked.
pub(crate) async fn ask(client: Client, gate: PrometheusGate) -> Result<Vec<String>, String> {
    match tokio::time::timeout(TIMEOUT, query(client, &gate)).await {
        Ok(Ok(series)) => Ok(series),
        Ok(Err(error)) if error.chain().len() > 1 => {
            Err(format!("{error}: {}", error.root_cause()))
        }
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err(format!("{} has not answered in {TIMEOUT:?}", gate.url)),
    }
}

async fn query(client: Client, gate: &PrometheusGate) -> anyhow::Result<Vec<String>> {
    let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let mut token = None;
    if let Some(name) = &gate.secret_name {
        let secrets = Api::<Secret>::namespaced(client, NodeConfig::NAMESPACE);
        let secret = request(secrets.get(name))
            .await
            .with_context(|| format!("cannot read the Secret {name}"))?;
        let data = secret.data.unwrap_or_default();
        let text = |key: &str| {
            data.get(key)
                .map(|bytes| String::from_utf8_lossy(&bytes.0).trim().to_owned())
        };
        // Whoever may edit a policy could else have any token sent to a server of their own.
        ensure!(
            text("url").as_ref() == Some(&gate.url),
            "the Secret {name} needs the gate's address under its key url"
        );
        if let Some(bundle) = text("ca.crt") {
            http = http.tls_certs_only(
                Certificate::from_pem_bundle(bundle.as_bytes())
                    .context("its ca.crt does not parse")?,
            );
        }
        token = text("token");
    }
    if gate.url.starts_with("http:") {
        http = http.tls_certs_only([]);
    }
    let url = format!("{}/api/v1/query", gate.url.trim_end_matches('/'));
    let mut get = http.build()?.get(Url::parse_with_params(
        &url,
        [("query", gate.expression())],
    )?);
    if let Some(token) = token {
        get = get.bearer_auth(token);
    }
    let mut response = get
        .send()
        .await
        .with_context(|| format!("cannot reach {}", gate.url))?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.context("its answer broke off")? {
        body.extend(chunk);
        ensure!(
            body.len() <= MAX_REPLY_BYTES,
            "its answer is over {} MiB",
            MAX_REPLY_BYTES >> 20
        );
    }
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    if answer["status"] != "success" {
        let why = answer["error"]
            .as_str()
            .unwrap_or("that is no answer of Prometheus");
        bail!("{} answers {}: {why}", gate.url, response.status());
    }
    let series = answer["data"]["result"]
        .as_array()
        .filter(|_| answer["data"]["resultType"] == "vector");
    let names = series
        .context("its query must give an instant vector, as `up == 0` does")?
        .iter()
        .map(|series| {
            let name = series["metric"]["alertname"]
                .as_str()
                .or(series["metric"]["__name__"].as_str());
            name.unwrap_or("a result").to_owned()
        });
    Ok(BTreeSet::from_iter(names).into_iter().collect())
}
