//! A machine's address and host name are reserved in its network's DHCP server, so both are known
//! before it boots.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::{Ipv4AddrRange, Ipv4Net};
use millwright_libvirt_spec::Spec;
use millwright_provider::{Error, FieldError, Reason};

use crate::virsh::Virsh;
use crate::xml::{self, escape};

const NETWORKS: &str = "net-list --all --name";

/// The IPv4 part of a network that has DHCP.
struct Dhcp {
    /// Its address is the host's own.
    subnet: Ipv4Net,
    ranges: Vec<(Ipv4Addr, Ipv4Addr)>,
    /// With the MAC address that each is for, if any.
    reserved: BTreeMap<Ipv4Addr, String>,
}

impl Dhcp {
    /// `command` dumps the network.
    async fn read(virsh: &Virsh, command: &str, network: &str) -> Result<Option<Self>, Error> {
        Self::parse(&virsh.run(command, &[("network", network)]).await?)
    }

    fn parse(definition: &str) -> Result<Option<Self>, Error> {
        let document = xml::parse(definition)?;
        let address = |element: roxmltree::Node, name: &str| {
            element.attribute(name)?.parse::<Ipv4Addr>().ok()
        };
        Ok(xml::all(document.root_element(), "ip")
            .into_iter()
            .find_map(|ip| {
                let (own, dhcp) = (address(ip, "address")?, *xml::all(ip, "dhcp").first()?);
                let subnet = match address(ip, "netmask") {
                    Some(mask) => Ipv4Net::with_netmask(own, mask),
                    None => Ipv4Net::new(own, ip.attribute("prefix").unwrap_or("24").parse().ok()?),
                };
                let ranges = xml::all(dhcp, "range").into_iter();
                let hosts = xml::all(dhcp, "host").into_iter();
                Some(Self {
                    subnet: subnet.ok()?,
                    ranges: ranges
                        .filter_map(|range| address(range, "start").zip(address(range, "end")))
                        .collect(),
                    reserved: hosts
                        .filter_map(|host| {
                            Some((
                                address(host, "ip")?,
                                host.attribute("mac").unwrap_or_default().to_lowercase(),
                            ))
                        })
                        .collect(),
                })
            }))
    }

    fn address_of(&self, mac: &str) -> Option<Ipv4Addr> {
        let mut all = self.reserved.iter();
        all.find(|entry| entry.1 == mac).map(|entry| *entry.0)
    }

    /// The highest that is free, since people give out the low ones by hand.
    fn free(&self, within: Option<Ipv4Net>, leased: &BTreeSet<Ipv4Addr>) -> Option<Ipv4Addr> {
        let ends = |net: Ipv4Net| (net.network(), net.broadcast());
        let (first, last) = ends(self.subnet);
        let ranges = match within {
            Some(within) => vec![ends(within)],
            None if self.ranges.is_empty() => vec![(first, last)],
            None => self.ranges.clone(),
        };
        let mut addresses = ranges
            .into_iter()
            .flat_map(|(start, end)| Ipv4AddrRange::new(start.max(first), end.min(last)).rev());
        addresses.find(|address| {
            ![first, last, self.subnet.addr()].contains(address)
                && !self.reserved.contains_key(address)
                && !leased.contains(address)
        })
    }
}

/// The networks that one call has read.
#[derive(Default)]
pub(crate) struct Networks(BTreeMap<String, Option<Dhcp>>);

impl Networks {
    pub(crate) async fn address_of(
        &mut self,
        virsh: &Virsh,
        network: &str,
        mac: &str,
    ) -> Result<Option<Ipv4Addr>, Error> {
        if !self.0.contains_key(network) && virsh.lists(NETWORKS, network).await? {
            self.0.insert(
                network.into(),
                Dhcp::read(virsh, "net-dumpxml", network).await?,
            );
        }
        let dhcp = self.0.get(network).and_then(Option::as_ref);
        Ok(dhcp.and_then(|dhcp| dhcp.address_of(mac)))
    }
}

