//! A connection to one other server, made when it is first needed and again after any failure.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use muster_client::{frames, tls};
use muster_model::{Address, VERSION, wire::PROTOCOL};
use parking_lot::Mutex;
use tokio::{
    io::{ReadHalf, WriteHalf},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::client::TlsStream;

use super::{Request, Response, messages::FRAME_BYTES};
use crate::keys::{Keyring, PEER_NAME};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// Makes channels with this server's keys.
#[derive(Clone)]
pub(crate) struct Dialer {
    keyring: Arc<Keyring>,
    /// Where voters last said that they are. One that has moved may be needed for the very majority
    /// that records its move.
    whereabouts: Arc<Mutex<BTreeMap<u64, Address>>>,
}

pub(crate) struct Channel {
    dialer: Dialer,
    /// The server meant, unless any that is at the address will do.
    id: Option<u64>,
    address: Address,
    idle: Option<Line>,
}

/// An open connection.
pub(super) struct Line {
    reader: frames::Reader<ReadHalf<TlsStream<TcpStream>>, Response>,
    pub writer: frames::Writer<WriteHalf<TlsStream<TcpStream>>, Request>,
}

impl Dialer {
    pub fn new(keyring: Arc<Keyring>) -> Self {
        Self { keyring, whereabouts: Arc::default() }
    }

    pub fn redirect(&self, id: u64, address: Address) {
        self.whereabouts.lock().insert(id, address);
    }

    pub fn channel(&self, id: Option<u64>, address: Address) -> Channel {
        Channel { dialer: self.clone(), id, address, idle: None }
    }
}

/// Gives `work` up after `patience`.
pub(super) async fn within<T>(
    patience: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    timeout(patience, work).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
}

impl Line {
    pub async fn call(&mut self, request: &Request) -> io::Result<Response> {
        self.writer.send(request).await?;
        match self.reader.next().await? {
            Response::Refused(why) => Err(io::Error::other(why)),
            response => Ok(response),
        }
    }
}

impl Channel {
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Safe to cancel: a connection is kept only between whole exchanges.
    pub async fn call(&mut self, request: &Request, patience: Duration) -> io::Result<Response> {
        let (line, response) = within(patience, async {
            let mut line = self.open().await?;
            let response = line.call(request).await?;
            Ok((line, response))
        })
        .await?;
        self.idle = Some(line);
        Ok(response)
    }

    pub(super) async fn open(&mut self) -> io::Result<Line> {
        if let Some(line) = self.idle.take() {
            return Ok(line);
        }
        let moved = self.id.and_then(|id| self.dialer.whereabouts.lock().get(&id).cloned());
        within(CONNECT_TIMEOUT, async {
            let stream = tls::connect(
                moved.as_ref().unwrap_or(&self.address),
                PEER_NAME,
                self.dialer.keyring.tls().to_peers.clone(),
            )
            .await?;
            let (from_peer, to_peer) = tokio::io::split(stream);
            let mut line = Line {
                reader: frames::reader(from_peer).with_limit(FRAME_BYTES),
                writer: frames::writer(to_peer),
            };
            line.call(&Request::Greet { protocol: PROTOCOL, version: VERSION.into(), to: self.id }).await?;
            Ok(line)
        })
        .await
    }
}
