//! The one port: TCP, then TLS, then HTTP.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Context as _, Result};
use muster_model::Address;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
};
use tokio_rustls::TlsAcceptor;

use crate::{api::Api, context::Context};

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
    let tls = TlsAcceptor::from(context.certifier.clone().tls_config()?);
    let api = Api::new(context.clone());
    let descriptors =
        rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(1 << 20);
    let room =
        Arc::new(Semaphore::new(descriptors.saturating_sub(SPARE_DESCRIPTORS).max(descriptors / 2) as usize));
    let mut connections = tokio::task::JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        let permit = room.clone().acquire_owned().await?;
        let tcp = match listener.accept().await {
            Ok((tcp, _)) => tcp,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        let (tls, api, context) = (tls.clone(), api.clone(), context.clone());
        connections.spawn(async move {
            let _permit = permit;
            let _ = tcp.set_nodelay(true);
            let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(tcp)).await else {
                return;
            };
            context.clients.fetch_add(1, Ordering::Relaxed);
            let sequel = api.serve_http(stream, None).await;
            context.clients.fetch_sub(1, Ordering::Relaxed);
            if let Some(sequel) = sequel {
                sequel.await;
            }
        });
    }
}
