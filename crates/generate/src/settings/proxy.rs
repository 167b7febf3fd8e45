//! The proxy in effect. It follows from the Proxy's spec and the cluster's addresses, so it is the
//! same before and after another operator has filled in the status.

use std::collections::BTreeSet;

use millwright_api::config::{Proxy, ProxyStatus};
use millwright_api::kinds::Kind;
use millwright_api::{ControllerConfigSpec, InfrastructureStatus};
use url::Url;

use super::{ApiServer, Fields, network};
use crate::builder::Base;
use crate::inputs::INSTALL_CONFIG;
use crate::{Inputs, ObjectName, Problem};

/// Sets `spec.proxy`, and gives the entries of `noProxy` that follow from the cluster itself.
pub(super) fn derive(
    inputs: &Inputs,
    api: Option<&ApiServer>,
    spec: &mut ControllerConfigSpec,
    fields: &mut Fields,
) -> BTreeSet<String> {
    let mut own = local_addresses();
    own.extend(api.map(ApiServer::bare_host));
    own.extend(
        spec.infra
            .iter()
            .flat_map(|infra| &infra.status)
            .flat_map(of_platform),
    );
    let machines = network::machine_ranges(inputs);
    if !machines.is_empty() && inputs.proxy.as_ref().is_some_and(is_set) {
        fields
            .builder
            .digests
            .add(ObjectName::at(Kind::ConfigMap, INSTALL_CONFIG), &machines);
    }
    own.extend(machines);
    let found = inputs.proxy.as_ref().map(|proxy| {
        if inputs.templates.is_some() {
            let status = proxy.status.clone().unwrap_or_default();
            let is_current = is_accepted(proxy, &status);
            if !is_current && !inputs.is_partial {
                let message =
                    "has no effect until OpenShift's network operator has put it in the status";
                fields
                    .builder
                    .warn(ObjectName::setting(Kind::Proxy).problem("spec", "doubtful", message));
            }
            if is_current || !inputs.is_partial {
                return Ok(Some(status).filter(|status| {
                    given(&status.http_proxy)
                        .or(given(&status.https_proxy))
                        .is_some()
                }));
            }
        }
        if !is_set(proxy) {
            return Ok(None);
        }
        own.extend(
            inputs
                .network
                .as_ref()
                .map(network::ranges)
                .transpose()?
                .into_iter()
                .flatten(),
        );
        effective(proxy, &own).map(Some)
    });
    fields.set(
        "proxy",
        &mut spec.proxy,
        found.transpose(),
        &[Base::Machine],
    );
    own
}

/// Whether the status is of this spec. A release's templates get the status, just as it is written.
fn is_accepted(proxy: &Proxy, status: &ProxyStatus) -> bool {
    let listed = |text| entries(text, &ObjectName::setting(Kind::Proxy), "").unwrap_or_default();
    given(&proxy.spec.http_proxy) == given(&status.http_proxy)
        && given(&proxy.spec.https_proxy) == given(&status.https_proxy)
        && (!is_set(proxy) || listed(&proxy.spec.no_proxy).is_subset(&listed(&status.no_proxy)))
}

/// What no cluster reaches through a proxy.
pub(crate) fn local_addresses() -> BTreeSet<String> {
    BTreeSet::from(["127.0.0.1", "localhost", ".svc", ".cluster.local"].map(String::from))
}

/// The proxy as an environment file.
pub(crate) fn environment(proxy: &ProxyStatus) -> String {
    let variables = [
        ("HTTP_PROXY", &proxy.http_proxy),
        ("HTTPS_PROXY", &proxy.https_proxy),
        ("NO_PROXY", &proxy.no_proxy),
    ];
    let set = variables.into_iter();
    crate::environment::file(set.filter_map(|(name, value)| Some((name, value.as_deref()?))))
}

pub(crate) fn is_set(proxy: &Proxy) -> bool {
    given(&proxy.spec.http_proxy)
        .or(given(&proxy.spec.https_proxy))
        .is_some()
}

