//! The API, a method to a route.

use std::{os::unix::fs::FileExt, time::Duration};

use bytes::Bytes;
use http::Method;
use muster_model::{
    Address, CredentialId, JobId, JobSpec,
    api::{
        AuthorityView, CredentialView, Directory, Identity, InviteRequest, Invited, IssuedToken, JobChange,
        JobDetail, JobSummary, JobsQuery, LogsQuery, NodeView, PeerView, QueueChange, QueueView,
        ReleaseRequest, RemoveNodeQuery, RemoveServerQuery, ScaleRequest, ScraperRequest, Status, Submitted,
        TaskView, TasksQuery, UsageQuery, UsageReport, UserChange, UserView, WaitQuery, Why, logs_header,
    },
    limits, printable,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Client, Error,
    call::{Call, escape},
    route::Answer,
};

/// How long a server holds a request that follows output, at most.
pub(crate) const FOLLOW_HOLD: Duration = Duration::from_secs(30);

/// How long it waits for a node that has the output and does not answer.
const NODE_HOLD: Duration = Duration::from_secs(10);

/// How long it may take to explain a job, behind a deep backlog.
pub(crate) const WHY_HOLD: Duration = Duration::from_secs(20);

/// How long it waits for the files of a node or a server that is to be removed.
const REMOVAL_HOLD: Duration = Duration::from_secs(40);

/// Some of a job's output.
#[derive(Clone, Debug)]
pub struct LogsPage {
    /// What tasks wrote.
    pub bytes: Bytes,
    /// Which output after those bytes could not be read, and why.
    pub gap: Option<String>,
    /// The cursor to go on from, unless this is the end.
    pub next: Option<String>,
}

impl Client {
    /// Submits a job. A repeat with the same `key` returns the same id.
    pub async fn submit(&self, spec: &JobSpec, key: Option<&str>) -> Result<Submitted, Error> {
        self.fetch(Call::new(Method::POST, "/v1/jobs").json(spec).once(key)).await
    }

    /// One page of jobs.
    pub async fn jobs(&self, query: &JobsQuery) -> Result<Vec<JobSummary>, Error> {
        self.fetch(Call::new(Method::GET, "/v1/jobs").query(query)).await
    }

    /// A job in full.
    pub async fn job(&self, id: JobId) -> Result<JobDetail, Error> {
        self.fetch(Call::new(Method::GET, format!("/v1/jobs/{id}"))).await
    }

    /// A job as soon as it finishes, or as it is after `timeout`.
    pub async fn wait(&self, id: JobId, timeout: Duration) -> Result<JobSummary, Error> {
        let query = WaitQuery { timeout: Some(timeout.into()) };
        self.fetch(Call::new(Method::GET, format!("/v1/jobs/{id}/wait")).query(&query).held(timeout)).await
    }

    /// One page of a job's tasks.
    pub async fn tasks(&self, id: JobId, query: &TasksQuery) -> Result<Vec<TaskView>, Error> {
        self.fetch(Call::new(Method::GET, format!("/v1/jobs/{id}/tasks")).query(query)).await
    }

    /// One page of a job's output.
    pub async fn logs(&self, id: JobId, query: &LogsQuery) -> Result<LogsPage, Error> {
        let hold = if query.follow { FOLLOW_HOLD } else { NODE_HOLD };
        let call = Call::new(Method::GET, format!("/v1/jobs/{id}/logs")).query(query).held(hold);
        let Answer { headers, body: bytes, .. } = self.send(&call).await?;
        let text = |name| {
            let value = headers.get(name)?;
            Some(percent_encoding::percent_decode(value.as_bytes()).decode_utf8_lossy().into_owned())
        };
        Ok(LogsPage { bytes, gap: text(logs_header::GAP), next: text(logs_header::NEXT) })
    }

    /// Cancels a job. It finishes once its running tasks have stopped; one that has finished stays as it is.
    pub async fn cancel(&self, id: JobId) -> Result<JobSummary, Error> {
        self.fetch(Call::new(Method::POST, format!("/v1/jobs/{id}/cancel"))).await
    }

