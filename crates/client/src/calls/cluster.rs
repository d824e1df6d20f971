//! The API's routes for queues, nodes and servers.

use std::{os::unix::fs::FileExt, time::Duration};

use http::Method;
use muster_model::{
    Address,
    api::{
        AuthorityView, Directory, NodeView, QueueChange, QueueView, RemoveNodeQuery, RemoveServerQuery,
        Status, UsageQuery, UsageReport,
    },
    limits, printable,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Client, Error,
    call::{Call, escape},
};

/// How long it waits for the files of a node or a server that is to be removed.
const REMOVAL_HOLD: Duration = Duration::from_secs(40);

impl Client {
    /// The cluster at a glance.
    pub async fn status(&self) -> Result<Status, Error> {
        self.fetch(Call::new(Method::GET, "/v1/status")).await
    }

    /// Every queue.
    pub async fn queues(&self) -> Result<Vec<QueueView>, Error> {
        self.fetch(Call::new(Method::GET, "/v1/queues")).await
    }

    /// Makes or changes a queue.
    pub async fn set_queue(&self, name: &str, change: &QueueChange) -> Result<QueueView, Error> {
        self.fetch(Call::new(Method::PATCH, format!("/v1/queues/{}", escape(name))).json(change)).await
    }

    /// Removes a queue that has no unfinished job.
    pub async fn remove_queue(&self, name: &str) -> Result<(), Error> {
        self.send(&Call::new(Method::DELETE, format!("/v1/queues/{}", escape(name)))).await.map(drop)
    }

    /// What users held over a period.
    pub async fn usage(&self, query: &UsageQuery) -> Result<UsageReport, Error> {
        self.fetch(Call::new(Method::GET, "/v1/usage").query(query)).await
    }

    /// Every node.
    pub async fn nodes(&self) -> Result<Vec<NodeView>, Error> {
        self.fetch(Call::new(Method::GET, "/v1/nodes")).await
    }

    /// Lets a node finish what it runs, and gives it no more.
    pub async fn drain_node(&self, name: &str) -> Result<NodeView, Error> {
        self.fetch(Call::new(Method::POST, format!("/v1/nodes/{}/drain", escape(name)))).await
    }

    /// Gives a drained or quarantined node work again.
    pub async fn resume_node(&self, name: &str) -> Result<NodeView, Error> {
        self.fetch(Call::new(Method::POST, format!("/v1/nodes/{}/resume", escape(name)))).await
    }

    /// Removes a node and revokes its token.
    pub async fn remove_node(&self, name: &str, force: bool) -> Result<(), Error> {
        let call = Call::new(Method::DELETE, format!("/v1/nodes/{}", escape(name)))
            .query(&RemoveNodeQuery { force })
            .held(REMOVAL_HOLD);
        self.send(&call).await.map(drop)
    }

    /// The certificate authority.
    pub async fn authority(&self) -> Result<AuthorityView, Error> {
        self.fetch(Call::new(Method::GET, "/v1/cluster/authority")).await
    }

    /// Replaces the certificate authority with a new one, which the old one vouches for.
    pub async fn rotate_authority(&self) -> Result<AuthorityView, Error> {
        self.fetch(Call::new(Method::POST, "/v1/cluster/authority").direct()).await
    }

    /// Removes a server, and returns the servers as they are without it.
    pub async fn remove_server(&self, address: &Address, force: bool) -> Result<Directory, Error> {
        let path = format!("/v1/cluster/servers/{}", escape(&address.to_string()));
        self.fetch(
            Call::new(Method::DELETE, path).query(&RemoveServerQuery { force }).direct().held(REMOVAL_HOLD),
        )
        .await
    }

    /// Writes a backup of the whole cluster to `file`, which is emptied first. If no server has some of
    /// its files, it returns whose those are.
    pub async fn back_up(&self, file: &std::fs::File) -> Result<Option<String>, Error> {
        self.send(&Call::new(Method::GET, "/v1/cluster/backup").direct().into_file(file)).await?;
        let unreadable = |error| Error::Setup(format!("cannot read the backup back: {error}"));
        let length = file.metadata().map_err(unreadable)?.len();
        let mut end = vec![0; length.min(limits::BACKUP_NOTE_BYTES as u64) as usize];
        let start = length - end.len() as u64;
        file.read_exact_at(&mut end, start).map_err(unreadable)?;
        // It is named after the last zero byte.
        let note = end.rsplit(|&byte| byte == 0).next().filter(|note| !note.is_empty());
        Ok(note.map(|note| printable(&String::from_utf8_lossy(note)).into_owned()))
    }

    /// Calls one of the routes that the leader keeps for other servers.
    pub async fn as_server<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.fetch(Call::new(Method::POST, path).json(body).direct()).await
    }
}
