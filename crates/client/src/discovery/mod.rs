//! Finding the leader, and following the cluster as its servers change.
//!
//! Every answer carries the server's directory if the client's is different, so a short command
//! learns for free. Only a client that has to wait, or whose call has failed, also polls.

mod files;
mod followers;
mod poll;
mod view;

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use http::{HeaderMap, Request, header::AUTHORIZATION, request};
use muster_model::{
    Address, ConnectionString, Fingerprint,
    api::{ClientIssue, Directory, header},
};
use parking_lot::Mutex;
use tokio::{sync::watch, task::AbortHandle};

pub(crate) use self::view::RoundOver;
use self::{
    files::{Cache, Cached, KeptFile},
    followers::{Followers, Heard},
    view::View,
};
use crate::{ClusterFile, Connection, credential::Credential};

/// A [`Finder`], whose polling ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Discovery {
    finder: Arc<Finder>,
    polling: OnceLock<AbortHandle>,
}

#[derive(Debug)]
pub(crate) struct Finder {
    state: Mutex<State>,
    /// Rung whenever the directory changes.
    changes: watch::Sender<()>,
    /// Rung whenever something else changes that polls go by or find.
    polls: watch::Sender<()>,
    /// What servers know this client by.
    name: u64,
}

#[derive(Debug)]
struct State {
    view: View,
    credential: Credential,
    file: Option<KeptFile>,
    cache: Option<Cache>,
    followers: Followers,
    /// The connection on which a server has said that it leads, for the next call to it.
    spare: Option<(Address, Connection)>,
}

impl State {
    fn is_worth_polling(&self, address: &Address) -> bool {
        self.followers.is_worth_polling(address, self.view.directory())
    }
}

impl Discovery {
    pub fn new(connection: ConnectionString, credential: Credential) -> Self {
        let view = View::new(Directory::of(connection), fastrand::u64(..));
        let state =
            State { view, credential, file: None, cache: None, followers: Followers::default(), spare: None }
                .into();
        let (changes, polls) = Default::default();
        Self {
            finder: Finder { state, changes, polls, name: fastrand::u64(..) }.into(),
            polling: OnceLock::new(),
        }
    }

    /// Keeps `file` up to date.
    pub fn from_file(file: ClusterFile, credential: Credential) -> Self {
        let discovery = Self::new(file.connection.clone(), credential);
        discovery.state.lock().file = Some(KeptFile::new(file));
        discovery
    }

    /// Starts from what earlier commands of this user found, and leaves what it finds for later ones.
    pub fn cached(self) -> Self {
        let mut state = self.state.lock();
        let connection = state.view.directory().connection.clone();
        state.cache = Cache::of(&connection);
        // What was found from another string may be of another cluster: a restored one shares the lineage.
        let cached = state
            .cache
            .as_ref()
            .and_then(Cache::read)
            .filter(|cached| cached.directory.connection == connection);
        if let Some(Cached { directory, seed }) = cached {
            state.view = View::new(directory, seed);
        }
        drop(state);
        self
    }

    /// Resolves once a server other than `address` is known to have been elected after `term`.
    pub async fn elected_since(&self, term: u64, address: &Address) {
        self.polling.get_or_init(|| tokio::spawn(poll::watch_servers(self.finder.clone())).abort_handle());
        let mut changes = self.changes.subscribe();
        let is_news =
            |directory: Directory| directory.term > term && directory.leader.as_ref() != Some(address);
        while !is_news(self.directory()) {
            let _ = changes.changed().await;
        }
    }
}

impl std::ops::Deref for Discovery {
    type Target = Finder;

    fn deref(&self) -> &Finder {
        &self.finder
    }
}

impl Drop for Discovery {
    fn drop(&mut self) {
        self.polling.get().into_iter().for_each(AbortHandle::abort);
    }
}

impl Finder {
    pub fn directory(&self) -> Directory {
        self.state.lock().view.directory().clone()
    }

    pub fn authority(&self) -> Fingerprint {
        self.state.lock().credential.token.authority
    }

    /// The server to call next, whether it is a relay, and the term in which that is believed.
    pub fn target(&self, direct: bool) -> (Address, bool, u64) {
        let view = &self.state.lock().view;
        let address = view.target(direct, Instant::now());
        let is_relay = view.directory().relays.contains(&address);
        (address, is_relay, view.directory().term)
    }

