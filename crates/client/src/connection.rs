//! One HTTP connection, to a server or to the local agent.

use std::{ffi::OsStr, io, os::unix::ffi::OsStrExt, path::Path};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use muster_model::{Address, Fingerprint};
use rustls::{CertificateError, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
};

use crate::{Error, tls};

/// A connection that has left HTTP.
pub type Upgraded = TokioIo<hyper::upgrade::Upgraded>;

/// Why one try at a request came to nothing.
#[derive(Debug)]
pub(crate) enum Miss {
    /// Another try may do better.
    Passing(String),
    /// It will not.
    Lasting(Error),
}

#[derive(Debug)]
pub(crate) struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    peer: String,
}

impl Connection {
    /// Connects to a server, which must prove itself under `authority` before anything is sent.
    pub async fn to_server(address: &Address, authority: Fingerprint) -> Result<Self, Miss> {
        let secure = async {
            let tcp = match address {
                Address::Ip(socket) => TcpStream::connect(socket).await?,
                Address::Name(name, port) => TcpStream::connect((name.as_str(), *port)).await?,
            };
            tcp.set_nodelay(true)?;
            let name = ServerName::try_from(tls::SERVER_NAME).expect("a valid name");
            tokio_rustls::TlsConnector::from(tls::pinned_to(authority)).connect(name, tcp).await
        };
        Self::over(secure.await.map_err(|error| explain(address, &error))?, address.to_string()).await
    }

    /// Connects to the agent that runs this process's job.
    pub async fn to_agent(socket: &OsStr) -> Result<Self, Miss> {
        let peer = "the node's agent".to_string();
        // A leading NUL is how Linux spells an abstract socket.
        let path = match socket.as_bytes() {
            [b'@', name @ ..] => [b"\0", name].concat(),
            path => path.into(),
        };
        let stream = UnixStream::connect(Path::new(OsStr::from_bytes(&path))).await;
        Self::over(stream.map_err(|error| Miss::Passing(format!("{peer}: {error}")))?, peer).await
    }

    async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: String,
    ) -> Result<Self, Miss> {
        let (sender, driver) = http1::handshake(TokioIo::new(stream))
            .await
            .map_err(|error| Miss::Passing(format!("{peer}: {error}")))?;
        tokio::spawn(driver.with_upgrades());
        Ok(Self { sender, peer })
    }

    /// Whether the connection can still be used, as far as is known.
    pub fn is_open(&self) -> bool {
        !self.sender.is_closed()
    }

    /// Sends a request and reads the whole answer.
    pub async fn exchange(&mut self, request: Request<Full<Bytes>>) -> Result<Response<Bytes>, Miss> {
        let answer = async {
            self.sender.ready().await?;
            let (head, body) = self.sender.send_request(request).await?.into_parts();
            let switching = head.status == StatusCode::SWITCHING_PROTOCOLS;
            let body = if switching { Bytes::new() } else { body.collect().await?.to_bytes() };
            Ok(Response::from_parts(head, body))
        };
        answer.await.map_err(|error: hyper::Error| Miss::Passing(format!("{}: {error}", self.peer)))
    }
}

fn explain(address: &Address, error: &io::Error) -> Miss {
    let Some(rustls::Error::InvalidCertificate(fault)) =
        error.get_ref().and_then(|inner| inner.downcast_ref())
    else {
        return Miss::Passing(format!("{address}: {error}"));
    };
    Miss::Lasting(Error::Untrusted(match fault {
        CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. } => {
            format!("the certificate of {address} is not valid now; is this machine's clock right? ({fault})")
        }
        _ => format!(
            "the server at {address} is not of the cluster that this credential is for: it does not match the \
             fingerprint of the certificate authority, so nothing was sent to it"
        ),
    }))
}
