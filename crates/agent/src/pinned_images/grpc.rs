//! Unary gRPC calls over a Unix socket: <https://github.com/grpc/grpc/blob/master/doc/PROTOCOL-HTTP2.md>.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use h2::client::SendRequest;
use prost::Message;
use tokio::net::UnixStream;

const MAX_REPLY: usize = 16 << 20;
/// A byte that says whether the message is compressed, and four for its length.
const HEADER: usize = 5;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("cannot reach the container runtime at {0}: {1}")]
    Connect(String, std::io::Error),
    #[error("the connection to the container runtime failed: {0}")]
    Http(#[from] h2::Error),
    #[error("the container runtime's answer makes no sense")]
    Malformed,
    #[error("the container runtime gave no answer in {0:?}")]
    Timeout(Duration),
    #[error("{0}")]
    Refused(String),
}

pub(super) struct Channel(SendRequest<Bytes>);

impl Channel {
    pub(super) async fn open(socket: &Path) -> Result<Self, Error> {
        let stream = UnixStream::connect(socket)
            .await
            .map_err(|error| Error::Connect(socket.display().to_string(), error))?;
        let (sender, connection) = h2::client::handshake(stream).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// To drop the call is to cancel it.
    pub(super) async fn call<R: Message + Default>(
        &self,
        method: &str,
        request: impl Message,
        limit: Duration,
    ) -> Result<R, Error> {
        let reply =
            tokio::time::timeout(limit, self.exchange(method, request.encode_to_vec())).await;
        let reply = reply.map_err(|_| Error::Timeout(limit))??;
        R::decode(reply.get(HEADER..).unwrap_or_default()).map_err(|_| Error::Malformed)
    }

    async fn exchange(&self, method: &str, message: Vec<u8>) -> Result<Vec<u8>, Error> {
        let request = http::Request::post(format!("http://localhost/{method}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("containerd-namespace", "k8s.io")
            .body(())
            .map_err(|_| Error::Malformed)?;
        let (reply, mut stream) = self.0.clone().ready().await?.send_request(request, false)?;
        stream.send_data(
            [&[0][..], &(message.len() as u32).to_be_bytes(), &message]
                .concat()
                .into(),
            true,
        )?;
        let (head, mut body) = reply.await?.into_parts();
        let mut bytes = Vec::new();
        while let Some(chunk) = body.data().await.transpose()? {
            body.flow_control().release_capacity(chunk.len())?;
            bytes.extend(chunk);
            (bytes.len() <= MAX_REPLY)
                .then_some(())
                .ok_or(Error::Malformed)?;
        }
        let trailers = body.trailers().await?.unwrap_or(head.headers);
        match (
            trailers
                .get("grpc-status")
                .is_some_and(|status| status == "0"),
            trailers.get("grpc-message"),
        ) {
            (true, _) => Ok(bytes),
            (false, Some(message)) => Err(Error::Refused(
                percent_encoding::percent_decode(message.as_bytes())
                    .decode_utf8_lossy()
                    .into(),
            )),
            (false, None) => Err(Error::Malformed),
        }
    }
}
