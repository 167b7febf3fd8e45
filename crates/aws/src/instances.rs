//! Finding instances, and describing them in the lifecycle's words. A name never finds one.

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{self, InstanceLifecycleType, InstanceStateName, NetworkInterfaceStatus};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeAddress;
use millwright_control::provider::{CLUSTER_TAG, Error, Instance, Query, Reason, State};

use crate::failure::During;
use crate::lookups::{Lookups, only, to_ec2};
use crate::session::Session;
use crate::spec::Filter;

/// EC2's limits for one call.
const MOST_FILTER_VALUES: usize = 200;
const PAGE_SIZE: i32 = 1000;

pub(crate) async fn find(session: &Session, query: &Query) -> Result<Vec<Instance>, Error> {
    let filters = match query {
        Query::Cluster(uid) => vec![only(&format!("tag:{CLUSTER_TAG}"), uid)],
        // As a parameter, one unknown ID would fail the call for all.
        Query::Ids(ids) => ids
            .chunks(MOST_FILTER_VALUES)
            .map(|ids| Filter {
                name: "instance-id".into(),
                values: ids.to_vec(),
            })
            .collect(),
    };
    let mut found = Vec::new();
    for filter in filters {
        for it in describe(&session.ec2, &[filter]).await? {
            found.push(convert(&it, &domains_of(&session.lookups, &it).await?)?);
        }
    }
    // To a filter, `*` and `?` are wildcards.
    found.retain(|it| match query {
        Query::Cluster(uid) => it.tags.get(CLUSTER_TAG) == Some(uid),
        Query::Ids(ids) => ids.contains(&it.id),
    });
    // Pages can overlap while instances come and go.
    found.sort_by(|a, b| a.id.cmp(&b.id));
    found.dedup_by(|a, b| a.id == b.id);
    Ok(found)
}

/// Whether an instance that has not ended has this private address in this VPC.
pub(crate) async fn address_is_taken(
    ec2: &Client,
    vpc: &str,
    address: &str,
) -> Result<bool, Error> {
    let holders = describe(
        ec2,
        &[only("vpc-id", vpc), only("private-ip-address", address)],
    )
    .await?;
    Ok(holders.iter().any(|it| !has_ended(state_of(it))))
}

pub(crate) fn has_ended(state: State) -> bool {
    matches!(state, State::ShuttingDown | State::Terminated)
}

async fn describe(ec2: &Client, filters: &[Filter]) -> Result<Vec<types::Instance>, Error> {
    let request = ec2
        .describe_instances()
        .set_filters(to_ec2(filters))
        .max_results(PAGE_SIZE);
    let all = request.into_paginator().items().send().try_collect().await;
    let reservations = all.during("DescribeInstances")?;
    Ok(reservations
        .into_iter()
        .flat_map(|it| it.instances)
        .flatten()
        .collect())
}

pub(crate) async fn domains_of(
    lookups: &Lookups,
    instance: &types::Instance,
) -> Result<Vec<String>, Error> {
    match instance.vpc_id() {
        Some(vpc) if state_of(instance) != State::Terminated => lookups.domains(vpc).await,
        _ => Ok(Vec::new()),
    }
}

pub(crate) fn convert(it: &types::Instance, domains: &[String]) -> Result<Instance, Error> {
    let launched = it
        .launch_time()
        .and_then(|it| Timestamp::from_second(it.secs()).ok());
    // The sweep counts an instance's age, so a missing time must not become an old one.
    let (Some(id), Some(launched)) = (it.instance_id(), launched) else {
        let what = "EC2 described an instance without its ID or its launch time";
        return Err(Error::Passing(Reason::NoAnswer, what.into()));
    };
    let zone = it
        .placement()
        .and_then(|it| it.availability_zone())
        .unwrap_or_default();
    let tag = |it: &types::Tag| Some((it.key.clone()?, it.value.clone().unwrap_or_default()));
    Ok(Instance {
        id: id.into(),
        provider_id: format!("aws:///{zone}/{id}"),
        state: state_of(it),
        token: it.client_token().unwrap_or_default().into(),
        tags: it.tags().iter().filter_map(tag).collect(),
        launched,
        instance_type: it.instance_type().map_or("", |it| it.as_str()).into(),
        zone: zone.into(),
        interruptible: it.instance_lifecycle() == Some(&InstanceLifecycleType::Spot),
        addresses: addresses(it, domains),
    })
}

