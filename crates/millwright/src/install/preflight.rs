//! What the cluster is like, read before anything is written.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::config::Kubeconfig;
use kube::{Api, ResourceExt};
use millwright_api::kinds::Kind;
use millwright_api::selector::Selector;
use millwright_api::text::printable;
use millwright_api::{
    ControllerConfig, Infrastructure, InfrastructureStatus, MachineConfig, MachineConfigPool,
    config, keys,
};
use millwright_generate::Inputs;
use millwright_install::certificates::is_name;
use millwright_install::{Facts, Options};
use millwright_reconcile::ObjectRef;
use millwright_runtime::client::request;

use super::objects::{Objects, list, with_retries};

/// The namespace of OpenShift's Machine Config Operator.
pub(super) const OPENSHIFT: &str = millwright_api::lease::CONFIGS.namespace;
/// The first with ValidatingAdmissionPolicies, which an install needs.
const OLDEST_MINOR: u32 = 30;

pub(super) struct Preflight {
    pub(super) facts: Facts,
    /// The names by which machines reach the config server.
    pub(super) server_names: BTreeSet<String>,
    pub(super) notes: Vec<String>,
}

pub(super) async fn run(cluster: &Objects, options: &Options) -> anyhow::Result<Preflight> {
    check(cluster).await?;
    let nodes = cluster.nodes().await?;
    let is_control_plane = |node: &Node| {
        let roles = ["control-plane", "master"].map(keys::node_role);
        roles.iter().any(|role| node.labels().contains_key(role))
    };
    let service = ObjectRef::named(Kind::Service, Some("default"), "kubernetes");
    let service = cluster.get(&service).await?.unwrap_or_default();
    let infrastructure = infrastructure(cluster).await?;

    let bootstrapper = ObjectRef::named(Kind::ServiceAccount, Some(OPENSHIFT), "node-bootstrapper");
    let openshifts_bootstrapper = cluster.get(&bootstrapper).await?.is_some();
    let urls = [
        options.api_server.clone(),
        infrastructure.api_server_internal_uri.clone(),
        published_url(cluster).await?,
    ];
    let urls = Vec::from_iter(
        urls.into_iter()
            .flatten()
            .filter(|url| host_of(url).is_some()),
    );
    let facts = Facts {
        hidden_control_plane: !nodes.iter().any(is_control_plane),
        ipv6: service["spec"]["ipFamilies"][0] == "IPv6",
        openshifts_bootstrapper,
        templates_image: templates_image(cluster).await?,
        api_server: urls.first().cloned(),
    };

    let mut server_names = options.server_names.clone();
    server_names.extend(urls.iter().filter_map(|url| host_of(url)));
    let platforms = infrastructure
        .platform_status
        .iter()
        .flat_map(|platform| platform.other.values());
    let addresses = platforms.filter_map(|details| details["apiServerInternalIPs"][0].as_str());
    server_names.extend(
        addresses
            .filter(|address| is_name(address))
            .map(String::from),
    );

    let mut notes = Vec::from_iter(nodes_in_no_pool_note(cluster, &nodes).await?);
    if facts.hidden_control_plane {
        notes.push(
            "no node has the role control-plane, so the controller runs on any node, and no config server runs"
                .into(),
        );
    } else if facts.api_server.is_none() && !options.no_config_server {
        notes.push(
            "the cluster does not publish its API server's address; to boot new machines from the config server, give --api-server"
                .into(),
        );
    }
    if options.allow_anonymous && !options.no_config_server {
        notes.push("the config server gives the pull secret to whoever asks; end that with --allow-anonymous=false".into());
    }
    if let Some(provider) = options.provider().filter(|provider| !provider.runs_in_pods) {
        let name = provider.binary;
        notes.push(format!(
            "{name} runs in no pod; run it yourself, as the ServiceAccount {}/{name}",
            millwright_api::keys::NAMESPACE
        ));
    }
    Ok(Preflight {
        facts,
        server_names,
        notes,
    })
}