    /// The headers that say who is calling, and what they believe.
    pub fn headers(&self) -> request::Builder {
        let State { view, credential, file, .. } = &mut *self.state.lock();
        let request = Request::builder()
            .header(AUTHORIZATION, format!("Bearer {}", credential.token))
            .header(header::CLIENT, self.name)
            .header(header::LINEAGE, view.directory().connection.lineage().map_or("", |(lineage, _)| lineage))
            .header(header::SEEN, view.tag());
        match file.as_mut().is_some_and(|file| file.is_stale(&view.directory().connection)) {
            true => request.header(header::ISSUE, ClientIssue::StaleClusterFile.as_str()),
            false => request,
        }
    }

    /// Takes in what any answer of the server at `source` says of the cluster.
    pub fn observe(&self, source: &Address, headers: &HeaderMap) {
        if let Some(authority) =
            headers.get(header::AUTHORITY).and_then(|text| text.to_str().ok()?.parse().ok())
            && authority != self.authority()
        {
            self.state.lock().credential.pin(authority);
            self.polls.send_replace(());
        }
        if let Some(directory) =
            headers.get(header::DIRECTORY).and_then(|json| serde_json::from_slice(json.as_bytes()).ok())
        {
            self.learn(source, directory);
        }
    }

    fn learn(&self, source: &Address, told: Directory) {
        let State { view, file, cache, .. } = &mut *self.state.lock();
        // A forward alone is followed in memory only: the file changes once the new set has answered.
        let is_member = told.connection.addresses().contains(source) || told.relays.contains(source);
        let proven = (is_member && told.leader.is_some()).then(|| told.connection.clone());
        if view.learn(told) {
            cache.as_ref().and_then(|cache| {
                cache.write(&Cached { directory: view.directory().clone(), seed: view.seed() })
            });
            self.changes.send_replace(());
        }
        if let Some((file, connection)) =
            file.as_mut().zip(proven.filter(|proven| *proven == view.directory().connection))
        {
            file.offer(&connection);
        }
    }

    /// Notes that a server chosen in `term` has failed, and says if that ends a round. When none of
    /// them even answered, an edited cluster file is taken up.
    pub fn fail(&self, address: &Address, term: u64, answered: bool, direct: bool) -> Option<RoundOver> {
        let State { view, file, .. } = &mut *self.state.lock();
        if view.directory().term > term && view.directory().leader.as_ref() == Some(address) {
            // It has been elected since.
            return None;
        }
        let over = view.fail(address.clone(), answered, direct, Instant::now())?;
        if let Some(edit) = file.as_mut().filter(|_| !over.any_answered).and_then(KeptFile::take_edit) {
            tracing::warn!(event = "cluster_file_changed", cluster = %edit, "no server answers, and the cluster file has been changed: now trying {edit}");
            view.adopt(edit);
            self.changes.send_replace(());
        }
        Some(over)
    }

    /// Whether a server has said that it does not lead, and holds a poll to say so if it comes to.
    pub fn is_following(&self, address: &Address) -> bool {
        let state = self.state.lock();
        state.followers.contains(address) && state.view.directory().leader.as_ref() != Some(address)
    }

    /// Resolves once a server that others have named as the leader has answered its own poll.
    pub async fn confirmed(&self, address: &Address) {
        self.until(|state| !state.followers.contains(address)).await;
    }

    /// The connection that polled a server until it was elected.
    pub fn take_spare(&self, address: &Address) -> Option<Connection> {
        let (_, connection) = self.state.lock().spare.take_if(|(to, _)| to == address)?;
        connection.is_open().then_some(connection)
    }

    fn note(&self, address: &Address, heard: Heard) {
        if self.state.lock().followers.note(address, heard) {
            self.polls.send_replace(());
        }
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) {
        let (mut changes, mut polls) = (self.changes.subscribe(), self.polls.subscribe());
        while !holds(&self.state.lock()) {
            tokio::select! {
                _ = changes.changed() => {}
                _ = polls.changed() => {}
            }
        }
    }

    /// Resolves at the next change of the directory.
    pub async fn changed(&self) {
        let _ = self.changes.subscribe().changed().await;
    }
}
