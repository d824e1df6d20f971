//! Long polls, to the voting servers, by which a client hears of a change as it happens.

use std::{io, sync::Arc, time::Duration};

use futures_util::future::join_all;
use http::Method;
use http_body_util::BodyExt;
use muster_model::{
    Address,
    api::{Directory, DirectoryQuery},
};
use tokio::time::timeout;

use super::{Finder, followers::Heard};
use crate::{Backoff, Connection, call::Call};

const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));
/// A follower tells all that a failed server would, so a fleet need not keep knocking, and then greet
/// that server with all its handshakes at once.
const PAUSE_WHILE_OTHERS_ANSWER: Duration = Duration::from_secs(20);
/// What a server may take beyond the time that it holds a poll.
const SLACK: Duration = Duration::from_secs(5);

/// Watches the servers for ever. It starts over when they change, or the authority that vouches for them.
pub(super) async fn watch_servers(finder: Arc<Finder>) {
    loop {
        let (connection, authority) = (finder.directory().connection, finder.authority());
        let replaced = finder.until(|state| {
            state.view.directory().connection != connection || state.credential.token.authority != authority
        });
        tokio::select! {
            () = replaced => {}
            _ = join_all(connection.addresses().iter().map(|address| watch_server(&finder, address))) => {}
        }
        let state = &mut *finder.state.lock();
        (state.followers, state.spare) = Default::default();
        finder.polls.send_replace(());
    }
}

async fn watch_server(finder: &Finder, address: &Address) {
    let mut backoff = Backoff::new(PAUSES.0, PAUSES.1);
    loop {
        finder.until(|state| state.is_worth_polling(address)).await;
        if Box::pin(poll_until_it_leads(finder, address, &mut backoff)).await.is_err() {
            finder.note(address, Heard::Nothing);
            backoff.pause().await;
            let pause = PAUSE_WHILE_OTHERS_ANSWER.mul_f64(0.5 + fastrand::f64() / 2.0);
            let _ = timeout(pause, finder.until(|state| state.followers.is_empty())).await;
        }
    }
}

/// Leaves its connection as the spare, so that a fleet moves to a new leader without a handshake.
async fn poll_until_it_leads(finder: &Finder, address: &Address, backoff: &mut Backoff) -> io::Result<()> {
    let mut connection = timeout(SLACK, Connection::to_server(address, finder.authority())).await??;
    let mut query = DirectoryQuery::default();
    let patience = Duration::from(Directory::HOLD) + SLACK;
    loop {
        let directory = timeout(patience, poll(finder, address, &mut connection, &query)).await??;
        let leads = directory.leader.as_ref() == Some(address);
        query.seen = Some(directory.tag());
        finder.learn(address, directory);
        backoff.reset();
        if leads && !finder.state.lock().is_worth_polling(address) {
            finder.state.lock().spare = Some((address.clone(), connection));
            finder.note(address, Heard::Leading);
            return Ok(());
        }
        finder.note(address, if leads { Heard::Leading } else { Heard::Following });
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
