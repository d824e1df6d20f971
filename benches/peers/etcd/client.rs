//! A native gRPC client of one etcd member. A slow client would flatter Muster.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use http::{Request, header};
use tokio::net::TcpStream;

use super::protobuf::{number_at, put_bytes};

/// Field numbers from etcd's `rpc.proto`.
mod field {
    pub const PUT_KEY: u64 = 1;
    pub const PUT_VALUE: u64 = 2;
    pub const HEADER_MEMBER: &[u64] = &[1, 2];
    pub const HEADER_REVISION: &[u64] = &[1, 3];
    pub const STATUS_LEADER: &[u64] = &[4];
}

/// Before each gRPC message: a byte that says if it is compressed, and four of length.
const PREFIX_BYTES: usize = 5;

/// Clones share one HTTP/2 connection, as in etcd's own client.
#[derive(Clone)]
pub struct Client {
    address: SocketAddr,
    sender: SendRequest<Bytes>,
}

impl Client {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = h2::client::handshake(stream).await?;
        tokio::spawn(connection);
        Ok(Self { address, sender })
    }

    /// Writes a key, and returns the store's revision, which each write raises by one.
    pub async fn put(&self, key: &str, value: &[u8]) -> Result<u64> {
        let mut request = Vec::new();
        put_bytes(&mut request, field::PUT_KEY, key.as_bytes());
        put_bytes(&mut request, field::PUT_VALUE, value);
        let answer = self.call("KV/Put", &request).await?;
        number_at(&answer, field::HEADER_REVISION).context("etcd's answer has no revision")
    }

    pub async fn is_leader(&self) -> Result<bool> {
        let answer = self.call("Maintenance/Status", &[]).await?;
        let member = number_at(&answer, field::HEADER_MEMBER).context("etcd's answer names no member")?;
        Ok(number_at(&answer, field::STATUS_LEADER) == Some(member))
    }

    async fn call(&self, method: &str, message: &[u8]) -> Result<Vec<u8>> {
        let head = Request::post(format!("http://{}/etcdserverpb.{method}", self.address))
            .header(header::CONTENT_TYPE, "application/grpc")
            .header(header::TE, "trailers")
            .body(())?;
        let (response, mut request) = self.sender.clone().ready().await?.send_request(head, false)?;
        request
            .send_data([&[0][..], &(message.len() as u32).to_be_bytes(), message].concat().into(), true)?;

        let (head, mut body) = response.await?.into_parts();
        let mut answer = Vec::new();
        while let Some(chunk) = body.data().await.transpose()? {
            body.flow_control().release_capacity(chunk.len())?;
            answer.extend(chunk);
        }
        // A refusal may come as headers alone.
        let trailers = body.trailers().await?.unwrap_or(head.headers);
        let succeeded = trailers.get("grpc-status").is_some_and(|status| status == "0");
        ensure!(succeeded, "etcd refused {method}: {:?}", trailers.get("grpc-message"));
        Ok(answer.get(PREFIX_BYTES..).context("etcd's answer is empty")?.into())
    }
}
