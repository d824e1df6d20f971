//! One HTTP connection, to a server or to the local agent.

use std::{ffi::OsStr, io, os::unix::ffi::OsStrExt, path::Path};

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
}

impl Connection {
    /// Connects to a server, which must prove itself under `authority` before anything is sent.
    pub async fn to_server(address: &Address, authority: Fingerprint) -> io::Result<Self> {
        Self::over(Box::new(tls::connect(address, tls::SERVER_NAME, tls::pinned_to(authority)).await?)).await
    }

    /// Connects to the agent that runs this process's job.
    pub(crate) async fn to_agent(socket: &OsStr) -> io::Result<Self> {
        // A leading NUL is how Linux spells an abstract socket.
        let path = match socket.as_bytes() {
            [b'@', name @ ..] => [b"\0", name].concat(),
            path => path.into(),
        };
        Self::over(UnixStream::connect(Path::new(OsStr::from_bytes(&path))).await?).await
    }

    async fn over(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> io::Result<Self> {
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        Ok(Self { sender, driver: tokio::spawn(driver.with_upgrades()).abort_handle() })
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
