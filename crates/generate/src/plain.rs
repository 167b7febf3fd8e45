//! The pull secret, the proxy and the trusted CAs of a cluster with no base configs, and what
//! kubeadm has published of its cluster.

use std::collections::BTreeSet;

use millwright_api::MachineConfigPool;
use millwright_api::kinds::Kind;
use millwright_render::node_settings::{PROXY, PULL_SECRET, TRUST_BUNDLE};
use serde_json::Value;
use url::{Host, Url};

use crate::builder::Builder;
use crate::inputs::{CLUSTER_INFO, KUBEADM_CONFIG, entry};
use crate::pools::config_name;
use crate::settings::{proxy, trust};
use crate::{Inputs, Location, ObjectName, base, pull_secret};

/// Adds a config for each role, if any of the three is set.
pub(crate) fn add(inputs: &Inputs, builder: &mut Builder) {
    let secret = inputs.pull_secret.as_ref().map(pull_secret::canonical);
    let proxy = inputs.proxy.as_ref().filter(|proxy| proxy::is_set(proxy));
    let proxy = proxy.map(|proxy| proxy::effective(proxy, &own_addresses(inputs)));
    let proxy = proxy.map(|proxy| proxy.map(|proxy| proxy::environment(&proxy)));
    let bundle = trust::additional(inputs).map(Option::flatten).transpose();
    let bundle = bundle.map(|pem| pem.map(|pem| String::from_utf8_lossy(&pem.0).into_owned()));
    let files = [
        (PULL_SECRET, pull_secret::name().to_string(), secret),
        (PROXY, ObjectName::setting(Kind::Proxy).to_string(), proxy),
        (TRUST_BUNDLE, base::TRUST_BUNDLE.into(), bundle),
    ];
    for (path, input, text) in files {
        let Some(text) = text else { continue };
        let text = builder.check(text);
        text.iter()
            .for_each(|text| builder.digests.add(&input, text));
        for role in MachineConfigPool::BUILT_IN {
            let name = config_name(role, "settings");
            let owner = ObjectName::new(Kind::MachineConfigPool, role);
            match &text {
                Some(text) => drop(builder.config(&name, role, owner).file(path, text, 0o600)),
                None => builder.keep(name),
            }
        }
    }
}

fn yaml(inputs: &Inputs, at: Location, key: &str) -> Option<Value> {
    let documents = millwright_yaml::read("", entry(inputs.config_map(at)?, key)?).ok()?;
    Some(documents.first()?.value().clone())
}

/// The API server's host, if kubeadm has made the cluster.
pub(crate) fn kubeadm_host(inputs: &Inputs) -> Option<Host> {
    inputs.config_map(KUBEADM_CONFIG)?;
    let info = yaml(inputs, CLUSTER_INFO, "kubeconfig")?;
    let url = Url::parse(info["clusters"][0]["cluster"]["server"].as_str()?).ok()?;
    Some(url.host()?.to_owned())
}

/// A network plugin inherits the runtime's environment, and asks the API server by its Service.
fn own_addresses(inputs: &Inputs) -> BTreeSet<String> {
    let mut own = proxy::local_addresses();
    own.extend(kubeadm_host(inputs).map(|host| host.to_string().replace(['[', ']'], "")));
    let config = yaml(inputs, KUBEADM_CONFIG, "ClusterConfiguration").unwrap_or_default();
    let lists = ["serviceSubnet", "podSubnet"].map(|field| config["networking"][field].as_str());
    let networks = lists.into_iter().flatten().flat_map(|list| list.split(','));
    let networks = networks.filter_map(|network| network.trim().parse::<ipnet::IpNet>().ok());
    own.extend(networks.map(|network| network.to_string()));
    own
}
