//! Whether the machine has a route to an address. Connecting a UDP socket asks the kernel, and
//! sends nothing. A link that goes down takes its routes with it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

use crate::Options;

/// An address for documentation ([RFC 5737](https://www.rfc-editor.org/rfc/rfc5737)), to which only
/// a default route leads.
pub(crate) const ELSEWHERE: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
const ANY_PORT: u16 = 9;

/// A socket that cannot be opened says nothing of the routes.
pub(crate) fn is_missing(address: IpAddr) -> bool {
    let any: IpAddr = match address {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    UdpSocket::bind((any, 0)).is_ok_and(|socket| socket.connect((address, ANY_PORT)).is_err())
}

/// The API server's address and [`ELSEWHERE`], as far as there is a route to them.
pub(crate) async fn present(options: &Options) -> Vec<IpAddr> {
    let host = options.connection.host().await.unwrap_or_default();
    let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), ANY_PORT)).await;
    let mut addresses = found.into_iter().flatten().map(|address| address.ip());
    let api_server = addresses.find(|address| !is_missing(*address));
    let default = Some(ELSEWHERE).filter(|address| !is_missing(*address));
    api_server.into_iter().chain(default).collect()
}