async fn check(cluster: &Objects) -> anyhow::Result<()> {
    let version = request(cluster.client.apiserver_version()).await?;
    let minor = version.minor.trim_end_matches('+').parse();
    ensure!(
        minor.unwrap_or(OLDEST_MINOR) >= OLDEST_MINOR,
        "millwright needs Kubernetes 1.{OLDEST_MINOR} or later, and this is 1.{}",
        printable(&version.minor)
    );
    let id = ObjectRef::named(Kind::DaemonSet, Some(OPENSHIFT), "machine-config-daemon");
    let daemon = cluster.get(&id).await?.unwrap_or_default();
    let pods = ["currentNumberScheduled", "numberMisscheduled"];
    ensure!(
        !pods
            .iter()
            .any(|field| daemon["status"][field].as_u64() > Some(0)),
        "{id} has pods, and two agents must not work on one node; docs/takeover.md says how to stop it"
    );
    Ok(())
}

/// That of the newest release that the cluster names, if its base configs are OpenShift's.
async fn templates_image(cluster: &Objects) -> anyhow::Result<Option<String>> {
    let get = async |kind, namespace, name| {
        anyhow::Ok(
            cluster
                .get(&ObjectRef::named(kind, namespace, name))
                .await?
                .unwrap_or_default(),
        )
    };
    let base =
        serde_json::from_value::<MachineConfig>(get(Kind::MachineConfig, None, "00-worker").await?);
    if !base.is_ok_and(|config| config.is_foreign()) {
        return Ok(None);
    }
    let images = get(
        Kind::ConfigMap,
        Some(OPENSHIFT),
        "machine-config-operator-images",
    )
    .await?;
    let inputs = Inputs {
        controller_config: serde_json::from_value(
            get(Kind::ControllerConfig, None, ControllerConfig::NAME).await?,
        )
        .ok(),
        config_maps: Vec::from_iter(serde_json::from_value(images).ok()),
        ..Inputs::default()
    };
    let image = millwright_generate::templates_image(&inputs);
    image
        .map(|name| {
            super::flags::image(&name).context("the cluster's machineConfigOperator is no image")
        })
        .transpose()
}

async fn infrastructure(cluster: &Objects) -> anyhow::Result<InfrastructureStatus> {
    let api = Api::<Infrastructure>::all(cluster.client.clone());
    match with_retries(|| api.get(config::NAME)).await {
        Err(error) if error.is_not_found() => Ok(Default::default()),
        found => Ok((found.context("cannot read the Infrastructure")?.status).unwrap_or_default()),
    }
}

/// The URL that kubeadm publishes for joining nodes.
async fn published_url(cluster: &Objects) -> anyhow::Result<Option<String>> {
    let id = ObjectRef::named(Kind::ConfigMap, Some("kube-public"), "cluster-info");
    let info = cluster.get(&id).await?.unwrap_or_default();
    let text = info["data"]["kubeconfig"].as_str();
    let file = text.and_then(|text| Kubeconfig::from_yaml(text).ok());
    Ok(file.and_then(|file| file.clusters.into_iter().next()?.cluster?.server))
}

/// A note on the nodes that no pool will take. Pools that exist are never changed.
async fn nodes_in_no_pool_note(
    cluster: &Objects,
    nodes: &[Node],
) -> anyhow::Result<Option<String>> {
    let api = Api::<MachineConfigPool>::all(cluster.client.clone());
    let mut pools = list(api, "", "machineconfigpools").await?;
    for name in MachineConfigPool::BUILT_IN {
        if pools.iter().all(|pool| pool.name_any() != name) {
            pools.push(MachineConfigPool::for_every_node(name));
        }
    }
    let selectors = pools.iter().map(|pool| pool.spec.node_selector.as_ref());
    let selectors: Vec<_> = selectors.flat_map(Selector::new).collect();
    let is_out = |node: &&Node| {
        MachineConfigPool::can_manage(node.labels())
            && !selectors
                .iter()
                .any(|selector| selector.matches(node.labels()))
    };
    let out: Vec<_> = nodes.iter().filter(is_out).collect();
    Ok(out.first().map(|first| {
        format!(
            "no pool selects {} of the nodes, such as {}; label them, or change a pool's nodeSelector",
            out.len(),
            first.name_any()
        )
    }))
}

/// The host of an HTTPS URL, if a certificate can be for it.
pub(super) fn host_of(url: &str) -> Option<String> {
    let url: http::Uri = url.parse().ok()?;
    let host = url.host()?.trim_matches(['[', ']']);
    (url.scheme_str() == Some("https") && is_name(host)).then(|| host.into())
}
