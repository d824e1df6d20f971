//! One HTTP connection, to a server or to the local agent.

use std::{
    ffi::OsStr,
    io,
    net::IpAddr,
    os::{
        linux::net::SocketAddrExt,
        unix::{ffi::OsStrExt, net::SocketAddr},
    },
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use muster_model::{Address, Fingerprint};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::UnixStream,
    task::AbortHandle,
};

use crate::tls;

/// A connection that has left HTTP.
pub type Upgraded = TokioIo<hyper::upgrade::Upgraded>;

/// One HTTP connection. Dropping it closes it, even in the middle of an answer.
#[derive(Debug)]
pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    driver: AbortHandle,
    /// This end's address, on a connection to a server.
    pub(crate) local: Option<IpAddr>,
}

impl Connection {
    /// Connects to a server, which must prove itself under `authority` before anything is sent.
    pub async fn to_server(address: &Address, authority: Fingerprint) -> io::Result<Self> {
        let stream = Box::new(tls::connect(address, tls::SERVER_NAME, tls::pinned_to(authority)).await?);
        let local = stream.get_ref().0.local_addr()?.ip();
        Self::over(stream, Some(local)).await
    }

    /// Connects to the agent that runs this process's job.
    pub(crate) async fn to_agent(socket: &OsStr) -> io::Result<Self> {
        Self::over(UnixStream::connect_addr(&agent_address(socket.as_bytes())?.into()).await?, None).await
    }

    async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        local: Option<IpAddr>,
    ) -> io::Result<Self> {
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        Ok(Self { sender, driver: tokio::spawn(driver.with_upgrades()).abort_handle(), local })
    }

    /// Whether the connection can still be used, as far as is known.
    pub fn is_open(&self) -> bool {
        !self.sender.is_closed()
    }

    /// Sends a request, and returns once the head of the answer has come.
    pub async fn send(&mut self, request: Request<Full<Bytes>>) -> io::Result<Response<Incoming>> {
        self.sender.ready().await.map_err(io::Error::other)?;
        self.sender.send_request(request).await.map_err(io::Error::other)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// The address that a value of [`crate::SOCKET_VARIABLE`] stands for.
pub(crate) fn agent_address(socket: &[u8]) -> io::Result<SocketAddr> {
    match socket {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name),
        path => SocketAddr::from_pathname(OsStr::from_bytes(path)),
    }
}
