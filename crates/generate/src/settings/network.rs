//! What follows from the cluster's networks. The spec counts, and the status only where it is silent.

use std::net::IpAddr;

use ipnet::IpNet;
use millwright_api::ControllerConfigSpec;
use millwright_api::config::{ClusterNetworkEntry, Network};
use millwright_api::kinds::Kind;
use millwright_yaml as yaml;

use super::Fields;
use crate::builder::Base;
use crate::inputs::{INSTALL_CONFIG, entry};
use crate::{Inputs, ObjectName, Problem};

/// By convention the DNS service has this address of the first service network:
/// <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/pkg/operator/render.go#L201>
const DNS_HOST: u8 = 10;

pub(super) fn derive(inputs: &Inputs, spec: &mut ControllerConfigSpec, fields: &mut Fields) {
    let network = inputs.network.as_ref();
    let found = network.map_or(Ok(None), addressing);
    // No kubelet can do without the address, so it outlasts the Network.
    if let Some(Some(found)) = fields.check(found, &[Base::Kubelet]) {
        (spec.cluster_dns_ip, spec.ip_families) = found;
    }
    let plugin = network.map(|network| {
        network
            .spec
            .network_type
            .clone()
            .or_else(|| network.status.as_ref()?.network_type.clone())
    });
    fields.set("networkType", &mut spec.network_type, Ok(plugin), &[]);
    if let Some(status) = network
        .and_then(|network| network.status.as_ref())
        .filter(|_| inputs.templates.is_some())
    {
        let mtu = status
            .other
            .get("migration")
            .and_then(|migration| migration.get("mtu"));
        spec.network = mtu
            .and_then(|mtu| serde_json::from_value(serde_json::json!({"mtuMigration": mtu})).ok());
    }

    let ranges = network
        .and_then(|network| ranges(network).ok())
        .filter(|_| inputs.proxy.as_ref().is_some_and(super::proxy::is_set));
    if !spec.cluster_dns_ip.is_empty() || ranges.is_some() {
        fields.builder.digests.add(
            ObjectName::setting(Kind::Network),
            (&spec.cluster_dns_ip, ranges),
        );
    }
}

/// The address of the DNS service, and the IP families.
fn addressing(network: &Network) -> Result<Option<(String, String)>, Problem> {
    let services = services(network)?;
    let Some(first) = services.first() else {
        return Ok(None);
    };
    let address = match first.network() {
        IpAddr::V4(start) => IpAddr::V4((start.to_bits() | u32::from(DNS_HOST)).into()),
        IpAddr::V6(start) => IpAddr::V6((start.to_bits() | u128::from(DNS_HOST)).into()),
    };
    if first.max_prefix_len() - first.prefix_len() < 4 {
        let message = "is too small to have a tenth address, which is the DNS service's";
        return Err(ObjectName::setting(Kind::Network).problem(
            "spec.serviceNetwork[0]",
            "invalid-cidr",
            message,
        ));
    }
    let is_dual = services
        .iter()
        .any(|range| range.addr().is_ipv4() != address.is_ipv4());
    let families = match (address.is_ipv4(), is_dual) {
        (true, false) => "IPv4",
        (false, false) => "IPv6",
        (true, true) => "DualStack",
        (false, true) => "DualStackIPv6Primary",
    };
    Ok(Some((address.to_string(), families.into())))
}

fn services(network: &Network) -> Result<Vec<IpNet>, Problem> {
    let status = network
        .status
        .as_ref()
        .and_then(|status| status.service_network.as_deref());
    let (part, list) = spec_or_status(network.spec.service_network.as_deref(), status);
    let parse =
        |(index, text): (usize, &String)| cidr(text, format!("{part}.serviceNetwork[{index}]"));
    list.iter().enumerate().map(parse).collect()
}

/// The networks of Services and pods, in order.
pub(super) fn ranges(network: &Network) -> Result<Vec<String>, Problem> {
    let status = network
        .status
        .as_ref()
        .and_then(|status| status.cluster_network.as_deref());
    let (part, list) = spec_or_status(network.spec.cluster_network.as_deref(), status);
    let parse = |(index, entry): (usize, &ClusterNetworkEntry)| {
        cidr(
            entry.cidr.as_deref().unwrap_or_default(),
            format!("{part}.clusterNetwork[{index}].cidr"),
        )
    };
    let mut all = services(network)?;
    all.extend(
        list.iter()
            .enumerate()
            .map(parse)
            .collect::<Result<Vec<_>, _>>()?,
    );
    all.sort();
    Ok(all.iter().map(IpNet::to_string).collect())
}

fn spec_or_status<'a, T>(
    spec: Option<&'a [T]>,
    status: Option<&'a [T]>,
) -> (&'static str, &'a [T]) {
    match spec {
        None | Some([]) => ("status", status.unwrap_or_default()),
        Some(list) => ("spec", list),
    }
}

fn cidr(text: &str, key: String) -> Result<IpNet, Problem> {
    let invalid = |_| {
        ObjectName::setting(Kind::Network).problem(
            key,
            "invalid-cidr",
            "is not a CIDR such as 172.30.0.0/16",
        )
    };
    text.trim()
        .parse()
        .map(|range: IpNet| range.trunc())
        .map_err(invalid)
}

/// The machines' own networks, which only the installer's config records.
pub(super) fn machine_ranges(inputs: &Inputs) -> Vec<String> {
    let text = inputs
        .config_map(INSTALL_CONFIG)
        .and_then(|map| entry(map, "install-config"));
    let documents = text
        .and_then(|text| yaml::read("", text).ok())
        .unwrap_or_default();
    documents
        .iter()
        .filter_map(|document| document.value()["networking"]["machineNetwork"].as_array())
        .flatten()
        .filter_map(|entry| entry["cidr"].as_str()?.parse::<IpNet>().ok())
        // A network of all addresses would switch the proxy off.
        .filter(|range| range.prefix_len() > 0)
        .map(|range| range.trunc().to_string())
        .collect()
}