fn state_of(instance: &types::Instance) -> State {
    match instance.state().and_then(|it| it.name()) {
        Some(InstanceStateName::Running) => State::Running,
        Some(InstanceStateName::Stopping) => State::Stopping,
        Some(InstanceStateName::Stopped) => State::Stopped,
        Some(InstanceStateName::ShuttingDown) => State::ShuttingDown,
        Some(InstanceStateName::Terminated) => State::Terminated,
        // A state that we do not know says neither that it runs nor that it is gone.
        _ => State::Pending,
    }
}

/// In OpenShift's order, with the first interface and its primary address first.
fn addresses(instance: &types::Instance, domains: &[String]) -> Vec<NodeAddress> {
    let mut list = Vec::new();
    let mut add = |type_: &str, address: Option<&str>| {
        let new = NodeAddress {
            type_: type_.into(),
            address: address.unwrap_or_default().into(),
        };
        if !new.address.is_empty() && !list.contains(&new) {
            list.push(new);
        }
    };
    let mut interfaces: Vec<_> = instance.network_interfaces().iter().collect();
    interfaces.retain(|it| it.status() == Some(&NetworkInterfaceStatus::InUse));
    interfaces.sort_by_key(|it| {
        (
            it.attachment().and_then(|it| it.device_index()),
            it.network_interface_id(),
        )
    });
    for interface in interfaces {
        let mut v6: Vec<_> = interface
            .ipv6_addresses()
            .iter()
            .map(|it| it.ipv6_address())
            .collect();
        let mut v4: Vec<_> = interface
            .private_ip_addresses()
            .iter()
            .map(|it| it.private_ip_address())
            .collect();
        v6.sort();
        v4.sort();
        for address in [v6, vec![interface.private_ip_address()], v4].concat() {
            add("InternalIP", address);
        }
    }
    add("InternalIP", instance.private_ip_address());
    add("ExternalIP", instance.public_ip_address());
    add("InternalDNS", instance.private_dns_name());
    add("Hostname", instance.private_dns_name());
    let host = instance
        .private_dns_name()
        .and_then(|it| it.split('.').next());
    if let Some(host) = host.filter(|it| !it.is_empty()) {
        for domain in domains {
            add("InternalDNS", Some(&format!("{host}.{domain}")));
        }
    }
    add("ExternalDNS", instance.public_dns_name());
    list
}

#[cfg(test)]
mod tests {
    use types::{
        InstanceIpv6Address, InstanceNetworkInterface, InstanceNetworkInterfaceAttachment,
        InstancePrivateIpAddress,
    };

    use super::*;

    fn interface(
        index: i32,
        status: &str,
        primary: &str,
        all: &[&str],
    ) -> InstanceNetworkInterface {
        let private = |it: &&str| {
            InstancePrivateIpAddress::builder()
                .private_ip_address(*it)
                .build()
        };
        InstanceNetworkInterface::builder()
            .attachment(
                InstanceNetworkInterfaceAttachment::builder()
                    .device_index(index)
                    .build(),
            )
            .status(status.into())
            .private_ip_address(primary)
            .set_private_ip_addresses(Some(all.iter().map(private).collect()))
            .ipv6_addresses(
                InstanceIpv6Address::builder()
                    .ipv6_address(format!("fd00::{index}"))
                    .build(),
            )
            .build()
    }

    #[test]
    fn addresses_keep_their_order_however_ec2_lists_them() {
        let instance = types::Instance::builder()
            .network_interfaces(interface(2, "detaching", "10.0.2.1", &["10.0.2.1"]))
            .network_interfaces(interface(1, "in-use", "10.0.1.1", &["10.0.1.1"]))
            .network_interfaces(interface(
                0,
                "in-use",
                "10.0.0.9",
                &["10.0.0.3", "10.0.0.9", "10.0.0.2"],
            ))
            .private_ip_address("10.0.0.9")
            .public_ip_address("192.0.2.1")
            .private_dns_name("ip-9.ec2.internal")
            .public_dns_name("")
            .build();
        let found = addresses(&instance, &["ec2.internal".into(), "corp.example".into()]);
        let found: Vec<_> = found
            .iter()
            .map(|it| format!("{} {}", it.type_, it.address))
            .collect();
        let expected = [
            "InternalIP fd00::0",
            "InternalIP 10.0.0.9",
            "InternalIP 10.0.0.2",
            "InternalIP 10.0.0.3",
            "InternalIP fd00::1",
            "InternalIP 10.0.1.1",
            "ExternalIP 192.0.2.1",
            "InternalDNS ip-9.ec2.internal",
            "Hostname ip-9.ec2.internal",
            "InternalDNS ip-9.corp.example",
        ];
        assert_eq!(found, expected);
    }
}