    /// Runs a job's failed and cancelled tasks again.
    pub async fn retry(&self, id: JobId) -> Result<JobSummary, Error> {
        self.fetch(Call::new(Method::POST, format!("/v1/jobs/{id}/retry")).once(None)).await
    }

    /// What holds a job back, and when it should start.
    pub async fn why(&self, id: JobId) -> Result<Why, Error> {
        self.fetch(Call::new(Method::GET, format!("/v1/jobs/{id}/why")).held(WHY_HOLD)).await
    }

    /// Starts no more of a job's tasks until it is released.
    pub async fn hold(&self, id: JobId) -> Result<JobSummary, Error> {
        self.fetch(Call::new(Method::POST, format!("/v1/jobs/{id}/hold"))).await
    }

    /// Lets a held job go on.
    pub async fn release(&self, id: JobId) -> Result<JobSummary, Error> {
        self.fetch(Call::new(Method::POST, format!("/v1/jobs/{id}/release"))).await
    }

    /// Lets every job go on that a restore held.
    pub async fn release_restored(&self) -> Result<(), Error> {
        let call = Call::new(Method::POST, "/v1/jobs/release").json(&ReleaseRequest { jobs: None });
        self.send(&call).await.map(drop)
    }

    /// Changes an unfinished job.
    pub async fn change_job(&self, id: JobId, change: &JobChange) -> Result<JobSummary, Error> {
        self.fetch(Call::new(Method::PATCH, format!("/v1/jobs/{id}")).json(change)).await
    }

    /// Resizes groups of a service.
    pub async fn scale(&self, id: JobId, request: &ScaleRequest) -> Result<JobSummary, Error> {
        self.fetch(Call::new(Method::POST, format!("/v1/jobs/{id}/scale")).json(request)).await
    }

    /// Begins to roll a new version of a service out.
    pub async fn update(&self, id: JobId, spec: &JobSpec) -> Result<Submitted, Error> {
        self.fetch(Call::new(Method::POST, format!("/v1/jobs/{id}/update")).json(spec)).await
    }

    /// Where a service's tasks are reached.
    pub async fn peers(&self, id: JobId) -> Result<Vec<PeerView>, Error> {
        self.fetch(Call::new(Method::GET, format!("/v1/jobs/{id}/peers"))).await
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

    /// The cluster at a glance.
    pub async fn status(&self) -> Result<Status, Error> {
        self.fetch(Call::new(Method::GET, "/v1/status")).await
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

    /// Who the caller is.
    pub async fn identity(&self) -> Result<Identity, Error> {
        self.fetch(Call::new(Method::GET, "/v1/identity")).await
    }

    /// Makes an invite.
    pub async fn invite(&self, request: &InviteRequest) -> Result<Invited, Error> {
        self.fetch(Call::new(Method::POST, "/v1/invites").json(request)).await
    }

    /// Every user.
    pub async fn users(&self) -> Result<Vec<UserView>, Error> {
        self.fetch(Call::new(Method::GET, "/v1/users")).await
    }

    /// Changes a user.
    pub async fn change_user(&self, name: &str, change: &UserChange) -> Result<UserView, Error> {
        self.fetch(Call::new(Method::PATCH, format!("/v1/users/{}", escape(name))).json(change)).await
    }

    /// Removes a user: revokes their tokens and invites, and cancels their jobs.
    pub async fn remove_user(&self, name: &str) -> Result<(), Error> {
        self.send(&Call::new(Method::DELETE, format!("/v1/users/{}", escape(name)))).await.map(drop)
    }

    /// The caller's tokens, or for an admin every token and open invite.
    pub async fn credentials(&self) -> Result<Vec<CredentialView>, Error> {
        self.fetch(Call::new(Method::GET, "/v1/tokens")).await
    }

    /// Revokes a token or an invite.
    pub async fn revoke(&self, id: CredentialId) -> Result<(), Error> {
        self.send(&Call::new(Method::DELETE, format!("/v1/tokens/{id}"))).await.map(drop)
    }

    /// Makes a token that can only read `/metrics`.
    pub async fn admit_scraper(&self, name: String) -> Result<IssuedToken, Error> {
        self.fetch(Call::new(Method::POST, "/v1/scrapers").json(&ScraperRequest { name })).await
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
