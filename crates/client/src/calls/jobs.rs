//! The API's routes for jobs.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use muster_model::{
    JobId, JobSpec,
    api::{
        JobChange, JobDetail, JobQuery, JobSummary, JobsQuery, LogsQuery, PeerView, ReleaseRequest,
        ScaleRequest, Submitted, TaskView, TasksQuery, WaitQuery, Why, logs_header,
    },
};

use crate::{Client, Error, call::Call, route::Answer};

/// How long a server holds a request that follows output, at most.
pub(crate) const FOLLOW_HOLD: Duration = Duration::from_secs(30);

/// How long it waits for a node that has the output and does not answer.
const NODE_HOLD: Duration = Duration::from_secs(10);

/// How long it may take to explain a job or a node, behind a deep backlog.
pub(crate) const WHY_HOLD: Duration = Duration::from_secs(20);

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
        self.job_with(id, None).await
    }

    /// The same with only so many of its `groups`, of which a pipeline may have very many.
    pub async fn job_with(&self, id: JobId, groups: Option<usize>) -> Result<JobDetail, Error> {
        self.fetch(Call::new(Method::GET, format!("/v1/jobs/{id}")).query(&JobQuery { groups })).await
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
}