pub(crate) fn effective(proxy: &Proxy, own: &BTreeSet<String>) -> Result<ProxyStatus, Problem> {
    let object = ObjectName::setting(Kind::Proxy);
    let mut direct = entries(&proxy.spec.no_proxy, &object, "spec.noProxy")?;
    if let Some(status) = &proxy.status {
        direct.extend(entries(&status.no_proxy, &object, "status.noProxy")?);
    }
    direct.extend(own.iter().cloned());
    Ok(ProxyStatus {
        http_proxy: url(&proxy.spec.http_proxy, &object, "spec.httpProxy")?,
        https_proxy: url(&proxy.spec.https_proxy, &object, "spec.httpsProxy")?,
        no_proxy: list(direct),
    })
}

/// The proxy of a ControllerConfig, which somebody else may have written, checked and in order.
pub(crate) fn canonical(stored: &ProxyStatus) -> Result<ProxyStatus, Problem> {
    let object = ObjectName::controller_config();
    Ok(ProxyStatus {
        http_proxy: url(&stored.http_proxy, &object, "spec.proxy.httpProxy")?,
        https_proxy: url(&stored.https_proxy, &object, "spec.proxy.httpsProxy")?,
        no_proxy: list(entries(&stored.no_proxy, &object, "spec.proxy.noProxy")?),
    })
}

/// The metadata services and internal domains of a cloud, as OpenShift lists them:
/// <https://github.com/openshift/cluster-network-operator/blob/bb6b493740e38907f796da40e71ee1be8b5dcaac/pkg/util/proxyconfig/no_proxy.go>
fn of_platform(status: &InfrastructureStatus) -> Vec<String> {
    const METADATA: &str = "169.254.169.254";
    let azure_cloud = status
        .platform_status
        .as_ref()
        .and_then(|platform| platform.other.get("azure")?["cloudName"].as_str());
    let fixed: &[&str] = match status.platform_type() {
        "Azure" if !matches!(azure_cloud, None | Some("" | "AzurePublicCloud")) => {
            &[METADATA, "168.63.129.16"]
        }
        "AWS" | "Azure" | "OpenStack" => &[METADATA],
        "GCP" => &[
            METADATA,
            "metadata",
            "metadata.google.internal",
            "metadata.google.internal.",
        ],
        _ => &[],
    };
    let is_name = |region: &&str| {
        !region.is_empty()
            && region
                .chars()
                .all(|char| char.is_ascii_alphanumeric() || char == '-')
    };
    let domain = status
        .aws()
        .and_then(|aws| aws.region.as_deref())
        .filter(is_name)
        .map(|region| match region {
            "us-east-1" => ".ec2.internal".into(),
            _ => format!(".{region}.compute.internal"),
        });
    fixed
        .iter()
        .map(|entry| String::from(*entry))
        .chain(domain)
        .collect()
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

fn is_one_word(text: &str) -> bool {
    text.chars().all(|char| char.is_ascii_graphic())
}

fn url(text: &Option<String>, object: &ObjectName, key: &str) -> Result<Option<String>, Problem> {
    let Some(text) = given(text) else {
        return Ok(None);
    };
    // Go, unlike this parser, takes a stray `%` or a missing `//` for an error:
    // <https://github.com/golang/go/blob/7e6685ce9465d8bbb139a7760565cd792d0e0e5e/src/net/url/url.go>
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let message = if !is_one_word(text) || !text.split('%').skip(1).all(is_escape) {
        "has a space, a line break, a lone % or another character that must be percent-encoded"
    } else if !Url::parse(text).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https") && text[url.scheme().len()..].starts_with("://")
    }) {
        "is not a URL such as http://proxy.example.com:3128"
    } else {
        return Ok(Some(text.into()));
    };
    Err(object.problem(key, "invalid-url", message))
}

fn entries(
    text: &Option<String>,
    object: &ObjectName,
    key: &str,
) -> Result<BTreeSet<String>, Problem> {
    let all = given(text).unwrap_or_default().split(',').map(str::trim);
    if let Some(index) = all.clone().position(|entry| !is_one_word(entry)) {
        let message = format!(
            "entry {} is not one host, domain or CIDR; put commas between entries",
            index + 1
        );
        return Err(object.problem(key, "invalid-value", message));
    }
    Ok(all
        .filter(|entry| !entry.is_empty())
        .map(str::to_ascii_lowercase)
        .collect())
}

/// Some programs know `*` only when it stands alone.
fn list(entries: BTreeSet<String>) -> Option<String> {
    if entries.contains("*") {
        return Some("*".into());
    }
    (!entries.is_empty()).then(|| Vec::from_iter(entries).join(","))
}
