//! The load balancer in front of a kubeadm cluster's control plane nodes.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures::future::join_all;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::container::{self, FIRST_SLOT};
use super::relay::forward;
use crate::error::At;
use crate::folder::Record;
use crate::{Error, Result};

const API_PORT: u16 = 6443;
const PERIOD: Duration = Duration::from_secs(1);

/// Sends each new connection for the API server or the config server to a node that is ready.
pub(super) async fn start(record: &Record, control_planes: u8) -> Result<()> {
    let slots = FIRST_SLOT..FIRST_SLOT + control_planes;
    let nodes = Vec::from_iter(slots.map(|slot| container::address(record, slot)));
    let (choose, chosen) = watch::channel(container::address(record, FIRST_SLOT));
    let config = record.config_server();
    for (front, port) in [(record.api_server(), API_PORT), (config, config.port())] {
        let listener = TcpListener::bind(front).await;
        let chosen = chosen.clone();
        let backend = move || SocketAddr::from((*chosen.borrow(), port));
        tokio::spawn(forward(
            listener.at("listen on", front.to_string())?,
            backend,
        ));
    }
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .timeout(2 * PERIOD)
        .build()
        .map_err(|error| Error::Refused(error.to_string()))?;
    tokio::spawn(async move {
        loop {
            let answers = join_all(nodes.iter().map(|node| if_ready(&client, *node))).await;
            let ready = Vec::from_iter(answers.into_iter().flatten());
            let current = *choose.borrow();
            if let Some(first) = ready.first().filter(|_| !ready.contains(&current)) {
                choose.send_replace(*first);
            }
            tokio::time::sleep(PERIOD).await;
        }
    });
    Ok(())
}

async fn if_ready(client: &reqwest::Client, node: Ipv4Addr) -> Option<Ipv4Addr> {
    let reply = client.get(format!("https://{node}:{API_PORT}/readyz"));
    let reply = reply.send().await.ok()?;
    reply.status().is_success().then_some(node)
}
