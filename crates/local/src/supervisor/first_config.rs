//! A light instance's stand-in for Ignition. It follows user data to this cluster's config server
//! and nowhere else, and stores the config where the agent looks for its first one.

use std::path::Path;
use std::time::Duration;

use millwright_api::paths::FIRST_CONFIG;
use millwright_ignition::data_url;
use serde_json::Value;

use super::Context;
use crate::folder::{read, write};
use crate::{Error, Result};

const ACCEPT: &str = "application/vnd.coreos.ignition+json;version=3.5.0";
const ATTEMPTS: usize = 120;

/// With any other user data, the machine starts empty.
pub(super) async fn install(context: &Context, root: &Path, user_data: &str) -> Result<()> {
    let pointer: Value = serde_json::from_str(user_data).unwrap_or_default();
    let ours = format!("{}/config/", context.record.server_url());
    let merged = &pointer["ignition"]["config"]["merge"][0];
    let headers = merged["httpHeaders"].as_array().into_iter().flatten();
    let headers =
        Vec::from_iter(headers.filter_map(|it| it["name"].as_str().zip(it["value"].as_str())));
    let Some(source) = merged["source"].as_str().filter(|it| it.starts_with(&ours)) else {
        return Ok(());
    };
    let authority = read(&context.folder.ca_certificate())?;
    let failed = |source| Error::Download {
        file: "a new node's config".into(),
        source,
    };
    let config: Value =
        serde_json::from_str(&fetch(source, &headers, &authority).await.map_err(failed)?)?;
    let mut files = config["storage"]["files"].as_array().into_iter().flatten();
    let contents = files
        .find(|it| it["path"] == FIRST_CONFIG)
        .and_then(|it| data_url::decode(it["contents"]["source"].as_str()?).ok())
        .ok_or_else(|| Error::Refused(format!("the config server gave no {FIRST_CONFIG}")))?;
    write(&root.join(&FIRST_CONFIG[1..]), contents)
}

/// Tries again as Ignition does, since the server may not have the pool yet.
async fn fetch(url: &str, headers: &[(&str, &str)], authority: &str) -> reqwest::Result<String> {
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([reqwest::Certificate::from_pem(authority.as_bytes())?])
        .timeout(Duration::from_secs(30))
        .build()?;
    let attempt = async || {
        let request = client.get(url).header("Accept", ACCEPT);
        let request = headers
            .iter()
            .fold(request, |request, it| request.header(it.0, it.1));
        let response = request.send().await?;
        response.error_for_status()?.text().await
    };
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(error) if !error.status().is_some_and(|it| it.is_client_error()) => {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            outcome => return outcome,
        }
    }
    attempt().await
}