/// Picks an address, and reserves nothing.
pub(crate) async fn free_address(virsh: &Virsh, spec: &Spec) -> Result<Ipv4Addr, Error> {
    let network = &*spec.network;
    let bad = |why| {
        FieldError::invalid(
            "networkInterfaceName",
            format!("the network {network} {why}"),
        )
    };
    if !virsh.lists(NETWORKS, network).await? {
        return Err(bad("does not exist").into());
    }
    let dhcp = Dhcp::read(virsh, "net-dumpxml", network).await?;
    let dhcp = dhcp.ok_or_else(|| bad("has no DHCP server for IPv4"))?;
    let subnet = dhcp.subnet.trunc();
    if spec
        .addresses
        .is_some_and(|within| !subnet.contains(&within) && !within.contains(&subnet))
    {
        let message = format!("is outside the network {network}, which is {subnet}");
        return Err(FieldError::invalid("networkInterfaceAddress", message).into());
    }
    // The DHCP server does not hand over a reserved address while another machine's lease on it lasts.
    let leases = virsh
        .run("net-dhcp-leases", &[("network", network)])
        .await?;
    let leased = leases
        .split_whitespace()
        .filter_map(|word| Some(word.parse::<Ipv4Net>().ok()?.addr()));
    dhcp.free(spec.addresses, &leased.collect()).ok_or_else(|| {
        Error::Transient(
            Reason::Capacity,
            format!("the network {network} has no address to spare"),
        )
    })
}

/// The forms that a network has: for each, the command that dumps it and the switch that changes it.
async fn forms(virsh: &Virsh, network: &str) -> Result<Vec<(&'static str, &'static str)>, Error> {
    let mut forms = Vec::new();
    for (list, dump, switch) in [
        (
            "net-list --all --persistent --name",
            "net-dumpxml --inactive",
            "--config",
        ),
        ("net-list --name", "net-dumpxml", "--live"),
    ] {
        if virsh.lists(list, network).await? {
            forms.push((dump, switch));
        }
    }
    Ok(forms)
}

async fn update(
    virsh: &Virsh,
    network: &str,
    switch: &str,
    command: &str,
    host: &str,
) -> Result<(), Error> {
    let options = [
        ("network", network),
        ("command", command),
        ("section", "ip-dhcp-host"),
        ("xml", host),
    ];
    virsh
        .run(&format!("net-update {switch}"), &options)
        .await
        .map(drop)
}

pub(crate) async fn reserve(
    virsh: &Virsh,
    network: &str,
    mac: &str,
    name: &str,
    address: Ipv4Addr,
) -> Result<(), Error> {
    let host = format!("<host mac='{mac}' name='{}' ip='{address}'/>", escape(name));
    for (_, switch) in forms(virsh, network).await? {
        update(virsh, network, switch, "add-last", &host).await?;
    }
    Ok(())
}

pub(crate) async fn unreserve(virsh: &Virsh, network: &str, mac: &str) -> Result<(), Error> {
    for (dump, switch) in forms(virsh, network).await? {
        let dhcp = Dhcp::read(virsh, dump, network).await?;
        if dhcp.is_some_and(|dhcp| dhcp.address_of(mac).is_some()) {
            update(
                virsh,
                network,
                switch,
                "delete",
                &format!("<host mac='{}'/>", escape(mac)),
            )
            .await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_address_that_nobody_has_is_picked() {
        let range = "<range start='10.0.0.2' end='10.0.0.9'/>";
        let leased = [Ipv4Addr::new(10, 0, 0, 8)].into();
        for (range, within, expected) in [
            (range, "", Some(7)),
            ("", "", Some(254)),
            (range, "10.0.0.0/8", Some(254)),
            (range, "10.0.0.64/26", Some(127)),
            (range, "10.0.0.8/31", None),
            (range, "10.0.0.0/31", None),
        ] {
            let definition = format!(
                "<network><ip family='ipv6' address='fd00::1' prefix='64'><dhcp/></ip>\
                 <ip address='10.0.0.1' netmask='255.255.255.0'><dhcp>{range}<host name='a' ip='10.0.0.9'/></dhcp></ip></network>"
            );
            let dhcp = Dhcp::parse(&definition).unwrap().unwrap();
            let picked = dhcp.free(within.parse().ok(), &leased);
            assert_eq!(
                picked,
                expected.map(|last| Ipv4Addr::new(10, 0, 0, last)),
                "{range} {within}"
            );
        }
    }
}
