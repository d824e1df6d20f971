//! Long polls, one to each voting server, by which a client hears of a change as it happens.

use std::{io, sync::Arc, time::Duration};

use futures_util::future::join_all;
use http::Method;
use http_body_util::BodyExt;
use muster_model::{
    Address,
    api::{Directory, DirectoryQuery},
};
use tokio::time::timeout;

use super::Finder;
use crate::{Backoff, Connection, call::Call};

const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));
/// What a server may take beyond the time that it holds a poll.
const SLACK: Duration = Duration::from_secs(5);

/// Watches the servers, and the next set of them when they change, for ever.
pub(super) async fn watch_servers(finder: Arc<Finder>) {
    let mut changes = finder.changes.subscribe();
    loop {
        let connection = finder.directory().connection;
        let replaced = async {
            while finder.directory().connection == connection {
                let _ = changes.changed().await;
            }
        };
        tokio::select! {
            () = replaced => {}
            _ = join_all(connection.addresses().iter().map(|address| watch_server(&finder, address))) => {}
        }
    }
}

async fn watch_server(finder: &Finder, address: &Address) {
    let mut backoff = Backoff::new(PAUSES.0, PAUSES.1);
    loop {
        if let Ok(Ok(mut connection)) =
            timeout(SLACK, Connection::to_server(address, finder.authority())).await
        {
            let mut query = DirectoryQuery::default();
            let patience = Duration::from(Directory::HOLD) + SLACK;
            while let Ok(Ok(directory)) =
                timeout(patience, poll(finder, address, &mut connection, &query)).await
            {
                query.seen = Some(directory.tag());
                finder.learn(address, directory);
                backoff.reset();
            }
        }
        backoff.pause().await;
    }
}

async fn poll(
    finder: &Finder,
    address: &Address,
    connection: &mut Connection,
    query: &DirectoryQuery,
) -> io::Result<Directory> {
    let call = Call::new(Method::GET, "/v1/cluster/directory").query(query);
    let answer = connection.send(call.request(finder.headers())).await?;
    finder.observe(address, answer.headers());
    let body = answer.into_body().collect().await.map_err(io::Error::other)?;
    Ok(serde_json::from_slice(&body.to_bytes())?)
}
