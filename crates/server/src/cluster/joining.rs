//! A server's own side of membership: getting its keys, asking for its seat, and keeping both.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context as _, Result};
use muster_client::{Client, Error, read_token};
use muster_ledger::Seat;
use muster_model::{
    ConnectionString, Fingerprint, OsText, Token,
    api::{ProblemCode, path},
    codec,
};
use tokio::time::sleep;

use super::changes::Application;
use crate::{context::Context, keys::Keys};

/// This server's own token. Its name keeps commands from taking it for a user's.
pub(crate) const SERVER_TOKEN_FILE: &str = "server.token";
const CATCH_UP_PAUSE: Duration = Duration::from_millis(20);
const UPKEEP_INTERVAL: Duration = Duration::from_millis(250);
/// The least time between two calls on the leader for upkeep.
const ASK_INTERVAL: Duration = Duration::from_secs(2);

/// A client that calls the leader as the server in `folder`.
pub(crate) fn client_of(
    folder: &Path,
    connection: ConnectionString,
    authority: Option<Fingerprint>,
) -> Result<Client, Error> {
    let token = read_token(&folder.join(SERVER_TOKEN_FILE))?;
    Ok(Client::new(connection, Token { authority: authority.unwrap_or(token.authority), ..token }))
}

pub(crate) async fn fetch_keys(client: &Client, application: &Application) -> Result<Keys> {
    let OsText(bytes) = client.as_server(path::SERVER_KEYS, application).await?;
    codec::decode(&bytes).context("the leader sent keys that cannot be read")
}

impl Context {
    fn client(&self) -> Result<Client, Error> {
        client_of(&self.folder, self.connection(), Some(self.keyring.trusted()))
    }

    /// Asks for this server's seat until it has it, and has applied the log up to there.
    pub async fn take_seat(&self) -> Result<()> {
        let (client, application) = (self.client()?, self.settings.application()?);
        while !self.has_seat() {
            // The authority may be rotated at any time before this server is one of those told.
            self.keyring.replace(fetch_keys(&client, &application).await?)?;
            client.as_server::<()>(path::SERVER_ENLIST, &application).await?;
            sleep(CATCH_UP_PAUSE).await;
        }
        self.refresh_directory();
        Ok(self.write_cluster_file()?)
    }

    fn wanted_seat(&self) -> Seat {
        Seat { address: self.address.clone(), votes: !self.settings.no_vote }
    }

    fn has_seat(&self) -> bool {
        self.replica.read().ledger.servers().get(&self.settings.id) == Some(&self.wanted_seat())
    }

    /// Whether the cluster has this server at an address that it has since left.
    pub fn has_moved(&self) -> bool {
        self.consensus.members().get(&self.settings.id).is_some_and(|seat| seat.address != self.address)
    }

    /// Tells the cluster this server's new address. A leader tells itself.
    pub async fn announce_move(&self) -> Result<()> {
        let application = self.settings.application()?;
        if self.leader.borrow().is_some() {
            self.enlist(read_token(&self.folder.join(SERVER_TOKEN_FILE))?.secret.digest(), application)
                .await?;
        } else {
            self.client()?.as_server::<()>(path::SERVER_ENLIST, &application).await?;
        }
        Ok(())
    }

    /// Follows a rotation of the authority, and says whether this server needs new keys from the leader.
    fn needs_keys(&self) -> Result<bool> {
        let authority = self.replica.read().ledger.authority();
        let knows_authority = authority.map_or(Ok(true), |authority| self.keyring.trust(authority))?;
        // One that does not vote is not told of a rotation, and may only notice that it is shut out.
        let may_be_shut_out =
            self.directory.borrow().leader.is_none() || self.keyring.tls().has_aged(SystemTime::now());
        Ok(!knows_authority || (self.settings.no_vote && may_be_shut_out))
    }

    async fn keep_up(&self, needs_keys: bool) -> Result<()> {
        if needs_keys {
            self.keyring.replace(fetch_keys(&self.client()?, &self.settings.application()?).await?)?;
        }
        if self.has_moved() {
            self.announce_move().await?;
        }
        Ok(())
    }
}

/// Keeps this server's keys and address current, until it turns out to have been removed.
pub(crate) async fn keep_seat(context: Arc<Context>) -> Result<()> {
    let mut last_asked: Option<Instant> = None;
    loop {
        sleep(UPKEEP_INTERVAL).await;
        let needs_keys = context.needs_keys().unwrap_or_else(|error| {
            tracing::error!(
                event = "rotation_failed",
                "cannot follow the rotation of the authority: {error:#}"
            );
            false
        });
        if !(needs_keys || context.has_moved())
            || last_asked.is_some_and(|then| then.elapsed() < ASK_INTERVAL)
        {
            continue;
        }
        match context.keep_up(needs_keys).await.map_err(anyhow::Error::downcast::<Error>) {
            Ok(()) | Err(Ok(Error::Unreachable { .. })) => {}
            Err(Ok(Error::Refused(problem))) if problem.code == ProblemCode::Unauthenticated => {
                tracing::warn!(
                    event = "server_removed",
                    "this server was removed from the cluster, and now only forwards to it"
                );
                return std::future::pending().await;
            }
            Err(Ok(error)) => tracing::warn!(event = "seat_not_kept", "{error}"),
            Err(Err(error)) => tracing::warn!(event = "seat_not_kept", "{error:#}"),
        }
        last_asked = Some(Instant::now());
    }
}
