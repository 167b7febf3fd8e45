//! How the host and pods reach the API server: the supervisor relays their connections.

use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

use crate::Result;
use crate::error::At;

/// The socket on the host's loopback, which is the supervisor's standard input.
pub(super) fn inherited_listener() -> Result<TcpListener> {
    let adopt = || {
        let listener = std::net::TcpListener::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        listener.local_addr()?;
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener)
    };
    adopt().at("listen on", "standard input")
}

/// Carries connections from the host, or from pods, to the API server.
pub(super) async fn forward(listener: TcpListener, to: impl Fn() -> SocketAddr) {
    loop {
        let Ok((mut outside, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let to = to();
        tokio::spawn(async move {
            let mut inside = TcpStream::connect(to).await?;
            inside.set_nodelay(true)?;
            outside.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut outside, &mut inside).await
        });
    }
}
