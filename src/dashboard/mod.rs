//! `muster dashboard`: web pages on loopback, which call the API through the local proxy.
//!
//! A request passes the `guard`, and is then for one of the `pages` or one of their `calls`.

mod calls;
mod guard;
mod pages;

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;
use axum::{Router, middleware::from_fn_with_state, routing::get, serve::ListenerExt};
use clap::Args;
use muster_client::Client;
use tokio::net::TcpListener;

use self::guard::Guard;
use crate::{
    exit::{DONE, Outcome},
    process::StopSignals,
    show,
};

#[derive(Args)]
pub struct DashboardArgs {
    /// The loopback address to serve at; port 0 takes any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = loopback)]
    listen: SocketAddr,
}

fn loopback(text: &str) -> Result<SocketAddr, String> {
    let address =
        text.strip_prefix("localhost:").map_or_else(|| text.into(), |port| format!("127.0.0.1:{port}"));
    match address.parse::<SocketAddr>() {
        Ok(address) if address.ip().is_loopback() => Ok(address),
        Ok(_) => Err("the dashboard acts with your rights and has no TLS, so it listens on loopback only; \
                      to see it from another machine, run it there or forward its port with ssh -L"
            .into()),
        Err(_) => Err("write a loopback address and a port, such as 127.0.0.1:7780".into()),
    }
}

impl DashboardArgs {
    /// Serves until it is interrupted.
    pub async fn run(self, client: Client) -> Outcome {
        // A missing cluster or a bad token is better told here than in a browser.
        client.identity().await?;
        let signals = StopSignals::catch()?;
        let listener = TcpListener::bind(self.listen)
            .await
            .with_context(|| format!("cannot listen at {}", self.listen))?;
        let guard = Arc::new(Guard::new(listener.local_addr()?));
        eprintln!("Open this address in a browser. Whoever has it acts as you, until you press Ctrl-C.");
        show::print(format!("{}\n", guard.url()))?;

        // The guard changes the path, so it must come before the routing and not be a layer of it.
        let routes = calls::routes(client).fallback(get(pages::serve));
        let guarded = Router::new().fallback_service(routes).layer(from_fn_with_state(guard, guard::admit));
        // An answer may go out in pieces, and none should wait for the last to be acknowledged.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::select! {
            served = axum::serve(listener, guarded) => served?,
            () = signals.first() => {}
        }
        DONE
    }
}
