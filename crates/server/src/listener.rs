//! The one port: TCP, then TLS, then HTTP, or another server's frames.

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use muster_model::Address;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::{LazyConfigAcceptor, server::TlsStream};

use crate::{
    api::{Api, Origin},
    context::Context,
    keys::PEER_NAME,
    peer,
    seats::{Seat, Seats},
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
    let room = descriptors.saturating_sub(SPARE_DESCRIPTORS).max(descriptors / 2);
    let seats = Seats::new(room.try_into().unwrap_or(u32::MAX));
    let mut connections = tokio::task::JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        let seat = seats.next().await;
        let (tcp, from) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(event = "accept_failed", %error, "cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        connections.spawn(attend(tcp, from, seat, api.clone(), context.clone()));
    }
}

async fn attend(tcp: TcpStream, from: SocketAddr, seat: Seat, api: Api, context: Arc<Context>) {
    let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, shake_hands(tcp, &context));
    let Some(Ok(Ok((stream, is_peer)))) = seat.unless_needed(handshake).await else { return };
    if is_peer {
        return peer::serve(context, stream).await;
    }
    let visit = context.census.visit(from);
    let serve = pin!(async {
        if let Some(sequel) = api.serve_http(stream, Origin::Network(&visit, &seat)).await {
            sequel.await;
        }
    });
    seat.unless_needed(serve).await;
}

/// Says whether the caller is another server, which it has then proved by its certificate.
async fn shake_hands(tcp: TcpStream, context: &Context) -> std::io::Result<(TlsStream<TcpStream>, bool)> {
    tcp.set_nodelay(true)?;
    let hello = LazyConfigAcceptor::new(Default::default(), tcp).await?;
    let (is_peer, tls) = (hello.client_hello().server_name() == Some(PEER_NAME), context.keyring.tls());
    Ok((hello.into_stream(if is_peer { &tls.from_peers } else { &tls.public }.clone()).await?, is_peer))
}
