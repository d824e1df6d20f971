//! The one port: TCP, then TLS, then HTTP, or another server's frames.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use muster_model::Address;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
};
use tokio_rustls::{LazyConfigAcceptor, server::TlsStream};

use crate::{
    api::{Api, Origin},
    context::Context,
    keys::PEER_NAME,
    peer,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Connections that the kernel holds for us, as when a fleet of agents turns to a new leader.
const BACKLOG: u32 = 4_096;
/// Descriptors that connections may not take, so that the log can always open its next file.
const SPARE_DESCRIPTORS: u64 = 128;

pub(crate) async fn bind(address: &Address) -> Result<TcpListener> {
    let listen = async {
        let mut found = tokio::net::lookup_host((address.host(), address.port())).await?;
        let place = found.next().ok_or(std::io::ErrorKind::AddrNotAvailable)?;
        let socket = if place.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(place)?;
        socket.listen(BACKLOG)
    };
    listen.await.with_context(|| format!("cannot listen on {address}"))
}

/// Serves connections until it is dropped, which ends them all.
pub(crate) async fn serve(listener: TcpListener, context: Arc<Context>) -> Result<()> {
    let api = Api::new(context.clone());
    let descriptors =
        rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(1 << 20);
    let room =
        Arc::new(Semaphore::new(descriptors.saturating_sub(SPARE_DESCRIPTORS).max(descriptors / 2) as usize));
    let mut connections = tokio::task::JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        let permit = room.clone().acquire_owned().await?;
        let (tcp, from) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(event = "accept_failed", %error, "cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        let (api, context) = (api.clone(), context.clone());
        connections.spawn(async move {
            let _permit = permit;
            let Ok(Ok((stream, is_peer))) =
                tokio::time::timeout(HANDSHAKE_TIMEOUT, shake_hands(tcp, &context)).await
            else {
                return;
            };
            if is_peer {
                return peer::serve(context, stream).await;
            }
            let visit = context.census.visit(from);
            if let Some(sequel) = api.serve_http(stream, Origin::Network(&visit)).await {
                sequel.await;
            }
        });
    }
}

/// Says whether the caller is another server, which it has then proved by its certificate.
async fn shake_hands(tcp: TcpStream, context: &Context) -> std::io::Result<(TlsStream<TcpStream>, bool)> {
    tcp.set_nodelay(true)?;
    let hello = LazyConfigAcceptor::new(Default::default(), tcp).await?;
    let (is_peer, tls) = (hello.client_hello().server_name() == Some(PEER_NAME), context.keyring.tls());
    Ok((hello.into_stream(if is_peer { &tls.from_peers } else { &tls.public }.clone()).await?, is_peer))
}
